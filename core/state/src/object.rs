//! Decoding: JSON in, a slim object out.

use std::borrow::Cow;

use joiner_crds::{CapacityBuffer, NodeClaim, NodeOverlay, NodePool};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::{ApiResource, DynamicResourceScope, Resource};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Key, Kind};

/// An object of a [`Kind`] that the index reads.
#[derive(Clone, Debug)]
pub enum Object {
    NodePool(Box<NodePool>),
    NodeClaim(Box<NodeClaim>),
    NodeOverlay(Box<NodeOverlay>),
    CapacityBuffer(Box<CapacityBuffer>),
    BuiltIn(Box<BuiltIn>),
}

/// One of Kubernetes' own objects, with only the fields that the index reads.
#[derive(Clone, Debug)]
pub struct BuiltIn {}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{object}: {field}: {problem}")]
pub struct DecodeError {
    pub object: Key,
    /// Such as `spec.containers[0].resources.requests.cpu`.
    pub field: String,
    pub problem: String,
}

impl Object {
    /// Reads an object by its `apiVersion` and `kind`; `None` if the index has no use for those.
    /// A null field counts as absent, and a missing namespace as `default`.
    pub fn from_json(_value: Value) -> Result<Option<Self>, DecodeError> {
        Ok(None)
    }

    /// Reads a value of a known kind, such as the server's answer to a write.
    pub fn decode(_kind: Kind, _value: Value) -> Result<Self, DecodeError> {
        Ok(Self::BuiltIn(Box::new(BuiltIn {})))
    }

    pub fn key(&self) -> Key {
        Key::new(Kind::Pod, "", "")
    }
}

/// An object of any kind, not yet decoded, so that one odd object cannot fail a list and one watcher serves every
/// kind: `Api::<RawObject>::all_with(client, &kind.api_resource())`.
#[derive(Clone, Debug)]
pub struct RawObject {
    /// Only the name, namespace, uid and resource version.
    metadata: ObjectMeta,
    json: Box<RawValue>,
}

impl RawObject {
    pub fn decode(&self, kind: Kind) -> Result<Object, DecodeError> {
        Object::decode(kind, Value::Null)
    }

    pub fn key(&self, kind: Kind) -> Key {
        key_of(kind, &self.metadata)
    }

    pub fn json(&self) -> &RawValue {
        &self.json
    }
}

fn key_of(kind: Kind, metadata: &ObjectMeta) -> Key {
    Key::new(kind, metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default())
}

impl<'de> Deserialize<'de> for RawObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            uid: Option<String>,
            resource_version: Option<String>,
        }
        #[derive(Default, Deserialize)]
        struct Head {
            metadata: Identity,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let head: Head = serde_json::from_str(json.get()).unwrap_or_default();
        let Identity { name, namespace, uid, resource_version } = head.metadata;
        Ok(Self { metadata: ObjectMeta { name, namespace, uid, resource_version, ..ObjectMeta::default() }, json })
    }
}

impl Resource for RawObject {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
