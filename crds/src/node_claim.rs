use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::{api::core::v1::Taint, apimachinery::pkg::apis::meta::v1::Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::duration::{self, DurationError};
use crate::schema::{self, rule};
use crate::{Condition, Requirement, ResourceList};

pub(crate) const DEFAULT_EXPIRE_AFTER: &str = "720h";

/// The node that is wanted. It cannot be changed.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "karpenter.sh",
    version = "v1",
    kind = "NodeClaim",
    doc = "An order for one node, and the record of its instance from launch to termination.",
    category = "karpenter",
    status = "NodeClaimStatus",
    derive = "PartialEq",
    derive = "Default",
    printcolumn = r#"{"name":"Type","type":"string","jsonPath":".metadata.labels.node\\.kubernetes\\.io/instance-type"}"#,
    printcolumn = r#"{"name":"Capacity","type":"string","jsonPath":".metadata.labels.karpenter\\.sh/capacity-type"}"#,
    printcolumn = r#"{"name":"Zone","type":"string","jsonPath":".metadata.labels.topology\\.kubernetes\\.io/zone"}"#,
    printcolumn = r#"{"name":"Node","type":"string","jsonPath":".status.nodeName"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"ImageID","type":"string","priority":1,"jsonPath":".status.imageID"}"#,
    printcolumn = r#"{"name":"ID","type":"string","priority":1,"jsonPath":".status.providerID"}"#,
    printcolumn = r#"{"name":"NodePool","type":"string","priority":1,"jsonPath":".metadata.labels.karpenter\\.sh/nodepool"}"#,
    printcolumn = r#"{"name":"NodeClass","type":"string","priority":1,"jsonPath":".spec.nodeClassRef.name"}"#,
    printcolumn = r#"{"name":"Drifted","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Drifted\")].status"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule("oldSelf == self", "the spec of a NodeClaim cannot change; delete the claim and create another"),
]))]
pub struct NodeClaimSpec {
    /// Tests that the node's labels must all pass. The provider launches the cheapest offering that does.
    #[schemars(schema_with = "crate::requirement::claim_schema")]
    pub requirements: Vec<Requirement>,
    /// The provider's settings for the node.
    pub node_class_ref: NodeClassRef,
    /// The room that the node must have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<ResourceRequests>,
    /// Put on the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<schema::Taint>>", extend("x-kubernetes-list-type" = "atomic"))]
    pub taints: Option<Vec<Taint>>,
    /// Put on the node when it joins. It counts as initialized once a daemon has removed them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<schema::Taint>>", extend("x-kubernetes-list-type" = "atomic"))]
    pub startup_taints: Option<Vec<Taint>>,
    /// The age at which the claim is deleted, or Never.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = schema::DURATION_OR_NEVER), extend("default" = DEFAULT_EXPIRE_AFTER))]
    pub expire_after: Option<String>,
    /// The longest that the node's drain may take, counted from the claim's deletion.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = schema::DURATION))]
    pub termination_grace_period: Option<String>,
}

impl NodeClaim {
    /// The annotation with the requirements that the CRD of an older Karpenter would refuse, as a JSON list.
    pub const MORE_REQUIREMENTS: &str = "joiner.sh/requirements";

    /// Those of the spec, and those of [`Self::MORE_REQUIREMENTS`].
    pub fn all_requirements(&self) -> Result<Vec<Requirement>, String> {
        let key = Self::MORE_REQUIREMENTS;
        let text = self.metadata.annotations.as_ref().and_then(|all| all.get(key));
        let more: Vec<Requirement> = serde_json::from_str(text.map_or("[]", String::as_str)).map_err(|error| {
            format!("the annotation {key} is not a list of requirements; delete the NodeClaim: {error}")
        })?;
        Ok(self.spec.requirements.iter().cloned().chain(more).collect())
    }
}

impl NodeClaimSpec {
    /// `None` is `Never`.
    pub fn expire_after(&self) -> Result<Option<Duration>, DurationError> {
        expire_after(self.expire_after.as_deref())
    }

    pub fn termination_grace_period(&self) -> Result<Option<Duration>, DurationError> {
        self.termination_grace_period.as_deref().map(duration::parse).transpose()
    }

    pub fn requests(&self) -> Option<&ResourceList> {
        self.resources.as_ref()?.requests.as_ref()
    }
}

pub(crate) fn expire_after(text: Option<&str>) -> Result<Option<Duration>, DurationError> {
    duration::parse_or_never(text.unwrap_or(DEFAULT_EXPIRE_AFTER))
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct NodeClassRef {
    /// The class's API group, without a version.
    #[schemars(length(min = 1), regex(pattern = schema::API_GROUP))]
    pub group: String,
    /// The class's kind.
    #[schemars(length(min = 1))]
    pub kind: String,
    /// The class's name.
    #[schemars(length(min = 1))]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResourceRequests {
    /// The total requests of the pods that the node is for, daemons included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests: Option<ResourceList>,
}

/// The instance that was launched.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeClaimStatus {
    /// The Node, once it has registered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_name: Option<String>,
    /// The provider's name for the instance.
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// The image that the instance booted.
    #[serde(rename = "imageID", skip_serializing_if = "Option::is_none")]
    pub image_id: Option<String>,
    /// The resources that the node is expected to have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<Arc<ResourceList>>,
    /// The part of them that is left for pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocatable: Option<Arc<ResourceList>>,
    /// When a pod last came or went. consolidateAfter counts from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_pod_event_time: Option<Time>,
    /// Ready, which needs Launched, Registered and Initialized; and the steps of disruption and termination.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::terse_conditions")]
    pub conditions: Vec<Condition>,
}
