//! The facts about a Pod object that need no other object.

use std::sync::Arc;

use joiner_model::{Effect, Owner, Pod, Protection, Role, Taint, Text, TolerationMatch, keys};

use super::Draft;
use super::draft::toleration;
use super::requests::{limits, refused_requests};
use crate::convert::{after, span};
use crate::intern::Shared;
use crate::wire::{self, condition};
use crate::{DO_NOT_DISRUPT, Key, Phase, PodRecord, Source};

pub(crate) const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
pub(crate) const MIRROR: &str = "kubernetes.io/config.mirror";
/// Cluster Autoscaler's way to mark the pod of a controller that works like a DaemonSet.
pub(crate) const DAEMON_POD: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
pub(super) const UNMARKED: &str = "has not been found unschedulable by its scheduler";
const DEFAULT_GRACE_SECONDS: i64 = 30;

/// The pod has yet to be given its labels, volumes and obstacle.
pub(super) fn record(key: &Key, object: &wire::Pod, draft: &Draft, shared: &mut Shared) -> PodRecord {
    let wire::Pod { metadata, spec, status } = object;
    let mut text = |text: &str| (!text.is_empty()).then(|| shared.texts.share(text));
    let (node, priority_class) = (text(&spec.node_name), text(&spec.priority_class_name));
    let nominated_node = text(&status.nominated_node_name).filter(|_| node.is_none());
    let namespace = shared.texts.share(key.namespace.clone());
    let owner = metadata.controller().map(|owner| {
        let (kind, name) = (owner.kind.as_str().into(), owner.name.as_str().into());
        shared.owners.share(Owner { kind, namespace: namespace.clone(), name })
    });
    let since = |type_| {
        let condition = condition(&status.conditions, type_).filter(|it| it.status == "True")?;
        condition.last_transition_time.or(metadata.creation_timestamp)
    };
    let protection = protection(object);
    let holds = spec.tolerations.iter().filter(|entry| entry.key.is_empty() || entry.key == keys::HELD_TAINT);
    let holds: Vec<_> = holds.filter_map(|entry| toleration(entry).ok()).collect();
    let any_hold = Taint::new(keys::HELD_TAINT, "", Effect::NoSchedule);
    PodRecord {
        pod: Arc::new(Pod {
            namespace,
            name: key.name.clone(),
            uid: if metadata.uid.is_empty() { key.to_string().into() } else { metadata.uid.as_str().into() },
            labels: Arc::default(),
            shape: draft.shape.clone(),
            refused_requests: refused_requests(object).map(Box::new),
            volumes: Vec::new(),
            single_node_claims: Vec::new(),
            needs_scarce_storage: false,
            role: role(metadata),
            owner,
            terminating: metadata.is_deleting(),
            unready: match condition(&status.conditions, "Ready") {
                Some(ready) => ready.status != "True",
                // Only a manifest can be taken to be Ready without saying so.
                None => status.phase == "Running" && !metadata.resource_version.is_empty(),
            },
            unstarted: node.is_some() && status.phase == "Pending",
            protection: protection.as_ref().copied().unwrap_or_default(),
            topology_assigned: crate::gang::is_topology_assigned(object),
            deletion_cost: metadata.annotation(DELETION_COST).and_then(|cost| cost.parse().ok()).unwrap_or(0),
            obstacle: None,
        }),
        resource_version: metadata.resource_version.as_str().into(),
        phase: match status.phase.as_str() {
            "" | "Pending" => Phase::Pending,
            "Running" => Phase::Running,
            "Succeeded" => Phase::Succeeded,
            "Failed" => Phase::Failed,
            _ => Phase::Unknown,
        },
        node,
        nominated_node,
        pending: false,
        created: metadata.creation_timestamp,
        scheduled: since("PodScheduled"),
        is_unschedulable: condition(&status.conditions, "PodScheduled").is_some_and(|it| it.status == "False"),
        ready: since("Ready"),
        deleted: metadata.deletion_timestamp,
        grace_seconds: spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS),
        priority_class,
        steered_to: holds
            .iter()
            .filter_map(|hold| if let TolerationMatch::Equal(claim) = &hold.value { Some(claim.clone()) } else { None })
            .collect(),
        ignores_holds: holds.iter().any(|hold| hold.value == TolerationMatch::Any && hold.tolerates(&any_hold)),
        invalid_do_not_disrupt: protection.err(),
        volume_claims: spec.volume_claims(&key.name),
        ephemeral_claims: spec.ephemeral_claims(&key.name),
        request: crate::request::consumed_by(object, &key.namespace).map(Box::new),
        limits: shared.limits.share(limits(spec)),
    }
}

pub(super) fn role(metadata: &wire::Meta) -> Role {
    let mut owners = metadata.owner_references.iter();
    // OpenKruise's DaemonSet, and the ExtendedDaemonSetReplicaSet of Datadog's agent, work like Kubernetes' own.
    let is_daemon_set = |kind: &str| kind.trim_end_matches("ReplicaSet").ends_with("DaemonSet");
    if owners.clone().any(|owner| is_daemon_set(&owner.kind)) || metadata.annotation(DAEMON_POD) == Some("true") {
        Role::Daemon
    } else if owners.any(|owner| owner.kind == "Node" && matches!(&*owner.api_version, "v1" | ""))
        || metadata.annotation(MIRROR).is_some()
        || crate::devices::is_reservation(metadata)
    {
        Role::Mirror
    } else {
        Role::Workload
    }
}

/// The error is the value of `do-not-disrupt`. Where both annotations are valid, that one counts.
pub(crate) fn protection(pod: &wire::Pod) -> Result<Protection, Text> {
    // A DaemonSet's pod has no other node to go to, so Cluster Autoscaler does not read the annotation there either.
    let is_unsafe =
        pod.metadata.annotation(keys::SAFE_TO_EVICT) == Some("false") && role(&pod.metadata) == Role::Workload;
    let fallback = is_unsafe.then_some(Protection::NotSafeToEvict);
    let Some(value) = pod.metadata.annotations.get(DO_NOT_DISRUPT) else { return Ok(fallback.unwrap_or_default()) };
    match (joiner_crds::duration::parse(value), pod.status.start_time) {
        _ if &**value == "true" => Ok(Protection::Always),
        (Ok(duration), Some(start)) if !duration.is_zero() => Ok(Protection::Until(after(start, span(duration)))),
        (Ok(duration), None) if !duration.is_zero() => Ok(Protection::Always),
        _ => fallback.ok_or_else(|| value.clone()),
    }
}

/// Why an unbound pod is no demand for capacity, as a phrase that follows "it".
pub(crate) fn exemption(pod: &wire::Pod, draft: &Draft, source: Source) -> Option<&'static str> {
    let refused = match condition(&pod.status.conditions, "PodScheduled") {
        Some(scheduled) => scheduled.reason == "Unschedulable",
        None => source == Source::Files || (source.has_manifests() && pod.metadata.uid.is_empty()),
    };
    if !pod.spec.scheduling_gates.is_empty() {
        Some("has scheduling gates")
    } else if draft.shuns_pools() {
        Some("requires that its node has no label karpenter.sh/nodepool")
    } else if !refused && pod.status.nominated_node_name.is_empty() {
        Some(UNMARKED)
    } else {
        None
    }
}
