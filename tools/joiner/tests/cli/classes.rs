//! Which instance types a pool gets.

use serde_json::json;

use crate::support::{Folder, POOL, Run, WEB, assert_mentions, documents, list, plan};

/// With no instance-types file.
fn built_in(parts: &[&str], format: &str) -> Run {
    Folder::new().pipe(&documents(parts), &["-f", "-", "-o", format])
}

fn ec2_pool(capacity_type: &str) -> String {
    let requirements = json!([
        {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.xlarge"]},
        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": [capacity_type]},
    ]);
    POOL.replace("karpenter.kwok.sh, kind: KWOK", "karpenter.k8s.aws, kind: EC2")
        .replace("[]", &requirements.to_string())
}

fn ec2_class(spec: &str) -> String {
    format!("apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata: {{name: default}}\nspec:\n  {spec}\n")
}

#[test]
fn a_kwok_class_gets_the_simulated_types() {
    let plan = built_in(&[POOL, WEB], "json").json();
    assert_mentions(plan["nodeClaims"][0]["zone"].as_str().unwrap(), &["test-zone-"]);
}

#[test]
fn an_ec2_class_shapes_the_catalogue() {
    let pool = ec2_pool("on-demand");
    let absent = built_in(&[&pool, WEB], "json");
    assert_eq!(absent.json()["hourlyCost"]["after"], 0.192);
    assert_mentions(absent.text(), &["EC2NodeClass default is not in the input"]);

    let cramped = built_in(&[&pool, WEB, &ec2_class("kubelet: {maxPods: 1}")], "json").json();
    assert_eq!((list(&cramped["nodeClaims"]).len(), &cramped["notes"]), (3, &json!([])));
}

#[test]
fn placeholders_in_a_class_do_not_stop_a_plan() {
    let class = ec2_class("role: nodes-${CLUSTER_NAME}\n  kubelet:\n    maxPods: ${MAX_PODS}");
    let run = built_in(&[&class, &ec2_pool("on-demand"), WEB], "json");
    assert_eq!(run.launched().len(), 3);
    assert_mentions(&run.err, &["<stdin>:7: EC2NodeClass default: spec.kubelet.maxPods:"]);
}

#[test]
fn a_class_that_is_not_ready_launches_nothing() {
    let class = ec2_class("role: nodes\nstatus: {conditions: [{type: Ready, status: 'False'}]}");
    let plan = built_in(&[&class, &ec2_pool("on-demand"), WEB], "json").json();
    assert_eq!(plan["unschedulable"][0]["reason"], "pool main refers to EC2NodeClass default, which is not ready");
}

#[test]
fn list_prices_that_stand_in_for_spot_are_owned_up_to() {
    let says_so =
        |capacity_type| built_in(&[&ec2_pool(capacity_type), WEB], "table").text().contains("stand in for spot");
    assert_eq!(["spot", "on-demand"].map(says_so), [true, false]);
    assert_eq!(built_in(&[&ec2_pool("spot"), WEB], "json").json()["priceSources"][0]["spotAtListPrice"], true);
}

#[test]
fn a_pool_of_another_provider_is_left_alone() {
    let auto_mode = POOL.replace("karpenter.kwok.sh, kind: KWOK", "eks.amazonaws.com, kind: ");
    let run = built_in(&[&auto_mode, WEB], "json");
    assert_eq!(run.json()["unschedulable"][0]["kind"], "NoPool");
    assert_mentions(run.text(), &["NodePool main is left alone"]);
}

#[test]
fn with_no_pool_a_default_is_assumed_and_named() {
    for (run, zone) in [(built_in(&[WEB], "json"), "us-east-1"), (plan(WEB), "zone-a")] {
        let claim = &run.json()["nodeClaims"][0];
        assert_eq!([&claim["nodePool"], &claim["capacityType"]], ["default", "on-demand"]);
        assert_mentions(run.text(), &["one named default is assumed", zone]);
    }
}
