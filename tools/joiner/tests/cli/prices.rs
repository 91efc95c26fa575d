//! The built-in prices: their region, what they include, and how a report owns up to its estimates.

use serde_json::{Value, json};

use crate::classes::{EXPORT, built_in, ec2_class, ec2_pool};
use crate::support::{DISK, Folder, NOW, POOL, Run, WEB, assert_mentions, assert_near, documents, example, list};

const TYPE: &str = "node.kubernetes.io/instance-type";
const ZONE: &str = "topology.kubernetes.io/zone";

fn run(command: &[&str], parts: &[&str]) -> Run {
    Folder::new().write("in.yaml", documents(parts)).joiner(&[command, &["-f", "in.yaml", "--now", NOW]].concat())
}

/// A node of no NodeClaim: an m5.large in us-east-1a, unless `labels` says otherwise.
fn node(labels: Value) -> String {
    let mut all = json!({TYPE: "m5.large", ZONE: "us-east-1a", "kubernetes.io/os": "linux"});
    all.as_object_mut().unwrap().extend(labels.as_object().unwrap().clone());
    let room = json!({"cpu": "1930m", "memory": "7Gi", "pods": "29"});
    let status = json!({"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]});
    format!(
        "{}\n",
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "one", "labels": all}, "status": status})
    )
}

fn cost_now(parts: &[&str]) -> Value {
    run(&["plan", "-ojson"], parts).json()["hourlyCost"]["before"].clone()
}

#[test]
fn a_node_has_its_regions_price_whatever_its_account_calls_the_zone() {
    for (zone, id, price) in
        [("eu-west-1a", "euw1-az1", 0.107 + 1.12 * DISK), ("sa-east-1c", "sae1-az1", 0.153 + 1.59 * DISK)]
    {
        let node = node(json!({ZONE: zone, "topology.k8s.aws/zone-id": id}));
        assert_near(&cost_now(&[&node]), price);
        assert_near(&cost_now(&[&node, &ec2_pool("on-demand")]), price);
    }
}

#[test]
fn the_region_comes_from_the_flag_the_class_or_the_pool() {
    let pool = ec2_pool("on-demand");
    let zoned = |zone| pool.replacen("[{", &format!("[{{key: {ZONE}, operator: In, values: ['{zone}']}}, {{"), 1);
    let class = ec2_class("role: nodes") + "status: {subnets: [{id: subnet-1, zone: eu-west-1a}]}\n";
    let folder = Folder::new();
    folder.write("snapshot.json", run(&["snapshot", "--region=eu-west-1"], &[&pool, WEB]).text());
    for run in [
        run(&["plan", "-ojson", "--region=eu-west-1"], &[&pool, WEB]),
        folder.run(&["-f", "snapshot.json", "-ojson"]),
        built_in(&[&pool, &class, WEB], "json"),
        built_in(&[&zoned("eu-west-1a"), WEB], "json"),
    ] {
        let claim = &run.json()["nodeClaims"][0];
        assert_mentions(claim["zone"].as_str().unwrap(), &["eu-west-1"]);
        assert_near(&json!(claim["hourlyPrice"].as_f64().unwrap() - claim["hourlyExtras"].as_f64().unwrap()), 0.214);
    }
    for pool in [pool.clone(), zoned("${REGION}a")] {
        assert_mentions(built_in(&[&pool, WEB], "table").text(), &["us-east-1 assumed", "set --region"]);
    }
}

#[test]
fn an_unknown_or_contradicted_region_gets_no_price() {
    let pool = ec2_pool("on-demand");
    run(&["plan", "--region=eu-wset-1"], &[&pool, WEB]).assert_refused(&["--region", "eu-wset-1", "--export-catalog"]);
    run(&["plan", "--region=eu-west-1"], &[&node(json!({}))]).assert_refused(&["--region", "are in us-east-1"]);
    let class = ec2_class("role: nodes") + "status: {subnets: [{id: subnet-1, zone: xx-new-1a}]}\n";
    run(&["plan"], &[&pool, &class, WEB]).assert_refused(&["EC2NodeClass default: is in xx-new-1", "--export-catalog"]);

    let savings = run(&["savings", "-ojson"], &[&node(json!({ZONE: "xx-new-1a"}))]);
    assert_eq!(savings.report()["unpriced"][0]["name"], "one");
    assert_mentions(&savings.err, &["xx-new-1, a region with no built-in prices"]);
}

#[test]
fn every_report_names_its_estimates_beside_its_headline() {
    let node = node(json!({ZONE: "eu-west-1a", "eks.amazonaws.com/capacityType": "SPOT"}));
    let caveat = "(estimated prices: on-demand in eu-west-1, spot, disks)";
    for command in [&["plan"][..], &["savings"], &["simulate", "--for=1m"], &["explain", "node/one"]] {
        let output = |format| run(&[command, &["-o", format]].concat(), &[&node]);
        assert_mentions(output("table").text().lines().next().unwrap(), &[caveat]);
        let subjects =
            Value::from_iter(list(&output("json").report()["estimatedPrices"]).iter().map(|it| it["subject"].clone()));
        assert_eq!(subjects, json!(["on-demand in eu-west-1", "spot", "disks"]));
        if command[0] == "explain" {
            assert_mentions(output("table").text(), &["% of its family's spot instances are interrupted"]);
        } else {
            assert_mentions(output("html").text().lines().find(|line| line.contains("<h1>")).unwrap(), &[caveat]);
        }
    }
}

#[test]
fn a_pool_that_is_edited_to_allow_spot_lowers_the_bill() {
    let dump = std::fs::read_to_string(example("after-the-sale.yaml")).unwrap();
    let mut pool = serde_saphyr::from_str::<Value>(&dump).unwrap()["items"][0].take();
    pool["spec"]["template"]["spec"]["requirements"][1]["values"] = json!(["spot", "on-demand"]);
    let folder = Folder::new();
    folder.write("dump.yaml", dump.replace("disruptionsAllowed: 0", "disruptionsAllowed: 1"));
    folder.write("edit.json", pool.to_string());
    let plan = folder.run(&["-f=dump.yaml", "-f=edit.json", "--now", NOW, "-ojson"]).json();
    let [without, with] = ["without", "with"].map(|side| plan["whatIf"][side]["hourlyCost"].as_f64().unwrap());
    assert!(with < 0.95 * without, "{with} against {without}");
}

#[test]
fn busy_pods_do_not_go_to_burstable_types_that_their_credits_make_dearer() {
    let categories = "[{key: karpenter.k8s.aws/instance-category, operator: In, values: [t, c, m, r]}, \
        {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]";
    let pool = POOL.replace("karpenter.kwok.sh, kind: KWOK", "karpenter.k8s.aws, kind: EC2").replace("[]", categories);
    let pods = WEB.replace("replicas: 3", "replicas: 500").replace("cpu: 1", "cpu: 500m").replace("1Gi", "512Mi");
    let run = built_in(&[&pool, &pods], "json");
    assert_eq!(run.launched().len(), 500);
    let plan = run.json();
    assert!(
        list(&plan["nodeClaims"]).iter().all(|it| !it["instanceType"].as_str().unwrap().starts_with('t')),
        "{plan}"
    );
}

#[test]
fn a_running_burstable_node_pays_credits_for_the_cpu_that_is_requested() {
    let node = node(json!({TYPE: "t3a.large"}));
    for (cpu, credits) in [("500m", 0.0), ("1600m", 0.05)] {
        let container = json!({"name": "web", "resources": {"requests": {"cpu": cpu}}});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"nodeName": "one", "containers": [container]}});
        assert_near(&cost_now(&[&node, &format!("{pod}\n")]), 0.0752 + DISK + credits);
    }
}

#[test]
fn a_running_spot_node_pays_its_own_pool_and_a_launch_the_likely_one() {
    // The m7a family's typical discount is deeper than that of its category.
    let running = cost_now(&[&node(json!({TYPE: "m7a.xlarge", "eks.amazonaws.com/capacityType": "SPOT"}))]);
    let launch = built_in(&[&ec2_pool("spot").replace("m5.", "m7a."), WEB], "json").json();
    assert!(running.as_f64() < launch["nodeClaims"][0]["hourlyPrice"].as_f64(), "{running} {launch}");
}

#[test]
fn a_windows_node_pays_for_its_licence_or_has_no_price() {
    let windows = node(json!({"kubernetes.io/os": "windows"}));
    assert_near(&cost_now(&[&windows]), 0.188 + 2.5 * DISK);
    assert_near(&cost_now(&[&windows, &ec2_pool("on-demand")]), 0.188 + 2.5 * DISK);

    let folder = Folder::new();
    folder.write("in.yaml", windows.replace("us-east-1a", "r-1a")).write("linux.json", EXPORT);
    let report = folder.joiner(&["savings", "-f=in.yaml", "--instance-types-file-path=linux.json", "-ojson"]).report();
    assert_eq!(report["unpriced"][0]["name"], "one");
}

#[test]
fn the_nodes_of_auto_mode_have_prices() {
    let pool = POOL.replace("karpenter.kwok.sh, kind: KWOK", "eks.amazonaws.com, kind: ");
    let node =
        node(json!({ZONE: "eu-west-1b", "karpenter.sh/nodepool": "main", "eks.amazonaws.com/compute-type": "auto"}));
    let report = run(&["savings", "-ojson"], &[&pool, &node]).report();
    assert_near(&report["hourlyCost"]["now"], 0.107 + 1.12 * DISK);
    assert_mentions(&report["notes"].to_string(), &["no management fee", "eu-west-1"]);
    assert_eq!(report["estimatedPrices"][0]["subject"], "on-demand in eu-west-1");
}

#[test]
fn discounts_and_overlays_change_the_instances_price_alone() {
    let price = |flag, overlay: &str| {
        let overlay = format!(
            "apiVersion: karpenter.sh/v1alpha1\nkind: NodeOverlay\nmetadata: {{name: all}}\nspec: {{requirements: [], {overlay}}}\n"
        );
        let plan = run(
            &["plan", "-ojson", "--feature-gates=NodeOverlay=true", flag],
            &[&ec2_pool("on-demand"), &overlay, WEB],
        );
        plan.json()["hourlyCost"]["after"].clone()
    };
    let quarter = "--negotiated-discount=on-demand=25%,spot=5%";
    assert_near(&price(quarter, "weight: 1"), 0.144 + DISK);
    assert_near(&price("--negotiated-discount=spot=50%", "priceAdjustment: -50%"), 0.096 + DISK);
    assert_near(&price(quarter, "priceAdjustment: -50%"), 0.072 + DISK);
    assert_near(&price(quarter, "price: '0.1'"), 0.1 + DISK);

    let simulated = run(&["simulate", "--for=10m", "-ojson", quarter], &[&node(json!({}))]).report();
    assert_near(&simulated["meanHourlyCost"], 0.072 + DISK);
    for bad in ["10%", "on-demand=0.1", "spot=100%", "spot=NaN%", "reserved=5%"] {
        run(&["plan", "--negotiated-discount", bad], &[WEB]).assert_refused(&["such as on-demand=10%,spot=5%"]);
    }
}

/// With credits it would cost $0.13, and an m5a.large costs $0.086. But its pod may well be idle.
#[test]
fn no_node_is_replaced_to_save_cpu_credits() {
    let pool = POOL.replace("karpenter.kwok.sh, kind: KWOK", "karpenter.k8s.aws, kind: EC2").replace(
        "[]",
        "[{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, \
        {key: node.kubernetes.io/instance-type, operator: In, values: [t3a.large, m5a.large]}]",
    );
    let labels = json!({
        TYPE: "t3a.large", ZONE: "us-east-1a", "karpenter.sh/nodepool": "main", "karpenter.sh/initialized": "true",
        "karpenter.sh/capacity-type": "on-demand",
    });
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let claim = json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": {"name": "one", "labels": labels},
        "spec": {"nodeClassRef": class, "requirements": []}, "status": {"providerID": "one"},
    });
    let mut node: Value = serde_json::from_str(&node(labels)).unwrap();
    node["spec"] = json!({"providerID": "one"});
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "web", "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}},
        "spec": {"nodeName": "one", "containers": [{"name": "web", "resources": {"requests": {"cpu": "1700m"}}}]},
    });
    let objects = [claim, node, pod].map(|it| format!("{it}\n")).join("---\n");
    let plan = run(&["plan", "-ojson"], &[&pool, &objects]).json();
    assert_eq!(plan["kept"][0]["kind"], "NoCheaperFit", "{plan}");
}

#[test]
fn an_adjustment_applies_to_what_a_spot_launch_is_likely_to_pay() {
    let price = |change: &str| {
        let overlay = json!({
            "apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": "all"},
            "spec": {"requirements": [], "priceAdjustment": change},
        });
        let parts = [&ec2_pool("spot"), &format!("{overlay}\n"), WEB];
        let plan = run(&["plan", "-ojson", "--feature-gates=NodeOverlay=true"], &parts).json();
        plan["hourlyCost"]["after"].as_f64().unwrap()
    };
    let plain = run(&["plan", "-ojson"], &[&ec2_pool("spot"), WEB]).json()["hourlyCost"]["after"].as_f64().unwrap();
    assert_near(&json!(price("+10%") - DISK), 1.1 * (plain - DISK));
}
