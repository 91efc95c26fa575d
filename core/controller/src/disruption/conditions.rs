//! What a claim shows of disruption: `Drifted`, `Consolidatable`, `DisruptionReason` and `lastPodEventTime`.

use std::collections::HashMap;
use std::sync::Arc;

use joiner_cloud::NodeClass;
use joiner_crds::condition::{CONSOLIDATABLE, DISRUPTION_REASON, DRIFTED, INITIALIZED, LAUNCHED};
use joiner_crds::{ConditionStatus, Conditioned, NodeClaim, NodePool};
use joiner_model::{SignedDuration, Text, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Key, pause};
use crate::objects::{is_deleting, name_of, pool_of, true_since};
use crate::pools;
use crate::queue::{self, Step};
use crate::state::State;

const DRIFT_PERIOD: SignedDuration = SignedDuration::from_mins(5);
/// The least time between two values of `lastPodEventTime`. The planner gets the exact one from memory.
const STAMP_SPACING: SignedDuration = SignedDuration::from_secs(10);

/// The provider's answer, and what it was asked about.
pub(super) struct Verdict {
    reason: Option<String>,
    claim: Arc<NodeClaim>,
    class: Arc<NodeClass>,
    expires: Timestamp,
}

/// For a claim that is not being deleted, when its lifecycle has nothing to write.
pub(crate) fn reconcile_claim(state: &mut State, old: &Arc<NodeClaim>) -> Step {
    let (mut new, name) = ((**old).clone(), name_of(&**old));
    state.queue.wake(Key::Drift(name.into()).into());
    let drift = drift_reason(state, state.index.pool(pool_of(old)).map(|pool| &**pool), old);
    set(&mut new, DRIFTED, drift.as_deref(), state.now);
    let moving = state.disruption.moves.of_claim(name).map(|it| format!("{:?}", it.plan.reason));
    set(&mut new, DISRUPTION_REASON, moving.as_deref(), state.now);

    let stamped = old.status.as_ref().and_then(|status| Some(status.last_pod_event_time.as_ref()?.0));
    let seen = state.context.claims.get(name).and_then(|extras| extras.last_pod_event);
    if let Some(seen) = seen.filter(|seen| stamped.is_none_or(|at| seen.duration_since(at) >= STAMP_SPACING)) {
        new.status.get_or_insert_default().last_pod_event_time = Some(Time(whole_seconds(seen)));
    }
    let quiet_at = consolidatable_at(state, old, stamped.max(seen));
    set(&mut new, CONSOLIDATABLE, quiet_at.is_some_and(|at| at <= state.now).then_some(CONSOLIDATABLE), state.now);
    pause::apply(state, &mut new);

    if (&old.metadata, &old.status) == (&new.metadata, &new.status) {
        return quiet_at.filter(|at| state.now < *at).map_or(Step::Rest, Step::At);
    }
    let (link, old) = (state.link.clone(), old.clone());
    Step::run(async move {
        link.update_claim(&old, &new).await?;
        if let Some(reason) = drift.filter(|_| !old.is_true(DRIFTED)) {
            tracing::info!(NodeClaim = name_of(&new), reason, "nodeclaim has drifted");
        }
        Ok(())
    })
}

/// As a time reads when it comes back from the server.
pub(super) fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// True with this reason, or absent.
fn set(claim: &mut NodeClaim, type_: &str, reason: Option<&str>, now: Timestamp) {
    let written = claim.condition(type_).filter(|_| claim.is_true(type_)).map(|condition| &*condition.reason);
    match reason {
        Some(reason) if written == Some(reason) => false,
        Some(reason) if reason == type_ => claim.set_true(type_, now),
        Some(reason) => claim.set_condition(type_, ConditionStatus::True, reason, reason, now),
        None => claim.clear_condition(type_),
    };
}

fn consolidatable_at(state: &State, claim: &NodeClaim, last_pod_event: Option<Timestamp>) -> Option<Timestamp> {
    let pool = state.index.pool(pool_of(claim)).filter(|pool| pool.spec.replicas.is_none())?;
    let initialized = true_since(claim, INITIALIZED)?;
    last_pod_event.unwrap_or(initialized).checked_add(pool.spec.consolidate_after().ok()??).ok()
}

/// For a shadow: by claim, the `Drifted` reasons that a leader would write once it had stamped the pools.
pub(crate) fn judge_drift(state: &mut State) -> HashMap<Text, String> {
    state.disruption.verdicts.retain(|name, _| state.index.claim(name).is_some());
    let claims: Vec<_> = state.index.claims().filter(|claim| !is_deleting(&***claim)).cloned().collect();
    claims.iter().for_each(|claim| state.queue.wake(Key::Drift(name_of(&**claim).into()).into()));
    let pools: HashMap<_, _> = state.index.pools().map(|it| (name_of(&**it), pools::stamped(state, it))).collect();
    let judge = |claim: &Arc<NodeClaim>| {
        Some((name_of(&**claim).into(), drift_reason(state, pools.get(pool_of(claim)), claim)?))
    };
    claims.iter().filter_map(judge).collect()
}

/// While a source cannot be asked, what the claim says stands.
fn drift_reason(state: &State, pool: Option<&NodePool>, claim: &NodeClaim) -> Option<String> {
    let written = || claim.condition(DRIFTED).filter(|_| claim.is_true(DRIFTED)).map(|it| it.reason.clone());
    let Some(pool) = pool else { return written() };
    let catalog = state.classes.catalog(&pool.spec.template.spec.node_class_ref.name);
    let own = joiner_state::drift(pool, claim, catalog.map(|catalog| &**catalog), state.now);
    own.map(Into::into).or_else(|| match state.disruption.verdicts.get(name_of(claim)) {
        Some(verdict) => verdict.reason.clone(),
        None => written().filter(|reason| !joiner_state::is_own_drift(reason)),
    })
}

/// A job of its own, so that a cloud that does not answer holds up no other condition.
pub(super) fn ask_provider(state: &mut State, name: &Text) -> Step {
    let is_judged = |claim: &&Arc<NodeClaim>| {
        !is_deleting(&***claim) && claim.is_true(LAUNCHED) && state.index.pool(pool_of(claim)).is_some()
    };
    let Some(claim) = state.index.claim(name).filter(is_judged).cloned() else { return Step::Rest };
    let Some(class) = state.classes.get(&claim.spec.node_class_ref.name).cloned() else { return Step::Rest };
    let holds = |verdict: &&Verdict| {
        let (asked, now) = (&verdict.claim.metadata, &claim.metadata);
        state.now < verdict.expires
            && Arc::ptr_eq(&verdict.class, &class)
            && (&asked.labels, &asked.annotations) == (&now.labels, &now.annotations)
    };
    if let Some(verdict) = state.disruption.verdicts.get(name).filter(holds) {
        return Step::At(verdict.expires);
    }
    let (link, name) = (state.link.clone(), name.clone());
    Step::run(async move {
        let reason = link.cloud.drift(&claim, &class).await?;
        link.tell(move |state| {
            if state.index.claim(&name).is_some() {
                let verdict = Verdict { reason, claim, class, expires: state.now + DRIFT_PERIOD };
                state.disruption.verdicts.insert(name.clone(), verdict);
                state.queue.wake(queue::Key::Claim(name));
            }
        })
        .await;
        Ok(())
    })
}
