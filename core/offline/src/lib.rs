//! What the `joiner` command needs of a provider, to plan with no cloud to call.
//!
//! A provider's model crate implements [`OfflineProvider`], and is added to the list in `tools/joiner/src/providers.rs`.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use joiner_crds::{NodeOverlay, NodePool, Violation};
use joiner_model::{Catalog, InstanceType, RepairPolicy, Requirements};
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
}

#[derive(Clone)]
pub enum InstanceTypes {
    /// The same for every class.
    Fixed(Arc<Catalog>),
    PerClass(Arc<dyn CatalogBuilder>),
}

pub trait CatalogBuilder: Send + Sync {
    /// Each class's catalogue, in order, with warnings about the class. Equal classes should share an `Arc`, so that
    /// the planner indexes the catalogue once.
    fn build(&self, classes: &[ClassUse], nodes: &Nodes, overlays: &[&NodeOverlay]) -> Vec<BuiltCatalog>;
}

pub type BuiltCatalog = (Arc<Catalog>, Vec<Violation>);

/// The instance types and zones of a cluster's nodes, as pairs.
pub type Nodes = BTreeSet<(String, String)>;

/// A node class that a pool or a NodeClaim refers to.
pub struct ClassUse<'a> {
    /// `None` if it is not in the input.
    pub class: Option<&'a Value>,
    pub pools: Vec<&'a NodePool>,
}
