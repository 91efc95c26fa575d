//! Pods: their selection, deletion and eviction, and the controllers that count them.

use anyhow::{Context, Result};
use http::Method;
use joiner_sim::Fields;
use joiner_test::fixtures::{merged, pod_template};
use serde_json::{Value, json};

use crate::fidelity::transcript::Transcript;

const PODS: &str = "/api/v1/namespaces/default/pods";
const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
const SETS: &str = "/apis/apps/v1/namespaces/default/replicasets";
const COST: &str = "controller.kubernetes.io/pod-deletion-cost";

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unbound,
    Unready,
    Ready,
    Succeeded,
}

pub(crate) async fn create_node(it: &mut Transcript) -> Result<()> {
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}, "status": status});
    let node = it.call("create a node", Method::POST, "/api/v1/nodes", node).await?;
    it.note("it keeps its status", json!(node.is_ready()));
    Ok(())
}

async fn set_state(it: &Transcript, name: &str, state: State) -> Result<()> {
    let phase = if state == State::Succeeded { "Succeeded" } else { "Running" };
    let ready = json!({"type": "Ready", "status": if state == State::Ready { "True" } else { "False" }});
    let status = json!({"status": {"phase": phase, "conditions": [ready]}});
    it.prepare(Method::PATCH, &format!("{PODS}/{name}/status"), status).await.map(drop)
}

/// Returns its path.
async fn create(it: &Transcript, name: &str, app: &str, state: State) -> Result<String> {
    let spec =
        if state == State::Unbound { json!({"nodeSelector": {"no": "such"}}) } else { json!({"nodeName": "node"}) };
    let identity = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}});
    it.prepare(Method::POST, PODS, merged(pod_template(app, "1m", spec), identity)).await?;
    if state != State::Unbound {
        set_state(it, name, state).await?;
    }
    Ok(format!("{PODS}/{name}"))
}

pub(crate) async fn selectors(it: &mut Transcript) -> Result<()> {
    let first = create(it, "first", "a", State::Ready).await?;
    it.prepare(Method::PATCH, &first, json!({"metadata": {"labels": {"tier": "web", "blank": ""}}})).await?;
    create(it, "second", "b", State::Unbound).await?;
    create(it, "third", "c", State::Succeeded).await?;
    let labels =
        ["app=a", "app==b", "tier!=web", "tier", "!tier", "blank=", "blank!=", "app in (a,c)", "app notin (a, b),app"];
    let fields =
        ["spec.nodeName=node", "spec.nodeName=", "spec.nodeName!=,status.phase!=Succeeded", "metadata.name==third"];
    for (parameter, selectors) in [("labelSelector", &labels[..]), ("fieldSelector", &fields)] {
        for selector in selectors {
            let encoded = String::from_iter(selector.bytes().map(|byte| format!("%{byte:02X}")));
            let list = it.get(&format!("{PODS}?{parameter}={encoded}")).await?;
            it.note(selector, list["items"].items().iter().map(Fields::name).collect());
        }
    }
    let elsewhere = it.get("/api/v1/namespaces/kube-system/pods").await?;
    it.note("pods of another namespace", json!(elsewhere["items"].items().len()));
    Ok(())
}

pub(crate) async fn grace_periods(it: &mut Transcript) -> Result<()> {
    let grace = |seconds: u32| json!({"gracePeriodSeconds": seconds});
    let path = &create(it, "running", "grace", State::Ready).await?;
    it.call("delete a pod with another uid", Method::DELETE, path, json!({"preconditions": {"uid": "another"}}))
        .await?;
    for (what, options) in [("the default", json!({})), ("more", grace(300)), ("less", grace(25)), ("no", grace(0))] {
        it.call(&format!("delete a pod with {what} grace"), Method::DELETE, path, options).await?;
        it.read("get it", path).await?;
    }
    for (name, state) in [("unbound", State::Unbound), ("succeeded", State::Succeeded)] {
        let path = &create(it, name, "grace", state).await?;
        it.call(&format!("delete a pod that is {name}"), Method::DELETE, path, grace(300)).await?;
        it.read("get it", path).await?;
    }
    let path = &create(it, "held", "grace", State::Ready).await?;
    it.prepare(Method::PATCH, path, json!({"metadata": {"finalizers": ["example.com/a"]}})).await?;
    it.call("delete a pod with a finalizer", Method::DELETE, path, grace(300)).await?;
    it.call("remove it in the grace period", Method::PATCH, path, json!({"metadata": {"finalizers": null}})).await?;
    it.read("get it", path).await.map(drop)
}

async fn evict_with(it: &mut Transcript, what: &str, name: &str, options: Value) -> Result<()> {
    let metadata = json!({"name": name, "namespace": "default"});
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options});
    it.call(&format!("evict {what}"), Method::POST, &format!("{PODS}/{name}/eviction"), eviction).await?;
    it.read("get it", &format!("{PODS}/{name}")).await.map(drop)
}

async fn evict(it: &mut Transcript, what: &str, name: &str) -> Result<()> {
    evict_with(it, what, name, json!({})).await
}

/// Returns once its status has counted these pods, and notes that status.
async fn create_budget(it: &mut Transcript, name: &str, app: &str, spec: Value, counts: [i64; 2]) -> Result<()> {
    let spec = merged(json!({"selector": {"matchLabels": {"app": app}}}), spec);
    let budget =
        json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec});
    it.prepare(Method::POST, BUDGETS, budget).await?;
    let has_counted =
        |budget: &Value| ["currentHealthy", "expectedPods"].map(|it| budget["status"][it].int()) == counts;
    let status = &it.wait_for(&format!("{BUDGETS}/{name}"), has_counted).await?["status"];
    it.note(&format!("budget {name}"), json!([status["desiredHealthy"], status["disruptionsAllowed"]]));
    Ok(())
}

pub(crate) async fn evictions(it: &mut Transcript) -> Result<()> {
    use State::*;
    let least = |count: u32| json!({"minAvailable": count});
    evict(it, "a pod that does not exist", "absent").await?;
    create(it, "free", "free", Ready).await?;
    evict_with(it, "with another uid", "free", json!({"preconditions": {"uid": "another"}})).await?;
    evict_with(it, "with no budget", "free", json!({"gracePeriodSeconds": 300})).await?;

    let pods = [("one", Ready), ("two", Ready), ("sick", Unready), ("pending", Unbound), ("done", Succeeded)];
    for (name, state) in pods {
        create(it, name, "web", state).await?;
    }
    create_budget(it, "web", "web", least(1), [2, 5]).await?;
    evict(it, "within the budget", "one").await?;
    evict(it, "past the budget", "two").await?;
    evict(it, "a pod that is stopping", "one").await?;
    evict(it, "an unready pod, while the budget is met", "sick").await?;
    evict(it, "a pending pod", "pending").await?;
    evict(it, "a finished pod", "done").await?;

    for (app, policy) in [("strict", "IfHealthyBudget"), ("lenient", "AlwaysAllow")] {
        create(it, app, app, Unready).await?;
        create_budget(it, app, app, merged(least(1), json!({"unhealthyPodEvictionPolicy": policy})), [0, 1]).await?;
        evict(it, &format!("an unready pod, while the budget is broken, under {policy}"), app).await?;
    }

    create(it, "torn", "torn", Ready).await?;
    create(it, "torn-pending", "torn", Unbound).await?;
    for name in ["left", "right"] {
        create_budget(it, name, "torn", least(0), [1, 2]).await?;
    }
    evict(it, "under two budgets", "torn").await?;
    evict(it, "a pending pod under two budgets", "torn-pending").await
}

/// Waits until the set has `count` pods that are not stopping, and returns their names.
async fn members(it: &Transcript, count: usize) -> Result<Vec<String>> {
    let names = |list: &Value| {
        let active = list["items"].items().iter().filter(|pod| !pod.is_deleting() && pod.controller().is_some());
        Vec::from_iter(active.map(|pod| pod.name().to_owned()))
    };
    Ok(names(&it.wait_for(&format!("{PODS}?labelSelector=app%3Dset"), |list| names(list).len() == count).await?))
}

pub(crate) async fn replica_set(it: &mut Transcript) -> Result<()> {
    let (path, template) = (&format!("{SETS}/set"), pod_template("set", "1m", json!({"nodeName": "node"})));
    let spec = json!({"replicas": 4, "selector": {"matchLabels": {"app": "set"}}, "template": template});
    let set = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "set"}, "spec": spec});
    it.prepare(Method::POST, SETS, set).await?;
    let first = members(it, 4).await?;
    let costs = [("5", State::Ready), ("-3", State::Ready), ("9", State::Unready), ("0", State::Ready)];
    for (name, (cost, _)) in first.iter().zip(costs) {
        it.prepare(Method::PATCH, &format!("{PODS}/{name}"), json!({"metadata": {"annotations": {COST: cost}}}))
            .await?;
    }
    for (name, (_, state)) in first.iter().zip(costs) {
        set_state(it, name, state).await?;
    }
    it.wait_for(path, |set| set["status"]["readyReplicas"] == 3).await?;
    // Names are random, so a pod is told by its cost.
    let note_members = async |it: &mut Transcript, what: &str, count| {
        let cost = |name: &String| first.iter().position(|it| it == name).map_or("new", |at| costs[at].0);
        let mut left = Vec::from_iter(members(it, count).await?.iter().map(cost));
        left.sort_unstable();
        it.note(what, json!(left));
        anyhow::Ok(())
    };
    for replicas in [3, 2] {
        it.prepare(Method::PATCH, path, json!({"spec": {"replicas": replicas}})).await?;
        note_members(it, "the pods left by a scale-down", replicas).await?;
    }

    let pod = &format!("{PODS}/{}", first.first().context("the set has no pod")?);
    let relabel = |app: &str| json!({"metadata": {"labels": {"app": app}}});
    it.prepare(Method::PATCH, pod, relabel("released")).await?;
    let released = it.wait_for(pod, |pod| pod.owners().is_empty()).await?;
    it.note("a released pod is stopped", json!(released.is_deleting()));
    note_members(it, "the pods after a release", 2).await?;
    it.prepare(Method::PATCH, pod, relabel("set")).await?;
    let adopted = it.wait_for(pod, |pod| pod.controller().is_some()).await?;
    it.note("its new owner", json!(["kind", "name"].map(|field| &adopted.owners()[0][field])));
    note_members(it, "the pods after an adoption", 2).await
}
