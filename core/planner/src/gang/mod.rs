//! Places each gang's minimum, all or nothing, ahead of the other pods of its priority.
//!
//! `members` finds the gangs that wait, `domain` lists the topology domains that one could go to, and `transaction`
//! places it or rolls back. Each member's feasible set lies within its gang's domain, so the final repacking may mix
//! gangs with other pods and cannot take a member out of its domain. `required` lists the members that moves must keep.

mod domain;
mod members;
pub(crate) mod required;
mod transaction;

use std::collections::BTreeSet;
use std::sync::Arc;

use joiner_model::{GangOutcome, GangPlacement, NewClaim, Role, Text, Unplaced, Unschedulable};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ids::PodId;
use crate::place::Scope;
use crate::place::state::SearchState;
use crate::problem::Batch;
use domain::Boundary;
use members::PendingGang;
use transaction::{Admitted, Outcome};

/// How often a round may repack all its planned nodes for a gang that still does not fit. Otherwise it would do so for
/// every gang queued behind a limit. The next round finds the room left on those nodes without repacking.
const MAX_FAILED_REPACKS: u32 = 4;

/// One round's gangs, and what has become of them so far.
pub(crate) struct GangRound<'s> {
    gangs: Vec<PendingGang<'s>>,
    /// By gang: the members that were placed, or why none was.
    results: Vec<Outcome>,
    /// Unplaced pods that may go to any domain.
    unconfined: Vec<PodId>,
    /// Members beyond a minimum that must stay in a domain.
    confined: Vec<(Boundary, Vec<PodId>)>,
    /// What is left of [`MAX_FAILED_REPACKS`].
    repacks: u32,
}

impl<'s> GangRound<'s> {
    /// The first `count` pods of the problem are to be placed. Those in `wanted` have no obstacle.
    pub(crate) fn new(state: &SearchState<'_, 's>, count: usize, mut wanted: Vec<PodId>) -> Self {
        let gangs = members::pending_gangs(state.problem, count);
        if !gangs.is_empty() {
            let members: FxHashSet<PodId> = gangs.iter().flat_map(|pending| pending.members.all_waiting()).collect();
            wanted.retain(|pod| !members.contains(pod));
        }
        Self { gangs, results: Vec::new(), unconfined: wanted, confined: Vec::new(), repacks: MAX_FAILED_REPACKS }
    }

    /// Places all that it can, and reports the real pods that are left.
    pub(crate) fn place(&mut self, state: &mut SearchState<'_, 's>, scope: Scope) -> Vec<Unplaced> {
        let problem = state.problem;
        let brief = Scope { effort: scope.effort / 8, ..scope };
        let mut band = None;
        for at in 0..self.gangs.len() {
            let PendingGang { priority, is_booked, .. } = self.gangs[at];
            if !is_booked && band.replace(priority) != Some(priority) {
                self.place_confined(state, brief);
                let urgent = self.unconfined.extract_if(.., |&mut pod| problem.pods[pod].shape.priority > priority);
                let urgent = problem.batches(urgent);
                if !urgent.is_empty() {
                    self.unconfined.extend(pods_of(state.solve(urgent, brief)));
                }
            }
            let result = self.admit(state, at, scope);
            self.results.push(result);
        }
        self.place_confined(state, brief);
        let mut stuck = state.solve(problem.batches(std::mem::take(&mut self.unconfined)), scope);

        // Retry gangs with pod affinity: the pods that they must be near may only now have been placed.
        let mut any_admitted = false;
        for at in 0..self.gangs.len() {
            let follows = |pod: PodId| !problem.pods[pod].shape.affinity.is_empty();
            if self.results[at].is_err() && self.gangs[at].members.all_waiting().into_iter().any(follows) {
                self.results[at] = self.admit(state, at, scope);
                any_admitted |= self.results[at].is_ok();
            }
        }
        if any_admitted {
            self.unconfined.extend(pods_of(stuck));
            stuck = state.solve(problem.batches(std::mem::take(&mut self.unconfined)), brief);
        }
        let mut stuck = vec![(stuck, None)];
        for (boundary, pods) in &self.confined {
            stuck.push((state.solve(problem.batches(pods.iter().copied()), boundary.scope(0, 0)), Some(boundary)));
        }
        for (batches, boundary) in &mut stuck {
            state.relax_hostname_spreads(batches, boundary.map_or(scope, |boundary| boundary.scope(0, 0)));
        }

        let mut unplaced = Vec::new();
        for (batch, boundary) in
            stuck.iter().flat_map(|(batches, boundary)| batches.iter().zip(std::iter::repeat(boundary)))
        {
            let reason = Arc::new(state.diagnose_within(batch.class, boundary.map(Boundary::bounds)));
            let report = |&pod: &PodId| {
                let own = problem.pods[pod].obstacle.is_some().then(|| Arc::new(state.why_stuck(pod)));
                Unplaced { pod: problem.pods[pod].clone(), reason: own.unwrap_or_else(|| reason.clone()) }
            };
            unplaced.extend(batch.pods.iter().rev().map(report));
        }
        unplaced.extend(self.refused(state));
        unplaced
    }

    fn admit(&mut self, state: &mut SearchState<'_, 's>, at: usize, scope: Scope) -> Outcome {
        let mut admitted = state.admit(&self.gangs[at], scope, &mut self.repacks)?;
        for (boundary, pods) in std::mem::take(&mut admitted.extras) {
            match boundary {
                Some(boundary) => self.confined.push((boundary, pods)),
                None => self.unconfined.extend(pods),
            }
        }
        Ok(admitted)
    }

    /// These pods get planned nodes of their own, to avoid repacking all the others for each gang.
    fn place_confined(&mut self, state: &mut SearchState, scope: Scope) {
        for (boundary, pods) in &mut self.confined {
            let batches = state.problem.batches(std::mem::take(pods));
            *pods = pods_of(state.solve(batches, boundary.scope(state.planned.len(), scope.effort))).collect();
        }
        self.confined.retain(|(_, pods)| !pods.is_empty());
    }

    /// The members of the gangs and subgroups that got nothing.
    fn refused(&self, state: &SearchState) -> Vec<Unplaced> {
        let mut unplaced = Vec::new();
        for (pending, result) in self.gangs.iter().zip(&self.results) {
            let parts = match result {
                Ok(admitted) => admitted.refused.clone(),
                Err(why) => vec![(why.clone(), pending.members.all_waiting())],
            };
            for (why, pods) in parts {
                let reason = Arc::new(Unschedulable::Gang { gang: pending.gang.object.clone(), why });
                let pods = pods.into_iter().map(|pod| state.problem.pods[pod]);
                let real = pods.filter(|pod| pod.role != Role::Placeholder && pod.obstacle.is_none());
                unplaced.extend(real.map(|pod| Unplaced { pod: Arc::clone(pod), reason: reason.clone() }));
            }
        }
        unplaced
    }

    /// `claims` are those of the planned nodes, in order.
    pub(crate) fn outcomes(self, state: &SearchState, claims: &[NewClaim]) -> Vec<GangOutcome> {
        if self.gangs.is_empty() {
            return Vec::new();
        }
        let on_planned = state
            .planned
            .iter()
            .zip(claims)
            .flat_map(|(node, claim)| node.placements.iter().zip(std::iter::repeat(claim)));
        let claim_of: FxHashMap<_, _> = on_planned.map(|(placed, claim)| (placed.pod, &claim.name)).collect();
        let node_of: FxHashMap<_, _> =
            state.on_hosts.iter().map(|(host, placed)| (placed.pod, &state.problem.hosts[*host].node.name)).collect();
        let places = |Admitted { placed, domains, .. }| {
            let names = |of: &FxHashMap<PodId, &Text>| {
                BTreeSet::from_iter(placed.iter().filter_map(|pod| of.get(pod).copied())).into_iter().cloned().collect()
            };
            GangPlacement { claims: names(&claim_of), nodes: names(&node_of), domains }
        };
        let outcome = |(pending, result): (PendingGang, Outcome)| GangOutcome {
            gang: pending.gang.clone(),
            result: result.map(places),
        };
        self.gangs.into_iter().zip(self.results).map(outcome).collect()
    }
}

fn pods_of(batches: Vec<Batch>) -> impl Iterator<Item = PodId> {
    batches.into_iter().flat_map(|batch| batch.pods)
}
