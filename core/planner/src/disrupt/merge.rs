//! Merges more nodes than a budget lets go at once.
//!
//! The first move launches the nodes of the end state at their full size, though it fills only part of them. It may
//! save nothing itself. Later moves then delete the other nodes into that room, and each of those pays.

use joiner_model::DisruptionReason::Underutilized;
use joiner_model::{ConsolidationPolicy, Disruption, Price, SignedDuration};

use super::Search;
use super::consolidate::MAX_NODES_IN_A_MOVE;
use crate::ids::HostId;
use crate::problem::axes;

/// A merge takes a while to pay for itself, so the load may change by at most this share an hour.
const STEADY: f64 = 0.01;
/// A node that a move has launched starts no merge for this long. A merge that comes to nothing is then not repeated.
const LEAST_AGE: SignedDuration = SignedDuration::from_hours(2);

impl Search<'_, '_> {
    /// Returns whether it has started a merge of `target`. A group has one at a time.
    pub(super) fn merge(&mut self, group: &[HostId], target: &[HostId], receivers: &[HostId]) -> bool {
        let problem = self.state.problem;
        if problem.snapshot.recent_trend.abs() > STEADY
            || group.iter().any(|&host| self.is_replacement(host) || self.is_gone(host))
        {
            return false;
        }
        let is_young = |host: &HostId| {
            let claim = self.node(*host).claim.as_ref();
            claim.is_some_and(|it| it.cooldown.is_some() && it.created.duration_until(problem.inputs.now) < LEAST_AGE)
        };
        let old = Vec::from_iter(target.iter().copied().filter(|host| !is_young(host)));
        let first = self.within_budgets(&old, Underutilized).0;
        // A merge is only for budgets that are smaller than one move.
        first.len() < MAX_NODES_IN_A_MOVE
            && self.start_merge(&first, target, receivers).map(|it| self.moves.push(it)).is_some()
    }

    /// `first` is the part of `target` that the budgets allow now. `None` unless it gets a node that is worth enlarging.
    pub(super) fn start_merge(
        &mut self,
        first: &[HostId],
        target: &[HostId],
        receivers: &[HostId],
    ) -> Option<Disruption> {
        let is_balanced = |&host: &HostId| {
            self.pool(host).is_none_or(|it| it.disruption.consolidation == ConsolidationPolicy::Balanced)
        };
        // Spot nodes may not be replaced, or only by many types, so later moves could be refused.
        if first.is_empty() || target.iter().any(|host| is_balanced(host) || self.is_spot(*host)) {
            return None;
        }
        let whole = self.try_move(target, receivers, 100);
        let mut wanted = self.state.planned[whole.checkpoint.planned..].to_vec();
        let saving = Some(whole.removed - whole.added).filter(|_| whole.stuck.is_empty() && whole.gain() > Price::ZERO);
        let most = whole.added;
        self.state.roll_back(whole.checkpoint);
        saving?;

        let mut trial = self.try_move_for(Some(Underutilized), first, receivers, 100);
        wanted.sort_by_key(|node| std::cmp::Reverse(node.size.price));
        for at in trial.checkpoint.planned..self.state.planned.len() {
            let own = &self.state.planned[at];
            let fitting = wanted.iter().position(|it| {
                own.cells.contains(it.size.cell)
                    && own.size.price < it.size.price
                    && axes::fits(&own.used, &it.size.room)
            });
            let larger = fitting.and_then(|fitting| self.state.enlarged(at, &wanted.remove(fitting).used));
            if larger.is_some_and(|larger| self.state.replace_planned(vec![(at, larger)])) {
                trial.final_saving = saving;
            }
        }
        trial.added = self.added(&trial.checkpoint);
        // The first move must buy nothing that the whole merge would not.
        if trial.final_saving.is_none_or(|saving| saving <= trial.for_replicas) || trial.added > most {
            self.state.roll_back(trial.checkpoint);
            return None;
        }
        self.conclude(first, trial, Underutilized).ok()
    }
}
