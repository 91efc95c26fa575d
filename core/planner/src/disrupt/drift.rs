//! Replaces drifted nodes, one to a move, at any price.

use joiner_model::{Disruption, DisruptionReason::Drifted, Stay};

use super::Search;
use crate::ids::HostId;
use crate::static_pools;

impl Search<'_, '_> {
    pub(super) fn replace_drifted_nodes(&mut self, groups: &[Vec<HostId>]) {
        let has_drifted =
            |search: &Self, host: HostId| search.subjects[host].standing.as_ref().is_some_and(|s| s.drift.is_some());
        let mut drifted: Vec<(HostId, &Vec<HostId>)> =
            groups.iter().flat_map(|g| g.iter().map(move |&host| (host, g))).collect();
        drifted.retain(|&(host, _)| has_drifted(self, host) && !self.is_gone(host));
        let since =
            |host| self.node(host).claim.as_ref().and_then(|claim| claim.drift.as_ref()).map(|drift| drift.since);
        drifted.sort_by_key(|&(host, _)| (!self.subjects[host].movable.is_empty(), since(host), host));

        let first = self.moves.len();
        let mut waiting = Vec::new();
        for (host, group) in drifted {
            let over_budget = || self.within_budgets(&[host], Drifted).1.pop().map_or(Ok(()), |(_, stay)| Err(stay));
            let outcome = self.is_open_to(host, Drifted).and_then(|()| over_budget()).and_then(|()| {
                let mut receivers: Vec<_> =
                    group.iter().copied().filter(|&other| self.can_receive(other, Drifted)).collect();
                let sound: Vec<_> = receivers.extract_if(.., |other| !has_drifted(self, *other)).collect();
                // Pods that go to another drifted node will move twice, which beats not moving at all.
                self.replace_drifted(host, &sound).or_else(|stay| match stay {
                    Stay::DriftBlocked { .. } if receivers.len() > 1 => {
                        self.replace_drifted(host, &self.fullest_first([sound, receivers].concat()))
                    }
                    stay => Err(stay),
                })
            });
            if matches!(outcome, Err(Stay::Budget { allowed: 1.., .. } | Stay::OtherMove)) {
                waiting.push(host);
            }
            self.record(&[host], outcome);
        }
        self.warn_off(first, &waiting);
    }

    pub(super) fn replace_drifted(&mut self, host: HostId, receivers: &[HostId]) -> Result<Disruption, Stay> {
        let market = &self.board.problem.market;
        let pool = self.subjects[host].pool.ok_or(Stay::NoPool)?;
        let seller = &market.sellers[pool];
        if seller.pool.replicas.is_none() {
            return self.attempt(&[host], receivers, Drifted);
        }
        // A static pool's node is swapped for one like it, with no simulation.
        let shortfall = static_pools::shortfall(self.snapshot, seller.pool);
        let room = static_pools::room_under_limit(self.snapshot, seller.pool) - shortfall - self.static_swaps[pool];
        let launch = || static_pools::claim_from_template(self.snapshot, market, seller, &mut self.board.balances);
        let claim = (room > 0 && shortfall >= 0).then(launch).flatten();
        let claim = claim.ok_or_else(|| Stay::NoStaticReplacement { pool: seller.pool.name.clone() })?;
        self.static_swaps[pool] += 1;
        let checkpoint = self.board.checkpoint();
        self.board.vacate(host);
        Ok(self.commit(&[host], &checkpoint, Drifted, vec![claim]))
    }
}
