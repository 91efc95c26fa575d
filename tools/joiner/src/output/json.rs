//! The plan for scripts. Fields may be added, but none is renamed or removed.

use std::io::{self, Write};
use std::time::Duration;

use joiner_model::{Assignment, Estimate, NewClaim, Plan, Unplaced, keys};
use serde::Serialize;
use serde_json::{Value, json};

use super::{PriceSource, estimates, notes, price_sources};
use crate::gap::Gap;
use crate::savings::{Outcome, WhatIf};
use crate::words::{escaped, expected_label};
use crate::{Loaded, kind};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    cannot_tell: &'a [Gap],
    node_claims: Vec<NodeClaim<'a>>,
    placements: Vec<Placement<'a>>,
    unschedulable: Vec<Unschedulable>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    gangs: Vec<Value>,
    disruptions: Vec<Disruption<'a>>,
    kept: Vec<Kept<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    drifts: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    estimated_prices: Vec<&'a Estimate>,
    hourly_cost: HourlyCost,
    #[serde(skip_serializing_if = "Option::is_none")]
    what_if: Option<Value>,
    price_sources: Vec<PriceSource<'a>>,
    notes: Vec<String>,
    warnings: Vec<String>,
    solve_seconds: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NodeClaim<'a> {
    name: &'a str,
    node_pool: &'a str,
    instance_type: &'a str,
    zone: &'a str,
    capacity_type: &'a str,
    hourly_price: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    commitment: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hourly_extras: Option<f64>,
    pods: Vec<String>,
}

#[derive(Serialize)]
struct Placement<'a> {
    node: &'a str,
    pods: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Unschedulable {
    pod: String,
    kind: &'static str,
    reason: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Disruption<'a> {
    reason: &'static str,
    nodes: Vec<&'a str>,
    replacements: Vec<&'a str>,
    placements: Vec<Placement<'a>>,
    hourly_saving: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    final_hourly_saving: Option<f64>,
}

#[derive(Serialize)]
struct Kept<'a> {
    node: &'a str,
    kind: &'static str,
    reason: String,
}

#[derive(Serialize)]
struct HourlyCost {
    before: f64,
    after: f64,
}

pub(crate) fn write(
    out: &mut dyn Write,
    loaded: &Loaded,
    plan: &Plan,
    what_if: Option<&WhatIf>,
    solve_time: Duration,
) -> io::Result<()> {
    let extras = |claim: &NewClaim| {
        let (_, offering) = loaded.snapshot.pool(&claim.pool)?.catalog.offering_of(&claim.expected.labels)?;
        (!offering.extras.is_zero()).then(|| offering.extras.dollars())
    };
    let node_claims = plan.all_claims().map(|claim| NodeClaim {
        name: &claim.name,
        node_pool: &claim.pool,
        instance_type: &claim.expected.instance_type,
        zone: expected_label(claim, keys::ZONE),
        capacity_type: expected_label(claim, keys::CAPACITY_TYPE),
        hourly_price: claim.expected.price.dollars(),
        commitment: claim.commitment.as_deref(),
        hourly_extras: extras(claim),
        pods: names(&claim.pods),
    });
    let disruptions = plan.disruptions.iter().map(|disruption| Disruption {
        reason: kind::of_disruption(disruption.reason),
        nodes: disruption.nodes.iter().map(|node| &**node).collect(),
        replacements: disruption.replacements.iter().map(|claim| &*claim.name).collect(),
        placements: disruption.placements.iter().map(placement).collect(),
        hourly_saving: disruption.saving.dollars(),
        final_hourly_saving: disruption.final_saving.map(|saving| saving.dollars()),
    });
    let kept = plan.kept.iter().map(|kept| Kept {
        node: &kept.node,
        kind: kind::of_keep_reason(&kept.reason),
        reason: kept.reason.to_string(),
    });
    let report = Report {
        cannot_tell: &loaded.gaps,
        node_claims: node_claims.collect(),
        placements: plan.placements.iter().map(placement).collect(),
        unschedulable: unschedulable(&plan.unschedulable),
        gangs: plan.gangs.iter().map(super::gangs::json).collect(),
        disruptions: disruptions.collect(),
        kept: kept.collect(),
        drifts: Vec::from_iter(plan.drifts.iter().map(|it| {
            let (state, message) = (it.state(), it.to_string());
            serde_json::json!({"nodePool": it.pool, "upToDate": it.up_to_date, "nodes": it.total, "state": state, "message": message})
        })),
        estimated_prices: estimates::of(loaded),
        hourly_cost: HourlyCost { before: plan.hourly_cost.before.dollars(), after: plan.hourly_cost.after.dollars() },
        what_if: what_if.map(|it| json!({"without": outcome(&it.without), "with": outcome(&it.with)})),
        price_sources: price_sources(&loaded.snapshot),
        notes: notes(loaded, plan),
        warnings: loaded.warnings.iter().map(ToString::to_string).collect(),
        solve_seconds: solve_time.as_secs_f64(),
    };
    print(out, &report)
}

/// With the estimates before the report's own fields, and the loader's `cannotTell`, `notes` and `warnings` after them.
pub(crate) fn write_with_remarks(out: &mut dyn Write, loaded: &Loaded, report: &impl Serialize) -> io::Result<()> {
    #[derive(Serialize)]
    struct Remarked<'a, T> {
        #[serde(rename = "estimatedPrices", skip_serializing_if = "Vec::is_empty")]
        estimates: Vec<&'a Estimate>,
        #[serde(flatten)]
        report: T,
        #[serde(rename = "cannotTell", skip_serializing_if = "<[_]>::is_empty")]
        gaps: &'a [Gap],
        notes: &'a [String],
        warnings: Vec<String>,
    }
    let warnings = loaded.warnings.iter().map(ToString::to_string).collect();
    print(
        out,
        &Remarked { estimates: estimates::of(loaded), report, gaps: &loaded.gaps, notes: &loaded.notes, warnings },
    )
}

fn print(out: &mut dyn Write, report: &impl Serialize) -> io::Result<()> {
    writeln!(out, "{}", escaped(&serde_json::to_string_pretty(report)?))
}

pub(super) fn unschedulable(pods: &[Unplaced]) -> Vec<Unschedulable> {
    let describe = |Unplaced { pod, reason }: &Unplaced| Unschedulable {
        pod: pod.to_string(),
        kind: kind::of_unschedulable(reason),
        reason: reason.to_string(),
    };
    pods.iter().map(describe).collect()
}

fn outcome(Outcome { drifted, launched, removed, unschedulable, unpriced, cost, is_at_rest }: &Outcome) -> Value {
    json!({
        "drifted": drifted, "launched": launched, "removed": removed, "unschedulable": unschedulable,
        "unpriced": unpriced, "hourlyCost": cost.dollars(), "atRest": is_at_rest,
    })
}

fn placement(placement: &joiner_model::Placement) -> Placement<'_> {
    Placement { node: &placement.node, pods: names(&placement.pods) }
}

fn names(assignments: &[Assignment]) -> Vec<String> {
    assignments.iter().map(|assignment| assignment.pod.to_string()).collect()
}
