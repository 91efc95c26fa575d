//! What the nodes and the commitments cost, and for whom.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_model::{Catalog, Commitments, OnDemandUse, Price, Role, Text, Timestamp, keys};
use joiner_state::Index;
use serde_json::Value;

use crate::api::json::Fields;
use crate::report::Report;
use crate::scenario::Cloud;

#[derive(Default)]
pub(crate) struct Billing {
    /// By class.
    catalogs: Vec<(String, Arc<Catalog>)>,
    class_label: String,
    pool_catalogs: BTreeMap<Text, Arc<Catalog>>,
    /// `None` if no catalogue has the node.
    nodes: BTreeMap<Text, Option<(Price, Option<OnDemandUse>)>>,
    commitments: Commitments,
    hourly: Hourly,
}

#[derive(Default)]
struct Hourly {
    bill: Price,
    /// By commitment.
    unused: Vec<Price>,
    /// The list price of the on-demand instances that no commitment covers.
    uncovered: Price,
}

impl Billing {
    pub(crate) fn new(cloud: &Cloud) -> Self {
        let catalogs = cloud.catalogs.clone().into_iter().chain([(String::new(), cloud.default_catalog.clone())]);
        let class_label = keys::of_class(&cloud.class.group, &cloud.class.kind);
        Self {
            catalogs: catalogs.collect(),
            class_label,
            pool_catalogs: cloud.pool_catalogs.clone(),
            ..Self::default()
        }
    }

    pub(crate) fn nodes(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn unpriced_nodes(&self) -> usize {
        self.nodes.values().filter(|price| price.is_none()).count()
    }

    pub(crate) fn hourly_cost(&self) -> f64 {
        self.hourly.bill.dollars()
    }

    /// Returns whether its price is known.
    pub(crate) fn add_node(&mut self, name: &Text, node: &Value) -> bool {
        let pairs = node.labels().as_object().into_iter().flatten();
        let mut labels = joiner_model::labels(pairs.map(|(key, value)| (&**key, value.text())));
        keys::insert_capacity_type(&mut labels);
        let own = self.catalogs.iter().filter(|(class, _)| node.labels()[&self.class_label] == **class);
        let of_pool = self.pool_catalogs.get(node.labels()[keys::NODE_POOL].text());
        let mut catalogs = of_pool.into_iter().chain(own.chain(&self.catalogs).map(|(_, catalog)| catalog));
        let found = catalogs.find_map(|catalog| catalog.offering_of(&labels));
        // This cloud always has the cheapest spot pool, so the premium stands for what a real one would pick.
        let price =
            found.map(|(it, offering)| (offering.price - it.planned_credits(offering), OnDemandUse::of(it, offering)));
        let is_known = price.is_some();
        self.nodes.insert(name.clone(), price);
        self.refresh();
        is_known
    }

    pub(crate) fn remove_node(&mut self, name: &Text) {
        self.nodes.remove(name);
        self.refresh();
    }

    pub(crate) fn has_a_commitment_ended(&self, now: Timestamp) -> bool {
        self.commitments.next_end().is_some_and(|end| end <= now)
    }

    pub(crate) fn set_commitments(&mut self, commitments: Commitments) {
        self.commitments = commitments;
        self.refresh();
    }

    fn refresh(&mut self) {
        let priced = || self.nodes.values().flatten().map(|(price, instance)| (*price, instance.as_ref()));
        let instances = || priced().filter_map(|(_, instance)| instance);
        let coverage = self.commitments.cover(instances());
        self.hourly = Hourly {
            bill: self.commitments.amount() + priced().map(|(price, _)| price).sum() - coverage.covered,
            uncovered: instances().map(|it| it.list_price).sum::<Price>() - coverage.covered,
            unused: coverage.unused,
        };
    }

    pub(crate) fn add_time(&self, sums: &mut Report, seconds: f64) {
        let hours = seconds / 3600.0;
        sums.cost += self.hourly_cost() * hours;
        for (commitment, unused) in self.commitments.all().iter().zip(&self.hourly.unused) {
            let sum = sums.commitments.entry(commitment.name.to_string()).or_default();
            sum.cost += commitment.amount.dollars() * hours;
            sum.unused += unused.dollars() * hours;
        }
        *sums.uncovered_hours.entry((self.hourly.uncovered.dollars() * 1000.0).round() as u64).or_default() += hours;
    }

    /// The share of the bill that each namespace causes now. A node is split among its pods by the largest share of it
    /// that each requests. Empty nodes and unused commitments are left over.
    pub(crate) fn namespace_shares(&self, index: &Index) -> BTreeMap<Text, f64> {
        let (mut shares, mut total) = (BTreeMap::<Text, f64>::new(), 0.0);
        for (name, price) in self.nodes.iter().filter_map(|(name, it)| Some((name, it.as_ref()?.0.dollars()))) {
            total += price;
            let pods = || index.pods_on(name).filter(|it| !it.is_finished()).map(|it| &it.pod);
            let Some(node) = index.node(name).filter(|_| pods().any(|pod| pod.role != Role::Daemon)) else { continue };
            let mut weights = BTreeMap::<&Text, f64>::new();
            for pod in pods() {
                let share =
                    |(name, amount): (&Text, i64)| amount as f64 / node.allocatable.get(name).max(amount).max(1) as f64;
                *weights.entry(&pod.namespace).or_default() +=
                    pod.shape.requests.iter().map(share).fold(1e-9, f64::max);
            }
            let sum: f64 = weights.values().sum();
            weights
                .into_iter()
                .for_each(|(name, weight)| *shares.entry(name.clone()).or_default() += price * weight / sum);
        }
        let unused = self.hourly.unused.iter().copied().sum::<Price>().dollars();
        let scale = (1.0 - unused / self.hourly_cost()) / total;
        shares.into_iter().map(|(name, price)| (name, price * scale)).filter(|(_, share)| share.is_finite()).collect()
    }
}
