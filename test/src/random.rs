//! Seeded choices.

use std::ops::{Range, RangeInclusive};

pub struct Random(fastrand::Rng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.0.u32(0..100) < percent
    }

    pub fn number(&mut self, range: RangeInclusive<u32>) -> u32 {
        self.0.u32(range)
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.0.u32(0..items.len() as u32) as usize].clone()
    }

    /// At least one of the items.
    pub fn some<T: Clone>(&mut self, items: &[T]) -> Vec<T> {
        let chosen: Vec<_> = items.iter().filter(|_| self.chance(50)).cloned().collect();
        if chosen.is_empty() { vec![self.pick(items)] } else { chosen }
    }
}

/// Whether to try every generated case, as `.ci/run` does, rather than a share of them.
pub fn is_thorough() -> bool {
    std::env::var_os("JOINER_THOROUGH").is_some()
}

/// The seeds that the variable names as `a..b`. Without it, the first `quick` or the first `thorough`.
pub fn seeds(variable: &str, quick: u64, thorough: u64) -> Range<u64> {
    let usual = if is_thorough() { thorough } else { quick };
    let Ok(text) = std::env::var(variable) else { return 0..usual };
    let bounds = text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    bounds
        .filter(|seeds| !seeds.is_empty())
        .unwrap_or_else(|| panic!("{variable} is {text:?}; write a range, such as 0..100"))
}
