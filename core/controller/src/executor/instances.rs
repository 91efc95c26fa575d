//! Terminating instances, and removing claims that have none.

use std::sync::Arc;

use joiner_cloud::Deletion;
use joiner_crds::NodeClaim;
use joiner_crds::condition::INSTANCE_TERMINATING;
use joiner_model::Text;
use kube::ResourceExt;

use super::{Done, Executor};
use crate::events::reasons;
use crate::message::{DeletionCause, Orphan, Signal};
use crate::metrics::karpenter::INSTANCE_TERMINATION;
use crate::objects::{FINALIZER, has_finalizer, name_of, pool_of, true_since};

impl Executor {
    pub(super) async fn terminate(&self, provider_id: Text, claim: Option<&NodeClaim>) -> Done {
        let (started, answer) = (self.runtime.now(), self.cloud.delete(&provider_id).await);
        match (&answer, claim) {
            (Err(error), Some(claim)) => {
                let (name, message) = (name_of(claim).into(), error.to_string());
                self.signal(Signal::Publish { name, reason: reasons::FAILED_TERMINATING, message }).await?;
            }
            (Ok(Deletion::Gone), Some(claim)) => {
                let took =
                    self.runtime.now().duration_since(true_since(claim, INSTANCE_TERMINATING).unwrap_or(started));
                INSTANCE_TERMINATION.observe(&[("nodepool", pool_of(claim))], took.as_secs_f64());
            }
            _ => {}
        }
        self.signal(Signal::InstanceTerminating { provider_id, answer: answer? }).await
    }

    /// A listing also lacks an instance that has lost a tag, so the cloud is asked about this one.
    pub(super) async fn delete_claim_if_lost(&self, claim: Arc<NodeClaim>) -> Done {
        if self.cloud.get(&claim).await?.is_some() {
            return Ok(());
        }
        let why = "its instance is gone".into();
        self.delete_claim(claim, DeletionCause::Failed { reason: "garbage_collected", why }).await
    }

    pub(super) async fn remove_orphan(&self, Orphan { instance, node }: Orphan) -> Done {
        tracing::warn!("provider-id" = instance.provider_id, "removing an instance that no nodeclaim owns");
        // A node that may run pods is drained first, and the next collection finds its instance again.
        if !node.as_ref().is_some_and(|node| has_finalizer(&node.finalizers)) {
            self.cloud.delete(&instance.provider_id).await?;
        }
        match node {
            Some(node) => self.delete_node(&node).await,
            None => Ok(()),
        }
    }

    /// The reply to its launch may have been lost, so the cloud is asked first.
    pub(super) async fn release_unlaunched(&self, claim: &NodeClaim) -> Done {
        let mut new = claim.clone();
        match self.cloud.get(claim).await? {
            Some(instance) => new.status.get_or_insert_default().provider_id = Some(instance.provider_id),
            None => new.finalizers_mut().retain(|finalizer| finalizer != FINALIZER),
        }
        self.update_claim(claim, &new).await
    }
}
