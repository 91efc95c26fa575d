//! What a workload's controller would do to its pods, were an edited manifest applied.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use joiner_model::{Pod, Text};

use super::expand::{Ownership, size};
use crate::intern::Shared;
use crate::pod::{Pods, Resolver, admit, protection};
use crate::wire::{self, Workload};
use crate::{Kind, ObjectKey, PodRecord, Remark};

/// The pods that an edit creates.
#[derive(Clone, Debug, Default)]
pub(crate) struct Growth {
    pub(super) count: u32,
    /// The names of the pods that stay.
    pub(super) taken: BTreeSet<Text>,
    /// A pod to copy. Unlike the template, it shows what webhooks add.
    pub(super) like: Option<Arc<Pod>>,
}

pub(crate) struct Outcome {
    pub(crate) deleted: Vec<ObjectKey>,
    pub(crate) growth: Growth,
    pub(crate) remark: Option<Remark>,
}

/// `None` for a Job, and for a workload that has no template or no pods among `namespace_pods`.
pub(crate) fn outcome(
    key: &ObjectKey,
    earlier: Option<&Workload>,
    namespace_pods: &[Arc<PodRecord>],
    table: &Pods,
    resolver: Resolver<'_>,
    shared: &mut Shared,
) -> Option<Outcome> {
    let workload: &Workload = resolver.store.get(key).filter(|_| key.kind != Kind::Job)?;
    let template = workload.spec.template.as_deref()?;
    let ownership = Ownership::of(key, workload, resolver.store)?;
    let is_own = |record: &&Arc<PodRecord>| ownership.covers(record.pod.owner.as_deref(), &record.pod.labels);
    let mut pods: Vec<_> = namespace_pods.iter().filter(is_own).collect();
    pods.sort_by_cached_key(|record| Reverse(worth_keeping(key.kind, record)));
    let sample = &pods.first()?.pod;

    let mut comparable = |template: &wire::Pod| {
        let mut pod = template.clone();
        admit(&mut pod.spec, &key.namespace, resolver.store);
        // For matchLabelKeys, which reads the labels that the controller adds.
        let labels = std::mem::replace(&mut pod.metadata.labels, (*sample.labels).clone());
        let parsed = shared.parse(&pod, &key.namespace, resolver.settings);
        (parsed, labels, protection(&pod), pod.spec.volume_claims(""))
    };
    let new = comparable(template);
    let is_new_template = match earlier.and_then(|earlier| earlier.spec.template.as_deref()) {
        Some(old) => comparable(old) != new,
        None => !new.0.could_be_template_of(table.parsed(&sample.uid)?),
    };

    let running = u32::try_from(pods.len()).unwrap_or(u32::MAX);
    // A manifest without `replicas` leaves them to an autoscaler, so the current count stays.
    let wanted = workload.spec.replicas.map_or(running, |_| size(key.kind, workload).1);
    let kept = if is_new_template { 0 } else { wanted.min(running) };
    let (staying, going) = pods.split_at(kept as usize);
    let like = staying.first().filter(|record| record.volume_claims().is_empty()).map(|record| record.pod.clone());
    let remark = match is_new_template {
        true => Some(Remark::NewTemplate { pods: running }),
        false => (wanted != running).then_some(Remark::Scaled { from: running, to: wanted }),
    };
    let taken = staying.iter().map(|record| record.pod.name.clone()).collect();
    let deleted = going.iter().map(|record| record.key()).collect();
    Some(Outcome { deleted, growth: Growth { count: wanted - kept, taken, like }, remark })
}

/// Orders pods as a scale-down does, which deletes the lowest first.
fn worth_keeping(kind: Kind, record: &PodRecord) -> impl Ord + use<> {
    let pod = &record.pod;
    let ordinal = pod.name.rsplit('-').next().and_then(|number| number.parse::<u32>().ok());
    let ordinal = ordinal.filter(|_| kind == Kind::StatefulSet);
    (
        Reverse(ordinal),
        record.node.is_some(),
        !pod.unready,
        pod.deletion_cost,
        Reverse(record.created),
        pod.name.clone(),
    )
}
