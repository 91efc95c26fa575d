//! Launching a claim's instance, and writing the outcome on the claim.

use std::sync::Arc;

use joiner_cloud::{CloudError, Instance, Launch, LaunchError, NodeClass};
use joiner_crds::condition::LAUNCHED;
use joiner_crds::{ConditionStatus, Conditioned, NodeClaim, Operator, Requirement};
use joiner_model::{Catalog, keys};
use kube::ResourceExt;

use super::{Done, Executor};
use crate::deletions::failed_launch;
use crate::message::Signal;
use crate::objects::{amounts, await_node, label, name_of, parse_requirements, resource_list};

impl Executor {
    pub(super) async fn read_catalog(&self, class: &NodeClass) -> Done {
        let answer = self.cloud.catalog(class).await;
        let result = answer.clone().map_err(|error| error.message);
        self.signal(Signal::CatalogRead { class: name_of(class).into(), result }).await?;
        Ok(answer.map(drop)?)
    }

    pub(super) async fn launch(&self, claim: Arc<NodeClaim>, class: &NodeClass, catalog: &Catalog) -> Done {
        let (error, annotation) = match self.call_provider(&claim, class, catalog).await {
            Ok(instance) => return self.record(&claim, class, instance).await,
            Err(LaunchError::InsufficientCapacity { shortages, message }) => {
                return self.run(failed_launch(&claim, Some(shortages), message)).await;
            }
            Err(LaunchError::ClassNotReady(message)) => return self.run(failed_launch(&claim, None, message)).await,
            Err(LaunchError::Failed(error)) => (error, None),
            Err(LaunchError::Refused { error, annotation }) => (error, Some(annotation)),
        };
        let mut new = (*claim).clone();
        annotation.into_iter().for_each(|(key, value)| _ = new.annotations_mut().insert(key, value));
        new.set_condition(LAUNCHED, ConditionStatus::Unknown, error.reason, &error.message, self.runtime.now());
        self.update_claim(&claim, &new).await?;
        Err(error.into())
    }

    async fn call_provider(
        &self,
        claim: &NodeClaim,
        class: &NodeClass,
        catalog: &Catalog,
    ) -> Result<Instance, LaunchError> {
        // A controller that stopped in mid-launch may have labelled the claim, and its node will get those labels.
        let labelled = [keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE].into_iter().filter_map(|key| {
            let values = Some(vec![claim.labels().get(key)?.clone()]);
            Some(Requirement { key: key.into(), operator: Operator::In, values, min_values: None })
        });
        let mut written = claim.all_requirements().map_err(|why| CloudError::new("LaunchFailed", why))?;
        written.extend(labelled);
        let requirements = &parse_requirements(&written).map_err(|why| CloudError::new("LaunchFailed", why))?;
        let requests = &amounts(claim.spec.requests()).collect();
        self.cloud.launch(Launch { claim, class, catalog, requirements, requests }).await
    }

    async fn record(&self, old: &NodeClaim, class: &NodeClass, instance: Instance) -> Done {
        let Instance { provider_id, image_id, labels, annotations, capacity, allocatable, shortages, .. } = instance;
        self.signal(Signal::Shortages(shortages)).await?;
        let (mut new, now) = (old.clone(), self.runtime.now());
        for (key, value) in labels {
            new.labels_mut().entry(key).or_insert(value);
        }
        new.annotations_mut().extend(annotations);
        // Before the write: snapshots assume that the catalogue already counts a launched claim's reserved slot.
        if label(&new, keys::CAPACITY_TYPE) == keys::RESERVED
            && let Err(error) = self.read_catalog(class).await
        {
            tracing::warn!(%error, "cannot count a reservation's free slots");
        }
        let status = new.status.get_or_insert_default();
        (status.provider_id, status.image_id) = (Some(provider_id.clone()), image_id);
        (status.capacity, status.allocatable) =
            (Some(resource_list(&capacity).into()), Some(resource_list(&allocatable).into()));
        new.set_true(LAUNCHED, now);
        await_node(&mut new, now);
        self.update_claim(old, &new).await?;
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
}
