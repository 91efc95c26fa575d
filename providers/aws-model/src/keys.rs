//! The names of the provider's labels, annotations, tags and resources that decisions depend on.

/// A label and a tag: the name of the node's class.
pub const NODE_CLASS: &str = "karpenter.k8s.aws/ec2nodeclass";
pub const CLASS_HASH: &str = "karpenter.k8s.aws/ec2nodeclass-hash";
pub const CLASS_HASH_VERSION: &str = "karpenter.k8s.aws/ec2nodeclass-hash-version";
/// An annotation on a NodeClaim: the instance profile that its instance was launched with.
pub const INSTANCE_PROFILE: &str = "karpenter.k8s.aws/instance-profile-name";

pub(crate) const ZONE_ID: &str = "topology.k8s.aws/zone-id";
pub const CATEGORY: &str = "karpenter.k8s.aws/instance-category";
pub const GENERATION: &str = "karpenter.k8s.aws/instance-generation";
pub(crate) const FLEX: &str = "karpenter.k8s.aws/instance-capability-flex";
pub const GPU_COUNT: &str = "karpenter.k8s.aws/instance-gpu-count";
pub const ACCELERATOR_COUNT: &str = "karpenter.k8s.aws/instance-accelerator-count";
pub const FAMILY: &str = "karpenter.k8s.aws/instance-family";
pub const TENANCY: &str = "karpenter.k8s.aws/instance-tenancy";
pub const RESERVATION_ID: &str = "karpenter.k8s.aws/capacity-reservation-id";
pub const RESERVATION_TYPE: &str = "karpenter.k8s.aws/capacity-reservation-type";
pub const RESERVATION_INTERRUPTIBLE: &str = "karpenter.k8s.aws/capacity-reservation-interruptible";
pub const PLACEMENT_GROUP_ID: &str = "karpenter.k8s.aws/placement-group-id";
pub const PLACEMENT_GROUP_PARTITION: &str = "karpenter.k8s.aws/placement-group-partition";

/// The labels that the NodeClaim CRD of Karpenter 1.1 refuses in requirements. A label that is added belongs here too.
pub const NEWER_LABELS: [&str; 7] = [
    RESERVATION_ID,            // 1.3
    RESERVATION_TYPE,          // 1.6
    FLEX,                      // 1.7
    TENANCY,                   // 1.9
    RESERVATION_INTERRUPTIBLE, // 1.10
    PLACEMENT_GROUP_ID,        // 1.11
    PLACEMENT_GROUP_PARTITION, // 1.11
];

pub const CLUSTER_TAG: &str = "eks:eks-cluster-name";
pub const CLAIM_TAG: &str = "karpenter.sh/nodeclaim";
/// A slash and the cluster's name follow.
pub const OWNER_TAG_PREFIX: &str = "kubernetes.io/cluster";

/// A value of [`RESERVATION_TYPE`].
pub const CAPACITY_BLOCK: &str = "capacity-block";
/// A value of [`TENANCY`].
pub const DEDICATED: &str = "dedicated";

/// The resource that counts Elastic Fabric Adapters.
pub const EFA: &str = "vpc.amazonaws.com/efa";
