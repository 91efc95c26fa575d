//! What a plan does for each gang, for people and for scripts.

use std::collections::BTreeSet;
use std::io;

use joiner_model::{GangOutcome, GangPlaces, Plan};
use serde_json::{Value, json};

use super::grid::Page;
use super::{abridged, count};
use crate::kind;

pub(super) fn write(page: &mut Page, plan: &Plan) -> io::Result<()> {
    let sentence = |GangOutcome { gang, result }: &GangOutcome| match result {
        Ok(places) => format!("{gang} {}.", placed(places)),
        Err(why) => format!("{gang} gets nothing: it {why}."),
    };
    page.list("Gangs", &Vec::from_iter(plan.gangs.iter().map(sentence)))
}

/// A clause whose subject is the gang.
pub(crate) fn placed(GangPlaces { claims, nodes, domains }: &GangPlaces) -> String {
    let sorts = [(claims.len(), "new node"), (nodes.len(), "existing node")];
    let sorts: Vec<_> = sorts.into_iter().filter(|(number, _)| *number > 0).map(|(n, noun)| count(n, noun)).collect();
    let domains = BTreeSet::from_iter(domains.values().flatten().map(|(key, value)| format!("{key}={value}")));
    let within = if domains.is_empty() { String::new() } else { format!(", in {}", abridged(domains.iter(), 4)) };
    match sorts.is_empty() {
        true => format!("has its minimum already{within}"),
        false => format!("gets its minimum on {}{within}", sorts.join(" and ")),
    }
}

pub(super) fn json(GangOutcome { gang, result }: &GangOutcome) -> Value {
    let nothing = GangPlaces::default();
    let (GangPlaces { claims, nodes, domains }, why) = (result.as_ref().unwrap_or(&nothing), result.as_ref().err());
    json!({
        "object": gang.to_string(), "nodeClaims": claims, "nodes": nodes, "domains": domains,
        "kind": why.map(|why| kind::of_gang_refusal(why)), "reason": why.map(ToString::to_string),
    })
}
