//! Moves that must be undone.

use std::time::Duration;

use anyhow::Result;
use joiner_sim::Fields;
use joiner_state::Kind;
use serde_json::{Value, json};

use crate::cases::*;
use crate::harness::Setup;

async fn wait_for_cooldown(cluster: &Recorded<'_>, case: &Case<'_>) -> Result<()> {
    cluster.wait_for_event(Kind::Node, "Unconsolidatable", "in a move that failed").await?;
    case.wait_until_restored().await?;
    assert_eq!(case.claim().and_then(|claim| cooldown_cause(&claim)).as_deref(), Some("FailedMove"));
    Ok(())
}

#[test]
fn a_replacement_that_never_comes_leaves_the_old_node_as_it_was() -> Result<()> {
    run(async |cluster| {
        let _controller = cluster.start()?;
        cluster.apply_case("web", json!({}), json!({}))?;
        let case = cluster.case("web").await?;

        cluster.relabel("web")?;
        let replacement = case.wait_for_replacement().await?;
        // As its own deadline would.
        cluster.delete(Kind::NodeClaim, replacement.name())?;

        cluster.wait_for_event(Kind::Node, "DisruptionRolledBack", replacement.name()).await?;
        wait_for_cooldown(cluster, &case).await?;
        assert_eq!((cluster.counts().pods_stopped, cluster.counts().nodes_launched), (0, 2));
        Ok(())
    })
}

#[test]
fn a_spot_node_is_kept_when_every_cheaper_type_has_run_out() -> Result<()> {
    let sold = |name: String, cpus: u32, price: f64| {
        let resources = json!({"cpu": cpus.to_string(), "memory": "32Gi"});
        let offerings = [offering("spot", "a", price)];
        json!({"name": name, "architecture": "amd64", "operatingSystems": ["linux"], "resources": resources, "offerings": offerings})
    };
    // Enough for a fourth attempt, at 15 a time.
    let cheaper: Vec<_> = (10..75).map(|n| sold(format!("cheap-{n}"), 4, f64::from(n) / 1000.0)).collect();
    let names: Vec<_> = cheaper.iter().map(|it| it["name"].text()).collect();
    let instance_types: Value = cheaper.iter().cloned().chain([sold("big".into(), 16, 1.0)]).collect();
    run_with(Setup { instance_types, ..Setup::default() }, async |cluster| {
        let _controller = cluster.controller(&["--feature-gates=SpotToSpotConsolidation=true"])?;
        let only_big = template_spec(json!({"requirements": [is_in(INSTANCE_TYPE, "big")]}));
        cluster.apply([class("default"), pool("web", only_big), deployment("web", 1, "3", json!({}))])?;
        let case = cluster.case("web").await?;

        cluster.annotate_class("joiner.sh/out-of-capacity", json!(names.join(",")))?;
        cluster.edit_pool("web", template_spec(json!({"requirements": []})))?;
        cluster.consolidate("web", "1")?;
        let attempts = || cluster.count_created(Kind::NodeClaim) - 1;
        cluster.wait_for("a second attempt", || attempts() >= 2).await?;
        wait_for_cooldown(cluster, &case).await?;
        assert_eq!((attempts(), cluster.counts().pods_stopped, cluster.counts().nodes_launched), (3, 0, 1));
        Ok(())
    })
}

#[test]
fn a_new_leader_finishes_the_drains_that_had_begun_and_undoes_the_other_moves() -> Result<()> {
    run(async |cluster| {
        let controller = cluster.start()?;
        cluster.apply_case("early", json!({}), json!({}))?;
        cluster.apply_case("late", json!({}), json!({}))?;
        let [early, late] = cluster.cases(["early", "late"]).await?;
        cluster.relabel("early")?;
        let orphan = early.wait_for_replacement().await?;
        let orphans_node = orphan["status"]["nodeName"].text();
        cluster.set_node_ready(orphans_node, "False", Duration::ZERO)?;
        cluster.relabel("late")?;
        cluster.wait_for("a drain to begin", || cluster.counts().pods_stopped == 1).await?;

        cluster.kill(controller)?;
        assert!(early.is_tainted());
        let closed_to_drift = json!([{"nodes": "0", "reasons": ["Drifted"]}]);
        cluster.edit_pool("early", json!({"disruption": {"budgets": closed_to_drift, "consolidateAfter": "0s"}}))?;
        let mut spec = cluster.fetch(Kind::Node, &early.node)?["spec"].clone();
        spec.push("taints", json!({"key": NEXT_TO_GO, "effect": "PreferNoSchedule"}));
        cluster.patch(Kind::Node, &early.node, json!({"spec": spec}))?;
        let controller = cluster.start()?;

        early.wait_until_restored().await?;
        late.wait_until_replaced().await?;
        cluster.set_node_ready(orphans_node, "True", Duration::ZERO)?;
        cluster.wait_for("the orphan to go as empty", || cluster.get(Kind::NodeClaim, orphan.name()).is_none()).await?;
        assert!(early.keeps_its_pod() && cluster.fetch(Kind::Node, &early.node)?["spec"]["taints"].items().is_empty());
        assert_eq!(cluster.counts().pods_stopped, 1);

        // A shutdown leaves no taint behind.
        cluster.edit_pool("early", json!({"disruption": {"budgets": [{"nodes": "1"}]}}))?;
        early.wait_for_replacement().await?;
        assert!(early.is_tainted());
        cluster.terminate(controller).await?;
        assert!(!early.is_tainted());
        Ok(())
    })
}
