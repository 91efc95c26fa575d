//! What a provider may ask of the controller.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use joiner_cloud::Shortage;
use joiner_crds::{NodeClaim, NodeOverlay, NodePool};
use joiner_model::{Text, keys};
use joiner_state::{Index, NodeRecord};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;

use crate::events::{self, Reason, Subject};
use crate::lease::Mandate;
use crate::link::Inbox;
use crate::objects::label;
use crate::state::State;
use crate::{classes, pools};

const SYNC_POLL: Duration = Duration::from_millis(200);

/// A provider's way to the controller. Its `async` methods answer only once the provider has been built.
#[derive(Clone)]
pub struct Host {
    pub(crate) client: Client,
    pub(crate) mandate: Mandate,
    pub(crate) inbox: Inbox,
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

    /// As [`Self::claims`], but it does not wait for a watch that has fallen behind: for what cannot wait.
    pub async fn last_known_claims(&self) -> Vec<Arc<NodeClaim>> {
        self.read_when(State::is_at_work, |index| index.claims().cloned().collect()).await
    }

    /// Whether any machine is a spot one, or any pool could launch one. As [`Self::last_known_claims`].
    pub async fn uses_spot(&self) -> bool {
        let is_spot = |claim: &Arc<NodeClaim>| label(&**claim, keys::CAPACITY_TYPE) == keys::SPOT;
        let uses_spot =
            move |index: &Index| index.claims().any(is_spot) || index.pools().any(|it| pools::allows_spot(it));
        self.read_when(State::is_at_work, uses_spot).await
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
        self.read_when(State::may_act, read).await
    }

    async fn read_when<T: Send + 'static>(
        &self,
        is_ready: fn(&State) -> bool,
        read: impl FnOnce(&Index) -> T + Clone + Send + 'static,
    ) -> T {
        loop {
            let read = read.clone();
            match self.inbox.ask(move |state| is_ready(state).then(|| read(&state.index))).await {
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

    /// Says why spot machines are taken away with no drain, or that they are not. Pools that allow spot then show it.
    pub async fn report_spot_notices(&self, outcome: Result<(), String>) {
        self.inbox.tell(move |state| pools::note_spot_notices(state, outcome)).await;
    }
}
