//! Whether a workload can spare a pod now.

use std::sync::Arc;

use joiner_model::{Owner, SignedDuration, Strategy, Timestamp, keys};
use joiner_state::PodRecord;

use super::surge::Need;
use super::{POLL, Rolling, Verdict};
use crate::events::reasons;
use crate::message::{Command, ReadyPods};
use crate::objects::{half_of_drain, is_deleting, voluntary_since};
use crate::outbox::Outbox;
use crate::view::View;

/// A wait that is longer than this is named in an event.
const NOTEWORTHY: SignedDuration = SignedDuration::from_mins(2);
const LONGEST_ADOPTION: SignedDuration = SignedDuration::from_mins(1);

impl Rolling {
    pub(crate) fn judge(&mut self, view: &View, out: &mut Outbox, record: &Arc<PodRecord>) -> Verdict {
        let evict = |keeps| Verdict::Go(Box::new(Command::EvictPod { pod: record.clone(), keeps }));
        let node = record.node.as_deref().unwrap_or_default();
        let is_draining = view.index.node(node).is_none_or(|node| node.deleted.is_some())
            || view.claim_of_node(node).is_some_and(|claim| is_deleting(&**claim));
        let evict_if_draining = |keeps| if is_draining { evict(keeps) } else { Verdict::Cancel };
        if record.detached().is_some() {
            return match self.need_of(view, record) {
                Need::None => evict(None),
                Need::Replaced(successor) => evict(Some(successor)),
                Need::Serving => self.wait(view, out, record, "waits for its successor to be available"),
            };
        }
        // A pod that was put back has no owner until its ReplicaSet adopts it.
        let is_orphan = record.pod.owner.is_none() && record.pod.labels.get(keys::TEMPLATE_HASH).is_some();
        let may_be_adopted = self.waiting.get(&record.pod.uid).is_none_or(|since| view.now < *since + LONGEST_ADOPTION);
        if is_orphan && may_be_adopted && move_began(view, record).is_some() {
            return self.wait(view, out, record, "waits for its ReplicaSet to adopt it");
        }
        let owner = record.pod.owner.as_deref().filter(|_| !record.pod.opts_out_of_rolling);
        let (Some(began), Some((owner, strategy))) =
            (move_began(view, record), owner.and_then(|it| Some((it, view.index.strategy_of(it)?))))
        else {
            return evict_if_draining(None);
        };
        let (is_opted_out, replicas) =
            (strategy.max_unavailable == u32::MAX, view.index.replicas_of(owner).unwrap_or(0));
        if is_opted_out || record.ready().is_none() || replicas == 0 {
            return evict_if_draining(None);
        }

        let Siblings { ready, taken, unavailable } = self.siblings(view, record, owner, &strategy, began);
        if unavailable >= strategy.max_unavailable || (ready == 0 && unavailable > 0) {
            let why = format!("waits for other pods of {} to be available", strategy.workload);
            return self.wait(view, out, record, &why);
        }
        if ready > 0 {
            return evict_if_draining(Some(ReadyPods { owner: owner.clone(), least: taken + 2 }));
        }
        // A PDB that never allows an eviction means "leave it alone". Detached, the pod would no longer count for it.
        if view.last_snapshot.pdbs_never_allow(&record.pod) {
            // An eviction could succeed only if the PDB has changed, and would then take the workload down.
            let why = "has a PodDisruptionBudget that allows no eviction";
            return if is_draining { self.wait(view, out, record, why) } else { Verdict::Cancel };
        }
        if !self.can_surge(record, &strategy) {
            let why = format!("is the last Ready pod of {}, and waits for another", strategy.workload);
            return if replicas > 1 { self.wait(view, out, record, &why) } else { evict_if_draining(None) };
        }
        let back_off = self.histories.get(owner).and_then(|it| it.back_off).filter(|until| view.now < *until);
        let detach = self.detach(view, record, owner, &strategy);
        match detach.filter(|_| back_off.is_none() && !view.index.is_rolling_out(&strategy.workload)) {
            Some(command) => Verdict::Go(Box::new(command)),
            None if back_off.is_some() && !is_draining => Verdict::Cancel,
            None => {
                let why = format!("is the last Ready pod of {}, and cannot be replaced first now", strategy.workload);
                self.wait(view, out, record, &why)
            }
        }
    }

    fn siblings(&self, view: &View, of: &PodRecord, owner: &Owner, strategy: &Strategy, began: Timestamp) -> Siblings {
        let (mut siblings, mut active, mut is_any_stopping) = (Siblings::default(), 1, false);
        let is_recent = |at: Timestamp| view.now < at + strategy.progress_deadline;
        for record in view.index.pods_of(owner).into_iter().filter(|it| it.pod.uid != of.pod.uid && !it.pod.detached) {
            if record.deleted().is_some() {
                is_any_stopping |= !record.is_finished();
                continue;
            }
            let is_taken = self.is_taken(view, record);
            // A pod that is still broken after the progress deadline would hold the move up for good.
            let is_starting = record.created().is_none_or(is_recent) && !is_available(view, record, strategy);
            siblings.taken += u32::from(is_taken);
            siblings.ready += u32::from(!is_taken && record.ready().is_some());
            siblings.unavailable += u32::from(is_taken || is_starting);
            active += 1;
        }
        // Missing pods count only until the progress deadline, or while an old pod is stopping.
        if is_any_stopping || is_recent(began) || self.last_taken.get(owner).copied().is_some_and(is_recent) {
            siblings.unavailable += view.index.replicas_of(owner).unwrap_or(0).saturating_sub(active);
        }
        siblings
    }

    fn wait(&mut self, view: &View, out: &mut Outbox, record: &PodRecord, why: &str) -> Verdict {
        let since = *self.waiting.entry(record.pod.uid.clone()).or_insert(view.now);
        let node = record.node.as_ref().and_then(|node| view.index.node(node));
        if let Some(node) = node.filter(|_| since + NOTEWORTHY <= view.now) {
            out.publish(
                &**node,
                reasons::FAILED_DRAINING,
                format_args!("Failed to drain node: pod {} {why}", record.pod),
            );
        }
        Verdict::Wait(view.now + POLL)
    }
}

/// The other pods of a pod's owner.
#[derive(Default)]
struct Siblings {
    ready: u32,
    /// Being evicted, though the watch has not shown that.
    taken: u32,
    /// Taken, missing, or new and not available yet.
    unavailable: u32,
}

pub(super) fn is_available(view: &View, record: &PodRecord, strategy: &Strategy) -> bool {
    let is_proven =
        |since: Timestamp| strategy.min_ready.is_zero() || since.duration_until(view.now) >= strategy.min_ready;
    record.deleted().is_none() && !record.pod.detached && record.ready().is_some_and(is_proven)
}

/// `None` unless a voluntary move is removing the pod's node, and the instance can wait.
pub(super) fn move_began(view: &View, record: &PodRecord) -> Option<Timestamp> {
    let claim = view.claim_of_node(record.node.as_ref()?).filter(|claim| view.is_claim_leaving(claim))?;
    let is_late = half_of_drain(claim).is_some_and(|half| half <= view.now);
    voluntary_since(claim).filter(|_| !is_late)
}
