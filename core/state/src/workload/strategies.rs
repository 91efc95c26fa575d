//! The rollout strategy behind each ReplicaSet and StatefulSet.

use joiner_model::{Requirement, Requirements, SignedDuration, Strategy, StrategyMap, Text, keys};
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
    pub(crate) all: StrategyMap,
    /// What each object's selectors ask of `pod-template-hash`, with their namespace if they keep to one.
    hash_requirements: FxHashMap<ObjectKey, Vec<(Option<Text>, Requirement)>>,
}

impl Strategies {
    const SELECTING: [Kind; 3] = [Kind::Service, Kind::PodDisruptionBudget, Kind::NetworkPolicy];

    /// Reads the `changed` objects again, or else all. Returns whether what they ask of the hash has changed.
    pub(crate) fn refresh_selectors(&mut self, store: &Store, changed: Option<&FxHashSet<ObjectKey>>) -> bool {
        let mut any_differs = false;
        for key in store.changed_or_all(&Self::SELECTING, changed) {
            let found = hash_requirements(store, key);
            any_differs |= self.hash_requirements.remove(key).unwrap_or_default() != found;
            self.hash_requirements.extend((!found.is_empty()).then(|| (key.clone(), found)));
        }
        any_differs
    }

    /// Works out again those that the `changed` objects affect, or else all.
    pub(crate) fn refresh(&mut self, store: &Store, changed: Option<&FxHashSet<ObjectKey>>) {
        let deployments = changed.into_iter().flatten().filter(|key| key.kind == Kind::Deployment);
        let mut keys = store.changed_or_all(&POD_OWNERS, changed);
        keys.extend(deployments.flat_map(|key| store.replica_sets_of(&key.namespace, &key.name)));
        if changed.is_none() {
            self.all = StrategyMap::default();
        }
        for key in keys {
            let in_use = store.get::<Workload>(key).filter(|set| set.spec.replicas != Some(0));
            self.all.set(key.as_owner(), in_use.map(|set| self.of(store, key, set)));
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
                spec.update_strategy.rolling_update.max_unavailable.as_ref().map_or(1, |it| scaled_down(it, replicas))
            }
            _ => update.max_unavailable.as_ref().map_or(replicas / 4, |it| scaled_down(it, replicas)),
        };
        let may_surge =
            !opts_out && !is_recreated && update.max_surge.as_ref().is_none_or(|it| scaled_down(it, 100) > 0);
        // Such a selector would treat the pod differently once it has lost the label.
        let is_selected_by_hash = |hash: &Text| {
            self.hash_requirements.values().flatten().any(|(namespace, it)| {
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

fn hash_requirements(store: &Store, key: &ObjectKey) -> Vec<(Option<Text>, Requirement)> {
    let mut found = Vec::new();
    let mut add = |namespace: Option<&Text>, selector: Requirements| {
        found.extend(selector.get(keys::TEMPLATE_HASH).map(|it| (namespace.cloned(), it.clone())));
    };
    let parse = |selector: &LabelSelector| selectors::label_selector(selector).unwrap_or_default();
    if let Some(Service { spec, .. }) = store.get(key) {
        add(Some(&key.namespace), Requirements::from_labels(&spec.selector));
    }
    if let Some(wire::Pdb { spec, .. }) = store.get(key) {
        spec.selector.iter().for_each(|selector| add(Some(&key.namespace), parse(selector)));
    }
    if let Some(NetworkPolicy { spec, .. }) = store.get(key) {
        add(Some(&key.namespace), parse(&spec.pod_selector));
        let peers = spec.ingress.iter().chain(&spec.egress).flat_map(|rule| rule.from.iter().chain(&rule.to));
        peers.for_each(|peer| add(None, parse(&peer.pod_selector)));
    }
    found
}

fn deployment_of(key: &ObjectKey, set: &Workload) -> Option<ObjectKey> {
    let owner = set.metadata.controller().filter(|owner| owner.kind == Kind::Deployment.name())?;
    Some(ObjectKey::new(Kind::Deployment, &key.namespace, &owner.name))
}

/// A count, or a percentage of `total` rounded down.
fn scaled_down(value: &IntOrString, total: u32) -> u32 {
    match value {
        IntOrString::Int(count) => (*count).try_into().unwrap_or(0),
        IntOrString::String(text) => {
            text.strip_suffix('%').and_then(|it| it.parse::<u32>().ok()).map_or(0, |it| it.saturating_mul(total) / 100)
        }
    }
}
