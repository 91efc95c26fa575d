//! Classes that work under Karpenter work the same.

use anyhow::Result;
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use serde_json::{Value, json};

use crate::cloud::market::ZONES;
use crate::cloud::{overrides, text};
use crate::faults::wait_for_cause;
use crate::world::*;

const TENANCY: &str = "karpenter.k8s.aws/instance-tenancy";
const DENIED: &str = "UnauthorizedOperation";

fn requiring(class: &str, requirements: &[Value]) -> Value {
    merged(merged(of_class(class), budget("0")), template_spec(json!({"requirements": requirements})))
}

#[tokio::test]
async fn a_class_is_valid_if_any_pool_could_launch_in_any_subnet() -> Result<()> {
    let world = World::start().await?;
    let (cluster, cloud) = (&world.cluster, &world.cloud);
    let _controller = world.controller().start().await?;

    // The first zone has the fewest free addresses, so it is tried last.
    let usable = cloud.account().subnets[0].clone();
    let elsewhere =
        move |call: &Value, _: &Value| (call["NetworkInterface"][0]["SubnetId"] != usable).then_some("Unsupported");
    cloud.state().vetoes_dry_run = Some(Box::new(elsewhere));
    cluster.apply_object(&ec2_class("one-subnet", json!({}))).await?;
    world.wait_until_ready("one-subnet").await?;

    let shared = |_: &Value, template: &Value| (template["placement"]["tenancy"] != "dedicated").then_some(DENIED);
    cloud.state().vetoes_dry_run = Some(Box::new(shared));
    apply_all(cluster, [pool("a", requiring("dedicated", &[])), ec2_class("dedicated", json!({}))]).await?;
    wait_for_cause(&world, "EC2NodeClass", "ValidationSucceeded", "False/RunInstancesAuthCheckFailed", DENIED).await?;
    cluster.apply_object(&pool("b", requiring("dedicated", &[is_in(TENANCY, "dedicated")]))).await?;
    world.wait_until_ready("dedicated").await?;
    world.audit().await
}

#[tokio::test]
async fn open_reservations_stay_in_use_unless_a_pool_counts_on_them() -> Result<()> {
    let world = World::start().await?;
    reserve(&world, Value::Null);
    if let Some(canned) = world.cloud.state().canned.get_mut("DescribeCapacityReservations") {
        canned["capacityReservationSet"][0]["instanceMatchCriteria"] = "open".into();
    }
    let selecting = json!({"capacityReservationSelectorTerms": [{"id": RESERVATION}]});
    let _controller = world.controller().start().await?;
    apply_all(&world.cluster, [ec2_class("plain", json!({})), ec2_class("selecting", selecting)]).await?;
    let preference = async |app, class, instance_type| {
        let requirements =
            [is_in(CAPACITY_TYPE, "on-demand"), is_in(INSTANCE_TYPE, instance_type), is_in(ZONE, ZONES[2])];
        world.apply_case(app, requiring(class, &requirements)).await?;
        let launch = world.launch_of(&Case::find(&world.cluster, app).await?).await?;
        anyhow::Ok(
            text(&launch.template["capacityReservationSpecification"]["capacityReservationPreference"]).to_owned(),
        )
    };
    assert_eq!(preference("no-terms", "plain", "r5.large").await?, "");
    assert_eq!(preference("no-reserved-pool", "selecting", "r5.large").await?, "");

    let counting = pool("counting", requiring("selecting", &[is_in(CAPACITY_TYPE, "reserved")]));
    world.cluster.apply_object(&counting).await?;
    assert_eq!(preference("beside-it", "selecting", "m5.large").await?, "none");
    // An edit has the class's reservations looked up at once.
    let edited = world.cluster.patch("EC2NodeClass", "selecting", json!({"spec": {"ipPrefixCount": 0}})).await?;
    let is_current = async || {
        let class = fetch(&world.cluster, "EC2NodeClass", "selecting").await?;
        Ok(class["status"]["conditions"][0]["observedGeneration"] == edited["metadata"]["generation"])
    };
    world.cluster.wait_for("the class's status to catch up", is_current).await?;
    assert_eq!(preference("same-place", "plain", "r5.large").await?, "none");
    assert_eq!(preference("other-type", "plain", "m5.large").await?, "");
    world.audit().await
}

#[tokio::test]
async fn a_class_names_the_bottlerocket_keys_that_nodes_do_not_get() -> Result<()> {
    let world = World::start().await?;
    let _controller = world.controller().start().await?;
    let (terms, own) = (json!([{"alias": "bottlerocket@latest"}]), "[settings.kubernetes]\nmaxPods = 9\n");
    world.cluster.apply_object(&ec2_class("default", json!({"amiSelectorTerms": terms, "userData": own}))).await?;
    wait_for_event(&world.cluster, "EC2NodeClass", "UserDataKeysDropped", "settings.kubernetes.maxPods").await.map(drop)
}

#[tokio::test]
async fn a_fleet_has_the_type_that_was_planned_though_metal_is_cheaper() -> Result<()> {
    let world = World::start().await?;
    let _controller = world.controller().value("settings.featureGates.nodeOverlay", "true").start().await?;
    let spec = json!({"requirements": [is_in(INSTANCE_TYPE, "m5.metal")], "price": "0.06"});
    let overlay = json!({"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": "cheap"}, "spec": spec});
    let web = pool("web", merged(merged(of_class("default"), selling(&["on-demand"])), budget("0")));
    apply_all(&world.cluster, [overlay, ec2_class("default", json!({})), web]).await?;
    wait_for_condition(&world.cluster, "NodeOverlay", "cheap", "Ready", "True/Ready").await?;
    // Planned for the metal type, they would share a claim, which would be launched as an m5.xlarge at three times
    // the price of two m5.large.
    world.cluster.apply_object(&deployment("web", 2, "1500m", json!({}))).await?;
    wait_until_running(&world.cluster, "web", 2).await?;
    let launches = world.cloud.launches();
    assert_eq!(launches.iter().map(|it| &*it.instance_type).collect::<Vec<_>>(), ["m5.large"; 2]);
    let mut offered = launches.iter().flat_map(|it| overrides(&it.request));
    assert!(offered.all(|(_, choice)| choice["InstanceType"] != "m5.metal"));
    world.audit().await
}
