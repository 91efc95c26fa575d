//! Work that repeats.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use joiner_cloud::{CloudError, EventReason};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::context::Context;
use crate::lock;

const SHIFT_PERIOD: Duration = Duration::from_secs(30);
const ACTIVE: EventReason = EventReason::warning("ZonalShiftActive").muted_minutes(0);
const CLEARED: EventReason = EventReason::normal("ZonalShiftCleared").muted_minutes(0);

/// Runs `work` now and then for ever. A failure is retried with a back-off, and becomes the pools' event `reason`.
pub(crate) async fn every<F>(
    context: &Context,
    period: Duration,
    reason: &'static str,
    what: &str,
    work: impl Fn() -> F,
) where
    F: Future<Output = Result<(), CloudError>>,
{
    let mut failures = 0;
    loop {
        let outcome = work().await;
        failures = if outcome.is_ok() { 0 } else { failures + 1 };
        let next = Instant::now() + delay(period, failures);
        if let Err(error) = outcome {
            tracing::error!(%error, "cannot {what}");
            // Publishing blocks until this process leads, and must not delay the retry.
            _ = timeout_at(next, context.warn_pools(reason, format!("cannot {what}: {error}"))).await;
        }
        sleep_until(next).await;
    }
}

/// The wait after `failures` in a row: a second, doubling up to the usual period or a minute.
pub(crate) fn delay(period: Duration, failures: u32) -> Duration {
    let longest = period.max(Duration::from_mins(1));
    failures.checked_sub(1).map_or(period, |doublings| longest.min(Duration::from_secs(1 << doublings.min(20))))
}

/// Keeps the zonal shifts current, and reports each start and end.
pub(crate) async fn follow_zonal_shifts(context: &Context) {
    let announced = Mutex::new(BTreeSet::new());
    every(context, SHIFT_PERIOD, "ZonalShiftUnknown", "read the zonal shifts", || async {
        let outcome = context.zonal_shifts.read(&context.aws, &context.cluster).await;
        let now = context.zonal_shifts.active();
        let before = std::mem::replace(&mut *lock(&announced), now.clone());
        if now != before {
            context.refresh_catalogs().await;
        }
        for zone in now.symmetric_difference(&before) {
            let (reason, message) = match now.contains(zone) {
                true => (ACTIVE, format!("launches nothing in {zone}, and terminates nothing there, during its shift")),
                false => (CLEARED, format!("the shift away from {zone} has ended")),
            };
            tracing::info!("{message}");
            context.publish_on_pools(reason, message).await;
        }
        outcome
    })
    .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_are_retried_soon_and_then_ever_more_slowly() {
        assert_eq!(
            [0, 1, 2, 6, 7, u32::MAX].map(|n| delay(Duration::from_secs(60), n).as_secs()),
            [60, 1, 2, 32, 60, 60]
        );
    }
}
