//! The `PreferNoSchedule` taint on the nodes that a group of evicted pods is not meant for. It never blocks a pod.

use std::collections::BTreeSet;
use std::sync::Arc;

use joiner_model::{Text, keys};
use joiner_state::NodeRecord;
use rustc_hash::FxHashSet;

use super::Steering;
use super::targets::{node_at, target_of};
use crate::fit::{as_started, could_run, free_resources};
use crate::message::Job;
use crate::nominations::{Status, Target};
use crate::objects::{has_taint, set_taint};
use crate::outbox::Outbox;
use crate::view::View;

/// Of the nodes that await no pod, only the emptiest this many get it. kube-scheduler prefers those.
const MOST_OTHERS: usize = 100;

#[derive(Default)]
pub(super) struct Hints {
    /// The nodes that should have it.
    avoided: FxHashSet<Text>,
    /// Those whose taint may not be as it should be yet.
    unwritten: FxHashSet<Text>,
}

impl Steering {
    pub(super) fn update_hint(&self, node: &mut NodeRecord) {
        // kube-scheduler scales its score to the node with the most such taints, so a second would weaken all the others.
        let is_wanted = self.hints.avoided.contains(&node.name) && !has_taint(node, keys::NEXT_TO_GO_TAINT);
        set_taint(node, keys::AVOID_TAINT, "PreferNoSchedule", is_wanted);
    }

    fn set_hint(&mut self, out: &mut Outbox, node: Text, is_avoided: bool) {
        let hints = &mut self.hints;
        if if is_avoided { hints.avoided.insert(node.clone()) } else { hints.avoided.remove(&node) } {
            hints.unwritten.insert(node.clone());
            out.wake(Job::Node(node));
        }
    }

    /// Makes `targets` the only nodes with room for these pods that have no hint.
    pub(super) fn hint_away_from_others(
        &mut self,
        view: &View,
        out: &mut Outbox,
        targets: &BTreeSet<Target>,
        pods: &FxHashSet<Text>,
    ) {
        let (nominations, avoided) = (&self.nominations, &self.hints.avoided);
        let is_elsewhere = nominations.all().any(|it| it.status != Status::Pending && !targets.contains(&it.target));
        // With one destination in all, a successor that binds elsewhere takes no room that another needs.
        if !view.options.planning.steers_pods() || (avoided.is_empty() && !is_elsewhere) {
            return;
        }
        let mut shapes: Vec<_> = pods.iter().filter_map(|uid| Some(&nominations.get(uid)?.pod.shape)).collect();
        shapes.sort_by_key(|shape| Arc::as_ptr(shape));
        shapes.dedup();
        let open: Vec<_> = targets.iter().filter_map(|target| Some(node_at(view, target)?.name.clone())).collect();
        let (mut awaiting, mut others) = (Vec::new(), Vec::new());
        for node in view.index.nodes().filter(|node| !avoided.contains(&node.name) && !open.contains(&node.name)) {
            let Some(claim) = view.index.claim_of(node).filter(|_| !view.is_node_leaving(&node.name)) else { continue };
            let room = free_resources(view, node);
            let mut fitting = shapes.iter().filter(|shape| shape.requests.fits_in(&room)).peekable();
            if fitting.peek().is_none() || {
                let started = as_started(view, claim, node);
                !fitting.any(|shape| could_run(shape, &started))
            } {
                continue;
            }
            if nominations.destinations.contains_key(&target_of(view, &node.name)) {
                awaiting.push(node.name.clone());
            } else {
                let free = |name| room.get(name) as f64 / node.allocatable.get(name).max(1) as f64;
                others.push((free(keys::CPU) + free(keys::MEMORY), node.name.clone()));
            }
        }
        others.sort_by(|a, b| b.0.total_cmp(&a.0));
        let hinted =
            avoided.iter().filter(|node| !nominations.destinations.contains_key(&target_of(view, node))).count();
        others.truncate(MOST_OTHERS.saturating_sub(hinted));
        awaiting
            .into_iter()
            .chain(others.into_iter().map(|(_, node)| node))
            .for_each(|node| self.set_hint(out, node, true));
        open.into_iter().for_each(|node| self.set_hint(out, node, false));
    }

    /// Between groups the last destinations get it too, or they would draw every new pod.
    pub(super) fn hint_last_targets(&mut self, view: &View, out: &mut Outbox, targets: &BTreeSet<Target>) {
        if self.nominations.any_moving() && !self.hints.avoided.is_empty() {
            targets.iter().filter_map(|it| node_at(view, it)).for_each(|it| self.set_hint(out, it.name.clone(), true));
        }
    }

    pub(super) fn clear_hints(&mut self, out: &mut Outbox) {
        std::mem::take(&mut self.hints).avoided.into_iter().for_each(|node| out.wake(Job::Node(node)));
    }

    pub(super) fn are_hints_written(&mut self, view: &View) -> bool {
        let Hints { avoided, unwritten } = &mut self.hints;
        unwritten.retain(|name| {
            let node =
                view.index.node(name).filter(|node| node.deleted.is_none() && view.index.claim_of(node).is_some());
            node.is_some_and(|node| {
                has_taint(node, keys::AVOID_TAINT)
                    != (avoided.contains(name) && !has_taint(node, keys::NEXT_TO_GO_TAINT))
            })
        });
        unwritten.is_empty()
    }
}
