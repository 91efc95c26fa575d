//! What a simulation found. The warm-up is in no figure. Times are in seconds from its end, and means are over time.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub seconds: f64,
    /// In dollars, of the commitments and of the nodes whose price is known.
    pub cost: f64,
    pub mean_hourly_cost: f64,
    /// The rest of the cost is for empty nodes and unused commitments.
    pub cost_by_namespace: BTreeMap<String, f64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub commitments: BTreeMap<String, CommitmentCost>,
    /// For how many hours the on-demand use that no commitment covered had each list price, in tenths of a cent.
    #[serde(skip)]
    pub uncovered_hours: BTreeMap<u64, f64>,
    /// By pool: why its drift stood halted at the end.
    #[serde(skip)]
    pub halted_drifts: BTreeMap<String, String>,
    pub nodes: Nodes,
    pub pods: Pods,
    pub outages: Outages,
    /// From a pod's creation to its binding. One that is never bound counts until its deletion, or the end.
    pub pod_wait_seconds: Waits,
    /// At most 1,001 evenly spaced points, from the start to the end.
    pub series: Vec<Point>,
}

/// In dollars, over the run.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct CommitmentCost {
    pub cost: f64,
    pub unused: f64,
}

/// The further commitment that would have made the same nodes cheapest.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CommitmentAdvice {
    pub discount: f64,
    pub hourly_amount: f64,
    /// Over the run.
    pub saving: f64,
    /// The share of it that would have been used.
    pub utilization: f64,
}

impl Report {
    /// One more dollar of cover pays if it is in use for more than `1 - discount` of the time.
    pub fn cheapest_commitment(&self, discount: f64) -> CommitmentAdvice {
        let levels = || self.uncovered_hours.iter().map(|(level, hours)| (*level as f64 / 1000.0, *hours));
        let (all_hours, mut in_use) = (levels().map(|(_, hours)| hours).sum::<f64>(), 0.0);
        let pays = |(_, hours): &(f64, f64)| {
            in_use += hours;
            in_use > (1.0 - discount) * all_hours
        };
        let cover = levels().rev().find(pays).map_or(0.0, |(level, _)| level);
        let covered: f64 = levels().map(|(level, hours)| level.min(cover) * hours).sum();
        let hourly_amount = cover * (1.0 - discount);
        let utilization = if cover > 0.0 { covered / (cover * all_hours) } else { 0.0 };
        CommitmentAdvice { discount, hourly_amount, saving: covered - hourly_amount * all_hours, utilization }
    }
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
    /// On a node when it got an interruption notice.
    pub interrupted: u64,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peak_is_worth_a_commitment_only_at_a_discount_above_its_idle_time() {
        let report = Report { uncovered_hours: [(1000, 6.0), (3000, 4.0)].into(), ..Report::default() };
        let advice = |discount| {
            let CommitmentAdvice { hourly_amount, saving, utilization, .. } = report.cheapest_commitment(discount);
            [hourly_amount, saving, utilization]
        };
        assert_eq!(advice(0.5), [0.5, 5.0, 1.0]);
        assert_eq!(advice(0.75), [0.75, 10.5, 0.6]);
        assert_eq!(advice(0.0), [0.0; 3]);
    }
}
