//! kube-scheduler's default scores, with their default weights. Each is from 0 to 100.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use joiner_model::{Effect, Pod, Resources, Text, keys};
use joiner_state::{Index, NodeRecord};

use super::filters::{count, label, placed, taints};

/// The spreads of a replicated pod that has none of its own: topology key and `maxSkew`.
const DEFAULT_SPREADS: [(&str, u32); 2] = [(keys::HOSTNAME, 3), (keys::ZONE, 5)];

/// A tie is broken at random.
pub(super) fn best<'n>(
    index: &Index,
    requested: &BTreeMap<Text, Resources>,
    pod: &Pod,
    nodes: &[&'n NodeRecord],
    rng: &mut Rng,
) -> Option<&'n NodeRecord> {
    if nodes.len() < 2 {
        return nodes.first().copied();
    }
    let shape = &pod.shape;
    let of_each = |score: &dyn Fn(&NodeRecord) -> f64| Vec::from_iter(nodes.iter().map(|node| score(node)));
    let untolerated = of_each(&|node| {
        taints(node)
            .filter(|it| it.effect == Effect::PreferNoSchedule && !it.is_tolerated_by(&shape.tolerations))
            .count() as f64
    });
    let preferred = of_each(&|node| {
        shape
            .preferred_nodes
            .iter()
            .filter(|it| it.term.matches_with(|key| label(node, key)))
            .map(|it| f64::from(it.weight))
            .sum()
    });
    let (crowding, attraction) = (crowding(index, pod, nodes), attraction(index, pod, nodes));
    let range =
        |values: &[f64]| values.iter().fold((f64::MAX, f64::MIN), |(least, most), it| (least.min(*it), most.max(*it)));
    let share = |part: f64, whole: f64| if whole > 0.0 { (100.0 * part / whole).floor() } else { 0.0 };
    let [taint_range, preferred_range, crowding_range, attraction_range] =
        [&untolerated, &preferred, &crowding, &attraction].map(|it| range(it));

    let score = |at: usize| {
        let (node, (least, most)) = (nodes[at], crowding_range);
        let [cpu, memory] = [keys::CPU, keys::MEMORY].map(|name| {
            let used = requested.get(&node.name).map_or(0, |it| it.get(name)) + shape.requests.get(name);
            (used as f64 / node.allocatable.get(name).max(1) as f64).min(1.0)
        });
        let (least_allocated, balanced) = (100.0 - 50.0 * (cpu + memory), 100.0 - 50.0 * (cpu - memory).abs());
        3.0 * (100.0 - share(untolerated[at], taint_range.1))
            + 2.0 * share(preferred[at], preferred_range.1)
            + 2.0 * share(most + least - crowding[at], most)
            + 2.0 * share(attraction[at] - attraction_range.0, attraction_range.1 - attraction_range.0)
            + least_allocated.floor()
            + balanced.floor()
    };
    (0..nodes.len()).map(|at| (score(at) as i64, rng.u32(..), at)).max().map(|(.., at)| nodes[at])
}

/// For each node, how many of the pod's peers are in its domains, by the soft spreads.
fn crowding(index: &Index, pod: &Pod, nodes: &[&NodeRecord]) -> Vec<f64> {
    let soft = pod.shape.spreads.iter().filter(|spread| !spread.hard);
    let mut spreads: Vec<_> = soft.map(|it| (&*it.key, it.max_skew, count(index, &pod.shape, it))).collect();
    let is_replicated = pod.owner.as_ref().is_some_and(|owner| matches!(&*owner.kind, "ReplicaSet" | "StatefulSet"));
    if pod.shape.spreads.is_empty() && is_replicated {
        spreads.extend(DEFAULT_SPREADS.map(|(key, skew)| (key, skew, BTreeMap::new())));
        for (node, _) in placed(index).filter(|(_, other)| other.owner == pod.owner && !other.terminating) {
            for (key, _, counts) in &mut spreads {
                label(node, key).into_iter().for_each(|domain| *counts.entry(domain).or_default() += 1);
            }
        }
    }
    let mut sums = vec![0.0; nodes.len()];
    for (key, skew, counts) in spreads {
        let weight = (BTreeSet::from_iter(nodes.iter().map(|node| label(node, key))).len() as f64 + 2.0).ln();
        for (sum, domain) in sums.iter_mut().zip(nodes).filter_map(|(sum, node)| Some((sum, label(node, key)?))) {
            *sum += f64::from(counts.get(domain).copied().unwrap_or(0)) * weight + f64::from(skew) - 1.0;
        }
    }
    sums.into_iter().map(f64::round).collect()
}

/// For each node, the weights of the pod's preferred affinities that are met there, less its anti-affinities'.
fn attraction(index: &Index, pod: &Pod, nodes: &[&NodeRecord]) -> Vec<f64> {
    let mut sums = vec![0.0; nodes.len()];
    let terms = pod.shape.preferred_affinity.iter().map(|it| (it, 1.0));
    for (preferred, sign) in terms.chain(pod.shape.preferred_anti_affinity.iter().map(|it| (it, -1.0))) {
        let term = &preferred.term;
        let selected = placed(index).filter(|(_, other)| term.pods.matches(&other.namespace, &other.labels));
        for domain in selected.filter_map(|(node, _)| label(node, &term.key)) {
            let in_domain = sums.iter_mut().zip(nodes).filter(|(_, node)| label(node, &term.key) == Some(domain));
            in_domain.for_each(|(sum, _)| *sum += sign * f64::from(preferred.weight));
        }
    }
    sums
}
