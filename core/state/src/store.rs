//! The objects that pods and nodes refer to.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_model::{Owner, Text};

use crate::pod::FreeVolumes;
use crate::wire::{Body, InBody};
use crate::workload::defaults;
use crate::{Key, Kind, Settings};

pub(crate) const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
pub(crate) const LEGACY_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
pub(crate) const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";
pub(crate) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub(crate) const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
/// On a StorageClass with no provisioner: something makes its volumes on each new node.
pub(crate) const ON_NEW_NODES: &str = "joiner.sh/volumes-on-new-nodes";
pub(crate) const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";
/// The annotations that are read on stored objects.
pub(crate) const ANNOTATIONS: [&str; 7] =
    [BIND_COMPLETED, LEGACY_CLASS, DEFAULT_CLASS, SELECTED_NODE, PROVISIONED_BY, ON_NEW_NODES, TEMPLATE_GENERATION];
const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

#[derive(Debug, Default)]
pub(crate) struct Store {
    objects: BTreeMap<Key, Arc<Body>>,
    pub(crate) free_volumes: FreeVolumes,
}

impl Store {
    /// Returns whether anything that the index reads has changed.
    pub(crate) fn insert(&mut self, key: Key, mut body: Body, settings: &Settings) -> bool {
        let meta = body.meta_mut();
        meta.resource_version = String::new();
        meta.finalizers = Vec::new();
        meta.annotations.retain(|key, _| ANNOTATIONS.contains(&&**key));
        match key.kind {
            Kind::Namespace => drop(meta.labels.insert(NAMESPACE_NAME.into(), key.name.clone())),
            Kind::PersistentVolume => {}
            _ => meta.labels.clear(),
        }
        if let Body::Workload(workload) = &mut body
            && !(Kind::DAEMON_SETS.contains(&key.kind)
                || settings.source.has_manifests()
                || settings.gates.capacity_buffer)
        {
            workload.spec.template =
                defaults::KINDS.contains(&key.kind).then(|| defaults::slim_template(workload)).flatten();
        }
        let changed = self.objects.get(&key).is_none_or(|known| **known != body);
        if changed {
            self.forget_about(key.kind);
            // A copy has none of the spare capacity that decoding leaves in lists and maps.
            self.objects.insert(key, Arc::new(body.clone()));
        }
        changed
    }

    pub(crate) fn remove(&mut self, key: &Key) -> bool {
        self.forget_about(key.kind);
        self.objects.remove(key).is_some()
    }

    fn forget_about(&mut self, kind: Kind) {
        if kind == Kind::PersistentVolume {
            self.free_volumes = FreeVolumes::default();
        }
    }

    /// The `Arc` stays the same until the object changes.
    pub(crate) fn body(&self, key: &Key) -> Option<&Arc<Body>> {
        self.objects.get(key)
    }

    pub(crate) fn get<T: InBody>(&self, key: &Key) -> Option<&T> {
        T::of(self.objects.get(key)?)
    }

    pub(crate) fn keys(&self, kind: Kind) -> impl Iterator<Item = &Key> {
        self.starting_at(Key::every(kind, &Text::default())).map(|(key, _)| key)
    }

    /// In order of namespace and name.
    pub(crate) fn all<T: InBody + 'static>(&self, kind: Kind) -> impl Iterator<Item = (&Key, &T)> {
        self.starting_at(Key::every(kind, &Text::default())).filter_map(|(key, body)| Some((key, T::of(body)?)))
    }

    pub(crate) fn within<'a, T: InBody + 'static>(
        &'a self,
        kind: Kind,
        namespace: &'a Text,
    ) -> impl Iterator<Item = (&'a Key, &'a T)> {
        let found =
            self.starting_at(Key::every(kind, namespace)).take_while(move |(key, _)| key.namespace == *namespace);
        found.filter_map(|(key, body)| Some((key, T::of(body)?)))
    }

    fn starting_at(&self, first: Key) -> impl Iterator<Item = (&Key, &Arc<Body>)> {
        let kind = first.kind;
        self.objects.range(first..).take_while(move |(key, _)| key.kind == kind)
    }
}

impl Key {
    /// Stands for all objects of a kind in a namespace, and sorts before them.
    pub(crate) fn every(kind: Kind, namespace: &Text) -> Self {
        Self { kind, namespace: namespace.clone(), name: Text::default() }
    }

    pub(crate) fn as_owner(&self) -> Owner {
        Owner { kind: self.kind.name().into(), namespace: self.namespace.clone(), name: self.name.clone() }
    }

    /// The key of a cluster-scoped object.
    pub(crate) fn global(kind: Kind, name: &Text) -> Self {
        Self { kind, namespace: Text::default(), name: name.clone() }
    }
}
