//! Tries a move, judges it, and keeps or undoes it.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_model::{ConsolidationPolicy, Disruption, DisruptionReason, KeepReason, NewClaim, Node, Price, Text, keys};

use super::Search;
use crate::claim::OptionLimits;
use crate::ids::{CounterId, HostId, PodId};
use crate::place::Scope;
use crate::place::planned_node::PlannedNode;
use crate::place::state::Checkpoint;
use crate::problem::Batch;

/// A single spot node is replaced only by a NodeClaim with this many cheaper types. Otherwise each replacement would be
/// the cheapest spot offering of the moment, which is the likeliest to be interrupted.
const SPOT_TYPES: usize = 15;

/// The least that a move must score in a `Balanced` pool.
const BALANCE: f64 = 0.5;

/// A move that has been applied to the search state, and must be either committed or rolled back.
pub(super) struct Trial {
    pub(super) checkpoint: Checkpoint,
    pub(super) stuck: Vec<Batch>,
    /// What the removed nodes take off the bill and the new ones add, each with the fixed cost of a node.
    pub(super) removed: Price,
    pub(super) added: Price,
    /// What the move must save.
    margin: Price,
    /// What it must save besides, for leaving all the replicas of a workload on one node.
    pub(super) for_replicas: Price,
    /// It is the first step of a larger move, and is judged by what that saves.
    pub(super) final_saving: Option<Price>,
}

impl Trial {
    /// What it saves beyond the margin.
    pub(super) fn gain(&self) -> Price {
        self.removed - self.added - self.margin - self.for_replicas
    }
}

impl Search<'_, '_> {
    /// `effort` is in percent of the usual.
    pub(super) fn try_move(&mut self, hosts: &[HostId], receivers: &[HostId], effort: u32) -> Trial {
        self.try_move_for(None, hosts, receivers, effort)
    }

    /// With a `reason` the move may be committed. If it looks as if it will, replicas are also kept apart and pods that
    /// an eviction harms are gathered, which is slow and hardly changes the price.
    pub(super) fn try_move_for(
        &mut self,
        reason: Option<DisruptionReason>,
        hosts: &[HostId],
        receivers: &[HostId],
        effort: u32,
    ) -> Trial {
        let problem = self.state.problem;
        let checkpoint = self.state.checkpoint();
        let covered = self.state.coverage().covered;
        hosts.iter().for_each(|&host| self.state.vacate(host));
        let uncovered = covered - self.state.settle_commitments();
        let pods = hosts.iter().flat_map(|&host| &self.infos[host].movable).copied();
        let (free, tied): (Vec<PodId>, Vec<PodId>) = pods.partition(|&pod| !problem.pods[pod].fits_nowhere());
        let effort = problem.inputs.effort.0 * effort / 100;
        let scope = Scope { receivers, cells: None, first_planned: checkpoint.planned, is_move: true, effort };
        let removed = hosts.iter().map(|&host| self.price(host)).sum::<Price>() - uncovered;
        self.state.clear_spot_caps();
        let (mut start, mut runs, mut are_together) = (self.state.checkpoint(), 0, false);
        let mut stuck = loop {
            if !tied.is_empty() {
                break problem.batches(tied);
            }
            let stuck = self.state.solve(problem.batches(free.iter().copied()), scope);
            let is_promising = |reason| {
                let saves = || self.added(&checkpoint) < removed;
                (reason != DisruptionReason::Underutilized || saves())
                    && self.within_budgets(hosts, reason).1.is_empty()
            };
            if stuck.is_empty() && reason.is_some_and(is_promising) {
                self.state.gather_harmed_pods(checkpoint.planned);
                self.state.keep_replicas_apart(&checkpoint, scope);
                self.state.keep_a_replica_off_spot(checkpoint.planned);
                are_together = self.state.leaves_replicas_together(hosts, &checkpoint);
            }
            runs += 1;
            if !self.state.tighten_spot_caps(&mut start, runs) {
                break stuck;
            }
            self.state.roll_back(start.clone());
        };
        stuck.extend(problem.batches(self.state.count_daemons(&checkpoint, hosts)));
        self.state.top_up_commitments(checkpoint.planned);
        let for_replicas = if are_together { self.saving_for_one_node(hosts) } else { Price::ZERO };
        let (added, margin) = (self.added(&checkpoint), self.least_saving(hosts, &checkpoint));
        Trial { stuck, removed, added, margin, for_replicas, final_saving: None, checkpoint }
    }

    /// What the nodes planned since the checkpoint add to the bill, each with the fixed cost of a node.
    pub(super) fn added(&self, checkpoint: &Checkpoint) -> Price {
        let (state, problem) = (&self.state, self.state.problem);
        let price =
            |node: &PlannedNode| problem.market.offer(&node.size).offering.price + problem.inputs.node_fixed_cost;
        let covered = state.coverage().covered - state.coverage_of(&[], checkpoint.planned).covered;
        state.planned[checkpoint.planned..].iter().map(price).sum::<Price>() - covered
    }

    /// Commits the move if it passes every test. The budget is tested last, so it is blamed only for worthwhile moves.
    pub(super) fn try_commit(
        &mut self,
        hosts: &[HostId],
        receivers: &[HostId],
        reason: DisruptionReason,
    ) -> Result<Disruption, KeepReason> {
        // Every node gets a what-if of its own, so they share the effort.
        let effort = if hosts.len() == 1 { (200 / self.infos.len() as u32).clamp(2, 100) } else { 100 };
        let trial = self.try_move_for(Some(reason), hosts, receivers, effort);
        self.conclude(hosts, trial, reason)
    }

    pub(super) fn conclude(
        &mut self,
        hosts: &[HostId],
        trial: Trial,
        reason: DisruptionReason,
    ) -> Result<Disruption, KeepReason> {
        match self.judge(hosts, &trial, reason) {
            Ok(replacements) => Ok(Disruption {
                final_saving: trial.final_saving,
                ..self.commit(hosts, &trial.checkpoint, reason, replacements)
            }),
            Err(why) => {
                self.state.roll_back(trial.checkpoint);
                Err(why)
            }
        }
    }

    fn judge(
        &mut self,
        hosts: &[HostId],
        trial: &Trial,
        reason: DisruptionReason,
    ) -> Result<Vec<NewClaim>, KeepReason> {
        let problem = self.state.problem;
        if let Some(&pod) = trial.stuck.first().and_then(|batch| batch.pods.last()) {
            let why = Arc::new(self.state.why_stuck(pod));
            let pod = problem.pods[pod].to_string().into();
            return Err(match reason {
                DisruptionReason::Drifted => KeepReason::DriftBlocked { pod, why },
                DisruptionReason::Expired => KeepReason::ExpiryBlocked { pod, why },
                _ => KeepReason::PodStuck { pod, why },
            });
        }
        let mut limits = OptionLimits::default();
        if reason == DisruptionReason::Underutilized {
            limits = self.limits_for_saving(hosts, trial)?;
            if let Some(pool) = self.state.pool_past_max_spot(hosts, &trial.checkpoint) {
                return Err(KeepReason::MaxSpot { pool: pool.name.clone() });
            } else if let Some(owner) = self.state.loses_last_replica_off_spot(hosts, &trial.checkpoint) {
                return Err(KeepReason::LastOnDemand { owner: owner.clone() });
            }
        }
        self.check_replacements(hosts, &self.state.planned[trial.checkpoint.planned..], reason)?;
        // A move that fills a commitment is not one from spot to spot, even if some of its pods stay on spot.
        let all_spot = hosts.iter().all(|&host| self.is_spot(host))
            && reason == DisruptionReason::Underutilized
            && !self.state.uses_commitment(trial.checkpoint.planned);
        let over_budget = self.within_budgets(hosts, reason).1.pop().map(|(_, why)| why);
        let wait = over_budget
            .or_else(|| self.depends_on_other_moves(hosts, &trial.checkpoint).then_some(KeepReason::OtherMove));
        // Writing NodeClaims is slow, and only for spot nodes can it find a better reason to report.
        if let Some(why) = wait.clone().filter(|_| !all_spot) {
            return Err(why);
        }
        limits.most_types = (all_spot && hosts.len() == 1).then_some(SPOT_TYPES);
        let replacements = self.state.write_claims(trial.checkpoint.planned, limits);
        let may_be_spot =
            |claim: &&NewClaim| claim.requirements.get(keys::CAPACITY_TYPE).is_none_or(|r| r.matches(Some(keys::SPOT)));
        for claim in replacements.iter().filter(may_be_spot).filter(|_| all_spot) {
            let listed = claim.requirements.get(keys::INSTANCE_TYPE).and_then(|types| types.listed());
            let types = listed.map_or(0, |types| types.len());
            if !problem.inputs.spot_to_spot {
                return Err(KeepReason::SpotToSpotOff);
            } else if hosts.len() == 1 && types < SPOT_TYPES {
                return Err(KeepReason::TooFewSpotTypes { found: types as u32, needed: SPOT_TYPES as u32 });
            }
        }
        // Under a price cap the options can be too few for minValues.
        let is_short = |(claim, node): (&NewClaim, &PlannedNode)| !self.state.keeps_minimums(claim, node);
        if replacements.iter().zip(&self.state.planned[trial.checkpoint.planned..]).any(is_short) {
            return Err(KeepReason::TooFewCheaperTypes);
        }
        wait.map_or(Ok(replacements), Err)
    }

    fn limits_for_saving(&self, hosts: &[HostId], trial: &Trial) -> Result<OptionLimits, KeepReason> {
        let new_nodes = self.state.planned.len() - trial.checkpoint.planned;
        let fixed = |nodes: usize| self.state.problem.inputs.node_fixed_cost.scaled(nodes as f64);
        let (current, best, margin) = (trial.removed, trial.added, trial.margin + trial.for_replicas);
        if trial.final_saving.is_some() {
            return Ok(OptionLimits {
                worst_total: Some(best - fixed(new_nodes) + trial.margin),
                pin_spot: true,
                most_types: None,
            });
        } else if let Some(commitment) = self.paid_by(hosts, trial).filter(|_| trial.gain() <= Price::ZERO) {
            return Err(KeepReason::Committed { commitment });
        } else if best >= current {
            return Err(KeepReason::NoCheaperFit { current, best });
        } else if trial.gain() <= Price::ZERO {
            return Err(KeepReason::BelowMargin { current, best, margin: margin.dollars() / current.dollars() });
        }
        let mut in_cooldown =
            hosts.iter().filter_map(|&host| self.infos[host].eligibility.as_ref()?.no_replacement.clone());
        if let Some(why) = in_cooldown.next().filter(|_| new_nodes > 0) {
            return Err(why);
        }
        self.check_balance(hosts, (current - fixed(hosts.len())) - (best - fixed(new_nodes)))?;
        Ok(OptionLimits { worst_total: Some(current - margin - fixed(new_nodes)), pin_spot: true, most_types: None })
    }

    /// A commitment of the nodes, if commitments pay for most of their price.
    fn paid_by(&self, hosts: &[HostId], trial: &Trial) -> Option<Text> {
        let commitments = &self.state.problem.snapshot.commitments;
        let rates = hosts.iter().find_map(|&host| commitments.rates(self.node(host).on_demand.as_ref()?))?;
        let first = &commitments.all()[rates.drawn.iter().position(Option::is_some)?];
        (trial.removed < hosts.iter().map(|&host| self.price(host)).sum::<Price>().scaled(0.5))
            .then(|| first.name.clone())
    }

    /// In a `Balanced` pool, the share of the bill saved must be at least half the share of the pods disturbed.
    fn check_balance(&self, hosts: &[HostId], saving: Price) -> Result<(), KeepReason> {
        let disruption = |node: &Node| {
            1.0 + node.pods.iter().filter(|p| p.is_reschedulable()).map(|p| p.eviction_cost().max(0.0)).sum::<f64>()
        };
        let totals = |nodes: &mut dyn Iterator<Item = &Node>| {
            nodes.fold((0.0, 0.0), |(price, cost), node| {
                (price + node.price.unwrap_or_default().dollars(), cost + disruption(node))
            })
        };
        let mut by_pool = BTreeMap::<usize, Vec<&Node>>::new();
        for (&host, pool) in hosts.iter().filter_map(|host| Some((host, self.infos[*host].pool?))) {
            by_pool.entry(pool).or_default().push(self.node(host));
        }
        let removed: f64 = hosts.iter().map(|&host| self.node(host).price.unwrap_or_default().dollars()).sum();
        for (pool, nodes) in by_pool {
            if self.state.problem.market.pools[pool].pool.disruption.consolidation == ConsolidationPolicy::Balanced {
                let members =
                    || self.hosts().filter(|&host| self.infos[host].pool == Some(pool)).map(|host| self.node(host));
                let (pool_price, pool_cost) = *self.pool_totals[pool].get_or_init(|| totals(&mut members()));
                let (price, cost) = totals(&mut nodes.into_iter());
                let score = (saving.dollars() * price / removed / pool_price) / (cost / pool_cost);
                if score.is_nan() || score < BALANCE {
                    return Err(KeepReason::Unbalanced { score: if score.is_nan() { 0.0 } else { score } });
                }
            }
        }
        Ok(())
    }

    pub(super) fn is_spot(&self, host: HostId) -> bool {
        self.node(host).is_spot()
    }

    /// The counters that the rules of the nodes' pods read.
    fn read_by(&self, hosts: &[HostId]) -> Vec<CounterId> {
        let classes = &self.state.problem.classes;
        let pods = hosts.iter().flat_map(|&host| &self.infos[host].movable);
        let attempts = pods.filter_map(|&pod| classes.all[classes.of(pod)].levels[0].first());
        let rules = attempts.flat_map(|&attempt| classes.attempts[attempt].rules()).filter(|rule| rule.hard);
        rules.flat_map(|rule| rule.except.into_iter().chain([rule.counter])).collect()
    }

    /// Moves run side by side, and any may fail, so none may count on what another does to the topology.
    fn depends_on_other_moves(&self, hosts: &[HostId], checkpoint: &Checkpoint) -> bool {
        self.read_by(hosts).iter().any(|counter| self.shifted.contains(counter))
            || self.state.shifted_since(checkpoint).any(|counter| self.relied_on.contains(&counter))
    }

    pub(super) fn commit(
        &mut self,
        hosts: &[HostId],
        checkpoint: &Checkpoint,
        reason: DisruptionReason,
        mut replacements: Vec<NewClaim>,
    ) -> Disruption {
        self.state.written = self.state.planned.len();
        self.shifted.extend(self.state.shifted_since(checkpoint));
        self.relied_on.extend(self.read_by(hosts));
        self.receiving.extend(self.state.on_hosts[checkpoint.on_hosts..].iter().map(|(host, _)| host.index()));
        // The move may be rolled back, so what it frees under a limit is not there for the next.
        self.state.balances.keep_at_most(&checkpoint.balances);
        hosts.iter().filter_map(|&host| self.infos[host].pool).for_each(|pool| self.budgets[pool].take());
        self.count_canaries(&replacements);
        self.state.name(&mut replacements, &mut self.names);
        let covered_before = std::mem::replace(&mut self.covered, self.state.coverage().covered);
        let removed =
            hosts.iter().filter_map(|&host| self.node(host).price).sum::<Price>() + self.covered - covered_before;
        let mut nodes: Vec<_> = hosts.iter().map(|&host| self.node(host).name.clone()).collect();
        nodes.sort();
        Disruption {
            reason,
            nodes,
            preconditions: Default::default(),
            saving: removed - replacements.iter().map(|claim| claim.expected.price).sum(),
            replacements,
            placements: self.state.placements(checkpoint.on_hosts),
            next_to_go: Vec::new(),
            final_saving: None,
        }
    }

    /// Lists the nodes of `targeted` that are left for later in each move from the `first` on.
    pub(super) fn set_next_to_go(&mut self, first: usize, targeted: &[HostId]) {
        let waiting = targeted.iter().filter(|&&host| !self.is_gone(host) && !self.receiving.contains(host.index()));
        let mut names: Vec<_> = waiting.map(|&host| self.node(host).name.clone()).collect();
        names.sort();
        self.moves[first..].iter_mut().for_each(|disruption| disruption.next_to_go.clone_from(&names));
    }
}
