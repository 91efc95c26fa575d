use std::collections::BTreeMap;

use joiner_model::Text;

use super::{Amount, Amounts, Meta, NodeSelector, Toleration, wire};

wire! {
    struct ResourceClaim {
        metadata: Meta,
        spec: ResourceClaimSpec,
        status: ResourceClaimStatus,
    }

    struct ResourceClaimTemplate {
        metadata: Meta,
        spec: ClaimTemplateSpec,
    }

    struct ClaimTemplateSpec {
        spec: ResourceClaimSpec,
    }

    struct ResourceClaimSpec {
        devices: DeviceClaimSpec,
    }

    /// Without `config`, which only drivers read and which may hold anything.
    struct DeviceClaimSpec {
        requests: Vec<DeviceRequest>,
        constraints: Vec<DeviceConstraint>,
    }

    struct DeviceRequest {
        name: String,
        exactly: Option<ExactRequest>,
        first_available: Vec<ExactRequest>,
    }

    struct ExactRequest {
        /// Only an alternative has one.
        name: String,
        device_class_name: Text,
        selectors: Vec<DeviceSelector>,
        allocation_mode: String,
        count: Option<i64>,
        admin_access: bool,
        tolerations: Vec<Toleration>,
        capacity: CapacityRequests,
    }

    struct CapacityRequests {
        requests: Amounts,
    }

    struct DeviceSelector {
        cel: CelSelector,
    }

    struct CelSelector {
        expression: Text,
    }

    struct DeviceConstraint {
        requests: Vec<String>,
        match_attribute: Option<Text>,
        distinct_attribute: Option<Text>,
    }

    struct ResourceClaimStatus {
        allocation: Option<Allocation>,
        reserved_for: Vec<Consumer>,
    }

    struct Allocation {
        devices: AllocatedDevices,
        node_selector: Option<NodeSelector>,
    }

    struct AllocatedDevices {
        results: Vec<AllocatedDevice>,
    }

    struct AllocatedDevice {
        driver: Text,
        pool: Text,
        device: Text,
        admin_access: bool,
        /// Empty if the claim has the device to itself.
        #[serde(rename = "shareID")]
        share_id: String,
        consumed_capacity: Amounts,
    }

    struct Consumer {
        uid: Text,
    }

    struct DeviceClass {
        metadata: Meta,
        spec: DeviceClassSpec,
    }

    struct DeviceClassSpec {
        selectors: Vec<DeviceSelector>,
        extended_resource_name: Option<Text>,
    }

    struct ResourceSlice {
        metadata: Meta,
        spec: SliceSpec,
    }

    struct SliceSpec {
        driver: Text,
        pool: SlicePool,
        node_name: Text,
        node_selector: Option<NodeSelector>,
        all_nodes: bool,
        devices: Vec<Device>,
        shared_counters: Vec<CounterSet>,
    }

    struct SlicePool {
        name: Text,
        generation: i64,
        resource_slice_count: usize,
    }

    struct Device {
        name: Text,
        attributes: BTreeMap<Text, DeviceAttribute>,
        capacity: BTreeMap<Text, DeviceCapacity>,
        taints: Vec<DeviceTaint>,
        consumes_counters: Vec<CounterUse>,
        allow_multiple_allocations: bool,
        /// These three are for a slice with `perDeviceNodeSelection`.
        node_name: Text,
        node_selector: Option<NodeSelector>,
        all_nodes: bool,
    }

    struct DeviceAttribute {
        bool: Option<bool>,
        int: Option<i64>,
        string: Option<Text>,
        version: Option<Text>,
    }

    struct DeviceCapacity {
        value: Amount,
        request_policy: RequestPolicy,
    }

    struct RequestPolicy {
        default: Option<Amount>,
        valid_values: Vec<Amount>,
        valid_range: ValidRange,
    }

    struct ValidRange {
        min: Amount,
        max: Option<Amount>,
        step: Amount,
    }

    struct CounterSet {
        name: Text,
        counters: BTreeMap<Text, Counter>,
    }

    struct CounterUse {
        counter_set: Text,
        counters: BTreeMap<Text, Counter>,
    }

    struct Counter {
        value: Amount,
    }

    struct DeviceTaint {
        key: String,
        value: String,
        effect: String,
    }

    struct DeviceTaintRule {
        metadata: Meta,
        spec: DeviceTaintRuleSpec,
    }

    struct DeviceTaintRuleSpec {
        device_selector: Option<DeviceTaintSelector>,
        taint: DeviceTaint,
    }

    struct DeviceTaintSelector {
        driver: Option<Text>,
        pool: Option<Text>,
        device: Option<Text>,
        /// These two are gone from Kubernetes 1.35 on.
        device_class_name: Option<Text>,
        selectors: Vec<DeviceSelector>,
    }

    /// An entry of a pod's `spec.resourceClaims`, or of its `status.resourceClaimStatuses`.
    struct PodClaim {
        name: String,
        resource_claim_name: Option<Text>,
        resource_claim_template_name: Option<Text>,
    }
}
