//! Sends the same requests to a real control plane and to the simulator, and demands the same outcomes.
//!
//! `objects` and `pods` hold the requests, and `transcript` sends them and notes what matters in each reply.

mod objects;
mod pods;
mod transcript;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use joiner_model::Timestamp;
use joiner_sim::{Cloud, Delays, Simulation};
use joiner_test::Cluster;
use kube::core::{ApiResource, GroupVersionKind};
use transcript::Transcript;

async fn script(client: kube::Client) -> Result<Vec<String>> {
    let mut it = Transcript::new(client);
    objects::versions_and_generations(&mut it).await?;
    objects::patches(&mut it).await?;
    objects::finalizers_and_preconditions(&mut it).await?;
    objects::watches(&mut it).await?;
    pods::create_node(&mut it).await?;
    pods::selectors(&mut it).await?;
    pods::grace_periods(&mut it).await?;
    pods::evictions(&mut it).await?;
    pods::replica_set(&mut it).await?;
    Ok(it.lines)
}

fn simulated() -> Result<Vec<String>> {
    let cloud = Cloud {
        class: ApiResource::from_gvk(&GroupVersionKind::gvk("karpenter.kwok.sh", "v1alpha1", "KWOKNodeClass")),
        catalogs: Default::default(),
        pool_catalogs: Default::default(),
        default_catalog: Arc::default(),
        repair_policies: Vec::new(),
    };
    // The script plays the kubelet on both sides.
    let never = || Duration::from_hours(24)..=Duration::from_hours(24);
    let delays = Delays { node_boot: never(), pod_start: never(), pod_stop: never() };
    Simulation::run(cloud, delays, Timestamp::now(), 0, async |simulation| script(simulation.client()).await)?
}

#[tokio::test]
async fn the_simulator_answers_as_a_real_control_plane_does() -> Result<()> {
    let cluster = Cluster::builder().without_scheduler().without_kubelet().start().await?;
    let real = script(cluster.client()).await?;
    let simulated = tokio::task::spawn_blocking(simulated).await??;
    let differences = real.iter().zip(&simulated).filter(|(real, simulated)| real != simulated);
    let differences = Vec::from_iter(differences.map(|(real, sim)| format!("real:      {real}\nsimulated: {sim}")));
    ensure!(differences.is_empty() && real.len() == simulated.len(), "\n{}", differences.join("\n\n"));
    Ok(())
}
