//! Joiner on AWS.
//!
//! Each row uses only the rows below it.
//!
//! | Modules | Job |
//! |---|---|
//! | `provider`, `switch` | The controller's `Provider`; the check that the chart runs before Argo CD replaces Karpenter |
//! | `class`, `drift` | The status, hash and finalizer of EC2NodeClasses; whether an instance still matches its class |
//! | `launch`, `market` | From a NodeClaim to a fleet, at most once; from types and prices to each class's catalogue |
//! | `interruption`, `claim_sync`, `tasks` | The SQS queue, spot notices and status checks; other work that repeats |
//! | `context` | One handle on all that is below |
//! | `catalogs`, `cluster`, `instances`, `observed_memory`, `placement_groups`, `reservations`, `subnets`, `templates`, `zonal_shifts` | One kind of AWS resource each, with what is cached of it |
//! | `api`, `tags`, `gauges`, `metrics` | The SDK's clients, rate limits, paging and batching; ownership tags; metrics |
//!
//! What needs no SDK is in `joiner_aws_model` (user data, catalogues) and `joiner_aws_interface` (flags, metrics).

mod api;
mod catalogs;
mod claim_sync;
mod class;
mod cluster;
mod context;
mod drift;
mod gauges;
mod instances;
mod interruption;
mod launch;
mod market;
mod observed_memory;
mod placement_groups;
mod provider;
mod reservations;
mod subnets;
mod switch;
mod tags;
mod tasks;
mod templates;
mod zonal_shifts;

use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard, PoisonError};

use joiner_aws_interface::Flags;
use joiner_aws_interface::metrics;
use joiner_cloud::CloudError;
use joiner_controller::{Error, parse_flags, run, run_clean_up};
use joiner_crds::EC2NodeClass;
use kube::core::ApiResource;
use sha2::{Digest, Sha256};

fn main() -> ExitCode {
    let Flags { export_catalog, print_commitments, check_switch, options, settings } = parse_flags();
    if let Some(path) = export_catalog {
        return exit_code(market::export(&path, &settings));
    }
    if print_commitments {
        return exit_code(market::print_commitments(&settings));
    }
    if let Some(deployment) = check_switch {
        return exit_code(switch::check(&deployment));
    }
    if options.clean_up {
        return run_clean_up(&options, &ApiResource::erase::<EC2NodeClass>(&()));
    }
    run(options.clone(), async |host| provider::Aws::start(host, &options, settings).await.map_err(Error::Provider))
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
