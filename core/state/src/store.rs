//! The objects that pods and nodes refer to.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_model::{Labels, Selector, Text, keys};
use rustc_hash::FxHashSet;

use crate::changed::Changed;
use crate::free_volumes::{FreeVolumes, Matches, affinity};
use crate::intern::Shared;
use crate::wire::{self, Body, Container, InBody, PodSpec, VolumeClaimSpec, Workload};
use crate::{Kind, ObjectKey, Settings, annotations};

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
/// The resources, and the kinds of workload, for which we work out what a LimitRange would add to the next pod.
pub(crate) const DEFAULTED_RESOURCES: [&str; 2] = [keys::CPU, keys::MEMORY];
pub(crate) const POD_OWNERS: [Kind; 2] = [Kind::ReplicaSet, Kind::StatefulSet];

#[derive(Debug, Default)]
pub(crate) struct Store {
    objects: BTreeMap<ObjectKey, Arc<Body>>,
    free_volumes: FreeVolumes,
    pub(crate) changed: Changed<ObjectKey>,
}

impl Store {
    /// Returns whether anything that the index reads has changed.
    pub(crate) fn insert(&mut self, key: ObjectKey, mut body: Body, settings: &Settings) -> bool {
        let meta = body.meta_mut();
        (meta.name, meta.generate_name, meta.namespace, meta.resource_version, meta.finalizers) = Default::default();
        match key.kind {
            Kind::Namespace => drop(meta.labels.insert(NAMESPACE_NAME.into(), key.name.clone())),
            Kind::PersistentVolume => {}
            _ => meta.labels = Labels::new(),
        }
        if let Body::Workload(workload) = &mut body
            && !(Kind::DAEMON_SETS.contains(&key.kind)
                || settings.source.has_manifests()
                || settings.gates.capacity_buffer)
        {
            workload.spec.template = POD_OWNERS.contains(&key.kind).then(|| slim_template(workload)).flatten();
        }
        let changed = self.objects.get(&key).is_none_or(|known| **known != body);
        if changed {
            self.note_change(&key);
            // Cloning drops the spare capacity that decoding leaves in lists and maps.
            self.objects.insert(key, Arc::new(body.clone()));
        }
        changed
    }

    pub(crate) fn remove(&mut self, key: &ObjectKey) -> bool {
        self.note_change(key);
        self.objects.remove(key).is_some()
    }

    fn note_change(&mut self, key: &ObjectKey) {
        self.changed.insert(key);
        if key.kind == Kind::PersistentVolume {
            self.free_volumes = FreeVolumes::default();
        }
    }

    /// The `Arc` stays the same until the object changes.
    pub(crate) fn body(&self, key: &ObjectKey) -> Option<&Arc<Body>> {
        self.objects.get(key)
    }

    pub(crate) fn get<T: InBody>(&self, key: &ObjectKey) -> Option<&T> {
        T::of(self.objects.get(key)?)
    }

    pub(crate) fn keys(&self, kind: Kind) -> impl Iterator<Item = &ObjectKey> {
        self.starting_at(ObjectKey::every(kind, &Text::default())).map(|(key, _)| key)
    }

    /// In order of namespace and name.
    pub(crate) fn all<T: InBody + 'static>(&self, kind: Kind) -> impl Iterator<Item = (&ObjectKey, &T)> {
        self.starting_at(ObjectKey::every(kind, &Text::default())).filter_map(|(key, body)| Some((key, T::of(body)?)))
    }

    pub(crate) fn within<'a, T: InBody + 'static>(
        &'a self,
        kind: Kind,
        namespace: &'a Text,
    ) -> impl Iterator<Item = (&'a ObjectKey, &'a T)> {
        let found =
            self.starting_at(ObjectKey::every(kind, namespace)).take_while(move |(key, _)| key.namespace == *namespace);
        found.filter_map(|(key, body)| Some((key, T::of(body)?)))
    }

    /// The `changed` keys of these kinds, or with `None` all that there are.
    pub(crate) fn changed_or_all<'a>(
        &'a self,
        kinds: &[Kind],
        changed: Option<&'a FxHashSet<ObjectKey>>,
    ) -> Vec<&'a ObjectKey> {
        match changed {
            Some(changed) => changed.iter().filter(|key| kinds.contains(&key.kind)).collect(),
            None => kinds.iter().flat_map(|kind| self.keys(*kind)).collect(),
        }
    }

    pub(crate) fn replica_sets_of<'a>(
        &'a self,
        namespace: &'a Text,
        deployment: &'a Text,
    ) -> impl Iterator<Item = &'a ObjectKey> {
        let is_it = move |owner: &wire::Reference| owner.kind == Kind::Deployment.name() && owner.name == *deployment;
        let sets = self.within::<Workload>(Kind::ReplicaSet, namespace);
        sets.filter(move |(_, set)| set.metadata.controller().is_some_and(is_it)).map(|(key, _)| key)
    }

    pub(crate) fn volumes_matching(&self, spec: &VolumeClaimSpec, class: &Text) -> Arc<Matches> {
        self.free_volumes.matching(spec, class, self.all(Kind::PersistentVolume))
    }

    /// The nodes that can mount a PersistentVolume.
    pub(crate) fn volume_nodes(&self, name: &Text) -> Option<Selector> {
        affinity(self.get(&ObjectKey::global(Kind::PersistentVolume, name))?).ok()
    }

    fn starting_at(&self, first: ObjectKey) -> impl Iterator<Item = (&ObjectKey, &Arc<Body>)> {
        let kind = first.kind;
        self.objects.range(first..).take_while(move |(key, _)| key.kind == kind)
    }
}

/// Drops unread fields and shares texts, for the kinds that a cluster has thousands of.
pub(crate) fn compact(key: &mut ObjectKey, body: &mut Body, shared: &mut Shared) {
    key.namespace = shared.texts.share(key.namespace.clone());
    // An object that refers to this one has the same name.
    key.name = shared.texts.share(key.name.clone());
    let meta = body.meta_mut();
    meta.annotations.retain(|key, _| annotations::STORED.contains(&&**key));
    meta.annotations = shared.labels(&meta.annotations);
    for wire::Reference { api_version, kind, name, uid, .. } in &mut meta.owner_references {
        shared.share_texts([api_version, kind, name, uid]);
    }
    // Nothing reads the uid of these, and no two share one.
    if matches!(body, Body::Workload(_) | Body::Service(_) | Body::Pdb(_) | Body::PersistentVolume(_)) {
        body.meta_mut().uid = Text::new();
    }
    match body {
        Body::Workload(workload) => {
            let Workload { spec, status, .. } = &mut **workload;
            spec.selector.match_labels = shared.labels(&spec.selector.match_labels);
            shared.share_texts([&mut spec.strategy.type_, &mut spec.update_strategy.type_]);
            status.conditions.retain(|it| match &*it.type_ {
                "Progressing" => it.reason == "ProgressDeadlineExceeded",
                type_ => !matches!(type_, "Available" | "ReplicaFailure"),
            });
        }
        Body::Service(service) => service.spec.selector = shared.labels(&service.spec.selector),
        Body::Pdb(pdb) => pdb.spec.selector.iter_mut().for_each(|it| it.match_labels = shared.labels(&it.match_labels)),
        Body::VolumeClaim(claim) => {
            let wire::VolumeClaim { spec, status, .. } = &mut **claim;
            let optional = [&mut spec.storage_class_name, &mut spec.volume_name, &mut spec.volume_mode];
            shared.share_texts(optional.into_iter().flatten().chain(&mut spec.access_modes).chain([&mut status.phase]));
        }
        Body::PersistentVolume(volume) => {
            let wire::PersistentVolume { spec, status, .. } = &mut **volume;
            shared.share_texts([&mut spec.storage_class_name, &mut status.phase]);
            shared.share_texts(spec.access_modes.iter_mut().chain(&mut spec.volume_mode));
            shared.share_texts(spec.csi.iter_mut().map(|it| &mut it.driver));
            shared.share_texts(spec.claim_ref.iter_mut().flat_map(|it| [&mut it.namespace, &mut it.name]));
            let terms = spec.node_affinity.required.iter_mut().flat_map(|it| &mut it.node_selector_terms);
            for wire::Expression { key, operator, values } in terms.flat_map(|it| &mut it.match_expressions) {
                shared.share_texts([key, operator].into_iter().chain(values));
            }
        }
        Body::CsiNode(node) => {
            node.metadata = wire::Meta::default();
            shared.share_texts(node.spec.drivers.iter_mut().map(|it| &mut it.name));
        }
        _ => {}
    }
}

/// A template with only its resources, or `None` if no LimitRange could add to them. Whole ones take much memory.
pub(crate) fn slim_template(workload: &Workload) -> Option<Box<wire::Pod>> {
    let spec = &workload.spec.template.as_ref().filter(|_| workload.spec.replicas != Some(0))?.spec;
    let lacks = |Container { resources, .. }: &Container| {
        DEFAULTED_RESOURCES.iter().any(|&it| !resources.requests.contains_key(it) && !resources.limits.contains_key(it))
    };
    spec.all_containers().any(lacks).then(|| {
        let (containers, init_containers) = (spec.containers.clone(), spec.init_containers.clone());
        let spec = PodSpec { containers, init_containers, resources: spec.resources.clone(), ..PodSpec::default() };
        Box::new(wire::Pod { spec, ..wire::Pod::default() })
    })
}
