//! ProvisioningRequests, from the manual's example.

use serde_json::json;

use crate::support::{Folder, assert_mentions, audit, example, list};

fn edited(from: &str, to: &str) -> Folder {
    let folder = Folder::new();
    let request = std::fs::read_to_string(example("batch/request.yaml")).unwrap();
    folder.write("in.yaml", request.replace(from, to));
    folder
}

#[test]
fn a_request_gets_its_nodes_in_one_zone_also_from_a_snapshot() {
    let flags = ["-f", &example("batch/nodes.yaml"), "-f", &example("batch/request.yaml")];
    let folder = Folder::new();
    let run = folder.run(&[&flags[..], &["-o", "json"]].concat());
    assert_eq!((run.launched().len(), &*run.err), (3, ""));
    let claims = run.json()["nodeClaims"].take();
    assert!(list(&claims).iter().all(|claim| claim["zone"] == claims[0]["zone"]));
    audit(&flags);

    folder.write("saved.json", folder.joiner(&[&["snapshot"], &flags[..]].concat()).text());
    let explained = folder.joiner(&["explain", "provreq/train", "-f", "saved.json"]);
    let zone = format!("Its topology.kubernetes.io/zone is {}.", claims[0]["zone"].as_str().unwrap());
    assert_mentions(explained.text(), &["provisioningrequest/research/train would get", "for its 3 pods", &zone]);
}

#[test]
fn a_request_that_gets_nothing_says_why() {
    for (from, to, outcome, why) in [
        ("count: 3", "count: 5", "Refused", "past its nvidia.com/gpu limit of 16"),
        ("count: 3", "count: 2147483647", "Refused", "at most 100000 can be planned"),
        ("{name: train-worker}", "{name: worker}", "Refused", "names PodTemplate research/worker, which does not"),
        ("best-effort-atomic-scale-up", "check-capacity", "Refused", "free room"),
        ("best-effort-atomic-scale-up", "queued", "Ignored", "another autoscaler serves"),
    ] {
        let (folder, nodes) = (edited(from, to), example("batch/nodes.yaml"));
        let flags = ["-f", &nodes, "-f", "in.yaml", "-o", "json"];
        assert_eq!(folder.run(&flags).json()["nodeClaims"], json!([]), "{to}");
        let report = folder.joiner(&[&["explain", "provreq/research/train"], &flags[..]].concat()).report();
        assert_eq!([&report["outcome"], &report["objects"][0]], [outcome, "ProvisioningRequest research/train"]);
        assert_mentions(report["reason"].as_str().unwrap(), &[why]);
    }
}
