use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{ALPHA, BETA, convert, convert_with, manifest, objects};

fn pool(name: &str, fields: &str) -> String {
    let spec = format!("template: {{spec: {{nodeClassRef: {{name: shared}}, {fields}}}}}");
    manifest("karpenter.sh/v1beta1", "NodePool", name, &spec)
}

fn class(fields: &str) -> String {
    let network = "role: r, subnetSelectorTerms: [{id: subnet-1}], securityGroupSelectorTerms: [{id: sg-1}]";
    manifest("karpenter.k8s.aws/v1beta1", "EC2NodeClass", "shared", &format!("{network}, {fields}"))
}

/// Each pool's class, and that class's maxPods.
fn classes_by_pool(objects: &[Value]) -> BTreeMap<&str, (&str, Option<u64>)> {
    let of_kind = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
    let entries = of_kind("NodePool").map(|pool| {
        let name = pool["spec"]["template"]["spec"]["nodeClassRef"]["name"].as_str().unwrap();
        let class = of_kind("EC2NodeClass").find(|class| class["metadata"]["name"] == name).unwrap();
        (pool["metadata"]["name"].as_str().unwrap(), (name, class["spec"]["kubelet"]["maxPods"].as_u64()))
    });
    entries.collect()
}

#[test]
fn every_field_keeps_its_meaning_and_each_change_is_told() {
    let run = convert(BETA);
    assert_eq!(run.objects(), objects(include_str!("../fixtures/beta.v1.yaml")));
    run.assert_warns(&["in.yaml:15: NodePool dense:", "the copy shared-", "will drift"]);
    run.assert_warns(&["kubelet.evictionSoft"]);
    run.assert_warns(&["EC2NodeClass ubuntu:", "becomes AL2"]);
    run.assert_warns(&["associatePublicIPAddress"]);
    convert(&class("amiSelectorTerms: [{id: ami-1}]")).assert_warns(&["karpenter.sh/unregistered:NoExecute"]);
    convert(&class("amiFamily: AL2023, userData: 'kind: NodeConfig'")).assert_warns(&["no longer overrides"]);
}

#[test]
fn converting_twice_changes_nothing_and_warns_of_nothing() {
    for text in [ALPHA, BETA] {
        let once = convert(text);
        let twice = convert(once.text());
        assert_eq!((twice.text(), &*twice.err), (once.text(), ""));
    }
}

#[test]
fn a_class_without_an_image_is_told_to_add_terms() {
    for family in ["amiFamily: Ubuntu", "amiFamily: Custom", "amiFamily: Custom, amiSelectorTerms: []", ""] {
        convert(&class(family)).assert_refused(&["in.yaml:4: EC2NodeClass shared:", "add amiSelectorTerms"]);
    }
}

#[test]
fn ubuntu_s_root_disk_still_counts_as_the_pods_storage() {
    let roots = |first: &str| {
        let disks =
            format!("[{{deviceName: /dev/sdb, {first}}}, {{deviceName: /dev/sda1, ebs: {{volumeSize: 90Gi}}}}]");
        let fields = format!("amiFamily: Ubuntu, amiSelectorTerms: [{{id: ami-1}}], blockDeviceMappings: {disks}");
        let converted = convert(&class(&fields)).objects();
        [0, 1].map(|at| converted[0]["spec"]["blockDeviceMappings"][at]["rootVolume"] == true)
    };
    assert_eq!(roots("ebs: {volumeSize: 50Gi}"), [false, true]);
    assert_eq!(roots("rootVolume: true, ebs: {volumeSize: 50Gi}"), [true, false]);
}

#[test]
fn the_largest_group_keeps_the_class_whatever_the_order() {
    let pools = [("a", 10), ("b", 20), ("c", 20), ("d", 30)];
    let mut texts = pools.map(|(name, pods)| pool(name, &format!("kubelet: {{maxPods: {pods}}}"))).to_vec();
    texts.push(class("amiFamily: AL2023"));
    let forwards = convert(&texts.concat()).objects();
    let classes = classes_by_pool(&forwards);
    assert_eq!(pools.map(|(name, _)| classes[name].1), [10, 20, 20, 30].map(Some));
    assert_eq!((classes["b"].0, classes["c"].0, forwards.len()), ("shared", "shared", 7));

    texts.reverse();
    assert_eq!(classes_by_pool(&convert(&texts.concat()).objects()), classes);
    // A pool without settings keeps the class as it is, and the copies keep their names.
    let with_plain = convert(&(texts.concat() + &pool("e", ""))).objects();
    let now = classes_by_pool(&with_plain);
    assert_eq!((now["e"], now["a"], now["b"].1), (("shared", None), classes["a"], Some(20)));
}

#[test]
fn what_the_webhook_of_karpenter_1_0_left_is_resolved() {
    let mut stored = convert(&(pool("a", "") + &class("amiFamily: AL2023"))).objects();
    let text = |objects: &[Value]| json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
    stored[0]["metadata"]["annotations"] = json!({
        "compatibility.karpenter.sh/v1beta1-kubelet-conversion": r#"{"maxPods":30}"#,
        "compatibility.karpenter.sh/v1beta1-nodeclass-reference": r#"{"name":"shared"}"#,
    });
    let resolved = convert(&text(&stored)).objects();
    assert_eq!(resolved[0]["metadata"], json!({"name": "a"}));
    assert_eq!(classes_by_pool(&resolved)["a"], ("shared", Some(30)));
    convert(&text(&stored[..1])).assert_refused(&["shared, which is not in the input"]);
    convert_with(&text(&stored), &["--to", "v1beta1"]).assert_refused(&["newer than v1beta1"]);

    stored[1]["metadata"]["annotations"] = json!({"compatibility.karpenter.k8s.aws/v1beta1-ubuntu": "amiFamily"});
    stored[1]["spec"]["amiSelectorTerms"] = json!([{"id": "ami-placeholder"}]);
    convert(&text(&stored)).assert_refused(&["add amiSelectorTerms"]);
}

#[test]
fn another_provider_s_class_keeps_its_group() {
    let text = pool("a", "").replace("name: shared", "name: b, kind: OtherClass, apiVersion: example.com/v2");
    let reference = json!({"group": "example.com", "kind": "OtherClass", "name": "b"});
    assert_eq!(convert(&text).objects()[0]["spec"]["template"]["spec"]["nodeClassRef"], reference);
}
