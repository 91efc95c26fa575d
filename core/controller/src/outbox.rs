//! Where a module puts its signals and Kubernetes events.

use std::collections::VecDeque;
use std::fmt::Display;

use fastrand::Rng;
use joiner_cloud::EventReason;
use joiner_model::Timestamp;
use joiner_state::Index;

use crate::events::{Recorder, Subject};
use crate::message::{Job, Signal, When};

pub(crate) struct Outbox {
    /// The driver routes them all before it runs the next job.
    pub(crate) signals: VecDeque<Signal>,
    pub(crate) recorder: Recorder,
    pub(crate) rng: Rng,
}

impl Outbox {
    pub(crate) fn signal(&mut self, signal: Signal) {
        self.signals.push_back(signal);
    }

    pub(crate) fn wake(&mut self, job: Job) {
        self.wake_at(job, Timestamp::MIN);
    }

    pub(crate) fn wake_at(&mut self, job: Job, at: Timestamp) {
        self.signal(Signal::Wake(job, at));
    }

    pub(crate) fn restart(&mut self, job: Job) {
        self.signal(Signal::Restart(job));
    }

    /// Opens a batch of pending pods, or keeps it open.
    pub(crate) fn provision(&mut self) {
        self.signal(Signal::Provision(When::Batched));
    }

    /// Returns whether the event is sent, rather than muted or dropped. `message` is formatted only then.
    pub(crate) fn publish(&mut self, subject: impl Into<Subject>, reason: EventReason, message: impl Display) -> bool {
        self.recorder.publish(subject.into(), reason, message)
    }

    /// `name` is the claim's or the node's.
    pub(crate) fn publish_on_both(&mut self, index: &Index, name: &str, reason: EventReason, message: impl Display) {
        let Some(claim) = index.node(name).and_then(|node| index.claim_of(node)).or(index.claim(name)) else { return };
        self.publish(&**claim, reason, &message);
        if let Some(node) = index.node_of(claim) {
            self.publish(&**node, reason, &message);
        }
    }
}
