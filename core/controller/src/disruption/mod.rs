//! Carries out the planner's decisions on which nodes are to go.
//!
//! `forced` removals go straight to `removal`, which deletes claims. The `search` proposes voluntary `moves`. A move
//! taints its nodes, passes `validation`, launches its replacements, passes validation again, and goes to `removal`.
//!
//! A move writes nothing itself. `taints` and `conditions` give each node and claim what the moves want of it, and
//! remove the rest. That also undoes a move, and cleans up after an earlier leader. Only a `cooldown` outlives us.

mod conditions;
mod cooldown;
mod drift;
mod forced;
mod keep_reasons;
mod moves;
mod removal;
mod report;
mod search;
mod taints;
#[cfg(test)]
mod tests;
mod validation;

use std::sync::Arc;

use joiner_crds::condition::INITIALIZED;
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{DisruptionReason, Pod, Role, Snapshot, Text, Timestamp};
use joiner_state::{Change, Context, Kind, NodeRecord, PodRecord, Transition};
use rustc_hash::{FxHashMap, FxHashSet};
use search::Urgency;

use crate::message::Job;
use crate::objects::{name_of, pool_of};
use crate::outbox::Outbox;
use crate::view::View;

/// This module's state. The planner's `Disruption` is one move, and is imported as `MovePlan` where both are used.
#[derive(Default)]
pub(crate) struct Disruption {
    search: search::Search,
    forced: forced::Forced,
    moves: moves::Moves,
    cooldowns: cooldown::Cooldowns,
    pub(crate) drift: drift::Drift,
    pub(crate) keep_reasons: keep_reasons::KeepReasons,
    /// The nodes that should have the next-to-go taint.
    next_to_go: FxHashSet<Text>,
    /// By claim: why it is to be deleted.
    removals: FxHashMap<Text, DisruptionReason>,
    /// By claim: when a pod last came or went. Its status lags behind this.
    last_pod_events: FxHashMap<Text, Timestamp>,
    last_eviction: Timestamp,
}

impl Disruption {
    /// For a claim that has gone, or could not be created.
    pub(crate) fn forget_claim(&mut self, name: &str) {
        self.removals.remove(name);
        self.last_pod_events.remove(name);
        self.drift.forget(name);
        self.cooldowns.forget(name);
    }

    pub(crate) fn fill(&self, context: &mut Context) {
        self.last_pod_events.iter().for_each(|(claim, at)| context.claim(claim).last_pod_event = Some(*at));
        self.cooldowns.fill(context);
    }

    pub(crate) fn note_eviction(&mut self, now: Timestamp) {
        self.last_eviction = now;
    }

    pub(crate) fn take_over(&mut self, view: &View, out: &mut Outbox) {
        self.trigger_forced(out);
        self.trigger_search(view, out, Urgency::Prompt);
    }

    /// Whether a move has read the pods of the claim's node since it tainted it.
    pub(crate) fn has_read_pods(&self, claim: &str) -> bool {
        self.moves.of_claim(claim).is_some_and(|it| it.phase >= moves::Phase::Launching)
    }

    /// The move that removes the claim, and the claims that it has launched.
    pub(crate) fn move_of(&self, claim: &str) -> Option<(&joiner_model::Disruption, &[Text])> {
        self.moves.of_claim(claim).map(|it| (&it.plan, &it.new[..]))
    }

    /// A node class or its catalogue has changed.
    pub(crate) fn observe_classes(&mut self, view: &View, out: &mut Outbox) {
        wake_claims(view, out, |_| true);
        self.trigger_search(view, out, Urgency::Prompt);
    }

    pub(crate) fn observe(&mut self, view: &View, out: &mut Outbox, change: &Change) {
        match change {
            Change::Pod(change) => self.observe_pod(view, out, change),
            Change::Node(change) => {
                self.wake_moves(view, out);
                if differs(change, |node| NodeRecord { resource_version: Box::default(), ..node.clone() }) {
                    self.trigger_search(view, out, Urgency::Routine);
                }
                if differs(change, |node| node.conditions.clone()) {
                    self.trigger_forced(out);
                }
            }
            Change::Claim(change) => {
                if let (Some(claim), None) = (&change.old, &change.new) {
                    self.forget_claim(name_of(&**claim));
                }
                self.wake_moves(view, out);
                self.trigger_forced(out);
                self.trigger_search(view, out, Urgency::Routine);
            }
            Change::Pool(change) => {
                if differs(change, |pool| (pool.metadata.generation, pool.metadata.annotations.clone())) {
                    let name = change.latest().map_or("", |pool| name_of(&**pool));
                    wake_claims(view, out, |pool| pool == name);
                    self.trigger_forced(out);
                    self.trigger_search(view, out, Urgency::Prompt);
                } else {
                    self.trigger_search(view, out, Urgency::Routine);
                }
            }
            Change::Other(key) if matches!(key.kind, Kind::Service | Kind::NetworkPolicy) => {}
            Change::Other(_) => self.trigger_search(view, out, Urgency::Routine),
        }
    }

    /// For a change to no more than the claim's `lastPodEventTime` and `Consolidatable`.
    pub(crate) fn observe_pod_activity(&mut self, view: &View, out: &mut Outbox, claim: &NodeClaim) {
        out.wake(Job::Claim(name_of(claim).into()));
        self.trigger_search(view, out, Urgency::Routine);
    }

    fn observe_pod(&mut self, view: &View, out: &mut Outbox, change: &Transition<PodRecord>) {
        let unranked = |pod: &Pod| Pod { own_deletion_cost: None, ..pod.clone() };
        if differs(change, |record| (unranked(&record.pod), record.node.clone(), record.is_finished())) {
            self.trigger_search(view, out, Urgency::Routine);
            // A pod can keep a node that has died, or that never came up.
            let pod = change.latest().filter(|record| record.pod.role != Role::Daemon);
            let node = pod.and_then(|record| view.index.node(record.node.as_ref()?));
            if node
                .is_some_and(|it| !it.is_ready() || view.index.claim_of(it).is_some_and(|it| !it.is_true(INITIALIZED)))
            {
                self.trigger_forced(out);
            }
        }
        if let Some(record) = change.new.as_ref().filter(|_| differs(change, |it| it.invalid_do_not_disrupt().cloned()))
        {
            report::invalid_protection(out, record);
        }
        let claim = change.node_with_pod_event().and_then(|node| view.claim_of_node(node));
        if let Some(name) = claim.map(|claim| Text::from(name_of(&**claim))) {
            self.last_pod_events.insert(name.clone(), view.now);
            out.wake(Job::Claim(name));
        }
    }
}

fn differs<T, V: PartialEq>(change: &Transition<T>, view: impl Fn(&T) -> V) -> bool {
    change.old.as_deref().map(&view) != change.new.as_deref().map(&view)
}

fn wake_claims(view: &View, out: &mut Outbox, is_of_pool: impl Fn(&str) -> bool) {
    for claim in view.index.claims().filter(|claim| is_of_pool(pool_of(claim))) {
        out.wake(Job::Claim(name_of(&**claim).into()));
    }
}

/// A snapshot's nodes, by name.
type Nodes<'s> = FxHashMap<&'s Text, &'s Arc<joiner_model::Node>>;

fn by_name(snapshot: &Snapshot) -> Nodes<'_> {
    snapshot.nodes.iter().map(|node| (&node.name, node)).collect()
}

/// The name of the claim of a node that a plan names.
fn claim_name<'s>(nodes: &Nodes<'s>, node: &Text) -> Option<&'s Text> {
    Some(&nodes.get(node)?.claim.as_ref()?.name)
}
