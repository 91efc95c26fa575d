//! The faults. They overlap, so each undoes only what it did.

use std::time::Duration;

use anyhow::Result;
use joiner_model::{keys, labels};
use joiner_sim::{Action, Fields, Network, Resource};
use joiner_state::Kind;
use joiner_test::fixtures::{class, merged};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::monitor::Monitor;
use super::replicas::Replicas;
use super::workload;
use crate::harness::Cluster;

const WATCHED: [Kind; 5] = [Kind::Pod, Kind::Node, Kind::NodeClaim, Kind::PodDisruptionBudget, Kind::NodePool];
/// A fault of a replica waits for one of these writes, as method and part of the path, so that it lands in some work.
const MOMENTS: [(&str, &str); 9] = [
    ("POST", "/nodeclaims"),
    ("POST", "/nodes"),
    ("PATCH", "/nodes"),
    ("PATCH", "/nodeclaims"),
    ("PATCH", "/pods"),
    ("DELETE", "/nodeclaims"),
    ("POST", "/eviction"),
    ("DELETE", "/nodes"),
    ("", ""),
];
const LONGEST_AIM: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    KillLeader,
    TerminateLeader,
    KillStandby,
    /// Its requests get no answer, as if it were frozen.
    PartitionLeader,
    /// It acts until it notices, while the standby gets ready to take over.
    DenyLease,
    /// The standby finds no lease, while the leader still counts on it.
    DeleteLease,
    StopApiServer,
    /// They lag first, so that there are events to miss.
    ExpireWatches,
    LagWatches,
    FailWrites,
    LoseReplies,
    DelayWrites,
    FailLaunches,
    RunOutOfCapacity,
    DelayLaunchReplies,
    Interrupt,
}

impl Fault {
    pub(super) const ALL: [Self; 16] = {
        use Fault::*;
        [
            KillLeader,
            TerminateLeader,
            KillStandby,
            PartitionLeader,
            DenyLease,
            DeleteLease,
            StopApiServer,
            ExpireWatches,
            LagWatches,
            FailWrites,
            LoseReplies,
            DelayWrites,
            FailLaunches,
            RunOutOfCapacity,
            DelayLaunchReplies,
            Interrupt,
        ]
    };

    /// Returns once it is over.
    pub(super) async fn strike(
        self,
        after: Duration,
        cluster: &Cluster<'_>,
        monitor: &Monitor,
        replicas: &Replicas<'_>,
        mut random: fastrand::Rng,
    ) -> Result<()> {
        sleep(after).await;
        let (method, path) = MOMENTS[random.usize(..MOMENTS.len())];
        drop(timeout(LONGEST_AIM, monitor.next_write(method, path)).await);
        sleep(Duration::from_millis(random.u64(..30))).await;
        let (length, leader) = (Duration::from_millis(random.u64(2000..40_000)), monitor.leader().unwrap_or_default());
        tracing::info!(fault = ?self, ?length, leader);
        let set_for = async |set: &dyn Fn(&mut Network, bool)| {
            cluster.world().edit_network(|network| set(network, true));
            sleep(length).await;
            cluster.world().edit_network(|network| set(network, false));
        };
        let annotate_for = async |key: &str, value: &str| {
            let annotate = |value: Value| {
                let patch = merged(class("default"), json!({"metadata": {"annotations": {key: value}}}));
                cluster.world().act(Action::Patch(patch))
            };
            annotate(json!(value))?;
            sleep(length).await;
            annotate(Value::Null)
        };
        let stall = |kinds: &[Kind], network: &mut Network, on| {
            kinds.iter().for_each(|kind| toggle(&mut network.stalled_watches, Resource::Indexed(*kind), on));
        };
        match self {
            Self::KillLeader => replicas.kill(|number| number == leader),
            Self::KillStandby => replicas.kill(|number| number != leader),
            Self::TerminateLeader => replicas.terminate(leader),
            Self::PartitionLeader => set_for(&|network, on| toggle(&mut network.partitioned, leader, on)).await,
            Self::DenyLease => set_for(&|network, on| toggle(&mut network.without_lease_access, leader, on)).await,
            Self::DeleteLease => {
                let metadata = json!({"name": "karpenter-leader-election", "namespace": "kube-system"});
                let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata});
                cluster.world().act(Action::Delete(lease))?;
            }
            Self::StopApiServer => set_for(&|network, on| network.is_down = on).await,
            Self::ExpireWatches => {
                set_for(&|network, on| stall(&WATCHED, network, on)).await;
                cluster.world().store.compact();
            }
            Self::LagWatches => {
                let count = random.usize(1..=WATCHED.len());
                let some = random.choose_multiple(WATCHED, count);
                set_for(&|network, on| stall(&some, network, on)).await;
            }
            Self::FailWrites => set_for(&|network, on| network.failed_writes = if on { 0.5 } else { 0.0 }).await,
            Self::LoseReplies => set_for(&|network, on| network.lost_replies = if on { 0.5 } else { 0.0 }).await,
            Self::DelayWrites => {
                set_for(&|network, on| network.write_delay = Duration::from_secs(if on { 4 } else { 0 })).await
            }
            Self::FailLaunches => annotate_for("joiner.sh/launch-error", "an injected fault").await?,
            Self::RunOutOfCapacity => {
                annotate_for("joiner.sh/out-of-capacity", if random.bool() { "a" } else { "small" }).await?;
            }
            Self::DelayLaunchReplies => annotate_for("joiner.sh/launch-reply-delay", "5s").await?,
            Self::Interrupt => {
                if let Some(node) = random.choice(workload::main_nodes(cluster)) {
                    monitor.excuse(node.name());
                    let labels = labels([(keys::HOSTNAME, node.labels()[keys::HOSTNAME].text())]);
                    cluster.world().act(Action::Interruption { labels, count: 1 })?;
                }
            }
        }
        Ok(())
    }
}

fn toggle<T: Ord>(set: &mut std::collections::BTreeSet<T>, member: T, on: bool) {
    _ = if on { set.insert(member) } else { set.remove(&member) };
}
