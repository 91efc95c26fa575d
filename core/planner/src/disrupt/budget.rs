//! How many more of a pool's nodes may be disrupted.

use joiner_model::{Allowance, Budget, DisruptionReason, Node, Pool, Snapshot, Stage, Stay, Text, Timestamp};

use super::schedule;

pub(crate) struct PoolBudget<'s> {
    pool: &'s Pool,
    active: Vec<&'s Budget>,
    bad_schedule: Option<&'s Text>,
    total: u32,
    /// Nodes that are not ready, are leaving or have been picked, for whatever reason.
    pub(super) used: u32,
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
        let mut this = Self { pool, active: Vec::new(), bad_schedule: None, total, used, changes_at: None };
        for budget in &pool.disruption.budgets {
            let Some(window) = &budget.window else {
                this.active.push(budget);
                continue;
            };
            match schedule::opening(window, now) {
                None => this.bad_schedule = Some(&window.schedule),
                Some(opening) => {
                    this.active.extend(opening.is_open.then_some(budget));
                    this.changes_at = this.changes_at.into_iter().chain(opening.until).min();
                }
            }
        }
        this
    }

    pub(crate) fn allowed(&self, reason: DisruptionReason) -> Option<u32> {
        let applies = |budget: &&&Budget| budget.reasons.as_ref().is_none_or(|reasons| reasons.contains(&reason));
        let nodes = |budget: &&Budget| match budget.nodes {
            Allowance::Count(nodes) => nodes,
            Allowance::Percent(percent) => self.total.saturating_mul(percent).div_ceil(100),
        };
        self.active.iter().filter(applies).map(nodes).chain(self.bad_schedule.map(|_| 0)).min()
    }

    /// Whether `more` nodes may be picked on top of those in use.
    pub(super) fn permits(&self, reason: DisruptionReason, more: u32) -> Result<(), Stay> {
        let pool = || self.pool.name.clone();
        match (self.bad_schedule, self.allowed(reason)) {
            (Some(schedule), _) => Err(Stay::BadSchedule { pool: pool(), schedule: schedule.clone() }),
            (_, Some(allowed)) if self.used.saturating_add(more) > allowed => {
                Err(Stay::Budget { pool: pool(), reason, allowed })
            }
            _ => Ok(()),
        }
    }
}
