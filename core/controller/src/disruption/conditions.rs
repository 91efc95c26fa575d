//! What a claim shows of disruption: `Drifted`, `Consolidatable`, `DisruptionReason` and `lastPodEventTime`.

use std::sync::Arc;

use joiner_crds::condition::{CONSOLIDATABLE, DISRUPTION_REASON, DRIFTED, INITIALIZED};
use joiner_crds::{ConditionStatus, Conditioned, NodeClaim};
use joiner_model::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::Disruption;
use crate::message::{Command, Edit, Job, Step};
use crate::objects::{name_of, pool_of, true_since};
use crate::outbox::Outbox;
use crate::view::View;

/// The least time between two values of `lastPodEventTime`. The planner gets the exact one from memory.
const STAMP_SPACING: SignedDuration = SignedDuration::from_secs(10);

impl Disruption {
    /// For a claim that is not being deleted, when its lifecycle has nothing to write.
    pub(crate) fn reconcile_claim(&mut self, view: &View, out: &mut Outbox, old: &Arc<NodeClaim>) -> Step {
        let (mut new, name) = ((**old).clone(), name_of(&**old));
        out.wake(Job::CheckDrift(name.into()));
        let drift = self.drift.reason(view, view.index.pool(pool_of(old)).map(|pool| &**pool), old);
        set(&mut new, DRIFTED, drift.as_deref(), view.now);
        let moving = self.moves.of_claim(name).map(|it| format!("{:?}", it.plan.reason));
        set(&mut new, DISRUPTION_REASON, moving.as_deref(), view.now);

        let stamped = old.status.as_ref().and_then(|status| Some(status.last_pod_event_time.as_ref()?.0));
        let seen = self.last_pod_events.get(name).copied();
        if let Some(seen) = seen.filter(|seen| stamped.is_none_or(|at| seen.duration_since(at) >= STAMP_SPACING)) {
            new.status.get_or_insert_default().last_pod_event_time = Some(Time(whole_seconds(seen)));
        }
        let quiet_at = consolidatable_at(view, old, stamped.max(seen));
        set(&mut new, CONSOLIDATABLE, quiet_at.is_some_and(|at| at <= view.now).then_some(CONSOLIDATABLE), view.now);
        self.cooldowns.annotate(view, &mut new);

        if (&old.metadata, &old.status) == (&new.metadata, &new.status) {
            return quiet_at.filter(|at| view.now < *at).map_or(Step::Idle, Step::At);
        }
        Command::UpdateClaim(Edit::new(old, new)).into()
    }
}

/// The API server stores no fractions of a second.
pub(super) fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// Sets the condition to True with this reason, or removes it.
fn set(claim: &mut NodeClaim, type_: &str, reason: Option<&str>, now: Timestamp) {
    let written = claim.condition(type_).filter(|_| claim.is_true(type_)).map(|condition| &*condition.reason);
    match reason {
        Some(reason) if written == Some(reason) => false,
        Some(reason) if reason == type_ => claim.set_true(type_, now),
        Some(reason) => claim.set_condition(type_, ConditionStatus::True, reason, reason, now),
        None => claim.clear_condition(type_),
    };
}

fn consolidatable_at(view: &View, claim: &NodeClaim, last_pod_event: Option<Timestamp>) -> Option<Timestamp> {
    let pool = view.index.pool(pool_of(claim)).filter(|pool| pool.spec.replicas.is_none())?;
    let initialized = true_since(claim, INITIALIZED)?;
    last_pod_event.unwrap_or(initialized).checked_add(pool.spec.consolidate_after().ok()??).ok()
}
