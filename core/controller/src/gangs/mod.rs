//! Sees each gang's launch through, or takes it back.
//!
//! The planner keeps nothing between rounds: each one plans what a gang still lacks, beside the room that it has. So a
//! failed launch is retried like any other, in the same domain. After each round, `launch` notes where the gang's room
//! is and whether to give up, and `requests` turns that into the conditions of a ProvisioningRequest. Only the `marks`
//! on the claims outlive us.

mod launch;
mod marks;
mod requests;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use joiner_crds::Conditioned;
use joiner_crds::condition::INITIALIZED;
use joiner_model::{GangObstacle, Group, Node, Snapshot, Text, Timestamp};
use joiner_state::{Change, Kind};
pub(crate) use launch::note_plan;
pub(crate) use marks::{ANNOTATION, reconcile_claim};
pub(crate) use requests::reconcile as reconcile_request;

use crate::objects::name_of;
use crate::provisioning;
use crate::queue::Key;
use crate::state::State;

#[derive(Default)]
pub(crate) struct Gangs {
    /// By the gang's uid, for as long as snapshots have it.
    records: BTreeMap<Text, Record>,
    /// By claim: what its annotation is to say.
    marks: HashMap<Text, marks::Mark>,
    /// By claim: why it is to be deleted.
    taken_back: HashMap<Text, Arc<str>>,
    /// The uids of the pods whose gangs have claims.
    awaited: HashSet<Text>,
    led_since: Timestamp,
}

/// For each of a gang's pod sets, in the order of [`sets`], its pods by the name of their claim, or else of their node.
type Booking = Vec<BTreeMap<Text, u32>>;

#[derive(Default)]
struct Record {
    /// Those that were launched for it, or for a gang that it shares them with, until it has taken its room there.
    claims: BTreeSet<Text>,
    booking: Booking,
    /// Since when every round has refused it.
    refused: Option<Timestamp>,
    /// Roll-backs since it last got its nodes.
    roll_backs: u32,
    not_before: Timestamp,
    reply: requests::Reply,
}

impl Gangs {
    /// Whether the pod's scheduler may be holding it back for the rest of its gang.
    pub(crate) fn awaits(&self, pod: &str) -> bool {
        self.awaited.contains(pod)
    }

    /// Whether time alone may change what becomes of a gang.
    pub(crate) fn needs_rounds(&self) -> bool {
        self.records.values().any(|record| !record.claims.is_empty() || record.reply.is_waiting())
    }
}

pub(crate) fn take_over(state: &mut State) {
    state.gangs.led_since = state.now;
    marks::recall(state);
    state.index.requests().keys().for_each(|key| state.queue.wake(Key::Request(key.clone())));
}

pub(crate) fn observe(state: &mut State, change: &Change) {
    let is_trigger = match change {
        Change::Claim(change) => {
            let Some(name) = change.latest().map(|claim| name_of(&**claim)) else { return };
            if change.new.is_none() {
                state.gangs.taken_back.remove(name);
            }
            state.gangs.marks.contains_key(name) && change.became(|claim| claim.is_true(INITIALIZED))
        }
        Change::Other(key) if key.kind == Kind::ProvisioningRequest => {
            state.queue.wake(Key::Request(key.clone()));
            state.index.requests().get(key).is_none_or(|request| request.stage().is_some())
        }
        Change::Other(key) if key.kind == Kind::PodTemplate => !state.index.requests().is_empty(),
        Change::Other(key) => key.kind.declares_gangs(),
        _ => false,
    };
    if is_trigger {
        provisioning::trigger(state);
    }
}

/// Shows the planner each gang's back-off, and where its virtual pods have their room.
pub(crate) fn amend(state: &State, snapshot: &mut Snapshot) {
    if state.gangs.records.is_empty() {
        return;
    }
    let staying = snapshot.nodes.iter().filter(|node| !node.leaving);
    let by_claim: HashMap<_, _> = staying.filter_map(|node| Some((&node.claim.as_ref()?.name, &**node))).collect();
    for gang in snapshot.gangs.iter_mut().filter(|gang| gang.obstacle.is_none()) {
        let Some(record) = state.gangs.records.get(&gang.uid) else { continue };
        if state.now < record.not_before {
            Arc::make_mut(gang).obstacle = Some(GangObstacle::BackOff { until: record.not_before });
        } else if !record.booking.is_empty() {
            let launched = |name: &Text| by_claim.get(name).copied().filter(|_| record.claims.contains(name));
            book(&mut Arc::make_mut(gang).root, &mut record.booking.iter(), &launched);
        }
    }
}

/// Depth first.
fn sets(group: &Group) -> Vec<&joiner_model::PodSet> {
    group.sets.iter().chain(group.groups.iter().flat_map(sets)).collect()
}

/// A group stays in the domain of the nodes that were launched for it. Returns one of those.
fn book<'a, 'n>(
    group: &mut Group,
    booking: &mut impl Iterator<Item = &'a BTreeMap<Text, u32>>,
    launched: &impl Fn(&Text) -> Option<&'n Node>,
) -> Option<&'n Node> {
    let mut witness = None;
    for set in &mut group.sets {
        set.booked = booking.next().cloned().unwrap_or_default();
        witness = witness.or_else(|| set.booked.keys().find_map(launched));
    }
    for child in &mut group.groups {
        witness = witness.or(book(child, booking, launched));
    }
    for key in &group.topology_keys {
        if let Some(value) = witness.and_then(|node| node.labels.get(key)) {
            group.domain.entry(key.clone()).or_insert_with(|| value.clone());
        }
    }
    witness
}
