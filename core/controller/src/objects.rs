//! Small facts about claims, nodes and pools that several modules need.

use joiner_crds::condition::{CONSOLIDATABLE, DISRUPTION_REASON, INITIALIZED, REGISTERED};
use joiner_crds::{ConditionStatus, Conditioned, NodeClaim, Requirement, ResourceList};
pub(crate) use joiner_model::keys::{POOL_HASH as HASH, POOL_HASH_VERSION as HASH_VERSION};
use joiner_model::{Amount, Quantity, Requirements, Resources, Timestamp, keys};
pub(crate) use joiner_state::provider_id;
use joiner_state::{NodeRecord, Transition};
use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Resource;

pub(crate) const FINALIZER: &str = "karpenter.sh/termination";
/// On a claim: the gangs that it was launched for.
pub(crate) const GANGS: &str = "joiner.sh/gangs";

pub(crate) fn has_finalizer(finalizers: &[String]) -> bool {
    finalizers.iter().any(|finalizer| finalizer == FINALIZER)
}

pub(crate) fn name_of(object: &impl Resource) -> &str {
    object.meta().name.as_deref().unwrap_or_default()
}

pub(crate) fn uid_of(object: &impl Resource) -> &str {
    object.meta().uid.as_deref().unwrap_or_default()
}

pub(crate) fn created(object: &impl Resource) -> Timestamp {
    object.meta().creation_timestamp.as_ref().map_or(Timestamp::UNIX_EPOCH, |time| time.0)
}

pub(crate) fn is_deleting(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

/// Empty if there is no such label.
pub(crate) fn label<'a>(object: &'a impl Resource, key: &str) -> &'a str {
    object.meta().labels.as_ref().and_then(|labels| labels.get(key)).map_or("", String::as_str)
}

pub(crate) fn annotation<'a>(object: &'a impl Resource, key: &str) -> Option<&'a str> {
    object.meta().annotations.as_ref()?.get(key).map(String::as_str)
}

/// Empty if there is no such label.
pub(crate) fn node_label<'a>(node: &'a NodeRecord, key: &str) -> &'a str {
    node.labels.get(key).map_or("", |value| value)
}

pub(crate) fn has_taint(node: &NodeRecord, key: &str) -> bool {
    node.taints.iter().any(|taint| taint.key == key)
}

/// Adds or removes a taint that has no value. Returns whether that changed the node.
pub(crate) fn set_taint(node: &mut NodeRecord, key: &str, effect: &str, is_wanted: bool) -> bool {
    let is_it = |taint: &Taint| taint.key == key && taint.effect == effect;
    let changes = node.taints.iter().any(is_it) != is_wanted;
    if changes && is_wanted {
        node.taints.push(Taint { key: key.into(), effect: effect.into(), ..Taint::default() });
    } else if changes {
        node.taints.retain(|taint| !is_it(taint));
    }
    changes
}

/// One of the claim's startup taints that the node still has.
pub(crate) fn startup_taint<'a>(claim: &NodeClaim, node: &'a NodeRecord) -> Option<&'a Taint> {
    let startup = || claim.spec.startup_taints.iter().flatten();
    node.taints.iter().find(|taint| startup().any(|it| (&it.key, &it.effect) == (&taint.key, &taint.effect)))
}

/// Removes our cordon, which has our annotation. Kubernetes would remove the cordon's taint only a moment later.
pub(crate) fn uncordon(node: &mut NodeRecord) {
    if node.annotations.remove(keys::CORDON).is_some() {
        node.cordoned = false;
        node.taints.retain(|taint| taint.key != keys::UNSCHEDULABLE_TAINT);
    }
}

/// Since when a move has been removing the claim. `None` if none is, or if the instance cannot wait.
pub(crate) fn voluntary_since(claim: &NodeClaim) -> Option<Timestamp> {
    true_since(claim, DISRUPTION_REASON).filter(|_| annotation(claim, keys::INTERRUPTED).is_none())
}

/// Past its drain's deadline, pods are deleted with no regard for their budgets. So evictions stop waiting at half time.
pub(crate) fn half_of_drain(claim: &NodeClaim) -> Option<Timestamp> {
    let deleted = claim.metadata.deletion_timestamp.as_ref()?.0;
    deleted.checked_add(deleted.duration_until(drain_deadline(claim)?) / 2).ok()
}

pub(crate) fn is_registered(node: &NodeRecord) -> bool {
    node_label(node, keys::REGISTERED) == "true"
}

/// Empty for a claim that a user made.
pub(crate) fn pool_of(claim: &NodeClaim) -> &str {
    label(claim, keys::NODE_POOL)
}

/// When the condition became True, while it is.
pub(crate) fn true_since(object: &impl Conditioned, type_: &str) -> Option<Timestamp> {
    object.condition(type_).filter(|_| object.is_true(type_)).map(|condition| condition.last_transition_time.0)
}

pub(crate) fn await_node(claim: &mut NodeClaim, now: Timestamp) {
    for condition in [REGISTERED, INITIALIZED] {
        claim.set_condition(condition, ConditionStatus::Unknown, "NodeNotFound", "the instance has no Node yet", now);
    }
}

/// When a deleted claim's drain must be over.
pub(crate) fn drain_deadline(claim: &NodeClaim) -> Option<Timestamp> {
    annotated_deadline(claim).or_else(|| {
        let grace = claim.spec.termination_grace_period().ok()??;
        claim.metadata.deletion_timestamp.as_ref()?.0.checked_add(grace).ok()
    })
}

/// An annotation that is not a time counts as absent.
pub(crate) fn annotated_deadline(claim: &NodeClaim) -> Option<Timestamp> {
    annotation(claim, keys::TERMINATION_DEADLINE)?.parse().ok()
}

/// Without the `controller` flag, which Karpenter does not set either.
pub(crate) fn owner_reference<K: Resource<DynamicType = ()>>(owner: &K) -> OwnerReference {
    OwnerReference {
        api_version: K::api_version(&()).into(),
        kind: K::kind(&()).into(),
        name: name_of(owner).into(),
        uid: uid_of(owner).into(),
        block_owner_deletion: Some(true),
        controller: None,
    }
}

/// The CRDs admit only quantities, so one that does not parse counts as zero.
pub(crate) fn amounts(list: Option<&ResourceList>) -> impl Iterator<Item = (&str, i64)> {
    list.into_iter().flatten().map(|(name, quantity)| {
        (name.as_str(), quantity.to_string().parse::<Quantity>().unwrap_or_default().amount_of(name))
    })
}

/// A resource that the claim asks for and the node does not offer, as before a device plugin has started.
pub(crate) fn missing_resource<'a>(claim: &'a NodeClaim, node: &NodeRecord) -> Option<&'a str> {
    amounts(claim.spec.requests()).find(|(name, amount)| *amount > 0 && node.allocatable.get(name) == 0).map(|it| it.0)
}

pub(crate) fn resource_list(resources: &Resources) -> ResourceList {
    resources.iter().map(|(name, amount)| (name.to_string(), Amount(name, amount).to_string().into())).collect()
}

pub(crate) fn parse_requirements(written: &[Requirement]) -> Result<Requirements, String> {
    let parse = |entry: &Requirement| {
        let values = entry.values().iter().map(String::as_str);
        let parsed = entry.operator.as_str().parse().and_then(|it| joiner_model::Requirement::new(it, values));
        Ok((
            keys::modern(&entry.key).to_owned(),
            parsed.map_err(|error| format!("requirement {}: {error}", entry.key))?,
        ))
    };
    written.iter().map(parse).collect()
}

/// Whether it changes only `lastPodEventTime` and `Consolidatable`, as most of a busy cluster's writes to claims do.
pub(crate) fn is_only_pod_activity(change: &Transition<NodeClaim>) -> bool {
    let rest = |claim: &NodeClaim| {
        let (mut metadata, mut status) = (claim.metadata.clone(), claim.status.clone().unwrap_or_default());
        (metadata.resource_version, status.last_pod_event_time) = (None, None);
        status.conditions.retain(|it| it.type_ != CONSOLIDATABLE);
        (metadata, status)
    };
    change.old.as_ref().zip(change.new.as_ref()).is_some_and(|(old, new)| rest(old) == rest(new))
}
