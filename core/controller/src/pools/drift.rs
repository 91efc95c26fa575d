//! How far each pool has got with its drift: its `NodesUpToDate` condition, an event when it halts, and metrics.

use joiner_crds::condition::NODES_UP_TO_DATE;
use joiner_crds::{ConditionStatus, Conditioned, NodePool};
use joiner_model::{DriftHold, DriftProgress, keys};

use super::Pools;
use crate::events::reasons;
use crate::message::Job;
use crate::metrics::Scrape;
use crate::metrics::own::{DRIFT_HALTED, DRIFT_NODES};
use crate::objects::name_of;
use crate::outbox::Outbox;
use crate::view::View;

fn is_halted(drift: &DriftProgress) -> bool {
    matches!(drift.hold, Some(DriftHold::Halted { .. }))
}

impl Pools {
    pub(crate) fn note_drifts(&mut self, view: &View, out: &mut Outbox, drifts: &[DriftProgress]) {
        if self.drifts.as_deref() != Some(drifts) {
            self.drifts = Some(drifts.to_vec());
            view.index.pools().for_each(|pool| out.wake(Job::Pool(name_of(&**pool).into())));
        }
        for (drift, pool) in
            drifts.iter().filter(|it| is_halted(it)).filter_map(|it| Some((it, view.index.pool(&it.pool)?)))
        {
            let fix = format_args!(
                "Correct the pool or its class, or annotate the pool {} with the time",
                keys::RESUME_DRIFT
            );
            out.publish(&**pool, reasons::DRIFT_HALTED, format_args!("{drift}. {fix}"));
        }
    }

    /// A pool that has never drifted has no such condition.
    pub(super) fn set_drift_condition(&self, view: &View, pool: &mut NodePool) {
        let Some(drifts) = &self.drifts else { return };
        if let Some(drift) = drifts.iter().find(|it| *it.pool == *name_of(pool)) {
            pool.set_condition(NODES_UP_TO_DATE, ConditionStatus::False, drift.state(), &drift.to_string(), view.now);
        } else if pool.condition(NODES_UP_TO_DATE).is_some() {
            pool.set_true(NODES_UP_TO_DATE, view.now);
        }
    }

    pub(crate) fn scrape(&self, scrape: &mut Scrape) {
        for drift in self.drifts.iter().flatten() {
            let pool = ("nodepool", &*drift.pool);
            scrape.gauge(&DRIFT_NODES, &[pool, ("state", "up_to_date")], drift.up_to_date.into());
            scrape.gauge(&DRIFT_NODES, &[pool, ("state", "drifted")], (drift.total - drift.up_to_date).into());
            scrape.gauge(&DRIFT_HALTED, &[pool], is_halted(drift).into());
        }
    }
}
