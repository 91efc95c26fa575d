//! A pool's share of spot, and what the cluster learns of the risk.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use joiner_model::{keys, labels};
use joiner_sim::{Action, Fields, Replica};
use joiner_state::Kind;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cases::*;
use crate::harness::Setup;

fn start(cluster: &Recorded, flags: &[&str], annotations: Value) -> Result<Replica> {
    let pool = pool("default", json!({"disruption": {"consolidateAfter": "1m"}}));
    cluster.apply([class("default"), merged(pool, json!({"metadata": {"annotations": annotations}}))])?;
    cluster.controller(flags)
}

fn is_spot(node: &Value) -> bool {
    node.labels()[CAPACITY_TYPE] == "spot"
}

fn spot_share(cluster: &Recorded) -> f64 {
    let cpus = |node: &Arc<Value>| if node.labels()[INSTANCE_TYPE] == "small" { 2.0 } else { 8.0 };
    let nodes = cluster.list(Kind::Node);
    nodes.iter().filter(|node| is_spot(node)).map(cpus).sum::<f64>() / nodes.iter().map(cpus).sum::<f64>()
}

#[test]
fn a_pool_is_brought_within_its_share_and_stays_there_through_launches_and_moves() -> Result<()> {
    run_with(Setup::with_spot(), async |cluster| {
        let _controller = start(cluster, &[], json!({}))?;
        cluster.apply([deployment("web", 24, "900m", json!({}))])?;
        cluster.wait_until_running("web", 24).await?;
        assert_eq!(spot_share(cluster), 1.0);
        cluster.patch(Kind::NodePool, "default", json!({"metadata": {"annotations": {keys::MAX_SPOT: "60%"}}}))?;
        for replicas in [24, 48, 20] {
            cluster.scale("web", replicas)?;
            sleep(Duration::from_mins(25)).await;
            assert!((0.35..=0.6).contains(&spot_share(cluster)), "{} at {replicas}", spot_share(cluster));
        }
        let launched = cluster.count_created(Kind::Node);
        sleep(Duration::from_mins(40)).await;
        assert_eq!((cluster.count_created(Kind::Node), cluster.world().report().outages.count), (launched, 0));
        Ok(())
    })
}

/// Every ten minutes, all spot nodes of one zone are taken. Returns how many pods that hit.
fn interrupted(gate: &str) -> Result<u64> {
    run_with_result(async |cluster| {
        let _controller = start(cluster, &[gate], json!({}))?;
        cluster.apply([deployment("web", 4, "1500m", json!({}))])?;
        for replicas in [4, 8, 12, 16] {
            cluster.scale("web", replicas)?;
            sleep(Duration::from_mins(10)).await;
            cluster.world().act(Action::Interruption { labels: labels([(ZONE, "a")]), count: usize::MAX })?;
            sleep(Duration::from_mins(5)).await;
        }
        assert_eq!(spot_share(cluster), 1.0);
        Ok(cluster.world().report().pods.interrupted)
    })
}

fn run_with_result(script: impl AsyncFnOnce(&Recorded) -> Result<u64>) -> Result<u64> {
    let mut result = 0;
    run_with(Setup::with_spot(), async |cluster| script(cluster).await.map(|count| result = count))?;
    Ok(result)
}

#[test]
fn launches_avoid_the_offerings_that_the_cluster_has_lost() -> Result<()> {
    let [learning, not] = ["true", "false"].map(|it| interrupted(&format!("--feature-gates=SpotRisk={it}")));
    let (learning, not) = (learning?, not?);
    assert!(learning < not, "{learning} and {not}");
    Ok(())
}

#[test]
fn a_rebalance_recommendation_replaces_a_node_first_unless_every_offering_is_as_risky() -> Result<()> {
    run_with(Setup::with_spot(), async |cluster| {
        let _controller = cluster.start()?;
        let spot = [is_in(CAPACITY_TYPE, "spot"), is_in(INSTANCE_TYPE, "small")];
        cluster.apply_case("free", template_spec(json!({"requirements": spot})), json!({}))?;
        let pinned = json!({"requirements": [spot[0], spot[1], is_in(ZONE, "a")]});
        let warn = |claim: &str| {
            let now = format!("{:.0}", cluster.world().store.now());
            cluster.patch(Kind::NodeClaim, claim, json!({"metadata": {"annotations": {keys::REBALANCE: now}}}))
        };
        let first = cluster.case("free").await?;
        let zone = |node: &str| anyhow::Ok(cluster.fetch(Kind::Node, node)?.labels()[ZONE].clone());
        let risky = zone(&first.node)?;
        warn(&first.claim)?;
        first.wait_until_gone().await?;
        let removal = cluster.fetch(Kind::NodeRemoval, &first.claim)?;
        assert_eq!(removal["spec"]["detail"], joiner_model::Drift::REBALANCE);
        assert_ne!(zone(&cluster.case("free").await?.node)?, risky);

        cluster.apply_case("pinned", template_spec(pinned), json!({}))?;
        let pinned = cluster.case("pinned").await?;
        warn(&pinned.claim)?;
        cluster.holds_for(5 * A_WHILE, "the node stays", || pinned.keeps_its_pod() && !pinned.is_tainted()).await?;
        assert_eq!(cluster.world().report().outages.count, 0);
        Ok(())
    })
}

#[test]
fn a_rebalance_recommendation_stops_no_protected_pod_and_swaps_no_static_node() -> Result<()> {
    run_with(Setup::with_spot(), async |cluster| {
        let _controller = cluster.controller(&["--feature-gates=StaticCapacity=true"])?;
        let spot = json!({"requirements": [is_in(CAPACITY_TYPE, "spot")], "terminationGracePeriod": "1m"});
        let fixed = pool("static", merged(template_spec(spot.clone()), json!({"replicas": 1})));
        cluster.apply([class("default"), fixed])?;
        cluster.apply_case("protected", template_spec(spot), json!({}))?;
        cluster.case("protected").await?;
        cluster.patch(Kind::Pod, cluster.pods_of("protected")[0].name(), annotated(DO_NOT_DISRUPT, "true"))?;
        let now = format!("{:.0}", cluster.world().store.now());
        for claim in cluster.list(Kind::NodeClaim) {
            cluster.patch(Kind::NodeClaim, claim.name(), annotated(keys::REBALANCE, &now))?;
        }
        cluster.holds_for(5 * A_WHILE, "no node is launched", || cluster.count_created(Kind::NodeClaim) == 2).await
    })
}

#[test]
fn nodes_bought_on_demand_in_a_shortage_return_to_spot() -> Result<()> {
    run_with(Setup::with_spot(), async |cluster| {
        let _controller = start(cluster, &[], json!({}))?;
        let (labels, duration) = (labels([(CAPACITY_TYPE, "spot")]), Duration::from_mins(10));
        cluster.world().act(Action::Shortage { labels, duration })?;
        cluster.apply([deployment("web", 4, "1500m", json!({}))])?;
        cluster.wait_until_running("web", 4).await?;
        assert_eq!(spot_share(cluster), 0.0);
        sleep(duration).await;
        cluster.wait_for("every node to be spot", || spot_share(cluster) == 1.0).await
    })
}
