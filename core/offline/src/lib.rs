//! What the `joiner` command needs of a provider, to plan with no cloud to call.
//!
//! A provider's model crate implements [`OfflineProvider`], and is added to the list in `tools/joiner/src/providers.rs`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use joiner_crds::{NodeOverlay, NodePool, Violation};
use joiner_model::{Catalog, InstanceType, Labels, RepairPolicy, Requirements};
use kube::core::ApiResource;
use serde_json::Value;

pub trait OfflineProvider: Sync {
    /// The kind of its node class. The group is also the domain of its labels.
    fn class_resource(&self) -> ApiResource;

    fn repair_policies(&self) -> Vec<RepairPolicy>;

    fn built_in_types(&self) -> InstanceTypes;

    /// The `kind` that its catalogue file declares. `None` is the one format that declares none: a JSON array.
    fn file_kind(&self) -> Option<&'static str>;

    /// Reads its catalogue file. The error names the field and the fix, but not the file.
    fn read_file(&self, path: &Path, text: &str) -> Result<InstanceTypes, String>;

    /// The fields of a node class that shape its catalogue, as dotted paths that go through lists. A snapshot keeps
    /// no others, since they may hold secrets.
    fn class_fields(&self) -> &'static [&'static str] {
        &[]
    }

    /// The lists that a class's spec must have to be read. A snapshot writes empty ones for those that it leaves out.
    fn required_class_lists(&self) -> &'static [&'static str] {
        &[]
    }

    /// What the class's nodes were launched with, to tell whether an edit makes them drift.
    fn fingerprint(&self, _class: &Value) -> Fingerprint {
        Fingerprint::new()
    }

    /// The class to assume for a cluster that has none, if some of the nodes are this provider's.
    fn class_for_nodes(&self, _nodes: &Nodes) -> Option<Value> {
        None
    }

    /// Further requirements of the pool that is assumed when the input has none: key, operator and values.
    fn default_requirements(&self) -> Vec<(&'static str, &'static str, Vec<&'static str>)> {
        Vec::new()
    }

    /// The labels that name a node's group, in order of precedence.
    fn node_group_labels(&self) -> &'static [&'static str] {
        &[]
    }

    /// The types that a pool may launch in place of a node group that has `_types`. Empty if they are not ours.
    fn replacements_for(&self, _types: &[&InstanceType]) -> Requirements {
        Requirements::default()
    }

    /// What another type must have to offer the same GPUs or accelerators. Empty if this one has none.
    fn accelerators_of(&self, _instance_type: &InstanceType) -> Requirements {
        Requirements::default()
    }

    /// A class with the operating system of a node that has these labels, if the default class has another.
    fn class_for_os(&self, _labels: &Labels) -> Option<Value> {
        None
    }

    /// The cloud's service that runs a node with these labels, if there is one that Joiner cannot stand in for.
    fn manager_of(&self, _labels: &Labels) -> Option<&'static str> {
        None
    }
}

#[derive(Clone)]
pub enum InstanceTypes {
    /// The same for every class.
    Fixed(Arc<Catalog>),
    PerClass(Arc<dyn CatalogBuilder>),
}

pub trait CatalogBuilder: Send + Sync {
    /// Each class's catalogue, in order. Equal classes should share an `Arc`, so that the planner indexes the catalogue
    /// once. The error says why the cluster's `region` cannot be used, and what to do.
    fn build(&self, classes: &[ClassUse], cluster: Cluster) -> Result<Vec<BuiltCatalog>, String>;

    /// Prices for nodes that no class's catalogue has. They all run one operating system.
    fn for_nodes(&self, cluster: Cluster) -> Result<Option<Arc<Catalog>>, String>;
}

#[derive(Clone)]
pub struct BuiltCatalog {
    pub catalog: Arc<Catalog>,
    /// About the class.
    pub warnings: Vec<Violation>,
    /// Why it has no types for want of prices, and what to do, as a phrase that follows the class's name.
    pub unpriced: Option<String>,
}

/// What shapes a catalogue besides its class.
#[derive(Clone, Copy)]
pub struct Cluster<'a> {
    pub nodes: &'a Nodes,
    pub overlays: &'a [&'a NodeOverlay],
    /// As the user gave it.
    pub region: Option<&'a str>,
}

/// The labels of a cluster's nodes, without their host names.
pub type Nodes = BTreeSet<Labels>;

/// Digests by reason for drift. An edit drifts the class's nodes if it loses one. They reveal no secret, so a snapshot
/// keeps them.
pub type Fingerprint = BTreeMap<String, BTreeSet<String>>;

/// A node class that a pool or a NodeClaim refers to.
pub struct ClassUse<'a> {
    /// `None` if it is not in the input.
    pub class: Option<&'a Value>,
    pub pools: Vec<&'a NodePool>,
}
