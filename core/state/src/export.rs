//! Writes objects out with only the fields that the index reads. The `wire` types are the allow-list: a field that they
//! lack, such as a container's environment or command, was never kept.

use joiner_crds::condition::READY;
use kube::Resource;
use serde::Serialize;
use serde_json::Value;

use crate::annotations::is_read;
use crate::object::Content;
use crate::{Kind, Object, drift};

impl Object {
    /// JSON that decodes to an object with the same effect on a snapshot, and that holds nothing else.
    pub fn export(&self) -> serde_json::Result<Value> {
        let kind = self.key().kind;
        let mut value = match self {
            Self::NodePool(pool) => custom(&**pool),
            Self::NodeOverlay(overlay) => custom(&**overlay),
            Self::Commitment(commitment) => custom(&**commitment),
            Self::NodeRemoval(removal) => custom(&**removal),
            Self::CapacityQuota(quota) => custom(&**quota),
            Self::CapacityBuffer(buffer) => custom(&**buffer),
            Self::ProvisioningRequest(request) => custom(&request.redacted()),
            Self::NodeClaim(claim) => {
                let mut claim = claim.clone();
                // They list hundreds of types, and mean nothing once one is chosen.
                if drift::provider_id(&claim).is_some() {
                    claim.spec.requirements.clear();
                }
                custom(&*claim)
            }
            Self::BuiltIn(object) => match &object.content {
                Content::Pod(pod) => serde_json::to_value(pod),
                Content::Node(node) => serde_json::to_value(node),
                Content::Other(body) => serde_json::to_value(body),
            },
        }?;
        if !matches!(self, Self::BuiltIn(_)) {
            // Condition messages may quote the cloud's errors, so they are dropped. A pool's `Ready` message stays: it
            // only names other conditions, and plans show it.
            let conditions = value.pointer_mut("/status/conditions").and_then(Value::as_array_mut);
            let is_read = |condition: &Value| kind == Kind::NodePool && condition["type"] == READY;
            conditions.into_iter().flatten().filter(|it| !is_read(it)).for_each(|it| it["message"] = "".into());
        }
        if let Some(selector) = value.pointer_mut("/spec/selector").filter(|_| kind == Kind::ReplicationController) {
            *selector = selector["matchLabels"].take();
        }
        (value["apiVersion"], value["kind"]) = (kind.api_resource().api_version.into(), kind.name().into());
        Ok(value)
    }
}

/// A custom resource, with only the metadata that the index reads.
fn custom<K: Resource + Serialize + Clone>(object: &K) -> serde_json::Result<Value> {
    let mut object = object.clone();
    let all = std::mem::take(object.meta_mut());
    let kept = object.meta_mut();
    (kept.name, kept.namespace, kept.uid, kept.generation) = (all.name, all.namespace, all.uid, all.generation);
    (kept.creation_timestamp, kept.deletion_timestamp) = (all.creation_timestamp, all.deletion_timestamp);
    (kept.labels, kept.annotations) = (all.labels, all.annotations);
    kept.annotations.iter_mut().for_each(|all| all.retain(|key, _| is_read(key)));
    serde_json::to_value(object)
}
