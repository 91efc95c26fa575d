//! Places the pods of one attempt: on existing nodes first, then on planned or new nodes, by pool weight.

use fixedbitset::FixedBitSet;

use super::caps::Caps;
use super::growth::{Growth, Pricing};
use super::planned_node::PlannedNode;
use super::state::SearchState;
use super::{Domains, Scope};
use crate::ids::{AttemptId, HostId, PodId, ViewId};
use crate::problem::Problem;
use crate::problem::axes;
use crate::problem::classes::{Attempt, Class};
use crate::problem::rules::{Rule, RuleKind};

/// While new nodes can be launched, only the newest planned nodes are tried. Repacking finds the tight fit later.
pub(super) const RECENT_NODES: usize = 24;

/// What it takes to begin an attempt, in steps.
const STEPS_PER_ATTEMPT: i64 = 64;

/// The planned nodes that have turned the pods down, at a fair price and at any.
#[derive(Default)]
struct Full {
    at_fair_price: FixedBitSet,
    at_any_price: FixedBitSet,
}

/// The pods of one attempt that are looking for a node, and the rules' current caps on them.
pub(super) struct Query<'a, 's> {
    pub(super) id: AttemptId,
    pub(super) attempt: &'a Attempt,
    pub(super) class: &'a Class<'s>,
    pub(super) caps: Caps,
    /// The scope's cells.
    pub(super) within: Option<&'a FixedBitSet>,
    pub(super) most: u32,
    /// Set when the per-node rules have been judged already.
    pub(super) node_allowance: Option<u32>,
    /// The views in which the pods' domain is left open, so that they count in every domain that they could land in.
    pub(super) unpinned: Vec<ViewId>,
}

impl<'p, 's> SearchState<'p, 's> {
    pub(super) fn query<'a>(&self, id: AttemptId, pods: usize, scope: Scope<'a>, domains: Domains) -> Query<'a, 's>
    where
        'p: 'a,
    {
        let attempt = &self.problem.classes.attempts[id];
        let class = &self.problem.classes.all[attempt.class];
        let (caps, most) = (self.caps(attempt, scope, domains), pods as u32);
        Query { id, attempt, class, caps, within: scope.cells, most, node_allowance: None, unpinned: Vec::new() }
    }

    pub(super) fn place_attempt(&mut self, id: AttemptId, pods: &mut Vec<PodId>, scope: Scope, domains: Domains) {
        if pods.is_empty() {
            return;
        }
        let problem = self.problem;
        let attempt = &problem.classes.attempts[id];
        let passing = problem.hosts_for(attempt.filter);
        let mut unseen = scope.receivers.iter().copied().filter(|host| passing.contains(host.index()));
        // Hosts that have room, but whose domain was at its cap when they were tried.
        let mut waiting: Vec<HostId> = Vec::new();
        let mut full = Full::default();
        // Cells that failed once are not tried again: placing more of these pods cannot make room there.
        let mut untried = attempt.cells.clone();
        self.steps -= STEPS_PER_ATTEMPT;
        self.place_first_partner(id, pods, scope, domains);

        while !pods.is_empty() {
            let mut query = self.query(id, pods.len(), scope, domains);
            if let Some((host, count)) = self.next_host(&query, &mut waiting, &mut unseen) {
                self.note_absent_domains(&query, scope, domains, |caps, state| caps.on_host(state, host), count);
                self.place_on_host(host, id, pods, count);
                continue;
            }
            let mut open = query.caps.open_cells(self, &untried);
            open.difference_with(&self.closed);
            scope.cells.into_iter().for_each(|within| open.intersect_with(within));
            let found = problem.market.tiers.iter().filter(|tier| !tier.is_disjoint(&open)).find_map(|tier| {
                let cells = &open & tier;
                query.unpinned.clear();
                let found = self.next_planned(&query, tier, &cells, scope, &mut full).or_else(|| {
                    query.unpinned = self.views_to_unpin(query.class, &cells);
                    (!query.unpinned.is_empty())
                        .then(|| self.next_planned(&query, tier, &cells, scope, &mut Full::default()))?
                });
                if found.is_none() {
                    untried.difference_with(&cells);
                }
                found
            });
            let Some((node, growth)) = found else { return };
            let (cell, count) = (growth.size.cell, growth.count);
            self.note_absent_domains(&query, scope, domains, |caps, state| caps.in_cell(state, cell), count);
            self.grow(node, &query, growth, pods);
        }
    }

    fn next_host(
        &self,
        query: &Query,
        waiting: &mut Vec<HostId>,
        unseen: &mut impl Iterator<Item = HostId>,
    ) -> Option<(HostId, u32)> {
        let mut at = 0;
        loop {
            if at == waiting.len() {
                waiting.push(unseen.find(|&host| self.room_on(host, query) > 0)?);
            }
            let host = waiting[at];
            match query.caps.on_host(self, host) {
                0 => at += 1,
                allowed => match self.room_on(host, query) {
                    0 => drop(waiting.remove(at)),
                    room => return Some((host, room.min(allowed))),
                },
            }
        }
    }

    /// How many of the pods a host takes, whatever its domain.
    pub(super) fn room_on(&self, host: HostId, query: &Query) -> u32 {
        let load = &self.loads[host];
        if !axes::fits(&query.class.need, &load.free) || self.vacated.contains(host.index()) {
            return 0;
        }
        let mut free = load.free.clone();
        for axis in query.class.new_volumes(&load.counts) {
            free[axis] -= 1;
            if free[axis] < 0 {
                return 0;
            }
        }
        let allowed =
            query.node_allowance.unwrap_or_else(|| self.node_allowance(&query.attempt.node_rules, &load.counts));
        axes::times(&query.class.need, &free).min(allowed).min(query.most)
    }

    /// `cells` lie within `tier`.
    fn next_planned(
        &mut self,
        query: &Query,
        tier: &FixedBitSet,
        cells: &FixedBitSet,
        scope: Scope,
        full: &mut Full,
    ) -> Option<(Option<usize>, Growth)> {
        let recent = scope.first_planned.max(self.planned.len().saturating_sub(RECENT_NODES));
        let oldest = if self.steps > 0 { scope.first_planned } else { recent };
        let fixed = self.needs_fixed_node(query.class, cells);
        let alike = (if fixed { oldest } else { recent }..self.planned.len()).rev();
        let alike: Vec<_> = alike.filter(|&node| self.planned[node].fixed == fixed).collect();
        if let Some(found) =
            self.first_to_grow(alike, query, (tier, cells), Pricing::FairPrice, &mut full.at_fair_price)
        {
            return Some(found);
        }
        let emptiest = query.caps.emptiest_cells(self, query.attempt, cells);
        if let Some(growth) =
            emptiest.iter().chain([cells]).find_map(|cells| self.growth(None, query, cells, Pricing::FairPrice))
        {
            return Some((None, growth));
        }
        // Preferred affinity is not worth a node at several times the usual unit price.
        let is_preference = |rule: &Rule| !rule.hard && matches!(rule.kind, RuleKind::Join { .. });
        let pricing =
            if query.attempt.node_rules.iter().any(is_preference) { Pricing::FairPrice } else { Pricing::AnyPrice };
        self.first_to_grow(oldest..self.planned.len(), query, (tier, cells), pricing, &mut full.at_any_price)
    }

    fn first_to_grow(
        &mut self,
        planned: impl IntoIterator<Item = usize>,
        query: &Query,
        (tier, cells): (&FixedBitSet, &FixedBitSet),
        pricing: Pricing,
        full: &mut FixedBitSet,
    ) -> Option<(Option<usize>, Growth)> {
        full.grow(self.planned.len());
        for at in planned {
            let node = &self.planned[at];
            if !tier.contains(node.size.cell)
                || full.contains(at)
                || self.is_ruled_out(query, node)
                || node.cells.is_disjoint(cells)
            {
                continue;
            }
            match self.growth(Some(at), query, cells, pricing) {
                Some(growth) => return Some((Some(at), growth)),
                None => full.insert(at),
            }
        }
        None
    }

    /// Whether the planned node's own pods rule it out. This is quick, and saves the full check on most nodes.
    fn is_ruled_out(&self, query: &Query, node: &PlannedNode) -> bool {
        let is_plain = |rule: &Rule| self.problem.market.daemon_cells(rule.counter).is_none();
        let forbids =
            |rule: &Rule| self.node_allowance(std::slice::from_ref(rule), &node.counts) == 0 && is_plain(rule);
        query.attempt.node_rules.iter().any(forbids)
    }

    /// `minValues` may forbid fixing a node's domain. It can stay open, unless a hard rule must know where the pod is.
    fn views_to_unpin(&self, class: &Class, cells: &FixedBitSet) -> Vec<ViewId> {
        let Problem { market, classes, .. } = self.problem;
        if class.views.is_empty() || cells.ones().all(|cell| market.pool_of(cell).pool.min_values.is_empty()) {
            return Vec::new();
        }
        let relies_on_it =
            |rule: &Rule| rule.hard && !matches!(rule.kind, RuleKind::Avoid) && class.adds_to.contains(&rule.counter);
        let mut views = class.views.to_vec();
        let rules = classes.attempts.iter().flat_map(|attempt| &attempt.domain_rules);
        rules.filter(|(_, rule)| relies_on_it(rule)).for_each(|(fixed, _)| views.retain(|view| view != fixed));
        views
    }

    /// Whether the class needs a node that is never repacked: for its partners, or to learn a pool's features.
    pub(super) fn needs_fixed_node(&self, class: &Class, cells: &FixedBitSet) -> bool {
        let is_unknown = |cell| self.problem.market.pool_of(cell).pool.features.is_none();
        class.fixed || (!class.shape.features.is_empty() && cells.ones().any(is_unknown))
    }

    /// Whether a node is already on its way that will show which features the pool's nodes declare.
    pub(crate) fn is_probing(&self, cell: usize) -> bool {
        let market = &self.problem.market;
        let pool = market.pool_of(cell).pool;
        let mut nodes = self.problem.hosts.iter().map(|host| host.node);
        let is_probe =
            |it: &PlannedNode| market.pool_of(it.size.cell).pool.name == pool.name && self.needs_features(it);
        pool.features.is_none()
            && (nodes.any(|it| it.pool() == Some(&pool.name) && it.features.is_none())
                || self.planned.iter().any(is_probe))
    }

    pub(super) fn needs_features(&self, node: &PlannedNode) -> bool {
        node.placements.iter().any(|placed| !self.class_of(placed.feasible).shape.features.is_empty())
    }
}
