//! The facts about a Pod object that need no other object.

use std::sync::Arc;

use joiner_model::{Effect, Owner, Pod, Protection, Role, Taint, Text, TolerationMatch, after, keys};

use crate::annotations::{CONSUMES, TAS};
use crate::convert::span;
use crate::intern::Shared;
use crate::pod_spec::{ParsedPod, limits, refused_requests, role};
use crate::record::RareFields;
use crate::selectors::toleration;
use crate::wire::{self, condition};
use crate::{Detached, Kind, ObjectKey, Phase, PodRecord, Source};

pub(super) const UNMARKED: &str = "has not been found unschedulable by its scheduler";
const DEFAULT_GRACE_SECONDS: i64 = 30;

/// The pod has yet to be given its labels, volumes and obstacle.
pub(super) fn record(key: &ObjectKey, object: &wire::Pod, parsed: &ParsedPod, shared: &mut Shared) -> PodRecord {
    let wire::Pod { metadata, spec, status } = object;
    let mut text = |text: &str| (!text.is_empty()).then(|| shared.texts.share(text));
    let node = text(&spec.node_name);
    let nominated_node = text(&status.nominated_node_name).filter(|_| node.is_none());
    let namespace = shared.texts.share(key.namespace.clone());
    let owner = metadata.controller().map(|owner| {
        let [kind, name] = [&owner.kind, &owner.name].map(|it| shared.texts.share(it.clone()));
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
    let detached: Option<Box<Detached>> =
        metadata.annotation(keys::DETACHED).and_then(|value| serde_json::from_str(value).ok());
    let detached = detached.filter(|_| !metadata.labels.contains_key(keys::TEMPLATE_HASH));
    let [deletion_cost, own_deletion_cost] =
        [keys::DELETION_COST, keys::OWN_DELETION_COST].map(|key| metadata.annotation(key)?.parse().ok());
    let rare = RareFields {
        deleted: metadata.deletion_timestamp,
        nominated_node,
        invalid_do_not_disrupt: protection.clone().err(),
        volume_claims: spec.volume_claims(&key.name).into_iter().map(|it| shared.texts.share(it)).collect(),
        ephemeral_claims: spec.ephemeral_claims(&key.name),
        request: consumed_by(object, &key.namespace).map(Box::new),
        detached,
    };
    PodRecord {
        pod: Arc::new(Pod {
            namespace,
            name: key.name.clone(),
            uid: if metadata.uid.is_empty() { key.to_string().into() } else { metadata.uid.clone() },
            labels: Arc::default(),
            shape: parsed.shape.clone(),
            refused_requests: refused_requests(object).map(Box::new),
            volumes: Default::default(),
            single_node_claims: Default::default(),
            needs_scarce_storage: false,
            role: role(metadata),
            owner,
            terminating: metadata.is_deleting(),
            unready: match condition(&status.conditions, "Ready") {
                Some(ready) => ready.status != "True",
                // With no Ready condition, a pod from a manifest counts as Ready, but one from a server does not.
                None => status.phase == "Running" && !metadata.resource_version.is_empty(),
            },
            unstarted: node.is_some() && status.phase == "Pending",
            restarted: status.container_statuses.iter().any(|it| it.restart_count > 0),
            protection: protection.as_ref().copied().unwrap_or_default(),
            topology_assigned: TAS.iter().any(|key| metadata.annotation(key).is_some()),
            safe_to_evict: metadata.annotation(keys::SAFE_TO_EVICT) == Some("true"),
            cannot_surge: false,
            opts_out_of_rolling: metadata.annotation(keys::ROLLING_MOVES) == Some("false"),
            detached: rare.detached.is_some(),
            deletion_cost: deletion_cost.filter(|_| deletion_cost != own_deletion_cost),
            own_deletion_cost: own_deletion_cost.filter(|_| deletion_cost == own_deletion_cost),
            obstacle: None,
        }),
        resource_version: metadata.resource_version.parse().ok(),
        phase: match status.phase.as_str() {
            "" | "Pending" => Phase::Pending,
            "Running" => Phase::Running,
            "Succeeded" => Phase::Succeeded,
            "Failed" => Phase::Failed,
            _ => Phase::Unknown,
        },
        node,
        pending: false,
        created: metadata.creation_timestamp.into(),
        scheduled: since("PodScheduled").into(),
        is_unschedulable: condition(&status.conditions, "PodScheduled").is_some_and(|it| it.status == "False"),
        ready: since("Ready").into(),
        grace_seconds: spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS),
        is_critical: matches!(&*spec.priority_class_name, "system-cluster-critical" | "system-node-critical"),
        tolerated_holds: holds
            .iter()
            .filter_map(|hold| if let TolerationMatch::Equal(claim) = &hold.value { Some(claim.clone()) } else { None })
            .collect(),
        ignores_holds: holds.iter().any(|hold| hold.value == TolerationMatch::Any && hold.tolerates(&any_hold)),
        limits: shared.limits.share(limits(spec)),
        rare: (rare != RareFields::default()).then(|| Box::new(rare)),
    }
}

/// The error is an invalid value of `do-not-disrupt`. A valid one overrides `safe-to-evict`.
pub(crate) fn protection(pod: &wire::Pod) -> Result<Protection, Text> {
    // A DaemonSet's pod has no other node to go to, so Cluster Autoscaler does not read the annotation there either.
    let is_unsafe =
        pod.metadata.annotation(keys::SAFE_TO_EVICT) == Some("false") && role(&pod.metadata) == Role::Workload;
    let fallback = is_unsafe.then_some(Protection::NotSafeToEvict);
    let Some(value) = pod.metadata.annotations.get(keys::DO_NOT_DISRUPT) else {
        return Ok(fallback.unwrap_or_default());
    };
    match (joiner_crds::duration::parse(value), pod.status.start_time) {
        _ if &**value == "true" => Ok(Protection::Always),
        (Ok(duration), Some(start)) if !duration.is_zero() => Ok(Protection::Until(after(start, span(duration)))),
        (Ok(duration), None) if !duration.is_zero() => Ok(Protection::Always),
        _ => fallback.ok_or_else(|| value.clone()),
    }
}

/// Why an unbound pod gets no node, as a phrase that follows "it".
pub(crate) fn exemption(pod: &wire::Pod, parsed: &ParsedPod, source: Source) -> Option<&'static str> {
    let refused = match condition(&pod.status.conditions, "PodScheduled") {
        Some(scheduled) => scheduled.reason == "Unschedulable",
        None => source == Source::Files || (source.has_manifests() && pod.metadata.uid.is_empty()),
    };
    if !pod.spec.scheduling_gates.is_empty() {
        Some("has scheduling gates")
    } else if parsed.avoids_pools() {
        Some("requires that its node has no label karpenter.sh/nodepool")
    } else if !refused && pod.status.nominated_node_name.is_empty() {
        Some(UNMARKED)
    } else {
        None
    }
}

/// The request that a pod consumes, which is always one of its own namespace.
pub(crate) fn consumed_by(pod: &wire::Pod, namespace: &str) -> Option<ObjectKey> {
    let name = CONSUMES.iter().find_map(|key| pod.metadata.annotation(key))?;
    Some(ObjectKey::new(Kind::ProvisioningRequest, namespace, name))
}
