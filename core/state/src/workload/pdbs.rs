//! PodDisruptionBudgets.

use std::sync::Arc;

use joiner_model::{Pdb, Pod, PodSelector, Requirements};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::pod::{Pods, Resolver};
use crate::report::Fault;
use crate::wire::{self, PdbSpec};
use crate::{Kind, Note, Remark, selectors};

/// `implied` are the pods that were expanded from workload manifests.
pub(crate) fn pdbs(resolver: Resolver<'_>, pods: &Pods, implied: &[Arc<Pod>], notes: &mut Vec<Note>) -> Vec<Pdb> {
    let mut pdbs = Vec::new();
    for (key, wire::Pdb { metadata, spec, status }) in resolver.store.all(Kind::PodDisruptionBudget) {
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
        pdbs.push(Pdb {
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            pods: selected,
            disruptions_allowed,
            never_allows: spec.max_unavailable.as_ref().is_some_and(|most| scaled(most, 100) == Some(0))
                || matches!(&spec.min_available, Some(IntOrString::String(least)) if least == "100%"),
            allows_unready: spec.unhealthy_pod_eviction_policy == "AlwaysAllow" || (healthy >= needed && needed > 0),
            is_met: healthy >= needed && status.observed_generation.is_none_or(|it| it >= metadata.generation),
        });
    }
    pdbs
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
        (Some(most), _) => scaled(most, total).map(|most| (total - most).max(0)),
        (None, Some(least)) => scaled(least, total),
        (None, None) => Some(0),
    };
    (healthy, needed.unwrap_or(total + 1))
}

/// A count, or a percentage of `total` rounded up.
fn scaled(value: &IntOrString, total: i64) -> Option<i64> {
    match value {
        IntOrString::Int(count) => Some(i64::from(*count)),
        IntOrString::String(text) => Some((i64::from(text.strip_suffix('%')?.parse::<u8>().ok()?) * total + 99) / 100),
    }
}
