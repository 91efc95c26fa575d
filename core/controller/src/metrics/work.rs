//! The metrics of the queue and its commands.

use joiner_model::SignedDuration;

use super::Scrape;
use super::libraries::{
    ACTIVE_WORKERS, ADDS, DEPTH, LONGEST_RUNNING, PANICS, QUEUE_TIME, RECONCILE_ERRORS, RECONCILE_TIME, RECONCILES,
    RETRIES, TERMINAL_ERRORS, UNFINISHED_WORK, WORK_TIME,
};

fn labels(controller: &str) -> [(&str, &str); 2] {
    [("controller", controller), ("name", controller)]
}

/// Karpenter's dashboards find the controllers by these series, and a rate needs a zero to rise from.
pub(super) fn start_at_zero(controller: &str) {
    let labels = labels(controller);
    [&RECONCILE_ERRORS, &TERMINAL_ERRORS, &PANICS].iter().for_each(|counter| counter.add(&labels[..1], 0.0));
    [&ADDS, &RETRIES].iter().for_each(|counter| counter.add(&labels, 0.0));
    for result in ["success", "requeue", "error"] {
        RECONCILES.add(&[labels[0], ("result", result)], 0.0);
    }
}

pub(crate) fn started(controller: &str, waited: SignedDuration) {
    ADDS.inc(&labels(controller));
    QUEUE_TIME.observe(&labels(controller), waited.as_secs_f64());
}

/// `result` is `success`, `requeue` or `error`.
pub(crate) fn finished(controller: &str, result: &str, has_panicked: bool, took: SignedDuration) {
    let (labels, seconds) = (labels(controller), took.as_secs_f64().max(0.0));
    RECONCILES.inc(&[labels[0], ("result", result)]);
    RECONCILE_ERRORS.add(&labels[..1], (result == "error").into());
    PANICS.add(&labels[..1], has_panicked.into());
    RETRIES.add(&labels, (result != "success").into());
    RECONCILE_TIME.observe(&labels[..1], seconds);
    WORK_TIME.observe(&labels, seconds);
}

/// `ages` are those of the commands that are running, in seconds.
pub(crate) fn scrape(scrape: &mut Scrape, controller: &str, due: u32, ages: &[f64]) {
    let labels = labels(controller);
    scrape.gauge(&DEPTH, &labels, due.into());
    scrape.gauge(&ACTIVE_WORKERS, &labels[..1], ages.len() as f64);
    scrape.gauge(&UNFINISHED_WORK, &labels, ages.iter().fold(0.0, |sum, age| sum + age));
    scrape.gauge(&LONGEST_RUNNING, &labels, ages.iter().copied().fold(0.0, f64::max));
}
