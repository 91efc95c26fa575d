//! `joiner simulate`: its start, its flags and its reports. The simulator's own tests cover the models.

use serde_json::{Value, json};

use crate::support::{Folder, NOW, POOL, Run, WEB, assert_mentions, documents, example, list};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Has [`POOL`] and [`WEB`] in `in.yaml`. One large node holds all three pods.
pub(crate) fn shop() -> Folder {
    let folder = Folder::new();
    folder.write("in.yaml", documents(&[POOL, WEB]));
    folder
}

/// With `types.json`. It prints JSON, unless the flags say otherwise.
pub(crate) fn simulate(folder: &Folder, flags: &[&str]) -> Run {
    let format: &[_] = if flags.contains(&"-o") { &[] } else { &["-o", "json"] };
    folder.joiner(&[&["simulate", "--instance-types-file-path", "types.json"], format, flags].concat())
}

pub(crate) fn scale(at: impl Into<Value>, replicas: impl Into<Value>) -> String {
    let metadata = json!({"name": "web", "namespace": "shop"});
    let spec = json!({"replicas": replicas.into()});
    let patch = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec});
    format!("{}\n", json!({"at": at.into(), "patch": patch}))
}

/// The point of the series that is in force so many minutes from the start.
pub(crate) fn point(report: &Value, minutes: u32) -> &Value {
    list(&report["series"]).iter().rfind(|it| it["at"].as_f64().unwrap() <= f64::from(minutes * 60)).unwrap()
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() - expected).abs() <= 0.02 * expected, "{found} is not near {expected}");
}

fn block<'a>(page: &'a str, language: &str) -> &'a str {
    page.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
}

#[test]
fn the_readmes_first_command_prints_what_it_shows() {
    let readme = std::fs::read_to_string(format!("{ROOT}/README.md")).unwrap();
    let first = block(&readme, "sh").lines().find(|line| !line.starts_with('#')).unwrap();
    let arguments = Vec::from_iter(first.strip_prefix("cargo run -- ").unwrap().split(' '));
    let run = Run::from(Folder::new().program(&arguments).current_dir(ROOT).output().unwrap());
    let mut shown = block(&readme, "text").lines().filter(|line| line.trim() != "...");
    assert_mentions(run.text(), &Vec::from_iter(shown.by_ref().take(2).flat_map(|line| line.split("  "))));
    // Any change to the controller moves the figures a little, and the README need not follow each one.
    let row = |line: &str| {
        let (name, value) = line.trim().rsplit_once("  ")?;
        Some((name.trim().to_owned(), value.trim_matches(['$', 's']).parse::<f64>().ok()?))
    };
    for (name, value) in shown.map(|line| row(line).unwrap()) {
        let found = run.out.lines().filter_map(row).find(|(it, _)| *it == name).unwrap().1;
        assert!((found - value).abs() <= 0.25 * value, "the README's {name} is out of date:\n{}", run.out);
    }
    assert!(run.err.is_empty() && !run.out.contains("Cautions") && !run.out.contains("Notes"), "{run:?}");
}

#[test]
fn the_manuals_timeline_runs_on_the_shop() {
    let page = std::fs::read_to_string(format!("{ROOT}/website/src/simulate.md")).unwrap();
    let folder = Folder::new();
    folder.write("day.yaml", block(&page, "yaml"));
    let run = folder.joiner(&["simulate", "-f", &example("shop"), "--timeline=day.yaml", "--for=10h", "-ojson"]);
    let report = run.report();
    assert!(point(&report, 500)["hourlyCost"].as_f64() > point(&report, 470)["hourlyCost"].as_f64());
    assert!(report["pods"]["moved"].as_u64() > Some(0));
    assert_eq!((&point(&report, 600)["pendingPods"], &*run.err), (&json!(0), ""));
}

#[test]
fn a_steady_day_costs_24_hours_of_its_node_and_the_warm_up_is_in_no_figure() {
    let report = simulate(&shop(), &["-f", "in.yaml"]).report();
    assert_near(&report["cost"], 24.0 * 0.15);
    assert_near(&report["meanHourlyCost"], 0.15);
    assert_near(&report["pods"]["mean"], 3.0);
    assert_eq!((&report["seconds"], &report["start"]), (&json!(86_400.0), &json!("2026-01-05T00:00:00Z")));
    assert_eq!([&report["nodes"]["launched"], &report["outages"]["count"]], [0, 0]);
    assert_mentions(&report["notes"].to_string(), &["no --timeline"]);
}

#[test]
fn without_a_warm_up_pods_wait_for_the_boot() {
    let flags = ["-f", "in.yaml", "--for=10m", "--warm-up=0s", "--node-boot=2m", "--now", NOW];
    let report = simulate(&shop(), &flags).report();
    assert_eq!((&report["nodes"]["launched"], &report["start"]), (&json!(1), &json!(NOW)));
    assert!((120.0..150.0).contains(&report["podWaitSeconds"]["mean"].as_f64().unwrap()), "{report}");
}

#[test]
fn a_seed_decides_the_whole_output() {
    let folder = shop();
    folder.write("day.jsonl", scale(60, 20) + &scale("20m", 4));
    let run = |seed| simulate(&folder, &["-f", "in.yaml", "--timeline=day.jsonl", "--for=1h", "--seed", seed]);
    let first = run("7");
    assert_eq!(first.text(), run("7").text());
    assert_ne!(first.report()["podWaitSeconds"], run("8").report()["podWaitSeconds"]);
}

#[test]
fn a_workload_alone_gets_an_assumed_pool_that_grows_and_shrinks() {
    let folder = Folder::new();
    folder.write("web.yaml", WEB).write("day.jsonl", scale("10m", 0));
    let report = folder.joiner(&["simulate", "-f=web.yaml", "--timeline=day.jsonl", "--for=30m", "-ojson"]).report();
    assert!(point(&report, 5)["nodes"].as_u64() > Some(0));
    assert_eq!(point(&report, 30)["nodes"], 0);
    assert_mentions(&report["notes"].to_string(), &["There is no NodePool"]);
    assert_mentions(&report["priceSources"].to_string(), &["list prices"]);
}

#[test]
fn a_dump_and_its_snapshot_shrink_and_keep_their_pods() {
    let (folder, dump) = (Folder::new(), example("after-the-sale.yaml"));
    folder.write("snapshot.json", folder.joiner(&["snapshot", "-f", &dump, "--now", NOW]).text());
    for (input, start) in [(&*dump, "2026-01-05T08:00:00Z"), ("snapshot.json", NOW)] {
        let report = folder.joiner(&["simulate", "-f", input, "--for=2h", "-ojson"]).report();
        assert_eq!((&report["start"], &report["warmUpSeconds"]), (&json!(start), &json!(0.0)));
        assert_near(&point(&report, 0)["hourlyCost"], 2.226);
        assert!(point(&report, 120)["hourlyCost"].as_f64() < Some(0.6), "{}", point(&report, 120));
        assert_near(&report["pods"]["mean"], 9.0);
        let notes = ["inferred from their pods: ReplicaSet shop/checkout", "1 pod will not be replaced", "1 of Job"];
        assert_mentions(&report["notes"].to_string(), &notes);
    }
}

#[test]
fn a_deployment_that_a_dump_lacks_can_be_scaled() {
    let folder = Folder::new();
    folder.write("day.jsonl", scale(0, 0).replace("web", "storefront"));
    let flags = ["simulate", "-f", &example("after-the-sale.yaml"), "--timeline=day.jsonl", "--for=1h", "-ojson"];
    let dump = std::fs::read_to_string(example("after-the-sale.yaml")).unwrap();
    let scaled = dump.matches("kind: ReplicaSet, name: storefront-").count() as f64;
    assert_near(&folder.joiner(&flags).report()["pods"]["mean"], 9.0 - scaled);
}

#[test]
fn a_snapshot_keeps_how_a_workload_rolls_out() {
    let folder = shop();
    folder.write("in.yaml", documents(&[POOL, &format!("{WEB}  strategy: {{type: Recreate}}\n")]));
    folder.write("snapshot.json", folder.joiner(&["snapshot", "-f", "in.yaml"]).text());
    folder
        .write("day.jsonl", scale(60, 3).replace("\"replicas\":3", r#""template":{"metadata":{"labels":{"v":"2"}}}"#));
    let report = simulate(&folder, &["-f", "snapshot.json", "--timeline=day.jsonl", "--for=10m"]).report();
    assert_eq!(report["outages"]["count"], 1);
}

#[test]
fn a_snapshot_of_the_first_release_is_simulated() {
    let folder = Folder::new();
    folder.write("old.json", include_str!("../samples/snapshot-1.json"));
    let report = folder.joiner(&["simulate", "-f", "old.json", "--for=1h", "-ojson"]).report();
    assert_near(&report["withoutEdits"]["pods"]["mean"], 1.0);
    assert_near(&report["pods"]["mean"], 4.0);
}

/// Has a snapshot of [`shop`] in `snapshot.json`, and doubles its pods in `edit.yaml`.
pub(crate) fn edited_shop() -> Folder {
    let folder = shop();
    folder.write("snapshot.json", folder.joiner(&["snapshot", "-f", "in.yaml", "--now", NOW]).text());
    folder.write("edit.yaml", WEB.replace("replicas: 3", "replicas: 6"));
    folder
}

#[test]
fn edits_are_compared_with_a_run_that_has_none() {
    let (folder, flags) = (edited_shop(), ["-f", "snapshot.json", "--for=4h", "-f", "edit.yaml"]);
    let (report, alone) = (simulate(&folder, &flags).report(), simulate(&folder, &flags[..3]).report());
    assert_eq!((&report["withoutEdits"]["series"], alone.get("withoutEdits")), (&alone["series"], None));
    assert_near(&report["withoutEdits"]["cost"], 0.6);
    assert_near(&report["cost"], 1.2);
    // A rollout would have needed a third node.
    assert_eq!(report["nodes"]["launched"], 1);

    let table = simulate(&folder, &[&flags[..], &["-o", "table"]].concat());
    let cost = table.text().lines().find(|line| line.trim_start().starts_with("Cost ")).unwrap();
    assert_eq!(Vec::from_iter(cost.split_whitespace()), ["Cost", "$0.60", "$1.20", "+$0.60"]);
}

#[test]
fn a_timeline_may_change_what_only_the_edits_create() {
    let folder = edited_shop();
    folder.write("edit.yaml", WEB.replace("web", "api")).write("day.jsonl", scale(0, 1).replace("web", "api"));
    let flags = ["-f", "snapshot.json", "-f", "edit.yaml", "--timeline=day.jsonl", "--for=1h"];
    let report = simulate(&folder, &flags).report();
    assert_near(&report["withoutEdits"]["pods"]["mean"], 3.0);
    assert_near(&report["pods"]["mean"], 4.0);
}

#[test]
fn pods_that_never_get_a_node_are_not_passed_off_as_a_saving() {
    let folder = shop();
    folder.write("in.yaml", documents(&[POOL, &WEB.replace("cpu: 1", "cpu: 64")]));
    let run = simulate(&folder, &["-f", "in.yaml", "--for=5m", "-o", "table"]);
    assert_mentions(run.text(), &["$0.00", "ends with 3 pods waiting for a node"]);
}

#[test]
fn bad_manifests_are_refused_as_a_plan_refuses_them() {
    let folder = shop();
    folder.write("bad.yaml", WEB.replace("cpu: 1", "cpu: lots"));
    let run = simulate(&folder, &["-f", "bad.yaml"]);
    run.assert_refused(&["bad.yaml:19"]);
    assert_eq!(run.err, folder.plan(&["-f", "bad.yaml"]).err);

    let labels = "      labels: {app: web}\n";
    folder.write(
        "bad.yaml",
        WEB.replace(labels, &format!("{labels}      annotations: {{joiner.sh/simulated-run-time: soon}}\n")),
    );
    simulate(&folder, &["-f", "bad.yaml"]).assert_refused(&[
        "Deployment shop/web",
        "simulated-run-time",
        "such as 90s",
    ]);
    simulate(&folder, &["-f", "in.yaml", "-f", &example("shop")]).assert_refused(&["EC2NodeClass and KWOKNodeClass"]);
}

#[test]
fn bad_flags_name_their_fix() {
    for (flag, fix) in [
        ("--for=367d", "the limit is 366d"),
        ("--for=0s", "1s or more"),
        ("--for=7", "such as 90s, 1h30m or 7d"),
        ("--warm-up=9999999999999h", "the limit is 366d"),
        ("--node-boot=60s..30s", "the shorter time first"),
        ("--pod-start=5-25", "such as 30s..60s"),
        ("--now=9999-12-30T00:00:00Z", "between the years"),
    ] {
        simulate(&shop(), &["-f", "in.yaml", flag]).assert_refused(&[fix]);
    }
    simulate(&shop(), &["-f", "-", "--timeline", "-"]).assert_refused(&["cannot both read standard input"]);
}

#[test]
fn the_advised_commitment_saves_what_was_said_and_the_cost_is_split_by_namespace() {
    let folder = shop();
    let flags = ["-f", "in.yaml", "--for", "1h"];
    let report = simulate(&folder, &[&flags[..], &["--commitment-discount", "25%"]].concat()).report();
    let (cost, advice) = (report["cost"].as_f64().unwrap(), &report["commitmentAdvice"]);
    assert_near(&advice["hourlyAmount"], 0.75 * cost);
    assert_near(&advice["saving"], 0.25 * cost);
    assert_near(&report["costByNamespace"]["shop"], cost);

    let spec = json!({"hourlyAmount": advice["hourlyAmount"].to_string(), "discount": "25%"});
    let commitment =
        json!({"apiVersion": "joiner.sh/v1alpha1", "kind": "Commitment", "metadata": {"name": "plan"}, "spec": spec});
    folder.write("plan.json", commitment.to_string());
    let flags = [&flags[..], &["-f", "plan.json"]].concat();
    assert_near(&simulate(&folder, &flags).report()["cost"], 0.75 * cost);
    let table = simulate(&folder, &[&flags[..], &["-o", "table"]].concat());
    assert_mentions(table.text(), &["Cost by namespace", "100% of it was used"]);
    assert_mentions(&simulate(&folder, &["--commitment-discount", "0.25"]).err, &["such as 28%"]);
}

#[test]
fn pods_get_nodes_though_the_manifests_lack_their_storage() {
    let template = |class: Value| json!({"metadata": {"name": "data"}, "spec": {"storageClassName": class, "accessModes": ["ReadWriteOnce"]}});
    let mounting = |volume: Value| json!({"spec": {"template": {"spec": {"volumes": [volume]}}}});
    for patch in [
        json!({"kind": "StatefulSet", "spec": {"volumeClaimTemplates": [template(json!("gp3"))]}}),
        mounting(json!({"name": "data", "ephemeral": {"volumeClaimTemplate": template(Value::Null)}})),
        mounting(json!({"name": "data", "persistentVolumeClaim": {"claimName": "elsewhere"}})),
    ] {
        let (folder, mut web) = (shop(), serde_saphyr::from_str(WEB).unwrap());
        json_patch::merge(&mut web, &patch);
        folder.write("in.yaml", POOL).write("web.json", web.to_string());
        let report = simulate(&folder, &["-f", "in.yaml", "-f", "web.json", "--for=10m"]).report();
        assert_near(&report["pods"]["mean"], 3.0);
        assert_eq!(point(&report, 10)["pendingPods"], 0, "{patch}");
    }
}

#[test]
fn an_object_copied_from_a_cluster_can_be_applied() {
    let (folder, mut web) = (shop(), serde_saphyr::from_str(WEB).unwrap());
    json_patch::merge(
        &mut web,
        &json!({"metadata": {"resourceVersion": "918", "uid": "f00d"}, "spec": {"replicas": 1}}),
    );
    folder.write("day.jsonl", json!({"at": 0, "apply": web}).to_string());
    assert_near(&simulate(&folder, &["-f=in.yaml", "--timeline=day.jsonl", "--for=1h"]).report()["pods"]["mean"], 1.0);
}

#[test]
fn nodes_are_billed_at_the_prices_of_their_overlays() {
    let (folder, spec) = (shop(), json!({"requirements": [], "priceAdjustment": "-50%"}));
    let overlay = json!({"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": "half"}, "spec": spec});
    folder.write("half.json", overlay.to_string());
    let flags = ["-f=in.yaml", "-f=half.json", "--feature-gates=NodeOverlay=true", "--for=10m"];
    assert_near(&simulate(&folder, &flags).report()["meanHourlyCost"], 0.075);
}

#[test]
fn a_pod_that_is_deleted_unbound_counts_with_its_wait() {
    let folder = shop();
    let shortage = json!({"at": 0, "shortage": {"labels": {"karpenter.sh/capacity-type": "on-demand"}, "for": "1h"}});
    folder.write("day.jsonl", format!("{shortage}\n{}{}", scale(0, 9), scale("20m", 3)));
    let report = simulate(&folder, &["-f=in.yaml", "--timeline=day.jsonl", "--for=30m"]).report();
    assert_near(&report["podWaitSeconds"]["p99"], 1200.0);
}
