//! How a pod says which gang it is in.

use joiner_model::Text;

use crate::annotations::KAI_GROUP;
use crate::wire::{self, condition};

const COSCHEDULING_GROUP: &str = "scheduling.x-k8s.io/pod-group";
const KAI_SUBGROUP: &str = "kai.scheduler/subgroup-name";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GangRef {
    /// The gang is always in the pod's namespace.
    pub(crate) namespace: Text,
    pub(crate) target: Target,
    /// The subgroup of a KAI PodGroup.
    pub(crate) subgroup: Text,
    /// The pod's own condition says that a quota holds it back.
    pub(crate) over_quota: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Target {
    Workload { name: Text, group: Text, replica: Text },
    PodGroup(Text),
    Coscheduling(Text),
    Kai(Text),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MemberState {
    Bound,
    /// It asks for capacity, or is nominated.
    Waiting,
    /// It would ask for capacity, but its scheduler has not marked it unschedulable.
    Unmarked,
}

impl GangRef {
    pub(crate) fn of(wire::Pod { metadata, spec, status }: &wire::Pod, namespace: &Text) -> Option<Self> {
        let named = |name: Option<&Text>| name.filter(|name| !name.is_empty()).cloned();
        // KAI may be installed under another name, but kube-scheduler never reads its annotation.
        let has_own_scheduler = !matches!(spec.scheduler_name.as_str(), "" | "default-scheduler");
        let of_workload = |it: &wire::WorkloadRef| Target::Workload {
            name: it.name.clone(),
            group: it.pod_group.clone(),
            replica: it.pod_group_replica_key.clone(),
        };
        let target = (named(metadata.annotations.get(KAI_GROUP)).filter(|_| has_own_scheduler).map(Target::Kai))
            .or_else(|| named(spec.scheduling_group.as_ref().map(|it| &it.pod_group_name)).map(Target::PodGroup))
            .or_else(|| spec.workload_ref.as_deref().map(of_workload))
            .or_else(|| named(metadata.labels.get(COSCHEDULING_GROUP)).map(Target::Coscheduling))?;
        let is_kai = matches!(target, Target::Kai(_));
        let scheduled = condition(&status.conditions, "PodScheduled");
        Some(Self {
            namespace: namespace.clone(),
            target,
            subgroup: named(metadata.labels.get(KAI_SUBGROUP)).filter(|_| is_kai).unwrap_or_default(),
            over_quota: is_kai && scheduled.is_some_and(|it| !it.quota_phrase.is_empty()),
        })
    }
}
