use joiner_model::Text;
use serde::de::IgnoredAny;

use super::{Expression, Meta, NodeSelector, wire};

wire! {
    struct VolumeClaim {
        metadata: Meta,
        spec: VolumeClaimSpec,
        status: VolumeClaimStatus,
    }

    struct VolumeClaimSpec {
        storage_class_name: Option<Text>,
        volume_name: Option<Text>,
    }

    struct VolumeClaimStatus {
        phase: String,
    }

    struct PersistentVolume {
        metadata: Meta,
        spec: VolumeSpec,
    }

    struct VolumeSpec {
        node_affinity: VolumeAffinity,
        csi: Option<CsiSource>,
        aws_elastic_block_store: Option<IgnoredAny>,
        gce_persistent_disk: Option<IgnoredAny>,
        azure_disk: Option<IgnoredAny>,
        azure_file: Option<IgnoredAny>,
        cinder: Option<IgnoredAny>,
        vsphere_volume: Option<IgnoredAny>,
        portworx_volume: Option<IgnoredAny>,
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
        volume_binding_mode: String,
        allowed_topologies: Vec<TopologyTerm>,
    }

    struct TopologyTerm {
        /// They have no operator.
        match_label_expressions: Vec<Expression>,
    }

    struct CsiNode {
        metadata: Meta,
        spec: CsiNodeSpec,
    }

    struct CsiNodeSpec {
        drivers: Vec<InstalledDriver>,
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
    }
}
