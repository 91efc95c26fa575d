//! The EC2NodeClass. Values that are only handed on to EC2 stay text.

mod disk;
mod network;
mod selector;
mod status;

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use disk::{BlockDeviceMapping, Ebs};
pub use network::{ConnectionTracking, InterfaceType, MetadataOptions, NetworkInterface};
pub use selector::{AmiTerm, CapacityReservationTerm, PlacementGroupSelector, SecurityGroupTerm, SubnetTerm};
pub use status::{
    Ami, AmiRequirement, CapacityReservation, EC2NodeClassStatus, ReservationState, ReservationType, SecurityGroup,
    Subnet,
};

use crate::schema::rule;

/// AWS tags, by key.
pub type Tags = BTreeMap<String, String>;

/// How the instances are launched.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "karpenter.k8s.aws",
    version = "v1",
    kind = "EC2NodeClass",
    plural = "ec2nodeclasses",
    doc = "Settings for nodes on EC2: their images, network, disks, identity and start-up.",
    category = "karpenter",
    shortname = "ec2nc",
    shortname = "ec2ncs",
    status = "EC2NodeClassStatus",
    derive = "PartialEq",
    derive = "Default",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Role","type":"string","priority":1,"jsonPath":".spec.role"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule("has(self.role) != has(self.instanceProfile)", "set either role or instanceProfile, and not both"),
    rule(
        "has(self.amiFamily) || self.amiSelectorTerms.exists(t, has(t.alias))",
        "without an alias in amiSelectorTerms, the images' family is not known; set amiFamily",
    ),
    rule(
        "!has(self.amiFamily) || self.amiFamily == 'Custom' || self.amiSelectorTerms.all(t, \
         !has(t.alias) || t.alias.split('@')[0] == self.amiFamily.lowerAscii())",
        "amiFamily is not the family of the alias; remove it, or set it to Custom",
    ),
]))]
pub struct EC2NodeClassSpec {
    /// The subnets to launch in: those that match any term.
    #[schemars(length(max = 30), extend("x-kubernetes-validations" = selector::subnet_rules()))]
    pub subnet_selector_terms: Vec<SubnetTerm>,
    /// The security groups to attach: all that match any term.
    #[schemars(length(max = 30), extend("x-kubernetes-validations" = selector::security_group_rules()))]
    pub security_group_selector_terms: Vec<SecurityGroupTerm>,
    /// The images to boot. Of those that match any term, an instance type gets the newest that suits it.
    #[schemars(length(max = 30), extend("x-kubernetes-validations" = selector::ami_rules()))]
    pub ami_selector_terms: Vec<AmiTerm>,
    /// The capacity reservations to use: those that match any term.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 30), extend("x-kubernetes-validations" = selector::capacity_reservation_rules()))]
    pub capacity_reservation_selector_terms: Option<Vec<CapacityReservationTerm>>,
    /// The placement group to launch in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement_group_selector: Option<PlacementGroupSelector>,
    /// Decides the format of the user data, and the default disks. An alias implies it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ami_family: Option<AmiFamily>,
    /// The nodes' IAM role. An instance profile is kept for it, which needs access to IAM.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub role: Option<String>,
    /// An instance profile of your own, in place of role. IAM is then never called.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub instance_profile: Option<String>,
    /// Put on the instances, and on all else that is made for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [
        rule("!('' in self)", "a tag's key is empty; name it"),
        rule(
            "self.all(k, !k.startsWith('kubernetes.io/cluster'))",
            "tags that start with kubernetes.io/cluster say which cluster owns an instance; remove them",
        ),
        rule(
            "['eks:eks-cluster-name', 'karpenter.sh/nodepool', 'karpenter.sh/nodeclaim', \
             'karpenter.k8s.aws/ec2nodeclass'].all(k, !(k in self))",
            "the controller sets eks:eks-cluster-name, karpenter.sh/nodepool, karpenter.sh/nodeclaim and \
             karpenter.k8s.aws/ec2nodeclass itself; remove them",
        ),
    ]))]
    pub tags: Option<Tags>,
    /// Fields of the kubelet's configuration. The controller checks them, and reports in ValidationSucceeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_fields")]
    pub kubelet: Option<Map<String, Value>>,
    /// Merged with what makes the node join the cluster; with the family Custom, used as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_data: Option<String>,
    /// The disks, in place of the family's default ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 50), extend("x-kubernetes-validations" = disk::rules()))]
    pub block_device_mappings: Option<Vec<BlockDeviceMapping>>,
    /// RAID0 joins an instance's local disks into the storage of its pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_store_policy: Option<InstanceStorePolicy>,
    /// Access to the instance metadata service.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = MetadataOptions::default()))]
    pub metadata_options: Option<MetadataOptions>,
    /// The network interfaces to launch with, in place of a single one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 150), extend("x-kubernetes-validations" = network::interface_rules()))]
    pub network_interfaces: Option<Vec<NetworkInterface>>,
    /// How long security groups remember idle connections. Only Nitro types have this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection_tracking: Option<ConnectionTracking>,
    /// Whether instances get a public IPv4 address. If it is absent, the subnet decides.
    #[serde(rename = "associatePublicIPAddress", skip_serializing_if = "Option::is_none")]
    pub associate_public_ip_address: Option<bool>,
    /// The address prefixes that an interface is launched with.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub ip_prefix_count: Option<i32>,
    /// Whether CloudWatch gets the instances' metrics every minute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detailed_monitoring: Option<bool>,
    /// Features of the processor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_options: Option<CpuOptions>,
    /// Handed to CreateFleet, for those whom AWS has given a value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
}

impl EC2NodeClassSpec {
    /// The family and the version of the alias, if there is one.
    pub fn alias(&self) -> Option<(AmiFamily, &str)> {
        let (family, version) = self.ami_selector_terms.iter().find_map(|term| term.alias.as_ref())?.split_once('@')?;
        let family = match family {
            "al2" => AmiFamily::AL2,
            "al2023" => AmiFamily::AL2023,
            "bottlerocket" => AmiFamily::Bottlerocket,
            "windows2019" => AmiFamily::Windows2019,
            "windows2022" => AmiFamily::Windows2022,
            "windows2025" => AmiFamily::Windows2025,
            _ => return None,
        };
        Some((family, version))
    }

    /// `amiFamily`, else the family of the alias.
    pub fn family(&self) -> AmiFamily {
        self.ami_family.or_else(|| Some(self.alias()?.0)).unwrap_or(AmiFamily::Custom)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum AmiFamily {
    AL2,
    #[default]
    AL2023,
    Bottlerocket,
    Windows2019,
    Windows2022,
    Windows2025,
    Custom,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum InstanceStorePolicy {
    #[serde(rename = "RAID0")]
    Raid0,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CpuOptions {
    /// If it is enabled, only types that can run virtual machines are launched.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["enabled", "disabled"]))]
    pub nested_virtualization: Option<String>,
}

fn any_fields(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": true,
        "additionalProperties": {"x-kubernetes-preserve-unknown-fields": true},
    })
}
