//! Input past a stated limit is refused, and input just within it is read.

use std::fs::File;

use crate::support::{Folder, WEB, documents, plan};

const HEAD: &str = "apiVersion: v1\nkind: ConfigMap\n";

fn json_with(data: &str) -> String {
    format!("{{\"apiVersion\": \"v1\", \"kind\": \"ConfigMap\",\n\"data\": {data}}}")
}

#[test]
fn the_size_of_a_file() {
    let folder = Folder::new();
    File::create(folder.path("huge.yaml")).unwrap().set_len((2 << 30) + 1).unwrap();
    folder.plan(&["-f", "huge.yaml"]).assert_refused(&["huge.yaml: is larger than the limit of 2 GiB"]);
}

#[test]
fn the_size_of_an_object_but_not_of_a_list() {
    let text = |mebibytes: usize| format!("\"{}\"", "x".repeat(mebibytes << 20));
    plan(format!("{HEAD}data: {}", text(8))).assert_refused(&["in.yaml:3:", "limit of 8 MiB"]);
    plan(json_with(&text(8))).assert_refused(&["in.yaml:2:", "limit of 8 MiB"]);
    let item = json_with(&text(3)).replace('\n', " ");
    assert_eq!(plan(format!("apiVersion: v1\nitems:\n- {item}\n- {item}\n- {item}\nkind: List\n")).code, Some(0));
}

#[test]
fn nesting() {
    let nested = |depth| format!("{}1{}", "[".repeat(depth), "]".repeat(depth));
    for depth in [100, 200_000] {
        plan(format!("{HEAD}data: {}", nested(depth))).assert_refused(&["in.yaml:3:", "more than 100 deep"]);
        plan(json_with(&nested(depth))).assert_refused(&["in.yaml:2:", "more than 100 deep"]);
        plan(format!("{HEAD}data:\n{}1", "- ".repeat(depth))).assert_refused(&["in.yaml:4:", "more than 100 deep"]);
    }
    assert_eq!(plan(format!("{HEAD}data: {}", nested(99))).code, Some(0));
    assert_eq!(plan(json_with(&nested(99))).code, Some(0));
}

#[test]
fn aliases_that_multiply_deepen_or_loop() {
    let levels = |count: usize, width: usize| -> String {
        (1..count).map(|n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); width].join(", "))).collect()
    };
    plan(format!("{HEAD}a0: &a0 x\n{}", levels(30, 10)))
        .assert_refused(&["in.yaml:9:", "aliases expand past the limit"]);
    plan(format!("{HEAD}a0: &a0 x\n{}", levels(200, 1))).assert_refused(&["more than 100 deep"]);
    plan(format!("{HEAD}a: &a [*a]")).assert_refused(&["in.yaml:3:", "inside its own anchor"]);

    let modest = format!("{HEAD}a0: &a0 x\n{}", levels(5, 10));
    assert_eq!(plan(&modest).code, Some(0));
    plan(documents(&[&*modest; 100])).assert_refused(&["aliases expand past the limit"]);
}

#[test]
fn replicas_in_one_workload_or_in_all() {
    let web = |name: &str, count: &str| WEB.replace("replicas: 3", &format!("replicas: {count}")).replace("web", name);
    plan(web("web", "2000000000"))
        .assert_refused(&["in.yaml:7: Deployment shop/web: spec.replicas:", "limit is 1000000"]);
    plan(web("web", "99999999999999")).assert_refused(&["in.yaml:7:", "spec.replicas:"]);
    plan(documents(&[&web("a", "600000"), &web("b", "600000")])).assert_refused(&["spec.replicas:", "1200000 pods"]);
}
