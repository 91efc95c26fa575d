//! What an eviction does to a workload, and how fast its pods may be moved.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{Owner, Pod, SignedDuration, Snapshot, Timestamp};

/// A workload's rollout strategy, which a move keeps to as well.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Strategy {
    /// The Deployment, or else the pods' own controller.
    pub workload: Owner,
    pub replicas: u32,
    /// At least 1.
    pub max_unavailable: u32,
    pub min_ready: SignedDuration,
    /// How long a new pod may take to become Ready.
    pub progress_deadline: SignedDuration,
    /// A further pod may run beside the old ones.
    pub can_surge: bool,
}

/// The strategy of each direct owner of pods, in shards that snapshots share. A change copies only one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StrategyMap([Arc<FxHashMap<Owner, Strategy>>; StrategyMap::SHARDS]);

impl StrategyMap {
    const SHARDS: usize = 32;

    fn shard(owner: &Owner) -> usize {
        FxBuildHasher.hash_one(&owner.name) as usize % Self::SHARDS
    }

    pub fn get(&self, owner: &Owner) -> Option<&Strategy> {
        self.0[Self::shard(owner)].get(owner)
    }

    pub fn set(&mut self, owner: Owner, strategy: Option<Strategy>) {
        let shard = &mut self.0[Self::shard(&owner)];
        match strategy {
            _ if shard.get(&owner) == strategy.as_ref() => None,
            Some(strategy) => Arc::make_mut(shard).insert(owner, strategy),
            None => Arc::make_mut(shard).remove(&owner),
        };
    }
}

/// What the leader remembers of earlier moves of one owner's pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MoveHistory {
    /// A pod could not be replaced first, and would not be the next time either.
    pub cannot_surge: bool,
    /// A pod could not be replaced first, so its nodes are left alone until then.
    pub back_off: Option<Timestamp>,
    /// When a move last took it down.
    pub last_outage: Option<Timestamp>,
}

impl Strategy {
    /// Whether the pod's successor may be started beside it.
    pub fn lets_surge(&self, pod: &Pod, history: MoveHistory) -> bool {
        self.can_surge && !pod.cannot_surge && !history.cannot_surge
    }
}

impl MoveHistory {
    /// Consolidation takes a workload down at most this often.
    pub const BETWEEN_OUTAGES: SignedDuration = SignedDuration::from_hours(24);
}

impl Snapshot {
    pub fn strategy_of(&self, pod: &Pod) -> Option<&Strategy> {
        self.strategies.get(pod.owner.as_deref()?)
    }

    pub fn history_of(&self, pod: &Pod) -> MoveHistory {
        pod.owner.as_deref().and_then(|owner| self.move_histories.get(owner)).copied().unwrap_or_default()
    }

    /// Whether a move starts its successor before it evicts it, since it is its workload's only pod.
    pub fn is_replaced_first(&self, pod: &Pod) -> bool {
        let can_surge = |it: &Strategy| it.replicas == 1 && it.lets_surge(pod, self.history_of(pod));
        pod.is_serving() && self.strategy_of(pod).is_some_and(can_surge)
    }

    /// Whether its PDBs allow no eviction, however many pods are healthy.
    pub fn pdbs_never_allow(&self, pod: &Pod) -> bool {
        let mut pdbs = self.pdbs.iter().filter(|pdb| pdb.pods.matches(&pod.namespace, &pod.labels));
        pdbs.next().is_some_and(|pdb| pdb.never_allows) || pdbs.next().is_some()
    }

    /// Whether an eviction takes its workload down, or loses its work.
    pub fn is_harmed_by_eviction(&self, pod: &Pod) -> bool {
        let is_job = pod.owner.as_ref().is_some_and(|owner| &*owner.kind == "Job");
        let is_alone = || self.strategy_of(pod).is_some_and(|it| it.replicas == 1) && !self.is_replaced_first(pod);
        pod.is_reschedulable() && !pod.safe_to_evict && (pod.owner.is_none() || is_job || is_alone())
    }
}
