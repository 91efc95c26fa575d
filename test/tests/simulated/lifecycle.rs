//! Claims from launch to initialisation, through crashes.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use joiner_sim::Fields;
use joiner_state::Kind;
use serde_json::{Value, json};

use crate::cases::*;

const REPLY_DELAY: &str = "joiner.sh/launch-reply-delay";

async fn wait_until_claims_and_nodes_pair_up(cluster: &Recorded<'_>) -> Result<usize> {
    let paired = || {
        let (claims, nodes) = (cluster.list(Kind::NodeClaim), cluster.list(Kind::Node));
        let mut claimed = Vec::from_iter(claims.iter().map(|claim| claim["status"]["nodeName"].text()));
        claimed.sort_unstable();
        let are_paired = nodes.iter().map(|node| node.name()).eq(claimed);
        (are_paired && claims.iter().all(|claim| claim.is_ready()) && cluster.count_held() == 0).then_some(claims.len())
    };
    cluster.wait_for_some("one Ready claim for each node, and no hold", paired).await
}

#[test]
fn a_kill_in_mid_launch_leaves_no_duplicate_or_orphaned_node_and_no_hold() -> Result<()> {
    run(async |cluster| {
        cluster.apply([class("default"), pool("default", json!({}))])?;
        cluster.annotate_class(REPLY_DELAY, json!("5m"))?;
        cluster.apply_pairs(4).await?;
        let controller = cluster.controller(&[])?;
        // Once they are Ready, only the first plan stands between their registration and the scheduler.
        let are_up = || cluster.list(Kind::Node).iter().filter(|node| node.is_ready()).count() == 4;
        cluster.wait_for("four instances", are_up).await?;
        cluster.kill(controller)?;
        let claims = cluster.list(Kind::NodeClaim);
        assert!(claims.iter().all(|claim| claim["status"]["providerID"].is_null()), "no claim knows its instance");

        cluster.annotate_class(REPLY_DELAY, Value::Null)?;
        let controller = cluster.controller(&[])?;
        cluster.wait_until_running("big", 4).await?;
        cluster.wait_until_running("little", 4).await?;
        assert_eq!(wait_until_claims_and_nodes_pair_up(cluster).await?, 4);
        let is_steered = |pod: &Arc<Value>| pod["spec"]["tolerations"].items().iter().any(|it| it["key"] == HELD);
        assert!(cluster.list(Kind::Pod).iter().all(is_steered));

        // And once more between a launch and its node.
        cluster.patch_class(json!({"spec": {"nodeRegistrationDelay": "10s"}}))?;
        cluster.apply([deployment("more", 1, "1500m", json!({}))])?;
        let is_booting = |claim: &Arc<Value>| condition(claim, "Registered") == "Unknown/NodeNotFound";
        cluster.wait_for("a fifth launch", || cluster.list(Kind::NodeClaim).iter().any(is_booting)).await?;
        cluster.kill(controller)?;
        let _controller = cluster.controller(&[])?;
        cluster.wait_until_running("more", 1).await?;
        assert_eq!(wait_until_claims_and_nodes_pair_up(cluster).await?, 5);
        assert_eq!(cluster.counts().nodes_launched, 5);
        Ok(())
    })
}

#[test]
fn a_users_claim_is_launched_and_checked_and_what_loses_its_partner_is_collected() -> Result<()> {
    run(async |cluster| {
        let node = |name: &str, labels: Value| {
            let spec = json!({"providerID": format!("kwok://{name}")});
            json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "spec": spec})
        };
        let fake = json!({"kwok.x-k8s.io/node": "fake"});
        let orphan = node("orphan", merged(fake.clone(), json!({"karpenter.kwok.sh/kwoknodeclass": "default"})));
        cluster.apply([orphan, node("bystander", fake), class("default")])?;
        let controller = cluster.controller(&[])?;

        let dedicated = json!([{"key": "dedicated", "effect": "NoSchedule"}]);
        cluster.apply([json!({
            "apiVersion": "karpenter.sh/v1",
            "kind": "NodeClaim",
            "metadata": {"name": "mine", "labels": {"team": "a"}, "annotations": {"note": "hello"}},
            "spec": {
                "nodeClassRef": class_ref("default"),
                "requirements": [is_in(ZONE, "b")],
                "resources": {"requests": {"cpu": "3"}},
                "taints": dedicated,
                "startupTaints": [{"key": "warming", "effect": "NoSchedule"}],
            },
        })])?;
        let claim_has = |type_, wanted| cluster.wait_for_condition(Kind::NodeClaim, "mine", type_, wanted);
        let claim = claim_has("Registered", "True/Registered").await?;
        assert_eq!(claim.finalizers(), ["karpenter.sh/termination"]);
        assert_eq!(["capacity", "allocatable"].map(|it| claim["status"][it]["cpu"].text()), ["8", "7900m"]);
        let name = claim["status"]["nodeName"].text();
        let node = cluster.fetch(Kind::Node, name)?;
        let labels = ["team", ZONE, INSTANCE_TYPE, "karpenter.kwok.sh/kwoknodeclass", "karpenter.sh/initialized"];
        assert_eq!(labels.map(|key| node.labels()[key].text()), ["a", "b", "large", "default", ""]);
        assert_eq!(node["metadata"]["annotations"]["note"], "hello");
        assert_eq!(node.owners()[0]["uid"], claim.uid());

        // The simulator removes the startup taints that it finds in a Ready Node's owner.
        let set_owners =
            |owners: &[Value]| cluster.patch(Kind::Node, name, json!({"metadata": {"ownerReferences": owners}}));
        set_owners(&[])?;
        claim_has("Initialized", "Unknown/StartupTaintsExist").await?;
        set_owners(node.owners())?;
        claim_has("Ready", "True/Ready").await?;
        assert_eq!(cluster.fetch(Kind::Node, name)?["spec"]["taints"], dedicated);
        cluster.patch(Kind::Node, name, json!({"status": {"capacity": {"cpu": "7"}}}))?;
        claim_has("ConsistentStateFound", "False/ConsistencyCheckFailed").await?;
        cluster.wait_for_event(Kind::NodeClaim, "FailedConsistencyCheck", "has 7 of cpu, and should have 8").await?;

        cluster.kill(controller)?;
        cluster.patch(Kind::Node, name, json!({"metadata": {"finalizers": null}}))?;
        cluster.delete(Kind::Node, name)?;
        let _controller = cluster.controller(&[])?;
        let is_collected = || {
            cluster.list(Kind::Node).iter().map(|it| it.name()).eq(["bystander"])
                && cluster.list(Kind::NodeClaim).is_empty()
        };
        cluster.wait_for("the claim without an instance and the instance without a claim to go", is_collected).await
    })
}

#[test]
fn a_replica_without_leader_election_waits_for_a_leader_in_its_own_namespace() -> Result<()> {
    run(async |cluster| {
        let leader = cluster.start()?;
        cluster.apply_case("first", json!({}), json!({}))?;
        cluster.case("first").await?;
        let writers = Arc::new(Mutex::new(BTreeSet::new()));
        let seen = writers.clone();
        cluster.world().on_sent(move |_, sent| seen.lock().iter_mut().for_each(|it| _ = it.insert(sent.replica)));
        let _unelected = cluster.start_unelected_controller()?;
        cluster.apply_case("second", json!({}), json!({}))?;
        cluster.case("second").await?;
        assert_eq!(writers.lock().ok().map(|it| it.len()), Some(1));

        cluster.terminate(leader).await?;
        cluster.apply_case("third", json!({}), json!({}))?;
        cluster.case("third").await.map(drop)
    })
}
