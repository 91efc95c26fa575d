//! The kinds of object that the index reads.

use std::fmt;

use joiner_model::{Owner, Pod, Text};
use kube::core::ApiResource;

macro_rules! kinds {
    ($($kind:ident $(as $name:literal)? $group:literal $version:literal $plural:literal $namespaced:literal,)*) => {
        /// Each variant is spelt as the API spells the kind, unless several APIs have a kind of that name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {
            $($kind,)*
        }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind,)*];

            fn row(self) -> Row {
                match self {
                    $(Self::$kind => Row {
                        name: [$($name,)? stringify!($kind)][0],
                        group: $group,
                        version: $version,
                        plural: $plural,
                        namespaced: $namespaced,
                    },)*
                }
            }
        }
    };
}

struct Row {
    name: &'static str,
    group: &'static str,
    version: &'static str,
    plural: &'static str,
    namespaced: bool,
}

kinds! {
    Pod "" "v1" "pods" true,
    Node "" "v1" "nodes" false,
    Namespace "" "v1" "namespaces" false,
    Service "" "v1" "services" true,
    ReplicationController "" "v1" "replicationcontrollers" true,
    PersistentVolumeClaim "" "v1" "persistentvolumeclaims" true,
    PersistentVolume "" "v1" "persistentvolumes" false,
    LimitRange "" "v1" "limitranges" true,
    PodTemplate "" "v1" "podtemplates" true,
    DaemonSet "apps" "v1" "daemonsets" true,
    Deployment "apps" "v1" "deployments" true,
    ReplicaSet "apps" "v1" "replicasets" true,
    StatefulSet "apps" "v1" "statefulsets" true,
    Job "batch" "v1" "jobs" true,
    PodDisruptionBudget "policy" "v1" "poddisruptionbudgets" true,
    NetworkPolicy "networking.k8s.io" "v1" "networkpolicies" true,
    StorageClass "storage.k8s.io" "v1" "storageclasses" false,
    CSINode "storage.k8s.io" "v1" "csinodes" false,
    CSIDriver "storage.k8s.io" "v1" "csidrivers" false,
    CSIStorageCapacity "storage.k8s.io" "v1" "csistoragecapacities" true,
    RuntimeClass "node.k8s.io" "v1" "runtimeclasses" false,
    PriorityClass "scheduling.k8s.io" "v1" "priorityclasses" false,
    ResourceClaim "resource.k8s.io" "v1" "resourceclaims" true,
    ResourceClaimTemplate "resource.k8s.io" "v1" "resourceclaimtemplates" true,
    DeviceClass "resource.k8s.io" "v1" "deviceclasses" false,
    ResourceSlice "resource.k8s.io" "v1" "resourceslices" false,
    DeviceTaintRule "resource.k8s.io" "v1" "devicetaintrules" false,
    DeviceTaintRuleV1Beta2 as "DeviceTaintRule" "resource.k8s.io" "v1beta2" "devicetaintrules" false,
    DeviceTaintRuleV1Alpha3 as "DeviceTaintRule" "resource.k8s.io" "v1alpha3" "devicetaintrules" false,
    NodePool "karpenter.sh" "v1" "nodepools" false,
    NodeClaim "karpenter.sh" "v1" "nodeclaims" false,
    NodeOverlay "karpenter.sh" "v1alpha1" "nodeoverlays" false,
    Commitment "joiner.sh" "v1alpha1" "commitments" false,
    NodeRemoval "joiner.sh" "v1alpha1" "noderemovals" false,
    CapacityQuota "autoscaling.x-k8s.io" "v1beta1" "capacityquotas" false,
    CapacityBuffer "autoscaling.x-k8s.io" "v1beta1" "capacitybuffers" true,
    ProvisioningRequest "autoscaling.x-k8s.io" "v1" "provisioningrequests" true,
    Workload "scheduling.k8s.io" "v1alpha1" "workloads" true,
    PodGroupV1Alpha2 as "PodGroup" "scheduling.k8s.io" "v1alpha2" "podgroups" true,
    PodGroupV1Alpha3 as "PodGroup" "scheduling.k8s.io" "v1alpha3" "podgroups" true,
    PodGroupV1Beta1 as "PodGroup" "scheduling.k8s.io" "v1beta1" "podgroups" true,
    CompositePodGroup "scheduling.k8s.io" "v1alpha3" "compositepodgroups" true,
    CoschedulingPodGroup as "PodGroup" "scheduling.x-k8s.io" "v1alpha1" "podgroups" true,
    KaiPodGroup as "PodGroup" "scheduling.run.ai" "v2alpha2" "podgroups" true,
    KaiTopology as "Topology" "kai.scheduler" "v1alpha1" "topologies" false,
    KruiseDaemonSetV1Beta1 as "DaemonSet" "apps.kruise.io" "v1beta1" "daemonsets" true,
    KruiseDaemonSetV1Alpha1 as "DaemonSet" "apps.kruise.io" "v1alpha1" "daemonsets" true,
}

impl Kind {
    pub(crate) const DAEMON_SETS: [Self; 3] =
        [Self::DaemonSet, Self::KruiseDaemonSetV1Beta1, Self::KruiseDaemonSetV1Alpha1];
    pub(crate) const DEVICE_TAINT_RULES: [Self; 3] =
        [Self::DeviceTaintRule, Self::DeviceTaintRuleV1Beta2, Self::DeviceTaintRuleV1Alpha3];

    /// The kind of an object with this `apiVersion` and `kind`, if the index reads it.
    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        let group_version = api_version.split_once('/').unwrap_or(("", api_version));
        let is_it = |row: Row| row.name == kind && (row.group, row.version) == group_version;
        Self::ALL.iter().copied().find(|kind| is_it(kind.row()))
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name)
    }

    pub fn name(self) -> &'static str {
        self.row().name
    }

    pub fn is_namespaced(self) -> bool {
        self.row().namespaced
    }

    /// Group, version, kind and plural, for `Api::<RawObject>::all_with`.
    pub fn api_resource(self) -> ApiResource {
        let Row { name, group, version, plural, .. } = self.row();
        let api_version = if group.is_empty() { version.into() } else { format!("{group}/{version}") };
        ApiResource {
            group: group.into(),
            version: version.into(),
            api_version,
            kind: name.into(),
            plural: plural.into(),
        }
    }

    /// Whether to carry on when the server lacks the kind or forbids reading it. Without the others no plan is safe.
    pub fn is_optional(self) -> bool {
        use Kind::*;
        self.is_about_devices()
            || self.declares_gangs()
            || matches!(self, Service | NetworkPolicy | ReplicationController | LimitRange | PodTemplate | Job)
            || matches!(self, CSIDriver | CSIStorageCapacity | KruiseDaemonSetV1Beta1 | KruiseDaemonSetV1Alpha1)
            || matches!(self, RuntimeClass | PriorityClass | NodeOverlay | CapacityBuffer)
            || matches!(self, Commitment | NodeRemoval | CapacityQuota)
    }

    /// Whether its objects declare gangs: groups of pods that must get their nodes together.
    pub fn declares_gangs(self) -> bool {
        use Kind::*;
        matches!(self, Workload | PodGroupV1Alpha2 | PodGroupV1Alpha3 | PodGroupV1Beta1 | CompositePodGroup)
            || matches!(self, CoschedulingPodGroup | KaiPodGroup | KaiTopology | ProvisioningRequest)
    }

    pub(crate) fn is_about_devices(self) -> bool {
        self.row().group == "resource.k8s.io"
    }
}

/// Names an object. Displays as `Kind namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub kind: Kind,
    /// Empty for a kind that has no namespace.
    pub namespace: Text,
    pub name: Text,
}

impl ObjectKey {
    /// An empty namespace is `default`, and that of a cluster-scoped kind is ignored.
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        let namespace = match namespace {
            _ if !kind.is_namespaced() => "",
            "" => "default",
            given => given,
        };
        Self { kind, namespace: namespace.into(), name: name.into() }
    }

    pub(crate) fn of_pod(pod: &Pod) -> Self {
        Self { kind: Kind::Pod, namespace: pod.namespace.clone(), name: pod.name.clone() }
    }

    /// A wildcard for all objects of a kind in a namespace. It sorts before them.
    pub(crate) fn every(kind: Kind, namespace: &Text) -> Self {
        Self { kind, namespace: namespace.clone(), name: Text::default() }
    }

    pub(crate) fn as_owner(&self) -> Owner {
        Owner { kind: self.kind.name().into(), namespace: self.namespace.clone(), name: self.name.clone() }
    }

    /// The key of a cluster-scoped object.
    pub(crate) fn global(kind: Kind, name: &Text) -> Self {
        Self { kind, namespace: Text::default(), name: name.clone() }
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind.name(), self.namespace, self.name)
    }
}
