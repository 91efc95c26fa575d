//! Adds pods to a planned node, or opens a new one.

use fixedbitset::FixedBitSet;
use joiner_model::Pool;

use super::first_fit::Query;
use super::planned_node::{MinValues, PlannedNode, grown};
use super::state::{FeasibleSet, SearchState};
use crate::ids::PodId;
use crate::problem::axes::{self, Vector};
use crate::problem::counters::NodeCounts;
use crate::problem::market::{Market, Size};
use crate::problem::rules::{Rule, RuleKind};

/// A size is fairly priced if the share of it that a load uses costs at most this many times the best such share.
const FAIR: f64 = 1.08;

/// How far a planned node may grow. Some are never repacked, and the largest types cost several times more per unit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pricing {
    /// Up to the costliest fairly priced size, keeping room for the pods' followers.
    FairPrice,
    /// For when no further node can be had.
    AnyPrice,
}

/// What a planned node would become with `count` more pods.
pub(super) struct Growth {
    pub(super) count: u32,
    feasible: FixedBitSet,
    cells: FixedBitSet,
    used: Vector,
    pub(super) size: Size,
    minimums: MinValues,
}

impl Market<'_> {
    /// Whether `load` fits in a size that costs no more than the costliest fair one.
    pub(super) fn holds_fairly(&self, cells: &FixedBitSet, load: &[i64]) -> bool {
        let sizes = || cells.ones().flat_map(|cell| &self.frontier(cell).sizes);
        let cost_of_share = |size: &Size| {
            let needed = load.iter().zip(&size.room).filter(|(load, _)| **load > 0);
            let shares = needed.map(|(&load, &room)| load as f64 / room.max(0) as f64);
            (size.price.dollars() + 1e-6) * shares.fold(0.0, f64::max)
        };
        let Some(cheapest) = sizes().filter(|size| axes::fits(load, &size.room)).map(|size| size.price).min() else {
            return false;
        };
        let best = sizes().map(cost_of_share).fold(f64::INFINITY, f64::min);
        sizes().any(|size| size.price >= cheapest && cost_of_share(size) <= best * FAIR)
    }
}

impl SearchState<'_, '_> {
    /// The cheapest way for a planned node, or with `None` a new one, to take some of the pods within `cells`.
    pub(super) fn growth(
        &mut self,
        node: Option<usize>,
        query: &Query,
        cells: &FixedBitSet,
        pricing: Pricing,
    ) -> Option<Growth> {
        let market = &self.problem.market;
        let (zero, no_counts) = (self.problem.axes.zero(), NodeCounts::default());
        let node = node.map(|node| &self.planned[node]);
        let (used, counts) = node.map_or((&zero, &no_counts), |node| (&node.used, &node.counts));
        if node.is_some_and(|node| node.cells.is_disjoint(cells)) {
            return None;
        }
        self.steps -= 1;
        let mut feasible = query.caps.open_cells(self, &query.attempt.cells);
        query.within.into_iter().for_each(|within| feasible.intersect_with(within));
        let node_allowance = self.new_node_allowance(&query.attempt.node_rules, counts, &mut feasible);
        let most = query.node_allowance.unwrap_or(node_allowance).min(query.most);
        if most == 0 {
            return None;
        }
        let mut untried = &feasible & cells;
        untried.difference_with(&self.closed);
        let mut balances = self.balances.clone();
        if let Some(node) = node {
            untried.intersect_with(&node.cells);
            balances.refund(&node.size.charges);
        }
        let with_one = grown(used, counts, query.class, 1);

        loop {
            let still_fits = |size: &&Size| untried.contains(size.cell) && axes::fits(&with_one, &size.room);
            let current = node.filter(|node| node.minimums.is_empty()).map(|node| &node.size).filter(still_fits);
            let cheapest =
                current.map_or_else(|| market.cheapest(&untried, &with_one, &balances), |size| Ok(Some(size)));
            self.hit_limit |= cheapest.is_err();
            let cheapest = cheapest.ok()??;
            let pinned = self.pinned(query, &feasible, cheapest.cell);
            let mut cells = market.siblings(node.map_or(&pinned, |node| &node.cells), cheapest.cell);
            cells.intersect_with(&pinned);
            cells.difference_with(&self.closed);
            // Keep the node in its reservation or commitment: a pod that does not fit there goes elsewhere.
            if let Some(prepaid) = market.prepaid(cheapest.cell) {
                let others = cells.ones().filter(|&cell| market.prepaid(cell) != Some(prepaid));
                Vec::from_iter(others).into_iter().for_each(|cell| cells.remove(cell));
            }
            let minimums = match node {
                Some(node) if market.prepaid(cheapest.cell).is_none() => node.minimums.clone(),
                _ => self.initial_minimums(cheapest, &cells, &with_one, &balances),
            };
            let must_wait = !query.class.shape.features.is_empty()
                && !node.is_some_and(|node| self.needs_features(node))
                && self.is_probing(cheapest.cell);
            let size = market.keep_minimums(cheapest, &cells, &with_one, &minimums, &balances);
            let Some(size) = size.filter(|_| !must_wait) else {
                untried.difference_with(&cells);
                untried.remove(cheapest.cell);
                continue;
            };

            // A node does not turn into a specialized one just to take more pods.
            let is_specialized = |size: &Size| market.cells[size.cell].is_specialized;
            let is_fair = pricing == Pricing::FairPrice;
            if is_fair && is_specialized(&size) && node.is_some_and(|it| !is_specialized(&it.size)) {
                return None;
            }
            let range = if is_specialized(&size) { &cells } else { &market.ordinary_if_possible(&cells, &with_one) };
            let is_affordable = |count: u32| {
                let mut load = grown(used, counts, query.class, count);
                if let Some(follower_need) = &query.class.follower_need {
                    axes::add(&mut load, follower_need, count.into());
                    node.into_iter().for_each(|node| axes::add(&mut load, &node.reserved, 1));
                }
                let is_paid_for = node.map_or(&size, |node| &node.size);
                !is_fair || axes::fits(&load, &is_paid_for.room) || market.holds_fairly(range, &load)
            };
            if node.is_some() && !is_affordable(1) {
                return None;
            }
            let most = most.min(query.caps.in_cell(self, size.cell));
            let size_for = |count| {
                is_affordable(count).then_some(())?;
                let used = grown(used, counts, query.class, count);
                let holds = minimums.is_empty() && axes::fits(&used, &size.room);
                if holds { Some(size.clone()) } else { market.size_for(range, &used, &minimums, &balances) }
            };
            let (count, size) = highest(most, size_for).unwrap_or((1, size.clone()));
            let used = grown(used, counts, query.class, count);
            return Some(Growth { count, feasible: pinned, cells, used, size, minimums });
        }
    }

    /// Narrows a feasible set to the domains of `cell` in every view where the pod's domain matters.
    fn pinned(&self, query: &Query, feasible: &FixedBitSet, cell: usize) -> FixedBitSet {
        let needs_domain = |rule: &Rule| match rule.kind {
            RuleKind::Spread { .. } => true,
            RuleKind::Avoid => rule.hard && self.problem.market.daemon_cells(rule.counter).is_some(),
            RuleKind::Join { .. } => false,
        };
        let ruled = query.attempt.domain_rules.iter().filter(|(_, rule)| needs_domain(rule));
        let views = query.class.views.iter().filter(|view| !query.unpinned.contains(view));
        let mut pinned = feasible.clone();
        for view in ruled.map(|(view, _)| view).chain(views).map(|&view| &self.problem.views[view]) {
            pinned.intersect_with(view.cells(view.of_cell(cell)));
        }
        // Repacking must not start a second node on the chance that its pool declares a feature.
        if !query.class.shape.features.is_empty() {
            let market = &self.problem.market;
            let is_unverified = |pool: &Pool| pool.features.is_none() && pool.name != market.pool_of(cell).pool.name;
            let unverified = market.pools.iter().filter(|entry| is_unverified(entry.pool));
            unverified.for_each(|entry| pinned.remove_range(entry.cells.clone()));
        }
        pinned
    }

    pub(super) fn grow(&mut self, node: Option<usize>, query: &Query, growth: Growth, pods: &mut Vec<PodId>) {
        let Growth { count, mut feasible, cells, used, size, minimums } = growth;
        if !query.unpinned.is_empty() {
            feasible.intersect_with(&cells);
            query.class.adds_to.iter().for_each(|&counter| self.count_in_all(counter, &cells, count.into()));
        } else {
            query.class.adds_to.iter().for_each(|&counter| self.count_in_cell(counter, size.cell, count.into()));
        }
        let views = &self.problem.views;
        self.keep_daemons_out(query.attempt, |view, domain| !feasible.is_disjoint(views[view].cells(domain)));
        let mut placements = self.take_pods(pods, count, FeasibleSet { attempt: query.id, cells: feasible });
        let mut fixed = self.needs_fixed_node(query.class, &cells) || query.node_allowance.is_some();
        let (mut counts, mut reserved) = (NodeCounts::default(), self.problem.axes.zero());
        if let Some(old) = node.map(|node| &mut self.planned[node]) {
            self.balances.refund(&old.size.charges);
            old.placements.append(&mut placements);
            reserved.clone_from(&old.reserved);
            (placements, counts, fixed) =
                (std::mem::take(&mut old.placements), std::mem::take(&mut old.counts), fixed || old.fixed);
        }
        self.balances.pay(&size.charges);
        counts.add(&query.class.adds_to, count);
        query.class.follower_need.iter().for_each(|need| axes::add(&mut reserved, need, count.into()));
        let grown = PlannedNode { cells, used, reserved, counts, placements, size, minimums, fixed };
        match node {
            Some(node) => self.planned[node] = grown,
            None => self.planned.push(grown),
        }
    }
}

/// The highest count from 2 to `most` for which `attempt` succeeds. Once it fails, it must fail for all higher counts.
fn highest<T>(most: u32, attempt: impl Fn(u32) -> Option<T>) -> Option<(u32, T)> {
    let (mut works, mut fails, mut best) = (1, most.saturating_add(1), None);
    let mut count = most;
    while works + 1 < fails {
        match attempt(count) {
            Some(result) => (works, best) = (count, Some((count, result))),
            None => fails = count,
        }
        count = works + (fails - works) / 2;
    }
    best
}
