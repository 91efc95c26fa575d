//! The nodes that Joiner itself runs on. It cannot manage them, and its two replicas need one each.

use std::collections::BTreeSet;
use std::sync::Arc;

use joiner_model::{Node, Pod, Requirement, Requirements, Resources, Shape, Snapshot, Text, keys};

use super::groups::{HOST_LABEL, group_of};
use super::simulation::{Cluster, Move, MovedNode};
use crate::change;

/// As in the chart.
const REPLICAS: usize = 2;
const TOLERATED_TAINT: &str = "CriticalAddonsOnly";
const APP_NAMES: [&str; 2] = ["joiner", "karpenter"];

/// The room for a replica on a node that is added for it.
const ROOM: [(&str, i64); 3] = [(keys::CPU, 1000), (keys::MEMORY, 1 << 30), (keys::PODS, 1)];

/// A cluster in which Joiner has its nodes.
pub(super) struct Hosted {
    pub(super) cluster: Cluster,
    pub(super) nodes: Vec<Text>,
    /// The launch of those that are new.
    pub(super) launch: Option<Move>,
}

/// On the nodes that run an autoscaler now, or else on the cheapest that suit it. New nodes make up the number.
pub(super) fn on_present_nodes(cluster: &Cluster, may_launch: bool) -> Hosted {
    let unmanaged = || cluster.snapshot.nodes.iter().filter(|node| node.claim.is_none() && !node.leaving);
    let is_autoscaler =
        |pod: &Arc<Pod>| pod.labels.get("app.kubernetes.io/name").is_some_and(|it| APP_NAMES.contains(&&**it));
    let running = unmanaged().filter(|node| node.pods.iter().any(is_autoscaler));
    let running = Vec::from_iter(running.map(|node| node.name.clone()));
    if !running.is_empty() {
        return host(cluster, running, false);
    }
    let mut suitable = Vec::from_iter(unmanaged().filter(|node| suits(node)));
    let mut chosen: Vec<&Arc<Node>> = Vec::new();
    while chosen.len() < REPLICAS && !suitable.is_empty() {
        let shares_zone = |node: &Node| chosen.iter().any(|it| it.label(keys::ZONE) == node.label(keys::ZONE));
        // One that stays in any case costs nothing more.
        let stays = |node: &Node| group_of(node).is_none() || node.protected_by().is_some();
        suitable.sort_by_key(|node| (shares_zone(node), !stays(node), node.price, node.name.clone()));
        chosen.push(suitable.remove(0));
    }
    host(cluster, chosen.iter().map(|node| node.name.clone()).collect(), may_launch)
}

/// On a new node group of small nodes. `None` if no pool has such nodes.
pub(super) fn on_new_nodes(cluster: &Cluster) -> Option<Hosted> {
    Some(host(cluster, Vec::new(), true)).filter(|it| it.nodes.len() == REPLICAS)
}

fn suits(node: &Node) -> bool {
    node.ready
        && node.label(keys::OS).is_none_or(|os| os == "linux")
        && node.label(keys::NODE_POOL).is_none()
        && node.taints.iter().all(|taint| &*taint.key == TOLERATED_TAINT || !taint.blocks(&BTreeSet::new()))
}

fn host(cluster: &Cluster, mut nodes: Vec<Text>, may_launch: bool) -> Hosted {
    let mut cluster = cluster.clone();
    let zones = BTreeSet::from_iter(cluster.snapshot.nodes.iter().filter_map(|it| it.labels.get(keys::ZONE)).cloned());
    let zones = zones.iter().cycle().take(if may_launch { REPLICAS } else { 0 }).enumerate().skip(nodes.len());
    let added =
        Vec::from_iter(zones.filter_map(|(at, zone)| new_node(&cluster, format!("joiner-new-{}", at + 1), zone)));
    let describe = |node: &Node| MovedNode {
        name: node.name.clone(),
        instance_type: node.label(keys::INSTANCE_TYPE).unwrap_or_default().into(),
    };
    let launch = (!added.is_empty()).then(|| Move {
        round: 1,
        reason: "Controller",
        removed: Vec::new(),
        launched: added.iter().map(describe).collect(),
        pods: added.len(),
        saving: added.iter().filter_map(|node| node.price).map(|price| price.scaled(-1.0)).sum(),
    });
    nodes.extend(added.iter().map(|node| node.name.clone()));
    cluster.snapshot.nodes.extend(added.into_iter().map(Arc::new));
    let mark = |node: &mut Node| drop(node.labels.insert(HOST_LABEL.into(), "true".into()));
    change::nodes(&mut cluster.snapshot, |node| nodes.contains(&node.name), mark);
    Hosted { cluster, nodes, launch }
}

/// The cheapest node for one replica, with its DaemonSet pods, as a node group would have it.
fn new_node(Cluster { snapshot, inputs, .. }: &Cluster, name: String, zone: &Text) -> Option<Node> {
    let place = Requirements::from_iter([(keys::ZONE, Requirement::one_of([zone.clone()]))]);
    let shape = Shape { requests: Resources::from_iter(ROOM), nodes: place.into(), ..Shape::default() };
    let replica =
        Pod { name: name.as_str().into(), uid: name.as_str().into(), shape: Arc::new(shape), ..Pod::default() };
    let (pools, daemons) = (snapshot.pools.clone(), snapshot.daemons.clone());
    let empty = Snapshot { pools, daemons, pending: vec![Arc::new(replica)], ..Snapshot::default() };
    let mut plan = joiner_planner::plan(&empty, inputs);
    plan.claims.first_mut()?.name = name.into();
    let mut node = Arc::unwrap_or_clone(joiner_check::apply(&empty, &plan).nodes.pop()?);
    node.claim = None;
    node.labels.remove(keys::NODE_POOL);
    Some(node)
}
