//! The faults, and the order in which a seed deals them.

use std::time::Duration;

use anyhow::{Result, ensure};
use joiner_test::Cluster;
use joiner_test::fixtures::annotate_class;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::network::{Network, Weather};
use crate::replicas::Replicas;

const OUTAGE: Duration = Duration::from_secs(30);
const WATCHED: [&str; 4] = ["/pods", "/nodes", "/nodeclaims", "/poddisruptionbudgets"];
/// A blow waits for one of these writes, as method and part of the path, so that it lands in the middle of some work.
const MOMENTS: [(&str, &str); 6] = [
    ("POST", "/nodeclaims"),
    ("POST", "/nodes"),
    ("PATCH", "/nodes"),
    ("DELETE", "/nodeclaims"),
    ("POST", "/eviction"),
    ("DELETE", "/nodes"),
];
const LONGEST_AIM: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Blow(Blow),
    Spell(Spell),
}

/// Something that happens to a process. The next fault waits until it is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blow {
    KillLeader,
    TerminateLeader,
    /// Until the standby has taken over.
    PauseLeader,
    /// Usually too briefly to lose the lease.
    StallLeader,
    KillStandby,
    StopApiServer,
}

/// Something that goes on for a while, so that the next faults come on top of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spell {
    ExpireWatches,
    LagWatches,
    FailWrites,
    LoseReplies,
    DelayWrites,
    FailLaunches,
    RunOutOfCapacity,
    DelayLaunchReplies,
}

pub(crate) const ALL: [Fault; 14] = [
    Fault::Blow(Blow::KillLeader),
    Fault::Blow(Blow::TerminateLeader),
    Fault::Blow(Blow::PauseLeader),
    Fault::Blow(Blow::StallLeader),
    Fault::Blow(Blow::KillStandby),
    Fault::Blow(Blow::StopApiServer),
    Fault::Spell(Spell::ExpireWatches),
    Fault::Spell(Spell::LagWatches),
    Fault::Spell(Spell::FailWrites),
    Fault::Spell(Spell::LoseReplies),
    Fault::Spell(Spell::DelayWrites),
    Fault::Spell(Spell::FailLaunches),
    Fault::Spell(Spell::RunOutOfCapacity),
    Fault::Spell(Spell::DelayLaunchReplies),
];

/// Shuffled packs of every fault. An odd seed starts halfway through the pack of the seed before it, so that two short
/// runs leave none out.
pub(crate) fn deal(seed: u64) -> impl Iterator<Item = Fault> {
    let mut random = fastrand::Rng::with_seed(seed / 2);
    let pack = move || {
        let mut pack = ALL;
        random.shuffle(&mut pack);
        pack
    };
    std::iter::repeat_with(pack).flatten().skip(seed as usize % 2 * ALL.len() / 2)
}

impl Blow {
    pub(crate) async fn strike(
        self,
        cluster: &Cluster,
        network: &Network,
        replicas: &mut Replicas<'_>,
        mut random: fastrand::Rng,
    ) -> Result<()> {
        let pair = replicas.pair().await?;
        let (method, path) = MOMENTS[random.usize(..MOMENTS.len())];
        drop(timeout(LONGEST_AIM, network.journal.next_write(method, path)).await);
        sleep(Duration::from_millis(random.u64(..100))).await;
        match self {
            Self::KillLeader => pair.leader.kill(),
            Self::KillStandby => pair.standby.kill(),
            Self::TerminateLeader => drop(pair.leader.terminate().await?),
            Self::PauseLeader => {
                pair.leader.pause()?;
                let has_taken_over = async || {
                    let leads = network.journal.last_renewal().is_some_and(|it| it.replica == pair.standby_number);
                    Ok(leads || pair.standby.exit_status().is_some())
                };
                cluster.wait_for("the standby to take over", has_taken_over).await?;
                pair.leader.resume()?;
                let status = pair.leader.wait_for_exit().await?;
                ensure!(status.code() == Some(1), "a deposed leader ended with {status}");
            }
            Self::StallLeader => {
                pair.leader.pause()?;
                sleep(Duration::from_millis(random.u64(1000..9000))).await;
                pair.leader.resume()?;
            }
            Self::StopApiServer if random.bool() => cluster.freeze_api_server_for(OUTAGE).await?,
            Self::StopApiServer => {
                network.weather.send_modify(|weather| weather.is_down = true);
                cluster.restart_api_server_after(OUTAGE).await?;
                network.weather.send_modify(|weather| weather.is_down = false);
            }
        }
        Ok(())
    }
}

impl Spell {
    pub(crate) async fn cast(self, cluster: &Cluster, network: &Network, mut random: fastrand::Rng) -> Result<()> {
        let length = Duration::from_millis(random.u64(4000..20_000));
        let set_for = async |length, set: &dyn Fn(&mut Weather, bool)| {
            network.weather.send_modify(|weather| set(weather, true));
            sleep(length).await;
            network.weather.send_modify(|weather| set(weather, false));
        };
        let annotate = async |key: &str, value: Value| {
            let write = async || annotate_class(cluster, key, value.clone()).await.map(Some);
            cluster.wait_for("the class to be annotated", write).await
        };
        let annotate_for = async |key, value: &str| {
            annotate(key, json!(value)).await?;
            sleep(length).await;
            annotate(key, Value::Null).await
        };
        match self {
            Self::ExpireWatches => {
                // They lag first, so that there are events to miss.
                let set = |weather: &mut Weather, on: bool| {
                    weather.lagging = if on { WATCHED.into() } else { Vec::new() };
                    weather.expiries += u32::from(!on);
                };
                set_for(length / 4, &set).await;
            }
            Self::LagWatches => {
                let count = random.usize(1..=WATCHED.len());
                let some = random.choose_multiple(WATCHED, count);
                set_for(length, &|weather, on| weather.lagging = if on { some.clone() } else { Vec::new() }).await;
            }
            Self::FailWrites => set_for(length, &|weather, on| weather.fails_writes = on).await,
            Self::LoseReplies => set_for(length, &|weather, on| weather.loses_replies = on).await,
            Self::DelayWrites => set_for(length, &|weather, on| weather.delays_writes = on).await,
            Self::FailLaunches => annotate_for("joiner.sh/launch-error", "an injected fault").await?,
            Self::RunOutOfCapacity => {
                annotate_for("joiner.sh/out-of-capacity", if random.bool() { "a" } else { "small" }).await?;
            }
            Self::DelayLaunchReplies => annotate_for("joiner.sh/launch-reply-delay", "5s").await?,
        }
        Ok(())
    }
}
