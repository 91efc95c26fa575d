//! Moves that lower the bill.

use anyhow::Result;
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use joiner_test::taints;
use serde_json::json;

const NEXT_TO_GO: &str = "joiner.sh/next-to-go";

#[tokio::test]
async fn an_empty_node_goes_unless_it_is_used_again_or_its_budget_is_closed() -> Result<()> {
    let (cluster, controller) = start().await?;
    let apps = ["empty", "reused", "frozen"];
    for app in apps {
        apply_case(&cluster, app, json!({}), json!({})).await?;
    }
    let mut cases = Vec::new();
    for app in apps {
        cases.push(Case::find(&cluster, app).await?);
        cluster.patch("Deployment", app, json!({"spec": {"replicas": 0}})).await?;
    }
    let [empty, reused, frozen] = &cases[..] else { unreachable!() };
    cluster.wait_for("the pods to go", async || Ok(cluster.pods().is_empty())).await?;
    let claim = fetch(&cluster, "NodeClaim", &empty.claim).await?;
    assert!(claim["status"]["lastPodEventTime"].is_string() && condition(&claim, "Consolidatable").is_empty());

    for (app, budget) in [("reused", "1"), ("empty", "1"), ("frozen", "0")] {
        consolidate(&cluster, app, budget).await?;
    }
    frozen.wait_for(&cluster, "Consolidatable", "True/Consolidatable").await?;
    let is_candidate = async || {
        let events = cluster.list("Event").await?;
        Ok(events
            .iter()
            .any(|it| it["reason"] == "ConsolidationCandidate" && it["involvedObject"]["name"] == reused.node))
    };
    cluster.wait_for("the node to be a candidate", is_candidate).await?;
    cluster.patch("Deployment", "reused", json!({"spec": {"replicas": 1}})).await?;

    empty.wait_until_gone(&cluster).await?;
    wait_for_event(&cluster, "Node", "ConsolidationRejected", "").await?;
    wait_for_event(&cluster, "Node", "DisruptionBlocked", "Empty budget of pool frozen").await?;
    assert!(reused.keeps_its_pod(&cluster) && frozen.node(&cluster).is_some() && !frozen.is_tainted(&cluster));
    let labels = [("decision", "delete"), ("reason", "empty"), ("consolidation_type", "empty")];
    assert_eq!(count(&controller, "voluntary_disruption_decisions_total", &labels).await?, 1.0);
    Ok(())
}

#[tokio::test]
async fn under_a_tight_budget_pods_skip_the_node_that_is_next_to_go() -> Result<()> {
    let (cluster, _controller) = start().await?;
    apply_pairs(&cluster, 3).await?;
    apply_default_pool(&cluster).await?;
    wait_until_running(&cluster, "little", 3).await?;
    wait_until_running(&cluster, "big", 3).await?;
    cluster.delete("Deployment", "big").await?;
    cluster.wait_for("room on every node", async || Ok(apps_by_node(&cluster) == [["little"]; 3])).await?;

    consolidate(&cluster, "default", "1").await?;
    let count = |key| cluster.nodes().iter().filter(|node| has_taint(node, key)).count();
    let (mut most_disrupted, mut most_next) = (0, 0);
    let is_packed = async || {
        (most_disrupted, most_next) = (most_disrupted.max(count(DISRUPTED)), most_next.max(count(NEXT_TO_GO)));
        Ok(cluster.nodes().len() == 1)
    };
    cluster.wait_up_to(std::time::Duration::from_secs(180), "one node to be left", is_packed).await?;
    wait_until_running(&cluster, "little", 3).await?;
    let counts = cluster.kubelet().counts();
    assert_eq!((most_disrupted, most_next, counts.nodes_launched, counts.evictions), (1, 1, 3, 2));
    assert!(taints(&cluster.nodes()[0]).is_empty());
    Ok(())
}

#[tokio::test]
async fn many_nodes_are_replaced_by_many_and_each_pod_moves_once() -> Result<()> {
    let (cluster, mut controller) = start().await?;
    apply_pairs(&cluster, 6).await?;
    let only_large = template_spec(json!({"requirements": [is_in(INSTANCE_TYPE, "large")]}));
    cluster.apply_object(&pool("default", only_large)).await?;
    wait_until_running(&cluster, "big", 6).await?;
    wait_until_running(&cluster, "little", 6).await?;
    assert_eq!(cluster.nodes().len(), 2);

    edit_pool(&cluster, "default", template_spec(json!({"requirements": []}))).await?;
    consolidate(&cluster, "default", "100%").await?;
    let is_done = async || {
        let is_clean = cluster.nodes().iter().all(|it| label(it, INSTANCE_TYPE) == "small" && taints(it).is_empty());
        Ok(is_clean && apps_by_node(&cluster).concat().len() == 12)
    };
    cluster.wait_for("only small nodes to be left", is_done).await?;
    let counts = cluster.kubelet().counts();
    assert_eq!((cluster.nodes().len(), counts.nodes_launched, counts.evictions), (6, 8, 12));

    // A cheaper type would do now, but not even a new leader replaces a replacement.
    let mut types = instance_types();
    types[1]["offerings"] = json!([offering("on-demand", "a", 0.01)]);
    controller.kill();
    controller = controller_selling(&cluster, &types)?.start().await?;
    wait_for_event(&cluster, "Node", "Unconsolidatable", "launched by a recent move").await?;
    cluster.wait_for("a search", async || Ok(controller.log().contains("searched for moves"))).await?;
    assert!(controller.log().contains(r#""moves":0"#));
    assert!(claims_of(&cluster, "default").await?.iter().all(|it| pause_cause(it).as_deref() == Some("Replacement")));
    Ok(())
}
