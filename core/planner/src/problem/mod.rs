//! Compiles a snapshot into the integers and bitsets that the search works on. Nothing here changes afterwards.
//!
//! - Pods that nothing tells apart form a *class*. Each step of giving up preferences is an *attempt*.
//! - Offerings that no pod, DaemonSet or topology key tells apart form a *cell*, so a pod's options are a bitset.
//! - Spread, affinity, host ports and shared volumes all become *rules* on *counters*.
//! - A *view* gives the topology domain of every cell and of every node of the snapshot, which is a *host*.

pub(crate) mod axes;
pub(crate) mod classes;
pub(crate) mod counters;
mod exclusion;
pub(crate) mod hosts;
pub(crate) mod market;
pub(crate) mod offers;
pub(crate) mod quota;
mod repulsion;
pub(crate) mod rules;
mod sharing;
pub(crate) mod templates;
pub(crate) mod views;

use std::sync::Arc;

use joiner_model::{Inputs, Pod, Snapshot};

use crate::ids::{ClassId, PodId};
use axes::Axes;
use classes::Classes;
use counters::Counters;
use hosts::Host;
use market::Market;
use rules::Vocabulary;
use views::View;

/// A step is one look at whether a new node, planned already or not, can take some pods.
pub(crate) const STEPS_PER_BATCH: i64 = 8192;
const STEPS_PER_POD: i64 = 64;

pub(crate) struct Problem<'s> {
    pub(crate) snapshot: &'s Snapshot,
    pub(crate) inputs: &'s Inputs,
    pub(crate) pods: Vec<&'s Arc<Pod>>,
    pub(crate) axes: Axes,
    pub(crate) vocabulary: Vocabulary,
    pub(crate) counters: Counters,
    pub(crate) market: Market<'s>,
    /// By name.
    pub(crate) hosts: Vec<Host<'s>>,
    pub(crate) views: Vec<View>,
    pub(crate) classes: Classes<'s>,
}

impl<'s> Problem<'s> {
    /// `pods` are all that the search may be asked to place; their positions become their ids.
    pub(crate) fn new(snapshot: &'s Snapshot, inputs: &'s Inputs, pods: Vec<&'s Arc<Pod>>) -> Self {
        let axes = Axes::new(snapshot, &pods);
        let mut vocabulary = Vocabulary::default();
        let mut counters = Counters::default();
        let mut classes = Classes::group(snapshot, inputs, &pods, &axes, &mut vocabulary, &mut counters);
        let market = Market::new(snapshot, &axes, &vocabulary, &counters);
        let hosts = hosts::survey(snapshot, &axes, &counters);
        let views = counters.views().map(|spec| View::new(spec, &market, &hosts)).collect();
        classes.resolve(&market, &hosts, &vocabulary, &counters);
        Self { snapshot, inputs, pods, axes, vocabulary, counters, market, hosts, views, classes }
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

/// Pods of one class that still need a place. They are taken from the end.
#[derive(Clone, Debug)]
pub(crate) struct Batch {
    pub(crate) class: ClassId,
    pub(crate) pods: Vec<PodId>,
    /// What is left of its effort. Below zero it gets a plainer search, and in the end none.
    pub(crate) steps: i64,
}
