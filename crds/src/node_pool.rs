use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::Taint;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::duration::{self, DurationError};
use crate::node_claim::{DEFAULT_EXPIRE_AFTER, expire_after};
use crate::schema::{self, rule};
use crate::{Condition, NodeClaimSpec, NodeClassRef, Requirement, ResourceList};

const DEFAULT_BUDGET: &str = "10%";
const DEFAULT_CONSOLIDATE_AFTER: &str = "0s";

/// Which nodes the pool may launch, how many, and when they may be taken away.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "karpenter.sh",
    version = "v1",
    kind = "NodePool",
    doc = "A family of nodes that are launched for pending pods, or kept at a fixed number.",
    category = "karpenter",
    status = "NodePoolStatus",
    derive = "PartialEq",
    derive = "Default",
    scale(spec_replicas_path = ".spec.replicas", status_replicas_path = ".status.nodes"),
    printcolumn = r#"{"name":"NodeClass","type":"string","jsonPath":".spec.template.spec.nodeClassRef.name"}"#,
    printcolumn = r#"{"name":"Nodes","type":"string","jsonPath":".status.nodes"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Weight","type":"integer","priority":1,"jsonPath":".spec.weight"}"#,
    printcolumn = r#"{"name":"CPU","type":"string","priority":1,"jsonPath":".status.resources.cpu"}"#,
    printcolumn = r#"{"name":"Memory","type":"string","priority":1,"jsonPath":".status.resources.memory"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule(
        "has(oldSelf.replicas) == has(self.replicas)",
        "replicas cannot be added to a pool or removed from it; create another pool",
    ),
    rule("!(has(self.replicas) && has(self.weight))", "a pool with replicas has no weight; remove one of the two"),
    rule(
        "!(has(self.replicas) && has(self.limits)) || size(self.limits) == ('nodes' in self.limits ? 1 : 0)",
        "a pool with replicas can limit only nodes; remove the other limits",
    ),
]))]
pub struct NodePoolSpec {
    /// What each node of the pool is made from.
    pub template: Template,
    /// When nodes may be removed or replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = {"consolidateAfter": DEFAULT_CONSOLIDATE_AFTER}))]
    pub disruption: Option<Disruption>,
    /// The most that the pool's nodes may add up to, by resource. `nodes` limits their number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<ResourceList>,
    /// Pools of higher weight are tried first. No weight counts as 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub weight: Option<i32>,
    /// Makes the pool static: it keeps this many nodes, whatever pods there are.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub replicas: Option<i64>,
}

impl NodePoolSpec {
    pub fn consolidation_policy(&self) -> ConsolidationPolicy {
        self.disruption.as_ref().and_then(|disruption| disruption.consolidation_policy).unwrap_or_default()
    }

    /// `None` is `Never`.
    pub fn consolidate_after(&self) -> Result<Option<Duration>, DurationError> {
        let text = self.disruption.as_ref().and_then(|disruption| disruption.consolidate_after.as_deref());
        duration::parse_or_never(text.unwrap_or(DEFAULT_CONSOLIDATE_AFTER))
    }

    /// The default budget if the field is absent. An empty list stays empty, and limits nothing.
    pub fn budgets(&self) -> Vec<Budget> {
        let budgets = self.disruption.as_ref().and_then(|disruption| disruption.budgets.clone());
        budgets.unwrap_or_else(|| vec![Budget::default()])
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Template {
    /// Labels and annotations for each node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<TemplateMetadata>,
    /// The spec of each NodeClaim.
    pub spec: TemplateSpec,
}

impl Template {
    pub fn labels(&self) -> impl Iterator<Item = (&String, &String)> {
        self.metadata.iter().flat_map(|metadata| &metadata.labels).flatten()
    }

    pub fn annotations(&self) -> impl Iterator<Item = (&String, &String)> {
        self.metadata.iter().flat_map(|metadata| &metadata.annotations).flatten()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    /// Put on each NodeClaim and node. Pods may select on them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "labels_schema")]
    pub labels: Option<BTreeMap<String, String>>,
    /// Put on each NodeClaim and node.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-map-type" = "granular"))]
    pub annotations: Option<BTreeMap<String, String>>,
}

fn labels_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": 100,
        "additionalProperties": {"type": "string", "maxLength": 63, "pattern": schema::LABEL_VALUE},
        "x-kubernetes-map-type": "atomic",
        "x-kubernetes-validations": [
            rule(&format!("self.all(key, {})", schema::not_reserved("key")), schema::RESERVED_DOMAIN),
            rule("!('kubernetes.io/hostname' in self)", schema::RESERVED_HOSTNAME),
            rule("!('karpenter.sh/nodepool' in self)", schema::RESERVED_POOL),
        ],
    })
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateSpec {
    /// Tests that a node's labels must all pass. They choose instance types, zones and capacity types.
    #[schemars(schema_with = "crate::requirement::pool_schema")]
    pub requirements: Vec<Requirement>,
    /// The provider's settings for the nodes. Only the name can be changed.
    #[schemars(extend("x-kubernetes-validations" = [
        rule("oldSelf.group == self.group", "the group of a pool's node class cannot change; create another pool"),
        rule("oldSelf.kind == self.kind", "the kind of a pool's node class cannot change; create another pool"),
    ]))]
    pub node_class_ref: NodeClassRef,
    /// Put on each node. Only pods that tolerate them get a node from this pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<schema::Taint>>", extend("x-kubernetes-list-type" = "atomic"))]
    pub taints: Option<Vec<Taint>>,
    /// Put on each new node, for a daemon to remove. Pods need not tolerate them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<schema::Taint>>", extend("x-kubernetes-list-type" = "atomic"))]
    pub startup_taints: Option<Vec<Taint>>,
    /// The age at which a node is drained and deleted, or Never.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = schema::DURATION_OR_NEVER), extend("default" = DEFAULT_EXPIRE_AFTER))]
    pub expire_after: Option<String>,
    /// The longest a drain may take. Pods that still block it then are deleted. Without it a drain waits for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = schema::DURATION))]
    pub termination_grace_period: Option<String>,
}

impl TemplateSpec {
    /// `None` is `Never`.
    pub fn expire_after(&self) -> Result<Option<Duration>, DurationError> {
        expire_after(self.expire_after.as_deref())
    }

    pub fn termination_grace_period(&self) -> Result<Option<Duration>, DurationError> {
        self.termination_grace_period.as_deref().map(duration::parse).transpose()
    }
}

/// A claim with the template's fields and no requests.
impl From<TemplateSpec> for NodeClaimSpec {
    fn from(template: TemplateSpec) -> Self {
        Self {
            requirements: template.requirements,
            node_class_ref: template.node_class_ref,
            taints: template.taints,
            startup_taints: template.startup_taints,
            expire_after: template.expire_after,
            termination_grace_period: template.termination_grace_period,
            resources: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Disruption {
    /// Which nodes may be removed or replaced to save money.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = ConsolidationPolicy::default()))]
    pub consolidation_policy: Option<ConsolidationPolicy>,
    /// How long a node's pods must stay the same before it is consolidated, or Never.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = schema::DURATION_OR_NEVER), extend("default" = DEFAULT_CONSOLIDATE_AFTER))]
    pub consolidate_after: Option<String>,
    /// Limits on how many nodes are disrupted at once. The tightest active one counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 50), extend("default" = [Budget::default()], "x-kubernetes-list-type" = "atomic"))]
    pub budgets: Option<Vec<Budget>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConsolidationPolicy {
    WhenEmpty,
    #[default]
    WhenEmptyOrUnderutilized,
    Balanced,
}

/// A limit on how many nodes are disrupted at once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("required" = ["nodes"], "x-kubernetes-validations" = [rule(
    "has(self.duration) == has(self.schedule)",
    "schedule and duration go together; set both or neither",
)]))]
pub struct Budget {
    /// A number of nodes, or a percentage of the pool's.
    #[serde(default = "default_budget")]
    #[schemars(regex(pattern = schema::BUDGET_NODES))]
    pub nodes: String,
    /// The kinds of disruption that the budget limits. Without it, all.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 50), extend("x-kubernetes-list-type" = "set"))]
    pub reasons: Option<Vec<DisruptionReason>>,
    /// When the budget becomes active: a cron expression, in UTC unless a time zone is set. Without it, it always is.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = schema::SCHEDULE))]
    pub schedule: Option<String>,
    /// How long it then stays active, in hours and minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = schema::BUDGET_DURATION))]
    pub duration: Option<String>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { nodes: default_budget(), reasons: None, schedule: None, duration: None }
    }
}

fn default_budget() -> String {
    DEFAULT_BUDGET.to_owned()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DisruptionReason {
    Underutilized,
    Empty,
    Drifted,
}

/// What the pool has now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodePoolStatus {
    /// The total capacity of the pool's nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<ResourceList>,
    /// The number of nodes.
    #[serde(default)]
    pub nodes: i64,
    /// The generation of the node class that NodeRegistrationHealthy is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_class_observed_generation: Option<i64>,
    /// Ready, which needs ValidationSucceeded and NodeClassReady; and NodeRegistrationHealthy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
}
