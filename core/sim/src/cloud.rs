//! The KWOK provider, under another provider's class kind and catalogues, with shortages and interruptions.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use joiner_cloud::{
    CloudError, Deletion, Host, Instance, Interruption, Launch, LaunchError, NodeClass, Offer, Provider, RepairPolicy,
    Urgency,
};
use joiner_crds::NodeClaim;
use joiner_kwok::Kwok;
use joiner_model::{Catalog, InstanceType, Labels, Offering, Text};
use kube::ResourceExt;
use kube::core::ApiResource;

use crate::scenario::Cloud;
use crate::world::Shared;

/// As the AWS provider treats a spot notice.
const INTERRUPTED: Interruption =
    Interruption::new("spot_interrupted", Urgency::Imminent).avoiding_offering_for(Duration::from_mins(3));

pub(crate) struct SimulatedCloud {
    kwok: Kwok,
    host: Host,
    cloud: Cloud,
    world: Shared,
}

impl SimulatedCloud {
    pub(crate) fn new(host: Host, cloud: Cloud, world: Shared) -> Self {
        Self {
            kwok: Kwok::new(host.client(), host.runtime().clone(), cloud.default_catalog.clone()),
            host,
            cloud,
            world,
        }
    }

    fn shortages(&self) -> Vec<Labels> {
        let world = self.world.lock();
        world.shortages.iter().filter(|(_, until)| world.store.now < *until).map(|(labels, _)| labels.clone()).collect()
    }

    async fn pass_on_notices(&self) {
        let noticed = self.world.lock().noticed.clone();
        loop {
            let next = noticed.notified();
            let nodes = self.world.lock().notices.clone();
            if nodes.is_empty() {
                next.await;
                continue;
            }
            let claims = self.host.last_known_claims().await;
            for node in nodes {
                let id = format!("kwok://{node}");
                let is_its =
                    |claim: &&Arc<NodeClaim>| claim.status.iter().any(|it| it.provider_id.as_ref() == Some(&id));
                match claims.iter().find(is_its) {
                    Some(claim) if self.host.interrupt(claim, INTERRUPTED).await.is_err() => {}
                    _ => _ = self.world.lock().notices.remove(&node),
                }
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

#[async_trait::async_trait]
impl Provider for SimulatedCloud {
    fn name(&self) -> &'static str {
        "simulated"
    }

    fn class_resource(&self) -> ApiResource {
        self.cloud.class.clone()
    }

    fn label_domain(&self) -> &str {
        &self.cloud.class.group
    }

    fn well_known_labels(&self) -> BTreeSet<Text> {
        self.cloud.well_known_labels()
    }

    fn repair_policies(&self) -> Vec<RepairPolicy> {
        self.cloud.repair_policies.clone()
    }

    async fn catalog(&self, class: &NodeClass) -> Result<Arc<Catalog>, CloudError> {
        match self.cloud.catalogs.get(&class.name_any()).filter(|own| !Arc::ptr_eq(own, &self.cloud.default_catalog)) {
            Some(own) => Ok(own.clone()),
            None => self.kwok.catalog(class).await,
        }
    }

    async fn launch(&self, launch: Launch<'_>) -> Result<Instance, LaunchError> {
        let shortages = self.shortages();
        if shortages.is_empty() {
            return self.kwok.launch(launch).await;
        }
        let is_short = |of: &InstanceType, offering: &Offering| {
            shortages.iter().any(|labels| labels.iter().all(|(key, value)| of.label(offering, key) == Some(value)))
        };
        let mut catalog = launch.catalog.clone();
        for (new, old) in catalog.types.iter_mut().zip(&launch.catalog.types) {
            new.offerings.iter_mut().for_each(|offering| offering.available &= !is_short(old, offering));
        }
        let offers = launch.offers();
        let tried =
            offers.iter().take_while(|offer| is_short(offer.instance_type, offer.offering)).map(Offer::shortage);
        let mut outcome = self.kwok.launch(Launch { catalog: &catalog, ..launch }).await;
        if let Ok(Instance { shortages, .. }) | Err(LaunchError::InsufficientCapacity { shortages, .. }) = &mut outcome
        {
            shortages.extend(tried);
        }
        outcome
    }

    async fn get(&self, claim: &NodeClaim) -> Result<Option<Instance>, CloudError> {
        self.kwok.get(claim).await
    }

    async fn list(&self) -> Result<Vec<Instance>, CloudError> {
        self.kwok.list().await
    }

    async fn delete(&self, provider_id: &str) -> Result<Deletion, CloudError> {
        self.kwok.delete(provider_id).await
    }

    async fn drift(&self, claim: &NodeClaim, class: &NodeClass) -> Result<Option<String>, CloudError> {
        self.kwok.drift(claim, class).await
    }

    async fn lead(&self) {
        if self.cloud.class == self.kwok.class_resource() {
            self.kwok.lead().await;
        }
        self.pass_on_notices().await;
    }
}
