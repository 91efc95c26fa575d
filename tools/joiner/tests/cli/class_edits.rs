//! Edits of a node class that make its nodes drift.

use serde_json::{Value, json};

use crate::support::{Folder, NOW, example};

/// With the dump, its snapshot, and an edit of its class, in which `field` has this value.
fn folder(field: &str, value: Value) -> Folder {
    let (folder, dump) = (Folder::new(), std::fs::read_to_string(example("after-the-sale.yaml")).unwrap());
    let mut class = serde_saphyr::from_str::<Value>(&dump).unwrap()["items"][1].take();
    class["spec"][field] = value;
    folder.write("dump.yaml", dump).write("edit.json", class.to_string());
    folder.write("snapshot.json", folder.joiner(&["snapshot", "-f=dump.yaml", "--now", NOW]).text());
    folder
}

fn drifted(folder: &Folder, files: &[&str]) -> Value {
    let plan = folder.run(&[files, &["--now", NOW, "-ojson"]].concat()).json();
    assert_eq!(plan["whatIf"]["without"]["drifted"], 0);
    plan["whatIf"]["with"]["drifted"].clone()
}

fn larger_disk() -> Value {
    json!([{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "100Gi"}}])
}

#[test]
fn an_edit_that_changes_what_a_class_launches_drifts_all_its_nodes() {
    let own_subnets = json!({"tags": {"karpenter.sh/discovery": "shop"}});
    for (field, value, nodes) in [
        ("amiSelectorTerms", json!([{"alias": "al2023@v20260101"}]), 6),
        ("blockDeviceMappings", larger_disk(), 6),
        ("securityGroupSelectorTerms", json!([{"id": "sg-1"}]), 6),
        ("subnetSelectorTerms", json!([{"id": "subnet-1"}]), 6),
        ("subnetSelectorTerms", json!([{"id": "subnet-1"}, own_subnets]), 0),
        ("role", json!("shop-nodes"), 0),
    ] {
        assert_eq!(drifted(&folder(field, value), &["-f=dump.yaml", "-f=edit.json"]), nodes, "{field}");
    }
}

#[test]
fn a_snapshot_tells_an_edit_of_a_field_that_it_leaves_out() {
    for (role, nodes) in [("shop-nodes", 0), ("other-nodes", 6)] {
        let folder = folder("role", json!(role));
        assert_eq!(drifted(&folder, &["-f=snapshot.json", "-f=edit.json"]), nodes);
        folder.write("both.json", folder.joiner(&["snapshot", "-f=dump.yaml", "-f=edit.json"]).text());
        assert_eq!(drifted(&folder, &["-f=both.json"]), nodes);
    }
}

#[test]
fn a_snapshot_with_no_fingerprint_opens_and_is_compared_by_the_fields_that_it_has() {
    for (field, value, nodes) in [("role", json!("shop-nodes"), 0), ("blockDeviceMappings", larger_disk(), 6)] {
        let folder = folder(field, value);
        let mut snapshot: Value =
            serde_json::from_slice(&std::fs::read(folder.path("snapshot.json")).unwrap()).unwrap();
        let class =
            snapshot["items"].as_array_mut().unwrap().iter_mut().find(|it| it["kind"] == "EC2NodeClass").unwrap();
        class["metadata"].as_object_mut().unwrap().remove("annotations").unwrap();
        folder.write("older.json", snapshot.to_string());
        assert_eq!(drifted(&folder, &["-f=older.json", "-f=edit.json"]), nodes);
    }
}

#[test]
fn a_simulation_replaces_the_nodes_of_an_edited_class() {
    let folder = folder("blockDeviceMappings", larger_disk());
    let dump = std::fs::read_to_string(folder.path("dump.yaml")).unwrap();
    folder.write("dump.yaml", dump.replace("consolidateAfter: 1m", "consolidateAfter: Never"));
    let report = folder.joiner(&["simulate", "-f=dump.yaml", "-f=edit.json", "--for=30m", "-ojson"]).report();
    assert_eq!(report["withoutEdits"]["pods"]["moved"], 0);
    assert!(report["pods"]["moved"].as_u64() > Some(0), "{}", report["pods"]);
}
