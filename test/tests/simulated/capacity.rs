//! What is bought when the cloud, a limit or a gated feature has a say.

use std::time::Duration;

use anyhow::Result;
use joiner_sim::Fields;
use joiner_state::Kind;
use serde_json::{Value, json};

use crate::cases::*;
use crate::harness::Setup;

async fn wait_for_nodes(cluster: &Recorded<'_>, pool: &str, count: usize) -> Result<()> {
    let has_count = || {
        let is_reported = cluster.get(Kind::NodePool, pool).is_some_and(|it| it["status"]["nodes"] == count);
        is_reported && cluster.in_pool(Kind::Node, pool).len() == count
    };
    cluster.wait_for(&format!("pool {pool} to have {count} nodes"), has_count).await
}

#[test]
fn pods_fall_back_from_what_has_run_out_and_a_failing_launch_is_retried() -> Result<()> {
    // So that the test is over before the shortage is forgotten.
    let mut setup = Setup::default();
    let second = Duration::from_secs(1)..=Duration::from_secs(1);
    (setup.delays.node_boot, setup.delays.pod_start) = (second.clone(), second);
    run_with(setup, async |cluster| {
        let preferred = merged(json!({"weight": 10}), template_spec(json!({"requirements": [is_in(ZONE, "a")]})));
        cluster.apply([class("default"), pool("preferred", preferred), pool("fallback", json!({}))])?;
        cluster.annotate_class("joiner.sh/out-of-capacity", json!("a"))?;
        let _controller = cluster.controller(&[])?;

        for replicas in [1, 2] {
            cluster.apply([deployment("web", replicas, "1500m", json!({}))])?;
            for node in cluster.wait_until_running("web", replicas as usize).await? {
                assert_eq!([POOL, ZONE].map(|key| node.labels()[key].text()), ["fallback", "b"]);
            }
            let failures = cluster.events(Kind::NodeClaim, "InsufficientCapacityError").len();
            assert_eq!(failures, 1, "zone a is tried once, and then avoided");
        }
        cluster.wait_for_event(Kind::NodeClaim, "InsufficientCapacityError", "have run out").await?;

        cluster.annotate_class("joiner.sh/launch-error", json!("the cloud is down"))?;
        cluster.scale("web", 3)?;
        let failing =
            || cluster.list(Kind::NodeClaim).into_iter().find(|it| condition(it, "Launched") == "Unknown/LaunchFailed");
        let claim = cluster.wait_for_some("a launch to fail", failing).await?;
        cluster.annotate_class("joiner.sh/launch-error", Value::Null)?;
        cluster.wait_for_condition(Kind::NodeClaim, claim.name(), "Ready", "True/Ready").await?;
        cluster.wait_until_running("web", 3).await?;
        cluster.wait_for("the claim that had no capacity to go", || cluster.list(Kind::NodeClaim).len() == 3).await
    })
}

#[test]
fn limits_and_reservations_hold_within_one_batch() -> Result<()> {
    let mut setup = Setup::default();
    let reserved = merged(offering("reserved", "a", 0.001), json!({"ReservationCapacity": 2}));
    setup.instance_types[0]["offerings"] = json!([offering("on-demand", "a", 0.1), reserved]);
    run_with(setup, async |cluster| {
        let on_demand = json!({"spec": {"requirements": [is_in(CAPACITY_TYPE, "on-demand")]}});
        let limited = pool("limited", json!({"limits": {"cpu": "5"}, "template": on_demand}));
        cluster.apply([class("default"), limited, pool("open", json!({}))])?;
        let _controller = cluster.controller(&[])?;

        cluster.apply([deployment("capped", 4, "1500m", on_pool("limited"))])?;
        cluster.wait_for_event(Kind::Pod, "FailedScheduling", "past its cpu limit of 5").await?;
        cluster.wait_until_running("capped", 2).await?;
        wait_for_nodes(cluster, "limited", 2).await?;
        assert_eq!(cluster.fetch(Kind::NodePool, "limited")?["status"]["resources"]["cpu"], "4");
        cluster.edit_pool("limited", json!({"limits": {"cpu": "8"}}))?;
        cluster.wait_until_running("capped", 4).await?;

        cluster.apply([deployment("thrifty", 3, "1500m", on_pool("open"))])?;
        let nodes = cluster.wait_until_running("thrifty", 3).await?;
        assert_eq!(nodes.iter().filter(|node| node.labels()[CAPACITY_TYPE] == "reserved").count(), 2);
        assert_eq!(cluster.counts().nodes_launched, 7);
        Ok(())
    })
}

#[test]
fn static_pools_overlays_and_buffers_get_their_nodes() -> Result<()> {
    run(async |cluster| {
        let _controller =
            cluster.controller(&["--feature-gates=StaticCapacity=true,NodeOverlay=true,CapacityBuffer=true"])?;
        cluster.apply([class("default"), pool("fixed", json!({"replicas": 2}))])?;
        cluster.apply([pool("overlaid", json!({})), pool("buffered", json!({}))])?;

        wait_for_nodes(cluster, "fixed", 2).await?;
        cluster.edit_pool("fixed", json!({"replicas": 1}))?;

        let overlay = |name: &str, price: &str| {
            let requirements = [is_in(POOL, "overlaid"), is_in(INSTANCE_TYPE, "large")];
            let spec = json!({"requirements": requirements, "price": price, "capacity": {"example.com/dongle": "4"}});
            json!({"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": name}, "spec": spec})
        };
        cluster.apply([overlay("a-loser", "9"), overlay("b-winner", "0.01")])?;
        cluster.wait_for_condition(Kind::NodeOverlay, "a-loser", "ValidationSucceeded", "False/Conflict").await?;
        cluster.wait_for_condition(Kind::NodeOverlay, "b-winner", "Ready", "True/Ready").await?;
        cluster.apply([deployment("web", 1, "100m", on_pool("overlaid"))])?;
        let node = cluster.wait_until_running("web", 1).await?.remove(0);
        assert_eq!(node.labels()[INSTANCE_TYPE], "large");
        assert_eq!(node["metadata"]["annotations"]["karpenter.sh/price-overlay-applied"], "true");
        assert_eq!(node["status"]["allocatable"]["example.com/dongle"], "4");

        let (metadata, spec) = (json!({"name": "spare"}), json!({"podTemplateRef": {"name": "spare"}, "replicas": 2}));
        let buffer = json!({"apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer", "metadata": metadata, "spec": spec});
        cluster.apply([buffer])?;
        let buffer_has = |type_, wanted| cluster.wait_for_condition(Kind::CapacityBuffer, "spare", type_, wanted);
        buffer_has("ReadyForProvisioning", "False/PodTemplateNotFound").await?;
        let template = pod_template("spare", "1500m", on_pool("buffered"));
        cluster
            .apply([json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata, "template": template})])?;
        assert_eq!(buffer_has("Provisioning", "True/FitsExistingCapacity").await?["status"]["replicas"], 2);
        wait_for_nodes(cluster, "buffered", 2).await?;
        cluster.apply([deployment("burst", 1, "1500m", on_pool("buffered"))])?;
        wait_for_nodes(cluster, "buffered", 3).await?;

        wait_for_nodes(cluster, "fixed", 1).await
    })
}
