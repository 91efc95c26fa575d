//! Evicting in an order in which hard spreads let each successor bind where it was planned.
//!
//! A spread is taken to count the pods of one owner. Where it counts others too, a successor may go astray.

use joiner_model::{Owner, Pod, Spread, Text, keys};
use rustc_hash::FxHashMap;

use super::Steering;
use super::targets::{is_open, node_at};
use crate::nominations::{Nomination, Status, are_alike};
use crate::view::View;

/// By owner and topology key, and then by domain: how many pods.
type Counts<'s> = FxHashMap<(&'s Owner, &'s Text), FxHashMap<&'s Text, i64>>;

fn hard_spreads(pod: &Pod) -> impl Iterator<Item = &Spread> {
    pod.shape.spreads.iter().filter(|spread| spread.hard && &*spread.key != keys::HOSTNAME)
}

/// The domain that the pod runs in, and the one that it is planned for.
fn domains<'s>(view: &'s View, nomination: &Nomination, key: &str) -> Option<(&'s Text, &'s Text)> {
    let Status::Moving(from) = &nomination.status else { return None };
    view.index.node(from)?.labels.get(key).zip(node_at(view, &nomination.target)?.labels.get(key))
}

impl Steering {
    /// If the pod is planned for another domain, and an identical pod from elsewhere for its own, they swap destinations.
    pub(super) fn keep_domain(&mut self, view: &View, uid: &str) {
        let nominations = &self.nominations;
        let Some((own, spread)) = nominations.get(uid).and_then(|it| Some((it, hard_spreads(&it.pod).next()?))) else {
            return;
        };
        let Some((home, _)) = domains(view, own, &spread.key).filter(|(from, to)| from != to) else { return };
        let is_twin = |other: &&Nomination| {
            are_alike(&other.pod, &own.pod)
                && other.pod.shape == own.pod.shape
                && domains(view, other, &spread.key).is_some_and(|(from, to)| to == home && from != home)
                && is_open(view, &other.target)
                && !self.is_released(&other.pod.uid)
        };
        let pair = nominations.all().find(is_twin).map(|twin| (own.clone(), twin.clone()));
        if let Some((own, twin)) = pair {
            self.nominations.swap(own, twin);
        }
    }
}

/// Takes the pods of each destination. Returns, of the first that has any, those whose successors could bind there now.
pub(super) fn first_bindable<'s>(
    view: &'s View,
    destinations: Vec<Vec<&'s Nomination>>,
) -> Option<Vec<&'s Nomination>> {
    let mut counts = count(view, destinations.iter().flatten().copied());
    destinations.into_iter().find_map(|mut nominated| {
        let mut bindable = Vec::new();
        // One pod's move may be what lets another's pass.
        loop {
            let before = bindable.len();
            bindable.extend(nominated.extract_if(.., |nomination| try_move(view, &mut counts, nomination)));
            if bindable.len() == before {
                return (before > 0).then_some(bindable);
            }
        }
    })
}

fn count<'s>(view: &'s View, nominated: impl Iterator<Item = &'s Nomination>) -> Counts<'s> {
    let (mut counts, mut keys) = (Counts::default(), FxHashMap::<&Owner, Vec<&Text>>::default());
    for (nomination, owner) in nominated.filter_map(|nomination| Some((nomination, nomination.pod.owner.as_deref()?))) {
        for Spread { key, .. } in hard_spreads(&nomination.pod) {
            if !counts.contains_key(&(owner, key)) {
                keys.entry(owner).or_default().push(key);
            }
            let of_key = counts.entry((owner, key)).or_default();
            of_key.extend(domains(view, nomination, key).map(|(_, to)| (to, 0)));
        }
    }
    let running =
        view.index.pods().take_while(|_| !keys.is_empty()).filter(|it| it.deleted().is_none() && !it.is_finished());
    for (record, (owner, keys)) in running.filter_map(|it| Some((it, keys.get_key_value(it.pod.owner.as_deref()?)?))) {
        let Some(node) = record.node.as_ref().and_then(|node| view.index.node(node)) else { continue };
        for (key, domain) in keys.iter().filter_map(|key| Some((*key, node.labels.get(*key)?))) {
            *counts.entry((owner, key)).or_default().entry(domain).or_default() += 1;
        }
    }
    counts
}

/// Counts the pod in its new domains, if no spread forbids that.
fn try_move<'s>(view: &'s View, counts: &mut Counts<'s>, nomination: &'s Nomination) -> bool {
    let Some(owner) = nomination.pod.owner.as_deref() else { return true };
    let moves =
        || hard_spreads(&nomination.pod).filter_map(|spread| Some((spread, domains(view, nomination, &spread.key)?)));
    let is_allowed = moves().all(|(spread, (from, to))| {
        let Some(counts) = counts.get(&(owner, &spread.key)) else { return true };
        let without = |domain: &Text| counts.get(domain).map_or(0, |count| count - i64::from(domain == from));
        let least = counts.keys().map(|domain| without(domain)).min().unwrap_or(0);
        without(to) + 1 - least <= spread.max_skew.into()
    });
    for (spread, (from, to)) in moves().filter(|_| is_allowed) {
        let counts = counts.entry((owner, &spread.key)).or_default();
        *counts.entry(from).or_default() -= 1;
        *counts.entry(to).or_default() += 1;
    }
    is_allowed
}
