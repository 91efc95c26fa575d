//! The pods bound to a node, with totals and an index, so that the planner need not scan them.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, OnceLock};

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{AffinityTerm, Attachment, Labels, Pod, PodSelector, Resources, Role, Text};

/// A lookup with more hashes than this is slower than a scan.
const MAX_HASHES: usize = 1024;
/// The bits that a hash leaves for a pod's position. A node with more pods than that is scanned.
const POSITION: u32 = 0x1ff;

/// The pods bound to a node. It is built once for each change to them, and snapshots share it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<Arc<Pod>>", into = "Vec<Arc<Pod>>")]
pub struct BoundPods {
    pods: Vec<Arc<Pod>>,
    requested: Resources,
    daemons_requested: Resources,
    /// By driver. A volume that pods share counts once.
    attached: BTreeMap<Text, u32>,
    any_anti_affinity: bool,
    any_successor_differs: bool,
    /// The hash of each fact about each pod, plus the pod's position. Sorted. Most nodes are never asked for it.
    index: OnceLock<Box<[u32]>>,
}

impl PartialEq for BoundPods {
    fn eq(&self, other: &Self) -> bool {
        self.pods == other.pods
    }
}

impl BoundPods {
    pub fn requested(&self) -> &Resources {
        &self.requested
    }

    /// The part of [`Self::requested`] that is daemon pods'.
    pub fn daemons_requested(&self) -> &Resources {
        &self.daemons_requested
    }

    /// How many volumes a CSI driver attaches for them.
    pub fn attached(&self, driver: &str) -> u32 {
        self.attached.get(driver).copied().unwrap_or(0)
    }

    /// Whether any of them has required anti-affinity, and so may keep other pods away.
    pub fn any_anti_affinity(&self) -> bool {
        self.any_anti_affinity
    }

    /// Whether any of them has refused requests or needs scarce storage, so that its successor is planned differently.
    pub fn any_successor_differs(&self) -> bool {
        self.any_successor_differs
    }

    /// Every pod that the lookup asks for, each once, and perhaps others: the caller still tests them.
    pub fn candidates<'a>(&'a self, lookup: &PodLookup) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        let takes_all = lookup.takes_all || lookup.hashes > 2 * self.pods.len() || self.pods.len() > POSITION as usize;
        let mut found = SmallVec::<[u32; 8]>::new();
        for conditions in lookup.wanted.iter().filter(|_| !takes_all) {
            let count = |hashes: &&Hashes| hashes.iter().map(|key| self.entries_for(*key).len()).sum::<usize>();
            let rarest = if conditions.len() == 1 { conditions.first() } else { conditions.iter().min_by_key(count) };
            found.extend(rarest.into_iter().flatten().flat_map(|key| self.entries_for(*key)).map(|it| it & POSITION));
        }
        found.sort_unstable();
        found.dedup();
        let all = if takes_all { &self.pods[..] } else { &[] };
        all.iter().chain(found.into_iter().map(|at| &self.pods[at as usize]))
    }

    fn entries_for(&self, key: FactHash) -> &[u32] {
        let index = self.index.get_or_init(|| self.build_index().into());
        let rest = &index[index.partition_point(|entry| *entry < key)..];
        &rest[..rest.iter().take_while(|entry| *entry & !POSITION == key).count()]
    }

    fn build_index(&self) -> Vec<u32> {
        let entries =
            self.pods.iter().zip(0..).flat_map(|(pod, at)| hashes_of(pod).map(move |key| key | (at & POSITION)));
        let mut index = Vec::from_iter(entries);
        index.sort_unstable();
        index
    }

    /// In order, each once.
    fn facts(&self) -> Vec<FactHash> {
        let mut facts = self.index.get().map_or_else(|| self.build_index(), |index| index.to_vec());
        facts.iter_mut().for_each(|entry| *entry &= !POSITION);
        facts.dedup();
        facts
    }
}

/// Which nodes have a pod with each fact. The caller numbers the nodes.
#[derive(Clone, Default)]
pub struct NodesByFact(FxHashMap<FactHash, SmallVec<[u32; 4]>>);

impl NodesByFact {
    /// A node that comes has no `old` pods, and one that goes no `new` ones.
    pub fn replace(&mut self, node: u32, old: &BoundPods, new: &BoundPods) {
        let (old, new) = (old.facts(), new.facts());
        for fact in old.iter().filter(|fact| new.binary_search(fact).is_err()) {
            let nodes = self.0.entry(*fact).or_default();
            nodes.retain(|other| *other != node);
            if nodes.is_empty() {
                self.0.remove(fact);
            }
        }
        new.iter()
            .filter(|fact| old.binary_search(fact).is_err())
            .for_each(|it| self.0.entry(*it).or_default().push(node));
    }

    /// Every node with a pod that the lookup asks for, and perhaps others or repeats. `None` is all nodes.
    pub fn candidates<'a>(&'a self, lookup: &'a PodLookup) -> Option<impl Iterator<Item = u32>> {
        let nodes = |hashes: &'a Hashes| hashes.iter().filter_map(|key| self.0.get(key));
        let count = move |hashes: &&'a Hashes| nodes(hashes).map(SmallVec::len).sum::<usize>();
        let rarest = lookup.wanted.iter().filter_map(move |conditions| conditions.iter().min_by_key(count));
        (!lookup.takes_all).then(|| rarest.flat_map(nodes).flatten().copied())
    }
}

impl std::ops::Deref for BoundPods {
    type Target = [Arc<Pod>];

    fn deref(&self) -> &[Arc<Pod>] {
        &self.pods
    }
}

impl From<Vec<Arc<Pod>>> for BoundPods {
    fn from(pods: Vec<Arc<Pod>>) -> Self {
        let mut totals = Self::default();
        for pod in &pods {
            totals.requested.add(&pod.shape.requests);
            if pod.role == Role::Daemon {
                totals.daemons_requested.add(&pod.shape.requests);
            }
            totals.any_anti_affinity |= !pod.shape.anti_affinity.is_empty();
            totals.any_successor_differs |= pod.refused_requests.is_some() || pod.needs_scarce_storage;
        }
        for volume in BTreeSet::from_iter(pods.iter().flat_map(|pod| &pod.volumes)) {
            *totals.attached.entry(volume.driver.clone()).or_default() += 1;
        }
        Self { pods, ..totals }
    }
}

impl From<BoundPods> for Vec<Arc<Pod>> {
    fn from(bound: BoundPods) -> Self {
        bound.pods
    }
}

/// The hash of a [`PodFact`]. A collision only yields extra pods to test.
type FactHash = u32;
type Hashes = SmallVec<[FactHash; 2]>;

/// Something about a pod by which it can be looked up.
#[derive(Hash)]
pub enum PodFact<'a> {
    Namespace(&'a str),
    Label(&'a str, &'a str),
    Port(u16),
    Volume(&'a Attachment),
    SingleNodeClaim(&'a str),
    /// The name of its controller.
    Owner(&'a str),
    /// Its anti-affinity selects only pods of this namespace that have this label. `None` stands for any.
    Repels(Option<&'a str>, Option<(&'a str, &'a str)>),
}

impl PodFact<'_> {
    fn hashed(self) -> FactHash {
        FxBuildHasher.hash_one(self) as FactHash & !POSITION
    }
}

fn hashes_of(pod: &Pod) -> impl Iterator<Item = FactHash> {
    let facts = (pod.labels.iter().map(|(key, value)| PodFact::Label(key, value)))
        .chain([PodFact::Namespace(&pod.namespace)])
        .chain(pod.shape.host_ports.iter().map(|port| PodFact::Port(port.port)))
        .chain(pod.volumes.iter().map(PodFact::Volume))
        .chain(pod.single_node_claims.iter().map(|claim| PodFact::SingleNodeClaim(claim)))
        .chain(pod.owner.iter().map(|owner| PodFact::Owner(&owner.name)));
    facts.map(PodFact::hashed).chain(pod.shape.anti_affinity.iter().flat_map(hashes_of_term))
}

fn hashes_of_term(term: &AffinityTerm) -> Hashes {
    let namespace = term.pods.namespaces.as_ref().filter(|all| all.len() == 1).and_then(|all| all.first());
    let repels = |label| PodFact::Repels(namespace.map(|name| &**name), label).hashed();
    // Of the usual labels, `name`, `release` and `pod-template-hash` sort last, and select the fewest pods.
    match term.pods.required_labels().last() {
        Some((key, values)) => values.iter().map(|value| repels(Some((&**key, &**value)))).collect(),
        None => Hashes::from_elem(repels(None), 1),
    }
}

/// Which pods to find among [`BoundPods`]. Each method adds to them.
#[derive(Debug, Default)]
pub struct PodLookup {
    /// A pod is wanted if, for one of these, it has a hash from every list.
    wanted: Vec<Vec<Hashes>>,
    hashes: usize,
    takes_all: bool,
}

impl PodLookup {
    pub fn selected_by(&mut self, selector: &PodSelector) {
        let namespaces =
            selector.namespaces.iter().map(|all| all.iter().map(|it| PodFact::Namespace(it).hashed()).collect());
        let labels = selector
            .required_labels()
            .map(|(key, values)| values.iter().map(|value| PodFact::Label(key, value).hashed()).collect());
        self.add(namespaces.chain(labels));
    }

    /// Those whose required anti-affinity selects a pod with this namespace and these labels.
    pub fn repelling(&mut self, namespace: &str, labels: &Labels) {
        let hashes = || {
            let labels = labels.iter().map(|(key, value)| Some((&**key, &**value))).chain([None]);
            labels
                .flat_map(|label| [Some(namespace), None].map(|within| PodFact::Repels(within, label).hashed()))
                .collect()
        };
        self.add(std::iter::once_with(hashes));
    }

    /// Those that have this required anti-affinity term, provided that it can select any pod.
    pub fn with_anti_affinity(&mut self, term: &AffinityTerm) {
        self.add([hashes_of_term(term)]);
    }

    pub fn with(&mut self, fact: PodFact<'_>) {
        self.add([Hashes::from_elem(fact.hashed(), 1)]);
    }

    fn add(&mut self, conditions: impl IntoIterator<Item = Hashes>) {
        if !self.takes_all {
            let conditions = Vec::from_iter(conditions);
            self.hashes += conditions.iter().map(|hashes| hashes.len().max(1)).sum::<usize>();
            self.takes_all = conditions.is_empty() || self.hashes > MAX_HASHES;
            self.wanted.push(conditions);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Requirement, Shape, labels};

    /// Of every combination of a scope and up to two requirements.
    fn selectors() -> Vec<PodSelector> {
        let scopes = [None, Some(&[][..]), Some(&["a"]), Some(&["a", "b"])];
        let requirements = [
            None,
            Some(Requirement::one_of(["1"])),
            Some(Requirement::one_of(["1", "2"])),
            Some(Requirement::none_of(["1"])),
            Some(Requirement::exists()),
            Some(Requirement::absent()),
        ];
        let pairs = requirements.iter().flat_map(|app| requirements.iter().map(move |tier| [app, tier]));
        let with_scopes = |pair: [&Option<Requirement>; 2]| {
            scopes.map(|scope| PodSelector {
                namespaces: scope.map(|names| names.iter().map(|name| Text::from(*name)).collect()),
                labels: ["app", "tier"]
                    .into_iter()
                    .zip(pair)
                    .filter_map(|(key, it)| Some((key, it.clone()?)))
                    .collect(),
            })
        };
        pairs.flat_map(with_scopes).collect()
    }

    fn pods() -> Vec<Arc<Pod>> {
        let pod = |number: usize| {
            let digits = [("app", number / 3 % 4), ("tier", number / 12)].into_iter().filter(|(_, digit)| *digit > 0);
            let labels = Arc::new(labels(digits.map(|(key, digit)| (key, ["0", "1", "2", "3"][digit]))));
            Arc::new(Pod { namespace: ["a", "b", "c"][number % 3].into(), labels, ..Pod::default() })
        };
        (0..48).map(pod).collect()
    }

    fn found(bound: &BoundPods, ask: impl FnOnce(&mut PodLookup)) -> Vec<Arc<Pod>> {
        let mut lookup = PodLookup::default();
        ask(&mut lookup);
        bound.candidates(&lookup).cloned().collect()
    }

    #[test]
    fn every_selected_pod_is_a_candidate_once() {
        let bound = BoundPods::from(pods());
        for selector in selectors() {
            let count =
                |pods: &[Arc<Pod>]| pods.iter().filter(|it| selector.matches(&it.namespace, &it.labels)).count();
            let twice = |lookup: &mut PodLookup| (0..2).for_each(|_| lookup.selected_by(&selector));
            assert_eq!(count(&found(&bound, twice)), count(&bound), "{selector:?}");
        }
    }

    #[test]
    fn every_pod_that_repels_another_is_a_candidate() {
        let terms = Vec::from_iter(selectors().into_iter().map(|pods| AffinityTerm { key: "zone".into(), pods }));
        let holder = |term: &AffinityTerm| {
            let shape = Arc::new(Shape { anti_affinity: [term.clone()].into(), ..Shape::default() });
            Arc::new(Pod { shape, ..Pod::default() })
        };
        let bound = BoundPods::from(Vec::from_iter(terms.iter().map(holder)));
        for pod in pods() {
            let repelling = found(&bound, |lookup| lookup.repelling(&pod.namespace, &pod.labels));
            // Some terms are for namespace `a` alone, so elsewhere the index must rule something out.
            assert!(&*pod.namespace == "a" || repelling.len() < bound.len(), "{pod:?}");
            for term in terms.iter().filter(|term| term.pods.matches(&pod.namespace, &pod.labels)) {
                assert!(repelling.contains(&holder(term)), "{term:?}");
                assert!(found(&bound, |lookup| lookup.with_anti_affinity(term)).contains(&holder(term)));
            }
        }
    }

    #[test]
    fn the_rarest_label_decides_how_many_pods_are_looked_at() {
        let pod = |number: u32| {
            let labels = Arc::new(labels([("managed-by", "helm"), ("name", &*number.to_string())]));
            Arc::new(Pod { labels, ..Pod::default() })
        };
        let bound = BoundPods::from(Vec::from_iter((0..100).map(pod)));
        let selector = PodSelector::in_namespace("", crate::Requirements::from_labels(&pod(7).labels));
        assert_eq!(found(&bound, |lookup| lookup.selected_by(&selector)), [pod(7)]);
        assert_eq!(found(&bound, |_| {}), []);
    }
}
