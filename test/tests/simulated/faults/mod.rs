//! Seeded runs: rounds of faults on a busy cluster, each followed by a demand for rest.
//!
//! Each `fault` hits the `replicas`, their network or the cloud while the `workload` changes. The `monitor` and
//! `successors` see every write and report what must never happen, and `recovery` reports what must not last.
//! `sabotage` shows that each of those checks can fail.

mod fault;
mod monitor;
mod recovery;
mod replicas;
mod sabotage;
mod successors;
mod workload;

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use joiner_sim::{Delays, Report};
use joiner_test::random::seeds;
use tokio::time::{Instant, sleep};

use crate::harness::Setup;
use fault::Fault;
use monitor::Monitor;
use recovery::loose_ends;
use replicas::Replicas;
use workload::{BUDGET, Churn};

const ROUNDS: usize = 5;
const FAULTS_IN_A_ROUND: usize = 10;
/// More than the longest waits that a round can cause, one after the other.
const RECOVERY: Duration = Duration::from_mins(15);

/// Each seed has 50 faults.
#[test]
fn faults_leak_nothing_double_nothing_and_break_no_budget() {
    let seeds = Mutex::new(seeds("JOINER_FAULT_SEEDS", 2, 20));
    let next = || seeds.lock().unwrap().next();
    let count_failures = || {
        let failures = std::iter::from_fn(next).filter_map(|seed| Some((seed, run(seed, ROUNDS).err()?)));
        let tell = |(seed, error): &(u64, _)| {
            println!("seed {seed}; repeat it with JOINER_FAULT_SEEDS={seed}..{}\n{error:?}\n", seed + 1);
        };
        failures.inspect(tell).count()
    };
    let failures: usize = thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers = Vec::from_iter((0..cores).map(|_| scope.spawn(count_failures)));
        workers.into_iter().map(|worker| worker.join().unwrap()).sum()
    });
    assert_eq!(failures, 0);
}

/// In these, a forced drain meets a hold whose taint outlasts it, one that is just opening, and one that cannot be removed.
#[test]
fn a_forced_drain_waits_for_holds_as_long_as_it_can() -> Result<()> {
    [160, 200, 1527].into_iter().try_for_each(|seed| run(seed, 1).map(drop))
}

#[test]
fn a_seed_gives_the_same_writes_every_time() -> Result<()> {
    let [first, again, other] = [1, 1, 2].map(|seed| run(seed, 1));
    let first = first?;
    assert_eq!(first, again?);
    assert_ne!(first, other?);
    Ok(())
}

/// Every other run has a quota, a canary, a share of spot, rebalance recommendations and a window in local time.
/// They slow the drifts down.
fn has_controls(seed: u64) -> bool {
    seed % 2 == 1
}

fn setup(seed: u64) -> Setup {
    let seconds = |low, high| Duration::from_secs(low)..=Duration::from_secs(high);
    let delays = Delays { node_boot: seconds(1, 8), pod_start: seconds(1, 4), pod_stop: seconds(0, 3) };
    Setup { seed, delays, ..if has_controls(seed) { Setup::with_spot() } else { Setup::default() } }
}

/// Also returns a hash of every write.
fn run(seed: u64, rounds: usize) -> Result<(Report, u64)> {
    setup(seed).run(async |cluster| {
        let (monitor, mut random) = (Monitor::start(cluster), fastrand::Rng::with_seed(seed));
        let longest_plan = Duration::from_millis([10, 500, 5000][random.usize(..3)]);
        let (replicas, mut churn) = (Replicas::new(cluster, longest_plan), Churn::new(random.fork()));
        workload::install(cluster)?;
        if has_controls(seed) {
            workload::install_controls(cluster)?;
        }
        let storm = async {
            // Checks come after each round, since the next change of leader would cure what is stuck in memory.
            for _ in 0..rounds {
                workload::set_budget(cluster, BUDGET)?;
                let mut at = Duration::ZERO;
                let faults = (0..FAULTS_IN_A_ROUND).map(|_| {
                    at += Duration::from_millis(random.u64(..20_000));
                    Fault::ALL[random.usize(..Fault::ALL.len())].strike(at, cluster, &monitor, &replicas, random.fork())
                });
                tokio::select! { biased;
                    outcome = try_join_all(faults) => drop(outcome?),
                    error = churn.run(cluster, &monitor) => error?,
                }
                // No new move starts, and those under way have to end.
                workload::set_budget(cluster, 0)?;
                let calm = Instant::now();
                loop {
                    let (mut findings, loose) = (monitor.findings(), loose_ends(cluster));
                    findings.extend(loose.iter().filter(|_| calm.elapsed() > RECOVERY).cloned());
                    ensure!(findings.is_empty(), "{}", findings.join("\n"));
                    if loose.is_empty() {
                        break;
                    }
                    sleep(Duration::from_secs(2)).await;
                }
            }
            Ok(())
        };
        tokio::select! { biased; outcome = storm => outcome?, error = replicas.keep_running() => error? }
        Ok((cluster.world().report(), monitor.hash_of_writes()))
    })
}
