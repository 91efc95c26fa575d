//! `joiner savings`.

use serde_json::{Value, json};

use crate::support::{DISK, Folder, NOW, Run, assert_mentions, assert_near, example, list};

fn savings(dump: &str, format: &str) -> Run {
    Folder::new().write("in.yaml", dump).joiner(&["savings", "-f", "in.yaml", "--now", NOW, "-o", format])
}

fn read(name: &str) -> String {
    std::fs::read_to_string(example(name)).unwrap()
}

fn at_rest(dump: &str) -> f64 {
    savings(dump, "json").report()["hourlyCost"]["atRest"].as_f64().unwrap()
}

fn blockers(report: &Value) -> Value {
    list(&report["blockers"]).iter().map(|blocker| json!([blocker["kind"], blocker["object"]])).collect()
}

#[test]
fn each_blocker_holds_up_what_lifting_it_saves() {
    let dump = read("after-the-sale.yaml");
    let report = savings(&dump, "json").report();
    assert_near(&report["hourlyCost"]["now"], 2.226 + 6.0 * DISK);
    let held: Vec<_> = list(&report["blockers"]).iter().map(|it| it["hourlySaving"].as_f64().unwrap()).collect();
    assert!(held.len() == 2 && held[0] >= held[1] && held[1] > 0.0, "{held:?}");

    let ledger = list(&report["blockers"]).iter().position(|it| it["object"] == "PodDisruptionBudget shop/ledger");
    let saved = at_rest(&dump) - at_rest(&dump.replace("disruptionsAllowed: 0", "disruptionsAllowed: 1"));
    assert!((saved - held[ledger.unwrap()]).abs() < 0.05 * at_rest(&dump), "{saved} is not in {held:?}");
    assert_mentions(savings(&dump, "table").text(), &["At rest", "$1,634.58", "Job shop/stocktake", "list prices"]);
}

#[test]
fn what_ends_by_itself_blocks_nothing_and_what_does_not_is_named() {
    let dump = read("after-the-sale.yaml");
    let with_budget = |budget: &str| dump.replace("- nodes: \"4\"", budget);
    let nights_only = with_budget("- {nodes: \"0\", schedule: \"0 0 * * *\", duration: 20h}\n          - nodes: \"4\"");
    assert_eq!(at_rest(&nights_only), at_rest(&dump));
    assert_eq!(at_rest(&dump.replace("consolidateAfter: 1m", "consolidateAfter: 9000h")), at_rest(&dump));

    let always_closed = with_budget("- {nodes: \"0\", schedule: \"0 0 * * *\", duration: 24h}");
    let never = dump.replace("consolidateAfter: 1m", "consolidateAfter: Never");
    for (blocked, kind) in [(always_closed, "Budget"), (never, "ConsolidationOff")] {
        let report = savings(&blocked, "json").report();
        let now = report["hourlyCost"]["now"].as_f64().unwrap();
        assert_eq!((&report["hourlyCost"]["atRest"], &report["moves"]), (&json!(now), &json!([])));
        assert_eq!(blockers(&report)[0], json!([kind, "NodePool general"]));
        let held = report["blockers"][0]["hourlySaving"].as_f64().unwrap();
        assert!((now - held - at_rest(&dump)).abs() < 1e-9, "{held}");
    }
}

#[test]
fn a_small_budget_takes_more_rounds() {
    let report = savings(&read("after-the-sale.yaml").replace("nodes: \"4\"", "nodes: \"1\""), "json").report();
    let rounds: Vec<_> = list(&report["moves"]).iter().map(|step| step["round"].as_u64().unwrap()).collect();
    assert!(rounds.starts_with(&[1, 2, 3, 4]), "{rounds:?}");
}

#[test]
fn node_groups_are_taken_over_and_an_unknown_type_is_reported() {
    let dump = read("node-groups.yaml");
    let report = savings(&dump, "json").report();
    // Four m5.2xlarge at the $0.428 of eu-west-1.
    assert_near(&report["hourlyCost"]["now"], 4.0 * (0.428 + 1.1 * DISK));
    assert_eq!(report["unpriced"], json!([{"name": "lab-a", "instanceType": "z9.preview", "zone": "eu-west-1a"}]));
    assert_eq!(blockers(&report), json!([["Pdb", "PodDisruptionBudget shop/ledger"]]));
    assert_eq!(report["unschedulable"], json!([]));
    // Joiner gets two nodes, and the batch pod keeps one of its own group.
    let launched = list(&report["moves"]).iter().flat_map(|step| list(&step["launched"])).map(|it| &it["name"]);
    assert_eq!(Vec::from_iter(launched), ["joiner-new-1", "joiner-new-2", "batch-new-1"]);
    assert_eq!(report["nodes"]["atRest"], 5);
    assert_mentions(
        savings(&dump, "table").text(),
        &["leaves out 1 node of unknown price", "eu-west-1", "takes over 2 node groups (batch, web)"],
    );
}

#[test]
fn beside_a_pool_a_node_group_is_a_blocker() {
    let dump = read("after-the-sale.yaml");
    let group = read("node-groups.yaml").replace("eu-west-1", "us-east-1").replace("ledger", "journal");
    let report = savings(&format!("{dump}---\n{group}"), "json").report();
    let batch = list(&report["blockers"]).iter().find(|it| it["object"] == "node group batch").unwrap();
    assert_eq!(batch["kind"], "Unmanaged");
    assert_near(&batch["hourlyNodeCost"], 0.384 + DISK);
    assert!(batch["hourlySaving"].as_f64().unwrap() > 0.25, "{batch}");
}
