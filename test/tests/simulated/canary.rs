//! A drift that goes to a few nodes first, and one that stops by itself.

use std::time::Duration;

use anyhow::Result;
use joiner_model::keys;
use joiner_sim::{Action, Fields, Replica};
use joiner_state::Kind;
use joiner_test::fixtures::instance_type;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cases::*;
use crate::harness::Setup;

/// So many nodes, each with one pod. Every tenth Deployment has one replica, and the others three.
async fn start(cluster: &Recorded<'_>, nodes: u32, annotations: Value) -> Result<Replica> {
    let pool = pool("default", json!({"disruption": {"consolidateAfter": "1m", "budgets": [{"nodes": "10%"}]}}));
    cluster.apply([merged(pool, json!({"metadata": {"annotations": annotations}}))])?;
    let sizes = (0..nodes / 10).flat_map(|_| [1, 3, 3, 3]);
    cluster.apply(sizes.enumerate().map(|(at, size)| deployment(&format!("app-{at}"), size, "1500m", json!({}))))?;
    let controller = cluster.start()?;
    let ready = || cluster.list(Kind::Pod).iter().filter(|pod| pod.is_ready()).count();
    cluster.wait_for("the pods", || ready() == nodes as usize).await?;
    sleep(A_WHILE).await;
    cluster.world().start_measuring();
    Ok(controller)
}

fn small_nodes() -> Setup {
    Setup { instance_types: json!([instance_type("small", 2, 0.1)]), ..Setup::default() }
}

fn release(cluster: &Recorded, name: &str, crashes: bool) -> Result<()> {
    let labels = json!({"release": name, Action::CRASH: crashes.to_string()});
    cluster.edit_pool("default", json!({"template": {"metadata": {"labels": labels}}}))
}

fn launched(cluster: &Recorded) -> u64 {
    cluster.world().report().nodes.launched
}

#[test]
fn an_image_on_which_pods_crash_reaches_only_the_canary_of_100_nodes_and_takes_nothing_down() -> Result<()> {
    run_with(small_nodes(), async |cluster| {
        let controller = start(cluster, 100, json!({keys::CANARY_NODES: "3", keys::CANARY_SOAK: "5m"})).await?;
        release(cluster, "bad", true)?;
        let pool = cluster.wait_for_condition(Kind::NodePool, "default", "NodesUpToDate", "False/Halted").await?;
        assert!(pool.condition("NodesUpToDate")["message"].text().contains("has restarted on canary node"));
        cluster.kill(controller)?;
        let _controller = cluster.controller(&[])?;
        sleep(Duration::from_mins(45)).await;
        assert_eq!((launched(cluster), cluster.world().report().outages.count), (3, 0));
        assert!(!cluster.events(Kind::NodePool, "DriftHalted").is_empty());
        Ok(())
    })
}

#[test]
fn the_rest_follow_a_healthy_canary_after_its_soak_and_a_halted_drift_resumes_on_a_fix() -> Result<()> {
    run_with(small_nodes(), async |cluster| {
        let _controller = start(cluster, 10, json!({keys::CANARY_NODES: "1", keys::CANARY_SOAK: "10m"})).await?;
        release(cluster, "bad", true)?;
        cluster.wait_for_condition(Kind::NodePool, "default", "NodesUpToDate", "False/Halted").await?;
        let first = launched(cluster);
        release(cluster, "as-bad", true)?;
        sleep(Duration::from_mins(30)).await;
        cluster.wait_for_condition(Kind::NodePool, "default", "NodesUpToDate", "False/Halted").await?;
        assert_eq!(launched(cluster), first + 1, "the first bad release does not excuse the second");
        release(cluster, "good", false)?;
        cluster.wait_for_condition(Kind::NodePool, "default", "NodesUpToDate", "False/Soaking").await?;
        let canaries = launched(cluster);
        cluster.holds_for(Duration::from_mins(7), "only the canary is new", || launched(cluster) == canaries).await?;
        cluster.wait_for_condition(Kind::NodePool, "default", "NodesUpToDate", "True/NodesUpToDate").await?;
        assert!(cluster.list(Kind::Node).iter().all(|node| node.labels()["release"] == "good"));
        assert_eq!(cluster.world().report().outages.count, 0);
        Ok(())
    })
}

#[test]
fn with_no_canary_a_drift_halts_when_pods_never_turn_ready_and_an_annotation_resumes_it() -> Result<()> {
    run_with(small_nodes(), async |cluster| {
        let _controller = start(cluster, 20, json!({})).await?;
        release(cluster, "bad", true)?;
        cluster.wait_for_condition(Kind::NodePool, "default", "NodesUpToDate", "False/Halted").await?;
        sleep(Duration::from_mins(30)).await;
        let reached = launched(cluster);
        assert!(reached <= 4, "{reached}");
        let now = format!("{:.0}", cluster.world().store.now());
        cluster.patch(Kind::NodePool, "default", json!({"metadata": {"annotations": {keys::RESUME_DRIFT: now}}}))?;
        cluster.wait_for_condition(Kind::NodePool, "default", "NodesUpToDate", "False/Replacing").await.map(drop)
    })
}
