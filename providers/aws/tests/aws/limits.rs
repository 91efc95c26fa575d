//! The account's own limits: its rate of launches, its quotas and its subnets' addresses.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use joiner_test::Controller;
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use serde_json::{Value, json};

use crate::cloud::market::{RELEASES, ZONES, image_id};
use crate::cloud::{Call, Fault, overrides, text};
use crate::faults::{FLEET, wait_for_cause};
use crate::world::*;

async fn start(world: &World) -> Result<Controller> {
    let controller = world.controller().start().await?;
    // Unlike the alias's, this image is for types with a GPU too.
    let image = json!({"amiFamily": "AL2023", "amiSelectorTerms": [{"id": image_id(RELEASES[1], "x86_64")}]});
    world.cluster.apply_object(&ec2_class("default", image)).await?;
    world.wait_until_ready("default").await.map(|_| controller)
}

fn fleets_of(world: &World, pool: &str) -> Vec<Call> {
    world.cloud.calls(FLEET).into_iter().filter(|call| tag(&call.input, POOL) == pool).collect()
}

fn is_spot(fleet: &Call) -> bool {
    fleet.input["TargetCapacitySpecification"]["DefaultTargetCapacityType"] == "spot"
}

#[tokio::test]
async fn a_throttled_fleet_blocks_no_offering() -> Result<()> {
    let world = World::start().await?;
    let _controller = start(&world).await?;
    world.cloud.inject(FLEET, Fault::InstancesThrottled);
    world.apply_case("web", budget("0")).await?;
    let claim = wait_for_cause(&world, "NodeClaim", "Launched", "Unknown/RequestLimitExceeded", "").await?;
    world.cluster.wait_for("a second fleet", async || Ok(fleets_of(&world, "web").len() > 1)).await?;
    world.cloud.heal();
    assert_eq!(Case::find(&world.cluster, "web").await?.claim, name(&claim));
    let sizes: Vec<_> = fleets_of(&world, "web").iter().map(|fleet| overrides(&fleet.input).len()).collect();
    assert!(sizes[0] > 3 && sizes.iter().all(|size| *size == sizes[0]), "{sizes:?}");
    world.audit().await
}

#[tokio::test]
async fn a_used_up_quota_blocks_its_whole_class_and_no_other() -> Result<()> {
    let world = World::start().await?;
    let _controller = start(&world).await?;
    world.cloud.state().is_over_spot_quota = true;
    let selling_only = |capacity_types: &[&str], types: &[&str]| {
        let one_of = |key, values| json!({"key": key, "operator": "In", "values": values});
        let requirements = [one_of(CAPACITY_TYPE, capacity_types), one_of(INSTANCE_TYPE, types)];
        merged(budget("0"), template_spec(json!({"requirements": requirements})))
    };
    let either = ["spot", "on-demand"];
    for (pool, instance_type, spot_fleets) in
        [("first", "m5.large", 1), ("second", "c5.large", 0), ("gpu", "g4dn.xlarge", 1)]
    {
        world.apply_case(pool, selling_only(&either, &[instance_type])).await?;
        let case = Case::find(&world.cluster, pool).await?;
        assert_eq!(fleets_of(&world, pool).iter().filter(|it| is_spot(it)).count(), spot_fleets, "{pool}");
        assert_eq!(world.launch_of(&case).await?.is_spot, pool == "gpu");
    }
    world.audit().await
}

#[tokio::test]
async fn a_burst_is_spread_over_a_zones_subnets() -> Result<()> {
    let world = World::start().await?;
    // As large as the zone's first, in which the foreign instances have taken a few addresses.
    world.cloud.create_subnet(ZONES[0], "10.0.64.0/20").await?;
    let _controller = start(&world).await?;
    world.cloud.inject(FLEET, Fault::Stalled);
    let requirements = [is_in(ZONE, ZONES[0]), is_in(INSTANCE_TYPE, "m5.large"), is_in(CAPACITY_TYPE, "on-demand")];
    let spec = merged(of_class("default"), template_spec(json!({"requirements": requirements})));
    apply_all(&world.cluster, [pool("web", merged(spec, budget("0"))), deployment("web", 4, "1500m", json!({}))])
        .await?;
    world.cluster.wait_for("four fleets", async || Ok(fleets_of(&world, "web").len() == 4)).await?;
    let mut counts = BTreeMap::<_, u32>::new();
    for fleet in fleets_of(&world, "web") {
        *counts.entry(text(&overrides(&fleet.input)[0].1["SubnetId"]).to_owned()).or_default() += 1;
    }
    assert_eq!(counts.into_values().collect::<Vec<_>>(), [2, 2]);
    world.cloud.heal();
    wait_until_running(&world.cluster, "web", 4).await?;
    world.audit().await
}

#[tokio::test]
async fn a_refused_token_is_not_used_again_and_a_new_leader_goes_on_from_the_last() -> Result<()> {
    let world = World::start().await?;
    let (cluster, cloud) = (&world.cluster, &world.cloud);
    let mut controller = start(&world).await?;
    let tokens =
        || -> Vec<Value> { fleets_of(&world, "web").iter().map(|it| it.input["ClientToken"].clone()).collect() };
    cloud.inject(FLEET, Fault::Denied);
    world.apply_case("web", budget("0")).await?;
    cluster.wait_for("a second fleet", async || Ok(tokens().len() > 1)).await?;
    let refused = tokens();
    assert_eq!(refused.iter().map(text).collect::<BTreeSet<_>>().len(), refused.len(), "{refused:?}");

    // The first token would now launch too, and the new leader cannot see that a later one has.
    cloud.state().unseen_from = Some(0);
    cloud.inject(FLEET, Fault::ReplyLost);
    wait_for_cause(&world, "NodeClaim", "Launched", "Unknown/LaunchFailed", "NoReply").await?;
    controller.kill();
    cloud.heal();
    let before = tokens();
    controller.restart().await?;
    cluster.wait_for("the new leader's fleet", async || Ok(tokens().len() > before.len())).await?;
    assert_eq!(tokens().last(), before.last());
    cloud.state().unseen_from = None;
    Case::find(cluster, "web").await?;
    assert_eq!(cloud.launches().len(), 1);
    world.audit().await
}
