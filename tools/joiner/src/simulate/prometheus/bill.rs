//! The nodes that really ran, at the catalogue's prices.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use joiner_model::{Catalog, Commitments, OnDemandUse, Rates, keys};
use joiner_sim::Cloud;
use serde::Serialize;

use super::client::Server;
use super::series::{Coverage, Series, Table, Window};
use crate::words::{abridged, count};

pub(super) const NODES: &str = "kube_node_info";
const MOST_POINTS: usize = 1000;

/// What the nodes that really ran would cost at the prices of the simulation.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Bill {
    /// In dollars, without the unpriced nodes.
    pub(crate) cost: f64,
    pub(crate) mean_hourly_cost: f64,
    pub(crate) mean_nodes: f64,
    pub(crate) unpriced_nodes: BTreeSet<String>,
    /// They ran on these nodes, and the input lacks them.
    pub(crate) workloads_not_simulated: BTreeSet<String>,
    pub(crate) series: Vec<BillPoint>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BillPoint {
    pub(crate) at: f64,
    pub(crate) hourly_cost: f64,
    pub(crate) nodes: usize,
}

/// What a node was, and when. A name may pass to another node, since it often comes from an IP address.
struct Purchase {
    instance_type: String,
    zone: String,
    capacity_type: String,
    pool: String,
    reported: Series,
}

pub(super) struct Nodes {
    lifetimes: Table<1>,
    purchases: BTreeMap<String, Vec<Purchase>>,
}

impl Nodes {
    pub(super) async fn read(server: &Server, mut lifetimes: Table<1>, coverage: &Coverage) -> Result<Self, String> {
        lifetimes.values_mut().for_each(|series| *series = coverage.fill(series));
        let labels = [
            "node",
            "label_node_kubernetes_io_instance_type",
            "label_topology_kubernetes_io_zone",
            "label_karpenter_sh_capacity_type",
            "label_eks_amazonaws_com_capacity_type",
            "label_karpenter_sh_nodepool",
        ];
        let labelled = server.metric("kube_node_labels", labels).await?;
        let labelled = labelled.into_iter().map(|([node, instance_type, zone, karpenter, eks, pool], series)| {
            let capacity_type = if karpenter.is_empty() { eks.to_lowercase().replace('_', "-") } else { karpenter };
            ([node, instance_type, zone, capacity_type, pool], series)
        });
        let metric = "karpenter_nodes_allocatable";
        let cpus = server.selector(metric, &[r#"resource_type="cpu""#]);
        let managed =
            server.query(metric, &cpus, ["node_name", "instance_type", "zone", "capacity_type", "nodepool"]).await?;

        let mut purchases = BTreeMap::<_, Vec<_>>::new();
        for ([node, instance_type, zone, capacity_type, pool], reported) in labelled.chain(managed) {
            if !instance_type.is_empty() {
                purchases.entry(node).or_default().push(Purchase {
                    instance_type,
                    zone,
                    capacity_type,
                    pool,
                    reported,
                });
            }
        }
        Ok(Self { lifetimes, purchases })
    }

    fn purchase(&self, node: &str, life: &Range<usize>) -> Option<&Purchase> {
        let overlap = |purchase: &Purchase| -> usize {
            let spans = purchase.reported.iter().map(|span| &span.points);
            spans.map(|points| points.end.min(life.end).saturating_sub(points.start.max(life.start))).sum()
        };
        let candidates = self.purchases.get(node)?.iter().filter(|purchase| overlap(purchase) > 0);
        candidates
            .max_by_key(|purchase| (!purchase.capacity_type.is_empty(), !purchase.pool.is_empty(), overlap(purchase)))
    }

    /// `None` if no node has a price.
    pub(super) fn bill(
        &self,
        window: Window,
        cloud: &Cloud,
        commitments: &Commitments,
        notes: &mut Vec<String>,
    ) -> Option<Bill> {
        let mut points = vec![(0.0, 0); window.points()];
        let (mut unlabelled, mut unlisted, mut assumed) = (BTreeSet::new(), BTreeMap::new(), BTreeSet::new());
        let (mut is_any_priced, mut coverable) = (false, BTreeMap::<Rates, Vec<u32>>::new());
        for ([node], series) in &self.lifetimes {
            for life in series.iter().map(|span| &span.points) {
                let purchase = self.purchase(node, life);
                let price = purchase.and_then(|purchase| purchase.hourly_price(cloud));
                match (purchase, price) {
                    (None, _) => drop(unlabelled.insert(node)),
                    (Some(purchase), None) => drop(unlisted.insert(node, purchase)),
                    (Some(purchase), Some(_)) => assumed.extend(purchase.capacity_type.is_empty().then_some(node)),
                }
                is_any_priced |= price.is_some();
                if let Some(rates) = purchase.and_then(|it| commitments.rates(&it.on_demand_use(cloud)?)) {
                    let counts = coverable.entry(rates).or_insert_with(|| vec![0; points.len()]);
                    counts[life.clone()].iter_mut().for_each(|count| *count += 1);
                }
                for (hourly_cost, nodes) in &mut points[life.clone()] {
                    *hourly_cost += price.unwrap_or_default();
                    *nodes += 1;
                }
            }
        }

        for (point, (hourly_cost, _)) in points.iter_mut().enumerate() {
            let coverage = commitments.cover_counted(coverable.iter().map(|(rates, counts)| (rates, counts[point])));
            *hourly_cost += (commitments.amount() - coverage.covered).dollars();
        }

        if !unlabelled.is_empty() {
            notes.push(format!(
                "The actual bill lacks {} of unknown type ({}): neither kube_node_labels nor karpenter_nodes_allocatable \
                 has it. Scrape Karpenter or Joiner, or run kube-state-metrics with \
                 --metric-labels-allowlist=nodes=[{},{},{}].",
                count(unlabelled.len(), "node"),
                abridged(unlabelled.iter(), 5),
                keys::INSTANCE_TYPE,
                keys::ZONE,
                keys::CAPACITY_TYPE,
            ));
        }
        if !unlisted.is_empty() {
            let names = unlisted.iter().map(|(node, it)| format!("{node}: {} {}", it.capacity(), it.instance_type));
            notes.push(format!(
                "The actual bill lacks {} that the catalogue has no price for ({}). Give your own with \
                 --instance-types-file-path.",
                count(unlisted.len(), "node"),
                abridged(names, 5)
            ));
        }
        if !assumed.is_empty() {
            let nodes = count(assumed.len(), "node");
            notes.push(format!("The actual bill takes {nodes} with no capacity type for on-demand."));
        }

        let hours = |point| (window.offset(point + 1) - window.offset(point)).as_secs_f64() / 3600.0;
        let cost: f64 = points.iter().enumerate().map(|(point, (hourly_cost, _))| hourly_cost * hours(point)).sum();
        let node_hours: f64 = points.iter().enumerate().map(|(point, (_, nodes))| *nodes as f64 * hours(point)).sum();
        let all_hours = window.length.as_secs_f64() / 3600.0;
        let shown = (0..points.len()).step_by(points.len().div_ceil(MOST_POINTS).max(1)).chain([points.len()]);
        let series = shown.filter_map(|point| {
            let &(hourly_cost, nodes) = points.get(point).or(points.last())?;
            Some(BillPoint { at: window.offset(point).as_secs_f64(), hourly_cost, nodes })
        });
        is_any_priced.then(|| Bill {
            cost,
            mean_hourly_cost: cost / all_hours,
            mean_nodes: node_hours / all_hours,
            unpriced_nodes: unlabelled.into_iter().chain(unlisted.into_keys()).cloned().collect(),
            workloads_not_simulated: BTreeSet::new(),
            series: series.collect(),
        })
    }
}

impl Purchase {
    fn capacity(&self) -> &str {
        if self.capacity_type.is_empty() { keys::ON_DEMAND } else { &self.capacity_type }
    }

    /// Its own pool's comes first, since a class's disks and licences are in its prices.
    fn catalogs<'c>(&self, cloud: &'c Cloud) -> impl Iterator<Item = &'c Arc<Catalog>> {
        cloud.pool_catalogs.get(&*self.pool).into_iter().chain(cloud.catalogs.values()).chain([&cloud.default_catalog])
    }

    fn on_demand_use(&self, cloud: &Cloud) -> Option<OnDemandUse> {
        let labels = [
            (keys::INSTANCE_TYPE, &*self.instance_type),
            (keys::ZONE, &self.zone),
            (keys::CAPACITY_TYPE, self.capacity()),
        ];
        let labels = joiner_model::labels(labels);
        let (instance_type, offering) = self.catalogs(cloud).find_map(|catalog| catalog.offering_of(&labels))?;
        OnDemandUse::of(instance_type, offering)
    }

    /// In the node's zone, or else the mean of the catalogue's zones: a built-in one has those of one region only.
    fn hourly_price(&self, cloud: &Cloud) -> Option<f64> {
        let types = self.catalogs(cloud).filter_map(|it| it.instance_type(&self.instance_type));
        let offerings =
            types.flat_map(|listed| listed.offerings.iter().map(|it| (it, listed.idle_price(it).dollars())));
        let offerings =
            Vec::from_iter(offerings.filter(|(it, _)| it.capacity_type().is_some_and(|it| **it == *self.capacity())));
        let exact = offerings.iter().find(|(it, _)| it.zone().is_some_and(|zone| **zone == *self.zone));
        let mean = || offerings.iter().map(|(_, price)| price).sum::<f64>() / offerings.len() as f64;
        (!offerings.is_empty()).then(|| exact.map_or_else(mean, |(_, price)| *price))
    }
}
