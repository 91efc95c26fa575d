//! Workloads in mid-rollout. Their nodes are not worth consolidating yet.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{Owner, SignedDuration, Timestamp};

use crate::convert::after;
use crate::store::Store;
use crate::wire::{Workload, condition};
use crate::{Kind, ObjectKey};

/// A StatefulSet has no progress deadline, so it gets the one that Deployments have by default.
const PROGRESS_DEADLINE: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, Default)]
pub(crate) struct Rollouts {
    replica_sets: BTreeSet<Owner>,
    stateful_sets: BTreeMap<ObjectKey, Progress>,
}

#[derive(Debug)]
struct Progress {
    /// The revision that is being rolled out, and how many pods have it.
    reached: (String, u32),
    since: Timestamp,
}

impl Rollouts {
    pub(crate) fn refresh(&mut self, store: &Store, now: Timestamp) {
        self.replica_sets.clear();
        for (key, _) in store.all::<Workload>(Kind::Deployment).filter(|(_, it)| deployment_is_rolling(it)) {
            let is_its = |set: &Workload| {
                set.metadata.controller().is_some_and(|owner| owner.kind == key.kind.name() && owner.name == *key.name)
            };
            let sets = store.within::<Workload>(Kind::ReplicaSet, &key.namespace).filter(|(_, set)| is_its(set));
            self.replica_sets.extend(sets.map(|(key, _)| key.as_owner()));
        }
        let mut before = std::mem::take(&mut self.stateful_sets);
        for (key, set) in store.all::<Workload>(Kind::StatefulSet).filter(|(_, it)| stateful_set_is_rolling(it)) {
            let reached = (set.status.update_revision.clone(), set.status.updated_replicas);
            let known = before.remove(key).filter(|known| known.reached == reached);
            self.stateful_sets.insert(key.clone(), known.unwrap_or(Progress { reached, since: now }));
        }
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
