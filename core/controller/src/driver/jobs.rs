//! Which module does each job.

use std::panic::{AssertUnwindSafe, catch_unwind};

use joiner_model::Text;

use super::Driver;
use crate::message::{Command, Failure, Job, Step};
use crate::objects::{is_deleting, is_registered, name_of};
use crate::queue::Queue;
use crate::rolling::Verdict;
use crate::view::Role;

/// How many jobs run before messages get their turn again.
const TURN: usize = 256;

impl Driver {
    /// Runs the jobs that are due, and returns the commands that they ask for.
    pub(crate) fn run_due_jobs(&mut self) -> Vec<(Job, Command)> {
        if self.view.role == Role::Standby {
            // The jobs of objects that come and go would pile up. Those that still matter are woken on election.
            self.queue = Queue::default();
        } else if self.view.role == Role::Elected && self.view.watches.are_synced() {
            self.take_over();
        }
        if self.view.may_act() {
            self.queue.resume();
        }
        let mut commands = Vec::new();
        for _ in 0..TURN {
            let Some(job) = self.view.runs_jobs().then(|| self.queue.pop()).flatten() else { break };
            if !self.view.may_act() && !self.is_part_of_a_drain(&job) {
                self.queue.defer(job);
                continue;
            }
            // One object that trips a bug must not stop the rest. The panic hook has logged it.
            match catch_unwind(AssertUnwindSafe(|| self.step(&job))) {
                Ok(Step::Run(command)) => {
                    if self.queue.start(&job, matches!(*command, Command::Launch { .. })) {
                        commands.push((job, *command));
                    }
                }
                Ok(Step::At(time)) => self.queue.idle(job, Some(time)),
                Ok(Step::Idle | Step::NeedsSnapshot) => self.queue.idle(job, None),
                Err(_) => {
                    self.queue.start(&job, false);
                    self.queue.finish(job, &Err(Failure::Panic));
                }
            }
        }
        commands
    }

    /// A drain cannot wait for a watch that is behind: the instance may have two minutes left.
    fn is_part_of_a_drain(&self, job: &Job) -> bool {
        let index = &self.view.index;
        self.view.role == Role::Leader
            && match job {
                Job::RemovePod(_) | Job::ConfirmDrains | Job::FindInstance(_) => true,
                Job::Node(name) => index.node(name).is_some_and(|node| node.deleted.is_some()),
                Job::Claim(name) => index.claim(name).is_some_and(|claim| {
                    is_deleting(&**claim) && index.node_of(claim).is_some_and(|node| is_registered(node))
                }),
                _ => false,
            }
    }

    pub(crate) fn step(&mut self, job: &Job) -> Step {
        let view = &mut self.view;
        view.classes.update(view.now, &view.provider, view.index.settings());
        (view.are_pools_current, view.is_snapshot_current) = (self.pools.are_current(), false);
        let mut step = self.reconcile(job);
        if matches!(step, Step::NeedsSnapshot) {
            self.take_snapshot();
            self.view.is_snapshot_current = true;
            step = self.reconcile(job);
        }
        self.route_signals();
        step
    }

    fn reconcile(&mut self, job: &Job) -> Step {
        let Self {
            view, out, pools, provisioning, lifecycle, steering, gangs, disruption, termination, shadow, ..
        } = self;
        match job {
            Job::Class(name) => view.classes.reconcile(view.now, name),
            Job::CheckDrift(claim) => disruption.drift.check(view, claim),
            Job::ShadowAdmission => shadow.admission.check(view),
            Job::ShadowLaunches => shadow.launches.plan(view),
            Job::ShadowMoves => shadow.removals.plan(view, || disruption.drift.of_all_claims(view, out)),
            _ if view.role == Role::Shadow => Step::Idle,

            Job::Claim(name) => match view.index.claim(name) {
                None => Step::Idle,
                Some(claim) if is_deleting(&**claim) => termination.reconcile_claim(view, claim),
                Some(claim) => gangs
                    .reconcile_claim(view, claim)
                    .or(|| lifecycle.reconcile(view, out, claim, |out, node| steering.register(view, out, claim, node)))
                    .or(|| disruption.reconcile_claim(view, out, claim)),
            },
            Job::Node(name) => match view.index.node(name) {
                None => Step::Idle,
                Some(node) if node.deleted.is_some() => {
                    let was_read = view.index.claim_of(node).is_some_and(|it| disruption.has_read_pods(name_of(&**it)));
                    termination.reconcile_node(view, out, node, was_read)
                }
                Some(node) => steering.reconcile_node(view, out, node).or(|| disruption.reconcile_node(view, node)),
            },
            Job::Pool(name) => pools.reconcile(view, out, name),
            Job::PoolUsage => pools.measure_usage(view, out),
            Job::Overlay(name) => pools.reconcile_overlay(view, name),
            Job::Commitment(name) => crate::pools::commitments::reconcile(view, out, name),
            Job::Quota(name) => crate::pools::quotas::reconcile(view, name),
            Job::Buffer(namespace, name) => pools.reconcile_buffer(view, out, namespace, name),

            Job::Provision => provisioning.reconcile(view, out, &steering.nominations),
            Job::CreateClaim(name) => view.new_claims.create(name),
            Job::ProvisioningRequest(key) => gangs.reconcile_request(view, key),
            Job::ReviewNominations => steering.review(view, out, gangs.waiting_pods()),
            Job::Tolerations => steering.send_tolerations(view, out),
            Job::EvictionGroups => steering.advance_groups(view, out),
            Job::CollectGarbage => lifecycle.garbage.collect(view),

            Job::ForcedRemovals => disruption.plan_forced_removals(view),
            Job::SearchForMoves => disruption.search(view, out),
            Job::Moves => disruption.advance_moves(view, out),
            Job::ReadMovePods(id) => disruption.read_move_pods(view, *id),
            Job::NextToGo => disruption.choose_next_to_go(view, out),
            Job::DeleteClaim(name) => disruption.delete_claim(view, name),
            Job::PublishKeepReasons => disruption.keep_reasons.publish(view, out),

            Job::RemovePod(uid) => self.remove_pod(uid),
            Job::DetachedPod(uid) => self.rolling.reconcile_detached(view, out, uid),
            Job::DeletionCosts => self.scale_downs.reconcile(view),
            Job::RecordRemoval(claim) => self.history.reconcile(view, claim),
            Job::PruneRemovals => self.history.prune(view),
            Job::ConfirmDrains => termination.confirmations.reconcile(view),
            Job::FindInstance(node) => termination.instances.find(view, node),
        }
    }

    /// An eviction waits until the pod's workload can spare it, and then until its successor has somewhere to go.
    fn remove_pod(&mut self, uid: &Text) -> Step {
        let Self { view, out, termination, rolling, steering, .. } = self;
        let step = termination.evictions.reconcile(view, uid);
        let Step::Run(command) = &step else { return step };
        let Command::EvictPod { pod, .. } = &**command else { return step };
        match rolling.judge(view, out, pod) {
            Verdict::Go(command) => match steering.delay_eviction(view, out, pod) {
                Some(until) => Step::At(until),
                // Only a snapshot finds the Services and PDBs that forbid it.
                None if matches!(*command, Command::DetachPod { .. }) && !view.is_snapshot_current => {
                    Step::NeedsSnapshot
                }
                None => {
                    rolling.note_taken(view, pod);
                    Step::Run(command)
                }
            },
            Verdict::Wait(until) => {
                steering.note_failed_eviction(view, out, uid);
                Step::At(until)
            }
            Verdict::Cancel => {
                steering.note_failed_eviction(view, out, uid);
                termination.evictions.cancel(uid);
                Step::Idle
            }
        }
    }
}
