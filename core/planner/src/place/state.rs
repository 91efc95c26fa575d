//! The working state of a search. Changes are logged on a trail, so that a what-if is undone and nothing is copied.

use std::collections::BTreeMap;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use joiner_model::{Pod, Rates, Text};
use rustc_hash::FxHashMap;

use super::planned_node::PlannedNode;
use crate::ids::{AttemptId, ClassId, CounterId, FeasibleId, FxIndexSet, HostId, PodId};
use crate::problem::Problem;
use crate::problem::axes;
use crate::problem::classes::{Attempt, Class};
use crate::problem::hosts::Load;
use crate::problem::quota::Balances;

/// A placed pod, with where else it could go and its turn in the order of binding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct PodPlacement {
    pub(crate) pod: PodId,
    pub(crate) feasible: FeasibleId,
    pub(crate) turn: u32,
}

/// Splits placements into runs that have the same feasible set, and so the same class.
pub(crate) fn runs(placements: &[PodPlacement]) -> impl Iterator<Item = &[PodPlacement]> {
    placements.chunk_by(|a, b| a.feasible == b.feasible)
}

/// The attempt that placed a pod, and the cells in which its planned node may be. No cells on an existing node.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct FeasibleSet {
    pub(crate) attempt: AttemptId,
    pub(crate) cells: FixedBitSet,
}

/// One counter's counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Count {
    /// By domain; empty for a counter that is kept per node.
    pub(crate) domains: Vec<u32>,
    pub(crate) total: u32,
    /// A domain in which counted pods ran on a node that is being removed.
    pub(crate) origin: Option<usize>,
}

enum Undo {
    Count {
        counter: CounterId,
        domain: Option<u32>,
        change: i32,
    },
    Origin(CounterId),
    /// Boxed, since most entries are counts, which are far smaller.
    Load(HostId, Box<Load>),
    Vacated(HostId),
}

#[derive(Clone)]
pub(crate) struct Checkpoint {
    trail: usize,
    pub(crate) planned: usize,
    pub(crate) on_hosts: usize,
    pub(crate) balances: Balances,
    closed: FixedBitSet,
}

pub(crate) struct SearchState<'p, 's> {
    pub(crate) problem: &'p Problem<'s>,
    pub(crate) loads: Vec<Load>,
    pub(crate) vacated: FixedBitSet,
    pub(crate) counts: Vec<Count>,
    pub(crate) balances: Balances,
    /// The nodes that the plan would launch.
    pub(crate) planned: Vec<PlannedNode>,
    /// The planned nodes before this one are written as NodeClaims, so their cells can no longer be narrowed.
    pub(crate) written: usize,
    /// By position, the written nodes whose NodeClaims name one zone.
    pub(crate) named_zones: BTreeMap<usize, &'s Text>,
    /// Of the replacements for static pools, which are not planned nodes.
    pub(crate) static_rates: Vec<Rates>,
    /// Pods placed on existing nodes.
    pub(crate) on_hosts: Vec<(HostId, PodPlacement)>,
    /// Cells in which a new node would break a placed pod's rule: by adding an empty domain to its spread, or by
    /// bringing a daemon pod that it has anti-affinity to.
    pub(crate) closed: FixedBitSet,
    pub(super) turn: u32,
    /// Whether a limit or a reservation has turned a node down.
    pub(super) hit_limit: bool,
    /// The search steps left for the batch that is being placed.
    pub(super) steps: i64,
    /// The domains in which that batch found no node. Its soft spreads ignore them.
    pub(super) unreachable: Vec<(CounterId, usize)>,
    /// The classes whose last search ran out of steps.
    pub(crate) cut_short: FxIndexSet<ClassId>,
    feasible_sets: FxIndexSet<FeasibleSet>,
    trail: Vec<Undo>,
}

impl<'p, 's> SearchState<'p, 's> {
    pub(crate) fn new(problem: &'p Problem<'s>) -> Self {
        let count = |counter| {
            let domains = problem.counters.view(CounterId::at(counter)).map_or(0, |view| problem.views[view].outside());
            Count { domains: vec![0; domains], ..Count::default() }
        };
        let mut state = Self {
            problem,
            loads: problem.hosts.iter().map(|host| host.load.clone()).collect(),
            vacated: FixedBitSet::with_capacity(problem.hosts.len()),
            counts: (0..problem.counters.len()).map(count).collect(),
            balances: problem.market.quota.opening_balances(),
            planned: Vec::new(),
            written: 0,
            named_zones: BTreeMap::new(),
            static_rates: Vec::new(),
            on_hosts: Vec::new(),
            closed: problem.market.no_cells(),
            turn: 0,
            hit_limit: false,
            steps: 0,
            unreachable: Vec::new(),
            cut_short: FxIndexSet::default(),
            feasible_sets: FxIndexSet::default(),
            trail: Vec::new(),
        };
        let leaving = problem.nodes.having(|it| it.is_leaving);
        for (index, host) in problem.hosts.iter().enumerate() {
            let id = HostId::at(index);
            host.load.counts.iter().for_each(|(counter, pods)| state.count_on_host(counter, id, pods.into()));
            if leaving[index] {
                state.vacate(id);
            }
            state.trail.clear();
        }
        state.settle_commitments();
        state
    }

    pub(crate) fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            trail: self.trail.len(),
            planned: self.planned.len(),
            on_hosts: self.on_hosts.len(),
            balances: self.balances.clone(),
            closed: self.closed.clone(),
        }
    }

    pub(crate) fn roll_back(&mut self, to: Checkpoint) {
        for undo in self.trail.drain(to.trail..).rev() {
            match undo {
                Undo::Count { counter, domain, change } => self.counts[counter].shift(domain, -change),
                Undo::Origin(counter) => self.counts[counter].origin = None,
                Undo::Load(host, load) => self.loads[host] = *load,
                Undo::Vacated(host) => self.vacated.remove(host.index()),
            }
        }
        self.planned.truncate(to.planned);
        self.on_hosts.truncate(to.on_hosts);
        self.balances = to.balances;
        self.closed = to.closed;
    }

    /// The counters whose counts by domain differ from those at the checkpoint, or whose followers' partners moved.
    pub(crate) fn shifted_since(&self, checkpoint: &Checkpoint) -> impl Iterator<Item = CounterId> {
        let mut net = FxHashMap::<_, i32>::default();
        for undo in &self.trail[checkpoint.trail..] {
            match *undo {
                Undo::Count { counter, domain: None, .. } if self.problem.classes.followers.contains_key(&counter) => {
                    net.insert((counter, None), 1);
                }
                Undo::Count { counter, domain: Some(domain), change } => {
                    *net.entry((counter, Some(domain))).or_default() += change
                }
                _ => {}
            }
        }
        net.into_iter().filter(|(_, change)| *change != 0).map(|((counter, _), _)| counter)
    }

    /// Takes a node and its pods out of the cluster.
    pub(crate) fn vacate(&mut self, host: HostId) {
        self.vacated.insert(host.index());
        self.trail.push(Undo::Vacated(host));
        for (counter, pods) in self.loads[host].counts.clone().iter() {
            self.count_on_host(counter, host, -i64::from(pods));
            let view = self.problem.counters.view(counter).map(|view| &self.problem.views[view]);
            let domain =
                view.map(|view| view.of_host(host)).filter(|&domain| domain < self.counts[counter].domains.len());
            if domain.is_some() && self.counts[counter].origin.is_none() {
                self.counts[counter].origin = domain;
                self.trail.push(Undo::Origin(counter));
            }
        }
        let (problem, node) = (self.problem, self.problem.hosts[host].node);
        // A pod that is replaced first still runs when its successor binds.
        let lingers = |pod: &&Arc<Pod>| problem.snapshot.is_replaced_first(pod) || (pod.detached && !pod.terminating);
        for pod in node.pods.iter().take_while(|_| problem.counters.len() > 0).filter(lingers) {
            let counters = problem.counters.of_pod(&pod.namespace, &pod.labels, &pod.shape, false);
            let by_domain = counters.into_iter().filter(|&counter| problem.counters.view(counter).is_some());
            by_domain.for_each(|counter| self.count_on_host(counter, host, 1));
        }
        if !node.leaving {
            self.balances.refund(&self.problem.market.quota.held_by(node));
        }
    }

    pub(crate) fn feasible(&self, feasible: FeasibleId) -> &FeasibleSet {
        &self.feasible_sets[feasible.index()]
    }

    pub(crate) fn attempt_of(&self, feasible: FeasibleId) -> &'p Attempt {
        &self.problem.classes.attempts[self.feasible(feasible).attempt]
    }

    pub(crate) fn class_of(&self, feasible: FeasibleId) -> &'p Class<'s> {
        &self.problem.classes.all[self.attempt_of(feasible).class]
    }

    pub(super) fn intern(&mut self, feasible: FeasibleSet) -> FeasibleId {
        FeasibleId::at(self.feasible_sets.insert_full(feasible).0)
    }

    /// Takes `count` pods off the batch, and gives them the next turn.
    pub(super) fn take_pods(&mut self, pods: &mut Vec<PodId>, count: u32, feasible: FeasibleSet) -> Vec<PodPlacement> {
        let (feasible, turn) = (self.intern(feasible), self.turn);
        self.turn += 1;
        pods.drain(pods.len() - count as usize..).rev().map(|pod| PodPlacement { pod, feasible, turn }).collect()
    }

    pub(super) fn place_on_host(&mut self, host: HostId, attempt: AttemptId, pods: &mut Vec<PodId>, count: u32) {
        let class = &self.problem.classes.all[self.problem.classes.attempts[attempt].class];
        self.trail.push(Undo::Load(host, self.loads[host].clone().into()));
        let Load { free, counts } = &mut self.loads[host];
        class.new_volumes(counts).for_each(|axis| free[axis] -= 1);
        axes::add(free, &class.need, -i64::from(count));
        counts.add(&class.adds_to, count);
        class.adds_to.iter().for_each(|&counter| self.count_on_host(counter, host, count.into()));
        let problem = self.problem;
        self.keep_daemons_out(&problem.classes.attempts[attempt], |view, it| problem.views[view].of_host(host) == it);
        let placements = self.take_pods(pods, count, FeasibleSet { attempt, cells: FixedBitSet::new() });
        self.on_hosts.extend(placements.into_iter().map(|placed| (host, placed)));
    }

    /// Adds to a host's free room, or with a negative count takes from it.
    pub(super) fn free_room(&mut self, host: HostId, need: &[i64], count: i64) {
        self.trail.push(Undo::Load(host, self.loads[host].clone().into()));
        axes::add(&mut self.loads[host].free, need, count);
    }

    fn count_on_host(&mut self, counter: CounterId, host: HostId, change: i64) {
        let domain = self.problem.counters.view(counter).map(|view| self.problem.views[view].of_host(host));
        self.count(counter, domain, change);
    }

    pub(super) fn count_in_cell(&mut self, counter: CounterId, cell: usize, change: i64) {
        let domain = self.problem.counters.view(counter).map(|view| self.problem.views[view].of_cell(cell));
        self.count(counter, domain, change);
    }

    /// Counts once in each domain that any of the cells is in.
    pub(super) fn count_in_all(&mut self, counter: CounterId, cells: &FixedBitSet, change: i64) {
        let view = self.problem.counters.view(counter).map(|view| &self.problem.views[view]);
        let domains: FxIndexSet<_> = cells.ones().map(|cell| view.map(|view| view.of_cell(cell))).collect();
        domains.into_iter().for_each(|domain| self.count(counter, domain, change));
    }

    fn count(&mut self, counter: CounterId, domain: Option<usize>, change: i64) {
        if domain.is_none_or(|domain| domain < self.counts[counter].domains.len()) {
            // A large search logs a million of these.
            let (domain, change) = (domain.map(|it| it as u32), change as i32);
            self.counts[counter].shift(domain, change);
            self.trail.push(Undo::Count { counter, domain, change });
        }
    }
}

impl Count {
    fn shift(&mut self, domain: Option<u32>, change: i32) {
        let shifted = |count: u32| count.wrapping_add_signed(change);
        self.total = shifted(self.total);
        domain.into_iter().for_each(|domain| self.domains[domain as usize] = shifted(self.domains[domain as usize]));
    }
}

#[cfg(test)]
mod tests {
    use joiner_aws_model::{NodeClass, builtin_catalog};
    use joiner_model::{HostPort, Inputs, Node, PodSelector, Pool, Shape, Snapshot, Spread, keys, labels};

    use super::*;
    use crate::place::Scope;

    #[test]
    fn rolling_back_restores_every_part_of_the_state() {
        let pods = PodSelector::in_namespace("", Default::default());
        let spread = Spread {
            key: keys::ZONE.into(),
            pods,
            max_skew: 1,
            min_domains: 1,
            hard: true,
            honor_node_affinity: true,
            honor_taints: false,
        };
        let shape = Arc::new(Shape {
            requests: [(keys::CPU, 500), (keys::PODS, 1)].into_iter().collect(),
            spreads: [spread].into(),
            host_ports: [HostPort { port: 80, protocol: "TCP".into(), ip: None }].into(),
            ..Shape::default()
        });
        let pod =
            |name: &str| Arc::new(Pod { name: name.into(), uid: name.into(), shape: shape.clone(), ..Pod::default() });
        let node = |name: &str, pods: Vec<_>| {
            let allocatable = [(keys::CPU, 4000), (keys::PODS, 10)].into_iter().collect();
            let labels = labels([(keys::ZONE, "us-east-1b")]);
            Arc::new(Node { name: name.into(), labels, allocatable, pods: pods.into(), ..Node::default() })
        };
        let (catalog, limits) = (Arc::new(builtin_catalog(&NodeClass::default())), [(keys::CPU.into(), 64_000)].into());
        let snapshot = Snapshot {
            pools: vec![Arc::new(Pool { name: "pool".into(), catalog, limits, ..Pool::default() })],
            nodes: vec![node("going", vec![pod("a")]), node("spare", vec![])],
            pending: vec![pod("b"), pod("c")],
            ..Snapshot::default()
        };
        let inputs = Inputs::default();
        let problem =
            Problem::new(&snapshot, &inputs, snapshot.nodes[0].pods.iter().chain(&snapshot.pending).collect());
        let mut state = SearchState::new(&problem);
        let parts = |it: &SearchState| {
            let existing = (it.loads.clone(), it.vacated.clone(), it.on_hosts.clone());
            (existing, it.counts.clone(), it.balances.clone(), it.planned.clone())
        };
        let (before, checkpoint) = (parts(&state), state.checkpoint());

        state.vacate(HostId::at(0));
        let scope = Scope { receivers: &[HostId::at(1)], cells: None, first_planned: 0, is_move: true, effort: 100 };
        assert!(state.solve(problem.batches((0..3).map(PodId::at)), scope).is_empty());
        assert_eq!((state.on_hosts.len(), state.planned.len()), (1, 2));
        state.roll_back(checkpoint);
        assert_eq!(parts(&state), before);
    }
}
