//! When each node's replacement must start, for all to be gone by their `expireAfter` at the pace of the budgets.

use std::cmp::Reverse;

use joiner_model::{
    Claim, DisruptionReason::Expired, Node, Pool, Schedule, SignedDuration, Snapshot, Text, Timestamp, after, before,
};
use rustc_hash::FxHashMap;

use super::budget::PoolBudget;

/// The time allowed for one replacement, from its launch to the end of the drain.
const REPLACEMENT_TIME: SignedDuration = SignedDuration::from_mins(15);
/// Bounds the search, since windows may follow each other without a gap.
const MAX_WINDOWS: usize = 32;

/// The start for each node, by name. It is never in the first half of a node's life, or a pool that cannot keep up
/// would replace nodes without end.
pub(super) fn starts(snapshot: &Snapshot, now: Timestamp) -> FxHashMap<&Text, Timestamp> {
    let mut by_pool = FxHashMap::<_, Vec<(&Node, &Claim, Timestamp)>>::default();
    for node in snapshot.nodes.iter().filter(|node| !node.leaving) {
        if let Some((claim, expires)) = node.claim.as_ref().and_then(|claim| Some((claim, claim.expires?))) {
            by_pool.entry(node.pool()).or_default().push((node, claim, expires));
        }
    }
    let mut starts = FxHashMap::default();
    for (name, mut nodes) in by_pool {
        let pool = name.and_then(|name| snapshot.pool(name));
        let pace = pool.map_or(usize::MAX, |pool| PoolBudget::new(snapshot, pool, now).pace_of_expiry() as usize);
        // Latest first. Only `pace` nodes go at once, so each must be gone before the `pace`-th after it starts.
        nodes.sort_by_key(|(node, _, expires)| Reverse((*expires, &node.name)));
        let closures = closures(pool, now);
        let mut times: Vec<Timestamp> = Vec::with_capacity(nodes.len());
        for (node, claim, expires) in nodes {
            let next = times.len().checked_sub(pace).map_or(expires, |at| times[at]);
            let halfway = before(expires, claim.created.duration_until(expires) / 2);
            let start = start_to_end_by(expires.min(next), replacement_time(claim), &closures).max(halfway);
            times.push(start);
            starts.insert(&node.name, start);
        }
    }
    starts
}

/// At most a twentieth of the node's lifetime.
pub(super) fn replacement_time(claim: &Claim) -> SignedDuration {
    claim.expires.map_or(REPLACEMENT_TIME, |expires| REPLACEMENT_TIME.min(claim.created.duration_until(expires) / 20))
}

/// The windows in which a budget of zero stops expiry. One that never opens is left out, as it is slow to search.
fn closures(pool: Option<&Pool>, now: Timestamp) -> Vec<Schedule> {
    let budgets = pool.iter().flat_map(|pool| &pool.disruption.budgets);
    let closing = budgets.filter(|budget| budget.nodes.is_zero() && budget.applies_to(Expired));
    let schedules = closing.filter_map(|budget| budget.window.as_ref()?.parse().ok());
    schedules.filter(|schedule| schedule.opening(now).until.is_some()).collect()
}

/// The latest start that is `needed` before `end`, and outside all of `closures`.
fn start_to_end_by(end: Timestamp, needed: SignedDuration, closures: &[Schedule]) -> Timestamp {
    let mut start = before(end, needed);
    for _ in 0..MAX_WINDOWS {
        // Keep clear of a window's opening too, or a search that runs a moment late would miss the start.
        let times = [start, after(start, needed / 2)];
        let opened = closures.iter().flat_map(|window| {
            times.map(|time| {
                let opening = Some(window.opening(time)).filter(|opening| opening.is_open)?;
                Some(before(opening.until?, window.duration))
            })
        });
        match opened.flatten().min() {
            Some(opened) => start = before(opened, needed),
            None => return start,
        }
    }
    before(end, needed)
}
