//! Whether a pod fits on a node, as the index has it now. The planner's answer is as old as its snapshot.

use joiner_crds::NodeClaim;
use joiner_model::{Effect, Node, Resources, Shape, Taint};
use joiner_state::NodeRecord;

use crate::view::View;

pub(crate) fn free_resources(view: &View, node: &NodeRecord) -> Resources {
    let mut room = allocatable(view, node);
    for record in view.index.pods_on(&node.name).filter(|record| !record.is_finished()) {
        room.add_times(&record.pod.shape.requests, -1);
    }
    room
}

fn allocatable(view: &View, node: &NodeRecord) -> Resources {
    let mut allocatable = node.allocatable.clone();
    // The node never shows a resource that DRA devices provide.
    for inventory in view.last_snapshot.devices.iter().filter_map(|devices| devices.nodes.get(&node.name)) {
        inventory.mapped.keys().for_each(|name| allocatable.set(name.clone(), inventory.devices.len() as i64));
    }
    allocatable
}

/// A managed node as it will be once it has started, with no pods: for [`could_run`].
pub(crate) fn as_started(view: &View, claim: &NodeClaim, node: &NodeRecord) -> Node {
    let taints = node.lasting_taints(claim);
    let (name, labels, allocatable) = (node.name.clone(), node.labels.clone(), allocatable(view, node));
    Node { name, labels, taints, allocatable, ..Node::default() }
}

/// Whether a pod of this shape could run on the node, if the node were empty.
pub(crate) fn could_run(shape: &Shape, node: &Node) -> bool {
    shape.requests.fits_in(&node.allocatable) && is_eligible(shape, node)
}

/// Whether the node's labels and taints admit it.
pub(crate) fn is_eligible(shape: &Shape, node: &Node) -> bool {
    [&shape.nodes, &shape.volume_nodes].iter().all(|selector| selector.matches_with(|key| node.label(key)))
        && tolerates(shape, &node.taints)
}

pub(crate) fn tolerates(shape: &Shape, taints: &[Taint]) -> bool {
    taints.iter().all(|it| it.effect == Effect::PreferNoSchedule || it.is_tolerated_by(&shape.tolerations))
}
