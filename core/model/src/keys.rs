//! The names of labels, taints and resources that decisions depend on.

pub const NODE_POOL: &str = "karpenter.sh/nodepool";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub const REGISTERED: &str = "karpenter.sh/registered";
pub const INITIALIZED: &str = "karpenter.sh/initialized";
/// On a node that registers with its claim's taints already.
pub const DO_NOT_SYNC_TAINTS: &str = "karpenter.sh/do-not-sync-taints";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const WINDOWS_BUILD: &str = "node.kubernetes.io/windows-build";
pub const ARCH: &str = "kubernetes.io/arch";
pub const OS: &str = "kubernetes.io/os";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
/// Not a label: the key under which a `matchFields` term on the node's name is kept.
pub const NODE_NAME: &str = "metadata.name";
/// Stands for a new node's name, which is not known, and so equals no value that a pod could name.
pub const UNNAMED: &str = "(new node)";
/// Not a label: `true` for a node that is yet to be initialised, or launched.
pub const STARTING: &str = "~starting";

pub const ON_DEMAND: &str = "on-demand";
pub const SPOT: &str = "spot";
pub const RESERVED: &str = "reserved";

pub const DISRUPTED_TAINT: &str = "karpenter.sh/disrupted";
pub const UNREGISTERED_TAINT: &str = "karpenter.sh/unregistered";
/// The hold, `NoSchedule`: keeps a new node for the pods that were planned onto it. The value is the NodeClaim's name.
pub const HELD_TAINT: &str = "joiner.sh/held-for";
/// A hint, `PreferNoSchedule`: steers evicted pods away from a node that a later move will remove.
pub const NEXT_TO_GO_TAINT: &str = "joiner.sh/next-to-go";
/// A hint, `PreferNoSchedule`: steers evicted pods away from a node whose room is planned for other pods.
pub const AVOID_TAINT: &str = "joiner.sh/avoid";
/// The taints that only Joiner sets.
pub const STEERING_TAINTS: [&str; 3] = [HELD_TAINT, NEXT_TO_GO_TAINT, AVOID_TAINT];
/// What Kubernetes puts on a cordoned node.
pub const UNSCHEDULABLE_TAINT: &str = "node.kubernetes.io/unschedulable";
/// An annotation on a node: its cordon is Joiner's, and not a person's.
pub const CORDON: &str = "joiner.sh/cordon";

pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// Cluster Autoscaler's annotations, which many charts set: `"false"` protects a pod, and `"true"` a node.
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

/// An annotation on a workload or its pods: `"false"` has them evicted with no regard for their rollout strategy.
pub const ROLLING_MOVES: &str = "joiner.sh/rolling-moves";
/// An annotation on a pod that has left its ReplicaSet to be replaced first: what it takes to put it back, as JSON.
pub const DETACHED: &str = "joiner.sh/detached";
/// The label by which a Deployment's ReplicaSets tell their pods apart.
pub const TEMPLATE_HASH: &str = "pod-template-hash";
/// An annotation on a pod: a ReplicaSet that is scaled down stops the pods with the lowest first.
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// An annotation on a pod: the deletion cost that Joiner set. Any other is the user's.
pub const OWN_DELETION_COST: &str = "joiner.sh/pod-deletion-cost";

/// An annotation on a deleted claim: when its drain must be over.
pub const TERMINATION_DEADLINE: &str = "karpenter.sh/nodeclaim-termination-timestamp";
/// An annotation on a claim: when the cloud gave notice that it takes the instance away within minutes.
pub const INTERRUPTED: &str = "joiner.sh/interrupted";
/// Annotations on a pool and its claims: the hash of its template, and how that was computed.
pub const POOL_HASH: &str = "karpenter.sh/nodepool-hash";
pub const POOL_HASH_VERSION: &str = "karpenter.sh/nodepool-hash-version";
/// Annotations on a claim, which tell the provider how it was planned.
pub const MIN_VALUES_RELAXED: &str = "karpenter.sh/nodeclaim-min-values-relaxed";
/// A resource in a quota's or a pool's limits: the nodes' price, before commitments.
pub const HOURLY_COST: &str = "joiner.sh/hourly-cost";
/// On a NodePool.
pub const TIME_ZONE: &str = "joiner.sh/time-zone";
pub const MAX_SPOT: &str = "joiner.sh/max-spot";
pub const CANARY_NODES: &str = "joiner.sh/canary-nodes";
pub const CANARY_SOAK: &str = "joiner.sh/canary-soak";
/// On a NodePool, a time: a drift that began before it is no longer held.
pub const RESUME_DRIFT: &str = "joiner.sh/resume-drift";
/// On a NodeClaim: when the cloud said that it is likely to be interrupted.
pub const REBALANCE: &str = "joiner.sh/rebalance-recommended";
/// On a NodeClaim: the Commitment that it is launched to use.
pub const COMMITMENT: &str = "joiner.sh/commitment";
pub const PRICE_OVERLAID: &str = "karpenter.sh/price-overlay-applied";

/// An annotation on a claim: its cooldown, a [`crate::Cooldown`], as JSON.
pub const COOLDOWN: &str = "joiner.sh/pause";
/// An annotation on a claim: the reason for drift that a simulated cloud gives.
pub const SIMULATED_DRIFT: &str = "joiner.sh/simulated-drift";
/// An annotation on a pool: the devices of its instance types.
pub const DEVICES: &str = "joiner.sh/devices";
/// An annotation on a claim: the DRA drivers that its node waits for, joined by commas.
pub const REQUESTED_DRIVERS: &str = "karpenter.sh/requested-dra-drivers";
/// KAI Scheduler's label for a shared GPU. A pod that shares several has a label for each, with this as its prefix.
pub const GPU_GROUP: &str = "runai-gpu-group";

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const PODS: &str = "pods";
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
pub const NVIDIA_GPU: &str = "nvidia.com/gpu";
/// The pool limit that counts nodes.
pub const NODES: &str = "nodes";

/// How a node was bought. Node groups have labels of their own for that, or none.
pub fn capacity_type_of(labels: &crate::Labels) -> &str {
    let says_spot = |key: &&str| labels.get(*key).is_some_and(|value| value.eq_ignore_ascii_case(SPOT));
    let is_spot = ["eks.amazonaws.com/capacityType", "node.kubernetes.io/lifecycle"].iter().any(says_spot);
    labels.get(CAPACITY_TYPE).map_or(if is_spot { SPOT } else { ON_DEMAND }, |value| value)
}

/// The current spelling of a label that has an older one.
pub fn modern(key: &str) -> &str {
    match key {
        "failure-domain.beta.kubernetes.io/zone" => ZONE,
        "failure-domain.beta.kubernetes.io/region" => REGION,
        "beta.kubernetes.io/arch" => ARCH,
        "beta.kubernetes.io/os" => OS,
        "beta.kubernetes.io/instance-type" => INSTANCE_TYPE,
        other => other,
    }
}

/// Puts the capacity type under its standard label, which is where a catalogue looks for it.
pub fn insert_capacity_type(labels: &mut crate::Labels) {
    labels.insert(CAPACITY_TYPE.into(), capacity_type_of(labels).into());
}

/// The label that names a node's class of this kind.
pub fn of_class(group: &str, kind: &str) -> String {
    format!("{group}/{}", kind.to_lowercase())
}
