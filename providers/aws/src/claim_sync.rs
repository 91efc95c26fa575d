//! Keeps running instances and their NodeClaims in step: the instance's tags, and the end of its reservation.

use std::sync::Arc;

use futures::future::join_all;
use jiff::Timestamp;
use joiner_aws_model::keys::{RESERVATION_ID, RESERVATION_INTERRUPTIBLE, RESERVATION_TYPE};
use joiner_cloud::{CloudError, EventReason, Interruption, Urgency};
use joiner_crds::NodeClaim;
use joiner_crds::ec2::ReservationState;
use joiner_model::keys;
use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::context::{Context, parse_class};
use crate::instances::{Ec2Instance, is_recent, zone_and_id};
use crate::reservations::ReservationKind;
use crate::tags::{self, Tags};
use crate::{api, kube_error};

const TAGGED: [&str; 2] = ["karpenter.k8s.aws/tagged", "compatibility.karpenter.k8s.aws/cluster-name-tagged"];
const TAGGING_FAILED: EventReason = EventReason::warning("TaggingFailed").muted_minutes(10);

/// The claims that have an instance and are not being deleted, each with what EC2 shows of it. One that cannot be
/// asked about now is left for the next round.
async fn running(context: &Context, wanted: fn(&NodeClaim) -> bool) -> Vec<(Arc<NodeClaim>, Ec2Instance)> {
    let mut lookups = Vec::new();
    for claim in
        context.host.claims().await.into_iter().filter(|it| it.metadata.deletion_timestamp.is_none() && wanted(it))
    {
        lookups.push(async move {
            let location = zone_and_id(&claim).filter(|(zone, _)| !context.zonal_shifts.covers(zone))?;
            let instance = context.instances.get(location).await.ok()??;
            let is_ours = tags::is_of_cluster(&instance.tags, &context.settings.cluster_name);
            (is_ours && instance.deletion.is_none()).then_some((claim, instance))
        });
    }
    join_all(lookups).await.into_iter().flatten().collect()
}

fn node_name(claim: &NodeClaim) -> Option<&str> {
    claim.status.as_ref()?.node_name.as_deref()
}

/// Names each instance after its node. These three keys are all that the IAM policy allows after a launch.
pub(crate) async fn tag(context: &Context) -> Result<(), CloudError> {
    let is_due = |claim: &NodeClaim| {
        node_name(claim).is_some() && !TAGGED.iter().all(|key| claim.annotations().contains_key(*key))
    };
    let mut outcome = Ok(());
    for (claim, instance) in running(context, is_due).await {
        let wanted = [
            (tags::NAME, node_name(&claim).unwrap_or_default()),
            (tags::CLAIM, &claim.name_any()),
            (tags::CLUSTER, &context.settings.cluster_name),
        ];
        let missing: Tags = wanted
            .iter()
            .filter(|(key, _)| !instance.tags.contains_key(*key))
            .map(|(key, value)| ((*key).into(), (*value).into()))
            .collect();
        if !missing.is_empty() {
            let request = context.aws.ec2.create_tags().resources(&instance.id).set_tags(tags::written(&missing));
            if let Err(error) = api::call("CreateTags", request.send()).await {
                context.host.publish(&claim.object_ref(&()), TAGGING_FAILED, error.to_string()).await;
                outcome = Err(error.into());
                continue;
            }
        }
        outcome = outcome
            .and(patch_claim(context, &claim, "annotations", json!({TAGGED[0]: "true", TAGGED[1]: "true"})).await);
    }
    outcome
}

/// Drains the nodes of capacity blocks that are about to end, and relabels those whose reservation has ended.
pub(crate) async fn check_reserved(context: &Context) -> Result<(), CloudError> {
    let is_reserved =
        |claim: &NodeClaim| claim.labels().get(keys::CAPACITY_TYPE).is_some_and(|it| it == keys::RESERVED);
    let (reserved, mut outcome) = (running(context, is_reserved).await, Ok(()));
    let classes = if reserved.is_empty() { Vec::new() } else { context.classes().await? };
    let reservations =
        classes.iter().filter_map(|it| parse_class(it).ok()?.status).flat_map(|it| it.capacity_reservations);
    let expiring: Vec<_> = reservations.filter(|it| it.state == ReservationState::Expiring).map(|it| it.id).collect();
    for (claim, instance) in reserved {
        let has_left = has_left_reservation(&instance, Timestamp::now());
        outcome = outcome.and(match reservation_action(&claim, has_left, &expiring) {
            ReservationAction::Keep => Ok(()),
            ReservationAction::Drain => context
                .host
                .interrupt(&claim, Interruption::new("capacity_block_expiring", Urgency::Imminent))
                .await
                .map(drop),
            ReservationAction::MarkOnDemand => mark_on_demand(context, &claim).await,
        });
    }
    outcome
}

/// EC2 may not show a new instance's reservation yet.
fn has_left_reservation(instance: &Ec2Instance, now: Timestamp) -> bool {
    instance.reservation.is_none() && !is_recent(instance.launched, now)
}

#[derive(Debug, PartialEq)]
enum ReservationAction {
    Keep,
    Drain,
    MarkOnDemand,
}

fn reservation_action(claim: &NodeClaim, has_left: bool, expiring: &[String]) -> ReservationAction {
    let label = |key: &str| claim.labels().get(key).map_or("", String::as_str);
    // EC2 terminates the instances of these kinds, and leaves the others running at the on-demand price.
    let ends_with_it = ReservationKind::of(label) != ReservationKind::Default;
    if expiring.iter().any(|id| id == label(RESERVATION_ID)) {
        ReservationAction::Drain
    } else if has_left && !ends_with_it {
        ReservationAction::MarkOnDemand
    } else {
        ReservationAction::Keep
    }
}

async fn mark_on_demand(context: &Context, claim: &NodeClaim) -> Result<(), CloudError> {
    let labels = json!({
        keys::CAPACITY_TYPE: keys::ON_DEMAND,
        RESERVATION_ID: null,
        RESERVATION_TYPE: null,
        RESERVATION_INTERRUPTIBLE: null,
    });
    // The Node goes first: after a failure, the NodeClaim's label is what triggers the retry.
    if let Some(name) = node_name(claim) {
        let (nodes, patch) =
            (Api::<Node>::all(context.host.client()), Patch::Merge(json!({"metadata": {"labels": labels}})));
        nodes.patch_metadata(name, &PatchParams::default(), &patch).await.map_err(kube_error)?;
    }
    patch_claim(context, claim, "labels", labels).await?;
    tracing::info!(NodeClaim = claim.name_any(), "an instance has left its reservation, and is now on-demand");
    Ok(())
}

async fn patch_claim(context: &Context, claim: &NodeClaim, field: &str, entries: Value) -> Result<(), CloudError> {
    let patch = Patch::Merge(json!({"metadata": {"uid": claim.uid(), field: entries}}));
    match Api::<NodeClaim>::all(context.host.client())
        .patch_metadata(&claim.name_any(), &PatchParams::default(), &patch)
        .await
    {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        other => other.map(drop).map_err(kube_error),
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    #[test]
    fn an_instance_has_five_minutes_from_its_launch_to_show_its_reservation() {
        let has_left = |reservation: Option<&str>, seconds| {
            let instance = Ec2Instance { reservation: reservation.map(Into::into), ..Ec2Instance::default() };
            has_left_reservation(&instance, instance.launched + SignedDuration::from_secs(seconds))
        };
        assert_eq!([-1, 299, 300].map(|seconds| has_left(None, seconds)), [false, false, true]);
        assert!(!has_left(Some("cr-1"), 300));
    }

    #[test]
    fn only_an_expiring_block_is_drained_and_only_an_ordinary_reservations_node_turns_on_demand() {
        let of = |kind: &str, has_left, expiring: &str| {
            let mut claim = NodeClaim::default();
            claim.labels_mut().extend([(RESERVATION_ID.into(), "cr-1".into()), (RESERVATION_TYPE.into(), kind.into())]);
            reservation_action(&claim, has_left, &[expiring.into()])
        };
        assert_eq!(of("capacity-block", false, "cr-1"), ReservationAction::Drain);
        assert_eq!(of("capacity-block", true, "cr-2"), ReservationAction::Keep);
        assert_eq!(
            [of("default", false, "cr-2"), of("default", true, "cr-2")],
            [ReservationAction::Keep, ReservationAction::MarkOnDemand]
        );
    }
}
