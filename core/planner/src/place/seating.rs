//! Places the pods of one attempt: on existing nodes, then by pool weight on drafts or fresh nodes.

use fixedbitset::FixedBitSet;

use super::board::Board;
use super::draft::Draft;
use super::gates::Gates;
use super::growth::{Growth, Thrift};
use super::{Domains, Scope};
use crate::ids::{AttemptId, HostId, PodId, ViewId};
use crate::problem::Problem;
use crate::problem::axes;
use crate::problem::classes::{Attempt, Class};
use crate::problem::rules::{Rule, RuleKind};

/// Repacking finds the tight fit, so while a fresh node can be had only the newest drafts are worth a look.
pub(super) const RECENT_DRAFTS: usize = 24;

/// What it takes to begin an attempt, in steps.
const STEPS_PER_ATTEMPT: i64 = 64;

/// The drafts that have turned the pods down, at a fair price and at any.
#[derive(Default)]
struct Full {
    at_fair_price: FixedBitSet,
    at_any_price: FixedBitSet,
}

/// One step's question: where do these pods go?
pub(super) struct Ask<'a, 's> {
    pub(super) id: AttemptId,
    pub(super) attempt: &'a Attempt,
    pub(super) class: &'a Class<'s>,
    pub(super) gates: Gates,
    /// The scope's cells.
    pub(super) fence: Option<&'a FixedBitSet>,
    pub(super) most: u32,
    /// Set when the per-node rules have been judged already.
    pub(super) node_allowance: Option<u32>,
    /// The views in which the pods keep every domain open, and so count in all of them.
    pub(super) roams: Vec<ViewId>,
}

impl<'p, 's> Board<'p, 's> {
    pub(super) fn ask<'a>(&self, id: AttemptId, pods: usize, scope: Scope<'a>, domains: Domains) -> Ask<'a, 's>
    where
        'p: 'a,
    {
        let attempt = &self.problem.classes.attempts[id];
        let class = &self.problem.classes.all[attempt.class];
        let (gates, most) = (self.gates(attempt, scope, domains), pods as u32);
        Ask { id, attempt, class, gates, fence: scope.cells, most, node_allowance: None, roams: Vec::new() }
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
        let mut full = Full::default();
        // Nothing that these pods do can make room where they have found none.
        let mut untried = attempt.cells.clone();
        self.steps -= STEPS_PER_ATTEMPT;
        self.seat_opener(id, pods, scope, domains);

        while !pods.is_empty() {
            let mut ask = self.ask(id, pods.len(), scope, domains);
            if let Some((host, count)) = self.next_host(&ask, &mut waiting, &mut unseen) {
                self.note_absent_domains(&ask, scope, domains, |gates, board| gates.on_host(board, host), count);
                self.seat_on_host(host, id, pods, count);
                continue;
            }
            let mut open = ask.gates.open_cells(self, &untried);
            open.difference_with(&self.closed);
            scope.cells.into_iter().for_each(|fence| open.intersect_with(fence));
            let found = problem.market.tiers.iter().filter(|tier| !tier.is_disjoint(&open)).find_map(|tier| {
                let cells = &open & tier;
                ask.roams.clear();
                let found = self.next_draft(&ask, tier, &cells, scope, &mut full).or_else(|| {
                    ask.roams = self.views_to_roam(ask.class, &cells);
                    (!ask.roams.is_empty()).then(|| self.next_draft(&ask, tier, &cells, scope, &mut Full::default()))?
                });
                if found.is_none() {
                    untried.difference_with(&cells);
                }
                found
            });
            let Some((draft, growth)) = found else { return };
            let (cell, count) = (growth.size.cell, growth.count);
            self.note_absent_domains(&ask, scope, domains, |gates, board| gates.in_cell(board, cell), count);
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
        for axis in ask.class.new_volumes(&load.tallies) {
            free[axis] -= 1;
            if free[axis] < 0 {
                return 0;
            }
        }
        let allowed = ask.node_allowance.unwrap_or_else(|| self.node_allowance(&ask.attempt.node_rules, &load.tallies));
        axes::times(&ask.class.need, &free).min(allowed).min(ask.most)
    }

    /// `cells` lie within `tier`.
    fn next_draft(
        &mut self,
        ask: &Ask,
        tier: &FixedBitSet,
        cells: &FixedBitSet,
        scope: Scope,
        full: &mut Full,
    ) -> Option<(Option<usize>, Growth)> {
        let recent = scope.first_draft.max(self.drafts.len().saturating_sub(RECENT_DRAFTS));
        let oldest = if self.steps > 0 { scope.first_draft } else { recent };
        let clings = self.clings(ask.class, cells);
        let alike = (if clings { oldest } else { recent }..self.drafts.len()).rev();
        let alike: Vec<_> = alike.filter(|&draft| self.drafts[draft].fixed == clings).collect();
        if let Some(found) = self.first_to_grow(alike, ask, (tier, cells), Thrift::FairPrice, &mut full.at_fair_price) {
            return Some(found);
        }
        let emptiest = ask.gates.emptiest_cells(self, ask.attempt, cells);
        if let Some(growth) =
            emptiest.iter().chain([cells]).find_map(|cells| self.growth(None, ask, cells, Thrift::FairPrice))
        {
            return Some((None, growth));
        }
        // A wish to be near other pods is not worth a node at several times the going rate.
        let is_wish = |rule: &Rule| !rule.hard && matches!(rule.kind, RuleKind::Join { .. });
        let thrift = if ask.attempt.node_rules.iter().any(is_wish) { Thrift::FairPrice } else { Thrift::AnyPrice };
        self.first_to_grow(oldest..self.drafts.len(), ask, (tier, cells), thrift, &mut full.at_any_price)
    }

    fn first_to_grow(
        &mut self,
        drafts: impl IntoIterator<Item = usize>,
        ask: &Ask,
        (tier, cells): (&FixedBitSet, &FixedBitSet),
        thrift: Thrift,
        full: &mut FixedBitSet,
    ) -> Option<(Option<usize>, Growth)> {
        full.grow(self.drafts.len());
        for at in drafts {
            let draft = &self.drafts[at];
            if !tier.contains(draft.size.cell)
                || full.contains(at)
                || self.is_ruled_out(ask, draft)
                || draft.cells.is_disjoint(cells)
            {
                continue;
            }
            match self.growth(Some(at), ask, cells, thrift) {
                Some(growth) => return Some((Some(at), growth)),
                None => full.insert(at),
            }
        }
        None
    }

    /// Whether the draft's own pods break a per-node rule. This is quick, and spares most drafts a closer look.
    fn is_ruled_out(&self, ask: &Ask, draft: &Draft) -> bool {
        let is_plain = |rule: &Rule| self.problem.market.daemon_cells(rule.counter).is_none();
        let shuts =
            |rule: &Rule| self.node_allowance(std::slice::from_ref(rule), &draft.tallies) == 0 && is_plain(rule);
        ask.attempt.node_rules.iter().any(shuts)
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
    pub(super) fn clings(&self, class: &Class, cells: &FixedBitSet) -> bool {
        let is_unknown = |cell| self.problem.market.pool_of(cell).pool.features.is_none();
        class.clings || (!class.shape.features.is_empty() && cells.ones().any(is_unknown))
    }

    /// Whether a node is already on its way that will show which features the pool's nodes declare.
    pub(crate) fn is_probing(&self, cell: usize) -> bool {
        let market = &self.problem.market;
        let pool = market.pool_of(cell).pool;
        let mut nodes = self.problem.hosts.iter().map(|host| host.node);
        let is_probe = |it: &Draft| market.pool_of(it.size.cell).pool.name == pool.name && self.needs_features(it);
        pool.features.is_none()
            && (nodes.any(|it| it.pool() == Some(&pool.name) && it.features.is_none())
                || self.drafts.iter().any(is_probe))
    }

    pub(super) fn needs_features(&self, draft: &Draft) -> bool {
        draft.seats.iter().any(|seat| !self.class_of(seat.berth).shape.features.is_empty())
    }
}
