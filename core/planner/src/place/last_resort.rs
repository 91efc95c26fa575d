//! Spreads, as kube-scheduler counts them, for pods that would otherwise have no place.
//!
//! We first spread over every domain that a pool offers. When one of those cannot be had, kube-scheduler does not
//! know of it, and would bind the pods elsewhere; so they are planned elsewhere too.

use fixedbitset::FixedBitSet;

use super::board::{Berth, Board};
use super::draft::Draft;
use super::gates::{Gates, Lowest};
use super::growth::Thrift;
use super::seating::Ask;
use super::{Domains, Scope};
use crate::ids::{AttemptId, HostId, PodId, ViewId};
use crate::problem::Batch;
use crate::problem::classes::Attempt;
use crate::problem::counters::Tallies;
use crate::problem::rules::{Rule, RuleKind};
use crate::problem::views::View;

fn is_hard_spread(rule: &Rule) -> bool {
    rule.hard && matches!(rule.kind, RuleKind::Spread { .. })
}

fn hard_spread_views(attempt: &Attempt) -> impl Iterator<Item = ViewId> {
    attempt.domain_rules.iter().filter(|(_, rule)| is_hard_spread(rule)).map(|(view, _)| *view)
}

impl Board<'_, '_> {
    pub(super) fn sweep_present_domains(&mut self, batches: &mut [Batch], scope: Scope) -> bool {
        let classes = &self.problem.classes;
        let mut any_placed = false;
        for batch in batches.iter_mut().filter(|batch| !batch.pods.is_empty()) {
            let first = classes.all[batch.class].levels[0].first().map(|&attempt| &classes.attempts[attempt]);
            if first.is_some_and(|attempt| hard_spread_views(attempt).next().is_some()) {
                any_placed |= self.sweep(std::slice::from_mut(batch), scope, Domains::Present);
            }
        }
        any_placed
    }

    /// The domains that have a node, or are expected to get one. A node that a move removes is there until it ends.
    pub(super) fn present_domains(&self, view: ViewId) -> FixedBitSet {
        let view = &self.problem.views[view];
        let hosts = (0..self.problem.hosts.len()).filter(|&host| !self.problem.hosts[host].node.leaving);
        let mut present = FixedBitSet::with_capacity(view.outside() + 1);
        present.extend(hosts.map(|host| view.of_host(HostId::at(host))));
        present.extend(self.drafts.iter().map(|draft| view.of_cell(draft.size.cell)));
        let (written, open) = self.drafts.split_at(self.written);
        for draft in written.iter().chain(open.iter().filter(|draft| self.needs_several_domains(draft, view))) {
            present.extend(draft.cells.ones().map(|cell| view.of_cell(cell)));
        }
        present.remove(view.outside());
        present
    }

    /// Whether `minValues` keeps a draft from being held to the domain that it is expected in.
    fn needs_several_domains(&self, draft: &Draft, view: &View) -> bool {
        draft.floors.iter().any(|&floor| floor > 0) && {
            let mut balances = self.balances.clone();
            balances.refund(&draft.size.charges);
            let cells = &draft.cells & view.cells(view.of_cell(draft.size.cell));
            self.problem.market.size_for(&cells, &draft.used, &draft.floors, &balances).is_none()
        }
    }

    /// If a placement holds only because some domains have no node, sees to it that they get none.
    pub(super) fn note_absent_domains(
        &mut self,
        ask: &Ask,
        scope: Scope,
        domains: Domains,
        allowed_here: impl Fn(&Gates, &Self) -> u32,
        count: u32,
    ) {
        if domains == Domains::Offered {
            return;
        }
        for &(id, ref rule) in ask.attempt.domain_rules.iter().filter(|(_, rule)| is_hard_spread(rule)) {
            let offered = Gates([self.gate(id, rule, scope.is_move, Domains::Offered)].into_iter().collect());
            if allowed_here(&offered, self) >= count {
                continue;
            }
            let (view, present) = (&self.problem.views[id], self.present_domains(id));
            let absent = (0..view.outside()).filter(|&domain| !present.contains(domain));
            absent.for_each(|domain| self.closed.union_with(view.cells(domain)));
            // With minDomains, the domains that are present must stay so as well.
            if matches!(rule.kind, RuleKind::Spread { min_domains: 2.., .. }) {
                self.pin_drafts(id, scope);
            }
        }
    }

    fn pin_drafts(&mut self, view: ViewId, scope: Scope) {
        let view = &self.problem.views[view];
        for draft in scope.first_draft..self.drafts.len() {
            if self.needs_several_domains(&self.drafts[draft], view) {
                continue;
            }
            let domain = view.cells(view.of_cell(self.drafts[draft].size.cell));
            self.drafts[draft].cells.intersect_with(domain);
            let Berth { attempt, cells } = self.berth(self.drafts[draft].seats[0].berth);
            self.drafts[draft].seats[0].berth = self.intern(Berth { attempt: *attempt, cells: cells & domain });
        }
    }

    /// With no further node to be had, a hostname spread is measured against the emptiest node that there is. So no
    /// search may follow. Leaves the pods that still have no place.
    pub(crate) fn double_up_on_nodes(&mut self, batches: &mut Vec<Batch>, scope: Scope) {
        let classes = &self.problem.classes;
        loop {
            let before = self.turn;
            for batch in batches.iter_mut() {
                for &id in classes.all[batch.class].levels.last().into_iter().flatten() {
                    for domains in [Domains::Offered, Domains::Present] {
                        while !batch.pods.is_empty() && self.double_up(id, &mut batch.pods, scope, domains) {}
                    }
                }
            }
            if self.turn == before {
                return batches.retain(|batch| !batch.pods.is_empty());
            }
        }
    }

    fn double_up(&mut self, id: AttemptId, pods: &mut Vec<PodId>, scope: Scope, domains: Domains) -> bool {
        let mut ask = self.ask(id, 1, scope, domains);
        let (spreads, others): (Vec<_>, Vec<_>) = ask.attempt.node_rules.iter().cloned().partition(is_hard_spread);
        let lowest: Vec<_> = spreads.iter().filter_map(|rule| self.lowest_on_nodes(rule)).collect();
        let allowance = |board: &Self, node: usize, tallies: &Tallies, daemons: bool| {
            let spread_allows = spreads.iter().zip(&lowest).map(|(rule, (lowest, max_skew))| {
                let daemons = if daemons { rule.daemons.most } else { 0 };
                lowest.allows(rule, *max_skew, node, tallies.get(rule.counter) + daemons)
            });
            spread_allows.fold(board.node_allowance(&others, tallies), u32::min)
        };

        let passing = self.problem.hosts_for(ask.attempt.fit);
        for &host in scope.receivers.iter().filter(|host| passing.contains(host.index())) {
            ask.node_allowance = Some(allowance(self, host.index(), &self.loads[host].tallies, false));
            if self.room_on(host, &ask) > 0 && ask.gates.on_host(self, host) > 0 {
                self.note_absent_domains(&ask, scope, domains, |gates, board| gates.on_host(board, host), 1);
                self.seat_on_host(host, id, pods, 1);
                return true;
            }
        }
        for draft in scope.first_draft..self.drafts.len() {
            ask.node_allowance = Some(allowance(self, self.loads.len() + draft, &self.drafts[draft].tallies, true));
            if let Some(growth) = self.growth(Some(draft), &ask, &ask.attempt.cells, Thrift::AnyPrice) {
                let cell = growth.size.cell;
                self.note_absent_domains(&ask, scope, domains, |gates, board| gates.in_cell(board, cell), 1);
                self.grow(Some(draft), &ask, growth, pods);
                return true;
            }
        }
        false
    }

    /// Over the nodes that count for a hostname spread: hosts by their ids, and then drafts.
    fn lowest_on_nodes(&self, rule: &Rule) -> Option<(Lowest, u32)> {
        let RuleKind::Spread { max_skew, min_domains, nodes } = &rule.kind else { return None };
        let market = &self.problem.market;
        let hosts = self.problem.hosts.iter().zip(&self.loads).enumerate().filter(|(index, (host, _))| {
            !self.vacated.contains(*index) && nodes.includes(&host.node.taints, |key| host.node.label(key))
        });
        let may_count = |cell: usize| nodes.includes(&market.pool_of(cell).pool.taints, |key| market.label(cell, key));
        let drafts = self.drafts.iter().zip(self.loads.len()..).filter(|(draft, _)| draft.cells.ones().any(may_count));
        let tallies =
            hosts.map(|(node, (_, load))| (node, &load.tallies)).chain(drafts.map(|(d, node)| (node, &d.tallies)));
        Some((Lowest::of(tallies.map(|(node, tallies)| (node, tallies.get(rule.counter))), *min_domains), *max_skew))
    }
}
