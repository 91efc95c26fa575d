use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::schema::{QUALIFIED_NAME, RESERVED_DOMAIN, RESERVED_HOSTNAME, RESERVED_POOL, not_reserved, rule};

/// A test on one node label. Several on one key must all hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<Vec<String>>,
    /// Never set in a NodeOverlay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_values: Option<u32>,
}

impl Requirement {
    pub fn values(&self) -> &[String] {
        self.values.as_deref().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    Gte,
    Lte,
}

impl Operator {
    /// The operator as the API spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::In => "In",
            Self::NotIn => "NotIn",
            Self::Exists => "Exists",
            Self::DoesNotExist => "DoesNotExist",
            Self::Gt => "Gt",
            Self::Lt => "Lt",
            Self::Gte => "Gte",
            Self::Lte => "Lte",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Pool,
    Claim,
    Overlay,
}

pub(crate) fn pool_schema(generator: &mut SchemaGenerator) -> Schema {
    list_schema(Owner::Pool, generator)
}

pub(crate) fn claim_schema(generator: &mut SchemaGenerator) -> Schema {
    list_schema(Owner::Claim, generator)
}

pub(crate) fn overlay_schema(generator: &mut SchemaGenerator) -> Schema {
    list_schema(Owner::Overlay, generator)
}

fn list_schema(owner: Owner, generator: &mut SchemaGenerator) -> Schema {
    let mut key_rules =
        vec![rule(&not_reserved("self"), RESERVED_DOMAIN), rule("self != 'kubernetes.io/hostname'", RESERVED_HOSTNAME)];
    if owner == Owner::Pool {
        key_rules.push(rule("self != 'karpenter.sh/nodepool'", RESERVED_POOL));
    }
    let mut operator = Operator::json_schema(generator);
    operator.insert("description".into(), "How the label's value is compared with `values`.".into());
    let mut properties = json!({
        "key": {
            "description": "The label that is tested.",
            "type": "string", "maxLength": 316, "pattern": QUALIFIED_NAME, "x-kubernetes-validations": key_rules,
        },
        "operator": operator,
        "values": {
            "description": "The set for In and NotIn, or the one whole number for Gt, Lt, Gte and Lte.",
            "type": "array", "items": {"type": "string"}, "x-kubernetes-list-type": "atomic",
        },
    });
    // The rules sit on the entry, not on the list, so that a refusal names the entry.
    let mut rules = vec![
        rule(
            "self.operator != 'In' || (has(self.values) && size(self.values) > 0)",
            "operator In needs at least one value; to allow any value, use Exists",
        ),
        rule(
            "!(self.operator in ['Gt', 'Lt', 'Gte', 'Lte']) || (has(self.values) && size(self.values) == 1 \
             && int(self.values[0]) >= 0)",
            "operators Gt, Lt, Gte and Lte need exactly one value, a whole number of 0 or more",
        ),
    ];
    if owner == Owner::Overlay {
        rules.push(rule(
            "self.operator != 'NotIn' || (has(self.values) && size(self.values) > 0)",
            "operator NotIn needs at least one value; add one or remove the requirement",
        ));
    } else {
        properties["minValues"] = json!({
            "description": "The fewest different values of this label that a launch must be able to choose from.",
            "type": "integer", "minimum": 1, "maximum": 50,
        });
        rules.push(rule(
            "self.operator != 'In' || !has(self.minValues) || !has(self.values) || size(self.values) >= self.minValues",
            "minValues is more than the number of values; list more values or lower it",
        ));
    }
    json_schema!({
        "type": "array",
        "maxItems": 100,
        "x-kubernetes-list-type": "atomic",
        "items": {
            "type": "object", "required": ["key", "operator"], "properties": properties,
            "x-kubernetes-validations": rules,
        },
    })
}
