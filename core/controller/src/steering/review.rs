//! The regular look at every site: ends holds, and frees the places of pods that are not coming.

use std::cell::LazyCell;
use std::collections::HashSet;

use joiner_crds::condition::REGISTERED;
use joiner_model::{Owner, Resources, SignedDuration, Text, Timestamp, keys};
use joiner_state::NodeRecord;

use super::ledger::{Hold, Place, Site, Status, Target, Workload};
use super::{claim_at, holds, is_available, is_leaving, is_open, node_at, tolerations};
use crate::events::reasons;
use crate::objects::{amounts, has_taint, is_deleting, is_registered, missing_resource, true_since};
use crate::provisioning;
use crate::queue::Step;
use crate::state::State;

const PERIOD: SignedDuration = SignedDuration::from_secs(1);
/// How long a Ready node is held with nothing happening.
const STALL: SignedDuration = SignedDuration::from_secs(30);
/// From registration, whatever happens.
const LONGEST_HOLD: SignedDuration = SignedDuration::from_mins(5);
/// How long a pod may take to bind to an open node: twice kube-scheduler's longest back-off.
const GRACE: SignedDuration = SignedDuration::from_secs(20);
/// How long after a pod has gone its owner may take to make the next.
const SUCCESSION: SignedDuration = SignedDuration::from_secs(30);

enum Verdict {
    EndHold(Target, &'static str),
    Free(Text),
    /// Free the place, and count it against the pod's workload.
    Shunned {
        uid: Text,
        node: Text,
        has_excuse: bool,
    },
}

pub(crate) fn review(state: &mut State) -> Step {
    let targets: Vec<_> = state.steering.ledger.sites.keys().cloned().collect();
    targets.iter().for_each(|target| update(state, target));
    for verdict in judge(state) {
        carry_out(state, verdict);
    }
    let (ledger, now) = (&mut state.steering.ledger, state.now);
    let before = ledger.sites.len();
    ledger.sites.retain(|_, site| !site.places.is_empty() || site.hold == Hold::Held);
    ledger.rounds.retain(|_, progress| now < *progress + STALL);
    state.revision += u64::from(ledger.sites.len() < before);
    if ledger.sites.is_empty() { Step::Rest } else { Step::At(now + PERIOD) }
}

/// Restarts a site's clocks while it cannot be expected to make progress.
fn update(state: &mut State, target: &Target) {
    if !is_available(state, target) {
        holds::end(state, target, "leaving");
        if state.steering.ledger.remove_site(target) {
            provisioning::trigger(state);
        }
        return;
    }
    let (ledger, now) = (&state.steering.ledger, state.now);
    let Some(site) = ledger.sites.get(target) else { return };
    let is_parked =
        ledger.places_at(site).any(|place| matches!(&place.status, Status::Moving(from) if !is_draining(state, from)));
    let (is_ready, is_open) = (node_at(state, target).is_some_and(|node| node.is_ready()), is_open(state, target));
    let site = state.steering.ledger.site(target);
    if (is_parked && site.hold == Hold::Held) || (is_ready && !site.was_ready) || (is_open && site.open_since.is_none())
    {
        site.progress = now;
    }
    site.was_ready |= is_ready;
    site.open_since = site.open_since.or(is_open.then_some(now));
    if site.hold == Hold::Held && !site.is_steering {
        tolerations::queue_site(state, target);
    }
}

fn is_draining(state: &State, node: &str) -> bool {
    let index = &state.index;
    index
        .node(node)
        .is_none_or(|node| node.deleted.is_some() || index.claim_of(node).is_some_and(|it| is_deleting(&**it)))
}

fn judge(state: &State) -> Vec<Verdict> {
    let ledger = &state.steering.ledger;
    let loose = LazyCell::new(|| {
        let is_loose = |place: &&Place| !matches!(&place.status, Status::Moving(from) if !is_draining(state, from));
        ledger.places().filter(is_loose).map(|place| &place.pod.shape.requests).collect::<HashSet<_>>()
    });
    let booting = LazyCell::new(|| {
        let sites = ledger.sites.iter().filter(|(target, _)| !is_open(state, target));
        sites
            .flat_map(|(_, site)| ledger.places_at(site))
            .filter_map(|place| place.pod.owner.as_deref())
            .collect::<HashSet<_>>()
    });
    let mut verdicts = Vec::new();
    for (target, site) in &ledger.sites {
        let node = node_at(state, target);
        if site.hold == Hold::Held {
            let cause = hold_end(state, target, site, |room| loose.iter().any(|requests| requests.fits_in(room)));
            verdicts.extend(cause.map(|cause| Verdict::EndHold(target.clone(), cause)));
        }
        let room = LazyCell::new(|| node.map(|node| room(state, node)).unwrap_or_default());
        for place in ledger.places_at(site) {
            let free = || Verdict::Free(place.pod.uid.clone());
            verdicts.extend(match &place.status {
                Status::Moving(from) => (state.index.node(from).is_some() && !is_leaving(state, from)).then(free),
                Status::Vacant => {
                    let gone =
                        place.since + state.index.pod(&place.pod.uid).map_or(SignedDuration::ZERO, |_| LONGEST_HOLD);
                    (gone + SUCCESSION <= state.now).then(free)
                }
                Status::Waiting if site.open_since.is_some() => {
                    no_show(state, site, place, &room, |owner| booting.contains(owner))
                }
                Status::Waiting => None,
            });
        }
    }
    verdicts
}

/// Why the hold should end now. `could_stray` says whether a pod that is planned elsewhere fits in some room.
fn hold_end(
    state: &State,
    target: &Target,
    site: &Site,
    could_stray: impl Fn(&Resources) -> bool,
) -> Option<&'static str> {
    let claim = claim_at(state, target)?;
    // Until a new leader has planned, it does not know all the pods of the holds that it resumed.
    let is_served = site.places.is_empty() && state.provisioning.has_planned();
    let Some(node) = node_at(state, target).filter(|node| is_registered(node)) else {
        return is_served.then_some("bound");
    };
    let idle_since = if is_served { site.progress } else { last_progress(state, site) };
    if !has_taint(node, keys::HELD_TAINT) {
        Some("untainted")
    } else if true_since(&**claim, REGISTERED).is_some_and(|at| at + LONGEST_HOLD <= state.now) {
        Some("deadline")
    // What room is left may be meant for a daemon that the hold keeps out, so strays must not get there first.
    } else if is_served && (idle_since + STALL <= state.now || !could_stray(&room(state, node))) {
        Some("bound")
    } else if node.is_ready() && idle_since + STALL <= state.now {
        Some("stalled")
    } else if node.is_ready()
        && missing_resource(claim, node).or_else(|| state.index.awaited_driver(claim, node)).is_some()
        && locks_out_a_daemon(state)
    {
        Some("device_plugin")
    } else {
        None
    }
}

fn locks_out_a_daemon(state: &State) -> bool {
    let hold = joiner_model::Taint::new(keys::HELD_TAINT, "", joiner_model::Effect::NoSchedule);
    state.last_snapshot.daemons.iter().any(|daemon| !hold.is_tolerated_by(&daemon.shape.tolerations))
}

fn last_progress(state: &State, site: &Site) -> Timestamp {
    state.steering.ledger.rounds.get(&site.round).map_or(site.progress, |round| site.progress.max(*round))
}

fn room(state: &State, node: &NodeRecord) -> Resources {
    let mut room = node.allocatable.clone();
    // The node never shows a resource that its devices serve.
    for inventory in state.last_snapshot.devices.iter().filter_map(|devices| devices.nodes.get(&node.name)) {
        inventory.mapped.keys().for_each(|name| room.set(name.clone(), inventory.devices.len() as i64));
    }
    for record in state.index.pods_on(&node.name).filter(|record| !record.is_finished()) {
        room.add_times(&record.pod.shape.requests, -1);
    }
    room
}

/// What to do about a pod that has not bound to a node that is open.
fn no_show(
    state: &State,
    site: &Site,
    place: &Place,
    room: &Resources,
    is_booting: impl Fn(&Owner) -> bool,
) -> Option<Verdict> {
    let (pod, uid) = (&place.pod, place.pod.uid.clone());
    let Some(node) = node_at(state, &place.target) else { return Some(Verdict::Free(uid)) };
    let fits = pod.shape.requests.fits_in(room);
    if fits {
        let minds_peers = !pod.shape.spreads.is_empty() || !pod.shape.affinity.is_empty();
        let waits_for_peers = minds_peers && pod.owner.as_deref().is_some_and(is_booting);
        let opened = site.open_since.unwrap_or(state.now);
        // Other pods' progress extends the wait, but a steady stream of them must not extend it for ever.
        let is_recent =
            state.now < last_progress(state, site) + GRACE && state.now < place.since.max(opened) + LONGEST_HOLD;
        if waits_for_peers || is_recent || state.gangs.awaits(&pod.uid) {
            return None;
        }
    }
    // A node that runs others of its pods was not bought in vain, and fewer pods ask for the next one.
    let is_used = if fits { site.served.contains(&Workload::of(pod)) } else { !site.served.is_empty() };
    if !place.is_on_new_node || is_used {
        return Some(Verdict::Free(uid));
    }
    // The next plan knows the type's real size, or need not meet the same stranger.
    let promised = claim_at(state, &place.target).and_then(|claim| claim.status.as_ref()?.allocatable.as_ref());
    let is_smaller = amounts(promised).any(|(name, amount)| node.allocatable.get(name) < amount);
    Some(Verdict::Shunned { uid, node: node.name.clone(), has_excuse: site.has_stranger || (is_smaller && !fits) })
}

fn carry_out(state: &mut State, verdict: Verdict) {
    let (uid, shunned) = match verdict {
        Verdict::EndHold(target, cause) => return holds::end(state, &target, cause),
        Verdict::Free(uid) => (uid, None),
        Verdict::Shunned { uid, node, has_excuse } => (uid, Some((node, has_excuse))),
    };
    let Some(place) = state.steering.ledger.remove(&uid) else { return };
    let Place { pod, status, target, .. } = &place;
    state.revision += 1;
    if *status == Status::Waiting {
        tracing::debug!(%pod, ?target, "a pod did not bind where it was planned");
        provisioning::trigger(state);
    }
    if let Some((node, has_excuse)) = shunned
        && let Some(until) = state.steering.back_offs.strike(&place, &node, has_excuse, state.now)
    {
        let message = format!(
            "did not bind to node {node}, which was launched for it; no other is launched for it or its like before \
             {until:.0}. Its PodScheduled condition has kube-scheduler's reason"
        );
        tracing::warn!(%pod, "pod {message}");
        state.events.publish(&**pod, reasons::BACK_OFF, message);
    }
}
