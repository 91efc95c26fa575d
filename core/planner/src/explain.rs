//! Applies the constraints on a pod's new node one at a time, to show which instance types each rules out.

use std::collections::BTreeSet;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use joiner_model::{Inputs, Pod, Price, Requirement, Requirements, Snapshot, Taint, Text};

use crate::problem::Problem;
use crate::problem::market::{PoolEntry, daemons_on};
use crate::problem::templates::{Template, requirements_of};

/// Which of one pool's types suit a pod. Topology, limits and `minValues` depend on other pods, so they are in the
/// plan's [`joiner_model::Refusal`] instead.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PoolExplanation {
    pub pool: Text,
    /// The number of types in the catalogue.
    pub types: usize,
    /// The constraints that ruled out a type, in order, up to the one that leaves none.
    pub eliminations: Vec<Elimination>,
    /// The cheapest of the types that are left.
    pub cheapest: Option<(Text, Price)>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Elimination {
    pub by: Constraint,
    /// Available types first, then by price.
    pub removed: Vec<Text>,
    pub left: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Constraint {
    /// One of the pool's own requirements or labels.
    PoolRequirement(Text, Requirement),
    /// A taint of the pool that the pod does not tolerate.
    Taint(Taint),
    /// The pod's node selector or required node affinity.
    Selector(Text, Requirement),
    /// Where its volumes can be reached.
    Volume(Text, Requirement),
    /// Offerings that have no capacity now.
    Availability,
    /// Its resource claims, or its share of a GPU.
    Devices,
    /// `most` is the most that any remaining type has left after DaemonSets.
    Request { resource: Text, needed: i64, most: i64 },
}

pub(crate) fn explain_types(snapshot: &Snapshot, inputs: &Inputs, pod: &Arc<Pod>) -> Vec<PoolExplanation> {
    let problem = Problem::new(snapshot, inputs, vec![pod]);
    let (shape, market) = (&pod.shape, &problem.market);
    let of_pool = |entry: &PoolEntry| {
        let templates = &market.templates[entry.templates.clone()];
        let terms = shape.nodes.terms().iter().flat_map(|own| shape.volume_nodes.terms().iter().map(move |v| (own, v)));
        let results = terms.map(|(own, volumes)| Filtering::new(entry, templates).run(snapshot, pod, own, volumes));
        // Of several required terms, show the first that works, or else the one that gets furthest.
        let best = results
            .min_by_key(|result| result.cheapest.is_none().then_some(std::cmp::Reverse(result.eliminations.len())));
        best.unwrap_or_else(|| Filtering::new(entry, templates).result)
    };
    market.pools.iter().map(of_pool).collect()
}

struct Filtering<'a, 's> {
    entry: &'a PoolEntry<'s>,
    templates: Vec<&'a Template>,
    offers: FixedBitSet,
    result: PoolExplanation,
}

impl<'a, 's> Filtering<'a, 's> {
    fn new(entry: &'a PoolEntry<'s>, templates: &'a [Template]) -> Self {
        let (pool, types) = (entry.pool.name.clone(), entry.offers.catalog.types.len());
        let result = PoolExplanation { pool, types, eliminations: Vec::new(), cheapest: None };
        Self { entry, templates: templates.iter().collect(), offers: entry.offers.everything(), result }
    }

    fn run(mut self, snapshot: &Snapshot, pod: &Pod, own: &Requirements, volumes: &Requirements) -> PoolExplanation {
        let PoolEntry { pool, offers, .. } = self.entry;
        for (key, allowed) in requirements_of(pool).iter() {
            self.require(key, allowed, Constraint::PoolRequirement);
        }

        if let Some(taint) = pool.taints.iter().find(|taint| taint.blocks(&pod.shape.tolerations)) {
            self.keep(&FixedBitSet::new(), Constraint::Taint(taint.clone()));
        }
        own.iter().for_each(|(key, wanted)| self.require(key, wanted, Constraint::Selector));
        volumes.iter().for_each(|(key, wanted)| self.require(key, wanted, Constraint::Volume));
        self.keep(&offers.available, Constraint::Availability);

        let Some(&template) = self.templates.first() else { return self.result };
        for (resource, needed) in pod.shape.requests.iter() {
            let room = |offer: usize| {
                let daemons = daemons_on(snapshot, pool, offers, template, offer);
                let taken = daemons.map(|daemon| daemon.shape.requests.get(resource)).fold(0, i64::saturating_add);
                (offer, offers.all[offer].instance_type.allocatable.get(resource) - taken)
            };
            let rooms: Vec<_> = self.offers.ones().map(room).collect();
            let most = rooms.iter().map(|(_, room)| *room).max().unwrap_or(0).max(0);
            let large_enough = rooms.iter().filter(|(_, room)| *room >= needed).map(|(offer, _)| *offer).collect();
            self.keep(&large_enough, Constraint::Request { resource: resource.clone(), needed, most });
        }
        let cheapest = self.offers.ones().map(|offer| &offers.all[offer]).find(|it| it.commitment.is_none());
        PoolExplanation {
            cheapest: cheapest.map(|it| (it.instance_type.name.clone(), it.offering.price)),
            ..self.result
        }
    }

    fn require(&mut self, key: &Text, wanted: &Requirement, source: fn(Text, Requirement) -> Constraint) {
        let by = source(key.clone(), wanted.clone());
        match self.entry.offers.column(key) {
            Some(column) => self.keep(&column.matching(wanted), by),
            None => {
                let had_any = !self.templates.is_empty();
                self.templates.retain(|template| wanted.matches(template.label(key)));
                if self.templates.is_empty() && (had_any || wanted.is_impossible()) {
                    self.keep(&FixedBitSet::new(), by);
                }
            }
        }
    }

    fn keep(&mut self, matching: &FixedBitSet, by: Constraint) {
        let all = &self.entry.offers.all;
        let (kept, mut dropped): (Vec<_>, Vec<_>) = self.offers.ones().partition(|&offer| matching.contains(offer));
        dropped.sort_by_key(|&offer| !all[offer].offering.available);
        let mut seen: BTreeSet<_> = kept.iter().map(|&offer| all[offer].type_index).collect();
        let left = seen.len();
        let lost = dropped.iter().map(|&offer| &all[offer]).filter(|offer| seen.insert(offer.type_index));
        let removed: Vec<_> = lost.map(|offer| offer.instance_type.name.clone()).collect();
        dropped.into_iter().for_each(|offer| self.offers.remove(offer));
        if !removed.is_empty() {
            self.result.eliminations.push(Elimination { by, removed, left });
        }
    }
}
