use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{self, rule};
use crate::{Condition, ResourceList};

/// Which nodes are capped, and at what.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "autoscaling.x-k8s.io",
    version = "v1beta1",
    kind = "CapacityQuota",
    doc = "A cap on nodes across pools, which no launch exceeds.",
    shortname = "cq",
    status = "CapacityQuotaStatus",
    derive = "PartialEq",
    derive = "Default",
    printcolumn = r#"{"name":"Limits","type":"string","jsonPath":".spec.limits.resources"}"#,
    printcolumn = r#"{"name":"Used","type":"string","jsonPath":".status.used.resources"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
pub struct CapacityQuotaSpec {
    /// Without it, every node counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<QuotaSelector>,
    /// The most that the nodes may add up to.
    pub limits: QuotaResources,
}

/// Nodes, by their labels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuotaSelector {
    /// Labels that a node must have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Tests that a node must pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub match_expressions: Vec<QuotaExpression>,
}

/// A test on one label.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [rule(
    "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    "In and NotIn need values, and Exists and DoesNotExist take none",
)]))]
pub struct QuotaExpression {
    /// The label that is tested.
    #[schemars(length(min = 1))]
    pub key: String,
    /// How its value is compared with `values`.
    #[schemars(extend("enum" = ["In", "NotIn", "Exists", "DoesNotExist"]))]
    pub operator: String,
    /// The set for In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

/// Sums over the selected nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct QuotaResources {
    /// Any resource of their capacity, `nodes`, and `joiner.sh/hourly-cost` in dollars.
    pub resources: ResourceList,
}

/// How much of the quota is in use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CapacityQuotaStatus {
    /// NodeClaims that have yet to launch count with the most that they could get.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<QuotaResources>,
    /// Valid.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
}
