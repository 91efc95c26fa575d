//! Tells ReplicaSets which pods to stop first, so that a scale-down empties nodes with no eviction.
//!
//! The planner chooses the pods' deletion costs. Only the pods of Deployments that have been seen to scale get one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_model::{Owner, Pod, SignedDuration, Text, Timestamp};
use joiner_state::{Change, Kind};

use crate::message::{Command, Job, Step};
use crate::outbox::Outbox;
use crate::view::View;

const PERIOD: SignedDuration = SignedDuration::from_secs(5);
/// The most pods that are patched in a period.
const CHUNK: usize = 250;
/// How long a namespace that refused a patch gets no other.
const REFUSAL_MEMORY: SignedDuration = SignedDuration::from_hours(1);

#[derive(Default)]
pub(crate) struct ScaleDowns {
    /// By Deployment: its replicas, and whether they have ever changed.
    replicas: BTreeMap<Owner, (u32, bool)>,
    is_outdated: bool,
    not_before: Timestamp,
    unwritten: Vec<(Arc<Pod>, i32)>,
    /// By namespace.
    refused_until: BTreeMap<Text, Timestamp>,
}

impl ScaleDowns {
    pub(crate) fn take_over(&mut self, view: &View) {
        let owners = BTreeSet::from_iter(
            view.index.pods().filter_map(|it| Some((it.pod.owner.as_deref()?, it.pod.own_deletion_cost.is_some()))),
        );
        for (owner, has_scaled) in owners {
            if let Some((name, _)) = view.index.deployment_of(owner) {
                let deployment = deployment(&owner.namespace, name);
                let replicas = view.index.replicas_of(&deployment).unwrap_or(0);
                self.replicas.entry(deployment).or_insert((replicas, false)).1 |= has_scaled;
            }
        }
    }

    pub(crate) fn observe(&mut self, view: &View, out: &mut Outbox, change: &Change) {
        let is_relevant = match change {
            Change::Other(key) if key.kind == Kind::Deployment => {
                let deployment = deployment(&key.namespace, &key.name);
                let Some(replicas) = view.index.replicas_of(&deployment) else {
                    self.replicas.remove(&deployment);
                    return;
                };
                let (known, has_scaled) = self.replicas.entry(deployment).or_insert((replicas, false));
                let has_changed = std::mem::replace(known, replicas) != replicas;
                *has_scaled |= has_changed;
                has_changed
            }
            Change::Pod(change) => change.node_with_pod_event().is_some(),
            _ => false,
        };
        if is_relevant && view.options.planning.steers_pods() && !std::mem::replace(&mut self.is_outdated, true) {
            out.wake(Job::DeletionCosts);
        }
    }

    pub(crate) fn reconcile(&mut self, view: &View) -> Step {
        if !self.unwritten.is_empty() {
            return Command::SetDeletionCosts(std::mem::take(&mut self.unwritten)).into();
        }
        if !self.is_outdated {
            return Step::Idle;
        } else if view.now < self.not_before {
            return Step::At(self.not_before);
        }
        self.refused_until.retain(|_, until| view.now < *until);
        let scaling = self
            .replicas
            .iter()
            .filter(|(it, (_, has_scaled))| *has_scaled && !self.refused_until.contains_key(&it.namespace));
        let scaling = BTreeSet::from_iter(scaling.map(|(deployment, _)| deployment.clone()));
        let input = view.plan_input();
        if input.is_none() && !scaling.is_empty() {
            return Step::NeedsSnapshot;
        }
        (self.is_outdated, self.not_before) = (false, view.now + PERIOD);
        input.map_or(Step::Idle, |input| Command::PlanDeletionCosts(input, scaling).into())
    }

    pub(crate) fn accept(&mut self, mut costs: Vec<(Arc<Pod>, i32)>) {
        self.is_outdated |= costs.len() > CHUNK;
        costs.truncate(CHUNK);
        self.unwritten = costs;
    }

    /// A patch has failed. If it was refused, it would be again.
    pub(crate) fn note_failure(&mut self, view: &View, namespace: Text, refusal: Option<String>) {
        self.is_outdated = true;
        if let Some(error) = refusal
            && self.refused_until.insert(namespace.clone(), view.now + REFUSAL_MEMORY).is_none()
        {
            tracing::warn!(%namespace, error, "cannot set the deletion cost of pods, so scale-downs will empty fewer nodes");
        }
    }
}

fn deployment(namespace: &Text, name: &str) -> Owner {
    Owner { kind: Kind::Deployment.name().into(), namespace: namespace.clone(), name: name.into() }
}
