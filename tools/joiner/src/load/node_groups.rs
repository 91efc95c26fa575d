//! Prices the nodes that have no NodeClaim. No class or pool describes them, so the index gives them a Linux catalogue
//! without NodeOverlays.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_model::{Catalog, InstanceType, Labels, Node, Offering, OnDemandUse, Snapshot, keys};
use joiner_state::{Kind, Object, ObjectKey};

use super::classes::Classes;
use super::findings::Location;
use crate::providers::Provider;

/// The catalogues of node groups, by the operating system and its build.
#[derive(Clone, Debug, Default)]
pub(crate) struct GroupCatalogs(BTreeMap<[String; 2], Arc<Catalog>>);

impl GroupCatalogs {
    /// Whether `build` of [`Self::reprice`] needs the object.
    pub(super) fn depend_on(key: &ObjectKey) -> bool {
        matches!(key.kind, Kind::Node | Kind::NodeOverlay)
    }

    /// `build` makes the catalogue of a pool that is assumed for the classes.
    pub(super) fn reprice(
        snapshot: &mut Snapshot,
        objects: &BTreeMap<ObjectKey, Object>,
        build: impl Fn(Classes) -> Option<Arc<Catalog>>,
    ) -> Self {
        let has_overlays = objects.keys().any(|key| key.kind == Kind::NodeOverlay);
        let mut catalogs = Self::default();
        for node in snapshot.nodes.iter_mut().filter(|node| node.claim.is_none() && node.price.is_some()) {
            let is_linux = os_of(node) == "linux";
            if is_linux && !has_overlays {
                continue;
            }
            let catalog =
                catalogs.0.entry(platform(node)).or_insert_with(|| build(classes_for(node)).unwrap_or_default());
            let found = offering_in(catalog, node);
            if !is_linux || found.is_some_and(|(_, offering)| offering.overlaid) {
                let node = Arc::make_mut(node);
                node.price = found.map(|(listed, offering)| listed.idle_price(offering) + node.cpu_credits);
                node.on_demand = found.and_then(|(listed, offering)| OnDemandUse::of(listed, offering));
            }
        }
        catalogs
    }

    /// The first catalogue that lists the node: its group's, or else a pool's.
    pub(crate) fn listing<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        node: &Node,
    ) -> Option<(&'a Arc<Catalog>, &'a InstanceType, &'a Offering)> {
        let mut catalogs = self.0.get(&platform(node)).into_iter().chain(snapshot.pools.iter().map(|it| &it.catalog));
        catalogs.find_map(|catalog| offering_in(catalog, node).map(|(listed, offering)| (catalog, listed, offering)))
    }
}

/// With the capacity type under its standard label.
pub(crate) fn with_capacity_type(labels: &Labels) -> Labels {
    let mut complete = labels.clone();
    keys::insert_capacity_type(&mut complete);
    complete
}

fn offering_in<'a>(catalog: &'a Catalog, node: &Node) -> Option<(&'a InstanceType, &'a Offering)> {
    let (listed, offering) = catalog.offering_of(&with_capacity_type(&node.labels))?;
    listed.label(offering, keys::OS).is_none_or(|os| **os == *os_of(node)).then_some((listed, offering))
}

fn os_of(node: &Node) -> &str {
    node.label(keys::OS).unwrap_or("linux")
}

fn platform(node: &Node) -> [String; 2] {
    [os_of(node), node.label(keys::WINDOWS_BUILD).unwrap_or_default()].map(str::to_owned)
}

fn classes_for(node: &Node) -> Classes {
    let mut classes = Classes::default();
    if let Some((provider, class)) = Provider::all().find_map(|it| Some((it, it.class_for_os(&node.labels)?))) {
        classes.insert(provider, "default".to_owned(), class, Location { origin: None, object: String::new() });
    }
    classes
}
