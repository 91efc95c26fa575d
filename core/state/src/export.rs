//! Objects written out again, with only what the index reads. The wire types are thus the allow-list: a field that
//! none of them names, such as a container's environment or command, was never kept.

use joiner_crds::condition::READY;
use joiner_model::{Labels, keys};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Resource;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::object::Content;
use crate::{DO_NOT_DISRUPT, Kind, Object, drift, gang, pod, pool, request, store};

const ANNOTATIONS: &[&str] = &[
    DO_NOT_DISRUPT,
    drift::HASH,
    drift::HASH_VERSION,
    gang::KAI_GROUP,
    keys::CORDON,
    keys::DEVICES,
    keys::INTERRUPTED,
    keys::PAUSE,
    keys::REQUESTED_DRIVERS,
    keys::SAFE_TO_EVICT,
    keys::SCALE_DOWN_DISABLED,
    keys::TERMINATION_DEADLINE,
    pod::DAEMON_POD,
    pod::DELETION_COST,
    pod::MIRROR,
    pool::MARGIN,
    request::CONSUMES[0],
    request::CONSUMES[1],
];

pub(crate) fn is_read(annotation: &str) -> bool {
    ANNOTATIONS.contains(&annotation)
        || store::ANNOTATIONS.contains(&annotation)
        || annotation == joiner_crds::NodeClaim::MORE_REQUIREMENTS
        || crate::devices::SHARE_ANNOTATIONS.contains(&annotation)
        || gang::TAS_ANNOTATIONS.contains(&annotation)
}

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

pub(crate) fn annotations<S: Serializer>(all: &Labels, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(all.iter().filter(|(key, _)| is_read(key)))
}
