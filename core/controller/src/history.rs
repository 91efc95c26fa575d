//! Leaves a NodeRemoval for each node that goes, and deletes those that are old.

use std::collections::{BTreeMap, BTreeSet};

use joiner_crds::condition::{DISRUPTION_REASON, DRIFTED};
use joiner_crds::{Conditioned, NodeClaim, NodeRemoval, NodeRemovalSpec, RemovedPod};
use joiner_model::{Disruption, Role, SignedDuration, Snapshot, Text, Timestamp, keys};
use joiner_state::{Change, Kind, PodRecord};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::message::{Command, DeletionCause, Job, Signal, Step};
use crate::objects::{annotation, is_deleting, label, name_of, pool_of};
use crate::outbox::Outbox;
use crate::view::View;

const KEPT_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);
const MOST_RECORDS: usize = 2000;
const MOST_PODS: usize = 250;
const MOST_REPLACEMENTS: usize = 20;
const MOST_DETAIL: usize = 500;
/// The cause of a deletion is reported just after the deletion is seen.
const CAUSE_LAG: SignedDuration = SignedDuration::from_millis(500);
/// A record that cannot be written is given up after this long.
const GIVE_UP_AFTER: SignedDuration = SignedDuration::from_hours(1);
const PRUNE_SPACING: SignedDuration = SignedDuration::from_mins(1);

/// Every key is a claim's name.
#[derive(Default)]
pub(crate) struct History {
    /// Records that are still to be created, and from when.
    drafts: BTreeMap<Text, (NodeRemovalSpec, Timestamp)>,
    /// Pods that were evicted before their claim was deleted, as one that is replaced first is.
    evicted_early: BTreeMap<Text, BTreeSet<RemovedPod>>,
    /// Why a claim had drifted when its move committed. A leaving node is no longer marked for its spot risk or share.
    drifts: BTreeMap<Text, String>,
    /// Claims of which a pod was deleted without an eviction.
    forced: BTreeSet<Text>,
    next_pruning: Timestamp,
}

/// The move that removes a claim, with the claims that it has launched.
pub(crate) type MoveOf<'a> = Option<(&'a Disruption, &'a [Text])>;

impl History {
    pub(crate) fn take_over(&mut self, view: &View, out: &mut Outbox) {
        view.index.claims().filter(|claim| is_deleting(&***claim)).for_each(|claim| self.draft(view, out, claim, None));
        let unfinished = view.index.removals().iter().filter(|(_, it)| it.spec.outcome == NodeRemovalSpec::DRAINING);
        unfinished.for_each(|(name, _)| out.wake(Job::RecordRemoval(name.clone())));
        out.wake(Job::PruneRemovals);
    }

    pub(crate) fn observe<'a>(
        &mut self,
        view: &View,
        out: &mut Outbox,
        change: &Change,
        move_of: impl Fn(&str) -> MoveOf<'a>,
    ) {
        match change {
            Change::Claim(change) => {
                let Some(claim) = change.latest() else { return };
                let name = name_of(&**claim);
                if change.became(is_deleting) || (change.new.is_none() && !is_deleting(&**claim)) {
                    self.draft(view, out, claim, move_of(name));
                }
                if change.new.is_none() {
                    self.note_end_of_move(name);
                    out.wake(Job::RecordRemoval(name.into()));
                }
            }
            Change::Other(key) if key.kind == Kind::NodeRemoval => {
                out.wake(Job::RecordRemoval(key.name.clone()));
                out.wake(Job::PruneRemovals);
            }
            _ => {}
        }
    }

    fn draft(&mut self, view: &View, out: &mut Outbox, claim: &NodeClaim, of_move: MoveOf) {
        let name = Text::from(name_of(claim));
        // A claim that never had a Node ran no pod.
        let node = claim.status.as_ref().and_then(|status| status.node_name.as_deref());
        let Some(node) = node.filter(|_| !view.index.removals().contains_key(&name)) else { return };
        let running = view.index.pods_on(node).filter(|it| !it.is_finished() && it.pod.role != Role::Daemon);
        let mut pods = self.evicted_early.remove(&name).unwrap_or_default();
        pods.extend(running.map(|record| removed_pod(view, record)));
        let (reason, started) = (shown_reason(claim), claim.metadata.deletion_timestamp.clone());
        let drift = self.drifts.remove(&name).or_else(|| Some(claim.condition(DRIFTED)?.reason.clone()));
        let spec = NodeRemovalSpec {
            node: node.into(),
            node_pool: pool_of(claim).into(),
            instance_type: label(claim, keys::INSTANCE_TYPE).into(),
            zone: label(claim, keys::ZONE).into(),
            capacity_type: label(claim, keys::CAPACITY_TYPE).into(),
            reason: reason.into(),
            detail: drift.filter(|_| reason == DRIFTED),
            started: started.unwrap_or(Time(view.now)),
            finished: None,
            outcome: NodeRemovalSpec::DRAINING.into(),
            hourly_saving: of_move.map(|(plan, _)| format!("{:.4}", plan.saving.dollars())),
            nodes_in_move: of_move.map(|(plan, _)| plan.nodes.len() as u32),
            replacements: of_move
                .iter()
                .flat_map(|(_, new)| *new)
                .take(MOST_REPLACEMENTS)
                .map(Text::to_string)
                .collect(),
            pod_count: pods.len() as u32,
            pods: pods.into_iter().take(MOST_PODS).collect(),
        };
        self.drafts.insert(name.clone(), (spec, view.now + CAUSE_LAG));
        out.wake(Job::RecordRemoval(name));
    }

    pub(crate) fn note_cause(&mut self, claim: &NodeClaim, cause: &DeletionCause) {
        let Some((spec, _)) = self.drafts.get_mut(name_of(claim)) else { return };
        let (reason, detail) = match cause {
            DeletionCause::NodeDeleted => ("Deleted".into(), Some("its Node was deleted")),
            DeletionCause::Failed { why, .. } => ("Failed".into(), Some(&**why)),
            DeletionCause::GangRolledBack(why) => ("Failed".into(), Some(&**why)),
            DeletionCause::Interrupted(it) => (NodeRemovalSpec::INTERRUPTED.into(), Some(it.reason)),
            DeletionCause::Disrupted(reason) => (format!("{reason:?}"), None),
        };
        let known = spec.detail.take().filter(|_| reason == spec.reason);
        (spec.reason, spec.detail) = (reason, detail.map(|it| it.chars().take(MOST_DETAIL).collect()).or(known));
    }

    /// Returns why the pod's node is being removed.
    pub(crate) fn note_pod_removed(&mut self, view: &View, record: &PodRecord, is_forced: bool) -> String {
        let Some(claim) = record.node.as_deref().and_then(|node| view.claim_of_node(node)) else {
            return "Deleted".into();
        };
        let name = name_of(&**claim);
        let recorded = self.drafts.get(name).map(|(it, _)| it).or(view.index.removals().get(name).map(|it| &it.spec));
        let reason = recorded.map_or(shown_reason(claim), |spec| &spec.reason).to_owned();
        if !is_deleting(&**claim) {
            self.evicted_early.entry(name.into()).or_default().insert(removed_pod(view, record));
        } else if is_forced && record.pod.role != Role::Daemon {
            self.forced.insert(name.into());
        }
        reason
    }

    /// `snapshot` is the last before some moves committed.
    pub(crate) fn note_commits(&mut self, view: &View, snapshot: &Snapshot) {
        let claims = snapshot.nodes.iter().filter(|node| !node.leaving).filter_map(|node| node.claim.as_ref());
        let committed = claims.filter(|claim| view.leaving.contains(&claim.name));
        self.drifts.extend(committed.filter_map(|it| Some((it.name.clone(), it.drift.as_ref()?.reason.to_string()))));
    }

    pub(crate) fn note_end_of_move(&mut self, claim: &str) {
        self.drifts.remove(claim);
        self.evicted_early.remove(claim);
    }

    pub(crate) fn note_recorded(&mut self, claim: &str) {
        self.drafts.remove(claim);
    }

    pub(crate) fn reconcile(&mut self, view: &View, name: &Text) -> Step {
        match self.drafts.get(name) {
            Some((_, due)) if view.now < *due => return Step::At(*due),
            Some((spec, due)) if view.now < *due + GIVE_UP_AFTER => {
                let create = Command::CreateRemoval(Box::new(NodeRemoval::new(name, spec.clone())));
                return Command::InOrder(vec![create, Command::Signal(Signal::RemovalRecorded(name.clone()))]).into();
            }
            _ => self.drafts.remove(name),
        };
        if view.index.claim(name).is_some() {
            return Step::Idle;
        }
        if view.index.removals().get(name).is_none_or(|it| it.spec.outcome != NodeRemovalSpec::DRAINING) {
            self.forced.remove(name);
            return Step::Idle;
        }
        let outcome = if self.forced.contains(name) { "Forced" } else { "Removed" };
        Command::FinishRemoval { name: name.clone(), outcome, at: view.now }.into()
    }

    pub(crate) fn prune(&mut self, view: &View) -> Step {
        if view.now < self.next_pruning {
            return Step::At(self.next_pruning);
        }
        self.next_pruning = view.now + PRUNE_SPACING;
        let mut all = Vec::from_iter(view.index.removals().iter().map(|(name, it)| (it.spec.started.0, name)));
        all.sort();
        let old = all.partition_point(|(started, _)| view.now.duration_since(*started) >= KEPT_FOR);
        match old.max(all.len().saturating_sub(MOST_RECORDS)) {
            0 => all.first().and_then(|(started, _)| started.checked_add(KEPT_FOR).ok()).map_or(Step::Idle, Step::At),
            count => {
                Command::Each(all[..count].iter().map(|(_, name)| Command::DeleteRemoval(Text::clone(name))).collect())
                    .into()
            }
        }
    }
}

/// As far as the claim itself says.
fn shown_reason(claim: &NodeClaim) -> &str {
    let of_move = claim.condition(DISRUPTION_REASON).map(|condition| &*condition.reason);
    annotation(claim, keys::INTERRUPTED).map(|_| NodeRemovalSpec::INTERRUPTED).or(of_move).unwrap_or("Deleted")
}

fn removed_pod(view: &View, record: &PodRecord) -> RemovedPod {
    let pod = &record.pod;
    let workload = pod.owner.as_deref().map(|owner| view.index.workload_of(owner));
    let workload = workload.map(|it| format!("{}/{}", it.kind, it.name));
    let workload = workload.or_else(|| Some(format!("Deployment/{}", record.detached()?.deployment)));
    RemovedPod { namespace: pod.namespace.to_string(), name: pod.name.to_string(), workload }
}
