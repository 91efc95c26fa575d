//! Kubernetes quantities such as `250m`, `1.5Gi` and `1e3`, held exactly.

use std::fmt;
use std::str::FromStr;

use crate::keys;

const NANOS: i128 = 1_000_000_000;
/// Kubernetes caps quantities at the largest 64-bit integer.
const LARGEST: i128 = i64::MAX as i128 * NANOS;
/// With more digits than this, a binary suffix could overflow the arithmetic.
const MAX_DIGITS: usize = 20;

/// A quantity in billionths, the finest unit that Kubernetes keeps. Add first, and round once at the end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(i128);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a quantity; write a number with an optional suffix, such as 500m, 2 or 1.5Gi")]
pub struct QuantityError(String);

impl Quantity {
    /// The amount in the scheduler's unit for `resource`: millicores for CPU, millionths of a dollar for cost, else
    /// whole units. Rounds up.
    pub fn amount_of(self, resource: &str) -> i64 {
        let unit = match resource {
            keys::CPU => NANOS / 1000,
            keys::HOURLY_COST => NANOS / 1_000_000,
            _ => NANOS,
        };
        let magnitude = (self.0.abs() + unit - 1) / unit;
        i64::try_from(magnitude).unwrap_or(i64::MAX) * if self.0 < 0 { -1 } else { 1 }
    }

    pub fn is_negative(self) -> bool {
        self.0 < 0
    }
}

impl std::ops::Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).clamp(-LARGEST, LARGEST))
    }
}

/// Exactly, in the largest decimal unit that divides it.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit, suffix) =
            [(NANOS, ""), (NANOS / 1000, "m")].into_iter().find(|(unit, _)| self.0 % unit == 0).unwrap_or((1, "n"));
        write!(f, "{}{suffix}", self.0 / unit)
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        parse(text.trim()).map(Self).ok_or_else(|| QuantityError(text.chars().take(64).collect()))
    }
}

fn parse(text: &str) -> Option<i128> {
    let (sign, unsigned) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return None;
    }
    let (power_of_two, power_of_ten) = scale(suffix)?;

    let (mut digits, mut kept, mut dropped, mut inexact) = (0_i128, 0, 0_i64, false);
    for digit in whole.bytes().chain(fraction.bytes()).skip_while(|&b| b == b'0') {
        if kept < MAX_DIGITS {
            digits = digits * 10 + i128::from(digit - b'0');
            kept += 1;
        } else {
            dropped += 1;
            inexact |= digit != b'0';
        }
    }
    let scaled = (digits + i128::from(inexact)) << power_of_two;
    let exponent = power_of_ten + 9 + dropped - i64::try_from(fraction.len()).ok()?;
    let factor = u32::try_from(exponent.abs()).ok().and_then(|e| 10_i128.checked_pow(e));
    let nanos = match factor {
        _ if scaled == 0 => 0,
        Some(factor) if exponent >= 0 => scaled.saturating_mul(factor),
        Some(factor) => (scaled - 1) / factor + 1,
        None if exponent >= 0 => LARGEST,
        None => 1,
    };
    Some(sign * nanos.min(LARGEST))
}

/// A suffix as powers of two and of ten.
fn scale(suffix: &str) -> Option<(u32, i64)> {
    let step = |list: &[&str]| list.iter().position(|known| *known == suffix).map(|index| index as u32);
    if let Some(step) = step(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        return Some((10 * (step + 1), 0));
    }
    if let Some(step) = step(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        return Some((0, 3 * i64::from(step) - 9));
    }
    Some((0, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn amount(text: &str, resource: &str) -> i64 {
        text.parse::<Quantity>().unwrap().amount_of(resource)
    }

    #[test]
    fn every_notation_is_read_exactly() {
        let cpu =
            [("250m", 250), ("2", 2000), ("0.1", 100), (".5", 500), ("1.", 1000), ("1e-3", 1), ("+1k", 1_000_000)];
        for (text, millicores) in cpu {
            assert_eq!(amount(text, "cpu"), millicores, "{text}");
        }
        let memory = [("1.5Gi", 3 << 29), ("129M", 129_000_000), ("129e6", 129_000_000), ("1E", 10_i64.pow(18))];
        for (text, bytes) in memory {
            assert_eq!(amount(text, "memory"), bytes, "{text}");
        }
    }

    #[test]
    fn sums_are_rounded_up_once() {
        let part: Quantity = "300u".parse().unwrap();
        assert_eq!(part.amount_of("cpu"), 1);
        assert_eq!((part + part + part).amount_of("cpu"), 1);
        assert_eq!(amount("100m", "memory"), 1);
    }

    #[test]
    fn quantities_are_written_exactly() {
        let written = ["1.5Gi", "0.25", "300u"].map(|text| text.parse::<Quantity>().unwrap().to_string());
        assert_eq!(written, ["1610612736", "250m", "300000n"]);
    }

    #[test]
    fn extremes_are_capped() {
        assert_eq!(amount("99999999999999999999999999999Ei", "memory"), i64::MAX);
        assert_eq!(amount("1e2000000000", "cpu"), i64::MAX);
        assert_eq!(amount("1e-2000000000", "cpu"), 1);
        assert_eq!(amount("0e2000000000", "cpu"), 0);
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", ".", "Gi", "1GB", "1 Gi", "1.2.3", "1e", "--1", "1K", "1mi"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }
}
