//! A metric's values over the window, and what it means when they are absent.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

/// The time between points, in seconds.
pub(super) const STEP: i64 = 60;
/// An object that is back within so many points was not deleted: kube-state-metrics was starting, or a shard was down.
const LONGEST_DROPOUT: usize = 5;

/// The time that is replayed. Point `n` stands for the `n`th minute of it.
#[derive(Clone, Copy)]
pub(super) struct Window {
    /// In seconds since 1970, as Prometheus has times.
    pub(super) start: i64,
    pub(super) length: Duration,
}

impl Window {
    pub(super) fn points(self) -> usize {
        (self.length.as_secs_f64() / STEP as f64).ceil() as usize
    }

    /// From the start. The last minute may be cut short.
    pub(super) fn offset(self, point: usize) -> Duration {
        Duration::from_secs(point as u64 * STEP as u64).min(self.length)
    }

    pub(super) fn time(self, point: usize) -> i64 {
        self.start + point as i64 * STEP
    }
}

/// Points in a row that have one value.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Span {
    pub(super) points: Range<usize>,
    pub(super) value: f64,
}

/// In order of time.
pub(super) type Series = Vec<Span>;

/// By the values of the labels that were asked for.
pub(super) type Table<const N: usize> = BTreeMap<[String; N], Series>;

/// Adds a span that begins at or after the end of the last.
pub(super) fn append(series: &mut Series, span: Span) {
    match series.last_mut() {
        Some(last) if last.value == span.value && last.points.end == span.points.start => {
            last.points.end = span.points.end;
        }
        _ => series.push(span),
    }
}

/// The points at which kube-state-metrics reported anything, in order. The rest are gaps.
pub(super) struct Coverage {
    observed: Vec<usize>,
    points: usize,
}

impl Coverage {
    pub(super) fn of<'a>(window: Window, all: impl Iterator<Item = &'a Series>) -> Self {
        let mut is_observed = vec![false; window.points()];
        all.flatten().for_each(|span| is_observed[span.points.clone()].fill(true));
        Self { observed: (0..window.points()).filter(|&point| is_observed[point]).collect(), points: window.points() }
    }

    pub(super) fn gaps(&self) -> Vec<Range<usize>> {
        let starts = [0].into_iter().chain(self.observed.iter().map(|point| point + 1));
        let ends = self.observed.iter().copied().chain([self.points]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty()).collect()
    }

    /// Holds values through gaps, so that the series is absent only while its object did not exist.
    pub(super) fn fill(&self, series: &Series) -> Series {
        let observed_before = |point| self.observed.partition_point(|&observed| observed < point);
        let mut filled = Series::new();
        for (index, Span { points, value }) in series.iter().enumerate() {
            let start = if index == 0 && observed_before(points.start) == 0 { 0 } else { points.start };
            let missed = observed_before(points.end);
            let end = match series.get(index + 1) {
                Some(next) if observed_before(next.points.start) - missed <= LONGEST_DROPOUT => next.points.start,
                _ => self.observed.get(missed).copied().unwrap_or(self.points),
            };
            append(&mut filled, Span { points: start..end, value: *value });
        }
        filled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A digit or a blank for each point.
    fn series(text: &str) -> Series {
        let mut series = Series::new();
        for (point, digit) in text.chars().enumerate().filter_map(|(point, it)| Some((point, it.to_digit(10)?))) {
            append(&mut series, Span { points: point..point + 1, value: digit.into() });
        }
        series
    }

    #[test]
    fn only_an_absence_while_others_are_reported_is_a_deletion() {
        let others = series("  11111111        11111111  ");
        let cases = [
            ("  22223333        44444444  ", "2222223333333333334444444444"),
            ("     22222                  ", "     2222222222222          "),
            ("  22    33          444     ", "22222222333333333333444     "),
            ("  22              33333333  ", "2222              3333333333"),
        ];
        let coverage = Coverage::of(Window { start: 0, length: Duration::from_secs(28 * 60) }, [&others].into_iter());
        assert_eq!(coverage.gaps(), [0..2, 10..18, 26..28]);
        for (reported, filled) in cases {
            assert_eq!(coverage.fill(&series(reported)), series(filled), "{reported:?}");
        }
    }
}
