//! Groups interchangeable pods.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use joiner_model::{
    Attachment, Effect, Inputs, Pod, PodFact, PodLookup, PreferencePolicy, Role, Selector, Shape, Snapshot, Taint, keys,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Problem;
use super::axes::{self, Axes, Vector};
use super::counters::{Counted, CounterIds, Counters, NodeCounts};
use super::hosts::Host;
use super::market::Market;
use super::node_table::Nodes;
use super::repulsion::Repulsion;
use super::rules::{self, DaemonPods, Level, NodeFilter, NodeFilters, Relaxable, Rule, RuleKind};
use super::shared_claims::SharedClaims;
use crate::ids::{AttemptId, ClassId, CounterId, FilterId, FxIndexSet, PodId, ViewId};

pub(crate) struct Class<'s> {
    pub(crate) shape: &'s Shape,
    /// How many of the problem's pods are of it.
    pub(crate) size: u32,
    /// Per pod, with the volumes that are its own.
    pub(crate) need: Vector,
    pub(crate) adds_to: CounterIds,
    /// Volumes that count once against an attach limit, however many pods on the node mount them.
    pub(crate) shared_volumes: SmallVec<[(CounterId, usize); 1]>,
    /// The views in which its pods are counted, so that their domain must be fixed.
    pub(crate) views: SmallVec<[ViewId; 2]>,
    /// Attempts, by level of relaxation and then by required term.
    pub(crate) levels: Vec<Vec<AttemptId>>,
    /// Its pods' placements depend on who shares their node, so they cannot be repacked.
    pub(crate) fixed: bool,
    /// The room to keep beside each of its pods for the pods that must follow it onto its node.
    pub(crate) follower_need: Option<Vector>,
}

impl Class<'_> {
    /// The axes on which its shared volumes would be newly attached to a node with these counts.
    pub(crate) fn new_volumes(&self, counts: &NodeCounts) -> impl Iterator<Item = usize> {
        self.shared_volumes.iter().filter(|(counter, _)| counts.get(*counter) == 0).map(|&(_, axis)| axis)
    }
}

pub(crate) struct Attempt {
    pub(crate) class: ClassId,
    pub(crate) filter: FilterId,
    pub(crate) node_rules: Vec<Rule>,
    pub(crate) domain_rules: Vec<(ViewId, Rule)>,
    /// Where a new node could take it, before counts and sizes are looked at.
    pub(crate) cells: FixedBitSet,
}

impl Attempt {
    pub(crate) fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.node_rules.iter().chain(self.domain_rules.iter().map(|(_, rule)| rule))
    }
}

#[derive(Default)]
pub(crate) struct Classes<'s> {
    pub(crate) all: Vec<Class<'s>>,
    pub(crate) attempts: Vec<Attempt>,
    /// The classes that have affinity to the pods that a counter counts.
    pub(crate) followers: FxHashMap<CounterId, Vec<ClassId>>,
    of_pod: Vec<ClassId>,
    hosts_of_filter: Vec<OnceCell<FixedBitSet>>,
}

/// All that tells one class from another.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Traits {
    shape: usize,
    adds_to: CounterIds,
    repelled_by: SmallVec<[usize; 2]>,
    /// The counters of the ReadWriteOnce claims that other pods use too.
    shared_claims: CounterIds,
    own_volumes: SmallVec<[usize; 2]>,
    shared_volumes: SmallVec<[(CounterId, usize); 1]>,
    placeholder: bool,
}

impl<'s> Classes<'s> {
    pub(crate) fn of(&self, pod: PodId) -> ClassId {
        self.of_pod[pod]
    }

    /// The attempts of a class that keep only its hard constraints.
    pub(crate) fn most_relaxed(&self, class: ClassId) -> impl Iterator<Item = &Attempt> {
        self.all[class].levels.last().into_iter().flatten().map(|&attempt| &self.attempts[attempt])
    }

    pub(super) fn group(
        snapshot: &Snapshot,
        nodes: &Nodes,
        inputs: &Inputs,
        pods: &[&'s Arc<Pod>],
        axes: &Axes,
        filters: &mut NodeFilters,
        counters: &mut Counters,
    ) -> Self {
        let runs: Vec<&[&Arc<Pod>]> = pods.chunk_by(|a, b| are_alike(a, b, axes)).collect();
        let mut shapes = FxIndexSet::<&Shape>::default();
        let mut by_address = FxHashMap::default();
        let mut shape_of = |pod: &'s Pod| {
            *by_address.entry(Arc::as_ptr(&pod.shape)).or_insert_with(|| shapes.insert_full(&pod.shape).0)
        };
        let run_shapes: Vec<usize> = runs.iter().map(|run| shape_of(run[0])).collect();
        let relaxable = relaxable(snapshot, nodes, inputs);
        let levels: Vec<_> = shapes.iter().map(|shape| rules::levels(shape, relaxable, filters, counters)).collect();

        // Which counters a pod adds to is known only once every counter exists.
        let mut repulsion = Repulsion::new(snapshot, nodes, shapes.iter().copied(), runs.iter().map(|run| &**run[0]));
        let users = volume_users(snapshot, nodes, axes, pods);
        let shared_rules = SharedClaims::new(nodes, pods, counters);
        let mut traits: Vec<Traits> = Vec::with_capacity(runs.len());
        for (pod, &shape) in runs.iter().map(|run| run[0]).zip(&run_shapes) {
            let repelled_by = repulsion.on(pod, counters);
            let shared_claims = SharedClaims::on(pod, counters);
            let (mut own_volumes, mut shared_volumes) = (SmallVec::new(), SmallVec::new());
            for (volume, axis) in pod.volumes.iter().filter_map(|v| Some((v, axes.of_driver(&v.driver)?))) {
                match users.get(volume) {
                    Some(2..) => shared_volumes.push((counters.intern(Counted::Volume(volume.clone()), None), axis)),
                    _ => own_volumes.push(axis),
                }
            }
            own_volumes.sort_unstable();
            shared_volumes.sort_unstable();
            let placeholder = pod.role == Role::Placeholder;
            let adds_to = CounterIds::new();
            traits.push(Traits {
                shape,
                adds_to,
                repelled_by,
                shared_claims,
                own_volumes,
                shared_volumes,
                placeholder,
            });
        }
        let mut distinct = FxIndexSet::default();
        let mut run_traits = Vec::with_capacity(runs.len());
        for (pod, mut traits) in runs.iter().map(|run| run[0]).zip(traits) {
            traits.adds_to = counters.of_pod(&pod.namespace, &pod.labels, &pod.shape, false);
            traits.adds_to.extend(traits.shared_volumes.iter().map(|(counter, _)| *counter));
            traits.adds_to.extend(traits.shared_claims.iter().copied());
            traits.adds_to.sort_unstable();
            run_traits.push(distinct.insert_full(traits).0);
        }

        let mut order: Vec<usize> = (0..distinct.len()).collect();
        order.sort_by_cached_key(|&at| {
            placing_order(shapes[distinct[at].shape], &levels[distinct[at].shape], &distinct[at])
        });
        let mut classes = Self::default();
        let mut ids = vec![ClassId::at(0); order.len()];
        for at in order {
            let traits = &distinct[at];
            let repelled = traits.repelled_by.iter().map(|&number| repulsion.rule(number));
            let imposed = repelled.chain(traits.shared_claims.iter().map(|&counter| shared_rules.rule(counter)));
            ids[at] = classes.push(shapes[traits.shape], traits, &levels[traits.shape], imposed, axes, counters);
        }
        classes.of_pod =
            runs.iter().zip(run_traits).flat_map(|(run, at)| std::iter::repeat_n(ids[at], run.len())).collect();
        classes.of_pod.iter().for_each(|&class| classes.all[class].size += 1);
        classes
    }

    /// `imposed` are the rules that come from other pods, and not from the shape.
    fn push<'r>(
        &mut self,
        shape: &'s Shape,
        traits: &Traits,
        levels: &'r [Level],
        imposed: impl Iterator<Item = &'r Rule> + Clone,
        axes: &Axes,
        counters: &Counters,
    ) -> ClassId {
        let class = ClassId::at(self.all.len());
        let mut attempt = |level: &'r Level, filter: FilterId| {
            let (mut node_rules, mut domain_rules) = (Vec::new(), Vec::new());
            for rule in level.rules.iter().chain(imposed.clone()) {
                let rule = Rule { own: rule.counts(&traits.adds_to), ..rule.clone() };
                match counters.view(rule.counter) {
                    Some(view) => domain_rules.push((view, rule)),
                    None => node_rules.push(rule),
                }
            }
            self.attempts.push(Attempt { class, filter, node_rules, domain_rules, cells: FixedBitSet::new() });
            AttemptId::at(self.attempts.len() - 1)
        };
        let attempts =
            levels.iter().map(|level| level.filters.iter().map(|&filter| attempt(level, filter)).collect()).collect();
        for rule in levels[0].rules.iter().chain(imposed).filter(|rule| matches!(rule.kind, RuleKind::Join { .. })) {
            self.followers.entry(rule.counter).or_default().push(class);
        }
        let mut need = axes.need(&shape.requests);
        traits.own_volumes.iter().for_each(|&axis| need[axis] += 1);
        let views = BTreeSet::from_iter(traits.adds_to.iter().filter_map(|&counter| counters.view(counter)));
        self.all.push(Class {
            shape,
            size: 0,
            need,
            adds_to: traits.adds_to.clone(),
            shared_volumes: traits.shared_volumes.clone(),
            views: views.into_iter().collect(),
            levels: attempts,
            fixed: false,
            follower_need: None,
        });
        class
    }

    /// Fills in what depends on the cells, which in turn depend on all the classes.
    pub(super) fn resolve(
        &mut self,
        market: &Market,
        nodes: &Nodes,
        hosts: &[Host],
        filters: &NodeFilters,
        counters: &Counters,
    ) {
        let cells_of_filter: Vec<_> = filters.all.iter().map(|filter| market.cells_for(filter)).collect();
        for attempt in &mut self.attempts {
            attempt.cells = cells_of_filter[attempt.filter].clone();
            for rule in attempt.node_rules.iter().filter(|rule| matches!(rule.kind, RuleKind::Avoid)) {
                market.daemon_cells_of(rule).into_iter().for_each(|taken| attempt.cells.difference_with(&taken));
            }
            for rule in attempt.node_rules.iter_mut().filter(|rule| market.daemon_cells(rule.counter).is_some()) {
                rule.daemons = daemon_pods(rule, market, nodes, hosts);
            }
        }
        for (&counter, followers) in self.followers.iter().filter(|(counter, _)| counters.view(**counter).is_none()) {
            // A DaemonSet's pod is on every node of its cells, so those who follow it can be packed freely.
            if market.daemon_cells(counter).is_none() {
                followers.iter().for_each(|&class| self.all[class].fixed = true);
            }
        }
        for class in &mut self.all {
            class.fixed |= class.adds_to.iter().any(|&c| counters.view(c).is_none() && self.followers.contains_key(&c));
        }
        self.estimate_follower_needs(counters);
        self.hosts_of_filter = vec![OnceCell::new(); filters.all.len()];
    }

    fn estimate_follower_needs(&mut self, counters: &Counters) {
        let mut partners = FxHashMap::<CounterId, u32>::default();
        for class in self.all.iter().filter(|class| class.fixed) {
            class.adds_to.iter().for_each(|&counter| *partners.entry(counter).or_default() += class.size);
        }
        for partner in (0..self.all.len()).filter(|&class| self.all[class].fixed).collect::<Vec<_>>() {
            let mut follower_need: Option<Vector> = None;
            for counter in self.all[partner].adds_to.iter().filter(|&&counter| counters.view(counter).is_none()) {
                let followers = self.followers.get(counter).into_iter().flatten();
                for &id in followers.filter(|&&id| !self.all[id].adds_to.contains(counter)) {
                    let Class { need, size, .. } = &self.all[id];
                    let share = size.div_ceil(partners[counter].max(1));
                    // A few followers of many partners need room beside only some of them.
                    if size * 4 >= partners[counter] {
                        axes::add(
                            follower_need.get_or_insert_with(|| need.iter().map(|_| 0).collect()),
                            need,
                            share.into(),
                        );
                    }
                }
            }
            self.all[partner].follower_need = follower_need;
        }
    }
}

impl Problem<'_> {
    /// The hosts that pass a node filter. Worked out on first use, since most relaxed attempts are never made.
    pub(crate) fn hosts_for(&self, id: FilterId) -> &FixedBitSet {
        self.classes.hosts_of_filter[id].get_or_init(|| {
            let filter = self.filters.get(id);
            let suited = self.nodes.having(|node| {
                untolerated(filter, &node.taints).is_none()
                    && node.features.as_ref().is_none_or(|declared| filter.features.is_subset(declared))
            });
            self.filters.terms_of(id).fold(suited, |passing, term| &passing & &self.nodes.meeting(term))
        })
    }
}

fn daemon_pods(rule: &Rule, market: &Market, nodes: &Nodes, hosts: &[Host]) -> DaemonPods {
    let RuleKind::Spread { max_skew, min_domains, nodes: view } = &rule.kind else { return DaemonPods::default() };
    let cells = (0..market.cells.len())
        .filter(|&cell| view.includes(&market.pool_of(cell).pool.taints, |key| market.label(cell, key)));
    let on_new: BTreeSet<u32> = cells.map(|cell| rule.pods(&market.cells[cell].daemons)).collect();
    let least = view.among(nodes).ones().map(|at| rule.pods(&hosts[at].daemons)).chain(on_new.first().copied()).min();
    // With fewer nodes than `minDomains` the lowest count is zero, and the snapshot's nodes may all be removed.
    let least = least.filter(|_| *min_domains <= 1).unwrap_or(0);
    let most = on_new.range(..=least + max_skew - u32::from(rule.own)).next_back().copied().unwrap_or(0);
    DaemonPods { least, most }
}

pub(crate) fn untolerated<'t>(filter: &NodeFilter, taints: &'t [Taint]) -> Option<&'t Taint> {
    let matters = |taint: &Taint| filter.minds_soft_taints || taint.effect != Effect::PreferNoSchedule;
    taints.iter().find(|taint| matters(taint) && !taint.is_tolerated_by(&filter.tolerations))
}

/// A quick test of whether two pods are of one class. Replicas are adjacent, so it saves most of the work.
fn are_alike(a: &Pod, b: &Pod, axes: &Axes) -> bool {
    Arc::ptr_eq(&a.shape, &b.shape)
        && (Arc::ptr_eq(&a.labels, &b.labels) || a.labels == b.labels)
        && a.namespace == b.namespace
        && a.role == b.role
        && a.single_node_claims == b.single_node_claims
        && (axes.drivers.is_empty() || a.volumes == b.volumes)
}

fn relaxable(snapshot: &Snapshot, nodes: &Nodes, inputs: &Inputs) -> Relaxable {
    let any_soft = |taints: &[Taint]| taints.iter().any(|taint| taint.effect == Effect::PreferNoSchedule);
    Relaxable {
        preferences: inputs.preference_policy == PreferencePolicy::Respect,
        any_soft_taint: snapshot.pools.iter().any(|it| any_soft(&it.taints))
            || !nodes.having(|it| any_soft(&it.taints)).is_clear(),
    }
}

/// How many pods use each volume. Exact only for the volumes of `pods`.
fn volume_users<'a>(
    snapshot: &'a Snapshot,
    nodes: &Nodes<'a>,
    axes: &Axes,
    pods: &[&Arc<Pod>],
) -> FxHashMap<&'a Attachment, u32> {
    let mut users = FxHashMap::default();
    if !axes.drivers.is_empty() {
        let mut lookup = PodLookup::default();
        pods.iter().flat_map(|pod| &pod.volumes).for_each(|volume| lookup.with(PodFact::Volume(volume)));
        let found = nodes.with_pods(&lookup);
        let placed =
            found.ones().map(|at| nodes.all[at]).flat_map(|node| node.pods.candidates(&lookup).chain(&node.expected));
        placed.chain(&snapshot.pending).flat_map(|pod| &pod.volumes).for_each(|v| *users.entry(v).or_default() += 1);
    }
    users
}

/// Priority first, so that limits stop the least important pods. Pods with no choice of zone come before those
/// that have one, pods before their followers, and large before small.
fn placing_order(shape: &Shape, levels: &[Level], traits: &Traits) -> impl Ord + use<> {
    let follows = |rule: &Rule| matches!(rule.kind, RuleKind::Join { .. }) && !traits.adds_to.contains(&rule.counter);
    (
        Reverse(shape.priority),
        traits.placeholder,
        levels[0].rules.iter().any(follows),
        // Pods that share a volume are placed one after another, so that no other pod takes their node's room.
        Reverse(traits.shared_claims.first().copied()),
        shape.volume_nodes == Selector::default(),
        Reverse((shape.requests.get(keys::CPU), shape.requests.get(keys::MEMORY))),
    )
}
