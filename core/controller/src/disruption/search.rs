//! When to search for voluntary moves. Each proposed move waits, and starts only if planning it again still gives it.

use joiner_model::{
    Disruption as MovePlan, DisruptionReason, KeepReason, Kept, SignedDuration, Snapshot, Text, Timestamp,
};
use rustc_hash::FxHashSet;

use super::{Disruption, Nodes, by_name, report};
use crate::message::{Command, Job, PlanInput, Solved, Step};
use crate::outbox::Outbox;
use crate::view::View;

/// Changes come in bursts.
const DEBOUNCE: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(5);
/// A dip in load that is shorter than this moves nothing.
const CONSOLIDATION_WAIT: SignedDuration = SignedDuration::from_secs(15);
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
    /// Moves that wait to be planned again, and when that is due. No search runs meanwhile: it would find them again.
    proposals: Vec<(Timestamp, MovePlan)>,
    /// The nodes that a user's protection kept in the last search. It may have been lifted only for a moment.
    protected: FxHashSet<Text>,
    /// When the planner was started, until its answer comes. If the job runs meanwhile, the planner has failed.
    running_since: Option<Timestamp>,
}

impl Search {
    pub(super) fn proposals(&self) -> impl Iterator<Item = &MovePlan> {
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

impl Disruption {
    pub(super) fn trigger_search(&mut self, view: &View, out: &mut Outbox, urgency: Urgency) {
        let search = &mut self.search;
        if search.changed.is_none_or(|(_, known)| known < urgency) {
            search.changed = Some((view.now, urgency));
            out.wake(Job::SearchForMoves);
        }
    }

    pub(crate) fn search(&mut self, view: &View, out: &mut Outbox) -> Step {
        self.end_planning(view, out);
        let due = self.search.due();
        if view.now < due {
            return Step::At(due);
        }
        // Until a move has committed, snapshots show neither that it uses budget nor where its pods go.
        if !view.may_plan() || !view.has_planned || self.moves.any_uncommitted() {
            return Step::At(view.now + POLL);
        }
        let Some(input) = view.plan_input() else { return Step::NeedsSnapshot };
        self.search.running_since = Some(view.now);
        if self.search.proposals.is_empty() {
            self.keep_reasons.cluster_has_changed = self.search.changed.take().is_some();
            return Command::SearchForMoves(input).into();
        }
        // Drift and expiry do not wait, but they too are planned again: the search's snapshot may be seconds old.
        let due = self.search.proposals.iter().filter(|(at, _)| *at <= view.now);
        Command::Replan(input, due.map(|(_, proposal)| proposal.clone()).collect()).into()
    }

    /// Drops the proposals that the planner was given, and asks for another search.
    fn end_planning(&mut self, view: &View, out: &mut Outbox) {
        if let Some(started) = self.search.running_since.take() {
            self.search.proposals.retain(|(at, _)| started < *at);
            self.trigger_search(view, out, Urgency::Routine);
            out.wake(Job::NextToGo);
        }
    }

    pub(crate) fn propose(
        &mut self,
        view: &View,
        out: &mut Outbox,
        solved: Solved,
        allowed: Vec<(Text, DisruptionReason, Option<u32>)>,
    ) {
        report::searched(&solved);
        let (Solved { input, plan, took }, search, now) = (solved, &mut self.search, view.now);
        self.keep_reasons.update(view, out, &plan, allowed);
        (search.running_since, search.ended, search.took) = (None, now, took.try_into().unwrap_or_default());
        search.review_at = plan.review_at.unwrap_or(Timestamp::MAX).min(now + LONGEST_WAIT);
        let protected = protected_nodes(&input.snapshot, &plan.kept);
        let (nodes, was_protected) = (by_name(&input.snapshot), std::mem::replace(&mut search.protected, protected));
        for proposal in plan.disruptions.into_iter().filter(|it| it.reason.is_voluntary()) {
            let wait = match proposal.reason.is_consolidation() {
                true if proposal.nodes.iter().any(|node| was_protected.contains(node)) => CONSOLIDATION_WAIT,
                true => wait_beyond_consolidate_after(&input.snapshot, &nodes, &proposal),
                false => SignedDuration::ZERO,
            };
            report::proposed(view, out, &proposal);
            search.proposals.push((now + wait, proposal));
        }
        out.wake(Job::NextToGo);
    }

    pub(crate) fn start_moves(
        &mut self,
        view: &View,
        out: &mut Outbox,
        input: &PlanInput,
        verdicts: Vec<(MovePlan, Result<MovePlan, KeepReason>)>,
    ) {
        self.end_planning(view, out);
        let nodes = by_name(&input.snapshot);
        for (mut proposal, verdict) in verdicts.into_iter().filter(|_| view.may_act()) {
            match verdict {
                Ok(plan) => {
                    // A move of empty nodes goes on with those that are still empty.
                    let kept: FxHashSet<_> = plan.nodes.iter().collect();
                    proposal.nodes.retain(|node| !kept.contains(node));
                    if !proposal.nodes.is_empty() {
                        report::rejected(view, out, &proposal, &KeepReason::Changed);
                    }
                    self.start_move(view, out, &nodes, plan);
                }
                Err(why) => report::rejected(view, out, &proposal, &why),
            }
        }
    }
}

/// A PodDisruptionBudget that is merely spent protects nothing.
fn protected_nodes(snapshot: &Snapshot, kept: &[Kept]) -> FxHashSet<Text> {
    let strict = snapshot.pdbs.iter().filter(|pdb| pdb.never_allows);
    let strict = FxHashSet::from_iter(strict.map(|pdb| format!("{}/{}", pdb.namespace, pdb.name)));
    let is_protected = |kept: &&Kept| match &kept.reason {
        KeepReason::Pdb { pdb, .. } => strict.contains(&**pdb),
        why => matches!(why, KeepReason::NodeDoNotDisrupt { .. } | KeepReason::PodDoNotDisrupt { .. }),
    };
    kept.iter().filter(is_protected).map(|kept| kept.node.clone()).collect()
}

/// `consolidateAfter` has ruled out a dip of its own length. A receiver that has not waited for it is a replacement, or
/// has room from a fall that has lasted for minutes.
fn wait_beyond_consolidate_after(snapshot: &Snapshot, nodes: &Nodes, plan: &MovePlan) -> SignedDuration {
    let settled = |name| snapshot.pool(nodes.get(name)?.pool()?)?.disruption.consolidate_after;
    let involved = plan.nodes.iter().chain(plan.placements.iter().map(|placement| &placement.node));
    CONSOLIDATION_WAIT - involved.map(settled).min().flatten().unwrap_or_default().min(CONSOLIDATION_WAIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_follows_a_change_or_a_review_but_not_right_after_the_last() {
        let second = |n| Timestamp::from_second(n).unwrap();
        let due = |changed: Option<(i64, Urgency)>, took, review_at| {
            let (changed, took) = (changed.map(|(at, it)| (second(at), it)), SignedDuration::from_secs(took));
            Search { changed, ended: second(100), took, review_at: second(review_at), ..Search::default() }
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
