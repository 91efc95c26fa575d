//! `-f` on kustomizations, which the real kubectl renders.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::json;

use crate::repository::{CHECKS, gaps};
use crate::support::{Folder, Run, WEB, assert_mentions};

static TOOLS: LazyLock<PathBuf> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(joiner_test::Tool::CONTROL_PLANE.program()).unwrap().with_file_name("")
});

fn plan(folder: &Folder, flags: &[&str]) -> Run {
    let mut command = folder.command(&[&["--instance-types-file-path=types.json", "-o=json"], flags].concat());
    command.env("PATH", &*TOOLS).output().unwrap().into()
}

/// A base of 3 replicas, and an overlay for each name.
fn with_overlays(overlays: &[(&str, u32)]) -> Folder {
    let folder = Folder::new();
    folder.write("repo/base/web.yaml", WEB).write("repo/base/kustomization.yaml", "resources: [web.yaml]");
    for (name, replicas) in overlays {
        let patch = format!("{}  replicas: {replicas}\n", WEB.split("  replicas").next().unwrap());
        folder.write(&format!("repo/{name}/patch.yaml"), patch);
        folder.write(&format!("repo/{name}/kustomization.yaml"), "resources: [../base]\npatches: [{path: patch.yaml}]");
    }
    folder
}

#[test]
fn an_overlay_is_rendered_and_its_base_is_not_counted_again() {
    let folder = with_overlays(&[("a-prod", 40)]);
    folder.write("repo/a-prod/old.yaml", WEB.replace("name: web", "name: old"));
    for path in ["repo", "repo/a-prod", "repo/a-prod/", "repo/a-prod/kustomization.yaml"] {
        let run = plan(&folder, &["-f", path]);
        assert_eq!((run.launched().len(), gaps(&run)), (40, json!([])), "{path}");
        assert_mentions(
            run.text(),
            &["Rendered 1 kustomization", "no rendered kustomization uses: repo/a-prod/old.yaml"],
        );
    }
    assert_eq!(plan(&folder, &["-f", "repo", "--max-hourly-cost=1"]).code, Some(3));
}

#[test]
fn overlays_that_disagree_fail_the_checks_until_one_is_chosen() {
    let folder = with_overlays(&[("prod", 40), ("staging", 1)]);
    assert_eq!(gaps(&plan(&folder, &["-f", "repo"])), json!([["Ambiguous", "Deployment shop/web"]]));
    assert_eq!(plan(&folder, &["-f", "repo", CHECKS[1]]).code, Some(3));
    assert_eq!(plan(&folder, &["-f", "repo", "--exclude=staging", CHECKS[1]]).launched().len(), 40);
}

#[test]
fn a_file_outside_its_folder_is_read_only_from_within_the_repository() {
    let folder = Folder::new();
    folder.write("repo/web.yaml", WEB).write("repo/app/kustomization.yaml", "resources: [../web.yaml]");
    assert_eq!(plan(&folder, &["-f", "repo"]).launched().len(), 3);
    folder.write("web.yaml", WEB).write("repo/app/kustomization.yaml", "resources: [../../web.yaml]");
    assert_eq!(gaps(&plan(&folder, &["-f", "repo"])), json!([["Unrendered", "kustomization repo/app"]]));
}

#[test]
fn one_that_cannot_be_rendered_is_reported() {
    let folder = with_overlays(&[("prod", 40)]);
    folder.write("repo/broken/kustomization.yaml", "resources: [absent.yaml]");
    folder.write("repo/circle/kustomization.yaml", "resources: [../circle]");
    let expected = json!([["Unrendered", "kustomization repo/broken"], ["Unrendered", "kustomization repo/circle"]]);
    assert_eq!(gaps(&plan(&folder, &["-f", "repo"])), expected);
    plan(&folder, &["-f", "repo/broken"]).assert_refused(&["repo/broken", "absent.yaml"]);
    let without_tools = folder.command(&["-f", "repo"]).env("PATH", folder.path("")).output().unwrap();
    Run::from(without_tools).assert_refused(&["neither kustomize nor kubectl", "install one from https://"]);
}

#[test]
fn nothing_is_fetched_and_no_plugin_runs() {
    let (folder, listener) = (with_overlays(&[("prod", 40)]), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/web.yaml", listener.local_addr().unwrap());
    let transformer =
        json!({"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "a"}, "path": url});
    let annotations = json!({"config.kubernetes.io/function": "exec: {path: ./plugin.sh}"});
    let plugin =
        json!({"apiVersion": "example.com/v1", "kind": "A", "metadata": {"name": "a", "annotations": annotations}});
    folder.write("repo/base/fetch.yaml", transformer.to_string()).write("repo/base/plugin.yaml", plugin.to_string());
    folder.write("repo/base/plugin.sh", format!("#!/bin/sh\n: > {}\n", folder.path("ran").display()));
    std::fs::set_permissions(folder.path("repo/base/plugin.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    for (base, words) in [
        (json!({"resources": [url]}), "nothing is fetched"),
        (json!({"resources": ["web.yaml"], "patches": [{"path": url}]}), "nothing is fetched"),
        (json!({"resources": ["web.yaml"], "transformers": ["fetch.yaml"]}), "nothing is fetched"),
        (json!({"resources": ["web.yaml"], "transformers": [format!("{transformer:#}")]}), "nothing is fetched"),
        (json!({"resources": ["web.yaml"], "generators": ["plugin.yaml"]}), "plugins"),
        (json!({"helmCharts": [{"name": "web", "repo": url}]}), "--enable-helm"),
    ] {
        folder.write("repo/base/kustomization.yaml", base.to_string());
        plan(&folder, &["-f", "repo/prod"]).assert_refused(&["kustomization repo/prod", words]);
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err() && !folder.path("ran").exists());
}

#[test]
fn a_folder_of_plugins_reads_no_file_outside_the_repository() {
    let folder = with_overlays(&[("prod", 40)]);
    let generator = json!({"apiVersion": "builtin", "kind": "ConfigMapGenerator", "metadata": {"name": "a"}, "files": ["../../outside"]});
    folder.write("outside", "private").write("repo/base/plugins/generator.yaml", generator.to_string());
    folder.write("repo/base/plugins/kustomization.yaml", "resources: [generator.yaml]");
    folder.write("repo/base/kustomization.yaml", "resources: [web.yaml]\ngenerators: [plugins]");
    plan(&folder, &["-f", "repo/prod"]).assert_refused(&["kustomization repo/prod", "is not in or below"]);
}
