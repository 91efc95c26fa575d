//! The events, log lines and metrics of disruption.

use std::collections::HashMap;
use std::fmt::Display;
use std::mem::{Discriminant, discriminant};

use joiner_crds::ConsolidationPolicy;
use joiner_model::{Disruption, DisruptionReason, Inputs, Kept, Plan, SignedDuration, Snapshot, Stay, Text, Timestamp};
use joiner_state::PodRecord;

use super::Key;
use super::looks::Trouble;
use super::moves::{self, Move};
use crate::events::{Reason, on_node_and_claim, reasons};
use crate::metrics::karpenter::{ALLOWED_DISRUPTIONS, DECISIONS, ELIGIBLE_NODES, ROLLBACKS, SEARCH_TIME};
use crate::metrics::{Scrape, own};
use crate::objects::{name_of, pool_of};
use crate::queue::Step;
use crate::state::State;

/// Each has two events. This leaves most of their rate to others, and still reaches 5,000 nodes in ten minutes.
const NODES_A_SECOND: usize = 10;
/// Those that Karpenter's gauges have a series for.
const BUDGETED: [DisruptionReason; 3] =
    [DisruptionReason::Empty, DisruptionReason::Drifted, DisruptionReason::Underutilized];

#[derive(Default)]
pub(super) struct Report {
    gauges: Gauges,
    /// The reasons that are still to be told, the most pressing last.
    untold: Vec<Kept>,
    /// By node and kind of reason.
    muted_until: HashMap<(Text, Discriminant<Stay>), Timestamp>,
    /// When each node last had an event, and for which kind of reason.
    told: HashMap<Text, (Timestamp, Discriminant<Stay>)>,
    next_turn: Timestamp,
}

/// As of the last search.
#[derive(Default)]
pub(super) struct Gauges {
    eligible: HashMap<DisruptionReason, usize>,
    allowed: Vec<(Text, DisruptionReason, Option<u32>)>,
}

impl Gauges {
    pub(super) fn new(snapshot: &Snapshot, inputs: &Inputs, plan: &Plan) -> Self {
        let mut gauges = Self::default();
        let moved = plan.disruptions.iter().map(|it| (it.reason, it.nodes.len()));
        for (reason, count) in moved.chain(plan.kept.iter().filter_map(|it| Some((eligible_for(&it.reason)?, 1)))) {
            *gauges.eligible.entry(reason).or_default() += count;
        }
        for pool in &snapshot.pools {
            let allowed = |reason| joiner_planner::allowed_disruptions(snapshot, inputs, pool, reason);
            gauges.allowed.extend(BUDGETED.map(|reason| (pool.name.clone(), reason, allowed(reason))));
        }
        gauges
    }
}

/// What a node was a candidate for, though it stays.
fn eligible_for(stay: &Stay) -> Option<DisruptionReason> {
    match stay {
        Stay::Budget { reason, .. } => Some(*reason),
        Stay::DriftBlocked { .. } | Stay::NoStaticReplacement { .. } => Some(DisruptionReason::Drifted),
        Stay::Receiving
        | Stay::OtherMove
        | Stay::TooFewCheaperTypes
        | Stay::PodStuck { .. }
        | Stay::NoCheaperFit { .. }
        | Stay::BelowMargin { .. }
        | Stay::SpotToSpotOff
        | Stay::TooFewSpotTypes { .. }
        | Stay::Unbalanced { .. } => Some(DisruptionReason::Underutilized),
        _ => None,
    }
}

/// Adds the gauges that are derived from the current state.
pub(crate) fn scrape(state: &mut State, scrape: &mut Scrape) {
    let gauges = &state.disruption.report.gauges;
    for reason in BUDGETED {
        let count = gauges.eligible.get(&reason).map_or(0.0, |count| *count as f64);
        scrape.gauge(&ELIGIBLE_NODES, &[("reason", label(reason))], count);
    }
    for (pool, reason, allowed) in gauges.allowed.iter().filter(|(pool, ..)| state.index.pool(pool).is_some()) {
        let labels = [("nodepool", &**pool), ("reason", &format!("{reason:?}"))];
        scrape.gauge(&ALLOWED_DISRUPTIONS, &labels, allowed.map_or(i32::MAX.into(), f64::from));
    }
}

/// The value of a metric's `reason` label.
pub(crate) fn label(reason: DisruptionReason) -> &'static str {
    match reason {
        DisruptionReason::Empty => "empty",
        DisruptionReason::Drifted => "drifted",
        DisruptionReason::Underutilized => "underutilized",
        DisruptionReason::Expired => "expired",
        DisruptionReason::Unhealthy => "unhealthy",
        DisruptionReason::NeverInitialized => "initialization_timeout",
        DisruptionReason::Surplus => "surplus",
    }
}

pub(crate) fn is_consolidation(reason: DisruptionReason) -> bool {
    matches!(reason, DisruptionReason::Empty | DisruptionReason::Underutilized)
}

fn labels(plan: &Disruption) -> [(&'static str, &'static str); 3] {
    let consolidation_type = match plan.reason {
        DisruptionReason::Empty => "empty",
        DisruptionReason::Underutilized if plan.nodes.len() == 1 => "single",
        DisruptionReason::Underutilized => "multi",
        _ => "",
    };
    let decision = if plan.replacements.is_empty() { "delete" } else { "replace" };
    [("decision", decision), ("reason", label(plan.reason)), ("consolidation_type", consolidation_type)]
}

fn on_nodes(state: &mut State, plan: &Disruption, reason: Reason, message: impl Display) {
    plan.nodes.iter().for_each(|node| on_node_and_claim(state, node, reason, &message));
}

fn summary(plan: &Disruption) -> String {
    let (old, new, pods) = (plan.nodes.len(), plan.replacements.len(), moves::assignments(plan).count());
    format!("removes {old} node(s), launches {new}, moves {pods} pod(s) and saves {}", plan.saving)
}

/// `is_idle` says that nothing has changed since the search before.
pub(super) fn searched(state: &mut State, gauges: Gauges, plan: &Plan, seconds: f64, is_idle: bool) {
    SEARCH_TIME.observe(&[("reason", "underutilized"), ("consolidation_type", "multi")], seconds);
    tracing::debug!(seconds, moves = plan.disruptions.len(), kept = plan.kept.len(), "searched for moves");
    let (report, now) = (&mut state.disruption.report, state.now);
    report.gauges = gauges;
    report.muted_until.retain(|_, until| now < *until);
    report.told.retain(|node, _| state.index.node(node).is_some());
    let is_due = |Kept { node, reason }: &&Kept| {
        let is_repeat = report.told.get(node).is_some_and(|(_, kind)| *kind == discriminant(reason));
        !(is_idle && is_repeat || report.muted_until.contains_key(&(node.clone(), discriminant(reason))))
    };
    report.untold = plan.kept.iter().filter(is_due).cloned().collect();
    // When there are too many to tell before the next search, every node still gets its turn.
    report.untold.sort_by_key(|kept| std::cmp::Reverse(report.told.get(&kept.node).map(|(at, _)| *at)));
    state.queue.wake(Key::Report.into());
}

pub(super) fn tell_reasons(state: &mut State) -> Step {
    let (report, now) = (&mut state.disruption.report, state.now);
    if report.untold.is_empty() {
        return Step::Rest;
    }
    if report.next_turn <= now {
        report.next_turn = now + SignedDuration::from_secs(1);
        let turn = report.untold.split_off(report.untold.len().saturating_sub(NODES_A_SECOND));
        turn.into_iter().for_each(|kept| tell_reason(state, kept));
    }
    Step::At(state.disruption.report.next_turn)
}

fn tell_reason(state: &mut State, Kept { node, reason: stay }: Kept) {
    let (reason, minutes) = if stay.is_blocked() { (reasons::BLOCKED, 2) } else { (reasons::UNCONSOLIDATABLE, 15) };
    on_node_and_claim(state, &node, reason, format_args!("The node stays: it {stay}"));
    match &stay {
        Stay::Budget { pool, allowed: 0, .. } | Stay::BadSchedule { pool, .. } => {
            if let Some(pool) = state.index.pool(pool) {
                state.events.publish(&**pool, reasons::POOL_BLOCKED, format_args!("Node {node} {stay}"));
            }
        }
        Stay::PodDoNotDisrupt { pod, until: Some(until), .. } => {
            if let Some(record) = pod.split_once('/').and_then(|(ns, name)| state.index.pod_named(ns, name)) {
                let message = format_args!("The pod is not evicted before {until:.0}");
                state.events.publish(&*record.pod, reasons::PROTECTED_UNTIL, message);
            }
        }
        _ => {}
    }
    let report = &mut state.disruption.report;
    report.muted_until.insert((node.clone(), discriminant(&stay)), state.now + SignedDuration::from_mins(minutes));
    report.told.insert(node, (state.now, discriminant(&stay)));
}

pub(super) fn blocked_repairs(state: &mut State, kept: &[Kept]) {
    for Kept { node, reason } in kept.iter().filter(|kept| matches!(kept.reason, Stay::RepairBlocked { .. })) {
        on_node_and_claim(state, node, reasons::REPAIR_BLOCKED, format_args!("The node {reason}"));
    }
}

pub(super) fn invalid_protection(state: &mut State, record: &PodRecord) {
    if let Some(value) = &record.invalid_do_not_disrupt {
        let message = format_args!(
            "karpenter.sh/do-not-disrupt is {value:?}, which protects nothing; write \"true\" or a duration such as 30m"
        );
        state.events.publish(&*record.pod, reasons::INVALID_PROTECTION, message);
    }
}

pub(super) fn proposed(state: &mut State, plan: &Disruption) {
    if is_consolidation(plan.reason) {
        on_nodes(state, plan, reasons::CANDIDATE, format!("Candidate for a move that {}", summary(plan)));
    }
}

pub(super) fn rejected(state: &mut State, plan: &Disruption, stay: &Stay) {
    let message = format!("The move was dropped after a look at one of its nodes: it {stay}");
    tracing::info!(reason = label(plan.reason), nodes = plan.nodes.join(","), why = %stay, "dropped a move");
    if is_consolidation(plan.reason) {
        on_nodes(state, plan, reasons::REJECTED, message);
    }
}

pub(super) fn committed(state: &mut State, it: &Move) {
    let plan = &it.plan;
    DECISIONS.inc(&labels(plan));
    tracing::info!(
        reason = label(plan.reason),
        nodes = plan.nodes.join(","),
        replacements = it.new.join(","),
        pods = moves::assignments(plan).count(),
        receivers = plan.placements.len(),
        nextToGo = plan.next_to_go.len(),
        hourlySaving = plan.saving.dollars(),
        "committed to a move"
    );
    if plan.reason != DisruptionReason::Underutilized {
        return;
    }
    let message = format!("Approved a move that {}", summary(plan));
    for claim in it.old.iter().filter_map(|name| state.index.claim(name).cloned()).collect::<Vec<_>>() {
        let pool = state.index.pool(pool_of(&claim));
        if let Some(pool) = pool.filter(|pool| pool.spec.consolidation_policy() == ConsolidationPolicy::Balanced) {
            state.events.publish(&**pool, reasons::APPROVED, &message);
            on_node_and_claim(state, name_of(&*claim), reasons::APPROVED, &message);
        }
    }
}

/// Only now, since a move that is rolled back saves nothing.
pub(super) fn done(Move { plan, .. }: &Move) {
    if is_consolidation(plan.reason) {
        own::SAVINGS.add(&[("reason", label(plan.reason))], plan.saving.dollars().max(0.0));
    }
}

pub(super) fn waiting(state: &mut State, it: &Move) {
    for name in &it.new {
        if let Some(claim) = state.index.claim(name).filter(|_| !moves::is_up(state, name)) {
            state.events.publish(
                &**claim,
                reasons::LAUNCHING,
                format_args!("Launching NodeClaim: {:?}", it.plan.reason),
            );
            state.events.publish(
                &**claim,
                reasons::WAITING,
                "The nodes that it replaces are drained once it is initialised",
            );
        }
    }
}

pub(super) fn rolled_back(state: &mut State, plan: &Disruption, trouble: &Trouble) {
    ROLLBACKS.inc(&labels(plan));
    tracing::warn!(reason = label(plan.reason), nodes = plan.nodes.join(","), why = %trouble, "rolled back a move");
    on_nodes(state, plan, reasons::ROLLED_BACK, format_args!("The move was rolled back, because {trouble}"));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rig::Rig;

    #[tokio::test]
    async fn why_a_node_stays_is_repeated_only_while_the_cluster_changes() {
        let mut rig = Rig::new();
        rig.apply("v1", "Node", "a", json!({}));
        let mut tells = |reason: Stay, is_idle: bool| {
            rig.state.now += SignedDuration::from_hours(1);
            let plan = Plan { kept: vec![Kept { node: "a".into(), reason }], ..Plan::default() };
            searched(&mut rig.state, Gauges::default(), &plan, 0.0, is_idle);
            matches!(tell_reasons(&mut rig.state), Step::At(_))
        };
        assert!(tells(Stay::NoPool, true));
        assert!(!tells(Stay::NoPool, true));
        assert!(tells(Stay::NoPool, false));
        assert!(tells(Stay::Changed, true));
    }
}
