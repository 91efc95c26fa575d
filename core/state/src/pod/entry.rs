//! What the table keeps of one pod. All that replicas have in common is shared, and keys are read from the pod itself.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use joiner_model::{Labels, Owner, Pod, Role, Text};

use super::gang_ref::GangRef;
use super::resolve::Subject;
use crate::pod_spec::ParsedPod;
use crate::{Kind, ObjectKey, PodRecord};

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) record: Arc<PodRecord>,
    pub(super) source: Arc<PodSource>,
}

/// What it takes to resolve a pod again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct PodSource {
    pub(super) parsed: Arc<ParsedPod>,
    /// Without the zone and region, which are in `topology_labels`.
    pub(super) labels: Arc<Labels>,
    pub(super) topology_labels: Labels,
    pub(super) read: Box<[ObjectKey]>,
    pub(super) exemption: Option<&'static str>,
    pub(super) gang: Option<Box<GangRef>>,
}

/// By address where a part is shared already.
impl Hash for PodSource {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (Arc::as_ptr(&self.parsed), Arc::as_ptr(&self.labels), &self.topology_labels, &self.read, &self.gang)
            .hash(state);
    }
}

impl PodSource {
    /// As on the object.
    pub(super) fn all_labels(&self) -> Labels {
        let mut labels = Labels::clone(&self.labels);
        self.topology_labels.iter().for_each(|(key, value)| _ = labels.insert(key.clone(), value.clone()));
        labels
    }
}

impl Entry {
    pub(super) fn is_unbound(&self) -> bool {
        let record = &self.record;
        record.node.is_none()
            && !record.is_finished()
            && record.deleted().is_none()
            && record.pod.role == Role::Workload
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.is_unbound() && self.source.exemption.is_none()
    }

    /// Its node and the pod, if it is bound and has not finished.
    pub(super) fn binding(&self) -> Option<(&Text, &Arc<Pod>)> {
        Some((self.record.node.as_ref()?, &self.record.pod)).filter(|_| !self.record.is_finished())
    }

    pub(super) fn owner(&self) -> Option<&Arc<Owner>> {
        self.record.pod.owner.as_ref().filter(|_| !self.record.is_finished())
    }

    pub(super) fn with_subject<T>(&self, action: impl FnOnce(&Subject<'_>) -> T) -> T {
        let pod = &self.record.pod;
        let controller = pod.owner.as_ref().and_then(|owner| {
            Some(ObjectKey {
                kind: Kind::named(&owner.kind)?,
                namespace: owner.namespace.clone(),
                name: owner.name.clone(),
            })
        });
        action(&Subject {
            parsed: &self.source.parsed,
            namespace: &pod.namespace,
            labels: &self.source.all_labels(),
            controller: controller.as_ref(),
            volume_claims: self.record.volume_claims(),
            recreated: if self.record.node.is_some() { self.record.ephemeral_claims() } else { &[] },
        })
    }
}

#[derive(Debug)]
pub(super) struct ByUid(pub(super) Entry);

#[derive(Debug)]
pub(super) struct ByName(pub(super) Arc<PodRecord>);

/// Lets a set of the type be searched by one of the pod's fields.
macro_rules! keyed_by {
    ($type:ty, $it:ident => $field:expr) => {
        impl Borrow<str> for $type {
            fn borrow(&self) -> &str {
                let $it = &self.0;
                &$field
            }
        }

        impl Hash for $type {
            fn hash<H: Hasher>(&self, state: &mut H) {
                <Self as Borrow<str>>::borrow(self).hash(state);
            }
        }

        impl PartialEq for $type {
            fn eq(&self, other: &Self) -> bool {
                <Self as Borrow<str>>::borrow(self) == <Self as Borrow<str>>::borrow(other)
            }
        }

        impl Eq for $type {}
    };
}

keyed_by!(ByUid, entry => entry.record.pod.uid);
keyed_by!(ByName, record => record.pod.name);
