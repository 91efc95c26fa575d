use joiner_model::{Labels, Text, Timestamp};
use thin_vec::ThinVec;

use super::{
    Amounts, Condition, LabelSelector, Meta, NodeSelector, NodeTerm, PodClaim, SchedulingGroup, VolumeClaim,
    WorkloadRef, condition, wire,
};
use crate::annotations::is_read;

wire! {
    /// Also the template of a workload.
    struct Pod {
        metadata: Meta,
        spec: PodSpec,
        status: PodStatus,
    }

    struct PodSpec {
        node_name: String,
        node_selector: Labels,
        affinity: Option<Box<Affinity>>,
        tolerations: Vec<Toleration>,
        topology_spread_constraints: Vec<SpreadConstraint>,
        containers: Vec<Container>,
        init_containers: Vec<Container>,
        resources: ResourceSpec,
        overhead: Amounts,
        volumes: Vec<Volume>,
        priority: Option<i32>,
        priority_class_name: String,
        runtime_class_name: String,
        host_network: bool,
        host_users: Option<bool>,
        termination_grace_period_seconds: Option<i64>,
        scheduler_name: String,
        scheduling_gates: Vec<Named>,
        scheduling_group: Option<SchedulingGroup>,
        workload_ref: Option<Box<WorkloadRef>>,
        resource_claims: Vec<PodClaim>,
    }

    struct Named {
        name: String,
    }

    struct Container {
        name: String,
        resources: ResourceSpec,
        restart_policy: String,
        restart_policy_rules: Vec<RestartRule>,
        ports: Vec<Port>,
        volume_mounts: Vec<Mount>,
    }

    struct ResourceSpec {
        requests: Amounts,
        limits: Amounts,
    }

    struct RestartRule {
        action: String,
    }

    struct Port {
        container_port: u16,
        host_port: u16,
        #[serde(rename = "hostIP")]
        host_ip: String,
        protocol: String,
    }

    struct Mount {
        bind_mount_options: Vec<String>,
    }

    struct Volume {
        name: String,
        persistent_volume_claim: Option<ClaimSource>,
        ephemeral: Option<Box<EphemeralSource>>,
        /// It comes from `volumeClaimTemplates`, so its PVC is named `VOLUME-POD`, not `POD-VOLUME`.
        #[serde(skip)]
        of_stateful_set: bool,
    }

    struct ClaimSource {
        claim_name: String,
    }

    struct EphemeralSource {
        volume_claim_template: VolumeClaim,
    }

    struct Toleration {
        key: String,
        operator: String,
        value: String,
        effect: String,
    }

    struct Affinity {
        node_affinity: NodeAffinity,
        pod_affinity: PodAffinity,
        pod_anti_affinity: PodAffinity,
    }

    struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Option<NodeSelector>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<PreferredNodeTerm>,
    }

    struct PreferredNodeTerm {
        weight: i32,
        preference: NodeTerm,
    }

    struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Vec<PodTerm>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<PreferredPodTerm>,
    }

    struct PreferredPodTerm {
        weight: i32,
        pod_affinity_term: PodTerm,
    }

    struct PodTerm {
        topology_key: String,
        label_selector: Option<LabelSelector>,
        namespaces: Vec<Text>,
        namespace_selector: Option<LabelSelector>,
        match_label_keys: Vec<Text>,
        mismatch_label_keys: Vec<Text>,
    }

    struct SpreadConstraint {
        topology_key: String,
        max_skew: i32,
        min_domains: Option<i32>,
        when_unsatisfiable: String,
        label_selector: Option<LabelSelector>,
        match_label_keys: Vec<Text>,
        node_affinity_policy: Option<String>,
        node_taints_policy: Option<String>,
    }

    struct PodStatus {
        phase: String,
        conditions: Vec<Condition>,
        nominated_node_name: String,
        start_time: Option<Timestamp>,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
        resource_claim_statuses: Vec<PodClaim>,
        resources: Option<ResourceSpec>,
        allocated_resources: Amounts,
    }

    struct ContainerStatus {
        name: String,
        restart_count: u32,
        resources: Option<ResourceSpec>,
        allocated_resources: Amounts,
    }
}

impl Pod {
    /// Saves memory: a dump's pods are all held at once, and these fields are half of their size.
    pub(crate) fn drop_unread_fields(&mut self) {
        let Self { metadata, spec, status } = self;
        metadata.annotations.retain(|key, _| is_read(key));
        keep(&mut status.conditions, |it| matches!(&*it.type_, "PodScheduled" | "Ready" | "PodResizePending"));
        let is_resizing = condition(&status.conditions, "PodResizePending").is_some();
        let is_needed = |actual: &ContainerStatus| {
            let wanted = spec.all_containers().find(|it| it.name == actual.name).map(|it| &it.resources.requests);
            let amounts = actual.resources.iter().flat_map(|it| [&it.requests, &actual.allocated_resources]);
            is_resizing || actual.restart_count > 0 || amounts.into_iter().any(|amounts| Some(amounts) != wanted)
        };
        keep(&mut status.container_statuses, is_needed);
        keep(&mut status.init_container_statuses, is_needed);
        keep(&mut spec.volumes, |volume| volume.claim_name("").is_some());
        for container in spec.init_containers.iter_mut().chain(&mut spec.containers) {
            keep(&mut container.volume_mounts, |mount| !mount.bind_mount_options.is_empty());
        }
    }
}

fn keep<T>(items: &mut Vec<T>, is_needed: impl Fn(&T) -> bool) {
    items.retain(is_needed);
    items.shrink_to_fit();
}

impl PodSpec {
    pub(crate) fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }

    /// The names of the PersistentVolumeClaims of a pod called `pod`, each once.
    pub(crate) fn volume_claims(&self, pod: &str) -> ThinVec<Text> {
        let mut names: Vec<Text> = self.volumes.iter().filter_map(|volume| volume.claim_name(pod)).collect();
        names.sort();
        names.dedup();
        names.into()
    }

    /// Those of them that are made for the pod, and deleted with it.
    pub(crate) fn ephemeral_claims(&self, pod: &str) -> ThinVec<Text> {
        self.volumes.iter().filter(|volume| volume.ephemeral.is_some()).filter_map(|it| it.claim_name(pod)).collect()
    }
}

impl Volume {
    pub(crate) fn claim_name(&self, pod: &str) -> Option<Text> {
        match &self.persistent_volume_claim {
            Some(source) => Some(source.claim_name.as_str().into()),
            None if self.of_stateful_set => Some(format!("{}-{pod}", self.name).into()),
            None => self.ephemeral.as_ref().map(|_| format!("{pod}-{}", self.name).into()),
        }
    }
}

impl Container {
    /// Whether, as an init container, it keeps running beside the others.
    pub(crate) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}
