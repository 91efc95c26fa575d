//! The timeline of `joiner simulate`: its events, its forms and its mistakes.

use std::io::Write;

use serde_json::{Value, json};

use crate::simulate::{point, scale, shop, simulate};
use crate::support::{Run, assert_mentions};

const FLAGS: [&str; 4] = ["-f", "in.yaml", "--timeline", "day"];

/// `scale(60, 6)` and `scale("10m", 0)`. Tests name lines of it.
const YAML: &str = "\
# The morning.
---
at: 1m
patch:
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, namespace: shop}
  spec:
    replicas: 6

--- # The evening.
at: 600
patch:
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, namespace: shop}
  spec:
    replicas: 0
---
";

fn play(timeline: impl AsRef<[u8]>, flags: &[&str]) -> Run {
    simulate(shop().write("day", timeline), &[&FLAGS, flags].concat())
}

fn nodes<const N: usize>(report: &Value, minutes: [u32; N]) -> [u64; N] {
    minutes.map(|minute| point(report, minute)["nodes"].as_u64().unwrap())
}

#[test]
fn every_form_of_a_timeline_gives_the_same_run() {
    let lines = scale(60, 6) + &scale("10m", 0);
    let clean = play(&lines, &["--for=20m"]);
    assert_eq!(nodes(&clean.report(), [0, 5, 20]), [1, 2, 0]);
    let saved = |text: &str| format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"));
    let marked = lines.replace("{\"at", "--- {\"at");
    for form in
        [YAML, &saved(YAML), &saved(&lines), &lines.replace('\n', "\n\n"), &lines.replace('\n', "\n---\n"), &marked]
    {
        assert_eq!(play(form, &["--for=20m"]).text(), clean.text(), "{form}");
    }

    let folder = shop();
    let flags = ["--instance-types-file-path=types.json", "-f=in.yaml", "--timeline=-", "--for=20m", "-ojson"];
    let mut child = folder.program(&["simulate"]).args(flags).spawn().unwrap();
    child.stdin.take().unwrap().write_all(lines.as_bytes()).unwrap();
    assert_eq!(Run::from(child.wait_with_output().unwrap()).text(), clean.text());
}

#[test]
fn an_applied_job_gets_a_node_until_it_ends_and_a_deleted_workload_frees_its_own() {
    let timeline = "
at: 0
apply:
  apiVersion: batch/v1
  kind: Job
  metadata: {name: report}
  spec:
    template:
      metadata: {annotations: {joiner.sh/simulated-run-time: 10m}}
      spec: {restartPolicy: Never, containers: [{name: report, resources: {requests: {cpu: 3}}}]}
--- {at: 30m, delete: {apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop}}}
";
    assert_eq!(nodes(&play(timeline, &["--for=40m"]).report(), [5, 25, 40]), [2, 1, 0]);
}

#[test]
fn an_interruption_during_a_shortage_is_an_outage_until_that_ends() {
    let timeline = "
--- {at: 0, shortage: {labels: {topology.kubernetes.io/zone: zone-a}, for: 20m}}
--- {at: 5m, interruption: {labels: {node.kubernetes.io/instance-type: large}}}
";
    let report = play(timeline, &["--for=1h"]).report();
    let outage = &report["outages"]["list"][0];
    assert_eq!((&report["outages"]["count"], &outage["workload"]), (&json!(1), &json!("Deployment shop/web")));
    assert!((13.0 * 60.0..25.0 * 60.0).contains(&outage["seconds"].as_f64().unwrap()), "{outage}");
    assert_eq!([&point(&report, 15)["pendingPods"], &point(&report, 60)["pendingPods"]], [3, 0]);
    let table = play(timeline, &["--for=1h", "-o", "table"]);
    assert_mentions(table.text(), &["1 outage", "Deployment shop/web", outage["cause"].as_str().unwrap()]);
}

#[test]
fn the_run_lasts_until_the_last_event_unless_it_is_cut_short() {
    let timeline = scale(0, 0) + &scale("1d1h", 0);
    assert_eq!(play(&timeline, &[]).report()["seconds"], 25.0 * 3600.0);
    assert_mentions(play(&timeline, &["--for=1m"]).text(), &["--for leaves out 1 event", "until 1d1h"]);
}

#[test]
fn a_bad_event_gets_its_line_its_field_and_the_fix() {
    let pool = r#""apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "main"}"#;
    let bad_pool = format!(r#"{{"at": 9, "patch": {{{pool}, "spec": {{"weight": 1000}}}}}}"#);
    let cases: [(&str, &[&str]); 19] = [
        (r#"{"at": 9, "patch": "#, &["not valid JSON", "one whole event on each line"]),
        ("7", &["this is not an event"]),
        (&format!("{{{pool}}}"), &["put it under `apply`"]),
        (r#"{"at": 9}"#, &["does nothing; add one of apply, patch"]),
        (&scale(9, 1).replace("patch", "pacth"), &["pacth: unknown field"]),
        (&scale(9, 1).replace("\"at\":9,", ""), &["at: is missing; write seconds"]),
        (&scale(-9, 1), &["at: cannot be -9"]),
        (&scale("09:00", 1), &["at: cannot be \"09:00\"", "1h30m"]),
        (&scale(1_767_571_200, 1), &["at:", "the limit is 366d"]),
        (&scale(1, 1), &["at: is before the last event's, 5s; sort"]),
        (&scale(9, "two"), &["patch.spec.replicas: must be a whole number"]),
        (&scale(9, 2_000_000), &["patch.spec.replicas: is above the limit"]),
        (&scale(9, 1).replace("web", "wbe"), &["there is no Deployment shop/wbe", "apply it first"]),
        (&scale(9, 1).replace("Deployment", "Deploymnet"), &["patch.kind:", "did you mean Deployment?"]),
        (&bad_pool, &["patch.spec.weight:", "100"]),
        (r#"{"at": 9, "delete": {"apiVersion": "v1", "kind": "Pod"}}"#, &["delete.metadata.name: is missing"]),
        (r#"{"at": 9, "interruption": {"count": 0}}"#, &["interruption.count:", "above zero"]),
        (r#"{"at": 9, "shortage": {"labels": {}}}"#, &["shortage.for: is missing"]),
        (r#"{"at": 9, "shortage": {}, "interruption": {}}"#, &["cannot share an event"]),
    ];
    for (line, parts) in cases {
        play(format!("{}\n{line}", scale(5, 1)), &[]).assert_refused(&[&["error: day:3: "], parts].concat());
    }
}

#[test]
fn a_mistake_in_yaml_gets_the_line_of_its_field() {
    play(YAML.replace("replicas: 0", "replicas: -1"), &[]).assert_refused(&["day:18: patch.spec.replicas"]);
    play(YAML.replace("at: 600", "at: 600: 1"), &[]).assert_refused(&["day:12: not valid YAML"]);
    play(YAML.replace("--- #", "#"), &[]).assert_refused(&["day:12: at: is given twice", "a line of ---"]);
    play(format!("- {}", scale(0, 1)), &[]).assert_refused(&["day:1: this is a list"]);
}

#[test]
fn a_misspelt_field_warns_once_and_a_kind_that_nothing_reads_is_noted() {
    let map = r#"{"at": 3, "apply": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}}"#;
    let run = play((scale(1, 9) + &scale(2, 9)).replace("replicas", "replica") + map, &["--for=1m"]);
    assert_eq!(run.err, "warning: day:1: patch.spec.replica: unknown field, ignored; did you mean replicas?\n");
    assert_mentions(run.text(), &["Skipped in the timeline", "ConfigMap"]);
    assert_mentions(&play(scale(1, Value::Null), &["--for=1m"]).err, &["warning: day:1: patch.spec.replicas: is null"]);
}

#[test]
fn files_that_are_no_timeline_or_past_a_limit_are_refused() {
    simulate(&shop(), &FLAGS).assert_refused(&["day: cannot be read", "check the path"]);
    play("# Nothing yet.\n", &[]).assert_refused(&["day: the timeline holds no events"]);
    play(YAML.replace('\n', "\r"), &[]).assert_refused(&["day:1: lines end in CR alone"]);
    play(format!("// Noon.\n{}", scale(0, 1)), &[]).assert_refused(&["day:1: a comment must begin with #"]);
    play(b"\xff\xfe{\0", &[]).assert_refused(&["day:1: is not UTF-8"]);
    play(scale(0, 1) + &" ".repeat(5 << 20), &[]).assert_refused(&["day:2:", "the limit of 4 MiB"]);
    play(scale(0, "many").repeat(1000), &[]).assert_refused(&["day:20:", "stopped after 20 errors"]);
    play(scale(0, 1) + &"{}\n".repeat(5_000_000), &[]).assert_refused(&["the limit of 5,000,000 events"]);

    let folder = shop();
    std::fs::File::create(folder.path("day")).unwrap().set_len(9 << 30).unwrap();
    simulate(&folder, &FLAGS).assert_refused(&["the limit of 8 GiB"]);
}
