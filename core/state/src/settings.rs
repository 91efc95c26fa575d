//! What is fixed for the life of an index.

use std::collections::BTreeSet;

use joiner_crds::{NodeClassRef, NodePool, Violation};
use joiner_model::{RepairPolicy, Text, keys};

use crate::controls::Controls;
use crate::{Kind, SchedulerConfig};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub source: Source,
    /// The `(group, kind)` of each node class that is ours. Other pools are left out, and their nodes are unmanaged.
    pub class_kinds: Vec<(Text, Text)>,
    /// The providers' label domains. In them, as in `karpenter.sh`, a pod may select only on well-known keys.
    pub label_domains: Vec<Text>,
    /// The providers' well-known keys. Kubernetes' and Karpenter's own need no entry.
    pub well_known: BTreeSet<Text>,
    pub gates: Gates,
    pub ignore_dra_requests: bool,
    pub scheduler: SchedulerConfig,
    pub repair_policies: Vec<RepairPolicy>,
}

/// Where the objects come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// The controller's watches. The caller knows which moves are under way.
    #[default]
    Watch,
    /// One reading of a whole cluster. A node with the disrupted taint and a `DisruptionReason` is leaving.
    List,
    /// Manifests or a dump. As `List`, but any object may be missing, and workloads are expanded into pods: see
    /// [`crate::Index::finish_input`].
    Files,
    /// A `List` with manifests applied on top. Only the edited workloads are expanded into pods.
    EditedList,
}

impl Source {
    /// Whether some objects may never have been through an API server.
    pub(crate) fn has_manifests(self) -> bool {
        matches!(self, Self::Files | Self::EditedList)
    }
}

/// The feature gates that change a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gates {
    pub reserved_capacity: bool,
    pub node_overlay: bool,
    pub static_capacity: bool,
    pub capacity_buffer: bool,
    pub rolling_moves: bool,
    pub spot_risk: bool,
}

impl Default for Gates {
    fn default() -> Self {
        Self {
            reserved_capacity: true,
            node_overlay: false,
            static_capacity: false,
            capacity_buffer: false,
            rolling_moves: true,
            spot_risk: true,
        }
    }
}

impl Settings {
    /// Whether pools and claims of this class are ours.
    pub fn manages(&self, class: &NodeClassRef) -> bool {
        self.class_kinds.iter().any(|(group, kind)| **group == class.group && **kind == class.kind)
    }

    /// Whether the key lies in a reserved domain, and is not one that nodes are known to get.
    pub(crate) fn is_reserved(&self, key: &str) -> bool {
        let Some((own, name)) = key.split_once('/') else { return false };
        let within = |domain: &str| own.strip_suffix(domain).is_some_and(|sub| sub.is_empty() || sub.ends_with('.'));
        let names_class = |(group, kind): &(Text, Text)| **group == *own && kind.eq_ignore_ascii_case(name);
        (within("karpenter.sh") || self.label_domains.iter().any(|domain| within(domain)))
            && !matches!(key, keys::NODE_POOL | keys::CAPACITY_TYPE)
            && !self.well_known.contains(key)
            && !self.class_kinds.iter().any(names_class)
    }

    /// What is wrong with a pool, beyond what its CRD refuses.
    pub fn validate(&self, pool: &NodePool) -> Vec<Violation> {
        [self.violations(|domain, known| pool.validate(domain, known)), Controls::of(pool).violations].concat()
    }

    /// Runs `validate` with each label domain and a test for allowed keys, and returns the distinct violations.
    pub(crate) fn violations(
        &self,
        validate: impl Fn(&str, &dyn Fn(&str) -> bool) -> Vec<Violation>,
    ) -> Vec<Violation> {
        let domains = self.label_domains.iter().map(|domain| &**domain).chain(["karpenter.sh"]);
        let mut found = Vec::new();
        for violation in domains.flat_map(|domain| validate(domain, &|key| !self.is_reserved(key))) {
            if !found.contains(&violation) {
                found.push(violation);
            }
        }
        found
    }
}

impl Kind {
    /// Whether it is worth watching or listing under these settings.
    pub fn is_needed(self, settings: &Settings) -> bool {
        match self {
            Self::Service | Self::NetworkPolicy if settings.gates.rolling_moves => true,
            Self::NetworkPolicy => false,
            Self::Service | Self::ReplicationController => !settings.scheduler.default_spreads.is_empty(),
            Self::CapacityBuffer => settings.gates.capacity_buffer,
            Self::NodeOverlay => settings.gates.node_overlay,
            Self::Job => false,
            _ if self.is_about_devices() => !settings.ignore_dra_requests,
            _ => true,
        }
    }
}
