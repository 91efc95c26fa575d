//! Cost by pool and by namespace, before and after. Each breakdown adds up to the whole.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use joiner_model::{Node, Price, Snapshot, keys};

use super::boxes::totals;
use super::{monthly, width};
use crate::words::printable;

const MAX_SHARES: usize = 12;

pub(super) struct Breakdown {
    pub(super) subject: &'static str,
    pub(super) method: &'static str,
    pub(super) shares: Vec<Share>,
}

pub(super) struct Share {
    pub(super) name: String,
    /// The row is a total such as "No pool", not a real pool or namespace.
    pub(super) is_remainder: bool,
    pub(super) costs: [String; 2],
    pub(super) widths: [String; 2],
}

/// `None` is what belongs to no pool or namespace.
type Sums<'a> = BTreeMap<Option<&'a str>, [Price; 2]>;

pub(super) fn by_pool(snapshots: [&Snapshot; 2]) -> Breakdown {
    let mut sums = Sums::new();
    for (side, node, price) in priced(snapshots) {
        add(&mut sums, node.pool().map(|pool| &**pool), side, price);
    }
    Breakdown {
        subject: "pool",
        method: "Before any commitment, for a month of 730 hours.",
        shares: shares(sums, "No pool"),
    }
}

pub(super) fn by_namespace(snapshots: [&Snapshot; 2]) -> Breakdown {
    let mut sums = Sums::new();
    for (side, node, price) in priced(snapshots) {
        let mut unrequested = price;
        for resource in [keys::CPU, keys::MEMORY] {
            let (requested, allocatable) = totals([node].into_iter(), resource);
            for pod in node.pods.iter() {
                let part = pod.shape.requests.get(resource) as f64 / allocatable.max(requested).max(1.0);
                let cost = price.scaled(part / 2.0);
                add(&mut sums, Some(&pod.namespace), side, cost);
                unrequested = unrequested - cost;
            }
        }
        add(&mut sums, None, side, unrequested.max(Price::ZERO));
    }
    let method = "Half of a node's price is shared out by CPU requests, and half by memory requests.";
    Breakdown { subject: "namespace", method, shares: shares(sums, "Unrequested room") }
}

fn priced(snapshots: [&Snapshot; 2]) -> impl Iterator<Item = (usize, &Node, Price)> {
    let sides = snapshots.into_iter().enumerate();
    sides.flat_map(|(side, snapshot)| snapshot.nodes.iter().filter_map(move |node| Some((side, &**node, node.price?))))
}

fn add<'a>(sums: &mut Sums<'a>, name: Option<&'a str>, side: usize, price: Price) {
    let sum = &mut sums.entry(name).or_default()[side];
    *sum = *sum + price;
}

fn shares(mut sums: Sums, nobody: &str) -> Vec<Share> {
    let unowned = sums.remove(&None).map(|costs| (nobody.to_owned(), true, costs));
    let mut rows: Vec<_> =
        sums.into_iter().map(|(name, costs)| (printable(name.unwrap_or_default()), false, costs)).collect();
    rows.sort_by_key(|(.., [before, after])| Reverse(*before.max(after)));
    if rows.len() > MAX_SHARES {
        let rest = rows.split_off(MAX_SHARES - 1);
        let costs = [0, 1].map(|side| rest.iter().map(|(.., costs)| costs[side]).sum());
        rows.push((format!("{} others", rest.len()), true, costs));
    }
    rows.extend(unowned);
    let most = rows.iter().flat_map(|(.., costs)| *costs).max().unwrap_or_default().dollars();
    let share = |(name, is_remainder, costs): (String, bool, [Price; 2])| Share {
        name,
        is_remainder,
        costs: costs.map(monthly),
        widths: costs.map(|cost| width(cost.dollars(), most)),
    };
    rows.into_iter().map(share).collect()
}
