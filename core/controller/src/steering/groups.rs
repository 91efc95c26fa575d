//! Evicting the pods of voluntary drains one destination at a time.
//!
//! A successor binds within milliseconds, wherever there is room. So the other nodes get a hint first, and the next
//! group waits until this one's successors are bound.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use joiner_model::{SignedDuration, Text, Timestamp};

use super::ledger::{Place, Status, Target};
use super::room::{room, tolerates};
use super::{claim_at, hints, is_open, node_at, spreads};
use crate::queue::{Key, Step};
use crate::state::State;
use crate::{provisioning, termination};

const POLL: SignedDuration = SignedDuration::from_millis(250);
/// Events come in bursts.
const COALESCE: SignedDuration = SignedDuration::from_millis(20);
/// A hint that cannot be written must not hold up a drain.
const LONGEST_HINTING: SignedDuration = SignedDuration::from_secs(10);
/// How long a group keeps the next one waiting while none of its pods is evicted or bound.
const PATIENCE: SignedDuration = SignedDuration::from_secs(5);
/// The same, while no other group waits.
const LONGEST_PATIENCE: SignedDuration = SignedDuration::from_mins(2);
/// Pods whose successors are slow to come go last, unless they have waited this long.
const LONGEST_DEFERRAL: SignedDuration = SignedDuration::from_mins(1);
/// How long hints outlast the last group, so that a drain which a PodDisruptionBudget paces writes them once.
const LINGER: SignedDuration = SignedDuration::from_secs(30);
/// With more destinations waiting, several share a group, so that a large drain ends before its pods stop waiting.
const MOST_GROUPS: usize = 64;

#[derive(Default)]
pub(super) struct Groups {
    /// By pod uid: since when it could have been evicted.
    queued: HashMap<Text, Timestamp>,
    current: Option<Group>,
    last_end: Timestamp,
}

struct Group {
    targets: BTreeSet<Target>,
    /// The uids of those that are not evicted yet.
    pods: HashSet<Text>,
    has_slow_successors: bool,
    chosen: Timestamp,
    /// When its pods were let go.
    released: Option<Timestamp>,
}

pub(super) fn is_queued(state: &State, uid: &str) -> bool {
    let groups = &state.steering.groups;
    groups.queued.contains_key(uid) || groups.current.as_ref().is_some_and(|group| group.pods.contains(uid))
}

pub(super) fn is_let_go(state: &State, uid: &str) -> bool {
    state.steering.groups.current.as_ref().is_some_and(|group| group.released.is_some() && group.pods.contains(uid))
}

pub(super) fn enqueue(state: &mut State, uid: &Text) {
    spreads::keep_domain(state, uid);
    state.steering.groups.queued.insert(uid.clone(), state.now);
    state.queue.wake_at(Key::EvictionGroups, state.now + POLL);
}

/// The pod queues again when it is next tried.
pub(crate) fn eviction_failed(state: &mut State, uid: &str) {
    state.steering.groups.current.iter_mut().for_each(|group| _ = group.pods.remove(uid));
    nudge(state);
}

/// Something that the current group may be waiting for has happened.
pub(super) fn nudge(state: &mut State) {
    if state.steering.groups.current.is_some() {
        state.queue.wake_at(Key::EvictionGroups, state.now + COALESCE);
    }
}

pub(crate) fn advance_groups(state: &mut State) -> Step {
    let (now, mut current) = (state.now, state.steering.groups.current.take());
    if let Some(group) = &mut current {
        group.pods.retain(|uid| moving(state, uid).is_some());
    }
    let ended = current.take_if(|group| is_over(state, group));
    if ended.is_some() {
        state.steering.groups.last_end = now;
    }
    if current.is_none() {
        current = choose(state);
        match (&current, ended) {
            (Some(group), _) => hints::point_to(state, &group.targets, &group.pods),
            (None, Some(ended)) => hints::level(state, &ended.targets),
            (None, None) => {}
        }
    }
    let Some(mut group) = current else {
        let end = state.steering.groups.last_end + LINGER;
        if now < end && state.steering.ledger.places().any(|place| matches!(place.status, Status::Moving(_))) {
            return Step::At(end.min(now + POLL * 4));
        }
        hints::clear(state);
        return Step::Rest;
    };
    if group.released.is_none() && (hints::are_written(state) || group.chosen + LONGEST_HINTING <= now) {
        release(state, &mut group);
    }
    state.steering.groups.current = Some(group);
    Step::At(now + POLL)
}

fn moving<'s>(state: &'s State, uid: &str) -> Option<&'s Place> {
    let place = state.steering.ledger.place(uid).filter(|place| matches!(place.status, Status::Moving(_)));
    place.filter(|_| state.index.pod(uid).is_some_and(|record| record.deleted.is_none()))
}

fn is_over(state: &State, group: &Group) -> bool {
    let (ledger, Some(released)) = (&state.steering.ledger, group.released) else { return false };
    let sites = || group.targets.iter().filter_map(|target| ledger.sites.get(target));
    let is_coming = |place: &Place| {
        let record = state.index.pod(&place.pod.uid);
        match place.status {
            // A StatefulSet's pod keeps its place until it has stopped.
            Status::Moving(_) => record.is_some_and(|record| record.deleted.is_some()) && group.has_slow_successors,
            Status::Vacant => released <= place.since,
            Status::Waiting => released <= place.since && !record.is_some_and(|record| record.is_unschedulable),
        }
    };
    let patience = if state.steering.groups.queued.is_empty() { LONGEST_PATIENCE } else { PATIENCE };
    let progress = sites().map(|site| site.progress).fold(released, Timestamp::max);
    progress + patience <= state.now
        || (group.pods.is_empty() && !sites().flat_map(|site| ledger.places_at(site)).any(is_coming))
}

/// Only these owners make the next pod as soon as the last is evicted.
fn has_slow_successor(place: &Place) -> bool {
    place.pod.owner.as_ref().is_none_or(|owner| !matches!(&*owner.kind, "ReplicaSet" | "ReplicationController"))
}

fn choose(state: &mut State) -> Option<Group> {
    let mut queued = std::mem::take(&mut state.steering.groups.queued);
    // The others are looked at again by their own evictions.
    queued.retain(|uid, _| moving(state, uid).is_some_and(|place| is_open(state, &place.target)));
    let places = || queued.iter().filter_map(|(uid, since)| Some((moving(state, uid)?, *since)));
    let is_overdue = places().any(|(place, since)| has_slow_successor(place) && since + LONGEST_DEFERRAL <= state.now);
    let mut by_target = BTreeMap::<_, (Timestamp, Vec<_>)>::new();
    for (place, since) in places().filter(|(place, _)| !has_slow_successor(place)) {
        let (first, places) = by_target.entry(&place.target).or_insert((since, Vec::new()));
        *first = since.min(*first);
        places.push(place);
    }
    let mut in_order: Vec<_> = by_target.into_values().collect();
    in_order.sort_by_key(|(first, _)| *first);
    let chosen = if !state.options.planning.steers_pods() {
        None
    } else if is_overdue {
        Some(places().map(|(place, _)| place).filter(|place| has_slow_successor(place)).collect())
    } else {
        let together = in_order.chunks(in_order.len().div_ceil(MOST_GROUPS).max(1));
        spreads::first_bindable(state, together.map(|it| it.iter().flat_map(|it| it.1.clone()).collect()).collect())
    };
    // Otherwise all go together, which leaves every spread as it was planned.
    let chosen: Vec<&Place> = chosen.unwrap_or_else(|| places().map(|(place, _)| place).collect());
    let targets = chosen.iter().map(|place| place.target.clone()).collect();
    let pods: HashSet<_> = chosen.iter().map(|place| place.pod.uid.clone()).collect();
    let has_slow_successors = chosen.iter().any(|place| has_slow_successor(place));
    queued.retain(|uid, _| !pods.contains(uid));
    state.steering.groups.queued = queued;
    (!pods.is_empty()).then_some(Group { targets, pods, has_slow_successors, chosen: state.now, released: None })
}

/// A pod whose destination has since been filled or tainted is planned again while it still runs.
fn release(state: &mut State, group: &mut Group) {
    let (ledger, mut crowded_out) = (&state.steering.ledger, Vec::new());
    group.pods.retain(|uid| ledger.place(uid).is_some_and(|place| group.targets.contains(&place.target)));
    for (target, site) in group.targets.iter().filter_map(|target| Some((target, ledger.sites.get(target)?))) {
        let node = node_at(state, target).filter(|node| node.is_ready() && !node.cordoned);
        let mut room = node.map(|node| room(state, node)).unwrap_or_default();
        let claim = claim_at(state, target).cloned().unwrap_or_default();
        let taints = node.map(|node| node.lasting_taints(&claim)).unwrap_or_default();
        let (mut own, others): (Vec<_>, Vec<_>) =
            ledger.places_at(site).partition(|it| group.pods.contains(&it.pod.uid));
        for place in others.into_iter().filter(|place| moving(state, &place.pod.uid).is_none()) {
            room.add_times(&place.pod.shape.requests, -1);
        }
        // Small pods find other room more easily.
        own.sort_by_key(|place| Reverse(&place.pod.shape.requests));
        for Place { pod, .. } in own {
            if pod.shape.requests.fits_in(&room) && tolerates(&pod.shape, &taints) {
                room.add_times(&pod.shape.requests, -1);
            } else {
                crowded_out.push(pod.clone());
            }
        }
    }
    tracing::debug!(targets = ?group.targets, pods = group.pods.len(), crowdedOut = crowded_out.len(), "evicting a group");
    for pod in crowded_out {
        group.pods.remove(&pod.uid);
        state.steering.ledger.remove(&pod.uid);
        state.revision += 1;
        provisioning::trigger(state);
    }
    group.released = Some(state.now);
    group.pods.iter().for_each(|uid| termination::wake_eviction(state, uid.clone()));
}
