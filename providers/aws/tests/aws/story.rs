//! The life of a class, from its creation to its deletion.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use joiner_test::Controller;
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use serde_json::{Value, json};

use crate::cloud::market::{RELEASES, ZONES, image_id};
use crate::cloud::{CLUSTER, NODE_ROLE, REGION, items, overrides, tags, text};
use crate::world::*;

const SCRIPT: &str = "#!/bin/bash\necho 'the user was here'";

#[tokio::test]
async fn a_class_launches_drifts_loses_spot_consolidates_and_leaves_nothing() -> Result<()> {
    let world = World::start().await?;
    let controller = world.controller().start().await?;
    the_class_turns_ready(&world).await?;
    pending_pods_get_the_cheapest_instances(&world).await?;
    a_new_image_replaces_them(&world).await?;
    a_spot_warning_brings_a_replacement_from_elsewhere(&world, &controller).await?;
    consolidation_merges_the_nodes(&world, &controller).await?;
    the_deleted_class_outlasts_its_claims_and_leaves_nothing(&world).await?;
    world.audit().await
}

fn pinned(release: &str) -> Value {
    json!({"amiSelectorTerms": [{"alias": format!("al2023@{release}")}]})
}

/// The pool's. It also serves as its own toleration.
fn taint() -> Value {
    json!({"key": "example.com/web", "value": "yes", "effect": "NoSchedule"})
}

fn sorted_ids(list: &Value) -> Vec<String> {
    let mut ids: Vec<_> = items(list).iter().map(|item| text(&item["id"]).to_owned()).collect();
    ids.sort();
    ids.dedup();
    ids
}

async fn the_class_turns_ready(world: &World) -> Result<()> {
    let spec = json!({"tags": {"team": "a&b"}, "userData": SCRIPT, "kubelet": {"maxPods": 17}});
    world.cluster.apply_object(&ec2_class("default", merged(spec, pinned(RELEASES[0])))).await?;
    let class = world.wait_until_ready("default").await?;
    let (status, account) = (&class["status"], world.cloud.account());
    let mut subnets = account.subnets.clone();
    subnets.sort();
    assert_eq!(sorted_ids(&status["subnets"]), subnets);
    assert_eq!(sorted_ids(&status["securityGroups"]), [&*account.security_group]);
    assert_eq!(sorted_ids(&status["amis"]), ["x86_64", "arm64"].map(|arch| image_id(RELEASES[0], arch)));

    let profile = world.cloud.profile(text(&status["instanceProfile"])).await.unwrap_or_default();
    assert_eq!(profile["Path"], format!("/karpenter/{REGION}/{CLUSTER}/{}/", text(&class["metadata"]["uid"])));
    assert_eq!((text(&profile["Roles"][0]["RoleName"]), &*tags(&profile["Tags"])["team"]), (NODE_ROLE, "a&b"));
    Ok(())
}

async fn pending_pods_get_the_cheapest_instances(world: &World) -> Result<()> {
    let cluster = &world.cluster;
    let template = json!({"template": {"metadata": {"labels": {"team": "a"}}, "spec": {"taints": [taint()]}}});
    let spec =
        [selling(&["spot", "on-demand"]), budget("100%"), template].into_iter().fold(of_class("default"), merged);
    let tolerant = json!({"tolerations": [taint()]});
    apply_all(cluster, [pool("web", spec), deployment("web", 2, "1200m", tolerant)]).await?;
    let nodes = wait_until_running(cluster, "web", 2).await?;

    let launches = world.cloud.launches();
    assert_eq!(launches.len(), 2);
    for launch in &launches {
        assert_eq!((&*launch.instance_type, &*launch.zone, launch.is_spot), ("m5.large", ZONES[1], true));
        assert_eq!(launch.request["SpotOptions"]["AllocationStrategy"], "price-capacity-optimized");
        let choices = overrides(&launch.request);
        let offers = |name: &str| choices.iter().filter(|(_, choice)| choice["InstanceType"] == name).count();
        assert_eq!([offers("m5.large"), offers("m6g.large"), offers("m5.metal"), offers("g4dn.xlarge")], [3, 0, 0, 0]);
        assert_eq!(launch.template["metadataOptions"]["httpTokens"], "required");
        assert!(String::from_utf8(BASE64_STANDARD.decode(text(&launch.template["userData"]))?)?.contains(SCRIPT));
    }
    for node in &nodes {
        let labels = ["team", CAPACITY_TYPE, ZONE, "topology.k8s.aws/zone-id", "karpenter.k8s.aws/instance-cpu"];
        assert_eq!(labels.map(|key| label(node, key)), ["a", "spot", ZONES[1], "usw2-az1", "2"]);
        assert!(has_taint(node, "example.com/web"));
        assert_eq!(json!(node.status)["capacity"]["pods"], "17");
    }
    let all_tagged = async || {
        let claims = cluster.list("NodeClaim").await?;
        let is_tagged = |claim: &Value| claim["metadata"]["annotations"]["karpenter.k8s.aws/tagged"] == "true";
        Ok(claims.iter().all(is_tagged).then_some(claims))
    };
    let claims = cluster.wait_for("the instances to be tagged", all_tagged).await?;
    let instances = world.cloud.instances().await?;
    for claim in &claims {
        assert_eq!(claim["status"]["imageID"], image_id(RELEASES[0], "x86_64"));
        let found = tags(&instances[&instance_id(claim)]["tagSet"]);
        let node = text(&claim["status"]["nodeName"]);
        let ours = [OWNED, (CLUSTER_TAG, CLUSTER), (POOL, "web"), (CLASS, "default"), (CLAIM, name(claim))];
        let expected = ours.into_iter().chain([("Name", node), ("team", "a&b")]);
        assert_eq!(found, expected.map(|(key, value)| (key.into(), value.into())).collect());
    }
    Ok(())
}

/// Waits until the pods run, and the only claims are two that pass the test.
async fn settle(world: &World, what: &str, test: impl Fn(&Value) -> bool) -> Result<()> {
    let settled = async || {
        let claims = world.cluster.list("NodeClaim").await?;
        Ok(claims.len() == 2 && claims.iter().all(&test))
    };
    world.cluster.wait_for(what, settled).await?;
    wait_until_running(&world.cluster, "web", 2).await.map(drop)
}

async fn a_new_image_replaces_them(world: &World) -> Result<()> {
    let (cluster, old) = (&world.cluster, world.cluster.list("NodeClaim").await?);
    edit_pool(cluster, "web", budget("0")).await?;
    cluster.patch("EC2NodeClass", "default", json!({"spec": pinned(RELEASES[1])})).await?;
    for claim in &old {
        wait_for_condition(cluster, "NodeClaim", name(claim), "Drifted", "True/AMIDrift").await?;
    }
    edit_pool(cluster, "web", budget("100%")).await?;
    let image = image_id(RELEASES[1], "x86_64");
    settle(world, "both nodes to have the new image", |claim| claim["status"]["imageID"] == image).await?;
    assert_eq!(world.cloud.launches().len(), 4);
    Ok(())
}

async fn a_spot_warning_brings_a_replacement_from_elsewhere(world: &World, controller: &Controller) -> Result<()> {
    let (cluster, cloud) = (&world.cluster, &world.cloud);
    // With the drain stuck, a replacement that waited for its end would never come.
    let mut both_stay = pdb("web", "web", 0);
    both_stay["spec"] = json!({"minAvailable": 2, "selector": both_stay["spec"]["selector"]});
    cluster.apply_object(&both_stay).await?;
    let is_counted = async || Ok(fetch(cluster, "PodDisruptionBudget", "web").await?["status"]["currentHealthy"] == 2);
    cluster.wait_for("the budget to count the pods", is_counted).await?;
    let doomed = instance_id(&cluster.list("NodeClaim").await?[0]);
    let warning = about(&doomed, SPOT_WARNING).to_string();
    for body in ["not JSON", &about(&world.foreign[0], SPOT_WARNING).to_string(), &warning, &warning] {
        cloud.enqueue(body).await?;
    }
    let replacement = cluster.wait_for("a replacement", async || Ok(cloud.launches().get(4).cloned())).await?;
    assert!(cloud.instances().await?.contains_key(&doomed));
    let is_interrupted =
        |choice: &Value| choice["InstanceType"] == "m5.large" && choice["SubnetId"] == cloud.account().subnets[1];
    assert!(replacement.is_spot && !overrides(&replacement.request).iter().any(|(_, it)| is_interrupted(it)));
    for (kind, reason) in
        ["Node", "NodeClaim"].into_iter().flat_map(|it| [(it, "SpotInterrupted"), (it, "TerminatingOnInterruption")])
    {
        wait_for_event(cluster, kind, reason, "").await?;
    }

    cluster.delete("PodDisruptionBudget", "web").await?;
    settle(world, "the interrupted node to go", |claim| instance_id(claim) != doomed).await?;
    cloud.enqueue(&warning).await?;
    let all_deleted = async || Ok(count(controller, "interruption_deleted_messages_total", &[]).await? == 5.0);
    cluster.wait_for("every message to be deleted", all_deleted).await?;
    assert_eq!((cloud.queued().await?, cloud.launches().len()), (0, 5));
    let spot = "spot_interrupted";
    assert_eq!(count(controller, "interruption_received_messages_total", &[("message_type", spot)]).await?, 4.0);
    assert_eq!(count(controller, "nodeclaims_disrupted_total", &[("reason", spot)]).await?, 1.0);
    Ok(())
}

async fn consolidation_merges_the_nodes(world: &World, controller: &Controller) -> Result<()> {
    let cluster = &world.cluster;
    // Beside a pod of `web` there is room for only one of these.
    cluster.apply_object(&deployment("cache", 2, "400m", json!({"tolerations": [taint()]}))).await?;
    wait_until_running(cluster, "cache", 2).await?;
    cluster.delete("Deployment", "web").await?;
    consolidate(cluster, "web", "100%").await?;
    cluster.wait_for("one node to be left", async || Ok(cluster.list("NodeClaim").await?.len() == 1)).await?;
    wait_until_running(cluster, "cache", 2).await?;
    assert_eq!(count(controller, "nodeclaims_disrupted_total", &[("reason", "underutilized")]).await?, 1.0);
    assert_eq!(world.cloud.launches().len(), 5);
    Ok(())
}

async fn the_deleted_class_outlasts_its_claims_and_leaves_nothing(world: &World) -> Result<()> {
    let cluster = &world.cluster;
    cluster.delete("EC2NodeClass", "default").await?;
    wait_for_event(cluster, "EC2NodeClass", "WaitingOnNodeClaimTermination", "").await?;
    let class = fetch(cluster, "EC2NodeClass", "default").await?;
    assert!(world.cloud.profile(text(&class["status"]["instanceProfile"])).await.is_some());

    cluster.delete("NodePool", "web").await?;
    cluster.wait_for("the class to go", async || Ok(cluster.get("EC2NodeClass", "default").await?.is_none())).await?;
    assert_eq!(world.cloud.instances().await?.len(), world.foreign.len());
    assert_eq!(world.leftovers().await?, [""; 0]);
    Ok(())
}
