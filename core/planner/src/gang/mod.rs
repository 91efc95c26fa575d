//! Places each gang's minimum as one transaction on the board, ahead of the other pods of its priority.
//!
//! A gang that passes leaves seats like any others, each with a berth inside the gang's domain. So the last repacking
//! may mix gangs and ordinary pods for price, and cannot take a member out of its domain.

mod domain;
mod roll;
pub(crate) mod spare;
mod transaction;

use std::collections::BTreeSet;
use std::sync::Arc;

use joiner_model::{GangOutcome, GangPlaces, NewClaim, Role, Text, Unplaced, Unschedulable};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ids::PodId;
use crate::place::Scope;
use crate::place::board::Board;
use crate::problem::Batch;
use domain::Fence;
use roll::Entry;
use transaction::{Outcome, Seating};

/// How often a round may repack all its new nodes for a gang that then still does not fit. A long queue behind a limit
/// would do so for each. The next round finds whatever room is left on those nodes without repacking.
const MOST_VAIN_SQUEEZES: u32 = 4;

/// One round's gangs, and what has become of them so far.
pub(crate) struct Round<'s> {
    entries: Vec<Entry<'s>>,
    /// By entry: the members that had to have a place, or why they got none.
    results: Vec<Outcome>,
    /// Pods that may go anywhere, and have no place yet.
    loose: Vec<PodId>,
    /// Members beyond a minimum that must stay in a domain.
    fenced: Vec<(Fence, Vec<PodId>)>,
    /// What is left of [`MOST_VAIN_SQUEEZES`].
    squeezes: u32,
}

impl<'s> Round<'s> {
    /// The first `count` pods of the problem ask for a place. Those of `wanted` have no obstacle.
    pub(crate) fn new(board: &Board<'_, 's>, count: usize, mut wanted: Vec<PodId>) -> Self {
        let entries = roll::call(board.problem, count);
        if !entries.is_empty() {
            let members: FxHashSet<PodId> = entries.iter().flat_map(|entry| entry.roll.all_waiting()).collect();
            wanted.retain(|pod| !members.contains(pod));
        }
        Self { entries, results: Vec::new(), loose: wanted, fenced: Vec::new(), squeezes: MOST_VAIN_SQUEEZES }
    }

    /// Places all that it can, and reports the real pods that are left.
    pub(crate) fn place(&mut self, board: &mut Board<'_, 's>, scope: Scope) -> Vec<Unplaced> {
        let problem = board.problem;
        let brief = Scope { effort: scope.effort / 8, ..scope };
        let mut band = None;
        for at in 0..self.entries.len() {
            let Entry { priority, is_booked, .. } = self.entries[at];
            if !is_booked && band.replace(priority) != Some(priority) {
                self.place_fenced(board, brief);
                let urgent = self.loose.extract_if(.., |&mut pod| problem.pods[pod].shape.priority > priority);
                let urgent = problem.batches(urgent);
                if !urgent.is_empty() {
                    self.loose.extend(pods_of(board.solve(urgent, brief)));
                }
            }
            let result = self.admit(board, at, scope);
            self.results.push(result);
        }
        self.place_fenced(board, brief);
        let mut stuck = board.solve(problem.batches(std::mem::take(&mut self.loose)), scope);

        // The pods that a gang must be near may have only now got their places.
        let mut any_admitted = false;
        for at in 0..self.entries.len() {
            let follows = |pod: PodId| !problem.pods[pod].shape.affinity.is_empty();
            if self.results[at].is_err() && self.entries[at].roll.all_waiting().into_iter().any(follows) {
                self.results[at] = self.admit(board, at, scope);
                any_admitted |= self.results[at].is_ok();
            }
        }
        if any_admitted {
            self.loose.extend(pods_of(stuck));
            stuck = board.solve(problem.batches(std::mem::take(&mut self.loose)), brief);
        }
        let mut stuck = vec![(stuck, None)];
        for (fence, pods) in &self.fenced {
            stuck.push((board.solve(problem.batches(pods.iter().copied()), fence.scope(0, 0)), Some(fence)));
        }
        for (batches, fence) in &mut stuck {
            board.double_up_on_nodes(batches, fence.map_or(scope, |fence| fence.scope(0, 0)));
        }

        let mut unplaced = Vec::new();
        for (batch, fence) in stuck.iter().flat_map(|(batches, fence)| batches.iter().zip(std::iter::repeat(fence))) {
            let reason = Arc::new(board.diagnose_within(batch.class, fence.map(Fence::bounds)));
            let report = |&pod: &PodId| {
                let own = problem.pods[pod].obstacle.is_some().then(|| Arc::new(board.why_stuck(pod)));
                Unplaced { pod: problem.pods[pod].clone(), reason: own.unwrap_or_else(|| reason.clone()) }
            };
            unplaced.extend(batch.pods.iter().rev().map(report));
        }
        unplaced.extend(self.refused(board));
        unplaced
    }

    fn admit(&mut self, board: &mut Board<'_, 's>, at: usize, scope: Scope) -> Outcome {
        let mut seating = board.admit(&self.entries[at], scope, &mut self.squeezes)?;
        for (fence, pods) in std::mem::take(&mut seating.extras) {
            match fence {
                Some(fence) => self.fenced.push((fence, pods)),
                None => self.loose.extend(pods),
            }
        }
        Ok(seating)
    }

    /// They get drafts of their own, which spares a repacking of all the others for each gang.
    fn place_fenced(&mut self, board: &mut Board, scope: Scope) {
        for (fence, pods) in &mut self.fenced {
            let batches = board.problem.batches(std::mem::take(pods));
            *pods = pods_of(board.solve(batches, fence.scope(board.drafts.len(), scope.effort))).collect();
        }
        self.fenced.retain(|(_, pods)| !pods.is_empty());
    }

    /// The members of the gangs and subgroups that got nothing.
    fn refused(&self, board: &Board) -> Vec<Unplaced> {
        let mut unplaced = Vec::new();
        for (entry, result) in self.entries.iter().zip(&self.results) {
            let parts = match result {
                Ok(seating) => seating.refused.clone(),
                Err(why) => vec![(why.clone(), entry.roll.all_waiting())],
            };
            for (why, pods) in parts {
                let reason = Arc::new(Unschedulable::Gang { gang: entry.gang.object.clone(), why });
                let pods = pods.into_iter().map(|pod| board.problem.pods[pod]);
                let real = pods.filter(|pod| pod.role != Role::Placeholder && pod.obstacle.is_none());
                unplaced.extend(real.map(|pod| Unplaced { pod: Arc::clone(pod), reason: reason.clone() }));
            }
        }
        unplaced
    }

    /// `claims` are the board's drafts, in order.
    pub(crate) fn outcomes(self, board: &Board, claims: &[NewClaim]) -> Vec<GangOutcome> {
        if self.entries.is_empty() {
            return Vec::new();
        }
        let drafted =
            board.drafts.iter().zip(claims).flat_map(|(draft, claim)| draft.seats.iter().zip(std::iter::repeat(claim)));
        let claim_of: FxHashMap<_, _> = drafted.map(|(seat, claim)| (seat.pod, &claim.name)).collect();
        let node_of: FxHashMap<_, _> =
            board.seated.iter().map(|(host, seat)| (seat.pod, &board.problem.hosts[*host].node.name)).collect();
        let places = |Seating { seated, domains, .. }| {
            let names = |of: &FxHashMap<PodId, &Text>| {
                BTreeSet::from_iter(seated.iter().filter_map(|pod| of.get(pod).copied())).into_iter().cloned().collect()
            };
            GangPlaces { claims: names(&claim_of), nodes: names(&node_of), domains }
        };
        let outcome =
            |(entry, result): (Entry, Outcome)| GangOutcome { gang: entry.gang.clone(), result: result.map(places) };
        self.entries.into_iter().zip(self.results).map(outcome).collect()
    }
}

fn pods_of(batches: Vec<Batch>) -> impl Iterator<Item = PodId> {
    batches.into_iter().flat_map(|batch| batch.pods)
}
