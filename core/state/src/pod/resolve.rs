//! What other objects add to a pod's shape.

use std::sync::Arc;

use joiner_model::{
    Attachment, Labels, Obstacle, Pod, PodSelector, Requirements, Role, Selector, Shape, Spread, Text, keys,
};
use thin_vec::ThinVec;

use super::resource_claims;
use crate::intern::Shared;
use crate::pod_spec::ParsedPod;
use crate::store::Store;
use crate::wire::{self, Namespace, Service, Workload};
use crate::{Kind, ObjectKey, Remark, Settings, selectors};

pub(super) const STORAGE: &str = "storage";

#[derive(Clone, Copy)]
pub(crate) struct Resolver<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) store: &'a Store,
}

/// The pod to resolve.
pub(crate) struct Subject<'a> {
    pub(crate) parsed: &'a ParsedPod,
    pub(crate) namespace: &'a Text,
    pub(crate) labels: &'a Labels,
    /// The workload whose selector goes into default constraints.
    pub(crate) controller: Option<&'a ObjectKey>,
    pub(crate) volume_claims: &'a [Text],
    /// The ephemeral ones among them, if the pod is bound. Its successor gets new ones.
    pub(crate) recreated: &'a [Text],
}

#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) volumes: ThinVec<Attachment>,
    pub(crate) single_node_claims: ThinVec<Text>,
    pub(crate) contested: ContestedVolumes,
    pub(super) local_claims: Vec<LocalClaim>,
    pub(crate) obstacle: Option<Obstacle>,
    /// The objects that were looked for, whether or not they exist.
    pub(crate) read: Vec<ObjectKey>,
    pub(crate) remarks: Vec<Remark>,
    /// `None` when its volumes can be reached from anywhere.
    pub(super) volume_nodes: Option<Selector>,
    spreads: Vec<Spread>,
}

/// The PVCs of a pod that other pods may compete for.
#[derive(Clone, Debug, Default)]
pub(crate) struct ContestedVolumes {
    pub(super) single_pod: Vec<ObjectKey>,
    pub(super) unbound: Vec<UnboundClaim>,
}

/// An unbound claim that free volumes match.
#[derive(Clone, Debug)]
pub(super) struct UnboundClaim {
    pub(super) key: ObjectKey,
    /// Smallest first.
    pub(super) volumes: Arc<[Text]>,
    /// The nodes on which it gets a new volume instead.
    pub(super) provisioned: Selector,
}

impl ContestedVolumes {
    pub(crate) fn is_empty(&self) -> bool {
        self.single_pod.is_empty() && self.unbound.is_empty()
    }
}

/// An ephemeral PVC that needs storage local to its node, which not every node has.
pub(crate) enum LocalClaim {
    /// The class provisions from each node's own disks.
    Capacity { class: Text, bytes: i64 },
    /// The class has no provisioner. These volumes are free, smallest first.
    Volume(Arc<[Text]>),
}

impl Resolver<'_> {
    pub(crate) fn resolve(self, subject: &Subject<'_>, shared: &mut Shared) -> (Arc<Shape>, Findings) {
        let mut found = self.look_up(subject);
        let shape = self.shape(subject.parsed, &mut found, shared);
        found.obstacle = found.obstacle.or_else(|| subject.parsed.restriction.clone());
        (shape, found)
    }

    fn shape(self, parsed: &ParsedPod, found: &mut Findings, shared: &mut Shared) -> Arc<Shape> {
        if parsed.unresolved_terms.is_empty()
            && parsed.devices.is_none()
            && found.volume_nodes.is_none()
            && found.spreads.is_empty()
        {
            return parsed.shape.clone();
        }
        let mut shape = Shape::clone(&parsed.shape);
        shape.volume_nodes = found.volume_nodes.take().unwrap_or_default();
        shape.spreads.extend(found.spreads.drain(..));
        if let Some(wanted) = &parsed.devices {
            let (need, obstacle) = resource_claims::resolve(wanted, self.store, shared, &mut found.read);
            (shape.devices, found.obstacle) = (Some(need), found.obstacle.take().or(obstacle));
        }
        for unresolved in &parsed.unresolved_terms {
            let namespaces = self.store.all::<Namespace>(Kind::Namespace);
            let selected =
                namespaces.filter(|(_, namespace)| unresolved.namespaces.matches(&namespace.metadata.labels));
            let mut term = unresolved.term.clone();
            term.pods.namespaces.get_or_insert_default().extend(selected.map(|(key, _)| key.name.clone()));
            unresolved.list.insert(&mut shape, term);
        }
        shared.shapes.share(shape)
    }

    pub(crate) fn look_up(self, subject: &Subject<'_>) -> Findings {
        let parsed = subject.parsed;
        let mut found = Findings { obstacle: parsed.obstacle.clone(), ..Findings::default() };
        for claim in subject.volume_claims {
            if let Err(problem) = self.volume(subject.namespace, claim, subject.recreated.contains(claim), &mut found) {
                found.obstacle.get_or_insert(Obstacle::Volume { claim: claim.clone(), problem: problem.into() });
            }
        }
        if !parsed.unresolved_terms.is_empty() {
            found.read.push(ObjectKey::every(Kind::Namespace, &Text::default()));
        }
        if parsed.shape.spreads.is_empty() && !self.settings.scheduler.default_spreads.is_empty() {
            self.default_spreads(subject, &mut found);
        }
        found
    }

    /// The nameless pod that an admitted template describes. It has only the PVCs in `volume_claims`.
    pub(crate) fn placeholder(
        self,
        template: &wire::Pod,
        namespace: &Text,
        controller: Option<&ObjectKey>,
        volume_claims: &[Text],
        shared: &mut Shared,
    ) -> Pod {
        let (parsed, labels) = (&shared.parse(template, namespace, self.settings), &template.metadata.labels);
        let subject = Subject { parsed, namespace, labels, controller, volume_claims, recreated: &[] };
        let (shape, Findings { volumes, obstacle, .. }) = self.resolve(&subject, shared);
        let (namespace, labels, obstacle) = (namespace.clone(), shared.pod_labels(labels), obstacle.map(Box::new));
        Pod { namespace, labels, shape, volumes, role: Role::Placeholder, obstacle, ..Pod::default() }
    }

    /// The cluster's default spread constraints, which select the pods that share this one's Services and controller.
    fn default_spreads(self, subject: &Subject<'_>, found: &mut Findings) {
        let mut labels = Requirements::default();
        found.read.push(ObjectKey::every(Kind::Service, subject.namespace));
        for (_, service) in self.store.within::<Service>(Kind::Service, subject.namespace) {
            if service.spec.selector.iter().all(|(key, value)| subject.labels.get(key) == Some(value)) {
                labels.require_all(&Requirements::from_labels(&service.spec.selector));
            }
        }
        if let Some(key) = subject.controller.filter(|key| !matches!(key.kind, Kind::DaemonSet | Kind::Job)) {
            found.read.push(key.clone());
            let selector = self.store.get::<Workload>(key).map(|it| selectors::label_selector(&it.spec.selector));
            labels.require_all(&selector.and_then(Result::ok).unwrap_or_default());
        }
        if !labels.is_empty() {
            let pods = PodSelector::in_namespace(subject.namespace.clone(), labels);
            let defaults = self.settings.scheduler.default_spreads.iter();
            found.spreads = defaults.map(|spread| Spread { pods: pods.clone(), ..spread.clone() }).collect();
        }
    }
}

/// Whether it tests the labels that binding copies from a node to its pods.
pub(crate) fn selects_on_topology(selector: &PodSelector) -> bool {
    selector.labels.get(keys::ZONE).is_some() || selector.labels.get(keys::REGION).is_some()
}

pub(super) fn pod_selectors(shape: &Shape) -> impl Iterator<Item = &PodSelector> {
    let preferred = shape.preferred_affinity.iter().chain(&shape.preferred_anti_affinity).map(|it| &it.term);
    let terms = shape.affinity.iter().chain(&shape.anti_affinity).chain(preferred);
    terms.map(|term| &term.pods).chain(shape.spreads.iter().map(|spread| &spread.pods))
}
