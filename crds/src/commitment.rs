use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{self, rule};
use crate::{Condition, Requirement};

/// What is paid, and what it covers.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "joiner.sh",
    version = "v1alpha1",
    kind = "Commitment",
    doc = "This cluster's share of a Savings Plan or of Reserved Instances.",
    category = "joiner",
    status = "CommitmentStatus",
    derive = "PartialEq",
    derive = "Default",
    printcolumn = r#"{"name":"Amount","type":"string","jsonPath":".spec.hourlyAmount"}"#,
    printcolumn = r#"{"name":"Used","type":"string","jsonPath":".status.hourlyUsed"}"#,
    printcolumn = r#"{"name":"Utilization","type":"string","jsonPath":".status.utilization"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Ends","type":"string","jsonPath":".spec.ends"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule("has(self.discount) || (has(self.rates) && size(self.rates) > 0)", "set discount, rates or both"),
]))]
pub struct CommitmentSpec {
    /// The dollars an hour that are paid whether they are used or not.
    #[schemars(regex(pattern = schema::PRICE))]
    pub hourly_amount: String,
    /// The percentage off the list price, such as 28%. Without it, only the types in `rates` are covered.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = schema::DISCOUNT))]
    pub discount: Option<String>,
    /// Exact hourly rates, by instance type.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("additionalProperties" = {"type": "string", "pattern": schema::PRICE}))]
    pub rates: BTreeMap<String, String>,
    /// It covers the on-demand instances that pass all these tests, such as one family, or one type in one zone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "crate::requirement::overlay_schema")]
    pub requirements: Vec<Requirement>,
    /// From this time on, it is neither paid nor used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ends: Option<Time>,
}

/// How much of the commitment the cluster's nodes use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommitmentStatus {
    /// In dollars an hour.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hourly_used: Option<String>,
    /// The same, as a percentage of the amount.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub utilization: Option<String>,
    /// Ready, which needs ValidationSucceeded and Active.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
}
