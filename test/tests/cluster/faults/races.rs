//! Faults that do harm only when they meet at the wrong moment, which a seed seldom arranges.

use anyhow::{Context, Result};
use joiner_test::Cluster;
use joiner_test::fixtures::*;
use serde_json::json;

use crate::faults::handover::wait_until_synced;
use crate::faults::lock;
use crate::faults::network::{Network, RETRY_AFTER};
use crate::faults::replicas::Replicas;
use crate::faults::tickets::{TICKET, create_ticket, install_pool};

#[tokio::test]
async fn a_standby_whose_watches_lag_does_not_buy_what_the_last_leader_bought() -> Result<()> {
    let cluster = Cluster::start().await?;
    let network = Network::new(&cluster).await?;
    let mut replicas = Replicas::new(&cluster, &network);
    install_pool(&cluster).await?;
    let pair = replicas.pair().await?;
    wait_until_synced(&cluster, pair.standby).await?;

    network.weather.send_modify(|weather| weather.lagging = vec!["/nodes", "/nodeclaims"]);
    create_ticket(&cluster, "first").await?;
    cluster.wait_for("a launch", async || Ok(!cluster.nodes().is_empty())).await?;
    pair.leader.terminate().await?;
    create_ticket(&cluster, "second").await?;
    let tickets = async || {
        let claims = cluster.list("NodeClaim").await?;
        let mut tickets: Vec<_> = claims.iter().map(|it| it["metadata"]["labels"][TICKET].clone()).collect();
        tickets.sort_by_key(ToString::to_string);
        anyhow::Ok(tickets)
    };
    cluster.wait_for("the standby to act", async || Ok(tickets().await?.contains(&json!("second")))).await?;
    network.weather.send_modify(|weather| weather.lagging.clear());
    wait_until_running(&cluster, TICKET, 2).await?;
    assert_eq!(tickets().await?, ["first", "second"]);
    Ok(())
}

#[tokio::test]
async fn a_deleted_node_is_drained_of_pods_that_a_lagging_watch_has_not_shown() -> Result<()> {
    let cluster = Cluster::start().await?;
    let network = Network::new(&cluster).await?;
    let mut replicas = Replicas::new(&cluster, &network);
    apply_all(&cluster, [class("default"), pool("main", json!({})), deployment("seen", 1, "100m", json!({}))]).await?;
    replicas.pair().await?;
    let node = wait_until_running(&cluster, "seen", 1).await?.remove(0).metadata.name.clone().context("no name")?;
    cluster.delete("Deployment", "seen").await?;
    let sees_none = async || {
        let metrics = replicas.pair().await?.leader.metrics().await?;
        Ok(cluster.pods().is_empty() && metrics.sum("karpenter_pods_state", &[]).is_none())
    };
    cluster.wait_for("the leader to see an empty node", sees_none).await?;

    network.weather.send_modify(|weather| weather.lagging = vec!["/pods"]);
    cluster.apply_object(&deployment("unseen", 1, "100m", json!({}))).await?;
    wait_until_running(&cluster, "unseen", 1).await?;
    cluster.delete("Node", &node).await?;
    let counts = || cluster.kubelet().counts();
    cluster.wait_for("the pod or its node to go", async || Ok(counts().evictions + counts().nodes_removed > 0)).await?;
    assert_eq!(counts().evictions, 1, "the pod lost its node, and was never evicted");
    Ok(())
}

#[tokio::test]
async fn a_claim_whose_creation_only_seemed_to_fail_is_not_created_again() -> Result<()> {
    let cluster = Cluster::start().await?;
    let network = Network::new(&cluster).await?;
    let proxy = network.proxy_for(1).await?;
    install_pool(&cluster).await?;
    let controller = controller(&cluster)?.server(&proxy.url).start().await?;
    wait_until_synced(&cluster, &controller).await?;

    network.weather.send_modify(|weather| (weather.lagging, weather.denies_creations) = (vec!["/nodeclaims"], true));
    create_ticket(&cluster, "only").await?;
    let is_decided = async || Ok(!cluster.nodes().is_empty() || cluster.list("NodeClaim").await?.len() > 1);
    cluster.wait_for("a launch, or a second claim", is_decided).await?;
    assert_eq!(cluster.list("NodeClaim").await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn an_optional_kind_that_a_starting_server_refuses_is_not_taken_for_empty() -> Result<()> {
    let cluster = Cluster::builder().api_server_only().start().await?;
    let network = Network::new(&cluster).await?;
    let proxy = network.proxy_for(1).await?;
    let controller = controller(&cluster)?.env("FEATURE_GATES", "NodeOverlay=true").server(&proxy.url).start().await?;
    wait_until_synced(&cluster, &controller).await?;
    let says = |text| controller.log().lines().any(|line| line.contains("NodeOverlay of") && line.contains(text));

    network.weather.send_modify(|weather| (weather.is_starting, weather.expiries) = (true, 1));
    cluster.wait_for("the refusal to be logged", async || Ok(says("an injected fault"))).await?;
    assert!(!says("carrying on without"));
    cluster.wait_for("a lasting refusal to be believed", async || Ok(says("carrying on without"))).await
}

#[tokio::test]
async fn watches_resume_after_a_cut_and_when_they_are_told_to_and_a_drain_goes_on_meanwhile() -> Result<()> {
    let cluster = Cluster::start().await?;
    let network = Network::new(&cluster).await?;
    let proxy = network.proxy_for(1).await?;
    apply_all(&cluster, [class("default"), pool("main", json!({})), deployment("web", 1, "100m", json!({}))]).await?;
    let controller = controller(&cluster)?.server(&proxy.url).start().await?;
    let node = wait_until_running(&cluster, "web", 1).await?.remove(0).metadata.name.clone().context("no name")?;
    let count = |what| network.journal.counts().get(what).copied().unwrap_or(0);
    let (lists, watches) = (count("lists"), count("watches"));

    network.weather.send_modify(|weather| weather.cuts += 1);
    cluster.wait_for("the watches to be back", async || Ok(count("watches") >= watches + 15)).await?;
    // Kinds that the server lacks may be asked for again. There are fewer of those than of the others.
    assert!(count("lists") - lists < 15 && !controller.log().contains("cannot watch"), "{}", controller.log());

    network.weather.send_modify(|weather| (weather.cuts, weather.throttled) = (2, vec!["/statefulsets"]));
    cluster.wait_for("a watch to fall behind", async || Ok(controller.probe("/readyz").await? == 503)).await?;
    cluster.delete("Node", &node).await?;
    cluster.wait_for("the drain", async || Ok(cluster.kubelet().counts().evictions == 1)).await?;
    cluster.wait_for("a second try", async || Ok(lock(&network.throttlings).len() >= 2)).await?;
    assert!(lock(&network.throttlings).windows(2).all(|pair| pair[1] - pair[0] >= RETRY_AFTER));

    network.weather.send_modify(|weather| weather.throttled.clear());
    wait_until_running(&cluster, "web", 1).await.map(drop)
}
