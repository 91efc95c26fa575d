//! The flags that say what to read.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgMatches, Args, FromArgMatches};
use joiner_manifests::Exclusion;

use crate::planning::{Planning, duration};

const CLUSTER: &str = "Reading a cluster";

#[derive(Args, Clone, Debug)]
#[command(args_override_self = true)]
pub struct Options {
    /// A YAML or JSON file, a folder of them, or - for standard input. Repeat it for more; a later object replaces an
    /// earlier one of the same name. Without it, the current cluster is read
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    pub(crate) files: Vec<PathBuf>,
    /// Files or folders to leave out of a folder: a name at any depth, or a path, with * and ** as wildcards. May be
    /// repeated
    #[arg(long, value_name = "GLOB")]
    pub(crate) exclude: Vec<Exclusion>,
    /// Read the current cluster, and lay the files over it
    #[arg(long)]
    live: bool,
    /// The namespace of a manifest or a pod's name that has none [default: with --live the context's, else default]
    #[arg(short, long)]
    pub(crate) namespace: Option<String>,
    /// Instance types and prices, from `joiner-aws --export-catalog` or in KWOK's format, in place of the built-in catalogues
    #[arg(long, value_name = "FILE")]
    pub(crate) instance_types_file_path: Option<PathBuf>,
    #[command(flatten)]
    planning: Planning,
    /// The planning flags as they were given, to be laid over a snapshot's.
    #[arg(skip)]
    pub(crate) planning_flags: Vec<String>,
    /// Whether to ask a cluster's metrics API what its pods use.
    #[arg(skip)]
    pub(crate) reads_usage: bool,

    /// The kubeconfig file [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", help_heading = CLUSTER)]
    pub(crate) kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME", help_heading = CLUSTER)]
    pub(crate) context: Option<String>,
    /// How long to wait for each answer of the API server
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration, help_heading = CLUSTER)]
    pub(crate) request_timeout: Duration,
}

impl Options {
    /// Parses flags as `joiner plan` does.
    pub fn from_flags(flags: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> Result<Self, clap::Error> {
        let command = Self::augment_args(clap::Command::new("joiner").no_binary_name(true));
        Self::of(&command.try_get_matches_from(flags)?)
    }

    pub(crate) fn of(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self { planning_flags: Planning::given_in(matches), ..Self::from_arg_matches(matches)? })
    }

    pub(crate) fn reads_cluster(&self) -> bool {
        self.live || self.files.is_empty()
    }

    /// A flag that chooses a cluster, though none is read.
    pub(crate) fn unused_cluster_flag(&self) -> Option<&'static str> {
        let given = self.kubeconfig.as_ref().map(|_| "--kubeconfig").or(self.context.as_ref().map(|_| "--context"));
        given.filter(|_| !self.reads_cluster())
    }

    /// As the command line alone has them.
    pub(crate) fn settings(&self) -> joiner_state::Settings {
        self.planning.settings()
    }
}
