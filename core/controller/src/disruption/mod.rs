//! Carries out the planner's decisions on which nodes are to go.
//!
//! `forced` deletions go straight to `removal`. The `search` proposes voluntary `moves`, and validates them. A move
//! only says what it wants: `marks` writes its taints and `conditions` its condition, and both remove whatever no move
//! wants. That is also what undoes a move, and what cleans up after an earlier leader. Only a `pause` outlives us.

mod conditions;
mod forced;
mod looks;
mod marks;
mod moves;
mod pause;
mod removal;
mod report;
mod search;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

pub(crate) use conditions::{judge_drift, reconcile_claim};
use joiner_model::{DisruptionReason, Snapshot, Text};
use joiner_state::{Change, Kind, NodeRecord, PodRecord, Transition};
pub(crate) use marks::reconcile_node;
pub(crate) use pause::note_launches;
pub(crate) use report::{is_consolidation, label, scrape};
use search::Urgency;

use crate::objects::{name_of, pool_of};
use crate::queue::{self, Step};
use crate::state::State;

#[derive(Default)]
pub(crate) struct Disruption {
    search: search::Search,
    forced: forced::Forced,
    moves: moves::Moves,
    marks: marks::Marks,
    report: report::Report,
    /// By claim: what is to be deleted, and why.
    removals: HashMap<Text, DisruptionReason>,
    /// By claim: what the provider last said of its drift.
    verdicts: HashMap<Text, conditions::Verdict>,
    /// By claim: pauses that are newer than its annotation may be.
    pauses: HashMap<Text, pause::Record>,
}

impl Disruption {
    /// For a claim that has gone, or could not be created.
    pub(crate) fn forget_claim(&mut self, name: &str) {
        self.removals.remove(name);
        self.verdicts.remove(name);
        self.pauses.remove(name);
    }
}

/// The jobs of this module that belong to no claim or node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Key {
    Forced,
    Search,
    /// Advances every move, so that they share one snapshot.
    Moves,
    /// Reads the pods of a move's nodes.
    Look(moves::Id),
    NextToGo,
    /// Deletes this claim.
    Removal(Text),
    /// Asks the provider whether this claim has drifted.
    Drift(Text),
    Report,
}

impl From<Key> for queue::Key {
    fn from(key: Key) -> Self {
        Self::Disruption(key)
    }
}

pub(crate) fn reconcile(state: &mut State, key: &Key) -> Step {
    match key {
        Key::Forced => forced::reconcile(state),
        Key::Search => search::reconcile(state),
        Key::Moves => moves::advance(state),
        Key::Look(id) => looks::read_pods(state, *id),
        Key::NextToGo => marks::choose_next_to_go(state),
        Key::Removal(claim) => removal::reconcile(state, claim),
        Key::Drift(claim) => conditions::ask_provider(state, claim),
        Key::Report => report::tell_reasons(state),
    }
}

/// Called once, when this replica leads and has synced. Every claim and node is reconciled afterwards.
pub(crate) fn take_over(state: &mut State) {
    forced::trigger(state);
    search::trigger(state, Urgency::Prompt);
}

/// Whether a move has read the pods of the claim's node since it tainted it.
pub(crate) fn has_read_pods(state: &State, claim: &str) -> bool {
    state.disruption.moves.of_claim(claim).is_some_and(|it| it.phase >= moves::Phase::Launching)
}

/// A node class or its catalogue has changed.
pub(crate) fn observe_classes(state: &mut State) {
    wake_claims(state, |_| true);
    search::trigger(state, Urgency::Prompt);
}

pub(crate) fn observe(state: &mut State, change: &Change) {
    match change {
        Change::Pod(change) => observe_pod(state, change),
        Change::Node(change) => {
            moves::nudge(state);
            if differs(change, |node| NodeRecord { resource_version: Box::default(), ..node.clone() }) {
                search::trigger(state, Urgency::Routine);
            }
            if differs(change, |node| node.conditions.clone()) {
                forced::trigger(state);
            }
        }
        Change::Claim(change) => {
            if let (Some(claim), None) = (&change.old, &change.new) {
                state.disruption.forget_claim(name_of(&**claim));
            }
            moves::nudge(state);
            forced::trigger(state);
            search::trigger(state, Urgency::Routine);
        }
        Change::Pool(change) => {
            if differs(change, |pool| (pool.metadata.generation, pool.metadata.annotations.clone())) {
                let name = change.latest().map_or("", |pool| name_of(&**pool));
                wake_claims(state, |pool| pool == name);
                forced::trigger(state);
                search::trigger(state, Urgency::Prompt);
            } else {
                search::trigger(state, Urgency::Routine);
            }
        }
        Change::Other(key) if key.kind == Kind::Service => {}
        Change::Other(_) => search::trigger(state, Urgency::Routine),
    }
}

fn observe_pod(state: &mut State, change: &Transition<PodRecord>) {
    if differs(change, |record| (record.pod.clone(), record.node.clone(), record.is_finished())) {
        search::trigger(state, Urgency::Routine);
    }
    if let Some(record) = change.new.as_ref().filter(|_| differs(change, |it| it.invalid_do_not_disrupt.clone())) {
        report::invalid_protection(state, record);
    }
    let claim = change.stirred_node().and_then(|node| state.index.claim_of(state.index.node(node)?));
    if let Some(name) = claim.map(|claim| Text::from(name_of(&**claim))) {
        state.extras(&name).last_pod_event = Some(state.now);
        state.queue.wake(queue::Key::Claim(name));
    }
}

fn differs<T, V: PartialEq>(change: &Transition<T>, view: impl Fn(&T) -> V) -> bool {
    change.old.as_deref().map(&view) != change.new.as_deref().map(&view)
}

fn wake_claims(state: &mut State, is_of_pool: impl Fn(&str) -> bool) {
    for claim in state.index.claims().filter(|claim| is_of_pool(pool_of(claim))) {
        state.queue.wake(queue::Key::Claim(name_of(&**claim).into()));
    }
}

/// A snapshot's nodes, by name.
type Nodes<'s> = HashMap<&'s Text, &'s Arc<joiner_model::Node>>;

fn by_name(snapshot: &Snapshot) -> Nodes<'_> {
    snapshot.nodes.iter().map(|node| (&node.name, node)).collect()
}

/// The name of the claim of a node that a plan names.
fn claim_name<'s>(nodes: &Nodes<'s>, node: &Text) -> Option<&'s Text> {
    Some(&nodes.get(node)?.claim.as_ref()?.name)
}
