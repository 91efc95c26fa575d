//! However the same objects are saved or passed, the plan is the same.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::{Folder, POOL, WEB, assert_mentions, documents, plan};

fn clean() -> String {
    documents(&[POOL, WEB])
}

fn objects() -> [Value; 2] {
    [POOL, WEB].map(|text| serde_saphyr::from_str(text).unwrap())
}

#[track_caller]
fn assert_all_read_as_clean<const N: usize>(variants: [(&str, Vec<u8>); N]) {
    let expected = plan(clean());
    assert_eq!(expected.launched(), ["shop/web-0", "shop/web-1", "shop/web-2"]);
    for (name, contents) in variants {
        let run = plan(contents);
        assert_eq!(run.err, "", "{name}");
        assert_eq!(run.json(), expected.json(), "{name}");
    }
}

#[test]
fn a_byte_order_mark_and_line_ends_make_no_difference() {
    let windows = format!("\u{feff}{}", clean().replace('\n', "\r\n"));
    assert_all_read_as_clean([
        ("BOM and CRLF", windows.into()),
        ("CR alone", clean().replace('\n', "\r").into()),
        ("no final newline", clean().trim_end().into()),
    ]);
}

#[test]
fn text_that_is_not_utf_8_is_refused() {
    let from_powershell = Vec::from_iter(format!("\u{feff}{}", clean()).encode_utf16().flat_map(u16::to_le_bytes));
    plan(from_powershell).assert_refused(&["in.yaml:1: is not UTF-8 text; save it as UTF-8"]);
}

#[test]
fn a_json_file_may_hold_values_in_a_row() {
    let ([pool, web], folder) = (objects(), Folder::new());
    folder.write("in.json", format!("\u{feff}{pool:#}{web}\r\n"));
    assert_eq!(folder.plan(&["-f", "in.json"]).json(), plan(clean()).json());
}

#[test]
fn yaml_spellings_make_no_difference() {
    let anchored =
        WEB.replacen("{app: web}", "&labels {app: web}", 1).replace("  labels: {app: web}", "  labels: *labels");
    let merged = WEB.replace("cpu: 1\n", "<<: {cpu: 1, memory: 9Ti}\n");
    assert_all_read_as_clean([
        ("comments", clean().replace('\n', " # note\n\n# more\n").into()),
        ("empty documents", format!("---\n# nothing\n---\n{POOL}...\n---\n{{}}\n---\n{WEB}---\nnull\n---\n").into()),
        ("a directive", format!("%YAML 1.1\n---\n{}", clean()).into()),
        ("anchors", documents(&[POOL, &anchored]).into()),
        ("a merge key", documents(&[POOL, &merged]).into()),
        ("a quoted quantity", clean().replace("cpu: 1", "cpu: '1000m'").into()),
        ("a float count", clean().replace("replicas: 3", "replicas: 3.0").into()),
        ("null fields", clean().replace("image: web", "image: web\n          env:").into()),
        ("the other order", documents(&[WEB, POOL]).into()),
    ]);
}

#[test]
fn lists_and_json_make_no_difference() {
    let [pool, web] = objects();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [pool, web]});
    let untyped = json!({"metadata": web["metadata"], "spec": web["spec"]});
    let typed_list = json!({"apiVersion": "apps/v1", "kind": "DeploymentList", "items": [untyped]});
    let yaml = |value: &Value| serde_saphyr::to_string(value).unwrap();
    assert_all_read_as_clean([
        ("a YAML list", yaml(&list).into()),
        ("a JSON list", format!("{list:#}").into()),
        ("JSON with tabs", format!("{list:#}").replace("  ", "\t").into()),
        ("a list in a list", json!({"apiVersion": "v1", "kind": "List", "items": [list]}).to_string().into()),
        ("a typed list", documents(&[POOL, &yaml(&typed_list)]).into()),
        ("an empty list", documents(&[POOL, "apiVersion: v1\nitems: []\nkind: List\n", WEB]).into()),
        ("JSON as YAML documents", format!("{pool:#}\n---\n{web:#}").into()),
        ("a bare array", json!([pool, web]).to_string().into()),
    ]);
}

#[test]
fn standard_input_reads_like_a_file() {
    for text in [clean(), format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": objects()}))] {
        let piped = Folder::new().pipe(&text, &["-f", "-", "--instance-types-file-path", "types.json", "-o", "json"]);
        assert_eq!(piped.json(), plan(clean()).json());
    }
}

#[test]
fn a_folder_is_read_to_any_depth_past_loops_and_other_files() {
    let folder = Folder::new();
    folder.write("all/pool.YML", POOL).write("all/deep/er/web.json", objects()[1].to_string());
    folder.write("all/README.md", "# [").write("all/.github/ci.yaml", "on: push").write("all/._pool.yaml", "\0\x05");
    symlink("..", folder.path("all/deep/up")).unwrap();
    symlink("self", folder.path("all/self")).unwrap();
    assert_eq!(folder.plan(&["-f", "all"]).json(), plan(clean()).json());
}

#[test]
fn a_later_object_replaces_an_earlier_one_of_the_same_name() {
    let folder = Folder::new();
    folder.write("all/a.yaml", clean()).write("all/b.yaml", WEB.replace("replicas: 3", "replicas: 1"));
    let sorted = folder.plan(&["-f", "all"]);
    assert_eq!(sorted.launched(), ["shop/web-0"]);
    assert_mentions(sorted.text(), &["the last one counts: Deployment shop/web"]);
    assert_eq!(folder.plan(&["-f", "all/b.yaml", "-f", "all/a.yaml"]).launched().len(), 3);
}

#[test]
fn objects_with_generated_names_stay_apart() {
    let pod = "{apiVersion: v1, kind: Pod, metadata: {generateName: task-}, spec: {containers: [{name: a}]}}\n";
    assert_eq!(plan(documents(&[pod, pod])).launched(), ["default/task-1", "default/task-2"]);
}
