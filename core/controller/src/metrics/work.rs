//! The metrics of the queue and its operations.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Scrape;
use super::libraries::{
    ACTIVE_WORKERS, ADDS, DEPTH, LONGEST_RUNNING, PANICS, QUEUE_TIME, RECONCILE_ERRORS, RECONCILE_TIME, RECONCILES,
    RETRIES, TERMINAL_ERRORS, UNFINISHED_WORK, WORK_TIME,
};
use crate::queue::Controller;
use crate::state::State;

fn labels(controller: Controller) -> [(&'static str, &'static str); 2] {
    [("controller", controller.name()), ("name", controller.name())]
}

/// Karpenter's dashboards find the controllers by these series, and a rate needs a zero to rise from.
pub(super) fn start_at_zero() {
    for labels in Controller::ALL.map(labels) {
        [&RECONCILE_ERRORS, &TERMINAL_ERRORS, &PANICS].iter().for_each(|counter| counter.add(&labels[..1], 0.0));
        [&ADDS, &RETRIES].iter().for_each(|counter| counter.add(&labels, 0.0));
        for result in ["success", "requeue", "error"] {
            RECONCILES.add(&[labels[0], ("result", result)], 0.0);
        }
    }
}

pub(crate) fn started(controller: Controller, waited: Duration) {
    ADDS.inc(&labels(controller));
    QUEUE_TIME.observe(&labels(controller), waited.as_secs_f64());
}

pub(crate) fn panicked(controller: Controller) {
    PANICS.inc(&labels(controller)[..1]);
}

/// `result` is `success`, `requeue` or `error`.
pub(crate) fn finished(controller: Controller, result: &str, took: Duration) {
    let labels = labels(controller);
    RECONCILES.inc(&[labels[0], ("result", result)]);
    RECONCILE_ERRORS.add(&labels[..1], (result == "error").into());
    RETRIES.add(&labels, (result != "success").into());
    RECONCILE_TIME.observe(&labels[..1], took.as_secs_f64());
    WORK_TIME.observe(&labels, took.as_secs_f64());
}

pub(super) fn scrape(state: &State, scrape: &mut Scrape) {
    let mut loads: BTreeMap<_, (u32, Vec<f64>)> = Controller::ALL.map(|it| (it, Default::default())).into();
    // A standby's keys wait for as long as it does.
    for key in state.queue.due(state.now).filter(|_| state.is_leading()) {
        loads.entry(key.controller()).or_default().0 += 1;
    }
    for (key, age) in state.queue.operations() {
        loads.entry(key.controller()).or_default().1.push(age.as_secs_f64());
    }
    for (controller, (due, ages)) in loads {
        let labels = labels(controller);
        scrape.gauge(&DEPTH, &labels, due.into());
        scrape.gauge(&ACTIVE_WORKERS, &labels[..1], ages.len() as f64);
        scrape.gauge(&UNFINISHED_WORK, &labels, ages.iter().fold(0.0, |sum, age| sum + age));
        scrape.gauge(&LONGEST_RUNNING, &labels, ages.into_iter().fold(0.0, f64::max));
    }
}
