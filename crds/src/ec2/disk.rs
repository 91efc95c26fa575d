//! An instance's disks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::{self, rule};

/// One disk.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BlockDeviceMapping {
    /// Where the disk is attached, such as /dev/xvda.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_name: Option<String>,
    /// Whether the kubelet keeps its pods' data here, so that this disk's size is the node's ephemeral storage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root_volume: Option<bool>,
    /// The EBS volume to make.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ebs: Option<Ebs>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule("has(self.volumeSize) || has(self.snapshotID)", "the volume has no size; set volumeSize or snapshotID"),
    rule(
        "!has(self.volumeInitializationRate) || has(self.snapshotID) && self.snapshotID != ''",
        "volumeInitializationRate is the speed of reading a snapshot; set snapshotID, or remove it",
    ),
]))]
pub struct Ebs {
    /// Rounded up to whole GiB. If it is absent, the snapshot's size is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = schema::VOLUME_SIZE))]
    pub volume_size: Option<String>,
    /// EBS's name for the kind of storage.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["gp2", "gp3", "io1", "io2", "sc1", "st1", "standard"]))]
    pub volume_type: Option<String>,
    /// Operations a second, for gp3, io1 and io2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iops: Option<i64>,
    /// MiB a second, for gp3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throughput: Option<i64>,
    /// Whether EBS encrypts the volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encrypted: Option<bool>,
    /// The KMS key to encrypt with, in place of the account's default.
    #[serde(rename = "kmsKeyID", skip_serializing_if = "Option::is_none")]
    pub kms_key_id: Option<String>,
    /// Whether the volume goes with its instance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete_on_termination: Option<bool>,
    /// The snapshot to fill the volume from.
    #[serde(rename = "snapshotID", skip_serializing_if = "Option::is_none")]
    pub snapshot_id: Option<String>,
    /// MiB a second at which the snapshot is read.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 100, max = 300))]
    pub volume_initialization_rate: Option<i32>,
}

pub(super) fn rules() -> [Value; 1] {
    [rule("self.filter(d, has(d.rootVolume) && d.rootVolume).size() < 2", "several disks are the rootVolume; mark one")]
}
