//! The savings report, for people and for scripts. JSON fields may be added, but none is renamed or removed.

use std::collections::BTreeMap;
use std::io::{self, Write};

use joiner_model::{Node, Price, Snapshot, keys};
use serde_json::{Value, json};

use super::grid::Page;
use super::{cost, estimates, gaps, json, price_sources, table};
use crate::savings::{Blocker, Move, MovedNode};
use crate::words::{abridged, count, monthly};
use crate::{Loaded, Savings};

pub(crate) fn write_table(out: &mut dyn Write, loaded: &Loaded, savings: &Savings) -> io::Result<()> {
    fill(&mut Page::new(out, estimates::caveat(loaded)), loaded, savings)
}

pub(super) fn fill(page: &mut Page, loaded: &Loaded, savings: &Savings) -> io::Result<()> {
    gaps::write(page, &loaded.gaps)?;
    let label = |when: &str, snapshot: &Snapshot| format!("{when}, {}", count(snapshot.nodes.len(), "node"));
    let labels = [&*label("Now", &savings.before), &*label("At rest", &savings.after)];
    gaps::costs(page, &loaded.gaps, labels, savings.cost_now(), savings.cost_at_rest())?;
    cost::sources(page, loaded)?;

    unpriced(page, savings)?;
    moves(page, &savings.moves)?;
    blockers(page, savings)?;
    table::unschedulable(page, &savings.unschedulable)?;
    page.list("Assumptions", &savings.assumptions)?;
    page.list("Notes", &loaded.notes)
}

fn unpriced(page: &mut Page, savings: &Savings) -> io::Result<()> {
    let mut by_sort = BTreeMap::<_, Vec<_>>::new();
    for node in savings.unpriced() {
        let sort = [keys::INSTANCE_TYPE, keys::ZONE].map(|key| node.label(key).unwrap_or("-"));
        by_sort.entry(sort).or_default().push(&node.name);
    }
    if by_sort.is_empty() {
        return Ok(());
    }
    page.heading(&format!("The cost leaves out {} of unknown price", count(savings.unpriced().count(), "node")))?;
    let rows = by_sort.iter().map(|([instance_type, zone], names)| {
        [names.len().to_string(), (*instance_type).to_owned(), (*zone).to_owned(), abridged(names.iter(), 3)]
    });
    page.grid([">NODES", "TYPE", "ZONE", "NAMES"], rows)?;
    page.line("Give their prices with --instance-types-file-path.")
}

fn moves(page: &mut Page, moves: &[Move]) -> io::Result<()> {
    let Some(last) = moves.last() else { return page.heading("No move is left to make") };
    let evicted = moves.iter().filter(|it| !it.removed.is_empty()).map(|it| it.pods).sum();
    let [total, rounds, evictions] = [(moves.len(), "move"), (last.round, "round"), (evicted, "eviction")];
    let [total, rounds, evictions] = [total, rounds, evictions].map(|(number, noun)| count(number, noun));
    page.heading(&format!("{total} in {rounds}, with {evictions}"))?;
    let list = |nodes: &[MovedNode], name: fn(&MovedNode) -> String| match nodes {
        [] => "-".to_owned(),
        _ => abridged(nodes.iter().map(name), 2),
    };
    let rows = moves.iter().map(|it| {
        let removed = list(&it.removed, |old| format!("{} ({})", old.name, old.instance_type));
        let launched = list(&it.launched, |new| new.instance_type.to_string());
        [it.round.to_string(), it.reason.to_owned(), monthly(it.saving), it.pods.to_string(), removed, launched]
    });
    page.grid([">ROUND", "REASON", ">SAVES MONTHLY", ">PODS", "REMOVES", "LAUNCHES"], rows)
}

fn blockers(page: &mut Page, savings: &Savings) -> io::Result<()> {
    if savings.blockers.is_empty() {
        return Ok(());
    }
    let (blockers, more) = (count(savings.blockers.len(), "blocker"), monthly(savings.saving_without_blockers));
    page.heading(&format!("{blockers}, holding up {more} a month more"))?;
    let rows = savings.blockers.iter().map(|Blocker { object, reason, nodes, node_cost, saving, .. }| {
        let saving = saving.map_or_else(|| "-".to_owned(), monthly);
        [saving, nodes.len().to_string(), monthly(*node_cost), object.clone(), reason.clone()]
    });
    page.grid([">HOLDS UP", ">NODES", ">THEY COST", "OBJECT", "FOR EXAMPLE"], rows)
}

pub(crate) fn write_json(out: &mut dyn Write, loaded: &Loaded, savings: &Savings) -> io::Result<()> {
    let step = |it: &Move| {
        json!({
            "round": it.round, "reason": it.reason, "removed": it.removed, "launched": it.launched, "pods": it.pods,
            "hourlySaving": it.saving.dollars(),
        })
    };
    let blocker = |it: &Blocker| {
        json!({
            "kind": it.kind, "object": it.object, "reason": it.reason, "nodes": it.nodes,
            "hourlyNodeCost": it.node_cost.dollars(), "hourlySaving": it.saving.map(Price::dollars),
        })
    };
    let unpriced = |node: &Node| json!({"name": node.name, "instanceType": node.label(keys::INSTANCE_TYPE), "zone": node.label(keys::ZONE)});
    let report = json!({
        "hourlyCost": {
            "now": savings.cost_now().dollars(),
            "atRest": savings.cost_at_rest().dollars(),
            "withoutBlockers": (savings.cost_at_rest() - savings.saving_without_blockers).dollars(),
        },
        "nodes": {"now": savings.before.nodes.len(), "atRest": savings.after.nodes.len()},
        "moves": Value::from_iter(savings.moves.iter().map(step)),
        "blockers": Value::from_iter(savings.blockers.iter().map(blocker)),
        "unpriced": Value::from_iter(savings.unpriced().map(unpriced)),
        "unschedulable": json::unschedulable(&savings.unschedulable),
        "priceSources": price_sources(&loaded.snapshot),
        "assumptions": savings.assumptions,
    });
    json::write_with_remarks(out, loaded, &report)
}
