//! Letting pods onto the nodes that are held for them.

use std::collections::BTreeSet;
use std::sync::Arc;

use joiner_crds::Conditioned;
use joiner_crds::condition::LAUNCHED;
use joiner_model::{SignedDuration, Text, Timestamp};
use joiner_state::PodRecord;
use rustc_hash::FxHashMap;

use super::Steering;
use super::targets::claim_at;
use crate::client::ApiError;
use crate::events::reasons;
use crate::message::{Command, Job, Step};
use crate::metrics::own::PODS_STEERED;
use crate::nominations::{Hold, Nomination, Status, Target};
use crate::outbox::Outbox;
use crate::view::View;

/// A toleration cannot be taken back, so each stays on the pod for good.
const MOST_STEERS: usize = 3;
/// Few enough that a pod whose node is up already never waits long for its turn.
const CHUNK: usize = 192;
/// These never read a pod's spec back. `kubectl apply` and many operators do, and then fail on the toleration, which
/// they cannot remove, or replace the pod.
const TOLERANT_OWNERS: [&str; 4] = ["ReplicaSet", "StatefulSet", "Job", "ReplicationController"];
/// Admission refuses some patches with a 500, which looks like a passing error. This many in a row count as a refusal.
const MOST_SERVER_ERRORS: u32 = 3;
/// How long a namespace that refused a patch goes unsteered.
const REFUSAL_MEMORY: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub(super) struct Tolerations {
    /// Plan, turn and pod uid. Sent in order of turn, a pod is seldom tried before its spread lets it bind.
    queue: BTreeSet<(u64, u32, Text)>,
    /// The patches that were sent and that the watch may not have shown yet.
    sent: FxHashMap<Text, Text>,
    /// By namespace.
    refused_until: FxHashMap<Text, Timestamp>,
    /// By pod uid: how many of its patches have been answered with a 500.
    server_errors: FxHashMap<Text, u32>,
}

impl Steering {
    /// Queues the pods of a held node, once it has launched: a toleration for a launch that fails would stay for good.
    pub(super) fn queue_tolerations(&mut self, view: &View, out: &mut Outbox, target: &Target) {
        let is_due = claim_at(view, target).is_some_and(|claim| claim.is_true(LAUNCHED));
        let nominations = &mut self.nominations;
        let Some(destination) = nominations.held_mut(target).filter(|_| is_due) else { return };
        destination.is_steering = true;
        let plan = destination.plan;
        self.tolerations.queue.extend(nominations.to(target).map(|it| (plan, it.turn, it.pod.uid.clone())));
        out.wake(Job::Tolerations);
    }

    /// For a pod that has just been nominated to a node that may be up already.
    pub(super) fn queue_toleration_first(&mut self, out: &mut Outbox, uid: Text) {
        let destination = self.nominations.get(&uid).and_then(|it| self.nominations.destinations.get(&it.target));
        if destination.is_some_and(|destination| destination.is_steering) {
            self.tolerations.queue.insert((0, 0, uid));
            out.wake(Job::Tolerations);
        }
    }

    /// Whether the pod can get onto its node if that is held.
    pub(super) fn can_steer(&self, view: &View, nomination: &Nomination) -> bool {
        let refused_until = self.tolerations.refused_until.get(&nomination.pod.namespace);
        view.index.pod(&nomination.pod.uid).is_some_and(|record| {
            tolerates_hold(record, &nomination.target)
                || (record.tolerated_holds.len() < MOST_STEERS
                    && record.pod.owner.as_ref().is_some_and(|owner| TOLERANT_OWNERS.contains(&&*owner.kind))
                    && refused_until.is_none_or(|until| *until <= view.now))
        })
    }

    /// For each pod that is nominated there, whether the watch has shown its toleration.
    pub(super) fn tolerations_seen<'s>(&'s self, view: &'s View, target: &'s Target) -> impl Iterator<Item = bool> {
        let uids = self.nominations.destinations.get(target).into_iter().flat_map(|destination| &destination.pods);
        uids.map(|uid| view.index.pod(uid).is_some_and(|record| tolerates_hold(record, target)))
    }

    pub(crate) fn send_tolerations(&mut self, view: &View, out: &mut Outbox) -> Step {
        let mut chunk = Vec::new();
        while chunk.len() < CHUNK
            && let Some((_, _, uid)) = self.tolerations.queue.pop_first()
        {
            chunk.extend(self.patch_for(view, out, &uid));
        }
        if chunk.is_empty() {
            let (nominations, tolerations) = (&self.nominations, &mut self.tolerations);
            tolerations.sent.retain(|uid, _| nominations.get(uid).is_some());
            tolerations.server_errors.clear();
            return Step::Idle;
        }
        Command::AddTolerations(chunk).into()
    }

    fn patch_for(&mut self, view: &View, out: &mut Outbox, uid: &Text) -> Option<(Arc<PodRecord>, Text)> {
        let (nominations, record) = (&self.nominations, view.index.pod(uid)?.clone());
        let nomination = nominations.get(uid).filter(|nomination| nomination.status == Status::Pending)?;
        let target @ Target::Claim(claim) = &nomination.target else { return None };
        let is_sent = self.tolerations.sent.get(uid) == Some(claim);
        if nominations.destinations.get(target)?.hold != Hold::Held || is_sent || tolerates_hold(&record, target) {
            return None;
        }
        if !self.can_steer(view, nomination) {
            self.end_hold(view, out, &target.clone(), "unsteerable");
            return None;
        }
        self.tolerations.sent.insert(uid.clone(), claim.clone());
        Some((record, claim.clone()))
    }

    pub(crate) fn note_toleration(
        &mut self,
        view: &View,
        out: &mut Outbox,
        record: &PodRecord,
        claim: Text,
        outcome: Result<(), ApiError>,
    ) {
        let (pod, target) = (&*record.pod, Target::Claim(claim));
        let is_lasting = outcome.as_ref().is_err_and(|error| error.code == Some(500)) && {
            let server_errors = self.tolerations.server_errors.entry(pod.uid.clone()).or_default();
            *server_errors += 1;
            *server_errors >= MOST_SERVER_ERRORS
        };
        match outcome {
            Ok(()) => {
                PODS_STEERED.inc(&[]);
                self.nominations.note_progress(&target, view.now);
            }
            Err(error) if error.is_not_found() || !self.nominations.has(&pod.uid) => {}
            Err(error) if error.is_refusal() || is_lasting => {
                let refusals = &mut self.tolerations.refused_until;
                if refusals.is_empty() {
                    tracing::warn!(%error, "cannot steer pods, so their nodes launch unheld and may be packed less well");
                }
                refusals.retain(|namespace, until| view.now < *until || *namespace == pod.namespace);
                if refusals.insert(pod.namespace.clone(), view.now + REFUSAL_MEMORY).is_none() {
                    let message = format_args!("nodes for this namespace's pods launch unheld: {}", error.message);
                    out.publish(pod, reasons::STEERING_REFUSED, message);
                }
                self.end_hold(view, out, &target, "unsteerable");
            }
            // It is sent again last, in a random order, so that one that keeps failing delays no other.
            Err(_) => {
                self.tolerations.sent.remove(&pod.uid);
                self.tolerations.queue.insert((self.nominations.plan + 1, out.rng.u32(..), pod.uid.clone()));
            }
        }
    }
}

fn tolerates_hold(record: &PodRecord, target: &Target) -> bool {
    record.ignores_holds || matches!(target, Target::Claim(name) if record.tolerated_holds.contains(name))
}
