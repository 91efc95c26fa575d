//! Objects written out again, with only what the index reads. The wire types are thus the allow-list: a field that
//! none of them names, such as a container's environment or command, was never kept.

use joiner_crds::condition::READY;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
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
            // They may quote the cloud's errors. A pool's `Ready` only names other conditions, and a plan repeats it.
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

fn custom<K: Resource + Serialize + Clone>(object: &K) -> serde_json::Result<Value> {
    let mut object = object.clone();
    let ObjectMeta { name, namespace, uid, generation, creation_timestamp, deletion_timestamp, labels, .. } =
        object.meta().clone();
    let mut annotations = object.meta_mut().annotations.take();
    annotations.iter_mut().for_each(|all| all.retain(|key, _| is_read(key)));
    *object.meta_mut() = ObjectMeta {
        name,
        namespace,
        uid,
        generation,
        creation_timestamp,
        deletion_timestamp,
        labels,
        annotations,
        ..ObjectMeta::default()
    };
    serde_json::to_value(object)
}
