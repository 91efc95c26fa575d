//! A voluntary move, from its taints to the end of its drain.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use joiner_crds::condition::{DISRUPTION_REASON, INITIALIZED, INSTANCE_TERMINATING, LAUNCHED};
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{
    Assignment, Disruption as MovePlan, DisruptionReason, MoveStage, Owner, Price, SignedDuration, Text, Timestamp,
    Violation, keys,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::search::Urgency;
use super::validation::{RollbackCause, Wait, are_pods_read};
use super::{Disruption, Nodes, claim_name, report};
use crate::message::{Job, MoveId, PlanInput, Signal, Step};
use crate::objects::{has_taint, is_deleting, name_of};
use crate::outbox::Outbox;
use crate::view::View;

const TICK: SignedDuration = SignedDuration::from_secs(1);
const COALESCE: SignedDuration = SignedDuration::from_millis(50);
/// No search runs until a move has committed, so one whose writes fail is soon given up.
const LONGEST_TAINTING: SignedDuration = SignedDuration::from_mins(1);
/// How long replacements may take.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
const LONGEST_PATIENCE: SignedDuration = SignedDuration::from_hours(1);
const PER_NODE: SignedDuration = SignedDuration::from_millis(80);
/// If its claims are not deleted in this time, the move is validated again.
const LONGEST_DELETING: SignedDuration = SignedDuration::from_secs(10);
/// After this a drain is stuck, and no longer a reason to steer other pods.
const LONGEST_DRAIN: SignedDuration = SignedDuration::from_mins(10);
/// How long a finished move is remembered, in case a node has to be launched for its pods.
const REMEMBERED_FOR: SignedDuration = SignedDuration::from_secs(90);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    /// The taints and conditions are being written.
    Tainting,
    /// The pods are being read, to commit or roll back.
    FirstValidation,
    /// The nodes count as leaving, and the replacements are starting.
    Launching,
    LastValidation,
    Deleting,
    Draining,
    Done,
}

pub(super) struct Move {
    pub(super) plan: MovePlan,
    /// The claims of the nodes that go, and of those that replace them.
    pub(super) old: Vec<Text>,
    pub(super) new: Vec<Text>,
    /// The owners of the pods that it moves.
    owners: FxHashSet<Arc<Owner>>,
    /// The highest count of overflows in its nodes' cooldowns. Its replacements inherit it.
    overflows: u32,
    /// The replacements that have had an instance.
    launched: FxHashSet<Text>,
    pub(super) started: Timestamp,
    pub(super) phase: Phase,
    pub(super) since: Timestamp,
    /// When its pods were last read, if that was after the taints.
    pub(super) read_at: Timestamp,
    wait: Wait,
    /// It has ordered its claims deleted at least once, so a claim that is being deleted may be its doing.
    has_ordered_deletions: bool,
}

#[derive(Default)]
pub(super) struct Moves {
    pub(super) all: BTreeMap<MoveId, Move>,
    /// By claim: the move that is removing it.
    by_claim: FxHashMap<Text, MoveId>,
    last_id: MoveId,
}

impl Moves {
    pub(super) fn of_claim(&self, claim: &str) -> Option<&Move> {
        self.all.get(self.by_claim.get(claim)?)
    }

    pub(super) fn any_uncommitted(&self) -> bool {
        self.all.values().any(|it| it.phase < Phase::Launching)
    }

    /// The highest count of overflows among the consolidation moves that have lately evicted pods of these owners.
    pub(super) fn overflows_of<'a>(&self, owners: impl Iterator<Item = &'a Arc<Owner>> + Clone) -> Option<u32> {
        let evicting = |it: &&Move| it.phase >= Phase::Deleting && it.plan.reason == DisruptionReason::Underutilized;
        let culprits = self.all.values().filter(evicting).filter(|it| owners.clone().any(|o| it.owners.contains(o)));
        culprits.map(|it| it.overflows).max()
    }
}

pub(super) fn assignments(plan: &MovePlan) -> impl Iterator<Item = &Assignment> {
    let on_new = plan.replacements.iter().flat_map(|claim| &claim.pods);
    on_new.chain(plan.placements.iter().flat_map(|placement| &placement.pods))
}

impl Disruption {
    pub(super) fn start_move(&mut self, view: &View, out: &mut Outbox, nodes: &Nodes, plan: MovePlan) {
        let old: Vec<_> = plan.nodes.iter().filter_map(|node| claim_name(nodes, node).cloned()).collect();
        let started = Move {
            owners: assignments(&plan).filter_map(|assignment| assignment.pod.owner.clone()).collect(),
            overflows: old.iter().map(|claim| self.cooldowns.overflows(view, claim)).max().unwrap_or(0),
            plan,
            old,
            new: Vec::new(),
            launched: FxHashSet::default(),
            started: view.now,
            phase: Phase::Tainting,
            since: view.now,
            read_at: Timestamp::UNIX_EPOCH,
            wait: Wait::default(),
            has_ordered_deletions: false,
        };
        wake_nodes_and_claims(view, out, &started.old);
        let moves = &mut self.moves;
        moves.last_id += 1;
        moves.by_claim.extend(started.old.iter().map(|claim| (claim.clone(), moves.last_id)));
        moves.all.insert(moves.last_id, started);
        self.wake_moves(view, out);
    }

    /// Something that a move may be waiting for has happened.
    pub(super) fn wake_moves(&self, view: &View, out: &mut Outbox) {
        if !self.moves.by_claim.is_empty() {
            out.wake_at(Job::Moves, view.now + COALESCE);
        }
    }

    pub(crate) fn advance_moves(&mut self, view: &View, out: &mut Outbox) -> Step {
        let input = view.plan_input();
        if input.is_none() && self.moves.all.values().any(|it| self.is_validation_due(view, it)) {
            return Step::NeedsSnapshot;
        }
        // They are taken out of `self`, so that each can be changed beside the rest of it.
        let (mut all, mut committed) = (std::mem::take(&mut self.moves.all), Vec::new());
        all.retain(|id, it| {
            let before = it.phase;
            // A panic must not lose the other moves.
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                let phase = self.next_phase(view, out, it, input.as_ref())?;
                if phase != it.phase {
                    self.enter(view, out, *id, it, phase);
                }
                Ok(())
            }));
            if let Err(cause) = outcome.unwrap_or(Err(RollbackCause::Panicked)) {
                return self.roll_back(view, out, *id, it, &cause);
            }
            if before < Phase::Launching && it.phase == Phase::Launching {
                committed.push((*id, it.plan.clone()));
            }
            it.phase != Phase::Done || view.now < it.since + REMEMBERED_FOR
        });
        self.moves.all = all;
        if !committed.is_empty() {
            out.signal(Signal::MovesCommitted(view.last_snapshot.clone(), committed));
        }
        if self.moves.all.is_empty() { Step::Idle } else { Step::At(view.now + TICK) }
    }

    fn next_phase(
        &self,
        view: &View,
        out: &mut Outbox,
        it: &mut Move,
        input: Option<&PlanInput>,
    ) -> Result<Phase, RollbackCause> {
        let (now, remaining) = (view.now, remaining(view, it));
        // Requests queue, so the time allowed depends on how many nodes are being moved.
        let queueing = PER_NODE * i32::try_from(self.moves.by_claim.len()).unwrap_or(i32::MAX);
        match it.phase {
            Phase::Tainting | Phase::FirstValidation => {
                let is_tainted = |claim: &&Arc<NodeClaim>| {
                    claim.is_true(DISRUPTION_REASON)
                        && view.index.node_of(claim).is_some_and(|node| has_taint(node, keys::DISRUPTED_TAINT))
                };
                if remaining.len() < it.old.len() {
                    Err(RollbackCause::NodeDeleted)
                } else if it.started + LONGEST_TAINTING + queueing <= now {
                    Err(RollbackCause::Unwritable)
                } else if !remaining.iter().all(is_tainted) {
                    Ok(Phase::Tainting)
                } else if let Some(input) = input.filter(|_| view.may_plan() && are_pods_read(it, now)) {
                    // Nothing has been launched yet, so even a PodDisruptionBudget that may recover is not waited for.
                    let verdict = joiner_planner::validate(&input.snapshot, &input.inputs, &it.plan, MoveStage::Commit);
                    verdict.map(|()| Phase::Launching).map_err(RollbackCause::Invalid)
                } else {
                    Ok(Phase::FirstValidation)
                }
            }
            Phase::Launching | Phase::LastValidation | Phase::Deleting if remaining.is_empty() => Ok(Phase::Draining),
            Phase::Launching | Phase::LastValidation => {
                let launched = it.new.iter().filter(|new| view.index.claim(new).is_some_and(|it| it.is_true(LAUNCHED)));
                it.launched.extend(launched.cloned());
                if let Some(lost) = it.new.iter().find(|new| is_lost(view, new)) {
                    return Err(RollbackCause::LostReplacement {
                        claim: lost.clone(),
                        launched: it.launched.contains(lost),
                    });
                }
                if it.started + queueing.clamp(PATIENCE, LONGEST_PATIENCE) <= now {
                    return Err(RollbackCause::TimedOut(std::mem::take(&mut it.wait)));
                }
                report::waiting(view, out, it);
                let Some(input) = input.filter(|_| self.is_validation_due(view, it)) else { return Ok(it.phase) };
                let wait = self.validate_before_deletion(view, out, it, input)?;
                let phase = match wait {
                    Some(_) => Phase::Launching,
                    None if are_pods_read(it, now) => Phase::Deleting,
                    None => Phase::LastValidation,
                };
                it.wait = wait.unwrap_or_default();
                Ok(phase)
            }
            Phase::Deleting => {
                Ok(if it.since + LONGEST_DELETING + queueing <= now { Phase::Launching } else { Phase::Deleting })
            }
            Phase::Draining => {
                let is_gone = |name: &Text| view.index.claim(name).is_none_or(|it| it.is_true(INSTANCE_TERMINATING));
                Ok(if it.old.iter().all(is_gone) || it.since + LONGEST_DRAIN <= now {
                    Phase::Done
                } else {
                    Phase::Draining
                })
            }
            Phase::Done => Ok(Phase::Done),
        }
    }

    fn enter(&mut self, view: &View, out: &mut Outbox, id: MoveId, it: &mut Move, phase: Phase) {
        tracing::debug!(id, from = ?it.phase, to = ?phase, "a move advanced");
        if it.phase == Phase::Deleting {
            self.withdraw_removals(&it.old);
        }
        match phase {
            Phase::FirstValidation | Phase::LastValidation => out.restart(Job::ReadMovePods(id)),
            Phase::Launching if it.phase < phase => {
                it.old.iter().for_each(|claim| out.signal(Signal::Leaving { claim: claim.clone(), is_leaving: true }));
                out.wake(Job::NextToGo);
            }
            Phase::Deleting => {
                it.has_ordered_deletions = true;
                it.old.iter().for_each(|claim| self.order_removal(view, out, claim, it.plan.reason));
            }
            Phase::Done => {
                report::done(it);
                self.release(view, out, &it.old);
                self.trigger_search(view, out, Urgency::Prompt);
            }
            Phase::Tainting => it.read_at = Timestamp::UNIX_EPOCH,
            Phase::Launching | Phase::Draining => {}
        }
        (it.phase, it.since) = (phase, view.now);
        self.wake_moves(view, out);
    }

    /// `claims` have been requested for a move that has just committed.
    pub(crate) fn note_replacements(&mut self, view: &View, out: &mut Outbox, id: MoveId, claims: Vec<Text>) {
        let Some(it) = self.moves.all.get_mut(&id) else { return };
        claims.iter().for_each(|claim| self.cooldowns.start_for_replacement(view, out, claim, it.overflows));
        it.new = claims;
        report::committed(view, out, it);
    }

    fn withdraw_removals(&mut self, claims: &[Text]) {
        for claim in claims {
            if self.removals.get(claim).is_some_and(|reason| reason.is_voluntary()) {
                self.removals.remove(claim);
            }
        }
    }

    /// Takes these claims out of their move. Their taints go, and steering drops the nominations of the pods that stay.
    fn release(&mut self, view: &View, out: &mut Outbox, claims: &[Text]) {
        self.withdraw_removals(claims);
        for claim in claims {
            self.moves.by_claim.remove(claim);
            out.signal(Signal::Leaving { claim: claim.clone(), is_leaving: false });
        }
        wake_nodes_and_claims(view, out, claims);
        out.wake(Job::NextToGo);
        out.wake(Job::ReviewNominations);
    }

    /// Only nodes that it has not deleted are rolled back. Returns whether the move goes on, to drain the others.
    ///
    /// The replacements that did come are left to the next plan, which uses them or finds them empty.
    fn roll_back(&mut self, view: &View, out: &mut Outbox, id: MoveId, it: &mut Move, cause: &RollbackCause) -> bool {
        let kept: Vec<Text> = match it.has_ordered_deletions {
            true => remaining(view, it).into_iter().map(|claim| name_of(&**claim).into()).collect(),
            false => it.old.clone(),
        };
        let is_kept = |node: &Text| {
            let claim = view.claim_of_node(node);
            claim.is_some_and(|claim| kept.iter().any(|name| **name == *name_of(&**claim)))
        };
        let nodes = it.plan.nodes.extract_if(.., |node| !it.has_ordered_deletions || is_kept(node)).collect();
        report::rolled_back(view, out, &MovePlan { nodes, ..it.plan.clone() }, cause);
        self.release(view, out, &kept);
        // A blocker that is found before anything was launched needs no cooldown: it keeps the node out of the next plan.
        if !matches!(cause, RollbackCause::Invalid(Violation::Blocked(..))) || it.phase >= Phase::Launching {
            kept.iter().for_each(|claim| self.cooldowns.start_for_failure(view, out, claim, cause.may_retry()));
        }
        self.trigger_search(view, out, Urgency::Prompt);
        self.trigger_forced(out);

        it.old.retain(|claim| !kept.contains(claim));
        let goes_on = !it.old.is_empty() && it.phase < Phase::Draining;
        if goes_on {
            // Part of a move saves nothing that can be counted on.
            it.plan.saving = Price::ZERO;
            self.enter(view, out, id, it, Phase::Draining);
        } else {
            self.release(view, out, &it.old);
        }
        goes_on
    }
}

fn wake_nodes_and_claims(view: &View, out: &mut Outbox, claims: &[Text]) {
    for name in claims {
        if let Some(node) = view.node_of_claim(name) {
            out.restart(Job::Node(node.name.clone()));
        }
        out.restart(Job::Claim(name.clone()));
    }
}

/// The move's claims that have not been deleted, by us or by anyone.
pub(super) fn remaining<'s>(view: &'s View, it: &Move) -> Vec<&'s Arc<NodeClaim>> {
    it.old.iter().filter_map(|name| view.index.claim(name)).filter(|claim| !is_deleting(&***claim)).collect()
}

pub(super) fn is_lost(view: &View, name: &str) -> bool {
    view.claim(name).is_none_or(|claim| is_deleting(&**claim))
}

pub(super) fn is_up(view: &View, claim: &str) -> bool {
    let is_ready = |claim| view.index.node_of(claim).is_some_and(|node| node.is_ready());
    view.index.claim(claim).is_some_and(|claim| claim.is_true(INITIALIZED) && is_ready(claim))
}
