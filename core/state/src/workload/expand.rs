//! Workloads whose pods are not in the input, as the pending pods that they would create.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use joiner_model::{Labels, Owner, Pod, Requirements, Text, keys};
use rustc_hash::FxBuildHasher;

use super::edits::Growth;
use crate::intern::Shared;
use crate::pod::{
    ContestedVolumes, GangRef, Pods, Resolver, Subject, admit, exemption, invalid_protection, protection,
};
use crate::pod_spec::ParsedPod;
use crate::store::Store;
use crate::wire::{self, Body, EphemeralSource, PodSpec, Volume, Workload};
use crate::{Kind, MAX_PODS, Note, ObjectKey, Remark, Settings, Source, TooManyPods, selectors};

const KINDS: [Kind; 5] =
    [Kind::Deployment, Kind::ReplicaSet, Kind::StatefulSet, Kind::ReplicationController, Kind::Job];

#[derive(Debug, Default)]
pub(crate) struct Expansion {
    pub(crate) pods: Vec<Arc<Pod>>,
    pub(crate) notes: BTreeSet<Note>,
    /// By uid.
    pub(crate) contested: BTreeMap<Text, ContestedVolumes>,
    /// The ranges of `pods` that name a gang.
    gang_refs: Vec<(GangRef, Range<usize>)>,
}

/// Each distinct pair of owner and labels among the pods of a namespace. An unbound pod needs an owner to count.
type OwnersAndLabels<'a> = BTreeMap<&'a Text, BTreeSet<(Option<&'a Owner>, &'a Labels)>>;

impl Expansion {
    pub(crate) fn new(
        store: &mut Store,
        pods: &Pods,
        edited: &BTreeMap<ObjectKey, Option<Growth>>,
        settings: &Settings,
        shared: &mut Shared,
    ) -> Result<Self, TooManyPods> {
        let mut existing = OwnersAndLabels::new();
        for record in pods.all().filter(|record| record.pod.owner.is_some() || record.node.is_some()) {
            existing
                .entry(&record.pod.namespace)
                .or_default()
                .insert((record.pod.owner.as_deref(), &record.pod.labels));
        }
        let (mut planned, mut total) = (Vec::new(), 0);
        for (key, workload) in KINDS.into_iter().flat_map(|kind| store.all::<Workload>(kind)) {
            let (field, count) = size(key.kind, workload);
            let growth = match edited.get(key) {
                Some(Some(growth)) => growth.clone(),
                None if settings.source != Source::Files => continue,
                _ if count == 0 || is_represented(key, workload, &existing, store) => continue,
                _ => Growth { count, ..Growth::default() },
            };
            if growth.count > 0 {
                total += u64::from(growth.count);
                if total > MAX_PODS {
                    return Err(TooManyPods { workload: key.clone(), field, pods: total });
                }
                planned.push((key.clone(), template(key, workload), growth));
            }
        }
        let mut expansion = Self::default();
        for (key, template, growth) in planned {
            let mut remarks = BTreeSet::new();
            let contested = &mut expansion.contested;
            let mut workload = Expander { key: &key, store, settings, shared, remarks: &mut remarks, contested };
            let (gang_ref, first) = (GangRef::of(&template, &key.namespace), expansion.pods.len());
            expansion.pods.extend(workload.pods(template, &growth));
            expansion.gang_refs.extend(gang_ref.map(|gang_ref| (gang_ref, first..expansion.pods.len())));
            expansion.notes.extend(remarks.into_iter().map(|remark| remark.about(&key)));
        }
        Ok(expansion)
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = (&GangRef, &Arc<Pod>)> {
        self.gang_refs.iter().flat_map(|(gang_ref, run)| self.pods[run.clone()].iter().map(move |pod| (gang_ref, pod)))
    }
}

/// How many pods it runs at once, and the field that says so.
pub(super) fn size(kind: Kind, Workload { metadata, spec, status }: &Workload) -> (&'static str, u32) {
    let ended = |it: &wire::Condition| matches!(it.type_.as_str(), "Complete" | "Failed") && it.status == "True";
    let is_stopped = spec.suspend || status.completion_time.is_some() || status.conditions.iter().any(ended);
    match kind {
        _ if metadata.is_deleting() || spec.template.is_none() || is_stopped => ("spec.replicas", 0),
        Kind::Job => ("spec.parallelism", spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(u32::MAX))),
        _ => ("spec.replicas", spec.replicas.unwrap_or(1)),
    }
}

/// Tells a workload's pods from others.
pub(super) struct Ownership<'a> {
    key: &'a ObjectKey,
    selector: Option<Requirements>,
}

impl<'a> Ownership<'a> {
    /// `None` for a ReplicaSet whose Deployment is in the input, since that is expanded instead.
    pub(super) fn of(key: &'a ObjectKey, workload: &Workload, store: &Store) -> Option<Self> {
        let owner = workload.metadata.controller().filter(|owner| owner.kind == Kind::Deployment.name());
        if owner
            .is_some_and(|owner| store.body(&ObjectKey::new(Kind::Deployment, &key.namespace, &owner.name)).is_some())
        {
            return None;
        }
        let selector = selectors::label_selector(&workload.spec.selector).ok().filter(|selector| !selector.is_empty());
        Some(Self { key, selector })
    }

    pub(super) fn covers(&self, owner: Option<&Owner>, labels: &Labels) -> bool {
        let (key, selects) = (self.key, || self.selector.as_ref().is_some_and(|selector| selector.matches(labels)));
        match owner {
            // A Deployment names its ReplicaSets after itself, and a dump need not have them.
            Some(owner) if key.kind == Kind::Deployment && *owner.kind == *Kind::ReplicaSet.name() => {
                owner.name.starts_with(&*key.name) && selects()
            }
            Some(owner) => *owner.kind == *key.kind.name() && owner.name == key.name,
            None => selects(),
        }
    }
}

/// Whether its pods, or its Deployment, are in the input.
fn is_represented(key: &ObjectKey, workload: &Workload, existing: &OwnersAndLabels<'_>, store: &Store) -> bool {
    let mut pods = existing.get(&key.namespace).into_iter().flatten();
    Ownership::of(key, workload, store).is_none_or(|it| pods.any(|(owner, labels)| it.covers(*owner, labels)))
}

/// With the labels and volumes that its controller adds to every pod.
fn template(key: &ObjectKey, workload: &Workload) -> wire::Pod {
    let mut template = workload.spec.template.as_deref().cloned().unwrap_or_default();
    let revision = Text::from(format!("{:x}", FxBuildHasher.hash_one(key)));
    let labels = match key.kind {
        Kind::Deployment => vec![(keys::TEMPLATE_HASH, revision)],
        Kind::StatefulSet => vec![("controller-revision-hash", revision)],
        Kind::Job => vec![("job-name", key.name.clone()), ("batch.kubernetes.io/job-name", key.name.clone())],
        _ => Vec::new(),
    };
    template.metadata.labels.extend(labels.into_iter().map(|(key, value)| (key.into(), value)));
    for claim in &workload.spec.volume_claim_templates {
        let name = claim.metadata.name.clone();
        template.spec.volumes.retain(|volume| volume.name != name);
        // A manifest's template may carry the status that the server gave it.
        let volume_claim_template = wire::VolumeClaim { status: Default::default(), ..claim.clone() };
        let ephemeral = Some(Box::new(EphemeralSource { volume_claim_template }));
        template.spec.volumes.push(Volume {
            name: name.to_string(),
            ephemeral,
            of_stateful_set: true,
            persistent_volume_claim: None,
        });
    }
    template
}

struct Expander<'a> {
    key: &'a ObjectKey,
    store: &'a mut Store,
    settings: &'a Settings,
    shared: &'a mut Shared,
    remarks: &'a mut BTreeSet<Remark>,
    contested: &'a mut BTreeMap<Text, ContestedVolumes>,
}

impl Expander<'_> {
    fn pods(&mut self, mut template: wire::Pod, growth: &Growth) -> Vec<Arc<Pod>> {
        let key = self.key;
        let names = (0_u32..).map(|index| (Text::from(format!("{key}#{index}")), format!("{}-{index}", key.name)));
        let names = names.filter(|(_, name)| !growth.taken.contains(name.as_str())).take(growth.count as usize);
        if let Some(like) = &growth.like {
            let started = Pod { unready: false, unstarted: false, restarted: false, ..Pod::clone(like) };
            let copy = |(uid, name): (_, String)| Pod { uid, name: name.into(), ..started.clone() };
            return names.map(copy).map(Arc::new).collect();
        }
        self.remarks.extend(admit(&mut template.spec, &key.namespace, self.store));
        let parsed = self.shared.parse(&template, &key.namespace, self.settings);
        let bypass = (!template.spec.node_name.is_empty()).then_some("names its node in spec.nodeName");
        if let Some(why) = bypass.or(exemption(&template, &parsed, self.settings.source)) {
            self.remarks.insert(Remark::NotDemand { why });
            return Vec::new();
        }
        let protection = protection(&template);
        self.remarks.extend(protection.as_ref().err().map(|value| invalid_protection(value)));
        let mut model = Pod {
            namespace: key.namespace.clone(),
            labels: self.shared.pod_labels(&template.metadata.labels),
            owner: Some(Arc::new(key.as_owner())),
            protection: protection.unwrap_or_default(),
            safe_to_evict: template.metadata.annotation(keys::SAFE_TO_EVICT) == Some("true"),
            ..Pod::default()
        };
        let has_own_volumes = template.spec.volumes.iter().any(|volume| volume.ephemeral.is_some());
        let mut contested = ContestedVolumes::default();
        let numbered = |(index, (uid, name)): (usize, (Text, String))| {
            if index == 0 || has_own_volumes {
                contested = self.resolve(&mut model, &name, &template.spec, &parsed, index == 0);
            }
            if !contested.is_empty() {
                self.contested.insert(uid.clone(), contested.clone());
            }
            Arc::new(Pod { uid, name: name.into(), ..model.clone() })
        };
        names.enumerate().map(numbered).collect()
    }

    fn resolve(
        &mut self,
        pod: &mut Pod,
        name: &str,
        spec: &PodSpec,
        parsed: &ParsedPod,
        is_first: bool,
    ) -> ContestedVolumes {
        let namespace = &self.key.namespace;
        let provided = provide_claims(self.store, spec, namespace, name, self.settings);
        let volume_claims = &spec.volume_claims(name);
        let (labels, controller) = (&pod.labels, Some(self.key));
        let subject = Subject { parsed, namespace, labels, controller, volume_claims, recreated: &[] };
        let (shape, found) = Resolver { settings: self.settings, store: self.store }.resolve(&subject, self.shared);
        (pod.shape, pod.volumes, pod.obstacle) = (shape, found.volumes, found.obstacle.map(Box::new));
        pod.single_node_claims = found.single_node_claims;
        // One such remark is enough for all replicas.
        self.remarks
            .extend(found.remarks.into_iter().filter(|it| is_first || !matches!(it, Remark::AssumedToBind { .. })));
        for key in &provided {
            self.store.remove(key);
        }
        found.contested
    }
}

/// Stores the claims that Kubernetes would create for a pod, unless the input has them. Returns their keys.
pub(crate) fn provide_claims(
    store: &mut Store,
    spec: &PodSpec,
    namespace: &str,
    pod: &str,
    settings: &Settings,
) -> Vec<ObjectKey> {
    let mut provided = Vec::new();
    for volume in &spec.volumes {
        let (Some(source), Some(name)) = (&volume.ephemeral, volume.claim_name(pod)) else { continue };
        let key = ObjectKey::new(Kind::PersistentVolumeClaim, namespace, &name);
        if store.body(&key).is_none() {
            store.insert(key.clone(), Body::VolumeClaim(Box::new(source.volume_claim_template.clone())), settings);
            provided.push(key);
        }
    }
    provided
}

/// Stores each namespace that the input uses but leaves out, so that it can be selected by name. Returns their keys.
pub(crate) fn add_namespaces<'a>(
    store: &mut Store,
    of_pods: impl Iterator<Item = &'a Text>,
    settings: &Settings,
) -> Vec<ObjectKey> {
    let mut used: BTreeSet<Text> = of_pods.cloned().collect();
    used.extend(
        KINDS.into_iter().chain(Kind::DAEMON_SETS).flat_map(|kind| store.keys(kind)).map(|key| key.namespace.clone()),
    );
    let keys = used.iter().map(|name| ObjectKey::global(Kind::Namespace, name));
    let missing: Vec<_> = keys.filter(|key| store.body(key).is_none()).collect();
    for key in &missing {
        store.insert(key.clone(), Body::Namespace(Box::default()), settings);
    }
    missing
}
