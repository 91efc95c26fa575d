//! What `joiner savings` makes of nodes that Joiner does not manage yet, and of those that it cannot price.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{Folder, NOW, Run, assert_mentions, list};

/// With 3.5 GiB for each CPU.
fn node(name: &str, instance_type: &str, cpus: u32, more_labels: Value) -> Value {
    let room = json!({"cpu": format!("{}m", cpus * 1000 - 100), "memory": format!("{}Mi", cpus * 3584), "pods": "110"});
    let mut labels = json!({
        "eks.amazonaws.com/nodegroup": "web", "kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux",
        "kubernetes.io/hostname": name, "node.kubernetes.io/instance-type": instance_type,
        "topology.kubernetes.io/zone": "us-east-1a",
    });
    json_patch::merge(&mut labels, &more_labels);
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "spec": {"providerID": name},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

fn pod(name: &str, node: &str, requests: Value) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": true});
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": "shop", "ownerReferences": [owner]},
        "spec": {"nodeName": node, "containers": [{"name": "web", "resources": {"requests": requests}}]},
    })
}

/// Nodes `n0` and up, each with `pods` pods named `p0` and up.
fn group(count: usize, make: impl Fn(&str) -> Value, pods: usize, requests: Value) -> Vec<Value> {
    let nodes = (0..count).map(|index| make(&format!("n{index}")));
    let pods =
        (0..count * pods).map(|index| pod(&format!("p{index}"), &format!("n{}", index % count), requests.clone()));
    nodes.chain(pods).collect()
}

fn run(command: &str, objects: &[Value], flags: &[&str]) -> Run {
    let folder = Folder::new();
    folder.write("in.json", json!(objects).to_string());
    folder.joiner(&[&[command, "-f", "in.json", "--now", NOW], flags].concat())
}

fn savings(objects: &[Value]) -> Value {
    run("savings", objects, &["-o", "json"]).report()
}

fn costs(report: &Value) -> [f64; 2] {
    ["now", "atRest"].map(|when| report["hourlyCost"][when].as_f64().unwrap())
}

/// The types that the moves launch, without Joiner's own nodes.
fn launched(report: &Value) -> Vec<&str> {
    let moves = list(&report["moves"]).iter().filter(|it| it["reason"] != "Controller");
    moves.flat_map(|it| list(&it["launched"])).map(|it| it["instanceType"].as_str().unwrap()).collect()
}

fn reserved_cluster() -> Vec<Value> {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let kinds = json!({"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["reserved", "on-demand"]});
    let template = json!({"nodeClassRef": class, "requirements": [kinds], "expireAfter": "Never"});
    let reservation = json!({
        "id": "cr-1", "availabilityZone": "us-east-1a", "instanceType": "m5.2xlarge", "ownerID": "123456789012",
        "instanceMatchCriteria": "targeted",
    });
    let mut objects = vec![
        json!({
            "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "main"},
            "spec": {"template": {"spec": template}, "disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": "4"}]}},
        }),
        json!({
            "apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "default"},
            "spec": {
                "role": "nodes", "amiSelectorTerms": [{"alias": "al2023@latest"}],
                "subnetSelectorTerms": [{"id": "subnet-1"}], "securityGroupSelectorTerms": [{"id": "sg-1"}],
            },
            "status": {"capacityReservations": [reservation]},
        }),
    ];
    for (name, kind) in [("r1", "reserved"), ("r2", "reserved"), ("r3", "reserved"), ("extra", "on-demand")] {
        let labels = json!({
            "karpenter.sh/nodepool": "main", "karpenter.sh/initialized": "true", "karpenter.sh/capacity-type": kind,
        });
        let node = node(name, "m5.2xlarge", 8, labels);
        let claim = json!({
            "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "spec": template, "status": {"providerID": name},
            "metadata": {"name": name, "labels": node["metadata"]["labels"]},
        });
        objects.extend([node, claim, pod(name, name, json!({"cpu": 1}))]);
    }
    objects
}

#[test]
fn a_reservation_is_billed_whether_it_is_used_or_not() {
    let mut unlisted = reserved_cluster();
    unlisted[1]["status"] = json!({});
    for objects in [reserved_cluster(), unlisted] {
        let report = savings(&objects);
        let [now, at_rest] = costs(&report);
        assert!(now >= 4.0 * 0.384 && (at_rest / now - 0.75).abs() < 1e-6, "{report:#}");
        assert_eq!((list(&report["moves"]).len(), &report["moves"][0]["removed"][0]["name"]), (1, &json!("extra")));
        assert_eq!((&report["blockers"], &report["cannotTell"]), (&json!([]), &Value::Null));

        let plan = run("plan", &objects, &["-o", "json"]).report();
        let [before, after] = ["before", "after"].map(|when| plan["hourlyCost"][when].as_f64().unwrap());
        assert!((before - now).abs() < 1e-6 && after > at_rest - 1e-6, "{plan:#}");
        assert_eq!(run("plan", &objects, &["--max-hourly-cost=1"]).code, Some(3));
    }
}

#[test]
fn an_overlay_prices_the_present_nodes_too_unless_it_is_for_one_pool() {
    let now = |requirement: Option<(&str, &str)>| {
        let mut objects = group(3, |name| node(name, "m5.2xlarge", 8, json!({})), 1, json!({"cpu": 7}));
        objects.extend(requirement.map(|(key, value)| {
            json!({
                "apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": "discount"},
                "spec": {"priceAdjustment": "-37%", "requirements": [{"key": key, "operator": "In", "values": [value]}]},
            })
        }));
        let [report, plan] =
            ["savings", "plan"].map(|it| run(it, &objects, &["-o=json", "--feature-gates=NodeOverlay=true"]).report());
        assert_eq!(report["hourlyCost"]["now"], plan["hourlyCost"]["before"]);
        costs(&report)[0]
    };
    let (list_price, overlaid) = (now(None), now(Some(("karpenter.k8s.aws/instance-family", "m5"))));
    assert!((0.62..0.65).contains(&(overlaid / list_price)), "{overlaid} of {list_price}");
    assert_eq!(now(Some(("karpenter.sh/nodepool", "default"))), list_price);
}

fn without_requests() -> Vec<Value> {
    group(3, |name| node(name, "m5.4xlarge", 16, json!({})), 10, json!({}))
}

fn metrics(cpu: &str) -> Vec<Value> {
    let of_pod = |index| {
        json!({
            "apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics",
            "metadata": {"name": format!("p{index}"), "namespace": "shop"},
            "containers": [{"name": "web", "usage": {"cpu": cpu, "memory": "524288Ki"}}],
        })
    };
    (0..30).map(of_pod).collect()
}

#[test]
fn a_node_stays_if_over_a_fifth_of_its_pods_request_nothing() {
    let report = savings(&without_requests());
    assert_eq!((&report["moves"], costs(&report)[0]), (&json!([]), costs(&report)[1]));
    let blocker = &report["blockers"][0];
    assert_eq!((&blocker["kind"], &blocker["object"]), (&json!("NoRequests"), &json!("ReplicaSet shop/web")));
    assert_eq!((&blocker["nodes"], &blocker["hourlySaving"]), (&json!(["n0", "n1", "n2"]), &Value::Null));
    assert_mentions(run("plan", &without_requests(), &[]).text(), &["no requests", "shop/web x30"]);

    let mut a_fifth = group(3, |name| node(name, "m5.4xlarge", 16, json!({})), 4, json!({"cpu": "100m"}));
    a_fifth.extend(["n0", "n1", "n2"].map(|name| pod(name, name, json!({}))));
    assert_eq!(savings(&a_fifth)["blockers"], json!([]));
}

#[test]
fn measured_use_stands_in_for_requests_also_in_a_snapshot() {
    let [idle, busy] = ["20000000n", "1000000000n"].map(|cpu| [without_requests(), metrics(cpu)].concat());
    let report = savings(&busy);
    // No 30 CPUs cost less than a dollar an hour.
    assert!(costs(&savings(&idle))[1] < 0.5 && costs(&report)[1] > 1.0, "{report:#}");
    assert_eq!(report["blockers"], json!([]));

    let folder = Folder::new();
    folder.write("snapshot.json", run("snapshot", &busy, &[]).text());
    assert_eq!(costs(&folder.joiner(&["savings", "-f", "snapshot.json", "-o", "json"]).report()), costs(&report));
}

/// Runs `savings` on a server that lists these nodes and pods, and answers for metrics as given.
fn live_savings(objects: Vec<Value>, metrics: (u16, Value)) -> Value {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let folder = crate::cluster::with_kubeconfig(&listener);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head =
                Vec::from_iter(BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()));
            let all =
                |kind| json!({"metadata": {}, "items": Vec::from_iter(objects.iter().filter(|it| it["kind"] == kind))});
            let (status, body) = match head.first().map_or("", |line| line) {
                line if line.contains("/apis/metrics.k8s.io/v1beta1/pods?") => metrics.clone(),
                line if line.contains("/api/v1/pods?") => (200, all("Pod")),
                line if line.contains("/api/v1/nodes?") => (200, all("Node")),
                _ => (200, all("")),
            };
            write!(stream, "HTTP/1.1 {status} X\r\nConnection: close\r\n\r\n{body}").unwrap();
        }
    });
    folder.joiner(&["savings", "-o", "json", "--kubeconfig", ".kube/config"]).report()
}

#[test]
fn a_cluster_is_asked_for_measured_use_and_may_refuse() {
    let measured = live_savings(without_requests(), (200, json!({"metadata": {}, "items": metrics("1")})));
    assert_eq!(costs(&measured), costs(&savings(&[without_requests(), metrics("1")].concat())));
    let refused = live_savings(without_requests(), (403, json!({"kind": "Status", "status": "Failure", "code": 403})));
    assert_eq!(refused["blockers"][0]["kind"], "NoRequests");
    assert_mentions(&refused["notes"].to_string(), &["metrics API", "forbidden"]);
}

#[test]
fn joiner_keeps_two_nodes_for_itself() {
    let cluster =
        |instance_type, cpus| group(3, |name| node(name, instance_type, cpus, json!({})), 1, json!({"cpu": "200m"}));
    let small = savings(&cluster("t3.medium", 2));
    assert_eq!(
        (&small["nodes"]["atRest"], list(&small["moves"]).len(), &small["blockers"]),
        (&json!(2), 1, &json!([]))
    );

    let large = savings(&cluster("m5.4xlarge", 16));
    let (own, [now, at_rest]) = (&large["moves"][0], costs(&large));
    assert_eq!(
        (&large["nodes"]["atRest"], &own["reason"], list(&own["launched"]).len()),
        (&json!(2), &json!("Controller"), 2)
    );
    let saved: f64 = list(&large["moves"]).iter().map(|it| it["hourlySaving"].as_f64().unwrap()).sum();
    assert!((now - saved - at_rest).abs() < 1e-9 && at_rest < now / 4.0, "{large:#}");
}

#[test]
fn a_group_keeps_its_gpu_model() {
    let gpu_node = |name: &str, instance_type| {
        let mut node = node(name, instance_type, 16, json!({}));
        ["capacity", "allocatable"].iter().for_each(|field| node["status"][field]["nvidia.com/gpu"] = "1".into());
        node
    };
    let mut objects = group(2, |name| gpu_node(name, "g5.4xlarge"), 1, json!({"cpu": 1, "nvidia.com/gpu": 1}));
    // Its GPU is free, and of another model.
    objects.push(gpu_node("other", "g4dn.4xlarge"));
    assert_eq!(launched(&savings(&objects)), ["g5.xlarge", "g5.xlarge"]);
}

#[test]
fn a_windows_group_keeps_its_os() {
    let windows = json!({"kubernetes.io/os": "windows", "node.kubernetes.io/windows-build": "10.0.17763"});
    let mut objects = group(3, |name| node(name, "m5.4xlarge", 16, windows.clone()), 1, json!({"cpu": 1}));
    objects[3..].iter_mut().for_each(|pod| pod["spec"]["nodeSelector"] = windows.clone());
    let report = savings(&objects);
    assert_eq!((&report["blockers"], &report["unschedulable"]), (&json!([]), &json!([])));
    assert!(!launched(&report).is_empty() && report["moves"][0]["reason"] == "Controller", "{report:#}");
}

#[test]
fn the_cost_of_another_cloud_or_of_auto_mode_cannot_be_told() {
    let zone = "topology.kubernetes.io/zone";
    for (instance_type, labels) in [
        ("e2-standard-4", json!({zone: "us-central1-a"})),
        ("Standard_D4s_v3", json!({zone: "eastus-1"})),
        ("m5.xlarge", json!({"eks.amazonaws.com/compute-type": "auto", "karpenter.sh/nodepool": "general-purpose"})),
    ] {
        let objects = group(3, |name| node(name, instance_type, 4, labels.clone()), 1, json!({"cpu": 1}));
        for command in ["plan", "savings"] {
            let checked = run(command, &objects, &["--max-hourly-cost=1000"]);
            assert_eq!(checked.code, Some(3), "{instance_type}");
            assert_mentions(&checked.err, &["cannot tell", "3 nodes"]);
            assert!(checked.out.starts_with("Joiner cannot tell"), "{}", checked.out);
        }
        assert_mentions(run("savings", &objects, &["-o", "html"]).text(), &["<h1>Cannot tell"]);
        assert_eq!(savings(&objects)["moves"], json!([]));
    }
}

#[test]
fn a_metrics_server_that_is_down_is_named_and_not_waited_for() {
    let down = json!({"kind": "Status", "status": "Failure", "code": 503, "message": "service unavailable"});
    assert_mentions(
        &live_savings(without_requests(), (503, down))["notes"].to_string(),
        &["metrics API", "answered 503"],
    );
}
