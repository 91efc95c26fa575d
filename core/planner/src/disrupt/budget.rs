//! How many more of a pool's nodes may be disrupted.

use joiner_model::{Budget, DisruptionReason, KeepReason, Node, Pool, STALLED_DRAIN, Snapshot, Stage, Text, Timestamp};

pub(crate) struct PoolBudget<'s> {
    pool: &'s Pool,
    active: Vec<&'s Budget>,
    bad_schedule: Option<&'s Text>,
    total: u32,
    /// Nodes that are not ready, are leaving or have been picked, for whatever reason.
    used: u32,
    /// Whether some node has been picked, or is leaving and its drain has not stalled.
    pub(super) is_removing_any: bool,
    /// When a window next opens or closes.
    pub(crate) changes_at: Option<Timestamp>,
}

impl<'s> PoolBudget<'s> {
    pub(crate) fn new(snapshot: &Snapshot, pool: &'s Pool, now: Timestamp) -> Self {
        let counts = |node: &&Node| {
            node.pool() == Some(&pool.name)
                && node.stage == Stage::Initialized
                && node.claim.as_ref().is_some_and(|claim| !claim.instance_terminating)
        };
        let nodes = || snapshot.nodes.iter().map(|node| &**node).filter(counts);
        let (total, used) = (nodes().count() as u32, nodes().filter(|node| !node.ready || node.leaving).count() as u32);
        let deleted = |node: &Node| node.claim.as_ref().and_then(|claim| claim.deleted);
        let is_removing_any =
            nodes().any(|node| node.leaving && deleted(node).is_none_or(|at| now.duration_since(at) < STALLED_DRAIN));
        let mut this =
            Self { pool, active: Vec::new(), bad_schedule: None, total, used, is_removing_any, changes_at: None };
        for budget in &pool.disruption.budgets {
            let Some(window) = &budget.window else {
                this.active.push(budget);
                continue;
            };
            match window.opening(now) {
                Err(_) => this.bad_schedule = Some(&window.schedule),
                Ok(opening) => {
                    this.active.extend(opening.is_open.then_some(budget));
                    this.changes_at = this.changes_at.into_iter().chain(opening.until).min();
                }
            }
        }
        this
    }

    pub(crate) fn allowed(&self, reason: DisruptionReason) -> Option<u32> {
        let budgets = self.active.iter().filter(|budget| budget.applies_to(reason));
        let least = budgets.map(|budget| self.nodes_of(budget)).chain(self.bad_schedule.map(|_| 0)).min();
        least.or_else(|| (reason == DisruptionReason::Expired).then(|| self.fallback_for_expiry()))
    }

    /// The fewest expiring nodes that may be replaced at a time, in any window that allows some.
    pub(super) fn pace_of_expiry(&self) -> u32 {
        let own = self.pool.disruption.budgets.iter().filter(|budget| budget.applies_to(DisruptionReason::Expired));
        let fallback = own.clone().all(|budget| budget.window.is_some()).then(|| self.fallback_for_expiry());
        own.map(|budget| self.nodes_of(budget)).chain(fallback).filter(|nodes| *nodes > 0).min().unwrap_or(u32::MAX)
    }

    /// A budget's `reasons` cannot name expiry. If no budget covers it, use the tightest other budget, or else 10%.
    fn fallback_for_expiry(&self) -> u32 {
        let named = self.pool.disruption.budgets.iter().filter(|budget| budget.reasons.is_some());
        let least = named.map(|budget| self.nodes_of(budget)).filter(|nodes| *nodes > 0).min();
        least.unwrap_or(self.total.div_ceil(10).max(1))
    }

    fn nodes_of(&self, budget: &Budget) -> u32 {
        budget.nodes.of(self.total)
    }

    /// Counts a node that a move has picked.
    pub(super) fn take(&mut self) {
        self.used += 1;
        self.is_removing_any = true;
    }

    /// Whether `more` nodes may be picked on top of those in use.
    pub(super) fn permits(&self, reason: DisruptionReason, more: u32) -> Result<(), KeepReason> {
        let pool = || self.pool.name.clone();
        match (self.bad_schedule, self.allowed(reason)) {
            (Some(schedule), _) => Err(KeepReason::BadSchedule { pool: pool(), schedule: schedule.clone() }),
            (_, Some(allowed)) if self.used.saturating_add(more) > allowed => {
                Err(KeepReason::Budget { pool: pool(), reason, allowed })
            }
            _ => Ok(()),
        }
    }
}
