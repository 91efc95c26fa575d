//! Counters, gauges, histograms and summaries, in Prometheus' text format.
//!
//! A metric is a `static` beside the code that moves it, and is listed from its first use. Client crates have no
//! summaries, which some of Karpenter's stable metrics are.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::lock;

pub(crate) type LabelPairs<'a> = &'a [(&'a str, &'a str)];

const BUCKETS: [f64; 26] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 5.0, 7.0, 10.0, 15.0, 20.0, 30.0, 45.0,
    60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0,
];
const QUANTILES: [f64; 5] = [0.0, 0.5, 0.9, 0.99, 1.0];
/// A summary's quantiles are of its latest observations.
const WINDOW: Duration = Duration::from_secs(600);
const WINDOW_SAMPLES: usize = 4096;

static REGISTRY: Mutex<BTreeMap<&'static str, Family>> = Mutex::new(BTreeMap::new());

struct Family {
    help: &'static str,
    kind: &'static str,
    series: BTreeMap<String, Series>,
}

#[derive(Default)]
struct Series {
    sum: f64,
    count: u64,
    buckets: Vec<u64>,
    recent: VecDeque<(Instant, f64)>,
}

macro_rules! metric {
    ($type:ident, $kind:literal) => {
        pub(crate) struct $type {
            name: &'static str,
            help: &'static str,
        }

        impl $type {
            pub(crate) const fn new(name: &'static str, help: &'static str) -> Self {
                Self { name, help }
            }

            fn update(&self, labels: LabelPairs, change: impl FnOnce(&mut Series)) {
                let mut registry = lock(&REGISTRY);
                let new = || Family { help: self.help, kind: $kind, series: BTreeMap::new() };
                change(registry.entry(self.name).or_insert_with(new).series.entry(render(labels)).or_default());
            }
        }
    };
}

metric!(Counter, "counter");
metric!(Gauge, "gauge");
metric!(Histogram, "histogram");
metric!(Summary, "summary");

impl Counter {
    pub(crate) fn inc(&self, labels: LabelPairs) {
        self.update(labels, |series| series.sum += 1.0);
    }
}

impl Gauge {
    pub(crate) fn set(&self, labels: LabelPairs, value: f64) {
        self.update(labels, |series| series.sum = value);
    }
}

impl Histogram {
    pub(crate) fn observe(&self, labels: LabelPairs, seconds: f64) {
        self.update(labels, |series| {
            series.count_in(seconds);
            series.buckets.resize(BUCKETS.len(), 0);
            series.buckets.iter_mut().zip(BUCKETS).for_each(|(count, bound)| *count += u64::from(seconds <= bound));
        });
    }
}

impl Summary {
    pub(crate) fn observe(&self, labels: LabelPairs, seconds: f64) {
        self.update(labels, |series| {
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
}

/// The text of one scrape. Gauges of single objects are written straight to it, so none outlives its object.
#[derive(Default)]
pub(crate) struct Scrape(BTreeMap<String, String>);

impl Scrape {
    pub(crate) fn gauge(&mut self, name: &str, help: &str, labels: LabelPairs, value: f64) {
        sample(self.family(name, help, "gauge"), name, "", &render(labels), value);
    }

    fn family(&mut self, name: &str, help: &str, kind: &str) -> &mut String {
        self.0.entry(name.into()).or_insert_with(|| format!("# HELP {name} {help}\n# TYPE {name} {kind}\n"))
    }

    /// Adds the `static` metrics.
    pub(crate) fn finish(mut self) -> String {
        for (name, family) in lock(&REGISTRY).iter() {
            let text = self.family(name, family.help, family.kind);
            for (labels, series) in &family.series {
                let with = |key, value: &dyn std::fmt::Display| {
                    format!("{labels}{}{key}=\"{value}\"", if labels.is_empty() { "" } else { "," })
                };
                match family.kind {
                    "histogram" => {
                        for (bound, count) in BUCKETS.iter().zip(&series.buckets) {
                            sample(text, name, "_bucket", &with("le", bound), *count as f64);
                        }
                        sample(text, name, "_bucket", &with("le", &"+Inf"), series.count as f64);
                    }
                    "summary" => {
                        let fresh = series.recent.iter().filter(|(at, _)| at.elapsed() < WINDOW);
                        let mut values: Vec<_> = fresh.map(|(_, value)| *value).collect();
                        values.sort_by(f64::total_cmp);
                        for quantile in QUANTILES {
                            let rank = (quantile * values.len().saturating_sub(1) as f64).round() as usize;
                            let value = values.get(rank).copied().unwrap_or(f64::NAN);
                            sample(text, name, "", &with("quantile", &quantile), value);
                        }
                    }
                    _ => {
                        sample(text, name, "", labels, series.sum);
                        continue;
                    }
                }
                sample(text, name, "_sum", labels, series.sum);
                sample(text, name, "_count", labels, series.count as f64);
            }
        }
        self.0.into_values().collect()
    }
}

fn sample(text: &mut String, name: &str, suffix: &str, labels: &str, value: f64) {
    let (open, close) = if labels.is_empty() { ("", "") } else { ("{", "}") };
    // Writing to a String cannot fail.
    let _ = writeln!(text, "{name}{suffix}{open}{labels}{close} {value}");
}

fn render(labels: LabelPairs) -> String {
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
        Counter::new("t_total", "Count.").inc(&[("pool", "a\"b\\\n")]);
        for seconds in [0.5, 2.0, 7000.0] {
            Histogram::new("t_histogram", "Times.").observe(&[("a", "b")], seconds);
            Summary::new("t_summary", "Times.").observe(&[], seconds);
        }
        let mut scrape = Scrape::default();
        scrape.gauge("t_gauge", "Level.", &[], 1.5);
        let text = scrape.finish();
        let lines = [
            "# TYPE t_total counter",
            r#"t_total{pool="a\"b\\\n"} 1"#,
            "t_gauge 1.5",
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
}
