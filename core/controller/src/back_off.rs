//! Exponential back-off.

use joiner_model::SignedDuration;

/// The wait after the `count`th failure in a row.
pub(crate) fn doubling(first_ms: i64, count: u32, most_ms: i64) -> SignedDuration {
    SignedDuration::from_millis(most_ms.min(first_ms << count.saturating_sub(1).min(20)))
}
