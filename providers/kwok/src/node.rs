//! The Node that stands for an instance.

use std::collections::BTreeMap;

use joiner_cloud::{Instance, Launch, Offer};
use joiner_crds::{NodeClaim, ResourceList};
use joiner_model::{Amount, Resources, Timestamp, keys};
use k8s_openapi::api::core::v1::{Node, NodeSpec, NodeStatus, Taint};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;

const SCHEME: &str = "kwok://";
/// KWOK's own controller plays the kubelet of nodes that have this label or annotation.
const FAKE: (&str, &str) = ("kwok.x-k8s.io/node", "fake");
/// Selects the nodes that a claim launched.
pub(crate) const OURS: &str = "kwok.x-k8s.io/node=fake,karpenter.kwok.sh/kwoknodeclass";

type Quantities = BTreeMap<String, Quantity>;

/// The claim's UID in the name is what makes a launch idempotent: the API server refuses a second Node of that name.
pub(crate) fn name_for(claim: &NodeClaim) -> String {
    let uid = claim.uid().unwrap_or_default();
    format!("kwok-{}-{}", shortened(&claim.name_any(), 230), shortened(&uid, 8))
}

fn shortened(name: &str, most: usize) -> &str {
    name[..name.floor_char_boundary(most)].trim_end_matches(['-', '.'])
}

pub(crate) fn name_in(provider_id: &str) -> Option<&str> {
    provider_id.strip_prefix(SCHEME)
}

pub(crate) fn launched(launch: &Launch, offer: &Offer) -> Node {
    let Offer { instance_type, offering } = offer;
    let pinned = launch.requirements.iter().filter_map(|(key, wanted)| {
        let values = wanted.listed().filter(|values| values.len() == 1)?;
        Some((key, values.first()?))
    });
    let given = pinned.chain(instance_type.labels.iter()).chain(offering.labels.iter());
    let mut labels: BTreeMap<_, _> = given.map(|(key, value)| (key.to_string(), value.to_string())).collect();
    labels.extend(launch.claim.labels().clone());
    let own = [
        FAKE,
        ("kwok-partition", "a"),
        ("eks-node-viewer/instance-price", &format!("{:.6}", offering.price.dollars())),
        (keys::HOSTNAME, shortened(launch.claim.metadata.name.as_deref().unwrap_or_default(), 63)),
    ];
    labels.extend(own.map(|(key, value)| (key.into(), value.into())));
    let quantities = |resources: &Resources| {
        resources.iter().map(|(name, amount)| (name.to_string(), Quantity(Amount(name, amount).to_string()))).collect()
    };
    build(name_for(launch.claim), labels, quantities(&instance_type.capacity), quantities(&instance_type.allocatable))
}

/// The Node of a claim that has launched, from what the claim recorded.
pub(crate) fn recorded(claim: &NodeClaim) -> Option<Node> {
    let status = claim.status.as_ref()?;
    let quantities =
        |list: Option<&ResourceList>| list.into_iter().flatten().map(|(name, it)| (name.clone(), it.into())).collect();
    let name = name_in(status.provider_id.as_ref()?)?.into();
    Some(build(
        name,
        claim.labels().clone(),
        quantities(status.capacity.as_deref()),
        quantities(status.allocatable.as_deref()),
    ))
}

fn build(name: String, labels: BTreeMap<String, String>, capacity: Quantities, allocatable: Quantities) -> Node {
    let unregistered = Taint { key: keys::UNREGISTERED_TAINT.into(), effect: "NoExecute".into(), ..Taint::default() };
    Node {
        spec: Some(NodeSpec {
            provider_id: Some(format!("{SCHEME}{name}")),
            taints: Some(vec![unregistered]),
            ..NodeSpec::default()
        }),
        status: Some(NodeStatus {
            phase: Some("Pending".into()),
            capacity: Some(capacity),
            allocatable: Some(allocatable),
            ..NodeStatus::default()
        }),
        metadata: ObjectMeta {
            name: Some(name),
            labels: Some(labels),
            annotations: Some([(FAKE.0.into(), FAKE.1.into())].into()),
            ..ObjectMeta::default()
        },
    }
}

pub(crate) fn instance(node: &Node, now: Timestamp) -> Instance {
    let resources = |quantities: Option<&Quantities>| {
        let amount = |name, text: &str| text.parse::<joiner_model::Quantity>().unwrap_or_default().amount_of(name);
        quantities.into_iter().flatten().map(|(name, quantity)| (name.as_str(), amount(name, &quantity.0))).collect()
    };
    Instance {
        capacity: resources(node.status.as_ref().and_then(|status| status.capacity.as_ref())),
        allocatable: resources(node.status.as_ref().and_then(|status| status.allocatable.as_ref())),
        annotations: [(FAKE.0.into(), FAKE.1.into())].into(),
        ..listed(&node.metadata, now)
    }
}

/// An instance, from its Node's metadata alone.
pub(crate) fn listed(metadata: &ObjectMeta, now: Timestamp) -> Instance {
    let labels = metadata.labels.clone().unwrap_or_default();
    Instance {
        provider_id: format!("{SCHEME}{}", metadata.name.as_deref().unwrap_or_default()),
        claim: labels.get(keys::HOSTNAME).cloned(),
        launched: metadata.creation_timestamp.as_ref().map_or(now, |time| time.0),
        labels,
        ..Instance::default()
    }
}
