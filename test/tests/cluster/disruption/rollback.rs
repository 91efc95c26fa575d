//! A move that must be undone, with the order of its requests read from the audit log.

use anyhow::Result;
use joiner_test::Cluster;
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use k8s_openapi::api::core::v1::Node;
use kube::api::{Api, Patch, PatchParams};
use serde_json::{Value, json};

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
    let controller = controller(&cluster)?.start().await?;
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
    let labels = [("decision", "delete"), ("reason", "empty"), ("consolidation_type", "empty")];
    assert_eq!(count(&controller, "voluntary_disruption_queue_failures_total", &labels).await?, 1.0);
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
