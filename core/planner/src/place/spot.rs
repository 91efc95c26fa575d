//! Keeps pools within their share of spot, a replica of each workload off it, and launches away from risky offerings.
//!
//! How much spot a search may launch depends on how much it launches in all. So it first runs with no cap. If that
//! exceeds the share, it runs again with a balance of spot CPUs.

use joiner_model::{Labels, Owner, Pool, Resources, Text, keys};
use rustc_hash::FxHashMap;

use super::apart::{Site, replicated_owner};
use super::planned_node::PlannedNode;
use super::state::{Checkpoint, PodPlacement, SearchState};
use crate::ids::HostId;
use crate::problem::market::Size;
use crate::problem::quota::UNLIMITED;

/// Once the cluster has lost spot nodes, a type that has this share of its spot CPUs gets no more...
const MOST_OF_ONE_TYPE: f64 = 0.25;
/// ...if another costs at most this many times as much.
const PRICE_OF_VARIETY: f64 = 1.05;
/// How many on-demand nodes a replica is offered to, which keeps the search linear.
const MAX_TARGETS: usize = 16;

/// The spot CPUs of each instance type.
#[derive(Default)]
pub(crate) struct SpotTypes {
    pub(crate) has_risks: bool,
    cpus: FxHashMap<Text, i64>,
}

impl SpotTypes {
    pub(crate) fn add(&mut self, labels: &Labels, allocatable: &Resources) {
        let is_spot = self.has_risks && labels.get(keys::CAPACITY_TYPE).is_some_and(|it| &**it == keys::SPOT);
        if let Some(name) = labels.get(keys::INSTANCE_TYPE).filter(|_| is_spot) {
            *self.cpus.entry(name.clone()).or_default() += allocatable.get(keys::CPU);
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Cpus {
    spot: f64,
    other: f64,
}

impl Cpus {
    fn excess(self, share: f64) -> f64 {
        self.spot - share * (self.spot + self.other)
    }
}

impl<'s> SearchState<'_, 's> {
    fn capped_pools(&self) -> impl Iterator<Item = (&'s Pool, f64, usize)> + use<'_, 's> {
        let market = &self.problem.market;
        market.pools.iter().filter_map(|it| Some((it.pool, it.pool.max_spot?, market.quota.spot_account(it.pool)?)))
    }

    /// Of the pool's nodes that stay, those of `also`, and the first so many planned ones.
    fn cpus(&self, pool: &Pool, also: &[HostId], planned: usize) -> Cpus {
        let (market, hosts) = (&self.problem.market, &self.problem.hosts);
        let staying = hosts.iter().enumerate().filter(|(at, _)| !self.vacated.contains(*at)).map(|(_, host)| host);
        let old = staying.chain(also.iter().map(|&host| &hosts[host])).map(|host| host.node);
        let old =
            old.filter(|node| node.pool() == Some(&pool.name)).map(|it| (it.is_spot(), it.capacity.get(keys::CPU)));
        let new = self.planned[..planned].iter().filter(|node| market.pool_of(node.size.cell).pool.name == pool.name);
        let mut cpus = Cpus::default();
        for (is_spot, count) in old.chain(new.map(|node| market.offer(&node.size)).map(|it| (it.is_spot(), it.cpus())))
        {
            *(if is_spot { &mut cpus.spot } else { &mut cpus.other }) += count as f64;
        }
        cpus
    }

    /// For the first run of a search.
    pub(crate) fn clear_spot_caps(&mut self) {
        let accounts = Vec::from_iter(self.capped_pools().map(|(.., account)| account));
        accounts.into_iter().for_each(|account| self.balances.set(account, UNLIMITED));
    }

    /// If the nodes planned since `start` take a pool past its share, lowers the balance in `start` and returns true.
    /// `runs` counts the runs so far. From the third on, new on-demand nodes earn no spot, so the runs end.
    pub(crate) fn tighten_spot_caps(&self, start: &mut Checkpoint, runs: u32) -> bool {
        let mut is_tightened = false;
        for (pool, share, account) in self.capped_pools() {
            let (before, after) = (self.cpus(pool, &[], start.planned), self.cpus(pool, &[], self.planned.len()));
            let spot_allowed_with = |other: f64| other * share / (1.0 - share) - before.spot;
            if after.spot > before.spot && after.excess(share) > 0.5 {
                let balance = match runs {
                    1 => after.spot - before.spot - after.excess(share),
                    2 => spot_allowed_with(after.other),
                    _ => spot_allowed_with(before.other),
                };
                start.balances.set(account, balance as i64);
                is_tightened = true;
            }
        }
        is_tightened
    }

    /// A pool that the move of `hosts` since `start` takes past its share, or further past it.
    pub(crate) fn pool_past_max_spot(&self, hosts: &[HostId], start: &Checkpoint) -> Option<&'s Pool> {
        let is_worse = |&(pool, share, _): &(&Pool, f64, usize)| {
            let before = self.cpus(pool, hosts, start.planned).excess(share);
            self.cpus(pool, &[], self.planned.len()).excess(share) > before.max(0.0) + 0.5
        };
        self.capped_pools().find(is_worse).map(|(pool, ..)| pool)
    }

    fn is_on_spot(&self, site: Site) -> bool {
        match site {
            Site::Host(host) => self.problem.hosts[host].node.is_spot(),
            Site::Planned(at) => self.problem.market.offer(&self.planned[at].size).is_spot(),
        }
    }

    /// For each workload with new placements and several replicas: how many of those are not on spot.
    fn replicas_off_spot(&self, first: usize) -> FxHashMap<&'s Owner, u32> {
        let replicated = self.sites(first).into_iter().filter(|(_, sites)| sites.values().sum::<u32>() > 1);
        let off_spot = |(site, pods): (Site, u32)| if self.is_on_spot(site) { 0 } else { pods };
        replicated.map(|(owner, sites)| (owner, sites.into_iter().map(off_spot).sum())).collect()
    }

    /// In pools with a share, gives each workload a place on a planned on-demand node, where that costs nothing.
    pub(crate) fn keep_a_replica_off_spot(&mut self, first: usize) {
        let market = &self.problem.market;
        let capped = (first..self.planned.len())
            .filter(|&at| market.pool_of(self.planned[at].size.cell).pool.max_spot.is_some());
        let (sources, targets): (Vec<_>, Vec<_>) = capped.partition(|&at| self.is_on_spot(Site::Planned(at)));
        if targets.is_empty() {
            return;
        }
        let mut off_spot = self.replicas_off_spot(first);
        for source in sources {
            for placed in self.planned[source].placements.clone() {
                let count = |placed: &PodPlacement| self.owner_of(placed).and_then(|it| off_spot.get(it)).copied();
                if count(&placed) != Some(0) {
                    continue;
                }
                let may_return = |other: &PodPlacement| count(other).is_none_or(|count| count > 1);
                let mut exchanges =
                    targets.iter().take(MAX_TARGETS).filter_map(|&it| self.exchange(placed, source, it, &may_return));
                let Some(nodes) = exchanges.find(|nodes| !market.offer(&nodes[1].1.size).is_spot()) else { continue };
                let returned =
                    nodes[0].1.placements.iter().find(|it| !self.planned[source].placements.contains(it)).copied();
                if self.replace_planned(nodes) {
                    for (owner, change) in [(Some(placed), 1), (returned, -1)]
                        .map(|(it, change)| (it.and_then(|it| self.owner_of(&it)), change))
                    {
                        owner
                            .and_then(|it| off_spot.get_mut(it))
                            .into_iter()
                            .for_each(|count| *count = count.saturating_add_signed(change));
                    }
                }
            }
        }
    }

    /// A workload whose last replica off spot is on one of `hosts`, in a pool with a share, and is planned onto spot.
    pub(crate) fn loses_last_replica_off_spot(&self, hosts: &[HostId], start: &Checkpoint) -> Option<&'s Owner> {
        let (problem, nodes) = (self.problem, hosts.iter().map(|&host| self.problem.hosts[host].node));
        let is_capped = |pool: &Text| problem.snapshot.pool(pool).is_some_and(|pool| pool.max_spot.is_some());
        let mut pods = nodes
            .filter(|node| !node.is_spot() && node.pool().is_some_and(is_capped))
            .flat_map(|it| it.pods.iter())
            .peekable();
        let off_spot = pods.peek().map(|_| self.replicas_off_spot(start.planned))?;
        pods.filter_map(|pod| replicated_owner(pod)).find(|owner| off_spot.get(owner) == Some(&0))
    }

    pub(crate) fn spot_types(&self) -> SpotTypes {
        let has_risks = self.problem.market.pools.iter().any(|entry| entry.offers.has_risks());
        let mut types = SpotTypes { has_risks, ..SpotTypes::default() };
        let staying = self.problem.hosts.iter().enumerate().filter(|(at, _)| has_risks && !self.vacated.contains(*at));
        staying.for_each(|(_, host)| types.add(&host.node.labels, &host.node.allocatable));
        types
    }

    /// Drops the options of a claim with which the cloud could break its pool's share, or add to the risk.
    pub(crate) fn narrow_for_spot(&self, node: &PlannedNode, options: &mut Vec<Size>, types: &SpotTypes) {
        let (market, own) = (&self.problem.market, self.problem.market.offer(&node.size));
        if market.pool_of(node.size.cell).pool.max_spot.is_some() {
            options.retain(|size| {
                (market.offer(size).is_spot(), market.offer(size).cpus()) == (own.is_spot(), own.cpus())
            });
        }
        if !types.has_risks {
            return;
        }
        let safe =
            Vec::from_iter(options.iter().filter(|it| market.offer(it).offering.risk <= own.offering.risk).cloned());
        if market.variety(&safe, &node.minimums).found == node.minimums {
            *options = safe;
        }
        let most = MOST_OF_ONE_TYPE * types.cpus.values().sum::<i64>() as f64;
        let is_rare = |size: &Size| {
            types.cpus.get(&market.offer(size).instance_type.name).is_none_or(|cpus| *cpus as f64 <= most)
        };
        let is_fair =
            |size: &Size| market.offer(size).is_spot() && size.price <= node.size.price.scaled(PRICE_OF_VARIETY);
        if own.is_spot() && node.minimums.is_empty() && options.iter().any(|size| is_rare(size) && is_fair(size)) {
            options.retain(is_rare);
        }
    }
}
