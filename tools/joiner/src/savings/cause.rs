//! What a user could change so that more nodes may be removed, and how to simulate each change.

use std::sync::Arc;

use joiner_model::{
    ConsolidationPolicy, KeepReason, Node, Owner, Pod, Protection, Refusal, Role, Shape, SignedDuration, Text,
    Unschedulable,
};

use super::groups;
use super::simulation::Cluster;
use crate::change;
use crate::words::workload_object;

/// Pools go by name, and workloads as [`workload_object`] words them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    Pdbs(Vec<Text>),
    PodAnnotation(String),
    NodeAnnotation(Text),
    /// A workload's constraints leave its pods no other place.
    Constraints(String),
    Budgets(Text),
    Policy(Text),
    Replicas(Text),
    Limits(Text),
    MinValues(Text),
    SpotGate,
    Buffers,
    Gang(Owner),
    NodeGroup(String),
    /// A workload requests nothing. What requests would save cannot be simulated.
    NoRequests(String),
    /// Something wrong with a node, which no setting fixes.
    Fault(Text),
}

impl Cause {
    /// `None` if the node is kept only because it is good value.
    pub(super) fn of(node: &Node, keep_reason: &KeepReason) -> Option<Self> {
        let workload = |name: &str| Some(workload_object(node.pods.iter().find(|pod| pod.to_string() == name)?));
        Some(match keep_reason {
            KeepReason::Pdb { pdb, .. } | KeepReason::SharedVolumePdb { pdb, .. } => Self::Pdbs(vec![pdb.clone()]),
            KeepReason::SeveralPdbs { pdbs, .. } => Self::Pdbs(pdbs.clone()),
            KeepReason::PodDoNotDisrupt { pod, .. }
            | KeepReason::TopologyAssigned { pod }
            | KeepReason::BarePod { pod } => Self::PodAnnotation(workload(pod)?),
            KeepReason::NodeDoNotDisrupt { .. } => Self::NodeAnnotation(node.name.clone()),
            KeepReason::PodStuck { pod, why }
            | KeepReason::DriftBlocked { pod, why }
            | KeepReason::ExpiryBlocked { pod, why } => match limited_pool(why) {
                Some(pool) => Self::Limits(pool.clone()),
                None => Self::Constraints(workload(pod)?),
            },
            KeepReason::EphemeralVolume { pod } => Self::Constraints(workload(pod)?),
            KeepReason::Budget { pool, .. } | KeepReason::BadSchedule { pool, .. } => Self::Budgets(pool.clone()),
            KeepReason::ConsolidationOff { pool } | KeepReason::NotEmpty { pool } => Self::Policy(pool.clone()),
            KeepReason::Unbalanced { .. } => Self::Policy(node.pool()?.clone()),
            KeepReason::Static { pool } | KeepReason::NoStaticReplacement { pool } => Self::Replicas(pool.clone()),
            KeepReason::TooFewCheaperTypes => Self::MinValues(node.pool()?.clone()),
            KeepReason::SpotToSpotOff => Self::SpotGate,
            KeepReason::Gang { gang, .. } | KeepReason::Booked { gang } => Self::Gang(gang.clone()),
            KeepReason::Buffer => Self::Buffers,
            KeepReason::NoPool
            | KeepReason::NotInitialized
            | KeepReason::RepairBlocked { .. }
            | KeepReason::LocalVolume { .. } => Self::Fault(node.name.clone()),
            _ => return None,
        })
    }

    pub(super) fn object(&self) -> String {
        match self {
            Self::Pdbs(names) => format!("PodDisruptionBudget {}", names.join(", ")),
            Self::PodAnnotation(workload) | Self::Constraints(workload) | Self::NoRequests(workload) => {
                workload.clone()
            }
            Self::NodeAnnotation(node) | Self::Fault(node) => format!("Node {node}"),
            Self::Budgets(pool)
            | Self::Policy(pool)
            | Self::Replicas(pool)
            | Self::Limits(pool)
            | Self::MinValues(pool) => format!("NodePool {pool}"),
            Self::SpotGate => "feature gate SpotToSpotConsolidation".to_owned(),
            Self::Gang(gang) => gang.to_string(),
            Self::Buffers => "CapacityBuffers".to_owned(),
            Self::NodeGroup(name) => format!("node group {name}"),
        }
    }

    pub(super) fn remove(&self, Cluster { snapshot, inputs, group_catalogs, .. }: &mut Cluster) {
        match self {
            Self::Pdbs(names) => {
                snapshot.pdbs.retain(|pdb| !names.contains(&format!("{}/{}", pdb.namespace, pdb.name).into()));
            }
            Self::PodAnnotation(workload) => {
                let is_meant = |pod: &Pod| {
                    (pod.protection != Protection::None || pod.topology_assigned || pod.owner.is_none())
                        && workload_object(pod) == *workload
                };
                change::pods(snapshot, is_meant, |pod| {
                    (pod.protection, pod.topology_assigned, pod.safe_to_evict) = (Protection::None, false, true)
                });
            }
            Self::NodeAnnotation(name) => {
                change::nodes(
                    snapshot,
                    |node| node.name == *name,
                    |node| (node.do_not_disrupt, node.scale_down_disabled) = (false, false),
                );
            }
            Self::Constraints(workload) => {
                change::pods(snapshot, |pod| workload_object(pod) == *workload, drop_constraints)
            }
            Self::Budgets(pool) => change::pool(snapshot, pool, |pool| pool.disruption.budgets.clear()),
            Self::Policy(pool) => change::pool(snapshot, pool, |pool| {
                pool.disruption.consolidation = ConsolidationPolicy::WhenEmptyOrUnderutilized;
                pool.disruption.consolidate_after = Some(SignedDuration::ZERO);
            }),
            Self::Replicas(pool) => change::pool(snapshot, pool, |pool| pool.replicas = None),
            Self::Limits(pool) => change::pool(snapshot, pool, |pool| pool.limits.clear()),
            Self::MinValues(pool) => change::pool(snapshot, pool, |pool| pool.min_values.clear()),
            Self::SpotGate => inputs.spot_to_spot = true,
            Self::Gang(object) => snapshot.gangs.retain(|gang| gang.object != *object),
            Self::Buffers => snapshot.pending.retain(|pod| pod.role != Role::Placeholder),
            Self::NodeGroup(name) => groups::adopt(snapshot, group_catalogs, |group| group == name, 0),
            Self::NoRequests(_) | Self::Fault(_) => {}
        }
    }
}

fn limited_pool(why: &Unschedulable) -> Option<&Text> {
    let Unschedulable::Refused(refusals) = why else { return None };
    refusals.iter().find(|(_, refusal)| matches!(refusal, Refusal::Limit { .. })).map(|(pool, _)| pool)
}

fn drop_constraints(pod: &mut Pod) {
    let Shape { requests, priority, tolerations, .. } = Shape::clone(&pod.shape);
    (pod.shape, pod.obstacle) = (Arc::new(Shape { requests, priority, tolerations, ..Shape::default() }), None);
}
