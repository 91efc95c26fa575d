//! `joiner explain`. Each kind of reason is tried on the scenarios, in the `joiner-test` package.

use serde_json::{Value, json};

use crate::support::{Folder, NOW, POOL, Run, WEB, assert_mentions, documents, example, list, plan, web_with};

fn explain(input: &str, arguments: &[&str]) -> Run {
    let flags = ["-f", "in.yaml", "--instance-types-file-path", "types.json"];
    Folder::new().write("in.yaml", input).joiner(&[&["explain"], arguments, &flags].concat())
}

fn after_the_sale(edit: impl Fn(String) -> String, arguments: &[&str]) -> Run {
    let dump = edit(std::fs::read_to_string(example("after-the-sale.yaml")).unwrap());
    Folder::new().write("in.yaml", dump).joiner(&[&["explain", "-f", "in.yaml", "--now", NOW], arguments].concat())
}

fn fixes(input: &str) -> Value {
    let changes = |fix: &Value| list(&fix["changes"]).iter().map(|edit| edit["change"].clone()).collect::<Value>();
    list(&explain(input, &["pod/shop/web-0", "-o", "json"]).report()["fixes"]).iter().map(changes).collect()
}

fn small_only() -> String {
    POOL.replace("[]", "[{key: node.kubernetes.io/instance-type, operator: In, values: [small]}]")
}

#[test]
fn a_refused_pod_gets_each_constraints_types_and_the_ways_out() {
    let expected = "\
pod/shop/web-0 cannot be placed: needs 3 CPUs; the largest type in pool main has 1900m left for pods
  Look at: Pod shop/web-0, NodePool main.

Pool main: needs 3 CPUs; the largest type in pool main has 1900m left for pods
  CONSTRAINT                                                 REMOVES  TYPES LEFT  REMOVED
  its catalogue                                                                2
  pool requires node.kubernetes.io/instance-type In [small]        1           1  large
  pod requests 3 cpu                                               1           0  small

It schedules with 1 change
  NodePool main: remove its requirement on node.kubernetes.io/instance-type
  It then goes to new node main-1 (large, zone-a, on-demand, $0.1500/h).

Or with 1 change
  Deployment shop/web: request at most 1900m cpu in all
  It then goes to new node main-1 (small, zone-a, on-demand, $0.1000/h).
";
    let web = WEB.replace("cpu: 1", "cpu: 3").replace("replicas: 3", "replicas: 1");
    assert_eq!(explain(&documents(&[&small_only(), &web]), &["pod/shop/web-0"]).text(), expected);
}

#[test]
fn a_fix_has_as_many_changes_as_it_takes() {
    let pool = format!("{POOL}      taints: [{{key: gpu, effect: NoSchedule}}]\n");
    let input = documents(&[&pool, &web_with("nodeSelector: {team: blue}")]);
    let expected = json!([
        ["tolerate gpu:NoSchedule", "require team In [blue]"],
        ["tolerate gpu:NoSchedule", "stop selecting nodes by team"],
    ]);
    assert_eq!(fixes(&input), expected);
}

#[test]
fn a_limit_is_raised_no_further_than_it_must_be() {
    let web = WEB.replace("cpu: 1", "cpu: 3").replace("replicas: 3", "replicas: 1");
    let limited = |cpus: u32| documents(&[&format!("{POOL}  limits: {{cpu: {cpus}}}\n"), &web]);
    assert_eq!(fixes(&limited(1)), json!([["raise its cpu limit to 4"]]));
    assert_eq!([3, 4].map(|cpus| plan(limited(cpus)).launched().len()), [0, 1]);
}

/// The scenarios have neither reason.
#[test]
fn a_mistake_in_a_pod_and_a_lack_of_pools_are_explained() {
    let term = "{matchExpressions: [{key: size, operator: Gt, values: [big]}]}";
    let affinity = format!(
        "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{term}]}}}}}}"
    );
    let foreign = POOL.replace("karpenter.kwok.sh, kind: KWOK", "eks.amazonaws.com, kind: ");
    for (input, kind) in [(web_with(&affinity), "Invalid"), (documents(&[&foreign, WEB]), "NoPool")] {
        let report = explain(&input, &["pod/web-0", "-o", "json"]).report();
        assert_eq!([&report["kind"], &report["objects"][0]], [kind, "Pod shop/web-0"]);
    }
}

#[test]
fn a_pod_goes_where_the_plan_says() {
    let input = documents(&[POOL, WEB]);
    for target in [&["pod/shop/web-1"][..], &["po", "web-1"], &["-n", "shop", "pods/web-1"]] {
        let report = explain(&input, &[target, &["-o", "json"]].concat()).report();
        assert_eq!([&report["outcome"], &report["node"]], ["Launch", "main-1"], "{target:?}");
    }
    let gated = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {schedulingGates: [{name: b}], containers: [{name: c}]}}";
    assert_mentions(
        explain(gated, &["pod/a"]).text(),
        &["pod/default/a gets no node, because it has scheduling gates"],
    );
}

#[test]
fn a_node_has_its_move_or_what_keeps_it_and_until_when() {
    let same = |dump| dump;
    assert_mentions(
        after_the_sale(same, &["node/node-a"]).text(),
        &["as Underutilized", "shop/checkout", "would go to"],
    );
    assert_mentions(
        after_the_sale(same, &["nodeclaim/general-e"]).text(),
        &["node/node-e stays", "Until shop/ledger has a healthy pod", "Look at: PodDisruptionBudget shop/ledger"],
    );
    let closed =
        |dump: String| dump.replace("- nodes: \"4\"", "- {nodes: \"0\", schedule: \"0 22 * * *\", duration: 8h}");
    let report = after_the_sale(closed, &["node/node-a", "-o", "json"]).report();
    assert_eq!([&report["kind"], &report["changesAt"]], ["Budget", "2026-06-01T06:00:00Z"]);

    let annotated = |dump: String| {
        dump.replacen("name: node-e\n", "name: node-e\n      annotations: {karpenter.sh/do-not-disrupt: \"true\"}\n", 1)
    };
    assert_mentions(
        after_the_sale(annotated, &["node/node-e"]).text(),
        &["is annotated", "It also runs pod shop/ledger-0"],
    );
}

#[test]
fn a_wrong_name_gets_a_suggestion() {
    for (target, hint) in [
        ("node/nod-e", "did you mean node/node-e?"),
        ("pod/shop/legder-0", "did you mean pod/shop/ledger-0?"),
        ("pod/default/ledger-0", "did you mean pod/shop/ledger-0?"),
        ("pod/shop/stocktake", "did you mean pod/shop/stocktake-h7c4d?"),
        ("pod/shop/xyzzy", "there is no pod shop/xyzzy"),
        ("service/web", "write pod/NAMESPACE/NAME, node/NAME, deployment/NAMESPACE/NAME or provreq/NAMESPACE/NAME"),
    ] {
        after_the_sale(|dump| dump, &[target]).assert_refused(&[hint]);
    }
    let twice = documents(&[WEB, &WEB.replace("shop", "blog")]);
    explain(&twice, &["pod/web-0"]).assert_refused(&["pod/blog/web-0, pod/shop/web-0"]);
}

#[test]
fn a_pod_that_no_plan_has_a_use_for_is_still_found() {
    let daemon = "ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: logs, uid: logs, controller: true}]";
    for (metadata, phase, words) in [
        ("", "Succeeded", "has finished"),
        ("deletionTimestamp: '2026-01-01T00:00:00Z'", "Pending", "is being deleted"),
        (daemon, "Pending", "is a DaemonSet's"),
    ] {
        let pod = format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: web-9, {metadata}}}, \
             spec: {{containers: [{{name: a}}]}}, status: {{phase: {phase}}}}}\n"
        );
        let report = explain(&documents(&[WEB, &pod]), &["pod/web-9", "-o", "json"]).report();
        assert_eq!(report["outcome"], "Ignored");
        assert_mentions(report["reason"].as_str().unwrap(), &[words]);
    }
}

#[test]
fn daemons_whose_requests_add_up_past_any_number_leave_no_room() {
    let huge = WEB.replace("Deployment", "DaemonSet").replace("  replicas: 3\n", "").replace("1Gi", "7Ei");
    let input = documents(&[POOL, WEB, &huge.replace("web", "logs"), &huge.replace("web", "mesh")]);
    let run = explain(&input, &["pod/shop/web-0"]);
    assert_mentions(&run.out, &["cannot be placed", "pod requests 1Gi memory"]);
}
