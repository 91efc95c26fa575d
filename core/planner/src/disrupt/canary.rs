//! Holds a pool's drift while its new nodes have yet to prove themselves, or have failed to.
//!
//! All is read from the nodes and pods as they are, so a new leader comes to the same verdict.

use std::collections::BTreeSet;

use joiner_model::{
    Canary, Claim, Drift, DriftHold, DriftProgress, KeepReason, Node, Owner, Pod, Pool, Role, SignedDuration, Stage,
    Text, Timestamp, after, before,
};

/// A node or a pod that is not Ready after this long has failed to start.
const NODE_START: SignedDuration = SignedDuration::from_mins(10);
const POD_START: SignedDuration = SignedDuration::from_mins(5);
/// Only a launch can show that nodes register again, so one at a time is tried after this long.
const RETRY_REGISTRATION: SignedDuration = SignedDuration::from_hours(1);
/// Each pod that arrives starts a canary's soak again, for this long.
const SOAK_RESTARTS_FOR: SignedDuration = SignedDuration::from_hours(1);
/// A NodeClaim's creation time has whole seconds, and may be from another clock than the time of a drift.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(2);

pub(super) struct PoolDrift {
    pub(super) progress: DriftProgress,
    /// Until the canary has passed: how many more nodes may be launched for it.
    pub(super) room: Option<u32>,
    pub(super) has_new_nodes: bool,
    /// When the first of its nodes drifted.
    began: Timestamp,
    pub(super) review_at: Option<Timestamp>,
}

fn drift_of(node: &Node) -> Option<&Drift> {
    node.claim.as_ref()?.drift.as_ref().filter(|drift| drift.is_of_template())
}

fn created(node: &Node) -> Timestamp {
    node.claim.as_ref().map_or(Timestamp::MIN, |claim| claim.created)
}

fn is_down(pod: &Pod) -> bool {
    pod.unready || pod.unstarted
}

/// When the pods that it has now should have started.
fn pods_due(node: &Node) -> Timestamp {
    after(node.claim.as_ref().and_then(|claim| claim.quiet_since).unwrap_or(created(node)), POD_START)
}

/// Something that is wrong with a new node, and from when on it halts the drift.
type Failure = (String, Timestamp);

fn soak_start(canary: &Node, is_draining: bool, now: Timestamp) -> Timestamp {
    let awaits_pods = is_draining && canary.pods.iter().all(|pod| pod.role != Role::Workload);
    let start = |claim: &Claim| {
        claim.registered.map(|at| claim.quiet_since.unwrap_or(at).clamp(at, after(at, SOAK_RESTARTS_FOR)))
    };
    canary.claim.as_ref().and_then(start).filter(|_| !awaits_pods).unwrap_or(now)
}

impl PoolDrift {
    /// `nodes` are the pool's. `None` if none of them is out of date.
    pub(super) fn of(pool: &Pool, nodes: &[&Node], now: Timestamp) -> Option<Self> {
        let staying = || nodes.iter().copied().filter(|node| !node.leaving);
        let drifts = || nodes.iter().filter_map(|node| drift_of(node)).map(|drift| drift.since);
        let (began, edited) = (drifts().min()?, drifts().max()?);
        let is_new = |node: &Node| drift_of(node).is_none() && before(began, CLOCK_SKEW) <= created(node);
        let mut new = Vec::from_iter(staying().filter(|node| is_new(node)));
        new.sort_by_key(|node| (created(node), &node.name));
        let (up_to_date, total) =
            (staying().filter(|node| drift_of(node).is_none()).count() as u32, staying().count() as u32);
        let progress = DriftProgress { pool: pool.name.clone(), up_to_date, total, hold: None };
        let mut this = Self { progress, room: None, has_new_nodes: !new.is_empty(), began, review_at: None };
        if up_to_date == total || pool.disruption.resumed.is_some_and(|resumed| edited <= resumed) {
            return Some(this);
        }

        // A workload that fails on the old nodes too says nothing about the new ones.
        let fails =
            |node: &Node, pod: &Pod| is_down(pod) && (pod.restarted || pods_due(node) <= now) && !pod.terminating;
        // Old means from before the drift began, so that one bad template cannot excuse the next.
        let old = nodes.iter().filter(|node| created(node) < before(began, CLOCK_SKEW));
        let old = old.flat_map(|node| node.pods.iter().map(move |pod| (*node, pod)));
        let failing = BTreeSet::<&Owner>::from_iter(
            old.filter(|(node, pod)| fails(node, pod)).filter_map(|(_, pod)| pod.owner.as_deref()),
        );
        let counts = |pod: &Pod| !pod.terminating && pod.owner.as_deref().is_none_or(|owner| !failing.contains(owner));

        let mut failure = most_fail(&new, &counts, now);
        if let Some(canary) = pool.disruption.canary {
            let canaries = new.iter().take(canary.size(total));
            let of_canaries = canaries.filter_map(|node| any_fails(node, &counts, now));
            failure = failure.into_iter().chain(of_canaries).min_by_key(|it| it.1);
            this.wait_for_soak(canary, &new, nodes.iter().any(|node| node.leaving && drift_of(node).is_some()), now);
        }
        if let Some((why, since)) = &pool.registration_failure {
            let retry = after(*since, RETRY_REGISTRATION);
            if now < retry || !new.iter().all(|node| is_up(node)) {
                failure = Some((format!("new nodes do not register: {why}"), now));
                this.review_at = Some(retry);
            }
            // Treat the trial like a first canary: one move, of any size.
            (this.room, this.has_new_nodes) = (Some(this.room.map_or(1, |room| room.min(1))), false);
        }
        if let Some((why, due)) = failure {
            let why = Text::from(why);
            this.progress.hold = Some(if due <= now { DriftHold::Halted { why } } else { DriftHold::Starting { why } });
            this.review_at = this.review_at.into_iter().chain([due]).filter(|at| now < *at).min();
        }
        Some(this)
    }

    /// `new` are the nodes that were launched since the drift began, oldest first.
    fn wait_for_soak(&mut self, canary: Canary, new: &[&Node], is_draining: bool, now: Timestamp) {
        let size = canary.size(self.progress.total);
        let Some((canaries, later)) = new.split_at_checked(size) else {
            self.room = Some((size - new.len()) as u32);
            return;
        };
        let start = canaries.iter().map(|node| soak_start(node, is_draining, now)).max();
        let soaked = start.map(|at| after(at, canary.soak));
        // A node launched after the soak shows that the canary has passed, so new pods no longer restart it.
        let is_followed = |at: Timestamp| later.last().is_some_and(|node| at <= created(node));
        let registered = canaries.iter().map(|node| node.claim.as_ref()?.registered).max().flatten();
        let has_passed = registered.is_some_and(|at| is_followed(after(at, canary.soak)));
        if let Some(until) = soaked.filter(|at| now < *at && !has_passed) {
            (self.room, self.progress.hold, self.review_at) =
                (Some(0), Some(DriftHold::Soaking { until }), Some(until));
        }
    }

    /// Whether pods crash on a node that got a bad template in this drift.
    pub(super) fn has_broken(&self, node: &Node) -> bool {
        before(self.began, CLOCK_SKEW) <= created(node) && node.pods.iter().any(|pod| pod.unready && pod.restarted)
    }

    /// Why a move must wait. `launched` counts only its new nodes in this pool.
    pub(super) fn refusal(&self, removed: usize, launched: usize) -> Option<KeepReason> {
        // The first move must be possible however many nodes it needs.
        let is_too_many = |room: u32| room == 0 || removed > 1 || (self.has_new_nodes && launched > room as usize);
        let is_canary_due = launched > 0 && self.room.is_some_and(is_too_many);
        let hold = self.progress.hold.clone().or(is_canary_due.then_some(DriftHold::Canary))?;
        Some(KeepReason::DriftHeld { pool: self.progress.pool.clone(), hold })
    }

    pub(super) fn report(&self) -> DriftProgress {
        DriftProgress {
            hold: self.progress.hold.clone().or(self.room.map(|_| DriftHold::Canary)),
            ..self.progress.clone()
        }
    }
}

fn is_up(node: &Node) -> bool {
    node.ready && node.stage == Stage::Initialized
}

/// For a canary: its node, or any one of its pods.
fn any_fails(node: &Node, counts: &impl Fn(&Pod) -> bool, now: Timestamp) -> Option<Failure> {
    let name = &node.name;
    if !is_up(node) {
        return Some((format!("canary node {name} is not Ready"), after(created(node), NODE_START)));
    }
    let pods = || node.pods.iter().filter(|pod| counts(pod));
    let restarted = pods().filter(|pod| pod.restarted).map(ToString::to_string).min();
    let restarted = restarted.map(|pod| (format!("pod {pod} has restarted on canary node {name}"), now));
    let down = || pods().filter(|pod| is_down(pod)).map(ToString::to_string).min();
    restarted.or_else(|| Some((format!("pod {} is not Ready on canary node {name}", down()?), pods_due(node))))
}

/// For any drift: most of the new nodes, or most of their pods.
fn most_fail(new: &[&Node], counts: &impl Fn(&Pod) -> bool, now: Timestamp) -> Option<Failure> {
    let due = Vec::from_iter(new.iter().filter(|node| after(created(node), NODE_START) <= now));
    let down = due.iter().filter(|node| !is_up(node)).count();
    if 2 * down > due.len() {
        return Some((format!("{down} of {} new nodes are not Ready", due.len()), now));
    }
    let pods = new.iter().flat_map(|node| node.pods.iter().map(move |pod| (*node, pod)));
    let pods = Vec::from_iter(pods.filter(|(_, pod)| pod.role == Role::Workload && counts(pod)));
    let down = Vec::from_iter(pods.iter().filter(|(_, pod)| is_down(pod)));
    let (due, pod) = down.iter().map(|(node, pod)| (pods_due(node), pod.to_string())).min()?;
    (2 * down.len() > pods.len())
        .then(|| (format!("{} of {} pods on new nodes are not Ready, such as {pod}", down.len(), pods.len()), due))
}
