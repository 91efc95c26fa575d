//! The nodes that we would remove now, and those that we would call drifted.
//!
//! None of it happens, so each plan finds the same again. The metrics are therefore gauges of the last plan, and the
//! log says each thing once an hour.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_crds::Conditioned;
use joiner_crds::condition::DRIFTED;
use joiner_model::{Drift, Plan, Price, Role, SignedDuration, Snapshot, Text, Timestamp};
use rustc_hash::FxHashMap;

use super::{instance_type, tally};
use crate::deletions::label;
use crate::message::{Command, Solved, Step};
use crate::metrics::Scrape;
use crate::metrics::own::{SHADOW_DISRUPTED, SHADOW_DRIFTED, SHADOW_SAVINGS, SHADOW_UNSCHEDULABLE};
use crate::objects::pool_of;
use crate::view::View;

const PERIOD: SignedDuration = SignedDuration::from_secs(10);
/// Plans take at most one part in this many of a core.
const SHARE: u32 = 10;
const SILENCE: SignedDuration = SignedDuration::from_hours(1);

#[derive(Default)]
pub(crate) struct Removals {
    due: Timestamp,
    /// Until when each is not logged again.
    said: FxHashMap<LogLine, Timestamp>,
    /// By pool, reason, and whether Karpenter agrees.
    drifted: BTreeMap<(Text, String, bool), u32>,
    /// By reason.
    disrupted: BTreeMap<&'static str, usize>,
    saving: Price,
    unschedulable: usize,
}

#[derive(PartialEq, Eq, Hash)]
enum LogLine {
    Removal {
        node: Text,
        reason: &'static str,
    },
    Drift {
        claim: Text,
        karpenter_agrees: bool,
    },
    /// Of the pod's owner, or of the pod if it has none.
    Unschedulable {
        namespace: Text,
        name: Text,
    },
}

impl Removals {
    fn is_news(&mut self, line: LogLine, now: Timestamp) -> bool {
        let is_news = !self.said.contains_key(&line);
        self.said.entry(line).or_insert(now + SILENCE);
        is_news
    }

    /// `drift` gives, by claim, the reason why a leader would mark it as drifted.
    pub(crate) fn plan(&mut self, view: &View, drift: impl FnOnce() -> FxHashMap<Text, String>) -> Step {
        let mut input = match super::input_at(view, self.due) {
            Ok(input) => input,
            Err(step) => return step,
        };
        self.due = view.now + PERIOD;
        self.said.retain(|_, until| view.now < *until);
        let drift = drift();
        self.report_drift(view, &drift);
        mark_drift(Arc::make_mut(&mut input.snapshot), &drift, view.now);
        Command::PlanShadowMoves(input).into()
    }

    pub(crate) fn report(&mut self, Solved { input, plan, took }: &Solved) {
        self.due = self.due.max(input.inputs.now + *took * SHARE);
        self.report_moves(plan, input.inputs.now);
        self.report_unschedulable(plan, input.inputs.now);
    }

    fn report_drift(&mut self, view: &View, drift: &FxHashMap<Text, String>) {
        self.drifted.clear();
        for (name, reason) in drift {
            let Some(claim) = view.index.claim(name) else { continue };
            let karpenter_agrees = claim.is_true(DRIFTED);
            *self.drifted.entry((pool_of(claim).into(), reason.clone(), karpenter_agrees)).or_default() += 1;
            if !self.is_news(LogLine::Drift { claim: name.clone(), karpenter_agrees }, view.now) {
                continue;
            }
            if karpenter_agrees {
                tracing::info!(NodeClaim = &**name, reason, "would mark a nodeclaim as drifted, as Karpenter has");
            } else {
                tracing::warn!(
                    NodeClaim = &**name,
                    reason,
                    "would mark a nodeclaim as drifted, which Karpenter has not"
                );
            }
        }
    }

    fn report_moves(&mut self, plan: &Plan, now: Timestamp) {
        self.saving = plan.disruptions.iter().filter(|it| it.reason.is_consolidation()).map(|it| it.saving).sum();
        self.disrupted.clear();
        for it in &plan.disruptions {
            let reason = label(it.reason);
            *self.disrupted.entry(reason).or_default() += it.nodes.len();
            let news =
                it.nodes.iter().filter(|node| self.is_news(LogLine::Removal { node: (*node).clone(), reason }, now));
            if news.count() > 0 {
                tracing::info!(
                    reason,
                    nodes = it.nodes.join(","),
                    replacements = tally(it.replacements.iter().map(instance_type)),
                    hourlySaving = it.reason.is_voluntary().then(|| it.saving.dollars()),
                    "would remove nodes"
                );
            }
        }
    }

    fn report_unschedulable(&mut self, plan: &Plan, now: Timestamp) {
        self.unschedulable = 0;
        for unplaced in plan.unschedulable.iter().filter(|it| it.pod.role != Role::Placeholder) {
            let (pod, reason) = (&*unplaced.pod, &unplaced.reason);
            let name = pod.owner.as_ref().map_or(&pod.name, |owner| &owner.name).clone();
            self.unschedulable += 1;
            if self.is_news(LogLine::Unschedulable { namespace: pod.namespace.clone(), name }, now) {
                tracing::warn!(%pod, %reason, "would find no place for a pod");
            }
        }
    }

    pub(super) fn scrape(&self, scrape: &mut Scrape) {
        scrape.gauge(&SHADOW_SAVINGS, &[], self.saving.dollars());
        scrape.gauge(&SHADOW_UNSCHEDULABLE, &[], self.unschedulable as f64);
        for (reason, count) in &self.disrupted {
            scrape.gauge(&SHADOW_DISRUPTED, &[("reason", reason)], *count as f64);
        }
        for ((pool, reason, agrees), count) in &self.drifted {
            let labels = [("nodepool", &**pool), ("reason", reason), ("karpenter_agrees", &agrees.to_string())];
            scrape.gauge(&SHADOW_DRIFTED, &labels, (*count).into());
        }
    }
}

/// Puts our verdicts in place of Karpenter's.
fn mark_drift(snapshot: &mut Snapshot, drift: &FxHashMap<Text, String>, now: Timestamp) {
    for node in &mut snapshot.nodes {
        let Some(claim) = node.claim.as_ref().filter(|it| it.drift.is_some() != drift.contains_key(&it.name)) else {
            continue;
        };
        let verdict = drift.get(&claim.name).map(|reason| Drift { reason: reason.as_str().into(), since: now });
        if let Some(claim) = &mut Arc::make_mut(node).claim {
            claim.drift = verdict;
        }
    }
}
