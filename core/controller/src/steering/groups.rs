//! Evicting the pods of voluntary drains one destination at a time.
//!
//! A successor binds within milliseconds, wherever there is room. So the other nodes get a hint first, and the next
//! group waits until this one's successors are bound.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{SignedDuration, Text, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Steering;
use super::spreads::first_bindable;
use super::targets::{claim_at, is_open, node_at};
use crate::fit::{free_resources, tolerates};
use crate::message::{Job, Step};
use crate::nominations::{Nomination, Status, Target};
use crate::outbox::Outbox;
use crate::view::View;

const POLL: SignedDuration = SignedDuration::from_millis(250);
/// Events come in bursts.
const COALESCE: SignedDuration = SignedDuration::from_millis(20);
/// A hint that cannot be written must not hold up a drain.
const LONGEST_HINTING: SignedDuration = SignedDuration::from_secs(10);
/// How long a group keeps the next one waiting while none of its pods is evicted or bound.
const PATIENCE: SignedDuration = SignedDuration::from_secs(5);
/// Takes the place of `PATIENCE` while no other group waits.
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
    queued: FxHashMap<Text, Timestamp>,
    current: Option<Group>,
    last_end: Timestamp,
}

struct Group {
    targets: BTreeSet<Target>,
    /// The uids of those that are not evicted yet.
    pods: FxHashSet<Text>,
    has_slow_successors: bool,
    chosen: Timestamp,
    /// When its pods were released for eviction.
    released: Option<Timestamp>,
}

impl Steering {
    pub(super) fn is_queued(&self, uid: &str) -> bool {
        let groups = &self.groups;
        groups.queued.contains_key(uid) || groups.current.as_ref().is_some_and(|group| group.pods.contains(uid))
    }

    pub(super) fn is_released(&self, uid: &str) -> bool {
        self.groups.current.as_ref().is_some_and(|group| group.released.is_some() && group.pods.contains(uid))
    }

    pub(super) fn enqueue(&mut self, view: &View, out: &mut Outbox, uid: &Text) {
        self.keep_domain(view, uid);
        self.groups.queued.insert(uid.clone(), view.now);
        out.wake_at(Job::EvictionGroups, view.now + POLL);
    }

    /// The pod queues again when it is next tried.
    pub(crate) fn note_failed_eviction(&mut self, view: &View, out: &mut Outbox, uid: &str) {
        self.groups.queued.remove(uid);
        if self.groups.current.as_mut().is_some_and(|group| group.pods.remove(uid)) {
            self.wake_groups(view, out);
        }
    }

    /// Something that the current group may be waiting for has happened.
    pub(super) fn wake_groups(&self, view: &View, out: &mut Outbox) {
        if self.groups.current.is_some() {
            out.wake_at(Job::EvictionGroups, view.now + COALESCE);
        }
    }

    pub(crate) fn advance_groups(&mut self, view: &View, out: &mut Outbox) -> Step {
        let (now, mut current) = (view.now, self.groups.current.take());
        if let Some(group) = &mut current {
            group.pods.retain(|uid| self.moving(view, uid).is_some());
        }
        let ended = current.take_if(|group| self.is_over(view, group));
        if ended.is_some() {
            self.groups.last_end = now;
        }
        if current.is_none() {
            current = self.choose_group(view);
            match (&current, ended) {
                (Some(group), _) => self.hint_away_from_others(view, out, &group.targets, &group.pods),
                (None, Some(ended)) => self.hint_last_targets(view, out, &ended.targets),
                (None, None) => {}
            }
        }
        let Some(mut group) = current else {
            let end = self.groups.last_end + LINGER;
            if now < end && self.nominations.any_moving() {
                return Step::At(end.min(now + POLL * 4));
            }
            self.clear_hints(out);
            return Step::Idle;
        };
        if group.released.is_none() && (self.are_hints_written(view) || group.chosen + LONGEST_HINTING <= now) {
            self.release(view, out, &mut group);
        }
        self.groups.current = Some(group);
        Step::At(now + POLL)
    }

    fn moving<'s>(&'s self, view: &'s View, uid: &str) -> Option<&'s Nomination> {
        let nomination = self.nominations.get(uid).filter(|nomination| matches!(nomination.status, Status::Moving(_)));
        nomination.filter(|_| view.index.pod(uid).is_some_and(|record| record.deleted().is_none()))
    }

    fn is_over(&self, view: &View, group: &Group) -> bool {
        let (nominations, Some(released)) = (&self.nominations, group.released) else { return false };
        let destinations = || group.targets.iter().filter_map(|target| nominations.destinations.get(target));
        let is_coming = |nomination: &Nomination| {
            let record = view.index.pod(&nomination.pod.uid);
            match nomination.status {
                // A StatefulSet's pod keeps its nomination until it has stopped.
                Status::Moving(_) => {
                    record.is_some_and(|record| record.deleted().is_some()) && group.has_slow_successors
                }
                Status::Evicted => released <= nomination.since,
                Status::Pending => {
                    released <= nomination.since && !record.is_some_and(|record| record.is_unschedulable)
                }
            }
        };
        let patience = if self.groups.queued.is_empty() { LONGEST_PATIENCE } else { PATIENCE };
        let progress = destinations().map(|destination| destination.progress).fold(released, Timestamp::max);
        progress + patience <= view.now
            || (group.pods.is_empty() && !group.targets.iter().flat_map(|it| nominations.to(it)).any(is_coming))
    }

    fn choose_group(&mut self, view: &View) -> Option<Group> {
        let mut queued = std::mem::take(&mut self.groups.queued);
        // The others are queued again when their evictions are next tried.
        queued.retain(|uid, _| self.moving(view, uid).is_some_and(|nomination| is_open(view, &nomination.target)));
        let nominated = || queued.iter().filter_map(|(uid, since)| Some((self.moving(view, uid)?, *since)));
        let slow = || nominated().filter(|(nomination, _)| has_slow_successor(nomination));
        let is_overdue = slow().any(|(_, since)| since + LONGEST_DEFERRAL <= view.now);
        let mut by_target = BTreeMap::<_, (Timestamp, Vec<_>)>::new();
        for (nomination, since) in nominated().filter(|(nomination, _)| !has_slow_successor(nomination)) {
            let (first, nominated) = by_target.entry(&nomination.target).or_insert((since, Vec::new()));
            *first = since.min(*first);
            nominated.push(nomination);
        }
        let mut in_order: Vec<_> = by_target.into_values().collect();
        in_order.sort_by_key(|(first, _)| *first);
        let chosen = if !view.options.planning.steers_pods() {
            None
        } else if is_overdue {
            Some(slow().map(|(nomination, _)| nomination).collect())
        } else {
            let together = in_order.chunks(in_order.len().div_ceil(MOST_GROUPS).max(1));
            first_bindable(view, together.map(|it| it.iter().flat_map(|it| it.1.clone()).collect()).collect())
        };
        // Otherwise all go together, which leaves every spread as it was planned.
        let chosen: Vec<&Nomination> =
            chosen.unwrap_or_else(|| nominated().map(|(nomination, _)| nomination).collect());
        let targets = chosen.iter().map(|nomination| nomination.target.clone()).collect();
        let pods: FxHashSet<_> = chosen.iter().map(|nomination| nomination.pod.uid.clone()).collect();
        let has_slow_successors = chosen.iter().any(|nomination| has_slow_successor(nomination));
        queued.retain(|uid, _| !pods.contains(uid));
        self.groups.queued = queued;
        (!pods.is_empty()).then_some(Group { targets, pods, has_slow_successors, chosen: view.now, released: None })
    }

    /// A pod whose destination has since been filled or tainted is planned again while it still runs.
    fn release(&mut self, view: &View, out: &mut Outbox, group: &mut Group) {
        let (nominations, mut crowded_out) = (&self.nominations, Vec::new());
        group
            .pods
            .retain(|uid| nominations.get(uid).is_some_and(|nomination| group.targets.contains(&nomination.target)));
        for target in &group.targets {
            let node = node_at(view, target).filter(|node| node.is_ready() && !node.cordoned);
            let mut room = node.map(|node| free_resources(view, node)).unwrap_or_default();
            let claim = claim_at(view, target).cloned().unwrap_or_default();
            let taints = node.map(|node| node.lasting_taints(&claim)).unwrap_or_default();
            let (mut own, others): (Vec<_>, Vec<_>) =
                nominations.to(target).partition(|it| group.pods.contains(&it.pod.uid));
            for nomination in others.into_iter().filter(|nomination| self.moving(view, &nomination.pod.uid).is_none()) {
                room.add_times(&nomination.pod.shape.requests, -1);
            }
            // Small pods find other room more easily.
            own.sort_by_key(|nomination| Reverse(&nomination.pod.shape.requests));
            for Nomination { pod, .. } in own {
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
            self.nominations.remove(&pod.uid);
            out.provision();
        }
        group.released = Some(view.now);
        group.pods.iter().for_each(|uid| out.wake(Job::RemovePod(uid.clone())));
    }
}

/// Only these owners make the next pod as soon as the last is evicted.
fn has_slow_successor(nomination: &Nomination) -> bool {
    nomination.pod.owner.as_ref().is_none_or(|owner| !matches!(&*owner.kind, "ReplicaSet" | "ReplicationController"))
}
