//! The rules that other pods' required anti-affinity puts on the pods that it selects.

use std::collections::BTreeSet;

use joiner_model::{AffinityTerm, Pod, PodLookup, Shape, Snapshot, Text};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::counters::{Counted, Counters};
use super::exclusion::Exclusion;
use super::node_table::Nodes;
use super::rules::Rule;
use crate::ids::FxIndexMap;
use crate::matching::SelectorIndex;

pub(super) struct Repulsion<'a> {
    plain: Vec<&'a AffinityTerm>,
    /// With the values that some term exempts.
    exclusions: FxIndexMap<Exclusion, FxHashSet<&'a Text>>,
    /// Positions in `plain`, and after them those in `exclusions`.
    index: SelectorIndex<usize>,
    rules: FxIndexMap<(usize, Option<&'a Text>), Rule>,
}

impl<'a> Repulsion<'a> {
    /// Collects at least the terms that select one of `pods`, whose shapes are `shapes`.
    pub(super) fn new<'p>(
        snapshot: &'a Snapshot,
        nodes: &Nodes<'a>,
        shapes: impl Iterator<Item = &'a Shape>,
        pods: impl Iterator<Item = &'p Pod>,
    ) -> Self {
        let mut lookup = PodLookup::default();
        pods.for_each(|pod| lookup.repelling(&pod.namespace, &pod.labels));
        let found = nodes.with_pods(&lookup);
        let others = found.ones().map(|at| nodes.all[at]).flat_map(|node| {
            let bound = node.pods.any_anti_affinity().then(|| node.pods.candidates(&lookup));
            bound.into_iter().flatten().chain(&node.expected).map(|pod| &*pod.shape)
        });
        let mut seen = FxHashSet::default();
        let all = shapes.chain(others).chain(snapshot.daemons.iter().map(|daemon| &*daemon.shape));
        let repelling = all.filter(|shape| !shape.anti_affinity.is_empty() && seen.insert(std::ptr::from_ref(*shape)));

        let (mut plain, mut exclusions) = (Vec::new(), FxIndexMap::<_, FxHashSet<_>>::default());
        for term in BTreeSet::from_iter(repelling.flat_map(|shape| &shape.anti_affinity)) {
            match Exclusion::of(term) {
                Some((exclusion, exempt)) => exclusions.entry(exclusion).or_default().extend(exempt),
                None => plain.push(term),
            }
        }
        let terms = plain.iter().copied().chain(exclusions.keys().map(|exclusion: &Exclusion| &exclusion.term));
        let index = terms.zip(0..).map(|(term, at)| (term.pods.clone(), at)).collect();
        Self { plain, exclusions, index, rules: FxIndexMap::default() }
    }

    /// The numbers of the rules on a pod, in order.
    pub(super) fn on(&mut self, pod: &Pod, counters: &mut Counters) -> SmallVec<[usize; 2]> {
        let mut terms: SmallVec<[usize; 2]> = self.index.matching(&pod.namespace, &pod.labels).copied().collect();
        terms.sort_unstable();
        let mut number = |at: usize| {
            let exclusion = at.checked_sub(self.plain.len()).and_then(|at| self.exclusions.get_index(at));
            let exempt = exclusion.and_then(|(it, values)| values.get(pod.labels.get(&it.label)?).copied());
            let entry = self.rules.entry((at, exempt));
            let number = entry.index();
            entry.or_insert_with(|| match exclusion {
                Some((it, _)) => {
                    let except = exempt.map(|value| Counted::Excluding(it.clone(), Some(value.clone())));
                    Rule::repelled(&it.term.key, Counted::Excluding(it.clone(), None), except, counters)
                }
                None => Rule::repelled(&self.plain[at].key, Counted::Repelling(self.plain[at].clone()), None, counters),
            });
            number
        };
        terms.into_iter().map(&mut number).collect()
    }

    pub(super) fn rule(&self, number: usize) -> &Rule {
        &self.rules[number]
    }
}
