//! The IAM policy that the manual ships, and as much of IAM's evaluation as it needs.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use serde_json::Value;

use super::call::Tags;
use super::wire::{items, text};
use super::{ACCOUNT, CLUSTER, NODE_ROLE, QUEUE, REGION};

static POLICY: LazyLock<Value> = LazyLock::new(|| {
    let values = [
        ("AWS::Partition", "aws"),
        ("AWS::Region", REGION),
        ("AWS::AccountId", ACCOUNT),
        ("ClusterName", CLUSTER),
        ("NodeRoleName", NODE_ROLE),
        ("QueueName", QUEUE),
    ];
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../website/examples/eks/controller-policy.json");
    let template = std::fs::read_to_string(path).expect("the manual ships a policy");
    let filled = values.iter().fold(template, |text, (name, value)| text.replace(&format!("${{{name}}}"), value));
    serde_json::from_str(&filled).expect("the manual's policy is JSON")
});

/// One action on one resource. A call needs several.
#[derive(Debug)]
pub(super) struct Access {
    action: String,
    resource: String,
    context: HashMap<String, Vec<String>>,
}

impl Access {
    pub(super) fn new(action: &str, resource: &str) -> Self {
        let access = Self { action: action.into(), resource: resource.into(), context: HashMap::new() };
        access.with("aws:RequestedRegion", REGION)
    }

    pub(super) fn with(mut self, key: &str, value: &str) -> Self {
        self.context.entry(key.into()).or_default().push(value.into());
        self
    }

    pub(super) fn requesting(self, tags: &Tags) -> Self {
        tags.iter()
            .fold(self, |it, (key, value)| it.with(&format!("aws:RequestTag/{key}"), value).with("aws:TagKeys", key))
    }

    pub(super) fn tagged(self, tags: &Tags) -> Self {
        tags.iter().fold(self, |it, (key, value)| it.with(&format!("aws:ResourceTag/{key}"), value))
    }

    pub(super) fn is_allowed(&self) -> Result<bool> {
        for statement in items(&POLICY["Statement"]) {
            anyhow::ensure!(statement["Effect"] == "Allow", "the tests know no effect but Allow");
            if any_like(&statement["Action"], &self.action)
                && any_like(&statement["Resource"], &self.resource)
                && self.meets(&statement["Condition"])?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn meets(&self, condition: &Value) -> Result<bool> {
        let mut is_met = true;
        for (operator, tests) in condition.as_object().into_iter().flatten() {
            for (key, wanted) in tests.as_object().into_iter().flatten() {
                let found = self.context.get(key).map_or(&[][..], Vec::as_slice);
                let is_equal = |value: &String| texts(wanted).contains(&value.as_str());
                is_met &= match operator.as_str() {
                    "StringEquals" => found.iter().any(is_equal),
                    "StringLike" => found.iter().any(|value| any_like(wanted, value)),
                    "StringEqualsIfExists" | "ForAllValues:StringEquals" => found.iter().all(is_equal),
                    other => bail!("the tests lack the condition operator {other}"),
                };
            }
        }
        Ok(is_met)
    }
}

/// Every action that the policy names.
pub(crate) fn actions() -> impl Iterator<Item = &'static str> {
    items(&POLICY["Statement"]).iter().flat_map(|statement| texts(&statement["Action"]))
}

/// A policy may give one text in place of a list.
fn texts(value: &Value) -> Vec<&str> {
    value.as_str().map_or_else(|| items(value).iter().map(text).collect(), |one| vec![one])
}

fn any_like(patterns: &Value, value: &str) -> bool {
    texts(patterns).iter().any(|pattern| is_like(pattern, value))
}

fn is_like(pattern: &str, value: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return pattern == value };
    let Some(rest) = value.strip_prefix(start) else { return false };
    (0..=rest.len()).any(|at| rest.get(at..).is_some_and(|end| is_like(pattern, end)))
}
