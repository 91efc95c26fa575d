//! The condition by which a pool shows that its spot instances would be taken away with no drain.

use joiner_crds::{ConditionStatus, Conditioned, NodePool};
use joiner_model::keys;

use super::Pools;
use crate::events::reasons;
use crate::message::Job;
use crate::objects::{name_of, parse_requirements};
use crate::outbox::Outbox;
use crate::view::View;

const CONDITION: &str = "SpotInterruptionsHandled";

pub(crate) fn allows_spot(pool: &NodePool) -> bool {
    let template = &pool.spec.template;
    let labels = template.metadata.as_ref().and_then(|metadata| metadata.labels.as_ref());
    let requirements = parse_requirements(&template.spec.requirements).unwrap_or_default();
    labels.and_then(|labels| labels.get(keys::CAPACITY_TYPE)).is_none_or(|value| value == keys::SPOT)
        && requirements.get(keys::CAPACITY_TYPE).is_none_or(|requirement| requirement.matches(Some(keys::SPOT)))
}

impl Pools {
    pub(crate) fn note_spot_notices(&mut self, view: &View, out: &mut Outbox, outcome: Result<(), String>) {
        // An error's text may differ each time, as when it has a request ID.
        if self.spot_notices.as_ref().map(Result::is_ok) != Some(outcome.is_ok()) {
            self.spot_notices = Some(outcome);
            view.index.pools().for_each(|pool| out.wake(Job::Pool(name_of(&**pool).into())));
        }
    }

    /// Until the provider has reported, what the pool says stands.
    pub(super) fn set_spot_condition(&self, view: &View, out: &mut Outbox, pool: &mut NodePool) {
        match &self.spot_notices {
            Some(Err(why)) if allows_spot(pool) => {
                pool.set_condition(CONDITION, ConditionStatus::False, "NoticesUnreadable", why, view.now);
                out.publish(&*pool, reasons::SPOT_UNPROTECTED, why);
            }
            Some(_) => _ = pool.clear_condition(CONDITION),
            None => {}
        }
    }
}
