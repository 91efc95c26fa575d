//! AWS says something that only looks like a reason to replace a node, or to keep a class.

use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use joiner_test::Controller;
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use serde_json::{Value, json};

use crate::cloud::{Fault, items};
use crate::world::*;

#[tokio::test]
async fn an_ended_reservation_a_lost_tag_and_an_older_policy_do_no_harm() -> Result<()> {
    let world = World::start().await?;
    let cluster = &world.cluster;
    // As under the policy of Karpenter 1.6.
    world.cloud.inject("iam:ListInstanceProfiles", Fault::Denied);
    reserve(&world, Value::Null);
    let spec = json!({"capacityReservationSelectorTerms": [{"id": RESERVATION}]});
    cluster.apply_object(&ec2_class("default", spec)).await?;
    world.apply_case("web", merged(selling(&["reserved", "on-demand"]), budget("0"))).await?;
    let mut controller = world.controller().start().await?;
    let case = Case::find(cluster, "web").await?;

    only_a_reservation_that_goes_on_without_the_class_is_drift(&world, &case).await?;
    an_instance_that_the_listing_lacks_keeps_its_claim(&world, &mut controller, &case).await?;

    cluster.delete("Deployment", "web").await?;
    cluster.delete("NodePool", "web").await?;
    cluster.delete("EC2NodeClass", "default").await?;
    cluster.wait_for("the class to go", async || Ok(cluster.get("EC2NodeClass", "default").await?.is_none())).await?;
    assert_eq!(world.leftovers().await?, [""; 0]);
    world.audit().await
}

async fn only_a_reservation_that_goes_on_without_the_class_is_drift(world: &World, case: &Case) -> Result<()> {
    let cluster = &world.cluster;
    let edit = async |spec| cluster.patch("EC2NodeClass", "default", json!({"spec": spec})).await;
    edit(json!({"capacityReservationSelectorTerms": null})).await?;
    case.wait_for(cluster, "Drifted", "True/CapacityReservationDrift").await?;

    // EC2 goes on calling it active, and showing it on the instance.
    reserve(world, format!("{:.3}", Timestamp::now() - SignedDuration::from_mins(1)).into());
    edit(json!({"capacityReservationSelectorTerms": [{"id": RESERVATION}]})).await?;
    let is_calm = async || Ok(condition(&fetch(cluster, "NodeClaim", &case.claim).await?, "Drifted").is_empty());
    cluster.wait_for("the drift to end", is_calm).await?;
    assert!(items(&fetch(cluster, "EC2NodeClass", "default").await?["status"]["capacityReservations"]).is_empty());
    Ok(())
}

async fn an_instance_that_the_listing_lacks_keeps_its_claim(
    world: &World,
    controller: &mut Controller,
    case: &Case,
) -> Result<()> {
    let (cluster, id) = (&world.cluster, world.launch_of(case).await?.id);
    let claim = async || fetch(cluster, "NodeClaim", &case.claim).await;
    let node = claim().await?["status"]["nodeName"].as_str().unwrap_or_default().to_owned();
    let set_ready = async |status| cluster.kubelet().set_node_ready(&node, status, Duration::ZERO).await;
    // Each start brings a collection.
    controller.kill();
    world.cloud.ask("ec2:DeleteTags", json!({"ResourceId": [id], "Tag": [{"Key": CLASS}]})).await?;
    set_ready("Unknown").await?;
    controller.restart().await?;
    let has_asked =
        async || Ok(count(controller, "cloudprovider_duration_seconds_count", &[("method", "Get")]).await? > 0.0);
    cluster.wait_for("the collection to ask about the instance", has_asked).await?;
    let stays = async || Ok(claim().await?["metadata"]["deletionTimestamp"].is_null());
    cluster.holds_for(A_WHILE, "the claim stays", stays).await?;
    set_ready("True").await
}
