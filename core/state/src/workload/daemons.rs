//! DaemonSets, each as the pod that it would put on a new node.

use std::sync::Arc;

use joiner_model::{Daemon, Owner, Selector, Shape};

use crate::intern::Shared;
use crate::pod::{Draft, Pods, Resolver, admit, tolerate};
use crate::wire::{self, Workload};
use crate::{Kind, Note, Remark, selectors};

pub(crate) fn daemons(resolver: Resolver<'_>, pods: &Pods, shared: &mut Shared, notes: &mut Vec<Note>) -> Vec<Daemon> {
    let mut daemons = Vec::new();
    for (key, set) in resolver.store.all::<Workload>(Kind::DaemonSet).filter(|(_, set)| !set.metadata.is_deleting()) {
        let mut template = set.spec.template.as_deref().cloned().unwrap_or_default();
        if resolver.settings.ignore_dra_requests && !template.spec.resource_claims.is_empty() {
            notes.push(Remark::DaemonWithClaims.about(key));
            continue;
        }
        let (namespace, name) = (key.namespace.clone(), key.name.clone());
        let owner = Owner { kind: Kind::DaemonSet.name().into(), namespace: namespace.clone(), name: name.clone() };
        // A real pod also shows what webhooks add.
        let (labels, shape) = match pods.newest_of(&owner) {
            Some(newest) => (newest.pod.labels.clone(), shared.shapes.share(unpinned(&newest.pod.shape, &template))),
            None => {
                add_tolerations(&mut template.spec);
                let mut remarks = admit(&mut template.spec, &namespace, resolver.store);
                remarks.extend(Draft::new(&template, &namespace, resolver.settings, shared).mistake());
                notes.extend(remarks.into_iter().map(|remark| remark.about(key)));
                (shared.labels(&template.metadata.labels), resolver.template(&template, &namespace, None, shared).0)
            }
        };
        daemons.push(Daemon { namespace, name, labels, shape });
    }
    daemons
}

/// The DaemonSet controller replaces a pod's required node affinity with its node's name. This puts it back.
fn unpinned(shape: &Arc<Shape>, template: &wire::Pod) -> Shape {
    let required = template.spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.required.as_ref());
    let required = required.and_then(|required| selectors::node_selector(required).ok()).unwrap_or_default();
    Shape { nodes: shape.nodes.and(&required), volume_nodes: Selector::default(), ..Shape::clone(shape) }
}

/// Those that the DaemonSet controller gives each pod, besides the ones that every pod gets.
fn add_tolerations(spec: &mut wire::PodSpec) {
    let network = spec.host_network.then_some("network-unavailable");
    for name in ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"].into_iter().chain(network) {
        tolerate(spec, &format!("node.kubernetes.io/{name}"), "NoSchedule");
    }
}
