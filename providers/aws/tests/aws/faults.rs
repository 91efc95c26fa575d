//! AWS refuses, runs out, loses replies and lags.

use anyhow::{Result, ensure};
use joiner_test::Controller;
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use serde_json::{Value, json};

use crate::cloud::{Fault, items, overrides, text};
use crate::world::*;

pub(crate) const FLEET: &str = "ec2:CreateFleet";

/// Waits until an object of the kind has a condition that is `wanted`, with the cause in its message.
pub(crate) async fn wait_for_cause(world: &World, kind: &str, type_: &str, wanted: &str, cause: &str) -> Result<Value> {
    let found = async || {
        let objects = world.cluster.list(kind).await?;
        let tells = |it: &Value| it["type"] == type_ && text(&it["message"]).contains(cause);
        let shows =
            |it: &&Value| condition(it, type_) == wanted && items(&it["status"]["conditions"]).iter().any(tells);
        let found = objects.iter().find(shows).cloned();
        ensure!(
            found.is_some(),
            "they have {}",
            objects.iter().map(|it| &it["status"]["conditions"]).cloned().collect::<Value>()
        );
        Ok(found)
    };
    world.cluster.wait_for(&format!("a {kind} to have {type_} {wanted}, and to say {cause:?}"), found).await
}

#[tokio::test]
async fn a_class_says_what_keeps_it_from_being_ready_and_recovers() -> Result<()> {
    const VALID: &str = "ValidationSucceeded";
    let world = World::start().await?;
    let (cluster, cloud) = (&world.cluster, &world.cloud);
    let _controller = world.controller().start().await?;
    let faults = [
        ("ec2:DescribeImages", Fault::Empty, "AMIsReady", "False/AMINotFound", "amiSelectorTerms"),
        ("ec2:DescribeSubnets", Fault::Empty, "SubnetsReady", "False/SubnetsNotFound", "subnetSelectorTerms"),
        ("ec2:DescribeSubnets", Fault::CutShort, "SubnetsReady", "Unknown/AWSRequestFailed", "InternalError"),
        ("ec2:DescribeSecurityGroups", Fault::Throttled, "SecurityGroupsReady", "Unknown/RequestLimitExceeded", ""),
        ("iam:CreateInstanceProfile", Fault::Denied, "InstanceProfileReady", "Unknown/Unauthorized", "iam:Create"),
        ("iam:CreateInstanceProfile", Fault::ReplyLost, "InstanceProfileReady", "Unknown/AWSRequestFailed", "NoReply"),
        ("ec2:CreateLaunchTemplate", Fault::Denied, VALID, "False/CreateLaunchTemplateAuthCheckFailed", "ec2:Create"),
        (FLEET, Fault::Denied, VALID, "False/CreateFleetAuthCheckFailed", FLEET),
        ("ec2:RunInstances", Fault::Denied, VALID, "False/RunInstancesAuthCheckFailed", "ec2:RunInstances"),
    ];
    for (at, (action, fault, type_, wanted, cause)) in faults.into_iter().enumerate() {
        let class = format!("class-{at}");
        cloud.inject(action, fault);
        cluster.apply_object(&ec2_class(&class, json!({}))).await?;
        let found = wait_for_cause(&world, "EC2NodeClass", type_, wanted, cause).await?;
        assert_ne!(condition(&found, "Ready"), "True/Ready");
        cloud.heal();
        world.wait_until_ready(&class).await?;
        cluster.delete("EC2NodeClass", &class).await?;
        cluster.wait_for("the class to go", async || Ok(cluster.get("EC2NodeClass", &class).await?.is_none())).await?;
        assert_eq!(world.leftovers().await?, [""; 0], "after {action} was {fault:?}");
    }
    world.audit().await
}

#[tokio::test]
async fn a_launch_that_fails_says_why_and_never_leaks_or_doubles() -> Result<()> {
    let world = World::start().await?;
    let mut controller = world.controller().start().await?;
    world.cluster.apply_object(&ec2_class("default", json!({}))).await?;
    world.wait_until_ready("default").await?;
    refused_launches_are_tried_again(&world).await?;
    a_lost_reply_and_a_crash_launch_once(&world, &mut controller).await?;
    an_instance_that_shows_up_after_its_claim_is_deleted_is_terminated(&world, &mut controller).await?;
    a_claim_outlasts_a_refused_termination(&world).await?;
    what_has_run_out_is_avoided(&world).await?;
    world.audit().await
}

async fn refused_launches_are_tried_again(world: &World) -> Result<()> {
    let faults = [
        (Fault::Denied, "Unknown/Unauthorized", FLEET),
        (Fault::Empty, "Unknown/LaunchOutcomeUnknown", "neither"),
        (Fault::Throttled, "Unknown/RequestLimitExceeded", "slow down"),
    ];
    world.cloud.inject(FLEET, faults[0].0);
    world.apply_case("refused", budget("0")).await?;
    for (fault, wanted, cause) in faults {
        world.cloud.inject(FLEET, fault);
        wait_for_cause(world, "NodeClaim", "Launched", wanted, cause).await?;
    }
    // As another leader's clean-up might.
    for name in world.cloud.template_names().await?.iter().filter(|name| name.starts_with("karpenter.k8s.aws/")) {
        world.cloud.ask("ec2:DeleteLaunchTemplate", json!({"LaunchTemplateName": name})).await?;
    }
    world.cloud.heal();
    Case::find(&world.cluster, "refused").await?;
    assert_eq!(world.cloud.launches().len(), 1);
    Ok(())
}

fn hide_new_instances(world: &World) {
    let mut state = world.cloud.state();
    state.unseen_from = Some(state.launches.len());
}

/// The worst case: the new leader cannot see the instance, and its request is not the old one's.
async fn a_lost_reply_and_a_crash_launch_once(world: &World, controller: &mut Controller) -> Result<()> {
    let (cluster, cloud) = (&world.cluster, &world.cloud);
    hide_new_instances(world);
    cloud.inject(FLEET, Fault::ReplyLost);
    world.apply_case("lost", budget("0")).await?;
    let claim = wait_for_cause(world, "NodeClaim", "Launched", "Unknown/LaunchFailed", "NoReply").await?;
    assert_eq!(world.launches_of("lost").len(), 1);

    controller.kill();
    cloud.heal();
    cluster.patch("EC2NodeClass", "default", json!({"spec": {"tags": {"team": "new"}}})).await?;
    controller.restart().await?;
    wait_for_cause(world, "NodeClaim", "Launched", "Unknown/LaunchOutcomeUnknown", "an earlier request").await?;
    cloud.state().unseen_from = None;
    let case = Case::find(cluster, "lost").await?;
    assert_eq!((&*case.claim, world.launches_of("lost").len()), (name(&claim), 1));
    Case::find(cluster, "refused").await?.wait_for(cluster, "Drifted", "True/NodeClassDrift").await.map(drop)
}

async fn an_instance_that_shows_up_after_its_claim_is_deleted_is_terminated(
    world: &World,
    controller: &mut Controller,
) -> Result<()> {
    let (cluster, cloud) = (&world.cluster, &world.cloud);
    hide_new_instances(world);
    world.apply_case("late", budget("0")).await?;
    let launched = async || Ok(claims_of(cluster, "late").await?.into_iter().find(|it| !instance_id(it).is_empty()));
    let claim = cluster.wait_for("the launch", launched).await?;
    // Only the claim tells a new leader that the instance is new.
    controller.kill();
    controller.restart().await?;
    remove_case(world, "late").await?;
    wait_for_event(cluster, "NodeClaim", "FailedTerminating", "does not show the new instance").await?;
    cloud.state().unseen_from = None;
    cluster.wait_for("the claim to go", async || Ok(claims_of(cluster, "late").await?.is_empty())).await?;
    assert!(!cloud.instances().await?.contains_key(&instance_id(&claim)));
    Ok(())
}

async fn remove_case(world: &World, app: &str) -> Result<()> {
    world.cluster.delete("Deployment", app).await?;
    world.cluster.delete("NodePool", app).await
}

async fn a_claim_outlasts_a_refused_termination(world: &World) -> Result<()> {
    let (cluster, cloud) = (&world.cluster, &world.cloud);
    let case = Case::find(cluster, "refused").await?;
    cloud.inject("ec2:TerminateInstances", Fault::Denied);
    remove_case(world, case.app).await?;
    wait_for_event(cluster, "Node", "FailedTerminating", "UnauthorizedOperation").await?;
    assert!(cloud.instances().await?.contains_key(&world.launch_of(&case).await?.id));
    cloud.inject("ec2:TerminateInstances", Fault::ReplyLost);
    case.wait_until_gone(cluster).await?;
    cloud.heal();
    Ok(())
}

async fn what_has_run_out_is_avoided(world: &World) -> Result<()> {
    let (cluster, cloud) = (&world.cluster, &world.cloud);
    cloud.state().sold_out = vec!["m5.large"];
    world.apply_case("partial", budget("0")).await?;
    let partial = Case::find(cluster, "partial").await?;
    assert_eq!(world.launch_of(&partial).await?.instance_type, "c5.large");
    wait_for_event(cluster, "NodeClaim", "LaunchFellBack", "InsufficientInstanceCapacity").await?;

    cloud.state().sold_out = vec![""];
    let before = cloud.calls(FLEET).len();
    world.apply_case("none", budget("0")).await?;
    wait_for_event(cluster, "NodeClaim", "InsufficientCapacityError", "InsufficientInstanceCapacity").await?;
    wait_for_event(cluster, "Pod", "FailedScheduling", "").await?;
    let fleets = cloud.calls(FLEET).split_off(before);
    let mut tried: Vec<_> = fleets
        .iter()
        .flat_map(|call| overrides(&call.input))
        .map(|(_, choice)| (text(&choice["InstanceType"]), text(&choice["SubnetId"])))
        .collect();
    let count = tried.len();
    tried.sort();
    tried.dedup();
    assert!(count == tried.len() && tried.iter().all(|(name, _)| *name != "m5.large"), "{tried:?} of {count}");
    assert_eq!(world.launches_of("none").len(), 0);
    cluster.delete("Deployment", "none").await
}
