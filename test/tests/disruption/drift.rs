//! Replacing nodes that no longer match their pool.

use std::time::Duration;

use anyhow::Result;
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use serde_json::json;

#[tokio::test]
async fn a_drifted_node_is_drained_only_once_its_replacement_is_up() -> Result<()> {
    let (cluster, controller) = start().await?;
    let in_zone = |zone| template_spec(json!({"requirements": [is_in(ZONE, zone)]}));
    apply_case(&cluster, "hash", json!({}), json!({})).await?;
    apply_case(&cluster, "zone", in_zone("a"), json!({})).await?;
    let (hash, zone) = (Case::find(&cluster, "hash").await?, Case::find(&cluster, "zone").await?);

    cluster.kubelet().set_boot_time(Duration::MAX);
    relabel(&cluster, "hash").await?;
    edit_pool(&cluster, "zone", in_zone("b")).await?;
    for (case, reason) in [(&hash, "True/NodePoolDrifted"), (&zone, "True/RequirementsDrifted")] {
        case.wait_for(&cluster, "Drifted", reason).await?;
        case.wait_for(&cluster, "DisruptionReason", "True/Drifted").await?;
        case.wait_for_replacement(&cluster).await?;
    }
    let both_wait = async || Ok([&hash, &zone].iter().all(|it| it.is_tainted(&cluster) && it.keeps_its_pod(&cluster)));
    cluster.holds_for(A_WHILE, "the old nodes are tainted and undrained", both_wait).await?;
    wait_for_event(&cluster, "NodeClaim", "DisruptionWaitingReadiness", "").await?;

    cluster.kubelet().set_boot_time(Duration::ZERO);
    let (hash, zone) = (hash.wait_until_replaced(&cluster).await?, zone.wait_until_replaced(&cluster).await?);
    assert_eq!(label(&hash.node(&cluster).unwrap(), "release"), "next");
    assert_eq!(label(&zone.node(&cluster).unwrap(), ZONE), "b");
    let counts = cluster.kubelet().counts();
    assert_eq!((counts.nodes_launched, counts.evictions), (4, 2));
    let labels = [("reason", "drifted"), ("decision", "replace")];
    assert_eq!(count(&controller, "voluntary_disruption_decisions_total", &labels).await?, 2.0);
    assert_eq!(count(&controller, "nodeclaims_created_total", &labels[..1]).await?, 2.0);
    Ok(())
}

#[tokio::test]
async fn guards_and_budgets_keep_a_drifted_node_and_say_why() -> Result<()> {
    let (cluster, controller) = start().await?;
    for app in ["plain", "idle", "guarded", "torn"] {
        apply_case(&cluster, app, json!({}), json!({})).await?;
    }
    apply_case(&cluster, "frozen", json!({"disruption": {"budgets": [{"nodes": "0"}]}}), json!({})).await?;
    apply_case(&cluster, "protected", json!({}), annotated(DO_NOT_DISRUPT, "true")).await?;
    let deadline = template_spec(json!({"terminationGracePeriod": "5s"}));
    apply_case(&cluster, "deadline", deadline, annotated(DO_NOT_DISRUPT, "true")).await?;
    apply_all(&cluster, [pdb("closed", "guarded", 0), pdb("one", "torn", 1), pdb("two", "torn", 1)]).await?;
    let mut cases = Vec::new();
    for app in ["plain", "deadline", "idle", "frozen", "guarded", "torn", "protected"] {
        cases.push(Case::find(&cluster, app).await?);
    }
    let [plain, deadline, idle, kept @ ..] = &cases[..] else { unreachable!() };
    cluster.delete("Deployment", "idle").await?;
    cluster.wait_for("the idle node to empty", async || Ok(pods_of(&cluster, "idle").is_empty())).await?;

    for case in &cases {
        relabel(&cluster, case.app).await?;
    }
    plain.wait_until_replaced(&cluster).await?;
    deadline.wait_until_replaced(&cluster).await?;
    // Its pool never consolidates, so only drift can remove it.
    idle.wait_until_gone(&cluster).await?;
    for part in ["budget of pool frozen", "default/closed", "default/one, default/two", DO_NOT_DISRUPT] {
        wait_for_event(&cluster, "Node", "DisruptionBlocked", part).await?;
        wait_for_event(&cluster, "NodeClaim", "DisruptionBlocked", part).await?;
    }
    wait_for_event(&cluster, "NodePool", "DisruptionBlocked", "allows 0").await?;
    assert!(kept.iter().all(|it| it.keeps_its_pod(&cluster) && !it.is_tainted(&cluster)));
    assert_eq!(cluster.kubelet().counts().nodes_launched, cases.len() + 2);
    let allowed = controller.metrics().await?.sum("karpenter_nodepools_allowed_disruptions", &[("nodepool", "frozen")]);
    assert_eq!(allowed, Some(0.0));

    edit_pool(&cluster, "torn", json!({"template": {"metadata": null}})).await?;
    kept[2].wait_for(&cluster, "Drifted", "").await?;
    edit_pool(&cluster, "frozen", json!({"disruption": {"budgets": [{"nodes": "1"}]}})).await?;
    kept[0].wait_until_replaced(&cluster).await.map(drop)
}

#[tokio::test]
async fn an_empty_list_in_the_template_is_no_drift_for_us_or_after_a_hand_back() -> Result<()> {
    let (cluster, controller) = start().await?;
    apply_case(&cluster, "web", json!({}), json!({})).await?;
    let case = Case::find(&cluster, "web").await?;
    let hash = async |kind, name| {
        anyhow::Ok(fetch(&cluster, kind, name).await?["metadata"]["annotations"]["karpenter.sh/nodepool-hash"].take())
    };
    let before = hash("NodePool", "web").await?;

    edit_pool(&cluster, "web", json!({"template": {"metadata": {"labels": {}}, "spec": {"taints": []}}})).await?;
    cluster.wait_for("a new hash", async || Ok(hash("NodePool", "web").await? != before)).await?;
    assert_eq!(hash("NodeClaim", &case.claim).await?, hash("NodePool", "web").await?);
    cluster.holds_for(A_WHILE, "no node drifts", async || Ok(!controller.log().contains("has drifted"))).await
}
