//! The terms that find things in an AWS account.
//!
//! Some rules refuse a mix of fields only if every term has it. That is all that Karpenter refuses, and a class that
//! it has stored must stay valid.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Tags;
use crate::schema::{self, rule};

/// Finds subnets by ID, or else by tags.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SubnetTerm {
    /// A subnet's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = schema::SUBNET_ID))]
    pub id: Option<String>,
    /// Tags that must all be there. The value * is any value.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("maxProperties" = 20, "x-kubernetes-validations" = tag_rules()))]
    pub tags: Option<Tags>,
}

/// Finds security groups by ID, by name, or by tags.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SecurityGroupTerm {
    /// A group's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = schema::SECURITY_GROUP_ID))]
    pub id: Option<String>,
    /// A group's own name, not its Name tag. It may have wildcards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Tags that must all be there. The value * is any value.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("maxProperties" = 20, "x-kubernetes-validations" = tag_rules()))]
    pub tags: Option<Tags>,
}

/// Finds images by alias, by ID, through an SSM parameter, or by name and tags.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AmiTerm {
    /// EKS's own images, as family@version. With the version latest, each new image replaces the nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 30), extend("x-kubernetes-validations" = [
        rule(
            "self.matches('^(al2|al2023|bottlerocket|windows20(19|22|25))@.+$')",
            "write family@version, with the family al2, al2023, bottlerocket, windows2019, windows2022 or windows2025",
        ),
        rule(
            "!self.startsWith('windows') || self.matches('^[^@]*@latest(@|$)')",
            "Windows images cannot be pinned by an alias; use the version latest, or select them by id",
        ),
    ]))]
    pub alias: Option<String>,
    /// An image's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = schema::AMI_ID))]
    pub id: Option<String>,
    /// An image's name. It may have wildcards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// An account's ID, self, amazon or aws-marketplace. For a name, the default is self and amazon.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// The name or ARN of an SSM parameter that holds an image's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssm_parameter: Option<String>,
    /// Tags that must all be there. The value * is any value.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("maxProperties" = 20, "x-kubernetes-validations" = tag_rules()))]
    pub tags: Option<Tags>,
}

/// Finds capacity reservations by ID, or else by the other fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CapacityReservationTerm {
    /// A reservation's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = schema::RESERVATION_ID))]
    pub id: Option<String>,
    /// The account that owns the reservations.
    #[serde(rename = "ownerID", skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = schema::ACCOUNT_ID))]
    pub owner_id: Option<String>,
    /// Whether the reservations take any instance that fits, or only those that name them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["open", "targeted"]))]
    pub instance_match_criteria: Option<String>,
    /// Tags that must all be there. The value * is any value.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("maxProperties" = 20, "x-kubernetes-validations" = tag_rules()))]
    pub tags: Option<Tags>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    rule("has(self.id) != has(self.name)", "set either the group's id or its name, and not both"),
]))]
pub struct PlacementGroupSelector {
    /// The group's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = schema::PLACEMENT_GROUP_ID))]
    pub id: Option<String>,
    /// The group's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub name: Option<String>,
}

pub(super) fn subnet_rules() -> Vec<Value> {
    let mut rules = term_rules(&["id", "tags"]);
    rules.push(alone_in_some_term("id", &["tags"]));
    rules
}

pub(super) fn security_group_rules() -> Vec<Value> {
    let mut rules = term_rules(&["id", "name", "tags"]);
    rules.extend([alone_in_some_term("id", &["name", "tags"]), alone_in_some_term("name", &["id", "tags"])]);
    rules
}

pub(super) fn ami_rules() -> Vec<Value> {
    let mut rules = term_rules(&["alias", "id", "name", "ssmParameter", "tags"]);
    rules.extend([
        alone("all", "id", &["name", "owner", "tags"]),
        alone("all", "alias", &["id", "name", "owner", "tags"]),
        rule("self.size() < 2 || self.all(t, !has(t.alias))", "an alias must be the only term; remove the others"),
    ]);
    rules
}

pub(super) fn capacity_reservation_rules() -> Vec<Value> {
    let mut rules = term_rules(&["id", "instanceMatchCriteria", "tags"]);
    rules.push(alone_in_some_term("id", &["instanceMatchCriteria", "ownerID", "tags"]));
    rules
}

fn tag_rules() -> [Value; 1] {
    [rule("self.all(k, k != '' && self[k] != '')", "a tag's key or value is empty; to match any value, write *")]
}

fn term_rules(searches: &[&str]) -> Vec<Value> {
    vec![
        rule("self.size() > 0", "the list is empty; add a term"),
        rule(&format!("self.all(t, {})", any_of(searches)), &format!("each term needs one of {}", searches.join(", "))),
    ]
}

fn alone_in_some_term(field: &str, others: &[&str]) -> Value {
    alone("exists", field, others)
}

fn alone(quantifier: &str, field: &str, others: &[&str]) -> Value {
    rule(
        &format!("self.size() == 0 || self.{quantifier}(t, !has(t.{field}) || !({}))", any_of(others)),
        &format!("{field} cannot share a term with any of {}; give it a term of its own", others.join(", ")),
    )
}

fn any_of(fields: &[&str]) -> String {
    fields.iter().map(|field| format!("has(t.{field})")).collect::<Vec<_>>().join(" || ")
}
