//! Writes to NodeRemovals. A cluster may lack their CRD, or not allow them.

use joiner_crds::NodeRemoval;
use joiner_model::Timestamp;
use joiner_state::Kind;
use serde_json::json;

use super::{Done, Executor};
use crate::client::{Call, if_found};
use crate::message::Failure;

const PATH: &str = "/apis/joiner.sh/v1alpha1/noderemovals";

impl Executor {
    pub(super) async fn create_removal(&self, removal: &NodeRemoval) -> Done {
        match self.index(Kind::NodeRemoval, Call::post(PATH, removal)).await {
            // The watch has said once that the kind is missing.
            Err(Failure::Api(error)) if error.is_conflict() || error.is_not_found() => Ok(()),
            Err(Failure::Api(error)) if error.is_refusal() => {
                tracing::warn!(%error, "cannot record a node's removal");
                Ok(())
            }
            other => other.map(drop),
        }
    }

    pub(super) async fn finish_removal(&self, name: &str, outcome: &str, at: Timestamp) -> Done {
        let patch = json!({"spec": {"outcome": outcome, "finished": format!("{at:.0}")}});
        self.index(Kind::NodeRemoval, Call::merge_patch(format!("{PATH}/{name}"), &patch)).await.map(drop)
    }

    pub(super) async fn delete_removal(&self, name: &str) -> Done {
        Ok(if_found(self.api.send(Call::delete_any(format!("{PATH}/{name}"))).await).map(drop)?)
    }
}
