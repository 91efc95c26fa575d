//! AWS, as the `joiner` command sees it.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use joiner_crds::{EC2NodeClass, NodeOverlay, Violation};
use joiner_model::{InstanceType, RepairPolicy, Requirement, Requirements};
use joiner_offline::{BuiltCatalog, CatalogBuilder, ClassUse, InstanceTypes, Nodes, OfflineProvider};
use kube::core::ApiResource;
use serde_json::{Value, json};

use crate::class::default_class;
use crate::keys::{CATEGORY, GENERATION};
use crate::{CatalogInputs, Market, NodeClass, asks_for_dedicated, catalog_file, overlay_prices};

pub struct Aws;

impl OfflineProvider for Aws {
    fn class_resource(&self) -> ApiResource {
        ApiResource::erase::<EC2NodeClass>(&())
    }

    fn repair_policies(&self) -> Vec<RepairPolicy> {
        crate::repair_policies()
    }

    fn built_in_types(&self) -> InstanceTypes {
        InstanceTypes::PerClass(Arc::new(Market::builtin().clone()))
    }

    fn file_kind(&self) -> Option<&'static str> {
        Some(catalog_file::KIND)
    }

    fn read_file(&self, _: &Path, text: &str) -> Result<InstanceTypes, String> {
        Ok(InstanceTypes::PerClass(Arc::new(catalog_file::read(text)?)))
    }

    fn class_fields(&self) -> &'static [&'static str] {
        &[
            "spec.amiFamily",
            "spec.amiSelectorTerms.alias",
            "spec.blockDeviceMappings.deviceName",
            "spec.blockDeviceMappings.ebs.volumeSize",
            "spec.blockDeviceMappings.rootVolume",
            "spec.connectionTracking",
            "spec.cpuOptions",
            "spec.instanceStorePolicy",
            "spec.kubelet",
            "spec.networkInterfaces",
            "status.amis.id",
            "status.amis.requirements",
            "status.capacityReservations",
            "status.subnets.zone",
            "status.subnets.zoneID",
            "status.subnets.id",
        ]
    }

    fn required_class_lists(&self) -> &'static [&'static str] {
        &["amiSelectorTerms", "securityGroupSelectorTerms", "subnetSelectorTerms"]
    }

    fn class_for_nodes(&self, nodes: &Nodes) -> Option<Value> {
        let zones = ec2_zones(nodes);
        (!zones.is_empty()).then(|| with_subnets(None, &zones))
    }

    fn default_requirements(&self) -> Vec<(&'static str, &'static str, Vec<&'static str>)> {
        vec![(CATEGORY, "In", vec!["c", "m", "r", "g", "p"]), (GENERATION, "Gt", vec!["3"])]
    }

    fn node_group_labels(&self) -> &'static [&'static str] {
        &["eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name"]
    }

    /// The group's own categories and c, m and r, from the fourth generation or the group's oldest on.
    fn replacements_for(&self, types: &[&InstanceType]) -> Requirements {
        let mut allowed = Requirements::default();
        let values = |key| types.iter().filter_map(move |it| it.labels.get(key)).map(|value| &**value);
        if let Some(oldest) = values(GENERATION).filter_map(|generation| generation.parse::<u8>().ok()).min() {
            allowed.require(CATEGORY, Requirement::one_of(values(CATEGORY).chain(["c", "m", "r"])));
            allowed.require(GENERATION, Requirement::none_of((0..oldest.min(4)).map(|older| older.to_string())));
        }
        allowed
    }
}

impl CatalogBuilder for Market {
    fn build(&self, classes: &[ClassUse], nodes: &Nodes, overlays: &[&NodeOverlay]) -> Vec<BuiltCatalog> {
        let (zones, mut built) = (ec2_zones(nodes), HashMap::new());
        // With only the market's own zones, the nodes of another region would have no price.
        let is_elsewhere = zones.iter().any(|zone| !zone.starts_with(&self.name));
        let estimate =
            |(class, dedicated): &(NodeClass, bool)| {
                let overlay_prices = overlay_prices(overlays.iter().copied());
                Arc::new(self.estimate(
                    class,
                    &CatalogInputs { dedicated: *dedicated, overlay_prices, ..CatalogInputs::default() },
                ))
            };
        let catalog = |ClassUse { class, pools }: &ClassUse| {
            let has_subnets = class.is_some_and(|class| class["status"]["subnets"].get(0).is_some());
            let class = if is_elsewhere && !has_subnets { Some(with_subnets(*class, &zones)) } else { class.cloned() };
            let (class, warnings) = class.map(read_class).unwrap_or_default();
            let dedicated = pools.iter().any(|pool| asks_for_dedicated(pool));
            (built.entry((class, dedicated)).or_insert_with_key(estimate).clone(), warnings)
        };
        classes.iter().map(catalog).collect()
    }
}

/// An EC2 type's name has a dot.
fn ec2_zones(nodes: &Nodes) -> BTreeSet<&str> {
    nodes.iter().filter(|(instance_type, _)| instance_type.contains('.')).map(|(_, zone)| zone.as_str()).collect()
}

/// The class, or one with default settings, with a subnet in each of the zones.
fn with_subnets(class: Option<&Value>, zones: &BTreeSet<&str>) -> Value {
    let mut class = class.cloned().unwrap_or_else(|| json!(default_class()));
    if !class["status"].is_object() {
        class["status"] = json!({});
    }
    class["status"]["subnets"] = zones.iter().map(|zone| json!({"id": zone, "zone": zone})).collect();
    class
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
