use std::collections::BTreeSet;

use joiner_model::{Labels, Text};
use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{Amounts, LabelSelector, Meta, Toleration, wire};
use crate::NodeCondition;

wire! {
    struct Node {
        metadata: Meta,
        spec: NodeSpec,
        status: NodeStatus,
    }

    struct NodeSpec {
        #[serde(rename = "providerID")]
        provider_id: String,
        taints: Vec<Taint>,
        unschedulable: bool,
    }

    struct NodeStatus {
        capacity: Amounts,
        allocatable: Amounts,
        conditions: Vec<NodeCondition>,
        declared_features: BTreeSet<Text>,
    }

    struct Namespace {
        metadata: Meta,
    }

    struct Service {
        metadata: Meta,
        spec: ServiceSpec,
    }

    struct ServiceSpec {
        selector: Labels,
    }

    /// Only its selectors of pods are read.
    struct NetworkPolicy {
        metadata: Meta,
        spec: NetworkPolicySpec,
    }

    struct NetworkPolicySpec {
        pod_selector: LabelSelector,
        ingress: Vec<NetworkRule>,
        egress: Vec<NetworkRule>,
    }

    struct NetworkRule {
        from: Vec<NetworkPeer>,
        to: Vec<NetworkPeer>,
    }

    struct NetworkPeer {
        pod_selector: LabelSelector,
    }

    struct LimitRange {
        metadata: Meta,
        spec: LimitRangeSpec,
    }

    struct LimitRangeSpec {
        limits: Vec<Limit>,
    }

    struct Limit {
        #[serde(rename = "type")]
        type_: String,
        default: Amounts,
        default_request: Amounts,
        max: Amounts,
        min: Amounts,
    }

    struct RuntimeClass {
        metadata: Meta,
        overhead: Overhead,
        scheduling: Scheduling,
    }

    struct Overhead {
        pod_fixed: Amounts,
    }

    struct Scheduling {
        node_selector: Labels,
        tolerations: Vec<Toleration>,
    }

    struct PriorityClass {
        metadata: Meta,
        value: i32,
        global_default: bool,
    }

    struct Pdb {
        metadata: Meta,
        spec: PdbSpec,
        status: PdbStatus,
    }

    struct PdbSpec {
        selector: Option<LabelSelector>,
        min_available: Option<IntOrString>,
        max_unavailable: Option<IntOrString>,
        unhealthy_pod_eviction_policy: String,
    }

    struct PdbStatus {
        disruptions_allowed: Option<i32>,
        observed_generation: Option<i64>,
        current_healthy: i64,
        desired_healthy: i64,
    }
}
