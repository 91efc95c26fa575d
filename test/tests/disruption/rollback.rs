//! Moves that must be undone.

use std::time::Duration;

use anyhow::Result;
use joiner_test::Cluster;
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use k8s_openapi::api::core::v1::Node;
use kube::api::{Api, Patch, PatchParams};
use serde_json::{Value, json};

async fn wait_for_pause(cluster: &Cluster, case: &Case) -> Result<()> {
    wait_for_event(cluster, "Node", "Unconsolidatable", "in a move that failed").await?;
    case.wait_until_unmarked(cluster).await?;
    let claim = fetch(cluster, "NodeClaim", &case.claim).await?;
    assert_eq!(pause_cause(&claim).as_deref(), Some("FailedMove"));
    Ok(())
}

#[tokio::test]
async fn a_replacement_that_never_comes_leaves_the_old_node_as_it_was() -> Result<()> {
    let (cluster, controller) = start().await?;
    apply_case(&cluster, "web", json!({}), json!({})).await?;
    let case = Case::find(&cluster, "web").await?;

    cluster.kubelet().set_boot_time(Duration::MAX);
    relabel(&cluster, "web").await?;
    let replacement = case.wait_for_replacement(&cluster).await?;
    wait_for_condition(&cluster, "NodeClaim", &replacement, "Registered", "True/Registered").await?;
    // As its own deadline would.
    cluster.delete("NodeClaim", &replacement).await?;

    wait_for_event(&cluster, "Node", "DisruptionRolledBack", &replacement).await?;
    wait_for_pause(&cluster, &case).await?;
    let counts = cluster.kubelet().counts();
    assert_eq!((counts.pods_stopped, counts.nodes_launched), (0, 2));
    assert_eq!(count(&controller, "voluntary_disruption_queue_failures_total", &[("reason", "drifted")]).await?, 1.0);
    Ok(())
}

#[tokio::test]
async fn a_spot_node_is_kept_when_every_cheaper_type_has_run_out() -> Result<()> {
    let cluster = Cluster::start().await?;
    let sold = |name: String, cpus: u32, price: f64| {
        let resources = json!({"cpu": cpus.to_string(), "memory": "32Gi"});
        let offerings = [offering("spot", "a", price)];
        json!({"name": name, "architecture": "amd64", "operatingSystems": ["linux"], "resources": resources, "offerings": offerings})
    };
    // Enough for a fourth attempt, at 15 a time.
    let cheaper: Vec<_> = (10..75).map(|n| sold(format!("cheap-{n}"), 4, f64::from(n) / 1000.0)).collect();
    let names: Vec<_> = cheaper.iter().filter_map(|it| it["name"].as_str()).collect();
    let types: Value = cheaper.iter().cloned().chain([sold("big".into(), 16, 1.0)]).collect();
    let gates = "SpotToSpotConsolidation=true";
    let controller = controller_selling(&cluster, &types)?.env("FEATURE_GATES", gates).start().await?;
    let only_big = template_spec(json!({"requirements": [is_in(INSTANCE_TYPE, "big")]}));
    apply_all(&cluster, [class("default"), pool("web", only_big), deployment("web", 1, "3", json!({}))]).await?;
    let case = Case::find(&cluster, "web").await?;

    annotate_class(&cluster, "joiner.sh/out-of-capacity", json!(names.join(","))).await?;
    edit_pool(&cluster, "web", template_spec(json!({"requirements": []}))).await?;
    consolidate(&cluster, "web", "1").await?;
    let failures = async || count(&controller, "voluntary_disruption_queue_failures_total", &[]).await;
    cluster.wait_for("a second attempt", async || Ok(failures().await? >= 2.0)).await?;
    wait_for_pause(&cluster, &case).await?;
    let counts = cluster.kubelet().counts();
    assert_eq!((failures().await?, counts.pods_stopped, counts.nodes_launched), (3.0, 0, 1));
    Ok(())
}

/// Has the API server refuse the taint, and waits until it does.
async fn refuse_taints(cluster: &Cluster, node: &str) -> Result<()> {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"]});
    let object = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "outage"}, "spec": spec});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]});
    let binding = json!({"policyName": "outage", "validationActions": ["Deny"]});
    apply_all(
        cluster,
        [object("ValidatingAdmissionPolicy", policy), object("ValidatingAdmissionPolicyBinding", binding)],
    )
    .await?;
    let (nodes, patch) = (Api::<Node>::all(cluster.client()), Patch::Merge(annotated("probe", "1")));
    let is_refused = async || Ok(nodes.patch(node, &PatchParams::default().dry_run(), &patch).await.is_err());
    cluster.wait_for("writes to nodes to fail", is_refused).await
}

#[tokio::test]
async fn a_pod_that_lands_while_writes_fail_cancels_the_removal_of_an_empty_node() -> Result<()> {
    let cluster = Cluster::builder().audit_log().start().await?;
    let _controller = controller(&cluster)?.start().await?;
    cluster.apply_object(&class("default")).await?;
    apply_case(&cluster, "batch", json!({}), annotated(DO_NOT_DISRUPT, "true")).await?;
    let case = Case::find(&cluster, "batch").await?;
    cluster.patch("Deployment", "batch", json!({"spec": {"replicas": 0}})).await?;
    refuse_taints(&cluster, &case.node).await?;

    consolidate(&cluster, "batch", "1").await?;
    case.wait_for(&cluster, "DisruptionReason", "True/Empty").await?;
    cluster.patch("Deployment", "batch", json!({"spec": {"replicas": 1}})).await?;
    cluster.wait_for("a pod to land", async || Ok(case.keeps_its_pod(&cluster))).await?;
    cluster.delete("ValidatingAdmissionPolicyBinding", "outage").await?;

    wait_for_event(&cluster, "Node", "DisruptionRolledBack", DO_NOT_DISRUPT).await?;
    case.wait_until_unmarked(&cluster).await?;
    assert!(case.keeps_its_pod(&cluster));
    let (read, node) = (format!("spec.nodeName%3D{}", case.node), format!("/nodes/{}", case.node));
    let step = |event: &Value| {
        let uri = event["requestURI"].as_str().filter(|_| event["responseStatus"]["code"] == 200)?;
        let is_write = event["verb"] == "patch" && uri.ends_with(&node);
        uri.ends_with(&read).then_some("read").or(is_write.then_some("write"))
    };
    let is_in_order = async || {
        let mut steps: Vec<_> = cluster.audit_events()?.iter().filter_map(step).collect();
        steps.dedup();
        Ok(steps.ends_with(&["write", "read", "write"]))
    };
    cluster.wait_for("the audit log to show taint, read and untaint", is_in_order).await
}

#[tokio::test]
async fn a_new_leader_finishes_the_drains_that_had_begun_and_undoes_the_other_moves() -> Result<()> {
    let (cluster, mut controller) = start().await?;
    apply_case(&cluster, "early", json!({}), json!({})).await?;
    apply_case(&cluster, "late", json!({}), annotated(joiner_test::kubelet::STOP_AFTER, "10")).await?;
    let (early, late) = (Case::find(&cluster, "early").await?, Case::find(&cluster, "late").await?);
    let never_boots = json!({"template": {"metadata": {"labels": {joiner_test::kubelet::BOOT_AFTER: "never"}}}});
    edit_pool(&cluster, "early", never_boots).await?;
    let orphan = early.wait_for_replacement(&cluster).await?;
    wait_for_condition(&cluster, "NodeClaim", &orphan, "Registered", "True/Registered").await?;
    relabel(&cluster, "late").await?;
    cluster.wait_for("a drain to begin", async || Ok(is_stopping(&cluster, "late"))).await?;

    controller.kill();
    assert!(early.is_tainted(&cluster));
    let closed_to_drift = json!([{"nodes": "0", "reasons": ["Drifted"]}]);
    edit_pool(&cluster, "early", json!({"disruption": {"budgets": closed_to_drift, "consolidateAfter": "0s"}})).await?;
    let hint = serde_json::from_value::<k8s_openapi::api::core::v1::Taint>(
        json!({"key": "joiner.sh/next-to-go", "effect": "PreferNoSchedule"}),
    )?;
    cluster.kubelet().edit_taints(&early.node, |taints| taints.push(hint.clone())).await?;
    controller.restart().await?;

    early.wait_until_unmarked(&cluster).await?;
    late.wait_until_replaced(&cluster).await?;
    let node = fetch(&cluster, "NodeClaim", &orphan).await?["status"]["nodeName"].as_str().unwrap().to_owned();
    cluster.kubelet().set_node_ready(&node, "True", Duration::ZERO).await?;
    cluster
        .wait_for("the orphan to go as empty", async || Ok(cluster.get("NodeClaim", &orphan).await?.is_none()))
        .await?;
    assert!(early.keeps_its_pod(&cluster) && joiner_test::taints(&early.node(&cluster).unwrap()).is_empty());
    assert_eq!(cluster.kubelet().counts().evictions, 1);

    // A shutdown leaves no taint behind.
    edit_pool(&cluster, "early", json!({"disruption": {"budgets": [{"nodes": "1"}]}})).await?;
    early.wait_for_replacement(&cluster).await?;
    assert!(controller.terminate().await?.success());
    cluster.wait_for("the taint to be gone", async || Ok(!early.is_tainted(&cluster))).await
}
