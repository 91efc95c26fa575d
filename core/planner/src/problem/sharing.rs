//! The rules that keep the pods of a ReadWriteOnce claim on one node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_model::{Lookup, Pod, PodFact, Snapshot, Text};
use rustc_hash::{FxHashMap, FxHashSet};

use super::counters::{Counters, Marks};
use super::rules::Rule;
use crate::ids::CounterId;

pub(super) struct Sharing(FxHashMap<CounterId, Rule>);

impl Sharing {
    /// One rule for each shared claim, and one for each set of claims that pods with several of them tie together.
    pub(super) fn new(snapshot: &Snapshot, pods: &[&Arc<Pod>], counters: &mut Counters) -> Self {
        let shared = shared_claims(snapshot, pods);
        let mut tied = Vec::<BTreeSet<Text>>::new();
        for pod in pods.iter().filter(|pod| pod.single_node_claims.len() > 1) {
            let own: BTreeSet<_> = pod.single_node_claims.iter().filter(|it| shared.contains(it)).cloned().collect();
            if own.len() > 1 {
                let others: Vec<_> = tied.extract_if(.., |claims| !claims.is_disjoint(&own)).flatten().collect();
                tied.push(own.into_iter().chain(others).collect());
            }
        }
        let sets = tied.into_iter().chain(shared.into_iter().map(|claim| [claim.clone()].into()));
        Self(sets.map(|claims| Rule::sharing(claims, counters)).map(|rule| (rule.counter, rule)).collect())
    }

    /// The counters of the rules on a pod, in order.
    pub(super) fn on(pod: &Pod, counters: &Counters) -> Marks {
        let all = pod.single_node_claims.iter().flat_map(|claim| counters.of_claim(claim)).copied();
        BTreeSet::from_iter(all).into_iter().collect()
    }

    pub(super) fn rule(&self, counter: CounterId) -> &Rule {
        &self.0[&counter]
    }
}

/// The claims that one of `pods` uses together with some other pod. If its pods are on several nodes already, either
/// the storage allows that or they are apart whatever we do.
fn shared_claims<'a>(snapshot: &'a Snapshot, pods: &[&'a Arc<Pod>]) -> BTreeSet<&'a Text> {
    let (mut users, mut lookup) = (BTreeMap::<&Text, (FxHashSet<&Text>, FxHashSet<&Text>)>::new(), Lookup::default());
    for (pod, claim) in pods.iter().flat_map(|pod| pod.single_node_claims.iter().map(move |claim| (pod, claim))) {
        lookup.with(PodFact::SingleNodeClaim(claim));
        users.entry(claim).or_default().0.insert(&pod.uid);
    }
    if users.is_empty() {
        return BTreeSet::new();
    }
    for node in &snapshot.nodes {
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
