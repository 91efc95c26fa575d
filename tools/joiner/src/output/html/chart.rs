//! Plots over time. The lines are SVG that stretches to its box, and the labels are HTML, which keeps its size.

use std::fmt::Write;

use joiner_sim::{Point, Report};

use super::width;
use crate::simulate::Bill;
use crate::words::{money, number, span};

/// The side of the square that the paths are drawn in.
const SIDE: f64 = 1000.0;
/// Counts of events are summed over at most this many bars, so that each can be seen.
const MAX_BARS: f64 = 100.0;
const MAX_MARKS: usize = 200;

pub(super) struct Chart {
    pub(super) title: String,
    pub(super) summary: String,
    /// From the bottom up.
    pub(super) levels: Vec<Label>,
    pub(super) times: Vec<Label>,
    /// That of the run with the edits comes last.
    pub(super) lines: Vec<Line>,
    pub(super) outages: Vec<Label>,
}

pub(super) struct Label {
    /// As a CSS length.
    pub(super) at: String,
    pub(super) text: String,
}

pub(super) struct Line {
    pub(super) class: &'static str,
    pub(super) path: String,
}

/// A time, and the value from then until the next.
type Steps = Vec<(f64, f64)>;

pub(super) fn charts(report: &Report, unedited: Option<&Report>, actual: Option<&Bill>) -> [Chart; 4] {
    let bar = round_time(report.seconds / MAX_BARS);
    let chart = |title: &str, is_money, steps: &dyn Fn(&Report) -> Steps, actual: Option<Steps>| {
        let runs = unedited.map(|it| ("when0", steps(it))).into_iter().chain([("when1", steps(report))]);
        Chart::new(
            title,
            is_money,
            report.seconds,
            &Vec::from_iter(actual.map(|it| ("actual", it)).into_iter().chain(runs)),
        )
    };
    let level = |value: fn(&Point) -> f64| move |run: &Report| run.series.iter().map(|it| (it.at, value(it))).collect();
    let mut evictions = chart(&format!("Evictions per {}", span(bar)), false, &|run| evictions(run, bar), None);
    evictions.summary = format!("{} in all", number(report.pods.moved as f64, 0));
    let mark = |it: &joiner_sim::Outage| Label {
        at: width(it.at, report.seconds),
        text: crate::words::printable(&format!("Outage of {} at {}", it.workload, span(it.at))),
    };
    evictions.outages = report.outages.list.iter().map(mark).collect();
    evictions.outages.dedup_by(|a, b| a.at == b.at);
    let stride = evictions.outages.len().div_ceil(MAX_MARKS).max(1);
    evictions.outages = evictions.outages.into_iter().step_by(stride).collect();
    let costs = actual.map(|bill| bill.series.iter().map(|it| (it.at, it.hourly_cost)).collect());
    let nodes = actual.map(|bill| bill.series.iter().map(|it| (it.at, it.nodes as f64)).collect());
    [
        chart("Hourly cost", true, &level(|it| it.hourly_cost), costs),
        chart("Nodes", false, &level(|it| it.nodes as f64), nodes),
        chart("Pending pods", false, &level(|it| it.pending_pods as f64), None),
        evictions,
    ]
}

fn evictions(report: &Report, bar: f64) -> Steps {
    let bars = ((report.seconds / bar).ceil() as usize).max(1);
    let mut steps = Vec::from_iter((0..bars).map(|index| (index as f64 * bar, 0.0)));
    for point in &report.series {
        // A point counts what came before it.
        steps[((point.at / bar).ceil() as usize).clamp(1, bars) - 1].1 += point.evictions as f64;
    }
    steps
}

impl Chart {
    fn new(title: &str, is_money: bool, seconds: f64, runs: &[(&'static str, Steps)]) -> Self {
        let highest = runs.iter().flat_map(|(_, steps)| steps).map(|(_, value)| *value).fold(0.0, f64::max);
        let step = round_up((highest / 4.0).max(if is_money { 0.01 } else { 1.0 }));
        let steps = (highest / step).ceil().max(1.0);
        let show = |value| if is_money { money(value, if step < 5.0 { 2 } else { 0 }) } else { number(value, 0) };
        let levels = (0..=steps as u32).map(f64::from).map(|it| Label { at: width(it, steps), text: show(it * step) });

        let tick = round_time(seconds / 7.0);
        let times = (0..=(seconds / tick) as u32).map(|index| f64::from(index) * tick);
        let time = |at| Label { at: width(at, seconds), text: if at == 0.0 { "0".to_owned() } else { span(at) } };

        let values = || runs.last().into_iter().flat_map(|(_, steps)| steps).map(|(_, value)| *value);
        let (low, high) = (values().reduce(f64::min).unwrap_or(0.0), values().fold(0.0, f64::max));
        let (low, high) = (show(low), show(high));
        Self {
            title: title.to_owned(),
            summary: if low == high { format!("{low} throughout") } else { format!("from {low} to {high}") },
            levels: levels.collect(),
            times: times.map(time).collect(),
            lines: runs.iter().map(|(class, it)| Line { class, path: path(it, seconds, steps * step) }).collect(),
            outages: Vec::new(),
        }
    }
}

fn path(steps: &Steps, seconds: f64, top: f64) -> String {
    let (mut path, mut last) = (String::new(), None);
    for (at, value) in steps {
        let (x, y) = (SIDE * at / seconds, (SIDE * (1.0 - value / top)).round());
        // Writing to a string cannot fail.
        let _ = match last.replace(y) {
            None => write!(path, "M0 {y}"),
            Some(last) if last == y => Ok(()),
            Some(_) => write!(path, "H{x:.1}V{y}"),
        };
    }
    if path.is_empty() { format!("M0 {SIDE}") } else { format!("{path}H{SIDE}") }
}

/// To 1, 2 or 5 times a power of ten.
fn round_up(value: f64) -> f64 {
    let power = 10_f64.powf(value.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|it| it * power).find(|it| *it >= value).unwrap_or(10.0 * power)
}

/// Up to a time that a clock or a calendar would show.
fn round_time(seconds: f64) -> f64 {
    let units: [(f64, &[f64]); 4] = [
        (1.0, &[1.0, 2.0, 5.0, 10.0, 15.0, 30.0]),
        (60.0, &[1.0, 2.0, 5.0, 10.0, 15.0, 30.0]),
        (3600.0, &[1.0, 2.0, 4.0, 6.0, 12.0]),
        (86_400.0, &[1.0, 2.0, 7.0, 14.0, 30.0, 60.0]),
    ];
    let mut times = units.into_iter().flat_map(|(unit, amounts)| amounts.iter().map(move |amount| amount * unit));
    times.find(|time| *time >= seconds).unwrap_or(seconds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_steps_at_each_change_under_a_round_top() {
        let chart = Chart::new("", false, 3600.0, &[("", vec![(0.0, 3.0), (900.0, 3.0), (1800.0, 7.0)])]);
        assert_eq!(chart.lines[0].path, "M0 625H500.0V125H1000");
        assert_eq!(Vec::from_iter(chart.levels.iter().map(|it| &*it.text)), ["0", "2", "4", "6", "8"]);
        assert_eq!(
            Vec::from_iter(chart.times.iter().map(|it| &*it.text)),
            ["0", "10m", "20m", "30m", "40m", "50m", "1h"]
        );
    }

    #[test]
    fn bars_count_every_eviction_once() {
        let series = [(0.0, 1), (30.0, 2), (60.0, 4), (90.0, 8)].map(|(at, evictions)| Point {
            at,
            evictions,
            ..<_>::default()
        });
        let report = Report { seconds: 90.0, series: series.into(), ..Report::default() };
        assert_eq!(evictions(&report, 60.0), [(0.0, 7.0), (60.0, 8.0)]);
    }
}
