//! Which modules hear each signal.

use joiner_model::Text;
use joiner_state::{Kind, ObjectKey};

use super::Driver;
use crate::deletions;
use crate::message::{LaunchOutcome, Signal, Solved};
use crate::view::Role;

impl Driver {
    /// Routes the signals in the outbox, and those that they cause.
    pub(crate) fn route_signals(&mut self) {
        while let Some(signal) = self.out.signals.pop_front() {
            self.route(signal);
        }
    }

    fn route(&mut self, signal: Signal) {
        tracing::trace!(?signal);
        let Self {
            view, out, queue, pools, provisioning, lifecycle, steering, disruption, termination, shadow, ..
        } = self;
        match signal {
            Signal::Wake(job, at) => queue.wake_at(job, at),
            Signal::Restart(job) => queue.restart(job),
            Signal::Finished(job, result) => queue.finish(job, &result),
            Signal::Elected => view.role = Role::Elected,
            Signal::Stop => view.role = if view.is_leading() { Role::Stopping } else { Role::Standby },
            Signal::Publish { name, reason, message } => out.publish_on_both(&view.index, &name, reason, message),

            Signal::WatchSynced { kind, is_synced } => view.watches.set(kind, is_synced),
            Signal::WatchFailed { kind, error, may_skip } => view.watches.fail(kind, &error, may_skip),
            Signal::PodGone(uid) => {
                let key = view.index.pod(&uid).map(|record| record.key());
                key.into_iter().for_each(|key| self.forget(&key));
            }
            Signal::ObjectsGone { kind, mut versions } => {
                // One whose version has changed was made again after the list.
                let current = self.versions(kind);
                versions.retain(|name, version| current.get(name) == Some(version));
                versions.keys().for_each(|name| self.forget(&ObjectKey::new(kind, "", name)));
            }
            Signal::TakeSnapshot => self.take_snapshot(),

            Signal::ClassesChanged if !view.is_leading() => {}
            Signal::ClassesChanged => {
                pools.recheck_all(view, out);
                out.provision();
                disruption.observe_classes(view, out);
            }
            Signal::CatalogOutdated(class) => view.classes.refresh_soon(out, &class),
            Signal::CatalogRead { class, result } => view.classes.set_catalog(view.now, out, &class, result),
            Signal::Shortages(shortages) => view.classes.avoid(view.now, shortages),
            Signal::PoolEdited => provisioning.outdate_plan(),
            Signal::PoolUpdated { edit, succeeded } => pools.note_update(view, edit, succeeded),
            Signal::LaunchProgress(claim, outcome) => pools.note_launch(view, out, &claim, outcome),

            Signal::Provision(when) => provisioning.trigger(view, out, when),
            Signal::ProvisioningSolved(solved) => provisioning.accept(view, out, solved),
            Signal::ProvisioningAccepted(solved) => self.carry_out(*solved),
            Signal::AnnotateNewClaim { name, key, value } => view.new_claims.annotate(&name, key, value),
            Signal::ClaimCreated(name) => view.new_claims.note_created(&name),
            Signal::ClaimNotCreated { name, error } => {
                let Some(claim) = view.new_claims.give_up(&view.index, out, &name, &error) else { return };
                pools.note_launch(view, out, &claim, LaunchOutcome::Refused(error));
                disruption.forget_claim(&name);
                steering.drop_nominations(out, &name);
                out.provision();
            }
            Signal::Leaving { claim, is_leaving: true } => _ = view.leaving.insert(claim),
            Signal::Leaving { claim, is_leaving: false } => {
                view.leaving.remove(&claim);
                self.history.note_end_of_move(&claim);
            }
            Signal::DropNominations(claim) => steering.drop_nominations(out, &claim),
            Signal::TolerationsSent(answers) => {
                answers.into_iter().for_each(|(pod, claim, it)| steering.note_toleration(view, out, &pod, claim, it))
            }
            // It would be out of date by the time that the watches have caught up.
            Signal::InstancesListed(_) if !view.may_act() => {}
            Signal::InstancesListed(instances) => lifecycle.garbage.note_listing(instances),

            Signal::DriftChecked { claim, class, reason } => disruption.drift.note(view, out, claim, class, reason),
            Signal::ForcedRemovalsSolved(solved) => disruption.order_forced_removals(view, out, &solved),
            Signal::SearchSolved(solved, allowed) => {
                pools.note_drifts(view, out, &solved.plan.drifts);
                disruption.propose(view, out, *solved, allowed)
            }
            Signal::Replanned(input, verdicts) => disruption.start_moves(view, out, &input, verdicts),
            Signal::MovePodsRead { id, since } => disruption.note_pods_read(view, out, id, since),
            Signal::MovesCommitted(snapshot, moves) => {
                self.history.note_commits(view, &snapshot);
                let (mut claims, mut placements) = (Vec::new(), Vec::new());
                for (id, plan) in moves {
                    let reason = deletions::label(plan.reason);
                    let names = view.new_claims.request(&view.index, &view.provider, out, &plan.replacements, reason);
                    disruption.note_replacements(view, out, id, names.clone());
                    claims.extend(names.into_iter().zip(plan.replacements));
                    placements.extend(plan.placements);
                }
                if !claims.is_empty() {
                    provisioning.outdate_plan();
                }
                steering.nominate(view, out, &snapshot, claims.iter().map(|(name, claim)| (name, claim)), &placements);
                // The moves did not plan for pods that have bound to their nodes since.
                out.provision();
            }
            Signal::ClaimDeleted(claim, cause) => {
                self.history.note_cause(&claim, &cause);
                deletions::announce(view, out, &claim, cause)
            }
            Signal::RemovalRecorded(claim) => self.history.note_recorded(&claim),
            Signal::RemovalDone(claim) => disruption.note_removal_done(&claim),

            Signal::RequestEviction(uid) => termination.evictions.request_eviction(view, out, uid),
            Signal::EvictionPostponed(uid) => {
                termination.evictions.postpone(view, &uid);
                self.rolling.note_refused(&uid);
                steering.note_failed_eviction(view, out, &uid);
            }
            Signal::DetachForbidden(pod, message) => self.rolling.note_forbidden(view, out, &pod, &message),
            Signal::DeletionCostsPlanned(costs) => self.scale_downs.accept(costs),
            Signal::DeletionCostFailed { namespace, refusal } => {
                self.scale_downs.note_failure(view, namespace, refusal)
            }
            Signal::PodRemovalAnswered { pod, deadline, result } => {
                if result.as_ref().is_err_and(|error| matches!(error.code, Some(400..500))) {
                    self.rolling.note_refused(&pod.pod.uid);
                }
                let result = result.map(|()| self.history.note_pod_removed(view, &pod, deadline.is_some()));
                termination.evictions.note_answer(view, out, &pod, deadline, result)
            }
            Signal::PodRemoved => disruption.note_eviction(view.now),
            Signal::PodNotRemoved(uid) => steering.note_failed_eviction(view, out, &uid),
            Signal::GangPodsRead(claim) => self.gangs.note_pods_read(view, out, claim),
            Signal::DrainsConfirmed(nodes) => termination.confirmations.note(view, out, nodes),
            Signal::InstanceMissing(node) => termination.instances.note_missing(view, out, &node),
            Signal::InstanceTerminating { provider_id, answer } => {
                termination.instances.note_answer(view.now, &provider_id, answer)
            }

            Signal::ShadowLaunchesSolved(claims) => shadow.launches.report(&claims),
            Signal::ShadowMovesSolved(solved) => shadow.removals.report(&solved),
            Signal::AdmissionChecked(refusals) => shadow.admission.report(refusals),
        }
    }

    /// Creates the claims of a provisioning plan, and nominates its pods.
    fn carry_out(&mut self, Solved { input, mut plan, .. }: Solved) {
        let Self { view, out, steering, .. } = self;
        let snapshot = &*input.snapshot;
        view.has_planned = true;
        self.pools.note_plan(view, out, snapshot, &plan);
        steering.prepare(view, &mut plan, input.inputs.now);
        let names = view.new_claims.request(&view.index, &view.provider, out, &plan.claims, "provisioned");
        steering.nominate(view, out, snapshot, names.iter().zip(&plan.claims), &plan.placements);
        self.gangs.note_plan(view, out, snapshot, &plan, &names);
        self.disruption.note_launches(view, out, &names, &plan.claims);
        self.provisioning.finish(view, out, &steering.nominations, snapshot, &plan, &names);
    }

    fn forget(&mut self, key: &ObjectKey) {
        let changes = self.view.index.delete(key);
        self.route_changes(changes);
    }

    pub(super) fn versions(&self, kind: Kind) -> rustc_hash::FxHashMap<Text, Text> {
        let index = &self.view.index;
        if kind == Kind::Node {
            return index.nodes().map(|node| (node.name.clone(), Text::from(&*node.resource_version))).collect();
        }
        let versions = index.claims().map(|claim| (&claim.metadata.name, &claim.metadata.resource_version));
        versions.filter_map(|(name, version)| Some((name.as_deref()?.into(), version.as_deref()?.into()))).collect()
    }
}
