//! Builds a [`NodeRecord`], and tells the taints of a starting node from those that stay.

use joiner_crds::NodeClaim;
use joiner_model::{Effect, Taint, Text, keys};
use k8s_openapi::api::core::v1;

use crate::intern::Shared;
use crate::wire::{self, rounded};
use crate::{NodeCondition, NodeRecord, convert};

impl NodeRecord {
    pub(crate) fn new(name: &Text, wire::Node { metadata, spec, status }: wire::Node, shared: &mut Shared) -> Self {
        Self {
            name: shared.texts.share(name.clone()),
            uid: metadata.uid,
            resource_version: metadata.resource_version.into(),
            created: metadata.creation_timestamp,
            deleted: metadata.deletion_timestamp,
            labels: shared.labels(&metadata.labels),
            annotations: shared.labels(&metadata.annotations),
            finalizers: metadata.finalizers.iter().map(Text::to_string).collect(),
            owners: metadata.owner_references.iter().cloned().map(Into::into).collect(),
            provider_id: (!spec.provider_id.is_empty()).then(|| spec.provider_id.into()),
            taints: spec.taints,
            cordoned: spec.unschedulable,
            conditions: status.conditions.into_iter().map(|it| it.shared(shared)).collect(),
            capacity: shared.resources(rounded(&status.capacity)),
            allocatable: shared.resources(rounded(&status.allocatable)),
            features: status.declared_features,
        }
    }

    /// The taints that stay once it has started: all but our hold and hint, a cordon, and startup and ephemeral taints.
    pub fn lasting_taints(&self, claim: &NodeClaim) -> Vec<Taint> {
        let mut taints = convert::taints(&self.taints);
        drop_startup_taints(&mut taints, claim);
        taints
            .retain(|taint| !keys::STEERING_TAINTS.contains(&&*taint.key) && &*taint.key != keys::UNSCHEDULABLE_TAINT);
        taints
    }

    /// A taint that Kubernetes or a cloud puts on a starting node, and later removes by itself.
    pub fn ephemeral_taint(&self) -> Option<&v1::Taint> {
        self.taints.iter().find(|taint| convert::taints([*taint]).iter().any(is_ephemeral))
    }
}

impl NodeCondition {
    fn shared(self, shared: &mut Shared) -> Self {
        let [type_, status, reason] = [self.type_, self.status, self.reason].map(|text| shared.texts.share(text));
        Self { type_, status, reason, since: self.since }
    }
}

pub(super) fn drop_startup_taints(taints: &mut Vec<Taint>, claim: &NodeClaim) {
    let startup = convert::taints(claim.spec.startup_taints.iter().flatten());
    taints.retain(|taint| !is_ephemeral(taint) && !startup.iter().any(|own| has_same_key_and_effect(own, taint)));
}

fn is_ephemeral(taint: &Taint) -> bool {
    taint.key.starts_with("readiness.k8s.io/")
        || matches!(
            (&*taint.key, taint.effect),
            ("node.kubernetes.io/not-ready", Effect::NoSchedule | Effect::NoExecute)
                | ("node.kubernetes.io/unreachable", Effect::NoSchedule)
                | ("node.cloudprovider.kubernetes.io/uninitialized", Effect::NoSchedule)
                | (keys::UNREGISTERED_TAINT, Effect::NoExecute)
        )
}

pub(super) fn has_same_key_and_effect(a: &Taint, b: &Taint) -> bool {
    a.key == b.key && a.effect == b.effect
}
