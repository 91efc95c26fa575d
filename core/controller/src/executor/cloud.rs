//! Calls to the provider, each with a deadline and metrics. Those that change anything need the permit.

use std::sync::Arc;
use std::time::Duration;

use joiner_cloud::{CloudError, Deletion, Instance, Launch, LaunchError, NodeClass, Provider};
use joiner_crds::NodeClaim;
use joiner_model::Catalog;
use tokio::time::{Instant, timeout};

use crate::metrics::karpenter::{CLOUD_ERRORS, CLOUD_TIME};
use crate::write_permit::WritePermit;

const DEADLINE: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub(crate) struct Cloud {
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) permit: WritePermit,
}

impl Cloud {
    pub(crate) async fn catalog(&self, class: &NodeClass) -> Result<Arc<Catalog>, CloudError> {
        self.call("nodeclass", "GetInstanceTypes", self.provider.catalog(class), reason).await
    }

    pub(crate) async fn launch(&self, launch: Launch<'_>) -> Result<Instance, LaunchError> {
        let reason = |error: &LaunchError| match error {
            LaunchError::InsufficientCapacity { .. } => "InsufficientCapacityError",
            LaunchError::ClassNotReady(_) => "NodeClassNotReadyError",
            LaunchError::Failed(error) | LaunchError::Refused { error, .. } => error.reason,
        };
        self.as_leader(self.call("nodeclaim.lifecycle", "Create", self.provider.launch(launch), reason)).await?
    }

    pub(crate) async fn get(&self, claim: &NodeClaim) -> Result<Option<Instance>, CloudError> {
        self.call("nodeclaim.lifecycle", "Get", self.provider.get(claim), reason).await
    }

    pub(crate) async fn list(&self) -> Result<Vec<Instance>, CloudError> {
        self.call("nodeclaim.garbagecollection", "List", self.provider.list(), reason).await
    }

    pub(crate) async fn delete(&self, provider_id: &str) -> Result<Deletion, CloudError> {
        self.as_leader(self.call("nodeclaim.lifecycle", "Delete", self.provider.delete(provider_id), reason)).await?
    }

    pub(crate) async fn drift(&self, claim: &NodeClaim, class: &NodeClass) -> Result<Option<String>, CloudError> {
        self.call("nodeclaim.disruption", "IsDrifted", self.provider.drift(claim, class), reason).await
    }

    async fn as_leader<T>(&self, call: impl Future<Output = T>) -> Result<T, CloudError> {
        self.permit.guard(call).await.map_err(|why| CloudError::new("NotLeader", why))
    }

    async fn call<T, E: From<CloudError>>(
        &self,
        controller: &str,
        method: &str,
        call: impl Future<Output = Result<T, E>>,
        reason: fn(&E) -> &'static str,
    ) -> Result<T, E> {
        let started = Instant::now();
        let late = |_| Err(CloudError::new("Timeout", format!("the cloud did not answer in {DEADLINE:?}")).into());
        let outcome = timeout(DEADLINE, call).await.unwrap_or_else(late);
        let labels = [("controller", controller), ("method", method), ("provider", self.provider.name())];
        CLOUD_TIME.observe(&labels, started.elapsed().as_secs_f64());
        if let Err(error) = &outcome {
            CLOUD_ERRORS.inc(&[&labels[..], &[("error", reason(error))]].concat());
        }
        outcome
    }
}

fn reason(error: &CloudError) -> &'static str {
    error.reason
}
