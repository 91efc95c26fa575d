//! The running members that their gangs need, which no move may evict.

use joiner_model::{Gang, Group, Pod, Snapshot, Text};
use rustc_hash::FxHashMap;

/// By uid, with their gangs. Members beyond a group's minimum are not needed, unless they are tied to a domain. The
/// needed ones are chosen by name, so that moves which are planned separately cannot together evict too many.
pub(crate) fn required_members(snapshot: &Snapshot) -> FxHashMap<&str, &Gang> {
    let groups = snapshot.gangs.iter().flat_map(|gang| gang.root.all());
    let mut running: Running = groups.flat_map(|group| &group.members).map(|uid| (&**uid, None)).collect();
    for node in snapshot.nodes.iter().filter(|node| !node.leaving && !snapshot.gangs.is_empty()) {
        for pod in node.pods.iter().filter(|pod| !pod.terminating) {
            running.entry(&pod.uid).and_modify(|place| *place = Some((&node.name, pod)));
        }
    }
    let mut kept = FxHashMap::default();
    for gang in &snapshot.gangs {
        let mut keep = |pod| _ = kept.insert(pod, &**gang);
        visit(&gang.root, gang.indivisible || gang.obstacle.is_some(), &running, &mut keep);
    }
    kept
}

type Running<'s> = FxHashMap<&'s str, Option<(&'s Text, &'s Pod)>>;

fn visit<'s>(group: &Group, needs_all: bool, running: &Running<'s>, keep: &mut impl FnMut(&'s str)) {
    let needs_all = needs_all || !group.topology_keys.is_empty();
    let mut members: Vec<_> = group.members.iter().filter_map(|uid| running[&**uid]).collect();
    members.sort_by_key(|&(node, pod)| (pod.unready, node, &pod.uid));
    let count = if needs_all { members.len() } else { group.min_members as usize };
    members.iter().take(count).for_each(|(_, pod)| keep(&pod.uid));
    group.groups.iter().for_each(|child| visit(child, needs_all, running, keep));
}
