//! Ranks the blockers by cost: each is removed in turn, and the simulation is run again.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use joiner_model::{Node, Price, Text, keys};

use super::cause::Cause;
use super::simulation::Settled;
use super::{cost, groups};
use crate::kind;

/// Each takes a simulation, so only those with the dearest nodes are tried.
const MAX_TRIED: usize = 10;

/// The planner names one reason for a node, so finding the blockers hidden behind it takes several passes.
const MAX_PASSES: usize = 5;

#[derive(Debug)]
pub struct Blocker {
    /// The kind of the planner's reason, `Unmanaged` or `NoRequests`.
    pub kind: &'static str,
    pub object: String,
    /// The planner's reason for the first of its nodes.
    pub reason: String,
    pub nodes: Vec<Text>,
    pub node_cost: Price,
    /// What removing only this blocker would save. `None` if that was not simulated.
    pub saving: Option<Price>,
}

/// Also returns what removing all of them would save.
pub(super) fn rank(settled: &Settled) -> (Vec<Blocker>, Price) {
    let saving = |freed: &Settled| (cost(&settled.cluster.snapshot) - cost(&freed.cluster.snapshot)).max(Price::ZERO);
    let mut found = Vec::from_iter(blockers_of(settled));
    found.sort_by_key(|(_, blocker)| Reverse(blocker.node_cost));
    let mut freed = None;
    let is_alone = found.len() == 1;
    let can_remove = |cause: &Cause| !matches!(cause, Cause::NoRequests(_) | Cause::Fault(_));
    for (cause, blocker) in found.iter_mut().filter(|(cause, _)| can_remove(cause)).take(MAX_TRIED) {
        let without = settle_without(settled, [&*cause]);
        blocker.saving = Some(saving(&without));
        freed = is_alone.then_some(without);
    }

    let mut removed_count = usize::from(freed.is_some());
    for _ in 0..MAX_PASSES {
        if removed_count < found.len() {
            freed = Some(settle_without(
                freed.as_ref().unwrap_or(settled),
                found[removed_count..].iter().map(|(cause, _)| cause),
            ));
            removed_count = found.len();
        }
        let mut behind = freed.as_ref().map(blockers_of).unwrap_or_default();
        found.iter().for_each(|(cause, _)| drop(behind.remove(cause)));
        found.extend(behind);
    }
    let mut blockers: Vec<_> = found.into_iter().map(|(_, blocker)| blocker).collect();
    blockers.sort_by_key(|blocker| Reverse((blocker.saving.unwrap_or_default(), blocker.node_cost)));
    // The search is not exact, so it may save less with all blockers removed than with one.
    let together = blockers.iter().filter_map(|blocker| blocker.saving).chain(freed.as_ref().map(saving)).max();
    (blockers, together.unwrap_or_default())
}

fn settle_without<'a>(settled: &Settled, causes: impl IntoIterator<Item = &'a Cause>) -> Settled {
    let mut cluster = settled.cluster.clone();
    causes.into_iter().for_each(|cause| cause.remove(&mut cluster));
    cluster.settle()
}

fn blockers_of(settled: &Settled) -> BTreeMap<Cause, Blocker> {
    let keep_reasons: HashMap<_, _> = settled.plan.kept.iter().map(|kept| (&kept.node, &kept.reason)).collect();
    let cause_of = |node: &Node| match keep_reasons.get(&node.name) {
        _ if keys::capacity_type_of(&node.labels) == keys::RESERVED => None,
        _ if let Some(workload) = settled.cluster.unmeasured.get(&node.name) => {
            let reason = format!("{} runs pods with no requests and no measured use; give them requests", node.name);
            Some((Cause::NoRequests(workload.clone()), "NoRequests", reason))
        }
        Some(keep_reason) => Some((
            Cause::of(node, keep_reason)?,
            kind::of_keep_reason(keep_reason),
            format!("{} {keep_reason}", node.name),
        )),
        None => {
            let cause = Cause::NodeGroup(groups::group_of(node)?.to_owned());
            Some((cause, "Unmanaged", format!("{} has no NodeClaim, so Joiner leaves it alone", node.name)))
        }
    };
    let mut blockers = BTreeMap::new();
    for node in &settled.cluster.snapshot.nodes {
        let Some((cause, kind, reason)) = cause_of(node) else { continue };
        let blocker = blockers.entry(cause).or_insert_with_key(|cause: &Cause| Blocker {
            kind,
            object: cause.object(),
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
