//! What is counted per node or per domain, and which pods count.

use std::collections::BTreeSet;
use std::net::IpAddr;

use joiner_model::{AffinityTerm, Attachment, HostPort, Labels, Lookup, PodFact, PodSelector, Shape, Text};
use smallvec::SmallVec;

use super::exclusion::Exclusion;
use super::views::ViewSpec;
use crate::ids::{CounterId, FxIndexMap, FxIndexSet, ViewId};
use crate::matching::SelectorIndex;

/// The counters that a pod adds one to, in order.
pub(crate) type Marks = SmallVec<[CounterId; 4]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    /// Pods that all the selectors match.
    Matching { selectors: BTreeSet<PodSelector>, terminating_too: bool },
    /// Pods that have this required anti-affinity term.
    Repelling(AffinityTerm),
    /// Pods that have a required term of this exclusion; with a value, only those whose term spares it.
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

impl Subject {
    pub(crate) fn port(port: &HostPort, address: Address) -> Self {
        Self::Port { port: port.port, protocol: port.protocol.clone(), address }
    }
}

#[derive(Default)]
pub(crate) struct Counters {
    /// With the view that it is counted in; `None` counts per node.
    all: FxIndexSet<(Subject, Option<ViewId>)>,
    views: FxIndexSet<ViewSpec>,
    by_selector: SelectorIndex<CounterId>,
    repelling: FxIndexMap<AffinityTerm, CounterId>,
    excluding: FxIndexMap<Exclusion, FxIndexMap<Option<Text>, CounterId>>,
    by_claim: FxIndexMap<Text, Marks>,
    any_port: bool,
}

impl Counters {
    pub(crate) fn intern(&mut self, subject: Subject, view: Option<ViewSpec>) -> CounterId {
        let view = view.map(|spec| ViewId::at(self.views.insert_full(spec).0));
        let (index, is_new) = self.all.insert_full((subject, view));
        let id = CounterId::at(index);
        match &self.all[index].0 {
            Subject::Matching { selectors, .. } if is_new => {
                selectors.first().into_iter().for_each(|first| self.by_selector.insert(first.clone(), id));
            }
            Subject::Repelling(term) if is_new => drop(self.repelling.insert(term.clone(), id)),
            Subject::Excluding(exclusion, spared) if is_new => {
                self.excluding.entry(exclusion.clone()).or_default().insert(spared.clone(), id);
            }
            Subject::SingleNodeClaims(claims) if is_new => {
                claims.iter().for_each(|claim| self.by_claim.entry(claim.clone()).or_default().push(id));
            }
            Subject::Port { .. } => self.any_port = true,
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

    pub(crate) fn per_node(&self, subject: Subject) -> Option<CounterId> {
        self.all.get_index_of(&(subject, None)).map(CounterId::at)
    }

    /// The counters that the user of a ReadWriteOnce claim adds to.
    pub(crate) fn of_claim(&self, claim: &Text) -> &[CounterId] {
        self.by_claim.get(claim).map_or(&[], |counters| counters)
    }

    pub(crate) fn counts_claims(&self, counter: CounterId) -> bool {
        matches!(self.all[counter.index()].0, Subject::SingleNodeClaims(_))
    }

    /// Finds the pods on a node that add to any counter.
    pub(crate) fn lookup(&self) -> Lookup {
        let mut lookup = Lookup::default();
        for (subject, _) in &self.all {
            match subject {
                Subject::Matching { selectors, .. } => selectors.iter().take(1).for_each(|it| lookup.selected_by(it)),
                Subject::Repelling(term) => lookup.with_anti_affinity(term),
                Subject::Excluding(exclusion, None) => lookup.with_anti_affinity(&exclusion.term),
                Subject::Excluding(_, Some(_)) => {}
                Subject::SingleNodeClaims(claims) => {
                    claims.iter().for_each(|it| lookup.with(PodFact::SingleNodeClaim(it)))
                }
                Subject::Port { port, .. } => lookup.with(PodFact::Port(*port)),
                Subject::Volume(volume) => lookup.with(PodFact::Volume(volume)),
            }
        }
        lookup
    }

    /// The counters that a pod adds to, apart from those of its volumes.
    pub(crate) fn marks(&self, namespace: &str, labels: &Labels, shape: &Shape, terminating: bool) -> Marks {
        let counts = |id: &CounterId| match &self.all[id.index()].0 {
            Subject::Matching { selectors, terminating_too } => {
                (*terminating_too || !terminating) && selectors.iter().skip(1).all(|s| s.matches(namespace, labels))
            }
            _ => false,
        };
        let mut marks: Marks = self.by_selector.matching(namespace, labels).copied().filter(counts).collect();
        marks.extend(shape.anti_affinity.iter().filter_map(|term| self.repelling.get(term)).copied());
        let terms = shape.anti_affinity.iter().filter(|_| !self.excluding.is_empty());
        let exclusions: Vec<_> = terms.filter_map(Exclusion::of).collect();
        for (exclusion, values) in &exclusions {
            let Some(counters) = self.excluding.get(exclusion) else { continue };
            marks.extend(counters.get(&None).copied());
            // A value is spared only if all of the pod's terms spare it.
            let is_spared =
                |value: &&Text| exclusions.iter().all(|(other, its)| other != exclusion || its.contains(*value));
            let spared = values.iter().filter(is_spared);
            marks.extend(spared.filter_map(|value| counters.get(&Some(value.clone()))).copied());
        }
        for port in shape.host_ports.iter().filter(|_| self.any_port) {
            let addresses = [Address::Whichever, Address::Exactly(port.ip)];
            marks.extend(addresses.into_iter().filter_map(|address| self.per_node(Subject::port(port, address))));
        }
        marks.sort_unstable();
        marks.dedup();
        marks
    }
}

/// The counts on one node.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tallies(Vec<(CounterId, u32)>);

impl Tallies {
    pub(crate) fn get(&self, counter: CounterId) -> u32 {
        self.0.binary_search_by_key(&counter, |(id, _)| *id).map_or(0, |at| self.0[at].1)
    }

    pub(crate) fn add(&mut self, marks: &[CounterId], pods: u32) {
        for &counter in marks {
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
