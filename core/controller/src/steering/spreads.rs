//! Evicting in an order in which hard spreads let each successor bind where it was planned.
//!
//! A spread is taken to count the pods of one owner. Where it counts others too, a successor may go astray.

use std::collections::HashMap;

use joiner_model::{Owner, Pod, Spread, Text, keys};

use super::ledger::{Place, Status, are_alike};
use super::node_at;
use crate::state::State;

/// By owner and topology key, and then by domain: how many pods.
type Counts<'s> = HashMap<(&'s Owner, &'s Text), HashMap<&'s Text, i64>>;

fn hard_spreads(pod: &Pod) -> impl Iterator<Item = &Spread> {
    pod.shape.spreads.iter().filter(|spread| spread.hard && &*spread.key != keys::HOSTNAME)
}

/// The domain that the pod runs in, and the one that it is planned for.
fn domains<'s>(state: &'s State, place: &Place, key: &str) -> Option<(&'s Text, &'s Text)> {
    let Status::Moving(from) = &place.status else { return None };
    state.index.node(from)?.labels.get(key).zip(node_at(state, &place.target)?.labels.get(key))
}

/// If the pod is planned for another domain, and a twin from elsewhere for its own, they swap places.
pub(super) fn keep_domain(state: &mut State, uid: &str) {
    let ledger = &state.steering.ledger;
    let Some((own, spread)) = ledger.place(uid).and_then(|it| Some((it, hard_spreads(&it.pod).next()?))) else {
        return;
    };
    let Some((home, _)) = domains(state, own, &spread.key).filter(|(from, to)| from != to) else { return };
    let is_twin = |other: &&Place| {
        are_alike(&other.pod, &own.pod)
            && other.pod.shape == own.pod.shape
            && domains(state, other, &spread.key).is_some_and(|(from, to)| to == home && from != home)
            && super::is_open(state, &other.target)
            && !super::groups::is_let_go(state, &other.pod.uid)
    };
    let pair = ledger.places().find(is_twin).map(|twin| (own.clone(), twin.clone()));
    if let Some((own, twin)) = pair {
        state.steering.ledger.swap(own, twin);
    }
}

/// Takes the pods of each destination. Returns, of the first that has any, those whose successors could bind there now.
pub(super) fn first_bindable<'s>(state: &'s State, destinations: Vec<Vec<&'s Place>>) -> Option<Vec<&'s Place>> {
    let mut counts = count(state, destinations.iter().flatten().copied());
    destinations.into_iter().find_map(|mut places| {
        let mut bindable = Vec::new();
        // One pod's move may be what lets another's pass.
        loop {
            let before = bindable.len();
            bindable.extend(places.extract_if(.., |place| try_move(state, &mut counts, place)));
            if bindable.len() == before {
                return (before > 0).then_some(bindable);
            }
        }
    })
}

fn count<'s>(state: &'s State, places: impl Iterator<Item = &'s Place>) -> Counts<'s> {
    let (mut counts, mut keys) = (Counts::new(), HashMap::<&Owner, Vec<&Text>>::new());
    for (place, owner) in places.filter_map(|place| Some((place, place.pod.owner.as_deref()?))) {
        for Spread { key, .. } in hard_spreads(&place.pod) {
            if !counts.contains_key(&(owner, key)) {
                keys.entry(owner).or_default().push(key);
            }
            let of_key = counts.entry((owner, key)).or_default();
            of_key.extend(domains(state, place, key).map(|(_, to)| (to, 0)));
        }
    }
    let running =
        state.index.pods().take_while(|_| !keys.is_empty()).filter(|it| it.deleted.is_none() && !it.is_finished());
    for (record, (owner, keys)) in running.filter_map(|it| Some((it, keys.get_key_value(it.pod.owner.as_deref()?)?))) {
        let Some(node) = record.node.as_ref().and_then(|node| state.index.node(node)) else { continue };
        for (key, domain) in keys.iter().filter_map(|key| Some((*key, node.labels.get(*key)?))) {
            *counts.entry((owner, key)).or_default().entry(domain).or_default() += 1;
        }
    }
    counts
}

/// Counts the pod in its new domains, if no spread forbids that.
fn try_move<'s>(state: &'s State, counts: &mut Counts<'s>, place: &'s Place) -> bool {
    let Some(owner) = place.pod.owner.as_deref() else { return true };
    let moves = || hard_spreads(&place.pod).filter_map(|spread| Some((spread, domains(state, place, &spread.key)?)));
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
