//! Durations as Kubernetes objects spell them: `720h`, `1h30m`, `1.5h`, `250ms`.

use std::time::Duration;

/// Go counts nanoseconds in an `i64`, so nothing longer can be stored by other tools or hashed.
const MAX_NANOS: u128 = i64::MAX as u128;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DurationError {
    #[error("{0:?} is not a duration; write numbers with units, such as 90s, 10m or 1h30m")]
    Malformed(String),
    #[error("{0:?} is negative; write a duration of 0s or more")]
    Negative(String),
    #[error("{0:?} is too long; the longest duration is 2562047h")]
    TooLong(String),
}

/// Reads a duration in Go's syntax, which includes that of the CRDs.
pub fn parse(text: &str) -> Result<Duration, DurationError> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let nanos = total_nanos(unsigned).ok_or_else(|| DurationError::Malformed(text.to_owned()))?;
    if nanos > 0 && text.starts_with('-') {
        Err(DurationError::Negative(text.to_owned()))
    } else if nanos > MAX_NANOS {
        Err(DurationError::TooLong(text.to_owned()))
    } else {
        Ok(Duration::from_nanos(nanos as u64))
    }
}

/// As [`parse`], and `Never` is `None`.
pub fn parse_or_never(text: &str) -> Result<Option<Duration>, DurationError> {
    if text == "Never" { Ok(None) } else { parse(text).map(Some) }
}

fn total_nanos(text: &str) -> Option<u128> {
    if text == "0" {
        return Some(0);
    }
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let (mut rest, mut total) = (text, 0u128);
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !in_number(c))?);
        let (unit, tail) = tail.split_at(tail.find(in_number).unwrap_or(tail.len()));
        total = total.saturating_add(scale(number, unit_nanos(unit)?)?);
        if tail.is_empty() {
            return Some(total);
        }
        rest = tail;
    }
}

fn unit_nanos(unit: &str) -> Option<u128> {
    Some(match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return None,
    })
}

/// `number` times `unit`, rounded down. `number` holds only digits and dots.
fn scale(number: &str, unit: u128) -> Option<u128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
        return None;
    }
    let digit = |byte: u8| u128::from(byte - b'0');
    let whole = whole.bytes().fold(0u128, |sum, byte| sum.saturating_mul(10).saturating_add(digit(byte)));
    let fraction = fraction.bytes().rev().fold(0, |sum, byte| (sum + digit(byte) * unit) / 10);
    Some(whole.saturating_mul(unit).saturating_add(fraction))
}
