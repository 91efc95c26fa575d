//! Places the pods of one attempt: on existing nodes, then by pool weight on drafts or fresh nodes.

use fixedbitset::FixedBitSet;
use joiner_model::Pool;

use super::board::{Berth, Board};
use super::draft::{Draft, Floors, grown};
use super::gates::Gates;
use super::{Domains, Scope};
use crate::ids::{AttemptId, HostId, PodId, ViewId};
use crate::problem::Problem;
use crate::problem::axes::{self, Vector};
use crate::problem::classes::{Attempt, Class};
use crate::problem::counters::Tallies;
use crate::problem::market::Size;
use crate::problem::rules::{Rule, RuleKind};

/// Repacking finds the tight fit, so while a fresh node can be had only the newest drafts are worth a look.
const RECENT_DRAFTS: usize = 24;

/// One step's question: where do these pods go?
pub(super) struct Ask<'a, 's> {
    pub(super) id: AttemptId,
    pub(super) attempt: &'a Attempt,
    pub(super) class: &'a Class<'s>,
    pub(super) gates: Gates,
    pub(super) most: u32,
    /// Set when the per-node rules have been judged already.
    pub(super) node_allowance: Option<u32>,
    /// The views in which the pods keep every domain open, and so count in all of them.
    roams: Vec<ViewId>,
}

/// A draft's next state.
pub(super) struct Growth {
    count: u32,
    berth: FixedBitSet,
    cells: FixedBitSet,
    used: Vector,
    size: Size,
    floors: Floors,
}

impl Growth {
    pub(super) fn cell(&self) -> usize {
        self.size.cell
    }
}

impl<'p, 's> Board<'p, 's> {
    pub(super) fn ask(&self, id: AttemptId, pods: usize, scope: Scope, domains: Domains) -> Ask<'p, 's> {
        let attempt = &self.problem.classes.attempts[id];
        let class = &self.problem.classes.all[attempt.class];
        Ask {
            id,
            attempt,
            class,
            gates: self.gates(attempt, scope, domains),
            most: pods as u32,
            node_allowance: None,
            roams: Vec::new(),
        }
    }

    pub(super) fn seat(&mut self, id: AttemptId, pods: &mut Vec<PodId>, scope: Scope, domains: Domains) {
        if pods.is_empty() {
            return;
        }
        let problem = self.problem;
        let attempt = &problem.classes.attempts[id];
        let passing = problem.hosts_for(attempt.fit);
        let mut unseen = scope.receivers.iter().copied().filter(|host| passing.contains(host.index()));
        // Hosts that have room, but whose domain was shut when they were looked at.
        let mut waiting: Vec<HostId> = Vec::new();
        let mut full_drafts = FixedBitSet::new();
        self.seat_opener(id, pods, scope, domains);

        while !pods.is_empty() {
            let mut ask = self.ask(id, pods.len(), scope, domains);
            if let Some((host, count)) = self.next_host(&ask, &mut waiting, &mut unseen) {
                self.note_absent_domains(&ask, scope, domains, |gates, board| gates.on_host(board, host), count);
                self.seat_on_host(host, id, pods, count);
                continue;
            }
            let mut open = ask.gates.open_cells(self, &attempt.cells);
            open.difference_with(&self.closed);
            let in_tier = |tier: &FixedBitSet| (!tier.is_disjoint(&open)).then(|| &open & tier);
            let found = problem.market.tiers.iter().filter_map(in_tier).find_map(|cells| {
                ask.roams.clear();
                self.next_draft(&ask, &cells, scope, &mut full_drafts).or_else(|| {
                    ask.roams = self.views_to_roam(ask.class, &cells);
                    (!ask.roams.is_empty()).then(|| self.next_draft(&ask, &cells, scope, &mut FixedBitSet::new()))?
                })
            });
            let Some((draft, growth)) = found else { return };
            let cell = growth.cell();
            self.note_absent_domains(&ask, scope, domains, |gates, board| gates.in_cell(board, cell), growth.count);
            self.grow(draft, &ask, growth, pods);
        }
    }

    fn next_host(
        &self,
        ask: &Ask,
        waiting: &mut Vec<HostId>,
        unseen: &mut impl Iterator<Item = HostId>,
    ) -> Option<(HostId, u32)> {
        let mut at = 0;
        loop {
            if at == waiting.len() {
                waiting.push(unseen.find(|&host| self.room_on(host, ask) > 0)?);
            }
            let host = waiting[at];
            match ask.gates.on_host(self, host) {
                0 => at += 1,
                allowed => match self.room_on(host, ask) {
                    0 => drop(waiting.remove(at)),
                    room => return Some((host, room.min(allowed))),
                },
            }
        }
    }

    /// How many of the pods a host takes, whatever its domain.
    pub(super) fn room_on(&self, host: HostId, ask: &Ask) -> u32 {
        let load = &self.loads[host];
        if !axes::fits(&ask.class.need, &load.free) || self.vacated.contains(host.index()) {
            return 0;
        }
        let mut free = load.free.clone();
        for &(_, axis) in ask.class.shared_volumes.iter().filter(|(counter, _)| load.tallies.get(*counter) == 0) {
            free[axis] -= 1;
            if free[axis] < 0 {
                return 0;
            }
        }
        let allowed = ask.node_allowance.unwrap_or_else(|| self.node_allowance(&ask.attempt.node_rules, &load.tallies));
        axes::times(&ask.class.need, &free).min(allowed).min(ask.most)
    }

    fn next_draft(
        &mut self,
        ask: &Ask,
        cells: &FixedBitSet,
        scope: Scope,
        full: &mut FixedBitSet,
    ) -> Option<(Option<usize>, Growth)> {
        full.grow(self.drafts.len());
        let recent = scope.first_draft.max(self.drafts.len().saturating_sub(RECENT_DRAFTS));
        let clings = self.clings(ask.class, cells);
        for draft in (if clings { scope.first_draft } else { recent }..self.drafts.len()).rev() {
            if self.drafts[draft].fixed == clings
                && !full.contains(draft)
                && !self.drafts[draft].cells.is_disjoint(cells)
            {
                match self.growth(Some(draft), ask, cells) {
                    Some(growth) => return Some((Some(draft), growth)),
                    None => full.insert(draft),
                }
            }
        }
        let emptiest = ask.gates.emptiest_cells(self, ask.attempt, cells);
        if let Some(growth) = emptiest.iter().chain([cells]).find_map(|cells| self.growth(None, ask, cells)) {
            return Some((None, growth));
        }
        (scope.first_draft..self.drafts.len())
            .find_map(|draft| Some((Some(draft), self.growth(Some(draft), ask, cells)?)))
    }

    /// `minValues` may forbid fixing a domain. A pod can do without one, unless a hard rule needs to find it there.
    fn views_to_roam(&self, class: &Class, cells: &FixedBitSet) -> Vec<ViewId> {
        let Problem { market, classes, .. } = self.problem;
        if class.counted_in.is_empty() || cells.ones().all(|cell| market.pool_of(cell).pool.min_values.is_empty()) {
            return Vec::new();
        }
        let relies_on_it =
            |rule: &Rule| rule.hard && !matches!(rule.kind, RuleKind::Avoid) && class.marks.contains(&rule.counter);
        let mut views = class.counted_in.to_vec();
        let rules = classes.attempts.iter().flat_map(|attempt| &attempt.domain_rules);
        rules.filter(|(_, rule)| relies_on_it(rule)).for_each(|(fixed, _)| views.retain(|view| view != fixed));
        views
    }

    /// Whether the class needs a node that is never repacked: for its partners, or to learn a pool's features.
    fn clings(&self, class: &Class, cells: &FixedBitSet) -> bool {
        let is_unknown = |cell| self.problem.market.pool_of(cell).pool.features.is_none();
        class.clings || (!class.shape.features.is_empty() && cells.ones().any(is_unknown))
    }

    /// Whether a node is already on its way that will show which features the pool's nodes declare.
    pub(crate) fn is_probing(&self, cell: usize) -> bool {
        let market = &self.problem.market;
        let pool = market.pool_of(cell).pool;
        pool.features.is_none()
            && (self
                .problem
                .hosts
                .iter()
                .any(|host| host.node.pool() == Some(&pool.name) && host.node.features.is_none())
                || self
                    .drafts
                    .iter()
                    .any(|d| market.pool_of(d.size.cell).pool.name == pool.name && self.needs_features(d)))
    }

    fn needs_features(&self, draft: &Draft) -> bool {
        draft.seats.iter().any(|seat| !self.class_of(seat.berth).shape.features.is_empty())
    }

    /// The cheapest way for a draft, or a fresh node, to take some of the pods within `cells`.
    pub(super) fn growth(&mut self, draft: Option<usize>, ask: &Ask, cells: &FixedBitSet) -> Option<Growth> {
        let market = &self.problem.market;
        let (zero, no_tallies) = (self.problem.axes.zero(), Tallies::default());
        let draft = draft.map(|draft| &self.drafts[draft]);
        let (used, tallies) = draft.map_or((&zero, &no_tallies), |draft| (&draft.used, &draft.tallies));
        if draft.is_some_and(|draft| draft.cells.is_disjoint(cells)) {
            return None;
        }
        let mut berth = ask.gates.open_cells(self, &ask.attempt.cells);
        let node_allowance = self.draft_allowance(&ask.attempt.node_rules, tallies, &mut berth);
        let most = ask.node_allowance.unwrap_or(node_allowance).min(ask.most);
        if most == 0 {
            return None;
        }
        let mut untried = &berth & cells;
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
                cells
                    .clone()
                    .ones()
                    .filter(|&cell| market.reservation(cell) != Some(reservation))
                    .for_each(|cell| cells.remove(cell));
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

            let most = most.min(ask.gates.in_cell(self, size.cell));
            let size_for = |count| {
                let used = grown(used, tallies, ask.class, count);
                let holds = floors.is_empty() && axes::fits(&used, &size.room);
                if holds { Some(size.clone()) } else { market.size_for(&cells, &used, &floors, &balances) }
            };
            let (count, size) = highest(most, size_for).unwrap_or((1, size.clone()));
            return Some(Growth {
                count,
                berth: pinned,
                cells,
                used: grown(used, tallies, ask.class, count),
                size,
                floors,
            });
        }
    }

    /// Narrows a berth to the domains of `cell` in every view where the pod's domain matters.
    fn pinned(&self, ask: &Ask, berth: &FixedBitSet, cell: usize) -> FixedBitSet {
        let spreads = ask.attempt.domain_rules.iter().filter(|(_, rule)| matches!(rule.kind, RuleKind::Spread { .. }));
        let counted_in = ask.class.counted_in.iter().filter(|view| !ask.roams.contains(view));
        let mut pinned = berth.clone();
        for view in spreads.map(|(view, _)| view).chain(counted_in).map(|&view| &self.problem.views[view]) {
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
        let mut seats = self.take_seats(pods, count, Berth { attempt: ask.id, cells: berth });
        let mut fixed = self.clings(ask.class, &cells) || ask.node_allowance.is_some();
        let mut tallies = Tallies::default();
        if let Some(old) = draft.map(|draft| &mut self.drafts[draft]) {
            self.balances.refund(&old.size.charges);
            old.seats.append(&mut seats);
            (seats, tallies, fixed) =
                (std::mem::take(&mut old.seats), std::mem::take(&mut old.tallies), fixed || old.fixed);
        }
        self.balances.pay(&size.charges);
        tallies.add(&ask.class.marks, count);
        let grown = Draft { cells, used, tallies, seats, size, floors, fixed };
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
