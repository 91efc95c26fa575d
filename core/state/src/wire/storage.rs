use joiner_model::Text;
use thin_vec::ThinVec;

use super::{Amount, Empty, Expression, LabelSelector, Meta, NodeSelector, wire};

wire! {
    struct VolumeClaim {
        metadata: Meta,
        spec: VolumeClaimSpec,
        status: VolumeStatus,
    }

    struct VolumeClaimSpec {
        storage_class_name: Option<Text>,
        volume_name: Option<Text>,
        access_modes: ThinVec<Text>,
        volume_mode: Option<Text>,
        volume_attributes_class_name: Text,
        selector: LabelSelector,
        resources: VolumeResources,
    }

    struct VolumeResources {
        requests: Storage,
    }

    struct Storage {
        storage: Amount,
    }

    struct VolumeStatus {
        phase: Text,
    }

    struct PersistentVolume {
        metadata: Meta,
        spec: VolumeSpec,
        status: VolumeStatus,
    }

    struct VolumeSpec {
        storage_class_name: Text,
        access_modes: ThinVec<Text>,
        volume_mode: Option<Text>,
        volume_attributes_class_name: Text,
        capacity: Storage,
        claim_ref: Option<ClaimReference>,
        node_affinity: VolumeAffinity,
        csi: Option<CsiSource>,
        aws_elastic_block_store: Option<Empty>,
        gce_persistent_disk: Option<Empty>,
        azure_disk: Option<Empty>,
        azure_file: Option<Empty>,
        cinder: Option<Empty>,
        vsphere_volume: Option<Empty>,
        portworx_volume: Option<Empty>,
        nfs: Option<Empty>,
        host_path: Option<Empty>,
    }

    struct ClaimReference {
        namespace: Text,
        name: Text,
        uid: Text,
    }

    struct VolumeAffinity {
        required: Option<NodeSelector>,
    }

    struct CsiSource {
        driver: Text,
    }

    struct StorageClass {
        metadata: Meta,
        provisioner: Text,
        volume_binding_mode: Text,
        allowed_topologies: ThinVec<TopologyTerm>,
    }

    struct TopologyTerm {
        /// They have no operator.
        match_label_expressions: ThinVec<Expression>,
    }

    struct CsiNode {
        metadata: Meta,
        spec: CsiNodeSpec,
    }

    struct CsiNodeSpec {
        drivers: ThinVec<InstalledDriver>,
    }

    struct InstalledDriver {
        name: Text,
        allocatable: DriverAllocatable,
    }

    struct DriverAllocatable {
        count: Option<u32>,
    }

    struct CsiDriver {
        metadata: Meta,
        spec: CsiDriverSpec,
    }

    struct CsiDriverSpec {
        prevent_pod_scheduling_if_missing: bool,
        attach_required: Option<bool>,
        storage_capacity: bool,
    }

    struct StorageCapacity {
        metadata: Meta,
        storage_class_name: Text,
        node_topology: Option<LabelSelector>,
        capacity: Option<Amount>,
        maximum_volume_size: Option<Amount>,
    }
}
