//! What is counted per node or per domain, and which pods count.

use std::collections::BTreeSet;
use std::net::IpAddr;

use joiner_model::{
    AffinityTerm, Attachment, HostPort, Labels, PodFact, PodLookup, PodSelector, Shape, SortedSet, Text,
};
use smallvec::SmallVec;

use super::exclusion::Exclusion;
use super::views::ViewSpec;
use crate::ids::{CounterId, FxIndexMap, FxIndexSet, ViewId};
use crate::matching::SelectorIndex;

/// The counters that a pod adds one to, in order.
pub(crate) type CounterIds = SmallVec<[CounterId; 4]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Counted {
    /// Pods that all the selectors match.
    Matching { selectors: SortedSet<PodSelector>, terminating_too: bool },
    /// Pods that have this required anti-affinity term.
    Repelling(AffinityTerm),
    /// Pods that have a required term of this exclusion; with a value, only those whose term exempts it.
    Excluding(Exclusion, Option<Text>),
    /// Pods that use this host port.
    Port { port: u16, protocol: Text, address: Address },
    /// Pods that mount a volume which several share.
    Volume(Attachment),
    /// Pods that use one of these claims, which only one node can mount, and that are not terminating.
    SingleNodeClaims(BTreeSet<Text>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Address {
    /// Counts every use of the port.
    Whichever,
    /// Counts uses on exactly this address; `None` is the wildcard.
    Exactly(Option<IpAddr>),
}

impl Counted {
    pub(crate) fn port(port: &HostPort, address: Address) -> Self {
        Self::Port { port: port.port, protocol: port.protocol.clone(), address }
    }
}

#[derive(Default)]
pub(crate) struct Counters {
    /// With the view that it is counted in; `None` counts per node.
    all: FxIndexSet<(Counted, Option<ViewId>)>,
    views: FxIndexSet<ViewSpec>,
    by_selector: SelectorIndex<CounterId>,
    repelling: FxIndexMap<AffinityTerm, CounterId>,
    excluding: FxIndexMap<Exclusion, FxIndexMap<Option<Text>, CounterId>>,
    by_claim: FxIndexMap<Text, CounterIds>,
    any_port: bool,
}

impl Counters {
    pub(crate) fn intern(&mut self, counted: Counted, view: Option<ViewSpec>) -> CounterId {
        let view = view.map(|spec| ViewId::at(self.views.insert_full(spec).0));
        let (index, is_new) = self.all.insert_full((counted, view));
        let id = CounterId::at(index);
        match &self.all[index].0 {
            Counted::Matching { selectors, .. } if is_new => {
                selectors.first().into_iter().for_each(|first| self.by_selector.insert(first.clone(), id));
            }
            Counted::Repelling(term) if is_new => drop(self.repelling.insert(term.clone(), id)),
            Counted::Excluding(exclusion, exempt) if is_new => {
                self.excluding.entry(exclusion.clone()).or_default().insert(exempt.clone(), id);
            }
            Counted::SingleNodeClaims(claims) if is_new => {
                claims.iter().for_each(|claim| self.by_claim.entry(claim.clone()).or_default().push(id));
            }
            Counted::Port { .. } => self.any_port = true,
            _ => {}
        }
        id
    }

    pub(crate) fn len(&self) -> usize {
        self.all.len()
    }

    pub(crate) fn view(&self, counter: CounterId) -> Option<ViewId> {
        self.all[counter.index()].1
    }

    pub(crate) fn views(&self) -> impl Iterator<Item = &ViewSpec> {
        self.views.iter()
    }

    pub(crate) fn per_node(&self, counted: Counted) -> Option<CounterId> {
        self.all.get_index_of(&(counted, None)).map(CounterId::at)
    }

    /// The counters that the user of a ReadWriteOnce claim adds to.
    pub(crate) fn of_claim(&self, claim: &Text) -> &[CounterId] {
        self.by_claim.get(claim).map_or(&[], |counters| counters)
    }

    pub(crate) fn counts_claims(&self, counter: CounterId) -> bool {
        matches!(self.all[counter.index()].0, Counted::SingleNodeClaims(_))
    }

    /// Finds the pods on a node that add to any counter.
    pub(crate) fn lookup(&self) -> PodLookup {
        let mut lookup = PodLookup::default();
        for (counted, _) in &self.all {
            match counted {
                Counted::Matching { selectors, .. } => selectors.iter().take(1).for_each(|it| lookup.selected_by(it)),
                Counted::Repelling(term) => lookup.with_anti_affinity(term),
                Counted::Excluding(exclusion, None) => lookup.with_anti_affinity(&exclusion.term),
                Counted::Excluding(_, Some(_)) => {}
                Counted::SingleNodeClaims(claims) => {
                    claims.iter().for_each(|it| lookup.with(PodFact::SingleNodeClaim(it)))
                }
                Counted::Port { port, .. } => lookup.with(PodFact::Port(*port)),
                Counted::Volume(volume) => lookup.with(PodFact::Volume(volume)),
            }
        }
        lookup
    }

    /// The counters that a pod adds to, apart from those of its volumes.
    pub(crate) fn of_pod(&self, namespace: &str, labels: &Labels, shape: &Shape, terminating: bool) -> CounterIds {
        let counts = |id: &CounterId| match &self.all[id.index()].0 {
            Counted::Matching { selectors, terminating_too } => {
                (*terminating_too || !terminating) && selectors.iter().skip(1).all(|s| s.matches(namespace, labels))
            }
            _ => false,
        };
        let mut adds_to: CounterIds = self.by_selector.matching(namespace, labels).copied().filter(counts).collect();
        adds_to.extend(shape.anti_affinity.iter().filter_map(|term| self.repelling.get(term)).copied());
        let terms = shape.anti_affinity.iter().filter(|_| !self.excluding.is_empty());
        let exclusions: Vec<_> = terms.filter_map(Exclusion::of).collect();
        for (exclusion, values) in &exclusions {
            let Some(counters) = self.excluding.get(exclusion) else { continue };
            adds_to.extend(counters.get(&None).copied());
            // A value is exempt only if all of the pod's terms exempt it.
            let is_exempt =
                |value: &&Text| exclusions.iter().all(|(other, its)| other != exclusion || its.contains(*value));
            let exempt = values.iter().filter(is_exempt);
            adds_to.extend(exempt.filter_map(|value| counters.get(&Some(value.clone()))).copied());
        }
        for port in shape.host_ports.iter().filter(|_| self.any_port) {
            let addresses = [Address::Whichever, Address::Exactly(port.ip)];
            adds_to.extend(addresses.into_iter().filter_map(|address| self.per_node(Counted::port(port, address))));
        }
        adds_to.sort_unstable();
        adds_to.dedup();
        adds_to
    }
}

/// The counts on one node.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct NodeCounts(Vec<(CounterId, u32)>);

impl NodeCounts {
    pub(crate) fn get(&self, counter: CounterId) -> u32 {
        self.0.binary_search_by_key(&counter, |(id, _)| *id).map_or(0, |at| self.0[at].1)
    }

    pub(crate) fn add(&mut self, adds_to: &[CounterId], pods: u32) {
        for &counter in adds_to {
            match self.0.binary_search_by_key(&counter, |(id, _)| *id) {
                Ok(at) => self.0[at].1 += pods,
                Err(at) => self.0.insert(at, (counter, pods)),
            }
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (CounterId, u32)> {
        self.0.iter().copied()
    }
}
