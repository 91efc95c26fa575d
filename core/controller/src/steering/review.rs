//! The regular review of every destination: it ends holds, and drops the nominations of pods that are not coming.

use std::cell::LazyCell;
use std::sync::Arc;

use joiner_model::{Owner, Resources, SignedDuration, Text, keys};
use joiner_state::{NodeRecord, PodRecord};
use rustc_hash::FxHashSet;

use super::Steering;
use super::targets::{claim_at, is_available, is_open, node_at};
use crate::daemons::missing_daemons;
use crate::events::reasons;
use crate::fit::free_resources;
use crate::message::Step;
use crate::nominations::{Destination, Hold, Nomination, Status, Target, Workload};
use crate::objects::{amounts, has_taint, missing_resource};
use crate::outbox::Outbox;
use crate::view::View;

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
const SUCCESSOR_WAIT: SignedDuration = SignedDuration::from_secs(30);

enum Verdict {
    EndHold(Target, &'static str),
    Drop(Text),
    /// The pod did not bind to a running node that has room for it. Its nomination is dropped.
    NotBound(Text),
    /// The pod did not bind to the node launched for it. Its nomination is dropped, and its workload backs off.
    BackOff {
        uid: Text,
        node: Text,
        may_retry: bool,
    },
}

impl Steering {
    /// `gang_pods` are the uids of pods that their scheduler may be holding back for the rest of their gang.
    pub(crate) fn review(&mut self, view: &View, out: &mut Outbox, gang_pods: &FxHashSet<Text>) -> Step {
        let targets: Vec<_> = self.nominations.destinations.keys().cloned().collect();
        targets.iter().for_each(|target| self.update_destination(view, out, target));
        for verdict in self.judge(view, gang_pods) {
            self.carry_out(view, out, verdict);
        }
        let is_tainted = |target: &&Target| node_at(view, target).is_some_and(|node| has_taint(node, keys::HELD_TAINT));
        let tainted: FxHashSet<_> = targets.iter().filter(is_tainted).collect();
        let (nominations, now) = (&mut self.nominations, view.now);
        nominations.destinations.retain(|target, destination| {
            !destination.pods.is_empty() || destination.hold == Hold::Held || tainted.contains(target)
        });
        nominations.plan_progress.retain(|_, progress| now < *progress + STALL);
        if nominations.destinations.is_empty() { Step::Idle } else { Step::At(now + PERIOD) }
    }

    /// Restarts a destination's clocks while it cannot be expected to make progress.
    fn update_destination(&mut self, view: &View, out: &mut Outbox, target: &Target) {
        if !is_available(view, target) {
            self.end_hold(view, out, target, "leaving");
            if self.nominations.remove_destination(target) {
                out.provision();
            }
            return;
        }
        let (node, now) = (node_at(view, target).cloned(), view.now);
        let is_tainted = node.as_ref().is_some_and(|node| has_taint(node, keys::HELD_TAINT));
        if let Some((claim, node)) = claim_at(view, target).cloned().zip(node.as_ref()).filter(|_| is_tainted) {
            self.end_hold_if_harmful(view, out, target, &claim, node);
        }
        let (is_ready, is_open) = (node.is_some_and(|node| node.is_ready() && !node.cordoned), is_open(view, target));
        let destination = self.nominations.destination(target);
        if (is_ready && !destination.was_ready) || (is_open && destination.open_since.is_none()) {
            destination.progress = now;
        }
        destination.held_since = destination.held_since.or(is_tainted.then_some(now));
        destination.was_ready |= is_ready;
        destination.open_since = destination.open_since.or(is_open.then_some(now));
        if destination.hold == Hold::Held && !destination.is_steering {
            self.queue_tolerations(view, out, target);
        }
    }

    fn judge(&self, view: &View, gang_pods: &FxHashSet<Text>) -> Vec<Verdict> {
        let nominations = &self.nominations;
        let booting = LazyCell::new(|| {
            let closed = nominations.destinations.keys().filter(|target| !is_open(view, target));
            FxHashSet::from_iter(closed.flat_map(|it| nominations.to(it)).filter_map(|it| it.pod.owner.as_deref()))
        });
        let mut verdicts = Vec::new();
        for (target, destination) in &nominations.destinations {
            let node = node_at(view, target);
            if destination.hold == Hold::Held {
                verdicts.extend(
                    self.hold_end(view, target, destination).map(|cause| Verdict::EndHold(target.clone(), cause)),
                );
            }
            let room = LazyCell::new(|| node.map(|node| free_resources(view, node)).unwrap_or_default());
            for nomination in nominations.at(destination) {
                let drop = || Verdict::Drop(nomination.pod.uid.clone());
                verdicts.extend(match &nomination.status {
                    Status::Moving(from) => (view.index.node(from).is_some() && !view.is_node_leaving(from)).then(drop),
                    Status::Evicted => {
                        let gone = nomination.since
                            + view.index.pod(&nomination.pod.uid).map_or(SignedDuration::ZERO, |_| LONGEST_HOLD);
                        (gone + SUCCESSOR_WAIT <= view.now).then(drop)
                    }
                    Status::Pending if destination.open_since.is_some() => {
                        self.judge_unbound(view, destination, nomination, &room, &booting, gang_pods)
                    }
                    Status::Pending => None,
                });
            }
        }
        verdicts
    }

    /// Why the hold should end now.
    fn hold_end(&self, view: &View, target: &Target, destination: &Destination) -> Option<&'static str> {
        let claim = claim_at(view, target)?;
        let is_due = |node: &&Arc<NodeRecord>| has_taint(node, keys::HELD_TAINT) || !self.is_closed(node);
        let Some(node) = node_at(view, target).filter(is_due) else {
            return destination.pods.is_empty().then_some("bound");
        };
        let lacks_devices =
            || missing_resource(claim, node).or_else(|| view.index.awaited_driver(claim, node)).is_some();
        if !has_taint(node, keys::HELD_TAINT) {
            Some("untainted")
        } else if !self.tolerations_seen(view, target).any(|is_admitted| is_admitted) {
            Some("bound")
        } else if destination.held_since.is_some_and(|since| since + LONGEST_HOLD <= view.now) {
            Some("deadline")
        } else if node.is_ready() && self.nominations.last_progress(target) + STALL <= view.now {
            Some("stalled")
        // Its DaemonSet may select on a label that the node got only after its cordon.
        } else if node.is_ready() && lacks_devices() && !missing_daemons(view, claim, node, |_| true).is_empty() {
            Some("device_plugin")
        } else {
            None
        }
    }

    /// What to do about a pod that has not bound to a node that is open.
    fn judge_unbound(
        &self,
        view: &View,
        destination: &Destination,
        nomination: &Nomination,
        room: &Resources,
        booting: &FxHashSet<&Owner>,
        gang_pods: &FxHashSet<Text>,
    ) -> Option<Verdict> {
        let (pod, uid) = (&nomination.pod, nomination.pod.uid.clone());
        let Some(node) = node_at(view, &nomination.target) else { return Some(Verdict::Drop(uid)) };
        let fits = pod.shape.requests.fits_in(room);
        let depends_on_peers = !pod.shape.spreads.is_empty() || !pod.shape.affinity.is_empty();
        if fits {
            let waits_for_peers = depends_on_peers && pod.owner.as_deref().is_some_and(|owner| booting.contains(owner));
            let opened = destination.open_since.unwrap_or(view.now);
            // Other pods' progress extends the wait, but a steady stream of them must not extend it for ever.
            let latest = nomination.since.max(opened) + LONGEST_HOLD;
            let is_recent = view.now < self.nominations.last_progress(&nomination.target) + GRACE && view.now < latest;
            // A pod keeps its nomination until its scheduler has tried it since the node opened.
            let is_untried = match nomination.refused.filter(|at| destination.unblocked <= *at + WATCH_SKEW) {
                Some(refused) => view.now < refused + GRACE && view.now < latest,
                None => nomination.is_on_new_node && (view.now < latest || self.last_scheduled <= opened),
            };
            if waits_for_peers || is_recent || is_untried || gang_pods.contains(&pod.uid) {
                return None;
            }
        }
        if fits && !nomination.is_on_new_node && (!depends_on_peers || booting.is_empty()) {
            // A scheduler that is down binds nothing, and a new node would not help.
            let is_tried = nomination.refused.is_some() || nomination.since < self.last_scheduled;
            let is_old =
                |record: &Arc<PodRecord>| record.created().is_none_or(|at| at + SCHEDULER_PATIENCE <= view.now);
            let counts = is_tried || view.index.pod(&uid).is_some_and(is_old);
            return Some(if counts { Verdict::NotBound(uid) } else { Verdict::Drop(uid) });
        }
        // No back-off if the node took other planned pods: each launch then leaves fewer pods, so launches end.
        let is_used = if fits {
            destination.bound_workloads.contains(&Workload::of(pod))
        } else {
            !destination.bound_workloads.is_empty()
        };
        if !nomination.is_on_new_node || is_used {
            return Some(Verdict::Drop(uid));
        }
        // No back-off if the node was smaller than promised or an unplanned pod took the room: a retry can succeed.
        let promised =
            claim_at(view, &nomination.target).and_then(|claim| claim.status.as_ref()?.allocatable.as_deref());
        let is_smaller = amounts(promised).any(|(name, amount)| node.allocatable.get(name) < amount);
        Some(Verdict::BackOff {
            uid,
            node: node.name.clone(),
            may_retry: destination.has_unplanned_pod || (is_smaller && !fits),
        })
    }

    fn carry_out(&mut self, view: &View, out: &mut Outbox, verdict: Verdict) {
        let (uid, back_off) = match verdict {
            Verdict::EndHold(target, cause) => return self.end_hold(view, out, &target, cause),
            Verdict::Drop(uid) => (uid, None),
            Verdict::NotBound(uid) => {
                if self.not_bound.add(&uid, view.now)
                    && let Some(record) = view.index.pod(&uid).cloned()
                {
                    let message = "does not bind to running nodes that seem to suit it, so only new ones are planned for it. \
                               Its PodScheduled condition has kube-scheduler's reason";
                    tracing::warn!(pod = %record.pod, "pod {message}");
                    out.publish(&*record.pod, reasons::NOT_BOUND, message);
                }
                (uid, None)
            }
            Verdict::BackOff { uid, node, may_retry } => (uid, Some((node, may_retry))),
        };
        let Some(nomination) = self.nominations.remove(&uid) else { return };
        let Nomination { pod, status, target, .. } = &nomination;
        if *status == Status::Pending {
            tracing::debug!(%pod, ?target, "a pod did not bind where it was planned");
            out.provision();
        }
        if let Some((node, may_retry)) = back_off
            && let Some(until) = self.back_offs.add_failure(&nomination, &node, may_retry, view.now)
        {
            let message = format!(
                "did not bind to node {node}, which was launched for it; no other is launched for it or its like before \
             {until:.0}. Its PodScheduled condition has kube-scheduler's reason"
            );
            tracing::warn!(%pod, "pod {message}");
            out.publish(&**pod, reasons::BACK_OFF, message);
        }
    }
}
