//! A simulation's report, for people and for scripts. JSON fields may be added, but none is renamed or removed.

use std::io::{self, Write};

use joiner_model::Timestamp;
use joiner_sim::{CommitmentAdvice, Report};
use serde::Serialize;

use super::grid::Page;
use super::{PriceSource, cost, estimates, json, price_sources};
use crate::simulate::{Bill, Simulation};
use crate::words::{HOURS_PER_MONTH, count, money, number, span};

/// A row of the summary: its name, its value, and how to show that.
type Measure = (&'static str, fn(&Report) -> f64, fn(f64) -> String);

const MEASURES: [Measure; 11] = [
    ("Cost", |it| it.cost, |it| money(it, 2)),
    ("Cost of a month like it", |it| it.mean_hourly_cost * HOURS_PER_MONTH, |it| money(it, 2)),
    ("Nodes, on average", |it| it.nodes.mean, |it| number(it, 1)),
    ("Nodes launched", |it| it.nodes.launched as f64, |it| number(it, 0)),
    ("Pods, on average", |it| it.pods.mean, |it| number(it, 1)),
    ("Pods evicted", |it| it.pods.moved as f64, |it| number(it, 0)),
    ("Pods preempted", |it| it.pods.preempted as f64, |it| number(it, 0)),
    ("Wait for a node, mean", |it| it.pod_wait_seconds.mean, span),
    ("Wait for a node, p99", |it| it.pod_wait_seconds.p99, span),
    ("Outages", |it| it.outages.count as f64, |it| number(it, 0)),
    ("Time in outages", |it| it.outages.seconds, span),
];

pub(crate) fn write_table(out: &mut dyn Write, simulation: &Simulation) -> io::Result<()> {
    let page = &mut Page::new(out, estimates::caveat(&simulation.loaded));
    summary(page, simulation)?;
    page.list("Cautions", &cautions(simulation))?;
    breakdown(page, simulation)?;
    for (caption, report) in runs(simulation).filter(|(_, report)| report.outages.count > 0) {
        page.heading(&outages_title(caption, report))?;
        page.grid([">AT", ">LASTS", "WORKLOAD", "CAUSE"], outages(report))?;
    }
    page.list("Notes", &simulation.loaded.notes)
}

/// Each run, with the words that tell it from the other.
pub(super) fn runs(simulation: &Simulation) -> impl Iterator<Item = (&'static str, &Report)> {
    let unedited = simulation.unedited.as_ref().map(|report| (" without the edits", report));
    [(if unedited.is_some() { " with the edits" } else { "" }, &simulation.report)].into_iter().chain(unedited)
}

pub(super) fn setting(simulation: &Simulation) -> String {
    let (length, date) = (span(simulation.report.seconds), simulation.date.strftime("%a %Y-%m-%d %H:%M UTC"));
    format!("{length} from {date}, with seed {}", simulation.seed)
}

pub(super) fn summary(page: &mut Page, simulation: &Simulation) -> io::Result<()> {
    let Simulation { loaded, report, unedited, .. } = simulation;
    page.heading(&format!("Simulated {}", setting(simulation)))?;
    match unedited {
        None => {
            let rows = MEASURES.iter().map(|(name, value, show)| [(*name).to_owned(), show(value(report))]);
            page.grid(["MEASURE", ">VALUE"], rows)?;
        }
        Some(unedited) => {
            let rows = MEASURES.iter().map(|(name, value, show)| {
                let (without, with) = (value(unedited), value(report));
                comparison(name, without, with, *show)
            });
            page.grid(["THE EDITS", ">WITHOUT", ">WITH", ">CHANGE"], rows)?;
        }
    }
    if let Some(actual) = &simulation.actual {
        page.heading("Beside the nodes that really ran, at the same prices")?;
        let values = [actual.cost, actual.mean_hourly_cost * HOURS_PER_MONTH, actual.mean_nodes];
        let rows =
            MEASURES.iter().zip(values).map(|((name, value, show), it)| comparison(name, it, value(report), *show));
        page.grid(["MEASURE", ">ACTUAL", ">SIMULATED", ">CHANGE"], rows)?;
    }
    cost::sources(page, loaded)
}

/// Who caused the cost, and what commitments did or could do about it.
pub(super) fn breakdown(page: &mut Page, simulation: &Simulation) -> io::Result<()> {
    let report = &simulation.report;
    let percent = |share: f64| format!("{}%", number(100.0 * share, 0));
    if report.cost > 0.0 {
        let mut rows = Vec::from_iter(report.cost_by_namespace.iter().map(|(name, cost)| (name.as_str(), *cost)));
        let rest = report.cost - report.cost_by_namespace.values().sum::<f64>();
        rows.extend((rest >= 0.005).then_some(("(empty nodes and unused commitments)", rest)));
        rows.sort_by(|a, b| b.1.total_cmp(&a.1));
        page.heading("Cost by namespace")?;
        let rows = rows.into_iter().map(|(name, cost)| [name.to_owned(), money(cost, 2), percent(cost / report.cost)]);
        page.grid(["NAMESPACE", ">COST", ">SHARE"], rows)?;
    }
    let mut lines = Vec::from_iter(report.commitments.iter().filter(|(_, it)| it.cost > 0.0).map(|(name, it)| {
        format!("{name} cost {}, and {} of it was used.", money(it.cost, 2), percent(1.0 - it.unused / it.cost))
    }));
    lines.extend(simulation.advice.map(|CommitmentAdvice { discount, hourly_amount, saving, utilization }| {
        let (discount, more) = (number(100.0 * discount, 1), if report.commitments.is_empty() { "" } else { " more" });
        if hourly_amount == 0.0 {
            return format!("At {discount}% off, no{more} commitment would have paid: too little runs on demand for long.");
        }
        format!(
            "At {discount}% off, a commitment of {} an hour{more} would have been cheapest. It saves {}, and {} of it is used.",
            money(hourly_amount, 3),
            money(saving, 2),
            percent(utilization)
        )
    }));
    page.list("Commitments", &lines)
}

fn comparison(name: &str, before: f64, after: f64, show: fn(f64) -> String) -> [String; 4] {
    let size = show((after - before).abs());
    let sign = if after < before { "-" } else { "+" };
    let change = if size == show(0.0) { size } else { format!("{sign}{size}") };
    [name.to_owned(), show(before), show(after), change]
}

/// What would make the figures mislead.
pub(super) fn cautions(simulation: &Simulation) -> Vec<String> {
    let mut cautions = Vec::from_iter(super::gaps::caution(&simulation.loaded.gaps));
    for (caption, report) in runs(simulation) {
        if report.nodes.unpriced > 0 {
            let nodes = count(report.nodes.unpriced as usize, "node");
            cautions.push(format!("The cost{caption} leaves out {nodes} of unknown price."));
        }
        if let Some(last) = report.series.last().filter(|last| last.pending_pods > 0) {
            let pods = count(last.pending_pods, "pod");
            cautions.push(format!("The run{caption} ends with {pods} waiting for a node."));
        }
    }
    if let Some(Bill { unpriced_nodes: nodes, workloads_not_simulated: workloads, .. }) = &simulation.actual {
        if !nodes.is_empty() {
            cautions.push(format!("The actual bill leaves out {} of unknown price.", count(nodes.len(), "node")));
        }
        if !workloads.is_empty() {
            let workloads = count(workloads.len(), "workload");
            cautions.push(format!("The actual nodes also ran {workloads} that the simulation lacks."));
        }
    }
    cautions
}

pub(super) fn outages_title(caption: &str, report: &Report) -> String {
    let (total, listed) = (report.outages.count as usize, report.outages.list.len());
    let part = if listed < total { format!(", of which the first {listed} are listed") } else { String::new() };
    format!("{}{caption}{part}", count(total, "outage"))
}

pub(super) fn outages(report: &Report) -> impl ExactSizeIterator<Item = [String; 4]> {
    report.outages.list.iter().map(|it| [span(it.at), span(it.seconds), it.workload.clone(), it.cause.clone()])
}

pub(crate) fn write_json(out: &mut dyn Write, simulation: &Simulation) -> io::Result<()> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Document<'a> {
        start: Timestamp,
        warm_up_seconds: f64,
        seed: u64,
        #[serde(flatten)]
        report: &'a Report,
        #[serde(skip_serializing_if = "Option::is_none")]
        without_edits: Option<&'a Report>,
        #[serde(skip_serializing_if = "Option::is_none")]
        actual: Option<&'a Bill>,
        #[serde(skip_serializing_if = "Option::is_none")]
        commitment_advice: Option<CommitmentAdvice>,
        price_sources: Vec<PriceSource<'a>>,
    }
    let Simulation { loaded, report, .. } = simulation;
    let document = Document {
        start: simulation.date,
        warm_up_seconds: simulation.warm_up.as_secs_f64(),
        seed: simulation.seed,
        report,
        without_edits: simulation.unedited.as_ref(),
        actual: simulation.actual.as_ref(),
        commitment_advice: simulation.advice,
        price_sources: price_sources(&loaded.snapshot),
    };
    json::write_with_remarks(out, loaded, &document)
}
