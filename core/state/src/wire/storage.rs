use joiner_model::Text;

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
        aws_elastic_block_store: Option<InTreeSource>,
        gce_persistent_disk: Option<InTreeSource>,
        azure_disk: Option<InTreeSource>,
        azure_file: Option<InTreeSource>,
        cinder: Option<InTreeSource>,
        vsphere_volume: Option<InTreeSource>,
        portworx_volume: Option<InTreeSource>,
    }

    struct InTreeSource {}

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
