//! Seeded runs: rounds of faults on a busy cluster, each followed by the checks.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use futures::channel::mpsc;
use futures::future::try_join_all;
use joiner_test::Cluster;
use joiner_test::random::seeds;
use tokio::time::{Instant, sleep};

use crate::fault::{self, Fault};
use crate::monitor::Monitor;
use crate::network::Network;
use crate::recovery::loose_ends;
use crate::replicas::Replicas;
use crate::workload::{self, BUDGET, Churn};

/// More than the longest back-offs that a round can cause, one after the other.
const RECOVERY: Duration = Duration::from_mins(4);

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn faults_leak_nothing_double_nothing_and_break_no_budget() -> Result<()> {
    let count = std::env::var("JOINER_FAULTS").map_or(Ok(fault::ALL.len() / 2), |text| text.parse());
    let count = count.context("JOINER_FAULTS must be a number")?;
    let run = async |seed| run(seed, count).await.with_context(|| format!("seed {seed}, with {count} faults"));
    try_join_all(seeds("JOINER_FAULT_SEEDS", 0..2).map(run)).await.map(drop)
}

async fn run(seed: u64, count: usize) -> Result<()> {
    let cluster = &Cluster::start().await?;
    let (network, monitor) = (Network::new(cluster, seed).await?, Monitor::start(cluster));
    let (mut replicas, mut random) = (Replicas::new(cluster, &network), fastrand::Rng::with_seed(seed));
    let (mut churn, started) = (Churn::new(random.fork()), Instant::now());
    let say = |what: &str| println!("seed {seed}, {:4.0?}: {what}", started.elapsed());
    cluster.kubelet().set_boot_time(Duration::from_secs(1));
    workload::install_pools(cluster).await?;
    workload::install_apps(cluster).await?;
    replicas.pair().await?;
    cluster.wait_for("the first nodes", async || Ok(!cluster.nodes().is_empty())).await?;
    // However short the run, its faults then find moves and drains under way.
    workload::release(cluster, 0).await?;
    cluster.wait_for("the first eviction", async || Ok(cluster.kubelet().counts().evictions > 0)).await?;

    // Checks come after each round, since the next change of leader would cure what is stuck in memory.
    for round in Vec::from_iter(fault::deal(seed).take(count)).chunks(fault::ALL.len()) {
        workload::set_budget(cluster, BUDGET).await?;
        tokio::select! {
            outcome = inflict(round, cluster, &network, &mut replicas, &mut random, say) => outcome?,
            () = churn.run(cluster, &monitor) => {}
        }
        // No new move starts, and those under way have to end.
        workload::set_budget(cluster, 0).await?;
        let calm = Instant::now();
        loop {
            replicas.pair().await?;
            let mut findings = [network.journal.findings(), monitor.findings()].concat();
            let loose = loose_ends(cluster).await?;
            findings.extend(loose.iter().filter(|_| calm.elapsed() > RECOVERY).cloned());
            ensure!(findings.is_empty(), "{}\n{}", findings.join("\n"), cluster.describe().await);
            if loose.is_empty() {
                break;
            }
            sleep(Duration::from_secs(1)).await;
        }
        say(&format!("at rest after {:.0?}", calm.elapsed()));
    }
    let (writes, counts) = (network.journal.writes().len(), network.journal.counts());
    say(&format!("{count} faults, {writes} writes, {counts:?}, {:?}", cluster.kubelet().counts()));
    Ok(())
}

/// Returns once the last of them is over.
async fn inflict(
    faults: &[Fault],
    cluster: &Cluster,
    network: &Network,
    replicas: &mut Replicas<'_>,
    random: &mut fastrand::Rng,
    say: impl Fn(&str),
) -> Result<()> {
    let (begin, spells) = mpsc::unbounded();
    let deal = async move {
        for fault in faults {
            say(&format!("{fault:?}"));
            match fault {
                Fault::Blow(blow) => blow.strike(cluster, network, replicas, random.fork()).await?,
                Fault::Spell(spell) => begin.unbounded_send((*spell, random.fork()))?,
            }
            sleep(Duration::from_millis(random.u64(..3000))).await;
        }
        anyhow::Ok(())
    };
    let spells = spells.map(|(spell, random): (fault::Spell, _)| spell.cast(cluster, network, random));
    let (dealt, cast) = tokio::join!(deal, spells.buffer_unordered(faults.len()).collect::<Vec<_>>());
    cast.into_iter().chain([dealt]).collect()
}

#[test]
fn a_pair_of_short_runs_has_every_fault() {
    let dealt: Vec<_> = (0..2).flat_map(|seed| fault::deal(seed).take(fault::ALL.len() / 2)).collect();
    assert!(fault::ALL.iter().all(|fault| dealt.contains(fault)), "{dealt:?}");
}
