//! DaemonSets, each as the pod that it would put on a new node.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_model::{Daemon, Pod, Resources, Selector, Shape};

use crate::annotations::TEMPLATE_GENERATION;
use crate::intern::Shared;
use crate::pod::{Pods, Resolver, admit, tolerate};
use crate::pod_spec::{container_requests, requests};
use crate::wire::{self, Workload};
use crate::{Kind, Note, ObjectKey, PodRecord, selectors};

/// The label that says which template a pod was made from.
const POD_GENERATION: &str = "pod-template-generation";

pub(crate) fn daemons(resolver: Resolver<'_>, pods: &Pods, shared: &mut Shared, notes: &mut Vec<Note>) -> Vec<Daemon> {
    let all = Kind::DAEMON_SETS.into_iter().rev().flat_map(|kind| resolver.store.all::<Workload>(kind));
    // A server may serve one object in several versions.
    let sets: BTreeMap<_, _> =
        all.map(|(key, set)| ((&key.namespace, &key.name, key.kind == Kind::DaemonSet), (key, set))).collect();
    let live = sets.into_values().filter(|(_, set)| !set.metadata.is_deleting());
    live.map(|(key, set)| daemon(key, set, resolver, pods, shared, notes)).collect()
}

fn daemon(
    key: &ObjectKey,
    set: &Workload,
    resolver: Resolver<'_>,
    pods: &Pods,
    shared: &mut Shared,
    notes: &mut Vec<Note>,
) -> Daemon {
    let mut template = set.spec.template.as_deref().cloned().unwrap_or_default();
    let stated = requests(&template);
    add_tolerations(&mut template.spec);
    let mut remarks = admit(&mut template.spec, &key.namespace, resolver.store);
    let Pod { labels, shape: admitted, .. } = resolver.placeholder(&template, &key.namespace, None, &[], shared);
    let newest = pods.newest_of(&key.as_owner());
    let (labels, shape) = match newest.map(|newest| (&newest.pod, is_up_to_date(newest, set))) {
        None => {
            remarks.extend(shared.parse(&template, &key.namespace, resolver.settings).invalid_field());
            notes.extend(remarks.into_iter().map(|remark| remark.about(key)));
            (labels, Shape::clone(&admitted))
        }
        Some((old, Some(false))) => {
            let (mut shape, own) = (Shape::clone(&admitted), container_requests(&template.spec));
            let containers = pods.parsed(&old.uid).into_iter().flat_map(|parsed| &parsed.containers);
            // A webhook will add its containers to the next pod too.
            let is_new = |name| containers.clone().all(|(old, _)| old != name);
            let renamed = own.iter().filter(|(name, _)| is_new(name)).count();
            let injected = containers.clone().filter(|(name, _)| own.iter().all(|(own, _)| own != name)).skip(renamed);
            injected.for_each(|(_, requests)| shape.requests.add(requests));
            (labels, shape)
        }
        // A real pod also shows what webhooks change, but it may be older than the namespace's defaults.
        Some((pod, is_known)) => {
            let mut shape = unpinned(&pod.shape, &template);
            if is_known.is_none() || admitted.requests != stated {
                raise(&mut shape.requests, &admitted.requests);
            }
            (pod.labels.clone(), shape)
        }
    };
    Daemon { namespace: key.namespace.clone(), name: key.name.clone(), labels, shape: shared.shapes.share(shape) }
}

/// Whether the pod was made from the current template; `None` if that is unknown.
fn is_up_to_date(record: &PodRecord, set: &Workload) -> Option<bool> {
    match record.pod.labels.get(POD_GENERATION).zip(set.metadata.annotations.get(TEMPLATE_GENERATION)) {
        Some((own, current)) => Some(own == current),
        None => (set.spec.update_strategy.type_ == "OnDelete").then_some(false),
    }
}

fn raise(requests: &mut Resources, floor: &Resources) {
    floor.iter().for_each(|(name, amount)| requests.set(name.clone(), amount.max(requests.get(name))));
}

/// The DaemonSet controller replaces a pod's required node affinity with its node's name. This puts it back.
fn unpinned(shape: &Arc<Shape>, template: &wire::Pod) -> Shape {
    let required = template.spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.required.as_ref());
    let required = required.and_then(|required| selectors::node_selector(required).ok()).unwrap_or_default();
    Shape { nodes: shape.nodes.and(&required), volume_nodes: Selector::default(), ..Shape::clone(shape) }
}

/// The tolerations that the DaemonSet controller adds, besides those that every pod gets.
fn add_tolerations(spec: &mut wire::PodSpec) {
    let network = spec.host_network.then_some("network-unavailable");
    for name in ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"].into_iter().chain(network) {
        tolerate(spec, &format!("node.kubernetes.io/{name}"), "NoSchedule");
    }
}
