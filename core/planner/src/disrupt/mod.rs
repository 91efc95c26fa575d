//! Finds the moves that could start now: emptiness first, then expiry, drift and consolidation.
//!
//! Each move is a what-if on one board: its nodes are vacated and their pods are placed as pending pods would be. A
//! move that passes stays on the board, so later ones cannot count on the same room, budget or topology.

pub(crate) mod budget;
mod consolidate;
mod expiry;
pub(crate) mod forced;
mod groups;
mod replace;
mod schedule;
mod standing;
mod what_if;
mod worth;

use std::borrow::Cow;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use joiner_model::{
    Disruption, DisruptionReason, Inputs, Kept, Node, Plan, Pool, Role, Snapshot, Stage, Stay, Timestamp,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::claim::Names;
use crate::guards::Guards;
use crate::ids::{CounterId, HostId, PodId};
use crate::place::board::Board;
use crate::problem::Problem;
use crate::provision::{self, Successors};
use crate::static_pools::Filled;
use budget::PoolBudget;
use standing::Standing;

/// A node of the snapshot, as the search sees it.
struct Subject {
    standing: Option<Standing>,
    /// A position among the market's sellers.
    pool: Option<usize>,
    /// The pods that need a place if it goes.
    movable: Vec<PodId>,
    /// The share of its price that its pods would cost on perfectly packed nodes.
    efficiency: f64,
    /// Why it stays. The first reason found is the one that counts.
    verdict: Option<Stay>,
}

struct Search<'p, 's> {
    board: Board<'p, 's>,
    subjects: Vec<Subject>,
    /// By seller.
    budgets: Vec<PoolBudget<'s>>,
    /// By seller: the price and the disruption cost of all its nodes.
    pool_totals: Vec<std::cell::OnceCell<(f64, f64)>>,
    /// By seller: the replacements given to a static pool so far.
    static_swaps: Vec<i64>,
    names: Names,
    /// By class: what a pod would cost an hour on a perfectly packed node.
    worth: Vec<Option<f64>>,
    /// Nodes that earlier moves send pods to.
    receiving: FixedBitSet,
    /// Counters that earlier moves change, and those that their pods' rules read.
    shifted: FxHashSet<CounterId>,
    relied_on: FxHashSet<CounterId>,
    moves: Vec<Disruption>,
    /// When the next node is due to be replaced for its age.
    next_expiry: Option<Timestamp>,
}

pub(crate) fn plan(snapshot: &Snapshot, inputs: &Inputs) -> Plan {
    let forced = forced::plan(snapshot, inputs);
    let filled = Filled::new(without(snapshot, &forced), inputs);
    let (mut plan, (moves, kept, review_at)) = search(&filled.snapshot, inputs, |search| {
        search.remove_empty_nodes();
        let groups = search.groups();
        search.replace_nodes(&groups, DisruptionReason::Expired);
        search.replace_nodes(&groups, DisruptionReason::Drifted);
        groups.iter().for_each(|group| search.consolidate(group));
        (std::mem::take(&mut search.moves), search.kept(&forced), search.review_at())
    });
    plan.hourly_cost.after = plan.hourly_cost.after - moves.iter().map(|disruption| disruption.saving).sum();
    plan.review_at = forced.review_at.into_iter().chain(review_at).min();
    plan.disruptions = forced.disruptions.into_iter().chain(moves).collect();
    filled.finish(Plan { kept, ..plan })
}

pub(crate) fn revalidate(snapshot: &Snapshot, inputs: &Inputs, moves: &[Disruption]) -> Vec<Result<Disruption, Stay>> {
    let snapshot = Filled::new(without(snapshot, &forced::plan(snapshot, inputs)), inputs).snapshot;
    search(&snapshot, inputs, |search| moves.iter().map(|earlier| search.plan_again(earlier)).collect()).1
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

/// Provisions, so that pending pods have first call on the room, and then runs `find`.
fn search<T>(snapshot: &Snapshot, inputs: &Inputs, find: impl FnOnce(&mut Search) -> T) -> (Plan, T) {
    let guards = Guards::new(snapshot, inputs.now);
    let by_name: FxHashMap<_, _> = snapshot.pools.iter().map(|pool| (&pool.name, &**pool)).collect();
    let mut nodes: Vec<&Node> = snapshot.nodes.iter().map(|node| &**node).collect();
    nodes.sort_by_key(|node| &node.name);

    let (successors, expiry_starts) = (Successors::new(snapshot), expiry::starts(snapshot, inputs.now));
    let mut pods = provision::demand(snapshot, &guards, &successors, inputs.now);
    let demand = pods.len();
    let mut subjects = Vec::with_capacity(nodes.len());
    for node in nodes {
        let pool = node.pool().and_then(|pool| by_name.get(pool).copied());
        let is_expiring = expiry_starts.get(&node.name).is_some_and(|start| *start <= inputs.now);
        let standing = Standing::of(node, pool, snapshot, &guards, is_expiring, inputs.now);
        let first = pods.len();
        if standing.as_ref().is_some_and(Standing::may_move) {
            let placeholders = node.expected.iter().filter(|pod| pod.role == Role::Placeholder);
            let movable = node.pods.iter().filter(|pod| pod.is_reschedulable() && !guards.is_stuck(pod));
            pods.extend(movable.map(|pod| successors.of(pod)).chain(placeholders));
            provision::sort_by_name(&mut pods[first..]);
        }
        let movable = (first..pods.len()).map(PodId::at).collect();
        subjects.push(Subject { standing, pool: None, movable, efficiency: 1.0, verdict: None });
    }

    let problem = Problem::new(snapshot, inputs, pods);
    let sellers: FxHashMap<_, _> = problem.market.sellers.iter().map(|seller| &seller.pool.name).zip(0..).collect();
    for (subject, host) in subjects.iter_mut().zip(&problem.hosts) {
        subject.pool = host.node.pool().and_then(|pool| sellers.get(pool).copied());
    }
    let mut search = Search {
        board: Board::new(&problem),
        subjects,
        budgets: problem.market.sellers.iter().map(|it| PoolBudget::new(snapshot, it.pool, inputs.now)).collect(),
        pool_totals: vec![Default::default(); sellers.len()],
        static_swaps: vec![0; sellers.len()],
        names: Names::default(),
        worth: Vec::new(),
        receiving: FixedBitSet::with_capacity(problem.hosts.len()),
        shifted: FxHashSet::default(),
        relied_on: FxHashSet::default(),
        moves: Vec::new(),
        next_expiry: expiry_starts.into_values().filter(|start| inputs.now < *start).min(),
    };
    let plan = search.board.provision(demand, &mut search.names);
    search.note_arrivals(&plan);
    search.rate_nodes();
    (plan, find(&mut search))
}

impl<'s> Search<'_, 's> {
    fn node(&self, host: HostId) -> &'s Node {
        self.board.problem.hosts[host].node
    }

    fn pool(&self, host: HostId) -> Option<&'s Pool> {
        Some(self.board.problem.market.sellers[self.subjects[host].pool?].pool)
    }

    fn hosts(&self) -> impl Iterator<Item = HostId> + use<> {
        (0..self.subjects.len()).map(HostId::at)
    }

    fn is_gone(&self, host: HostId) -> bool {
        self.board.vacated.contains(host.index())
    }

    /// A node that has just been given a pod is nominated, or booked. A buffer's placeholders only have to move with it.
    fn note_arrivals(&mut self, plan: &Plan) {
        let gangs: FxHashSet<_> = plan.gangs.iter().map(|outcome| &outcome.gang.object).collect();
        for &(host, seat) in &self.board.seated {
            let (subject, pod) = (&mut self.subjects[host], self.board.problem.pods[seat.pod]);
            let stay = match pod.owner.as_deref().filter(|owner| gangs.contains(owner)) {
                _ if pod.role != Role::Placeholder => Stay::Nominated,
                Some(gang) => Stay::Booked { gang: gang.clone() },
                None => {
                    subject.movable.push(seat.pod);
                    continue;
                }
            };
            if let Some(standing) = &mut subject.standing {
                standing.consolidation = standing.consolidation.clone().and(Err(stay.clone()));
                standing.expiry = standing.expiry.take().map(|expiry| expiry.and(Err(stay.clone())));
                standing.drift = standing.drift.take().map(|drift| drift.and(Err(stay)));
            }
        }
    }

    /// Whether nothing known so far keeps the node from a move for this reason.
    fn is_open_to(&self, host: HostId, reason: DisruptionReason) -> Result<(), Stay> {
        let subject = &self.subjects[host];
        let standing = subject.standing.as_ref().filter(|_| !self.is_gone(host)).ok_or(Stay::Gone)?;
        match reason {
            DisruptionReason::Drifted => standing.drift.clone().unwrap_or(Err(Stay::Changed))?,
            DisruptionReason::Expired => standing.expiry.clone().unwrap_or(Err(Stay::Changed))?,
            _ => standing.consolidation.clone()?,
        }
        match reason {
            _ if self.receiving.contains(host.index()) => Err(Stay::Receiving),
            DisruptionReason::Empty if !standing.is_empty => Err(Stay::Changed),
            DisruptionReason::Empty if !subject.movable.is_empty() => Err(Stay::Buffer),
            DisruptionReason::Underutilized if standing.is_empty && subject.movable.is_empty() => Err(Stay::Changed),
            DisruptionReason::Underutilized if standing.is_empty => Err(Stay::Buffer),
            _ => Ok(()),
        }
    }

    /// Splits `hosts` into those that the budgets let go together, in order, and the rest with their reasons.
    fn within_budgets(&self, hosts: &[HostId], reason: DisruptionReason) -> (Vec<HostId>, Vec<(HostId, Stay)>) {
        let (mut within, mut over, mut picked) = (Vec::new(), Vec::new(), FxHashMap::default());
        let now = self.board.problem.inputs.now;
        for &host in hosts {
            let is_overdue = reason == DisruptionReason::Expired && self.node(host).is_overdue(now);
            let permitted = match self.subjects[host].pool {
                None if is_overdue => Ok(()),
                None => Err(Stay::NoPool),
                Some(pool) => {
                    let (budget, picked) = (&self.budgets[pool], picked.entry(pool).or_insert(0));
                    // Whatever the budgets say, overdue nodes go one at a time.
                    let is_next = is_overdue && *picked == 0 && !budget.is_removing_any;
                    if is_next { Ok(()) } else { budget.permits(reason, *picked + 1) }.map(|()| *picked += 1)
                }
            };
            match permitted {
                Ok(()) => within.push(host),
                Err(stay) => over.push((host, stay)),
            }
        }
        (within, over)
    }

    fn keep(&mut self, host: HostId, reason: Stay) {
        self.subjects[host].verdict.get_or_insert(reason);
    }

    /// Whether a move may send pods to it.
    fn can_receive(&self, host: HostId, reason: DisruptionReason) -> bool {
        let (node, now) = (self.node(host), self.board.problem.inputs.now);
        let settles_at = node.claim.as_ref().and_then(|claim| standing::settles_at(claim, self.pool(host)?));
        let is_settling = reason == DisruptionReason::Underutilized && settles_at.is_some_and(|at| now < at);
        node.stage == Stage::Initialized && node.ready && !self.is_gone(host) && !is_settling
    }

    fn remove_empty_nodes(&mut self) {
        let empty: Vec<_> =
            self.hosts().filter(|&host| self.is_open_to(host, DisruptionReason::Empty).is_ok()).collect();
        let (within, over) = self.within_budgets(&self.dearest_first(empty), DisruptionReason::Empty);
        over.into_iter().for_each(|(host, stay)| self.keep(host, stay));
        if !within.is_empty() {
            let disruption = self.attempt(&within, &[], DisruptionReason::Empty);
            self.record(&within, disruption);
        }
    }

    fn dearest_first(&self, mut hosts: Vec<HostId>) -> Vec<HostId> {
        hosts.sort_by_key(|&host| std::cmp::Reverse(self.node(host).price));
        hosts
    }

    fn record(&mut self, hosts: &[HostId], outcome: Result<Disruption, Stay>) {
        match outcome {
            Ok(disruption) => self.moves.push(disruption),
            Err(stay) => hosts.iter().for_each(|&host| self.keep(host, stay.clone())),
        }
    }

    fn plan_again(&mut self, earlier: &Disruption) -> Result<Disruption, Stay> {
        let hosts = &self.board.problem.hosts;
        let find =
            |name| hosts.binary_search_by_key(&name, |host| &host.node.name).map(HostId::at).map_err(|_| Stay::Gone);
        let check = |host| self.is_open_to(host, earlier.reason).map(|()| host);
        let open = earlier.nodes.iter().map(|name| find(name).and_then(check));
        let (open, mut refusals): (Vec<_>, Vec<_>) = open.partition(Result::is_ok);
        let (within, over) = self.within_budgets(&open.into_iter().flatten().collect::<Vec<_>>(), earlier.reason);
        refusals.extend(over.into_iter().map(|(_, stay)| Err(stay)));
        // Empty nodes do not depend on each other, so those that still pass go on.
        if earlier.reason != DisruptionReason::Empty || within.is_empty() {
            refusals.into_iter().try_for_each(|refusal| refusal.map(drop))?;
        }
        let receivers = earlier.placements.iter().filter_map(|placement| find(&placement.node).ok());
        let receivers = self.fullest_first(receivers.filter(|&host| self.can_receive(host, earlier.reason)).collect());
        let fresh = match within[..] {
            [host] if matches!(earlier.reason, DisruptionReason::Drifted | DisruptionReason::Expired) => {
                self.replace(host, &receivers, earlier.reason)
            }
            _ => self.attempt(&within, &receivers, earlier.reason),
        };
        Ok(Disruption { next_to_go: earlier.next_to_go.clone(), ..fresh? })
    }

    fn kept(&mut self, forced: &Plan) -> Vec<Kept> {
        let held_back: FxHashMap<_, _> = forced.kept.iter().map(|kept| (&kept.node, &kept.reason)).collect();
        let mut kept = Vec::new();
        for host in self.hosts().filter(|&host| self.subjects[host].standing.is_some() && !self.is_gone(host)) {
            let node = self.node(host).name.clone();
            let found = held_back.get(&node).copied().or(self.subjects[host].verdict.as_ref()).cloned();
            let reason = found.or_else(|| self.is_open_to(host, DisruptionReason::Underutilized).err());
            kept.push(Kept { node, reason: reason.unwrap_or(Stay::OtherMove) });
        }
        kept
    }

    fn review_at(&self) -> Option<Timestamp> {
        let now = self.board.problem.inputs.now;
        let nodes = self.hosts().filter_map(|host| standing::changes_at(self.node(host), self.pool(host), now));
        nodes.chain(self.budgets.iter().filter_map(|budget| budget.changes_at)).chain(self.next_expiry).min()
    }
}
