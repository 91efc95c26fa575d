//! Deletions that nothing may delay. They have a job of their own, so they never wait for a search.

use joiner_model::{DisruptionReason, SignedDuration, Text, Timestamp};
use rustc_hash::FxHashMap;

use super::{Disruption, by_name, claim_name, report};
use crate::message::{Command, Job, Solved, Step};
use crate::objects::is_deleting;
use crate::outbox::Outbox;
use crate::view::View;

const SPACING: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(5);

#[derive(Default)]
pub(super) struct Forced {
    last: Timestamp,
    due: Timestamp,
    /// Set until the planner answers. If the job runs while it is set, the planner has failed, and is asked again.
    is_unanswered: bool,
}

impl Disruption {
    pub(super) fn trigger_forced(&mut self, out: &mut Outbox) {
        let forced = &mut self.forced;
        forced.due = forced.due.min(forced.last + SPACING);
        out.wake_at(Job::ForcedRemovals, forced.due);
    }

    pub(crate) fn plan_forced_removals(&mut self, view: &View) -> Step {
        if view.now < self.forced.due && !self.forced.is_unanswered {
            return Step::At(self.forced.due);
        }
        let Some(input) = view.plan_input() else { return Step::NeedsSnapshot };
        self.forced = Forced { last: view.now, due: view.now + LONGEST_WAIT, is_unanswered: true };
        Command::PlanForcedRemovals(input).into()
    }

    pub(crate) fn order_forced_removals(&mut self, view: &View, out: &mut Outbox, Solved { input, plan, .. }: &Solved) {
        let nodes = by_name(&input.snapshot);
        let mut to_remove = FxHashMap::default();
        for disruption in &plan.disruptions {
            to_remove.extend(
                disruption.nodes.iter().filter_map(|node| Some((claim_name(&nodes, node)?, disruption.reason))),
            );
        }
        // While its deletion was failing, a node may have recovered. One that is deleted may still need its deadline.
        let is_deleted = |claim: &Text| view.index.claim(claim).is_some_and(|claim| is_deleting(&**claim));
        to_remove.retain(|claim, reason| *reason == DisruptionReason::Unhealthy || !is_deleted(claim));
        self.removals.retain(|claim, why| why.is_voluntary() || to_remove.contains_key(claim) || is_deleted(claim));
        to_remove.into_iter().for_each(|(claim, reason)| self.order_removal(view, out, claim, reason));
        report::blocked_repairs(view, out, &plan.kept);
        let (forced, review_at) = (&mut self.forced, plan.review_at.unwrap_or(Timestamp::MAX));
        (forced.due, forced.is_unanswered) = (forced.due.min(review_at.max(forced.last + SPACING)), false);
    }
}
