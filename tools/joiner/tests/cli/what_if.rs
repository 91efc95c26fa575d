//! Edits laid over a dump, and the flags that fail a CI job.

use serde_json::{Value, json};

use crate::support::{
    DISK, Folder, NOW, POOL, Run, WEB, assert_mentions, assert_near, documents, example, list, web_with,
};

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
    json!({
        "drifted": drifted, "launched": launched, "removed": removed, "unschedulable": 0, "unpriced": 0,
        "hourlyCost": cost, "atRest": true,
    })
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
    let page = folder.run(&["-f", "dump.yaml", "-f", "edit.yaml", "--instance-types-file-path=types.json", "-o=html"]);
    assert_mentions(page.text(), &["the edits take the monthly cost from $110 to $219."]);
}

#[test]
fn a_charts_disruption_budget_counts_the_pods_of_its_new_template() {
    let smaller = |budget: &str| {
        let pdb = "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: web, namespace: shop}";
        let pdb = format!("{pdb}\nspec: {{{budget}, selector: {{matchLabels: {{app: web}}}}}}\n");
        edited(&documents(&[&WEB.replace("cpu: 1", "cpu: 500m"), &pdb]))["whatIf"]["with"].clone()
    };
    assert_eq!(smaller("minAvailable: 2"), outcome(0, 1, 1, 0.1));
    assert_eq!(smaller("minAvailable: 3"), outcome(0, 0, 0, 0.15));
}

#[test]
fn a_charts_volume_claim_stays_bound() {
    let claim = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data, namespace: shop}\n";
    let bound = format!("{claim}spec: {{volumeName: disk}}\nstatus: {{phase: Bound}}\n")
        .replace("shop}", "shop, annotations: {pv.kubernetes.io/bind-completed: 'yes'}}");
    let volume = "apiVersion: v1\nkind: PersistentVolume\nmetadata: {name: disk}\nspec: {nodeAffinity: {required: \
        {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [zone-b]}]}]}}}\n";
    let user = web_with("volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]").replace("web", "db");
    let folder = Folder::new();
    folder.write("dump.yaml", documents(&[&dump(), &bound, volume]));
    folder.write("edit.yaml", documents(&[&user, &format!("{claim}spec: {{accessModes: [ReadWriteOnce]}}\n")]));
    let plan = folder.plan(&["-f", "dump.yaml", "-f", "edit.yaml"]).json();
    assert_mentions(
        &plan["unschedulable"][0]["reason"].to_string(),
        &["needs topology.kubernetes.io/zone In [zone-b]"],
    );
}

pub(crate) const EC2_CLASS: &str = "\
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: nodes
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{id: subnet-1}]
  securityGroupSelectorTerms: [{id: sg-1}]
";

pub(crate) fn ec2_pool() -> String {
    POOL.replace("karpenter.kwok.sh, kind: KWOK", "karpenter.k8s.aws, kind: EC2")
}

/// Over node groups in eu-west-1, with `more` in their dump.
fn in_europe(more: &[&str], edit: &[&str], format: &str) -> Run {
    let (folder, groups) = (Folder::new(), std::fs::read_to_string(example("node-groups.yaml")).unwrap());
    folder.write("dump.yaml", documents(&[&[&*groups], more].concat())).write("edit.yaml", documents(edit));
    folder.run(&["-f", "dump.yaml", "-f", "edit.yaml", "-o", format])
}

#[test]
fn a_first_pool_leaves_the_nodes_of_another_region_their_prices() {
    for edit in [&[&*ec2_pool()][..], &[&ec2_pool(), EC2_CLASS]] {
        let plan = in_europe(&[], edit, "json").json();
        assert_near(&plan["whatIf"]["with"]["hourlyCost"], 4.0 * (0.428 + 1.1 * DISK));
        assert_eq!(plan["whatIf"]["with"], plan["whatIf"]["without"]);
    }
    assert_mentions(in_europe(&[], &[POOL], "table").text(), &["1 node of unknown price without the edits, but 5"]);
}

#[test]
fn an_edited_class_keeps_its_subnets() {
    let resolved = format!("{EC2_CLASS}status: {{subnets: [{{id: subnet-1, zone: eu-west-1c}}]}}\n");
    let large = WEB.replace("cpu: 1", "cpu: 20");
    let plan = in_europe(&[&ec2_pool(), &resolved], &[EC2_CLASS, &large], "json").json();
    let zones = Vec::from_iter(list(&plan["nodeClaims"]).iter().map(|claim| &claim["zone"]));
    assert!(!zones.is_empty() && zones.iter().all(|zone| *zone == "eu-west-1c"), "{zones:?}");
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

#[test]
fn the_cost_of_an_edit_that_takes_too_many_rounds_cannot_be_told() {
    let objects = Vec::from_iter(dump().lines().filter(|line| *line != "---").map(str::to_owned));
    let node = |n| {
        objects[1..4].join("\n---\n").replace("\"one\"", &format!("\"n{n}\"")).replace("abc-x", &format!("abc-{n}"))
    };
    // A static pool with room for one more node replaces one in each round.
    let mut edit: Value = serde_json::from_str(&objects[0]).unwrap();
    (edit["spec"]["replicas"], edit["spec"]["limits"]) = (json!(250), json!({"nodes": 251}));
    let all = Vec::from_iter([edit.to_string()].into_iter().chain((0..250).map(node)));
    edit["spec"]["template"]["metadata"] = json!({"labels": {"release": "2"}});
    let folder = Folder::new();
    folder.write("dump.yaml", all.join("\n---\n")).write("edit.yaml", edit.to_string());
    let files = ["-f=dump.yaml", "-f=edit.yaml", "--instance-types-file-path=types.json"];
    let run = folder.run(&[&files[..], &["--feature-gates=StaticCapacity=true", "--max-hourly-cost=999"]].concat());
    assert_eq!(run.code, Some(3), "{}", run.out);
    assert_mentions(&run.err, &["cannot tell, because moves are still to make"]);
    assert_mentions(&run.out, &["not yet those at rest"]);
}

/// The node of [`dump`], drifted, and beside it a canary that has one of its pods and is still soaking.
fn with_canary(last_pod_event: &str, pod_is_ready: &str) -> Folder {
    let mut objects = Vec::from_iter(dump().lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()));
    objects[0]["metadata"]["annotations"]["joiner.sh/canary-nodes"] = json!("1");
    let [mut claim, node] = [1, 2]
        .map(|at| serde_json::from_str::<Value>(&objects[at].to_string().replace("\"one\"", "\"canary\"")).unwrap());
    let condition = |type_| json!({"type": type_, "status": "True", "lastTransitionTime": NOW});
    claim["metadata"]["creationTimestamp"] = json!(NOW);
    claim["status"]["conditions"] = json!([condition("Registered"), condition("Initialized")]);
    claim["status"]["lastPodEventTime"] = json!(last_pod_event);
    objects[1]["metadata"]["creationTimestamp"] = json!("2026-05-31T00:00:00Z");
    objects[1]["metadata"]["annotations"]["karpenter.sh/nodepool-hash"] = json!("1");
    objects[3]["spec"]["nodeName"] = json!("canary");
    objects[3]["status"] = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": pod_is_ready}]});
    objects.extend([claim, node]);
    let folder = Folder::new();
    folder.write("dump.yaml", Vec::from_iter(objects.iter().map(Value::to_string)).join("\n---\n"));
    folder
}

#[test]
fn a_canary_with_a_time_at_the_end_of_the_calendar_holds_the_drift() {
    let plan = with_canary("9999-12-30T21:59:00Z", "False").plan(&["-f", "dump.yaml", "--now", NOW]).json();
    assert!(list(&plan["kept"]).iter().any(|it| it["kind"] == "DriftHeld"), "{plan:#}");
}

#[test]
fn savings_are_those_after_the_canary_has_soaked() {
    let folder = with_canary(NOW, "True");
    let flags = ["-f", "dump.yaml", "--instance-types-file-path=types.json", "--now", NOW, "-o=json"];
    let report = folder.joiner(&[&["savings"], &flags[..]].concat()).report();
    assert_eq!(report["moves"][0]["reason"], "Drifted", "{report:#}");
}
