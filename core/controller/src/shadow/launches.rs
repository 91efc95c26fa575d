//! What we would have launched, beside what Karpenter did.
//!
//! Karpenter answers pending pods within seconds, after which a plan finds nothing to do. So we wait for a burst of
//! pods and claims to end, take the burst's claims out of the snapshot, and plan the same pods ourselves.

use std::collections::HashSet;
use std::sync::Arc;

use joiner_model::{Inputs, NewClaim, Node, Price, SignedDuration, Snapshot, Text, Timestamp, keys};
use joiner_state::Change;

use super::{Key, POLL, instance_type, tally};
use crate::metrics::own::{SHADOW_LAUNCH_COST, SHADOW_LAUNCHES};
use crate::objects::name_of;
use crate::queue::{self, Step, off_thread};
use crate::state::State;

/// How long after its batch has closed Karpenter is given to create a claim.
const ANSWER: SignedDuration = SignedDuration::from_secs(5);
const LONGEST_BURST: SignedDuration = SignedDuration::from_mins(1);

#[derive(Default)]
pub(super) struct Launches {
    /// Its first and last change.
    burst: Option<(Timestamp, Timestamp)>,
    /// The claims that Karpenter has created in it.
    claims: HashSet<Text>,
    /// The uids of the pods that we have already launched for, in thought.
    counted: HashSet<Text>,
}

pub(crate) fn observe(state: &mut State, change: &Change) {
    match change {
        Change::Pod(change) if change.became_pending() => {}
        Change::Claim(change) if change.old.is_none() => {
            state.shadow.launches.claims.extend(change.new.iter().map(|claim| name_of(&**claim).into()));
        }
        _ => return,
    }
    extend_burst(state);
}

pub(super) fn extend_burst(state: &mut State) {
    let (first, _) = state.shadow.launches.burst.unwrap_or((state.now, state.now));
    state.shadow.launches.burst = Some((first, state.now));
    state.queue.wake_at(queue::Key::Shadow(Key::Launches), state.now + POLL);
}

pub(super) fn reconcile(state: &mut State) -> Step {
    let Some((first, last)) = state.shadow.launches.burst else { return Step::Rest };
    let quiet = (last + ANSWER).saturating_add(state.options.batch_idle_duration).unwrap_or(Timestamp::MAX);
    let end = quiet.min(first + LONGEST_BURST);
    if state.now < end {
        return Step::At(end);
    }
    let (mut snapshot, inputs) = super::snapshot(state);
    let Launches { claims, mut counted, .. } = std::mem::take(&mut state.shadow.launches);
    // Karpenter answers no ProvisioningRequest, so there is nothing to compare.
    snapshot.gangs.retain(|gang| gang.root.virtual_count() == 0);
    let theirs = undo(&mut snapshot, &claims);
    // A buffer's placeholders are in no index.
    let pending: HashSet<_> = snapshot.pending.iter().map(|pod| &pod.uid).collect();
    counted.retain(|uid| pending.contains(uid) || state.index.pod(uid).is_some());
    let link = state.link.clone();
    Step::run(async move {
        let (ours, counted) = off_thread(move || (plan(snapshot, &inputs, &mut counted), counted)).await?;
        report(&ours, &theirs);
        link.tell(move |state| state.shadow.launches.counted = counted).await;
        Ok(())
    })
}

/// Takes these claims' nodes out, and makes their pods pending again. A static pool's stay, since no pod asked for them.
fn undo(snapshot: &mut Snapshot, claims: &HashSet<Text>) -> Vec<Arc<Node>> {
    let dynamic: HashSet<_> = snapshot.pools.iter().filter(|it| it.replicas.is_none()).map(|it| &it.name).collect();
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
fn plan(mut snapshot: Snapshot, inputs: &Inputs, counted: &mut HashSet<Text>) -> Vec<NewClaim> {
    let pods_of = |claims: &[NewClaim]| -> HashSet<Text> {
        claims.iter().flat_map(|claim| &claim.pods).map(|assignment| assignment.pod.uid.clone()).collect()
    };
    // A counted pod keeps the room that Karpenter has bought for it. One that still has none is left out.
    if !counted.is_empty() {
        let mut earlier = snapshot.clone();
        keep_demand(&mut earlier, |uid| counted.contains(uid));
        let homeless = pods_of(&joiner_planner::provision(&earlier, inputs).claims);
        keep_demand(&mut snapshot, |uid| !homeless.contains(uid));
    }
    let mut claims = joiner_planner::provision(&snapshot, inputs).claims;
    claims.retain(|claim| !claim.pods.is_empty());
    counted.extend(pods_of(&claims));
    claims
}

/// Of the pods that need a place, drops those that are not wanted.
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
