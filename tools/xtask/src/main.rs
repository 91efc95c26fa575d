//! Tasks for Joiner's developers: `cargo xtask --help`.

mod bench;
mod catalog;
mod instance_types;
mod local;
mod manual;
mod pools;
mod soak;
mod workload;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use tokio::signal::ctrl_c;

/// Tasks for Joiner's developers
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Write crds/yaml and chart/definitions from the Rust types
    Crds,
    /// Write the manual's reference from the built programs, build the book, and check its links
    Manual {
        /// Write nothing, and fail if the reference is out of date
        #[arg(long)]
        check: bool,
    },
    /// Write the built-in EC2 catalogue's hardware from moto's records
    Catalog(catalog::Options),
    /// Run a throw-away local cluster with Joiner in it, until Ctrl-C
    Cluster {
        /// Run this binary, in place of building joiner-kwok
        #[arg(long, value_name = "PATH")]
        controller: Option<PathBuf>,
        /// Open a shell whose kubectl talks to the cluster, and run until that ends
        #[arg(long)]
        shell: bool,
    },
    /// Measure a Karpenter-compatible KWOK controller on a real control plane
    Bench(bench::Options),
    /// Churn a local cluster, and fail if a controller's memory or metric series keep growing
    Soak(soak::Options),
    /// Write a benchmark's manifests and instance types, for `joiner plan`
    Workload {
        /// The folder to write to
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        #[command(flatten)]
        scenario: bench::Scenario,
    },
}

fn main() -> ExitCode {
    let interrupted = || Err(anyhow!("interrupted"));
    let result = match Task::parse() {
        Task::Crds => write_crds(),
        Task::Catalog(options) => catalog::run(&options),
        Task::Manual { check } => until_interrupted(manual::run(check)).unwrap_or_else(interrupted),
        Task::Cluster { controller, shell } => until_interrupted(local::run(controller, shell)).unwrap_or(Ok(())),
        Task::Bench(options) => until_interrupted(bench::run(options)).unwrap_or_else(interrupted),
        Task::Soak(options) => until_interrupted(soak::run(options)).unwrap_or_else(interrupted),
        Task::Workload { out, scenario } => scenario.write(&out),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Gives `None` on Ctrl-C, which drops the task and so its cluster.
#[tokio::main]
async fn until_interrupted(task: impl Future<Output = Result<()>>) -> Option<Result<()>> {
    tokio::select! {
        result = task => Some(result),
        _ = ctrl_c() => None,
    }
}

fn workspace_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn write_crds() -> Result<()> {
    // The chart has copies, because a link out of its folder breaks when the folder is copied.
    for folder in ["crds/yaml", "chart/definitions"] {
        let path = workspace_root().join(folder);
        fs::create_dir_all(&path).with_context(|| format!("cannot create {folder}"))?;
        for (name, text) in joiner_crds::yaml_files() {
            fs::write(path.join(&name), text).with_context(|| format!("cannot write {folder}/{name}"))?;
            println!("{folder}/{name}");
        }
    }
    Ok(())
}
