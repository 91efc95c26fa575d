use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{CustomResource, CustomResourceExt, Resource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Condition;
use crate::duration::{self, DurationError};
use crate::schema;

/// Settings for the nodes of the simulated cloud.
// The type that kube derives insists on a spec, which a class may leave out.
#[derive(Resource, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[resource(inherit = WithSpec)]
#[serde(default, into = "WithSpec")]
pub struct KWOKNodeClass {
    pub metadata: ObjectMeta,
    pub spec: KWOKNodeClassSpec,
    pub status: Option<KWOKNodeClassStatus>,
}

impl KWOKNodeClass {
    pub fn new(name: &str, spec: KWOKNodeClassSpec) -> Self {
        Self { metadata: ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() }, spec, status: None }
    }
}

impl From<KWOKNodeClass> for WithSpec {
    fn from(class: KWOKNodeClass) -> Self {
        Self { metadata: class.metadata, spec: class.spec, status: class.status }
    }
}

pub(crate) fn crd() -> CustomResourceDefinition {
    WithSpec::crd()
}

/// How the simulated nodes behave.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "karpenter.kwok.sh",
    version = "v1alpha1",
    kind = "KWOKNodeClass",
    plural = "kwoknodeclasses",
    doc = "Settings for the nodes of the simulated cloud.",
    category = "karpenter",
    shortname = "kwoknc",
    shortname = "kwokncs",
    status = "KWOKNodeClassStatus",
    root = "WithSpec"
)]
#[serde(rename_all = "camelCase")]
pub struct KWOKNodeClassSpec {
    /// The time from a launch until its Node appears.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = schema::DURATION))]
    pub node_registration_delay: Option<String>,
}

impl KWOKNodeClassSpec {
    /// Zero if the field is absent.
    pub fn node_registration_delay(&self) -> Result<Duration, DurationError> {
        self.node_registration_delay.as_deref().map_or(Ok(Duration::ZERO), duration::parse)
    }
}

/// Whether nodes can be launched. A class is Ready until someone writes otherwise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("default" = {"conditions": [
    {"type": "Ready", "status": "True", "reason": "Ready", "message": "", "lastTransitionTime": "2024-01-01T01:01:01Z"},
]}))]
pub struct KWOKNodeClassStatus {
    /// Ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::unkeyed_conditions")]
    pub conditions: Vec<Condition>,
}
