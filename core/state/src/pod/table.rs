//! Every Pod object, with the indexes that spare a snapshot a pass over them.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::sync::Arc;

use joiner_model::{Labels, Owner, Pod, Role, Text, keys};
use rustc_hash::{FxHashMap, FxHashSet};

use super::entry::{ByName, ByUid, Entry, PodSource};
use super::gang_ref::{GangRef, MemberState};
use super::members::Members;
use super::record::{UNMARKED, exemption, record};
use super::resolve::{ContestedVolumes, LocalClaim, Resolver, pod_selectors, selects_on_topology};
use crate::changed::Changed;
use crate::intern::{Interner, Shared};
use crate::pod_spec::ParsedPod;
use crate::record::Second;
use crate::report::Fault;
use crate::{Note, ObjectKey, PodRecord, Remark, wire};

#[derive(Debug, Default)]
pub(crate) struct Pods {
    by_uid: FxHashSet<ByUid>,
    sources: Interner<Arc<PodSource>>,
    /// By namespace.
    by_name: FxHashMap<Text, FxHashSet<ByName>>,
    by_node: FxHashMap<Text, Members<Text>>,
    /// The nodes whose pods have changed, as the planner sees them.
    pub(crate) changed_nodes: Changed<Text>,
    /// Unbound pods that ask for capacity, or would if they were not nominated.
    waiting: BTreeSet<Text>,
    /// The waiting pods whose volumes other pods may want too.
    contested: FxHashMap<Text, ContestedVolumes>,
    in_gangs: BTreeSet<Text>,
    by_request: FxHashMap<ObjectKey, Members<Text>>,
    /// The unfinished ones, oldest first.
    by_owner: FxHashMap<Arc<Owner>, Members<(Second, Text)>>,
    /// The pods that read each object, and the objects that have changed since.
    readers: FxHashMap<ObjectKey, Members<Text>>,
    changed: FxHashSet<ObjectKey>,
    topology_labels: TopologyLabels,
}

/// Kubernetes copies a node's zone and region labels onto its pods at binding. They would make replicas differ, and
/// would be wrong after a move, so they are dropped until some selector tests them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum TopologyLabels {
    #[default]
    Dropped,
    NewlyNeeded,
    Kept,
}

impl Pods {
    fn entry(&self, uid: &str) -> Option<&Entry> {
        self.by_uid.get(uid).map(|it| &it.0)
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.by_uid.iter().map(|it| &it.0)
    }

    pub(crate) fn get(&self, uid: &str) -> Option<&Arc<PodRecord>> {
        self.entry(uid).map(|entry| &entry.record)
    }

    pub(crate) fn parsed(&self, uid: &str) -> Option<&ParsedPod> {
        self.entry(uid).map(|entry| &*entry.source.parsed)
    }

    pub(crate) fn named(&self, namespace: &str, name: &str) -> Option<&Arc<PodRecord>> {
        Some(&self.by_name.get(namespace)?.get(name)?.0)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<PodRecord>> {
        self.entries().map(|entry| &entry.record)
    }

    pub(crate) fn waiting(&self) -> impl Iterator<Item = &Arc<PodRecord>> {
        self.waiting.iter().filter_map(|uid| self.get(uid))
    }

    /// The pods that name a gang, and that run or could be scheduled.
    pub(crate) fn members(&self) -> impl Iterator<Item = (&GangRef, &Arc<Pod>, MemberState)> {
        self.in_gangs.iter().filter_map(|uid| self.entry(uid)).filter_map(|entry| {
            let state = match entry.source.exemption {
                _ if entry.binding().is_some() => MemberState::Bound,
                None if entry.is_unbound() => MemberState::Waiting,
                Some(UNMARKED) if entry.is_unbound() => MemberState::Unmarked,
                _ => return None,
            };
            Some((entry.source.gang.as_deref()?, &entry.record.pod, state))
        })
    }

    pub(crate) fn on(&self, node: &str) -> impl Iterator<Item = &Arc<PodRecord>> + use<'_> {
        self.by_node.get(node).into_iter().flat_map(Members::iter).filter_map(|uid| self.get(uid))
    }

    pub(crate) fn consumers(&self, request: &ObjectKey) -> impl Iterator<Item = &Arc<PodRecord>> + use<'_> {
        self.by_request.get(request).into_iter().flat_map(Members::iter).filter_map(|uid| self.get(uid))
    }

    /// The ephemeral PVCs of a bound pod that need storage local to the node.
    pub(crate) fn local_claims(&self, uid: &str, resolver: Resolver<'_>) -> Vec<LocalClaim> {
        self.entry(uid).map(|it| it.with_subject(|subject| resolver.look_up(subject).local_claims)).unwrap_or_default()
    }

    pub(crate) fn contested(&self) -> impl Iterator<Item = (&Text, &ContestedVolumes)> {
        self.contested.iter()
    }

    /// The bound pods that name a claim, of volumes or of devices.
    pub(crate) fn users(&self, claim: &ObjectKey) -> impl Iterator<Item = (&Text, &Arc<Pod>)> + use<'_> {
        self.readers.get(claim).into_iter().flat_map(Members::iter).filter_map(|uid| self.entry(uid)?.binding())
    }

    pub(crate) fn of(&self, owner: &Owner) -> impl Iterator<Item = &Arc<PodRecord>> + use<'_> {
        self.by_owner.get(owner).into_iter().flat_map(Members::iter).filter_map(|(_, uid)| self.get(uid))
    }

    pub(crate) fn newest_of(&self, daemon_set: &Owner) -> Option<&Arc<PodRecord>> {
        self.get(&self.by_owner.get(daemon_set)?.iter().next_back()?.1)
    }

    /// Adds a pod, or replaces the one with its uid.
    pub(crate) fn insert(
        &mut self,
        key: &ObjectKey,
        object: &wire::Pod,
        resolver: Resolver<'_>,
        shared: &mut Shared,
    ) -> Arc<PodRecord> {
        let parsed = shared.parse(object, &key.namespace, resolver.settings);
        let record = Arc::new(record(key, object, &parsed, shared));
        let [mut own, mut copied] = [object.metadata.labels.clone(), object.metadata.labels.clone()];
        own.retain(|key, _| !matches!(&**key, keys::ZONE | keys::REGION));
        copied.retain(|key, _| !own.contains_key(key));
        let source = Arc::new(PodSource {
            labels: shared.pod_labels(&own),
            topology_labels: shared.labels(&copied),
            read: Box::default(),
            exemption: exemption(object, &parsed, resolver.settings.source),
            gang: GangRef::of(object, &key.namespace).map(Box::new),
            parsed,
        });
        let mut entry = Entry { record, source };
        Arc::make_mut(&mut entry.record).pending = entry.is_waiting() && entry.record.nominated_node().is_none();
        self.put(entry, resolver, shared)
    }

    pub(crate) fn remove(&mut self, uid: &str) -> Option<Arc<PodRecord>> {
        let entry = self.remove_from_indexes(uid)?;
        entry.record.node.iter().for_each(|node| self.changed_nodes.insert(node));
        self.sources.release(entry.source);
        Some(entry.record)
    }

    /// Notes that an object has changed. Its readers are resolved again by [`Self::refresh`].
    pub(crate) fn mark_changed(&mut self, key: &ObjectKey) {
        let keys =
            [key.clone(), ObjectKey::every(key.kind, &key.namespace), ObjectKey::every(key.kind, &Text::default())];
        self.changed.extend(keys.into_iter().filter(|key| self.readers.contains_key(key)));
    }

    /// Keeps zone and region labels from now on, if the shape selects pods by them.
    pub(crate) fn check_selectors(&mut self, shape: &joiner_model::Shape) {
        if pod_selectors(shape).any(selects_on_topology) {
            self.keep_topology_labels();
        }
    }

    pub(crate) fn keep_topology_labels(&mut self) {
        if self.topology_labels == TopologyLabels::Dropped {
            self.topology_labels = TopologyLabels::NewlyNeeded;
        }
    }

    pub(crate) fn refresh(&mut self, resolver: Resolver<'_>, shared: &mut Shared) {
        let changed = std::mem::take(&mut self.changed);
        let stale: FxHashSet<Text> =
            changed.iter().filter_map(|key| self.readers.get(key)).flat_map(Members::iter).cloned().collect();
        self.resolve_again(stale, resolver, shared);
        if self.topology_labels == TopologyLabels::NewlyNeeded {
            self.topology_labels = TopologyLabels::Kept;
            self.resolve_again(self.all().map(|it| it.pod.uid.clone()).collect(), resolver, shared);
        }
    }

    fn resolve_again(&mut self, uids: FxHashSet<Text>, resolver: Resolver<'_>, shared: &mut Shared) {
        for uid in uids {
            if let Some(entry) = self.entry(&uid) {
                self.put(entry.clone(), resolver, shared);
            }
        }
    }

    fn put(&mut self, mut entry: Entry, resolver: Resolver<'_>, shared: &mut Shared) -> Arc<PodRecord> {
        let (shape, found) = entry.with_subject(|subject| resolver.resolve(subject, shared));
        self.check_selectors(&shape);
        let labels = self.visible_labels(&entry, shared);
        entry.source = self.sources.share(PodSource { read: found.read.into(), ..Arc::unwrap_or_clone(entry.source) });
        let record = Arc::make_mut(&mut entry.record);
        let pod = Arc::make_mut(&mut record.pod);
        // Copies have no spare capacity.
        (pod.volumes, pod.single_node_claims) = (found.volumes[..].into(), found.single_node_claims[..].into());
        (pod.shape, pod.labels) = (shape, labels);
        let has_named_claim = pod.shape.devices.iter().flat_map(|need| &need.claims).any(|claim| claim.shared);
        let has_own_volume = !pod.single_node_claims.is_empty() || !found.contested.single_pod.is_empty();
        pod.cannot_surge = pod.opts_out_of_rolling || entry.source.gang.is_some() || has_named_claim || has_own_volume;
        pod.needs_scarce_storage = !found.local_claims.is_empty();
        pod.obstacle = found.obstacle.filter(|_| pod.role == Role::Workload).map(Box::new);

        let old = self.remove_from_indexes(&record.pod.uid);
        if let Some(old) = old.as_ref().filter(|old| old.record.pod == record.pod) {
            record.pod = old.record.pod.clone();
        }
        let record = entry.record.clone();
        let unchanged = old.as_ref().is_some_and(|old| old.binding() == entry.binding());
        if entry.is_waiting() && !found.contested.is_empty() {
            self.contested.insert(record.pod.uid.clone(), found.contested);
        }
        self.add_to_indexes(entry);
        if !unchanged {
            let nodes = old.iter().map(|old| &old.record).chain([&record]).filter_map(|it| it.node.as_ref());
            nodes.for_each(|node| self.changed_nodes.insert(node));
        }
        old.into_iter().for_each(|old| self.sources.release(old.source));
        record
    }

    fn visible_labels(&self, entry: &Entry, shared: &mut Shared) -> Arc<Labels> {
        match self.topology_labels {
            TopologyLabels::Dropped => entry.source.labels.clone(),
            _ => shared.pod_labels(&entry.source.all_labels()),
        }
    }

    fn add_to_indexes(&mut self, entry: Entry) {
        let (pod, uid) = (&entry.record.pod, &entry.record.pod.uid);
        self.by_name.entry(pod.namespace.clone()).or_default().replace(ByName(entry.record.clone()));
        if let Some(node) = &entry.record.node {
            self.by_node.entry(node.clone()).or_default().insert(uid.clone());
        }
        if entry.is_waiting() {
            self.waiting.insert(uid.clone());
        }
        if entry.source.gang.is_some() {
            self.in_gangs.insert(uid.clone());
        }
        if let Some(request) = entry.record.request() {
            self.by_request.entry(request.clone()).or_default().insert(uid.clone());
        }
        if let Some(owner) = entry.owner() {
            self.by_owner.entry(owner.clone()).or_default().insert((entry.record.created, uid.clone()));
        }
        for key in &entry.source.read {
            self.readers.entry(key.clone()).or_default().insert(uid.clone());
        }
        self.by_uid.replace(ByUid(entry));
    }

    fn remove_from_indexes(&mut self, uid: &str) -> Option<Entry> {
        let entry = self.by_uid.take(uid)?.0;
        let (pod, uid) = (&entry.record.pod, entry.record.pod.uid.clone());
        if let Some(names) = self.by_name.get_mut(&pod.namespace) {
            names.remove(&*pod.name);
            if names.is_empty() {
                self.by_name.remove(&pod.namespace);
            }
        }
        self.waiting.remove(&uid);
        self.contested.remove(&uid);
        self.in_gangs.remove(&uid);
        if let Some(node) = &entry.record.node {
            remove_member(&mut self.by_node, node, &uid);
        }
        if let Some(request) = entry.record.request() {
            remove_member(&mut self.by_request, request, &uid);
        }
        if let Some(owner) = entry.owner() {
            remove_member(&mut self.by_owner, owner, &(entry.record.created, uid.clone()));
        }
        for key in &entry.source.read {
            remove_member(&mut self.readers, key, &uid);
            // A standby replica never calls `refresh`, so `changed` would grow without bound.
            if !self.readers.contains_key(key) {
                self.changed.remove(key);
            }
        }
        Some(entry)
    }

    pub(crate) fn notes(&self, resolver: Resolver<'_>, has_node: impl Fn(&str) -> bool) -> Vec<Note> {
        let mut notes = Vec::new();
        for entry in self.entries().filter(|entry| !entry.record.is_finished()) {
            let record = &entry.record;
            let mut remarks = entry.with_subject(|subject| resolver.look_up(subject).remarks);
            remarks.extend(entry.source.exemption.filter(|_| entry.is_unbound()).map(|why| Remark::NotDemand { why }));
            remarks.extend(record.node.clone().filter(|node| !has_node(node)).map(|node| Remark::NodeMissing { node }));
            remarks.extend(record.invalid_do_not_disrupt().map(|value| invalid_protection(value)));
            notes.extend(remarks.into_iter().map(|remark| remark.about(&record.key())));
        }
        notes
    }
}

pub(crate) fn invalid_protection(value: &str) -> Remark {
    let problem = format!("{value:?} protects nothing; write \"true\" or a duration such as 30m");
    Fault::new(&format!("the annotation {}", keys::DO_NOT_DISRUPT), problem).into()
}

/// Removes a member, and its set with it if that was the last.
fn remove_member<K: Hash + Eq, T: Ord>(sets: &mut FxHashMap<K, Members<T>>, key: &K, member: &T) {
    if sets.get_mut(key).is_some_and(|set| set.remove(member) && set.is_empty()) {
        sets.remove(key);
    }
}
