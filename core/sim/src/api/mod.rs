//! The state of the API server: objects, their resource versions, and the history that watches resume from.

mod admission;
mod deletion;
pub(crate) mod json;

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;

pub use admission::MOST_REPLICAS;
pub(crate) use deletion::DeleteOptions;
use fastrand::Rng;
use joiner_model::{SignedDuration, Text, Timestamp};
use joiner_state::Kind;
use kube::core::ApiResource;
use serde_json::{Value, json};

use self::json::{Fields, time};

/// A watch that is behind by more writes of its resource, or by more time, has to list again.
const HISTORY: usize = 2000;
const HISTORY_AGE: SignedDuration = SignedDuration::from_mins(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Resource {
    Indexed(Kind),
    NodeClass,
    Lease,
    Event,
    VolumeAttachment,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub resource: Resource,
    /// Empty for a cluster-scoped object.
    pub namespace: Text,
    pub name: Text,
}

impl Key {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        let namespace = if kind.is_namespaced() { namespace } else { "" };
        Self { resource: Resource::Indexed(kind), namespace: namespace.into(), name: name.into() }
    }

    pub fn kind(&self) -> Option<Kind> {
        if let Resource::Indexed(kind) = self.resource { Some(kind) } else { None }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.kind().map_or_else(|| format!("{:?}", self.resource), |kind| kind.name().into());
        write!(f, "{kind} {}{}{}", self.namespace, if self.namespace.is_empty() { "" } else { "/" }, self.name)
    }
}

/// An HTTP status, and why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: u16,
    /// As in a `Status`, such as `NotFound`.
    pub reason: &'static str,
    pub message: String,
}

impl Refusal {
    pub(crate) fn new(code: u16, message: impl ToString) -> Self {
        let reason = match code {
            404 => "NotFound",
            409 => "Conflict",
            410 => "Expired",
            422 => "Invalid",
            429 => "TooManyRequests",
            _ => "",
        };
        Self { code, reason, message: message.to_string() }
    }
}

pub(crate) type Answer = Result<Arc<Value>, Refusal>;

/// One change to the store.
#[derive(Clone, Debug)]
pub struct Write {
    pub key: Key,
    pub version: u64,
    at: Timestamp,
    pub old: Option<Arc<Value>>,
    /// The object's last state, if it has been removed.
    pub object: Arc<Value>,
    pub is_removal: bool,
    /// The number of the replica that made it.
    pub by: Option<usize>,
}

#[derive(Default)]
struct History {
    writes: VecDeque<Write>,
    /// Writes up to this version have been dropped.
    compacted: u64,
}

pub struct Store {
    resources: Vec<(Resource, ApiResource)>,
    objects: BTreeMap<Key, Arc<Value>>,
    version: u64,
    history: BTreeMap<Resource, History>,
    pub(crate) now: Timestamp,
    pub(crate) rng: Rng,
    /// Who is writing.
    pub(crate) writer: Option<usize>,
    /// The writes that the world has yet to pass on.
    pub(crate) unsent: VecDeque<Write>,
}

impl Store {
    pub(crate) fn new(class: ApiResource, now: Timestamp, rng: Rng) -> Self {
        let other = |group, kind| ApiResource::from_gvk(&kube::core::GroupVersionKind::gvk(group, "v1", kind));
        let mut resources: Vec<_> =
            Kind::ALL.iter().map(|&kind| (Resource::Indexed(kind), kind.api_resource())).collect();
        resources.extend([
            (Resource::NodeClass, class),
            (Resource::Lease, other("coordination.k8s.io", "Lease")),
            (Resource::Event, other("", "Event")),
            (Resource::VolumeAttachment, other("storage.k8s.io", "VolumeAttachment")),
        ]);
        let (objects, history, unsent) = Default::default();
        Self { resources, objects, version: 1, history, now, rng, writer: None, unsent }
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub(crate) fn version(&self) -> u64 {
        self.version
    }

    pub(crate) fn resource(&self, is_it: impl Fn(&ApiResource) -> bool) -> Option<Resource> {
        self.resources.iter().find(|(_, api)| is_it(api)).map(|(resource, _)| *resource)
    }

    /// Adds to a request's body the type and the namespace that its path gives.
    pub(crate) fn typed(&self, key: &Key, mut object: Value) -> Value {
        for (_, api) in self.resources.iter().filter(|(resource, _)| *resource == key.resource) {
            json_patch::merge(&mut object, &json!({"apiVersion": api.api_version, "kind": api.kind}));
        }
        object["metadata"].set_field("namespace", json!(key.namespace));
        object
    }

    /// A missing namespace is `default`.
    pub fn key_of(&self, object: &Value) -> Result<Key, Refusal> {
        let (api_version, kind) = (object["apiVersion"].text(), object["kind"].text());
        let resource = self.resource(|api| api.kind == kind && api.api_version == api_version);
        let unknown =
            || Refusal::new(404, format!("the simulator has no kind {kind:?} in {api_version:?}; leave it out"));
        let resource = resource.ok_or_else(unknown)?;
        let namespace = match (resource, object.namespace()) {
            (Resource::Indexed(kind), _) if !kind.is_namespaced() => "",
            (Resource::NodeClass | Resource::VolumeAttachment, _) => "",
            (_, "") => "default",
            (_, given) => given,
        };
        Ok(Key { resource, namespace: namespace.into(), name: object.name().into() })
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Value>> {
        self.objects.get(key)
    }

    pub(crate) fn find(&self, key: &Key) -> Answer {
        self.get(key).cloned().ok_or_else(|| Refusal::new(404, format!("{key} does not exist")))
    }

    /// An empty namespace is every namespace.
    pub fn list(&self, resource: Resource, namespace: &str) -> impl Iterator<Item = (&Key, &Arc<Value>)> {
        let first = Key { resource, namespace: namespace.into(), name: Text::default() };
        let is_in = move |key: &Key| key.resource == resource && (namespace.is_empty() || *key.namespace == *namespace);
        self.objects.range(first..).take_while(move |(key, _)| is_in(key))
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Arc<Value>> {
        self.list(Resource::Indexed(kind), "").map(|(_, object)| object)
    }

    pub(crate) fn create(&mut self, mut object: Value) -> Answer {
        let resource = self.key_of(&object)?.resource;
        object.remove_metadata(&["uid", "creationTimestamp", "deletionTimestamp", "generation"]);
        // A kubelet registers its Node with a status. Other objects start with none.
        if resource != Resource::Indexed(Kind::Node) {
            object.as_object_mut().map(|fields| fields.remove("status"));
        }
        self.import(object)
    }

    /// As [`Self::create`], but an object from a cluster keeps its identity and status.
    pub(crate) fn import(&mut self, mut object: Value) -> Answer {
        if object.name().is_empty() {
            let stem =
                object["metadata"]["generateName"].as_str().ok_or(Refusal::new(422, "metadata.name is missing"))?;
            let suffix: String = (0..8).map(|_| self.rng.digit(36)).collect();
            object["metadata"]["name"] = format!("{stem}{suffix}").into();
        }
        let key = self.key_of(&object)?;
        if self.objects.contains_key(&key) {
            return Err(Refusal { reason: "AlreadyExists", ..Refusal::new(409, format!("{key} exists already")) });
        }
        object.remove_metadata(&["managedFields", "namespace"]);
        drop_empty_metadata(&mut object);
        if !key.namespace.is_empty() {
            object["metadata"]["namespace"] = json!(key.namespace);
        }
        let is_new = object.uid().is_empty();
        let metadata = &mut object["metadata"];
        metadata.default_field("uid", format!("{:032x}", self.rng.u128(..)));
        metadata.default_field("creationTimestamp", time(self.now));
        metadata.default_field("generation", 1);
        admission::admit(self, &key, &mut object, is_new)?;
        Ok(self.write(key, None, object, false))
    }

    pub(crate) fn merge_patch(&mut self, key: &Key, is_status: bool, patch: &Value) -> Answer {
        let mut new = (*self.find(key)?).clone();
        json_patch::merge(&mut new, patch);
        self.update(key, is_status, new)
    }

    /// A PUT. Unlike a patch, it takes the uid as a precondition, and for some kinds it must name a version.
    pub(crate) fn replace(&mut self, key: &Key, is_status: bool, new: Value) -> Answer {
        let old = self.find(key)?;
        if !new.uid().is_empty() && new.uid() != old.uid() {
            return Err(Refusal::new(409, format!("{key} has another uid than the update")));
        }
        let is_custom = |(group, _): (&str, &str)| group.contains('.') && !group.ends_with(".k8s.io");
        let needs_version =
            key.resource == Resource::Lease || old["apiVersion"].text().split_once('/').is_some_and(is_custom);
        if needs_version && new["metadata"]["resourceVersion"].text().is_empty() {
            return Err(Refusal::new(422, format!("{key}: metadata.resourceVersion must be given in an update")));
        }
        self.update(key, is_status, new)
    }

    /// Replaces the status, or all but the status.
    pub(crate) fn update(&mut self, key: &Key, is_status: bool, mut new: Value) -> Answer {
        let old = self.find(key)?;
        let version = new["metadata"]["resourceVersion"].text();
        if !version.is_empty() && version != old["metadata"]["resourceVersion"].text() {
            return Err(Refusal::new(
                409,
                format!("{key} has been modified; apply your changes to the latest version"),
            ));
        }
        if !new.uid().is_empty() && new.uid() != old.uid() {
            return Err(Refusal::new(422, format!("{key}: metadata.uid is immutable")));
        }
        let status = if is_status {
            std::mem::replace(&mut new, (*old).clone())["status"].take()
        } else {
            old["status"].clone()
        };
        new.set_field("status", status);
        if !new["metadata"].is_object() {
            return Err(Refusal::new(422, format!("{key}: metadata must be a map")));
        }
        drop_empty_metadata(&mut new);
        let kept = ["name", "namespace", "uid", "resourceVersion", "creationTimestamp", "generation"];
        for field in kept.into_iter().chain(["deletionTimestamp", "deletionGracePeriodSeconds"]) {
            new["metadata"].set_field(field, old["metadata"][field].clone());
        }
        if old.is_deleting() && new.finalizers().iter().any(|finalizer| !old.finalizers().contains(finalizer)) {
            return Err(Refusal::new(422, format!("{key}: no finalizer can be added while it is being deleted")));
        }
        if new["spec"] != old["spec"] {
            admission::admit(self, key, &mut new, false)?;
        }
        if new["spec"] != old["spec"] {
            new["metadata"]["generation"] = (old["metadata"]["generation"].int() + 1).into();
        }
        if new == *old {
            return Ok(old);
        }
        if new.is_deleting() && new.finalizers().is_empty() && new["metadata"]["deletionGracePeriodSeconds"] == 0 {
            // The update is never stored: watches see the state before it, and its reply keeps the old version.
            self.write(key.clone(), Some(old.clone()), (*old).clone(), true);
            return Ok(Arc::new(new));
        }
        Ok(self.write(key.clone(), Some(old), new, false))
    }

    /// For the models, which may change any field and never conflict. An object that is gone is left so.
    pub(crate) fn edit(&mut self, key: &Key, change: impl FnOnce(&mut Value)) {
        let Some(old) = self.get(key).cloned() else { return };
        let mut new = (*old).clone();
        change(&mut new);
        if new["spec"] != old["spec"] {
            new["metadata"]["generation"] = (old["metadata"]["generation"].int() + 1).into();
        }
        if new != *old {
            self.write(key.clone(), Some(old), new, false);
        }
    }

    fn write(&mut self, key: Key, old: Option<Arc<Value>>, mut object: Value, is_removal: bool) -> Arc<Value> {
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        let object = Arc::new(object);
        // Events are only passed on, so that memory stays flat.
        if is_removal || key.resource == Resource::Event {
            self.objects.remove(&key);
        } else {
            self.objects.insert(key.clone(), object.clone());
        }
        let history = self.history.entry(key.resource).or_default();
        let write = Write {
            key,
            version: self.version,
            at: self.now,
            old,
            object: object.clone(),
            is_removal,
            by: self.writer,
        };
        history.writes.push_back(write.clone());
        while history.writes.len() > HISTORY || history.writes[0].at + HISTORY_AGE < self.now {
            history.compacted = history.writes.pop_front().map_or(0, |write| write.version);
        }
        self.unsent.push_back(write);
        object
    }

    /// The first write of the resource after `version`. Fails if that has been dropped.
    pub(crate) fn write_after(&self, resource: Resource, version: u64) -> Result<Option<&Write>, Refusal> {
        let Some(History { writes, compacted }) = self.history.get(&resource) else { return Ok(None) };
        if version < *compacted {
            return Err(Refusal::new(410, "too old resource version"));
        }
        Ok(writes.get(writes.partition_point(|write| write.version <= version)))
    }

    /// Drops all history, so that every watch which is behind misses events and has to list again.
    pub fn compact(&mut self) {
        for history in self.history.values_mut() {
            history.compacted = history.writes.drain(..).next_back().map_or(history.compacted, |write| write.version);
        }
    }
}

/// A real server does not store these when they are empty, so to add an empty one changes nothing.
fn drop_empty_metadata(object: &mut Value) {
    for field in ["labels", "annotations", "finalizers", "ownerReferences"] {
        let value = &object["metadata"][field];
        if value.as_object().is_some_and(|it| it.is_empty()) || value.as_array().is_some_and(Vec::is_empty) {
            object.remove_metadata(&[field]);
        }
    }
}
