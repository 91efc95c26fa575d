//! PodDisruptionBudgets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_model::{Pdb, Pod, PodSelector, Requirements};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use rustc_hash::FxHashSet;

use crate::pod::{Pods, Resolver, selects_on_topology};
use crate::report::Fault;
use crate::wire::{self, PdbSpec};
use crate::{Kind, Note, ObjectKey, Remark, selectors};

#[derive(Debug, Default)]
pub(crate) struct Pdbs(BTreeMap<ObjectKey, (Arc<Pdb>, Vec<Note>)>);

impl Pdbs {
    pub(crate) fn all(&self) -> Vec<Arc<Pdb>> {
        self.0.values().map(|(pdb, _)| pdb.clone()).collect()
    }

    pub(crate) fn notes(&self) -> impl Iterator<Item = &Note> {
        self.0.values().flat_map(|(_, notes)| notes)
    }

    /// Reads the `changed` ones again, or else all. Returns whether one of those selects pods by zone or region.
    /// `implied` are the pods that were expanded from workload manifests.
    pub(crate) fn refresh(
        &mut self,
        resolver: Resolver<'_>,
        pods: &Pods,
        implied: &[Arc<Pod>],
        changed: Option<&FxHashSet<ObjectKey>>,
    ) -> bool {
        let mut keys = resolver.store.changed_or_all(&[Kind::PodDisruptionBudget], changed);
        keys.extend(self.0.keys().filter(|_| changed.is_none()));
        let mut reads_topology = false;
        for key in BTreeSet::from_iter(keys.into_iter().cloned()) {
            let (old, mut notes) = (self.0.remove(&key).map(|(pdb, _)| pdb), Vec::new());
            let Some(object) = resolver.store.get(&key) else { continue };
            let pdb = read(&key, object, resolver, pods, implied, &mut notes);
            reads_topology |= selects_on_topology(&pdb.pods);
            self.0.insert(key, (old.filter(|old| **old == pdb).unwrap_or_else(|| Arc::new(pdb)), notes));
        }
        reads_topology
    }
}

fn read(
    key: &ObjectKey,
    wire::Pdb { metadata, spec, status }: &wire::Pdb,
    resolver: Resolver<'_>,
    pods: &Pods,
    implied: &[Arc<Pod>],
    notes: &mut Vec<Note>,
) -> Pdb {
    let selected = match spec.selector.as_ref().map(selectors::label_selector) {
        None => PodSelector::nothing(),
        Some(Ok(labels)) => PodSelector::in_namespace(key.namespace.clone(), labels),
        // We cannot tell which pods it should protect, so it covers its whole namespace.
        Some(Err(problem)) => {
            notes.push(Remark::from(Fault::new("spec.selector", problem)).about(key));
            PodSelector::in_namespace(key.namespace.clone(), Requirements::default())
        }
    };
    let (mut healthy, mut needed) = (status.current_healthy, status.desired_healthy);
    let disruptions_allowed = match status.disruptions_allowed {
        None if resolver.settings.source.has_manifests() => {
            notes.push(Remark::BudgetEstimated.about(key));
            (healthy, needed) = estimate(spec, &selected, pods, implied);
            (healthy - needed).try_into().unwrap_or(0)
        }
        // The API server refuses evictions until the status has caught up with the spec.
        _ if status.observed_generation.is_some_and(|observed| observed < metadata.generation) => 0,
        allowed => allowed.and_then(|allowed| allowed.try_into().ok()).unwrap_or(0),
    };
    Pdb {
        namespace: key.namespace.clone(),
        name: key.name.clone(),
        pods: selected,
        disruptions_allowed,
        never_allows: spec.max_unavailable.as_ref().is_some_and(|most| scaled_up(most, 100) == Some(0))
            || matches!(&spec.min_available, Some(IntOrString::String(least)) if least == "100%"),
        allows_unready: spec.unhealthy_pod_eviction_policy == "AlwaysAllow" || (healthy >= needed && needed > 0),
        is_met: healthy >= needed && status.observed_generation.is_none_or(|it| it >= metadata.generation),
    }
}

/// The healthy pods that the disruption controller would count and ask for, if the pods in the input were all that
/// there are, and the implied ones had started.
fn estimate(spec: &PdbSpec, selected: &PodSelector, pods: &Pods, implied: &[Arc<Pod>]) -> (i64, i64) {
    let started = implied.iter().filter(|pod| selected.matches(&pod.namespace, &pod.labels)).count() as i64;
    let (mut total, mut healthy) = (started, started);
    for record in pods.all().filter(|it| !it.is_finished() && selected.matches(&it.pod.namespace, &it.pod.labels)) {
        total += 1;
        let Pod { terminating, unready, unstarted, .. } = *record.pod;
        healthy += i64::from(record.node.is_some() && !(terminating || unready || unstarted));
    }
    let needed = match (&spec.max_unavailable, &spec.min_available) {
        (Some(most), _) => scaled_up(most, total).map(|most| (total - most).max(0)),
        (None, Some(least)) => scaled_up(least, total),
        (None, None) => Some(0),
    };
    (healthy, needed.unwrap_or(total + 1))
}

/// A count, or a percentage of `total` rounded up.
fn scaled_up(value: &IntOrString, total: i64) -> Option<i64> {
    match value {
        IntOrString::Int(count) => Some(i64::from(*count)),
        IntOrString::String(text) => Some((i64::from(text.strip_suffix('%')?.parse::<u8>().ok()?) * total + 99) / 100),
    }
}
