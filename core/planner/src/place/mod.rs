//! Finds a valid place for each pod, as kube-scheduler would judge it, and then a cheaper set of nodes for them.
//!
//! Placing is sequential and decides all that rules depend on: existing node or new, pool weight, topology domain.
//! It leaves each pod a *berth*, the cells in which its place stays valid. Repacking then deals the pods out to
//! new nodes again for price alone, and cannot break a rule because it keeps every pod within its berth.

pub(crate) mod board;
mod daemons;
pub(crate) mod draft;
mod gates;
mod growth;
mod last_resort;
mod openers;
mod relaxation;
pub(crate) mod repack;
mod seating;

use fixedbitset::FixedBitSet;

use crate::ids::HostId;
use crate::problem::Batch;
use board::Board;

/// How often one search may repack to win back room under a limit.
const MOST_REPACKS: u32 = 6;

/// What one search may use.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    /// The existing nodes to try, in order.
    pub(crate) receivers: &'a [HostId],
    /// The cells that new nodes may be in. `None` is all.
    pub(crate) cells: Option<&'a FixedBitSet>,
    /// Drafts before this belong to an earlier decision.
    pub(crate) first_draft: usize,
    /// The pods are running now, and their old nodes stay until they have moved.
    pub(crate) is_move: bool,
    /// In percent of the usual search for a cheaper packing.
    pub(crate) effort: u32,
}

/// Whether domains in which no node exists hold a spread's minimum down.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Domains {
    /// They do, so pods spread over all that the pools offer.
    Offered,
    /// They do not, which is how kube-scheduler sees it.
    Present,
}

impl Board<'_, '_> {
    /// Places what it can, and returns the rest.
    pub(crate) fn solve(&mut self, mut batches: Vec<Batch>, scope: Scope) -> Vec<Batch> {
        let classes = &self.problem.classes.all;
        let mut repacks = 0;
        for band in batches.chunk_by_mut(|a, b| classes[a.class].shape.priority == classes[b.class].shape.priority) {
            self.hit_limit = false;
            self.sweep(band, scope, Domains::Offered);
            // Before less important pods take what is left, see whether a tighter packing makes room for these.
            while self.hit_limit && repacks < MOST_REPACKS && band.iter().any(|batch| !batch.pods.is_empty()) {
                repacks += 1;
                self.repack(Scope { effort: scope.effort / 8, ..scope });
                if !self.sweep(band, scope, Domains::Offered) {
                    break;
                }
            }
            self.sweep_present_domains(band, scope);
        }
        batches.retain(|batch| !batch.pods.is_empty());
        self.sweep_up(&mut batches, scope);
        self.repack(scope);
        self.empty_into_spare_room(scope);
        self.sweep_up(&mut batches, scope);
        if self.promote(scope) {
            self.sweep_up(&mut batches, scope);
        }
        batches.retain(|batch| !batch.pods.is_empty());
        batches
    }

    fn sweep_up(&mut self, batches: &mut [Batch], scope: Scope) {
        while self.sweep(batches, scope, Domains::Offered) | self.sweep_present_domains(batches, scope) {}
    }

    /// Goes over the batches until a pass places nothing, since one pod's place can open another's.
    fn sweep(&mut self, batches: &mut [Batch], scope: Scope, domains: Domains) -> bool {
        let start = self.turn;
        loop {
            let before = self.turn;
            for batch in batches.iter_mut().filter(|batch| !batch.pods.is_empty()) {
                self.seat_batch(batch, scope, domains);
            }
            if self.turn == before {
                return self.turn > start;
            }
        }
    }
}
