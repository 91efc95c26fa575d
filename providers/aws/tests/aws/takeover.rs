//! A cluster as Karpenter leaves it: first shadowed, then taken over.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use joiner_crds::NodePool;
use joiner_test::Controller;
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use serde_json::{Value, json};

use crate::cloud::market::{RELEASES, ZONES, image_id};
use crate::cloud::{CLUSTER, Fault, REGION, text};
use crate::world::*;

const HASH: &str = "karpenter.k8s.aws/ec2nodeclass-hash";
const HASH_VERSION: &str = "karpenter.k8s.aws/ec2nodeclass-hash-version";
const PROFILE: &str = "shop_12345678901234567890";
const LISTING: &str = "ec2:DescribeInstances";

#[tokio::test]
async fn a_shadow_writes_nothing_and_a_takeover_replaces_nothing() -> Result<()> {
    let world = World::start().await?;
    leave_class(&world).await?;
    let current = leave_node(&world, "current", RELEASES[1], "100%").await?;
    // Its drift shows that the other's has been looked for.
    let outdated = leave_node(&world, "outdated", RELEASES[0], "0").await?;
    let (orphan, _) = world.cloud.run_instance(&image_id(RELEASES[1], "x86_64"), &instance_tags("current")).await?;
    world.apply_case("pending", json!({})).await?;
    world.cloud.enqueue(about(&orphan, SPOT_WARNING)).await?;

    a_shadow_only_reads(&world).await?;
    let mut controller = a_takeover_adopts_the_claims(&world, &current, &outdated).await?;
    only_a_whole_listing_removes_an_orphan(&world, &mut controller, &orphan).await?;

    let claim = fetch(&world.cluster, "NodeClaim", &current.claim).await?;
    assert!(condition(&claim, "Drifted").is_empty() && current.keeps_its_pod(&world.cluster), "{claim}");
    assert!(outdated.keeps_its_pod(&world.cluster));
    assert_eq!(world.cloud.launches().len(), 1);
    assert_eq!(world.cloud.calls("iam:CreateInstanceProfile").len(), 0);
    world.audit().await
}

async fn a_shadow_only_reads(world: &World) -> Result<()> {
    let shadow = world.controller().value("dryRun", "true").start().await?;
    let has_reported = async || {
        let metrics = shadow.metrics().await?;
        let launches = metrics.sum("joiner_shadow_launches_total", &[("nodepool", "pending"), ("by", "joiner")]);
        let drifted = |labels| metrics.sum("joiner_shadow_drifted_nodes", labels);
        Ok([launches, drifted(&[]), drifted(&[("nodepool", "outdated")])] == [Some(1.0); 3])
    };
    world.cluster.wait_for("the shadow to report a launch and one drifted node", has_reported).await?;
    let only_reads = async || {
        let state = world.cloud.state();
        let other = state.calls.iter().find(|call| !call.is_read() || call.is_dry_run() || call.service == "sqs");
        other.map_or(Ok(true), |call| Err(anyhow::anyhow!("the shadow made {call:?}")))
    };
    world.cluster.holds_for(A_WHILE, "the shadow only reads", only_reads).await?;
    assert!(shadow.terminate().await?.success() && only_reads().await?);
    assert!(!world.cloud.calls("ec2:DescribeInstanceTypes").is_empty());
    assert_eq!(world.cloud.queued().await?, 1);
    Ok(())
}

/// The listings fail meanwhile, which must not look like instances that have gone.
async fn a_takeover_adopts_the_claims(world: &World, current: &Case, outdated: &Case) -> Result<Controller> {
    world.cloud.inject(LISTING, Fault::CutShort);
    let controller = world.controller().start().await?;
    outdated.wait_for(&world.cluster, "Drifted", "True/AMIDrift").await?;
    let is_restamped = async || {
        let class = fetch(&world.cluster, "EC2NodeClass", "default").await?;
        let claim = fetch(&world.cluster, "NodeClaim", &current.claim).await?;
        let stamp = |object: &Value| [HASH, HASH_VERSION].map(|key| object["metadata"]["annotations"][key].clone());
        Ok(stamp(&class) == stamp(&claim) && stamp(&class)[1] != "v5")
    };
    world.cluster.wait_for("the class and its claim to have our hash", is_restamped).await?;
    assert_eq!(world.wait_until_ready("default").await?["status"]["instanceProfile"], PROFILE);
    Ok(controller)
}

async fn only_a_whole_listing_removes_an_orphan(
    world: &World,
    controller: &mut Controller,
    orphan: &str,
) -> Result<()> {
    let (cluster, cloud) = (&world.cluster, &world.cloud);
    wait_for_event(cluster, "NodePool", "InstanceListingFailed", "InternalError").await?;

    // Each start brings a collection.
    controller.kill();
    cloud.inject(LISTING, Fault::Empty);
    controller.restart().await?;
    let listings = async || count(controller, "cloudprovider_duration_seconds_count", &[("method", "List")]).await;
    cluster.wait_for("an empty listing", async || Ok(listings().await? > 0.0)).await?;
    let is_calm = async || Ok(cloud.calls("ec2:TerminateInstances").is_empty());
    cluster.holds_for(A_WHILE, "nothing is terminated", is_calm).await?;

    controller.kill();
    cloud.inject(LISTING, Fault::Unfiltered);
    controller.restart().await?;
    cluster.wait_for("the orphan to go", async || Ok(!cloud.instances().await?.contains_key(orphan))).await?;
    Case::find(cluster, "pending").await.map(drop)
}

fn instance_tags(pool: &str) -> [(&str, &str); 4] {
    [OWNED, (CLUSTER_TAG, CLUSTER), (CLASS, "default"), (POOL, pool)]
}

/// Conditions that turned true an hour ago.
fn all_true(types: &[&str]) -> Value {
    let since = format!("{:.0}", Timestamp::now() - SignedDuration::from_hours(1));
    let condition = |type_| {
        json!({
            "type": type_, "status": "True", "reason": type_, "message": "", "observedGeneration": 1,
            "lastTransitionTime": since,
        })
    };
    types.iter().map(condition).collect()
}

fn class_stamp() -> Value {
    json!({HASH: "15178902187683942182", HASH_VERSION: "v5"})
}

async fn leave_class(world: &World) -> Result<()> {
    let metadata = json!({"annotations": class_stamp(), "finalizers": ["karpenter.k8s.aws/termination"]});
    let class = world.cluster.create(&merged(ec2_class("default", json!({})), json!({"metadata": metadata}))).await?;
    let path = format!("/karpenter/{REGION}/{CLUSTER}/{}/", text(&class["metadata"]["uid"]));
    let tags = [OWNED, (CLUSTER_TAG, CLUSTER), (CLASS, "default"), ("topology.kubernetes.io/region", REGION)];
    world.cloud.create_profile(&path, PROFILE, &tags).await?;
    world.cloud.create_template("karpenter.k8s.aws/1234567890", &instance_tags("current")).await?;

    let account = world.cloud.account();
    let zones = ZONES.iter().zip(["usw2-az2", "usw2-az1", "usw2-az3"]);
    let subnets = account
        .subnets
        .iter()
        .zip(zones)
        .map(|(id, (zone, zone_id))| json!({"id": id, "zone": zone, "zoneID": zone_id}));
    let absent = |key| json!({"key": format!("karpenter.k8s.aws/instance-{key}-count"), "operator": "DoesNotExist"});
    let requirements = [is_in("kubernetes.io/arch", "amd64"), absent("gpu"), absent("accelerator")];
    let ready = [
        "AMIsReady",
        "CapacityReservationsReady",
        "InstanceProfileReady",
        "PlacementGroupReady",
        "SecurityGroupsReady",
        "SubnetsReady",
        "ValidationSucceeded",
        "Ready",
    ];
    let status = json!({
        "amis": [{"id": image_id(RELEASES[1], "x86_64"), "name": "al2023", "requirements": requirements}],
        "subnets": subnets.collect::<Value>(),
        "securityGroups": [{"id": account.security_group, "name": "nodes"}],
        "instanceProfile": PROFILE,
        "conditions": all_true(&ready),
    });
    world.cluster.patch_status("EC2NodeClass", "default", json!({"status": status})).await.map(drop)
}

/// A pool with one instance, its claim, its Node and its pod.
async fn leave_node(world: &World, app: &'static str, release: &str, nodes: &str) -> Result<Case> {
    let (cluster, image) = (&world.cluster, image_id(release, "x86_64"));
    world.apply_case(app, budget(nodes)).await?;
    let pool = fetch(cluster, "NodePool", app).await?;
    let hash = serde_json::from_value::<NodePool>(pool.clone())?.spec.template.hash();
    let pool_stamp = json!({"karpenter.sh/nodepool-hash": hash, "karpenter.sh/nodepool-hash-version": "v3"});
    cluster.patch("NodePool", app, json!({"metadata": {"annotations": pool_stamp}})).await?;
    let conditions = all_true(&["NodeClassReady", "ValidationSucceeded", "Ready"]);
    cluster.patch_status("NodePool", app, json!({"status": {"conditions": conditions}})).await?;

    let (_, node) = world.cloud.run_instance(&image, &instance_tags(app)).await?;
    let ours = json!({POOL: app, CLASS: "default", CAPACITY_TYPE: "on-demand", "topology.k8s.aws/zone-id": "usw2-az2"});
    let mut labels = merged(node["metadata"]["labels"].clone(), ours);
    labels.as_object_mut().and_then(|labels| labels.remove("kubernetes.io/hostname"));
    let annotations =
        merged(merged(pool_stamp, class_stamp()), json!({"karpenter.k8s.aws/instance-profile-name": PROFILE}));
    let owned_by = |owner: &Value| {
        let meta = &owner["metadata"];
        let reference =
            json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": meta["name"], "uid": meta["uid"]});
        json!({"labels": labels, "annotations": annotations, "finalizers": ["karpenter.sh/termination"], "ownerReferences": [reference]})
    };
    let metadata = merged(owned_by(&pool), json!({"name": format!("{app}-x7k2p")}));
    let spec = &pool["spec"]["template"]["spec"];
    let claim = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": metadata, "spec": spec});
    let claim = cluster.create(&claim).await?;
    let status = json!({
        "providerID": node["spec"]["providerID"],
        "nodeName": name(&node),
        "imageID": image,
        "conditions": all_true(&["Launched", "Registered", "Initialized", "Ready"]),
    });
    cluster.patch_status("NodeClaim", name(&claim), json!({"status": merged(node["status"].clone(), status)})).await?;
    let joined = json!({"labels": {"karpenter.sh/registered": "true", "karpenter.sh/initialized": "true"}});
    cluster.create(&merged(node, json!({"metadata": merged(owned_by(&claim), joined)}))).await?;
    Case::find(cluster, app).await
}
