//! Joiner on AWS.
//!
//! | Module | Job |
//! |---|---|
//! | `api` | The SDK's clients, rate limits, paging and batching |
//! | `class` | The status, hash and finalizer of EC2NodeClasses |
//! | `market` | Instance types and prices, and from them each class's catalogue |
//! | `launch` | From a claim to launch templates and a fleet, at most once |
//! | `instances` | Finding, tagging and terminating instances |
//! | `interruption` | The SQS queue, spot notices and status checks |
//! | `switch` | The check that the chart runs before Argo CD replaces Karpenter |
//!
//! What needs no SDK, such as user data and the catalogue's arithmetic, is in `joiner_aws_model`.

mod api;
mod class;
mod cluster;
mod context;
mod drift;
mod gauges;
mod instances;
mod interruption;
mod launch;
mod market;
mod metrics;
mod provider;
mod settings;
mod shifts;
mod switch;
mod tags;
mod tasks;

use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard, PoisonError};

use joiner_cloud::CloudError;
use joiner_controller::{Error, parse_flags, run_clean_up, run_hosted};
use joiner_crds::EC2NodeClass;
use kube::core::ApiResource;
use sha2::{Digest, Sha256};

use crate::settings::Flags;

fn main() -> ExitCode {
    let Flags { export_catalog, check_switch, options, settings } = parse_flags();
    if let Some(path) = export_catalog {
        return exit_code(market::export(&path, &settings));
    }
    if let Some(deployment) = check_switch {
        return exit_code(switch::check(&deployment));
    }
    if options.clean_up {
        return run_clean_up(&options, &ApiResource::erase::<EC2NodeClass>(&()));
    }
    run_hosted(options.clone(), async |host| {
        provider::Aws::start(host, &options, settings).await.map_err(Error::Provider)
    })
}

fn exit_code(outcome: Result<(), impl std::fmt::Display>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

/// Ignores poisoning: each of our locks guards a value that is whole after every statement.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The same number for the same value, in every process.
fn digest(value: &impl serde::Serialize) -> u64 {
    // Our values have only text keys, so they always serialise.
    let hash = Sha256::digest(serde_json::to_vec(value).unwrap_or_default());
    hash.iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte))
}

fn kube_error(error: kube::Error) -> CloudError {
    CloudError::new("KubernetesAPIError", error)
}
