//! What a provider may ask of the controller that hosts it.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use joiner_crds::{NodeClaim, NodeOverlay, NodePool};
use joiner_model::Text;
use joiner_state::NodeRecord;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Client, ResourceExt};
use tokio::sync::oneshot::{self, Sender as Reply};

use crate::{CloudError, EventReason, Interruption, Runtime, Shortage};

const RETRY: Duration = Duration::from_millis(200);

/// The methods of [`Host`], as messages. The controller drops a [`Reply`] while it cannot answer, and is asked again.
#[derive(Debug)]
pub enum Request {
    Claims { may_be_stale: bool, reply: Reply<Vec<Arc<NodeClaim>>> },
    Pools(Reply<Vec<Arc<NodePool>>>),
    Overlays(Reply<Vec<Arc<NodeOverlay>>>),
    Node(Text, Reply<Option<Arc<NodeRecord>>>),
    UsesSpot(Reply<bool>),
    Repairable(BTreeSet<String>, Reply<BTreeSet<String>>),
    Interrupt { claim: Text, uid: Option<String>, interruption: Interruption, reply: Reply<Result<bool, CloudError>> },
    Publish(Box<ObjectReference>, EventReason<'static>, String),
    PublishOnNodeAndClaim(Text, EventReason<'static>, String),
    Avoid(Vec<Shortage>, Duration),
    RefreshCatalog(Text),
    SpotNotices(Result<(), String>),
}

#[async_trait::async_trait]
pub trait Controller: Send + Sync {
    fn may_write(&self) -> Result<(), &'static str>;

    async fn send(&self, request: Request);
}

/// A provider's way to the controller. Its `async` methods answer only once the provider has been built.
#[derive(Clone)]
pub struct Host {
    client: Client,
    runtime: Runtime,
    controller: Arc<dyn Controller>,
}

impl Host {
    pub fn new(client: Client, runtime: Runtime, controller: Arc<dyn Controller>) -> Self {
        Self { client, runtime, controller }
    }

    /// It shares the controller's rate limit, and writes only while this process leads.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// Why this process may change nothing in the cloud, if so. Ask at the last moment before a request leaves: a
    /// process may be frozen, and lose its lease, at any point before that.
    pub fn may_write(&self) -> Result<(), &'static str> {
        self.controller.may_write()
    }

    /// The provider's claims. Waits until this process leads or shadows, and its watches are current.
    pub async fn claims(&self) -> Vec<Arc<NodeClaim>> {
        self.ask(|reply| Request::Claims { may_be_stale: false, reply }).await
    }

    /// As [`Self::claims`], but it does not wait for a watch that has fallen behind.
    pub async fn last_known_claims(&self) -> Vec<Arc<NodeClaim>> {
        self.ask(|reply| Request::Claims { may_be_stale: true, reply }).await
    }

    /// Whether any instance is a spot one, or any pool could launch one. Waits as [`Self::last_known_claims`] does.
    pub async fn uses_spot(&self) -> bool {
        self.ask(Request::UsesSpot).await
    }

    /// Waits as [`Self::claims`] does.
    pub async fn pools(&self) -> Vec<Arc<NodePool>> {
        self.ask(Request::Pools).await
    }

    /// The overlays that are in use. Waits as [`Self::claims`] does.
    pub async fn overlays(&self) -> Vec<Arc<NodeOverlay>> {
        self.ask(Request::Overlays).await
    }

    /// Waits as [`Self::claims`] does.
    pub async fn node(&self, name: &str) -> Option<Arc<NodeRecord>> {
        self.ask(|reply| Request::Node(name.into(), reply)).await
    }

    /// Deletes the claim, and plans for its pods at once. Repeating the call is harmless, and finishes one that failed.
    /// Returns false for a scheduled interruption that has to wait for others. Make those calls one at a time.
    pub async fn interrupt(&self, claim: &NodeClaim, interruption: Interruption) -> Result<bool, CloudError> {
        self.ask(|reply| Request::Interrupt { claim: claim.name_any().into(), uid: claim.uid(), interruption, reply })
            .await
    }

    /// Of the claims that the cloud finds broken, those that may be repaired. None may while too many are unhealthy.
    pub async fn repairable(&self, broken: BTreeSet<String>) -> BTreeSet<String> {
        self.ask(|reply| Request::Repairable(broken.clone(), reply)).await
    }

    pub async fn publish(&self, object: &ObjectReference, reason: EventReason<'static>, message: impl Display) {
        self.controller.send(Request::Publish(Box::new(object.clone()), reason, message.to_string())).await;
    }

    pub async fn publish_on_node_and_claim(&self, claim: &str, reason: EventReason<'static>, message: impl Display) {
        self.controller.send(Request::PublishOnNodeAndClaim(claim.into(), reason, message.to_string())).await;
    }

    /// Keeps offerings out of plans and launches.
    pub async fn avoid(&self, shortages: Vec<Shortage>, duration: Duration) {
        self.controller.send(Request::Avoid(shortages, duration)).await;
    }

    /// Has [`crate::Provider::catalog`] called again.
    pub async fn refresh_catalog(&self, class: &str) {
        self.controller.send(Request::RefreshCatalog(class.into())).await;
    }

    /// Says whether spot interruption notices arrive, or why not. Pools that allow spot show it as a condition.
    pub async fn report_spot_notices(&self, outcome: Result<(), String>) {
        self.controller.send(Request::SpotNotices(outcome)).await;
    }

    async fn ask<T>(&self, request: impl Fn(Reply<T>) -> Request) -> T {
        loop {
            let (reply, answer) = oneshot::channel();
            self.controller.send(request(reply)).await;
            match answer.await {
                Ok(answer) => return answer,
                Err(_) => tokio::time::sleep(RETRY).await,
            }
        }
    }
}
