//! A private cluster with a reservation, a placement group and a zonal shift meets every kind of interruption.

use anyhow::Result;
use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use joiner_test::Controller;
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use serde_json::{Value, json};

use crate::cloud::market::ZONES;
use crate::cloud::{Fault, NODE_PROFILE, overrides};
use crate::world::*;

const GROUP: &str = "pg-0123456789abcdef0";
/// Each has a node, named for what happens to it.
const REPLACED: [&str; 6] = ["reserved", "stopped", "maintained", "retired", "impaired", "unreachable"];
const KEPT: [&str; 3] = ["rebalanced", "rebooting", "completed"];

#[tokio::test]
async fn a_private_cluster_replaces_only_the_nodes_that_are_doomed_and_never_calls_iam() -> Result<()> {
    let world = World::start().await?;
    let cluster = &world.cluster;
    furnish(&world).await?;
    let builder = world.controller().value("settings.isolatedVPC", "true").value("settings.enableZonalShift", "true");
    world.cloud.inject("sqs:ReceiveMessage", Fault::Denied);
    world.cloud.inject("ec2:DescribeInstanceStatus", Fault::Denied);
    let mut controller = builder.start().await?;
    let replaced = try_join_all(REPLACED.map(|app| Case::find(cluster, app))).await?;
    let kept = try_join_all(KEPT.map(|app| Case::find(cluster, app))).await?;
    launches_follow_the_class(&world, &replaced[0]).await?;
    wait_for_event(cluster, "NodePool", "InterruptionQueueUnreadable", "AccessDenied").await?;
    wait_for_event(cluster, "NodePool", "StatusChecksUnreadable", "UnauthorizedOperation").await?;

    // A new leader reads the status checks at once, and hears of all this before it knows any instance type.
    controller.kill();
    world.cloud.heal();
    world.cloud.inject("ec2:DescribeInstanceTypeOfferings", Fault::Throttled);
    report_statuses(&world, true);
    send_messages(&world).await?;
    controller.restart().await?;
    cluster.wait_for("the queue to be emptied", async || Ok(world.cloud.queued().await? == 0)).await?;
    world.cloud.heal();
    let faults = async || count(&controller, "interruption_instance_status_unhealthy_total", &[]).await;
    cluster.wait_for("three faults to be found", async || Ok(faults().await? == 3.0)).await?;
    // With the reboot, over a fifth of the cluster may be failing, and the other two then wait for the next reading.
    report_statuses(&world, false);
    let successors = try_join_all(replaced.iter().map(|case| case.wait_until_replaced(cluster))).await?;
    assert!(kept.iter().all(|case| case.keeps_its_pod(cluster) && !case.is_tainted(cluster)));
    assert_eq!(successors[0].node(cluster).map(|node| label(&node, CAPACITY_TYPE) == "on-demand"), Some(true));
    each_cause_is_told(&world, &controller).await?;

    world
        .cloud
        .state()
        .calls
        .iter()
        .for_each(|call| assert!(!["iam", "pricing"].contains(&&*call.service), "{call:?}"));
    world.audit().await
}

async fn furnish(world: &World) -> Result<()> {
    reserve(world, Value::Null);
    let group = json!({"groupId": GROUP, "groupName": "apart", "state": "available", "strategy": "spread"});
    let now = Timestamp::now().as_second();
    let shift = json!({
        "appliedStatus": "APPLIED", "awayFrom": "usw2-az2", "startTime": now, "expiryTime": now + 3600,
        "zonalShiftId": "1", "resourceIdentifier": "shop", "comment": "a test",
    });
    world.cloud.state().canned.extend([
        ("DescribePlacementGroups", json!({"placementGroupSet": [group]})),
        ("GetManagedResource", json!({"appliedWeights": {}, "zonalShifts": [shift]})),
    ]);
    let spec = json!({
        "instanceProfile": NODE_PROFILE,
        "capacityReservationSelectorTerms": [{"id": RESERVATION}],
        "placementGroupSelector": {"name": "apart"},
    });
    world.cluster.apply_object(&ec2_class("default", spec)).await?;
    for app in REPLACED.into_iter().chain(KEPT) {
        world.apply_case(app, if app == "reserved" { selling(&["reserved", "on-demand"]) } else { json!({}) }).await?;
    }
    // A failed check overrides these.
    apply_all(&world.cluster, ["impaired", "unreachable"].map(|app| pdb(app, app, 0))).await
}

async fn launches_follow_the_class(world: &World, reserved: &Case) -> Result<()> {
    for launch in world.cloud.launches() {
        let shifted = &world.cloud.account().subnets[0];
        assert!(overrides(&launch.request).iter().all(|(_, choice)| choice["SubnetId"] != *shifted));
        assert_eq!(launch.template["placement"]["groupId"], GROUP);
        let reservation = &launch.template["capacityReservationSpecification"];
        let expected = match &*tag(&launch.request, POOL) {
            "reserved" => json!({
                "capacityReservationPreference": "capacity-reservations-only",
                "capacityReservationTarget": {"capacityReservationId": RESERVATION},
            }),
            _ => json!({"capacityReservationPreference": "none"}),
        };
        assert_eq!(*reservation, expected);
    }
    let claim = fetch(&world.cluster, "NodeClaim", &reserved.claim).await?;
    let labels = [CAPACITY_TYPE, INSTANCE_TYPE, ZONE, "karpenter.k8s.aws/capacity-reservation-id"];
    assert_eq!(labels.map(|key| &claim["metadata"]["labels"][key]), ["reserved", "r5.large", ZONES[2], RESERVATION]);
    wait_for_event(&world.cluster, "NodePool", "ZonalShiftActive", "").await.map(drop)
}

fn id(world: &World, app: &str) -> String {
    world.launches_of(app)[0].id.clone()
}

fn report_statuses(world: &World, is_rebooting: bool) {
    let failing = |minutes| {
        let since = format!("{:.3}", Timestamp::now() - SignedDuration::from_mins(minutes));
        json!({"status": "impaired", "details": [{"name": "reachability", "status": "failed", "impairedSince": since}]})
    };
    let event = |description| json!([{"code": "instance-retirement", "description": description}]);
    let check = if is_rebooting { failing(0) } else { json!({"status": "ok"}) };
    let statuses = json!([
        {"instanceId": id(world, "impaired"), "instanceStatus": failing(3)},
        {"instanceId": id(world, "unreachable"), "systemStatus": failing(3)},
        {"instanceId": id(world, "rebooting"), "instanceStatus": check, "attachedEbsStatus": failing(60)},
        {"instanceId": id(world, "retired"), "eventsSet": event("The instance is running on degraded hardware")},
        {"instanceId": id(world, "completed"), "eventsSet": event("[Completed] The instance was on degraded hardware")},
        {"instanceId": world.foreign[0], "instanceStatus": failing(60)},
    ]);
    world.cloud.state().canned.insert("DescribeInstanceStatus", statuses);
}

async fn send_messages(world: &World) -> Result<()> {
    let change = |app, state| {
        let detail = json!({"instance-id": id(world, app), "state": state});
        message("aws.ec2", "EC2 Instance State-change Notification", detail)
    };
    let maintenance = |ids: &[String]| {
        let entities: Value = ids.iter().map(|id| json!({"entityValue": id})).collect();
        let detail = json!({"service": "EC2", "eventTypeCategory": "scheduledChange", "affectedEntities": entities});
        message("aws.health", "AWS Health Event", detail)
    };
    for body in [
        about(&id(world, "reserved"), "EC2 Capacity Reservation Instance Interruption Warning"),
        about(&id(world, "rebalanced"), "EC2 Instance Rebalance Recommendation"),
        change("rebalanced", "running"),
        change("stopped", "stopping"),
        maintenance(&[world.foreign[1].clone(), id(world, "maintained")]),
    ] {
        world.cloud.enqueue(body).await?;
    }
    Ok(())
}

async fn each_cause_is_told(world: &World, controller: &Controller) -> Result<()> {
    for (event, words, reason, disrupted) in [
        ("CapacityReservationInstanceInterrupted", "", "capacity_reservation_interrupted", 1.0),
        ("SpotRebalanceRecommendation", "", "rebalance_recommendation", 0.0),
        ("InstanceStopping", "", "instance_stopped", 1.0),
        ("InstanceUnhealthy", "AWS Health", "scheduled_change", 1.0),
        ("InstanceUnhealthy", "EC2 has scheduled", "event_status", 1.0),
        ("InstanceUnhealthy", "instance has failed", "instance_status", 1.0),
        ("InstanceUnhealthy", "host has failed", "system_status", 1.0),
    ] {
        wait_for_event(&world.cluster, "Node", event, words).await?;
        assert_eq!(
            count(controller, "nodeclaims_disrupted_total", &[("reason", reason)]).await?,
            disrupted,
            "{reason}"
        );
    }
    Ok(())
}
