//! Asking the cloud for a claim's machine.

use std::sync::Arc;

use joiner_cloud::{CloudError, Instance, Launch, LaunchError, NodeClass};
use joiner_crds::condition::LAUNCHED;
use joiner_crds::{ConditionStatus, Conditioned, NodeClaim, Operator, Requirement};
use joiner_model::{Catalog, SignedDuration, Timestamp, keys};
use kube::ResourceExt;

use super::{discard, registration};
use crate::events::reasons;
use crate::link::Link;
use crate::objects::{amounts, label, name_of, parse_requirements, pool_of, resource_list};
use crate::pools::{self, Outcome};
use crate::queue::{Failure, Step};
use crate::state::State;
use crate::{classes, provisioning};

/// A claim that is applied together with its class may reach us first.
const CLASS_LAG: SignedDuration = SignedDuration::from_secs(5);
const CATALOG_POLL: SignedDuration = SignedDuration::from_millis(500);

pub(super) fn reconcile(state: &mut State, claim: &Arc<NodeClaim>) -> Step {
    let (link, claim, class_name) = (state.link.clone(), claim.clone(), &claim.spec.node_class_ref.name);
    if let Some(unready) = state.classes.unready(class_name) {
        if state.now < crate::objects::created(&*claim) + CLASS_LAG {
            return Step::At(state.now + CATALOG_POLL);
        }
        return Step::run(async move { fail(&link, &claim, LaunchError::ClassNotReady(unready.message)).await });
    }
    let Some(class) = state.classes.get(class_name).filter(|_| state.classes.catalog(class_name).is_some()).cloned()
    else {
        return Step::At(state.now + CATALOG_POLL);
    };
    Step::run(async move {
        let _permit = link.cloud.launch_permit().await;
        // After a long wait the claim may have been deleted, or its offerings may have run out.
        let queued = claim.clone();
        let current = move |state: &mut State| {
            let held = state.index.claim(name_of(&*queued))?;
            (held.metadata.resource_version == queued.metadata.resource_version).then(|| catalog(state, &queued))?
        };
        let Some(catalog) = link.ask(current).await else { return Ok(()) };
        match launch(&link, &claim, &class, &catalog).await {
            Ok(instance) => record(&link, &claim, &class, instance).await,
            Err(error) => fail(&link, &claim, error).await,
        }
    })
}

/// With known shortages marked, and the overlays of the claim's pool applied.
fn catalog(state: &mut State, claim: &NodeClaim) -> Option<Arc<Catalog>> {
    let (class, pool) = (&claim.spec.node_class_ref, pool_of(claim));
    state.classes.catalog(&class.name)?;
    classes::fill_context(state);
    let plain = state.context.classes.get(class)?.catalog.clone();
    let is_of_class = state.index.pool(pool).is_some_and(|pool| pool.spec.template.spec.node_class_ref == *class);
    if !is_of_class || state.index.overlays().next().is_none() {
        return Some(plain);
    }
    state.refresh();
    let mut overlaid = state.index.catalog_of(pool).clone();
    // The pool's catalogue counts a reserved slot as taken by this very claim.
    for (at, instance_type) in plain.types.iter().enumerate() {
        for free in instance_type.offerings.iter().filter(|it| it.available && it.reservation.is_some()) {
            let offerings = Arc::make_mut(&mut overlaid).types.get_mut(at).into_iter().flat_map(|it| &mut it.offerings);
            offerings.filter(|it| it.labels == free.labels).for_each(|it| it.available = true);
        }
    }
    Some(overlaid)
}

async fn launch(link: &Link, claim: &NodeClaim, class: &NodeClass, catalog: &Catalog) -> Result<Instance, LaunchError> {
    // A controller that stopped in mid-launch may have labelled the claim, and its node will get those labels.
    let labelled = [keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE].into_iter().filter_map(|key| {
        let values = Some(vec![claim.labels().get(key)?.clone()]);
        Some(Requirement { key: key.into(), operator: Operator::In, values, min_values: None })
    });
    let mut written = claim.all_requirements().map_err(|why| CloudError::new("LaunchFailed", why))?;
    written.extend(labelled);
    let requirements = &parse_requirements(&written).map_err(|why| CloudError::new("LaunchFailed", why))?;
    let requests = &amounts(claim.spec.requests()).collect();
    link.cloud.launch(Launch { claim, class, catalog, requirements, requests }).await
}

async fn record(link: &Link, old: &NodeClaim, class: &NodeClass, instance: Instance) -> Result<(), Failure> {
    let Instance { provider_id, image_id, labels, annotations, capacity, allocatable, shortages, .. } = instance;
    if !shortages.is_empty() {
        link.tell(|state| classes::avoid(state, shortages)).await;
    }
    let (mut new, now) = (old.clone(), Timestamp::now());
    for (key, value) in labels {
        new.labels_mut().entry(key).or_insert(value);
    }
    new.annotations_mut().extend(annotations);
    // First, because a launched claim is taken to be in the cloud's own count of the reservation.
    if label(&new, keys::CAPACITY_TYPE) == keys::RESERVED
        && let Err(error) = classes::refresh(link, class).await
    {
        tracing::warn!(%error, "cannot count a reservation's free slots");
    }
    let status = new.status.get_or_insert_default();
    (status.provider_id, status.image_id) = (Some(provider_id.clone()), image_id);
    (status.capacity, status.allocatable) = (Some(resource_list(&capacity)), Some(resource_list(&allocatable)));
    new.set_true(LAUNCHED, now);
    registration::await_node(&mut new, now);
    link.update_claim(old, &new).await?;
    tracing::info!(
        NodeClaim = name_of(old),
        "provider-id" = provider_id,
        "instance-type" = label(&new, keys::INSTANCE_TYPE),
        zone = label(&new, keys::ZONE),
        "capacity-type" = label(&new, keys::CAPACITY_TYPE),
        "launched nodeclaim"
    );
    Ok(())
}

/// Says on the claim why its launch failed, and fails, so that it is tried again.
async fn retry(
    link: &Link,
    claim: &NodeClaim,
    error: CloudError,
    annotation: Option<(String, String)>,
) -> Result<(), Failure> {
    let mut new = claim.clone();
    annotation.into_iter().for_each(|(key, value)| drop(new.annotations_mut().insert(key, value)));
    new.set_condition(LAUNCHED, ConditionStatus::Unknown, error.reason, &error.message, Timestamp::now());
    link.update_claim(claim, &new).await?;
    Err(error.into())
}

async fn fail(link: &Link, claim: &Arc<NodeClaim>, error: LaunchError) -> Result<(), Failure> {
    let (event, metric, shortages, message) = match error {
        LaunchError::InsufficientCapacity { shortages, message } => {
            (reasons::NO_CAPACITY, "insufficient_capacity", shortages, message)
        }
        LaunchError::ClassNotReady(message) => (reasons::CLASS_NOT_READY, "nodeclass_not_ready", Vec::new(), message),
        LaunchError::Failed(error) => return retry(link, claim, error, None).await,
        LaunchError::Refused { error, annotation } => return retry(link, claim, error, Some(annotation)).await,
    };
    let (failed, why) = (claim.clone(), message.clone());
    link.tell(move |state| {
        state.events.publish(&*failed, event, &why);
        // With nothing to avoid, the next plan would be the same.
        if shortages.is_empty() {
            pools::record(state, &failed, Outcome::Refused(why));
        }
        classes::avoid(state, shortages);
    })
    .await;
    discard(link, claim, metric, &message).await?;
    link.tell(provisioning::hurry).await;
    Ok(())
}
