//! Spread, affinity and anti-affinity, as kube-scheduler's filters judge them.
//!
//! A new node may be any of its instances, and the pods of one turn bind in any order. Each rule is judged in the least
//! favourable of those cases.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{AffinityTerm, Labels, Pod, PodSelector, Shape, Spread, Text};

use crate::fault::fault;
use crate::node::{SimNode, TopologyView};
use crate::{Fault, instance};

/// A pod, or a DaemonSet's future pod, as other pods' rules see it.
struct Neighbour<'a> {
    name: &'a str,
    namespace: &'a str,
    labels: &'a Labels,
    shape: &'a Shape,
    terminating: bool,
    /// It binds in the same turn, so it may not be there yet.
    uncertain: bool,
}

impl Neighbour<'_> {
    fn is_selected(&self, selector: &PodSelector) -> bool {
        selector.matches(self.namespace, self.labels)
    }
}

/// One instance that a node may become.
struct Case<'a> {
    node: &'a SimNode,
    view: &'a TopologyView,
    /// The pod being judged, which is no neighbour of its own.
    pod: &'a Pod,
}

impl<'a> Case<'a> {
    fn domain(&self, key: &str) -> Option<&'a Text> {
        self.view.labels.get(key)
    }

    fn neighbours(&self) -> impl Iterator<Item = Neighbour<'a>> {
        let pods =
            self.node.bound.iter().map(|pod| (pod, false)).chain(self.node.binding.iter().map(|pod| (pod, true)));
        let pods = pods.filter(|(other, _)| other.uid != self.pod.uid).map(|(other, uncertain)| Neighbour {
            name: &other.name,
            namespace: &other.namespace,
            labels: &other.labels,
            shape: &other.shape,
            terminating: other.terminating,
            uncertain,
        });
        pods.chain(self.view.daemons.iter().map(|daemon| Neighbour {
            name: &daemon.name,
            namespace: &daemon.namespace,
            labels: &daemon.labels,
            shape: &daemon.shape,
            terminating: false,
            uncertain: false,
        }))
    }
}

pub(crate) fn violation(pod: &Pod, home: usize, nodes: &[SimNode]) -> Option<Fault> {
    nodes[home].info.views.iter().find_map(|own| {
        let cases = |(index, node)| -> Vec<Case<'_>> {
            let node: &SimNode = node;
            let views = node.info.views.iter().filter(|view| index != home || std::ptr::eq(*view, own));
            views.map(|view| Case { node, view, pod }).collect()
        };
        let all_cases: Vec<_> = nodes.iter().enumerate().map(cases).filter(|cases| !cases.is_empty()).collect();
        let mut spreads = pod.shape.spreads.iter().filter(|spread| spread.hard);
        anti_affinity(pod, own, &all_cases)
            .or_else(|| affinity(pod, own, &all_cases))
            .or_else(|| spreads.find_map(|rule| spread(pod, rule, own, &all_cases)))
    })
}

fn anti_affinity(pod: &Pod, own: &TopologyView, all_cases: &[Vec<Case<'_>>]) -> Option<Fault> {
    for case in all_cases.iter().flatten() {
        let shared = |key: &str| case.domain(key).is_some_and(|domain| own.labels.get(key) == Some(domain));
        for other in case.neighbours() {
            let avoids = |term: &&AffinityTerm| shared(&term.key) && other.is_selected(&term.pods);
            if let Some(term) = pod.shape.anti_affinity.iter().find(avoids) {
                return Some(fault!(AntiAffinity, "may share its {} with {}", term.key, other.name));
            }
            let repels = |term: &&AffinityTerm| shared(&term.key) && term.pods.matches(&pod.namespace, &pod.labels);
            if let Some(term) = other.shape.anti_affinity.iter().find(repels) {
                return Some(fault!(Repelled, "{} may keep it out of its {}", other.name, term.key));
            }
        }
    }
    None
}

/// Only a pod that matches all the terms counts. With no such pod anywhere, one that matches its own may start.
fn affinity(pod: &Pod, own: &TopologyView, all_cases: &[Vec<Case<'_>>]) -> Option<Fault> {
    let terms = &pod.shape.affinity;
    if let Some(term) = terms.iter().find(|term| !own.labels.contains_key(&term.key)) {
        return Some(fault!(Affinity, "the node has no {}", term.key));
    }
    let matches_all = |namespace: &str, labels: &Labels| terms.iter().all(|term| term.pods.matches(namespace, labels));
    let is_partner = |other: &Neighbour<'_>| matches_all(other.namespace, other.labels);
    let serves = |case: &Case<'_>, term: &AffinityTerm| case.domain(&term.key) == own.labels.get(&term.key);
    let is_met = |term: &&AffinityTerm| {
        let met_in = |case: &Case<'_>| case.neighbours().any(|o| !o.uncertain && is_partner(&o) && serves(case, term));
        all_cases.iter().any(|cases| cases.iter().all(met_in))
    };
    let unmet = terms.iter().find(|term| !is_met(term))?;

    let forbids_a_start = |case: &Case<'_>| {
        case.neighbours().any(|other| is_partner(&other))
            && terms.iter().any(|term| case.domain(&term.key).is_some())
            && !terms.iter().all(|term| serves(case, term))
    };
    let may_start = matches_all(&pod.namespace, &pod.labels) && !all_cases.iter().flatten().any(forbids_a_start);
    (!may_start).then(|| fault!(Affinity, "its {} may hold no matching pod", unmet.key))
}

/// What one case adds to a spread: no domain when the spread does not count the node.
#[derive(Clone, Copy)]
struct Share<'a> {
    domain: Option<&'a Text>,
    pods: u32,
}

fn spread(pod: &Pod, rule: &Spread, own: &TopologyView, all_cases: &[Vec<Case<'_>>]) -> Option<Fault> {
    let Some(home) = own.labels.get(&rule.key) else {
        return Some(fault!(Spread, "the node has no {}", rule.key));
    };
    let shares: Vec<Vec<_>> =
        all_cases.iter().map(|cases| cases.iter().map(|case| share(pod, rule, home, case)).collect()).collect();
    let itself = u32::from(rule.pods.matches(&pod.namespace, &pod.labels));
    let open = shares.iter().filter(|options| options.iter().any(|share| share.domain != options[0].domain));
    let rivals: BTreeSet<_> = open.flatten().filter_map(|share| share.domain).filter(|d| *d != home).collect();

    std::iter::once(None).chain(rivals.into_iter().map(Some)).find_map(|rival| {
        let counts = least_even(&shares, home, rival);
        let enough_domains = counts.len() >= rule.min_domains as usize;
        let least = if enough_domains { counts.values().copied().min().unwrap_or(0) } else { 0 };
        let skew = (counts.get(home).copied().unwrap_or(0) + itself).saturating_sub(least);
        (skew > rule.max_skew).then(|| {
            fault!(Spread, "joining {home} with counts {counts:?} is a skew of {skew}, above {}", rule.max_skew)
        })
    })
}

fn share<'a>(pod: &Pod, rule: &Spread, home: &Text, case: &Case<'a>) -> Share<'a> {
    let shape = &pod.shape;
    let counted = shape.spreads.iter().all(|any| !any.hard || case.domain(&any.key).is_some())
        && (!rule.honor_node_affinity || shape.nodes.terms().iter().any(|term| term.matches(&case.view.labels)))
        && (!rule.honor_taints || instance::blocking_taint(shape, &case.node.info.taints).is_none());
    let domain = case.domain(&rule.key).filter(|_| counted);
    let present = |other: &Neighbour<'_>| !other.terminating && (!other.uncertain || domain == Some(home));
    let pods = case.neighbours().filter(|other| present(other) && other.is_selected(&rule.pods)).count();
    Share { domain, pods: pods as u32 }
}

/// Picks a case for each node so that `home` is full, domains are few, and `rival` exists but is nearly empty.
fn least_even<'a>(shares: &[Vec<Share<'a>>], home: &Text, rival: Option<&Text>) -> BTreeMap<&'a Text, u32> {
    let settled: BTreeSet<_> = shares
        .iter()
        .filter(|options| options.iter().all(|share| share.domain == options[0].domain))
        .filter_map(|options| options[0].domain)
        .collect();
    let rank = |share: &&Share<'_>| match share.domain {
        Some(domain) if domain == home => (0, u32::MAX - share.pods),
        None => (1, 0),
        domain if domain == rival => (4, share.pods),
        Some(domain) if settled.contains(domain) => (2, share.pods),
        Some(_) => (3, share.pods),
    };
    let mut picked: Vec<_> = shares.iter().filter_map(|options| options.iter().min_by_key(rank)).collect();
    if rival.is_some() && picked.iter().all(|share| share.domain != rival) {
        let able = shares.iter().enumerate().flat_map(|(node, options)| options.iter().map(move |share| (node, share)));
        let loss = |(node, share): &(usize, &Share<'_>)| {
            share.pods + if picked[*node].domain == Some(home) { picked[*node].pods } else { 0 }
        };
        if let Some((node, share)) = able.filter(|(_, share)| share.domain == rival).min_by_key(loss) {
            picked[node] = share;
        }
    }
    let mut counts = BTreeMap::new();
    for (domain, pods) in picked.into_iter().filter_map(|share| Some((share.domain?, share.pods))) {
        *counts.entry(domain).or_default() += pods;
    }
    counts
}
