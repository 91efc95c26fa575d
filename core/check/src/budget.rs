//! Disruption budgets.

use joiner_model::{Allowance, Budget, DisruptionReason, Node, Plan, Pool, Snapshot, Stage, Timestamp};

use crate::Fault;
use crate::fault::fault;
use crate::schedule::is_open;

/// How many more of the pool's nodes may be disrupted for the reason; `None` when there is no bound.
pub(crate) fn room(snapshot: &Snapshot, pool: &Pool, reason: DisruptionReason, now: Timestamp) -> Option<u32> {
    let counts = |node: &Node| {
        node.pool() == Some(&pool.name)
            && node.stage == Stage::Initialized
            && node.claim.as_ref().is_some_and(|claim| !claim.instance_terminating)
    };
    let nodes: Vec<_> = snapshot.nodes.iter().filter(|node| counts(node)).collect();
    let used = nodes.iter().filter(|node| node.leaving || !node.ready).count() as u32;
    let size = |budget: &Budget| match budget.nodes {
        Allowance::Count(count) => count,
        Allowance::Percent(percent) => (percent * nodes.len() as u32).div_ceil(100),
    };
    let budgets = || pool.disruption.budgets.iter();
    let allowances = budgets().filter_map(|budget| {
        let Some(open) = budget.window.as_ref().map_or(Some(true), |window| is_open(window, now)) else {
            return Some(0);
        };
        (open && budget.reasons.as_ref().is_none_or(|reasons| reasons.contains(&reason))).then(|| size(budget))
    });
    let for_other_reasons = budgets().filter(|budget| budget.reasons.is_some()).map(size).filter(|it| *it > 0).min();
    let for_expiry = for_other_reasons.unwrap_or((nodes.len() as u32).div_ceil(10).max(1));
    Some(allowances.min().or((reason == DisruptionReason::Expired).then_some(for_expiry))?.saturating_sub(used))
}

/// Moves start in order, and each uses up budget for every reason. One overdue node may go without.
pub(crate) fn audit(snapshot: &Snapshot, plan: &Plan, now: Timestamp) -> Vec<Fault> {
    let mut faults = Vec::new();
    for pool in &snapshot.pools {
        let mut started = 0;
        for disruption in plan.disruptions.iter().filter(|disruption| disruption.reason.is_voluntary()) {
            let in_move = |node: &Node| node.pool() == Some(&pool.name) && disruption.nodes.contains(&node.name);
            let taken = snapshot.nodes.iter().filter(|node| in_move(node)).count() as u32;
            started += taken;
            let is_overdue = |node: &Node| in_move(node) && node.is_overdue(now);
            if disruption.reason == DisruptionReason::Expired
                && started <= 1
                && snapshot.nodes.iter().any(|node| is_overdue(node))
            {
                continue;
            }
            if let Some(room) = room(snapshot, pool, disruption.reason, now).filter(|room| taken > 0 && started > *room)
            {
                let (pool, reason) = (&pool.name, disruption.reason);
                faults.push(fault!(Budget, "{started} nodes of pool {pool} go; its {reason:?} budget leaves {room}"));
            }
        }
    }
    faults
}
