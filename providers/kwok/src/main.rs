//! The controller on the simulated cloud.

use std::path::PathBuf;
use std::process::ExitCode;

use joiner_controller::{Options, parse_flags, run, run_clean_up};
use joiner_crds::KWOKNodeClass;
use joiner_kwok_model::{default_catalog, read_catalog};
use kube::core::ApiResource;

/// Joiner's controller, on a simulated cloud whose instances are Node objects with no kubelet
#[derive(clap::Parser)]
#[command(version)]
struct Flags {
    /// A JSON file of instance types [default: 144 made-up ones]
    #[arg(long, env)]
    instance_types_file_path: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

fn main() -> ExitCode {
    let Flags { instance_types_file_path, options } = parse_flags();
    if options.clean_up {
        return run_clean_up(&options, &ApiResource::erase::<KWOKNodeClass>(&()));
    }
    match instance_types_file_path.as_deref().map_or_else(|| Ok(default_catalog()), read_catalog) {
        Ok(catalog) => {
            run(options, async |host| Ok(joiner_kwok::Kwok::new(host.client(), host.runtime().clone(), catalog.into())))
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}
