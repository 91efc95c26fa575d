//! The rules that keep the pods of a ReadWriteOnce claim on one node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_model::{Pod, PodFact, PodLookup, Text};
use rustc_hash::{FxHashMap, FxHashSet};

use super::counters::{CounterIds, Counters};
use super::node_table::Nodes;
use super::rules::Rule;
use crate::ids::CounterId;

pub(super) struct SharedClaims(FxHashMap<CounterId, Rule>);

impl SharedClaims {
    /// One rule for each shared claim, and one for each set of claims that pods with several of them tie together.
    pub(super) fn new(nodes: &Nodes, pods: &[&Arc<Pod>], counters: &mut Counters) -> Self {
        let shared = shared_claims(nodes, pods);
        let mut tied = Vec::<BTreeSet<Text>>::new();
        for pod in pods.iter().filter(|pod| pod.single_node_claims.len() > 1) {
            let own: BTreeSet<_> = pod.single_node_claims.iter().filter(|it| shared.contains(it)).cloned().collect();
            if own.len() > 1 {
                let others: Vec<_> = tied.extract_if(.., |claims| !claims.is_disjoint(&own)).flatten().collect();
                tied.push(own.into_iter().chain(others).collect());
            }
        }
        let sets = tied.into_iter().chain(shared.into_iter().map(|claim| [claim.clone()].into()));
        Self(sets.map(|claims| Rule::shared_claims(claims, counters)).map(|rule| (rule.counter, rule)).collect())
    }

    /// The counters of the rules on a pod, in order.
    pub(super) fn on(pod: &Pod, counters: &Counters) -> CounterIds {
        let all = pod.single_node_claims.iter().flat_map(|claim| counters.of_claim(claim)).copied();
        BTreeSet::from_iter(all).into_iter().collect()
    }

    pub(super) fn rule(&self, counter: CounterId) -> &Rule {
        &self.0[&counter]
    }
}

/// The PersistentVolumeClaims that one of `pods` shares with another pod. One whose pods already run on several nodes
/// is left out: either its storage allows that, or no plan can bring them together.
fn shared_claims<'a>(nodes: &Nodes<'a>, pods: &[&'a Arc<Pod>]) -> BTreeSet<&'a Text> {
    let (mut users, mut lookup) =
        (BTreeMap::<&Text, (FxHashSet<&Text>, FxHashSet<&Text>)>::new(), PodLookup::default());
    for (pod, claim) in pods.iter().flat_map(|pod| pod.single_node_claims.iter().map(move |claim| (pod, claim))) {
        lookup.with(PodFact::SingleNodeClaim(claim));
        users.entry(claim).or_default().0.insert(&pod.uid);
    }
    if users.is_empty() {
        return BTreeSet::new();
    }
    for node in nodes.with_pods(&lookup).ones().map(|at| nodes.all[at]) {
        let bound = node.pods.candidates(&lookup).map(|pod| (pod, !pod.terminating && !node.leaving));
        for (pod, stays) in bound.chain(node.expected.iter().map(|pod| (pod, false))) {
            for claim in &pod.single_node_claims {
                if let Some((uids, nodes)) = users.get_mut(claim) {
                    uids.insert(&pod.uid);
                    nodes.extend(stays.then_some(&node.name));
                }
            }
        }
    }
    users.into_iter().filter(|(_, (uids, nodes))| uids.len() > 1 && nodes.len() < 2).map(|(claim, _)| claim).collect()
}
