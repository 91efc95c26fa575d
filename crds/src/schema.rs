//! Schema fragments that several kinds share.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

pub(crate) const DURATION: &str = r"^([0-9]+[smh])+$";
pub(crate) const DURATION_OR_NEVER: &str = r"^(Never|([0-9]+[smh])+)$";
pub(crate) const BUDGET_DURATION: &str = r"^([0-9]+h|([0-9]+h)?[0-9]+m)(0s)?$";
pub(crate) const BUDGET_NODES: &str = r"^([0-9]+|[0-9]{1,2}%|100%)$";
/// Only a rough check: the controller parses the schedule.
pub(crate) const SCHEDULE: &str = r"^@(hourly|midnight|daily|weekly|monthly|yearly|annually)|(.+\s){4}.+$";
pub(crate) const QUALIFIED_NAME: &str =
    r"^(([a-z0-9]([-a-z0-9]*[a-z0-9])?\.)*[a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$";
pub(crate) const LABEL_VALUE: &str = r"^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$";
pub(crate) const API_GROUP: &str = r"^[^/]*$";
pub(crate) const QUANTITY: &str =
    r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([numk]|[KMGTPE]i|[MGTPE]|[eE][+-]?([0-9]+\.?[0-9]*|\.[0-9]+))?$";
pub(crate) const PRICE: &str = r"^[0-9]+(\.[0-9]+)?$";
pub(crate) const DISCOUNT: &str = r"^[0-9]{1,2}(\.[0-9]+)?%$";
pub(crate) const PRICE_ADJUSTMENT: &str = r"^([+-][0-9]*\.?[0-9]+|\+[0-9]*\.?[0-9]+%|-[0-9]{1,2}(\.[0-9]+)?%|-100%)$";
pub(crate) const REASON: &str = r"^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$";
pub(crate) const REASON_OR_EMPTY: &str = r"^([A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?)?$";
pub(crate) const AMI_ID: &str = "ami-[a-z0-9]+";
pub(crate) const SUBNET_ID: &str = "subnet-[a-z0-9]+";
pub(crate) const SECURITY_GROUP_ID: &str = "sg-[a-z0-9]+";
pub(crate) const RESERVATION_ID: &str = "^cr-[a-z0-9]+$";
pub(crate) const PLACEMENT_GROUP_ID: &str = "^pg-[a-z0-9]+$";
pub(crate) const ACCOUNT_ID: &str = "^[0-9]{12}$";
/// Up to 59000Gi, 64000G, 58Ti or 64T. The gaps among the Ti, and the unit without a number, are Karpenter's too.
pub(crate) const VOLUME_SIZE: &str = concat!(
    "^([1-9][0-9]{0,3}Gi?|([1-4][0-9]|5[0-8])[0-9]{3}Gi?|59000Gi|(59|6[0-3])[0-9]{3}G|64000G",
    "|[1-9]?Ti?|([1-5][0-7]|58)Ti|([1-5][0-9]|6[0-4])T)$",
);

/// What a pattern asks for, in words that can follow "write".
pub(crate) fn form_of(pattern: &str) -> &str {
    match pattern {
        DURATION => "whole hours, minutes or seconds, such as 48h or 1m30s",
        DURATION_OR_NEVER => "Never, or whole hours, minutes or seconds, such as 720h or 1m30s",
        BUDGET_DURATION => "whole hours and minutes, such as 8h, 45m or 1h30m",
        BUDGET_NODES => "a whole number, or a whole percentage up to 100%",
        SCHEDULE => "five cron fields, such as \"0 9 * * mon-fri\", or a macro such as @daily",
        QUALIFIED_NAME => crate::names::KEY_FORM,
        LABEL_VALUE => crate::names::VALUE_FORM,
        API_GROUP => "the group alone, without a slash or version",
        QUANTITY => "a quantity, such as 4, 500m or 16Gi",
        PRICE => "a number with no sign, such as 0.25",
        DISCOUNT => "a percentage below 100 with no sign, such as 28%",
        PRICE_ADJUSTMENT => "a signed amount or percentage, such as +0.05 or -20%, down to -100%",
        AMI_ID => "an image's ID, such as ami-0123abcd",
        SUBNET_ID => "a subnet's ID, such as subnet-0123abcd",
        SECURITY_GROUP_ID => "a security group's ID, such as sg-0123abcd",
        RESERVATION_ID => "a capacity reservation's ID, such as cr-0123abcd",
        PLACEMENT_GROUP_ID => "a placement group's ID, such as pg-0123abcd",
        ACCOUNT_ID => "the 12 digits of an account's ID",
        VOLUME_SIZE => "a whole number of Gi, G, Ti or T, such as 100Gi, up to 59000Gi",
        other => other,
    }
}

/// One entry of `x-kubernetes-validations`.
pub(crate) fn rule(rule: &str, message: &str) -> Value {
    json!({"rule": rule, "message": message})
}

/// CEL: the label key `key` is outside the domain `karpenter.sh`, or is one of the two that users may name.
pub(crate) fn not_reserved(key: &str) -> String {
    format!(
        "!{key}.find('^[^/]+').endsWith('karpenter.sh') || {key} == 'karpenter.sh/capacity-type' || {key} == 'karpenter.sh/nodepool'"
    )
}

pub(crate) const RESERVED_DOMAIN: &str = "the domain karpenter.sh is reserved; use a label key in a domain of your own";
pub(crate) const RESERVED_HOSTNAME: &str = "kubernetes.io/hostname is set by each node itself; remove it";
pub(crate) const RESERVED_POOL: &str = "karpenter.sh/nodepool is always the pool's own name; remove it";

/// Keeps pods that don't tolerate it off the node.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code, reason = "gives the schema of k8s-openapi's Taint, with its limits")]
pub(crate) struct Taint {
    /// What a toleration must name.
    #[schemars(length(min = 1), regex(pattern = QUALIFIED_NAME))]
    key: String,
    /// What a toleration with operator Equal must match.
    #[schemars(regex(pattern = QUALIFIED_NAME))]
    value: Option<String>,
    /// What happens to pods that don't tolerate the taint.
    #[schemars(extend("enum" = ["NoSchedule", "PreferNoSchedule", "NoExecute"]))]
    effect: String,
    /// When the taint was added. Leave it out of a NodePool.
    time_added: Option<Time>,
}

/// A list of conditions keyed by type, as Kubernetes defines them.
pub(crate) fn conditions(_: &mut SchemaGenerator) -> Schema {
    condition_list(true)
}

/// The same, but reason and message may be left out.
pub(crate) fn terse_conditions(_: &mut SchemaGenerator) -> Schema {
    condition_list(false)
}

/// Conditions in a list that has no key.
pub(crate) fn unkeyed_conditions(_: &mut SchemaGenerator) -> Schema {
    let mut list = condition_list(true);
    list.remove("x-kubernetes-list-type");
    list.remove("x-kubernetes-list-map-keys");
    list
}

fn condition_list(explained: bool) -> Schema {
    let mut required = vec!["type", "status", "lastTransitionTime"];
    if explained {
        required.extend(["reason", "message"]);
    }
    json_schema!({
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object",
            "required": required,
            "properties": {
                "type": {
                    "description": "The aspect of the object that this is about.",
                    "type": "string", "maxLength": 316, "pattern": QUALIFIED_NAME,
                },
                "status": {
                    "description": "Whether the condition holds.",
                    "type": "string", "enum": ["True", "False", "Unknown"],
                },
                "reason": {
                    "description": "The cause, as one CamelCase word for programs.",
                    "type": "string", "maxLength": 1024, "pattern": if explained { REASON } else { REASON_OR_EMPTY },
                },
                "message": {"description": "The cause, for people.", "type": "string", "maxLength": 32768},
                "observedGeneration": {
                    "description": "The generation of the object that was judged.",
                    "type": "integer", "format": "int64", "minimum": 0,
                },
                "lastTransitionTime": {
                    "description": "When the status last changed.",
                    "type": "string", "format": "date-time",
                },
            },
        },
    })
}
