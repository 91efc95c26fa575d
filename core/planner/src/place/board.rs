//! The state of a search, with a trail so that a what-if is undone and never copied.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::draft::Draft;
use crate::ids::{AttemptId, BerthId, ClassId, CounterId, FxIndexSet, HostId, PodId};
use crate::problem::Problem;
use crate::problem::axes;
use crate::problem::classes::{Attempt, Class};
use crate::problem::hosts::Load;
use crate::problem::quota::Balances;

/// A pod's place in the order of binding, and the terms on which it has it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Seat {
    pub(crate) pod: PodId,
    pub(crate) berth: BerthId,
    pub(crate) turn: u32,
}

/// Splits placements into runs that have the same feasible set, and so the same class.
pub(crate) fn runs(seats: &[Seat]) -> impl Iterator<Item = &[Seat]> {
    seats.chunk_by(|a, b| a.berth == b.berth)
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Berth {
    pub(crate) attempt: AttemptId,
    pub(crate) cells: FixedBitSet,
}

/// One counter's counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Count {
    /// By domain; empty for a counter that is kept per node.
    pub(crate) domains: Vec<u32>,
    pub(crate) total: u32,
    /// A domain in which counted pods ran on a node that is going.
    pub(crate) home: Option<usize>,
}

enum Undo {
    Count { counter: CounterId, domain: Option<usize>, change: i64 },
    Home(CounterId),
    Load(HostId, Load),
    Vacated(HostId),
}

#[derive(Clone)]
pub(crate) struct Checkpoint {
    trail: usize,
    pub(crate) drafts: usize,
    pub(crate) seated: usize,
    pub(crate) balances: Balances,
    closed: FixedBitSet,
}

pub(crate) struct Board<'p, 's> {
    pub(crate) problem: &'p Problem<'s>,
    pub(crate) loads: Vec<Load>,
    pub(crate) vacated: FixedBitSet,
    pub(crate) counts: Vec<Count>,
    pub(crate) balances: Balances,
    /// New nodes.
    pub(crate) drafts: Vec<Draft>,
    /// The drafts before this have their claims, so their cells can no longer be narrowed.
    pub(crate) written: usize,
    /// Pods placed on existing nodes.
    pub(crate) seated: Vec<(HostId, Seat)>,
    /// Cells in which a new node would break the rule of a placed pod: by adding an empty domain under its spread, or a
    /// daemon pod to a domain that it must have to itself.
    pub(crate) closed: FixedBitSet,
    pub(super) turn: u32,
    /// Whether a limit or a reservation has turned a node down.
    pub(super) hit_limit: bool,
    /// What is left of the effort of the batch that is being placed.
    pub(super) steps: i64,
    /// The domains in which that batch has found no place, so that its soft spreads need not wait for them.
    pub(super) out_of_reach: Vec<(CounterId, usize)>,
    /// The classes whose last search ran out of steps.
    pub(crate) cut_short: FxIndexSet<ClassId>,
    berths: FxIndexSet<Berth>,
    trail: Vec<Undo>,
}

impl<'p, 's> Board<'p, 's> {
    pub(crate) fn new(problem: &'p Problem<'s>) -> Self {
        let count = |counter| {
            let domains = problem.counters.view(CounterId::at(counter)).map_or(0, |view| problem.views[view].outside());
            Count { domains: vec![0; domains], ..Count::default() }
        };
        let mut board = Self {
            problem,
            loads: problem.hosts.iter().map(|host| host.load.clone()).collect(),
            vacated: FixedBitSet::with_capacity(problem.hosts.len()),
            counts: (0..problem.counters.len()).map(count).collect(),
            balances: problem.market.quota.opening_balances(),
            drafts: Vec::new(),
            written: 0,
            seated: Vec::new(),
            closed: problem.market.no_cells(),
            turn: 0,
            hit_limit: false,
            steps: 0,
            out_of_reach: Vec::new(),
            cut_short: FxIndexSet::default(),
            berths: FxIndexSet::default(),
            trail: Vec::new(),
        };
        for (index, host) in problem.hosts.iter().enumerate() {
            let id = HostId::at(index);
            host.load.tallies.iter().for_each(|(counter, pods)| board.count_on_host(counter, id, pods.into()));
            if host.node.leaving {
                board.vacate(id);
            }
        }
        board.trail.clear();
        board
    }

    pub(crate) fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            trail: self.trail.len(),
            drafts: self.drafts.len(),
            seated: self.seated.len(),
            balances: self.balances.clone(),
            closed: self.closed.clone(),
        }
    }

    pub(crate) fn roll_back(&mut self, to: Checkpoint) {
        for undo in self.trail.split_off(to.trail).into_iter().rev() {
            match undo {
                Undo::Count { counter, domain, change } => self.counts[counter].shift(domain, -change),
                Undo::Home(counter) => self.counts[counter].home = None,
                Undo::Load(host, load) => self.loads[host] = load,
                Undo::Vacated(host) => self.vacated.remove(host.index()),
            }
        }
        self.drafts.truncate(to.drafts);
        self.seated.truncate(to.seated);
        self.balances = to.balances;
        self.closed = to.closed;
    }

    /// The counters whose counts by domain differ from those at the checkpoint, or whose followers' partners moved.
    pub(crate) fn shifted_since(&self, checkpoint: &Checkpoint) -> impl Iterator<Item = CounterId> {
        let mut net = FxHashMap::<_, i64>::default();
        for undo in &self.trail[checkpoint.trail..] {
            match *undo {
                Undo::Count { counter, domain: None, .. } if self.problem.classes.joiners.contains_key(&counter) => {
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
        for (counter, pods) in self.loads[host].tallies.clone().iter() {
            self.count_on_host(counter, host, -i64::from(pods));
            let view = self.problem.counters.view(counter).map(|view| &self.problem.views[view]);
            let domain =
                view.map(|view| view.of_host(host)).filter(|&domain| domain < self.counts[counter].domains.len());
            if domain.is_some() && self.counts[counter].home.is_none() {
                self.counts[counter].home = domain;
                self.trail.push(Undo::Home(counter));
            }
        }
        let node = self.problem.hosts[host].node;
        if !node.leaving {
            self.balances.refund(&self.problem.market.quota.held_by(node));
        }
    }

    pub(crate) fn berth(&self, berth: BerthId) -> &Berth {
        &self.berths[berth.index()]
    }

    pub(crate) fn attempt_of(&self, berth: BerthId) -> &'p Attempt {
        &self.problem.classes.attempts[self.berth(berth).attempt]
    }

    pub(crate) fn class_of(&self, berth: BerthId) -> &'p Class<'s> {
        &self.problem.classes.all[self.attempt_of(berth).class]
    }

    pub(super) fn intern(&mut self, berth: Berth) -> BerthId {
        BerthId::at(self.berths.insert_full(berth).0)
    }

    /// Takes `count` pods off the batch, and gives them the next turn.
    pub(super) fn take_seats(&mut self, pods: &mut Vec<PodId>, count: u32, berth: Berth) -> Vec<Seat> {
        let (berth, turn) = (self.intern(berth), self.turn);
        self.turn += 1;
        pods.drain(pods.len() - count as usize..).rev().map(|pod| Seat { pod, berth, turn }).collect()
    }

    pub(super) fn seat_on_host(&mut self, host: HostId, attempt: AttemptId, pods: &mut Vec<PodId>, count: u32) {
        let class = &self.problem.classes.all[self.problem.classes.attempts[attempt].class];
        self.trail.push(Undo::Load(host, self.loads[host].clone()));
        let Load { free, tallies } = &mut self.loads[host];
        class.new_volumes(tallies).for_each(|axis| free[axis] -= 1);
        axes::add(free, &class.need, -i64::from(count));
        tallies.add(&class.marks, count);
        class.marks.iter().for_each(|&counter| self.count_on_host(counter, host, count.into()));
        let problem = self.problem;
        self.keep_daemons_out(&problem.classes.attempts[attempt], |view, it| problem.views[view].of_host(host) == it);
        let seats = self.take_seats(pods, count, Berth { attempt, cells: FixedBitSet::new() });
        self.seated.extend(seats.into_iter().map(|seat| (host, seat)));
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
            self.counts[counter].shift(domain, change);
            self.trail.push(Undo::Count { counter, domain, change });
        }
    }
}

impl Count {
    fn shift(&mut self, domain: Option<usize>, change: i64) {
        let shifted = |count: u32| (i64::from(count) + change) as u32;
        self.total = shifted(self.total);
        domain.into_iter().for_each(|domain| self.domains[domain] = shifted(self.domains[domain]));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use joiner_aws_model::{NodeClass, builtin_catalog};
    use joiner_model::{HostPort, Inputs, Node, Pod, PodSelector, Pool, Shape, Snapshot, Spread, keys, labels};

    use super::*;
    use crate::place::Scope;

    #[test]
    fn rolling_back_restores_every_part_of_the_board() {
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
        let mut board = Board::new(&problem);
        let parts = |it: &Board| {
            let existing = (it.loads.clone(), it.vacated.clone(), it.seated.clone());
            (existing, it.counts.clone(), it.balances.clone(), it.drafts.clone())
        };
        let (before, checkpoint) = (parts(&board), board.checkpoint());

        board.vacate(HostId::at(0));
        let scope = Scope { receivers: &[HostId::at(1)], cells: None, first_draft: 0, is_move: true, effort: 100 };
        assert!(board.solve(problem.batches((0..3).map(PodId::at)), scope).is_empty());
        assert_eq!((board.seated.len(), board.drafts.len()), (1, 2));
        board.roll_back(checkpoint);
        assert_eq!(parts(&board), before);
    }
}
