//! Spreads, as kube-scheduler counts them, for pods that would otherwise have no node.
//!
//! Pods are first spread over every domain that a pool offers. If no node can be launched in one, kube-scheduler does
//! not know of that domain and would bind the pods elsewhere. So they are planned elsewhere too.

use fixedbitset::FixedBitSet;

use super::caps::{Caps, Lowest};
use super::first_fit::Query;
use super::growth::Pricing;
use super::planned_node::PlannedNode;
use super::state::{FeasibleSet, SearchState};
use super::{Domains, Scope};
use crate::ids::{AttemptId, HostId, PodId, ViewId};
use crate::problem::Batch;
use crate::problem::classes::Attempt;
use crate::problem::counters::NodeCounts;
use crate::problem::rules::{Rule, RuleKind};
use crate::problem::views::View;

fn is_hard_spread(rule: &Rule) -> bool {
    rule.hard && matches!(rule.kind, RuleKind::Spread { .. })
}

fn hard_spread_views(attempt: &Attempt) -> impl Iterator<Item = ViewId> {
    attempt.domain_rules.iter().filter(|(_, rule)| is_hard_spread(rule)).map(|(view, _)| *view)
}

impl SearchState<'_, '_> {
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
        present.extend(self.planned.iter().map(|node| view.of_cell(node.size.cell)));
        let (written, open) = self.planned.split_at(self.written);
        for node in written.iter().chain(open.iter().filter(|node| self.needs_several_domains(node, view))) {
            present.extend(node.cells.ones().map(|cell| view.of_cell(cell)));
        }
        present.remove(view.outside());
        present
    }

    /// Whether `minValues` keeps a planned node from being held to the domain that it is expected in.
    fn needs_several_domains(&self, node: &PlannedNode, view: &View) -> bool {
        node.minimums.iter().any(|&minimum| minimum > 0) && {
            let mut balances = self.balances.clone();
            balances.refund(&node.size.charges);
            let cells = &node.cells & view.cells(view.of_cell(node.size.cell));
            self.problem.market.size_for(&cells, &node.used, &node.minimums, &balances).is_none()
        }
    }

    /// If a placement is valid only because some domains have no node, closes those domains to new nodes.
    pub(super) fn note_absent_domains(
        &mut self,
        query: &Query,
        scope: Scope,
        domains: Domains,
        allowed_here: impl Fn(&Caps, &Self) -> u32,
        count: u32,
    ) {
        if domains == Domains::Offered {
            return;
        }
        for &(id, ref rule) in query.attempt.domain_rules.iter().filter(|(_, rule)| is_hard_spread(rule)) {
            let offered = Caps([self.cap(id, rule, scope.is_move, Domains::Offered)].into_iter().collect());
            if allowed_here(&offered, self) >= count {
                continue;
            }
            let (view, present) = (&self.problem.views[id], self.present_domains(id));
            let absent = (0..view.outside()).filter(|&domain| !present.contains(domain));
            absent.for_each(|domain| self.closed.union_with(view.cells(domain)));
            // With minDomains, the domains that are present must stay so as well.
            if matches!(rule.kind, RuleKind::Spread { min_domains: 2.., .. }) {
                self.pin_planned(id, scope);
            }
        }
    }

    fn pin_planned(&mut self, view: ViewId, scope: Scope) {
        let view = &self.problem.views[view];
        for node in scope.first_planned..self.planned.len() {
            if self.needs_several_domains(&self.planned[node], view) {
                continue;
            }
            let domain = view.cells(view.of_cell(self.planned[node].size.cell));
            self.planned[node].cells.intersect_with(domain);
            let FeasibleSet { attempt, cells } = self.feasible(self.planned[node].placements[0].feasible);
            self.planned[node].placements[0].feasible =
                self.intern(FeasibleSet { attempt: *attempt, cells: cells & domain });
        }
    }

    /// Once no more nodes can be launched, measures hostname spreads against the emptiest node that exists. A later new
    /// node would break them, so this must run last. Leaves the unplaced pods in `batches`.
    pub(crate) fn relax_hostname_spreads(&mut self, batches: &mut Vec<Batch>, scope: Scope) {
        let classes = &self.problem.classes;
        loop {
            let before = self.turn;
            for batch in batches.iter_mut() {
                for &id in classes.all[batch.class].levels.last().into_iter().flatten() {
                    for domains in [Domains::Offered, Domains::Present] {
                        while !batch.pods.is_empty() && self.add_to_used_node(id, &mut batch.pods, scope, domains) {}
                    }
                }
            }
            if self.turn == before {
                return batches.retain(|batch| !batch.pods.is_empty());
            }
        }
    }

    fn add_to_used_node(&mut self, id: AttemptId, pods: &mut Vec<PodId>, scope: Scope, domains: Domains) -> bool {
        let mut query = self.query(id, 1, scope, domains);
        let (spreads, others): (Vec<_>, Vec<_>) = query.attempt.node_rules.iter().cloned().partition(is_hard_spread);
        let lowest: Vec<_> = spreads.iter().filter_map(|rule| self.lowest_on_nodes(rule)).collect();
        let allowance = |state: &Self, position: usize, counts: &NodeCounts, daemons: bool| {
            let spread_allows = spreads.iter().zip(&lowest).map(|(rule, (lowest, max_skew))| {
                let daemons = if daemons { rule.daemons.most } else { 0 };
                lowest.allows(rule, *max_skew, position, counts.get(rule.counter) + daemons)
            });
            spread_allows.fold(state.node_allowance(&others, counts), u32::min)
        };

        let passing = self.problem.hosts_for(query.attempt.filter);
        for &host in scope.receivers.iter().filter(|host| passing.contains(host.index())) {
            query.node_allowance = Some(allowance(self, host.index(), &self.loads[host].counts, false));
            if self.room_on(host, &query) > 0 && query.caps.on_host(self, host) > 0 {
                self.note_absent_domains(&query, scope, domains, |caps, state| caps.on_host(state, host), 1);
                self.place_on_host(host, id, pods, 1);
                return true;
            }
        }
        for node in scope.first_planned..self.planned.len() {
            query.node_allowance = Some(allowance(self, self.loads.len() + node, &self.planned[node].counts, true));
            if let Some(growth) = self.growth(Some(node), &query, &query.attempt.cells, Pricing::AnyPrice) {
                let cell = growth.size.cell;
                self.note_absent_domains(&query, scope, domains, |caps, state| caps.in_cell(state, cell), 1);
                self.grow(Some(node), &query, growth, pods);
                return true;
            }
        }
        false
    }

    /// The lowest counts of a hostname spread, and its `maxSkew`. Hosts are numbered first, then planned nodes.
    fn lowest_on_nodes(&self, rule: &Rule) -> Option<(Lowest, u32)> {
        let RuleKind::Spread { max_skew, min_domains, nodes } = &rule.kind else { return None };
        let market = &self.problem.market;
        let hosts = self.problem.hosts.iter().zip(&self.loads).enumerate().filter(|(index, (host, _))| {
            !self.vacated.contains(*index) && nodes.includes(&host.node.taints, |key| host.node.label(key))
        });
        let may_count = |cell: usize| nodes.includes(&market.pool_of(cell).pool.taints, |key| market.label(cell, key));
        let planned = self.planned.iter().zip(self.loads.len()..).filter(|(node, _)| node.cells.ones().any(may_count));
        let counts = hosts.map(|(at, (_, load))| (at, &load.counts)).chain(planned.map(|(it, at)| (at, &it.counts)));
        Some((Lowest::of(counts.map(|(at, counts)| (at, counts.get(rule.counter))), *min_domains), *max_skew))
    }
}
