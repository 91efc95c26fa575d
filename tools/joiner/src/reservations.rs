//! A capacity reservation is billed whether it is used or not, though the planner counts its nodes as nearly free.

use joiner_model::{Node, Plan, Price, Snapshot, keys};

/// A reserved price below this share of the on-demand one only ranks offerings, and is no real price.
const NOMINAL_SHARE: f64 = 1e-4;

/// What a node's place in a reservation costs. `None` if it has none, or its price is not known.
pub(crate) fn billed(snapshot: &Snapshot, node: &Node) -> Option<Price> {
    if keys::capacity_type_of(&node.labels) != keys::RESERVED {
        return None;
    }
    let mut labels = node.labels.clone();
    labels.insert(keys::CAPACITY_TYPE.into(), keys::ON_DEMAND.into());
    let mut pools =
        node.pool().and_then(|name| snapshot.pool(name)).into_iter().chain(snapshot.pools.iter().map(|it| &**it));
    let on_demand = pools.find_map(|pool| Some(pool.catalog.offering_of(&labels)?.1));
    let nominal = on_demand.map_or(Price::ZERO, |it| it.extras + it.instance_price().scaled(NOMINAL_SHARE));
    node.price.filter(|own| *own > nominal).or(on_demand.map(|it| it.price)).filter(|price| *price > Price::ZERO)
}

/// Corrects the plan's totals: a reservation costs as much after its node has gone.
pub(crate) fn add_to(plan: &mut Plan, snapshot: &Snapshot) {
    for node in &snapshot.nodes {
        let Some(billed) = billed(snapshot, node) else { continue };
        let goes = node.leaving || plan.disruptions.iter().any(|it| it.nodes.contains(&node.name));
        let counted = node.price.unwrap_or_default();
        plan.hourly_cost.before = plan.hourly_cost.before + billed - counted;
        plan.hourly_cost.after = plan.hourly_cost.after + if goes { billed } else { billed - counted };
    }
}
