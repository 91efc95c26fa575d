//! Ranks what holds a cluster at rest above its lowest cost, by lifting each thing and letting it settle again.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use joiner_model::{Node, Price, Text};

use super::hold::Hold;
use super::rest::Rest;
use super::{cost, groups};
use crate::kind;

/// Each takes a simulation, so only those with the dearest nodes are tried.
const MOST_TRIED: usize = 10;

/// The planner names one reason for a node, so it takes several looks to find those behind it.
const MOST_LOOKS: usize = 5;

#[derive(Debug)]
pub struct Blocker {
    /// That of the planner's reason, or `Unmanaged`.
    pub kind: &'static str,
    pub object: String,
    /// The planner's reason for the first of its nodes.
    pub reason: String,
    pub nodes: Vec<Text>,
    pub node_cost: Price,
    /// What lifting it alone would save. `None` if that was not tried.
    pub saving: Option<Price>,
}

/// Also returns what lifting all of them would save.
pub(super) fn rank(rest: &Rest) -> (Vec<Blocker>, Price) {
    let saving = |freed: &Rest| (cost(&rest.cluster.snapshot) - cost(&freed.cluster.snapshot)).max(Price::ZERO);
    let mut found = Vec::from_iter(blockers_of(rest));
    found.sort_by_key(|(_, blocker)| Reverse(blocker.node_cost));
    let mut freed = None;
    let is_alone = found.len() == 1;
    for (hold, blocker) in found.iter_mut().filter(|(hold, _)| !matches!(hold, Hold::Fault(_))).take(MOST_TRIED) {
        let without = lifted(rest, [&*hold]);
        blocker.saving = Some(saving(&without));
        freed = is_alone.then_some(without);
    }

    let mut unlifted = usize::from(freed.is_some());
    for _ in 0..MOST_LOOKS {
        if unlifted < found.len() {
            freed = Some(lifted(freed.as_ref().unwrap_or(rest), found[unlifted..].iter().map(|(hold, _)| hold)));
            unlifted = found.len();
        }
        let mut behind = freed.as_ref().map(blockers_of).unwrap_or_default();
        found.iter().for_each(|(hold, _)| drop(behind.remove(hold)));
        found.extend(behind);
    }
    let mut blockers: Vec<_> = found.into_iter().map(|(_, blocker)| blocker).collect();
    blockers.sort_by_key(|blocker| Reverse((blocker.saving.unwrap_or_default(), blocker.node_cost)));
    // The search is not exact, so it may find less with all lifted than with one.
    let together = blockers.iter().filter_map(|blocker| blocker.saving).chain(freed.as_ref().map(saving)).max();
    (blockers, together.unwrap_or_default())
}

fn lifted<'a>(rest: &Rest, holds: impl IntoIterator<Item = &'a Hold>) -> Rest {
    let mut cluster = rest.cluster.clone();
    holds.into_iter().for_each(|hold| hold.lift(&mut cluster));
    cluster.settle()
}

fn blockers_of(rest: &Rest) -> BTreeMap<Hold, Blocker> {
    let stays: HashMap<_, _> = rest.plan.kept.iter().map(|kept| (&kept.node, &kept.reason)).collect();
    let hold_of = |node: &Node| match stays.get(&node.name) {
        Some(stay) => Some((Hold::of(node, stay)?, kind::of_stay(stay), format!("{} {stay}", node.name))),
        None => {
            let hold = Hold::NodeGroup(groups::group_of(node)?.to_owned());
            Some((hold, "Unmanaged", format!("{} has no NodeClaim, so Joiner leaves it alone", node.name)))
        }
    };
    let mut blockers = BTreeMap::new();
    for node in &rest.cluster.snapshot.nodes {
        let Some((hold, kind, reason)) = hold_of(node) else { continue };
        let blocker = blockers.entry(hold).or_insert_with_key(|hold: &Hold| Blocker {
            kind,
            object: hold.object(),
            reason,
            nodes: Vec::new(),
            node_cost: Price::ZERO,
            saving: None,
        });
        blocker.nodes.push(node.name.clone());
        blocker.node_cost = blocker.node_cost + node.price.unwrap_or_default();
    }
    blockers
}
