//! Measures any Karpenter-compatible KWOK controller from outside, on a real control plane.

mod bound;
mod report;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use futures::{StreamExt, TryStreamExt, stream};
use joiner_model::keys::INSTANCE_TYPE;
use joiner_test::{Cluster, Controller, User, is_daemon, is_ready, is_running, node_of};
use serde_json::Value;

use self::report::{Consolidation, PhaseResult, Report, ScaleUp};
use crate::instance_types::{self, BenchType};
use crate::workload::{Recipe, Workload};

const SOLVE_SECONDS: &str = "karpenter_scheduler_scheduling_duration_seconds_sum";
const BOOT_TIME: Duration = Duration::from_secs(3);
/// Longer than the longest batching window, so that a node still to be bought is counted.
const SCALE_UP_QUIET: Duration = Duration::from_secs(12);

#[derive(Args)]
pub(crate) struct Scenario {
    /// KIND:PODS, where KIND is services, batch, uniform or preferences
    #[arg(long, default_value = "services:500")]
    workload: Recipe,
    /// Picks the Deployments and NodePools
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Each NodePool's disruption budget: a number of nodes or a percentage
    #[arg(long, default_value = "100%", value_parser = parse_budget)]
    budget: String,
    /// Give each Deployment a PodDisruptionBudget with maxUnavailable 1
    #[arg(long)]
    pdb: bool,
}

fn parse_budget(text: &str) -> Result<String> {
    let (number, most) = text.strip_suffix('%').map_or((text, u32::MAX), |number| (number, 100));
    let valid = !number.starts_with('+') && number.parse::<u32>().is_ok_and(|number| number <= most);
    ensure!(valid, "write a number of nodes or a percentage up to 100, such as 5 or 10%");
    Ok(text.into())
}

impl Scenario {
    fn generate(&self) -> (Workload, Vec<Value>) {
        let workload = Workload::generate(self.workload, self.seed);
        let mut manifests = workload.manifests(&self.budget);
        if self.pdb {
            manifests.extend(workload.disruption_budgets());
        }
        (workload, manifests)
    }

    /// Writes the scenario as input for `joiner plan`.
    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        let manifests = folder.join("manifests.yaml");
        // JSON is YAML, and needs no care over quoting.
        let text: String = self.generate().1.iter().map(|object| format!("---\n{object}\n")).collect();
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(&manifests, text))
            .with_context(|| format!("cannot write {}", manifests.display()))?;
        let types = instance_types::write_kwok_file(&instance_types::on_offer(), folder)?;
        println!("joiner plan -f {} --instance-types-file-path {}", manifests.display(), types.display());
        Ok(())
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Table,
    Json,
}

#[derive(Args)]
pub(crate) struct Options {
    /// The controller to measure, such as target/release/joiner-kwok
    #[arg(long, value_name = "PATH")]
    controller: PathBuf,
    #[command(flatten)]
    scenario: Scenario,
    /// Then shrink every Deployment and measure consolidation
    #[arg(long)]
    consolidate: bool,
    /// Seconds without a change after which consolidation is at rest
    #[arg(long, default_value_t = 200, value_name = "SECONDS")]
    quiet: u32,
    /// The most seconds to wait for each step
    #[arg(long, default_value_t = 1800, value_name = "SECONDS")]
    limit: u32,
    /// Install the CRDs in this folder, in place of Joiner's
    #[arg(long, value_name = "DIR")]
    crds: Option<PathBuf>,
    /// Keep the logs, in a new folder inside this one
    #[arg(long, value_name = "DIR")]
    logs: Option<PathBuf>,
    /// How to print the figures
    #[arg(short, long, default_value = "table")]
    output: Output,
}

pub(crate) async fn run(options: Options) -> Result<()> {
    ensure!(options.controller.is_file(), "--controller {}: no such file", options.controller.display());
    let mut builder = Cluster::builder();
    if let Some(folder) = &options.crds {
        builder = builder.crds_from(folder);
    }
    if let Some(folder) = &options.logs {
        builder = builder.keep_logs_in(folder);
    }
    eprintln!("Starting a control plane");
    let bench = Bench { cluster: builder.start().await?, instance_types: instance_types::on_offer(), options };
    let report = bench.measure().await?;
    match bench.options.output {
        Output::Table => print!("{report}"),
        Output::Json => println!("{}", serde_json::to_string(&report)?),
    }
    Ok(())
}

struct Bench {
    cluster: Cluster,
    instance_types: Vec<BenchType>,
    options: Options,
}

impl Bench {
    async fn measure(&self) -> Result<Report> {
        let Scenario { workload: recipe, seed, .. } = self.options.scenario;
        let (workload, manifests) = self.options.scenario.generate();
        self.cluster.kubelet().set_boot_time(BOOT_TIME);
        self.apply(&manifests).await?;
        let (controller, scale_up) = self.scale_up(&workload).await?;
        let mut report = Report { workload: recipe.to_string(), seed, scale_up, consolidation: None };
        if self.options.consolidate {
            report.consolidation = Some(self.consolidate(&workload.shrunk(seed), &controller).await?);
        }
        Ok(report)
    }

    async fn scale_up(&self, workload: &Workload) -> Result<(Controller, ScaleUp)> {
        self.wait("every pod to be found unschedulable", || {
            let pods = self.cluster.pods();
            pods.iter().filter_map(|pod| pod.status.as_ref()?.conditions.as_ref()).count() == workload.pods()
        })
        .await?;
        let types = instance_types::write_kwok_file(&self.instance_types, self.cluster.folder())?;
        let controller = self.cluster.controller().user(User::Controller);
        let controller = controller.binary(std::path::absolute(&self.options.controller)?);
        let started = Instant::now();
        let controller = controller.env("INSTANCE_TYPES_FILE_PATH", types).start().await?;
        self.wait("every pod to be bound", || self.all_bound(workload)).await?;
        let all_bound_seconds = started.elapsed().as_secs_f64();
        self.come_to_rest(workload, SCALE_UP_QUIET).await?;
        let result = ScaleUp {
            phase_result: self.phase_result(workload, &controller)?,
            solve_seconds: controller.metrics().await?.sum(SOLVE_SECONDS, &[("controller", "provisioner")]),
            all_bound_seconds,
            preemptions: self.cluster.kubelet().counts().preemptions,
        };
        Ok((controller, result))
    }

    async fn consolidate(&self, workload: &Workload, controller: &Controller) -> Result<Consolidation> {
        self.apply(&workload.deployments()).await?;
        self.wait("the Deployments to shrink", || self.all_bound(workload)).await?;
        let (hourly_cost_before, before) = (self.hourly_cost()?, self.cluster.kubelet().counts());
        let started = Instant::now();
        self.apply(&workload.node_pools("0s", &self.options.scenario.budget)).await?;
        let rested = self.come_to_rest(workload, Duration::from_secs(self.options.quiet.into())).await?;
        let after = self.cluster.kubelet().counts();
        Ok(Consolidation {
            phase_result: self.phase_result(workload, controller)?,
            hourly_cost_before,
            seconds: (rested - started).as_secs_f64(),
            evictions: after.pods_stopped - before.pods_stopped,
            nodes_launched: after.nodes_launched - before.nodes_launched,
        })
    }

    async fn apply(&self, objects: &[Value]) -> Result<()> {
        stream::iter(objects)
            .map(|object| self.cluster.apply_object(object))
            .buffered(4)
            .map_ok(drop)
            .try_collect()
            .await
    }

    async fn wait(&self, what: &str, mut condition: impl FnMut() -> bool) -> Result<()> {
        eprintln!("Waiting for {what}");
        self.cluster.wait_up_to(Duration::from_secs(self.options.limit.into()), what, async || Ok(condition())).await
    }

    /// Waits until all pods run, and no node has come or gone and no pod stopped for `quiet`. Returns the last change.
    async fn come_to_rest(&self, workload: &Workload, quiet: Duration) -> Result<Instant> {
        let (mut counts, mut changed) = (self.cluster.kubelet().counts(), Instant::now());
        self.wait(&format!("{quiet:?} without a change"), || {
            let now = self.cluster.kubelet().counts();
            let steady = now == counts
                && self.all_bound(workload)
                && self.cluster.pods().iter().all(|pod| is_daemon(pod) || is_running(pod))
                && self.cluster.nodes().iter().all(|node| is_ready(node) && node.metadata.deletion_timestamp.is_none());
            if !steady {
                (counts, changed) = (now, Instant::now());
            }
            // A daemon that finds no room shows that its node was planned too full.
            changed.elapsed() > quiet && self.stranded_daemons() == 0
        })
        .await?;
        Ok(changed)
    }

    fn stranded_daemons(&self) -> usize {
        self.cluster.pods().iter().filter(|pod| is_daemon(pod) && node_of(pod).is_none()).count()
    }

    fn all_bound(&self, workload: &Workload) -> bool {
        let mut pods = self.cluster.pods();
        pods.retain(|pod| !is_daemon(pod));
        pods.len() == workload.pods() && pods.iter().all(|pod| node_of(pod).is_some())
    }

    /// By the catalogue's price for each node's type, whatever the controller says it paid.
    fn hourly_cost(&self) -> Result<f64> {
        let mut cost = 0.0;
        for node in self.cluster.nodes() {
            let kind = node.metadata.labels.as_ref().and_then(|labels| labels.get(INSTANCE_TYPE));
            let instance_type = self.instance_types.iter().find(|instance_type| Some(&instance_type.name) == kind);
            cost += instance_type
                .with_context(|| format!("a node's instance type, {kind:?}, is not on offer"))?
                .hourly_price;
        }
        Ok(cost)
    }

    fn phase_result(&self, workload: &Workload, controller: &Controller) -> Result<PhaseResult> {
        let usage = controller.usage()?;
        Ok(PhaseResult {
            pods: workload.pods(),
            nodes: self.cluster.nodes().len(),
            hourly_cost: self.hourly_cost()?,
            lower_bound: bound::lower_bound(workload.demand(), Workload::overhead(), &self.instance_types),
            cpu_seconds: usage.cpu.as_secs_f64(),
            peak_mib: usage.peak_bytes >> 20,
        })
    }
}
