//! Rounds of planning for pods that have no place, and for static pools.

mod batch;
mod claims;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

pub(crate) use claims::{annotate_unborn, build as build_claim, create, request_claims};
use joiner_crds::NodeClaim;
use joiner_model::{Assignment, Plan, Pod, Role, SignedDuration, Snapshot, Text, Timestamp};
use joiner_state::{Change, Kind};

use crate::events::reasons;
use crate::metrics::karpenter::{QUEUE_DEPTH, SOLVE_TIME, UNSCHEDULABLE};
use crate::objects::{is_deleting, name_of};
use crate::queue::{Key, Step, off_thread};
use crate::state::State;
use crate::{gangs, pools, steering};

/// Pods that found no place are planned again this often, since much can cure that.
const RETRY: SignedDuration = SignedDuration::from_secs(10);
/// "At once", though late enough that failures of one batch are planned together.
const PROMPTLY: SignedDuration = SignedDuration::from_millis(100);
const NOMINATIONS_A_SECOND: u32 = 5;

const OURS: [(&str, &str); 1] = [("controller", "provisioner")];
const OUR_ROUND: [(&str, &str); 2] = [OURS[0], ("scheduling_id", "")];

#[derive(Default)]
pub(crate) struct Provisioning {
    batch: batch::Batch,
    creating: BTreeMap<Text, claims::Creation>,
    epoch: u64,
    has_planned: bool,
    /// A second, and the `Nominated` events that it has had.
    nominations: (i64, u32),
}

impl Provisioning {
    pub(crate) fn is_creating_any(&self) -> bool {
        !self.creating.is_empty()
    }

    /// A claim that has been asked for, and is not in the index yet.
    pub(crate) fn creating(&self, name: &str) -> Option<&Arc<NodeClaim>> {
        self.creating.get(name).map(|creation| &creation.claim)
    }

    /// Changes when a pool is edited or claims are asked for. A plan from another epoch may break a limit.
    pub(crate) fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Whether this leader has finished a round.
    pub(crate) fn has_planned(&self) -> bool {
        self.has_planned
    }
}

/// Opens a batch window, or keeps it open.
pub(crate) fn trigger(state: &mut State) {
    state.provisioning.batch.trigger(state.now);
    schedule(state);
}

/// A standby keeps the batch window too, so that pods which have waited for a leader do not wait for a batch as well.
pub(crate) fn observe_on_standby(state: &mut State, change: &Change) {
    if matches!(change, Change::Pod(change) if change.became_pending()) {
        state.provisioning.batch.trigger(state.now);
    }
}

pub(crate) fn take_over(state: &mut State) {
    if due(state).is_some_and(|due| due <= state.now) {
        hurry(state);
    }
    trigger(state);
}

/// Plans without waiting for the batch window.
pub(crate) fn hurry(state: &mut State) {
    state.provisioning.batch.close_by(state.now + PROMPTLY);
    schedule(state);
}

pub(crate) fn outdate_plans(state: &mut State) {
    state.provisioning.epoch += 1;
}

fn due(state: &State) -> Option<Timestamp> {
    state.provisioning.batch.due(state.options.batch_idle_duration, state.options.batch_max_duration)
}

fn schedule(state: &mut State) {
    if let Some(due) = due(state) {
        state.queue.wake_at(Key::Provision, due);
    }
}

pub(crate) fn observe(state: &mut State, change: &Change) {
    let is_trigger = match change {
        Change::Pod(change) => change.latest().is_some_and(|record| {
            let is_displaced =
                || change.became_bound() && record.node.as_ref().is_some_and(|it| steering::is_leaving(state, it));
            (change.became_pending() || is_displaced()) && !state.steering.has_place(&record.pod.uid)
        }),
        Change::Claim(change) => {
            if let Some(claim) = &change.new {
                state.provisioning.creating.remove(name_of(&**claim));
            }
            change.new.is_none() || change.became(is_deleting)
        }
        Change::Node(change) => change.became(|node| node.deleted.is_some()),
        Change::Pool(_) => false,
        Change::Other(key) => matches!(key.kind, Kind::CapacityBuffer | Kind::NodeOverlay),
    };
    if is_trigger {
        trigger(state);
    }
}

pub(crate) fn reconcile(state: &mut State) -> Step {
    match due(state) {
        None => return Step::Rest,
        Some(due) if state.now < due => return Step::At(due),
        Some(_) if !state.is_settled() => return Step::At(state.now + PROMPTLY),
        Some(_) => state.provisioning.batch = batch::Batch::default(),
    }
    let (snapshot, inputs) = state.snapshot();
    let waiting = count_waiting(state, &snapshot);
    if waiting == 0 && !has_short_static_pool(&snapshot) {
        apply(state, &snapshot, Plan::default(), inputs.now);
        return due(state).map_or(Step::Rest, Step::At);
    }
    // Stands if the planner fails.
    state.provisioning.batch.retry_at(state.now + RETRY);
    let (link, epoch, planned_at) = (state.link.clone(), state.provisioning.epoch, inputs.now);
    Step::run(async move {
        QUEUE_DEPTH.set(&OUR_ROUND, waiting as f64);
        let solve = off_thread(move || {
            let started = Instant::now();
            let plan = joiner_planner::provision(&snapshot, &inputs);
            (started.elapsed().as_secs_f64(), snapshot, plan)
        });
        let solved = solve.await;
        QUEUE_DEPTH.set(&OUR_ROUND, 0.0);
        let (seconds, snapshot, plan) = solved?;
        SOLVE_TIME.observe(&OURS, seconds);
        link.tell(move |state| {
            if !plan.claims.is_empty() && (state.provisioning.epoch != epoch || !state.may_act()) {
                return hurry(state);
            }
            if !plan.claims.is_empty() {
                let dollars: f64 = plan.claims.iter().map(|claim| claim.expected.price.dollars()).sum();
                let (nodes, unschedulable) = (plan.claims.len(), plan.unschedulable.len());
                tracing::info!(
                    pods = waiting,
                    nodes,
                    unschedulable,
                    hourlyPrice = dollars,
                    seconds,
                    "planned new nodes"
                );
            }
            apply(state, &snapshot, plan, planned_at);
        })
        .await;
        Ok(())
    })
}

/// The pods that a round would plan.
fn count_waiting(state: &State, snapshot: &Snapshot) -> usize {
    let leaving = snapshot.nodes.iter().filter(|node| node.leaving);
    let displaced = leaving.flat_map(|node| node.pods.iter()).filter(|pod| pod.is_reschedulable());
    let real = snapshot.pending.iter().chain(displaced).filter(|pod| !state.steering.has_place(&pod.uid)).count();
    real + snapshot.gangs.iter().map(|gang| gang.root.virtual_count() as usize).sum::<usize>()
}

fn has_short_static_pool(snapshot: &Snapshot) -> bool {
    let staying = |pool: &Text| snapshot.nodes.iter().filter(|node| !node.leaving && node.pool() == Some(pool)).count();
    snapshot.pools.iter().any(|pool| pool.replicas.is_some_and(|replicas| staying(&pool.name) < replicas as usize))
}

/// `planned_at` is the time of the snapshot.
fn apply(state: &mut State, snapshot: &Snapshot, mut plan: Plan, planned_at: Timestamp) {
    state.provisioning.has_planned = true;
    pools::note_plan(state, snapshot, &plan);
    steering::note_plan(state, &plan, planned_at);
    // While we planned, kube-scheduler or a user may have dealt with all of a claim's pods.
    plan.claims
        .retain(|claim| claim.pods.is_empty() || claim.pods.iter().any(|it| steering::needs_place(state, &it.pod)));
    steering::follow_scheduler_queue(state, &mut plan);
    let names = request_claims(state, &plan.claims, "provisioned");
    steering::assign(state, snapshot, names.iter().zip(&plan.claims), &plan.placements);
    gangs::note_plan(state, snapshot, &plan, &names);
    crate::disruption::note_launches(state, &names, &plan.claims);
    report(state, &names, &plan);

    let is_placeholder = |assignment: &Assignment| assignment.pod.role == Role::Placeholder;
    if plan.claims.iter().any(|claim| claim.pods.iter().any(is_placeholder)) {
        // The next round finds that the buffer or the request fits.
        trigger(state);
    }
    if count_waiting(state, snapshot) > 0 || has_short_static_pool(snapshot) || state.gangs.needs_rounds() {
        state.provisioning.batch.retry_at(state.now + RETRY);
    }
}

fn report(state: &mut State, names: &[Text], plan: &Plan) {
    let is_real = |pod: &Pod| pod.role != Role::Placeholder;
    let unplaced: Vec<_> = plan.unschedulable.iter().filter(|unplaced| is_real(&unplaced.pod)).collect();
    UNSCHEDULABLE.set(&OURS, unplaced.len() as f64);
    let mut logged = HashSet::new();
    for unplaced in unplaced {
        let (pod, reason) = (&*unplaced.pod, &unplaced.reason);
        if state.events.publish(pod, reasons::FAILED_SCHEDULING, format_args!("Failed to schedule pod: {reason}"))
            && logged.insert(Arc::as_ptr(reason))
        {
            tracing::warn!(%pod, %reason, "could not schedule pod");
        }
    }
    for name in &plan.pools_without_types {
        if let Some(pool) = state.index.pool(name) {
            state.events.publish(&**pool, reasons::NO_TYPES, "the pool's requirements exclude every instance type");
        }
    }
    let on_claims = names.iter().zip(&plan.claims).map(|(name, claim)| ("nodeclaim", name, &claim.pods));
    let on_nodes = plan.placements.iter().map(|placement| ("node", &placement.node, &placement.pods));
    let (second, count) = &mut state.provisioning.nominations;
    if *second != state.now.as_second() {
        (*second, *count) = (state.now.as_second(), 0);
    }
    for (kind, name, pods) in on_claims.chain(on_nodes) {
        for pod in pods.iter().map(|assignment| &*assignment.pod).filter(|pod| is_real(pod)) {
            if *count == NOMINATIONS_A_SECOND {
                return;
            }
            *count += u32::from(state.events.publish(
                pod,
                reasons::NOMINATED,
                format_args!("Pod should schedule on: {kind}/{name}"),
            ));
        }
    }
}
