//! Finds a valid node for each pod, as kube-scheduler would judge it, and then a cheaper set of nodes for them.
//!
//! All work is done on a [`SearchState`], which can be rolled back. [`SearchState::solve`] has two phases.
//!
//! Placing takes one class of pods at a time. `relaxation` gives up its preferences one by one. At each step
//! `first_fit` tries the existing nodes, then lets `growth` add pods to a planned node or open one. `caps` says how
//! many pods the rules allow where; `followers`, `daemons` and `spread_fallback` cover special cases. This settles all
//! that rules depend on, and leaves each pod a *feasible set*: the cells in which its placement stays valid.
//!
//! `repack` then redistributes the planned nodes' pods for price alone. It keeps each pod within its feasible set, and
//! so cannot break a rule. The same holds for the last touches: `apart` and `zones` separate a workload's replicas,
//! and `together` gathers the pods that an eviction would harm. `exchange` has the steps that they take.
//! `spot` keeps pools within their share of spot. Last, `commitments` spends what is left of each commitment.

pub(crate) mod apart;
mod caps;
mod commitments;
mod daemons;
mod exchange;
mod first_fit;
mod followers;
mod growth;
pub(crate) mod planned_node;
mod relaxation;
pub(crate) mod repack;
pub(crate) mod spot;
mod spread_fallback;
pub(crate) mod state;
mod together;
mod zones;

use fixedbitset::FixedBitSet;

use crate::ids::HostId;
use crate::problem::Batch;
use state::SearchState;

/// How often one search may repack to win back room under a limit.
const MAX_REPACKS: u32 = 6;

/// What one search may use.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    /// The existing nodes to try, in order.
    pub(crate) receivers: &'a [HostId],
    /// The cells that new nodes may be in. `None` is all.
    pub(crate) cells: Option<&'a FixedBitSet>,
    /// Planned nodes before this one belong to an earlier decision, and must not change.
    pub(crate) first_planned: usize,
    /// The pods are running now, and their old nodes stay until they have moved.
    pub(crate) is_move: bool,
    /// In percent of the usual search for a cheaper packing.
    pub(crate) effort: u32,
}

/// Which domains count towards a spread's lowest count.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Domains {
    /// All that the pools offer, so that pods spread over them all.
    Offered,
    /// Only those that have a node, as in kube-scheduler.
    Present,
}

impl SearchState<'_, '_> {
    /// Places what it can, and returns the rest.
    pub(crate) fn solve(&mut self, mut batches: Vec<Batch>, scope: Scope) -> Vec<Batch> {
        let classes = &self.problem.classes.all;
        let mut repacks = 0;
        for band in batches.chunk_by_mut(|a, b| classes[a.class].shape.priority == classes[b.class].shape.priority) {
            self.hit_limit = false;
            self.sweep(band, scope, Domains::Offered);
            // Before pods of lower priority take what is left, see whether a tighter packing makes room for these.
            while self.hit_limit && repacks < MAX_REPACKS && band.iter().any(|batch| !batch.pods.is_empty()) {
                repacks += 1;
                self.repack(Scope { effort: scope.effort / 8, ..scope });
                if !self.sweep(band, scope, Domains::Offered) {
                    break;
                }
            }
            self.sweep_present_domains(band, scope);
        }
        batches.retain(|batch| !batch.pods.is_empty());
        self.sweep_all(&mut batches, scope);
        self.repack(scope);
        self.merge_into_free_room(scope);
        self.sweep_all(&mut batches, scope);
        if self.promote(scope) {
            self.sweep_all(&mut batches, scope);
        }
        batches.retain(|batch| !batch.pods.is_empty());
        batches
    }

    fn sweep_all(&mut self, batches: &mut [Batch], scope: Scope) {
        while self.sweep(batches, scope, Domains::Offered) | self.sweep_present_domains(batches, scope) {}
    }

    /// Goes over the batches until a pass places nothing, since placing one pod can make another placeable.
    fn sweep(&mut self, batches: &mut [Batch], scope: Scope, domains: Domains) -> bool {
        let start = self.turn;
        loop {
            let before = self.turn;
            for batch in batches.iter_mut().filter(|batch| !batch.pods.is_empty()) {
                self.place_batch(batch, scope, domains);
            }
            if self.turn == before {
                return self.turn > start;
            }
        }
    }
}
