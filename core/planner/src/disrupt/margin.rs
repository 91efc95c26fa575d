//! What a consolidation move must save, to be worth its evictions and its risk.

use joiner_model::{Price, Snapshot};

use rustc_hash::FxHashSet;

use super::Search;
use crate::ids::{HostId, PodId};
use crate::place::apart;
use crate::place::state::{Checkpoint, PodPlacement};

/// Pods cannot be steered onto existing nodes, so this share of the room planned there is expected to go unused.
pub(super) const UNSTEERED_LOSS: f64 = 0.15;

/// What a node adds to its margin if it has a pod that an eviction would harm.
const HARM_MARGIN: f64 = 0.3;

/// While the load changes, a saving is short-lived: free room would soon have been filled, and a node would soon have
/// emptied by itself. Yet the pods are evicted, and both nodes are paid for meanwhile. So each eviction must then save a
/// share of what a pod costs: half at this trend, and nearly all at a steep one.
const MODERATE_TREND: f64 = 0.05;

impl Search<'_, '_> {
    /// With the fixed cost of a node. Without CPU credits, which pods that use less than they request never pay.
    pub(super) fn price(&self, host: HostId) -> Price {
        let node = self.node(host);
        node.price.unwrap_or_default() - node.cpu_credits + self.state.problem.inputs.node_fixed_cost
    }

    /// For the move that has been tried since the checkpoint.
    pub(super) fn least_saving(&self, hosts: &[HostId], checkpoint: &Checkpoint) -> Price {
        let removed: Price = hosts.iter().map(|&host| self.price(host)).sum();
        // Filling a commitment pays for as long as there is load, however that changes.
        let lasts = self.state.uses_commitment(checkpoint.planned);
        let evictions = |host| if lasts { Price::ZERO } else { self.evictions(host) };
        let own = |&host: &HostId| self.price(host).scaled(self.margin(host) + self.harm(host)) + evictions(host);
        let overflow = self.overflow_price(checkpoint).unwrap_or_default().min(removed.scaled(UNSTEERED_LOSS));
        hosts.iter().map(own).sum::<Price>() + overflow
    }

    /// What a move must save besides, if it leaves all the replicas of a workload on one node.
    pub(super) fn saving_for_one_node(&self, hosts: &[HostId]) -> Price {
        let pools = FxHashSet::from_iter(hosts.iter().map(|&host| self.infos[host].pool));
        let members = self.hosts().filter(|&host| pools.contains(&self.infos[host].pool));
        members
            .filter(|&host| !self.node(host).leaving)
            .map(|host| self.price(host))
            .sum::<Price>()
            .scaled(apart::SURCHARGE)
    }

    pub(super) fn margin(&self, host: HostId) -> f64 {
        let own = self.pool(host).and_then(|pool| pool.disruption.margin);
        own.unwrap_or(self.state.problem.inputs.consolidation_margin)
    }

    fn harm(&self, host: HostId) -> f64 {
        let problem = self.state.problem;
        let is_harmed = |&pod: &PodId| problem.snapshot.is_harmed_by_eviction(problem.pods[pod]);
        if self.infos[host].movable.iter().any(is_harmed) { HARM_MARGIN } else { 0.0 }
    }

    fn evictions(&self, host: HostId) -> Price {
        let Snapshot { trend, recent_trend, .. } = self.state.problem.snapshot;
        // A tight packing outlasts a trough, so a fall that has ended does not count.
        let steepness = recent_trend.max(trend.abs());
        let share = steepness / (steepness + MODERATE_TREND);
        let Some(pool) = self.infos[host].pool.filter(|_| share > 0.0) else { return Price::ZERO };
        let per_pod = self.pod_prices[pool].get_or_init(|| {
            let members = self.hosts().filter(|&it| self.infos[it].pool == Some(pool)).map(|it| self.node(it));
            let nodes = Vec::from_iter(members.filter(|node| !node.leaving));
            let pods = nodes.iter().flat_map(|node| node.pods.iter()).filter(|pod| pod.is_reschedulable()).count();
            nodes.iter().filter_map(|node| node.price).sum::<Price>().scaled(1.0 / pods.max(1) as f64)
        });
        per_pod.scaled(share * self.infos[host].movable.len() as f64)
    }

    /// The price of one more node for the move's largest pod, if its pods could take each other's room. That node may
    /// well have to be launched, so a move that saves less would only lead to another move.
    fn overflow_price(&self, checkpoint: &Checkpoint) -> Option<Price> {
        let (problem, planned) = (self.state.problem, &self.state.planned[checkpoint.planned..]);
        let on_hosts = self.state.on_hosts[checkpoint.on_hosts..].iter().map(|(_, placed)| placed);
        let destinations = planned.len() + usize::from(on_hosts.len() > 0);
        if destinations < 2 {
            return None;
        }
        let mut placements = on_hosts.chain(planned.iter().flat_map(|node| &node.placements));
        let class = |placed: &PodPlacement| problem.classes.of(placed.pod);
        let ideal = |placed: &PodPlacement| self.ideal_cost([placed.pod].into_iter());
        let largest = placements.clone().max_by(|a, b| ideal(a).total_cmp(&ideal(b)))?;
        if placements.all(|placed| class(placed) == class(largest)) {
            return None;
        }
        let (cells, need) =
            (&self.state.attempt_of(largest.feasible).cells, &self.state.class_of(largest.feasible).need);
        Some(problem.market.cheapest(cells, need, &checkpoint.balances).ok()??.price)
    }
}
