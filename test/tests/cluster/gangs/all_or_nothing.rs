//! Each API's gang gets all its nodes or none. The stories run side by side, each with pools of its own.

use anyhow::Result;
use futures::future::try_join_all;
use joiner_test::Cluster;
use joiner_test::fixtures::*;
use serde_json::{Value, json};

use crate::gangs::apis::*;

const APIS: [(Api, &str); 3] = [(Api::Kueue, "kueue"), (Api::Coscheduling, "plugins"), (Api::Kai, "kai")];
/// Two `small` nodes and one of 8 CPUs.
const MIXED: &[(u32, &str)] = &[(2, "1500m"), (1, "7")];

#[tokio::test]
async fn every_api_gets_all_its_nodes_or_none_and_may_come_and_go() -> Result<()> {
    check_every_api(None).await
}

#[tokio::test]
#[ignore = "needs the public gang CRDs, in JOINER_PEER_GANG_CRDS"]
async fn gangs_get_all_or_nothing_under_the_crds_of_the_peers() -> Result<()> {
    check_every_api(Some(&peer_crds()?)).await
}

async fn check_every_api(crds: Option<&std::path::Path>) -> Result<()> {
    let profiles = json!({"profiles": [{"schedulerName": "default-scheduler"}, {"schedulerName": KAI_SCHEDULER}]});
    let cluster = Cluster::builder().scheduler_config(profiles).start().await?;
    // A shortage is remembered, so each story has a type of its own to run out of.
    let scarce: Vec<_> = APIS.iter().flat_map(|(_, api)| [format!("{api}-short"), format!("{api}-retry")]).collect();
    cluster.apply_object(&class("default")).await?;
    annotate_class(&cluster, "joiner.sh/out-of-capacity", json!(scarce.join(","))).await?;
    let mut controller = controller_selling(&cluster, &types(&scarce))?.start().await?;
    cluster.wait_for("readiness with no gang API", async || Ok(controller.probe("/readyz").await? == 200)).await?;

    cluster.install_crds(&bare_crds()).await?;
    let are_found = async || Ok(controller.log().matches("found an optional kind").count() == bare_crds().len());
    cluster.wait_for("each API to be found", are_found).await?;
    try_join_all(APIS.map(|(api, name)| under_a_limit(&cluster, api, name))).await?;
    if let Some(folder) = crds {
        apply_crds(&cluster, folder).await?;
    }
    let failing = try_join_all(APIS.map(|(api, name)| with_capacity_running_out(&cluster, api, name)));
    // scheduler-plugins' PodGroup has no topology.
    let retried = try_join_all([APIS[0], APIS[2]].map(|(api, name)| retried_in_its_zone(&cluster, api, name)));
    futures::try_join!(failing, retried)?;
    let deleted = async |reason| {
        anyhow::Ok(controller.metrics().await?.sum("karpenter_nodeclaims_disrupted_total", &[("reason", reason)]))
    };
    assert_eq!((deleted("insufficient_capacity").await?, deleted("gang_rolled_back").await?), (Some(5.0), Some(6.0)));
    assert_eq!(cluster.kubelet().counts().nodes_launched, 3 * 3 + 3 * 2 + 2 * 3);

    // The request goes with its API, and takes its unfinished launch along.
    cluster.apply_object(&team_pool("orphan", "orphan", never_booting())).await?;
    Job::new("orphan", &[(2, "1500m")]).submit(&cluster, Api::Kueue).await?;
    wait_for_claims(&cluster, "orphan", 2).await?;
    for crd in bare_crds() {
        cluster.delete(CRD, name(&crd)).await?;
    }
    wait_for_claims(&cluster, "orphan", 0).await?;

    // An API that the server has and cannot serve holds up nothing either.
    let _webhook = install_unreadable_api(&cluster).await?;
    controller.restart().await?;
    let has_given_up = async || Ok(controller.log().contains("cannot watch an optional kind"));
    cluster.wait_for("the controller to do without the API", has_given_up).await?;
    cluster.wait_for("readiness with a broken API", async || Ok(controller.probe("/readyz").await? == 200)).await?;
    cluster.apply_object(&team_pool("plain", "plain", json!({}))).await?;
    Job::new("plain", &[(1, "1")]).create_pods(&cluster, json!({})).await?;
    wait_until_running(&cluster, "plain", 1).await.map(drop)
}

/// `large` is cheaper in zone `a`. The scarce types are its size, cost less, and are sold only in `b`.
fn types(scarce: &[String]) -> Value {
    let mut types = instance_types();
    types[1]["offerings"] = json!([offering("on-demand", "a", 0.6), offering("on-demand", "b", 0.9)]);
    let like_large = |name: &String| {
        merged(types[1].clone(), json!({"name": name, "offerings": [offering("on-demand", "b", 0.45)]}))
    };
    types.as_array().into_iter().flatten().cloned().chain(scarce.iter().map(like_large)).collect()
}

fn selling(types: &[&str]) -> Value {
    json!({"template": {"spec": {"requirements": [{"key": INSTANCE_TYPE, "operator": "In", "values": types}]}}})
}

async fn under_a_limit(cluster: &Cluster, api: Api, name: &str) -> Result<()> {
    let name = &format!("{name}-limited");
    cluster.apply_object(&team_pool(name, name, merged(selling(&["small"]), json!({"limits": {"cpu": 5}})))).await?;
    let job = Job::new(name, &[(3, "1500m")]);
    wait_for_condition(cluster, "NodePool", name, "Ready", "True/Ready").await?;
    job.submit(cluster, api).await?;
    let why = &format!("pool {name} past its cpu limit of 5");
    match api {
        Api::Kueue => drop(wait_for_answer(cluster, name, "Provisioned", "False/CapacityIsNotFound", why).await?),
        _ => drop(wait_for_event(cluster, "Pod", "FailedScheduling", why).await?),
    }
    assert_eq!(claims_of(cluster, name).await?, [] as [Value; 0], "{api:?}: two of three would fit");

    cluster.patch("NodePool", name, json!({"spec": {"limits": {"cpu": 6}}})).await?;
    if api == Api::Kueue {
        wait_for_answer(cluster, name, "Provisioned", "True/CapacityIsProvisioned", "").await?;
        job.consume(cluster).await?;
    }
    wait_until_running(cluster, name, 3).await?;
    let is_released = |claim: &Value| claim["metadata"]["annotations"][MARK].is_null();
    let released = async || Ok(claims_of(cluster, name).await?.into_iter().filter(is_released).count() == 3);
    cluster.wait_for(&format!("{name} to release its nodes"), released).await
}

async fn with_capacity_running_out(cluster: &Cluster, api: Api, name: &str) -> Result<()> {
    let name = &format!("{name}-short");
    // kube-scheduler would not wait for the whole gang, as its own scheduler does.
    cluster.apply_object(&team_pool(name, name, merged(selling(&["small", name]), never_booting()))).await?;
    Job::new(name, MIXED).submit(cluster, api).await?;
    let why = wait_for_event(cluster, "NodeClaim", "GangRolledBack", &format!("default/{name} ")).await?;
    assert!(why.contains(&format!("the offerings of pool {name} that suit it have no capacity now")), "{why}");
    wait_for_claims(cluster, name, 0).await?;
    // The shortage is forgotten after a minute, and the gang would try again.
    cluster.delete("NodePool", name).await
}

async fn retried_in_its_zone(cluster: &Cluster, api: Api, name: &str) -> Result<()> {
    let name = &format!("{name}-retry");
    let boot = if api == Api::Kueue { json!({}) } else { never_booting() };
    let first = merged(merged(selling(&["small", name]), json!({"weight": 10})), boot.clone());
    let second = merged(selling(&["large"]), boot);
    apply_all(cluster, [team_pool(name, name, first), team_pool(&format!("{name}-2"), name, second)]).await?;
    for pool in [name, &format!("{name}-2")] {
        wait_for_condition(cluster, "NodePool", pool, "Ready", "True/Ready").await?;
    }
    Job { is_zonal: true, ..Job::new(name, MIXED) }.submit(cluster, api).await?;
    let place = |claim: &Value| [INSTANCE_TYPE, ZONE].map(|key| claim["metadata"]["labels"][key].to_string()).join(" ");
    let mut places: Vec<_> = wait_for_claims(cluster, name, 3).await?.iter().map(place).collect();
    places.sort();
    assert_eq!(places, [r#""large" "b""#, r#""small" "b""#, r#""small" "b""#], "{api:?}");
    if api == Api::Kueue {
        let request = wait_for_answer(cluster, name, "Provisioned", "True/CapacityIsProvisioned", "").await?;
        assert_eq!(request["status"]["provisioningClassDetails"], json!({ZONE: "b"}));
    }
    Ok(())
}
