//! Input that cannot be used exits 2, and names the file, the line, the field and the fix.

use crate::support::{Folder, POOL, WEB, documents, plan, web_with};

#[test]
fn paths_that_hold_no_manifest() {
    let folder = Folder::new();
    folder.write("docs/README.md", "").write("empty.yaml", "# nothing\n").write("dump.gz", b"\x1f\x8b\x08\x00");
    folder.plan(&["-f", "absent.yaml"]).assert_refused(&["error: absent.yaml: cannot be read", "check the path"]);
    folder.plan(&["-f", "docs"]).assert_refused(&["docs: the folder holds no .yaml"]);
    folder.plan(&["-f", "empty.yaml"]).assert_refused(&["holds no objects"]);
    folder.plan(&["-f", "dump.gz"]).assert_refused(&["dump.gz: is compressed; unpack it"]);
}

#[test]
fn broken_syntax() {
    plan(WEB.replace("  namespace", "   namespace")).assert_refused(&["in.yaml:5: not valid YAML"]);
    plan(WEB.replace("  replicas", "\treplicas")).assert_refused(&["in.yaml:7:", "spaces"]);
    plan(WEB.replace("replicas: 3", "replicas: *count")).assert_refused(&["in.yaml:7:", "anchor"]);
    plan(WEB.replace("replicas: 3", "<<: 3")).assert_refused(&["in.yaml:7: << takes a map"]);
}

#[test]
fn templates_that_were_not_rendered() {
    plan(WEB.replace("replicas: 3", "replicas: {{ .Values.count }}")).assert_refused(&["in.yaml:7:", "render it"]);
    plan(format!("{{{{- if .Values.web }}}}\n{WEB}")).assert_refused(&["in.yaml:1:", "render it"]);
}

#[test]
fn text_pasted_from_a_page() {
    plan(format!("```yaml\n{WEB}```\n")).assert_refused(&["in.yaml:1: this is a Markdown fence"]);
    plan(WEB.replace(": ", ":\u{a0}")).assert_refused(&["in.yaml:", "no-break spaces"]);
    plan("apiVersion:\u{a0}v1\n").assert_refused(&["in.yaml:1:", "no-break spaces"]);
    plan("// saved today\n{\"kind\":\"Pod\"}").assert_refused(&["in.yaml:1:", "JSON has no comments"]);
    plan(WEB.replace("Deploy", "Ｄｅｐｌｏｙ")).assert_refused(&["in.yaml:2: kind: has the character \\u{ff24}"]);
}

#[test]
fn documents_that_are_not_objects() {
    plan(documents(&[POOL, "just words\n"])).assert_refused(&["in.yaml:11: this is not a Kubernetes object"]);
    plan(WEB.replace("kind: Deployment\n", "")).assert_refused(&["in.yaml:1: kind: is missing"]);
    plan(WEB.replace("apiVersion", "apiversion")).assert_refused(&["in.yaml:1: apiVersion: is missing"]);
    plan("apiVersion: v1\nkind: List\nitems: {a: 1}\n").assert_refused(&["in.yaml:3: items: must be a list"]);
    plan(WEB.replace("  name: web\n  name", "  name"))
        .assert_refused(&["in.yaml:3: Deployment: metadata.name: is missing"]);
    plan("apiVersion: v1\nkind: Pod\nmetadata: [a]\n").assert_refused(&["in.yaml:3: Pod: metadata.name"]);
}

#[test]
fn a_forgotten_separator_loses_no_object() {
    plan(format!("{POOL}{WEB}")).assert_refused(&["in.yaml:10: apiVersion: is given twice", "---"]);
}

#[test]
fn a_kind_of_ours_with_the_wrong_version_or_spelling() {
    plan(WEB.replace("apps/v1", "extensions/v1beta1")).assert_refused(&["in.yaml:1:", "apiVersion:", "use apps/v1"]);
    plan(WEB.replace("apps/v1", "v1")).assert_refused(&["in.yaml:1:", "use apps/v1"]);
    plan(WEB.replace("Deployment", "Deploymnet")).assert_refused(&["in.yaml:2:", "did you mean Deployment?"]);
    plan(WEB.replace("Deployment", "Deploy")).assert_refused(&["in.yaml:2:", "write Deployment, StatefulSet"]);
    plan(POOL.replace("NodePool", "Nodepool")).assert_refused(&["in.yaml:2:", "did you mean NodePool?"]);
}

#[test]
fn karpenter_objects_of_older_apis_are_refused() {
    for (api_version, kind, fix) in [
        ("karpenter.sh/v1alpha5", "Provisioner", "karpenter-convert"),
        ("karpenter.sh/v1beta1", "NodePool", "karpenter-convert"),
        ("karpenter.k8s.aws/v1beta1", "EC2NodeClass", "karpenter-convert"),
        ("karpenter.sh/v1alpha5", "Machine", "leave it out"),
        ("karpenter.k8s.aws/v1", "AWSNodeTemplate", "the current API"),
    ] {
        plan(format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: old}}\n"))
            .assert_refused(&[&format!("in.yaml:1: {kind} old: apiVersion:"), fix]);
    }
}

#[test]
fn values_of_the_wrong_type() {
    plan(WEB.replace("replicas: 3", "replicas: three"))
        .assert_refused(&["in.yaml:7: Deployment shop/web: spec.replicas: must be a whole number, not \"three\""]);
    plan(web_with("nodeSelector: {gpu: yes}")).assert_refused(&[
        "in.yaml:21:",
        "spec.template.spec.nodeSelector.gpu: must be text, not true; put it in quotes",
    ]);
    plan(web_with("tolerations: {operator: Exists}")).assert_refused(&["in.yaml:21:", "must be a list"]);
}

#[test]
fn values_that_no_server_would_take() {
    plan(WEB.replace("1Gi", "1GB")).assert_refused(&["in.yaml:20:", "containers[0].resources.requests.memory:", "1GB"]);
    plan(WEB.replace("cpu: 1", "cpu: -1")).assert_refused(&["in.yaml:19:", "requests.cpu:"]);
    plan(WEB.replace("replicas: 3", "replicas: -3")).assert_refused(&["in.yaml:7:", "spec.replicas:"]);
    plan(WEB.split("      containers").next().unwrap()).assert_refused(&["in.yaml:13:", "a pod needs a container"]);
}

#[test]
fn misspelt_choices_that_would_change_where_a_pod_runs() {
    let spread = |fields| format!("topologySpreadConstraints: [{{topologyKey: a, {fields}}}]");
    let term = "{weight: 1, preference: {matchExpressions: [{key: a, operator: exists}]}}";
    for (field, message) in [
        ("tolerations: [{key: a, operator: Equals}]".into(), "operator: \"Equals\" is not valid; write one of Equal,"),
        ("tolerations: [{key: a, effect: NoSchedul}]".into(), "tolerations[0].effect:"),
        ("initContainers: [{name: a, restartPolicy: always}]".into(), "restartPolicy:"),
        (spread("maxSkew: 1, whenUnsatisfiable: Never"), "DoNotSchedule, ScheduleAnyway"),
        (spread("maxSkew: 0, whenUnsatisfiable: DoNotSchedule"), "maxSkew: must be 1 or more"),
        (
            format!("affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}"),
            "Exists",
        ),
    ] {
        plan(web_with(&field)).assert_refused(&["in.yaml:21:", message]);
    }
}

#[test]
fn a_pool_that_the_crd_would_refuse() {
    plan(format!("{POOL}  weight: 101\n")).assert_refused(&["in.yaml:10: NodePool main: spec.weight:", "100"]);
    plan(POOL.replace("[]", "\n        - {key: a, operator: In, values: []}"))
        .assert_refused(&["in.yaml:", "NodePool main: spec.template.spec.requirements"]);
}

#[test]
fn several_bad_objects_are_reported_at_once_up_to_a_point() {
    let bad = WEB.replace("replicas: 3", "replicas: many");
    plan(documents(&[&bad, &bad])).assert_refused(&["in.yaml:7:", "in.yaml:28:"]);
    let flood = plan(documents(&[&*bad; 100]));
    flood.assert_refused(&["stopped after 20 errors"]);
    assert_eq!(flood.err.lines().count(), 21);
}

#[test]
fn an_unusable_instance_types_file() {
    Folder::new()
        .write("in.yaml", WEB)
        .write("types.json", "[{")
        .plan(&["-f", "in.yaml"])
        .assert_refused(&["types.json"]);
}
