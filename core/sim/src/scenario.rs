//! What a simulation is given.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use joiner_flags::PlanningFlags;
use joiner_model::{Catalog, Labels, RepairPolicy, Text, Timestamp};
use kube::core::ApiResource;
use serde_json::Value;

pub struct Scenario {
    /// The cluster at the start, as manifests or as an API server returned them. Node classes need no status.
    pub objects: Vec<Value>,
    pub cloud: Cloud,
    pub planning: PlanningFlags,
    /// In order of `at`. It is read as the run goes, so it need not fit in memory.
    pub timeline: Box<dyn Iterator<Item = Event>>,
    /// The date at which the warm-up ends.
    pub start: Timestamp,
    pub warm_up: Duration,
    pub duration: Duration,
    pub seed: u64,
    pub delays: Delays,
}

#[derive(Clone)]
pub struct Cloud {
    /// The kind of the node classes.
    pub class: ApiResource,
    /// By class name. A class that is not here, such as one that the timeline adds, gets `default_catalog`.
    pub catalogs: BTreeMap<String, Arc<Catalog>>,
    pub default_catalog: Arc<Catalog>,
    /// By pool: its class's catalogue with its NodeOverlays, at which its nodes are billed.
    pub pool_catalogs: BTreeMap<Text, Arc<Catalog>>,
    pub repair_policies: Vec<RepairPolicy>,
}

#[derive(Clone, Debug)]
pub struct Delays {
    /// From a launch until the node is Ready.
    pub node_boot: RangeInclusive<Duration>,
    /// From a binding until the pod is Ready. It is drawn once for each workload. DaemonSet pods start at once.
    pub pod_start: RangeInclusive<Duration>,
    pub pod_stop: RangeInclusive<Duration>,
}

impl Default for Delays {
    fn default() -> Self {
        let seconds = |low, high| Duration::from_secs(low)..=Duration::from_secs(high);
        Self { node_boot: seconds(30, 60), pod_start: seconds(5, 25), pod_stop: seconds(2, 10) }
    }
}

#[derive(Clone, Debug)]
pub struct Event {
    /// From the end of the warm-up.
    pub at: Duration,
    pub action: Action,
    /// Names the event in errors, such as `day.jsonl:12`.
    pub origin: String,
}

#[derive(Clone, Debug)]
pub enum Action {
    /// Creates the object, or replaces its spec, labels and annotations.
    Apply(Value),
    /// A merge patch, with the object's `apiVersion`, `kind`, name and namespace.
    Patch(Value),
    /// Needs only the object's `apiVersion`, `kind`, name and namespace.
    Delete(Value),
    /// `count` of the nodes that have these labels get two minutes' notice, and are then taken away.
    Interruption { labels: Labels, count: usize },
    /// The offerings that have these labels cannot be launched for so long.
    Shortage { labels: Labels, duration: Duration },
}

impl Action {
    /// An annotation on a pod or pod template, such as `90s`: the pod succeeds after it has run for so long.
    pub const RUN_TIME: &str = "joiner.sh/simulated-run-time";
    /// A label of a node: its pods restart and never turn Ready, except for DaemonSets'.
    pub const CRASH: &str = "joiner.sh/simulated-crash";
}

impl Cloud {
    pub(crate) fn well_known_labels(&self) -> BTreeSet<Text> {
        let catalogs = self.catalogs.values().chain([&self.default_catalog]);
        catalogs.flat_map(|catalog| catalog.provided_keys()).cloned().collect()
    }
}
