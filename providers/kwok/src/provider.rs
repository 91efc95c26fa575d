//! The simulated cloud. Its only durable state is the Nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use joiner_cloud::{
    CloudError, Deletion, Instance, Launch, LaunchError, NodeClass, Offer, Provider, RepairPolicy, Runtime,
};
use joiner_crds::condition::{LAUNCHED, REGISTERED};
use joiner_crds::{Conditioned, KWOKNodeClass, NodeClaim};
use joiner_model::{Catalog, Labels, Text, keys};
use k8s_openapi::api::core::v1::Node;
use kube::api::{ApiResource, DeleteParams, ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use tokio::sync::Mutex;
use tokio::time::sleep;

use crate::{faults, node};

const RETRY: Duration = Duration::from_secs(1);

pub struct Kwok {
    client: Client,
    runtime: Runtime,
    nodes: Api<Node>,
    catalog: Arc<Catalog>,
    has_reservations: bool,
    /// The catalogue less the reservation slots in use. Its lock keeps two launches from taking one slot.
    counted: Mutex<Arc<Catalog>>,
    /// The instances that wait out `nodeRegistrationDelay`, by name.
    booting: Arc<Mutex<BTreeMap<String, Node>>>,
}

impl Kwok {
    pub fn new(client: Client, runtime: Runtime, catalog: Arc<Catalog>) -> Self {
        let has_reservations = catalog.types.iter().flat_map(|it| &it.offerings).any(|it| it.reservation.is_some());
        let nodes = Api::all(client.clone());
        Self {
            client,
            runtime,
            nodes,
            counted: Mutex::new(catalog.clone()),
            catalog,
            has_reservations,
            booting: Arc::default(),
        }
    }

    async fn find_node(&self, name: &str) -> Result<Option<Node>, CloudError> {
        if let Some(node) = self.booting.lock().await.get(name) {
            return Ok(Some(node.clone()));
        }
        self.nodes.get_opt(name).await.map_err(api_error)
    }

    async fn instances(&self, selector: &str) -> Result<Vec<Instance>, CloudError> {
        // In this order, one that finishes booting meanwhile is not missed.
        let mut found: BTreeMap<_, _> = self
            .booting
            .lock()
            .await
            .iter()
            .map(|(name, it)| (name.clone(), node::listed(&it.metadata, self.runtime.now())))
            .collect();
        let mut params = ListParams::default().labels(selector).limit(200);
        loop {
            let page = self.nodes.list_metadata(&params).await.map_err(api_error)?;
            found.extend(page.iter().map(|it| (it.name_any(), node::listed(&it.metadata, self.runtime.now()))));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(found.into_values().collect());
            }
        }
    }

    async fn count_reservations(&self, counted: &mut Arc<Catalog>) -> Result<(), CloudError> {
        let mut taken = BTreeMap::<&Text, u32>::new();
        for instance in self.instances(&format!("{},{}={}", node::OURS, keys::CAPACITY_TYPE, keys::RESERVED)).await? {
            let labels: Labels = joiner_model::labels(instance.labels.iter().map(|(key, value)| (&**key, &**value)));
            if let Some(reservation) = self.catalog.offering_of(&labels).and_then(|(_, it)| it.reservation.as_ref()) {
                *taken.entry(&reservation.id).or_default() += 1;
            }
        }
        let mut catalog = (*self.catalog).clone();
        for reservation in catalog.types.iter_mut().flat_map(|it| &mut it.offerings).flat_map(|it| &mut it.reservation)
        {
            reservation.remaining =
                reservation.remaining.saturating_sub(taken.get(&reservation.id).copied().unwrap_or(0));
        }
        if catalog != **counted {
            *counted = Arc::new(catalog);
        }
        Ok(())
    }

    async fn create(&self, launch: &Launch<'_>) -> Result<Instance, LaunchError> {
        let delay = faults::registration_delay(launch.class)?;
        let offers = launch.offers();
        let mut counted = None;
        if offers.iter().any(|offer| offer.offering.reservation.is_some()) {
            let guard = counted.insert(self.counted.lock().await);
            self.count_reservations(guard).await?;
        }
        let is_short = |offer: &Offer| {
            faults::is_out_of_capacity(launch.class, offer) || counted.as_ref().is_some_and(|it| is_full(it, offer))
        };
        let first = offers.iter().position(|offer| !is_short(offer)).unwrap_or(offers.len());
        let shortages = offers[..first].iter().map(Offer::shortage).collect();
        let Some(cheapest) = offers.get(first) else {
            let message = match offers.len() {
                0 => "no available offering meets the claim's requirements and requests".into(),
                count => format!("all {count} offerings that meet the claim have run out"),
            };
            return Err(LaunchError::InsufficientCapacity { shortages, message });
        };
        let is_tied = |offer: &&Offer| {
            (&offer.instance_type.name, offer.offering.price) == (&cheapest.instance_type.name, cheapest.offering.price)
        };
        let tied: Vec<_> = offers[first..].iter().take_while(is_tied).filter(|offer| !is_short(offer)).collect();
        let node = node::launched(launch, self.runtime.rng().choice(tied).unwrap_or(cheapest));
        if delay.is_zero() {
            self.nodes.create(&PostParams::default(), &node).await.map_err(api_error)?;
        } else {
            self.boot(node.clone(), delay).await;
        }
        Ok(Instance { shortages, ..node::instance(&node, self.runtime.now()) })
    }

    /// Creates the Node after `delay`, unless the instance is deleted first.
    async fn boot(&self, node: Node, delay: Duration) {
        let (name, nodes, booting) = (node.name_any(), self.nodes.clone(), self.booting.clone());
        booting.lock().await.insert(name.clone(), node);
        tokio::spawn(async move {
            sleep(delay).await;
            loop {
                let mut booting = booting.lock().await;
                let Some(node) = booting.get(&name) else { return };
                match nodes.create(&PostParams::default(), node).await {
                    Err(error) if !has_code(&error, 409) => {
                        tracing::error!(Node = name, %error, "cannot create a node")
                    }
                    _ => return drop(booting.remove(&name)),
                }
                drop(booting);
                sleep(RETRY).await;
            }
        });
    }

    /// Real instances go on booting while the controller restarts.
    async fn resume_boots(&self) -> kube::Result<()> {
        let classes = Api::<KWOKNodeClass>::all(self.client.clone()).list(&ListParams::default()).await?;
        let delays = classes.iter().filter_map(|it| Some((it.name_any(), it.spec.node_registration_delay().ok()?)));
        let delays: BTreeMap<_, _> = delays.filter(|(_, delay)| !delay.is_zero()).collect();
        if delays.is_empty() {
            return Ok(());
        }
        for claim in Api::<NodeClaim>::all(self.client.clone()).list(&ListParams::default()).await? {
            if !claim.is_true(REGISTERED)
                && claim.metadata.deletion_timestamp.is_none()
                && let (Some(node), Some(launched)) = (node::recorded(&claim), claim.condition(LAUNCHED))
                && let Some(delay) = delays.get(&claim.spec.node_class_ref.name)
            {
                let passed = self.runtime.now().duration_since(launched.last_transition_time.0);
                self.boot(node, delay.saturating_sub(passed.try_into().unwrap_or_default())).await;
            }
        }
        Ok(())
    }
}

fn is_full(counted: &Catalog, offer: &Offer) -> bool {
    let Some(wanted) = &offer.offering.reservation else { return false };
    let offerings = counted.instance_type(&offer.instance_type.name).into_iter().flat_map(|it| &it.offerings);
    offerings.flat_map(|it| &it.reservation).any(|it| it.id == wanted.id && it.remaining == 0)
}

fn api_error(error: kube::Error) -> CloudError {
    CloudError::new("NodeAPIError", error)
}

fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

#[async_trait::async_trait]
impl Provider for Kwok {
    fn name(&self) -> &'static str {
        "kwok"
    }

    fn class_resource(&self) -> ApiResource {
        ApiResource::erase::<KWOKNodeClass>(&())
    }

    fn label_domain(&self) -> &str {
        joiner_kwok_model::DOMAIN
    }

    fn well_known_labels(&self) -> BTreeSet<Text> {
        self.catalog.keys.clone()
    }

    fn repair_policies(&self) -> Vec<RepairPolicy> {
        joiner_kwok_model::repair_policies()
    }

    async fn catalog(&self, _: &NodeClass) -> Result<Arc<Catalog>, CloudError> {
        let mut counted = self.counted.lock().await;
        if self.has_reservations {
            self.count_reservations(&mut counted).await?;
        }
        Ok(counted.clone())
    }

    async fn launch(&self, launch: Launch<'_>) -> Result<Instance, LaunchError> {
        let (name, reply_delay) = (node::name_for(launch.claim), faults::reply_delay(launch.class)?);
        let booting = self.booting.lock().await.get(&name).map(|node| node::instance(node, self.runtime.now()));
        let outcome = match (booting, faults::launch_error(launch.class)) {
            (Some(instance), _) => Ok(instance),
            (None, Some(error)) => Err(error.into()),
            (None, None) => self.create(&launch).await,
        };
        match outcome {
            Ok(instance) => {
                sleep(reply_delay).await;
                Ok(instance)
            }
            // Whatever stops a launch now, an earlier one may have worked.
            Err(error) => {
                self.find_node(&name).await?.as_ref().map(|node| node::instance(node, self.runtime.now())).ok_or(error)
            }
        }
    }

    async fn get(&self, claim: &NodeClaim) -> Result<Option<Instance>, CloudError> {
        let recorded = claim.status.as_ref().and_then(|status| node::name_in(status.provider_id.as_ref()?));
        let node = self.find_node(&recorded.map_or_else(|| node::name_for(claim), String::from)).await?;
        Ok(node
            .filter(|node| node.metadata.deletion_timestamp.is_none())
            .as_ref()
            .map(|node| node::instance(node, self.runtime.now())))
    }

    async fn list(&self) -> Result<Vec<Instance>, CloudError> {
        self.instances(node::OURS).await
    }

    async fn delete(&self, provider_id: &str) -> Result<Deletion, CloudError> {
        let Some(name) = node::name_in(provider_id) else { return Ok(Deletion::Gone) };
        self.booting.lock().await.remove(name);
        match self.nodes.delete(name, &DeleteParams::default()).await {
            Err(error) if !has_code(&error, 404) => Err(api_error(error)),
            _ => Ok(Deletion::Gone),
        }
    }

    async fn drift(&self, claim: &NodeClaim, _: &NodeClass) -> Result<Option<String>, CloudError> {
        Ok(faults::drift(claim))
    }

    async fn lead(&self) {
        while let Err(error) = self.resume_boots().await {
            tracing::error!(%error, "cannot find the instances that are booting");
            sleep(10 * RETRY).await;
        }
    }
}
