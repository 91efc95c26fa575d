//! The nodes that a pod may go to.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{AffinityTerm, Effect, Pod, Shape, Spread, Taint, keys};
use joiner_state::{Index, NodeRecord, PodRecord};
use serde_json::Value;

use crate::api::json::Fields;

pub(in crate::models) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// The node that a DaemonSet's pod is for.
pub(in crate::models) fn named_node(pod: &Value) -> &str {
    pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"][0]["matchFields"][0]["values"][0].text()
}

pub(in crate::models) fn label<'n>(node: &'n NodeRecord, key: &str) -> Option<&'n str> {
    if key == keys::NODE_NAME { Some(&node.name) } else { node.labels.get(key).map(|value| &**value) }
}

pub(super) fn taints(node: &NodeRecord) -> impl Iterator<Item = Taint> {
    node.taints.iter().map(|taint| {
        let effect = match taint.effect.as_str() {
            "PreferNoSchedule" => Effect::PreferNoSchedule,
            "NoExecute" => Effect::NoExecute,
            _ => Effect::NoSchedule,
        };
        Taint::new(&taint.key, taint.value.as_deref().unwrap_or_default(), effect)
    })
}

pub(in crate::models) fn hard_taints(node: &NodeRecord) -> impl Iterator<Item = Taint> {
    let cordon = node.cordoned.then(|| Taint::new(keys::UNSCHEDULABLE_TAINT, "", Effect::NoSchedule));
    taints(node).filter(|taint| taint.effect != Effect::PreferNoSchedule).chain(cordon)
}

/// By the node's labels and taints.
pub(super) fn is_eligible(record: &PodRecord, node: &NodeRecord) -> bool {
    let shape = &record.pod.shape;
    // The index keeps the tolerations of holds apart from the others.
    let tolerates = |taint: Taint| match &*taint.key == keys::HELD_TAINT {
        true => record.ignores_holds || record.tolerated_holds.contains(&taint.value),
        false => taint.is_tolerated_by(&shape.tolerations),
    };
    [&shape.nodes, &shape.volume_nodes].iter().all(|it| it.matches_with(|key| label(node, key)))
        && hard_taints(node).all(tolerates)
}

/// Every unfinished pod that is on a node.
pub(super) fn placed(index: &Index) -> impl Iterator<Item = (&NodeRecord, &Pod)> {
    let on = |node: &NodeRecord| index.pods_on(&node.name).filter(|record| !record.is_finished());
    index.nodes().flat_map(move |node| on(node).map(|record| (&**node, &*record.pod)))
}

fn selects(term: &AffinityTerm, pod: &Pod) -> bool {
    term.pods.matches(&pod.namespace, &pod.labels)
}

/// By host ports, spread constraints, and pod affinity and anti-affinity.
pub(super) fn keep_by_other_pods(index: &Index, pod: &Pod, nodes: &mut Vec<&NodeRecord>) {
    let shape = &pod.shape;
    if nodes.is_empty() {
        return;
    }
    let (mut closed, mut with_partner) = (BTreeSet::new(), BTreeSet::new());
    for (node, other) in placed(index) {
        let ours = shape.anti_affinity.iter().filter(|term| selects(term, other));
        for term in ours.chain(other.shape.anti_affinity.iter().filter(|term| selects(term, pod))) {
            closed.extend(label(node, &term.key).map(|domain| (&*term.key, domain)));
        }
        if shape.affinity.iter().all(|term| selects(term, other)) {
            with_partner.extend(shape.affinity.iter().filter_map(|term| Some((&*term.key, label(node, &term.key)?))));
        }
        if ports_clash(shape, &other.shape) {
            closed.insert((keys::NODE_NAME, &node.name));
        }
    }
    // The first of a group that must run together may go anywhere.
    let is_first = with_partner.is_empty() && shape.affinity.iter().all(|term| selects(term, pod));
    nodes.retain(|node| {
        let is_met = |term: &AffinityTerm| {
            label(node, &term.key).is_some_and(|it| is_first || with_partner.contains(&(&*term.key, it)))
        };
        shape.affinity.iter().all(is_met) && closed.iter().all(|(key, domain)| label(node, key) != Some(domain))
    });
    for spread in shape.spreads.iter().filter(|spread| spread.hard) {
        let counts = count(index, shape, spread);
        let least = counts.values().copied().min().filter(|_| counts.len() >= spread.min_domains as usize).unwrap_or(0);
        let own = u32::from(spread.pods.matches(&pod.namespace, &pod.labels));
        nodes.retain(|node| {
            label(node, &spread.key).is_some_and(|it| counts.get(it).unwrap_or(&0) + own <= least + spread.max_skew)
        });
    }
}

/// The pods that the spread selects, in each of its domains.
pub(super) fn count<'i>(index: &'i Index, shape: &Shape, spread: &Spread) -> BTreeMap<&'i str, u32> {
    let mut counts = BTreeMap::new();
    for node in index.nodes() {
        let is_counted =
            shape.spreads.iter().all(|other| other.hard != spread.hard || label(node, &other.key).is_some())
                && (!spread.honor_node_affinity || shape.nodes.matches_with(|key| label(node, key)))
                && (!spread.honor_taints || hard_taints(node).all(|taint| taint.is_tolerated_by(&shape.tolerations)));
        if let Some(domain) = label(node, &spread.key).filter(|_| is_counted) {
            let pods = index.pods_on(&node.name).filter(|it| it.deleted().is_none() && !it.is_finished());
            *counts.entry(domain).or_default() +=
                pods.filter(|it| spread.pods.matches(&it.pod.namespace, &it.pod.labels)).count() as u32;
        }
    }
    counts
}

fn ports_clash(a: &Shape, b: &Shape) -> bool {
    a.host_ports.iter().any(|a| {
        b.host_ports
            .iter()
            .any(|b| (a.port, &a.protocol) == (b.port, &b.protocol) && a.ip.zip(b.ip).is_none_or(|(a, b)| a == b))
    })
}
