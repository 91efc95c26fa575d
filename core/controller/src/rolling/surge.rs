//! Replacing a Deployment's last Ready pod first.

use std::sync::Arc;

use joiner_model::{Owner, SignedDuration, Strategy, Text};
use joiner_state::{Detached, Kind, PodRecord};

use super::pace::is_available;
use super::{POLL, Rolling};
use crate::events::reasons;
use crate::message::{Command, ReadyPods, Signal, Step};
use crate::outbox::Outbox;
use crate::view::View;

/// A ReplicaSet that has made no pod after this long is being refused, most likely by a quota.
const LONGEST_CREATION: SignedDuration = SignedDuration::from_secs(30);
/// How long a pod is left alone after it could not be replaced first.
const BACK_OFF: SignedDuration = SignedDuration::from_mins(10);
/// The API server's clock may be behind ours.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(5);

/// Whether a Deployment needs its detached pod.
#[derive(PartialEq)]
pub(super) enum Need {
    Serving,
    /// It may go as long as its successor is Ready.
    Replaced(ReadyPods),
    /// It is not Ready, or its Deployment is gone.
    None,
}

impl Rolling {
    pub(super) fn can_surge(&self, record: &PodRecord, strategy: &Strategy) -> bool {
        let history = record.pod.owner.as_deref().and_then(|owner| self.histories.get(owner));
        strategy.lets_surge(&record.pod, history.copied().unwrap_or_default())
    }

    pub(super) fn detach(
        &self,
        view: &View,
        pod: &Arc<PodRecord>,
        owner: &Owner,
        strategy: &Strategy,
    ) -> Option<Command> {
        let (deployment, uid) = view.index.deployment_of(owner)?;
        let detached = Detached {
            hash: pod.pod.labels.get(joiner_model::keys::TEMPLATE_HASH)?.clone(),
            replica_set: owner.name.clone(),
            deployment: deployment.into(),
            since: view.now,
            deadline: view.now + strategy.progress_deadline + strategy.min_ready,
        };
        Some(Command::DetachPod { pod: pod.clone(), detached, deployment_uid: uid.into() })
    }

    pub(super) fn need_of(&self, view: &View, record: &PodRecord) -> Need {
        let Some([replica_set, deployment]) = owners(record) else { return Need::Serving };
        if record.ready().is_none() || view.index.replicas_of(&deployment).is_none() {
            return Need::None;
        }
        let is_successor = |it: &&Arc<PodRecord>| {
            let strategy = view.index.strategy_of(it.pod.owner.as_deref().unwrap_or(&replica_set));
            !self.is_taken(view, it) && strategy.is_some_and(|strategy| is_available(view, it, &strategy))
        };
        let has_successor = view.index.pods_of(&deployment).iter().any(is_successor);
        if has_successor { Need::Replaced(ReadyPods { owner: deployment, least: 1 }) } else { Need::Serving }
    }

    /// Has a detached pod evicted, or puts it back.
    pub(crate) fn reconcile_detached(&mut self, view: &View, out: &mut Outbox, uid: &Text) -> Step {
        let Some(record) = view.index.pod(uid).filter(|it| it.deleted().is_none() && !it.is_finished()) else {
            return Step::Idle;
        };
        let (Some(detached), Some([replica_set, deployment])) = (record.detached(), owners(record)) else {
            return Step::Idle;
        };
        let (now, put_back) = (view.now, Command::ReattachPod(record.clone()).into());
        if view.index.replicas_of(&deployment) == Some(0) || !view.index.settings().gates.rolling_moves {
            return put_back;
        }
        let is_replaced = self.need_of(view, record) != Need::Serving;
        // A new leader first has time to evict it.
        let deadline =
            detached.deadline.max(if is_replaced { view.leading_since + LONGEST_CREATION } else { detached.since });
        let successors = view.index.pods_of(&deployment);
        let is_new = |it: &PodRecord| it.created().is_none_or(|at| detached.since <= at + CLOCK_SKEW);
        let mut successors =
            successors.iter().filter(|it| it.deleted().is_none() && !it.pod.detached && is_new(it)).peekable();
        let is_refused = !is_replaced && successors.peek().is_none() && detached.since + LONGEST_CREATION <= now;
        // After a new template its ReplicaSet would only stop it.
        let is_wanted_back = view.index.replicas_of(&replica_set).is_some_and(|replicas| replicas > 0);
        if !is_wanted_back || (!is_refused && now < deadline) {
            if is_replaced {
                out.signal(Signal::RequestEviction(uid.clone()));
            }
            return Step::At(now + POLL);
        }
        // Only a single replica can be waiting for a lock that the old pod holds. One that crashes would do no better alone.
        let is_single = view.index.replicas_of(&deployment) == Some(1);
        // A successor that was scheduled late says nothing about a lock.
        let halfway = detached.since + detached.since.duration_until(detached.deadline) / 2;
        let runs = |it: &PodRecord| {
            it.scheduled().is_some_and(|at| at <= halfway)
                && it.ready().is_none()
                && !it.pod.unstarted
                && !it.pod.restarted
        };
        let never_ready = is_single && !is_replaced && successors.any(|it| runs(it));
        let why = match () {
            () if is_refused => "no successor was created; is a ResourceQuota full?",
            () if is_replaced => "it could not be evicted",
            () if never_ready => {
                "its successor ran but was not Ready in time, so its pods will be evicted first from now on"
            }
            () => "its successor was not Ready in time",
        };
        self.fail(view, out, record, &replica_set, never_ready, why);
        put_back
    }

    /// Admission or RBAC does not let us detach the pod. The first refusal may be transient, so only the second
    /// disables surging.
    pub(crate) fn note_forbidden(&mut self, view: &View, out: &mut Outbox, record: &PodRecord, message: &str) {
        self.taken.remove(&record.pod.uid);
        let Some(owner) = record.pod.owner.as_deref() else { return };
        let is_lasting = !self.forbidden.insert(owner.clone());
        let outcome = if is_lasting { "its pods will be evicted first from now on" } else { "it will be tried again" };
        self.fail(view, out, record, owner, is_lasting, &format!("{outcome}: {message}"));
    }

    fn fail(&mut self, view: &View, out: &mut Outbox, record: &PodRecord, owner: &Owner, is_lasting: bool, why: &str) {
        let history = self.history(owner);
        (history.back_off, history.cannot_surge) = (Some(view.now + BACK_OFF), history.cannot_surge || is_lasting);
        if out.publish(&*record.pod, reasons::SURGE_FAILED, format_args!("The pod was not replaced first: {why}")) {
            tracing::warn!(pod = %record.pod, "a pod was not replaced first: {why}");
        }
    }
}

/// The ReplicaSet that a pod was detached from, and its Deployment.
fn owners(record: &PodRecord) -> Option<[Owner; 2]> {
    let detached = record.detached()?;
    let owners = [(Kind::ReplicaSet, &detached.replica_set), (Kind::Deployment, &detached.deployment)];
    Some(owners.map(|(kind, name)| Owner {
        kind: kind.name().into(),
        namespace: record.pod.namespace.clone(),
        name: name.clone(),
    }))
}
