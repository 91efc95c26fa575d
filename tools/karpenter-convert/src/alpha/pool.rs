//! A Provisioner's spec to a v1beta1 NodePool's.

use joiner_model::keys;
use serde_json::{Value, json};

use crate::document::{AWS_GROUP, CLASS_KIND};
use crate::fields::{Entries, Fields, put};
use crate::kubelet;
use crate::names::{DO_NOT_CONSOLIDATE, INSTANCE_PODS, PROVISIONER_NAME};
use crate::settings::Defaults;

const FAMILY: &str = "karpenter.k8s.aws/instance-family";
const CATEGORY: &str = "karpenter.k8s.aws/instance-category";
const GENERATION: &str = "karpenter.k8s.aws/instance-generation";

/// `inline_class` names the class that `spec.provider` became.
pub(super) fn convert(
    mut spec: Fields,
    inline_class: Option<&str>,
    ignore_defaults: bool,
    defaults: &Defaults,
) -> Entries {
    spec.notes.warn_once(
        "a NodePool does not adopt a Provisioner's nodes; start the pools, then drain the old nodes. New nodes have \
         the label karpenter.sh/nodepool in place of karpenter.sh/provisioner-name, and so do their instances' tags",
    );
    spec.notes.warn_once(
        "Provisioners had no disruption budget, and a NodePool disrupts at most 10% of its nodes at once; set \
         spec.disruption.budgets to change that",
    );
    spec.notes.warn_once(
        "DaemonSet pods are now evicted from a draining node, after the others, unless they tolerate its taint",
    );
    if defaults.has_drift != Some(true) {
        spec.notes.warn_once(
            "drift was off by default for Provisioners, and is on from Karpenter 0.33: editing a pool or a class \
             replaces its nodes. In v1, the budget {nodes: \"0\", reasons: [Drifted]} prevents that",
        );
    }

    let mut node = spec.take_all(&["taints", "startupTaints"]);
    node.insert("requirements".into(), requirements(&mut spec, ignore_defaults).into());
    put(&mut node, "nodeClassRef", class_reference(&mut spec, inline_class));
    put(&mut node, "kubelet", kubelet::read(spec.map("kubeletConfiguration")));
    let mut template = Entries::from_iter([("spec".into(), node.into())]);
    put(&mut template, "metadata", node_metadata(&mut spec));

    let mut pool = spec.take_all(&["weight"]);
    put(&mut pool, "template", template);
    put(&mut pool, "disruption", disruption(&mut spec));
    let mut limits = spec.map("limits");
    put(&mut pool, "limits", limits.take("resources"));
    limits.finish();
    spec.finish();
    pool
}

fn node_metadata(spec: &mut Fields) -> Entries {
    let (mut labels, mut annotations) = (spec.map("labels"), spec.map("annotations"));
    if labels.take(PROVISIONER_NAME).is_some() {
        labels.warn(PROVISIONER_NAME, "left out; nodes get the label karpenter.sh/nodepool by themselves");
    }
    let protection = annotations.take(DO_NOT_CONSOLIDATE);
    if protection.is_some() {
        annotations.warn(DO_NOT_CONSOLIDATE, "becomes karpenter.sh/do-not-disrupt, which also keeps drifted nodes");
    }
    let mut annotations = annotations.rest();
    put(&mut annotations, "karpenter.sh/do-not-disrupt", protection);

    let mut metadata = Entries::new();
    put(&mut metadata, "labels", labels.rest());
    put(&mut metadata, "annotations", annotations);
    metadata
}

fn requirements(spec: &mut Fields, ignore_defaults: bool) -> Vec<Value> {
    let mut requirements = Vec::new();
    for (index, mut requirement) in spec.list("requirements").into_iter().enumerate() {
        if let Some(Value::String(key)) = requirement.get_mut("key") {
            if [PROVISIONER_NAME, INSTANCE_PODS].contains(&key.as_str()) {
                let message =
                    format!("left out, since nodes no longer have {key}; the pool may launch other types now");
                spec.warn(&format!("requirements[{index}].key"), message);
                continue;
            }
            *key = keys::modern(key).to_owned();
        }
        requirements.push(requirement);
    }
    if !ignore_defaults {
        add_implied(&mut requirements);
    }
    requirements
}

/// A Provisioner had these unless it said otherwise, and a NodePool has only what it lists.
fn add_implied(requirements: &mut Vec<Value>) {
    let type_keys = [keys::INSTANCE_TYPE, FAMILY, CATEGORY, GENERATION];
    let implied: [(&[&str], _); 5] = [
        (&[keys::OS], json!({"key": keys::OS, "operator": "In", "values": ["linux"]})),
        (&[keys::ARCH], json!({"key": keys::ARCH, "operator": "In", "values": ["amd64"]})),
        (&[keys::CAPACITY_TYPE], json!({"key": keys::CAPACITY_TYPE, "operator": "In", "values": [keys::ON_DEMAND]})),
        (&type_keys, json!({"key": CATEGORY, "operator": "In", "values": ["c", "m", "r"]})),
        (&type_keys, json!({"key": GENERATION, "operator": "Gt", "values": ["2"]})),
    ];
    let is_given = |key: &&str| requirements.iter().any(|requirement| requirement["key"] == *key);
    let missing: Vec<_> = implied.into_iter().filter(|(unless, _)| !unless.iter().any(is_given)).collect();
    requirements.extend(missing.into_iter().map(|(_, requirement)| requirement));
}

fn class_reference(spec: &mut Fields, inline_class: Option<&str>) -> Value {
    spec.take("provider");
    match (spec.has("providerRef"), inline_class) {
        (true, Some(_)) => spec.refuse("provider", "is given beside providerRef; keep one of the two"),
        (false, None) => spec.refuse("providerRef", "is missing; add it, with the name of an AWSNodeTemplate"),
        _ => {}
    }
    let mut reference = spec.map("providerRef");
    let name = reference.take("name").or(inline_class.map(Value::from));
    reference.take("apiVersion");
    if let Some(kind) = reference.text("kind").filter(|kind| !["", "AWSNodeTemplate"].contains(&kind.as_str())) {
        reference.refuse("kind", format!("is {kind:?}, and only an AWSNodeTemplate can be converted; refer to one"));
    }
    reference.finish();
    json!({"apiVersion": format!("{AWS_GROUP}/v1beta1"), "kind": CLASS_KIND, "name": name})
}

fn disruption(spec: &mut Fields) -> Value {
    let expire_after = duration(spec.count("ttlSecondsUntilExpired"));
    let after_empty = spec.count("ttlSecondsAfterEmpty");
    let mut consolidation = spec.map("consolidation");
    let is_enabled = consolidation.flag("enabled") == Some(true);
    consolidation.finish();
    if !is_enabled {
        // With neither field no node was ever removed, whereas a NodePool consolidates by default.
        let wait = duration(after_empty);
        return json!({"consolidationPolicy": "WhenEmpty", "consolidateAfter": wait, "expireAfter": expire_after});
    }
    if after_empty.is_some() {
        spec.warn("ttlSecondsAfterEmpty", "left out, since consolidation is enabled and removes empty nodes at once");
    }
    json!({"consolidationPolicy": "WhenUnderutilized", "expireAfter": expire_after})
}

fn duration(seconds: Option<u64>) -> String {
    match seconds {
        None => "Never".to_owned(),
        Some(0) => "0s".to_owned(),
        Some(seconds) => {
            let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
            parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).collect()
        }
    }
}
