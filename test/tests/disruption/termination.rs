//! What happens to a node once it, or its claim, is deleted.

use anyhow::Result;
use joiner_test::Cluster;
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use joiner_test::kubelet::STOP_AFTER;
use kube::ResourceExt;
use serde_json::{Value, json};

fn attachment(name: &str, node: &str, volume: &str) -> Value {
    let spec = json!({"attacher": "disks.example.com", "nodeName": node, "source": {"persistentVolumeName": volume}});
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": name}, "spec": spec})
}

/// A pod that the drain leaves running, with the volume `pinned`.
async fn apply_tolerant_pod(cluster: &Cluster, node: &str) -> Result<()> {
    let claim = json!({"volumeName": "pinned", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim =
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim});
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let spec = json!({"nodeName": node, "tolerations": [{"operator": "Exists"}], "volumes": volumes});
    let identity = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "tolerant"}});
    apply_all(cluster, [claim, merged(pod_template("tolerant", "10m", spec), identity)]).await?;
    wait_until_running(cluster, "tolerant", 1).await.map(drop)
}

#[tokio::test]
async fn a_drain_goes_in_waves_and_the_machine_waits_for_its_volumes() -> Result<()> {
    let (cluster, controller) = start().await?;
    let waves = ["web", "logs", "dns", "network"];
    let slow = |workload: Value, priority: &str| {
        let template = merged(annotated(STOP_AFTER, "never"), json!({"spec": {"priorityClassName": priority}}));
        merged(workload, json!({"spec": {"template": template}}))
    };
    let workloads = [
        slow(daemon_set("logs", "10m"), ""),
        slow(daemon_set("network", "10m"), "system-node-critical"),
        slow(deployment("web", 1, "100m", json!({})), ""),
        slow(deployment("dns", 1, "100m", json!({})), "system-cluster-critical"),
    ];
    apply_all(&cluster, workloads.into_iter().chain([pool("web", json!({}))])).await?;
    let case = Case::find(&cluster, "web").await?;
    let mut first_pods = Vec::new();
    for app in waves {
        wait_until_running(&cluster, app, 1).await?;
        first_pods.push(pods_of(&cluster, app)[0].name_any());
    }
    apply_tolerant_pod(&cluster, &case.node).await?;
    apply_all(&cluster, [attachment("moving", &case.node, "disk"), attachment("staying", &case.node, "pinned")])
        .await?;

    cluster.delete("Node", &case.node).await?;
    for (turn, app) in waves.into_iter().enumerate() {
        cluster.wait_for(&format!("{app} to be evicted"), async || Ok(is_stopping(&cluster, app))).await?;
        let later_ones_run = async || Ok(!waves[turn + 1..].iter().any(|app| is_stopping(&cluster, app)));
        cluster.holds_for(A_WHILE / 3, "later waves wait", later_ones_run).await?;
        case.wait_for(&cluster, "Drained", "Unknown/Draining").await?;
        cluster.patch("Pod", &first_pods[turn], annotated(STOP_AFTER, "0")).await?;
    }
    let claim = case.wait_for(&cluster, "VolumesDetached", "Unknown/AwaitingVolumeDetachment").await?;
    assert_eq!((&*condition(&claim, "Drained"), &*condition(&claim, "InstanceTerminating")), ("True/Drained", ""));
    let node = case.node(&cluster).unwrap();
    assert_eq!(label(&node, "node.kubernetes.io/exclude-from-external-load-balancers"), "karpenter");
    assert!(has_taint(&node, DISRUPTED) && !is_stopping(&cluster, "tolerant"));
    assert!(!wait_for_event(&cluster, "Node", "AwaitingVolumeDetachment", "moving").await?.contains("staying"));

    cluster.delete("VolumeAttachment", "moving").await?;
    case.wait_until_replaced(&cluster).await?;
    assert_eq!(cluster.kubelet().counts().evictions, 2);
    wait_for_event(&cluster, "Pod", "Evicted", &case.node).await?;
    assert_eq!(count(&controller, "nodeclaims_instance_termination_duration_seconds_count", &[]).await?, 1.0);
    Ok(())
}

#[tokio::test]
async fn a_pod_that_cannot_be_evicted_holds_up_only_its_own_node_and_only_until_a_deadline() -> Result<()> {
    let (cluster, _controller) = start().await?;
    for app in ["plain", "budget", "torn"] {
        apply_case(&cluster, app, json!({}), json!({})).await?;
    }
    apply_case(&cluster, "protected", json!({}), annotated(DO_NOT_DISRUPT, "true")).await?;
    apply_case(&cluster, "timed", json!({}), annotated(DO_NOT_DISRUPT, "20s")).await?;
    apply_case(&cluster, "mistyped", json!({}), annotated(DO_NOT_DISRUPT, "yes")).await?;
    let brief = merged(annotated(DO_NOT_DISRUPT, "true"), json!({"spec": {"terminationGracePeriodSeconds": 3}}));
    apply_case(&cluster, "deadline", template_spec(json!({"terminationGracePeriod": "15s"})), brief).await?;
    let pdbs =
        [pdb("closed", "budget", 0), pdb("one", "torn", 1), pdb("two", "torn", 1), pdb("overruled", "deadline", 0)];
    apply_all(&cluster, pdbs).await?;
    let mut cases = Vec::new();
    for app in ["plain", "mistyped", "timed", "deadline", "budget", "torn", "protected"] {
        cases.push(Case::find(&cluster, app).await?);
    }
    let [plain, mistyped, timed, deadline, stuck @ ..] = &cases[..] else { unreachable!() };
    cluster.apply_object(&attachment("wedged", &deadline.node, "disk")).await?;

    for case in cases.iter().rev() {
        cluster.delete("NodeClaim", &case.claim).await?;
    }
    let claim = deadline.wait_for(&cluster, "Drained", "Unknown/Draining").await?;
    let time = |value: &Value| value.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let end = time(&claim["metadata"]["annotations"]["karpenter.sh/nodeclaim-termination-timestamp"]);
    assert_eq!(end.duration_since(time(&claim["metadata"]["deletionTimestamp"])).as_secs(), 15);
    cluster.wait_for("the pod to be deleted", async || Ok(!deadline.keeps_its_pod(&cluster))).await?;
    assert!(jiff::Timestamp::now().duration_until(end).as_secs() <= 3, "it was deleted before it had to be");
    for case in [plain, mistyped, timed, deadline] {
        case.wait_until_replaced(&cluster).await?;
    }
    cluster
        .holds_for(A_WHILE, "guarded pods run", async || Ok(stuck.iter().all(|it| it.keeps_its_pod(&cluster))))
        .await?;
    for (kind, reason, part) in [
        ("Node", "FailedDraining", "disruption budget"),
        ("Node", "FailedDraining", "more than one PodDisruptionBudget"),
        ("Node", "FailedDraining", DO_NOT_DISRUPT),
        ("NodeClaim", "TerminationGracePeriodExpiring", ""),
        ("Pod", "Disrupted", &deadline.node),
        ("Pod", "DoNotDisruptGracePeriodElapsed", ""),
        ("Pod", "InvalidDoNotDisruptAnnotation", "\"yes\""),
    ] {
        wait_for_event(&cluster, kind, reason, part).await?;
    }

    cluster.apply_object(&pdb("closed", "budget", 1)).await?;
    cluster.delete("PodDisruptionBudget", "two").await?;
    // When a pod of two budgets turns Ready, kube-controller-manager updates either one. An edit has it look again.
    cluster.apply_object(&pdb("one", "torn", 2)).await?;
    cluster.patch("Pod", &pods_of(&cluster, "protected")[0].name_any(), annotated(DO_NOT_DISRUPT, "false")).await?;
    for case in stuck {
        case.wait_until_replaced(&cluster).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_claim_stays_while_another_finalizer_holds_its_node() -> Result<()> {
    let (cluster, _controller) = start().await?;
    apply_case(&cluster, "web", json!({}), json!({})).await?;
    let case = Case::find(&cluster, "web").await?;
    let hold = |finalizers: &[&str]| json!({"metadata": {"finalizers": finalizers}});
    cluster.patch("Node", &case.node, hold(&["karpenter.sh/termination", "example.com/audit"])).await?;
    cluster.delete("NodeClaim", &case.claim).await?;

    let only_theirs = || case.node(&cluster).is_some_and(|node| node.finalizers() == ["example.com/audit"]);
    cluster.wait_for("our finalizer to go", async || Ok(only_theirs())).await?;
    let has_claim =
        async || Ok(claims_of(&cluster, "web").await?.iter().any(|it| it["metadata"]["name"] == case.claim));
    cluster.holds_for(A_WHILE, "the claim stays", has_claim).await?;
    case.wait_for(&cluster, "InstanceTerminating", "True/InstanceTerminating").await?;

    cluster.patch("Node", &case.node, hold(&[])).await?;
    case.wait_until_gone(&cluster).await
}
