//! Public manifests that others wrote. They are not in this repository.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::{Folder, assert_mentions, audit, list};

const GENERAL_POOL: &str = "karpenter-aws-v1/v1/general-purpose.yaml";

fn peers() -> PathBuf {
    std::env::var_os("JOINER_PEER_MANIFESTS").expect("JOINER_PEER_MANIFESTS names a folder").into()
}

fn manifests(path: &Path) -> Vec<String> {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|entry| manifests(&entry.unwrap().path())).collect();
    }
    path.to_str().filter(|name| name.ends_with(".yaml")).map(str::to_owned).into_iter().collect()
}

/// `file:line:` for the first line that has `needle`.
fn place_of(file: &str, needle: &str) -> Option<String> {
    let index = fs::read_to_string(file).unwrap().lines().position(|line| line.contains(needle))?;
    Some(format!("{file}:{}:", index + 1))
}

#[test]
#[ignore = "needs public manifests, in JOINER_PEER_MANIFESTS"]
fn the_microservices_demo_is_placed_under_the_general_purpose_pool() {
    let peers = peers();
    let [demo, pool] = ["microservices-demo", GENERAL_POOL].map(|name| peers.join(name).display().to_string());
    let run = Folder::new().run(&["-f", &demo, "-f", &pool, "-o", "json"]);
    assert_eq!((run.launched().len(), &run.json()["unschedulable"], &*run.err), (12, &json!([]), ""));
    assert!(list(&run.json()["nodeClaims"]).iter().all(|claim| claim["nodePool"] == "general-purpose"));
    audit(&["-f", &demo, "-f", &pool]);
}

#[test]
#[ignore = "needs public manifests, in JOINER_PEER_MANIFESTS"]
fn every_v1_manifest_is_read_and_its_mistakes_are_found() {
    let peers = peers();
    let (mut sound, mut misspelt, mut refused) = (0, 0, 0);
    for file in ["karpenter-aws-v1", "karpenter-blueprints"].iter().flat_map(|name| manifests(&peers.join(name))) {
        let run = Folder::new().run(&["-f", &file]);
        if let Some(place) = place_of(&file, "group: karpenter.k8s.aws/v1") {
            run.assert_refused(&[&place, "nodeClassRef.group"]);
            refused += 1;
            continue;
        }
        assert_mentions(run.text(), &["Cost"]);
        if let Some(place) = place_of(&file, "allowPrivilegedEscalation") {
            assert_mentions(&run.err, &[&place, "did you mean allowPrivilegeEscalation?"]);
            misspelt += 1;
        } else {
            assert_eq!(run.err, "", "{file}");
            sound += 1;
        }
        if place_of(&file, "containers:").is_some() {
            audit(&["-f", &file]);
        }
    }
    assert!(sound > 0 && misspelt > 0 && refused > 0, "{sound} sound, {misspelt} misspelt, {refused} refused");
}

#[test]
#[ignore = "needs public manifests, in JOINER_PEER_MANIFESTS"]
fn every_older_manifest_is_referred_to_the_converter() {
    let peers = peers();
    let files: Vec<_> = manifests(&peers).into_iter().filter(|file| file.contains("karpenter-aws-v0.")).collect();
    assert!(!files.is_empty());
    for file in files {
        Folder::new().plan(&["-f", &file]).assert_refused(&["karpenter-convert"]);
    }
}
