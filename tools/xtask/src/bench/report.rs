//! What a benchmark measured.

use std::fmt;

use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    pub(super) workload: String,
    pub(super) seed: u64,
    pub(super) scale_up: ScaleUp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) consolidation: Option<Consolidation>,
}

/// The cluster and the controller at the end of a phase.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PhaseResult {
    pub(super) pods: usize,
    pub(super) nodes: usize,
    pub(super) hourly_cost: f64,
    pub(super) lower_bound: f64,
    /// Like `peak_mib`, since the controller started.
    pub(super) cpu_seconds: f64,
    #[serde(rename = "peakMiB")]
    pub(super) peak_mib: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ScaleUp {
    #[serde(flatten)]
    pub(super) phase_result: PhaseResult,
    pub(super) solve_seconds: Option<f64>,
    pub(super) all_bound_seconds: f64,
    pub(super) preemptions: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Consolidation {
    #[serde(flatten)]
    pub(super) phase_result: PhaseResult,
    pub(super) hourly_cost_before: f64,
    pub(super) seconds: f64,
    pub(super) evictions: usize,
    pub(super) nodes_launched: usize,
}

impl fmt::Display for PhaseResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pods, nodes, hourly_cost, lower_bound, cpu_seconds, peak_mib } = self;
        writeln!(f, "  Pods            {pods}")?;
        writeln!(f, "  Nodes           {nodes}")?;
        writeln!(f, "  Cost            ${hourly_cost:.3}/h")?;
        writeln!(f, "  Lower bound     ${lower_bound:.3}/h (cost is {:.3} times this)", hourly_cost / lower_bound)?;
        writeln!(f, "  CPU so far      {cpu_seconds:.2} s")?;
        writeln!(f, "  Peak memory     {peak_mib} MiB")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let up = &self.scale_up;
        write!(f, "Scale-up of {}, seed {}\n{}", self.workload, self.seed, up.phase_result)?;
        let solve_time = up.solve_seconds.map_or("not reported".into(), |seconds| format!("{seconds:.4} s"));
        writeln!(f, "  Solve time      {solve_time}")?;
        writeln!(f, "  All bound in    {:.1} s", up.all_bound_seconds)?;
        writeln!(f, "  Preemptions     {}", up.preemptions)?;
        if let Some(down) = &self.consolidation {
            write!(f, "Consolidation, from ${:.3}/h\n{}", down.hourly_cost_before, down.phase_result)?;
            writeln!(f, "  At rest in      {:.1} s", down.seconds)?;
            writeln!(f, "  Evictions       {}", down.evictions)?;
            writeln!(f, "  Nodes launched  {}", down.nodes_launched)?;
        }
        writeln!(
            f,
            "The bound ignores whole nodes, placement rules and NodePools: no controller may be able to reach it."
        )
    }
}
