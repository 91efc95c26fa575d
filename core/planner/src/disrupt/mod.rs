//! Finds the moves that could start now. A *move* removes some nodes once their replacements are ready.
//!
//! 1. `forced` lists the deletions that wait for nothing. Then pending pods are placed, so they get free room first.
//! 2. `eligibility` says for which reasons each node may be a candidate, from `blockers`, cooldowns and `expiry`.
//!    `canary` may hold back a whole pool.
//! 3. Candidates are picked by reason: empty nodes here, expired and drifted ones in `replace`, and underutilized ones
//!    in `consolidate`. `groups` and `efficiency` narrow and order the search, and `merge` gets it past a tight budget.
//! 4. `what_if` takes the candidates out and places their pods as if they were pending. It keeps the move only if all
//!    pods fit, it saves its `margin` where it must, and `budget` allows it. A kept move stays in the
//!    [`SearchState`], so later moves cannot count on the same room, budget or topology.
//!
//! To add a reason to disrupt, add a variant to [`DisruptionReason`]. A forced one then needs a check in `forced`. A
//! voluntary one goes in `DisruptionReason::VOLUNTARY`, and needs a field in [`Eligibility`], an arm in
//! `Search::is_open_to` and a step in [`plan`]. Teach `joiner-check` the same rule, in its `eligibility`.

pub(crate) mod budget;
mod canary;
mod consolidate;
mod efficiency;
mod eligibility;
mod expiry;
pub(crate) mod forced;
mod groups;
mod margin;
mod merge;
mod replace;
mod what_if;

use std::borrow::Cow;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use joiner_model::{
    Disruption, DisruptionReason, Inputs, KeepReason, Kept, Node, Plan, Pool, Price, Role, Snapshot, Stage, Timestamp,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::blockers::Blockers;
use crate::claim::Names;
use crate::ids::{CounterId, HostId, PodId};
use crate::place::state::SearchState;
use crate::problem::Problem;
use crate::provision::{self, Successors};
use crate::static_pools::Expanded;
use budget::PoolBudget;
use canary::PoolDrift;
use eligibility::Eligibility;

/// A node of the snapshot, as the search sees it.
struct NodeInfo {
    eligibility: Option<Eligibility>,
    /// Its pool's position in the market.
    pool: Option<usize>,
    /// The pods to place elsewhere if it is removed.
    movable: Vec<PodId>,
    /// The share of its price that its pods would cost on perfectly packed nodes.
    efficiency: f64,
    /// Why it is kept. The first reason found is the one reported.
    keep_reason: Option<KeepReason>,
}

struct Search<'p, 's> {
    state: SearchState<'p, 's>,
    infos: Vec<NodeInfo>,
    /// By pool.
    budgets: Vec<PoolBudget<'s>>,
    /// By pool.
    drifts: Vec<Option<PoolDrift>>,
    /// By pool: the price and the disruption cost of all its nodes.
    pool_totals: Vec<std::cell::OnceCell<(f64, f64)>>,
    /// By pool: the replacements given to a static pool so far.
    static_replacements: Vec<i64>,
    names: Names,
    /// By class: what a pod would cost an hour on a perfectly packed node.
    ideal_costs: Vec<Option<f64>>,
    /// By pool: what its nodes cost for each of their pods.
    pod_prices: Vec<std::cell::OnceCell<Price>>,
    /// Nodes that earlier moves send pods to.
    receiving: FixedBitSet,
    /// Counters that earlier moves change, and those that the moved pods' rules read.
    shifted: FxHashSet<CounterId>,
    relied_on: FxHashSet<CounterId>,
    moves: Vec<Disruption>,
    /// The list price that the commitments cover after those moves.
    covered: Price,
    /// When the next node is due to be replaced for its age.
    next_expiry: Option<Timestamp>,
}

pub(crate) fn plan(snapshot: &Snapshot, inputs: &Inputs) -> Plan {
    let forced = forced::plan(snapshot, inputs);
    let expanded = Expanded::new(without(snapshot, &forced), inputs);
    let (mut plan, (moves, kept, review_at, drifts)) = search(&expanded.snapshot, inputs, |search| {
        search.remove_empty_nodes();
        let groups = search.groups();
        search.replace_nodes(&groups, DisruptionReason::Expired);
        search.replace_nodes(&groups, DisruptionReason::Drifted);
        groups.iter().for_each(|group| search.consolidate(group));
        let drifts = search.drifts.iter().flatten().map(PoolDrift::report).collect();
        (std::mem::take(&mut search.moves), search.kept(&forced), search.review_at(), drifts)
    });
    plan.hourly_cost.after = plan.hourly_cost.after - moves.iter().map(|disruption| disruption.saving).sum();
    plan.review_at = forced.review_at.into_iter().chain(review_at).min();
    plan.disruptions = forced.disruptions.into_iter().chain(moves).collect();
    expanded.finish(Plan { kept, drifts, ..plan })
}

pub(crate) fn replan(
    snapshot: &Snapshot,
    inputs: &Inputs,
    moves: &[Disruption],
) -> Vec<Result<Disruption, KeepReason>> {
    let snapshot = Expanded::new(without(snapshot, &forced::plan(snapshot, inputs)), inputs).snapshot;
    search(&snapshot, inputs, |search| moves.iter().map(|earlier| search.replan(earlier)).collect()).1
}

/// The snapshot with the nodes that are deleted by force marked as leaving.
fn without<'s>(snapshot: &'s Snapshot, forced: &Plan) -> Cow<'s, Snapshot> {
    let names: FxHashSet<_> = forced.disruptions.iter().flat_map(|disruption| &disruption.nodes).collect();
    let mut snapshot = Cow::Borrowed(snapshot);
    if !names.is_empty() {
        let going = snapshot.to_mut().nodes.iter_mut().filter(|node| names.contains(&node.name));
        going.for_each(|node| Arc::make_mut(node).leaving = true);
    }
    snapshot
}

/// Places the pending pods, so that they get free room first, and then runs `find`.
fn search<T>(snapshot: &Snapshot, inputs: &Inputs, find: impl FnOnce(&mut Search) -> T) -> (Plan, T) {
    let blockers = Blockers::new(snapshot, inputs.now);
    let by_name: FxHashMap<_, _> = snapshot.pools.iter().map(|pool| (&pool.name, &**pool)).collect();
    let mut nodes: Vec<&Node> = snapshot.nodes.iter().map(|node| &**node).collect();
    nodes.sort_by_key(|node| &node.name);

    let (successors, expiry_starts) = (Successors::new(snapshot), expiry::starts(snapshot, inputs.now));
    let mut pods = provision::demand(snapshot, &blockers, &successors, inputs.now);
    let demand = pods.len();
    let mut infos = Vec::with_capacity(nodes.len());
    for node in nodes {
        let pool = node.pool().and_then(|pool| by_name.get(pool).copied());
        let is_expiring = expiry_starts.get(&node.name).is_some_and(|start| *start <= inputs.now);
        let eligibility = Eligibility::of(node, pool, snapshot, &blockers, is_expiring, inputs.now);
        let first = pods.len();
        if eligibility.as_ref().is_some_and(Eligibility::may_move) {
            let placeholders = node.expected.iter().filter(|pod| pod.role == Role::Placeholder);
            let movable = node.pods.iter().filter(|pod| pod.is_reschedulable() && !blockers.is_stuck(pod));
            pods.extend(movable.map(|pod| successors.of(pod)).chain(placeholders));
            provision::sort_by_name(&mut pods[first..]);
        }
        let movable = (first..pods.len()).map(PodId::at).collect();
        infos.push(NodeInfo { eligibility, pool: None, movable, efficiency: 1.0, keep_reason: None });
    }

    let problem = Problem::new(snapshot, inputs, pods);
    let pools: FxHashMap<_, _> = problem.market.pools.iter().map(|entry| &entry.pool.name).zip(0..).collect();
    for (info, host) in infos.iter_mut().zip(&problem.hosts) {
        info.pool = host.node.pool().and_then(|pool| pools.get(pool).copied());
    }
    let mut members = vec![Vec::new(); pools.len()];
    infos
        .iter()
        .zip(&problem.hosts)
        .filter_map(|(info, host)| Some((info.pool?, host.node)))
        .for_each(|(pool, node)| members[pool].push(node));
    let drifts = problem.market.pools.iter().zip(&members).map(|(it, nodes)| PoolDrift::of(it.pool, nodes, inputs.now));
    let mut search = Search {
        drifts: drifts.collect(),
        state: SearchState::new(&problem),
        infos,
        budgets: problem.market.pools.iter().map(|it| PoolBudget::new(snapshot, it.pool, inputs.now)).collect(),
        pool_totals: vec![Default::default(); pools.len()],
        static_replacements: vec![0; pools.len()],
        names: Names::default(),
        ideal_costs: Vec::new(),
        pod_prices: vec![Default::default(); pools.len()],
        receiving: FixedBitSet::with_capacity(problem.hosts.len()),
        shifted: FxHashSet::default(),
        relied_on: FxHashSet::default(),
        moves: Vec::new(),
        covered: Price::ZERO,
        next_expiry: expiry_starts.into_values().filter(|start| inputs.now < *start).min(),
    };
    let plan = search.state.provision(demand, &mut search.names);
    search.covered = search.state.coverage().covered;
    search.note_arrivals(&plan);
    search.rate_nodes();
    (plan, find(&mut search))
}

impl<'s> Search<'_, 's> {
    fn node(&self, host: HostId) -> &'s Node {
        self.state.problem.hosts[host].node
    }

    fn pool(&self, host: HostId) -> Option<&'s Pool> {
        Some(self.state.problem.market.pools[self.infos[host].pool?].pool)
    }

    fn drift_of_pool(&self, host: HostId) -> Option<&PoolDrift> {
        self.drifts[self.infos[host].pool?].as_ref()
    }

    fn hosts(&self) -> impl Iterator<Item = HostId> + use<> {
        (0..self.infos.len()).map(HostId::at)
    }

    fn is_gone(&self, host: HostId) -> bool {
        self.state.vacated.contains(host.index())
    }

    /// A node that provisioning has just given a pod is no candidate. A CapacityBuffer's placeholders are the
    /// exception: they move with the node's other pods.
    fn note_arrivals(&mut self, plan: &Plan) {
        let gangs: FxHashSet<_> = plan.gangs.iter().map(|outcome| &outcome.gang.object).collect();
        for &(host, placed) in &self.state.on_hosts {
            let (info, pod) = (&mut self.infos[host], self.state.problem.pods[placed.pod]);
            let why = match pod.owner.as_deref().filter(|owner| gangs.contains(owner)) {
                _ if pod.role != Role::Placeholder => KeepReason::Nominated,
                Some(gang) => KeepReason::Booked { gang: gang.clone() },
                None => {
                    info.movable.push(placed.pod);
                    continue;
                }
            };
            if let Some(eligibility) = &mut info.eligibility {
                eligibility.consolidation = eligibility.consolidation.clone().and(Err(why.clone()));
                eligibility.expiry = eligibility.expiry.take().map(|expiry| expiry.and(Err(why.clone())));
                eligibility.drift = eligibility.drift.take().map(|drift| drift.and(Err(why)));
            }
        }
    }

    /// Whether the node may be a candidate for this reason, given the moves found so far.
    fn is_open_to(&self, host: HostId, reason: DisruptionReason) -> Result<(), KeepReason> {
        let info = &self.infos[host];
        let eligibility = info.eligibility.as_ref().filter(|_| !self.is_gone(host)).ok_or(KeepReason::Gone)?;
        match reason {
            DisruptionReason::Drifted => eligibility.drift.clone().unwrap_or(Err(KeepReason::Changed))?,
            DisruptionReason::Expired => eligibility.expiry.clone().unwrap_or(Err(KeepReason::Changed))?,
            _ => eligibility.consolidation.clone()?,
        }
        // Its pods could land on nodes of the template that is in doubt.
        let is_overdue = self.node(host).is_overdue_for(reason, self.state.problem.inputs.now);
        let drift = self.drift_of_pool(host).filter(|_| reason != DisruptionReason::Empty && !is_overdue);
        drift.and_then(|it| it.refusal(1, 0)).map_or(Ok(()), Err)?;
        match reason {
            _ if self.receiving.contains(host.index()) => Err(KeepReason::Receiving),
            DisruptionReason::Empty if !eligibility.is_empty => Err(KeepReason::Changed),
            DisruptionReason::Empty if !info.movable.is_empty() => Err(KeepReason::Buffer),
            DisruptionReason::Underutilized if eligibility.is_empty && info.movable.is_empty() => {
                Err(KeepReason::Changed)
            }
            DisruptionReason::Underutilized if eligibility.is_empty => Err(KeepReason::Buffer),
            _ => Ok(()),
        }
    }

    /// Splits `hosts`, in order, into those that the budgets allow together and the rest, with their reasons.
    fn within_budgets(&self, hosts: &[HostId], reason: DisruptionReason) -> (Vec<HostId>, Vec<(HostId, KeepReason)>) {
        let (mut within, mut over, mut picked) = (Vec::new(), Vec::new(), FxHashMap::default());
        let now = self.state.problem.inputs.now;
        for &host in hosts {
            let is_overdue = self.node(host).is_overdue_for(reason, now);
            let permitted = match self.infos[host].pool {
                None if is_overdue => Ok(()),
                None => Err(KeepReason::NoPool),
                Some(pool) => {
                    let (budget, picked) = (&self.budgets[pool], picked.entry(pool).or_insert(0));
                    // Whatever the budgets say, overdue nodes go one at a time.
                    let is_next = is_overdue && *picked == 0 && !budget.is_removing_any;
                    if is_next { Ok(()) } else { budget.permits(reason, *picked + 1) }.map(|()| *picked += 1)
                }
            };
            match permitted {
                Ok(()) => within.push(host),
                Err(why) => over.push((host, why)),
            }
        }
        (within, over)
    }

    fn keep(&mut self, host: HostId, reason: KeepReason) {
        self.infos[host].keep_reason.get_or_insert(reason);
    }

    /// Whether a move may send pods to it.
    fn can_receive(&self, host: HostId, reason: DisruptionReason) -> bool {
        let (node, now) = (self.node(host), self.state.problem.inputs.now);
        let at = node.claim.as_ref().and_then(|claim| eligibility::consolidatable_at(claim, self.pool(host)?));
        // A replacement may have been bought for the pods of later moves. While the load keeps falling, few nodes
        // settle, and the room that has just been freed will stay free. An empty node will go with no eviction.
        let is_in_use = || node.pods.iter().any(|pod| pod.is_reschedulable());
        let has_lasting_room = self.is_replacement(host) || (self.state.problem.snapshot.trend < 0.0 && is_in_use());
        let is_too_recent =
            reason == DisruptionReason::Underutilized && at.is_some_and(|at| now < at) && !has_lasting_room;
        node.stage == Stage::Initialized && node.ready && !self.is_gone(host) && !is_too_recent
    }

    /// Whether a recent move has launched it.
    fn is_replacement(&self, host: HostId) -> bool {
        self.infos[host].eligibility.as_ref().is_some_and(|it| it.no_replacement.is_some())
    }

    fn remove_empty_nodes(&mut self) {
        let empty: Vec<_> =
            self.hosts().filter(|&host| self.is_open_to(host, DisruptionReason::Empty).is_ok()).collect();
        let (within, over) = self.within_budgets(&self.most_expensive_first(empty), DisruptionReason::Empty);
        over.into_iter().for_each(|(host, why)| self.keep(host, why));
        if !within.is_empty() {
            let disruption = self.try_commit(&within, &[], DisruptionReason::Empty);
            self.record(&within, disruption);
        }
    }

    fn most_expensive_first(&self, mut hosts: Vec<HostId>) -> Vec<HostId> {
        hosts.sort_by_key(|&host| std::cmp::Reverse(self.node(host).price));
        hosts
    }

    fn record(&mut self, hosts: &[HostId], outcome: Result<Disruption, KeepReason>) {
        match outcome {
            Ok(disruption) => self.moves.push(disruption),
            Err(why) => hosts.iter().for_each(|&host| self.keep(host, why.clone())),
        }
    }

    fn replan(&mut self, earlier: &Disruption) -> Result<Disruption, KeepReason> {
        let hosts = &self.state.problem.hosts;
        let find = |name| {
            hosts.binary_search_by_key(&name, |host| &host.node.name).map(HostId::at).map_err(|_| KeepReason::Gone)
        };
        let check = |host| self.is_open_to(host, earlier.reason).map(|()| host);
        let next_to_go = Vec::from_iter(earlier.next_to_go.iter().filter_map(|name| find(name).and_then(check).ok()));
        let open = earlier.nodes.iter().map(|name| find(name).and_then(check));
        let (open, mut refusals): (Vec<_>, Vec<_>) = open.partition(Result::is_ok);
        let (within, over) = self.within_budgets(&open.into_iter().flatten().collect::<Vec<_>>(), earlier.reason);
        refusals.extend(over.into_iter().map(|(_, why)| Err(why)));
        // Empty nodes do not depend on each other, so the move goes on with those that still pass.
        if earlier.reason != DisruptionReason::Empty || within.is_empty() {
            refusals.into_iter().try_for_each(|refusal| refusal.map(drop))?;
        }
        let receivers = earlier.placements.iter().filter_map(|placement| find(&placement.node).ok());
        let receivers = self.fullest_first(receivers.filter(|&host| self.can_receive(host, earlier.reason)).collect());
        let replanned = match within[..] {
            [host] if matches!(earlier.reason, DisruptionReason::Drifted | DisruptionReason::Expired) => {
                self.replace(host, &receivers, earlier.reason)
            }
            _ if earlier.final_saving.is_some() => {
                let target = [&within[..], &next_to_go].concat();
                let lasting =
                    self.hosts().filter(|host| self.can_receive(*host, earlier.reason) && !target.contains(host));
                let lasting = self.fullest_first(lasting.collect());
                self.start_merge(&within, &target, &lasting).ok_or(KeepReason::Changed)
            }
            _ => self.try_commit(&within, &receivers, earlier.reason),
        };
        Ok(Disruption { next_to_go: earlier.next_to_go.clone(), ..replanned? })
    }

    fn kept(&mut self, forced: &Plan) -> Vec<Kept> {
        let held_back: FxHashMap<_, _> = forced.kept.iter().map(|kept| (&kept.node, &kept.reason)).collect();
        let mut kept = Vec::new();
        for host in self.hosts().filter(|&host| self.infos[host].eligibility.is_some() && !self.is_gone(host)) {
            let node = self.node(host).name.clone();
            let found = held_back.get(&node).copied().or(self.infos[host].keep_reason.as_ref()).cloned();
            let reason = found.or_else(|| self.is_open_to(host, DisruptionReason::Underutilized).err());
            kept.push(Kept { node, reason: reason.unwrap_or(KeepReason::OtherMove) });
        }
        kept
    }

    fn review_at(&self) -> Option<Timestamp> {
        let now = self.state.problem.inputs.now;
        let nodes = self.hosts().filter_map(|host| eligibility::changes_at(self.node(host), self.pool(host), now));
        let soaks = self.drifts.iter().flatten().filter_map(|drift| drift.review_at);
        let others = [self.next_expiry, self.state.problem.snapshot.commitments.next_end()].into_iter().flatten();
        nodes.chain(self.budgets.iter().filter_map(|budget| budget.changes_at)).chain(others).chain(soaks).min()
    }
}
