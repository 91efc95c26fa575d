//! An AWSNodeTemplate's spec, or an inline provider, to a v1beta1 EC2NodeClass's.

use joiner_model::{Quantity, keys};
use serde_json::Value;

use super::selector::Selector;
use crate::fields::{Entries, Fields, put, scalar_text};
use crate::names::{MANAGED_BY, PROVISIONER_NAME};
use crate::settings::Defaults;

/// As in the original tool, so that scripts which pipe its output through `envsubst` go on working.
const ROLE: &str = "$KARPENTER_NODE_ROLE";

pub(super) fn convert(mut spec: Fields, defaults: &Defaults) -> Entries {
    if spec.take("launchTemplate").is_some() {
        spec.refuse(
            "launchTemplate",
            "cannot be converted, since an EC2NodeClass makes its own launch templates; remove it, and give its \
             settings as amiSelector, securityGroupSelector, instanceProfile, userData and blockDeviceMappings",
        );
        return Entries::new();
    }
    let mut class = spec.take_all(&["userData", "context", "detailedMonitoring"]);
    put(&mut class, "amiFamily", spec.text("amiFamily").unwrap_or_else(|| "AL2".to_owned()));
    for selector in Selector::ALL {
        put(&mut class, &format!("{}Terms", selector.field), selector.terms(&mut spec));
    }
    match spec.text("instanceProfile").filter(|name| !name.is_empty()).or(defaults.instance_profile.clone()) {
        Some(profile) => put(&mut class, "instanceProfile", profile),
        None => {
            let fix = "replace that with the nodes' IAM role, or convert karpenter-global-settings with this file";
            spec.warn("instanceProfile", format!("is not set, so the class gets `role: {ROLE}`; {fix}"));
            put(&mut class, "role", ROLE);
        }
    }
    put(&mut class, "tags", tags(spec.map("tags")));
    let (has_options, options) = (spec.has("metadataOptions"), spec.map("metadataOptions"));
    put(&mut class, "metadataOptions", has_options.then(|| metadata_options(options)));
    let mut disks = spec.list("blockDeviceMappings");
    disks.iter_mut().filter_map(|disk| disk.pointer_mut("/ebs/volumeSize")).for_each(round_to_gibibytes);
    put(&mut class, "blockDeviceMappings", disks);
    spec.finish();
    class
}

fn tags(tags: Fields) -> Entries {
    let (notes, path) = (tags.notes, tags.path_of(""));
    let mut tags = tags.rest();
    tags.retain(|key, _| {
        let is_reserved = key.starts_with("kubernetes.io/cluster") || [PROVISIONER_NAME, MANAGED_BY].contains(&&**key);
        if is_reserved {
            notes.warn(&format!("{path}{key}"), "left out; the controller tags instances with their cluster and pool");
        }
        !is_reserved
    });
    tags
}

/// Once any option was given, the others were left to EC2, and a class now has defaults of its own for them.
fn metadata_options(options: Fields) -> Entries {
    if !options.has("httpTokens") {
        options.warn("httpTokens", "was left to EC2, and now defaults to required; set it to optional to allow IMDSv1");
    }
    let mut options = options.rest();
    options.entry("httpPutResponseHopLimit").or_insert(1.into());
    options
}

/// Any quantity was allowed, and was rounded up at launch. Now it must be whole G, Gi, T or Ti.
fn round_to_gibibytes(size: &mut Value) {
    let Some(text) = scalar_text(size) else { return };
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    if !["G", "Gi", "T", "Ti"].contains(&unit)
        && let Ok(quantity) = text.parse::<Quantity>()
        && let Ok(bytes) = u64::try_from(quantity.amount_of(keys::EPHEMERAL_STORAGE))
    {
        *size = format!("{}Gi", bytes.div_ceil(1 << 30)).into();
    }
}
