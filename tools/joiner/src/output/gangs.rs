//! What a plan does for each gang, for people and for scripts.

use std::io;

use joiner_model::{GangOutcome, GangPlacement, Plan};
use serde_json::{Value, json};

use super::grid::Page;
use crate::kind;
use crate::words::gang_placement;

pub(super) fn write(page: &mut Page, plan: &Plan) -> io::Result<()> {
    let sentence = |GangOutcome { gang, result }: &GangOutcome| match result {
        Ok(places) => format!("{gang} {}.", gang_placement(places)),
        Err(why) => format!("{gang} gets nothing: it {why}."),
    };
    page.list("Gangs", &Vec::from_iter(plan.gangs.iter().map(sentence)))
}

pub(super) fn json(GangOutcome { gang, result }: &GangOutcome) -> Value {
    let nothing = GangPlacement::default();
    let (GangPlacement { claims, nodes, domains }, why) = (result.as_ref().unwrap_or(&nothing), result.as_ref().err());
    json!({
        "object": gang.to_string(), "nodeClaims": claims, "nodes": nodes, "domains": domains,
        "kind": why.map(|why| kind::of_gang_refusal(why)), "reason": why.map(ToString::to_string),
    })
}
