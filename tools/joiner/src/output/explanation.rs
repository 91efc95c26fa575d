//! An explanation, for people and for scripts.

use std::io::{self, Write};

use super::estimates;
use super::grid::{MAX_ROWS, Page};
use crate::explain::PoolVerdict;
use crate::words::{abridged, count};
use crate::{Explanation, Loaded};

pub(crate) fn write_table(out: &mut dyn Write, loaded: &Loaded, explanation: &Explanation) -> io::Result<()> {
    let Explanation { subject, outcome, reason, objects, details, until, node_pools, fixes, .. } = explanation;
    let mut sentences = [reason]
        .into_iter()
        .chain(details)
        .chain(node_pools.iter().map(|it| &it.reason))
        .chain(fixes.iter().map(|it| &it.result));
    let shows_price = sentences.any(|sentence| sentence.contains('$'));
    let page = &mut Page::new(out, estimates::caveat(loaded).filter(|_| shows_price));
    page.heading(&format!("{subject} {reason}"))?;
    if let Some(until) = until {
        page.line(&format!("Until {until}."))?;
    }
    details.iter().take(MAX_ROWS).try_for_each(|detail| page.line(detail))?;
    page.omitted(details.len())?;
    if matches!(*outcome, "Keep" | "Unschedulable") {
        page.line(&format!("Look at: {}.", abridged(objects.iter(), 5)))?;
    }

    node_pools.iter().take(MAX_ROWS).try_for_each(|verdict| pool(page, verdict))?;
    page.omitted(node_pools.len())?;

    if *outcome == "Unschedulable" && fixes.is_empty() {
        page.heading("No small change was found that lets it schedule")?;
    }
    for (number, fix) in fixes.iter().enumerate() {
        let changes = count(fix.changes.len(), "change");
        page.heading(&format!("{} {changes}", if number == 0 { "It schedules with" } else { "Or with" }))?;
        fix.changes.iter().try_for_each(|edit| page.line(&format!("{}: {}", edit.object, edit.change)))?;
        page.line(&format!("It then goes to {}.", fix.result))?;
    }
    page.list("Notes", &loaded.notes)
}

fn pool(page: &mut Page, verdict: &PoolVerdict) -> io::Result<()> {
    let weight = if verdict.weight > 0 { format!(" (weight {})", verdict.weight) } else { String::new() };
    page.heading(&format!("Pool {}{weight}: {}", verdict.name, verdict.reason))?;
    let all = ["its catalogue".to_owned(), String::new(), verdict.instance_types.to_string(), String::new()];
    let cuts = verdict.constraints.iter().map(|it| {
        [it.constraint.clone(), it.removed.len().to_string(), it.left.to_string(), abridged(it.removed.iter(), 3)]
    });
    let rows: Vec<_> = [all].into_iter().chain(cuts).collect();
    page.grid(["CONSTRAINT", ">REMOVES", ">TYPES LEFT", "REMOVED"], rows.into_iter())
}
