//! What a provider may ask of the controller.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use joiner_cloud::{CloudError, Shortage};
use joiner_crds::{NodeClaim, NodeOverlay, NodePool};
use joiner_model::{Text, Timestamp};
use joiner_state::{Index, NodeRecord};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Client, ResourceExt};

use crate::events::{self, Reason, Subject, reasons};
use crate::lease::Mandate;
use crate::link::Inbox;
use crate::objects::{is_deleting, name_of};
use crate::queue::Failure;
use crate::state::State;
use crate::{classes, metrics, provisioning, termination};

const SYNC_POLL: Duration = Duration::from_millis(200);

/// A provider's way to the controller. Its `async` methods answer only once the provider has been built.
#[derive(Clone)]
pub struct Host {
    pub(crate) client: Client,
    pub(crate) mandate: Mandate,
    pub(crate) inbox: Inbox,
}

/// The cloud is about to take a machine away, or has found it broken.
#[derive(Clone, Copy, Debug)]
pub struct Interruption {
    reason: &'static str,
    is_forceful: bool,
    avoid_offering_for: Option<Duration>,
}

impl Interruption {
    /// `reason` labels `karpenter_nodeclaims_disrupted_total`.
    pub const fn new(reason: &'static str) -> Self {
        Self { reason, is_forceful: false, avoid_offering_for: None }
    }

    /// The drain waits for no PodDisruptionBudget, annotation or grace period.
    pub const fn forceful(self) -> Self {
        Self { is_forceful: true, ..self }
    }

    /// The machine's own offering is not launched again for this long.
    pub const fn avoiding_offering_for(self, duration: Duration) -> Self {
        Self { avoid_offering_for: Some(duration), ..self }
    }
}

impl Host {
    /// It shares the controller's rate limit, and writes only while this process leads.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Why this process may change nothing in the cloud, if so. Ask at the last moment before a request leaves: a
    /// process may be frozen, and deposed, at any point before that.
    pub fn may_write(&self) -> Result<(), &'static str> {
        self.mandate.check()
    }

    /// The provider's claims, from the controller's watch. Waits until that is current and this process is at work.
    pub async fn claims(&self) -> Vec<Arc<NodeClaim>> {
        self.read(|index| index.claims().cloned().collect()).await
    }

    /// As [`Self::claims`].
    pub async fn pools(&self) -> Vec<Arc<NodePool>> {
        self.read(|index| index.pools().cloned().collect()).await
    }

    /// The overlays that are in use. As [`Self::claims`].
    pub async fn overlays(&self) -> Vec<Arc<NodeOverlay>> {
        self.read(|index| index.overlays().filter(|(_, verdict)| verdict.is_ok()).map(|(it, _)| it.clone()).collect())
            .await
    }

    /// As [`Self::claims`].
    pub async fn node(&self, name: &str) -> Option<Arc<NodeRecord>> {
        let name = Text::from(name);
        self.read(move |index| index.node(&name).cloned()).await
    }

    async fn read<T: Send + 'static>(&self, read: impl FnOnce(&Index) -> T + Clone + Send + 'static) -> T {
        loop {
            let read = read.clone();
            match self.inbox.ask(|state| state.may_act().then(|| read(&state.index))).await {
                Some(found) => return found,
                None => tokio::time::sleep(SYNC_POLL).await,
            }
        }
    }

    pub async fn publish(&self, object: &ObjectReference, reason: Reason<'static>, message: impl Display) {
        let (subject, message) = (Subject::from(object), message.to_string());
        self.inbox.tell(move |state| _ = state.events.publish(subject, reason, message)).await;
    }

    /// Publishes on the claim of this name, and on its Node.
    pub async fn publish_on_machine(&self, claim: &str, reason: Reason<'static>, message: impl Display) {
        let (claim, message) = (Text::from(claim), message.to_string());
        self.inbox.tell(move |state| events::on_node_and_claim(state, &claim, reason, message)).await;
    }

    /// Keeps offerings out of plans and launches.
    pub async fn avoid(&self, shortages: Vec<Shortage>, duration: Duration) {
        self.inbox.tell(move |state| classes::avoid_for(state, shortages, duration)).await;
    }

    /// Has [`joiner_cloud::Provider::catalog`] asked again.
    pub async fn refresh_catalog(&self, class: &str) {
        let class = Text::from(class);
        self.inbox.tell(move |state| classes::refresh_soon(state, &class)).await;
    }

    /// Deletes the claim, and plans a place for its pods at once. Repeating it is harmless, and finishes one that failed.
    pub async fn interrupt(&self, claim: &NodeClaim, interruption: Interruption) -> Result<(), CloudError> {
        self.remove(claim, interruption).await.map_err(|error| CloudError::new("InterruptionFailed", error))
    }

    async fn remove(&self, claim: &NodeClaim, interruption: Interruption) -> Result<(), Failure> {
        let (name, uid) = (Text::from(name_of(claim)), claim.uid());
        let prepare = move |state: &mut State| {
            let claim = state.index.claim(&name).filter(|claim| claim.uid() == uid)?.clone();
            // Before the deletion, which starts a plan.
            if let Some(duration) = interruption.avoid_offering_for {
                classes::avoid_offering_of(state, claim.clone(), duration);
            }
            Some((state.link.clone(), claim))
        };
        let Some((link, claim)) = self.inbox.ask(prepare).await else { return Ok(()) };
        if !is_deleting(&*claim) {
            link.delete_claim(&claim).await?;
            let deleted = claim.clone();
            link.tell(move |state| announce(state, &deleted, interruption)).await;
        }
        if interruption.is_forceful {
            termination::end_grace(&link, &claim, Timestamp::now()).await?;
        }
        Ok(())
    }
}

fn announce(state: &mut State, claim: &NodeClaim, Interruption { reason, is_forceful, .. }: Interruption) {
    tracing::info!(NodeClaim = name_of(claim), reason, "deleted an interrupted nodeclaim");
    let message = format_args!("The node is drained and deleted: {reason}");
    events::on_node_and_claim(state, name_of(claim), reasons::INTERRUPTED, message);
    metrics::count_drained(claim, reason, "", is_forceful);
    provisioning::hurry(state);
}
