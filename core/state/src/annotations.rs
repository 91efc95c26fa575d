//! The annotations that the index reads. All others are dropped from pods and from exported objects.

use joiner_crds::NodeClaim;
use joiner_model::{Labels, keys};
use serde::Serializer;

pub(crate) const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
pub(crate) const LEGACY_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
pub(crate) const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";
pub(crate) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub(crate) const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
/// On a StorageClass with no provisioner: something creates its volumes on each new node.
pub(crate) const ON_NEW_NODES: &str = "joiner.sh/volumes-on-new-nodes";
pub(crate) const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";
/// The annotations that the store keeps.
pub(crate) const STORED: [&str; 8] = [
    BIND_COMPLETED,
    LEGACY_CLASS,
    DEFAULT_CLASS,
    SELECTED_NODE,
    PROVISIONED_BY,
    ON_NEW_NODES,
    TEMPLATE_GENERATION,
    keys::ROLLING_MOVES,
];

pub(crate) const MARGIN: &str = "joiner.sh/consolidation-margin";
/// All of ours that a NodePool may have.
pub(crate) const OF_POOLS: [&str; 7] =
    [keys::CANARY_NODES, keys::CANARY_SOAK, MARGIN, keys::DEVICES, keys::MAX_SPOT, keys::RESUME_DRIFT, keys::TIME_ZONE];
pub(crate) const MIRROR: &str = "kubernetes.io/config.mirror";
/// Cluster Autoscaler's annotation for the pod of a controller that works like a DaemonSet.
pub(crate) const DAEMON_POD: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
/// Names the ProvisioningRequest that a pod consumes. The second is the older spelling.
pub(crate) const CONSUMES: [&str; 2] = [
    "autoscaling.x-k8s.io/consume-provisioning-request",
    "cluster-autoscaler.kubernetes.io/consume-provisioning-request",
];

pub(crate) const KAI_GROUP: &str = "pod-group-name";
pub(crate) const GPU_FRACTION: &str = "gpu-fraction";
pub(crate) const GPU_MEMORY: &str = "gpu-memory";
pub(crate) const GPU_COUNT: &str = "gpu-fraction-num-devices";

pub(crate) const TAS_REQUIRED: &str = "kueue.x-k8s.io/podset-required-topology";
/// Kueue's topology-aware scheduling (TAS) picks the nodes of pods that carry any of these.
pub(crate) const TAS: [&str; 5] = [
    TAS_REQUIRED,
    "kueue.x-k8s.io/podset-preferred-topology",
    "kueue.x-k8s.io/podset-unconstrained-topology",
    "kueue.x-k8s.io/podset-slice-required-topology",
    "kueue.x-k8s.io/podset-slice-required-topology-constraints",
];

pub(crate) fn is_read(annotation: &str) -> bool {
    let on_pods: &[&str] = &[
        keys::DO_NOT_DISRUPT,
        keys::SAFE_TO_EVICT,
        keys::DELETION_COST,
        keys::OWN_DELETION_COST,
        keys::DETACHED,
        MIRROR,
        DAEMON_POD,
    ];
    let of_kai = &[KAI_GROUP, GPU_FRACTION, GPU_MEMORY, GPU_COUNT];
    let on_pools = &[keys::POOL_HASH, keys::POOL_HASH_VERSION];
    let on_claims =
        &[keys::INTERRUPTED, keys::REBALANCE, keys::COOLDOWN, keys::REQUESTED_DRIVERS, keys::TERMINATION_DEADLINE];
    let others = &[keys::CORDON, keys::SCALE_DOWN_DISABLED, NodeClaim::MORE_REQUIREMENTS];
    [&OF_POOLS[..], on_pods, of_kai, on_pools, on_claims, others, &CONSUMES, &TAS, &STORED]
        .iter()
        .any(|it| it.contains(&annotation))
}

pub(crate) fn serialize<S: Serializer>(all: &Labels, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(all.iter().filter(|(key, _)| is_read(key)))
}
