//! Moves pods as a rolling update would, so that a voluntary move causes no outage.
//!
//! Before a move evicts a pod, `pace` checks that its workload can spare it. A Deployment's last Ready pod is *replaced
//! first*, in `surge`: it is *detached* from its ReplicaSet, which starts another, and is evicted once that is available.
//!
//! A detached pod's annotation holds all that a new leader needs to go on.

mod pace;
mod surge;

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{MoveHistory, Owner, SignedDuration, Text, Timestamp};
use joiner_state::{Change, Context, PodRecord};
use rustc_hash::FxHashMap;

use crate::message::{Command, Job};
use crate::outbox::Outbox;
use crate::view::View;

const POLL: SignedDuration = SignedDuration::from_secs(1);
/// A request that has had no answer is taken to have failed after this long.
const LONGEST_REQUEST: SignedDuration = SignedDuration::from_mins(1);

#[derive(Default)]
pub(crate) struct Rolling {
    /// By pod uid: when we asked to evict or detach it, until the watch shows that.
    taken: FxHashMap<Text, Timestamp>,
    /// By owner: when a move last took one of its pods.
    last_taken: BTreeMap<Owner, Timestamp>,
    /// The owners whose pod we were once forbidden to detach.
    forbidden: BTreeSet<Owner>,
    /// By pod uid: since when its eviction has been waiting.
    waiting: FxHashMap<Text, Timestamp>,
    histories: BTreeMap<Owner, MoveHistory>,
}

/// What to do about a pod that a drain or a move wants evicted.
#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    Go(Box<Command>),
    Wait(Timestamp),
    /// Its node is not being deleted, and it cannot be replaced first.
    Cancel,
}

impl Rolling {
    pub(crate) fn fill(&mut self, view: &View, context: &mut Context) {
        self.histories.retain(|owner, it| {
            let is_recent = it.last_outage.is_some_and(|at| view.now < at + MoveHistory::BETWEEN_OUTAGES);
            is_recent || ((it.cannot_surge || it.back_off.is_some()) && view.index.replicas_of(owner).is_some())
        });
        self.last_taken.retain(|owner, at| {
            view.index.strategy_of(owner).is_some_and(|strategy| view.now < *at + strategy.progress_deadline)
        });
        self.forbidden.retain(|owner| self.histories.contains_key(owner));
        context.move_histories = self.histories.clone();
    }

    /// The last leader's outages are not known. So a pod that is younger than its owner is taken to have been moved.
    pub(crate) fn take_over(&mut self, view: &View, out: &mut Outbox) {
        for record in view.index.pods() {
            if record.detached().is_some() {
                out.wake(Job::DetachedPod(record.pod.uid.clone()));
            }
            let Some((owner, created)) = record.pod.owner.as_deref().zip(record.created()) else { continue };
            let is_first = |at: Timestamp| at.duration_until(created) < SignedDuration::from_mins(1);
            if created.duration_until(view.now) < MoveHistory::BETWEEN_OUTAGES
                && self.would_be_harmed(view, record)
                && !view.index.creation_of(owner).is_some_and(is_first)
            {
                self.history(owner).last_outage = Some(created);
            }
        }
    }

    pub(crate) fn observe(&mut self, out: &mut Outbox, change: &Change) {
        let Change::Pod(change) = change else { return };
        let Some(uid) = change.latest().map(|record| &record.pod.uid) else { return };
        let is_detached = |record: &PodRecord| record.detached().is_some();
        if change.new.as_deref().is_none_or(|record| record.deleted().is_some() || is_detached(record)) {
            self.taken.remove(uid);
        }
        // A pod that is put back begins a new wait, for its ReplicaSet to adopt it.
        if change.new.is_none() || change.became(|record| !is_detached(record)) {
            self.waiting.remove(uid);
        } else if change.became(is_detached) {
            out.wake(Job::DetachedPod(uid.clone()));
        }
    }

    /// The command that [`Self::judge`] gave is being run.
    pub(crate) fn note_taken(&mut self, view: &View, record: &PodRecord) {
        let Some(owner) = record.pod.owner.as_ref().filter(|_| pace::move_began(view, record).is_some()) else {
            return;
        };
        self.taken.insert(record.pod.uid.clone(), view.now);
        self.last_taken.insert(Owner::clone(owner), view.now);
        if self.would_be_harmed(view, record) {
            self.history(owner).last_outage = Some(view.now);
        }
    }

    /// The server has refused the eviction, so the pod certainly runs.
    pub(crate) fn note_refused(&mut self, uid: &str) {
        self.taken.remove(uid);
    }

    fn is_taken(&self, view: &View, record: &PodRecord) -> bool {
        self.taken.get(&record.pod.uid).is_some_and(|at| view.now < *at + LONGEST_REQUEST)
    }

    fn history(&mut self, owner: &Owner) -> &mut MoveHistory {
        self.histories.entry(owner.clone()).or_default()
    }

    fn would_be_harmed(&self, view: &View, record: &PodRecord) -> bool {
        let Some(owner) = record.pod.owner.as_deref() else { return false };
        let strategy = view.index.strategy_of(owner);
        &*owner.kind == "Job" || strategy.is_some_and(|it| it.replicas == 1 && !self.can_surge(record, &it))
    }
}
