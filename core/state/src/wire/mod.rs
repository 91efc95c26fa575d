//! The JSON forms of Kubernetes objects, with only the fields that the index reads.
//!
//! Every field may be absent, and enumerations stay text, so that a value from a newer Kubernetes still decodes.
//! Every field is also written to the snapshots that users share, so none may hold a secret.

mod cluster;
mod devices;
mod gang;
mod pod;
mod storage;
mod workload;

use std::collections::BTreeMap;
use std::fmt;

use joiner_model::{Labels, Quantity, Resources, Text, Timestamp, keys};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use thin_vec::ThinVec;

pub(crate) use cluster::*;
pub(crate) use devices::*;
pub(crate) use gang::*;
pub(crate) use pod::*;
pub(crate) use storage::*;
pub(crate) use workload::*;

use crate::{Kind, ObjectKey};

/// Declares structs whose fields are all optional and spelt in camel case.
macro_rules! wire {
    ($($(#[$doc:meta])* struct $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, serde::Serialize)]
        #[serde(rename_all = "camelCase", default, expecting = "a map of fields")]
        pub(crate) struct $name {
            $($(#[$attribute])* #[serde(skip_serializing_if = "crate::wire::is_default")] pub(crate) $field: $type,)*
        }
    )*};
}
use wire;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares [`Body`], with a variant for each type.
macro_rules! bodies {
    ($($type:ident,)*) => {
        /// An object that is kept as it was read.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub(crate) enum Body {
            $($type(Box<$type>),)*
        }

        impl Body {
            pub(crate) fn meta(&self) -> &Meta {
                match self {
                    $(Self::$type(object) => &object.metadata,)*
                }
            }

            pub(crate) fn meta_mut(&mut self) -> &mut Meta {
                match self {
                    $(Self::$type(object) => &mut object.metadata,)*
                }
            }
        }

        $(impl InBody for $type {
            fn of(body: &Body) -> Option<&Self> {
                if let Body::$type(object) = body { Some(object) } else { None }
            }
        })*
    };
}

bodies! {
    Namespace,
    Service,
    NetworkPolicy,
    LimitRange,
    RuntimeClass,
    PriorityClass,
    Pdb,
    Workload,
    PodTemplate,
    VolumeClaim,
    PersistentVolume,
    StorageClass,
    CsiNode,
    CsiDriver,
    StorageCapacity,
    ResourceClaim,
    ResourceClaimTemplate,
    DeviceClass,
    ResourceSlice,
    DeviceTaintRule,
    GroupedWorkload,
    PodGroup,
    CoschedulingGroup,
    KaiGroup,
    KaiTopology,
}

pub(crate) trait InBody {
    fn of(body: &Body) -> Option<&Self>;
}

wire! {
    struct Meta {
        name: Text,
        generate_name: Text,
        namespace: Text,
        uid: Text,
        resource_version: Text,
        generation: i64,
        creation_timestamp: Option<Timestamp>,
        deletion_timestamp: Option<Timestamp>,
        labels: Labels,
        #[serde(serialize_with = "crate::annotations::serialize")]
        annotations: Labels,
        finalizers: ThinVec<Text>,
        owner_references: ThinVec<Reference>,
    }

    struct Reference {
        api_version: Text,
        kind: Text,
        name: Text,
        uid: Text,
        controller: Option<bool>,
        block_owner_deletion: Option<bool>,
    }

    struct Condition {
        #[serde(rename = "type")]
        type_: Text,
        status: Text,
        reason: Text,
        #[serde(rename = "message", deserialize_with = "gang::quota_phrase")]
        quota_phrase: String,
        last_transition_time: Option<Timestamp>,
    }

    /// A field of which only the presence is read.
    struct Empty {}

    struct Expression {
        key: Text,
        operator: Text,
        values: ThinVec<Text>,
    }

    struct LabelSelector {
        match_labels: Labels,
        match_expressions: ThinVec<Expression>,
    }

    struct NodeSelector {
        node_selector_terms: ThinVec<NodeTerm>,
    }

    struct NodeTerm {
        match_expressions: ThinVec<Expression>,
        match_fields: ThinVec<Expression>,
    }
}

impl Meta {
    pub(crate) fn key(&self, kind: Kind) -> ObjectKey {
        let name = if self.name.is_empty() { self.generate_name.trim_end_matches('-') } else { &self.name };
        ObjectKey::new(kind, &self.namespace, name)
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(|value| &**value)
    }

    pub(crate) fn controller(&self) -> Option<&Reference> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true))
    }

    pub(crate) fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }
}

impl From<Reference> for OwnerReference {
    fn from(Reference { api_version, kind, name, uid, controller, block_owner_deletion }: Reference) -> Self {
        let [api_version, kind, name, uid] = [api_version, kind, name, uid].map(|it| it.to_string());
        Self { api_version, kind, name, uid, controller, block_owner_deletion }
    }
}

pub(crate) fn condition<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// Exact amounts by resource name.
pub(crate) type Amounts = BTreeMap<Text, Amount>;

/// A quantity that is not negative, written as text or as a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Amount(pub(crate) Quantity);

impl Amount {
    pub(crate) fn thousandths(self) -> i64 {
        self.0.amount_of(keys::CPU).max(0)
    }
}

pub(crate) fn rounded(amounts: &Amounts) -> Resources {
    amounts.iter().map(|(name, amount)| (name.clone(), amount.0.amount_of(name))).collect()
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl de::Visitor<'_> for Amount {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity such as 500m, 2 or 1.5Gi")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        match text.parse::<Quantity>().map_err(E::custom)? {
            quantity if quantity.is_negative() => Err(E::custom("is negative; write an amount of 0 or more")),
            quantity => Ok(Self(quantity)),
        }
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self, E> {
        self.visit_str(&number.to_string())
    }
}
