//! Decodes JSON into objects that have only the fields that the index reads.

use std::borrow::Cow;

use joiner_crds::{CapacityBuffer, CapacityQuota, Commitment, NodeClaim, NodeOverlay, NodePool, NodeRemoval};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::{ApiResource, DynamicResourceScope, Resource};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::wire::{self, Body};
use crate::{Kind, ObjectKey, ProvisioningRequest};

/// An object of a [`Kind`] that the index reads.
#[derive(Clone, Debug)]
pub enum Object {
    NodePool(Box<NodePool>),
    NodeClaim(Box<NodeClaim>),
    NodeOverlay(Box<NodeOverlay>),
    Commitment(Box<Commitment>),
    NodeRemoval(Box<NodeRemoval>),
    CapacityQuota(Box<CapacityQuota>),
    CapacityBuffer(Box<CapacityBuffer>),
    ProvisioningRequest(Box<ProvisioningRequest>),
    BuiltIn(Box<BuiltIn>),
}

/// One of Kubernetes' own objects, with only the fields that the index reads.
#[derive(Clone, Debug)]
pub struct BuiltIn {
    pub(crate) key: ObjectKey,
    pub(crate) content: Content,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Pod(Box<wire::Pod>),
    Node(Box<wire::Node>),
    Other(Body),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{object}: {field}: {problem}")]
pub struct DecodeError {
    pub object: ObjectKey,
    /// Such as `spec.containers[0].resources.requests.cpu`.
    pub field: String,
    pub problem: String,
}

impl Object {
    /// Reads an object by its `apiVersion` and `kind`; `None` if the index has no use for those.
    /// A null field counts as absent, and a missing namespace as `default`.
    pub fn from_json(value: Value) -> Result<Option<Self>, DecodeError> {
        let text = |field: &str| value.get(field).and_then(Value::as_str).unwrap_or_default();
        Kind::of(text("apiVersion"), text("kind")).map(|kind| Self::decode(kind, value)).transpose()
    }

    /// Reads a value of a known kind, such as the server's answer to a write.
    pub fn decode(kind: Kind, mut value: Value) -> Result<Self, DecodeError> {
        drop_nulls(&mut value);
        let text = |field: &str| value.get("metadata").and_then(|meta| meta.get(field)?.as_str()).unwrap_or_default();
        let failure = |field, problem| DecodeError {
            object: ObjectKey::new(kind, text("namespace"), text("name")),
            field,
            problem,
        };
        let object =
            read(kind, &value).map_err(|error| failure(error.path().to_string(), error.inner().to_string()))?;
        if object.key().name.is_empty() {
            return Err(failure("metadata.name".into(), "is missing; give the object a name".into()));
        }
        Ok(object)
    }

    pub fn key(&self) -> ObjectKey {
        match self {
            Self::NodePool(pool) => key_of(Kind::NodePool, &pool.metadata),
            Self::NodeClaim(claim) => key_of(Kind::NodeClaim, &claim.metadata),
            Self::NodeOverlay(overlay) => key_of(Kind::NodeOverlay, &overlay.metadata),
            Self::Commitment(commitment) => key_of(Kind::Commitment, &commitment.metadata),
            Self::NodeRemoval(removal) => key_of(Kind::NodeRemoval, &removal.metadata),
            Self::CapacityQuota(quota) => key_of(Kind::CapacityQuota, &quota.metadata),
            Self::CapacityBuffer(buffer) => key_of(Kind::CapacityBuffer, &buffer.metadata),
            Self::ProvisioningRequest(request) => key_of(Kind::ProvisioningRequest, &request.metadata),
            Self::BuiltIn(object) => object.key.clone(),
        }
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// JSON, as a tree or as text.
trait Input {
    type Error;

    fn parse<T: DeserializeOwned>(&self) -> Result<Box<T>, Self::Error>;
}

impl Input for Value {
    type Error = serde_path_to_error::Error<serde_json::Error>;

    fn parse<T: DeserializeOwned>(&self) -> Result<Box<T>, Self::Error> {
        // Parsing from text reuses that decoder, which keeps the binary small. Only an error needs the slow path.
        serde_json::to_string(self)
            .and_then(|text| serde_json::from_str(&text))
            .or_else(|_| serde_path_to_error::deserialize(self))
    }
}

impl Input for RawValue {
    type Error = serde_json::Error;

    fn parse<T: DeserializeOwned>(&self) -> Result<Box<T>, Self::Error> {
        serde_json::from_str(self.get())
    }
}

fn read<I: Input + ?Sized>(kind: Kind, input: &I) -> Result<Object, I::Error> {
    let built_in = |key, content| Object::BuiltIn(Box::new(BuiltIn { key, content }));
    let body = match kind {
        Kind::NodePool => return input.parse().map(Object::NodePool),
        Kind::NodeClaim => return input.parse().map(Object::NodeClaim),
        Kind::NodeOverlay => return input.parse().map(Object::NodeOverlay),
        Kind::Commitment => return input.parse().map(Object::Commitment),
        Kind::NodeRemoval => return input.parse().map(Object::NodeRemoval),
        Kind::CapacityQuota => return input.parse().map(Object::CapacityQuota),
        Kind::CapacityBuffer => return input.parse().map(Object::CapacityBuffer),
        Kind::ProvisioningRequest => return input.parse().map(Object::ProvisioningRequest),
        Kind::Pod => {
            let mut pod = input.parse::<wire::Pod>()?;
            pod.drop_unread_fields();
            return Ok(built_in(pod.metadata.key(kind), Content::Pod(pod)));
        }
        Kind::Node => {
            return input.parse::<wire::Node>().map(|node| built_in(node.metadata.key(kind), Content::Node(node)));
        }
        Kind::DaemonSet | Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet | Kind::Job => {
            Body::Workload(input.parse()?)
        }
        Kind::ReplicationController => {
            Body::Workload(Box::new((*input.parse::<wire::ReplicationController>()?).into()))
        }
        Kind::KruiseDaemonSetV1Beta1 | Kind::KruiseDaemonSetV1Alpha1 => {
            Body::Workload(Box::new((*input.parse::<wire::KruiseDaemonSet>()?).into()))
        }
        Kind::Namespace => Body::Namespace(input.parse()?),
        Kind::Service => Body::Service(input.parse()?),
        Kind::NetworkPolicy => Body::NetworkPolicy(input.parse()?),
        Kind::PersistentVolumeClaim => Body::VolumeClaim(input.parse()?),
        Kind::PersistentVolume => Body::PersistentVolume(input.parse()?),
        Kind::LimitRange => Body::LimitRange(input.parse()?),
        Kind::PodTemplate => Body::PodTemplate(input.parse()?),
        Kind::PodDisruptionBudget => Body::Pdb(input.parse()?),
        Kind::StorageClass => Body::StorageClass(input.parse()?),
        Kind::CSINode => Body::CsiNode(input.parse()?),
        Kind::CSIDriver => Body::CsiDriver(input.parse()?),
        Kind::CSIStorageCapacity => Body::StorageCapacity(input.parse()?),
        Kind::RuntimeClass => Body::RuntimeClass(input.parse()?),
        Kind::PriorityClass => Body::PriorityClass(input.parse()?),
        Kind::ResourceClaim => Body::ResourceClaim(input.parse()?),
        Kind::ResourceClaimTemplate => Body::ResourceClaimTemplate(input.parse()?),
        Kind::DeviceClass => Body::DeviceClass(input.parse()?),
        Kind::ResourceSlice => Body::ResourceSlice(input.parse()?),
        Kind::DeviceTaintRule | Kind::DeviceTaintRuleV1Beta2 | Kind::DeviceTaintRuleV1Alpha3 => {
            Body::DeviceTaintRule(input.parse()?)
        }
        Kind::Workload => Body::GroupedWorkload(input.parse()?),
        Kind::PodGroupV1Alpha2 | Kind::PodGroupV1Alpha3 | Kind::PodGroupV1Beta1 | Kind::CompositePodGroup => {
            Body::PodGroup(input.parse()?)
        }
        Kind::CoschedulingPodGroup => Body::CoschedulingGroup(input.parse()?),
        Kind::KaiPodGroup => Body::KaiGroup(input.parse()?),
        Kind::KaiTopology => Body::KaiTopology(input.parse()?),
    };
    Ok(built_in(body.meta().key(kind), Content::Other(body)))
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
        // Only decoding from a tree accepts null lists and names the invalid field, but it is slower.
        read(kind, &*self.json).or_else(|error| match serde_json::from_str(self.json.get()) {
            Ok(value) => Object::decode(kind, value),
            Err(_) => Err(DecodeError { object: self.key(kind), field: ".".into(), problem: error.to_string() }),
        })
    }

    pub fn key(&self, kind: Kind) -> ObjectKey {
        key_of(kind, &self.metadata)
    }

    pub fn json(&self) -> &RawValue {
        &self.json
    }
}

fn key_of(kind: Kind, metadata: &ObjectMeta) -> ObjectKey {
    let generated = || Some(metadata.generate_name.as_deref()?.trim_end_matches('-'));
    let name = metadata.name.as_deref().or_else(generated).unwrap_or_default();
    ObjectKey::new(kind, metadata.namespace.as_deref().unwrap_or_default(), name)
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
