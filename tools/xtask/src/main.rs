//! Tasks for Joiner's developers: `cargo xtask --help`.

mod bench;
mod catalog;
mod local;
mod machines;
mod pools;
mod workload;

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use tokio::signal::ctrl_c;

/// Tasks for Joiner's developers
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Write crds/yaml from the Rust types
    Crds,
    /// Write the built-in EC2 catalogue from moto's records and a price list
    Catalog(catalog::Options),
    /// Run a throw-away local cluster with Joiner in it, until Ctrl-C
    Cluster {
        /// Run this binary, in place of building joiner-kwok
        #[arg(long, value_name = "PATH")]
        controller: Option<PathBuf>,
    },
    /// Measure a Karpenter-compatible KWOK controller on a real control plane
    Bench(bench::Options),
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
    let result = match Task::parse() {
        Task::Crds => write_crds(),
        Task::Catalog(options) => catalog::run(&options),
        Task::Cluster { controller } => until_interrupted(local::run(controller)).unwrap_or(Ok(())),
        Task::Bench(options) => until_interrupted(bench::run(options)).unwrap_or_else(|| Err(anyhow!("interrupted"))),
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
    let folder = workspace_root().join("crds/yaml");
    fs::create_dir_all(&folder).context("cannot create crds/yaml")?;
    for (name, text) in joiner_crds::yaml_files() {
        fs::write(folder.join(&name), text).with_context(|| format!("cannot write crds/yaml/{name}"))?;
        println!("crds/yaml/{name}");
    }
    Ok(())
}
