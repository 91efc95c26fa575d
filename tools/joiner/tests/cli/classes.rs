//! Which instance types a pool gets.

use serde_json::json;

use crate::support::{DISK, Folder, POOL, Run, WEB, assert_mentions, assert_near, documents, list, plan};

pub(crate) const EXPORT: &str = include_str!("../../../../providers/aws-model/tests/model/ec2-catalog-v1.json");

/// With no instance-types file.
pub(crate) fn built_in(parts: &[&str], format: &str) -> Run {
    Folder::new().pipe(&documents(parts), &["-f", "-", "-o", format])
}

pub(crate) fn ec2_pool(capacity_type: &str) -> String {
    let requirements = json!([
        {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.xlarge"]},
        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": [capacity_type]},
    ]);
    POOL.replace("karpenter.kwok.sh, kind: KWOK", "karpenter.k8s.aws, kind: EC2")
        .replace("[]", &requirements.to_string())
}

pub(crate) fn ec2_class(spec: &str) -> String {
    format!(
        "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata: {{name: default}}\nspec:\n  {spec}
  amiSelectorTerms: [{{alias: al2023@latest}}]
  subnetSelectorTerms: [{{id: subnet-1}}]
  securityGroupSelectorTerms: [{{id: sg-1}}]\n"
    )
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
    assert_near(&absent.json()["hourlyCost"]["after"], 0.192 + DISK);
    assert_mentions(absent.text(), &["EC2NodeClass default is not in the input"]);

    let cramped = built_in(&[&pool, WEB, &ec2_class("role: nodes\n  kubelet: {maxPods: 1}")], "json").json();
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
    let class = ec2_class("role: nodes") + "status: {conditions: [{type: Ready, status: 'False'}]}\n";
    let plan = built_in(&[&class, &ec2_pool("on-demand"), WEB], "json").json();
    assert_eq!(plan["unschedulable"][0]["reason"], "pool main refers to EC2NodeClass default, which is not ready");
}

#[test]
fn a_class_is_held_to_its_crd_and_a_status_that_cannot_be_read_is_named() {
    built_in(&[&ec2_class("role: nodes\n  instanceProfile: own"), WEB], "json")
        .assert_refused(&["<stdin>:4: EC2NodeClass default: spec:", "either role or instanceProfile"]);
    let run = built_in(&[&(ec2_class("role: nodes") + "status: {subnets: [{id: subnet-1}]}\n"), WEB], "json");
    assert_mentions(&run.err, &["status.subnets[0]: missing field `zone`, so default settings are assumed"]);
}

#[test]
fn a_pool_that_asks_for_dedicated_tenancy_gets_it() {
    let tenancy = r#"[{"key": "karpenter.k8s.aws/instance-tenancy", "operator": "In", "values": ["dedicated"]}, {"#;
    assert_eq!(built_in(&[&ec2_pool("on-demand").replacen("[{", tenancy, 1), WEB], "json").launched().len(), 3);
}

#[test]
fn an_overlay_makes_a_type_with_no_price_launchable() {
    let overlay = "apiVersion: karpenter.sh/v1alpha1\nkind: NodeOverlay\nmetadata: {name: new}\nspec:
  requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [i9g.xlarge]}]
  price: '0.3'\n";
    let input = documents(&[&ec2_pool("on-demand").replace("m5.xlarge", "i9g.xlarge"), overlay, WEB]);
    let launched = |gate| Folder::new().pipe(&input, &["-f", "-", "-o", "json", "--feature-gates", gate]).launched();
    assert_eq!(["NodeOverlay=true", "NodeOverlay=false"].map(|gate| launched(gate).len()), [3, 0]);
}

#[test]
fn an_accounts_export_brings_its_zones_and_spot_prices_and_a_snapshot_keeps_them() {
    let pool = ec2_pool("spot").replace("m5.xlarge", "m5.large");
    let folder = Folder::new();
    folder
        .write("in.yaml", documents(&[&pool, WEB, &ec2_class("role: nodes")]))
        .write("saved.json", format!("\u{feff}{}", EXPORT.replace('\n', "\r\n")))
        .write("damaged.json", EXPORT.replace("0.04", "\"cheap\""));
    let flags = |file| ["-f", "in.yaml", "--instance-types-file-path", file];
    folder.write("snapshot.json", folder.joiner(&[&["snapshot"], &flags("saved.json")[..]].concat()).text());

    for flags in [&flags("saved.json")[..], &["-f", "snapshot.json"]] {
        let plan = folder.run(&[flags, &["-o", "json"]].concat()).json();
        let claim = &plan["nodeClaims"][0];
        assert_eq!(json!([claim["zone"], claim["hourlyPrice"]]), json!(["r-1b", 0.04]));
        assert_eq!(plan["priceSources"][0]["source"], "made-up prices, exported from r-1 on 2026-12-01");
    }
    folder.run(&flags("damaged.json")).assert_refused(&["damaged.json: instanceTypes[0].spotPrices.r-1b:", "export"]);
}

#[test]
fn a_catalogue_file_is_told_by_its_kind_or_by_being_an_array() {
    let folder = Folder::new();
    folder.write("in.yaml", WEB);
    for (text, complaint) in [
        (r#"[{"name": "EC2Catalog"}]"#, "resources: required"),
        (r#"{"kind": "Other", "note": "EC2Catalog"}"#, "kind: is \"Other\", and only EC2Catalog is read"),
        (r#"{"kind": "EC2Catalog", "version": 2}"#, "version: is 2"),
        ("name: large", "must be a JSON array of instance types, or an exported catalogue"),
    ] {
        let run = folder.write("file.json", text).run(&["-f", "in.yaml", "--instance-types-file-path", "file.json"]);
        run.assert_refused(&["file.json: ", complaint]);
    }
}

#[test]
fn list_prices_that_stand_in_for_spot_are_owned_up_to() {
    let mut export: serde_json::Value = serde_json::from_str(EXPORT).unwrap();
    export["instanceTypes"].as_array_mut().unwrap().iter_mut().for_each(|it| it["spotPrices"] = json!({}));
    let folder = Folder::new();
    folder.write("saved.json", export.to_string());
    let run = |capacity_type, format| {
        let input = documents(&[&ec2_pool(capacity_type).replace("m5.xlarge", "m5.large"), WEB]);
        folder.pipe(&input, &["-f", "-", "--instance-types-file-path", "saved.json", "-o", format])
    };
    assert_eq!(["spot", "on-demand"].map(|it| run(it, "table").text().contains("stand in for spot")), [true, false]);
    assert_eq!(run("spot", "json").json()["priceSources"][0]["spotAtListPrice"], true);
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
