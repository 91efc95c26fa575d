//! Plans nodes for pending pods, for the pods of leaving nodes, and for static pools.
//!
//! Pods gather in a `batch`. When it closes, the planner runs on a snapshot. If the plan is still current when it comes
//! back, the driver has its claims created and its pods nominated.

mod batch;

use std::sync::Arc;

use joiner_model::{Assignment, Plan, Pod, Role, SignedDuration, Snapshot, Text, Timestamp};
use joiner_state::{Change, Kind};
use rustc_hash::FxHashSet;

use crate::events::reasons;
use crate::message::{Command, Job, Signal, Solved, Step, When};
use crate::metrics::karpenter::{QUEUE_DEPTH, UNSCHEDULABLE};
use crate::nominations::Nominations;
use crate::objects::is_deleting;
use crate::outbox::Outbox;
use crate::view::View;

/// Unschedulable pods are planned again this often, since many kinds of change can let them in.
const RETRY: SignedDuration = SignedDuration::from_secs(10);
/// `When::Now` waits this long, so that the failed launches of one batch are planned again together.
const PROMPTLY: SignedDuration = SignedDuration::from_millis(100);
const NOMINATED_EVENTS_A_SECOND: u32 = 5;
const CONTROLLER: (&str, &str) = ("controller", "provisioner");

#[derive(Default)]
pub(crate) struct Provisioning {
    batch: batch::Batch,
    /// How many pods the running plan is for.
    planning_for: usize,
    /// Since the running plan's snapshot, a pool was edited or a move asked for claims. So the plan may break a limit.
    is_outdated: bool,
    /// A second, and how many `Nominated` events it has had.
    nominated_events: (i64, u32),
}

impl Provisioning {
    pub(crate) fn trigger(&mut self, view: &View, out: &mut Outbox, when: When) {
        match when {
            When::Batched => self.batch.trigger(view.now),
            When::Now => self.batch.close_by(view.now + PROMPTLY),
            When::Later => self.batch.retry_at(view.now + RETRY),
        }
        self.due(view).into_iter().for_each(|due| out.wake_at(Job::Provision, due));
    }

    fn due(&self, view: &View) -> Option<Timestamp> {
        self.batch.due(view.options.batch_idle_duration, view.options.batch_max_duration)
    }

    pub(crate) fn outdate_plan(&mut self) {
        self.is_outdated = true;
    }

    /// A standby keeps the batch too, so that pods which have waited for a leader do not wait for a batch as well.
    pub(crate) fn observe_on_standby(&mut self, view: &View, change: &Change) {
        if matches!(change, Change::Pod(change) if change.became_pending()) {
            self.batch.trigger(view.now);
        }
    }

    pub(crate) fn take_over(&mut self, view: &View, out: &mut Outbox) {
        if self.due(view).is_some_and(|due| due <= view.now) {
            self.trigger(view, out, When::Now);
        }
        self.trigger(view, out, When::Batched);
    }

    pub(crate) fn observe(&mut self, view: &View, out: &mut Outbox, nominations: &Nominations, change: &Change) {
        let is_trigger = match change {
            Change::Pod(change) => change.latest().is_some_and(|record| {
                let is_displaced = || change.became_bound() && record.node.iter().any(|it| view.is_node_leaving(it));
                (change.became_pending() || is_displaced()) && !nominations.has(&record.pod.uid)
            }),
            Change::Claim(change) => change.new.is_none() || change.became(is_deleting),
            Change::Node(change) => change.became(|node| node.deleted.is_some()),
            Change::Pool(_) => false,
            Change::Other(key) => matches!(key.kind, Kind::CapacityBuffer | Kind::NodeOverlay | Kind::CapacityQuota),
        };
        if is_trigger {
            self.trigger(view, out, When::Batched);
        }
    }

    pub(crate) fn reconcile(&mut self, view: &View, out: &mut Outbox, nominations: &Nominations) -> Step {
        match self.due(view) {
            None => return Step::Idle,
            Some(due) if view.now < due => return Step::At(due),
            Some(_) if !view.may_plan() => return Step::At(view.now + PROMPTLY),
            Some(_) => {}
        }
        let Some(input) = view.plan_input() else { return Step::NeedsSnapshot };
        (self.batch, self.is_outdated) = Default::default();
        self.planning_for = count_waiting(nominations, &input.snapshot);
        if self.planning_for == 0 && !has_short_static_pool(&input.snapshot) {
            let nothing = Solved { input, plan: Plan::default(), took: Default::default() };
            out.signal(Signal::ProvisioningAccepted(Box::new(nothing)));
            return Step::Idle;
        }
        // In case the planner fails.
        self.batch.retry_at(view.now + RETRY);
        QUEUE_DEPTH.set(&[CONTROLLER, ("scheduling_id", "")], self.planning_for as f64);
        Command::PlanProvisioning(input).into()
    }

    pub(crate) fn accept(&mut self, view: &View, out: &mut Outbox, solved: Box<Solved>) {
        let Plan { claims, unschedulable, .. } = &solved.plan;
        if !claims.is_empty() {
            if self.is_outdated || !view.may_act() {
                return self.trigger(view, out, When::Now);
            }
            tracing::info!(
                pods = self.planning_for,
                nodes = claims.len(),
                unschedulable = unschedulable.len(),
                hourlyPrice = claims.iter().map(|claim| claim.expected.price.dollars()).sum::<f64>(),
                seconds = solved.took.as_secs_f64(),
                "planned new nodes"
            );
        }
        out.signal(Signal::ProvisioningAccepted(solved));
    }

    /// The plan has been carried out. `names` are those of its claims.
    pub(crate) fn finish(
        &mut self,
        view: &View,
        out: &mut Outbox,
        nominations: &Nominations,
        snapshot: &Snapshot,
        plan: &Plan,
        names: &[Text],
    ) {
        self.report(view, out, names, plan);
        let is_placeholder = |assignment: &Assignment| assignment.pod.role == Role::Placeholder;
        if plan.claims.iter().any(|claim| claim.pods.iter().any(is_placeholder)) {
            // The next plan finds that the buffer or the ProvisioningRequest fits.
            self.trigger(view, out, When::Batched);
        }
        if count_waiting(nominations, snapshot) > 0 || has_short_static_pool(snapshot) {
            self.trigger(view, out, When::Later);
        }
    }

    fn report(&mut self, view: &View, out: &mut Outbox, names: &[Text], plan: &Plan) {
        let is_real = |pod: &Pod| pod.role != Role::Placeholder;
        let unplaced: Vec<_> = plan.unschedulable.iter().filter(|unplaced| is_real(&unplaced.pod)).collect();
        UNSCHEDULABLE.set(&[CONTROLLER], unplaced.len() as f64);
        let mut logged = FxHashSet::default();
        for unplaced in unplaced {
            let (pod, reason) = (&*unplaced.pod, &unplaced.reason);
            if out.publish(pod, reasons::FAILED_SCHEDULING, format_args!("Failed to schedule pod: {reason}"))
                && logged.insert(Arc::as_ptr(reason))
            {
                tracing::warn!(%pod, %reason, "could not schedule pod");
            }
        }
        for name in &plan.pools_without_types {
            if let Some(pool) = view.index.pool(name) {
                out.publish(&**pool, reasons::NO_TYPES, "the pool's requirements exclude every instance type");
            }
        }
        let on_claims = names.iter().zip(&plan.claims).map(|(name, claim)| ("nodeclaim", name, &claim.pods));
        let on_nodes = plan.placements.iter().map(|placement| ("node", &placement.node, &placement.pods));
        let (second, count) = &mut self.nominated_events;
        if *second != view.now.as_second() {
            (*second, *count) = (view.now.as_second(), 0);
        }
        for (kind, name, pods) in on_claims.chain(on_nodes) {
            for pod in pods.iter().map(|assignment| &*assignment.pod).filter(|pod| is_real(pod)) {
                if *count == NOMINATED_EVENTS_A_SECOND {
                    return;
                }
                *count += u32::from(out.publish(
                    pod,
                    reasons::NOMINATED,
                    format_args!("Pod should schedule on: {kind}/{name}"),
                ));
            }
        }
    }
}

/// The pods that a plan would be for.
fn count_waiting(nominations: &Nominations, snapshot: &Snapshot) -> usize {
    let leaving = snapshot.nodes.iter().filter(|node| node.leaving);
    let displaced = leaving.flat_map(|node| node.pods.iter()).filter(|pod| pod.is_reschedulable());
    let real = snapshot.pending.iter().chain(displaced).filter(|pod| !nominations.has(&pod.uid)).count();
    real + snapshot.gangs.iter().map(|gang| gang.root.virtual_count() as usize).sum::<usize>()
}

fn has_short_static_pool(snapshot: &Snapshot) -> bool {
    let staying = |pool: &Text| snapshot.nodes.iter().filter(|node| !node.leaving && node.pool() == Some(pool)).count();
    snapshot.pools.iter().any(|pool| pool.replicas.is_some_and(|replicas| staying(&pool.name) < replicas as usize))
}
