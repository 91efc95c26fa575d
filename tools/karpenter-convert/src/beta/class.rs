//! A v1beta1 EC2NodeClass's spec to v1.

use serde_json::{Value, json};

use crate::fields::{Entries, Fields, put};

/// What Karpenter 1.0 wrote for a class whose image it could not name.
pub(super) const NO_IMAGE: &str = "ami-placeholder";
const ALIASED_FAMILIES: [&str; 5] = ["AL2", "AL2023", "Bottlerocket", "Windows2019", "Windows2022"];

pub(super) fn convert(mut spec: Fields, alias_version: Option<&str>) -> Entries {
    let family = spec.text("amiFamily").unwrap_or_else(|| "Custom".to_owned());
    let (mut terms, mut disks) = (spec.list("amiSelectorTerms"), spec.list("blockDeviceMappings"));
    let user_data = spec.take("userData");
    let mut options = spec.map("metadataOptions").rest();
    // The default fell to 1, at which pods off the host's network cannot reach the metadata service.
    options.entry("httpPutResponseHopLimit").or_insert(2.into());
    if !spec.has("associatePublicIPAddress") {
        spec.notes.warn_once(
            "associatePublicIPAddress is no longer set to false in private subnets; if an IAM policy demands that, \
             set it in each class",
        );
    }
    warn_of_user_data(&spec, &family, user_data.as_ref().and_then(Value::as_str).unwrap_or_default());

    let kept_family = match (family.as_str(), terms.is_empty()) {
        ("Ubuntu" | "Custom", true) => {
            let fix = "add amiSelectorTerms (in an AWSNodeTemplate, amiSelector) that select your images";
            spec.refuse("amiFamily", format!("v1 has no default image for {family}; {fix}"));
            terms.push(json!({"id": NO_IMAGE}));
            Some("Custom")
        }
        ("Ubuntu", false) => {
            spec.warn("amiFamily", "v1 has no Ubuntu family; it becomes AL2, whose user data Ubuntu's EKS images run");
            keep_ubuntus_root(&mut disks);
            Some("AL2")
        }
        (family, true) if ALIASED_FAMILIES.contains(&family) => {
            terms.push(alias(&spec, family, alias_version));
            None
        }
        (family, _) => Some(family),
    };

    let mut class = spec.rest();
    put(&mut class, "amiFamily", kept_family);
    put(&mut class, "amiSelectorTerms", terms);
    put(&mut class, "blockDeviceMappings", disks);
    put(&mut class, "metadataOptions", options);
    put(&mut class, "userData", user_data);
    class
}

/// Pods' storage is reckoned from the root volume, which AL2 looks for under another name unless one is marked.
fn keep_ubuntus_root(disks: &mut Vec<Value>) {
    const DEVICE: &str = "/dev/sda1";
    if disks.is_empty() {
        let volume = json!({"encrypted": true, "volumeSize": "20Gi", "volumeType": "gp3"});
        disks.push(json!({"deviceName": DEVICE, "ebs": volume}));
    }
    if !disks.iter().any(|disk| disk["rootVolume"] == true)
        && let Some(root) = disks.iter_mut().find(|disk| disk["deviceName"] == DEVICE)
    {
        root["rootVolume"] = true.into();
    }
}

fn alias(spec: &Fields, family: &str, version: Option<&str>) -> Value {
    let version = version.unwrap_or("latest");
    let alias = format!("{}@{version}", family.to_lowercase());
    if version == "latest" {
        let fix = if family.starts_with("Windows") { "select one by name" } else { "pin a version" };
        let message = format!("becomes the alias {alias}, so each new image replaces the nodes; {fix} to choose when");
        spec.warn("amiFamily", message);
    }
    if family == "AL2" {
        spec.warn("amiFamily", "AL2 has no images for Kubernetes 1.33 and later; move to AL2023 or Bottlerocket first");
    }
    json!({"alias": alias})
}

fn warn_of_user_data(spec: &Fields, family: &str, user_data: &str) {
    if family == "Custom" && !user_data.contains("karpenter.sh/unregistered") {
        spec.warn("userData", "must now register the node with the taint karpenter.sh/unregistered:NoExecute; add it");
    }
    if family == "AL2023" && user_data.contains("NodeConfig") {
        spec.warn(
            "userData",
            "its NodeConfig no longer overrides the generated one; move kubelet settings to spec.kubelet",
        );
    }
}
