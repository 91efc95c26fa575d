//! The cluster at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Choice, Commitment, Commitments, Devices, Gang, Labels, MoveHistory, Node, Owner, PlannerCache, Pod, PodSelector,
    Pool, Preferred, Price, Quota, Requirement, Resources, Role, Shape, Stage, StrategyMap, Taint, Text, keys,
};

/// All that the planner knows. The order of its lists has no effect on a plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Snapshot {
    pub pools: Vec<Arc<Pool>>,
    pub nodes: Vec<Arc<Node>>,
    /// Unbound pods that ask for capacity, and buffer placeholders. The planner adds the pods of leaving nodes.
    pub pending: Vec<Arc<Pod>>,
    pub daemons: Vec<Arc<Daemon>>,
    pub pdbs: Vec<Arc<Pdb>>,
    /// The direct owners of pods whose workload is in mid-rollout.
    pub rolling_out: BTreeSet<Owner>,
    #[serde(skip)]
    pub strategies: StrategyMap,
    /// By the direct owner of pods.
    #[serde(skip)]
    pub move_histories: BTreeMap<Owner, MoveHistory>,
    /// How fast the pods' requests have kept rising lately, as a share of them an hour. Negative while they fall.
    pub trend: f64,
    /// The steepest trend lately. A rise counts for longer than a fall, so it stays high at a peak.
    pub recent_trend: f64,
    /// By owner: what its next pod will request, of the resources for which a LimitRange has a default.
    #[serde(skip)]
    pub defaulted_requests: Arc<BTreeMap<Owner, Resources>>,
    /// By node that is not Ready: a PersistentVolumeClaim whose data is on it, as `namespace/name`.
    pub local_volumes: BTreeMap<Text, Text>,
    pub gangs: Vec<Arc<Gang>>,
    pub commitments: Commitments,
    pub quotas: Vec<Arc<Quota>>,
    /// Set whenever something may ask for a device.
    pub devices: Option<Arc<Devices>>,
    #[serde(skip)]
    pub planner_cache: PlannerCache,
}

impl Snapshot {
    pub fn pool(&self, name: &str) -> Option<&Pool> {
        self.pools.iter().find(|pool| &*pool.name == name).map(|pool| &**pool)
    }

    /// The hourly bill for these of its nodes and some new ones. Nodes of unknown price count for nothing.
    pub fn bill<'a>(&'a self, counts: impl Fn(&Node) -> bool, new: impl IntoIterator<Item = &'a Choice>) -> Price {
        let old = self.nodes.iter().filter(|node| counts(node));
        let old = old.filter_map(|node| Some((node.price?, node.on_demand.as_ref())));
        self.commitments.bill(old.chain(new.into_iter().map(|choice| (choice.price, choice.on_demand.as_ref()))))
    }

    /// Each commitment, with what the launched nodes use of it.
    pub fn commitment_use(&self) -> impl Iterator<Item = (&Commitment, Price)> {
        let launched = self.nodes.iter().filter(|node| node.stage > Stage::Requested);
        let coverage = self.commitments.cover(launched.filter_map(|node| node.on_demand.as_ref()));
        self.commitments.all().iter().zip(coverage.unused).map(|(it, unused)| (&**it, it.amount - unused))
    }

    /// The pod that its controller would make after evicting `pod`, if that differs in requests or preferences.
    pub fn successor(&self, node: &Node, pod: &Pod) -> Option<Pod> {
        let defaulted = pod.owner.as_deref().and_then(|owner| self.defaulted_requests.get(owner));
        let floors = defaulted.into_iter().chain(pod.refused_requests.as_deref());
        if !pod.needs_scarce_storage && floors.clone().all(|floor| floor.fits_in(&pod.shape.requests)) {
            return None;
        }
        let mut shape = Shape::clone(&pod.shape);
        // Prefer the current instance type, which is known to have the disks.
        if let Some(own) = node.label(keys::INSTANCE_TYPE).filter(|_| pod.needs_scarce_storage) {
            let term = [(keys::INSTANCE_TYPE, Requirement::one_of([own]))].into_iter().collect();
            shape.preferred_nodes.insert(Preferred { weight: i32::MAX, term });
        }
        for (name, amount) in floors.flat_map(Resources::iter) {
            shape.requests.set(name.clone(), amount.max(shape.requests.get(name)));
        }
        Some(Pod { shape: Arc::new(shape), ..pod.clone() })
    }

    /// Those that are pending, on a node, or expected on one.
    pub fn all_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pending.iter().chain(self.nodes.iter().flat_map(|node| node.pods.iter().chain(&node.expected)))
    }
}

/// A DaemonSet, as the pod that it would put on a new node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Daemon {
    pub namespace: Text,
    pub name: Text,
    pub labels: Arc<Labels>,
    /// Without the affinity that ties each of its pods to one node.
    pub shape: Arc<Shape>,
}

impl Daemon {
    pub fn owns(&self, pod: &Pod) -> bool {
        let owner = pod.owner.as_ref().filter(|_| pod.role == Role::Daemon);
        owner.is_some_and(|owner| owner.namespace == self.namespace && owner.name == self.name)
    }

    pub fn tolerates(&self, taints: &[Taint]) -> bool {
        !taints.iter().any(|taint| taint.blocks(&self.shape.tolerations))
    }
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pdb {
    pub namespace: Text,
    pub name: Text,
    pub pods: PodSelector,
    pub disruptions_allowed: u32,
    /// `maxUnavailable` is 0 or `minAvailable` is 100%.
    pub never_allows: bool,
    /// A pod that is not Ready may go for free: the policy is `AlwaysAllow`, or the PDB has the healthy pods it needs.
    pub allows_unready: bool,
    /// It has the healthy pods that it needs, so one more would allow an eviction.
    #[serde(default)]
    pub is_met: bool,
}
