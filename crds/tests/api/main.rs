//! What needs no API server. test/tests/cluster/crds has the table of valid and invalid objects.

mod admission;
mod conditions;
mod durations;
mod hash;
mod validation;

use std::{collections::BTreeMap, fs, path::Path};

use joiner_crds::NodePool;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

/// A valid pool, with the fields of `template` and of `template.spec` laid over it.
fn pool_json(template: Value) -> Value {
    let mut whole = template;
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    for (field, default) in [("requirements", json!([])), ("nodeClassRef", class)] {
        if whole["spec"][field].is_null() {
            whole["spec"][field] = default;
        }
    }
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "a"}, "spec": {"template": whole}})
}

fn pool(template: Value) -> NodePool {
    serde_json::from_value(pool_json(template)).expect("a valid pool")
}

#[test]
fn the_committed_yaml_is_current() {
    let read = |file: fs::DirEntry| (file.file_name().into_string().unwrap(), fs::read_to_string(file.path()).unwrap());
    for name in ["yaml", "../chart/definitions"] {
        let folder = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap();
        let committed: BTreeMap<_, _> = folder.map(|file| read(file.unwrap())).collect();
        assert!(committed == joiner_crds::yaml_files().into_iter().collect(), "{name}: run `cargo xtask crds`");
    }
}

#[test]
fn the_yaml_reads_back_as_the_crds() {
    let parsed: Vec<_> =
        joiner_crds::yaml_files().iter().map(|(_, text)| serde_saphyr::from_str(text).unwrap()).collect();
    assert_eq!(joiner_crds::all(), parsed as Vec<CustomResourceDefinition>);
}

#[test]
fn the_methods_give_the_same_defaults_as_the_crd() {
    let mut defaulted = pool_json(json!({}));
    joiner_crds::admit(&mut defaulted).unwrap();
    let read = |pool: NodePool| {
        let spec = pool.spec;
        (spec.budgets(), spec.consolidation_policy(), spec.consolidate_after(), spec.template.spec.expire_after())
    };
    assert_eq!(defaulted["spec"]["disruption"]["budgets"], json!([{"nodes": "10%"}]));
    assert_eq!(read(pool(json!({}))), read(serde_json::from_value(defaulted).unwrap()));
}

#[test]
fn a_class_without_a_spec_can_be_read_and_written_back() {
    let class: joiner_crds::KWOKNodeClass = serde_json::from_value(json!({"metadata": {"name": "a"}})).unwrap();
    assert_eq!(
        serde_json::to_value(class).unwrap(),
        json!({"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": "a"}, "spec": {}})
    );
}
