//! Node groups, and the pools that would stand in for them were Joiner to manage their nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_model::{
    Allowance, Budget, Catalog, Claim, DisruptionPolicy, Labels, Node, Pod, Pool, Requirement, Requirements, Selector,
    Snapshot, Taint, Text, keys,
};

use crate::change;
use crate::load::{GroupCatalogs, with_capacity_type};
use crate::providers::Provider;

/// Marks the nodes that Joiner itself runs on. It exists only in this simulation.
pub(super) const HOST_LABEL: &str = "joiner.sh/runs-controller";

/// Looked for after those of the providers.
const GROUP_LABELS: [&str; 2] = ["kops.k8s.io/instancegroup", keys::NODE_POOL];

/// The group of a node that Joiner does not manage, but could.
pub(super) fn group_of(node: &Node) -> Option<&str> {
    let is_worker = node.label("node-role.kubernetes.io/control-plane").is_none();
    let mut labels = Provider::all().flat_map(|provider| provider.node_group_labels()).chain(&GROUP_LABELS);
    let name = labels.find_map(|key| node.label(key)).unwrap_or("ungrouped");
    let is_free = node.claim.is_none()
        && node.label(HOST_LABEL).is_none()
        && Provider::all().all(|provider| provider.manager_of(&node.labels).is_none());
    (is_free && node.price.is_some() && is_worker).then_some(name)
}

/// Turns every node group into pools. These outweigh the assumed one, which is left for pods that suit no group.
pub(super) fn adopt_all(snapshot: &mut Snapshot, catalogs: &GroupCatalogs) {
    adopt(snapshot, catalogs, |_| true, 1);
}

pub(super) fn names(snapshot: &Snapshot) -> BTreeSet<String> {
    snapshot.nodes.iter().filter_map(|node| group_of(node)).map(str::to_owned).collect()
}

/// What nodes must have in common to share a pool.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PoolKey {
    group: String,
    taints: BTreeSet<Taint>,
    labels: Labels,
    purchase: Requirements,
    accelerators: Option<Requirements>,
}

pub(super) fn adopt(snapshot: &mut Snapshot, catalogs: &GroupCatalogs, is_meant: impl Fn(&str) -> bool, weight: u32) {
    let selected = selected_keys(snapshot);
    let mut alike = BTreeMap::<_, (Arc<Catalog>, Vec<usize>)>::new();
    for (at, node) in snapshot.nodes.iter().enumerate() {
        let Some(group) = group_of(node).filter(|group| is_meant(group)) else { continue };
        let Some((catalog, listed, offering)) = catalogs.listing(snapshot, node) else { continue };
        let is_providers = |key: &Text| {
            listed.label(offering, key).is_some() || catalog.keys.contains(key) || catalog.aliases.contains_key(key)
        };
        let mut labels = node.labels.clone();
        labels.retain(|key, _| selected.contains(key) && !is_providers(key));
        let kept = [keys::ARCH, keys::OS, keys::CAPACITY_TYPE].into_iter();
        let purchase = kept.filter_map(|key| Some((key, Requirement::one_of([listed.label(offering, key)?.clone()]))));
        let taints = node.taints.iter().filter(|taint| !is_transient(taint)).cloned().collect();
        let mut purchase = Requirements::from_iter(purchase);
        let accelerators = Provider::all().map(|it| it.accelerators_of(listed)).find(|it| !it.is_empty());
        purchase.require_all(&accelerators.clone().unwrap_or_default());
        let key = PoolKey { group: group.to_owned(), taints, labels, purchase, accelerators };
        alike.entry(key).or_insert_with(|| (catalog.clone(), Vec::new())).1.push(at);
    }

    for (PoolKey { group, taints, labels, purchase: mut requirements, accelerators }, (catalog, members)) in alike {
        let names =
            (1..).map(|number| Text::from(if number == 1 { group.clone() } else { format!("{group}-{number}") }));
        let name =
            names.into_iter().find(|name| snapshot.pools.iter().all(|pool| pool.name != *name)).unwrap_or_default();
        let nodes: Vec<_> = members.iter().map(|&at| &*snapshot.nodes[at]).collect();
        requirements.require_all(&range_of(&nodes, &catalog));
        let device_users = accelerators.map(|accelerators| {
            let pods = nodes.iter().flat_map(|node| node.pods.iter()).filter(|pod| uses_devices(pod));
            (BTreeSet::from_iter(pods.map(|pod| pod.uid.clone())), types_with(&accelerators, &catalog))
        });
        let budgets = vec![Budget { nodes: Allowance::Percent(100), reasons: None, window: None }];
        snapshot.pools.push(Arc::new(Pool {
            name: name.clone(),
            weight,
            labels,
            requirements,
            taints: taints.into_iter().collect(),
            features: nodes[0].features.clone(),
            catalog,
            disruption: DisruptionPolicy { budgets, ..DisruptionPolicy::default() },
            ..Pool::default()
        }));
        for at in members {
            let node = Arc::make_mut(&mut snapshot.nodes[at]);
            node.labels = with_capacity_type(&node.labels);
            node.claim = Some(Claim { name: node.name.clone(), pool: Some(name.clone()), ..Claim::default() });
        }
        // The pool's requirements would not keep them from another pool's nodes.
        if let Some((uids, types)) = device_users {
            let confine = |pod: &mut Pod| Arc::make_mut(&mut pod.shape).nodes = pod.shape.nodes.and(&types);
            change::pods(snapshot, |pod| uids.contains(&pod.uid), confine);
        }
    }
}

fn uses_devices(pod: &Pod) -> bool {
    let asks = pod.shape.devices.is_some() || pod.shape.requests.iter().any(|(resource, _)| resource.contains('/'));
    asks && pod.is_reschedulable()
}

/// By name, since a node group's nodes lack the provider's other labels.
fn types_with(accelerators: &Requirements, catalog: &Catalog) -> Selector {
    let names = catalog.types.iter().filter(|it| accelerators.matches(&it.labels)).map(|it| it.name.clone());
    Requirements::from_iter([(keys::INSTANCE_TYPE, Requirement::one_of(names))]).into()
}

/// The group's zones, and the types that its provider would replace the group's own with.
fn range_of(nodes: &[&Node], catalog: &Catalog) -> Requirements {
    let mut range = Requirements::default();
    range.require(keys::ZONE, Requirement::one_of(nodes.iter().filter_map(|node| node.label(keys::ZONE))));
    let types: BTreeSet<_> = nodes.iter().filter_map(|node| node.label(keys::INSTANCE_TYPE)).collect();
    let own: Vec<_> = types.into_iter().filter_map(|name| catalog.instance_type(name)).collect();
    Provider::all().for_each(|provider| range.require_all(&provider.replacements_for(&own)));
    range
}

/// Whether the taint reflects one node's current state, and not its group's settings.
fn is_transient(taint: &Taint) -> bool {
    taint.key.starts_with("node.kubernetes.io/") || taint.key.ends_with("ClusterAutoscaler")
}

/// The node labels that some pod's scheduling depends on, except the host name and the pool.
fn selected_keys(snapshot: &Snapshot) -> BTreeSet<Text> {
    let shapes = snapshot.all_pods().map(|pod| &pod.shape).chain(snapshot.daemons.iter().map(|daemon| &daemon.shape));
    let mut selected = BTreeSet::new();
    for shape in shapes {
        let required = shape.nodes.terms().iter().chain(shape.volume_nodes.terms());
        let terms = required.chain(shape.preferred_nodes.iter().map(|preferred| &preferred.term));
        selected.extend(terms.flat_map(Requirements::iter).map(|(key, _)| key));
        selected.extend(shape.spreads.iter().map(|spread| &spread.key));
        selected.extend(shape.affinity.iter().chain(&shape.anti_affinity).map(|term| &term.key));
    }
    selected.into_iter().filter(|key| !matches!(&***key, keys::HOSTNAME | keys::NODE_POOL)).cloned().collect()
}
