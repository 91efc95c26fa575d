//! AL2023, whose nodeadm merges the NodeConfigs among the MIME parts. The last one wins.

use serde_json::{Value, json};
use serde_saphyr::DuplicateKeyPolicy;

use super::{Bootstrap, Error, mime};

const NODE_CONFIG: &str = "application/node.eks.aws";

pub(super) fn render(bootstrap: &Bootstrap, own: &str) -> Result<String, Error> {
    let cluster = &bootstrap.cluster;
    let mut config = json!(bootstrap.kubelet);
    config["registerWithTaints"] = json!(bootstrap.taints);
    let mut spec = json!({
        "cluster": {
            "name": cluster.name,
            "apiServerEndpoint": cluster.endpoint,
            "certificateAuthority": cluster.ca_bundle,
            "cidr": cluster.service_cidr.as_ref().ok_or(Error::NoServiceCidr)?,
        },
        "kubelet": {"config": config, "flags": [bootstrap.labels_flag()]},
    });
    if bootstrap.raid0 {
        spec["instance"] = json!({"localStorage": {"strategy": "RAID0"}});
    }
    let object = json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec});
    // nodeadm reads YAML 1.1, where a bare `on` or `1_0` is not text.
    let yaml = serde_saphyr::to_string_with_options(&object, serde_saphyr::ser_options! { quote_all: true })
        .map_err(|error| Error::Invalid(format!("spec.kubelet: cannot be written as YAML: {error}")))?;
    let own_type = if is_yaml_map(own) { NODE_CONFIG } else { mime::SHELL };
    mime::merge(own, own_type, mime::Part::new(NODE_CONFIG, &yaml))
}

/// A script such as `#!/bin/sh`, `echo step: 1` parses as a YAML map too, so `#!` rules that out. A class does not
/// declare which its user data is.
fn is_yaml_map(text: &str) -> bool {
    let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
    !text.trim_start().starts_with("#!")
        && serde_saphyr::from_multiple_with_options::<Value>(text, options)
            .is_ok_and(|documents| documents.first().is_some_and(Value::is_object))
}
