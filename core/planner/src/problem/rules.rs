//! Turns a shape's constraints into rules, and orders its preferences for relaxation.

use std::collections::BTreeSet;
use std::rc::Rc;

use joiner_model::{
    AffinityTerm, PodSelector, Preferred, Refusal, Requirements, Shape, SortedSet, Spread, Text, Toleration, keys,
};

use super::counters::{Address, Counted, CounterIds, Counters, NodeCounts};
use super::exclusion::Exclusion;
use super::views::ViewSpec;
use crate::ids::{CounterId, FilterId, FxIndexSet, TermId};

/// Of each kind of preference, only this many of the heaviest are tried.
const MAX_PREFERENCES: usize = 16;

/// A condition on the count in the node or domain that a pod goes to.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub(crate) counter: CounterId,
    /// Counts the counter's pods that the rule exempts. Only `Avoid` has it.
    pub(crate) except: Option<CounterId>,
    pub(crate) kind: RuleKind,
    pub(crate) hard: bool,
    /// Whether the pod itself adds to the counter.
    pub(crate) own: bool,
    /// For a hostname spread.
    pub(crate) daemons: DaemonPods,
    /// What to say when this rule is what stops the pod.
    pub(crate) refusal: Rc<Refusal>,
}

/// How many daemon pods a node has that a rule counts.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DaemonPods {
    /// The fewest on any node, old or new.
    pub(crate) least: u32,
    /// The most that a new node may have, if the rule is to let one pod onto it.
    pub(crate) most: u32,
}

#[derive(Clone, Debug)]
pub(crate) enum RuleKind {
    /// The count may exceed the lowest count among `nodes` by at most `max_skew`.
    Spread { max_skew: u32, min_domains: u32, nodes: Rc<ViewSpec> },
    /// The count must be zero.
    Avoid,
    /// The count must not be zero, unless the pod counts itself and all of `peers` are zero everywhere.
    Join { peers: CounterIds },
}

impl Rule {
    fn new(counter: CounterId, kind: RuleKind, hard: bool, refusal: Refusal) -> Self {
        let (daemons, refusal) = (DaemonPods::default(), Rc::new(refusal));
        Self { counter, except: None, kind, hard, own: false, daemons, refusal }
    }

    fn avoiding(key: &Text, counted: (Counted, Option<Counted>), refusal: Refusal, counters: &mut Counters) -> Self {
        let mut intern = |counted| counters.intern(counted, ViewSpec::of_key(key).unless_per_node());
        let rule = Self::new(intern(counted.0), RuleKind::Avoid, true, refusal);
        Self { except: counted.1.map(intern), ..rule }
    }

    /// The rule that another pod's required anti-affinity puts on the pods that it selects.
    pub(super) fn repelled(key: &Text, by: Counted, except: Option<Counted>, counters: &mut Counters) -> Self {
        Self::avoiding(key, (by, except), Refusal::Repelled { key: key.clone() }, counters)
    }

    /// Keeps the pods that use any of these ReadWriteOnce claims on one node.
    pub(super) fn shared_claims(claims: BTreeSet<Text>, counters: &mut Counters) -> Self {
        let refusal = Refusal::SharedVolume { claim: claims.first().cloned().unwrap_or_default() };
        let counter = counters.intern(Counted::SingleNodeClaims(claims), None);
        Self::new(counter, RuleKind::Join { peers: CounterIds::from_elem(counter, 1) }, true, refusal)
    }

    /// Whether it counts a pod that adds to these counters.
    pub(crate) fn counts(&self, adds_to: &[CounterId]) -> bool {
        adds_to.contains(&self.counter) && !self.except.is_some_and(|except| adds_to.contains(&except))
    }

    /// How many of a node's pods it counts.
    pub(crate) fn pods(&self, counts: &NodeCounts) -> u32 {
        counts.get(self.counter) - self.except.map_or(0, |except| counts.get(except))
    }

    /// The most pods on a new node, daemons aside, at which the rule holds in whatever order the pods came.
    pub(crate) fn ceiling(&self) -> Option<u32> {
        match self.kind {
            RuleKind::Spread { max_skew, .. } => {
                Some((max_skew + self.daemons.least).saturating_sub(self.daemons.most))
            }
            RuleKind::Avoid => Some(self.own.into()),
            RuleKind::Join { .. } => None,
        }
    }
}

/// What a pod requires of a node itself, whatever runs on it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeFilter {
    pub(crate) required: TermId,
    pub(crate) preferred: Option<TermId>,
    pub(crate) tolerations: SortedSet<Toleration>,
    pub(crate) minds_soft_taints: bool,
    pub(crate) features: BTreeSet<Text>,
}

/// The distinct node filters and label terms of a problem, so that each is evaluated once.
#[derive(Default)]
pub(crate) struct NodeFilters {
    pub(crate) terms: FxIndexSet<Requirements>,
    pub(crate) all: FxIndexSet<NodeFilter>,
}

impl NodeFilters {
    pub(crate) fn intern(&mut self, term: &Requirements) -> TermId {
        TermId::at(self.terms.get_index_of(term).unwrap_or_else(|| self.terms.insert_full(term.clone()).0))
    }

    pub(crate) fn get(&self, filter: FilterId) -> &NodeFilter {
        &self.all[filter.index()]
    }

    pub(crate) fn terms_of(&self, filter: FilterId) -> impl Iterator<Item = &Requirements> {
        let filter = self.get(filter);
        [Some(filter.required), filter.preferred].into_iter().flatten().map(|term| &self.terms[term.index()])
    }
}

/// One step of relaxation.
#[derive(Clone)]
pub(crate) struct Level {
    /// One for each required node term, in order.
    pub(crate) filters: Vec<FilterId>,
    pub(crate) rules: Vec<Rule>,
}

/// What to relax, if anything.
#[derive(Clone, Copy)]
pub(crate) struct Relaxable {
    pub(crate) preferences: bool,
    pub(crate) any_soft_taint: bool,
}

/// The shape's levels, from every preference kept to none.
pub(crate) fn levels(
    shape: &Shape,
    relaxable: Relaxable,
    filters: &mut NodeFilters,
    counters: &mut Counters,
) -> Vec<Level> {
    let hard = hard_rules(shape, counters);
    let (mut spreads, mut avoids, mut joins, mut preferred) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    if relaxable.preferences {
        // Each list ends with its heaviest term, which is tried first and is dropped if it cannot be met.
        spreads.extend(shape.spreads.iter().filter(|spread| !spread.hard).map(|s| spread_rule(shape, s, counters)));
        // Hostname spread costs the most to keep, so it is given up first.
        spreads.sort_by_key(|rule| counters.view(rule.counter).is_none());
        avoids.extend(distinct(&shape.preferred_anti_affinity).map(|term| avoid_rule(term, false, counters)));
        joins.extend(distinct(&shape.preferred_affinity).flat_map(|term| join_rules([term], false, counters)));
        preferred.extend(distinct(&shape.preferred_nodes).map(|term| filters.intern(term)));
    }
    // Spreads count nodes by these terms alone, so cells must be uniform in them too.
    shape.nodes.terms().iter().for_each(|term| _ = filters.intern(term));
    let required: Vec<_> = shape.nodes.and(&shape.volume_nodes).terms().iter().map(|t| filters.intern(t)).collect();

    let mut levels = Vec::new();
    let mut minds_soft_taints = relaxable.any_soft_taint;
    loop {
        let ids = required.iter().map(|&required| {
            let (tolerations, features) = (shape.tolerations.clone(), shape.features.clone());
            let filter =
                NodeFilter { required, preferred: preferred.last().copied(), tolerations, minds_soft_taints, features };
            FilterId::at(filters.all.insert_full(filter).0)
        });
        let rules = [&hard, &spreads, &avoids, &joins].into_iter().flatten().cloned().collect();
        levels.push(Level { filters: ids.collect(), rules });
        let relaxed = joins.pop().is_some()
            || avoids.pop().is_some()
            || preferred.pop().is_some()
            || spreads.pop().is_some()
            || std::mem::take(&mut minds_soft_taints);
        if !relaxed {
            return levels;
        }
    }
}

/// Lightest first, each term at its heaviest weight.
fn distinct<T: PartialEq>(terms: &[Preferred<T>]) -> impl Iterator<Item = &T> {
    let mut heaviest = Vec::new();
    for Preferred { term, .. } in terms.iter().rev() {
        if heaviest.len() < MAX_PREFERENCES && !heaviest.contains(&term) {
            heaviest.push(term);
        }
    }
    heaviest.into_iter().rev()
}

fn hard_rules(shape: &Shape, counters: &mut Counters) -> Vec<Rule> {
    let mut rules = Vec::new();
    for port in &shape.host_ports {
        let clashing = match port.ip {
            None => vec![Address::Whichever],
            ip => vec![Address::Exactly(None), Address::Exactly(ip)],
        };
        rules.extend(clashing.into_iter().map(|address| {
            let counter = counters.intern(Counted::port(port, address), None);
            Rule::new(counter, RuleKind::Avoid, true, Refusal::HostPort { port: port.port })
        }));
    }
    rules.extend(join_rules(&shape.affinity, true, counters));
    rules.extend(shape.anti_affinity.iter().map(|term| avoid_rule(term, true, counters)));
    rules.extend(shape.spreads.iter().filter(|spread| spread.hard).map(|spread| spread_rule(shape, spread, counters)));
    rules
}

fn matching(selectors: impl IntoIterator<Item = PodSelector>, terminating_too: bool) -> Counted {
    Counted::Matching { selectors: selectors.into_iter().collect(), terminating_too }
}

fn spread_rule(shape: &Shape, spread: &Spread, counters: &mut Counters) -> Rule {
    let hard_keys = shape.spreads.iter().filter(|other| spread.hard && other.hard).map(|other| &other.key);
    let nodes = ViewSpec {
        key: spread.key.clone(),
        nodes: if spread.honor_node_affinity { shape.nodes.clone() } else { Default::default() },
        tolerations: spread.honor_taints.then(|| shape.tolerations.clone()),
        other_keys: hard_keys.filter(|key| **key != spread.key && &***key != keys::HOSTNAME).cloned().collect(),
    };
    let counter = counters.intern(matching([spread.pods.clone()], false), nodes.clone().unless_per_node());
    let kind = RuleKind::Spread { max_skew: spread.max_skew, min_domains: spread.min_domains, nodes: Rc::new(nodes) };
    Rule::new(counter, kind, spread.hard, Refusal::Spread { key: spread.key.clone() })
}

fn avoid_rule(term: &AffinityTerm, hard: bool, counters: &mut Counters) -> Rule {
    let pods_of = |term: &AffinityTerm| matching([term.pods.clone()], true);
    let counted = match Exclusion::of(term) {
        Some((exclusion, exempt)) => (pods_of(&exclusion.term), Some(pods_of(&exclusion.only(exempt)))),
        None => (pods_of(term), None),
    };
    Rule { hard, ..Rule::avoiding(&term.key, counted, Refusal::AntiAffinity { key: term.key.clone() }, counters) }
}

/// kube-scheduler counts only pods that match all of a pod's required affinity terms.
fn join_rules<'t>(
    terms: impl IntoIterator<Item = &'t AffinityTerm> + Copy,
    hard: bool,
    counters: &mut Counters,
) -> Vec<Rule> {
    let counted = || matching(terms.into_iter().map(|term| term.pods.clone()), true);
    let peers: CounterIds = terms
        .into_iter()
        .map(|term| counters.intern(counted(), ViewSpec::of_key(&term.key).unless_per_node()))
        .collect();
    let rule = |(term, &counter): (&AffinityTerm, _)| {
        Rule::new(counter, RuleKind::Join { peers: peers.clone() }, hard, Refusal::Affinity { key: term.key.clone() })
    };
    terms.into_iter().zip(&peers).map(rule).collect()
}
