//! ProvisioningRequests, through which Kueue asks for nodes before it lets a job's pods exist.

mod gang;
mod object;

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_model::{Gang, Pod, Supply, Text, Timestamp};
pub use object::{ProvisioningRequest, RequestStage, RequestStatus};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::intern::Shared;
use crate::pod::{Pods, Resolver, consumed_by};
use crate::store::Store;
use crate::{Kind, Note, ObjectKey, PodRecord, Remark, wire};

#[derive(Debug, Default)]
pub(crate) struct Requests {
    pub(crate) objects: BTreeMap<ObjectKey, Arc<ProvisioningRequest>>,
    /// Of the last snapshot.
    pub(crate) notes: Vec<Note>,
}

impl Requests {
    /// A gang of virtual pods for each open or booked request. The real pods that those cover leave `pending`.
    pub(crate) fn gather(
        &mut self,
        now: Timestamp,
        pods: &Pods,
        resolver: Resolver<'_>,
        shared: &mut Shared,
        pending: &mut Vec<Arc<Pod>>,
    ) -> Vec<Arc<Gang>> {
        self.notes.clear();
        if self.objects.is_empty() {
            return Vec::new();
        }
        let mut waiting = FxHashMap::<ObjectKey, Vec<&Pod>>::default();
        for pod in pending.iter() {
            if let Some(request) = request_of(pod, pods, resolver.store) {
                waiting.entry(request).or_default().push(pod);
            }
        }
        let (mut gangs, mut covered) = (Vec::new(), FxHashSet::<Text>::default());
        for (key, request) in &self.objects {
            let supply = match supply(request, now) {
                Ok(supply) => supply,
                Err(why) => {
                    self.notes.push(Remark::NotDemand { why }.about(key));
                    continue;
                }
            };
            // The pods of an evicted job may name a request that has since been recreated. Compare the time of binding,
            // not of creation, because pods that Kueue held behind a scheduling gate are also older than their request.
            let is_placed = |it: &&Arc<PodRecord>| {
                it.node.is_some() && it.deleted().is_none() && it.scheduled().or(it.created()) >= request.created()
            };
            let placed: Vec<_> = pods.consumers(key).filter(is_placed).map(|record| &record.pod).collect();
            let gang = gang::gang(key, request, supply, &placed, resolver, shared);
            let room = gang.root.virtual_count().try_into().unwrap_or(usize::MAX);
            for pod in waiting.get(key).into_iter().flatten().take(room) {
                covered.insert(pod.uid.clone());
                let remark = Remark::NotDemand { why: "consumes a ProvisioningRequest, which asks for its room" };
                self.notes.push(remark.about(&ObjectKey::of_pod(pod)));
            }
            gangs.push(Arc::new(gang));
        }
        pending.retain(|pod| !covered.contains(&pod.uid));
        gangs
    }
}

/// The error says why it asks for nothing, as a phrase that follows "it".
fn supply(request: &ProvisioningRequest, now: Timestamp) -> Result<Supply, &'static str> {
    match request.stage().zip(request.supply()) {
        None => Err("is of a class, or for a processorInstance, that another autoscaler serves"),
        Some((RequestStage::Open { until }, supply)) if now < until => Ok(supply),
        Some((RequestStage::Open { .. }, _)) => Err("is past its deadline"),
        Some((RequestStage::Booked { until }, _)) if now < until => Ok(Supply::Booked),
        Some(_) => Err("has ended"),
    }
}

/// A pod that was expanded from a workload has no object, so the annotation is read from the workload's template.
fn request_of(pod: &Pod, pods: &Pods, store: &Store) -> Option<ObjectKey> {
    if let Some(record) = pods.get(&pod.uid) {
        return record.request().cloned();
    }
    let owner = pod.owner.as_ref()?;
    let workload: &wire::Workload =
        store.get(&ObjectKey::new(Kind::named(&owner.kind)?, &owner.namespace, &owner.name))?;
    consumed_by(workload.spec.template.as_ref()?, &pod.namespace)
}
