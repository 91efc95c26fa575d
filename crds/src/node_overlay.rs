use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{self, rule};
use crate::{Condition, Requirement, ResourceList};

/// Which instance types to correct, and how.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "karpenter.sh",
    version = "v1alpha1",
    kind = "NodeOverlay",
    doc = "A correction to the prices or resources that the provider lists for some instance types.",
    category = "karpenter",
    shortname = "overlays",
    status = "NodeOverlayStatus",
    derive = "PartialEq",
    derive = "Default",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Weight","type":"integer","priority":1,"jsonPath":".spec.weight"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule("!(has(self.price) && has(self.priceAdjustment))", "set price or priceAdjustment, not both"),
]))]
pub struct NodeOverlaySpec {
    /// The overlay applies to the offerings that pass all these tests.
    #[schemars(schema_with = "crate::requirement::overlay_schema")]
    pub requirements: Vec<Requirement>,
    /// An hourly price to use in place of the provider's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = schema::PRICE))]
    pub price: Option<String>,
    /// A change to the provider's price: a signed amount or percentage, such as +0.05 or -20%.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = schema::PRICE_ADJUSTMENT))]
    pub price_adjustment: Option<String>,
    /// Extended resources that these nodes will have.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [rule(
        "!('cpu' in self || 'memory' in self || 'ephemeral-storage' in self || 'pods' in self)",
        "an overlay adds only extended resources; remove cpu, memory, ephemeral-storage and pods",
    )]))]
    pub capacity: Option<ResourceList>,
    /// Where overlays overlap, the highest weight wins. No weight counts as 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10000))]
    pub weight: Option<i32>,
}

/// Whether the overlay is in use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeOverlayStatus {
    /// Ready, which needs ValidationSucceeded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
}
