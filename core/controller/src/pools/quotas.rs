//! The status of CapacityQuotas.

use joiner_crds::condition::VALID;
use joiner_crds::{ConditionStatus, Conditioned, QuotaResources};
use joiner_model::{Amount, Text};
use joiner_state::Kind;

use super::overlays_and_buffers::write_status;
use crate::client::patch::diff;
use crate::message::Step;
use crate::view::View;

/// Use is as of the last snapshot, which follows each change to a node.
pub(crate) fn reconcile(view: &View, name: &Text) -> Step {
    let Some(record) = view.index.quotas().get(name) else { return Step::Idle };
    let mut new = (*record.object).clone();
    match &record.problem {
        None => new.set_true(VALID, view.now),
        Some(problem) => new.set_condition(VALID, ConditionStatus::False, "RuntimeValidation", problem, view.now),
    };
    let used =
        |name: &Text| (name.to_string(), Amount(name, record.quota.used(&view.last_snapshot, name)).to_string().into());
    new.status.get_or_insert_default().used =
        Some(QuotaResources { resources: record.quota.limits.keys().map(used).collect() });
    write_status(Kind::CapacityQuota, &new, diff(&record.object.status, &new.status))
}
