//! How the daemon pods of new nodes count for rules on zones and other domains.
//!
//! They bind before any planned pod, yet which nodes there will be is known only when the search ends. So affinity
//! counts on the pod's own node alone, anti-affinity closes the cells that would break it, and spreads are checked
//! afterwards.

use super::caps::{ANY_NUMBER, Cap, Lowest};
use super::state::{Checkpoint, PodPlacement, SearchState};
use crate::ids::{CounterId, FxIndexSet, HostId, PodId, ViewId};
use crate::problem::classes::Attempt;
use crate::problem::rules::{Rule, RuleKind};

impl SearchState<'_, '_> {
    pub(super) fn add_daemons_to_cap(&self, cap: &mut Cap, rule: &Rule) {
        let Some(mut cells) = self.problem.market.daemon_cells_of(rule) else { return };
        let view = &self.problem.views[cap.view];
        cells.difference_with(view.cells(view.outside()));
        match rule.kind {
            RuleKind::Join { .. } => cap.daemons = Some((cells, ANY_NUMBER)),
            RuleKind::Avoid => {
                let with_daemon = self.planned.iter().map(|node| node.size.cell).filter(|&cell| cells.contains(cell));
                with_daemon.for_each(|cell| cap.allows[view.of_cell(cell)] = 0);
                cap.daemons = Some((cells, 0));
            }
            RuleKind::Spread { .. } => {}
        }
    }

    /// A drained node's daemon pods go last, so their anti-affinity still holds when the evicted pods bind.
    pub(super) fn add_draining_daemons_to_cap(&self, cap: &mut Cap, rule: &Rule) {
        let view = &self.problem.views[cap.view];
        if rule.hard && matches!(rule.kind, RuleKind::Avoid) {
            let hosts = self.vacated.ones().filter(|&host| rule.pods(&self.problem.hosts[host].daemons) > 0);
            let domains = hosts.map(|host| view.of_host(HostId::at(host))).filter(|&domain| domain < view.outside());
            domains.for_each(|domain| cap.allows[domain] = 0);
        }
    }

    /// Keeps new nodes from bringing daemon pods that the attempt's pods avoid into the domains where those may be.
    pub(super) fn keep_daemons_out(&mut self, attempt: &Attempt, is_in: impl Fn(ViewId, usize) -> bool) {
        for (id, rule) in attempt.domain_rules.iter().filter(|(_, it)| it.hard && matches!(it.kind, RuleKind::Avoid)) {
            let Some(cells) = self.problem.market.daemon_cells_of(rule) else { continue };
            let view = &self.problem.views[*id];
            for domain in (0..view.outside()).filter(|&domain| is_in(*id, domain)) {
                self.closed.union_with(&(&cells & view.cells(domain)));
            }
        }
    }

    /// Counts the daemon pods of the planned nodes since `start`. Returns the pods placed since whose spread they would
    /// break. `going` are the nodes of a move, whose own daemon pods may or may not be gone when the others bind.
    pub(crate) fn count_daemons(&mut self, start: &Checkpoint, going: &[HostId]) -> Vec<PodId> {
        let (problem, mut broken) = (self.problem, FxIndexSet::default());
        for (counter, view) in problem.market.daemon_counters().filter_map(|it| Some((it, problem.counters.view(it)?)))
        {
            let placements = self.placements_since(start, view);
            let relies_on_it = |(placed, _): &(PodPlacement, usize)| self.spreads(placed, counter).next().is_some();
            let is_relied_on = placements.iter().any(relies_on_it);
            for node in start.planned..self.planned.len() {
                let cell = self.planned[node].size.cell;
                if is_relied_on {
                    self.pin_daemons(node, counter, view);
                }
                self.count_in_cell(counter, cell, problem.market.cells[cell].daemons.get(counter).into());
            }
            for lingering in [&[], going].into_iter().filter(|_| is_relied_on) {
                broken.extend(self.out_of_balance(&placements, counter, view, lingering));
            }
        }
        broken.into_iter().collect()
    }

    /// The placements since `start`, in the order of binding, each with its domain.
    fn placements_since(&self, start: &Checkpoint, view: ViewId) -> Vec<(PodPlacement, usize)> {
        let view = &self.problem.views[view];
        let mut placements: Vec<_> =
            self.on_hosts[start.on_hosts..].iter().map(|(host, it)| (*it, view.of_host(*host))).collect();
        for node in &self.planned[start.planned..] {
            placements.extend(node.placements.iter().map(|placed| (*placed, view.of_cell(node.size.cell))));
        }
        placements.sort_by_key(|(placed, _)| placed.turn);
        placements
    }

    /// The pod's hard spreads on a counter, with their `maxSkew` and `minDomains`.
    fn spreads(&self, placed: &PodPlacement, counter: CounterId) -> impl Iterator<Item = (&Rule, u32, u32)> {
        self.attempt_of(placed.feasible).domain_rules.iter().filter_map(move |(_, rule)| match rule.kind {
            RuleKind::Spread { max_skew, min_domains, .. } if rule.hard && rule.counter == counter => {
                Some((rule, max_skew, min_domains))
            }
            _ => None,
        })
    }

    /// Narrows a planned node to the cells whose daemon pods add the same to the counter in the same domain.
    fn pin_daemons(&mut self, node: usize, counter: CounterId, view: ViewId) {
        let (market, view, node) = (&self.problem.market, &self.problem.views[view], &mut self.planned[node]);
        let adds = |cell: usize| (view.of_cell(cell), market.cells[cell].daemons.get(counter));
        let others: Vec<_> = node.cells.ones().filter(|&cell| adds(cell) != adds(node.size.cell)).collect();
        others.into_iter().for_each(|cell| node.cells.remove(cell));
    }

    /// Replays the placements with all daemon pods bound first, and returns the pods whose spread then fails.
    fn out_of_balance(
        &self,
        placements: &[(PodPlacement, usize)],
        counter: CounterId,
        id: ViewId,
        going: &[HostId],
    ) -> Vec<PodId> {
        let (problem, present) = (self.problem, self.present_domains(id));
        let mut counts = self.counts[counter].domains.clone();
        counts.push(0);
        let outside = counts.len() - 1;
        let adds = |placed: &PodPlacement, domain| {
            u32::from(domain < outside && self.class_of(placed.feasible).adds_to.contains(&counter))
        };
        placements.iter().for_each(|(placed, domain)| counts[*domain] -= adds(placed, *domain));
        going.iter().for_each(|&it| counts[problem.views[id].of_host(it)] += problem.hosts[it].daemons.get(counter));
        let mut broken = Vec::new();
        for (placed, domain) in placements {
            let is_broken = |(rule, max_skew, min_domains)| {
                let lowest = Lowest::of(present.ones().map(|domain| (domain, counts[domain])), min_domains);
                lowest.allows(rule, max_skew, *domain, counts[*domain]) == 0
            };
            match self.spreads(placed, counter).any(is_broken) {
                true => broken.push(placed.pod),
                false => counts[*domain] += adds(placed, *domain),
            }
        }
        broken
    }
}
