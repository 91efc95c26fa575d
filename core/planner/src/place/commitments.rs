//! Fills commitments, and says what they cover.
//!
//! The search buys committed offers while their account lasts, like reserved ones. Its prices for those are only a
//! guide, so a move is judged by the bill itself, from [`SearchState::coverage`].

use joiner_model::{Coverage, Price};

use super::planned_node::PlannedNode;
use super::state::SearchState;
use crate::ids::HostId;
use crate::problem::market::Size;
use crate::problem::offers::Prepaid;

impl SearchState<'_, '_> {
    /// For the nodes that stay and those that are planned.
    pub(crate) fn coverage(&self) -> Coverage {
        self.coverage_of(&[], self.planned.len())
    }

    /// The same without some hosts, and with only the first so many planned nodes.
    pub(crate) fn coverage_of(&self, without: &[HostId], planned: usize) -> Coverage {
        let (problem, commitments) = (self.problem, &self.problem.snapshot.commitments);
        if commitments.is_empty() {
            return Coverage::default();
        }
        let stays = |host: &&HostId| !self.vacated.contains(host.index()) && !without.contains(host);
        let old =
            problem.hosts_by_rates.iter().map(|(rates, hosts)| (rates, hosts.iter().filter(stays).count() as u32));
        let new = self.planned[..planned].iter().filter_map(|node| problem.market.offer(&node.size).rates.as_deref());
        commitments.cover_counted(old.chain(new.chain(&self.static_rates).map(|rates| (rates, 1))))
    }

    /// Sets each commitment's balance to what the nodes leave unused, and returns what they have covered.
    pub(crate) fn settle_commitments(&mut self) -> Price {
        let coverage = self.coverage();
        coverage
            .unused
            .iter()
            .enumerate()
            .for_each(|(account, unused)| self.balances.set(account, unused.billionths()));
        coverage.covered
    }

    /// Whether a planned node from `first` on is bought to use a commitment.
    pub(crate) fn uses_commitment(&self, first: usize) -> bool {
        self.planned[first..].iter().any(|node| self.problem.market.offer(&node.size).commitment.is_some())
    }

    /// What is left of a commitment may not pay for a whole node. Spends it on part of one, where the rest of that node
    /// at list price is still cheaper than what was planned.
    pub(crate) fn top_up_commitments(&mut self, first: usize) {
        for account in 0..self.problem.snapshot.commitments.all().len() {
            let gain = |at: usize| {
                let size = self.partly_committed(&self.planned[at], account)?;
                Some((self.planned[at].size.price - size.price, at, size)).filter(|(gain, ..)| *gain > Price::ZERO)
            };
            if let Some((_, at, size)) = (first..self.planned.len()).filter_map(gain).max_by_key(|(gain, ..)| *gain) {
                self.balances.refund(&self.planned[at].size.charges);
                self.balances.pay(&size.charges);
                self.planned[at].minimums = self.problem.market.minimums(size.cell);
                self.planned[at].size = size;
            }
        }
    }

    fn partly_committed(&self, node: &PlannedNode, account: usize) -> Option<Size> {
        let (market, left) = (&self.problem.market, self.balances.left(account));
        (left > 0 && market.prepaid(node.size.cell).is_none()).then_some(())?;
        let is_specialized = market.cells[node.size.cell].is_specialized;
        let mut cells = market.no_cells();
        cells.extend(node.cells.difference(&self.closed).filter(|&cell| {
            market.prepaid(cell) == Some(Prepaid::Commitment(account))
                && market.cells[cell].is_specialized == is_specialized
        }));
        let mut balances = self.balances.clone();
        balances.refund(&node.size.charges);
        balances.set(account, i64::MAX);
        let mut size = market.cheapest(&cells, &node.used, &balances).ok()??.clone();
        let offer = market.offer(&size);
        let rate = offer.draws()?.1.billionths();
        let covered = offer.rates.as_ref()?.list_price.scaled(left.min(rate) as f64 / rate as f64);
        size.price = size.price.max(offer.offering.price - covered);
        size.charges.iter_mut().filter(|(own, _)| *own == account).for_each(|(_, amount)| *amount = left.min(rate));
        Some(size)
    }
}
