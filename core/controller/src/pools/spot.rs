//! The condition by which a pool shows that its spot machines are taken away with no drain.

use joiner_crds::{ConditionStatus, Conditioned, NodePool};
use joiner_model::keys;

use crate::events::reasons;
use crate::objects::{name_of, parse_requirements};
use crate::queue::Key;
use crate::state::State;

const CONDITION: &str = "SpotInterruptionsHandled";

pub(crate) fn allows_spot(pool: &NodePool) -> bool {
    let template = &pool.spec.template;
    let labels = template.metadata.as_ref().and_then(|metadata| metadata.labels.as_ref());
    let requirements = parse_requirements(&template.spec.requirements).unwrap_or_default();
    labels.and_then(|labels| labels.get(keys::CAPACITY_TYPE)).is_none_or(|value| value == keys::SPOT)
        && requirements.get(keys::CAPACITY_TYPE).is_none_or(|requirement| requirement.matches(Some(keys::SPOT)))
}

pub(crate) fn note_spot_notices(state: &mut State, outcome: Result<(), String>) {
    // An error's text may differ each time, as by a request ID.
    if state.pools.spot_notices.as_ref().map(Result::is_ok) != Some(outcome.is_ok()) {
        state.pools.spot_notices = Some(outcome);
        state.index.pools().for_each(|pool| state.queue.wake(Key::Pool(name_of(&**pool).into())));
    }
}

/// Until the provider has reported, what the pool says stands.
pub(super) fn set_condition(state: &mut State, pool: &mut NodePool) {
    match &state.pools.spot_notices {
        Some(Err(why)) if allows_spot(pool) => {
            pool.set_condition(CONDITION, ConditionStatus::False, "NoticesUnreadable", why, state.now);
            state.events.publish(&*pool, reasons::SPOT_UNPROTECTED, why);
        }
        Some(_) => _ = pool.clear_condition(CONDITION),
        None => {}
    }
}
