//! Churns a cluster for a long time, to show whether a leader or its standby keeps anything of what has gone.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use joiner_test::{Cluster, Controller, User, is_daemon, is_running};
use serde_json::{Value, json};

use crate::instance_types;
use crate::pools::{self, Pool};
use crate::workload::{Recipe, Workload};

/// Long enough for consolidation to start moves.
const OFF_PEAK: Duration = Duration::from_secs(30);
const STEP_LIMIT: Duration = Duration::from_secs(600);
/// Each figure, and by how much its highest value in the last third of the run may exceed that in the second.
/// A deleted pool's series stay for a few minutes, so there may be one pool's more or fewer.
const FIGURES: [(&str, f64); 4] =
    [("leader's KiB", 0.1), ("leader's series", 0.15), ("standby's KiB", 0.1), ("standby's series", 0.15)];

#[derive(Args)]
pub(crate) struct Options {
    /// The controller to measure, such as target/release/joiner-kwok
    #[arg(long, value_name = "PATH")]
    controller: PathBuf,
    /// How long to go on starting rounds
    #[arg(long, default_value_t = 30)]
    minutes: u32,
    /// Each round's Deployments, as for `bench`
    #[arg(long, default_value = "services:100")]
    workload: Recipe,
}

pub(crate) async fn run(options: Options) -> Result<()> {
    ensure!(options.controller.is_file(), "--controller {}: no such file", options.controller.display());
    eprintln!("Starting a control plane");
    let cluster = Cluster::builder().extra_controller("namespace").start().await?;
    cluster.kubelet().set_boot_time(Duration::from_secs(1));
    let lasting = [pools::node_class(), Pool::default().manifest("0s", "100%")];
    apply(&cluster, lasting.into_iter().chain(Workload::daemon_sets())).await?;
    let types = instance_types::write_kwok_file(&instance_types::on_offer(), cluster.folder())?;
    let replica = cluster.controller().user(User::Controller).binary(std::path::absolute(&options.controller)?);
    let replica = replica.env("INSTANCE_TYPES_FILE_PATH", types).leader_election();
    let leader = replica.clone().start().await?;
    let leads = async || Ok(leader.metrics().await?.sum("leader_election_master_status", &[]) == Some(1.0));
    cluster.wait_for("the first replica to lead", leads).await?;
    let standby = replica.start().await?;

    println!("minute  nodes gone  pods gone  evictions{}", FIGURES.map(|(name, _)| format!("  {name}")).concat());
    let (started, mut samples) = (Instant::now(), Vec::new());
    while started.elapsed().as_secs() < 60 * u64::from(options.minutes) {
        churn(&cluster, options.workload, samples.len() as u64).await?;
        let sample = [measure(&leader).await?, measure(&standby).await?].concat();
        let (minute, counts) = (started.elapsed().as_secs_f64() / 60.0, cluster.kubelet().counts());
        print!("{minute:6.1}  {:10}  {:9}  {:9}", counts.nodes_removed, counts.pods_stopped, counts.evictions);
        FIGURES.iter().zip(&sample).for_each(|((name, _), value)| print!("  {value:0$}", name.len()));
        println!();
        samples.push(sample);
    }
    judge(&samples)
}

/// Brings up a workload in a namespace of its own, shrinks it, and removes it. Every other round also has its own pool
/// and class. It ends with no node, so all rounds are measured alike.
async fn churn(cluster: &Cluster, recipe: Recipe, round: u64) -> Result<()> {
    let (name, workload) = (format!("round-{round}"), Workload::generate(recipe, round));
    let mut own = vec![json!({"apiVersion": "v1", "kind": "Namespace"})];
    if !round.is_multiple_of(2) {
        let mut pool = Pool::default().manifest("0s", "100%");
        (pool["spec"]["weight"], pool["spec"]["template"]["spec"]["nodeClassRef"]["name"]) = (json!(1), json!(name));
        own.extend([pools::node_class(), pool]);
    }
    let with = |field: &str, mut objects: Vec<Value>| {
        objects.iter_mut().for_each(|object| object["metadata"][field] = json!(name));
        objects
    };
    apply(cluster, with("name", own.clone())).await?;
    apply(cluster, with("namespace", [workload.deployments(), workload.disruption_budgets()].concat())).await?;
    let running = || cluster.pods().iter().filter(|pod| !is_daemon(pod) && is_running(pod)).count();
    cluster.wait_up_to(STEP_LIMIT, "every pod to run", async || Ok(running() == workload.pods())).await?;
    apply(cluster, with("namespace", workload.shrunk(round).deployments())).await?;
    cluster.holds_for(OFF_PEAK, "every process runs", async || Ok(true)).await?;
    for object in own {
        cluster.delete(object["kind"].as_str().unwrap_or_default(), &name).await?;
    }
    let is_empty = async || {
        Ok(cluster.nodes().is_empty()
            && cluster.pods().iter().all(|pod| is_daemon(pod))
            && cluster.list("NodeClaim").await?.is_empty())
    };
    cluster.wait_up_to(STEP_LIMIT, "every node to go", is_empty).await
}

async fn apply(cluster: &Cluster, objects: impl IntoIterator<Item = Value>) -> Result<()> {
    for object in objects {
        cluster.apply_object(&object).await?;
    }
    Ok(())
}

/// Its heap and stacks in KiB, and its series. Those of single pods are left out, since a daemon's outlive its node.
async fn measure(controller: &Controller) -> Result<[u64; 2]> {
    let metrics = controller.metrics().await?.0;
    let series = metrics.lines().filter(|line| !line.starts_with('#') && !line.starts_with("karpenter_pods_state"));
    Ok([controller.usage()?.anonymous_bytes >> 10, series.count() as u64])
}

/// The first third is for caches to fill.
fn judge(samples: &[Vec<u64>]) -> Result<()> {
    let third = samples.len() / 3;
    let (earlier, last) = samples.split_at(samples.len() - third);
    for (at, (name, allowed)) in FIGURES.into_iter().enumerate() {
        let highest = |samples: &[Vec<u64>]| samples.iter().map(|sample| sample[at]).max();
        let (before, after) =
            highest(&earlier[third..]).zip(highest(last)).context("too few rounds; raise --minutes")?;
        println!("{name}: at most {before} in the second third, and {after} in the last");
        ensure!(after as f64 <= before as f64 * (1.0 + allowed), "the {name} grew by more than {}%", allowed * 100.0);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_fails_unless_it_has_ended() {
        let run = |series: fn(u64) -> u64| judge(&Vec::from_iter((0..30).map(|round| vec![9, series(round), 9, 9])));
        assert!(run(|round| 2000 + 200 * round.min(8)).is_ok());
        assert!(run(|round| 2000 + 200 * round).unwrap_err().to_string().contains("leader's series"));
        assert!(judge(&[vec![9; 4]]).unwrap_err().to_string().contains("--minutes"));
    }
}
