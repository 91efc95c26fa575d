//! Why the last search kept each node: events at a limited rate, and gauges.

use std::mem::{Discriminant, discriminant};

use joiner_model::{DisruptionReason, KeepReason, Kept, Plan, SignedDuration, Text, Timestamp};
use rustc_hash::FxHashMap;

use crate::deletions::label;
use crate::events::reasons;
use crate::message::{Job, Step};
use crate::metrics::Scrape;
use crate::metrics::karpenter::{ALLOWED_DISRUPTIONS, ELIGIBLE_NODES};
use crate::outbox::Outbox;
use crate::view::View;

/// A node and its claim each get an event. This leaves most of the event rate to other modules, and still reaches
/// 5,000 nodes in ten minutes.
const NODES_A_SECOND: usize = 10;

#[derive(Default)]
pub(crate) struct KeepReasons {
    /// Whether the cluster changed between the last two searches. If not, only new reasons are published.
    pub(super) cluster_has_changed: bool,
    eligible: FxHashMap<DisruptionReason, usize>,
    allowed: Vec<(Text, DisruptionReason, Option<u32>)>,
    /// The most urgent is last.
    unpublished: Vec<Kept>,
    /// By node and kind of reason.
    muted_until: FxHashMap<(Text, Discriminant<KeepReason>), Timestamp>,
    /// When each node last had an event, and for which kind of reason.
    published: FxHashMap<Text, (Timestamp, Discriminant<KeepReason>)>,
    next_turn: Timestamp,
}

impl KeepReasons {
    pub(super) fn update(
        &mut self,
        view: &View,
        out: &mut Outbox,
        plan: &Plan,
        allowed: Vec<(Text, DisruptionReason, Option<u32>)>,
    ) {
        (self.eligible, self.allowed) = (FxHashMap::default(), allowed);
        let moved = plan.disruptions.iter().map(|it| (it.reason, it.nodes.len()));
        for (reason, count) in moved.chain(plan.kept.iter().filter_map(|it| Some((eligible_for(&it.reason)?, 1)))) {
            *self.eligible.entry(reason).or_default() += count;
        }
        self.muted_until.retain(|_, until| view.now < *until);
        self.published.retain(|node, _| view.index.node(node).is_some());
        let is_due = |Kept { node, reason }: &&Kept| {
            let is_repeat = self.published.get(node).is_some_and(|(_, kind)| *kind == discriminant(reason));
            (self.cluster_has_changed || !is_repeat)
                && !self.muted_until.contains_key(&(node.clone(), discriminant(reason)))
        };
        self.unpublished = plan.kept.iter().filter(is_due).cloned().collect();
        // When there are too many to publish before the next search, every node still gets its turn.
        self.unpublished.sort_by_key(|kept| std::cmp::Reverse(self.published.get(&kept.node).map(|(at, _)| *at)));
        out.wake(Job::PublishKeepReasons);
    }

    pub(crate) fn publish(&mut self, view: &View, out: &mut Outbox) -> Step {
        if self.unpublished.is_empty() {
            return Step::Idle;
        }
        if self.next_turn <= view.now {
            self.next_turn = view.now + SignedDuration::from_secs(1);
            let turn = self.unpublished.split_off(self.unpublished.len().saturating_sub(NODES_A_SECOND));
            turn.into_iter().for_each(|kept| self.publish_one(view, out, kept));
        }
        Step::At(self.next_turn)
    }

    fn publish_one(&mut self, view: &View, out: &mut Outbox, Kept { node, reason: why }: Kept) {
        let (reason, minutes) = if why.is_blocked() { (reasons::BLOCKED, 2) } else { (reasons::UNCONSOLIDATABLE, 15) };
        out.publish_on_both(&view.index, &node, reason, format_args!("The node stays: it {why}"));
        match &why {
            KeepReason::Budget { pool, allowed: 0, .. } | KeepReason::BadSchedule { pool, .. } => {
                if let Some(pool) = view.index.pool(pool) {
                    out.publish(&**pool, reasons::POOL_BLOCKED, format_args!("Node {node} {why}"));
                }
            }
            KeepReason::PodDoNotDisrupt { pod, until: Some(until), .. } => {
                if let Some(record) = pod.split_once('/').and_then(|(ns, name)| view.index.pod_named(ns, name)) {
                    let message = format_args!("The pod is not evicted before {until:.0}");
                    out.publish(&*record.pod, reasons::PROTECTED_UNTIL, message);
                }
            }
            _ => {}
        }
        self.muted_until.insert((node.clone(), discriminant(&why)), view.now + SignedDuration::from_mins(minutes));
        self.published.insert(node, (view.now, discriminant(&why)));
    }

    pub(crate) fn scrape(&self, view: &View, scrape: &mut Scrape) {
        for reason in DisruptionReason::BUDGETED {
            let count = self.eligible.get(&reason).map_or(0.0, |count| *count as f64);
            scrape.gauge(&ELIGIBLE_NODES, &[("reason", label(reason))], count);
        }
        for (pool, reason, allowed) in self.allowed.iter().filter(|(pool, ..)| view.index.pool(pool).is_some()) {
            let labels = [("nodepool", &**pool), ("reason", &format!("{reason:?}"))];
            scrape.gauge(&ALLOWED_DISRUPTIONS, &labels, allowed.map_or(i32::MAX.into(), f64::from));
        }
    }
}

/// What a node was a candidate for, though it stays.
fn eligible_for(why: &KeepReason) -> Option<DisruptionReason> {
    match why {
        KeepReason::Budget { reason, .. } => Some(*reason),
        KeepReason::DriftBlocked { .. } | KeepReason::NoStaticReplacement { .. } => Some(DisruptionReason::Drifted),
        KeepReason::Receiving
        | KeepReason::OtherMove
        | KeepReason::TooFewCheaperTypes
        | KeepReason::PodStuck { .. }
        | KeepReason::Committed { .. }
        | KeepReason::MaxSpot { .. }
        | KeepReason::LastOnDemand { .. }
        | KeepReason::NoCheaperFit { .. }
        | KeepReason::BelowMargin { .. }
        | KeepReason::SpotToSpotOff
        | KeepReason::TooFewSpotTypes { .. }
        | KeepReason::Unbalanced { .. } => Some(DisruptionReason::Underutilized),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::driver::Driver;

    #[test]
    fn why_a_node_is_kept_is_repeated_only_while_the_cluster_changes() {
        let (mut driver, mut reasons) = (Driver::for_test(), KeepReasons::default());
        driver.apply("v1", "Node", "a", json!({}));
        let mut publishes = |reason: KeepReason, cluster_has_changed: bool| {
            driver.pass(3600);
            reasons.cluster_has_changed = cluster_has_changed;
            let plan = Plan { kept: vec![Kept { node: "a".into(), reason }], ..Plan::default() };
            reasons.update(&driver.view, &mut driver.out, &plan, Vec::new());
            reasons.publish(&driver.view, &mut driver.out) != Step::Idle
        };
        assert!(publishes(KeepReason::NoPool, false));
        assert!(!publishes(KeepReason::NoPool, false));
        assert!(publishes(KeepReason::NoPool, true));
        assert!(publishes(KeepReason::Changed, false));
    }
}
