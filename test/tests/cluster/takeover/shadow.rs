//! A dry run beside a Karpenter, which the test plays.

use anyhow::Result;
use joiner_test::fixtures::*;
use joiner_test::{Cluster, Controller};
use serde_json::{Value, json};

use crate::takeover::karpenter::*;

const LAUNCH_COST: &str = "joiner_shadow_launch_hourly_cost_dollars_total";

#[tokio::test]
async fn a_shadow_reports_each_thing_once_and_writes_nothing() -> Result<()> {
    let cluster = Cluster::builder().audit_log().start().await?;
    let web = give_cause_to_act(&cluster).await?;
    let shadow = controller(&cluster)?.value("dryRun", "true").leader_election().start().await?;
    let expect = async |name: &str, labels: &[(&str, &str)], wanted: f64| {
        let is_reached =
            async || Ok(shadow.metrics().await?.sum(name, labels).is_some_and(|it| (it - wanted).abs() < 1e-9));
        cluster.wait_for(&format!("{name} {labels:?} to be {wanted}"), is_reached).await
    };
    expect("joiner_shadow_hourly_savings_dollars", &[], 0.5).await?;
    expect("joiner_shadow_disrupted_nodes", &[("reason", "underutilized")], 1.0).await?;
    expect("joiner_shadow_drifted_nodes", &[("karpenter_agrees", "false"), ("reason", "NodePoolDrifted")], 1.0).await?;
    expect("joiner_shadow_drifted_nodes", &[("karpenter_agrees", "true")], 1.0).await?;
    expect("joiner_hourly_cost_dollars", &[("mode", "shadow"), ("nodepool", "roomy")], 0.6).await?;
    expect(LAUNCH_COST, &[("by", "joiner"), ("nodepool", "ignored")], 0.1).await?;

    // Karpenter answers two pods with one large node, and they run there before the shadow plans.
    cluster.apply_object(&deployment("web", 2, "1500m", on_pool("web"))).await?;
    cluster.apply_object(&deployment("huge", 1, "900", json!({}))).await?;
    KarpenterNode { instance_type: "large", ..KarpenterNode::small(&web, "answer") }.create(&cluster).await?;
    expect(LAUNCH_COST, &[("by", "karpenter")], 0.6).await?;
    expect(LAUNCH_COST, &[("by", "joiner"), ("nodepool", "web")], 0.2).await?;
    // Both kinds of plan have run again by now.
    expect("joiner_shadow_unschedulable_pods", &[], 1.0).await?;
    expect("joiner_shadow_launches_total", &[("by", "joiner")], 3.0).await?;
    expect("joiner_shadow_hourly_savings_dollars", &[], 0.5).await?;
    let removals = logged(&shadow, "would remove nodes");
    assert_eq!(removals.iter().map(|line| &line["nodes"]).collect::<Vec<_>>(), [&json!(node_name("roomy"))]);
    assert_eq!(logged(&shadow, "would mark a nodeclaim as drifted, which Karpenter has not").len(), 1);
    assert!(logged(&shadow, "would have launched nodes").iter().any(|line| line["karpenterNodes"] == "1 large"));

    let metrics = shadow.metrics().await?.0;
    assert_eq!(metrics.lines().find(|line| !line.starts_with('#') && !line.starts_with("joiner_")), None);
    assert!(shadow.terminate().await?.success());
    assert!(!shadow.log().contains(r#""level":"ERROR""#), "{}", shadow.log());
    // The log also has the requests that RBAC refused.
    let requests = cluster.audit_events()?;
    assert!(requests.iter().any(|it| it["verb"] == "list" && it["objectRef"]["resource"] == "nodeclaims"));
    for request in requests {
        let is_read = ["get", "list", "watch"].iter().any(|verb| request["verb"] == *verb);
        assert!(is_read && request["objectRef"]["resource"] != "leases", "{request}");
    }
    Ok(())
}

#[tokio::test]
async fn a_shadow_says_which_pools_claims_the_crd_would_refuse() -> Result<()> {
    let cluster = Cluster::builder().api_server_only().start().await?;
    let mut spec = fetch(&cluster, "CustomResourceDefinition", "nodeclaims.karpenter.sh").await?["spec"].take();
    let claim = &mut spec["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
    claim["requirements"]["items"]["properties"]["key"]["x-kubernetes-validations"] =
        json!([{"rule": "self.find('^[^/]+') != 'example.com'", "message": "the domain is restricted"}]);
    cluster.patch("CustomResourceDefinition", "nodeclaims.karpenter.sh", json!({"spec": spec})).await?;
    cluster.apply_object(&class("default")).await?;
    create_pool(&cluster, "plain", json!({})).await?;
    create_pool(&cluster, "odd", json!({"template": {"metadata": {"labels": {"example.com/team": "a"}}}})).await?;

    let shadow = controller(&cluster)?.value("dryRun", "true").start().await?;
    let has_judged = async || {
        let metrics = shadow.metrics().await?;
        let verdicts = ["plain", "odd"].map(|pool| metrics.sum("joiner_shadow_claims_refused", &[("nodepool", pool)]));
        Ok(verdicts == [Some(0.0), Some(1.0)])
    };
    cluster.wait_for("a verdict on each pool, though no pod waits", has_judged).await?;
    let refusal = async || Ok(logged(&shadow, "the nodeclaim CRD would refuse this pool's claims").pop());
    let line = cluster.wait_for("the refusal to be logged", refusal).await?;
    assert_eq!(line["error"], "the requirement on example.com/team: the domain is restricted");
    Ok(())
}

/// A leader would write for each of these. Returns the pool `web`.
async fn give_cause_to_act(cluster: &Cluster) -> Result<Value> {
    cluster.apply_object(&class("default")).await?;
    let roomy = create_pool(cluster, "roomy", json!({"disruption": {"consolidateAfter": "0s"}})).await?;
    KarpenterNode { instance_type: "large", ..KarpenterNode::small(&roomy, "roomy") }.create(cluster).await?;
    cluster.apply_object(&deployment("cache", 1, "1", on_pool("roomy"))).await?;

    let frozen = create_pool(cluster, "frozen", json!({"disruption": {"budgets": [{"nodes": "0"}]}})).await?;
    for name in ["unnoticed", "noticed", "moving", "draining"] {
        KarpenterNode::small(&frozen, name).create(cluster).await?;
    }
    KarpenterNode::small(&frozen, "created").at(Stage::Created).create(cluster).await?;
    for name in ["unnoticed", "noticed"] {
        cluster.patch("NodeClaim", name, hashed("1", "v3")).await?;
    }
    add_condition(cluster, "noticed", "Drifted", "NodePoolDrifted").await?;
    begin_move(cluster, "moving").await?;
    cluster.delete("NodeClaim", "draining").await?;

    // Karpenter never gets to this pool, so its pod stays pending.
    apply_all(cluster, [pool("ignored", json!({})), deployment("waiting", 1, "1", on_pool("ignored"))]).await?;
    wait_until_running(cluster, "cache", 1).await?;
    create_pool(cluster, "web", json!({})).await
}

fn logged(shadow: &Controller, message: &str) -> Vec<Value> {
    let lines = shadow.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect::<Vec<Value>>();
    lines.into_iter().filter(|line| line["message"] == message).collect()
}
