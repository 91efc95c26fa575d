//! Adds pods to a draft, or opens one.

use fixedbitset::FixedBitSet;
use joiner_model::Pool;

use super::board::{Berth, Board};
use super::draft::{Draft, Floors, grown};
use super::seating::Ask;
use crate::ids::PodId;
use crate::problem::axes::{self, Vector};
use crate::problem::counters::Tallies;
use crate::problem::market::{Market, Size};
use crate::problem::rules::{Rule, RuleKind};

/// A size is fair if a load would cost at most this much more on a share of it than on a share of the best.
const FAIR: f64 = 1.08;

/// How far a draft may grow. Not every draft can be repacked, and the largest types cost several times the going rate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Thrift {
    /// Up to the dearest fair size, keeping room for the pods' followers.
    FairPrice,
    /// For when no further node can be had.
    AnyPrice,
}

/// A draft's next state.
pub(super) struct Growth {
    pub(super) count: u32,
    berth: FixedBitSet,
    cells: FixedBitSet,
    used: Vector,
    pub(super) size: Size,
    floors: Floors,
}

impl Market<'_> {
    /// Whether `load` fits in a size that costs no more than the dearest fair one.
    pub(super) fn holds_fairly(&self, cells: &FixedBitSet, load: &[i64]) -> bool {
        let sizes = || cells.ones().flat_map(|cell| &self.front(cell).sizes);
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

impl Board<'_, '_> {
    /// The cheapest way for a draft, or a fresh node, to take some of the pods within `cells`.
    pub(super) fn growth(
        &mut self,
        draft: Option<usize>,
        ask: &Ask,
        cells: &FixedBitSet,
        thrift: Thrift,
    ) -> Option<Growth> {
        let market = &self.problem.market;
        let (zero, no_tallies) = (self.problem.axes.zero(), Tallies::default());
        let draft = draft.map(|draft| &self.drafts[draft]);
        let (used, tallies) = draft.map_or((&zero, &no_tallies), |draft| (&draft.used, &draft.tallies));
        if draft.is_some_and(|draft| draft.cells.is_disjoint(cells)) {
            return None;
        }
        self.steps -= 1;
        let mut berth = ask.gates.open_cells(self, &ask.attempt.cells);
        ask.fence.into_iter().for_each(|fence| berth.intersect_with(fence));
        let node_allowance = self.draft_allowance(&ask.attempt.node_rules, tallies, &mut berth);
        let most = ask.node_allowance.unwrap_or(node_allowance).min(ask.most);
        if most == 0 {
            return None;
        }
        let mut untried = &berth & cells;
        untried.difference_with(&self.closed);
        let mut balances = self.balances.clone();
        if let Some(draft) = draft {
            untried.intersect_with(&draft.cells);
            balances.refund(&draft.size.charges);
        }
        let with_one = grown(used, tallies, ask.class, 1);

        loop {
            let still_fits = |size: &&Size| untried.contains(size.cell) && axes::fits(&with_one, &size.room);
            let current = draft.filter(|draft| draft.floors.is_empty()).map(|draft| &draft.size).filter(still_fits);
            let cheapest =
                current.map_or_else(|| market.cheapest(&untried, &with_one, &balances), |size| Ok(Some(size)));
            self.hit_limit |= cheapest.is_err();
            let cheapest = cheapest.ok()??;
            let pinned = self.pinned(ask, &berth, cheapest.cell);
            let mut cells = market.siblings(draft.map_or(&pinned, |draft| &draft.cells), cheapest.cell);
            cells.intersect_with(&pinned);
            cells.difference_with(&self.closed);
            // A pod that would cost a node its reservation does not join it.
            if let Some(reservation) = market.reservation(cheapest.cell) {
                let others = cells.ones().filter(|&cell| market.reservation(cell) != Some(reservation));
                Vec::from_iter(others).into_iter().for_each(|cell| cells.remove(cell));
            }
            let floors = match draft {
                Some(draft) if market.reservation(cheapest.cell).is_none() => draft.floors.clone(),
                _ => self.fresh_floors(cheapest, &cells, &with_one, &balances),
            };
            let must_wait = !ask.class.shape.features.is_empty()
                && !draft.is_some_and(|draft| self.needs_features(draft))
                && self.is_probing(cheapest.cell);
            let Some(size) = market.keep_floors(cheapest, &cells, &with_one, &floors, &balances).filter(|_| !must_wait)
            else {
                untried.difference_with(&cells);
                untried.remove(cheapest.cell);
                continue;
            };

            // A node does not turn into a specialized one just to take more pods.
            let is_specialized = |size: &Size| market.cells[size.cell].is_specialized;
            if thrift == Thrift::FairPrice && is_specialized(&size) && draft.is_some_and(|it| !is_specialized(&it.size))
            {
                return None;
            }
            let range = if is_specialized(&size) { &cells } else { &market.ordinary_if_possible(&cells, &with_one) };
            let is_thrifty = |count: u32| {
                let mut load = grown(used, tallies, ask.class, count);
                if let Some(escort) = &ask.class.escort {
                    axes::add(&mut load, escort, count.into());
                    draft.into_iter().for_each(|draft| axes::add(&mut load, &draft.awaited, 1));
                }
                let is_paid_for = draft.map_or(&size, |draft| &draft.size);
                thrift == Thrift::AnyPrice || axes::fits(&load, &is_paid_for.room) || market.holds_fairly(range, &load)
            };
            if draft.is_some() && !is_thrifty(1) {
                return None;
            }
            let most = most.min(ask.gates.in_cell(self, size.cell));
            let size_for = |count| {
                is_thrifty(count).then_some(())?;
                let used = grown(used, tallies, ask.class, count);
                let holds = floors.is_empty() && axes::fits(&used, &size.room);
                if holds { Some(size.clone()) } else { market.size_for(range, &used, &floors, &balances) }
            };
            let (count, size) = highest(most, size_for).unwrap_or((1, size.clone()));
            let used = grown(used, tallies, ask.class, count);
            return Some(Growth { count, berth: pinned, cells, used, size, floors });
        }
    }

    /// Narrows a berth to the domains of `cell` in every view where the pod's domain matters.
    fn pinned(&self, ask: &Ask, berth: &FixedBitSet, cell: usize) -> FixedBitSet {
        let needs_domain = |rule: &Rule| match rule.kind {
            RuleKind::Spread { .. } => true,
            RuleKind::Avoid => rule.hard && self.problem.market.daemon_cells(rule.counter).is_some(),
            RuleKind::Join { .. } => false,
        };
        let ruled = ask.attempt.domain_rules.iter().filter(|(_, rule)| needs_domain(rule));
        let counted_in = ask.class.counted_in.iter().filter(|view| !ask.roams.contains(view));
        let mut pinned = berth.clone();
        for view in ruled.map(|(view, _)| view).chain(counted_in).map(|&view| &self.problem.views[view]) {
            pinned.intersect_with(view.cells(view.of_cell(cell)));
        }
        // Repacking must not start a second node on the chance that its pool declares a feature.
        if !ask.class.shape.features.is_empty() {
            let market = &self.problem.market;
            let is_gamble = |pool: &Pool| pool.features.is_none() && pool.name != market.pool_of(cell).pool.name;
            let gambles = market.sellers.iter().filter(|seller| is_gamble(seller.pool));
            gambles.for_each(|seller| pinned.remove_range(seller.cells.clone()));
        }
        pinned
    }

    pub(super) fn grow(&mut self, draft: Option<usize>, ask: &Ask, growth: Growth, pods: &mut Vec<PodId>) {
        let Growth { count, mut berth, cells, used, size, floors } = growth;
        if !ask.roams.is_empty() {
            berth.intersect_with(&cells);
            ask.class.marks.iter().for_each(|&counter| self.count_in_all(counter, &cells, count.into()));
        } else {
            ask.class.marks.iter().for_each(|&counter| self.count_in_cell(counter, size.cell, count.into()));
        }
        let views = &self.problem.views;
        self.keep_daemons_out(ask.attempt, |view, domain| !berth.is_disjoint(views[view].cells(domain)));
        let mut seats = self.take_seats(pods, count, Berth { attempt: ask.id, cells: berth });
        let mut fixed = self.clings(ask.class, &cells) || ask.node_allowance.is_some();
        let (mut tallies, mut awaited) = (Tallies::default(), self.problem.axes.zero());
        if let Some(old) = draft.map(|draft| &mut self.drafts[draft]) {
            self.balances.refund(&old.size.charges);
            old.seats.append(&mut seats);
            awaited.clone_from(&old.awaited);
            (seats, tallies, fixed) =
                (std::mem::take(&mut old.seats), std::mem::take(&mut old.tallies), fixed || old.fixed);
        }
        self.balances.pay(&size.charges);
        tallies.add(&ask.class.marks, count);
        ask.class.escort.iter().for_each(|escort| axes::add(&mut awaited, escort, count.into()));
        let grown = Draft { cells, used, awaited, tallies, seats, size, floors, fixed };
        match draft {
            Some(draft) => self.drafts[draft] = grown,
            None => self.drafts.push(grown),
        }
    }
}

/// The highest count from 2 to `most` for which `attempt` gives something. It must give less as the count rises.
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
