//! Deletions that nothing may delay. They have a job of their own, so they never wait for a search.

use std::collections::HashMap;

use joiner_model::{DisruptionReason, Plan, SignedDuration, Snapshot, Text, Timestamp};

use super::{Key, by_name, claim_name, removal, report};
use crate::objects::is_deleting;
use crate::queue::{Step, off_thread};
use crate::state::State;

const SPACING: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_REST: SignedDuration = SignedDuration::from_mins(5);

#[derive(Default)]
pub(super) struct Forced {
    last: Timestamp,
    due: Timestamp,
    /// The last plan has not come back, so it has failed if the job runs again.
    is_owed: bool,
}

pub(super) fn trigger(state: &mut State) {
    let forced = &mut state.disruption.forced;
    forced.due = forced.due.min(forced.last + SPACING);
    state.queue.wake_at(Key::Forced.into(), forced.due);
}

pub(super) fn reconcile(state: &mut State) -> Step {
    if state.now < state.disruption.forced.due && !state.disruption.forced.is_owed {
        return Step::At(state.disruption.forced.due);
    }
    state.disruption.forced = Forced { last: state.now, due: state.now + LONGEST_REST, is_owed: true };
    let (link, (snapshot, inputs)) = (state.link.clone(), state.snapshot());
    Step::run(async move {
        let (plan, snapshot) = off_thread(move || (joiner_planner::forced(&snapshot, &inputs), snapshot)).await?;
        link.tell(move |state| apply(state, &snapshot, &plan)).await;
        Ok(())
    })
}

fn apply(state: &mut State, snapshot: &Snapshot, plan: &Plan) {
    let nodes = by_name(snapshot);
    let mut doomed = HashMap::new();
    for disruption in &plan.disruptions {
        doomed.extend(disruption.nodes.iter().filter_map(|node| Some((claim_name(&nodes, node)?, disruption.reason))));
    }
    // While its deletion was failing, a node may have recovered. One that is deleted may still need its deadline.
    let is_deleted = |claim: &Text| state.index.claim(claim).is_some_and(|claim| is_deleting(&**claim));
    doomed.retain(|claim, reason| *reason == DisruptionReason::Unhealthy || !is_deleted(claim));
    state
        .disruption
        .removals
        .retain(|claim, why| why.is_voluntary() || doomed.contains_key(claim) || is_deleted(claim));
    doomed.into_iter().for_each(|(claim, reason)| removal::order(state, claim, reason));
    report::blocked_repairs(state, &plan.kept);
    let (forced, review_at) = (&mut state.disruption.forced, plan.review_at.unwrap_or(Timestamp::MAX));
    (forced.due, forced.is_owed) = (forced.due.min(review_at.max(forced.last + SPACING)), false);
}
