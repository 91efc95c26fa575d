//! The objects that each of the planner's reasons is about, as `Kind namespace/name`. The one at fault comes first.

use std::collections::BTreeSet;

use joiner_model::{
    AffinityTerm, DeviceRefusal, GangRefusal, KeepReason, Node, Obstacle, Plan, Pod, Refusal, Role, Snapshot,
    Unschedulable,
};

use super::gangs;
use crate::words::workload_object;

pub(super) fn pool(name: &str) -> String {
    format!("NodePool {name}")
}

pub(super) fn of_keep_reason(snapshot: &Snapshot, plan: &Plan, node: &Node, keep_reason: &KeepReason) -> Vec<String> {
    let (pod, pdb) = (|name| format!("Pod {name}"), |name| format!("PodDisruptionBudget {name}"));
    let itself = vec![format!("Node {}", node.name)];
    let arriving = || {
        let planned = plan.placements.iter().filter(|placement| placement.node == node.name).flat_map(|it| &it.pods);
        node.expected.iter().chain(planned.map(|assignment| &assignment.pod))
    };
    let objects: Vec<String> = match keep_reason {
        KeepReason::PodDoNotDisrupt { pod: name, .. }
        | KeepReason::TopologyAssigned { pod: name }
        | KeepReason::SurgeFailed { pod: name, .. }
        | KeepReason::Surging { pod: name }
        | KeepReason::LastReady { pod: name }
        | KeepReason::BarePod { pod: name }
        | KeepReason::RecentOutage { pod: name, .. }
        | KeepReason::EphemeralVolume { pod: name } => vec![pod(name)],
        KeepReason::Gang { pod: name, gang } => vec![gang.to_string(), pod(name)],
        KeepReason::LocalVolume { claim } => vec![format!("PersistentVolumeClaim {claim}")],
        KeepReason::Booked { gang } => vec![gang.to_string()],
        KeepReason::Pdb { pod: name, pdb: budget } | KeepReason::SharedVolumePdb { pod: name, pdb: budget, .. } => {
            vec![pdb(budget), pod(name)]
        }
        KeepReason::SeveralPdbs { pod: name, pdbs } => pdbs.iter().map(pdb).chain([pod(name)]).collect(),
        KeepReason::PodStuck { pod: name, why }
        | KeepReason::DriftBlocked { pod: name, why }
        | KeepReason::ExpiryBlocked { pod: name, why } => {
            let stuck = node.pods.iter().find(|pod| pod.to_string() == **name);
            stuck.map(|stuck| of_unschedulable(snapshot, stuck, why)).unwrap_or_default()
        }
        KeepReason::RollingOut { owner } => vec![owner.to_string()],
        KeepReason::Nominated => {
            arriving().filter(|it| it.role != Role::Placeholder).map(|it| format!("Pod {it}")).collect()
        }
        KeepReason::Buffer => {
            distinct(arriving().filter(|it| it.role == Role::Placeholder).map(|it| workload_object(it)))
        }
        KeepReason::Receiving => {
            let sends_here = |it: &&joiner_model::Disruption| it.placements.iter().any(|it| it.node == node.name);
            let senders = plan.disruptions.iter().filter(sends_here).flat_map(|disruption| &disruption.nodes);
            senders.map(|name| format!("Node {name}")).collect()
        }
        KeepReason::Committed { commitment } => vec![format!("Commitment {commitment}")],
        KeepReason::LastOnDemand { owner } => vec![owner.to_string()],
        KeepReason::Budget { .. }
        | KeepReason::DriftHeld { .. }
        | KeepReason::ReplacementAtRisk
        | KeepReason::MaxSpot { .. }
        | KeepReason::BadSchedule { .. }
        | KeepReason::NoStaticReplacement { .. }
        | KeepReason::Static { .. }
        | KeepReason::ConsolidationOff { .. }
        | KeepReason::NotEmpty { .. }
        | KeepReason::Settling { .. }
        | KeepReason::NoPool
        | KeepReason::RepairBlocked { .. }
        | KeepReason::TooFewCheaperTypes
        | KeepReason::TooFewSpotTypes { .. }
        | KeepReason::Unbalanced { .. } => node.pool().map(|name| pool(name)).into_iter().collect(),
        KeepReason::Gone
        | KeepReason::NotInitialized
        | KeepReason::NodeDoNotDisrupt { .. }
        | KeepReason::Paused { .. }
        | KeepReason::UnknownPrice
        | KeepReason::OtherMove
        | KeepReason::Changed
        | KeepReason::NoCheaperFit { .. }
        | KeepReason::BelowMargin { .. }
        | KeepReason::SpotToSpotOff => Vec::new(),
    };
    if objects.is_empty() { itself } else { objects }
}

pub(super) fn of_unschedulable(snapshot: &Snapshot, pod: &Pod, why: &Unschedulable) -> Vec<String> {
    let itself = format!("Pod {pod}");
    let claim = |name: &str| format!("PersistentVolumeClaim {name}");
    let (name, refusal) = match why {
        Unschedulable::Obstacle(Obstacle::Volume { claim: name, .. }) => {
            return vec![claim(&format!("{}/{name}", pod.namespace)), itself];
        }
        Unschedulable::Obstacle(Obstacle::Device { object, .. } | Obstacle::UnsimulatedDevice { object, .. }) => {
            return vec![object.to_string(), itself];
        }
        Unschedulable::Gang { gang, why: refusal } => {
            let GangRefusal::NoRoom { why: cause, .. } = &**refusal else { return vec![gang.to_string(), itself] };
            let stuck = gangs::stuck_member(snapshot, why).map_or(pod, |stuck| stuck);
            return [of_unschedulable(snapshot, stuck, cause), vec![gang.to_string()]].concat();
        }
        Unschedulable::Refused(refusals) if !refusals.is_empty() => Refusal::most_relevant_first(refusals)[0],
        _ => return vec![itself],
    };
    let others = match refusal {
        Refusal::HostPort { port } => {
            let takers = snapshot.daemons.iter().filter(|it| it.shape.host_ports.iter().any(|it| it.port == *port));
            takers.map(|daemon| format!("DaemonSet {}/{}", daemon.namespace, daemon.name)).collect()
        }
        Refusal::Devices(DeviceRefusal::Allocated { claim } | DeviceRefusal::Shared { claim }) => {
            vec![claim.to_string()]
        }
        Refusal::Devices(DeviceRefusal::Unknown) => return vec![pool(name), itself],
        Refusal::Devices(_) => {
            distinct(pod.shape.devices.iter().flat_map(|it| &it.claims).map(|it| it.object.to_string()))
        }
        Refusal::Quota { quota, .. } => vec![format!("CapacityQuota {quota}")],
        Refusal::DaemonTooLarge { daemon, .. } => vec![format!("DaemonSet {daemon}")],
        Refusal::SharedVolume { claim: name } => vec![claim(name)],
        Refusal::Repelled { key } => repellers(snapshot, pod, key),
        Refusal::Label { key, .. } if !selects_on(pod, key) => pod.volumes.iter().map(|it| claim(&it.volume)).collect(),
        Refusal::Unusable(_)
        | Refusal::Static
        | Refusal::NoInstanceTypes
        | Refusal::Taint(_)
        | Refusal::Unavailable
        | Refusal::Limit { .. }
        | Refusal::MaxSpot
        | Refusal::MinValues { .. }
        | Refusal::MissingFeature { .. }
        | Refusal::FeaturesUnknown => return vec![pool(name), itself],
        _ => Vec::new(),
    };
    others.into_iter().chain([itself, pool(name)]).collect()
}

pub(super) fn selects_on(pod: &Pod, key: &str) -> bool {
    pod.shape.nodes.terms().iter().any(|term| term.get(key).is_some())
}

pub(super) fn repels(term: &AffinityTerm, pod: &Pod, key: &str) -> bool {
    *term.key == *key && term.pods.matches(&pod.namespace, &pod.labels)
}

/// The workloads whose anti-affinity on `key` selects the pod.
pub(super) fn repellers(snapshot: &Snapshot, pod: &Pod, key: &str) -> Vec<String> {
    let repelling = |terms: &[joiner_model::AffinityTerm]| terms.iter().any(|term| repels(term, pod, key));
    let pods = snapshot.all_pods().filter(|other| repelling(&other.shape.anti_affinity)).map(|it| workload_object(it));
    let daemons = snapshot.daemons.iter().filter(|daemon| repelling(&daemon.shape.anti_affinity));
    distinct(pods.chain(daemons.map(|daemon| format!("DaemonSet {}/{}", daemon.namespace, daemon.name))))
}

fn distinct(objects: impl Iterator<Item = String>) -> Vec<String> {
    BTreeSet::from_iter(objects).into_iter().collect()
}
