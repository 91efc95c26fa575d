//! What LimitRanges will give a workload's next pod. Its running pods got the defaults of their own day.

use std::collections::BTreeMap;

use joiner_model::{Owner, Resources, keys};

use crate::Kind;
use crate::pod::{admit, requests};
use crate::store::Store;
use crate::wire::{self, Container, PodSpec, Workload};

const RESOURCES: [&str; 2] = [keys::CPU, keys::MEMORY];
pub(crate) const KINDS: [Kind; 2] = [Kind::ReplicaSet, Kind::StatefulSet];

/// Only the resources of the template, and only if a LimitRange could add to them. Whole templates take much memory.
pub(crate) fn slim_template(workload: &Workload) -> Option<Box<wire::Pod>> {
    let spec = &workload.spec.template.as_ref().filter(|_| workload.spec.replicas != Some(0))?.spec;
    let lacks = |Container { resources, .. }: &Container| {
        RESOURCES.iter().any(|name| !resources.requests.contains_key(*name) && !resources.limits.contains_key(*name))
    };
    spec.all_containers().any(lacks).then(|| {
        let (containers, init_containers) = (spec.containers.clone(), spec.init_containers.clone());
        let spec = PodSpec { containers, init_containers, resources: spec.resources.clone(), ..PodSpec::default() };
        Box::new(wire::Pod { spec, ..wire::Pod::default() })
    })
}

pub(crate) fn defaulted_requests(store: &Store) -> BTreeMap<Owner, Resources> {
    let mut namespaces: Vec<_> = store.keys(Kind::LimitRange).map(|key| &key.namespace).collect();
    namespaces.dedup();
    let workloads = namespaces.into_iter().flat_map(|namespace| KINDS.map(|kind| store.within(kind, namespace)));
    let defaulted = workloads.flatten().filter_map(|(key, workload): (_, &Workload)| {
        let mut template = slim_template(workload)?;
        let own = requests(&template);
        admit(&mut template.spec, &key.namespace, store);
        let admitted = requests(&template);
        let raised = RESOURCES.into_iter().filter(|name| admitted.get(name) > own.get(name));
        let raised: Resources = raised.map(|name| (name, admitted.get(name))).collect();
        (!raised.is_empty()).then(|| (key.as_owner(), raised))
    });
    defaulted.collect()
}
