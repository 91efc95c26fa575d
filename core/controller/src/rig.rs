//! A leader's state with no cluster behind it and a clock that tests set: for what takes minutes in real time.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use joiner_cloud::{CloudError, Deletion, Instance, Launch, LaunchError, NodeClass, Provider, RepairPolicy};
use joiner_crds::{KWOKNodeClass, NodeClaim};
use joiner_model::{Catalog, Text, Timestamp};
use joiner_state::Object;
use kube::api::ApiResource;
use kube::client::Body;
use kube::runtime::watcher::Event;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::client::Api;
use crate::cloud::Cloud;
use crate::lease::Mandate;
use crate::link::{Inbox, Link, Message};
use crate::objects::FINALIZER;
use crate::queue::Step;
use crate::state::{Role, State};
use crate::{classes, lock, options};

pub(crate) struct Rig {
    pub(crate) state: State,
    writes: Arc<Mutex<Vec<String>>>,
    version: u64,
    pub(crate) inbox: mpsc::Receiver<Message>,
}

impl Rig {
    /// It has a ready class called `default`. Its API server and its cloud never answer.
    pub(crate) fn new() -> Self {
        let writes = Arc::<Mutex<Vec<String>>>::default();
        let log = writes.clone();
        let server = tower::service_fn(move |request: http::Request<Body>| {
            if request.method() != http::Method::GET && !request.uri().path().ends_with("/events") {
                lock(&log).push(format!("{} {}", request.method(), request.uri().path()));
            }
            std::future::pending::<Result<http::Response<Body>, tower::BoxError>>()
        });
        let (sender, inbox) = mpsc::channel(1000);
        let cloud = Cloud::new(Arc::new(Silent), Mandate::Unconditional);
        let link = Link::new(Api(kube::Client::new(server, "default")), cloud, Inbox(sender));
        let mut state = State::new(options::tests::parse("").unwrap(), link);
        (state.role, state.now) = (Role::Leader, Timestamp::from_second(1_800_000_000).unwrap());
        state.watches.assume_synced(true);
        let class =
            json!({"metadata": {"name": "default"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        classes::observe(&mut state, Event::Apply(serde_json::from_str(&class.to_string()).unwrap()));
        state.classes.assume_described();
        Self { state, writes, version: 0, inbox }
    }

    /// Shows the state an object, as a watch would. Its name is its uid.
    pub(crate) fn apply(&mut self, api_version: &str, kind: &str, name: &str, mut object: Value) {
        self.version += 1;
        (object["apiVersion"], object["kind"]) = (json!(api_version), json!(kind));
        let metadata = &mut object["metadata"];
        (metadata["name"], metadata["uid"]) = (json!(name), json!(name));
        metadata["resourceVersion"] = json!(self.version.to_string());
        metadata["creationTimestamp"] = json!(self.state.now);
        let changes = self.state.index.apply(Object::from_json(object).unwrap().unwrap());
        self.state.absorb(changes);
    }

    /// A claim with these conditions True. Its provider ID is its name.
    pub(crate) fn claim(&mut self, name: &str, conditions: &[&str], mut object: Value) {
        let now = self.state.now;
        let conditions: Vec<_> =
            conditions.iter().map(|it| json!({"type": it, "status": "True", "lastTransitionTime": now})).collect();
        object["metadata"]["finalizers"] = json!([FINALIZER]);
        object["metadata"]["labels"] = json!({&self.state.class_label: "default"});
        object["spec"]["nodeClassRef"] =
            json!({"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"});
        object["spec"]["requirements"] = json!([]);
        (object["status"]["providerID"], object["status"]["conditions"]) = (json!(name), json!(conditions));
        self.apply("karpenter.sh/v1", "NodeClaim", name, object);
    }

    /// The method and path of each write that a step sends before it needs an answer.
    pub(crate) async fn first_writes(&self, step: Step) -> Vec<String> {
        if let Step::Run(mut operation) = step {
            // Requests pass through a task of the client's.
            for _ in 0..10 {
                assert!((&mut operation).now_or_never().is_none(), "nothing answers it");
                tokio::task::yield_now().await;
            }
        }
        std::mem::take(&mut lock(&self.writes))
    }
}

/// A cloud that never answers.
pub(crate) struct Silent;

#[async_trait::async_trait]
impl Provider for Silent {
    fn name(&self) -> &'static str {
        "silent"
    }

    fn class_resource(&self) -> ApiResource {
        ApiResource::erase::<KWOKNodeClass>(&())
    }

    fn label_domain(&self) -> &'static str {
        "karpenter.kwok.sh"
    }

    fn well_known_labels(&self) -> BTreeSet<Text> {
        BTreeSet::new()
    }

    fn repair_policies(&self) -> Vec<RepairPolicy> {
        Vec::new()
    }

    async fn catalog(&self, _: &NodeClass) -> Result<Arc<Catalog>, CloudError> {
        std::future::pending().await
    }

    async fn launch(&self, _: Launch<'_>) -> Result<Instance, LaunchError> {
        std::future::pending().await
    }

    async fn get(&self, _: &NodeClaim) -> Result<Option<Instance>, CloudError> {
        std::future::pending().await
    }

    async fn list(&self) -> Result<Vec<Instance>, CloudError> {
        std::future::pending().await
    }

    async fn delete(&self, _: &str) -> Result<Deletion, CloudError> {
        std::future::pending().await
    }

    async fn drift(&self, _: &NodeClaim, _: &NodeClass) -> Result<Option<String>, CloudError> {
        std::future::pending().await
    }

    async fn lead(&self) {
        std::future::pending().await
    }
}
