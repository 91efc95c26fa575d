//! What must hold of every plan, tried on generated clusters.
//!
//! `JOINER_PROPERTY_SEEDS=a..b` picks other seeds. A failure is shown on the smallest cluster that still has it.

mod cache;
mod cluster;
mod devices;
mod disruption;
mod effort;
mod gangs;
mod provisioning;
mod shrink;
mod workload;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use cluster::Case;
use joiner_model::{Inputs, Plan, Snapshot};
use joiner_test::describe;
use joiner_test::random::seeds;

/// How a property failed: a kind, which shrinking keeps, and the details.
struct Failure(String, String);

type Verdict = Result<(), Failure>;

fn for_each_case(cases: u64, generate: fn(u64) -> Case, property: impl Fn(&Snapshot, &Inputs) -> Verdict) {
    let judge = |case: &Case| {
        let verdict = catch_unwind(AssertUnwindSafe(|| property(&case.snapshot, &case.inputs)));
        verdict.unwrap_or_else(|_| Err(Failure("Panic".into(), String::new()))).err()
    };
    let mut failed: BTreeMap<String, Vec<u64>> = BTreeMap::new();
    for seed in seeds("JOINER_PROPERTY_SEEDS", cases.div_ceil(3), cases) {
        if let Some(Failure(kind, _)) = judge(&generate(seed)) {
            failed.entry(kind).or_default().push(seed);
        }
    }
    let reports = failed.iter().map(|(kind, seeds)| {
        let case = shrink::minimise(generate(seeds[0]), |case| judge(case).is_some_and(|failure| failure.0 == *kind));
        let details = judge(&case).map(|failure| failure.1).unwrap_or_default();
        let (first, cluster) = (&seeds[..seeds.len().min(10)], describe::snapshot(&case.snapshot));
        format!("\n== {kind} in {} cases, first {first:?} ==\n{cluster}\n--\n{details}\n", seeds.len())
    });
    assert!(failed.is_empty(), "{}", reports.collect::<String>());
}

fn passes(faults: Vec<joiner_check::Fault>, plan: &Plan) -> Verdict {
    let Some(fault) = faults.first() else { return Ok(()) };
    Err(Failure(format!("{:?}", fault.rule), format!("{}\n--\n{fault}", describe::plan(plan))))
}

fn audited_provisioning(snapshot: &Snapshot, inputs: &Inputs) -> Result<Plan, Failure> {
    let plan = joiner_planner::provision(snapshot, inputs);
    passes(joiner_check::audit_provisioning(snapshot, inputs, &plan), &plan).map(|()| plan)
}

fn audited_plan(snapshot: &Snapshot, inputs: &Inputs) -> Result<Plan, Failure> {
    let plan = joiner_planner::plan(snapshot, inputs);
    passes(joiner_check::audit(snapshot, inputs, &plan), &plan).map(|()| plan)
}

fn same(before: &Plan, after: &Plan) -> Verdict {
    let details = || format!("{}\n-- became --\n{}", describe::plan(before), describe::plan(after));
    if before == after { Ok(()) } else { Err(Failure("Changed".into(), details())) }
}

/// The same cluster with every list backwards, and no value shared between its parts.
fn reordered(snapshot: &Snapshot) -> Snapshot {
    let json = serde_json::to_value(snapshot).expect("a snapshot is JSON");
    let mut other: Snapshot = serde_json::from_value(json).expect("a snapshot can be read back");
    other.pools.reverse();
    other.nodes.reverse();
    other.daemons.reverse();
    other.pdbs.reverse();
    other.gangs.reverse();
    shrink::edit_pods(&mut other, |pods| pods.reverse());
    other
}
