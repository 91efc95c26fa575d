//! Caps on nodes across pools.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{NewClaim, Node, Price, Requirements, Resources, Snapshot, Text, keys};

/// A CapacityQuota. Unlike a pool's limits, it also counts nodes that are leaving, and those that are not ours.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quota {
    pub name: Text,
    pub selector: Requirements,
    /// As [`crate::Pool::limits`].
    pub limits: BTreeMap<Text, i64>,
}

impl Quota {
    pub fn used(&self, snapshot: &Snapshot, resource: &str) -> i64 {
        let nodes = snapshot.nodes.iter().filter(|node| self.selector.matches_with(|key| node.label(key)));
        nodes.map(|node| node.amount(resource)).fold(0, i64::saturating_add)
    }
}

/// What a node counts against a limit on this resource. Its price is in millionths of a dollar.
pub fn amount_of_node(resource: &str, capacity: &Resources, price: Price) -> i64 {
    match resource {
        keys::NODES => 1,
        keys::HOURLY_COST => price.billionths().saturating_add(999) / 1000,
        _ => capacity.get(resource),
    }
}

impl Node {
    /// What it counts against a limit on this resource.
    pub fn amount(&self, resource: &str) -> i64 {
        amount_of_node(resource, &self.capacity, self.highest_price.or(self.price).unwrap_or_default())
    }
}

impl NewClaim {
    /// The most that it could count against a limit on this resource.
    pub fn amount(&self, resource: &str) -> i64 {
        amount_of_node(resource, &self.largest_capacity, self.highest_price)
    }
}
