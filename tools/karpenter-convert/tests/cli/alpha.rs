use serde_json::json;

use crate::support::{ALPHA, convert, convert_with, manifest, objects};

const NETWORK: &str = "subnetSelector: {a: b}, securityGroupSelector: {a: b}";

fn provisioner(fields: &str) -> String {
    manifest("karpenter.sh/v1alpha5", "Provisioner", "old", fields)
}

fn template(fields: &str) -> String {
    manifest("karpenter.k8s.aws/v1alpha1", "AWSNodeTemplate", "old", &format!("{NETWORK}, {fields}"))
}

#[test]
fn every_field_keeps_its_meaning_and_each_change_is_told() {
    let run = convert(ALPHA);
    assert_eq!(run.objects(), objects(include_str!("../fixtures/alpha.v1.yaml")));
    for parts in [
        &["in.yaml:16: Provisioner web:", "do-not-consolidate", "do-not-disrupt"][..],
        &["in.yaml:23:", "spec.kubeletConfiguration.containerRuntime"],
        &["in.yaml:22:", "spec.kubeletConfiguration: moves to the class private"],
        &["in.yaml:40: AWSNodeTemplate private:", "kubernetes.io/cluster/shop: left out"],
        &["Provisioner batch: spec.provider.instanceProfile", "$KARPENTER_NODE_ROLE"],
        &["spec.provider.amiFamily", "bottlerocket@latest", "pin a version"],
        &["10%"],
        &["drift"],
        &["expired node"],
        &["DaemonSet pods"],
        &["does not adopt"],
    ] {
        run.assert_warns(parts);
    }
}

#[test]
fn going_by_way_of_v1beta1_ends_in_the_same_place() {
    let beta = convert_with(ALPHA, &["--to", "v1beta1"]);
    let pool = &beta.objects()[0];
    assert_eq!(pool["apiVersion"], "karpenter.sh/v1beta1");
    assert_eq!(pool["spec"]["disruption"]["expireAfter"], "720h");
    assert_eq!(pool["spec"]["template"]["spec"]["kubelet"]["maxPods"], 58);
    assert_eq!(beta.objects()[2]["spec"]["disruption"]["consolidationPolicy"], "WhenUnderutilized");
    assert_eq!(convert(beta.text()).text(), convert(ALPHA).text());
    assert_eq!(convert_with(beta.text(), &["--to", "v1beta1"]).text(), beta.text());
}

#[test]
fn a_provisioner_without_requirements_gets_the_implied_ones() {
    let keys = |fields: &str, flags: &[&str]| {
        let pool = &convert_with(&provisioner(&format!("providerRef: {{name: a}}, {fields}")), flags).objects()[0];
        let requirements = pool["spec"]["template"]["spec"]["requirements"].as_array().unwrap().iter();
        requirements.map(|it| it["key"].as_str().unwrap().rsplit('/').next().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(keys("", &[]), "os arch capacity-type instance-category instance-generation");
    assert_eq!(keys("", &["--ignore-defaults"]), "");
    let requiring = |key: &str| keys(&format!("requirements: [{{key: {key}, operator: Exists}}]"), &[]);
    assert_eq!(requiring("beta.kubernetes.io/instance-type"), "instance-type os arch capacity-type");
    assert_eq!(requiring("karpenter.k8s.aws/instance-generation"), "instance-generation os arch capacity-type");
    assert_eq!(requiring("karpenter.k8s.aws/instance-pods"), keys("", &[]));
}

#[test]
fn a_provisioner_with_only_a_reference_is_one_pool_that_names_the_class_and_never_consolidates() {
    for fields in ["providerRef: {name: mine}", "providerRef: {name: mine}, provider: null, consolidation: {}"] {
        let [pool] = &convert(&provisioner(fields)).objects()[..] else { panic!("not one object") };
        let reference = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "mine"});
        assert_eq!(pool["spec"]["template"]["spec"]["nodeClassRef"], reference);
        assert_eq!(pool["spec"]["disruption"]["consolidateAfter"], "Never");
    }
}

#[test]
fn an_inline_provider_does_not_take_another_class_s_name() {
    let run = convert(&(provisioner(&format!("provider: {{{NETWORK}}}")) + &template("")));
    let objects = run.objects();
    let names: Vec<_> = objects.iter().map(|object| &object["metadata"]["name"]).collect();
    assert_eq!(names, ["old", "old-inline", "old"]);
    assert_eq!(objects[0]["spec"]["template"]["spec"]["nodeClassRef"]["name"], "old-inline");
    assert_eq!(objects[2]["spec"]["amiSelectorTerms"], json!([{"alias": "al2@latest"}]));
    run.assert_warns(&["AL2 has no images for Kubernetes 1.33"]);
}

#[test]
fn what_is_left_out_or_widened_is_told() {
    let run = convert(&template("amiSelector: {aws-ids: 'ami-1, ami2, ami-1,'}"));
    assert_eq!(run.objects()[0]["spec"]["amiSelectorTerms"], json!([{"id": "ami-1"}]));
    run.assert_warns(&["spec.amiSelector.aws-ids", "\"ami2\" is left out"]);
    let run = convert(&template("amiSelector: {aws::ids: '${AMI}'}"));
    assert_eq!(run.objects()[0]["spec"]["amiSelectorTerms"], json!([{"id": "${AMI}"}]));
    run.assert_warns(&["has a placeholder"]);

    convert(&template("amiSelector: {team: a}")).assert_warns(&["any owner", "aws::owners"]);
    convert(&template("userData: karpenter.sh/provisioner-name=a")).assert_warns(&["spec.userData", "sh/nodepool"]);
    convert(&template("metadataOptions: {httpEndpoint: enabled}")).assert_warns(&["httpTokens", "IMDSv1"]);
    let run = convert(&provisioner("providerRef: {name: a}, taint: [], taints: [{key: a, effect: NoSchedule, x: 1}]"));
    run.assert_warns(&["spec.taint: unknown field", "taints"]);
    run.assert_warns(&["spec.taints[0].x: unknown field"]);
    assert_eq!(run.objects()[0]["spec"]["template"]["spec"]["taints"], json!([{"key": "a", "effect": "NoSchedule"}]));
}

#[test]
fn what_cannot_be_converted_is_refused_in_the_terms_of_the_input() {
    let referring = |fields: &str| provisioner(&format!("providerRef: {{name: a}}, {fields}"));
    for (text, field, fix) in [
        (template("launchTemplate: mine"), "spec.launchTemplate:", "remove it"),
        (provisioner("provider: {launchTemplate: mine}"), "spec.provider.launchTemplate:", "remove it"),
        (template("amiFamily: Ubuntu"), "spec.amiFamily:", "add amiSelectorTerms"),
        (template("amiFamily: Custom"), "spec.amiFamily:", "add amiSelectorTerms"),
        (template("amiFamily: al2"), "spec.amiFamily:", "AL2023"),
        (template("amiSelector: {aws-ids: ami-1, a: b}"), "spec.amiSelector:", "keep one kind"),
        (template("amiSelector: {aws-ids: nothing}"), "spec.amiSelector.aws-ids:", "no usable value"),
        (template("amiSelector: {aws::owners: 012345670123}"), "spec.amiSelector.aws::owners:", "quotes"),
        (template("amiSelector: {a: '1,2,3,4,5,6', b: '1,2,3,4,5,6'}"), "spec.amiSelector:", "36 combinations"),
        (provisioner(""), "spec.providerRef:", "is missing"),
        (referring("provider: {}"), "spec.provider:", "keep one"),
        (referring("ttlSecondsAfterEmpty: -1"), "spec.ttlSecondsAfterEmpty:", "whole number"),
        (referring("requirements: [{key: a, operator: in}]"), "spec.requirements[0].operator:", "NotIn"),
        (referring("limits: {resources: {cpu: lots}}"), "spec.limits.resources.cpu:", "not valid"),
        (referring("labels: [a]"), "spec.labels:", "must be a map"),
        (referring("kubeletConfiguration: {maxPods: 5}"), "spec.kubeletConfiguration:", "not in the input"),
    ] {
        // The sound objects after it are not printed either.
        convert(&(text + ALPHA)).assert_refused(&["in.yaml:4:", " old: ", field, fix]);
    }
    convert_with(&referring("weight: 0"), &["--to", "v1beta1"]).assert_refused(&["spec.weight"]);
    convert_with(&template("amiFamily: Ubuntu"), &["--to", "v1beta1"]).text();
}
