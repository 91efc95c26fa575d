//! Asks the providers for catalogues in the right region, and takes the negotiated discount off them.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_crds::{NodeClassRef, NodeOverlay};
use joiner_manifests::Diagnostic;
use joiner_model::{Catalog, Labels, keys};
use joiner_offline::{BuiltCatalog, ClassUse, Cluster, InstanceTypes, Nodes};
use joiner_state::{Class, Context, Kind, Object, ObjectKey};

use super::catalog_file::CatalogFile;
use super::findings::{Findings, Location};
use crate::planning::Planning;
use crate::providers::Provider;

/// Begins the name of a class that only prices nodes. No real name has it, and it sorts after them all.
const FOR_NODES: &str = "~";

pub(super) struct Prices<'a> {
    pub(super) file: Option<&'a CatalogFile>,
    pub(super) planning: &'a Planning,
    pub(super) nodes: &'a Nodes,
    pub(super) overlays: &'a [&'a NodeOverlay],
}

impl Prices<'_> {
    pub(super) fn types(&self, provider: Provider) -> InstanceTypes {
        let own_file = self.file.filter(|file| file.is_fixed() || file.provider == provider);
        own_file.map_or_else(|| provider.built_in_types(), |file| file.types.clone())
    }

    pub(super) fn of_classes(
        &self,
        types: &InstanceTypes,
        classes: &[ClassUse],
        findings: &mut Findings,
    ) -> Result<Vec<BuiltCatalog>, Diagnostic> {
        let mut built = match types {
            InstanceTypes::Fixed(catalog) => {
                if self.planning.region.is_some() {
                    let location = Location { origin: None, object: "--region".to_owned() };
                    findings.warn(&location, "", format!("has no effect on {}; leave it out", catalog.price_source));
                }
                vec![BuiltCatalog { catalog: catalog.clone(), warnings: Vec::new(), unpriced: None }; classes.len()]
            }
            InstanceTypes::PerClass(builder) => builder.build(classes, self.cluster(self.nodes)).map_err(bad_region)?,
        };
        // Classes that shared a catalogue still do.
        let mut discounted = BTreeMap::new();
        let originals = Vec::from_iter(built.iter().map(|it| it.catalog.clone()));
        for (it, original) in built.iter_mut().zip(&originals) {
            it.catalog = discounted.entry(Arc::as_ptr(original)).or_insert_with(|| self.discounted(original)).clone();
        }
        Ok(built)
    }

    /// Adds a catalogue for the nodes that no class prices: those of another autoscaler, or of another operating system.
    pub(super) fn cover_nodes(&self, context: &mut Context, findings: &mut Findings) -> Result<(), Diagnostic> {
        let mut unpriced = BTreeMap::<_, Nodes>::new();
        for node in self.nodes.iter().filter(|node| !context.classes.values().any(|it| prices(&it.catalog, node))) {
            unpriced.entry(node.get(keys::OS).map_or("linux", |os| os)).or_default().insert(node.clone());
        }
        for provider in Provider::all().filter(|_| !unpriced.is_empty()) {
            let (resource, types) = (provider.class_resource(), self.types(provider));
            // A cluster is in one cloud.
            let is_its_cloud = context.classes.keys().all(|class| class.kind == resource.kind);
            let (InstanceTypes::PerClass(builder), true) = (types, is_its_cloud) else { continue };
            for (os, nodes) in &unpriced {
                let catalog = builder.for_nodes(self.cluster(nodes)).map_err(bad_region)?;
                let Some(catalog) = catalog.filter(|it| nodes.iter().any(|node| prices(it, node))) else { continue };
                let catalog = self.discounted(&catalog);
                findings.notes.push(format!(
                    "No {} covers the {os} nodes, so they are priced with default settings and no management fee, from {}.",
                    resource.kind, catalog.price_source
                ));
                let (group, kind, name) = (resource.group.clone(), resource.kind.clone(), format!("{FOR_NODES}{os}"));
                let class = Class { catalog, unusable: Some("refers to no class".into()) };
                context.classes.insert(NodeClassRef { group, kind, name }, class);
            }
        }
        Ok(())
    }

    fn cluster<'a>(&'a self, nodes: &'a Nodes) -> Cluster<'a> {
        Cluster { nodes, overlays: self.overlays, region: self.planning.region.as_deref() }
    }

    fn discounted(&self, catalog: &Arc<Catalog>) -> Arc<Catalog> {
        let mut catalog = catalog.clone();
        if let Some(discounts) = self.planning.negotiated_discount {
            discounts.apply(Arc::make_mut(&mut catalog));
        }
        catalog
    }
}

/// Whether [`Prices::cover_nodes`] made the class up.
pub(super) fn is_for_nodes(class: &NodeClassRef) -> bool {
    class.name.starts_with(FOR_NODES)
}

pub(super) fn nodes_of(objects: &BTreeMap<ObjectKey, Object>) -> Nodes {
    let nodes = objects.iter().filter(|(key, _)| key.kind == Kind::Node).filter_map(|(_, node)| node.export().ok());
    let labels = |node: serde_json::Value| {
        let pairs = node["metadata"]["labels"].as_object()?.iter().filter(|(key, _)| *key != keys::HOSTNAME);
        let mut labels =
            joiner_model::labels(pairs.filter_map(|(key, value)| Some((keys::modern(key), value.as_str()?))));
        keys::insert_capacity_type(&mut labels);
        Some(labels)
    };
    nodes.filter_map(labels).collect()
}

fn prices(catalog: &Catalog, node: &Labels) -> bool {
    catalog.offering_of(node).is_some()
}

fn bad_region(message: String) -> Diagnostic {
    Location { origin: None, object: "--region".to_owned() }.diagnose("", message)
}
