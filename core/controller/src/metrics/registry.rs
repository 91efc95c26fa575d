//! Counters, gauges, histograms and summaries, in Prometheus' text format.
//!
//! A metric is a `static`, and is listed from its first use. The Prometheus client crates cannot do this job: they have
//! no summaries, which some of Karpenter's stable metrics are, and they spell `le` unlike Go, which queries match on.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::Scrape;
use super::metric::{Counter, Gauge, Histogram, LabelPairs, Metric, Summary};
use crate::lock;

const QUANTILES: [f64; 5] = [0.0, 0.5, 0.9, 0.99, 1.0];
/// A summary's quantiles are of its latest observations.
const WINDOW: Duration = Duration::from_secs(600);
const WINDOW_SAMPLES: usize = 4096;

static REGISTRY: Mutex<BTreeMap<&'static str, Family>> = Mutex::new(BTreeMap::new());

struct Family {
    metric: Metric,
    series: BTreeMap<String, Series>,
}

#[derive(Default)]
struct Series {
    sum: f64,
    count: u64,
    buckets: Vec<u64>,
    recent: VecDeque<(Instant, f64)>,
    changed: Option<Instant>,
}

fn update(metric: &Metric, labels: LabelPairs, change: impl FnOnce(&mut Series)) {
    metric.check(labels);
    let mut registry = lock(&REGISTRY);
    let family = registry.entry(metric.name()).or_insert_with(|| Family { metric: *metric, series: BTreeMap::new() });
    let series = family.series.entry(render(labels)).or_default();
    series.changed = Some(Instant::now());
    change(series);
}

impl Counter {
    pub fn inc(&self, labels: LabelPairs) {
        self.add(labels, 1.0);
    }

    /// Adding zero makes the series exist.
    pub fn add(&self, labels: LabelPairs, amount: f64) {
        update(self.metric(), labels, |series| series.sum += amount);
    }
}

impl Gauge {
    pub fn set(&self, labels: LabelPairs, value: f64) {
        update(self.metric(), labels, |series| series.sum = value);
    }

    /// Drops all its series.
    pub fn clear(&self) {
        lock(&REGISTRY).remove(self.metric().name());
    }
}

impl Histogram {
    pub fn observe(&self, labels: LabelPairs, seconds: f64) {
        let bounds = self.metric().buckets;
        update(self.metric(), labels, |series| {
            series.count_in(seconds);
            series.buckets.resize(bounds.len(), 0);
            series.buckets.iter_mut().zip(bounds).for_each(|(count, bound)| *count += u64::from(seconds <= *bound));
        });
    }
}

impl Summary {
    pub fn observe(&self, labels: LabelPairs, seconds: f64) {
        update(self.metric(), labels, |series| {
            series.count_in(seconds);
            if series.recent.len() == WINDOW_SAMPLES {
                series.recent.pop_front();
            }
            series.recent.push_back((Instant::now(), seconds));
        });
    }
}

impl Series {
    fn count_in(&mut self, value: f64) {
        self.sum += value;
        self.count += 1;
    }

    fn write(&self, text: &mut String, metric: &Metric, labels: &str) {
        let name = metric.name();
        let with = |key, value: &dyn std::fmt::Display| {
            format!("{labels}{}{key}=\"{value}\"", if labels.is_empty() { "" } else { "," })
        };
        match metric.kind() {
            "histogram" => {
                for (bound, count) in metric.buckets.iter().zip(&self.buckets) {
                    sample(text, name, "_bucket", &with("le", &as_go_writes(*bound)), *count as f64);
                }
                sample(text, name, "_bucket", &with("le", &"+Inf"), self.count as f64);
            }
            "summary" => {
                let fresh = self.recent.iter().filter(|(at, _)| at.elapsed() < WINDOW);
                let mut values: Vec<_> = fresh.map(|(_, value)| *value).collect();
                values.sort_by(f64::total_cmp);
                for quantile in QUANTILES {
                    let rank = (quantile * values.len().saturating_sub(1) as f64).round() as usize;
                    let value = values.get(rank).copied().unwrap_or(f64::NAN);
                    sample(text, name, "", &with("quantile", &quantile), value);
                }
            }
            _ => return sample(text, name, "", labels, self.sum),
        }
        sample(text, name, "_sum", labels, self.sum);
        sample(text, name, "_count", labels, self.count as f64);
    }
}

/// Queries match `le` as text, and Go gives a small number an exponent of two digits.
fn as_go_writes(bound: f64) -> String {
    if 0.0 < bound && bound < 1e-4 { format!("{bound:e}").replace("e-", "e-0") } else { bound.to_string() }
}

pub(super) fn write_all(scrape: &mut Scrape) {
    for Family { metric, series } in lock(&REGISTRY).values() {
        let text = scrape.family(metric);
        series.iter().for_each(|(labels, series)| series.write(text, metric, labels));
    }
}

/// Drops the series that have not changed since `quiet_since`, and have a label for which `names_nothing` holds.
pub(crate) fn forget(quiet_since: Instant, names_nothing: impl Fn(&str, &str) -> bool) {
    // A value with a comma is split wrongly, but its parts never look like a whole pair, since quotes are escaped.
    let is_orphan = |labels: &str| {
        let mut pairs = labels.split(',').filter_map(|pair| pair.strip_suffix('"')?.split_once("=\""));
        pairs.any(|(key, value)| !value.is_empty() && names_nothing(key, value))
    };
    for family in lock(&REGISTRY).values_mut() {
        family.series.retain(|labels, series| series.changed > Some(quiet_since) || !is_orphan(labels));
    }
}

pub(super) fn sample(text: &mut String, name: &str, suffix: &str, labels: &str, value: f64) {
    let (open, close) = if labels.is_empty() { ("", "") } else { ("{", "}") };
    // Writing to a String cannot fail.
    let _ = writeln!(text, "{name}{suffix}{open}{labels}{close} {value}");
}

pub(super) fn render(labels: LabelPairs) -> String {
    let mut text = String::new();
    for (key, value) in labels {
        text.extend([if text.is_empty() { "" } else { "," }, key, "=\""]);
        for c in value.chars() {
            match c {
                '\n' => text.push_str("\\n"),
                '"' | '\\' => text.extend(['\\', c]),
                _ => text.push(c),
            }
        }
        text.push('"');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_is_written_in_the_text_format() {
        Counter::new("t_total", &["pool"], "Count.").inc(&[("pool", "a\"b\\\n")]);
        for seconds in [0.5, 2.0, 7000.0] {
            Histogram::new("t_histogram", &["a"], "Times.")
                .buckets(&[1e-8, 0.5, 3600.0])
                .observe(&[("a", "b")], seconds);
            Summary::new("t_summary", &[], "Times.").observe(&[], seconds);
        }
        let mut scrape = Scrape::of_names_from("t_");
        scrape.gauge(&Gauge::new("t_gauge", &[], "Level."), &[], 1.5);
        let text = String::from_iter(scrape.finish());
        let lines = [
            "# TYPE t_total counter",
            r#"t_total{pool="a\"b\\\n"} 1"#,
            "t_gauge 1.5",
            r#"t_histogram_bucket{a="b",le="1e-08"} 0"#,
            r#"t_histogram_bucket{a="b",le="0.5"} 1"#,
            r#"t_histogram_bucket{a="b",le="3600"} 2"#,
            r#"t_histogram_bucket{a="b",le="+Inf"} 3"#,
            r#"t_histogram_sum{a="b"} 7002.5"#,
            r#"t_summary{quantile="0.5"} 2"#,
            "t_summary_count 3",
        ];
        for line in lines {
            assert!(text.lines().any(|found| found == line), "{line} is not in\n{text}");
        }
    }

    #[test]
    fn a_series_goes_once_it_is_quiet_and_what_it_names_is_gone() {
        let counter = Counter::new("forgotten_total", &["team", "zone"], "Count.");
        ["", "gone", "there"].iter().for_each(|team| counter.inc(&[("team", team), ("zone", "gone")]));
        let quiet_since = Instant::now();
        counter.inc(&[("team", "just-gone"), ("zone", "a")]);
        forget(quiet_since, |key, value| key == "team" && value != "there");
        let text = String::from_iter(Scrape::of_names_from("forgotten_").finish());
        assert_eq!(Vec::from_iter(text.lines().filter_map(|line| line.split('"').nth(1))), ["", "just-gone", "there"]);
    }
}
