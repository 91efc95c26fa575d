//! Letting pods onto the nodes that are held for them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::StreamExt;
use joiner_crds::Conditioned;
use joiner_crds::condition::LAUNCHED;
use joiner_model::{SignedDuration, Text, Timestamp, keys};
use joiner_state::PodRecord;
use serde_json::json;

use super::ledger::{Hold, Place, Status, Target};
use super::{claim_at, holds};
use crate::client::{Api, ApiError, Call, Lane, path};
use crate::events::reasons;
use crate::metrics::own::PODS_STEERED;
use crate::queue::{Key, Step};
use crate::state::State;

/// A toleration cannot be taken back, so each stays on the pod for good.
const MOST_STEERS: usize = 3;
/// Few enough that a pod whose node is up already never waits long for its turn.
const CHUNK: usize = 192;
/// These never read a pod's spec back. `kubectl apply` and many operators do, and then fail on the toleration, which
/// they cannot remove, or replace the pod.
const TOLERANT_OWNERS: [&str; 4] = ["ReplicaSet", "StatefulSet", "Job", "ReplicationController"];
/// Admission refuses some patches with a 500, as a passing fault would. This many in a row count as a refusal.
const MOST_FAULTS: u32 = 3;
/// How long a namespace that refused a patch goes unsteered.
const REFUSAL_MEMORY: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub(super) struct Outbox {
    /// Round, turn and pod uid. In order of turn, a pod seldom meets its node before its spread lets it bind.
    queue: BTreeSet<(u64, u32, Text)>,
    /// The patches that were sent and that the watch may not have shown yet.
    sent: HashMap<Text, Text>,
    /// By namespace.
    refused_until: HashMap<Text, Timestamp>,
    /// By pod uid: how many of its patches have been answered with a 500.
    faults: HashMap<Text, u32>,
}

/// Queues the pods of a held node, once it has launched: a toleration for a launch that fails would stay for good.
pub(super) fn queue_site(state: &mut State, target: &Target) {
    let is_due = claim_at(state, target).is_some_and(|claim| claim.is_true(LAUNCHED));
    let ledger = &mut state.steering.ledger;
    let Some(site) = ledger.sites.get_mut(target).filter(|site| site.hold == Hold::Held && is_due) else { return };
    site.is_steering = true;
    let site = &ledger.sites[target];
    let entries = ledger.places_at(site).map(|place| (site.round, place.turn, place.pod.uid.clone()));
    state.steering.tolerations.queue.extend(entries);
    state.queue.wake(Key::Tolerations);
}

/// For a pod that has just got a place on a node that may be up already.
pub(super) fn queue_first(state: &mut State, uid: Text) {
    let ledger = &state.steering.ledger;
    if ledger.place(&uid).and_then(|place| ledger.sites.get(&place.target)).is_some_and(|site| site.is_steering) {
        state.steering.tolerations.queue.insert((0, 0, uid));
        state.queue.wake(Key::Tolerations);
    }
}

/// Whether the pod can get onto its node if that is held.
pub(super) fn can_steer(state: &State, place: &Place) -> bool {
    let refused_until = state.steering.tolerations.refused_until.get(&place.pod.namespace);
    state.index.pod(&place.pod.uid).is_some_and(|record| {
        is_admitted(record, &place.target)
            || (record.steered_to.len() < MOST_STEERS
                && record.pod.owner.as_ref().is_some_and(|owner| TOLERANT_OWNERS.contains(&&*owner.kind))
                && refused_until.is_none_or(|until| *until <= state.now))
    })
}

/// For each pod that has a place there, whether the watch has shown its toleration.
pub(super) fn admissions<'s>(state: &'s State, target: &'s Target) -> impl Iterator<Item = bool> {
    let uids = state.steering.ledger.sites.get(target).into_iter().flat_map(|site| &site.places);
    uids.map(|uid| state.index.pod(uid).is_some_and(|record| is_admitted(record, target)))
}

fn is_admitted(record: &PodRecord, target: &Target) -> bool {
    record.ignores_holds || matches!(target, Target::Claim(name) if record.steered_to.contains(name))
}

pub(crate) fn send_tolerations(state: &mut State) -> Step {
    let mut chunk = Vec::new();
    while chunk.len() < CHUNK
        && let Some((_, _, uid)) = state.steering.tolerations.queue.pop_first()
    {
        chunk.extend(patch_for(state, &uid));
    }
    if chunk.is_empty() {
        let (ledger, outbox) = (&state.steering.ledger, &mut state.steering.tolerations);
        outbox.sent.retain(|uid, _| ledger.place(uid).is_some());
        outbox.faults.clear();
        return Step::Rest;
    }
    let link = state.link.clone();
    Step::run(async move {
        let patches = chunk.into_iter().map(|(record, claim)| async {
            let outcome = tolerate(&link.api, &record, &claim).await;
            (record, claim, outcome)
        });
        let outcomes: Vec<_> = futures::stream::FuturesUnordered::from_iter(patches).collect().await;
        link.ask(|state| {
            let failures: Vec<_> =
                outcomes.into_iter().map(|(record, claim, it)| note(state, &record, claim, it)).collect();
            // One pod's trouble must not slow the rest, so back off only if nothing got through.
            let all_failed = failures.iter().all(Result::is_err);
            Ok(failures.into_iter().filter(|_| all_failed).collect::<Result<(), _>>()?)
        })
        .await
    })
}

fn patch_for(state: &mut State, uid: &Text) -> Option<(Arc<PodRecord>, Text)> {
    let (ledger, record) = (&state.steering.ledger, state.index.pod(uid)?.clone());
    let place = ledger.place(uid).filter(|place| place.status == Status::Waiting)?;
    let target @ Target::Claim(claim) = &place.target else { return None };
    let is_sent = state.steering.tolerations.sent.get(uid) == Some(claim);
    if ledger.sites.get(target)?.hold != Hold::Held || is_sent || is_admitted(&record, target) {
        return None;
    }
    if !can_steer(state, place) {
        holds::end(state, &target.clone(), "unsteerable");
        return None;
    }
    state.steering.tolerations.sent.insert(uid.clone(), claim.clone());
    Some((record, claim.clone()))
}

async fn tolerate(api: &Api, record: &PodRecord, claim: &str) -> Result<(), ApiError> {
    let pod = &record.pod;
    let toleration = json!({"key": keys::HELD_TAINT, "operator": "Equal", "value": claim, "effect": "NoSchedule"});
    let add = |at, value| {
        let operations = json!([{"op": "test", "path": "/metadata/uid", "value": pod.uid}, {"op": "add", "path": at, "value": value}]);
        api.send(Call::json_patch(path::pod(&pod.namespace, &pod.name), &operations).in_lane(Lane::Steering))
    };
    match add("/spec/tolerations/-", toleration.clone()).await {
        // There may be no list to add to. If there is one, the server refuses to lose its entries.
        Err(error) if error.code == Some(422) && pod.shape.tolerations.is_empty() && record.steered_to.is_empty() => {
            add("/spec/tolerations", json!([toleration])).await
        }
        other => other,
    }
}

fn note(state: &mut State, record: &PodRecord, claim: Text, outcome: Result<(), ApiError>) -> Result<(), ApiError> {
    let (pod, target) = (&*record.pod, Target::Claim(claim));
    let is_lasting = outcome.as_ref().is_err_and(|error| error.code == Some(500)) && {
        let faults = state.steering.tolerations.faults.entry(pod.uid.clone()).or_default();
        *faults += 1;
        *faults >= MOST_FAULTS
    };
    match outcome {
        Ok(()) => {
            PODS_STEERED.inc(&[]);
            state.steering.ledger.advance(&target, state.now);
        }
        Err(error) if error.is_not_found() || !state.steering.has_place(&pod.uid) => {}
        Err(error) if error.is_refusal() || is_lasting => {
            let refusals = &mut state.steering.tolerations.refused_until;
            if refusals.is_empty() {
                tracing::warn!(%error, "cannot steer pods, so their nodes launch unheld and may be packed less well");
            }
            refusals.retain(|namespace, until| state.now < *until || *namespace == pod.namespace);
            if refusals.insert(pod.namespace.clone(), state.now + REFUSAL_MEMORY).is_none() {
                let message = format_args!("nodes for this namespace's pods launch unheld: {}", error.message);
                state.events.publish(pod, reasons::STEERING_REFUSED, message);
            }
            holds::end(state, &target, "unsteerable");
        }
        Err(error) => {
            state.steering.tolerations.sent.remove(&pod.uid);
            state.steering.tolerations.queue.insert((
                state.steering.ledger.round + 1,
                fastrand::u32(..),
                pod.uid.clone(),
            ));
            return Err(error);
        }
    }
    Ok(())
}
