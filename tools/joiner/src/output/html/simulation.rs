//! A simulation's page: the main figures, four charts, and every outage that the report lists.

use std::io::{self, Write};

use askama::Template;
use joiner_sim::Report;

use super::Figure;
use super::chart::{Chart, charts};
use super::sections::{Part, Section};
use crate::output::estimates;
use crate::output::grid::{Column, Page};
use crate::output::simulation::{breakdown, cautions, outages, outages_title, runs, setting, summary};
use crate::simulate::{Bill, Simulation};
use crate::words::{HOURS_PER_MONTH, count, money, number, printable, span};

#[derive(Template)]
#[template(path = "simulation.html")]
struct Document {
    headline: String,
    caveat: Option<String>,
    setting: String,
    figures: [Figure; 5],
    cautions: Vec<String>,
    is_compared: bool,
    has_actual: bool,
    charts: [Chart; 4],
    sections: Vec<Section>,
}

pub(crate) fn write_simulation(out: &mut dyn Write, simulation: &Simulation) -> io::Result<()> {
    let Simulation { loaded, report, unedited, actual, .. } = simulation;
    let with_outages = runs(simulation).filter(|(_, report)| report.outages.count > 0);
    let mut sections = Vec::from_iter(with_outages.map(|(caption, report)| outage_section(caption, report)));
    let mut page = Page::on(&mut sections);
    summary(&mut page, simulation)?;
    breakdown(&mut page, simulation)?;
    page.list("Notes", &loaded.notes)?;
    page.list("Warnings", &Vec::from_iter(loaded.warnings.iter().map(ToString::to_string)))?;
    drop(page);
    let document = Document {
        headline: headline(report, unedited.as_ref()) + &actual.as_ref().map(beside).unwrap_or_default(),
        caveat: estimates::caveat(loaded).map(|it| printable(&it)),
        setting: setting(simulation),
        figures: figures(report, unedited.as_ref()),
        cautions: cautions(simulation),
        is_compared: unedited.is_some(),
        has_actual: actual.is_some(),
        charts: charts(report, unedited.as_ref(), actual.as_ref()),
        sections,
    };
    document.write_into(out)
}

/// Unlike a [`Page`]'s grid, it leaves no row out.
fn outage_section(caption: &str, report: &Report) -> Section {
    let columns = [("AT", true), ("LASTS", true), ("WORKLOAD", false), ("CAUSE", false)];
    let columns = columns.map(|(title, is_flush_right)| Column { title: title.to_owned(), is_flush_right });
    let rows = outages(report).map(|row| row.map(|cell| printable(&cell)).into());
    let meaning = "In an outage, a workload that had a Ready pod, and wants one, has none.".to_owned();
    let parts = vec![Part::Line(meaning), Part::Grid(columns.into(), rows.collect())];
    Section { title: outages_title(caption, report), parts }
}

fn headline(report: &Report, unedited: Option<&Report>) -> String {
    let length = span(report.seconds);
    let outages = match report.outages.count {
        0 => "no outage".to_owned(),
        outages => count(outages as usize, "outage"),
    };
    match unedited.map(|unedited| report.cost - unedited.cost) {
        None => format!("{} over {length}, with {outages}", money(report.cost, 2)),
        Some(more) if more >= 0.005 => format!("The edits cost {} more over {length}", money(more, 2)),
        Some(more) if more <= -0.005 => format!("The edits save {} over {length}", money(-more, 2)),
        Some(_) => format!("The edits leave the cost of {length} the same"),
    }
}

fn beside(actual: &Bill) -> String {
    let bound = if actual.unpriced_nodes.is_empty() { "" } else { "at least " };
    format!("; the nodes that really ran come to {bound}{}", money(actual.cost, 2))
}

fn figures(report: &Report, unedited: Option<&Report>) -> [Figure; 5] {
    let figure = |name, value: fn(&Report) -> String, detail: fn(&Report) -> String, unit: &str| Figure {
        name,
        before: unedited.map(value),
        after: value(report),
        detail: match unedited.map(detail).filter(|was| *was != detail(report)) {
            Some(was) => format!("{was} → {} {unit}", detail(report)),
            None => format!("{} {unit}", detail(report)),
        },
    };
    [
        figure("Cost", |it| money(it.cost, 2), |it| money(it.mean_hourly_cost * HOURS_PER_MONTH, 0), "a month"),
        figure(
            "Nodes, on average",
            |it| number(it.nodes.mean, 1),
            |it| number(it.nodes.launched as f64, 0),
            "launched",
        ),
        figure("Pods evicted", |it| number(it.pods.moved as f64, 0), |it| number(it.pods.mean, 0), "run on average"),
        figure(
            "Mean wait for a node",
            |it| span(it.pod_wait_seconds.mean),
            |it| span(it.pod_wait_seconds.p99),
            "at p99",
        ),
        figure("Outages", |it| number(it.outages.count as f64, 0), |it| span(it.outages.seconds), "in all"),
    ]
}
