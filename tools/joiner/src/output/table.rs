//! The plan for people. Long lists are grouped and cut short; the JSON has everything.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::sync::Arc;

use joiner_model::{Disruption, Kept, Plan, Snapshot, Unplaced, keys};

use super::grid::{MAX_ROWS, Page};
use super::{cost, estimates, gaps, launches, notes};
use crate::savings::WhatIf;
use crate::words::{abridged, count, money, pods_of, workloads};
use crate::{Loaded, kind};

pub(crate) fn write(out: &mut dyn Write, loaded: &Loaded, plan: &Plan, what_if: Option<&WhatIf>) -> io::Result<()> {
    fill(&mut Page::new(out, estimates::caveat(loaded)), loaded, plan, what_if)
}

pub(super) fn fill(page: &mut Page, loaded: &Loaded, plan: &Plan, what_if: Option<&WhatIf>) -> io::Result<()> {
    gaps::write(page, &loaded.gaps)?;
    if plan.claims.is_empty() && plan.disruptions.is_empty() {
        page.heading("No node to launch or remove")?;
    }
    launches::write(page, plan)?;
    placements(page, plan)?;
    super::gangs::write(page, plan)?;
    unschedulable(page, &plan.unschedulable)?;
    moves(page, &loaded.snapshot, plan)?;
    page.list("Drift", &Vec::from_iter(plan.drifts.iter().map(|it| format!("In pool {}, {it}.", it.pool))))?;
    kept(page, plan)?;
    gaps::costs(page, &loaded.gaps, ["Before", "After"], plan.hourly_cost.before, plan.hourly_cost.after)?;
    prices(page, loaded)?;
    what_if.into_iter().try_for_each(|what_if| cost::what_if(page, what_if))?;
    page.list("Notes", &notes(loaded, plan))
}

fn placements(page: &mut Page, plan: &Plan) -> io::Result<()> {
    if plan.placements.is_empty() {
        return Ok(());
    }
    let pods = plan.placements.iter().map(|placement| placement.pods.len()).sum();
    page.heading(&format!("Place {} on {}", count(pods, "pod"), count(plan.placements.len(), "existing node")))?;
    let rows = plan.placements.iter().map(|placement| {
        [placement.node.to_string(), placement.pods.len().to_string(), workloads(pods_of(&placement.pods), 3)]
    });
    page.grid(["NODE", ">PODS", "WORKLOADS"], rows)
}

pub(super) fn unschedulable(page: &mut Page, pods: &[Unplaced]) -> io::Result<()> {
    if pods.is_empty() {
        return Ok(());
    }
    page.heading(&format!("Cannot place {}", count(pods.len(), "pod")))?;
    // Pods of one shape share a reason, which is then worded once.
    let mut worded = HashMap::new();
    let mut groups = BTreeMap::<Arc<str>, Vec<_>>::new();
    for unplaced in pods {
        let reason = worded.entry(Arc::as_ptr(&unplaced.reason)).or_insert_with(|| unplaced.reason.to_string().into());
        groups.entry(Arc::clone(reason)).or_default().push(&*unplaced.pod);
    }
    let groups = largest_first(groups);
    for (reason, pods) in groups.iter().take(MAX_ROWS) {
        page.line(&workloads(pods.iter().copied(), 5))?;
        page.line(&format!("  {reason}"))?;
    }
    page.omitted(groups.len())
}

fn moves(page: &mut Page, snapshot: &Snapshot, plan: &Plan) -> io::Result<()> {
    if plan.disruptions.is_empty() {
        return Ok(());
    }
    let removed = plan.disruptions.iter().map(|disruption| disruption.nodes.len()).sum();
    page.heading(&format!("Remove {} in {}", count(removed, "node"), count(plan.disruptions.len(), "move")))?;
    let nodes: HashMap<_, _> = snapshot.nodes.iter().map(|node| (&node.name, node)).collect();
    let describe = |name| match nodes.get(name).and_then(|node| node.label(keys::INSTANCE_TYPE)) {
        Some(instance_type) => format!("{name} ({instance_type})"),
        None => format!("{name}"),
    };
    let mut disruptions: Vec<_> = plan.disruptions.iter().collect();
    disruptions.sort_by_key(|disruption| Reverse(disruption.saving));
    let rows = disruptions.into_iter().map(|disruption| {
        let removed = disruption.nodes.iter().filter_map(|name| nodes.get(name));
        let evicted = removed.flat_map(|node| node.pods.iter()).filter(|pod| pod.is_reschedulable()).count();
        [
            kind::of_disruption(disruption.reason).to_owned(),
            money(disruption.saving.dollars(), 4),
            evicted.to_string(),
            abridged(disruption.nodes.iter().map(describe), 2),
            destinations(disruption),
        ]
    });
    page.grid(["REASON", ">SAVES HOURLY", ">PODS", "NODES", "PODS GO TO"], rows)
}

fn destinations(disruption: &Disruption) -> String {
    let new = disruption.replacements.iter().map(|claim| &claim.name);
    let names: Vec<_> = new.chain(disruption.placements.iter().map(|placement| &placement.node)).collect();
    if names.is_empty() { "-".to_owned() } else { abridged(names.into_iter(), 3) }
}

fn kept(page: &mut Page, plan: &Plan) -> io::Result<()> {
    if plan.kept.is_empty() {
        return Ok(());
    }
    page.heading(&format!("Keep {}", count(plan.kept.len(), "node")))?;
    let sentence = |kept: &Kept| format!("{} {}", kept.node, kept.reason);
    if plan.kept.len() <= MAX_ROWS {
        return plan.kept.iter().try_for_each(|kept| page.line(&sentence(kept)));
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for kept in &plan.kept {
        groups.entry(kind::of_keep_reason(&kept.reason)).or_default().push(kept);
    }
    let rows = largest_first(groups)
        .into_iter()
        .map(|(kind, alike)| [alike.len().to_string(), kind.into(), sentence(alike[0])]);
    page.grid([">NODES", "REASON", "FOR EXAMPLE"], rows)
}

fn prices(page: &mut Page, loaded: &Loaded) -> io::Result<()> {
    let snapshot = &loaded.snapshot;
    for (commitment, used) in snapshot.commitment_use() {
        let (name, amount) = (&commitment.name, commitment.amount);
        page.line(&format!(
            "This includes Commitment {name}, of {amount}. The nodes use {used} of it before the plan."
        ))?;
    }
    let unpriced = snapshot.nodes.iter().filter(|node| node.price.is_none()).count();
    if unpriced > 0 {
        page.line(&format!("This leaves out {} of unknown price.", count(unpriced, "node")))?;
    }
    cost::sources(page, loaded)
}

fn largest_first<K, V>(groups: BTreeMap<K, Vec<V>>) -> Vec<(K, Vec<V>)> {
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, members)| Reverse(members.len()));
    groups
}
