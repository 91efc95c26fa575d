//! A voluntary move, from its taints to the end of its drain.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use joiner_crds::condition::{DISRUPTION_REASON, INITIALIZED, INSTANCE_TERMINATING, LAUNCHED};
use joiner_crds::{Conditioned, NodeClaim, NodePool};
use joiner_model::{Assignment, Disruption, DisruptionReason, Owner, Price, SignedDuration, Text, Timestamp, keys};

use super::looks::{self, Trouble, View, Wait};
use super::search::{self, Urgency};
use super::{Key, Nodes, claim_name, pause, removal, report};
use crate::objects::{has_taint, is_deleting, name_of};
use crate::queue::{self, Step};
use crate::state::State;
use crate::{provisioning, steering};

const TICK: SignedDuration = SignedDuration::from_secs(1);
const COALESCE: SignedDuration = SignedDuration::from_millis(50);
/// No search runs until a move has committed, so one whose writes fail is soon given up.
const LONGEST_MARKING: SignedDuration = SignedDuration::from_mins(1);
/// How long replacements may take.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
const LONGEST_PATIENCE: SignedDuration = SignedDuration::from_hours(1);
const PER_NODE: SignedDuration = SignedDuration::from_millis(80);
/// How long a look at the nodes allows their deletion.
const LONGEST_DELETING: SignedDuration = SignedDuration::from_secs(10);
/// After this a drain is stuck, and no longer a reason to steer other pods.
const LONGEST_DRAIN: SignedDuration = SignedDuration::from_mins(10);
/// How long after a move its pods may still turn out to have no place.
const AFTERMATH: SignedDuration = SignedDuration::from_secs(90);

pub(super) type Id = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    /// The taints and conditions are being written.
    Marking,
    /// The pods are being read, to commit or roll back.
    FirstLook,
    /// The nodes count as leaving, and the replacements are starting.
    Launching,
    LastLook,
    Deleting,
    Draining,
    Done,
}

pub(super) struct Move {
    pub(super) plan: Disruption,
    pub(super) basis: Arc<Basis>,
    /// The claims of the nodes that go, and of those that replace them.
    pub(super) old: Vec<Text>,
    pub(super) new: Vec<Text>,
    /// The claims of the other nodes that take its pods.
    pub(super) receivers: Vec<Text>,
    /// The uids of the pods that were on its nodes when it was planned.
    pub(super) known: HashSet<Text>,
    owners: HashSet<Arc<Owner>>,
    overflows: u32,
    /// The replacements that have had a machine.
    launched: HashSet<Text>,
    pub(super) started: Timestamp,
    pub(super) phase: Phase,
    pub(super) since: Timestamp,
    /// When its pods were last read, if that was after the taints.
    pub(super) read_at: Timestamp,
    /// What the last look found that it has to wait for.
    wait: Option<Wait>,
    /// It has ordered its claims deleted at least once, so a claim that is being deleted may be its doing.
    has_ordered_deletions: bool,
}

/// What a plan assumed that its snapshot does not show.
pub(super) struct Basis {
    pub(super) pools: HashMap<String, Arc<NodePool>>,
    pub(super) epoch: u64,
}

impl Basis {
    pub(super) fn of(state: &State) -> Self {
        let pools = state.index.pools().map(|pool| (name_of(&**pool).to_owned(), pool.clone())).collect();
        Self { pools, epoch: state.provisioning.epoch() }
    }
}

#[derive(Default)]
pub(super) struct Moves {
    pub(super) all: BTreeMap<Id, Move>,
    /// The claims that a move is removing.
    by_claim: HashMap<Text, Id>,
    last_id: Id,
}

impl Moves {
    pub(super) fn of_claim(&self, claim: &str) -> Option<&Move> {
        self.all.get(self.by_claim.get(claim)?)
    }

    pub(super) fn any_uncommitted(&self) -> bool {
        self.all.values().any(|it| it.phase < Phase::Launching)
    }

    /// The most overflows behind any consolidation move that has lately evicted pods of these owners.
    pub(super) fn overflows_of<'a>(&self, owners: impl Iterator<Item = &'a Arc<Owner>> + Clone) -> Option<u32> {
        let evicting = |it: &&Move| it.phase >= Phase::Deleting && it.plan.reason == DisruptionReason::Underutilized;
        let culprits = self.all.values().filter(evicting).filter(|it| owners.clone().any(|o| it.owners.contains(o)));
        culprits.map(|it| it.overflows).max()
    }
}

pub(super) fn assignments(plan: &Disruption) -> impl Iterator<Item = &Assignment> {
    let on_new = plan.replacements.iter().flat_map(|claim| &claim.pods);
    on_new.chain(plan.placements.iter().flat_map(|placement| &placement.pods))
}

pub(super) fn start(state: &mut State, nodes: &Nodes, basis: &Arc<Basis>, plan: Disruption) {
    let old: Vec<_> = plan.nodes.iter().filter_map(|node| claim_name(nodes, node).cloned()).collect();
    let residents = plan.nodes.iter().filter_map(|node| nodes.get(node)).flat_map(|node| node.pods.iter());
    let started = Move {
        receivers: plan.placements.iter().filter_map(|it| claim_name(nodes, &it.node).cloned()).collect(),
        known: residents.map(|pod| pod.uid.clone()).collect(),
        owners: assignments(&plan).filter_map(|assignment| assignment.pod.owner.clone()).collect(),
        overflows: old.iter().map(|claim| pause::overflows(state, claim)).max().unwrap_or(0),
        plan,
        basis: basis.clone(),
        old,
        new: Vec::new(),
        launched: HashSet::new(),
        started: state.now,
        phase: Phase::Marking,
        since: state.now,
        read_at: Timestamp::UNIX_EPOCH,
        wait: None,
        has_ordered_deletions: false,
    };
    wake_marks(state, &started.old);
    let moves = &mut state.disruption.moves;
    moves.last_id += 1;
    moves.by_claim.extend(started.old.iter().map(|claim| (claim.clone(), moves.last_id)));
    moves.all.insert(moves.last_id, started);
    nudge(state);
}

fn wake_marks(state: &mut State, claims: &[Text]) {
    for name in claims {
        if let Some(node) = state.index.claim(name).and_then(|claim| state.index.node_of(claim)) {
            state.queue.wake_afresh(queue::Key::Node(node.name.clone()));
        }
        state.queue.wake_afresh(queue::Key::Claim(name.clone()));
    }
}

/// Something that a move may be waiting for has happened.
pub(super) fn nudge(state: &mut State) {
    if !state.disruption.moves.by_claim.is_empty() {
        state.queue.wake_at(Key::Moves.into(), state.now + COALESCE);
    }
}

pub(super) fn advance(state: &mut State) -> Step {
    let is_due = state.disruption.moves.all.values().any(|it| looks::is_due(state, it));
    let seen = is_due.then(|| state.snapshot());
    // Out of the state while they work on it.
    let mut all = std::mem::take(&mut state.disruption.moves.all);
    let view = seen.as_ref().map(|(snapshot, inputs)| View { snapshot, inputs, nodes: super::by_name(snapshot) });
    let (is_settled, mut committed) = (state.is_settled(), Vec::new());
    all.retain(|id, it| {
        let before = it.phase;
        // A panic must not lose the other moves, which are out of the state.
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let phase = next_phase(state, it, view.as_ref(), is_settled)?;
            if phase != it.phase {
                enter(state, *id, it, phase);
            }
            Ok(())
        }));
        if let Err(trouble) = outcome.unwrap_or(Err(Trouble::Panicked)) {
            return roll_back(state, *id, it, &trouble);
        }
        if before < Phase::Launching && it.phase == Phase::Launching {
            committed.push((it.new.clone(), it.plan.clone()));
        }
        it.phase != Phase::Done || state.now < it.since + AFTERMATH
    });
    state.disruption.moves.all = all;
    if let Some(view) = view.filter(|_| !committed.is_empty()) {
        reserve_places(state, &view, &committed);
    }
    if state.disruption.moves.all.is_empty() { Step::Rest } else { Step::At(state.now + TICK) }
}

/// The move's claims that have not been deleted, by us or by anyone.
pub(super) fn remaining<'s>(state: &'s State, it: &Move) -> Vec<&'s Arc<NodeClaim>> {
    it.old.iter().filter_map(|name| state.index.claim(name)).filter(|claim| !is_deleting(&***claim)).collect()
}

fn next_phase(state: &mut State, it: &mut Move, view: Option<&View>, is_settled: bool) -> Result<Phase, Trouble> {
    let (now, remaining) = (state.now, remaining(state, it));
    // Requests queue, so the time allowed depends on how many nodes are being moved.
    let queueing = PER_NODE * i32::try_from(state.disruption.moves.by_claim.len()).unwrap_or(i32::MAX);
    match it.phase {
        Phase::Marking | Phase::FirstLook => {
            let is_marked = |claim: &&Arc<NodeClaim>| {
                claim.is_true(DISRUPTION_REASON)
                    && state.index.node_of(claim).is_some_and(|node| has_taint(node, keys::DISRUPTED_TAINT))
            };
            if remaining.len() < it.old.len() {
                Err(Trouble::Outdated("one of its nodes was deleted"))
            } else if it.started + LONGEST_MARKING + queueing <= now {
                Err(Trouble::Unwritable)
            } else if !remaining.iter().all(is_marked) {
                Ok(Phase::Marking)
            } else if let Some(view) = view.filter(|_| is_settled && looks::is_fresh(it, now)) {
                looks::first(state, it, view).map(|()| Phase::Launching)
            } else {
                Ok(Phase::FirstLook)
            }
        }
        Phase::Launching | Phase::LastLook | Phase::Deleting if remaining.is_empty() => Ok(Phase::Draining),
        Phase::Launching | Phase::LastLook => {
            let launched = it.new.iter().filter(|new| state.index.claim(new).is_some_and(|it| it.is_true(LAUNCHED)));
            it.launched.extend(launched.cloned());
            if let Some(lost) = it.new.iter().find(|new| is_lost(state, new)) {
                return Err(Trouble::LostReplacement { claim: lost.clone(), launched: it.launched.contains(lost) });
            }
            if it.started + queueing.clamp(PATIENCE, LONGEST_PATIENCE) <= now {
                return Err(match it.wait.take() {
                    Some(Wait::DaemonSet { daemon_set, node }) => Trouble::DaemonSet { daemon_set, node },
                    Some(Wait::Storage(node)) => Trouble::ShortOfStorage(node),
                    _ => Trouble::TimedOut,
                });
            }
            report::waiting(state, it);
            let Some(view) = view.filter(|_| looks::is_due(state, it)) else { return Ok(it.phase) };
            it.wait = looks::last(state, it, view)?;
            Ok(match it.wait {
                Some(_) => Phase::Launching,
                None if looks::is_fresh(it, now) => Phase::Deleting,
                None => Phase::LastLook,
            })
        }
        Phase::Deleting => {
            Ok(if it.since + LONGEST_DELETING + queueing <= now { Phase::Launching } else { Phase::Deleting })
        }
        Phase::Draining => {
            let is_gone = |name: &Text| state.index.claim(name).is_none_or(|it| it.is_true(INSTANCE_TERMINATING));
            Ok(if it.old.iter().all(is_gone) || it.since + LONGEST_DRAIN <= now {
                Phase::Done
            } else {
                Phase::Draining
            })
        }
        Phase::Done => Ok(Phase::Done),
    }
}

pub(super) fn is_lost(state: &State, name: &str) -> bool {
    state.index.claim(name).map_or(state.provisioning.creating(name).is_none(), |claim| is_deleting(&**claim))
}

pub(super) fn is_up(state: &State, claim: &str) -> bool {
    let is_ready = |claim| state.index.node_of(claim).is_some_and(|node| node.is_ready());
    state.index.claim(claim).is_some_and(|claim| claim.is_true(INITIALIZED) && is_ready(claim))
}

fn enter(state: &mut State, id: Id, it: &mut Move, phase: Phase) {
    tracing::debug!(id, from = ?it.phase, to = ?phase, "a move advanced");
    if it.phase == Phase::Deleting {
        withdraw_removals(state, &it.old);
    }
    match phase {
        Phase::FirstLook | Phase::LastLook => state.queue.wake_afresh(Key::Look(id).into()),
        Phase::Launching if it.phase < phase => commit(state, it),
        Phase::Deleting => {
            it.has_ordered_deletions = true;
            it.old.iter().for_each(|claim| removal::order(state, claim, it.plan.reason));
        }
        Phase::Done => {
            report::done(it);
            release(state, &it.old);
            search::trigger(state, Urgency::Prompt);
        }
        Phase::Marking => it.read_at = Timestamp::UNIX_EPOCH,
        Phase::Launching | Phase::Draining => {}
    }
    (it.phase, it.since) = (phase, state.now);
    nudge(state);
}

fn commit(state: &mut State, it: &mut Move) {
    it.old.iter().for_each(|claim| state.extras(claim).leaving = true);
    it.new = provisioning::request_claims(state, &it.plan.replacements, report::label(it.plan.reason));
    it.new.iter().for_each(|claim| pause::for_replacement(state, claim, it.overflows));
    state.queue.wake(Key::NextToGo.into());
    report::committed(state, it);
}

/// Takes the names of each move's replacements, and its plan.
fn reserve_places(state: &mut State, view: &View, moves: &[(Vec<Text>, Disruption)]) {
    let claims = moves.iter().flat_map(|(names, plan)| names.iter().zip(&plan.replacements));
    let placements: Vec<_> = moves.iter().flat_map(|(_, plan)| plan.placements.iter().cloned()).collect();
    steering::assign(state, view.snapshot, claims, &placements);
    // Pods that the move gave no place, such as those that came since, are provisioning's.
    provisioning::trigger(state);
}

fn withdraw_removals(state: &mut State, claims: &[Text]) {
    for claim in claims {
        if state.disruption.removals.get(claim).is_some_and(|reason| reason.is_voluntary()) {
            state.disruption.removals.remove(claim);
        }
    }
}

/// Ends a move's hold on these claims. Their marks go, and steering frees the places of pods that stay.
fn release(state: &mut State, claims: &[Text]) {
    withdraw_removals(state, claims);
    for claim in claims {
        state.disruption.moves.by_claim.remove(claim);
        state.context.claims.entry(claim.clone()).and_modify(|extras| extras.leaving = false);
    }
    wake_marks(state, claims);
    state.queue.wake(Key::NextToGo.into());
    state.queue.wake(queue::Key::Review);
}

/// Only nodes that it has not deleted are rolled back. Returns whether the move goes on, to drain the others.
///
/// The replacements that did come are left to the next plan, which uses them or finds them empty.
fn roll_back(state: &mut State, id: Id, it: &mut Move, trouble: &Trouble) -> bool {
    let kept: Vec<Text> = match it.has_ordered_deletions {
        true => remaining(state, it).into_iter().map(|claim| name_of(&**claim).into()).collect(),
        false => it.old.clone(),
    };
    let is_kept = |node: &Text| {
        let claim = state.index.node(node).and_then(|node| state.index.claim_of(node));
        claim.is_some_and(|claim| kept.iter().any(|name| **name == *name_of(&**claim)))
    };
    let nodes = it.plan.nodes.extract_if(.., |node| !it.has_ordered_deletions || is_kept(node)).collect();
    report::rolled_back(state, &Disruption { nodes, ..it.plan.clone() }, trouble);
    release(state, &kept);
    let may_retry = matches!(trouble, Trouble::LostReplacement { launched: false, .. } | Trouble::Outdated(_));
    // What it was blocked by keeps the node out of the next plan anyway.
    if !matches!(trouble, Trouble::Blocked(..)) || it.phase >= Phase::Launching {
        kept.iter().for_each(|claim| pause::for_failure(state, claim, may_retry));
    }
    search::trigger(state, Urgency::Prompt);
    super::forced::trigger(state);

    it.old.retain(|claim| !kept.contains(claim));
    let goes_on = !it.old.is_empty() && it.phase < Phase::Draining;
    if goes_on {
        // Part of a move saves nothing that can be counted on.
        it.plan.saving = Price::ZERO;
        enter(state, id, it, Phase::Draining);
    } else {
        release(state, &it.old);
    }
    goes_on
}
