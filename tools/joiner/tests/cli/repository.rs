//! `-f` on a folder that holds more than plain manifests.

use serde_json::{Value, json};

use crate::support::{Folder, POOL, Run, WEB, assert_mentions, documents};
use crate::what_if::{EC2_CLASS, ec2_pool};

pub(crate) const CHECKS: [&str; 2] = ["--fail-on-unschedulable", "--max-hourly-cost=1000"];

/// The kind and the object of each.
pub(crate) fn gaps(run: &Run) -> Value {
    run.report()["cannotTell"].as_array().into_iter().flatten().map(|it| json!([it["kind"], it["object"]])).collect()
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> String {
    let metadata = json!({"name": name, "namespace": "shop"});
    format!("{}\n", json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}))
}

#[track_caller]
fn assert_checks_fail(folder: &Folder, path: &str) {
    for check in CHECKS {
        let run = folder.plan(&["-f", path, check]);
        assert_eq!(run.code, Some(3), "{}", run.err);
        assert_mentions(&run.err, &["cannot tell"]);
    }
}

#[test]
fn what_is_no_manifest_is_passed_over_and_counted() {
    let folder = Folder::new();
    folder.write("repo/web.yaml", WEB).write("repo/iam.json", r#"{"Version": "2012-10-17", "Statement": []}"#);
    folder.write("repo/values.yaml", "kind: DaemonSet\nextraObjects: [{apiVersion: v1, kind: Secret}]\n");
    folder.write("repo/patch.yaml", "- {op: remove, path: /spec}\n").write("repo/tsconfig.json", "// none\n{}");
    folder.write("repo/helmfile.yaml", "releases: {{ .Values.all }}\n");
    let run = folder.plan(&[&["-f", "repo"], &CHECKS[..]].concat());
    assert_eq!((run.launched().len(), &*run.err), (3, ""));
    assert_mentions(run.text(), &["Passed over 5 files with no manifest", "repo/iam.json"]);
    folder.plan(&["-f", "repo/iam.json"]).assert_refused(&["repo/iam.json:1: kind: is missing"]);
}

#[test]
fn a_broken_manifest_is_not_passed_over() {
    for broken in [
        WEB.replace("  namespace", "   namespace"),
        WEB.replace("kind: Deployment\n", ""),
        WEB.replace("apiVersion: apps/v1\nkind: Deployment\n", ""),
        WEB.replace("apiVersion", "apiversion").replace("kind", "Kind"),
        WEB.replace(": ", ":\u{a0}"),
        WEB.replace("image: web", "image: '${image}'").replace("  replicas", "\treplicas"),
        format!("```yaml\n{WEB}```\n"),
        documents(&["replicaCount: 3\n", WEB]),
    ] {
        let folder = Folder::new();
        folder.write("repo/pool.yaml", POOL).write("repo/web.yaml", &broken);
        folder.plan(&["-f", "repo"]).assert_refused(&["repo/web.yaml:", "--exclude"]);
    }
}

#[test]
fn exclude_takes_names_and_paths() {
    let folder = Folder::new();
    folder.write("repo/web.yaml", WEB).write("repo/old/deep/bad.yaml", "apiVersion: v1\nkind: [");
    for pattern in ["old", "old/", "bad.*", "old/deep", "repo/old", "./repo/old/", "**/deep/*.yaml"] {
        let run = folder.plan(&["-f", "repo", "--exclude", pattern]);
        assert_eq!((run.launched().len(), &*run.err), (3, ""), "{pattern}");
        assert_mentions(run.text(), &["Excluded 1 path: repo/old"]);
    }
    assert_mentions(&folder.plan(&["-f", "repo", "--exclude=old", "--exclude=odl"]).err, &["odl matches nothing"]);
    folder.plan(&["-f", "repo", "--exclude", "[old"]).assert_refused(&["--exclude", "write a pattern"]);
}

#[test]
fn a_variable_is_a_warning_and_fails_the_checks_only_if_the_plan_depends_on_it() {
    let folder = Folder::new();
    let class = EC2_CLASS.replace("[{alias: al2023@latest}]", "\n    - id: ${ami_id}\n  amiFamily: AL2023");
    let pool = ec2_pool().replace("name: main", "name: ${cluster}-main") + "      expireAfter: ${lifetime}\n";
    let web = WEB.replace("image: web", "image: ${image}\n          ports:\n            - containerPort: ${port}");
    folder.write("in.yaml", documents(&[&class, &pool, &web]));
    let run = folder.run(&[&["-f", "in.yaml", "-o", "json"], &CHECKS[..]].concat());
    assert_eq!((run.launched().len(), run.err.lines().count()), (3, 4), "{}", run.err);
    assert_mentions(&run.err, &["warning: in.yaml:7: EC2NodeClass default: spec.amiSelectorTerms[0].id: ${ami_id}"]);

    for (from, to) in [("replicas: 3", "replicas: ${count}"), ("cpu: 1", "cpu: ${cpu:=1}"), ("1Gi", "<MEMORY>")] {
        folder.write("in.yaml", WEB.replace(from, to));
        assert_eq!(gaps(&folder.plan(&["-f", "in.yaml"])), json!([["Variable", "Deployment shop/web"]]));
        assert_checks_fail(&folder, "in.yaml");
    }
    folder.write("in.yaml", web.replace("1Gi", "1GB")).plan(&["-f", "in.yaml"]).assert_refused(&["1GB"]);
}

#[test]
fn unrendered_workloads_are_named_first_and_fail_the_checks_also_in_a_snapshot() {
    let folder = Folder::new();
    for index in 0..12 {
        let release = object("helm.toolkit.fluxcd.io/v2", "HelmRelease", &format!("app-{index}"), json!({}));
        let other = object("example.com/v1", &format!("Accessory{index}"), "a", json!({}));
        folder.write(&format!("flux/{index}.yaml"), documents(&[&other, &release]));
    }
    let table = folder.run(&["-f", "flux"]);
    let first = Vec::from_iter(table.text().lines().take(13));
    assert!(first[0].contains("cannot tell") && first[1..].iter().all(|it| it.contains("HelmRelease shop/app-")));
    assert!(!table.out.contains("$0.00"), "{}", table.out);
    assert_checks_fail(&folder, "flux");
    folder.write("snapshot.json", folder.joiner(&["snapshot", "-f", "flux"]).text());
    assert_checks_fail(&folder, "snapshot.json");
}

#[test]
fn whatever_else_stands_for_pods_is_named() {
    let application = |source| object("argoproj.io/v1alpha1", "Application", "a", json!({"source": source}));
    let flux = |spec| object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "a", spec);
    let rollout = WEB.replace("apps/v1", "argoproj.io/v1alpha1").replace("Deployment", "Rollout");
    for (file, text, expected) in [
        ("a.yaml", application(json!({"chart": "redis"})), json!([["Unrendered", "Application shop/a"]])),
        ("a.yaml", application(json!({"path": "elsewhere"})), json!([["Unrendered", "Application shop/a"]])),
        ("a.yaml", application(json!({"path": "apps"})), json!([])),
        ("kustomization.yaml", flux(json!({"path": "./apps"})), json!([])),
        ("a.yaml", flux(json!({"path": "./"})), json!([["Unrendered", "Kustomization shop/a"]])),
        ("a.yaml", flux(json!({"path": "./apps", "patches": [{}]})), json!([["Unrendered", "Kustomization shop/a"]])),
        ("a.yaml", rollout, json!([["UnknownWorkload", "Rollout shop/web"]])),
        ("a.yaml", documents(&[POOL, "{{- if .on }}\n", WEB]), json!([["Unrendered", "template repo/a.yaml"]])),
        ("a.yaml", WEB.replace("name: web", "name: {TENANT}-web"), json!([["Unrendered", "template repo/a.yaml"]])),
        ("a.yaml", WEB.replacen("name: web", "name: {APP}", 1), json!([["Unrendered", "template repo/a.yaml"]])),
        ("api/Chart.yaml", "apiVersion: v2\nname: api\n".into(), json!([["Unrendered", "chart repo/api"]])),
        ("a-dev/web.yaml", WEB.replace("replicas: 3", "replicas: 1"), json!([["Ambiguous", "Deployment shop/web"]])),
    ] {
        let folder = Folder::new();
        let run = folder.write("repo/apps/web.yaml", WEB).write(&format!("repo/{file}"), &text).plan(&["-f", "repo"]);
        assert_eq!((gaps(&run), run.launched().len()), (expected, 3), "{text}");
    }
}

#[test]
fn a_dump_has_the_pods_of_its_own_releases() {
    let release =
        "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: a, resourceVersion: '1'}\n";
    let folder = Folder::new();
    folder.write("dump.yaml", documents(&[release, &crate::what_if::dump()])).write("alone.yaml", release);
    assert_eq!(gaps(&folder.plan(&["-f", "dump.yaml"])), json!([]));
    assert_checks_fail(&folder, "alone.yaml");
}

fn hpa(min: u32, max: u32) -> String {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"scaleTargetRef": target, "minReplicas": min, "maxReplicas": max});
    object("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec)
}

#[test]
fn replicas_are_brought_within_an_autoscalers_bounds() {
    let keda = json!({"scaleTargetRef": {"name": "web"}, "minReplicaCount": 7});
    let keda = object("keda.sh/v1alpha1", "ScaledObject", "web", keda);
    for (scaler, replicas, pods) in [
        (hpa(20, 50), "null", 20),
        (hpa(20, 50), "3", 20),
        (hpa(2, 50), "3", 3),
        (hpa(1, 2), "3", 2),
        (hpa(20, 50), "0", 0),
        (keda, "0", 7),
    ] {
        let web = WEB.replace("replicas: 3", &format!("replicas: {replicas}"));
        assert_eq!(crate::support::plan(documents(&[&scaler, &web])).launched().len(), pods, "{scaler} {replicas}");
    }
    assert_eq!(
        gaps(&crate::support::plan(hpa(2, 3))),
        json!([["UnknownWorkload", "HorizontalPodAutoscaler shop/web"]])
    );
    crate::support::plan(hpa(2, 3).replace(":2", ":\"two\"")).assert_refused(&["in.yaml:1:", "spec.minReplicas"]);
}

#[test]
fn an_autoscaler_counts_as_an_edit_and_against_one() {
    let folder = Folder::new();
    folder.write("dump.yaml", documents(&[&crate::what_if::dump(), WEB, &hpa(3, 9)])).write("hpa.yaml", hpa(6, 9));
    folder.write("web.yaml", WEB.replace("replicas: 3", "replicas: 1"));
    folder.write("snapshot.json", folder.joiner(&["snapshot", "-f", "dump.yaml"]).text());
    for start in ["dump.yaml", "snapshot.json"] {
        let costs = |edit| {
            let what_if = folder.plan(&["-f", start, "-f", edit]).json()["whatIf"].take();
            json!([what_if["without"]["hourlyCost"], what_if["with"]["hourlyCost"]])
        };
        assert_eq!((costs("hpa.yaml"), costs("web.yaml")), (json!([0.15, 0.3]), json!([0.15, 0.15])));
    }
}

#[test]
fn a_simulation_starts_with_an_autoscalers_minimum() {
    let folder = Folder::new();
    folder.write("in.yaml", documents(&[POOL, WEB, &hpa(5, 9)]));
    let flags = ["simulate", "-f=in.yaml", "--instance-types-file-path=types.json", "--for=1m", "-o=json"];
    assert_eq!(folder.joiner(&flags).report()["pods"]["mean"].as_f64().map(f64::round), Some(5.0));
}
