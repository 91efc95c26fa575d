//! The patches that take a pod out of its ReplicaSet, and put it back.

use joiner_model::keys;
use joiner_state::{Detached, RawObject};
use kube::ResourceExt;
use kube::core::PartialObjectMeta;
use serde_json::{Value, json};

use crate::client::{Call, path};
use crate::objects::{annotation, is_deleting, name_of};

type Pod = PartialObjectMeta<k8s_openapi::api::core::v1::Pod>;

/// `None` if the pod is no longer as `detached` assumes. The reference to the Deployment has it collected with that.
pub(crate) fn detach(pod: &RawObject, detached: &Detached, deployment_uid: &str) -> Option<Call> {
    let pod: Pod = serde_json::from_str(pod.json().get()).ok()?;
    let has_hash = pod.labels().get(keys::TEMPLATE_HASH).is_some_and(|hash| **hash == *detached.hash);
    let deployment =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": detached.deployment, "uid": deployment_uid});
    let owners = pod.owner_references().iter().map(|it| json!(it)).chain([deployment]).collect();
    (has_hash && !is_deleting(&pod)).then(|| patch(&pod, Value::Null, json!(detached).to_string().into(), owners))
}

/// `None` if the pod is not detached. Its ReplicaSet adopts it again.
pub(crate) fn reattach(pod: &RawObject) -> Option<Call> {
    let pod: Pod = serde_json::from_str(pod.json().get()).ok()?;
    let detached: Detached = serde_json::from_str(annotation(&pod, keys::DETACHED)?).ok()?;
    let owners = pod.owner_references().iter().filter(|it| it.kind != "Deployment" || it.name != *detached.deployment);
    Some(patch(&pod, json!(detached.hash), Value::Null, owners.map(|it| json!(it)).collect()))
}

fn patch(pod: &Pod, hash: Value, detached: Value, owners: Value) -> Call {
    let metadata = json!({
        "uid": pod.metadata.uid,
        "resourceVersion": pod.metadata.resource_version,
        "labels": {keys::TEMPLATE_HASH: hash},
        "annotations": {keys::DETACHED: detached},
        "ownerReferences": owners,
    });
    Call::merge_patch(path::pod(&pod.namespace().unwrap_or_default(), name_of(pod)), &json!({"metadata": metadata}))
}
