//! Arithmetic on times that objects state. jiff's `+` and `-` panic at the ends of its range, and these stop there.

use crate::{SignedDuration, Timestamp};

pub fn after(start: Timestamp, span: SignedDuration) -> Timestamp {
    start.checked_add(span).unwrap_or(Timestamp::MAX)
}

pub fn before(end: Timestamp, span: SignedDuration) -> Timestamp {
    end.checked_sub(span).unwrap_or(Timestamp::MIN)
}
