//! What a simulation found. The warm-up is in no figure. Times are in seconds from its end, and means are over time.

use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub seconds: f64,
    /// In dollars, of the nodes whose price is known.
    pub cost: f64,
    pub mean_hourly_cost: f64,
    pub nodes: Nodes,
    pub pods: Pods,
    pub outages: Outages,
    /// From a pod's creation to its binding. A pod that is still unbound at the end counts with its wait so far.
    pub pod_wait_seconds: Waits,
    /// At most 1,001 evenly spaced points, from the start to the end.
    pub series: Vec<Point>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Nodes {
    pub mean: f64,
    pub launched: u64,
    /// Those that no catalogue has a price for.
    pub unpriced: u64,
}

/// Without DaemonSets' pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pods {
    pub mean: f64,
    /// Stopped to empty a node.
    pub moved: u64,
    pub preempted: u64,
    /// Of the workloads that have several Ready pods, the share that has them all on one node.
    pub on_one_node: f64,
}

/// An outage is a time in which a workload that had a Ready pod, and wants one, has none.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Outages {
    pub count: u64,
    pub seconds: f64,
    /// The first 1,000.
    pub list: Vec<Outage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Outage {
    pub at: f64,
    pub seconds: f64,
    /// Such as `Deployment shop/web`.
    pub workload: String,
    /// Why its last Ready pod stopped, such as `evicted from node a (Underutilized)`.
    pub cause: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Waits {
    pub mean: f64,
    pub p99: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Point {
    pub at: f64,
    pub hourly_cost: f64,
    pub nodes: usize,
    /// The most since the last point.
    pub pending_pods: usize,
    /// Pods moved since the last point.
    pub evictions: u64,
}
