//! A move is validated twice: before it commits, and before it deletes its nodes.
//!
//! Each time, its nodes' pods are first read from the API server, since a watch may lag without saying so. The planner
//! then checks the move's preconditions on a new snapshot. Here we only choose between waiting and rolling back.

use joiner_model::{KeepReason, MoveStage, Owner, SignedDuration, Text, Timestamp, Violation};

use super::Disruption;
use super::moves::{Move, Phase, is_up};
use crate::daemons::awaited_daemon;
use crate::message::{Command, MoveId, PlanInput, Signal, Step};
use crate::outbox::Outbox;
use crate::view::View;

/// Time for the bindings that kube-scheduler had chosen before it saw the taint.
const SCHEDULER_LAG: SignedDuration = SignedDuration::from_millis(500);
/// A read of the pods that is older than this is repeated.
const READ_VALID_FOR: SignedDuration = SignedDuration::from_secs(2);
/// For this long, an eviction of ours may be why a PodDisruptionBudget allows none.
const PDB_RECOVERY: SignedDuration = SignedDuration::from_mins(2);

#[derive(Debug, thiserror::Error)]
pub(super) enum RollbackCause {
    #[error("{0}")]
    Invalid(Violation),
    #[error("one of its nodes was deleted")]
    NodeDeleted,
    #[error("its nodes could not be tainted and read in time")]
    Unwritable,
    #[error("its replacement {claim} {}", if *.launched { "was deleted" } else { "could not be launched" })]
    LostReplacement { claim: Text, launched: bool },
    #[error("{0}")]
    TimedOut(Wait),
    #[error("of an internal error")]
    Panicked,
}

impl RollbackCause {
    /// Whether the next plan will differ from this one without a cooldown.
    pub(super) fn may_retry(&self) -> bool {
        use Violation::{DestinationUnavailable, PoolAtLimits, PoolEdited};
        matches!(
            self,
            Self::LostReplacement { launched: false, .. }
                | Self::NodeDeleted
                | Self::Invalid(DestinationUnavailable(_) | PoolEdited | PoolAtLimits)
        )
    }
}

/// What a move waits for before it deletes its nodes. The text is for when that has timed out.
#[derive(Debug, Default, thiserror::Error)]
pub(super) enum Wait {
    #[default]
    #[error("its replacements, or the PodDisruptionBudgets of its pods, were not ready in time")]
    ReplacementsOrPdb,
    #[error("{daemon_set} has no Ready pod on node {node}, which was to take its pods")]
    DaemonSet { daemon_set: Owner, node: Text },
    #[error("node {0} does not have the storage for the pods that it was to take")]
    Storage(Text),
    #[error("pod {0} was not replaced in time")]
    Surge(Text),
}

pub(super) fn are_pods_read(it: &Move, now: Timestamp) -> bool {
    now < it.read_at + READ_VALID_FOR
}

impl Disruption {
    pub(super) fn is_validation_due(&self, view: &View, it: &Move) -> bool {
        let may_drain = || it.new.iter().all(|claim| is_up(view, claim)) && self.are_next_to_go_tainted(view, it);
        match it.phase {
            Phase::FirstValidation => are_pods_read(it, view.now),
            Phase::Launching => may_drain(),
            Phase::LastValidation => are_pods_read(it, view.now) && may_drain(),
            _ => false,
        }
    }

    pub(crate) fn read_move_pods(&self, view: &View, id: MoveId) -> Step {
        let Some(it) = self.moves.all.get(&id) else { return Step::Idle };
        match it.phase {
            Phase::FirstValidation | Phase::LastValidation if are_pods_read(it, view.now) => {
                Step::At(it.read_at + READ_VALID_FOR)
            }
            Phase::FirstValidation if view.now < it.since + SCHEDULER_LAG => Step::At(it.since + SCHEDULER_LAG),
            Phase::FirstValidation | Phase::LastValidation => {
                let done = Command::Signal(Signal::MovePodsRead { id, since: it.since });
                Command::InOrder(vec![view.pod_read_command(&it.plan.nodes), done]).into()
            }
            _ => Step::Idle,
        }
    }

    pub(crate) fn note_pods_read(&mut self, view: &View, out: &mut Outbox, id: MoveId, since: Timestamp) {
        if let Some(it) = self.moves.all.get_mut(&id).filter(|it| it.since == since) {
            it.read_at = view.now;
        }
        self.wake_moves(view, out);
    }

    /// What the move has to wait for, if it may not delete its nodes now.
    pub(super) fn validate_before_deletion(
        &self,
        view: &View,
        out: &mut Outbox,
        it: &Move,
        PlanInput { snapshot, inputs }: &PlanInput,
    ) -> Result<Option<Wait>, RollbackCause> {
        let replacements: Vec<_> =
            it.new.iter().filter_map(|claim| Some(view.node_of_claim(claim)?.name.clone())).collect();
        match joiner_planner::validate(snapshot, inputs, &it.plan, MoveStage::Deletion { replacements: &replacements })
        {
            Ok(()) => {}
            // Moves run side by side, and one's drain must not waste another's replacements.
            Err(Violation::Blocked(_, KeepReason::Pdb { .. })) if view.now < self.last_eviction + PDB_RECOVERY => {
                return Ok(Some(Wait::ReplacementsOrPdb));
            }
            Err(violation) => return Err(RollbackCause::Invalid(violation)),
        }
        let names: Vec<_> = replacements.iter().chain(it.plan.placements.iter().map(|it| &it.node)).collect();
        let nodes: Vec<_> =
            snapshot.nodes.iter().map(|node| &**node).filter(|node| names.contains(&&node.name)).collect();
        if let Some(node) = view.index.short_of_storage(&nodes) {
            return Ok(Some(Wait::Storage(node.name.clone())));
        }
        let daemon = names.into_iter().find_map(|node| {
            Some(Wait::DaemonSet { daemon_set: awaited_daemon(view, out, node, &it.plan.nodes)?, node: node.clone() })
        });
        if daemon.is_some() {
            return Ok(daemon);
        }
        // These go while the move can still be rolled back, since their successors may never come up.
        let own =
            snapshot.nodes.iter().filter(|node| it.plan.nodes.contains(&node.name)).flat_map(|node| node.pods.iter());
        let first = own.filter(|pod| {
            (pod.detached || snapshot.is_replaced_first(pod)) && pod.is_evictable() && !pod.is_protected(view.now)
        });
        let first = Vec::from_iter(first.filter(|pod| !snapshot.pdbs_never_allow(pod)));
        first.iter().for_each(|pod| out.signal(Signal::RequestEviction(pod.uid.clone())));
        Ok(first.first().map(|pod| Wait::Surge(pod.to_string().into())))
    }
}
