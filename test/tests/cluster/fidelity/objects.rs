//! What holds for an object of any kind, shown on NodePools, which no controller here writes to.

use anyhow::Result;
use http::Method;
use joiner_sim::Fields;
use joiner_test::fixtures::{merged, pool};
use serde_json::{Value, json};

use crate::fidelity::transcript::Transcript;

const POOLS: &str = "/apis/karpenter.sh/v1/nodepools";

fn labelled(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

fn weight(weight: u32) -> Value {
    json!({"spec": {"weight": weight}})
}

fn finalizers(all: &[&str]) -> Value {
    json!({"metadata": {"finalizers": all}})
}

pub(crate) async fn versions_and_generations(it: &mut Transcript) -> Result<()> {
    let (path, status_path) = (&format!("{POOLS}/a"), &format!("{POOLS}/a/status"));
    let status = |cpu: &str| json!({"status": {"resources": {"cpu": cpu}}});
    it.read("get before creation", path).await?;
    let first = it.call("create with a status", Method::POST, POOLS, merged(pool("a", json!({})), status("1"))).await?;
    it.call("create again", Method::POST, POOLS, pool("a", json!({}))).await?;
    it.call("create an invalid object", Method::POST, POOLS, pool("b", json!({"weight": 1000}))).await?;
    it.call("update with no change", Method::PUT, path, first.clone()).await?;
    let now = it.call("update the spec", Method::PUT, path, merged(first.clone(), weight(1))).await?;
    it.call("update from an old version", Method::PUT, path, merged(first.clone(), weight(2))).await?;
    it.call("update with no version", Method::PUT, path, pool("a", json!({}))).await?;
    let other = merged(now.clone(), json!({"metadata": {"uid": "another"}}));
    it.call("update with another uid", Method::PUT, path, other).await?;
    let now = it.call("update a label", Method::PUT, path, merged(now, labelled(json!({"a": "1"})))).await?;
    let now = it.call("update the status through the object", Method::PUT, path, merged(now, status("2"))).await?;
    let all = merged(merged(status("3"), weight(9)), labelled(json!({"b": "1"})));
    it.call("update all through the status", Method::PUT, status_path, merged(now, all)).await?;
    it.call("update the status from an old version", Method::PUT, status_path, merged(first, status("4"))).await?;
    it.call("patch the status", Method::PATCH, status_path, merged(status("5"), weight(9))).await?;
    it.call("patch the status with no change", Method::PATCH, status_path, status("5")).await.map(drop)
}

pub(crate) async fn patches(it: &mut Transcript) -> Result<()> {
    let path = &format!("{POOLS}/patched");
    it.call("patch before creation", Method::PATCH, path, weight(1)).await?;
    let first = it.call("create", Method::POST, POOLS, pool("patched", json!({}))).await?;
    let test = |uid: &str| json!({"op": "test", "path": "/metadata/uid", "value": uid});
    let add = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
    let old_version = json!({"metadata": {"resourceVersion": first["metadata"]["resourceVersion"]}});
    for (what, patch) in [
        ("merge labels", labelled(json!({"a": "1", "b": "1"}))),
        ("merge a null", labelled(json!({"a": null}))),
        ("merge no change", labelled(json!({"b": "1"}))),
        ("merge away the last label", labelled(json!({"b": null}))),
        ("merge an empty list", finalizers(&[])),
        ("merge a list", json!({"spec": {"disruption": {"budgets": [{"nodes": "1"}, {"nodes": "2"}]}}})),
        ("merge away a field that has a default", json!({"spec": {"disruption": {"budgets": null}}})),
        ("merge an invalid value", weight(1000)),
        ("merge with an old version", merged(old_version, weight(1))),
        ("merge with another uid", json!({"metadata": {"uid": "another"}})),
        ("JSON patch with a test that holds", json!([test(first.uid()), add("/spec/weight", json!(2))])),
        ("JSON patch with a test that fails", json!([add("/spec/weight", json!(3)), test("another")])),
        ("JSON patch of a missing list", json!([add("/spec/template/spec/taints/-", json!({}))])),
    ] {
        it.call(what, Method::PATCH, path, patch).await?;
    }
    it.read("get after the patches", path).await.map(drop)
}

pub(crate) async fn finalizers_and_preconditions(it: &mut Transcript) -> Result<()> {
    let path = &format!("{POOLS}/final");
    let only_if = |field: &str, value: &str| json!({"preconditions": {field: value}});
    it.call("delete before creation", Method::DELETE, path, json!({})).await?;
    let held = merged(pool("final", json!({})), finalizers(&["example.com/a", "example.com/b"]));
    let first = it.call("create with finalizers", Method::POST, POOLS, held).await?;
    it.call("delete with another uid", Method::DELETE, path, only_if("uid", "another")).await?;
    it.call("delete with another version", Method::DELETE, path, only_if("resourceVersion", "1")).await?;
    it.call("delete with its uid", Method::DELETE, path, only_if("uid", first.uid())).await?;
    it.call("delete again", Method::DELETE, path, json!({})).await?;
    it.call("add a finalizer", Method::PATCH, path, finalizers(&["example.com/a", "example.com/c"])).await?;
    it.call("remove one finalizer", Method::PATCH, path, finalizers(&["example.com/a"])).await?;
    it.call("remove the last finalizer", Method::PATCH, path, finalizers(&[])).await?;
    it.read("get after the last finalizer", path).await?;
    let second = it.call("create under the same name", Method::POST, POOLS, pool("final", json!({}))).await?;
    it.note("the uid is new", json!(first.uid() != second.uid()));
    it.call("delete with no finalizer", Method::DELETE, path, json!({})).await?;
    it.read("get after deletion", path).await.map(drop)
}

pub(crate) async fn watches(it: &mut Transcript) -> Result<()> {
    let path = &format!("{POOLS}/watched");
    let from = format!("resourceVersion={}", it.get(POOLS).await?["metadata"]["resourceVersion"].text());
    it.prepare(Method::POST, POOLS, merged(pool("watched", json!({})), finalizers(&["example.com/a"]))).await?;
    it.prepare(Method::POST, POOLS, pool("other", json!({}))).await?;
    let team = |name: &str| labelled(json!({"team": name}));
    for patch in [team("a"), team("a"), weight(1), team("b")] {
        it.prepare(Method::PATCH, path, patch).await?;
    }
    it.prepare(Method::DELETE, path, json!({})).await?;
    it.prepare(Method::PATCH, path, finalizers(&[])).await?;
    it.prepare(Method::DELETE, &format!("{POOLS}/other"), json!({})).await?;
    it.watch("watch", POOLS, &from).await?;
    it.watch("watch a label", POOLS, &format!("{from}&labelSelector=team%3Da")).await?;
    it.watch("watch a name", POOLS, &format!("{from}&fieldSelector=metadata.name%3Dother")).await
}
