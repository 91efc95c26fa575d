//! Replacing nodes that no longer match their pool.

use anyhow::Result;
use joiner_sim::Fields;
use joiner_state::Kind;
use serde_json::json;

use crate::cases::*;

#[test]
fn guards_and_budgets_keep_a_drifted_node_and_say_why() -> Result<()> {
    run(async |cluster| {
        let _controller = cluster.start()?;
        for app in ["plain", "idle", "guarded", "torn"] {
            cluster.apply_case(app, json!({}), json!({}))?;
        }
        cluster.apply_case("frozen", closed_budget(), json!({}))?;
        cluster.apply_case("protected", json!({}), annotated(DO_NOT_DISRUPT, "true"))?;
        let deadline = template_spec(json!({"terminationGracePeriod": "5s"}));
        cluster.apply_case("deadline", deadline, annotated(DO_NOT_DISRUPT, "true"))?;
        cluster.apply([pdb("closed", "guarded", 0), pdb("one", "torn", 1), pdb("two", "torn", 1)])?;
        let cases = cluster.cases(["plain", "deadline", "idle", "frozen", "guarded", "torn", "protected"]).await?;
        let [plain, deadline, idle, kept @ ..] = &cases;
        cluster.delete(Kind::Deployment, "idle")?;
        cluster.wait_for("the idle node to empty", || cluster.pods_of("idle").is_empty()).await?;

        cases.iter().try_for_each(|case| cluster.relabel(case.app))?;
        plain.wait_until_replaced().await?;
        deadline.wait_until_replaced().await?;
        // Its pool never consolidates, so only drift can remove it.
        idle.wait_until_gone().await?;
        for part in ["budget of pool frozen", "default/closed", "default/one, default/two", DO_NOT_DISRUPT] {
            cluster.wait_for_event(Kind::Node, "DisruptionBlocked", part).await?;
            cluster.wait_for_event(Kind::NodeClaim, "DisruptionBlocked", part).await?;
        }
        cluster.wait_for_event(Kind::NodePool, "DisruptionBlocked", "allows 0").await?;
        assert!(kept.iter().all(|it| it.keeps_its_pod() && !it.is_tainted()));
        assert_eq!(cluster.counts().nodes_launched, cases.len() + 2);

        let [frozen, _, torn, _] = kept;
        cluster.edit_pool("torn", json!({"template": {"metadata": null}}))?;
        torn.wait_for("Drifted", "").await?;
        cluster.edit_pool("frozen", json!({"disruption": {"budgets": [{"nodes": "1"}]}}))?;
        frozen.wait_until_replaced().await
    })
}

#[test]
fn an_empty_list_in_the_template_is_no_drift_for_us_or_after_a_hand_back() -> Result<()> {
    run(async |cluster| {
        let _controller = cluster.start()?;
        cluster.apply_case("web", json!({}), json!({}))?;
        let case = cluster.case("web").await?;
        let hash = |kind, name| {
            cluster.get(kind, name).map(|it| it["metadata"]["annotations"]["karpenter.sh/nodepool-hash"].clone())
        };
        let before = hash(Kind::NodePool, "web");

        cluster.edit_pool("web", json!({"template": {"metadata": {"labels": {}}, "spec": {"taints": []}}}))?;
        cluster.wait_for("a new hash", || hash(Kind::NodePool, "web") != before).await?;
        assert_eq!(hash(Kind::NodeClaim, &case.claim), hash(Kind::NodePool, "web"));
        let none_drifted = || cluster.read_writes(|all| all.iter().all(|it| it.object.condition("Drifted").is_null()));
        cluster.holds_for(A_WHILE, "no node has drifted", none_drifted).await
    })
}
