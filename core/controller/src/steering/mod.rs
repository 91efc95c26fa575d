//! Gets each planned pod to its planned node, though kube-scheduler does the binding.
//!
//! Each planned pod is *nominated* to its node. Snapshots show it there, so it is not planned again.
//!
//! A new node registers with a `cordon`, until its DaemonSet pods are bound. If pods could then take each other's room,
//! it is *held*: it gets a taint that only its own pods tolerate (`holds`, `tolerations`). A regular `review` ends holds
//! and drops the nominations of pods that do not come. A pod that does not bind to a node bought for it gets a `back_off`.
//!
//! No node that a drain counts on is held. In voluntary `drains` a pod is evicted once its destination is ready, in
//! `groups` by destination, while `hints` make the other nodes less attractive.
//!
//! All of it lives in memory. A new leader rebuilds what it needs from cordons, taints and tolerations.

mod back_off;
mod cordon;
mod drains;
mod groups;
mod hints;
mod holds;
mod queue_order;
mod review;
mod spreads;
mod targets;
#[cfg(test)]
mod tests;
mod tolerations;

use std::sync::Arc;

use joiner_crds::Conditioned;
use joiner_crds::condition::LAUNCHED;
use joiner_model::{
    Assignment, NewClaim, Placement, Plan, Pod, Role, SignedDuration, Snapshot, Stage, Text, Timestamp, keys,
};
use joiner_state::{Change, Context, NodeRecord, PodRecord, Transition};
use k8s_openapi::api::core::v1::Taint;
use rustc_hash::FxHashMap;
use targets::{is_available, is_open, node_at, target_of};

use crate::message::{Command, Edit, Job, Step};
use crate::nominations::{Hold, Nomination, Nominations, Status, Target, Workload};
use crate::objects::{has_taint, is_deleting, name_of};
use crate::outbox::Outbox;
use crate::view::View;

/// Pods come in bursts, and a review passes over all nominations.
const COALESCE: SignedDuration = SignedDuration::from_millis(100);

#[derive(Default)]
pub(crate) struct Steering {
    pub(crate) nominations: Nominations,
    tolerations: tolerations::Tolerations,
    back_offs: back_off::BackOffs,
    not_bound: back_off::NotBound,
    cordons: cordon::Cordons,
    holds: holds::Holds,
    drains: drains::Drains,
    groups: groups::Groups,
    hints: hints::Hints,
    /// When a pod was last bound or found unschedulable, which shows that kube-scheduler runs.
    last_scheduled: Timestamp,
}

impl Steering {
    /// Fits a provisioning plan to what has happened since `planned_at`, and to the order of kube-scheduler's queue.
    pub(crate) fn prepare(&mut self, view: &View, plan: &mut Plan, planned_at: Timestamp) {
        self.note_left_out(plan, planned_at);
        // While we planned, kube-scheduler or a user may have dealt with all of a claim's pods.
        plan.claims.retain(|claim| claim.pods.is_empty() || claim.pods.iter().any(|it| needs_node(view, &it.pod)));
        queue_order::follow_scheduler_queue(view, plan);
    }

    /// Nominates the pods of one plan, and holds its new nodes where that is needed. `claims` have their real names.
    ///
    /// A bound pod is nominated only if its node is leaving. That nomination passes to the pod's successor, and is dropped
    /// if the node stops leaving.
    pub(crate) fn nominate<'a>(
        &mut self,
        view: &View,
        out: &mut Outbox,
        snapshot: &Snapshot,
        claims: impl IntoIterator<Item = (&'a Text, &'a NewClaim)>,
        placements: &[Placement],
    ) {
        self.nominations.plan += 1;
        for (name, claim) in claims {
            self.add_nominations(view, out, &Target::Claim(name.clone()), &claim.pods, true);
        }
        if !placements.is_empty() {
            let nodes: FxHashMap<_, _> = snapshot.nodes.iter().map(|node| (&node.name, node)).collect();
            for (node, pods) in placements.iter().filter_map(|it| Some((nodes.get(&it.node)?, &it.pods))) {
                let target =
                    node.claim.as_ref().map_or(Target::Node(node.name.clone()), |it| Target::Claim(it.name.clone()));
                self.add_nominations(view, out, &target, pods, node.stage < Stage::Initialized);
            }
        }
        self.hold_where_needed(view, out);
        out.wake(Job::ReviewNominations);
    }

    fn add_nominations(
        &mut self,
        view: &View,
        out: &mut Outbox,
        target: &Target,
        pods: &[Assignment],
        is_on_new_node: bool,
    ) {
        if !is_available(view, target) {
            return out.provision();
        }
        for Assignment { pod, turn } in pods {
            // A pod that was evicted while we planned is skipped; its successor is planned by itself.
            let Some(status) = status_of(view, pod) else { continue };
            // A snapshot may have narrowed this pod's volumes or devices. The index's copy still equals the other replicas.
            let own = view.index.pod(&pod.uid).map(|it| &it.pod).filter(|it| it.shape.requests == pod.shape.requests);
            let nomination = Nomination::new(target.clone(), own.unwrap_or(pod).clone(), status, view.now);
            self.nominations.add(Nomination { turn: *turn, is_on_new_node, ..nomination });
            self.drains.forget(&pod.uid);
        }
        if self.is_counted_on_by_a_drain(target) {
            self.end_hold(view, out, target, "drain");
        }
        self.queue_tolerations(view, out, target);
    }

    /// For any node that is not being deleted: gives it the cordon, hold and hint that it should have, and no other.
    pub(crate) fn reconcile_node(&mut self, view: &View, out: &mut Outbox, old: &Arc<NodeRecord>) -> Step {
        if !view.manages(old) {
            return Step::Idle;
        }
        let (new, next_check) = self.corrected_node(view, out, old);
        if new == **old {
            return next_check.map_or(Step::Idle, Step::At);
        }
        Command::UpdateNode(Edit::new(old, new)).into()
    }

    /// The node as it should be, and when to check again.
    fn corrected_node(&mut self, view: &View, out: &mut Outbox, node: &NodeRecord) -> (NodeRecord, Option<Timestamp>) {
        let mut new = node.clone();
        let next_check = self.update_cordon(view, out, &mut new);
        self.remove_ended_hold(&mut new);
        self.update_hint(&mut new);
        (new, next_check)
    }

    /// For a claim that will not take its pods, so that they are planned again.
    pub(crate) fn drop_nominations(&mut self, out: &mut Outbox, claim: &str) {
        if self.nominations.remove_destination(&Target::Claim(claim.into())) {
            out.provision();
        }
    }

    /// Resumes the holds and nominations of the last leader.
    pub(crate) fn take_over(&mut self, view: &View, out: &mut Outbox) {
        self.restore_cordons(view);
        if !view.options.planning.steers_pods() {
            return;
        }
        self.assume_successors(view);
        // A hold that no unbound pod tolerates is not resumed, so its taint is removed.
        let unbound = view.index.pods().filter(|record| record.node.is_none() && !is_done(record));
        let steered: Vec<_> =
            unbound.filter_map(|it| Some((it.pod.clone(), it.tolerated_holds.last()?.clone()))).collect();
        for (pod, claim) in steered {
            let target = Target::Claim(claim);
            if !is_available(view, &target) || is_open(view, &target) {
                continue;
            }
            if node_at(view, &target).is_none_or(|node| has_taint(node, keys::HELD_TAINT) || self.is_closed(node)) {
                self.nominations.destination(&target).hold = Hold::Held;
            }
            self.nominations
                .add(Nomination { is_on_new_node: true, ..Nomination::new(target, pod, Status::Pending, view.now) });
        }
        out.wake(Job::ReviewNominations);
    }

    pub(crate) fn observe(&mut self, view: &View, out: &mut Outbox, change: &Change) {
        match change {
            Change::Pod(change) => self.observe_pod(view, out, change),
            Change::Claim(change) => {
                let Some(name) = change.latest().map(|claim| name_of(&**claim)) else { return };
                if change.new.as_deref().is_none_or(is_deleting) {
                    self.drop_nominations(out, name);
                } else if change.became(|claim| claim.is_true(LAUNCHED)) {
                    self.queue_tolerations(view, out, &Target::Claim(name.into()));
                }
            }
            Change::Node(change) => self.observe_node(view, out, change),
            _ => {}
        }
    }

    fn observe_node(&mut self, view: &View, out: &mut Outbox, change: &Transition<NodeRecord>) {
        self.wake_groups(view, out);
        let Some(node) = &change.new else {
            return change.old.iter().for_each(|node| self.cordons.forget(&node.name));
        };
        let blockers = |node: &NodeRecord| {
            let is_hard = |taint: &&Taint| taint.effect != "PreferNoSchedule" && taint.key != keys::HELD_TAINT;
            node.taints.iter().filter(is_hard).count() + usize::from(node.cordoned)
        };
        if change.old.as_deref().is_none_or(|old| blockers(node) < blockers(old)) {
            let target = target_of(view, &node.name);
            self.nominations.destinations.entry(target).and_modify(|destination| destination.unblocked = view.now);
        }
    }

    fn observe_pod(&mut self, view: &View, out: &mut Outbox, change: &Transition<PodRecord>) {
        let Some(record) = change.latest() else { return };
        let (pod, now) = (&record.pod, view.now);
        if change.became_bound() || change.became(|record| record.is_unschedulable) {
            self.last_scheduled = now;
        }
        match pod.role {
            Role::Workload => {}
            Role::Daemon => return self.observe_daemon(view, out, change),
            Role::Mirror | Role::Placeholder => return,
        }
        self.wake_groups(view, out);
        self.track_successors(view, out, change);
        if change.new.is_none() || is_done(record) {
            self.drains.forget(&pod.uid);
            return self.nominations.note_pod_ended(&pod.uid, now);
        }
        let nominations = &mut self.nominations;
        if change.old.is_none() {
            nominations.inherit(pod, now);
        }
        if let Some(node) = record.node.as_ref().filter(|_| change.became_bound()) {
            return self.note_binding(view, out, pod, node);
        }
        let Some(old) =
            change.old.as_ref().filter(|old| record.pending && old.resource_version != record.resource_version)
        else {
            return;
        };
        if old.tolerated_holds == record.tolerated_holds {
            // Any other write to a pending pod is most likely its scheduler's, with a new reason for refusing it.
            nominations.note_refusal(&pod.uid, now);
        } else if let Some(nomination) = self.nominations.get(&pod.uid)
            && let Some(node) = node_at(view, &nomination.target)
        {
            out.wake(Job::Node(node.name.clone()));
        }
    }

    fn note_binding(&mut self, view: &View, out: &mut Outbox, pod: &Pod, node: &Text) {
        let (landed, nominations) = (target_of(view, node), &mut self.nominations);
        if nominations.get(&pod.uid).is_some_and(|nomination| nomination.target == landed && nomination.is_on_new_node)
        {
            self.back_offs.reset(pod);
        }
        let own = nominations.get(&pod.uid).map(|nomination| nomination.target.clone());
        if let Some(twin) = nominations.note_binding(pod, &landed, view.now) {
            self.queue_toleration_first(out, twin);
        }
        // Spare room on a held node is of no use to anyone, so the hold ends without waiting for a review.
        for target in own.into_iter().chain([landed]) {
            if self.nominations.destinations.get(&target).is_some_and(|destination| destination.pods.is_empty()) {
                self.end_hold(view, out, &target, "bound");
            }
        }
    }

    pub(crate) fn fill(&mut self, view: &View, context: &mut Context) {
        // Always a little ahead, so a node counts as nominated for as long as it is a destination. Rounding keeps the
        // node's entry the same from one snapshot to the next.
        let nominated_until = Timestamp::from_second((view.now.as_second() / 10 + 2) * 10).ok();
        for (target, destination) in &self.nominations.destinations {
            let evicted =
                self.nominations.at(destination).filter(|it| it.status == Status::Evicted).map(|it| it.pod.clone());
            let (expected, evicted) = (destination.pods.iter().cloned().collect(), evicted.collect());
            match target {
                Target::Node(name) => {
                    context.nominated_to_nodes.insert(name.clone(), expected);
                    context.evicted_for_nodes.insert(name.clone(), evicted);
                }
                Target::Claim(name) => {
                    let extras = context.claim(name);
                    (extras.nominated, extras.evicted, extras.nominated_until) = (expected, evicted, nominated_until);
                }
            }
        }
        context.not_bound = self.not_bound.confirmed(|uid| view.index.pod(uid).is_some_and(|it| it.pending), view.now);
        if self.back_offs.any_active(view.now) {
            for pod in view.index.pending_pods().map(|record| &record.pod).filter(|pod| !self.nominations.has(&pod.uid))
            {
                let back_off = self.back_offs.active(&Workload::of(pod), view.now);
                context.back_offs.extend(back_off.map(|back_off| (pod.uid.clone(), back_off.clone())));
            }
        }
    }
}

/// Whether a planned pod is still unbound, or on a leaving node.
fn needs_node(view: &View, pod: &Pod) -> bool {
    pod.role == Role::Placeholder || status_of(view, pod).is_some()
}

fn status_of(view: &View, pod: &Pod) -> Option<Status> {
    let record = view.index.pod(&pod.uid).filter(|record| !is_done(record))?;
    match &record.node {
        None => Some(Status::Pending),
        Some(node) => view.is_node_leaving(node).then(|| Status::Moving(node.clone())),
    }
}

fn is_done(record: &PodRecord) -> bool {
    record.is_finished() || !record.pod.is_reschedulable()
}
