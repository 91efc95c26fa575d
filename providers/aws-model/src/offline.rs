//! AWS, as the `joiner` command sees it.

use std::path::Path;
use std::sync::Arc;

use joiner_crds::{EC2NodeClass, EC2NodeClassSpec};
use joiner_model::{InstanceType, RepairPolicy, Requirement, Requirements};
use joiner_offline::{Fingerprint, InstanceTypes, Nodes, OfflineProvider};
use kube::core::ApiResource;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::class::default_class;
use crate::keys::{CATEGORY, GENERATION};
use crate::offline_catalogs::{Catalogs, zones_of};
use crate::{catalog_file, drift};

pub struct Aws;

impl OfflineProvider for Aws {
    fn class_resource(&self) -> ApiResource {
        ApiResource::erase::<EC2NodeClass>(&())
    }

    fn repair_policies(&self) -> Vec<RepairPolicy> {
        crate::repair_policies()
    }

    fn built_in_types(&self) -> InstanceTypes {
        InstanceTypes::PerClass(Arc::new(Catalogs { file: None }))
    }

    fn file_kind(&self) -> Option<&'static str> {
        Some(catalog_file::KIND)
    }

    fn read_file(&self, _: &Path, text: &str) -> Result<InstanceTypes, String> {
        Ok(InstanceTypes::PerClass(Arc::new(Catalogs { file: Some(catalog_file::read(text)?) })))
    }

    fn class_fields(&self) -> &'static [&'static str] {
        &[
            "spec.amiFamily",
            "spec.amiSelectorTerms.alias",
            "spec.associatePublicIPAddress",
            "spec.blockDeviceMappings.deviceName",
            "spec.blockDeviceMappings.ebs.iops",
            "spec.blockDeviceMappings.ebs.throughput",
            "spec.blockDeviceMappings.ebs.volumeSize",
            "spec.blockDeviceMappings.ebs.volumeType",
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

    fn fingerprint(&self, class: &Value) -> Fingerprint {
        EC2NodeClassSpec::deserialize(&class["spec"]).map(|spec| drift::fingerprint(&spec)).unwrap_or_default()
    }

    fn class_for_nodes(&self, nodes: &Nodes) -> Option<Value> {
        let subnet = |(zone, id)| json!({"id": zone, "zone": zone, "zoneID": id});
        let subnets = Vec::from_iter(zones_of(nodes).into_iter().map(subnet));
        let mut class = json!(default_class());
        class["status"] = json!({"subnets": subnets});
        (!subnets.is_empty()).then_some(class)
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

    fn accelerators_of(&self, instance_type: &InstanceType) -> Requirements {
        crate::node_groups::accelerators_of(instance_type)
    }

    fn class_for_os(&self, labels: &joiner_model::Labels) -> Option<Value> {
        crate::node_groups::windows_class(labels).map(|class| json!(class))
    }

    fn manager_of(&self, labels: &joiner_model::Labels) -> Option<&'static str> {
        crate::node_groups::manager_of(labels)
    }
}
