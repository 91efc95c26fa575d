//! The events, log lines and metrics of moves and repairs.

use std::fmt::Display;

use joiner_cloud::EventReason;
use joiner_crds::ConsolidationPolicy;
use joiner_model::{Disruption, DisruptionReason, KeepReason, Kept};
use joiner_state::PodRecord;

use super::moves::{self, Move, is_up};
use super::validation::RollbackCause;
use crate::deletions::label;
use crate::events::reasons;
use crate::message::Solved;
use crate::metrics::karpenter::{DECISIONS, ROLLBACKS, SEARCH_TIME};
use crate::metrics::own;
use crate::objects::{name_of, pool_of};
use crate::outbox::Outbox;
use crate::view::View;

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

fn on_nodes(view: &View, out: &mut Outbox, plan: &Disruption, reason: EventReason, message: impl Display) {
    plan.nodes.iter().for_each(|node| out.publish_on_both(&view.index, node, reason, &message));
}

fn summary(plan: &Disruption) -> String {
    let (old, new, pods) = (plan.nodes.len(), plan.replacements.len(), moves::assignments(plan).count());
    format!("removes {old} node(s), launches {new}, moves {pods} pod(s) and saves {}", plan.saving)
}

pub(super) fn searched(Solved { plan, took, .. }: &Solved) {
    let seconds = took.as_secs_f64();
    SEARCH_TIME.observe(&[("reason", "underutilized"), ("consolidation_type", "multi")], seconds);
    tracing::debug!(seconds, moves = plan.disruptions.len(), kept = plan.kept.len(), "searched for moves");
}

pub(super) fn blocked_repairs(view: &View, out: &mut Outbox, kept: &[Kept]) {
    for Kept { node, reason } in kept.iter().filter(|kept| matches!(kept.reason, KeepReason::RepairBlocked { .. })) {
        out.publish_on_both(&view.index, node, reasons::REPAIR_BLOCKED, format_args!("The node {reason}"));
    }
}

pub(super) fn invalid_protection(out: &mut Outbox, record: &PodRecord) {
    if let Some(value) = record.invalid_do_not_disrupt() {
        let message = format_args!(
            "karpenter.sh/do-not-disrupt is {value:?}, which protects nothing; write \"true\" or a duration such as 30m"
        );
        out.publish(&*record.pod, reasons::INVALID_PROTECTION, message);
    }
}

pub(super) fn proposed(view: &View, out: &mut Outbox, plan: &Disruption) {
    if plan.reason.is_consolidation() {
        on_nodes(view, out, plan, reasons::CANDIDATE, format!("Candidate for a move that {}", summary(plan)));
    }
}

pub(super) fn rejected(view: &View, out: &mut Outbox, plan: &Disruption, why: &KeepReason) {
    let message = format!("The move was dropped on checking one of its nodes again: it {why}");
    tracing::info!(reason = label(plan.reason), nodes = plan.nodes.join(","), why = %why, "dropped a move");
    if plan.reason.is_consolidation() {
        on_nodes(view, out, plan, reasons::REJECTED, message);
    }
}

pub(super) fn committed(view: &View, out: &mut Outbox, it: &Move) {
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
    for claim in it.old.iter().filter_map(|name| view.index.claim(name)) {
        let pool = view.index.pool(pool_of(claim));
        if let Some(pool) = pool.filter(|pool| pool.spec.consolidation_policy() == ConsolidationPolicy::Balanced) {
            out.publish(&**pool, reasons::APPROVED, &message);
            out.publish_on_both(&view.index, name_of(&**claim), reasons::APPROVED, &message);
        }
    }
}

/// Counts the saving when the move has ended, since one that is rolled back saves nothing.
pub(super) fn done(Move { plan, .. }: &Move) {
    if plan.reason.is_consolidation() {
        own::SAVINGS.add(&[("reason", label(plan.reason))], plan.saving.dollars().max(0.0));
    }
}

pub(super) fn waiting(view: &View, out: &mut Outbox, it: &Move) {
    for name in &it.new {
        if let Some(claim) = view.index.claim(name).filter(|_| !is_up(view, name)) {
            out.publish(&**claim, reasons::LAUNCHING, format_args!("Launching NodeClaim: {:?}", it.plan.reason));
            out.publish(&**claim, reasons::WAITING, "The nodes that it replaces are drained once it is initialised");
        }
    }
}

pub(super) fn rolled_back(view: &View, out: &mut Outbox, plan: &Disruption, cause: &RollbackCause) {
    ROLLBACKS.inc(&labels(plan));
    tracing::warn!(reason = label(plan.reason), nodes = plan.nodes.join(","), why = %cause, "rolled back a move");
    on_nodes(view, out, plan, reasons::ROLLED_BACK, format_args!("The move was rolled back, because {cause}"));
}
