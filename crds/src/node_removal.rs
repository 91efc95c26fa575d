use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// When and why the node was removed, and what it ran.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "joiner.sh",
    version = "v1alpha1",
    kind = "NodeRemoval",
    doc = "The record of one removed node. It has the name of the node's NodeClaim, and only Joiner writes it.",
    category = "joiner",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Node","type":"string","jsonPath":".spec.node"}"#,
    printcolumn = r#"{"name":"Type","type":"string","jsonPath":".spec.instanceType"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".spec.reason"}"#,
    printcolumn = r#"{"name":"Pods","type":"integer","jsonPath":".spec.podCount"}"#,
    printcolumn = r#"{"name":"Saving/h","type":"string","jsonPath":".spec.hourlySaving"}"#,
    printcolumn = r#"{"name":"Outcome","type":"string","jsonPath":".spec.outcome"}"#,
    printcolumn = r#"{"name":"Started","type":"string","jsonPath":".spec.started"}"#,
    printcolumn = r#"{"name":"Detail","type":"string","priority":1,"jsonPath":".spec.detail"}"#,
    printcolumn = r#"{"name":"Replacements","type":"string","priority":1,"jsonPath":".spec.replacements"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct NodeRemovalSpec {
    /// The Node's name.
    pub node: String,
    /// Its pool.
    pub node_pool: String,
    /// Its instance type.
    pub instance_type: String,
    /// Its zone.
    pub zone: String,
    /// Such as spot.
    pub capacity_type: String,
    /// Empty, Underutilized, Drifted, Expired, Interrupted, Unhealthy, NeverInitialized, Surplus, Failed, or Deleted if
    /// somebody else deleted it.
    pub reason: String,
    /// Such as the kind of drift or interruption.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// When its NodeClaim was deleted.
    pub started: Time,
    /// When its NodeClaim was gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished: Option<Time>,
    /// Draining, and then Removed, or Forced if some pod was deleted without an eviction.
    pub outcome: String,
    /// In dollars, of the whole move that it was part of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hourly_saving: Option<String>,
    /// How many nodes that move removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes_in_move: Option<u32>,
    /// The first 20 NodeClaims that the move launched.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replacements: Vec<String>,
    /// How many pods it ran, apart from DaemonSets'.
    pub pod_count: u32,
    /// The first 250 of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<RemovedPod>,
}

/// A pod that lost its node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct RemovedPod {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Such as Deployment/web.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
}

impl NodeRemovalSpec {
    pub const INTERRUPTED: &str = "Interrupted";
    pub const DRAINING: &str = "Draining";
}
