//! Which pod, node or request is meant.

use std::sync::Arc;

use joiner_model::{GangOutcome, Node, Plan, Pod};
use joiner_state::{Kind, Note};

use crate::Loaded;
use crate::words::abridged;

#[derive(Clone, Debug)]
pub enum Target {
    /// With no namespace, whichever pod has the name.
    Pod { namespace: Option<String>, name: String },
    /// A Node or its NodeClaim.
    Node(String),
    /// Only its history is explained.
    Deployment { namespace: Option<String>, name: String },
    /// A ProvisioningRequest, found as a pod is.
    Request { namespace: Option<String>, name: String },
}

pub(super) enum Found<'a> {
    Pod(&'a Arc<Pod>),
    /// A pod or request that the planner was not given.
    Ignored(&'a Note),
    Node(&'a Node),
    Request(&'a GangOutcome),
}

impl Target {
    /// Reads `pod/NAMESPACE/NAME`, `node/NAME` or `provreq/NAMESPACE/NAME`, with kubectl's other names for the kinds.
    pub fn parse(text: &str, namespace: Option<&str>) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').filter(|(_, name)| !name.is_empty()).unwrap_or_default();
        let (namespace, own) =
            name.split_once('/').map_or((namespace, name), |(namespace, own)| (Some(namespace), own));
        let namespace = namespace.map(str::to_owned);
        match kind.to_lowercase().as_str() {
            "pod" | "pods" | "po" => Ok(Self::Pod { namespace, name: own.to_owned() }),
            "provisioningrequest" | "provisioningrequests" | "provreq" | "provreqs" => {
                Ok(Self::Request { namespace, name: own.to_owned() })
            }
            "deployment" | "deployments" | "deploy" => Ok(Self::Deployment { namespace, name: own.to_owned() }),
            "node" | "nodes" | "no" | "nodeclaim" | "nodeclaims" => Ok(Self::Node(name.to_owned())),
            _ => Err(format!(
                "cannot explain {text}; write pod/NAMESPACE/NAME, node/NAME, deployment/NAMESPACE/NAME or provreq/NAMESPACE/NAME"
            )),
        }
    }

    pub(super) fn find<'a>(&self, loaded: &'a Loaded, plan: &'a Plan) -> Result<Found<'a>, String> {
        match self {
            Self::Pod { namespace, name } => {
                let pods = || loaded.snapshot.all_pods().map(|pod| (&*pod.namespace, &*pod.name, Found::Pod(pod)));
                find_named(loaded, Kind::Pod, pods, namespace.as_deref(), name)
            }
            Self::Request { namespace, name } => {
                let kind = Kind::ProvisioningRequest;
                let requests = || {
                    let outcomes = plan.gangs.iter().filter(|it| *it.gang.object.kind == *kind.name());
                    outcomes.map(|it| (&*it.gang.object.namespace, &*it.gang.object.name, Found::Request(it)))
                };
                find_named(loaded, kind, requests, namespace.as_deref(), name)
            }
            Self::Deployment { name, .. } => Err(format!("Deployment {name} is no pod or node")),
            Self::Node(name) => {
                let nodes = || loaded.snapshot.nodes.iter();
                let by_claim = || nodes().find(|node| node.claim.as_ref().is_some_and(|claim| *claim.name == **name));
                let found = nodes().find(|node| *node.name == **name).or_else(by_claim);
                found.map(|node| Found::Node(node)).ok_or_else(|| {
                    let hint = suggestion(name, nodes().map(|node| (&*node.name, node.name.to_string())), "node");
                    format!("there is no node {name}{}", hint.unwrap_or_default())
                })
            }
        }
    }
}

/// `planned` lists those of the kind that the planner knows, each with its namespace and name.
fn find_named<'a, I: Iterator<Item = (&'a str, &'a str, Found<'a>)>>(
    loaded: &'a Loaded,
    kind: Kind,
    planned: impl Fn() -> I,
    namespace: Option<&str>,
    name: &str,
) -> Result<Found<'a>, String> {
    let all = || {
        let ignored = loaded.remarks.iter().filter(|note| note.object.kind == kind);
        planned().chain(ignored.map(|note| (&*note.object.namespace, &*note.object.name, Found::Ignored(note))))
    };
    let noun = kind.name().to_lowercase();
    let mut matching: Vec<_> =
        all().filter(|(within, own, _)| *own == name && namespace.is_none_or(|wanted| wanted == *within)).collect();
    matching.sort_by_key(|(within, ..)| *within);
    matching.dedup_by_key(|(within, ..)| *within);
    if matching.len() > 1 {
        let names = matching.iter().map(|(within, ..)| format!("{noun}/{within}/{name}"));
        return Err(format!("several namespaces have a {noun} {name}; write one of {}", abridged(names, 5)));
    }
    matching.pop().map(|(.., found)| found).ok_or_else(|| {
        let hint = suggestion(name, all().map(|(within, own, _)| (own, format!("{within}/{own}"))), &noun);
        let wanted = namespace.map_or_else(|| name.to_owned(), |namespace| format!("{namespace}/{name}"));
        format!("there is no {noun} {wanted}{}", hint.unwrap_or_default())
    })
}

/// `known` has each name, and its full form. Prefixes match, since people often type only a pod's workload or the start
/// of a node's name.
fn suggestion<'a>(typed: &str, known: impl Iterator<Item = (&'a str, String)>, kind: &str) -> Option<String> {
    let typed: String = typed.chars().take(253).collect::<String>().to_lowercase();
    let distance = |name: &str| {
        let start = name.get(..typed.len()).unwrap_or(name);
        (strsim::osa_distance(&typed, start), strsim::osa_distance(&typed, name))
    };
    let ((edits, _), meant) = known.map(|(name, in_full)| (distance(name), in_full)).min()?;
    (edits <= typed.len() / 3).then(|| format!("; did you mean {kind}/{meant}?"))
}
