//! Edits laid over a dump, and the flags that fail a CI job.

use serde_json::{Value, json};

use crate::support::{Folder, NOW, POOL, WEB, assert_mentions, documents, list};

/// Three pods of [`WEB`] on one `large` node, which they fill.
pub(crate) fn dump() -> String {
    let labels = json!({
        "karpenter.sh/nodepool": "main", "karpenter.sh/initialized": "true", "karpenter.sh/capacity-type": "on-demand",
        "node.kubernetes.io/instance-type": "large", "topology.kubernetes.io/zone": "zone-a",
    });
    let pool: joiner_crds::NodePool = serde_saphyr::from_str(POOL).unwrap();
    let mut pool = serde_json::to_value(pool).unwrap();
    joiner_crds::admit(&mut pool).unwrap();
    let hash = serde_json::from_value::<joiner_crds::NodePool>(pool.clone()).unwrap().spec.template.hash();
    let hashes = json!({"karpenter.sh/nodepool-hash": hash, "karpenter.sh/nodepool-hash-version": "v3"});
    pool["metadata"]["annotations"] = hashes.clone();
    let claim = json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim",
        "metadata": {"name": "one", "labels": labels, "annotations": hashes},
        "spec": pool["spec"]["template"]["spec"], "status": {"providerID": "one"},
    });
    let room = json!({"cpu": "3900m", "memory": "15Gi", "pods": "110"});
    let node = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": "one", "labels": labels}, "spec": {"providerID": "one"},
        "status": {"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]},
    });
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-abc", "uid": "1", "controller": true});
    let pod = |name| {
        json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {
                "name": name, "namespace": "shop", "labels": {"app": "web", "pod-template-hash": "abc"},
                "ownerReferences": [owner],
            },
            "spec": {"nodeName": "one", "containers": [{"name": "web", "resources": {"requests": {"cpu": 1, "memory": "1Gi"}}}]},
        })
    };
    let objects = [pool, claim, node, pod("web-abc-x"), pod("web-abc-y"), pod("web-abc-z")];
    objects.map(|object| format!("{object}\n")).join("---\n")
}

/// The plan must not depend on whether the dump holds the Deployment too.
fn edited(edit: &str) -> Value {
    let plans = [dump(), documents(&[&dump(), WEB])].map(|dump| {
        Folder::new()
            .write("dump.yaml", dump)
            .write("edit.yaml", edit)
            .plan(&["-f", "dump.yaml", "-f", "edit.yaml"])
            .json()
    });
    assert_eq!(plans[0], plans[1]);
    assert_eq!(plans[0]["whatIf"]["without"], outcome(0, 0, 0, 0.15));
    plans[0].clone()
}

fn outcome(drifted: u32, launched: u32, removed: u32, cost: f64) -> Value {
    json!({"drifted": drifted, "launched": launched, "removed": removed, "unschedulable": 0, "hourlyCost": cost})
}

#[test]
fn a_workload_that_is_scaled_gains_or_loses_pods() {
    let up = edited(&WEB.replace("replicas: 3", "replicas: 6"));
    assert_eq!(up["nodeClaims"][0]["pods"], json!(["shop/web-0", "shop/web-1", "shop/web-2"]));
    assert_eq!(up["whatIf"]["with"], outcome(0, 1, 0, 0.3));
    assert_mentions(&up["notes"].to_string(), &["Deployment shop/web is edited: it is scaled from 3 pods to 6"]);
    assert_eq!(edited(&WEB.replace("replicas: 3", "replicas: 1"))["whatIf"]["with"], outcome(0, 1, 1, 0.1));
    assert_eq!(edited(&WEB.replace("replicas: 3", "replicas: 0"))["whatIf"]["with"], outcome(0, 0, 1, 0.0));
}

/// What the planner is given when the pods of [`dump`] are those of a `kind` called web, and it is edited.
fn as_kind(kind: &str, edit: &str) -> joiner_model::Snapshot {
    let renamed = [("web-abc-x", "web-0"), ("web-abc-y", "web-2"), ("web-abc-z", "web-1"), ("web-abc", "web")];
    let dump = renamed.iter().fold(dump().replace("ReplicaSet", kind), |dump, (old, new)| dump.replace(old, new));
    let [before, after] = [WEB, edit].map(|workload| workload.replace("Deployment", kind));
    let options = joiner::Options::from_flags(["--now", NOW]).unwrap();
    joiner::load_text("in.yaml", &documents(&[&dump, &before, &after]), &options).unwrap().snapshot
}

#[test]
fn a_stateful_set_scales_by_ordinal_and_a_daemon_set_takes_its_new_template() {
    let names = |replicas: &str| {
        let snapshot = as_kind("StatefulSet", &WEB.replace("replicas: 3", replicas));
        [&snapshot.nodes[0].pods[..], &snapshot.pending]
            .map(|pods| Vec::from_iter(pods.iter().map(|pod| &*pod.name)).join(" "))
    };
    assert_eq!([names("replicas: 2"), names("replicas: 4")], [["web-0 web-1", ""], ["web-0 web-1 web-2", "web-3"]]);
    assert_eq!(as_kind("DaemonSet", &WEB.replace("cpu: 1", "cpu: 2")).daemons[0].shape.requests.get("cpu"), 2000);
}

#[test]
fn a_manifest_with_no_namespace_takes_the_flags() {
    let folder = Folder::new();
    folder.write("dump.yaml", dump()).write("edit.yaml", WEB.replace("  namespace: shop\n", ""));
    let launched = |flags: &[&str]| folder.plan(&[&["-f", "dump.yaml", "-f", "edit.yaml"], flags].concat()).launched();
    assert_eq!((launched(&["-n", "shop"]).len(), &*launched(&[])[0]), (0, "default/web-0"));
}

#[test]
fn a_new_template_replaces_all_the_pods() {
    let plan = edited(&WEB.replace("cpu: 1", "cpu: 3"));
    assert_eq!((list(&plan["placements"]).len(), &plan["whatIf"]["with"]), (1, &outcome(0, 2, 0, 0.45)));
}

#[test]
fn an_edit_that_scheduling_does_not_read_changes_nothing() {
    for edit in [WEB.replace("image: web", "image: web:2"), WEB.replace("  replicas: 3\n", "")] {
        let plan = edited(&edit);
        assert_eq!((&plan["whatIf"]["with"], &plan["placements"]), (&outcome(0, 0, 0, 0.15), &json!([])));
    }
    let unedited = Folder::new().write("dump.yaml", documents(&[&dump(), WEB])).plan(&["-f", "dump.yaml"]).json();
    assert_eq!(unedited.get("whatIf"), None);
}

#[test]
fn an_edited_pool_drifts_its_nodes_even_with_the_hash_that_it_was_copied_with() {
    let mut copy: Value = serde_json::from_str(dump().lines().next().unwrap()).unwrap();
    copy["spec"]["template"]["metadata"] = json!({"labels": {"team": "blue"}});
    assert_eq!(edited(&copy.to_string())["whatIf"]["with"], outcome(1, 1, 1, 0.15));
    assert_eq!(edited(POOL)["whatIf"]["with"], outcome(0, 0, 0, 0.15));

    let small = POOL.replace("[]", "[{key: node.kubernetes.io/instance-type, operator: In, values: [small]}]");
    let folder = Folder::new();
    folder.write("dump.yaml", dump()).write("edit.yaml", small);
    let table = folder.run(&["-f", "dump.yaml", "-f", "edit.yaml", "--instance-types-file-path", "types.json"]);
    let lines: Vec<_> = table.text().lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect();
    assert_mentions(&lines.join("\n"), &["Nodes that drift 0 1 +1", "Monthly cost $109.50 $219.00 +$109.50"]);
}

#[test]
fn a_failed_check_has_its_own_status_and_the_report_is_still_printed() {
    let folder = Folder::new();
    folder.write("web.yaml", WEB).write("huge.yaml", WEB.replace("cpu: 1", "cpu: 900"));
    for command in ["plan", "savings"] {
        let run =
            |flags: &[&str]| folder.joiner(&[&[command, "--instance-types-file-path", "types.json"], flags].concat());
        let passed = run(&["-f", "web.yaml", "--fail-on-unschedulable", "--max-hourly-cost", "0.15"]);
        assert_eq!((passed.code, &*passed.err), (Some(0), ""));
        for (flags, complaint) in [
            (["-f", "web.yaml", "--max-hourly-cost=0.14"], "would cost $0.1500/h, which is above $0.1400/h"),
            (["-f", "huge.yaml", "--fail-on-unschedulable"], "no place for 3 pods"),
        ] {
            let failed = run(&flags);
            assert_eq!(failed.code, Some(3));
            assert_mentions(&failed.err, &[complaint]);
            assert_mentions(&failed.out, &["MONTHLY"]);
        }
    }
}
