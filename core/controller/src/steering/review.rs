//! The regular look at every site: ends holds, and frees the places of pods that are not coming.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::sync::Arc;

use joiner_model::{Owner, Resources, SignedDuration, Text, keys};
use joiner_state::{NodeRecord, PodRecord};

use super::ledger::{Hold, Place, Site, Status, Target, Workload};
use super::room::room;
use super::{claim_at, cordon, daemons, holds, is_available, is_leaving, is_open, node_at, tolerations};
use crate::events::reasons;
use crate::objects::{amounts, has_taint, missing_resource};
use crate::provisioning;
use crate::queue::Step;
use crate::state::State;

const PERIOD: SignedDuration = SignedDuration::from_secs(1);
/// How long a Ready node is held with nothing happening.
const STALL: SignedDuration = SignedDuration::from_secs(30);
/// From when the taint is put on, whatever happens.
const LONGEST_HOLD: SignedDuration = SignedDuration::from_mins(5);
/// How long a pod may take to bind to an open node: twice kube-scheduler's longest back-off.
const GRACE: SignedDuration = SignedDuration::from_secs(20);
/// Pods and nodes come by separate watches, so a refusal may be seen this much before the change that led to it.
const WATCH_SKEW: SignedDuration = SignedDuration::from_secs(1);
/// kube-scheduler tries each pending pod twice in this time, though a refusal for the same reason leaves no trace.
const SCHEDULER_PATIENCE: SignedDuration = SignedDuration::from_mins(10);
/// How long after a pod has gone its owner may take to make the next.
const SUCCESSION: SignedDuration = SignedDuration::from_secs(30);

enum Verdict {
    EndHold(Target, &'static str),
    Free(Text),
    /// Free the place, which is on a running node that has room for the pod.
    NotBound(Text),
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
    let is_tainted = |target: &&Target| node_at(state, target).is_some_and(|node| has_taint(node, keys::HELD_TAINT));
    let tainted: HashSet<_> = targets.iter().filter(is_tainted).collect();
    let (ledger, now) = (&mut state.steering.ledger, state.now);
    let before = ledger.sites.len();
    ledger.sites.retain(|target, site| !site.places.is_empty() || site.hold == Hold::Held || tainted.contains(target));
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
    let (node, now) = (node_at(state, target).cloned(), state.now);
    let is_tainted = node.as_ref().is_some_and(|node| has_taint(node, keys::HELD_TAINT));
    if let Some((claim, node)) = claim_at(state, target).cloned().zip(node.as_ref()).filter(|_| is_tainted) {
        holds::end_if_harmful(state, target, &claim, node);
    }
    let (is_ready, is_open) = (node.is_some_and(|node| node.is_ready() && !node.cordoned), is_open(state, target));
    let site = state.steering.ledger.site(target);
    if (is_ready && !site.was_ready) || (is_open && site.open_since.is_none()) {
        site.progress = now;
    }
    site.held_since = site.held_since.or(is_tainted.then_some(now));
    site.was_ready |= is_ready;
    site.open_since = site.open_since.or(is_open.then_some(now));
    if site.hold == Hold::Held && !site.is_steering {
        tolerations::queue_site(state, target);
    }
}

fn judge(state: &State) -> Vec<Verdict> {
    let ledger = &state.steering.ledger;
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
            verdicts.extend(hold_end(state, target, site).map(|cause| Verdict::EndHold(target.clone(), cause)));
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
                Status::Waiting if site.open_since.is_some() => no_show(state, site, place, &room, &booting),
                Status::Waiting => None,
            });
        }
    }
    verdicts
}

/// Why the hold should end now.
fn hold_end(state: &State, target: &Target, site: &Site) -> Option<&'static str> {
    let claim = claim_at(state, target)?;
    let is_due = |node: &&Arc<NodeRecord>| has_taint(node, keys::HELD_TAINT) || !cordon::is_closed(state, node);
    let Some(node) = node_at(state, target).filter(is_due) else {
        return site.places.is_empty().then_some("bound");
    };
    let lacks_devices = || missing_resource(claim, node).or_else(|| state.index.awaited_driver(claim, node)).is_some();
    if !has_taint(node, keys::HELD_TAINT) {
        Some("untainted")
    } else if !tolerations::admissions(state, target).any(|is_admitted| is_admitted) {
        Some("bound")
    } else if site.held_since.is_some_and(|since| since + LONGEST_HOLD <= state.now) {
        Some("deadline")
    } else if node.is_ready() && state.steering.ledger.last_progress(target) + STALL <= state.now {
        Some("stalled")
    // Its DaemonSet may select on a label that the node got only after its cordon.
    } else if node.is_ready() && lacks_devices() && !daemons::lacking(state, claim, node, |_| true).is_empty() {
        Some("device_plugin")
    } else {
        None
    }
}

/// What to do about a pod that has not bound to a node that is open.
fn no_show(state: &State, site: &Site, place: &Place, room: &Resources, booting: &HashSet<&Owner>) -> Option<Verdict> {
    let (pod, uid) = (&place.pod, place.pod.uid.clone());
    let Some(node) = node_at(state, &place.target) else { return Some(Verdict::Free(uid)) };
    let fits = pod.shape.requests.fits_in(room);
    let minds_peers = !pod.shape.spreads.is_empty() || !pod.shape.affinity.is_empty();
    if fits {
        let waits_for_peers = minds_peers && pod.owner.as_deref().is_some_and(|owner| booting.contains(owner));
        let opened = site.open_since.unwrap_or(state.now);
        // Other pods' progress extends the wait, but a steady stream of them must not extend it for ever.
        let latest = place.since.max(opened) + LONGEST_HOLD;
        let is_recent = state.now < state.steering.ledger.last_progress(&place.target) + GRACE && state.now < latest;
        // A pod that its scheduler has not tried since the node opened is not to blame.
        let is_untried = match place.refused.filter(|at| site.unblocked <= *at + WATCH_SKEW) {
            Some(refused) => state.now < refused + GRACE && state.now < latest,
            None => place.is_on_new_node && (state.now < latest || state.steering.last_scheduled <= opened),
        };
        if waits_for_peers || is_recent || is_untried || state.gangs.awaits(&pod.uid) {
            return None;
        }
    }
    if fits && !place.is_on_new_node && (!minds_peers || booting.is_empty()) {
        // A scheduler that is down binds nothing, and a new node would not help.
        let is_tried = place.refused.is_some() || place.since < state.steering.last_scheduled;
        let is_old = |record: &Arc<PodRecord>| record.created.is_none_or(|at| at + SCHEDULER_PATIENCE <= state.now);
        let counts = is_tried || state.index.pod(&uid).is_some_and(is_old);
        return Some(if counts { Verdict::NotBound(uid) } else { Verdict::Free(uid) });
    }
    // A node that runs others of its pods was not bought in vain, and fewer pods ask for the next one.
    let is_used = if fits { site.served.contains(&Workload::of(pod)) } else { !site.served.is_empty() };
    if !place.is_on_new_node || is_used {
        return Some(Verdict::Free(uid));
    }
    // No back-off if the node was smaller than promised or an unplanned pod took the room: a retry can succeed.
    let promised = claim_at(state, &place.target).and_then(|claim| claim.status.as_ref()?.allocatable.as_ref());
    let is_smaller = amounts(promised).any(|(name, amount)| node.allocatable.get(name) < amount);
    Some(Verdict::Shunned { uid, node: node.name.clone(), has_excuse: site.has_stranger || (is_smaller && !fits) })
}

fn carry_out(state: &mut State, verdict: Verdict) {
    let (uid, shunned) = match verdict {
        Verdict::EndHold(target, cause) => return holds::end(state, &target, cause),
        Verdict::Free(uid) => (uid, None),
        Verdict::NotBound(uid) => {
            if state.steering.not_bound.add(&uid, state.now)
                && let Some(record) = state.index.pod(&uid).cloned()
            {
                let message = "does not bind to running nodes that seem to suit it, so only new ones are planned for it. \
                               Its PodScheduled condition has kube-scheduler's reason";
                tracing::warn!(pod = %record.pod, "pod {message}");
                state.events.publish(&*record.pod, reasons::NOT_BOUND, message);
            }
            (uid, None)
        }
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
