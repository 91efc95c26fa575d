//! Catalogues for the `joiner` command, which has to tell the region from its input.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use joiner_crds::ec2::AmiFamily;
use joiner_crds::{EC2NodeClass, NodePool, Operator, Violation};
use joiner_model::{Catalog, Estimate, Labels, keys};
use joiner_offline::{BuiltCatalog, CatalogBuilder, ClassUse, Cluster, Nodes};
use serde_json::Value;

use crate::ami::windows_build;
use crate::catalog::{CatalogInputs, asks_for_dedicated, catalog, overlay_prices};
use crate::class::{NodeClass, default_class};
use crate::keys::ZONE_ID;
use crate::labels::well_known_labels;
use crate::list_prices::list_prices;
use crate::market::{Market, region_of};
use crate::tables::SOURCE;

const EXPORT: &str = "give --instance-types-file-path a file from joiner-aws --export-catalog";

/// Each with its ID, if that is known.
type Zones = BTreeMap<String, Option<String>>;

pub(crate) struct Catalogs {
    /// Replaces the built-in markets.
    pub(crate) file: Option<Market>,
}

impl CatalogBuilder for Catalogs {
    fn build(&self, classes: &[ClassUse], cluster: Cluster) -> Result<Vec<BuiltCatalog>, String> {
        let read = Vec::from_iter(classes.iter().map(|it| it.class.cloned().map(read_class).unwrap_or_default()));
        let of_nodes = zones_of(cluster.nodes);
        let stated =
            Vec::from_iter([&of_nodes].into_iter().chain(read.iter().map(|(it, _)| &it.zones)).filter_map(region));
        self.check_flag(cluster.region, &stated)?;
        let of_pools = || classes.iter().flat_map(|it| &it.pools).find_map(|pool| required_region(pool));
        let of_file = self.file.as_ref().map(|file| &*file.name);
        let common = cluster.region.or(stated.first().copied()).or(of_file).or_else(of_pools);

        let mut built = HashMap::new();
        let build = |(ClassUse { pools, .. }, (class, warnings)): (&ClassUse, &(NodeClass, Vec<Violation>))| {
            let (region, dedicated) = (region(&class.zones).or(common), pools.iter().any(|it| asks_for_dedicated(it)));
            let catalog = built
                .entry((class.clone(), dedicated))
                .or_insert_with(|| self.catalog(class, region, dedicated, cluster))
                .clone();
            let unpriced = region.filter(|_| catalog.is_none());
            BuiltCatalog {
                catalog: catalog
                    .unwrap_or_else(|| Arc::new(Catalog { keys: well_known_labels(), ..Catalog::default() })),
                warnings: warnings.clone(),
                unpriced: unpriced.map(|region| format!("is in {region}, a region with no built-in prices; {EXPORT}")),
            }
        };
        Ok(classes.iter().zip(&read).map(build).collect())
    }

    fn for_nodes(&self, cluster: Cluster) -> Result<Option<Arc<Catalog>>, String> {
        let zones = zones_of(cluster.nodes);
        let Some((region, node)) = region(&zones).zip(cluster.nodes.first()) else { return Ok(None) };
        self.check_flag(cluster.region, &[region])?;
        let mut class = default_class();
        if node.get(keys::OS).is_some_and(|os| &**os == "windows") {
            // A file has only Linux prices.
            if self.file.is_some() {
                return Ok(None);
            }
            let is_its = |family: &AmiFamily| windows_build(*family) == node.get(keys::WINDOWS_BUILD).map(|it| &**it);
            let family = [AmiFamily::Windows2019, AmiFamily::Windows2025].into_iter().find(is_its);
            class.spec.ami_family = family.or(Some(AmiFamily::Windows2022));
        }
        Ok(self.catalog(&NodeClass::read(&class).0, Some(region), false, cluster))
    }
}

impl Catalogs {
    fn check_flag(&self, flag: Option<&str>, stated: &[&str]) -> Result<(), String> {
        let Some(flag) = flag else { return Ok(()) };
        if let Some(other) = stated.iter().find(|other| **other != flag) {
            return Err(format!("is {flag}, but the input's nodes or subnets are in {other}; leave it out"));
        }
        match &self.file {
            Some(file) if file.name != flag => {
                Err(format!("is {flag}, but the catalogue file is of {}; leave it out", file.name))
            }
            None if list_prices(flag).is_none() => {
                Err(format!("there are no built-in prices for {flag:?}; name a region such as eu-west-1, or {EXPORT}"))
            }
            _ => Ok(()),
        }
    }

    /// `None` if the region's prices are not known.
    fn catalog(
        &self,
        class: &NodeClass,
        region: Option<&str>,
        dedicated: bool,
        cluster: Cluster,
    ) -> Option<Arc<Catalog>> {
        let name = region.unwrap_or(&SOURCE.region);
        let mut market = self.file.clone().or_else(|| Market::of_region(name))?;
        if region.is_none() {
            let basis = format!("Nothing in the input names a region, so {name} is assumed; set --region.");
            market.estimates.push(Estimate { subject: format!("{name} assumed").into(), basis: basis.into() });
        }
        // Nodes outside the class's zones need prices too.
        let mut zones = zones_of(cluster.nodes);
        zones.retain(|zone, _| region_of(zone) == name);
        for (zone, id) in &class.zones {
            let known = zones.entry(zone.clone()).or_default();
            *known = id.clone().or(known.take());
        }
        let overlay_prices = overlay_prices(cluster.overlays.iter().copied());
        let inputs = CatalogInputs { dedicated, overlay_prices, ..CatalogInputs::default() };
        Some(Arc::new(catalog(&market.in_account(&zones), class, &inputs)))
    }
}

/// The zones of the nodes that are EC2's, whose types have one dot in their names.
pub(crate) fn zones_of(nodes: &Nodes) -> Zones {
    let is_ec2 = |node: &&Labels| node.get(keys::INSTANCE_TYPE).is_some_and(|name| name.matches('.').count() == 1);
    let mut zones = Zones::new();
    for (zone, node) in nodes.iter().filter(is_ec2).filter_map(|node| Some((node.get(keys::ZONE)?, node))) {
        let id = zones.entry(zone.to_string()).or_default();
        *id = id.take().or_else(|| node.get(ZONE_ID).map(ToString::to_string));
    }
    zones
}

fn region(zones: &Zones) -> Option<&str> {
    zones.keys().next().map(|zone| region_of(zone))
}

/// The region that a pool's requirements name, unless that is a placeholder such as `${REGION}a`.
fn required_region(pool: &NodePool) -> Option<&str> {
    let requirements = pool.spec.template.spec.requirements.iter().filter(|it| it.operator == Operator::In);
    let places = requirements.filter(|it| [keys::ZONE, keys::REGION].contains(&keys::modern(&it.key)));
    let is_region = |name: &&str| {
        let words = name.trim_end_matches(|c: char| c.is_ascii_digit());
        words != *name && words.ends_with('-') && words.chars().all(|c| c.is_ascii_lowercase() || c == '-')
    };
    places.flat_map(|it| it.values()).map(|place| region_of(place)).find(is_region)
}

/// Admission does not check a status, and a cluster may have a newer CRD, so a class may still be unreadable.
fn read_class(mut class: Value) -> (NodeClass, Vec<Violation>) {
    // Conditions do not affect the catalogue, and hand-written ones often lack their times.
    class.get_mut("status").and_then(Value::as_object_mut).and_then(|status| status.remove("conditions"));
    match serde_path_to_error::deserialize::<_, EC2NodeClass>(class) {
        Ok(class) => {
            let (class, mut violations) = NodeClass::read(&class);
            let consequence = " (the plan goes on, but the controller would not use the class)";
            violations.iter_mut().for_each(|violation| violation.message += consequence);
            (class, violations)
        }
        Err(error) => {
            let path = error.path().to_string().trim_matches('.').to_owned();
            let message = format!("{}, so default settings are assumed; correct it", error.inner());
            (NodeClass::default(), vec![Violation { path, message }])
        }
    }
}
