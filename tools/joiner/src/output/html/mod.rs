//! One self-contained page, without scripts, whose size does not grow with the cluster's.
//!
//! It draws the nodes and the costs, and then shows what the terminal would. The types here hold finished text, and
//! `templates/` lays it out. Users' text passes through `printable` on its way in, and askama escapes it.

mod boxes;
mod chart;
mod costs;
mod palette;
mod sections;
mod simulation;

use std::io::{self, Write};

use askama::Template;
use joiner_model::{Plan, Price, Snapshot, keys};

use super::grid::Page;
use super::{estimates, savings, table};
use crate::savings::WhatIf;
use crate::words::{HOURS_PER_MONTH, count, money, number, printable};
use crate::{Loaded, Savings};
use boxes::Side;
use costs::Breakdown;
use palette::{Palette, Swatch};
use sections::{Part, Section};
pub(crate) use simulation::write_simulation;

pub(crate) fn write_plan(
    out: &mut dyn Write,
    loaded: &Loaded,
    plan: &Plan,
    what_if: Option<&WhatIf>,
) -> io::Result<()> {
    let (launched, removed) = (plan.all_claims().count(), plan.disruptions.iter().map(|it| it.nodes.len()).sum());
    let mut headline = match (launched, removed) {
        (0, 0) => "No node to launch or remove".to_owned(),
        (_, 0) => format!("Launch {}", count(launched, "node")),
        (0, _) => format!("Remove {}", count(removed, "node")),
        _ => format!("Launch {} and remove {removed}", count(launched, "node")),
    };
    match plan.hourly_cost.after - plan.hourly_cost.before {
        Price::ZERO => {}
        more if more > Price::ZERO => headline += &format!(", for {} more a month", monthly(more)),
        less => headline += &format!(", to save {} a month", monthly(Price::ZERO - less)),
    }
    if !loaded.gaps.is_empty() {
        headline = format!("Cannot tell the whole cost. {headline}");
    }
    let costs = [plan.hourly_cost.before, plan.hourly_cost.after];
    let snapshots = [&loaded.snapshot, &joiner_check::apply(&loaded.snapshot, plan)];
    // The headline is about the next moves, which may save money though the edits cost some.
    let caution = what_if.map(|WhatIf { without, with }| {
        format!("At rest, the edits take the monthly cost from {} to {}.", monthly(without.cost), monthly(with.cost))
    });
    let report = Report { command: "plan", headline, caution, captions: ["Before", "After"], snapshots, costs };
    report.write(out, loaded, |page| table::fill(page, loaded, plan, what_if))
}

pub(crate) fn write_savings(out: &mut dyn Write, loaded: &Loaded, savings: &Savings) -> io::Result<()> {
    let (now, at_rest) = (savings.cost_now(), savings.cost_at_rest());
    let headline = match now - at_rest {
        less if !loaded.gaps.is_empty() && less > Price::ZERO => {
            format!("Cannot tell the whole cost. The part that is counted could save {} a month", monthly(less))
        }
        _ if !loaded.gaps.is_empty() => "Cannot tell what this cluster would cost at rest".to_owned(),
        Price::ZERO => "This cluster would cost the same at rest".to_owned(),
        less if less > Price::ZERO => {
            format!(
                "This cluster could save {} a month, {} of its cost",
                monthly(less),
                percent(less.dollars(), now.dollars())
            )
        }
        _ => format!("This cluster would cost {} more a month at rest", monthly(at_rest - now)),
    };
    let snapshots = [&savings.before, &savings.after];
    let report = Report {
        command: "savings",
        headline,
        caution: None,
        captions: ["Now", "At rest"],
        snapshots,
        costs: [now, at_rest],
    };
    report.write(out, loaded, |page| savings::fill(page, loaded, savings))
}

/// A cluster before and after, and the headline about the change.
struct Report<'a> {
    command: &'static str,
    headline: String,
    caution: Option<String>,
    captions: [&'static str; 2],
    snapshots: [&'a Snapshot; 2],
    costs: [Price; 2],
}

#[derive(Template)]
#[template(path = "page.html")]
struct Document<'a> {
    report: &'a Report<'a>,
    caveat: Option<String>,
    time: String,
    figures: [Figure; 4],
    cautions: Vec<String>,
    legend: Vec<Swatch>,
    sides: [Side; 2],
    breakdowns: [Breakdown; 2],
    sections: Vec<Section>,
}

struct Figure {
    name: &'static str,
    /// `None` where there was no cluster before.
    before: Option<String>,
    after: String,
    detail: String,
}

impl Report<'_> {
    /// `fill` writes the text that goes below the pictures.
    fn write(
        &self,
        out: &mut dyn Write,
        loaded: &Loaded,
        fill: impl FnOnce(&mut Page) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut sections = Vec::new();
        let mut page = Page::on(&mut sections);
        fill(&mut page)?;
        page.list("Warnings", &loaded.warnings.iter().map(ToString::to_string).collect::<Vec<_>>())?;
        drop(page);
        // The headline says what a bare heading would.
        sections.retain(|section: &Section| !section.parts.is_empty());

        let palette = Palette::of(self.snapshots[0]);
        let document = Document {
            report: self,
            caveat: estimates::caveat(loaded).map(|it| printable(&it)),
            time: loaded.inputs.now.strftime("%Y-%m-%d %H:%M UTC").to_string(),
            figures: figures(self.snapshots, self.costs, loaded.gaps.is_empty()),
            cautions: self.caution.iter().cloned().chain(cautions(self.snapshots)).collect(),
            legend: palette.legend(),
            sides: boxes::sides(self.snapshots, self.captions, &palette),
            breakdowns: [costs::by_pool(self.snapshots), costs::by_namespace(self.snapshots)],
            sections,
        };
        document.write_into(out)
    }
}

/// What would make the figures mislead.
fn cautions([before, after]: [&Snapshot; 2]) -> Vec<String> {
    let unpriced = before.nodes.iter().filter(|node| node.price.is_none()).count();
    let waiting = boxes::waiting_pods(after).len();
    let cautions = [
        (unpriced, format!("The costs leave out {} of unknown price.", count(unpriced, "node"))),
        (waiting, format!("There is no place for {}.", count(waiting, "pod"))),
    ];
    cautions.into_iter().filter(|(number, _)| *number > 0).map(|(_, caution)| caution).collect()
}

fn figures(snapshots: [&Snapshot; 2], costs: [Price; 2], is_whole: bool) -> [Figure; 4] {
    let has_before = !snapshots[0].nodes.is_empty();
    let figure = |name, [before, after]: [String; 2], [was, is]: [String; 2], unit: &str| Figure {
        name,
        before: has_before.then_some(before),
        after,
        detail: if has_before && was != is { format!("{was} → {is} {unit}") } else { format!("{is} {unit}") },
    };
    let cost = match costs {
        [Price::ZERO, Price::ZERO] if !is_whole => {
            Figure { name: "Monthly cost", before: None, after: "Cannot tell".to_owned(), detail: String::new() }
        }
        _ => {
            let name = if is_whole { "Monthly cost" } else { "Monthly cost, in part" };
            figure(name, costs.map(monthly), costs.map(|cost| money(cost.dollars(), 2)), "an hour")
        }
    };
    let nodes = snapshots.map(|snapshot| number(snapshot.nodes.len() as f64, 0));
    let pods = snapshots.map(|snapshot| number(snapshot.nodes.iter().map(|node| node.pods.len() as f64).sum(), 0));
    let fill = |name, resource| {
        let totals = snapshots.map(|snapshot| boxes::totals(snapshot.nodes.iter().map(|node| &**node), resource));
        let sizes = totals.map(|(_, allocatable)| boxes::amount(allocatable, resource));
        figure(name, totals.map(|(part, whole)| percent(part, whole)), sizes, "allocatable")
    };
    [
        cost,
        figure("Nodes", nodes, pods, "pods on them"),
        fill("CPU requested", keys::CPU),
        fill("Memory requested", keys::MEMORY),
    ]
}

/// Cents matter only in small sums.
fn monthly(price: Price) -> String {
    let dollars = price.dollars() * HOURS_PER_MONTH;
    money(dollars, if dollars != 0.0 && dollars.abs() < 10.0 { 2 } else { 0 })
}

fn percent(part: f64, whole: f64) -> String {
    if whole > 0.0 { format!("{:.0}%", 100.0 * part / whole) } else { "–".to_owned() }
}

/// A share as a CSS length.
fn width(part: f64, whole: f64) -> String {
    format!("{:.1}%", if whole > 0.0 { (100.0 * part / whole).clamp(0.0, 100.0) } else { 0.0 })
}
