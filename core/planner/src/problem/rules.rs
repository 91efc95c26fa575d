//! Turns a shape's constraints into rules, and orders its preferences for relaxation.

use std::collections::BTreeSet;
use std::rc::Rc;

use joiner_model::{
    AffinityTerm, PodSelector, Preferred, Refusal, Requirements, Shape, Spread, Text, Toleration, keys,
};

use super::counters::{Address, Counters, Marks, Subject, Tallies};
use super::exclusion::Exclusion;
use super::views::ViewSpec;
use crate::ids::{CounterId, FitId, FxIndexSet, TermId};

/// Of each kind of preference, only this many of the heaviest are tried.
const MOST_PREFERENCES: usize = 16;

/// A condition on the count in the node or domain that a pod goes to.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub(crate) counter: CounterId,
    /// Counts those of the counter's pods that the rule does not mind. Only `Avoid` has it.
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
    Join { peers: Marks },
}

impl Rule {
    fn new(counter: CounterId, kind: RuleKind, hard: bool, refusal: Refusal) -> Self {
        let (daemons, refusal) = (DaemonPods::default(), Rc::new(refusal));
        Self { counter, except: None, kind, hard, own: false, daemons, refusal }
    }

    fn avoiding(key: &Text, subjects: (Subject, Option<Subject>), refusal: Refusal, counters: &mut Counters) -> Self {
        let mut intern = |subject| counters.intern(subject, ViewSpec::of_key(key).unless_per_node());
        let rule = Self::new(intern(subjects.0), RuleKind::Avoid, true, refusal);
        Self { except: subjects.1.map(intern), ..rule }
    }

    /// The rule that another pod's required anti-affinity puts on the pods that it selects.
    pub(super) fn repelled(key: &Text, by: Subject, except: Option<Subject>, counters: &mut Counters) -> Self {
        Self::avoiding(key, (by, except), Refusal::Repelled { key: key.clone() }, counters)
    }

    /// Keeps the pods that use any of these ReadWriteOnce claims on one node.
    pub(super) fn sharing(claims: BTreeSet<Text>, counters: &mut Counters) -> Self {
        let refusal = Refusal::SharedVolume { claim: claims.first().cloned().unwrap_or_default() };
        let counter = counters.intern(Subject::SingleNodeClaims(claims), None);
        Self::new(counter, RuleKind::Join { peers: Marks::from_elem(counter, 1) }, true, refusal)
    }

    /// Whether it counts a pod with these marks.
    pub(crate) fn counts(&self, marks: &[CounterId]) -> bool {
        marks.contains(&self.counter) && !self.except.is_some_and(|except| marks.contains(&except))
    }

    /// How many of a node's pods it counts.
    pub(crate) fn pods(&self, tallies: &Tallies) -> u32 {
        tallies.get(self.counter) - self.except.map_or(0, |except| tallies.get(except))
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

/// What a node must be, whatever runs on it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fit {
    pub(crate) required: TermId,
    pub(crate) preferred: Option<TermId>,
    pub(crate) tolerations: BTreeSet<Toleration>,
    pub(crate) minds_soft_taints: bool,
    pub(crate) features: BTreeSet<Text>,
}

/// The distinct node tests of a problem, so that each is evaluated once.
#[derive(Default)]
pub(crate) struct Vocabulary {
    pub(crate) terms: FxIndexSet<Requirements>,
    pub(crate) fits: FxIndexSet<Fit>,
}

impl Vocabulary {
    pub(crate) fn intern(&mut self, term: &Requirements) -> TermId {
        TermId::at(self.terms.get_index_of(term).unwrap_or_else(|| self.terms.insert_full(term.clone()).0))
    }

    pub(crate) fn fit(&self, fit: FitId) -> &Fit {
        &self.fits[fit.index()]
    }

    pub(crate) fn terms_of(&self, fit: FitId) -> impl Iterator<Item = &Requirements> {
        let fit = self.fit(fit);
        [Some(fit.required), fit.preferred].into_iter().flatten().map(|term| &self.terms[term.index()])
    }
}

/// One step of relaxation.
#[derive(Clone)]
pub(crate) struct Level {
    /// One for each required node term, in order.
    pub(crate) fits: Vec<FitId>,
    pub(crate) rules: Vec<Rule>,
}

/// What to relax, if anything.
#[derive(Clone, Copy)]
pub(crate) struct Leeway {
    pub(crate) preferences: bool,
    pub(crate) any_soft_taint: bool,
}

/// The shape's levels, from every preference kept to none.
pub(crate) fn levels(
    shape: &Shape,
    leeway: Leeway,
    vocabulary: &mut Vocabulary,
    counters: &mut Counters,
) -> Vec<Level> {
    let hard = hard_rules(shape, counters);
    let (mut spreads, mut avoids, mut joins, mut preferred) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    if leeway.preferences {
        // Each list is given up from its end, where the heaviest term is.
        spreads.extend(shape.spreads.iter().filter(|spread| !spread.hard).map(|s| spread_rule(shape, s, counters)));
        // Hostname spread is the dearest to keep, so it goes first.
        spreads.sort_by_key(|rule| counters.view(rule.counter).is_none());
        avoids.extend(distinct(&shape.preferred_anti_affinity).map(|term| avoid_rule(term, false, counters)));
        joins.extend(distinct(&shape.preferred_affinity).flat_map(|term| join_rules([term], false, counters)));
        preferred.extend(distinct(&shape.preferred_nodes).map(|term| vocabulary.intern(term)));
    }
    // Spreads count nodes by these terms alone, so cells must be uniform in them too.
    shape.nodes.terms().iter().for_each(|term| _ = vocabulary.intern(term));
    let required: Vec<_> = shape.nodes.and(&shape.volume_nodes).terms().iter().map(|t| vocabulary.intern(t)).collect();

    let mut levels = Vec::new();
    let mut minds_soft_taints = leeway.any_soft_taint;
    loop {
        let fits = required.iter().map(|&required| {
            let (tolerations, features) = (shape.tolerations.clone(), shape.features.clone());
            let fit = Fit { required, preferred: preferred.last().copied(), tolerations, minds_soft_taints, features };
            FitId::at(vocabulary.fits.insert_full(fit).0)
        });
        let rules = [&hard, &spreads, &avoids, &joins].into_iter().flatten().cloned().collect();
        levels.push(Level { fits: fits.collect(), rules });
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
fn distinct<T: PartialEq>(terms: &BTreeSet<Preferred<T>>) -> impl Iterator<Item = &T> {
    let mut heaviest = Vec::new();
    for Preferred { term, .. } in terms.iter().rev() {
        if heaviest.len() < MOST_PREFERENCES && !heaviest.contains(&term) {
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
            let counter = counters.intern(Subject::port(port, address), None);
            Rule::new(counter, RuleKind::Avoid, true, Refusal::HostPort { port: port.port })
        }));
    }
    rules.extend(join_rules(&shape.affinity, true, counters));
    rules.extend(shape.anti_affinity.iter().map(|term| avoid_rule(term, true, counters)));
    rules.extend(shape.spreads.iter().filter(|spread| spread.hard).map(|spread| spread_rule(shape, spread, counters)));
    rules
}

fn matching(selectors: impl IntoIterator<Item = PodSelector>, terminating_too: bool) -> Subject {
    Subject::Matching { selectors: selectors.into_iter().collect(), terminating_too }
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
    let subject = |term: &AffinityTerm| matching([term.pods.clone()], true);
    let subjects = match Exclusion::of(term) {
        Some((exclusion, spared)) => (subject(&exclusion.term), Some(subject(&exclusion.only(spared)))),
        None => (subject(term), None),
    };
    Rule { hard, ..Rule::avoiding(&term.key, subjects, Refusal::AntiAffinity { key: term.key.clone() }, counters) }
}

/// kube-scheduler counts only pods that match all of a pod's required affinity terms.
fn join_rules<'t>(
    terms: impl IntoIterator<Item = &'t AffinityTerm> + Copy,
    hard: bool,
    counters: &mut Counters,
) -> Vec<Rule> {
    let subject = || matching(terms.into_iter().map(|term| term.pods.clone()), true);
    let peers: Marks = terms
        .into_iter()
        .map(|term| counters.intern(subject(), ViewSpec::of_key(&term.key).unless_per_node()))
        .collect();
    let rule = |(term, &counter): (&AffinityTerm, _)| {
        Rule::new(counter, RuleKind::Join { peers: peers.clone() }, hard, Refusal::Affinity { key: term.key.clone() })
    };
    terms.into_iter().zip(&peers).map(rule).collect()
}
