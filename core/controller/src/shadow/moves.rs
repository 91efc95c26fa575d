//! The nodes that we would remove now, and those that we would call drifted.
//!
//! None of it happens, so each plan finds the same again. The metrics are therefore gauges of the last plan, and the
//! log says each thing once an hour.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use joiner_crds::Conditioned;
use joiner_crds::condition::DRIFTED;
use joiner_model::{Drift, Plan, Price, Role, SignedDuration, Snapshot, Text, Timestamp};

use super::{instance_type, tally};
use crate::disruption::{self, is_consolidation};
use crate::metrics::Scrape;
use crate::metrics::own::{SHADOW_DISRUPTED, SHADOW_DRIFTED, SHADOW_SAVINGS, SHADOW_UNSCHEDULABLE};
use crate::objects::pool_of;
use crate::queue::{Step, off_thread};
use crate::state::State;

const PERIOD: SignedDuration = SignedDuration::from_secs(10);
/// Plans take at most one part in this many of a core.
const SHARE: i32 = 10;
const SILENCE: SignedDuration = SignedDuration::from_hours(1);

#[derive(Default)]
pub(super) struct Moves {
    due: Timestamp,
    /// Until when each is not said again.
    said: HashMap<Remark, Timestamp>,
    /// By pool, reason, and whether Karpenter agrees.
    drifted: BTreeMap<(Text, String, bool), u32>,
    /// By reason.
    disrupted: BTreeMap<&'static str, usize>,
    saving: Price,
    unschedulable: usize,
}

#[derive(PartialEq, Eq, Hash)]
enum Remark {
    Removal {
        node: Text,
        reason: &'static str,
    },
    Drift {
        claim: Text,
        karpenter_agrees: bool,
    },
    /// Of the pod's owner, or of the pod if it has none.
    NoPlace {
        namespace: Text,
        name: Text,
    },
}

impl Moves {
    fn is_news(&mut self, remark: Remark, now: Timestamp) -> bool {
        let is_news = !self.said.contains_key(&remark);
        self.said.entry(remark).or_insert(now + SILENCE);
        is_news
    }
}

pub(super) fn reconcile(state: &mut State) -> Step {
    let (ours, now) = (&mut state.shadow.moves, state.now);
    if now < ours.due {
        return Step::At(ours.due);
    }
    ours.due = now + PERIOD;
    ours.said.retain(|_, until| now < *until);
    let (mut snapshot, inputs) = super::snapshot(state);
    let drift = disruption::judge_drift(state);
    report_drift(state, &drift);
    mark_drift(&mut snapshot, &drift, now);
    state.last_snapshot = Arc::new(snapshot);
    let (link, snapshot) = (state.link.clone(), state.last_snapshot.clone());
    Step::run(async move {
        let started = Instant::now();
        let plan = off_thread(move || joiner_planner::plan(&snapshot, &inputs)).await?;
        let rest = SignedDuration::try_from(started.elapsed()).unwrap_or_default() * SHARE;
        link.tell(move |state| {
            let ours = &mut state.shadow.moves;
            ours.due = ours.due.max(now + rest);
            report_moves(ours, &plan, now);
            report_unschedulable(ours, &plan, now);
        })
        .await;
        Ok(())
    })
}

/// Puts our verdicts in place of Karpenter's.
fn mark_drift(snapshot: &mut Snapshot, drift: &HashMap<Text, String>, now: Timestamp) {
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

fn report_drift(state: &mut State, drift: &HashMap<Text, String>) {
    let ours = &mut state.shadow.moves;
    ours.drifted.clear();
    for (name, reason) in drift {
        let Some(claim) = state.index.claim(name) else { continue };
        let karpenter_agrees = claim.is_true(DRIFTED);
        *ours.drifted.entry((pool_of(claim).into(), reason.clone(), karpenter_agrees)).or_default() += 1;
        if !ours.is_news(Remark::Drift { claim: name.clone(), karpenter_agrees }, state.now) {
            continue;
        }
        if karpenter_agrees {
            tracing::info!(NodeClaim = &**name, reason, "would mark a nodeclaim as drifted, as Karpenter has");
        } else {
            tracing::warn!(NodeClaim = &**name, reason, "would mark a nodeclaim as drifted, which Karpenter has not");
        }
    }
}

fn report_moves(ours: &mut Moves, plan: &Plan, now: Timestamp) {
    ours.saving = plan.disruptions.iter().filter(|it| is_consolidation(it.reason)).map(|it| it.saving).sum();
    ours.disrupted.clear();
    for it in &plan.disruptions {
        let reason = disruption::label(it.reason);
        *ours.disrupted.entry(reason).or_default() += it.nodes.len();
        let news = it.nodes.iter().filter(|node| ours.is_news(Remark::Removal { node: (*node).clone(), reason }, now));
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

fn report_unschedulable(ours: &mut Moves, plan: &Plan, now: Timestamp) {
    ours.unschedulable = 0;
    for unplaced in plan.unschedulable.iter().filter(|it| it.pod.role != Role::Placeholder) {
        let (pod, reason) = (&*unplaced.pod, &unplaced.reason);
        let name = pod.owner.as_ref().map_or(&pod.name, |owner| &owner.name).clone();
        ours.unschedulable += 1;
        if ours.is_news(Remark::NoPlace { namespace: pod.namespace.clone(), name }, now) {
            tracing::warn!(%pod, %reason, "would find no place for a pod");
        }
    }
}

pub(super) fn scrape(state: &State, scrape: &mut Scrape) {
    let ours = &state.shadow.moves;
    scrape.gauge(&SHADOW_SAVINGS, &[], ours.saving.dollars());
    scrape.gauge(&SHADOW_UNSCHEDULABLE, &[], ours.unschedulable as f64);
    for (reason, count) in &ours.disrupted {
        scrape.gauge(&SHADOW_DISRUPTED, &[("reason", reason)], *count as f64);
    }
    for ((pool, reason, agrees), count) in &ours.drifted {
        let labels = [("nodepool", &**pool), ("reason", reason), ("karpenter_agrees", &agrees.to_string())];
        scrape.gauge(&SHADOW_DRIFTED, &labels, (*count).into());
    }
}
