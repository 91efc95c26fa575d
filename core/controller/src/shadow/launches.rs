//! What we would have launched, beside what Karpenter did.
//!
//! Karpenter answers pending pods within seconds, after which a plan finds nothing to do. So we wait for a burst of
//! pods and claims to end, take the burst's claims out of the snapshot, and plan the same pods ourselves.

use std::sync::Arc;

use joiner_model::{NewClaim, Node, Price, SignedDuration, Snapshot, Text, Timestamp, keys};
use joiner_state::Change;
use rustc_hash::FxHashSet;

use super::{POLL, instance_type, tally};
use crate::message::{Command, Job, PlanInput, Step};
use crate::metrics::own::{SHADOW_LAUNCH_COST, SHADOW_LAUNCHES};
use crate::objects::name_of;
use crate::outbox::Outbox;
use crate::view::View;

/// How long after its batch has closed Karpenter is given to create a claim.
const ANSWER: SignedDuration = SignedDuration::from_secs(5);
const LONGEST_BURST: SignedDuration = SignedDuration::from_mins(1);

#[derive(Default)]
pub(crate) struct Launches {
    /// Its first and last change.
    burst: Option<(Timestamp, Timestamp)>,
    /// The claims that Karpenter has created in it.
    claims: FxHashSet<Text>,
    /// The uids of the pods that an earlier burst has planned nodes for.
    counted: FxHashSet<Text>,
    /// Karpenter's nodes for the burst that is being planned.
    theirs: Vec<Arc<Node>>,
}

impl Launches {
    pub(crate) fn observe(&mut self, view: &View, out: &mut Outbox, change: &Change) {
        match change {
            Change::Pod(change) if change.became_pending() => {}
            Change::Claim(change) if change.old.is_none() => {
                self.claims.extend(change.new.iter().map(|claim| name_of(&**claim).into()));
            }
            _ => return,
        }
        self.extend_burst(view, out);
    }

    pub(super) fn extend_burst(&mut self, view: &View, out: &mut Outbox) {
        self.burst = Some((self.burst.map_or(view.now, |(first, _)| first), view.now));
        out.wake_at(Job::ShadowLaunches, view.now + POLL);
    }

    pub(crate) fn plan(&mut self, view: &View) -> Step {
        let Some((first, last)) = self.burst else { return Step::Idle };
        let quiet = (last + ANSWER).saturating_add(view.options.batch_idle_duration).unwrap_or(Timestamp::MAX);
        let mut input = match super::input_at(view, quiet.min(first + LONGEST_BURST)) {
            Ok(input) => input,
            Err(step) => return step,
        };
        let snapshot = Arc::make_mut(&mut input.snapshot);
        // Karpenter answers no ProvisioningRequest, so there is nothing to compare.
        snapshot.gangs.retain(|gang| gang.root.virtual_count() == 0);
        (self.burst, self.theirs) = (None, undo(snapshot, &std::mem::take(&mut self.claims)));
        // A buffer's placeholders are in no index.
        let pending: FxHashSet<_> = snapshot.pending.iter().map(|pod| &pod.uid).collect();
        self.counted.retain(|uid| pending.contains(uid) || view.index.pod(uid).is_some());
        Command::PlanShadowLaunches(input, self.counted.clone()).into()
    }

    pub(crate) fn report(&mut self, ours: &[NewClaim]) {
        self.counted.extend(pods_of(ours));
        report(ours, &std::mem::take(&mut self.theirs));
    }
}

fn pods_of(claims: &[NewClaim]) -> FxHashSet<Text> {
    claims.iter().flat_map(|claim| &claim.pods).map(|assignment| assignment.pod.uid.clone()).collect()
}

/// Takes these claims' nodes out, and makes their pods pending again. A static pool's stay, since no pod asked for them.
fn undo(snapshot: &mut Snapshot, claims: &FxHashSet<Text>) -> Vec<Arc<Node>> {
    let dynamic: FxHashSet<_> = snapshot.pools.iter().filter(|it| it.replicas.is_none()).map(|it| &it.name).collect();
    let is_theirs = |node: &mut Arc<Node>| {
        !node.leaving
            && node.claim.as_ref().is_some_and(|claim| claims.contains(&claim.name))
            && node.pool().is_some_and(|pool| dynamic.contains(pool))
    };
    let theirs: Vec<_> = snapshot.nodes.extract_if(.., is_theirs).collect();
    let pods = theirs.iter().flat_map(|node| node.pods.iter());
    snapshot.pending.extend(pods.filter(|pod| pod.is_reschedulable()).cloned());
    theirs
}

/// The claims for the pods that no earlier burst has counted.
pub(crate) fn plan_uncounted(PlanInput { snapshot, inputs }: PlanInput, counted: &FxHashSet<Text>) -> Vec<NewClaim> {
    let (mut snapshot, inputs) = (Arc::unwrap_or_clone(snapshot), &inputs);
    // A counted pod keeps the room that Karpenter has bought for it. One that still has none is left out.
    if !counted.is_empty() {
        let mut earlier = snapshot.clone();
        keep_demand(&mut earlier, |uid| counted.contains(uid));
        let without_room = pods_of(&joiner_planner::provision(&earlier, inputs).claims);
        keep_demand(&mut snapshot, |uid| !without_room.contains(uid));
    }
    let mut claims = joiner_planner::provision(&snapshot, inputs).claims;
    claims.retain(|claim| !claim.pods.is_empty());
    claims
}

/// Of the pods that need a node, drops those that are not wanted.
fn keep_demand(snapshot: &mut Snapshot, is_wanted: impl Fn(&Text) -> bool) {
    snapshot.pending.retain(|pod| is_wanted(&pod.uid));
    for node in snapshot.nodes.iter_mut().filter(|node| node.leaving) {
        let pods: Vec<_> = node.pods.iter().filter(|pod| is_wanted(&pod.uid)).cloned().collect();
        Arc::make_mut(node).pods = pods.into();
    }
}

fn report(ours: &[NewClaim], theirs: &[Arc<Node>]) {
    if ours.is_empty() && theirs.is_empty() {
        return;
    }
    let our_price = count("joiner", ours.iter().map(|claim| (&*claim.pool, claim.expected.price)));
    let priced = theirs.iter().map(|node| (node.pool().map_or("", |pool| pool), node.price.unwrap_or_default()));
    let their_price = count("karpenter", priced);
    tracing::info!(
        pods = ours.iter().map(|claim| claim.pods.len()).sum::<usize>(),
        nodes = tally(ours.iter().map(instance_type)),
        hourlyPrice = our_price.dollars(),
        karpenterNodes = tally(theirs.iter().map(|node| node.label(keys::INSTANCE_TYPE).unwrap_or("unknown"))),
        karpenterHourlyPrice = their_price.dollars(),
        "would have launched nodes"
    );
}

/// Takes each node's pool and price, and returns their total.
fn count<'a>(by: &str, nodes: impl Iterator<Item = (&'a str, Price)>) -> Price {
    let count = |(pool, price): (&str, Price)| {
        let labels = [("nodepool", pool), ("by", by)];
        SHADOW_LAUNCHES.inc(&labels);
        SHADOW_LAUNCH_COST.add(&labels, price.dollars());
        price
    };
    nodes.map(count).sum()
}
