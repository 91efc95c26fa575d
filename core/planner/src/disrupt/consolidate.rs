//! Consolidation within one group of nodes.
//!
//! First it finds the end state: the set of nodes whose pods, placed again, save the most beyond the margin. It moves
//! as much of that set as the budgets allow, and sends no pod to the rest of the set, so that each pod moves once. Then
//! each remaining node gets a what-if of its own, which finds either a small move or a reason to keep it.

use joiner_model::{DisruptionReason::Underutilized, KeepReason, Price, keys};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Search;
use super::margin::UNSTEERED_LOSS;
use super::what_if::Trial;
use crate::ids::{FxIndexSet, HostId};

/// A move is rolled back whole if one replacement fails, so its size is bounded. The next search starts the next.
pub(super) const MAX_NODES_IN_A_MOVE: usize = 250;

/// A single node's pods are tried on only this many nodes, those with most free CPU, which keeps the search linear.
const MAX_RECEIVERS_OF_ONE: usize = 128;

/// The effort, in percent, with which sets are compared. Only the best set is then packed with full effort.
const ROUGH_EFFORT: u32 = 5;

/// What a full-effort packing may save over a rough one, as a share of the price.
const PACKING_GAIN: f64 = 0.04;

impl Search<'_, '_> {
    pub(super) fn consolidate(&mut self, group: &[HostId]) {
        let candidates: Vec<_> =
            group.iter().rev().copied().filter(|&host| self.is_open_to(host, Underutilized).is_ok()).collect();
        if candidates.is_empty() {
            return;
        }
        // Drifted, expiring and empty nodes are about to go themselves.
        let is_staying = |host: HostId| {
            let eligibility = self.infos[host].eligibility.as_ref();
            !eligibility.is_some_and(|eligibility| {
                eligibility.is_to_be_replaced() || (eligibility.is_empty && eligibility.consolidation.is_ok())
            })
        };
        let mut receivers: Vec<_> =
            group.iter().copied().filter(|&host| self.can_receive(host, Underutilized) && is_staying(host)).collect();

        let first = self.moves.len();
        // A pool whose budget is zero keeps its nodes, so they are part of the end state. If every budget is zero,
        // search anyway, to report which nodes wait for a budget.
        let is_closed = |host: &HostId| {
            self.infos[*host].pool.is_some_and(|pool| self.budgets[pool].allowed(Underutilized) == Some(0))
        };
        let open: Vec<_> = candidates.iter().copied().filter(|host| !is_closed(host)).collect();
        let target = self.end_state(if open.is_empty() { &candidates } else { &open }, &receivers);
        let target = self.most_wasteful_first(target);
        let targeted: FxHashSet<_> = target.iter().copied().collect();
        let lasting: Vec<_> = receivers.iter().copied().filter(|host| !targeted.contains(host)).collect();
        let is_held_back = !self.within_budgets(&target, Underutilized).1.is_empty();
        let is_under_way =
            (is_held_back && self.merge(group, &target, &lasting)) || self.move_part_of(&target, &lasting);
        if is_under_way {
            receivers = lasting;
        }

        let roomiest = self.roomiest(receivers);
        for host in self.most_wasteful_first(candidates) {
            let is_decided = targeted.contains(&host) && self.infos[host].keep_reason.is_some();
            if !is_decided && self.is_open_to(host, Underutilized).is_ok() {
                let outcome = self.try_commit(&[host], &roomiest, Underutilized);
                let outcome = outcome.map_err(|why| match why {
                    KeepReason::NoCheaperFit { .. } | KeepReason::BelowMargin { .. }
                        if is_held_back && targeted.contains(&host) =>
                    {
                        self.budget_of(host).unwrap_or(why)
                    }
                    why => why,
                });
                self.record(&[host], outcome);
            }
        }
        if is_under_way {
            self.set_next_to_go(first, &target);
        }
    }

    /// Each node takes the same share of a budget, whatever its price.
    fn most_wasteful_first(&self, mut hosts: Vec<HostId>) -> Vec<HostId> {
        let waste =
            |host: HostId| self.node(host).price.unwrap_or_default().dollars() * (1.0 - self.infos[host].efficiency);
        hosts.sort_by(|&a, &b| waste(b).total_cmp(&waste(a)));
        hosts
    }

    /// Moves as much of `target` as the budgets allow, if that pays by itself. Returns whether it did.
    fn move_part_of(&mut self, target: &[HostId], receivers: &[HostId]) -> bool {
        let zone = |host: HostId| self.node(host).label(keys::ZONE);
        let zones: FxIndexSet<_> = target.iter().map(|&host| zone(host)).collect();
        // The worst nodes may be in different zones, which zonal pods cannot leave. So also try each zone first.
        let by_zone =
            zones.iter().map(|first| target.iter().copied().partition::<Vec<_>, _>(|&host| zone(host) == *first));
        let orders: Vec<_> =
            [target.to_vec()].into_iter().chain(by_zone.map(|(first, rest)| [first, rest].concat())).collect();
        for order in orders {
            let (mut within, mut over) = self.within_budgets(&order, Underutilized);
            over.extend(
                within.drain(within.len().min(MAX_NODES_IN_A_MOVE)..).map(|host| (host, KeepReason::OtherMove)),
            );
            let outcome = (!within.is_empty()).then(|| self.try_commit(&within, receivers, Underutilized));
            match outcome {
                Some(Err(why)) if why != KeepReason::OtherMove && over.is_empty() => break,
                Some(Err(why)) if why != KeepReason::OtherMove => {}
                outcome => {
                    over.into_iter().for_each(|(host, why)| self.keep(host, why));
                    let is_made = matches!(outcome, Some(Ok(_)));
                    outcome.into_iter().for_each(|outcome| self.record(&within, outcome));
                    return is_made;
                }
            }
        }
        false
    }

    /// The budget that is too small for the move that a node is part of.
    fn budget_of(&self, host: HostId) -> Option<KeepReason> {
        let budget = &self.budgets[self.infos[host].pool?];
        budget.permits(Underutilized, budget.allowed(Underutilized)?.saturating_add(1)).err()
    }

    /// The nodes to replace, least efficient first. `candidates` come in that order too.
    fn end_state(&mut self, candidates: &[HostId], receivers: &[HostId]) -> Vec<HostId> {
        let may_be_replaced = |&host: &HostId| {
            self.infos[host].eligibility.as_ref().is_some_and(|eligibility| eligibility.no_replacement.is_none())
                && (self.state.problem.inputs.spot_to_spot || !self.is_spot(host))
        };
        let mut set: Vec<_> = candidates.iter().copied().filter(may_be_replaced).collect();
        // Many wasteful nodes pack well among themselves. The more efficient ones can wait for a later search.
        let is_large = self.count_wasteful(&set) > MAX_NODES_IN_A_MOVE;
        if is_large {
            set.truncate(self.count_wasteful(&set));
        }
        // Drop the nodes whose pods fit nowhere else: any set that includes one fails.
        let mut best = None;
        while best.is_none() && set.len() > 1 {
            let trial = self.try_move(&set, receivers, ROUGH_EFFORT);
            let stuck: FxHashSet<_> = trial.stuck.iter().flat_map(|batch| &batch.pods).copied().collect();
            best = self.estimate(&set, trial);
            let before = set.len();
            set.retain(|&host| self.infos[host].movable.iter().all(|pod| !stuck.contains(pod)));
            if best.is_none() && set.len() * 8 > before * 7 {
                // Shrink by at least an eighth a round, which bounds the number of rounds.
                set.truncate(set.len().min(before - before / 8));
            }
        }
        let Some(mut best) = best else { return Vec::new() };

        let wasteful = self.count_wasteful(&set);
        let smaller = |&size: &usize| Some(size * 2 / 3);
        for size in std::iter::successors(Some(wasteful), smaller).take_while(|&size| size > 0) {
            let was_worthwhile = best.gain > Price::ZERO;
            if size < set.len() {
                best = self.better(best, &set[..size], receivers);
                // The gain rises with the set's size to one peak and then falls, so smaller sets are no better.
                if was_worthwhile && size < wasteful && best.hosts.len() > size {
                    break;
                }
            }
        }
        if best.gain + best.removed.scaled(PACKING_GAIN) <= Price::ZERO {
            return Vec::new();
        }
        let improved: Vec<_> = best.hosts.iter().copied().filter(|host| !best.unimproved.contains(host)).collect();
        if !is_large && (1..best.hosts.len()).contains(&improved.len()) {
            best = self.better(best, &improved, receivers);
        }
        if best.gain <= Price::ZERO {
            let trial = self.try_move(&best.hosts, receivers, 100);
            let worthwhile = self.estimate(&best.hosts, trial).filter(|it| it.gain > Price::ZERO);
            return worthwhile.map(|it| it.hosts).unwrap_or_default();
        }
        best.hosts
    }

    /// How many of the nodes, from the start, waste more than their margin.
    fn count_wasteful(&self, hosts: &[HostId]) -> usize {
        hosts.iter().take_while(|&&host| self.infos[host].efficiency < 1.0 - self.margin(host)).count()
    }

    fn better(&mut self, best: Estimate, hosts: &[HostId], receivers: &[HostId]) -> Estimate {
        let trial = self.try_move(hosts, receivers, ROUGH_EFFORT);
        self.estimate(hosts, trial).filter(|it| it.expected >= best.expected).unwrap_or(best)
    }

    /// Sums up a trial and rolls it back. `None` if some pod could not be placed.
    fn estimate(&mut self, hosts: &[HostId], trial: Trial) -> Option<Estimate> {
        // Replacing a node with one of the same price that is no fuller gains nothing.
        let mut new_nodes = FxHashMap::<Price, Vec<f64>>::default();
        for node in &self.state.planned[trial.checkpoint.planned..] {
            new_nodes
                .entry(node.size.price)
                .or_default()
                .push(self.ideal_cost(node.placements.iter().map(|placed| placed.pod)));
        }
        let mut is_repeated = |host: HostId| {
            let price = self.node(host).price?;
            let ideal = self.infos[host].efficiency * price.dollars() * (1.0 + self.margin(host));
            let same_price = new_nodes.get_mut(&price)?;
            same_price.iter().position(|&new| new <= ideal).map(|at| same_price.swap_remove(at))
        };
        let unimproved = hosts.iter().rev().copied().filter(|&host| is_repeated(host).is_some()).collect();
        let on_existing = self.state.on_hosts[trial.checkpoint.on_hosts..].iter().map(|(_, placed)| placed.pod);
        let unsteered = Price::from_dollars(self.ideal_cost(on_existing));
        // Without new nodes it matters little where the pods land. With few, a rough packing is as good as any.
        let (gain, launches) = (trial.gain(), self.state.planned.len() - trial.checkpoint.planned);
        let loss = unsteered.scaled(if launches > 0 { UNSTEERED_LOSS } else { 0.0 });
        let better_packing = trial.added.scaled(if launches > 2 { PACKING_GAIN / 2.0 } else { 0.0 });
        let estimate = Estimate {
            hosts: hosts.to_vec(),
            gain,
            expected: gain + better_packing - loss,
            removed: trial.removed,
            unimproved,
        };
        self.state.roll_back(trial.checkpoint);
        trial.stuck.is_empty().then_some(estimate)
    }

    fn roomiest(&self, mut hosts: Vec<HostId>) -> Vec<HostId> {
        hosts.retain(|&host| !self.is_gone(host));
        if hosts.len() > MAX_RECEIVERS_OF_ONE {
            let axes = &self.state.problem.axes.resources;
            let cpu = axes.iter().position(|name| &**name == keys::CPU).unwrap_or(0);
            hosts.sort_by_key(|&host| std::cmp::Reverse(self.state.loads[host].free.get(cpu).copied()));
            hosts.truncate(MAX_RECEIVERS_OF_ONE);
        }
        self.fullest_first(hosts)
    }
}

struct Estimate {
    hosts: Vec<HostId>,
    gain: Price,
    /// The gain to expect after a full-effort packing, less what is lost when pods land off plan.
    expected: Price,
    removed: Price,
    /// Nodes that the move would only replace with their like.
    unimproved: FxHashSet<HostId>,
}
