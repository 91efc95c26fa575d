//! A v1beta1 NodePool's spec to v1.

use serde_json::{Value, json};

use crate::document::{AWS_GROUP, CLASS_KIND};
use crate::fields::{Entries, Fields, put};
use crate::kubelet;

pub(super) fn convert(mut spec: Fields, kubelet: &mut Option<Entries>) -> Entries {
    let mut template = spec.map("template");
    let mut node = template.map("spec");
    *kubelet = Some(kubelet::read(node.map("kubelet"))).filter(|settings| !settings.is_empty());
    if !node.map("resources").rest().is_empty() {
        node.warn("resources", "left out; it had no effect in a pool");
    }
    let reference = class_reference(node.map("nodeClassRef"));
    let mut node = node.rest();
    put(&mut node, "nodeClassRef", reference);
    node.entry("requirements").or_insert(json!([]));

    let mut disruption = spec.map("disruption");
    let expire_after = disruption.take("expireAfter").or(node.remove("expireAfter")).unwrap_or("720h".into());
    if expire_after != "Never" {
        spec.notes.warn_once(
            "an expired node now starts draining at once, with no budget and no wait for a replacement, and editing \
             expireAfter replaces a pool's nodes; this is so for every pool whose expireAfter is not Never",
        );
    }
    put(&mut node, "expireAfter", expire_after);

    let node_metadata = template.map("metadata").rest();
    let mut template = template.rest();
    put(&mut template, "metadata", node_metadata);
    put(&mut template, "spec", node);
    let mut pool = spec.rest();
    put(&mut pool, "template", template);
    put(&mut pool, "disruption", consolidation(disruption));
    pool
}

fn consolidation(mut disruption: Fields) -> Entries {
    let policy = disruption.take("consolidationPolicy").filter(|policy| policy != "WhenUnderutilized");
    let mut disruption = disruption.rest();
    put(&mut disruption, "consolidationPolicy", policy.unwrap_or("WhenEmptyOrUnderutilized".into()));
    disruption.entry("consolidateAfter").or_insert("0s".into());
    disruption
}

fn class_reference(mut reference: Fields) -> Value {
    let mut given = |name| reference.text(name).filter(|text| !text.is_empty());
    // The original tool copied a Provisioner's reference as it was.
    let kind = given("kind").filter(|kind| kind != "AWSNodeTemplate").unwrap_or(CLASS_KIND.to_owned());
    let (group, api_version) = (given("group"), given("apiVersion"));
    let group = match kind.as_str() {
        CLASS_KIND => Some(AWS_GROUP),
        _ => group.as_deref().or(api_version.as_deref()).and_then(|version| version.split('/').next()),
    };
    if group.is_none() {
        reference.refuse("apiVersion", format!("is missing, and v1 needs the API group of {kind}; add it"));
    }
    let converted = json!({"group": group, "kind": kind, "name": reference.take("name")});
    reference.finish();
    converted
}
