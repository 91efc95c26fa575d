//! Applies the constraints on a pod's new node one at a time, to show which instance types each rules out.

use std::collections::BTreeSet;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use joiner_model::{Inputs, Pod, Price, Requirement, Requirements, Snapshot, Taint, Text};

use crate::problem::Problem;
use crate::problem::market::{Seller, daemons_on};
use crate::problem::templates::{Template, requirements_of};

/// What is left of one pool's catalogue for a pod. Topology, limits and `minValues` depend on other pods, and are in
/// the plan's [`joiner_model::Refusal`] instead.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sieve {
    pub pool: Text,
    /// The number of types in the catalogue.
    pub types: usize,
    /// Those that ruled something out, in order. None follows the one that leaves no type.
    pub cuts: Vec<Cut>,
    /// The cheapest of the types that are left.
    pub cheapest: Option<(Text, Price)>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cut {
    pub by: Constraint,
    /// Those on sale first, and of them the cheapest.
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
    /// `most` is the most that any of the types so far has left once DaemonSets have theirs.
    Request { resource: Text, needed: i64, most: i64 },
}

pub(crate) fn sift(snapshot: &Snapshot, inputs: &Inputs, pod: &Arc<Pod>) -> Vec<Sieve> {
    let problem = Problem::new(snapshot, inputs, vec![pod]);
    let (shape, market) = (&pod.shape, &problem.market);
    let of_seller = |seller: &Seller| {
        let templates = &market.templates[seller.templates.clone()];
        let terms = shape.nodes.terms().iter().flat_map(|own| shape.volume_nodes.terms().iter().map(move |v| (own, v)));
        let sieves = terms.map(|(own, volumes)| Sifting::new(seller, templates).run(snapshot, pod, own, volumes));
        // Of several required terms, the first that works is used; else the one that gets furthest tells the most.
        let best = sieves.min_by_key(|sieve| sieve.cheapest.is_none().then_some(std::cmp::Reverse(sieve.cuts.len())));
        best.unwrap_or_else(|| Sifting::new(seller, templates).sieve)
    };
    market.sellers.iter().map(of_seller).collect()
}

struct Sifting<'a, 's> {
    seller: &'a Seller<'s>,
    templates: Vec<&'a Template>,
    offers: FixedBitSet,
    sieve: Sieve,
}

impl<'a, 's> Sifting<'a, 's> {
    fn new(seller: &'a Seller<'s>, templates: &'a [Template]) -> Self {
        let (pool, types) = (seller.pool.name.clone(), seller.offers.catalog.types.len());
        let sieve = Sieve { pool, types, cuts: Vec::new(), cheapest: None };
        Self { seller, templates: templates.iter().collect(), offers: seller.offers.everything(), sieve }
    }

    fn run(mut self, snapshot: &Snapshot, pod: &Pod, own: &Requirements, volumes: &Requirements) -> Sieve {
        let Seller { pool, offers, .. } = self.seller;
        for (key, allowed) in requirements_of(pool).iter() {
            self.require(key, allowed, Constraint::PoolRequirement);
        }

        if let Some(taint) = pool.taints.iter().find(|taint| taint.blocks(&pod.shape.tolerations)) {
            self.keep(&FixedBitSet::new(), Constraint::Taint(taint.clone()));
        }
        own.iter().for_each(|(key, wanted)| self.require(key, wanted, Constraint::Selector));
        volumes.iter().for_each(|(key, wanted)| self.require(key, wanted, Constraint::Volume));
        self.keep(&offers.available, Constraint::Availability);

        let Some(&template) = self.templates.first() else { return self.sieve };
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
        let cheapest = self.offers.minimum().map(|offer| &offers.all[offer]);
        Sieve { cheapest: cheapest.map(|it| (it.instance_type.name.clone(), it.offering.price)), ..self.sieve }
    }

    fn require(&mut self, key: &Text, wanted: &Requirement, source: fn(Text, Requirement) -> Constraint) {
        let by = source(key.clone(), wanted.clone());
        match self.seller.offers.column(key) {
            Some(column) => self.keep(&column.meeting(wanted), by),
            None => {
                let had_any = !self.templates.is_empty();
                self.templates.retain(|template| wanted.matches(template.label(key)));
                if self.templates.is_empty() && (had_any || wanted.is_impossible()) {
                    self.keep(&FixedBitSet::new(), by);
                }
            }
        }
    }

    fn keep(&mut self, meeting: &FixedBitSet, by: Constraint) {
        let all = &self.seller.offers.all;
        let (kept, mut dropped): (Vec<_>, Vec<_>) = self.offers.ones().partition(|&offer| meeting.contains(offer));
        dropped.sort_by_key(|&offer| !all[offer].offering.available);
        let mut seen: BTreeSet<_> = kept.iter().map(|&offer| all[offer].type_index).collect();
        let left = seen.len();
        let lost = dropped.iter().map(|&offer| &all[offer]).filter(|offer| seen.insert(offer.type_index));
        let removed: Vec<_> = lost.map(|offer| offer.instance_type.name.clone()).collect();
        dropped.into_iter().for_each(|offer| self.offers.remove(offer));
        if !removed.is_empty() {
            self.sieve.cuts.push(Cut { by, removed, left });
        }
    }
}
