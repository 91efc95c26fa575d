//! Workloads in mid-rollout. Their nodes are not worth consolidating yet.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{Owner, SignedDuration, Text, Timestamp, after};
use rustc_hash::FxHashSet;

use crate::store::Store;
use crate::wire::{Workload, condition};
use crate::{Kind, ObjectKey};

/// A StatefulSet has no progress deadline, so it gets the one that Deployments have by default.
const PROGRESS_DEADLINE: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, Default)]
pub(crate) struct Rollouts {
    /// Only those in mid-rollout.
    deployments: BTreeSet<ObjectKey>,
    /// The ReplicaSets of those.
    replica_sets: BTreeSet<Owner>,
    stateful_sets: BTreeMap<ObjectKey, Progress>,
}

#[derive(Debug)]
struct Progress {
    /// The revision that is being rolled out, and how many pods have it.
    reached: (Text, u32),
    since: Timestamp,
}

impl Rollouts {
    /// Reads the `changed` workloads again, or else all.
    pub(crate) fn refresh(&mut self, store: &Store, changed: Option<&FxHashSet<ObjectKey>>, now: Timestamp) {
        for key in store.changed_or_all(&[Kind::Deployment, Kind::StatefulSet], changed) {
            let workload = store.get::<Workload>(key);
            match key.kind {
                Kind::Deployment if workload.is_some_and(deployment_is_rolling) => {
                    _ = self.deployments.insert(key.clone())
                }
                Kind::Deployment => _ = self.deployments.remove(key),
                Kind::StatefulSet => {
                    let known = self.stateful_sets.remove(key);
                    let Some(set) = workload.filter(|it| stateful_set_is_rolling(it)) else { continue };
                    let reached = (set.status.update_revision.clone(), set.status.updated_replicas);
                    let known = known.filter(|known| known.reached == reached);
                    self.stateful_sets.insert(key.clone(), known.unwrap_or(Progress { reached, since: now }));
                }
                _ => {}
            }
        }
        let sets = self.deployments.iter().flat_map(|key| store.replica_sets_of(&key.namespace, &key.name));
        self.replica_sets = sets.map(ObjectKey::as_owner).collect();
    }

    pub(crate) fn owners(&self, now: Timestamp) -> BTreeSet<Owner> {
        let moving = self.stateful_sets.iter().filter(|(_, progress)| now < after(progress.since, PROGRESS_DEADLINE));
        self.replica_sets.iter().cloned().chain(moving.map(|(key, _)| key.as_owner())).collect()
    }
}

/// Scaling adds and removes only pods of the current template, so pods of another mean an update.
pub(crate) fn deployment_is_rolling(Workload { spec, status, .. }: &Workload) -> bool {
    let stalled =
        condition(&status.conditions, "Progressing").is_some_and(|it| it.reason == "ProgressDeadlineExceeded");
    status.updated_replicas < status.replicas && !spec.paused && !stalled
}

fn stateful_set_is_rolling(Workload { spec, status, .. }: &Workload) -> bool {
    status.update_revision != status.current_revision
        && spec.update_strategy.type_ != "OnDelete"
        && spec.update_strategy.rolling_update.partition == 0
}
