//! Compiles a snapshot into the integers and bitsets that the search works on. Nothing here changes afterwards.
//!
//! - A *class* is a set of interchangeable pods. An *attempt* is a class with some of its preferences given up.
//! - A *host* is a node of the snapshot. Resources and volume limits are *axes* of a vector. What is read of nodes
//!   is kept in `node_table`, and of catalogues in `catalog_index`, so the next plan compiles only what has changed.
//! - The *market* is all that the pools could launch. A *cell* is a set of its offerings that no pod, DaemonSet or
//!   topology key tells apart, so a pod's options are a bitset of cells. A *size* is one offering of a cell.
//! - Spread, affinity, host ports and shared volumes all become *rules* on *counters*, which count pods.
//! - A *view* gives each cell's and each host's topology domain, for one key.
//! - Pool limits, reservations and commitments are *accounts* with *balances*. Each new node has *charges* on them.

pub(crate) mod axes;
mod catalog_index;
pub(crate) mod classes;
pub(crate) mod counters;
mod exclusion;
pub(crate) mod hosts;
pub(crate) mod market;
pub(crate) mod node_table;
pub(crate) mod offers;
pub(crate) mod quota;
mod repulsion;
pub(crate) mod rules;
mod shared_claims;
pub(crate) mod templates;
pub(crate) mod views;

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_model::{Inputs, Pod, Rates, Snapshot};

use crate::ids::{ClassId, HostId, PodId};
use axes::Axes;
use classes::Classes;
use counters::Counters;
use hosts::Host;
use market::Market;
use node_table::Nodes;
use rules::NodeFilters;
use views::View;

/// A step is one test of whether a planned or new node can take some pods.
pub(crate) const STEPS_PER_BATCH: i64 = 8192;
const STEPS_PER_POD: i64 = 64;

pub(crate) struct Problem<'s> {
    pub(crate) snapshot: &'s Snapshot,
    pub(crate) inputs: &'s Inputs,
    pub(crate) pods: Vec<&'s Arc<Pod>>,
    pub(crate) axes: Axes,
    pub(crate) filters: NodeFilters,
    pub(crate) counters: Counters,
    pub(crate) market: Market<'s>,
    pub(crate) nodes: Nodes<'s>,
    /// By name.
    pub(crate) hosts: Vec<Host<'s>>,
    /// The hosts that a commitment could cover, by their rates.
    pub(crate) hosts_by_rates: BTreeMap<Rates, Vec<HostId>>,
    pub(crate) views: Vec<View>,
    pub(crate) classes: Classes<'s>,
}

impl<'s> Problem<'s> {
    /// `pods` are all that the search may be asked to place; their positions become their ids.
    pub(crate) fn new(snapshot: &'s Snapshot, inputs: &'s Inputs, pods: Vec<&'s Arc<Pod>>) -> Self {
        let (nodes, axes) = (Nodes::of(snapshot), Axes::new(snapshot, &pods));
        let mut filters = NodeFilters::default();
        let mut counters = Counters::default();
        let mut classes = Classes::group(snapshot, &nodes, inputs, &pods, &axes, &mut filters, &mut counters);
        let market = Market::new(snapshot, &axes, &filters, &counters);
        let hosts = hosts::compile(snapshot, &nodes, &axes, &counters);
        let views = counters.views().map(|spec| View::new(spec, &market, &nodes)).collect();
        classes.resolve(&market, &nodes, &hosts, &filters, &counters);
        let mut hosts_by_rates = BTreeMap::<_, Vec<_>>::new();
        for (at, host) in hosts.iter().enumerate().take_while(|_| !snapshot.commitments.is_empty()) {
            if let Some(rates) = host.node.on_demand.as_ref().and_then(|it| snapshot.commitments.rates(it)) {
                hosts_by_rates.entry(rates).or_default().push(HostId::at(at));
            }
        }
        Self { snapshot, inputs, pods, axes, filters, counters, market, nodes, hosts, hosts_by_rates, views, classes }
    }

    /// Gathers pods by class, in the order in which classes are placed.
    pub(crate) fn batches(&self, pods: impl IntoIterator<Item = PodId>) -> Vec<Batch> {
        let mut pods: Vec<_> = pods.into_iter().map(|pod| (self.classes.of(pod), pod)).collect();
        pods.sort_unstable();
        pods.chunk_by(|a, b| a.0 == b.0)
            .map(|run| Batch {
                class: run[0].0,
                pods: run.iter().rev().map(|(_, pod)| *pod).collect(),
                steps: STEPS_PER_BATCH + STEPS_PER_POD * run.len() as i64,
            })
            .collect()
    }
}

/// Pods of one class that still need a node. They are taken from the end.
#[derive(Clone, Debug)]
pub(crate) struct Batch {
    pub(crate) class: ClassId,
    pub(crate) pods: Vec<PodId>,
    /// Its remaining search steps. Below zero it gets a simpler search, and far below zero none.
    pub(crate) steps: i64,
}
