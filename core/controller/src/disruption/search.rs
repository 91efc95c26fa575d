//! When to look for voluntary moves, and the wait and second opinion that each gets.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use joiner_model::{Disruption, Plan, SignedDuration, Snapshot, Stay, Timestamp};

use super::moves::{self, Basis};
use super::{Key, by_name, report};
use crate::metrics::karpenter::SOLVE_TIME;
use crate::queue::{Step, off_thread};
use crate::state::State;

/// Changes come in bursts.
const DEBOUNCE: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_REST: SignedDuration = SignedDuration::from_mins(5);
/// A dip in load that is shorter than this moves nothing.
const VALIDATION_WAIT: SignedDuration = SignedDuration::from_secs(15);
const POLL: SignedDuration = SignedDuration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    /// Pods, nodes and claims, which in a large cluster change all the time.
    Routine,
    /// A user's edit, or the end of a move.
    Prompt,
}

#[derive(Default)]
pub(super) struct Search {
    /// When the first change since the last search came, and the most urgent of them.
    changed: Option<(Timestamp, Urgency)>,
    ended: Timestamp,
    took: SignedDuration,
    review_at: Timestamp,
    /// Moves that wait for their validation, and when it is due. A search would find them again, so there is none.
    proposals: Vec<(Timestamp, Disruption)>,
}

impl Search {
    pub(super) fn proposals(&self) -> impl Iterator<Item = &Disruption> {
        self.proposals.iter().map(|(_, proposal)| proposal)
    }

    /// However busy the cluster, searches take a bounded share of one core.
    fn due(&self) -> Timestamp {
        let earliest = |urgency| match urgency {
            Urgency::Prompt => self.ended + DEBOUNCE.max(self.took * 2),
            Urgency::Routine => self.ended + SignedDuration::from_secs(10).max(self.took * 4),
        };
        let review = self.review_at.max(earliest(Urgency::Prompt));
        let search = self.changed.map_or(review, |(at, urgency)| review.min((at + DEBOUNCE).max(earliest(urgency))));
        self.proposals.iter().map(|(due, _)| *due).min().unwrap_or(search)
    }
}

pub(super) fn trigger(state: &mut State, urgency: Urgency) {
    let search = &mut state.disruption.search;
    if search.changed.is_none_or(|(_, known)| known < urgency) {
        search.changed = Some((state.now, urgency));
        state.queue.wake(Key::Search.into());
    }
}

pub(super) fn reconcile(state: &mut State) -> Step {
    let due = state.disruption.search.due();
    if state.now < due {
        return Step::At(due);
    }
    // Until a move has committed, snapshots show neither that it uses budget nor where its pods go.
    if !state.is_settled() || !state.provisioning.has_planned() || state.disruption.moves.any_uncommitted() {
        return Step::At(state.now + POLL);
    }
    if state.disruption.search.proposals.is_empty() { search(state) } else { validate(state) }
}

fn search(state: &mut State) -> Step {
    let is_idle = state.disruption.search.changed.take().is_none();
    let (link, (snapshot, inputs)) = (state.link.clone(), state.snapshot());
    Step::run(async move {
        let solve = off_thread(move || {
            let started = Instant::now();
            let plan = joiner_planner::plan(&snapshot, &inputs);
            (started.elapsed(), report::Gauges::new(&snapshot, &inputs, &plan), plan)
        });
        // Should the planner fail, the search is still owed.
        let outcome = solve.await;
        link.ask(move |state| {
            let (took, gauges, plan) = outcome.inspect_err(|_| trigger(state, Urgency::Routine))?;
            SOLVE_TIME.observe(&[("controller", "disruption")], took.as_secs_f64());
            report::searched(state, gauges, &plan, took.as_secs_f64(), is_idle);
            propose(state, plan, took.try_into().unwrap_or_default());
            Ok(())
        })
        .await
    })
}

fn propose(state: &mut State, plan: Plan, took: SignedDuration) {
    let (search, now) = (&mut state.disruption.search, state.now);
    (search.ended, search.took) = (now, took);
    search.review_at = plan.review_at.unwrap_or(Timestamp::MAX).min(now + LONGEST_REST);
    for proposal in plan.disruptions.into_iter().filter(|it| it.reason.is_voluntary()) {
        let wait = if report::is_consolidation(proposal.reason) { VALIDATION_WAIT } else { SignedDuration::ZERO };
        report::proposed(state, &proposal);
        state.disruption.search.proposals.push((now + wait, proposal));
    }
    state.queue.wake(Key::NextToGo.into());
}

/// Drift and expiry do not wait, but they too are planned again: the search's snapshot may be seconds old.
fn validate(state: &mut State) -> Step {
    let (proposals, now) = (&state.disruption.search.proposals, state.now);
    let due: Arc<[_]> = proposals.iter().filter(|(at, _)| *at <= now).map(|(_, it)| it.clone()).collect();
    let (link, (snapshot, inputs)) = (state.link.clone(), state.snapshot());
    let basis = Arc::new(Basis::of(state));
    Step::run(async move {
        let (seen, asked) = (snapshot.clone(), due.clone());
        let verdicts = off_thread(move || joiner_planner::revalidate(&seen, &inputs, &asked)).await;
        link.ask(move |state| {
            state.disruption.search.proposals.retain(|(at, _)| now < *at);
            trigger(state, Urgency::Routine);
            state.queue.wake(Key::NextToGo.into());
            let verdicts = verdicts?;
            if state.may_act() {
                start(state, &snapshot, &basis, due.iter().zip(verdicts));
            }
            Ok(())
        })
        .await
    })
}

fn start<'a>(
    state: &mut State,
    snapshot: &Snapshot,
    basis: &Arc<Basis>,
    verdicts: impl Iterator<Item = (&'a Disruption, Result<Disruption, Stay>)>,
) {
    let nodes = by_name(snapshot);
    for (proposal, verdict) in verdicts {
        match verdict {
            Ok(plan) => {
                // Emptiness goes on with those of its nodes that are still empty.
                let kept: HashSet<_> = plan.nodes.iter().collect();
                let dropped: Vec<_> = proposal.nodes.iter().filter(|node| !kept.contains(node)).cloned().collect();
                if !dropped.is_empty() {
                    report::rejected(state, &Disruption { nodes: dropped, ..proposal.clone() }, &Stay::Changed);
                }
                moves::start(state, &nodes, basis, plan);
            }
            Err(stay) => report::rejected(state, proposal, &stay),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_follows_a_change_or_a_review_and_never_its_own_heels() {
        let second = |n| Timestamp::from_second(n).unwrap();
        let due = |changed: Option<(i64, Urgency)>, took, review_at| {
            let (changed, took) = (changed.map(|(at, it)| (second(at), it)), SignedDuration::from_secs(took));
            Search { changed, ended: second(100), took, review_at: second(review_at), proposals: Vec::new() }
                .due()
                .as_second()
        };
        assert_eq!(due(None, 0, 400), 400);
        assert_eq!(due(None, 0, 50), 101);
        assert_eq!(due(Some((102, Urgency::Routine)), 0, 400), 110);
        assert_eq!(due(Some((102, Urgency::Prompt)), 0, 400), 103);
        assert_eq!(due(Some((200, Urgency::Routine)), 0, 400), 201);
        assert_eq!(due(Some((100, Urgency::Routine)), 5, 400), 120);
    }
}
