//! Reports in words, for people or for scripts.

mod cost;
mod estimates;
pub(crate) mod explanation;
mod gangs;
mod gaps;
mod grid;
pub(crate) mod html;
pub(crate) mod json;
mod launches;
pub(crate) mod savings;
pub(crate) mod simulation;
pub(crate) mod table;

use std::collections::BTreeMap;

use joiner_model::{Plan, Snapshot};
use serde::Serialize;

use crate::savings::requests_nothing;
use crate::words::workloads;

/// Where some pools' prices come from.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PriceSource<'a> {
    source: &'a str,
    spot_at_list_price: bool,
    node_pools: Vec<&'a str>,
}

fn price_sources(snapshot: &Snapshot) -> Vec<PriceSource<'_>> {
    let mut sources = BTreeMap::<_, Vec<_>>::new();
    for pool in snapshot.pools.iter().filter(|pool| !pool.catalog.types.is_empty()) {
        sources.entry((&*pool.catalog.price_source, pool.catalog.spot_at_list_price)).or_default().push(&*pool.name);
    }
    let source = |((source, spot_at_list_price), node_pools)| PriceSource { source, spot_at_list_price, node_pools };
    sources.into_iter().map(source).collect()
}

/// The loader's notes, and those that only the plan reveals.
fn notes(loaded: &crate::Loaded, plan: &Plan) -> Vec<String> {
    let mut notes = loaded.notes.clone();
    let unsized_pods = Vec::from_iter(loaded.snapshot.all_pods().map(|pod| &**pod).filter(|pod| requests_nothing(pod)));
    if !unsized_pods.is_empty() {
        let names = workloads(unsized_pods, 3);
        notes.push(format!("Pods with no requests get no room, so the cost is too low for their needs: {names}."));
    }
    for pool in &loaded.snapshot.pools {
        if let Some(why) = &pool.unusable {
            notes.push(format!("NodePool {} launches nothing, because it {why}.", pool.name));
        } else if plan.pools_without_types.contains(&pool.name) {
            notes.push(format!(
                "NodePool {} launches nothing: its requirements exclude every instance type.",
                pool.name
            ));
        }
    }
    notes
}
