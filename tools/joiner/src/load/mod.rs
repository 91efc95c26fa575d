//! Manifests or a cluster -> [`Input`] -> the index -> a snapshot, with all that the user should hear about it.

mod alternatives;
mod catalog_file;
mod class_drift;
mod classes;
mod cluster;
mod coverage;
mod edits;
mod findings;
mod manifests;
mod node_groups;
mod prices;
mod resolve;
mod scalers;
mod schema;
mod snapshot;
mod start;
mod unread;
mod usage;
mod validate;
mod variables;
mod versions;

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_manifests::{Diagnostic, Origin};
use joiner_model::{Catalog, Inputs, Snapshot};
use joiner_state::{Note, Object, ObjectKey};
use serde_json::Value;

pub(crate) use cluster::causes;
pub use findings::Failure;
pub(crate) use node_groups::{GroupCatalogs, with_capacity_type};
pub use snapshot::Recording;
pub(crate) use start::{Start, Variant, load_start};
pub(crate) use usage::Usage;
pub(crate) use validate::{Problems, Validator};

use crate::Options;
use crate::gap::Gap;
use crate::planning::Planning;
use catalog_file::CatalogFile;
use classes::Classes;
use edits::Edits;
use findings::{Findings, Location};

/// All that the planner needs, and what was assumed or left out on the way.
#[derive(Debug)]
pub struct Loaded {
    pub snapshot: Snapshot,
    pub inputs: Inputs,
    /// Probable mistakes that do not stop a plan.
    pub warnings: Vec<Diagnostic>,
    pub notes: Vec<String>,
    /// The cluster without the files that were laid over it, if any were.
    pub(crate) unedited: Option<Snapshot>,
    /// The remarks that `notes` sums up, and why each other pod was not planned.
    pub(crate) remarks: Vec<Note>,
    pub(crate) removals: Vec<std::sync::Arc<joiner_crds::NodeRemoval>>,
    /// Schedules and annotations that cannot be read. They are among the warnings, and fail a plan or a simulation.
    pub(crate) pool_errors: Vec<String>,
    pub(crate) is_pool_assumed: bool,
    /// For the nodes that no class prices.
    pub(crate) node_catalogs: Vec<Arc<Catalog>>,
    /// Sorted.
    pub(crate) gaps: Vec<Gap>,
    pub(crate) usage: Usage,
    pub(crate) group_catalogs: GroupCatalogs,
}

/// The objects that were read. The index comes later, since its settings depend on the node classes among them.
#[derive(Default)]
struct Input {
    objects: BTreeMap<ObjectKey, Object>,
    /// The same objects with all their fields. Only a simulation keeps them.
    whole: Option<BTreeMap<ObjectKey, Value>>,
    origins: BTreeMap<ObjectKey, Origin>,
    classes: Classes,
    edits: Edits,
    scalers: scalers::Scalers,
    usage: Usage,
    file: Option<CatalogFile>,
    header: snapshot::Header,
    /// For manifests that name none.
    namespace: Option<String>,
    findings: Findings,
}

/// Reads the current cluster, the files that `options` names, or both.
pub fn load(options: &Options) -> Result<Loaded, Failure> {
    let (input, server) = read(Input::default(), options)?;
    let (input, planning) = input.with_flags(options)?;
    Ok(input.resolve(&planning)?.read_from(server))
}

/// Reads `text` as if it were the one file, called `name`.
pub fn load_text(name: &str, text: &str, options: &Options) -> Result<Loaded, Failure> {
    let input = manifests::read_text(name, text)?;
    let (input, planning) = input.with_flags(options)?;
    input.resolve(&planning)
}

/// Reads as [`load`] does, for a snapshot.
pub fn record(options: &Options) -> Result<Recording, Failure> {
    let (mut input, planning) = read(Input::default(), options)?.0.with_flags(options)?;
    input.header.flags.retain(|flag| !flag.starts_with("--now="));
    input.header.flags.push(format!("--now={}", planning.inputs().now));
    input.header.gaps = std::mem::take(&mut input.findings.gaps);
    let (warnings, notes) = std::mem::take(&mut input.findings).finish();
    input.header.notes = notes;
    Ok(Recording { input, warnings })
}

/// Also returns the API server's address, if one was read.
fn read(input: Input, options: &Options) -> Result<(Input, Option<String>), Failure> {
    if let Some(flag) = options.unused_cluster_flag() {
        let message = format!("{flag} cannot be used with -f alone; add --live to lay the files over that cluster");
        return Err(Findings::default().fail(Diagnostic::in_file("", message)));
    }
    let (mut input, server) = match options.reads_cluster() {
        true => cluster::read(input, options).map(|(input, server)| (input, Some(server)))?,
        false => (input, None),
    };
    if !options.files.is_empty() {
        input.namespace = options.namespace.clone().or(input.namespace);
        input = manifests::read_paths(input, &options.files, &options.exclude)?;
    }
    Ok((input, server))
}

impl Loaded {
    fn read_from(mut self, server: Option<String>) -> Self {
        self.notes.splice(..0, server.map(|url| format!("Read from the cluster at {url}; nothing was written.")));
        self
    }
}

impl Input {
    /// Lays the command line's flags over a snapshot's.
    fn with_flags(mut self, options: &Options) -> Result<(Self, Planning), Failure> {
        self.header.flags.extend_from_slice(&options.planning_flags);
        let planning = Planning::parse(&self.header.flags).map_err(|error| {
            let problem = error.to_string().lines().next().unwrap_or_default().replacen("error: ", "", 1);
            format!("the snapshot's flags cannot be used: {problem}; use a newer joiner")
        });
        let file = options.instance_types_file_path.as_deref().map(CatalogFile::read).transpose();
        match planning.map_err(|message| Diagnostic::in_file("", message)).and_then(|planning| Ok((planning, file?))) {
            Ok((planning, file)) => {
                for message in planning.unknown_gates() {
                    self.findings.warn(&Location { origin: None, object: "--feature-gates".to_owned() }, "", message);
                }
                self.file = file.or(self.file);
                Ok((self, planning))
            }
            Err(error) => Err(self.findings.fail(error)),
        }
    }
}
