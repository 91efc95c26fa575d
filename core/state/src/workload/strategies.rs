//! The rollout strategy behind each ReplicaSet and StatefulSet.

use std::sync::Arc;

use joiner_model::{Owner, Requirement, Requirements, SignedDuration, Strategy, Text, keys};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::store::{POD_OWNERS, Store};
use crate::wire::{self, LabelSelector, NetworkPolicy, Service, Workload};
use crate::{Kind, ObjectKey, selectors};

/// A Deployment's default, and the longest that is honoured.
const PROGRESS_DEADLINE_SECONDS: u32 = 600;
const LONGEST_PROGRESS_DEADLINE_SECONDS: u32 = 3600;

#[derive(Debug, Default)]
pub(crate) struct Strategies {
    /// As of the last refresh, without the owners that want no pod.
    pub(crate) all: Arc<FxHashMap<Owner, Strategy>>,
    /// What selectors ask of `pod-template-hash`, with their namespace if they keep to one.
    hash_requirements: Vec<(Option<Text>, Requirement)>,
}

impl Strategies {
    pub(crate) const SELECTING: [Kind; 3] = [Kind::Service, Kind::PodDisruptionBudget, Kind::NetworkPolicy];

    /// Returns whether they have changed.
    pub(crate) fn refresh_selectors(&mut self, store: &Store) -> bool {
        let mut found = Vec::new();
        let mut add = |namespace: Option<&Text>, selector: Requirements| {
            found.extend(selector.get(keys::TEMPLATE_HASH).map(|it| (namespace.cloned(), it.clone())));
        };
        let parse = |selector: &LabelSelector| selectors::label_selector(selector).unwrap_or_default();
        for (key, service) in store.all::<Service>(Kind::Service) {
            if service.spec.selector.contains_key(keys::TEMPLATE_HASH) {
                add(Some(&key.namespace), Requirements::from_labels(&service.spec.selector));
            }
        }
        for (key, pdb) in store.all::<wire::Pdb>(Kind::PodDisruptionBudget) {
            pdb.spec.selector.iter().for_each(|selector| add(Some(&key.namespace), parse(selector)));
        }
        for (key, NetworkPolicy { spec, .. }) in store.all(Kind::NetworkPolicy) {
            add(Some(&key.namespace), parse(&spec.pod_selector));
            let peers = spec.ingress.iter().chain(&spec.egress).flat_map(|rule| rule.from.iter().chain(&rule.to));
            peers.for_each(|peer| add(None, parse(&peer.pod_selector)));
        }
        std::mem::replace(&mut self.hash_requirements, found) != self.hash_requirements
    }

    /// Works out again those that the `changed` objects affect, or else all.
    pub(crate) fn refresh(&mut self, store: &Store, changed: Option<&FxHashSet<ObjectKey>>) {
        let mut keys = Vec::from_iter(changed.into_iter().flatten().filter(|key| POD_OWNERS.contains(&key.kind)));
        for deployment in changed.into_iter().flatten().filter(|key| key.kind == Kind::Deployment) {
            let sets = store.within::<Workload>(Kind::ReplicaSet, &deployment.namespace);
            let is_its = |set: &Workload| set.metadata.controller().is_some_and(|it| it.name == *deployment.name);
            keys.extend(sets.filter(|(_, set)| is_its(set)).map(|(key, _)| key));
        }
        if changed.is_none() {
            self.all = Arc::default();
            keys.extend(POD_OWNERS.into_iter().flat_map(|kind| store.keys(kind)));
        }
        for key in keys {
            let in_use = store.get::<Workload>(key).filter(|set| set.spec.replicas != Some(0));
            let (owner, strategy) = (key.as_owner(), in_use.map(|set| self.of(store, key, set)));
            match strategy {
                _ if self.all.get(&owner) == strategy.as_ref() => None,
                Some(strategy) => Arc::make_mut(&mut self.all).insert(owner, strategy),
                None => Arc::make_mut(&mut self.all).remove(&owner),
            };
        }
    }

    pub(crate) fn of(&self, store: &Store, key: &ObjectKey, set: &Workload) -> Strategy {
        let deployment = deployment_of(key, set).and_then(|key| Some((store.get::<Workload>(&key)?, key)));
        let (Workload { metadata, spec, .. }, workload) = deployment.as_ref().map_or((set, key), |(it, key)| (it, key));
        let (replicas, update) = (spec.replicas.unwrap_or(1), &spec.strategy.rolling_update);
        let is_recreated = spec.strategy.type_ == "Recreate";
        let opts_out = metadata.annotation(keys::ROLLING_MOVES) == Some("false");
        let max_unavailable = match key.kind {
            _ if opts_out => u32::MAX,
            _ if is_recreated => 1,
            Kind::StatefulSet => {
                spec.update_strategy.rolling_update.max_unavailable.as_ref().map_or(1, |it| scaled(it, replicas))
            }
            _ => update.max_unavailable.as_ref().map_or(replicas / 4, |it| scaled(it, replicas)),
        };
        let may_surge = !opts_out && !is_recreated && update.max_surge.as_ref().is_none_or(|it| scaled(it, 100) > 0);
        // Such a selector would treat the pod differently once it has lost the label.
        let is_selected_by_hash = |hash: &Text| {
            self.hash_requirements.iter().any(|(namespace, it)| {
                namespace.as_ref().is_none_or(|it| *it == key.namespace) && it.matches(Some(hash)) != it.matches(None)
            })
        };
        let hash = set.spec.selector.match_labels.get(keys::TEMPLATE_HASH);
        let deadline = spec.progress_deadline_seconds.unwrap_or(PROGRESS_DEADLINE_SECONDS);
        Strategy {
            workload: workload.as_owner(),
            replicas,
            max_unavailable: max_unavailable.max(1),
            min_ready: SignedDuration::from_secs(spec.min_ready_seconds.into()),
            progress_deadline: SignedDuration::from_secs(deadline.min(LONGEST_PROGRESS_DEADLINE_SECONDS).into()),
            can_surge: deployment.is_some() && may_surge && hash.is_some_and(|hash| !is_selected_by_hash(hash)),
        }
    }
}

pub(crate) fn deployment_of(key: &ObjectKey, set: &Workload) -> Option<ObjectKey> {
    let owner = set.metadata.controller().filter(|owner| owner.kind == Kind::Deployment.name())?;
    Some(ObjectKey::new(Kind::Deployment, &key.namespace, &owner.name))
}

/// A count, or a percentage of `total` rounded down.
fn scaled(value: &IntOrString, total: u32) -> u32 {
    match value {
        IntOrString::Int(count) => (*count).try_into().unwrap_or(0),
        IntOrString::String(text) => {
            text.strip_suffix('%').and_then(|it| it.parse::<u32>().ok()).map_or(0, |it| it.saturating_mul(total) / 100)
        }
    }
}
