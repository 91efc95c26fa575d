//! Probable mistakes are pointed out on stderr, and the plan is still made.

use serde_json::json;

use crate::support::{POOL, WEB, assert_mentions, documents, plan, web_with};

#[track_caller]
fn assert_warns_once(contents: &str, parts: &[&str]) {
    let run = plan(contents);
    assert_mentions(&run.err, parts);
    assert_eq!(run.json()["warnings"], json!([run.err.trim_end().strip_prefix("warning: ")]));
}

#[test]
fn a_misspelt_field_gets_its_line_and_the_right_name() {
    assert_warns_once(
        &documents(&[POOL, &WEB.replace("resources", "resouces")]),
        &["in.yaml:27: Deployment shop/web: spec.template.spec.containers[0].resouces: unknown", "mean resources?"],
    );
    assert_warns_once(&web_with("nodeselector: {a: b}"), &["in.yaml:21:", "did you mean nodeSelector?"]);
    assert_warns_once(
        &format!("{POOL}  limitz: {{cpu: 1}}\n"),
        &["in.yaml:10: NodePool main:", "did you mean limits?"],
    );
}

#[test]
fn a_field_at_the_wrong_depth_is_told_where_it_belongs() {
    assert_warns_once(&format!("{WEB}  tolerations: []\n"), &["in.yaml:21:", "such a field in spec.template.spec"]);
}

#[test]
fn a_missing_required_field_is_named() {
    assert_warns_once(
        &WEB.replace("- name: web\n          image", "- image"),
        &["in.yaml:15:", "containers[0].name: is missing"],
    );
}

#[test]
fn a_repeated_field_is_named_and_its_last_value_counts() {
    let twice = format!("{WEB}  replicas: 1\n");
    assert_warns_once(&twice, &["in.yaml:21:", "spec.replicas: is given more than once"]);
    assert_eq!(plan(twice).launched(), ["shop/web-0"]);
}

fn pods_with_a_new_field(metadata: &str) -> String {
    let spec = "spec: {containers: [{name: a}], teleport: true}";
    (0..60)
        .map(|n| format!("---\n{{apiVersion: v1, kind: Pod, metadata: {{name: p{n}, {metadata}}}, {spec}}}\n"))
        .collect()
}

#[test]
fn a_newer_servers_field_is_mentioned_once_for_a_whole_dump() {
    assert_warns_once(&pods_with_a_new_field("resourceVersion: '7'"), &["spec.teleport: unknown field"]);
}

#[test]
fn a_flood_of_warnings_is_cut_short() {
    let run = plan(pods_with_a_new_field(""));
    assert_eq!(run.launched().len(), 60);
    assert_eq!(run.err.lines().nth(50), Some("warning: 10 more warnings are not shown"));
}

#[test]
fn other_kinds_are_counted_in_a_note() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {password: hunter2}\n";
    let foreign_job = "apiVersion: batch.example.com/v1\nkind: Job\nmetadata: {name: a}\n";
    let run = plan(documents(&[POOL, secret, secret, foreign_job, WEB]));
    assert_eq!((run.launched().len(), &*run.err), (3, ""));
    assert_mentions(run.text(), &["1 Job (batch.example.com/v1), 2 Secret"]);
    assert!(!run.text().contains("hunter2"));
}
