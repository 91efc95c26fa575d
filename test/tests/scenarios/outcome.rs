//! A plan in the words of a scenario's `expect`, and the comparison of the two.

use std::collections::{BTreeMap, BTreeSet};

use joiner::kind;
use joiner_model::{Assignment, NewClaim, Placement, Plan, Pod, Snapshot, keys};
use serde_json::{Value, json};

/// How many there are of each `app`.
fn count<'a>(pods: impl IntoIterator<Item = &'a Pod>) -> Value {
    let mut counts: BTreeMap<&str, u32> = BTreeMap::new();
    for pod in pods {
        *counts.entry(pod.labels.get("app").unwrap_or(&pod.name)).or_default() += 1;
    }
    json!(counts)
}

fn assigned(pods: &[Assignment]) -> Value {
    count(pods.iter().map(|assignment| &*assignment.pod))
}

fn launches(snapshot: &Snapshot, claims: &[NewClaim]) -> Value {
    let launch = |claim: &NewClaim| {
        let options = joiner_check::options(snapshot, claim);
        let open = |key: &str| BTreeSet::from_iter(options.iter().filter_map(|machine| machine.labels.get(key)));
        let (expected, types) = (&claim.expected, open(keys::INSTANCE_TYPE));
        json!({
            "pool": claim.pool, "pods": assigned(&claim.pods), "labels": claim.labels,
            "drivers": claim.drivers, "resources": Vec::from_iter(claim.requests.iter().map(|(name, _)| name)),
            "type": expected.instance_type, "price": expected.price.dollars(),
            "capacityType": expected.labels.get(keys::CAPACITY_TYPE), "cpu": claim.requests.get(keys::CPU) as f64 / 1000.0,
            "typeCount": types.len(), "types": types, "zones": open(keys::ZONE), "capacityTypes": open(keys::CAPACITY_TYPE),
            "minValuesRelaxed": claim.min_values_relaxed, "overlaid": claim.price_overlaid || claim.capacity_overlaid,
        })
    };
    claims.iter().map(launch).collect()
}

fn places(placements: &[Placement]) -> Value {
    placements.iter().map(|placement| json!({"node": placement.node, "pods": assigned(&placement.pods)})).collect()
}

pub(crate) fn of(snapshot: &Snapshot, plan: &Plan) -> Value {
    let mut refused: BTreeMap<_, Vec<&Pod>> = BTreeMap::new();
    for unplaced in &plan.unschedulable {
        let reason = (kind::of_unschedulable(&unplaced.reason), unplaced.reason.to_string());
        refused.entry(reason).or_default().push(&unplaced.pod);
    }
    let refuse =
        refused.into_iter().map(|((reason, says), pods)| json!({"pods": count(pods), "reason": reason, "says": says}));
    let remove = plan.disruptions.iter().map(|disruption| {
        json!({
            "nodes": disruption.nodes, "nodeCount": disruption.nodes.len(), "reason": format!("{:?}", disruption.reason),
            "launch": launches(snapshot, &disruption.replacements), "place": places(&disruption.placements),
            "nextToGo": disruption.next_to_go,
        })
    });
    let keep = plan.kept.iter().map(|kept| (&kept.node, kind::of_keep_reason(&kept.reason)));
    json!({
        "launch": launches(snapshot, &plan.claims), "place": places(&plan.placements),
        "refuse": Value::from_iter(refuse), "remove": Value::from_iter(remove),
        "removed": plan.disruptions.iter().map(|disruption| disruption.nodes.len()).sum::<usize>(),
        "keep": BTreeMap::from_iter(keep),
        "why": BTreeMap::from_iter(plan.kept.iter().map(|kept| (&kept.node, json!({"says": kept.reason.to_string()})))),
        "cost": plan.hourly_cost.after.dollars(),
    })
}

/// A map may leave fields out, and `any` stands for any value. A list is whole, in any order.
pub(crate) fn meets(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (_, Value::String(word)) if word == "any" => true,
        (Value::Object(actual), Value::Object(expected)) => expected.iter().all(|(field, expected)| {
            actual.get(field).is_some_and(|actual| match field.as_str() {
                "says" => actual.as_str().zip(expected.as_str()).is_some_and(|(whole, part)| whole.contains(part)),
                "pods" => actual == expected,
                _ => meets(actual, expected),
            })
        }),
        (Value::Array(actual), Value::Array(expected)) => pair_up(actual, expected),
        (Value::Number(actual), Value::Number(expected)) => actual.as_f64() == expected.as_f64(),
        _ => actual == expected,
    }
}

fn pair_up(actual: &[Value], expected: &[Value]) -> bool {
    let Some((first, rest)) = expected.split_first() else { return actual.is_empty() };
    (0..actual.len()).any(|at| meets(&actual[at], first) && pair_up(&[&actual[..at], &actual[at + 1..]].concat(), rest))
}
