//! How many disruptions a pool's budgets allow, as their windows open and close.

use joiner_model::{DisruptionReason, Inputs, Pool, Snapshot, Timestamp};

/// Enough to see past a week of hourly windows.
const MAX_CHANGES: usize = 400;

/// Now and at each later change, how many nodes may be disrupted at a time. With no budget, that is `u32::MAX`.
pub(crate) fn outlook<'a>(
    snapshot: &'a Snapshot,
    inputs: &'a Inputs,
    pool: &'a Pool,
    reason: DisruptionReason,
) -> impl Iterator<Item = (Timestamp, u32)> + 'a {
    let times = std::iter::successors(Some(inputs.now), |&now| joiner_planner::budgets_change_at(pool, now));
    times.take(MAX_CHANGES).map(move |now| {
        let allowed = joiner_planner::allowed_disruptions(snapshot, &Inputs { now, ..inputs.clone() }, pool, reason);
        (now, allowed.unwrap_or(u32::MAX))
    })
}
