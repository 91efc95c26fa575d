use std::fmt;

use joiner_model::Text;
use serde::{Deserializer, de};

use super::{Empty, Meta, wire};

wire! {
    /// How a pod names its gang in Kubernetes 1.35.
    struct WorkloadRef {
        name: Text,
        pod_group: Text,
        pod_group_replica_key: Text,
    }

    /// How a pod names its gang from Kubernetes 1.36 on.
    struct SchedulingGroup {
        pod_group_name: Text,
    }

    /// The Workload of Kubernetes 1.35.
    struct GroupedWorkload {
        metadata: Meta,
        spec: GroupedWorkloadSpec,
    }

    struct GroupedWorkloadSpec {
        pod_groups: Vec<WorkloadGroup>,
    }

    struct WorkloadGroup {
        name: Text,
        policy: GroupPolicy,
    }

    /// With no `gang`, it is `basic`.
    struct GroupPolicy {
        gang: Option<GangPolicy>,
    }

    struct GangPolicy {
        min_count: Option<i64>,
        min_group_count: Option<i64>,
    }

    /// Kubernetes' own PodGroup or CompositePodGroup.
    struct PodGroup {
        metadata: Meta,
        spec: PodGroupSpec,
    }

    struct PodGroupSpec {
        scheduling_policy: GroupPolicy,
        scheduling_constraints: GroupConstraints,
        disruption_mode: Option<DisruptionMode>,
        parent_composite_pod_group_name: Text,
    }

    struct GroupConstraints {
        topology: Vec<GroupTopology>,
    }

    struct GroupTopology {
        key: Text,
    }

    struct CoschedulingGroup {
        metadata: Meta,
        spec: CoschedulingSpec,
    }

    struct CoschedulingSpec {
        min_member: Option<i64>,
    }

    struct KaiGroup {
        metadata: Meta,
        spec: KaiSpec,
        status: KaiStatus,
    }

    /// A PodGroup's spec, or one of its subgroups.
    struct KaiSpec {
        name: Text,
        parent: Text,
        min_member: Option<i64>,
        min_sub_group: Option<i64>,
        topology_constraint: KaiConstraint,
        sub_groups: Vec<KaiSpec>,
    }

    struct KaiConstraint {
        topology: Text,
        required_topology_level: Text,
    }

    struct KaiStatus {
        scheduling_conditions: Vec<KaiCondition>,
    }

    struct KaiCondition {
        #[serde(rename = "type")]
        type_: String,
        status: String,
        reasons: Vec<KaiReason>,
    }

    struct KaiReason {
        reason: String,
    }

    struct KaiTopology {
        metadata: Meta,
        spec: KaiTopologySpec,
    }

    struct KaiTopologySpec {
        levels: Vec<KaiLevel>,
    }

    struct KaiLevel {
        node_label: Text,
        alias: Text,
    }
}

/// A string in `v1alpha2`, and a union from `v1beta1` on.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, serde::Serialize)]
#[serde(untagged, expecting = "expected Pod, PodGroup, {single: {}} or {all: {}}")]
pub(crate) enum DisruptionMode {
    Word(String),
    Union {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        all: Option<Empty>,
    },
}

impl DisruptionMode {
    pub(crate) fn is_whole_group(&self) -> bool {
        match self {
            Self::Word(word) => word == "PodGroup",
            Self::Union { all } => all.is_some(),
        }
    }
}

/// Keeps of a condition's message only the words in which KAI Scheduler says that a quota holds a pod back.
pub(super) fn quota_phrase<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    struct Message;

    impl de::Visitor<'_> for Message {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_str<E: de::Error>(self, message: &str) -> Result<String, E> {
            let phrases = ["is over quota", "quota has reached the allowable limit"];
            Ok(phrases.into_iter().find(|phrase| message.contains(phrase)).unwrap_or_default().into())
        }
    }
    deserializer.deserialize_str(Message)
}
