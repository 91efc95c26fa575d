//! Consolidation within one group of nodes.
//!
//! First it finds the end state: the set of nodes whose pods, planned afresh, save the most beyond the margin. It
//! moves as much of that set as the budgets allow, and sends no pod to the rest of it, so that each pod moves once.
//! Then each remaining node gets a what-if of its own, which either finds a small move or says why the node stays.

use joiner_model::{DisruptionReason::Underutilized, Price, Stay, keys};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Search;
use super::what_if::{Trial, UNSTEERED_LOSS};
use crate::ids::{FxIndexSet, HostId};

/// A move is rolled back whole if one replacement fails, so its size is bounded. The next search starts the next.
const MOST_NODES_IN_A_MOVE: usize = 250;

/// One node's pods are offered to this many nodes, those with the most to spare, which keeps the search linear.
const MOST_RECEIVERS_OF_ONE: usize = 128;

/// The effort, in percent, with which sets are compared. Only the best is then packed with care.
const ROUGH: u32 = 5;

/// What careful packing may still gain over a rough one, as a share of the price.
const POLISH: f64 = 0.04;

impl Search<'_, '_> {
    pub(super) fn consolidate(&mut self, group: &[HostId]) {
        let candidates: Vec<_> =
            group.iter().rev().copied().filter(|&host| self.is_open_to(host, Underutilized).is_ok()).collect();
        if candidates.is_empty() {
            return;
        }
        // Drifted, expiring and empty nodes are about to go themselves.
        let is_staying = |host: HostId| {
            let standing = self.subjects[host].standing.as_ref();
            !standing.is_some_and(|standing| {
                standing.is_to_be_replaced() || (standing.is_empty && standing.consolidation.is_ok())
            })
        };
        let mut receivers: Vec<_> =
            group.iter().copied().filter(|&host| self.can_receive(host, Underutilized) && is_staying(host)).collect();

        let first = self.moves.len();
        // A pool whose budget is closed keeps its nodes, so they are part of the end state. If all are closed, the
        // search still shows which nodes wait for a budget.
        let is_closed = |host: &HostId| {
            self.subjects[*host].pool.is_some_and(|pool| self.budgets[pool].allowed(Underutilized) == Some(0))
        };
        let open: Vec<_> = candidates.iter().copied().filter(|host| !is_closed(host)).collect();
        let target = self.end_state(if open.is_empty() { &candidates } else { &open }, &receivers);
        let doomed: FxHashSet<_> = target.iter().copied().collect();
        let lasting: Vec<_> = receivers.iter().copied().filter(|host| !doomed.contains(host)).collect();
        let is_held_back = !self.within_budgets(&target, Underutilized).1.is_empty();
        let is_under_way = self.move_part_of(&target, &lasting);
        if is_under_way {
            receivers = lasting;
        }

        let roomiest = self.roomiest(receivers);
        for host in candidates {
            let is_decided = doomed.contains(&host) && self.subjects[host].verdict.is_some();
            if !is_decided && self.is_open_to(host, Underutilized).is_ok() {
                let outcome = self.attempt(&[host], &roomiest, Underutilized);
                let outcome = outcome.map_err(|stay| match stay {
                    Stay::NoCheaperFit { .. } | Stay::BelowMargin { .. } if is_held_back && doomed.contains(&host) => {
                        self.budget_of(host).unwrap_or(stay)
                    }
                    stay => stay,
                });
                self.record(&[host], outcome);
            }
        }
        if is_under_way {
            self.warn_off(first, &target);
        }
    }

    /// Moves as much of `target` as the budgets allow, if that pays by itself. Returns whether it did.
    fn move_part_of(&mut self, target: &[HostId], receivers: &[HostId]) -> bool {
        let zone = |host: HostId| self.node(host).label(keys::ZONE);
        let zones: FxIndexSet<_> = target.iter().map(|&host| zone(host)).collect();
        // The worst nodes may be in different zones, where pods that are tied to them cannot be merged.
        let by_zone =
            zones.iter().map(|first| target.iter().copied().partition::<Vec<_>, _>(|&host| zone(host) == *first));
        let orders: Vec<_> =
            [target.to_vec()].into_iter().chain(by_zone.map(|(first, rest)| [first, rest].concat())).collect();
        for order in orders {
            let (mut within, mut over) = self.within_budgets(&order, Underutilized);
            over.extend(within.drain(within.len().min(MOST_NODES_IN_A_MOVE)..).map(|host| (host, Stay::OtherMove)));
            let outcome = (!within.is_empty()).then(|| self.attempt(&within, receivers, Underutilized));
            match outcome {
                Some(Err(stay)) if stay != Stay::OtherMove && over.is_empty() => break,
                Some(Err(stay)) if stay != Stay::OtherMove => {}
                outcome => {
                    over.into_iter().for_each(|(host, stay)| self.keep(host, stay));
                    let is_made = matches!(outcome, Some(Ok(_)));
                    outcome.into_iter().for_each(|outcome| self.record(&within, outcome));
                    return is_made;
                }
            }
        }
        false
    }

    /// The budget that is too small for the move that a node is part of.
    fn budget_of(&self, host: HostId) -> Option<Stay> {
        let budget = &self.budgets[self.subjects[host].pool?];
        budget.permits(Underutilized, budget.allowed(Underutilized)?.saturating_add(1)).err()
    }

    /// The nodes to replace, least efficient first. `candidates` come in that order too.
    fn end_state(&mut self, candidates: &[HostId], receivers: &[HostId]) -> Vec<HostId> {
        let may_be_replaced = |&host: &HostId| {
            self.subjects[host].standing.as_ref().is_some_and(|standing| standing.no_replacement.is_none())
                && (self.board.problem.inputs.spot_to_spot || !self.is_spot(host))
        };
        let mut pool: Vec<_> = candidates.iter().copied().filter(may_be_replaced).collect();
        // Many poor nodes pack well among themselves, and the fine points at the far end are for later searches.
        let is_vast = self.count_poor(&pool) > MOST_NODES_IN_A_MOVE;
        if is_vast {
            pool.truncate(self.count_poor(&pool));
        }
        // Nodes whose pods have nowhere to go would sink every set that they are in.
        let mut best = None;
        while best.is_none() && pool.len() > 1 {
            let trial = self.try_move(&pool, receivers, ROUGH);
            let stuck: FxHashSet<_> = trial.stuck.iter().flat_map(|batch| &batch.pods).copied().collect();
            best = self.appraise(&pool, trial);
            let before = pool.len();
            pool.retain(|&host| self.subjects[host].movable.iter().all(|pod| !stuck.contains(pod)));
            if best.is_none() && pool.len() * 8 > before * 7 {
                // Shedding a few nodes a round would take a round for each; a smaller set bounds the work.
                pool.truncate(pool.len().min(before - before / 8));
            }
        }
        let Some(mut best) = best else { return Vec::new() };

        let poor = self.count_poor(&pool);
        let smaller = |&size: &usize| Some(size * 2 / 3);
        for size in std::iter::successors(Some(poor), smaller).take_while(|&size| size > 0) {
            let was_worthwhile = best.gain > Price::ZERO;
            if size < pool.len() {
                best = self.better(best, &pool[..size], receivers);
                // The gain rises with the set to one peak and then falls, so this is past it.
                if was_worthwhile && size < poor && best.hosts.len() > size {
                    break;
                }
            }
        }
        if best.gain + best.removed.scaled(POLISH) <= Price::ZERO {
            return Vec::new();
        }
        let without_twins: Vec<_> = best.hosts.iter().copied().filter(|host| !best.twins.contains(host)).collect();
        if !is_vast && (1..best.hosts.len()).contains(&without_twins.len()) {
            best = self.better(best, &without_twins, receivers);
        }
        if best.gain <= Price::ZERO {
            let trial = self.try_move(&best.hosts, receivers, 100);
            let worthwhile = self.appraise(&best.hosts, trial).filter(|set| set.gain > Price::ZERO);
            return worthwhile.map(|set| set.hosts).unwrap_or_default();
        }
        best.hosts
    }

    /// How many of the nodes, from the start, waste more than their margin.
    fn count_poor(&self, hosts: &[HostId]) -> usize {
        hosts.iter().take_while(|&&host| self.subjects[host].efficiency < 1.0 - self.margin(host)).count()
    }

    fn better(&mut self, best: Appraisal, hosts: &[HostId], receivers: &[HostId]) -> Appraisal {
        let trial = self.try_move(hosts, receivers, ROUGH);
        self.appraise(hosts, trial).filter(|set| set.promise >= best.promise).unwrap_or(best)
    }

    /// Sums up a trial and rolls it back. `None` if some pod had no place.
    fn appraise(&mut self, hosts: &[HostId], trial: Trial) -> Option<Appraisal> {
        // A new node of the same price that is no fuller than an old one only repeats it.
        let mut new_nodes = FxHashMap::<Price, Vec<f64>>::default();
        for draft in &self.board.drafts[trial.checkpoint.drafts..] {
            new_nodes.entry(draft.size.price).or_default().push(self.worth_of(draft.seats.iter().map(|seat| seat.pod)));
        }
        let mut is_repeated = |host: HostId| {
            let price = self.node(host).price?;
            let worth = self.subjects[host].efficiency * price.dollars() * (1.0 + self.margin(host));
            let same_price = new_nodes.get_mut(&price)?;
            same_price.iter().position(|&new| new <= worth).map(|at| same_price.swap_remove(at))
        };
        let twins = hosts.iter().rev().copied().filter(|&host| is_repeated(host).is_some()).collect();
        let on_existing = self.board.seated[trial.checkpoint.seated..].iter().map(|(_, seat)| seat.pod);
        let unsteered = Price::from_dollars(self.worth_of(on_existing));
        // With no new node, it matters little where the pods land; with few, a rough packing is as good as any.
        let (gain, launches) = (trial.gain(), self.board.drafts.len() - trial.checkpoint.drafts);
        let loss = unsteered.scaled(if launches > 0 { UNSTEERED_LOSS } else { 0.0 });
        let polish = trial.added.scaled(if launches > 2 { POLISH / 2.0 } else { 0.0 });
        let appraisal =
            Appraisal { hosts: hosts.to_vec(), gain, promise: gain + polish - loss, removed: trial.removed, twins };
        self.board.roll_back(trial.checkpoint);
        trial.stuck.is_empty().then_some(appraisal)
    }

    fn roomiest(&self, mut hosts: Vec<HostId>) -> Vec<HostId> {
        hosts.retain(|&host| !self.is_gone(host));
        if hosts.len() > MOST_RECEIVERS_OF_ONE {
            let axes = &self.board.problem.axes.resources;
            let cpu = axes.iter().position(|name| &**name == keys::CPU).unwrap_or(0);
            hosts.sort_by_key(|&host| std::cmp::Reverse(self.board.loads[host].free.get(cpu).copied()));
            hosts.truncate(MOST_RECEIVERS_OF_ONE);
        }
        self.fullest_first(hosts)
    }
}

struct Appraisal {
    hosts: Vec<HostId>,
    gain: Price,
    /// The gain to expect once the set is packed with care and the move is made.
    promise: Price,
    removed: Price,
    /// Nodes that the move would only replace with their like.
    twins: FxHashSet<HostId>,
}
