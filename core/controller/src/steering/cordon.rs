//! The cordon that keeps workloads off a new node until its DaemonSet pods are bound, which all tolerate a cordon.
//!
//! It also stands in for a hold until the node's pods have their tolerations, and then becomes that hold in one patch.

use joiner_crds::condition::INITIALIZED;
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{Effect, Owner, SignedDuration, Taint, Text, Timestamp, keys};
use joiner_state::{NodeRecord, PodRecord, Transition};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Steering;
use crate::daemons::missing_daemons;
use crate::events::reasons;
use crate::fit::{as_started, could_run};
use crate::message::Job;
use crate::nominations::Target;
use crate::objects::{has_taint, is_registered, name_of, startup_taint, uncordon};
use crate::outbox::Outbox;
use crate::view::View;

/// How long a node that has started waits, with no DaemonSet pod bound or no toleration added anywhere.
const PATIENCE: SignedDuration = SignedDuration::from_secs(10);
/// In a large scale-up DaemonSet pods are made slowly. Other nodes' pods extend the wait to this much.
const LONGEST_QUEUE: SignedDuration = SignedDuration::from_mins(2);
/// From when the node is Ready, whatever happens.
const LONGEST_CORDON: SignedDuration = SignedDuration::from_mins(5);
const POLL: SignedDuration = SignedDuration::from_secs(1);

#[derive(Default)]
pub(super) struct Cordons {
    /// By node.
    waits: FxHashMap<Text, Wait>,
    /// Booting nodes that the last leader left with no cordon.
    to_restore: FxHashSet<Text>,
    last_daemon_bound: Timestamp,
}

#[derive(Clone, Copy)]
struct Wait {
    ready: Timestamp,
    /// When it was first seen with no startup taint.
    started: Option<Timestamp>,
}

impl Cordons {
    pub(super) fn forget(&mut self, node: &str) {
        self.waits.remove(node);
        self.to_restore.remove(node);
    }
}

impl Steering {
    /// Has booting nodes cordoned again: a leader that shuts down removes every cordon, and Karpenter sets none.
    pub(super) fn restore_cordons(&mut self, view: &View) {
        let booting = view.index.nodes().filter(|node| is_registered(node) && is_booting(view, node) && !node.cordoned);
        self.cordons.to_restore = booting.map(|node| node.name.clone()).collect();
    }

    /// Whether no workload can have bound to the node yet, nor will before we say so.
    pub(super) fn is_closed(&self, node: &NodeRecord) -> bool {
        !is_registered(node) || node.has_own_cordon() || self.cordons.to_restore.contains(&node.name)
    }

    /// Cordons a node as it registers, unless it has nothing to wait for.
    pub(crate) fn register(&mut self, view: &View, out: &mut Outbox, claim: &NodeClaim, node: &mut NodeRecord) {
        // Somebody else's cordon stays.
        if !node.cordoned {
            cordon(node);
            self.uncordon_if_due(view, out, claim, node);
        }
    }

    /// Returns when to check again.
    pub(super) fn update_cordon(&mut self, view: &View, out: &mut Outbox, node: &mut NodeRecord) -> Option<Timestamp> {
        let is_wanted = self.cordons.to_restore.contains(&node.name) && !node.cordoned && is_booting(view, node);
        if is_wanted {
            cordon(node);
        } else {
            self.cordons.to_restore.remove(&node.name);
        }
        let Some(claim) = view.index.claim_of(node).filter(|_| node.has_own_cordon()).cloned() else {
            // A person has uncordoned it. If our annotation stayed, we would take their next cordon for ours.
            uncordon(node);
            self.cordons.forget(&node.name);
            return None;
        };
        let next_check = self.uncordon_if_due(view, out, &claim, node);
        if next_check.is_none() {
            self.cordons.to_restore.remove(&node.name);
        }
        next_check
    }

    /// Returns when to check again, if the cordon stays.
    fn uncordon_if_due(
        &mut self,
        view: &View,
        out: &mut Outbox,
        claim: &NodeClaim,
        node: &mut NodeRecord,
    ) -> Option<Timestamp> {
        if !view.knows_holds() {
            return Some(view.now + POLL);
        }
        let target = Target::Claim(name_of(claim).into());
        let missing = missing_daemons(view, claim, node, |_| true);
        let lacks_tolerations = self.is_held(&target) && self.tolerations_seen(view, &target).any(|is_in| !is_in);
        if !missing.is_empty() || lacks_tolerations {
            if let Some(at) = self.next_cordon_check(view, claim, node, &missing, lacks_tolerations.then_some(&target))
            {
                return Some(at);
            }
            if lacks_tolerations {
                self.end_hold(view, out, &target, "stalled");
            }
            if !missing.is_empty() {
                let names = Vec::from_iter(missing.iter().map(ToString::to_string)).join(", ");
                let message = format_args!("No pod of {names} has been bound to the node, which now takes workloads");
                out.publish_on_both(&view.index, name_of(claim), reasons::DAEMON_NOT_READY, message);
            }
        }
        uncordon(node);
        self.end_hold_if_harmful(view, out, &target, claim, node);
        if !has_taint(node, keys::HELD_TAINT) {
            node.taints.extend(self.hold_taint(name_of(claim)));
        }
        None
    }

    /// `None` once the wait for these DaemonSets, and for the tolerations of the destination's pods, is over.
    fn next_cordon_check(
        &mut self,
        view: &View,
        claim: &NodeClaim,
        node: &NodeRecord,
        missing: &[Owner],
        unsteered: Option<&Target>,
    ) -> Option<Timestamp> {
        let now = view.now;
        if !node.is_ready() {
            let has_waited = node.created.is_some_and(|created| created + LONGEST_QUEUE <= now);
            return (!has_waited || !keeps_out_a_network_pod(view, claim, node)).then_some(now + PATIENCE);
        }
        let wait = self.cordons.waits.entry(node.name.clone()).or_insert(Wait { ready: now, started: None });
        wait.started = wait.started.or(has_started(claim, node).then_some(now));
        let (latest, started) = (wait.ready + LONGEST_CORDON, wait.started);
        let Some(started) = started else { return (now < latest).then_some(latest) };

        let is_untried =
            |set: &Owner| view.index.newest_pod_of(set).is_some_and(|it| it.node.is_none() && !it.is_unschedulable);
        let for_daemons = (!missing.is_empty()).then(|| match missing.iter().any(is_untried) {
            // kube-scheduler is behind or down. On its return it could bind a workload first.
            true => latest,
            false => self.cordons.last_daemon_bound.clamp(started, started + LONGEST_QUEUE) + PATIENCE,
        });
        let for_tolerations = unsteered.map(|target| started.max(self.nominations.last_progress(target)) + PATIENCE);
        for_daemons.max(for_tolerations).filter(|end| now < *end && now < latest).map(|_| now + POLL)
    }

    pub(super) fn observe_daemon(&mut self, view: &View, out: &mut Outbox, change: &Transition<PodRecord>) {
        let node = change.new.as_ref().filter(|_| change.became_bound()).and_then(|record| record.node.as_ref());
        if let Some(node) = node.filter(|node| view.index.node(node).is_some_and(|node| node.has_own_cordon())) {
            self.cordons.last_daemon_bound = view.now;
            out.wake(Job::Node(node.clone()));
        }
    }
}

fn is_booting(view: &View, node: &NodeRecord) -> bool {
    let claim = view.index.claim_of(node).filter(|claim| !claim.is_true(INITIALIZED));
    claim.is_some_and(|claim| !has_started(claim, node))
}

fn has_started(claim: &NodeClaim, node: &NodeRecord) -> bool {
    node.is_ready() && node.ephemeral_taint().is_none() && startup_taint(claim, node).is_none()
}

fn cordon(node: &mut NodeRecord) {
    node.cordoned = true;
    node.annotations.insert(keys::CORDON.into(), "true".into());
}

/// Whether only the cordon keeps a waiting pod off a node that is not Ready. It may be the pod that the node waits for,
/// such as a network plugin's operator.
fn keeps_out_a_network_pod(view: &View, claim: &NodeClaim, node: &NodeRecord) -> bool {
    let mut unready = as_started(view, claim, node);
    unready.taints.push(Taint::new("node.kubernetes.io/not-ready", "", Effect::NoSchedule));
    view.index.pending_pods().any(|record| could_run(&record.pod.shape, &unready))
}
