//! Moves that lower the bill.

use anyhow::Result;
use joiner_sim::Fields;
use joiner_state::Kind;
use serde_json::json;

use crate::cases::*;

#[test]
fn an_empty_node_goes_unless_it_is_used_again_or_its_budget_is_closed() -> Result<()> {
    run(async |cluster| {
        let _controller = cluster.start()?;
        let apps = ["empty", "reused", "frozen"];
        apps.iter().try_for_each(|app| cluster.apply_case(app, json!({}), json!({})))?;
        let [empty, reused, frozen] = cluster.cases(apps).await?;
        apps.iter().try_for_each(|app| cluster.scale(app, 0))?;
        cluster.wait_for("the pods to go", || cluster.list(Kind::Pod).is_empty()).await?;
        let claim = cluster.fetch(Kind::NodeClaim, &empty.claim)?;
        assert!(claim["status"]["lastPodEventTime"].is_string() && claim.condition("Consolidatable").is_null());

        for (app, budget) in [("reused", "1"), ("empty", "1"), ("frozen", "0")] {
            cluster.consolidate(app, budget)?;
        }
        frozen.wait_for("Consolidatable", "True/Consolidatable").await?;
        let is_candidate = || {
            let events = cluster.events(Kind::Node, "ConsolidationCandidate");
            events.iter().any(|it| it["involvedObject"]["name"] == reused.node)
        };
        cluster.wait_for("the node to be a candidate", is_candidate).await?;
        cluster.scale("reused", 1)?;

        empty.wait_until_gone().await?;
        cluster.wait_for_event(Kind::Node, "ConsolidationRejected", "").await?;
        cluster.wait_for_event(Kind::Node, "DisruptionBlocked", "Empty budget of pool frozen").await?;
        assert!(reused.keeps_its_pod() && frozen.node().is_some() && !frozen.is_tainted());
        assert_eq!(cluster.counts().nodes_removed, 1);
        Ok(())
    })
}

#[test]
fn under_a_tight_budget_pods_skip_the_node_that_is_next_to_go() -> Result<()> {
    run(async |cluster| {
        let _controller = cluster.start()?;
        // A Deployment for each pod, so that nothing is lost by having them all on one node.
        let littles = ["one", "two", "three"];
        cluster.apply(littles.map(|app| deployment(app, 1, "600m", json!({}))))?;
        cluster.apply([deployment("big", 3, "1200m", json!({})), pool("default", json!({}))])?;
        cluster.cases(littles).await?;
        cluster.wait_until_running("big", 3).await?;
        cluster.delete(Kind::Deployment, "big")?;
        cluster.wait_for("room on every node", || cluster.pods_of("big").is_empty()).await?;

        cluster.consolidate("default", "1")?;
        cluster.wait_for("one node to be left", || cluster.list(Kind::Node).len() == 1).await?;
        cluster.cases(littles).await?;
        let (most, counts) = ([DISRUPTED, NEXT_TO_GO].map(|key| cluster.most_tainted(key)), cluster.counts());
        assert_eq!((most, counts.nodes_launched, counts.pods_stopped - 3), ([1, 1], 3, 2));
        assert!(cluster.list(Kind::Node)[0]["spec"]["taints"].items().is_empty());
        Ok(())
    })
}

#[test]
fn not_even_a_new_leader_replaces_a_replacement() -> Result<()> {
    run(async |cluster| {
        let controller = cluster.start()?;
        cluster.apply_case(
            "web",
            template_spec(json!({"requirements": [is_in(INSTANCE_TYPE, "large")]})),
            json!({}),
        )?;
        let case = cluster.case("web").await?;
        cluster.edit_pool("web", template_spec(json!({"requirements": []})))?;
        cluster.consolidate("web", "100%")?;
        case.wait_until_replaced().await?;

        // A cheaper type would do now.
        cluster.kill(controller)?;
        let spec = json!({"requirements": [is_in(INSTANCE_TYPE, "large")], "price": "0.01"});
        let metadata = json!({"name": "sale"});
        cluster.apply([
            json!({"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": metadata, "spec": spec}),
        ])?;
        let _controller = cluster.controller(&["--feature-gates=NodeOverlay=true"])?;
        cluster.wait_for_event(Kind::Node, "Unconsolidatable", "launched by a recent move").await?;
        cluster.holds_for(A_WHILE, "no move starts", || cluster.count_created(Kind::NodeClaim) == 2).await?;
        assert_eq!(cooldown_cause(&cluster.list(Kind::NodeClaim)[0]).as_deref(), Some("Replacement"));
        Ok(())
    })
}
