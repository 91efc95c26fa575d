//! Devices on the command line, with the manual's examples. Each rule has a scenario in the `joiner-test` package.

use serde_json::json;

use crate::support::{Folder, Run, assert_mentions, audit, example, list};

const PAGE: &str = include_str!("../../../../website/src/devices.md");

fn on_example(command: &[&str], name: &str, flags: &[&str]) -> Run {
    let [nodes, workload] = ["nodes", name].map(|name| example(&format!("devices/{name}.yaml")));
    let flags = [&["-f", &nodes, "-f", &workload], flags].concat();
    audit(&flags);
    let run = Folder::new().joiner(&[command, &flags].concat());
    assert_eq!(run.err, "");
    run
}

/// Each new node's type and number of pods.
fn launches(name: &str, flags: &[&str]) -> serde_json::Value {
    let plan = on_example(&["plan", "-o", "json"], name, flags).json();
    assert_eq!(plan["unschedulable"], json!([]));
    list(&plan["nodeClaims"]).iter().map(|it| json!([it["instanceType"], list(&it["pods"]).len()])).collect()
}

#[test]
fn a_selector_chooses_among_the_gpus_of_ec2() {
    assert_eq!(launches("claims", &[]), json!([["g6e.xlarge", 1], ["g6e.xlarge", 1]]));
    let report = on_example(&["explain", "pod/serving/model-0", "-o", "json"], "claims", &[]).report();
    let last = list(&report["nodePools"][0]["constraints"]).iter().find(|it| it["constraint"] == "pod needs devices");
    assert_mentions(&last.expect("a row for devices")["removed"].to_string(), &["g4dn.2xlarge", "g6.2xlarge"]);
}

#[test]
fn claims_that_are_ignored_get_no_node() {
    let plan = on_example(&["plan", "-o", "json"], "claims", &["--ignore-dra-requests"]).json();
    assert_eq!([&plan["nodeClaims"], &plan["unschedulable"][0]["kind"]], [&json!([]), &json!("ResourceClaims")]);
}

#[test]
fn eight_quarters_get_two_gpus() {
    assert_eq!(launches("shares", &[]), json!([["g4dn.xlarge", 4], ["g4dn.xlarge", 4]]));
}

#[test]
fn the_manuals_annotation_lists_a_types_devices() {
    assert_eq!(launches("fpga", &[]), json!([["f2.6xlarge", 1]]));
    let shown = PAGE.split("```yaml\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    assert_mentions(&std::fs::read_to_string(example("devices/fpga.yaml")).unwrap(), &[shown]);
}

/// The planner then takes no step for devices, though the pool's types have GPUs.
#[test]
fn where_nothing_asks_for_a_device_none_is_surveyed() {
    let flags = ["-f", &example("devices/nodes.yaml"), "-f", &example("shop")];
    let loaded = joiner::load(&joiner::Options::from_flags(flags).unwrap()).unwrap();
    assert!(!loaded.snapshot.pending.is_empty() && loaded.snapshot.devices.is_none());
}
