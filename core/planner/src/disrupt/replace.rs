//! Replaces expiring and drifted nodes, one to a move, at any price.

use joiner_model::DisruptionReason::{self, Drifted, Expired};
use joiner_model::{Disruption, Drift, KeepReason, NewClaim, Offering, Timestamp};

use super::{Search, expiry};
use crate::ids::HostId;
use crate::place::planned_node::PlannedNode;
use crate::problem::Problem;
use crate::static_pools;

impl Search<'_, '_> {
    pub(super) fn replace_nodes(&mut self, groups: &[Vec<HostId>], reason: DisruptionReason) {
        let mut due: Vec<(HostId, &Vec<HostId>)> =
            groups.iter().flat_map(|g| g.iter().map(move |&host| (host, g))).collect();
        due.retain(|&(host, _)| self.due_since(host, reason).is_some() && !self.is_gone(host));
        let is_in_use = |host: HostId| reason == Drifted && !self.infos[host].movable.is_empty();
        // After a bad image is corrected, the nodes that got it go first.
        let is_crashing = |host: HostId| {
            reason == Drifted && self.drift_of_pool(host).is_some_and(|it| it.has_broken(self.node(host)))
        };
        due.sort_by_key(|&(host, _)| (is_in_use(host), !is_crashing(host), self.due_since(host, reason), host));

        let first = self.moves.len();
        let mut waiting = Vec::new();
        for (host, group) in due {
            let over_budget = || self.within_budgets(&[host], reason).1.pop().map_or(Ok(()), |(_, why)| Err(why));
            let outcome = self.is_open_to(host, reason).and_then(|()| over_budget()).and_then(|()| {
                let mut receivers: Vec<_> =
                    group.iter().copied().filter(|&other| self.can_receive(other, reason)).collect();
                let lasting: Vec<_> = receivers.extract_if(.., |other| self.outlasts(*other, host, reason)).collect();
                // Prefer nodes that stay. Pods sent to a node that is also due move twice, which beats not moving.
                self.replace(host, &lasting, reason).or_else(|why| match why {
                    KeepReason::DriftBlocked { .. } | KeepReason::ExpiryBlocked { .. } if receivers.len() > 1 => {
                        self.replace(host, &self.fullest_first([lasting, receivers].concat()), reason)
                    }
                    why => Err(why),
                })
            });
            if matches!(outcome, Err(KeepReason::Budget { allowed: 1.., .. } | KeepReason::OtherMove)) {
                waiting.push(host);
            }
            self.record(&[host], outcome);
        }
        self.set_next_to_go(first, &waiting);
    }

    /// Whether the nodes may have these replacements, of their own pool or another.
    pub(super) fn check_replacements(
        &self,
        hosts: &[HostId],
        new: &[PlannedNode],
        reason: DisruptionReason,
    ) -> Result<(), KeepReason> {
        let Problem { market, inputs, .. } = self.state.problem;
        let is_warned = |&host: &HostId| {
            let drift = self.node(host).claim.as_ref().and_then(|claim| claim.drift.as_ref());
            reason == Drifted && drift.is_some_and(|drift| *drift.reason == *Drift::REBALANCE)
        };
        let is_at_risk = |node: &PlannedNode| market.offer(&node.size).offering.risk >= Offering::MOST_RISK;
        if hosts.iter().any(is_warned) && new.iter().any(is_at_risk) {
            return Err(KeepReason::ReplacementAtRisk);
        }
        let is_overdue = hosts.iter().any(|&host| self.node(host).is_overdue_for(reason, inputs.now));
        let pools = || new.iter().map(|node| market.template_of(node.size.cell).pool).filter(|_| !is_overdue);
        let refusal =
            |pool: usize| self.drifts[pool].as_ref()?.refusal(hosts.len(), pools().filter(|it| *it == pool).count());
        pools().find_map(refusal).map_or(Ok(()), Err)
    }

    pub(super) fn count_canaries(&mut self, launched: &[NewClaim]) {
        for drift in self.drifts.iter_mut().flatten() {
            for _ in launched.iter().filter(|claim| claim.pool == drift.progress.pool) {
                (drift.room, drift.has_new_nodes) = (drift.room.map(|room| room.saturating_sub(1)), true);
            }
        }
    }

    /// The time by which nodes that are due for this reason are ordered.
    fn due_since(&self, host: HostId, reason: DisruptionReason) -> Option<Timestamp> {
        let (eligibility, claim) = (self.infos[host].eligibility.as_ref()?, self.node(host).claim.as_ref()?);
        match reason {
            Expired => eligibility.expiry.as_ref().and(claim.expires),
            _ => Some(claim.drift.as_ref()?.since),
        }
    }

    /// Whether `other` will stay for some time after `host` has gone.
    fn outlasts(&self, other: HostId, host: HostId, reason: DisruptionReason) -> bool {
        let expires_too = || {
            let (own, theirs) = (self.node(host).claim.as_ref()?, self.node(other).claim.as_ref()?);
            Some(own.expires?.duration_until(theirs.expires?) <= expiry::replacement_time(own))
        };
        self.infos[other].eligibility.as_ref().is_none_or(|eligibility| !eligibility.is_to_be_replaced())
            && !(reason == Expired && expires_too() == Some(true))
    }

    pub(super) fn replace(
        &mut self,
        host: HostId,
        receivers: &[HostId],
        reason: DisruptionReason,
    ) -> Result<Disruption, KeepReason> {
        let problem = self.state.problem;
        let is_static = |pool: &usize| problem.market.pools[*pool].pool.replicas.is_some();
        let Some(pool) = self.infos[host].pool.filter(is_static) else {
            return self.try_commit(&[host], receivers, reason);
        };
        // A static pool's node is swapped for one like it, with no simulation.
        let (market, entry) = (&problem.market, &problem.market.pools[pool]);
        let shortfall = static_pools::shortfall(problem.snapshot, entry.pool);
        let room =
            static_pools::room_under_limit(problem.snapshot, entry.pool) - shortfall - self.static_replacements[pool];
        let is_overdue = self.node(host).is_overdue_for(reason, problem.inputs.now);
        self.drifts[pool].as_ref().filter(|_| !is_overdue).and_then(|it| it.refusal(1, 1)).map_or(Ok(()), Err)?;
        let launch = || static_pools::claim_from_template(problem.snapshot, market, entry, &mut self.state.balances);
        let replacements = match (room > 0 && shortfall >= 0).then(launch).flatten() {
            Some(claim) => vec![claim],
            // At its limit, the pool can launch the next node only once this one has gone.
            None if is_overdue && room <= 0 && shortfall == 0 && !self.budgets[pool].is_removing_any => Vec::new(),
            None => return Err(KeepReason::NoStaticReplacement { pool: entry.pool.name.clone() }),
        };
        self.static_replacements[pool] += replacements.len() as i64;
        let instances = replacements.iter().filter_map(|claim| claim.expected.on_demand.as_ref());
        self.state.static_rates.extend(instances.filter_map(|it| problem.snapshot.commitments.rates(it)));
        let checkpoint = self.state.checkpoint();
        self.state.vacate(host);
        Ok(self.commit(&[host], &checkpoint, reason, replacements))
    }
}
