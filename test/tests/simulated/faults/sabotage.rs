//! The test does by hand each harm that the checks look for, to show that they notice it.

use std::time::Duration;

use anyhow::{Context, Result};
use joiner_sim::Fields;
use joiner_state::Kind;
use joiner_test::fixtures::*;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Api;
use serde_json::{Value, json};

use super::monitor::Monitor;
use super::recovery::loose_ends;
use super::setup;
use super::workload::{BUDGET, MAIN, TICKET, pools, ticket};
use crate::harness::Cluster;

#[test]
fn every_check_can_fail() -> Result<()> {
    setup(0).run(async |cluster| {
        let monitor = Monitor::start(cluster);
        cluster.apply(pools())?;
        cluster.apply([deployment("web", BUDGET as u32 + 1, "1500m", json!({})), ticket("lone")])?;
        let controller = cluster.start_controller(&[], Duration::ZERO)?;
        cluster.wait_for("rest", || loose_ends(cluster).is_empty()).await?;
        assert_eq!(monitor.findings(), [""; 0]);
        drop(controller);
        let notices = async |part: &str| {
            let is_noticed = || [monitor.findings(), loose_ends(cluster)].concat().iter().any(|it| it.contains(part));
            cluster.wait_for(&format!("a check to say {part:?}"), is_noticed).await
        };

        let mut claims = cluster.list(Kind::NodeClaim);
        claims.retain(|claim| claim.labels()[POOL] == MAIN);
        for claim in &claims {
            assert_eq!(monitor.findings(), [""; 0]);
            cluster.delete(Kind::NodeClaim, claim.name())?;
        }
        notices("the budget of 2 was broken").await?;
        notices("is stuck on its finalizer").await?;
        let marked =
            json!({"type": "DisruptionReason", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        cluster.patch(Kind::NodeClaim, claims[0].name(), json!({"status": {"conditions": [marked]}}))?;
        notices("is still marked for a move").await?;
        notices("is not initialised").await?;

        let taints = [HELD, "karpenter.sh/disrupted"].map(|key| json!({"key": key, "effect": "NoSchedule"}));
        let spec = json!({"providerID": "twin", "taints": taints, "unschedulable": true});
        cluster.apply([node("twin", json!({TICKET: "lone"}), spec)])?;
        for part in ["lone was doubled", "is cordoned", "it has no claim", "its ticket is gone", "keeps the taint"] {
            notices(part).await?;
        }

        let pods = cluster.list(Kind::Pod);
        let lone = pods.iter().find(|pod| pod.name() == "lone").context("no ticket")?["spec"]["nodeName"].text();
        cluster.patch(Kind::Node, lone, json!({"metadata": {"finalizers": null}}))?;
        Api::<Node>::all(cluster.client()).delete(lone, &Default::default()).await?;
        Api::<Pod>::namespaced(cluster.client(), "default").delete("lone", &Default::default()).await?;
        for part in ["wrote without the lease", "never evicted", "has no node", "went past the disruption budgets"] {
            notices(part).await?;
        }
        cluster.apply([ticket("late")])?;
        notices("late is not bound").await?;

        evict_beside_a_hold(cluster).await?;
        notices("was preempted, while").await?;
        notices("waits beside room on held").await
    })
}

fn node(name: &str, labels: Value, spec: Value) -> Value {
    let (metadata, status) =
        (json!({"name": name, "labels": labels}), json!({"allocatable": {"cpu": "1", "pods": "9"}}));
    json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status})
}

/// The successor preempts a pod, though a held node has room.
async fn evict_beside_a_hold(cluster: &Cluster<'_>) -> Result<()> {
    let stage = json!({"stage": "yes"});
    let running = |app: &str| cluster.list(Kind::Pod).into_iter().find(|it| it.labels()["app"] == app && it.is_ready());
    let vip = deployment("vip", 1, "1", json!({"nodeSelector": stage, "priorityClassName": "high"}));
    cluster.apply([node("first", stage.clone(), json!({})), priority_class("high", 1000), vip])?;
    cluster.wait_for("the vip", || running("vip").is_some()).await?;
    let hold = json!({"taints": [{"key": HELD, "value": "held", "effect": "NoSchedule"}]});
    let lowly = deployment("lowly", 1, "1", json!({"nodeSelector": stage}));
    cluster.apply([node("held", stage.clone(), hold), node("second", stage, json!({})), lowly])?;
    cluster.wait_for("the victim", || running("lowly").is_some()).await?;
    cluster.wait_for("every node", || cluster.list(Kind::Node).iter().all(|node| node.is_ready())).await?;

    cluster.patch(Kind::Node, "first", json!({"spec": {"unschedulable": true}}))?;
    let (pods, vip) = (Api::<Pod>::namespaced(cluster.client(), "default"), running("vip").context("no vip")?);
    pods.evict(vip.name(), &Default::default()).await?;
    Ok(())
}
