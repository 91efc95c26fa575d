//! How the daemon pods of new nodes count for rules on zones and other domains.
//!
//! They bind before any planned pod, yet which nodes there will be is known only when the search ends. So affinity
//! counts on the pod's own node alone, anti-affinity closes the cells that would break it, and spreads are checked
//! afterwards.

use super::board::{Board, Checkpoint, Seat};
use super::gates::{ANY_NUMBER, Gate, Lowest};
use crate::ids::{CounterId, FxIndexSet, HostId, PodId, ViewId};
use crate::problem::classes::Attempt;
use crate::problem::rules::{Rule, RuleKind};

impl Board<'_, '_> {
    pub(super) fn add_daemons_to_gate(&self, gate: &mut Gate, rule: &Rule) {
        let Some(mut cells) = self.problem.market.daemon_cells_of(rule) else { return };
        let view = &self.problem.views[gate.view];
        cells.difference_with(view.cells(view.outside()));
        match rule.kind {
            RuleKind::Join { .. } => gate.daemons = Some((cells, ANY_NUMBER)),
            RuleKind::Avoid => {
                let with_daemon = self.drafts.iter().map(|draft| draft.size.cell).filter(|&cell| cells.contains(cell));
                with_daemon.for_each(|cell| gate.allows[view.of_cell(cell)] = 0);
                gate.daemons = Some((cells, 0));
            }
            RuleKind::Spread { .. } => {}
        }
    }

    /// A drained node's daemon pods go last, so their anti-affinity still holds when the evicted pods bind.
    pub(super) fn add_lingering_daemons_to_gate(&self, gate: &mut Gate, rule: &Rule) {
        let view = &self.problem.views[gate.view];
        if rule.hard && matches!(rule.kind, RuleKind::Avoid) {
            let hosts = self.vacated.ones().filter(|&host| rule.pods(&self.problem.hosts[host].daemons) > 0);
            let domains = hosts.map(|host| view.of_host(HostId::at(host))).filter(|&domain| domain < view.outside());
            domains.for_each(|domain| gate.allows[domain] = 0);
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

    /// Counts the daemon pods of the drafts since `start`. Returns the pods placed since whose spread they would break.
    /// `going` are the nodes of a move, whose own daemon pods may or may not be gone when the others bind.
    pub(crate) fn count_daemons(&mut self, start: &Checkpoint, going: &[HostId]) -> Vec<PodId> {
        let (problem, mut broken) = (self.problem, FxIndexSet::default());
        for (counter, view) in problem.market.daemon_counters().filter_map(|it| Some((it, problem.counters.view(it)?)))
        {
            let seats = self.seats_since(start, view);
            let relies_on_it = |(seat, _): &(Seat, usize)| self.spreads(seat, counter).next().is_some();
            let is_relied_on = seats.iter().any(relies_on_it);
            for draft in start.drafts..self.drafts.len() {
                let cell = self.drafts[draft].size.cell;
                if is_relied_on {
                    self.pin_daemons(draft, counter, view);
                }
                self.count_in_cell(counter, cell, problem.market.cells[cell].daemons.get(counter).into());
            }
            for lingering in [&[], going].into_iter().filter(|_| is_relied_on) {
                broken.extend(self.out_of_balance(&seats, counter, view, lingering));
            }
        }
        broken.into_iter().collect()
    }

    /// With the domain of each, in the order of binding.
    fn seats_since(&self, start: &Checkpoint, view: ViewId) -> Vec<(Seat, usize)> {
        let view = &self.problem.views[view];
        let mut seats: Vec<_> =
            self.seated[start.seated..].iter().map(|(host, it)| (*it, view.of_host(*host))).collect();
        for draft in &self.drafts[start.drafts..] {
            seats.extend(draft.seats.iter().map(|seat| (*seat, view.of_cell(draft.size.cell))));
        }
        seats.sort_by_key(|(seat, _)| seat.turn);
        seats
    }

    /// The seat's hard spreads on a counter, with their `maxSkew` and `minDomains`.
    fn spreads(&self, seat: &Seat, counter: CounterId) -> impl Iterator<Item = (&Rule, u32, u32)> {
        self.attempt_of(seat.berth).domain_rules.iter().filter_map(move |(_, rule)| match rule.kind {
            RuleKind::Spread { max_skew, min_domains, .. } if rule.hard && rule.counter == counter => {
                Some((rule, max_skew, min_domains))
            }
            _ => None,
        })
    }

    /// Leaves the draft only options that add the same to the counter.
    fn pin_daemons(&mut self, draft: usize, counter: CounterId, view: ViewId) {
        let (market, view, draft) = (&self.problem.market, &self.problem.views[view], &mut self.drafts[draft]);
        let adds = |cell: usize| (view.of_cell(cell), market.cells[cell].daemons.get(counter));
        let others: Vec<_> = draft.cells.ones().filter(|&cell| adds(cell) != adds(draft.size.cell)).collect();
        others.into_iter().for_each(|cell| draft.cells.remove(cell));
    }

    /// Binds the seats again, one by one, with all daemon pods there first.
    fn out_of_balance(&self, seats: &[(Seat, usize)], counter: CounterId, id: ViewId, going: &[HostId]) -> Vec<PodId> {
        let (problem, present) = (self.problem, self.present_domains(id));
        let mut counts = self.counts[counter].domains.clone();
        counts.push(0);
        let outside = counts.len() - 1;
        let adds =
            |seat: &Seat, domain| u32::from(domain < outside && self.class_of(seat.berth).marks.contains(&counter));
        seats.iter().for_each(|(seat, domain)| counts[*domain] -= adds(seat, *domain));
        going.iter().for_each(|&it| counts[problem.views[id].of_host(it)] += problem.hosts[it].daemons.get(counter));
        let mut broken = Vec::new();
        for (seat, domain) in seats {
            let is_broken = |(rule, max_skew, min_domains)| {
                let lowest = Lowest::of(present.ones().map(|domain| (domain, counts[domain])), min_domains);
                lowest.allows(rule, max_skew, *domain, counts[*domain]) == 0
            };
            match self.spreads(seat, counter).any(is_broken) {
                true => broken.push(seat.pod),
                false => counts[*domain] += adds(seat, *domain),
            }
        }
        broken
    }
}
