//! Applies watch events to the index, and reports what changed.

use std::collections::VecDeque;
use std::sync::Arc;

use joiner_crds::{NodeClaim, NodePool};
use joiner_model::Text;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Resource;
use kube::runtime::watcher::Event;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Index;
use crate::catalog::OverlayEntry;
use crate::node_pair::ClaimEntry;
use crate::object::Content;
use crate::pod::Resolver;
use crate::pool::PoolEntry;
use crate::store::compact;
use crate::wire::{self, Body};
use crate::workload::BufferEntry;
use crate::{
    Change, CommitmentRecord, DecodeError, Kind, NodeRecord, Object, ObjectKey, QuotaRecord, RawObject, Source,
    Transition,
};

/// An object's uid and resource version. Either may be missing.
#[derive(Clone, Copy, PartialEq)]
struct Version<'a> {
    uid: &'a str,
    resource: Option<u64>,
}

impl<'a> From<&'a ObjectMeta> for Version<'a> {
    fn from(metadata: &'a ObjectMeta) -> Self {
        let text = |field: &'a Option<String>| field.as_deref().unwrap_or_default();
        Self::new(text(&metadata.uid), text(&metadata.resource_version))
    }
}

impl<'a> Version<'a> {
    fn new(uid: &'a str, resource: &str) -> Self {
        Self { uid, resource: resource.parse().ok() }
    }

    /// Versions that are not numbers have no order.
    fn is_older_than(self, other: Self) -> bool {
        self.resource.zip(other.resource).is_some_and(|(own, other)| own < other)
    }
}

/// The uids of recently deleted objects, so that a late response to a write cannot bring one back.
#[derive(Debug, Default)]
pub(super) struct Tombstones {
    uids: FxHashSet<Text>,
    oldest_first: VecDeque<Text>,
}

impl Tombstones {
    const SIZE: usize = 8192;

    fn insert(&mut self, uid: Text) {
        if self.oldest_first.len() == Self::SIZE
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.uids.remove(&oldest);
        }
        self.uids.insert(uid.clone());
        self.oldest_first.push_back(uid);
    }
}

/// An object that was in the index when a relist began, and that the list has not shown yet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unseen {
    /// The listed version wins even if it is older, as it is after etcd was restored from a backup.
    Untouched,
    /// A response to a write or a read has updated it since, and may be newer than the list.
    Updated,
}

impl Index {
    /// Adds or replaces an object. A stale or recently deleted Pod, Node, NodeClaim, NodePool or ProvisioningRequest is
    /// ignored, so the response to a write may be applied without waiting for the watch.
    pub fn apply(&mut self, object: Object) -> Vec<Change> {
        self.upsert(object, false)
    }

    fn upsert(&mut self, object: Object, even_if_stale: bool) -> Vec<Change> {
        let key = object.key();
        let mut changes = Vec::new();
        if let Some(version) = version_of(&object) {
            let held = self.held_version(&key);
            let stale =
                self.tombstones.uids.contains(version.uid) || held.is_some_and(|held| version.is_older_than(held));
            if stale && !even_if_stale && self.settings.source == Source::Watch {
                return changes;
            }
            let is_another = held.is_none_or(|held| held.uid != version.uid && !version.uid.is_empty());
            if is_another {
                if held.is_some() {
                    changes.extend(self.remove(&key));
                }
                // It may have been created after a running relist began, so the end of that list must not drop it.
                self.mark_seen(&key);
            } else if let Some(unseen) = self.unseen.get_mut(&key.kind).and_then(|all| all.get_mut(&key)) {
                *unseen = Unseen::Updated;
            }
        }
        self.shared.tick();
        changes.extend(match object {
            Object::NodePool(pool) => self.put_pool(key, *pool),
            Object::NodeClaim(claim) => self.put_claim(&key, *claim),
            Object::NodeOverlay(overlay) => {
                self.overlays.insert(key.name.clone(), OverlayEntry::new(*overlay, &self.settings));
                self.note_change(key)
            }
            Object::Commitment(commitment) => {
                self.commitments
                    .insert(key.name.clone(), CommitmentRecord::new(&key.name, *commitment, &self.settings));
                self.note_change(key)
            }
            Object::NodeRemoval(mut removal) => {
                // Only the command line reads their pods.
                if self.settings.source == Source::Watch {
                    (removal.metadata.managed_fields, removal.spec.pods) = (None, Vec::new());
                }
                self.removals.insert(key.name.clone(), removal.into());
                self.note_change(key)
            }
            Object::CapacityQuota(quota) => {
                self.quotas.insert(key.name.clone(), QuotaRecord::new(&key.name, *quota));
                self.note_change(key)
            }
            Object::CapacityBuffer(buffer) => {
                self.buffers.insert(key.clone(), BufferEntry::new(*buffer));
                self.note_change(key)
            }
            Object::ProvisioningRequest(mut request) => {
                request.metadata.managed_fields = None;
                self.requests.objects.insert(key.clone(), request.into());
                self.note_change(key)
            }
            Object::BuiltIn(object) => match object.content {
                Content::Pod(pod) if self.settings.source.has_manifests() && pod.metadata.uid.is_empty() => {
                    self.unadmitted.insert(key, pod);
                    None
                }
                // A pod that was copied in an editor still has the uid of its original.
                Content::Pod(mut pod) if self.pod(&pod.metadata.uid).is_some_and(|other| other.key() != key) => {
                    pod.metadata.uid = Text::new();
                    self.put_pod(&key, &pod)
                }
                Content::Pod(pod) => self.put_pod(&key, &pod),
                Content::Node(node) => self.put_node(&key, *node),
                Content::Other(body) => self.put_other(key, body),
            },
        });
        changes
    }

    pub fn delete(&mut self, key: &ObjectKey) -> Vec<Change> {
        if let Some(held) = self.held_version(key).filter(|held| !held.uid.is_empty() && held.resource.is_some()) {
            self.tombstones.insert(held.uid.into());
        }
        self.remove(key).into_iter().collect()
    }

    fn begin_relist(&mut self, kind: Kind) {
        let global = |name| ObjectKey::global(kind, name);
        let held = match kind {
            Kind::Pod => untouched(self.pods.all().map(|record| record.key())),
            Kind::Node => untouched(self.pairs.nodes.keys().map(global)),
            Kind::NodeClaim => untouched(self.pairs.claims.keys().map(global)),
            Kind::NodePool => untouched(self.pools.keys().map(global).chain(self.foreign.keys().cloned())),
            Kind::NodeOverlay => untouched(self.overlays.keys().map(global)),
            Kind::Commitment => untouched(self.commitments.keys().map(global)),
            Kind::NodeRemoval => untouched(self.removals.keys().map(global)),
            Kind::CapacityQuota => untouched(self.quotas.keys().map(global)),
            Kind::CapacityBuffer => untouched(self.buffers.keys().cloned()),
            Kind::ProvisioningRequest => untouched(self.requests.objects.keys().cloned()),
            _ => untouched(self.store.keys(kind).cloned()),
        };
        self.unseen.insert(kind, held);
    }

    /// Drops the objects of `kind` that the list has not shown.
    fn end_relist(&mut self, kind: Kind) -> Vec<Change> {
        let mut gone = Vec::from_iter(self.unseen.remove(&kind).unwrap_or_default().into_keys());
        gone.sort();
        gone.iter().filter_map(|key| self.remove(key)).collect()
    }

    /// Applies one watch event. After an error, the object's last good state is kept.
    pub fn observe(&mut self, kind: Kind, event: Event<RawObject>) -> Result<Vec<Change>, DecodeError> {
        match event {
            Event::Init => self.begin_relist(kind),
            Event::InitDone => return Ok(self.end_relist(kind)),
            Event::InitApply(raw) => {
                let is_trusted = self.mark_seen(&raw.key(kind)) == Some(Unseen::Untouched);
                return Ok(self.upsert(raw.decode(kind)?, is_trusted));
            }
            Event::Apply(raw) if self.has_seen_in_response(kind, &raw) => {}
            Event::Apply(raw) => return Ok(self.apply(raw.decode(kind)?)),
            Event::Delete(raw) => {
                let (key, deleted) = (raw.key(kind), Version::from(raw.meta()));
                // The response to a write may already have brought a newer object of that name.
                if !self.held_version(&key).is_some_and(|held| held.uid != deleted.uid && deleted.is_older_than(held)) {
                    return Ok(self.delete(&key));
                }
            }
        }
        Ok(Vec::new())
    }

    /// Most changes to claims and nodes are our own, and the response to the write has brought them already.
    fn has_seen_in_response(&self, kind: Kind, raw: &RawObject) -> bool {
        let version = Version::from(raw.meta());
        matches!(kind, Kind::NodeClaim | Kind::Node)
            && version.resource.is_some()
            && self.held_version(&raw.key(kind)) == Some(version)
    }

    fn mark_seen(&mut self, key: &ObjectKey) -> Option<Unseen> {
        self.unseen.get_mut(&key.kind)?.remove(key)
    }

    fn held_version(&self, key: &ObjectKey) -> Option<Version<'_>> {
        match key.kind {
            Kind::Pod => self
                .pod_named(&key.namespace, &key.name)
                .map(|it| Version { uid: &it.pod.uid, resource: it.resource_version.map(Into::into) }),
            Kind::Node => self.node(&key.name).map(|it| Version::new(&it.uid, &it.resource_version)),
            Kind::NodeClaim => self.claim(&key.name).map(|claim| claim.meta().into()),
            Kind::NodePool => self.pool(&key.name).map(|pool| pool.meta().into()),
            Kind::ProvisioningRequest => self.requests.objects.get(key).map(|request| request.meta().into()),
            _ => None,
        }
    }

    fn note_change(&mut self, key: ObjectKey) -> Option<Change> {
        self.changed.insert(key.kind);
        Some(Change::Other(key))
    }

    pub(super) fn put_pod(&mut self, key: &ObjectKey, pod: &wire::Pod) -> Option<Change> {
        self.changed.insert(Kind::Pod);
        let old = self.pods.named(&key.namespace, &key.name).cloned();
        let resolver = Resolver { settings: &self.settings, store: &self.store };
        let new = self.pods.insert(key, pod, resolver, &mut self.shared);
        Some(Change::Pod(Transition { old, new: Some(new) }))
    }

    fn put_node(&mut self, key: &ObjectKey, node: wire::Node) -> Option<Change> {
        self.changed.insert(Kind::Node);
        let new = Some(Arc::new(NodeRecord::new(&key.name, node, &mut self.shared)));
        let change = Transition { old: self.pairs.set_node(&key.name, new.clone()), new };
        self.observed.note_node(&change);
        Some(Change::Node(change))
    }

    fn put_claim(&mut self, key: &ObjectKey, mut claim: NodeClaim) -> Option<Change> {
        if !self.settings.manages(&claim.spec.node_class_ref) {
            return self.remove(key);
        }
        self.changed.insert(Kind::NodeClaim);
        claim.metadata.name.get_or_insert_with(|| key.name.to_string());
        let entry = ClaimEntry::new(key.name.clone(), claim, &mut self.shared);
        let new = Some(entry.object.clone());
        let change = Transition { old: self.pairs.set_claim(&key.name, Some(entry)), new };
        self.observed.note_claim(&change);
        Some(Change::Claim(change))
    }

    fn put_pool(&mut self, key: ObjectKey, pool: NodePool) -> Option<Change> {
        let class = &pool.spec.template.spec.node_class_ref;
        if !self.settings.manages(class) {
            let change = self.remove(&key);
            self.foreign.insert(key, class.clone());
            return change;
        }
        self.foreign.remove(&key);
        let entry = PoolEntry::new(&key.name, pool, &self.settings);
        if self.pools.get(&key.name).is_none_or(|old| !old.has_template_of(&entry)) {
            self.changed.insert(Kind::NodePool);
            self.observed.forget_features(&key.name);
        }
        let new = Some(entry.object.clone());
        Some(Change::Pool(Transition { old: self.pools.insert(key.name, entry).map(|old| old.object), new }))
    }

    fn put_other(&mut self, mut key: ObjectKey, mut body: Body) -> Option<Change> {
        compact(&mut key, &mut body, &mut self.shared);
        // Pods read only a workload's selector, and its status changes all the time.
        let same_to_pods = match (&body, self.store.get::<wire::Workload>(&key)) {
            (Body::Workload(new), Some(old)) => new.spec.selector == old.spec.selector,
            _ => false,
        };
        if !self.store.insert(key.clone(), body, &self.settings) {
            return None;
        }
        if !same_to_pods {
            self.pods.mark_changed(&key);
        }
        self.note_change(key)
    }

    pub(super) fn remove(&mut self, key: &ObjectKey) -> Option<Change> {
        self.shared.tick();
        let change = match key.kind {
            Kind::Pod => {
                self.unadmitted.remove(key);
                let uid = self.pods.named(&key.namespace, &key.name)?.pod.uid.clone();
                Change::Pod(gone(self.pods.remove(&uid)?))
            }
            Kind::Node => Change::Node(gone(self.pairs.set_node(&key.name, None)?)),
            Kind::NodeClaim => Change::Claim(gone(self.pairs.set_claim(&key.name, None)?)),
            Kind::NodePool => {
                self.foreign.remove(key);
                Change::Pool(gone(self.pools.remove(&key.name)?.object))
            }
            Kind::NodeOverlay => self.overlays.remove(&key.name).map(|_| Change::Other(key.clone()))?,
            Kind::Commitment => self.commitments.remove(&key.name).map(|_| Change::Other(key.clone()))?,
            Kind::NodeRemoval => self.removals.remove(&key.name).map(|_| Change::Other(key.clone()))?,
            Kind::CapacityQuota => self.quotas.remove(&key.name).map(|_| Change::Other(key.clone()))?,
            Kind::ProvisioningRequest => self.requests.objects.remove(key).map(|_| Change::Other(key.clone()))?,
            Kind::CapacityBuffer => self.buffers.remove(key).map(|_| Change::Other(key.clone()))?,
            _ => {
                self.pods.mark_changed(key);
                self.store.remove(key).then(|| Change::Other(key.clone()))?
            }
        };
        self.changed.insert(key.kind);
        self.observed.is_outdated |= matches!(key.kind, Kind::Node | Kind::NodeClaim);
        Some(change)
    }
}

fn untouched(keys: impl Iterator<Item = ObjectKey>) -> FxHashMap<ObjectKey, Unseen> {
    keys.map(|key| (key, Unseen::Untouched)).collect()
}

fn gone<T>(old: Arc<T>) -> Transition<T> {
    Transition { old: Some(old), new: None }
}

fn version_of(object: &Object) -> Option<Version<'_>> {
    let metadata = match object {
        Object::NodePool(pool) => return Some(pool.meta().into()),
        Object::NodeClaim(claim) => return Some(claim.meta().into()),
        Object::ProvisioningRequest(request) => return Some(request.meta().into()),
        Object::NodeOverlay(_) | Object::Commitment(_) | Object::CapacityBuffer(_) => return None,
        Object::NodeRemoval(_) | Object::CapacityQuota(_) => return None,
        Object::BuiltIn(object) => match &object.content {
            Content::Pod(pod) => &pod.metadata,
            Content::Node(node) => &node.metadata,
            Content::Other(_) => return None,
        },
    };
    Some(Version::new(&metadata.uid, &metadata.resource_version))
}
