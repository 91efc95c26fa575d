//! The status of Commitments.

use joiner_crds::condition::{ACTIVE, VALIDATION_SUCCEEDED};
use joiner_crds::{ConditionStatus, Conditioned};
use joiner_model::Text;
use joiner_state::Kind;

use super::overlays_and_buffers::write_status;
use crate::client::patch::diff;
use crate::message::{Job, Step};
use crate::outbox::Outbox;
use crate::view::View;

/// Use is as of the last snapshot, which follows each change to a node.
pub(crate) fn reconcile(view: &View, out: &mut Outbox, name: &Text) -> Step {
    let Some(record) = view.index.commitments().get(name) else { return Step::Idle };
    let (mut new, now) = ((*record.object).clone(), view.now);
    let mut used = None;
    match &record.terms {
        Err(why) => _ = new.set_condition(VALIDATION_SUCCEEDED, ConditionStatus::False, why.reason, &why.message, now),
        Ok(terms) if terms.ends.is_some_and(|ends| ends <= now) => {
            new.set_true(VALIDATION_SUCCEEDED, now);
            new.set_condition(ACTIVE, ConditionStatus::False, "Ended", "spec.ends has passed", now);
        }
        Ok(terms) => {
            new.set_true(VALIDATION_SUCCEEDED, now);
            new.set_true(ACTIVE, now);
            terms.ends.into_iter().for_each(|ends| out.wake_at(Job::Commitment(name.clone()), ends));
            used = view.last_snapshot.commitment_use().find(|(it, _)| it.name == *name);
        }
    }
    let status = new.status.get_or_insert_default();
    status.hourly_used = used.map(|(_, used)| format!("{:.2}", used.dollars()));
    let share = used.map(|(terms, used)| used.dollars() / terms.amount.dollars()).filter(|it| it.is_finite());
    status.utilization = share.map(|share| format!("{:.0}%", share * 100.0));
    write_status(Kind::Commitment, &new, diff(&record.object.status, &new.status))
}
