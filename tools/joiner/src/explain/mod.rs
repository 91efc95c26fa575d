//! Why the plan does what it does with one pod, node or ProvisioningRequest, and why earlier ones were removed.

mod changes;
mod fixes;
mod gangs;
mod history;
mod node;
mod objects;
mod pod;
mod request;
mod target;

use joiner_model::{Plan, Text, Timestamp};
use serde::Serialize;

pub use target::Target;

use crate::Loaded;
use target::Found;

/// Also the JSON format, so fields may be added, but none is renamed or removed.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    /// `pod/NAMESPACE/NAME`, `node/NAME` or `provisioningrequest/NAMESPACE/NAME`.
    pub subject: String,
    pub outcome: &'static str,
    /// The planner's reason, named as in a plan.
    pub kind: Option<&'static str>,
    /// A phrase that follows the subject's name.
    pub reason: String,
    /// The objects that the reason is about, the one at fault first.
    pub objects: Vec<String>,
    pub details: Vec<String>,
    /// Where a pod is or goes.
    pub node: Option<Text>,
    /// What must happen before a kept node can be removed.
    pub until: Option<String>,
    /// When that happens, if it is only a matter of time.
    pub changes_at: Option<Timestamp>,
    pub node_pools: Vec<PoolVerdict>,
    /// Each lets an unschedulable pod schedule, with as few changes as any.
    pub fixes: Vec<Fix>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolVerdict {
    pub name: Text,
    pub weight: u32,
    /// The kind of its refusal, if it refuses the pod.
    pub kind: Option<&'static str>,
    pub reason: String,
    pub instance_types: usize,
    pub constraints: Vec<Removal>,
}

#[derive(Debug, Serialize)]
pub struct Removal {
    pub constraint: String,
    pub removed: Vec<Text>,
    pub left: usize,
}

#[derive(Debug, Serialize)]
pub struct Fix {
    pub changes: Vec<Edit>,
    /// Where the pod went when it was planned with them.
    pub result: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Edit {
    pub object: String,
    pub change: String,
}

fn subject(kind: &str, namespace: &str, name: &str) -> String {
    format!("{}/{namespace}/{name}", kind.to_lowercase())
}

impl Explanation {
    /// The error says that there is no such pod or node, and suggests one.
    pub fn of(loaded: &Loaded, plan: &Plan, target: &Target) -> Result<Self, String> {
        let past = match target {
            Target::Deployment { namespace, name } => {
                return history::of_deployment(loaded, plan, namespace.as_deref(), name);
            }
            Target::Pod { namespace, name } => history::of_pod(loaded, namespace.as_deref(), name),
            Target::Node(name) => history::of_node(loaded, name),
            Target::Request { .. } => None,
        };
        let found = match target.find(loaded, plan) {
            Ok(found) => found,
            Err(error) => return past.ok_or(error),
        };
        Ok(match found {
            Found::Pod(pod) => {
                let mut explanation = pod::explain(loaded, plan, pod);
                explanation.details.extend(past.map(|past| format!("A pod of this name {}.", past.reason)));
                explanation
            }
            Found::Node(node) => node::explain(loaded, plan, node),
            Found::Request(outcome) => request::explain(plan, outcome),
            Found::Ignored(note) => Self {
                subject: subject(note.object.kind.name(), &note.object.namespace, &note.object.name),
                outcome: "Ignored",
                reason: note.remark.to_string(),
                objects: vec![note.object.to_string()],
                ..Self::default()
            },
        })
    }
}
