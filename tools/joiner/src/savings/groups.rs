//! Node groups, and the pools that would stand in for them were Joiner to manage their nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_model::{
    Allowance, Budget, Catalog, Claim, DisruptionPolicy, Labels, Node, Pool, Requirement, Requirements, Snapshot,
    Taint, Text, keys,
};

use crate::providers::Provider;

/// Looked for after those of the providers.
const GROUP_LABELS: [&str; 2] = ["kops.k8s.io/instancegroup", keys::NODE_POOL];

/// The group of a node that Joiner does not manage, but could.
pub(super) fn group_of(node: &Node) -> Option<&str> {
    let is_worker = node.label("node-role.kubernetes.io/control-plane").is_none();
    let mut labels = Provider::all().flat_map(|provider| provider.node_group_labels()).chain(&GROUP_LABELS);
    let name = labels.find_map(|key| node.label(key)).unwrap_or("ungrouped");
    (node.claim.is_none() && node.price.is_some() && is_worker).then_some(name)
}

/// Turns every node group into pools, and returns the groups' names. These pools outweigh the assumed one, which is
/// left for pods that suit no group.
pub(super) fn adopt_all(snapshot: &mut Snapshot) -> Vec<String> {
    let names: BTreeSet<_> = snapshot.nodes.iter().filter_map(|node| group_of(node)).map(str::to_owned).collect();
    adopt(snapshot, |_| true, 1);
    names.into_iter().collect()
}

/// What nodes must have in common to share a pool.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PoolKey {
    group: String,
    taints: BTreeSet<Taint>,
    labels: Labels,
    purchase: Requirements,
}

pub(super) fn adopt(snapshot: &mut Snapshot, is_meant: impl Fn(&str) -> bool, weight: u32) {
    let selected = selected_keys(snapshot);
    let mut alike = BTreeMap::<_, (Arc<Catalog>, Vec<usize>)>::new();
    for (at, node) in snapshot.nodes.iter().enumerate() {
        let Some(group) = group_of(node).filter(|group| is_meant(group)) else { continue };
        let mut catalogs = snapshot.pools.iter().map(|pool| &pool.catalog);
        let offering_labels = with_capacity_type(&node.labels);
        let Some((catalog, (listed, offering))) = catalogs.find_map(|it| Some((it, it.offering_of(&offering_labels)?)))
        else {
            continue;
        };
        let is_providers = |key: &Text| {
            listed.label(offering, key).is_some() || catalog.keys.contains(key) || catalog.aliases.contains_key(key)
        };
        let mut labels = node.labels.clone();
        labels.retain(|key, _| selected.contains(key) && !is_providers(key));
        let kept = [keys::ARCH, keys::OS, keys::CAPACITY_TYPE].into_iter();
        let purchase = kept.filter_map(|key| Some((key, Requirement::one_of([listed.label(offering, key)?.clone()]))));
        let taints = node.taints.iter().filter(|taint| !is_transient(taint)).cloned().collect();
        let key = PoolKey { group: group.to_owned(), taints, labels, purchase: purchase.collect() };
        alike.entry(key).or_insert_with(|| (catalog.clone(), Vec::new())).1.push(at);
    }

    for (PoolKey { group, taints, labels, purchase: mut requirements }, (catalog, members)) in alike {
        let names =
            (1..).map(|number| Text::from(if number == 1 { group.clone() } else { format!("{group}-{number}") }));
        let name =
            names.into_iter().find(|name| snapshot.pools.iter().all(|pool| pool.name != *name)).unwrap_or_default();
        let nodes: Vec<_> = members.iter().map(|&at| &*snapshot.nodes[at]).collect();
        requirements.require_all(&range_of(&nodes, &catalog));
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
    }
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

fn with_capacity_type(labels: &Labels) -> Labels {
    let mut complete = labels.clone();
    complete.insert(keys::CAPACITY_TYPE.into(), keys::capacity_type_of(labels).into());
    complete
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
