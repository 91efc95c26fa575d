//! What happens to a node once it, or its claim, is deleted.

use anyhow::Result;
use joiner_model::Timestamp;
use joiner_sim::{Action, Fields, Resource, Write};
use joiner_state::Kind;
use serde_json::{Value, json};

use crate::cases::*;

fn attachment(name: &str, node: &str, volume: &str) -> Value {
    let spec = json!({"attacher": "disks.example.com", "nodeName": node, "source": {"persistentVolumeName": volume}});
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": name}, "spec": spec})
}

/// A pod that the drain leaves running, with the volume `pinned`.
async fn apply_tolerant_pod(cluster: &Recorded<'_>, node: &str) -> Result<()> {
    let claim = json!({"volumeName": "pinned", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim =
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim});
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let spec = json!({"nodeName": node, "tolerations": [{"operator": "Exists"}], "volumes": volumes});
    let identity = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "tolerant"}});
    cluster.apply([claim, merged(pod_template("tolerant", "10m", spec), identity)])?;
    cluster.wait_until_running("tolerant", 1).await.map(drop)
}

#[test]
fn a_drain_goes_in_waves_and_the_machine_waits_for_its_volumes() -> Result<()> {
    run(async |cluster| {
        let _controller = cluster.start()?;
        let waves = ["web", "logs", "dns", "network"];
        let with_priority =
            |workload, name: &str| merged(workload, json!({"spec": template_spec(json!({"priorityClassName": name}))}));
        cluster.apply([
            daemon_set("logs", "10m"),
            with_priority(daemon_set("network", "10m"), "system-node-critical"),
            deployment("web", 1, "100m", json!({})),
            with_priority(deployment("dns", 1, "100m", json!({})), "system-cluster-critical"),
            pool("web", json!({})),
        ])?;
        let [case, ..] = cluster.cases(waves).await?;
        let first_pods = waves.map(|app| cluster.pods_of(app).remove(0));
        apply_tolerant_pod(cluster, &case.node).await?;
        cluster.apply([attachment("moving", &case.node, "disk"), attachment("staying", &case.node, "pinned")])?;

        cluster.delete(Kind::Node, &case.node)?;
        case.wait_for("Drained", "Unknown/Draining").await?;
        let claim = case.wait_for("VolumesDetached", "Unknown/AwaitingVolumeDetachment").await?;
        let step = |write: &Write| {
            let app = first_pods.iter().find(|pod| pod.uid() == write.object.uid())?.labels()["app"].text();
            let step = if begins_deletion(write) { "stops" } else { write.is_removal.then_some("is gone")? };
            Some(format!("{app} {step}"))
        };
        let in_turn = waves.map(|app| [format!("{app} stops"), format!("{app} is gone")]).concat();
        assert_eq!(cluster.read_writes(|all| Vec::from_iter(all.iter().filter_map(step))), in_turn);
        assert_eq!(condition(&claim, "Drained"), "True/Drained");
        let node = cluster.fetch(Kind::Node, &case.node)?;
        assert_eq!(node.labels()["node.kubernetes.io/exclude-from-external-load-balancers"], "karpenter");
        assert!(case.is_tainted() && !cluster.fetch(Kind::Pod, "tolerant")?.is_deleting());
        assert!(!cluster.wait_for_event(Kind::Node, "AwaitingVolumeDetachment", "moving").await?.contains("staying"));
        let runs = || case.claim().is_some_and(|claim| claim.condition("InstanceTerminating").is_null());
        cluster.holds_for(A_WHILE / 2, "the instance runs", runs).await?;

        cluster.world().act(Action::Delete(attachment("moving", &case.node, "disk")))?;
        case.wait_until_replaced().await?;
        assert_eq!(cluster.counts().evictions, 2);
        cluster.wait_for_event(Kind::Pod, "Evicted", "Evicted pod: Deleted").await.map(drop)
    })
}

#[test]
fn a_pod_that_cannot_be_evicted_holds_up_only_its_own_node_and_only_until_a_deadline() -> Result<()> {
    run(async |cluster| {
        let _controller = cluster.start()?;
        for app in ["plain", "budget", "torn"] {
            cluster.apply_case(app, json!({}), json!({}))?;
        }
        for (app, value) in [("protected", "true"), ("timed", "3m"), ("mistyped", "yes")] {
            cluster.apply_case(app, json!({}), annotated(DO_NOT_DISRUPT, value))?;
        }
        let brief = merged(annotated(DO_NOT_DISRUPT, "true"), json!({"spec": {"terminationGracePeriodSeconds": 3}}));
        cluster.apply_case("deadline", template_spec(json!({"terminationGracePeriod": "15s"})), brief)?;
        cluster.apply([pdb("closed", "budget", 0), pdb("one", "torn", 1), pdb("two", "torn", 1)])?;
        cluster.apply([pdb("overruled", "deadline", 0)])?;
        let cases = cluster.cases(["plain", "mistyped", "timed", "deadline", "budget", "torn", "protected"]).await?;
        let [plain, mistyped, timed, deadline, stuck @ ..] = &cases;
        cluster.apply([attachment("wedged", &deadline.node, "disk")])?;

        cases.iter().try_for_each(|case| cluster.delete(Kind::NodeClaim, &case.claim))?;
        let claim = deadline.wait_for("Drained", "Unknown/Draining").await?;
        let time = |value: &Value| value.text().parse::<Timestamp>();
        let end = time(&claim["metadata"]["annotations"]["karpenter.sh/nodeclaim-termination-timestamp"])?;
        assert_eq!(end.duration_since(time(&claim["metadata"]["deletionTimestamp"])?).as_secs(), 15);
        cluster.wait_for("the pod to be deleted", || !deadline.keeps_its_pod()).await?;
        let left = cluster.world().store.now().duration_until(end);
        assert!(left.as_secs() <= 3, "it was deleted before it had to be");
        for case in [plain, mistyped, timed, deadline] {
            case.wait_until_replaced().await?;
        }
        cluster.holds_for(A_WHILE, "blocked pods run", || stuck.iter().all(Case::keeps_its_pod)).await?;
        for (kind, reason, part) in [
            (Kind::Node, "FailedDraining", "disruption budget"),
            (Kind::Node, "FailedDraining", "more than one PodDisruptionBudget"),
            (Kind::Node, "FailedDraining", DO_NOT_DISRUPT),
            (Kind::NodeClaim, "TerminationGracePeriodExpiring", ""),
            (Kind::Pod, "Disrupted", &deadline.node),
            (Kind::Pod, "DoNotDisruptGracePeriodElapsed", ""),
            (Kind::Pod, "InvalidDoNotDisruptAnnotation", "\"yes\""),
        ] {
            cluster.wait_for_event(kind, reason, part).await?;
        }

        cluster.apply([pdb("closed", "budget", 1)])?;
        cluster.delete(Kind::PodDisruptionBudget, "two")?;
        for pod in cluster.pods_of("protected") {
            cluster.patch(Kind::Pod, pod.name(), annotated(DO_NOT_DISRUPT, "false"))?;
        }
        for case in stuck {
            case.wait_until_replaced().await?;
        }
        Ok(())
    })
}

#[test]
fn a_claim_stays_while_another_finalizer_holds_its_node() -> Result<()> {
    run(async |cluster| {
        let _controller = cluster.start()?;
        cluster.apply_case("web", json!({}), json!({}))?;
        let case = cluster.case("web").await?;
        let set_finalizers =
            |all: &[&str]| cluster.patch(Kind::Node, &case.node, json!({"metadata": {"finalizers": all}}));
        set_finalizers(&["karpenter.sh/termination", "example.com/audit"])?;
        cluster.delete(Kind::NodeClaim, &case.claim)?;

        let only_theirs = || case.node().is_some_and(|node| node.finalizers() == ["example.com/audit"]);
        cluster.wait_for("our finalizer to go", only_theirs).await?;
        cluster.holds_for(A_WHILE, "the claim stays", || case.claim().is_some()).await?;
        case.wait_for("InstanceTerminating", "True/InstanceTerminating").await?;

        set_finalizers(&[])?;
        case.wait_until_gone().await
    })
}

#[test]
fn a_pod_that_asks_for_protection_during_a_drain_is_not_evicted_while_the_watch_is_behind() -> Result<()> {
    run(async |cluster| {
        let _controller = cluster.start()?;
        cluster.apply_case("worker", json!({}), json!({}))?;
        cluster.apply([pdb("worker", "worker", 0)])?;
        let case = cluster.case("worker").await?;
        cluster.delete(Kind::Node, &case.node)?;
        cluster.holds_for(A_WHILE, "the PDB keeps the pod", || case.keeps_its_pod()).await?;

        cluster.world().edit_network(|it| _ = it.stalled_watches.insert(Resource::Indexed(Kind::Pod)));
        cluster.patch(Kind::Pod, cluster.pods_of("worker")[0].name(), annotated(DO_NOT_DISRUPT, "true"))?;
        cluster.delete(Kind::PodDisruptionBudget, "worker")?;
        cluster.holds_for(A_WHILE, "the annotation keeps the pod", || case.keeps_its_pod()).await
    })
}
