use joiner_model::{Labels, Text, Timestamp};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use thin_vec::ThinVec;

use super::{Condition, LabelSelector, Meta, Pod, VolumeClaim, wire};

wire! {
    /// A DaemonSet, Deployment, ReplicaSet, StatefulSet, ReplicationController or Job.
    struct Workload {
        metadata: Meta,
        spec: WorkloadSpec,
        status: WorkloadStatus,
    }

    struct WorkloadSpec {
        replicas: Option<u32>,
        selector: LabelSelector,
        template: Option<Box<Pod>>,
        paused: bool,
        update_strategy: UpdateStrategy,
        volume_claim_templates: ThinVec<VolumeClaim>,
        parallelism: Option<u32>,
        completions: Option<u32>,
        suspend: bool,
        strategy: UpdateStrategy,
        min_ready_seconds: u32,
        progress_deadline_seconds: Option<u32>,
        /// Kept so that a snapshot's rollouts can be simulated.
        pod_management_policy: Text,
    }

    struct UpdateStrategy {
        #[serde(rename = "type")]
        type_: Text,
        rolling_update: RollingUpdate,
    }

    struct RollingUpdate {
        partition: u32,
        max_surge: Option<Box<IntOrString>>,
        max_unavailable: Option<Box<IntOrString>>,
    }

    struct WorkloadStatus {
        replicas: u32,
        updated_replicas: u32,
        current_revision: Text,
        update_revision: Text,
        completion_time: Option<Timestamp>,
        conditions: ThinVec<Condition>,
    }

    /// Its selector is a plain map.
    struct ReplicationController {
        metadata: Meta,
        spec: ReplicationControllerSpec,
    }

    struct ReplicationControllerSpec {
        replicas: Option<u32>,
        selector: Labels,
        template: Option<Box<Pod>>,
    }

    /// Its update strategy has other fields than Kubernetes' own.
    struct KruiseDaemonSet {
        metadata: Meta,
        spec: KruiseDaemonSetSpec,
    }

    struct KruiseDaemonSetSpec {
        template: Option<Box<Pod>>,
        update_strategy: KruiseUpdateStrategy,
    }

    struct KruiseUpdateStrategy {
        #[serde(rename = "type")]
        type_: Text,
    }

    struct PodTemplate {
        metadata: Meta,
        template: Pod,
    }
}

impl From<ReplicationController> for Workload {
    fn from(ReplicationController { metadata, spec }: ReplicationController) -> Self {
        let ReplicationControllerSpec { replicas, selector, template } = spec;
        let match_labels = match &template {
            Some(template) if selector.is_empty() => template.metadata.labels.clone(),
            _ => selector,
        };
        let selector = LabelSelector { match_labels, ..LabelSelector::default() };
        let spec = WorkloadSpec { replicas, selector, template, ..WorkloadSpec::default() };
        Self { metadata, spec, ..Self::default() }
    }
}

impl From<KruiseDaemonSet> for Workload {
    fn from(KruiseDaemonSet { metadata, spec }: KruiseDaemonSet) -> Self {
        let update_strategy = UpdateStrategy { type_: spec.update_strategy.type_, ..UpdateStrategy::default() };
        let spec = WorkloadSpec { template: spec.template, update_strategy, ..WorkloadSpec::default() };
        Self { metadata, spec, ..Self::default() }
    }
}
