//! Random Pods that use every scheduling field that Kubernetes 1.34 serves.

use joiner_model::keys::{ARCH, CAPACITY_TYPE, HOSTNAME, NODE_POOL};
use joiner_test::random::Random;
use serde_json::{Value, json};

use crate::differential::fixtures::{NAMESPACES, ZONE, ZONES, object};
use crate::differential::storage::{Mount, Storage};

pub(crate) const TEAM: &str = "example.com/team";
pub(crate) const TEAMS: [&str; 2] = ["red", "blue"];
pub(crate) const CPUS: &str = "example.com/cpus";
pub(crate) const GPU: &str = "example.com/gpu";
pub(crate) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
pub(crate) const TIERS: [&str; 2] = ["front", "back"];
const DOMAINS: [&str; 8] = [ZONE, ZONE, ZONE, HOSTNAME, HOSTNAME, HOSTNAME, CAPACITY_TYPE, TEAM];

/// What the pods of one workload share.
#[derive(Clone)]
pub(crate) struct Workload {
    name: String,
    namespace: &'static str,
    tier: &'static str,
    mount: Option<Mount>,
    spec: Value,
    made: u32,
}

impl Workload {
    /// `rules` is the chance of each kind of rule, in percent.
    pub(crate) fn new(random: &mut Random, index: u32, rules: u32) -> Self {
        let name = format!("app{index}");
        let mut spec = sized(random);
        node_rules(random, rules, &mut spec);
        pod_rules(random, rules, &name, &mut spec);
        let mount = random.chance(rules + 15).then(|| Mount::new(random));
        Self {
            name,
            namespace: random.pick(&["shop", "shop", "shop", "bank"]),
            tier: random.pick(&TIERS),
            mount,
            spec,
            made: 0,
        }
    }

    /// A pod that runs on `node`, or else is pending.
    pub(crate) fn next_pod(&mut self, random: &mut Random, storage: &mut Storage, node: Option<&Value>) -> Value {
        let labels = json!({"app": self.name, "tier": self.tier, "rev": random.pick(&["x", "x", "y", "z"])});
        let rest = json!({"metadata": {"labels": labels}, "spec": self.spec});
        let mut pod = object("v1", "Pod", Some(self.namespace), &format!("{}-{}", self.name, self.made + 1), rest);
        self.mount.into_iter().for_each(|mount| storage.mount(random, mount, self.made, &mut pod, node));
        node.into_iter().for_each(|node| pod["spec"]["nodeName"] = node["metadata"]["name"].clone());
        self.made += 1;
        pod
    }
}

fn container(random: &mut Random, name: &str, cpus: &[&str]) -> Value {
    let amounts = json!({"cpu": random.pick(cpus), "memory": random.pick(&["0", "256Mi", "1Gi", "2500M"])});
    json!({"name": name, "image": "app", "resources": {random.pick(&["requests", "requests", "limits"]): amounts}})
}

pub(crate) fn host_port(random: &mut Random) -> Value {
    let ip = random.pick(&["", "", "0.0.0.0", "10.0.0.1", "10.0.0.2"]);
    json!([{"containerPort": 80, "hostPort": random.pick(&[80, 443]), "protocol": random.pick(&["TCP", "TCP", "UDP"]), "hostIP": ip}])
}

fn sized(random: &mut Random) -> Value {
    let mut spec = json!({"containers": [container(random, "main", &["0", "100m", "0.5", "950m", "1900m", "3"])]});
    if random.chance(10) {
        spec["containers"][0]["ports"] = host_port(random);
    }
    if random.chance(5) {
        spec["containers"][0]["resources"]["limits"][GPU] = "1".into();
    }
    if random.chance(25) {
        let init = |index| {
            let mut init = container(random, &format!("init{index}"), &["100m", "450m", "1"]);
            if random.chance(50) {
                init["restartPolicy"] = "Always".into();
            }
            if random.chance(15) {
                init["ports"] = json!([{"containerPort": 80, "hostPort": 8000 + index}]);
            }
            init
        };
        spec["initContainers"] = (0..2).map(init).collect();
    } else if random.chance(8) {
        spec["resources"] = json!({"requests": {"cpu": "3500m"}});
        spec["containers"][0]["resources"] = json!({"requests": {"cpu": "100m", "memory": "1Gi"}});
    }
    if random.chance(10) {
        spec["runtimeClassName"] = "sandbox".into();
    }
    if random.chance(15) {
        spec["priorityClassName"] = "high".into();
    }
    spec
}

/// One of something, or sometimes two.
fn few(random: &mut Random, mut make: impl FnMut(&mut Random) -> Value) -> Value {
    (0..random.pick(&[1, 1, 2])).map(|_| make(random)).collect()
}

fn node_term(random: &mut Random) -> Value {
    let expression = |random: &mut Random| {
        let (key, operator, values) = match random.number(0..=10) {
            0..=2 => (ZONE, "In", random.some(&ZONES)),
            3 => (ZONE, "NotIn", vec![random.pick(&ZONES)]),
            4 => (CAPACITY_TYPE, random.pick(&["In", "NotIn"]), vec!["spot"]),
            5 | 6 => (TEAM, random.pick(&["In", "NotIn"]), random.some(&TEAMS)),
            7 => (TEAM, random.pick(&["Exists", "DoesNotExist"]), Vec::new()),
            8 => (CPUS, random.pick(&["Gt", "Lt"]), vec!["4"]),
            9 => (HOSTNAME, random.pick(&["In", "NotIn", "NotIn"]), random.some(&["old0", "old1"])),
            _ => (NODE_POOL, "In", random.some(&["pool0", "pool1"])),
        };
        json!({"key": key, "operator": operator, "values": values})
    };
    if random.chance(3) { json!({}) } else { json!({"matchExpressions": few(random, expression)}) }
}

pub(crate) fn taint(random: &mut Random) -> Value {
    let effect = random.pick(&["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"]);
    json!({"key": "dedicated", "value": random.pick(&TEAMS), "effect": effect})
}

fn node_rules(random: &mut Random, rules: u32, spec: &mut Value) {
    if random.chance(rules / 2) {
        spec["nodeSelector"] = random.pick(&[json!({ZONE: "a"}), json!({ARCH: "arm64"}), json!({TEAM: "red"})]);
    }
    if random.chance(rules) {
        spec["affinity"]["nodeAffinity"][REQUIRED] = json!({"nodeSelectorTerms": few(random, node_term)});
    }
    if random.chance(rules) {
        let preference =
            |random: &mut Random| json!({"weight": random.number(1..=100), "preference": node_term(random)});
        spec["affinity"]["nodeAffinity"][PREFERRED] = few(random, preference);
    }
    if random.chance(50) {
        let tolerations = [
            json!({"key": "dedicated", "operator": "Exists"}),
            json!({"key": "dedicated", "value": "red"}),
            json!({"key": "dedicated", "operator": "Exists", "effect": "NoSchedule"}),
            json!({"operator": "Exists"}),
        ];
        spec["tolerations"] = few(random, |random| random.pick(&tolerations));
    }
}

fn selector(random: &mut Random, own: &str) -> Value {
    match random.number(0..=19) {
        0..=11 => json!({"matchLabels": {"app": own}}),
        12..=14 => json!({"matchLabels": {"tier": random.pick(&TIERS)}}),
        15..=17 => {
            let (operator, values) = (random.pick(&["In", "In", "NotIn"]), random.some(&["app0", "app1", "app2"]));
            let workloads = json!({"key": "tier", "operator": "Exists"});
            json!({"matchExpressions": [{"key": "app", "operator": operator, "values": values}, workloads]})
        }
        18 => json!({}),
        _ => Value::Null,
    }
}

fn affinity_term(random: &mut Random, own: &str) -> Value {
    let mut term = json!({"topologyKey": random.pick(&DOMAINS), "labelSelector": selector(random, own)});
    if random.chance(20) && !term["labelSelector"].is_null() {
        term[random.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!(["rev"]);
    }
    if random.chance(15) {
        term["namespaces"] = json!(random.some(&NAMESPACES));
    }
    if random.chance(15) {
        term["namespaceSelector"] = random.pick(&[json!({}), json!({"matchLabels": {"line": "bank"}})]);
    }
    term
}

fn spread(random: &mut Random, own: &str) -> Value {
    let hard = random.chance(80);
    let mut spread = json!({
        "topologyKey": random.pick(&DOMAINS), "maxSkew": random.pick(&[1, 1, 1, 2]), "labelSelector": selector(random, own),
        "whenUnsatisfiable": if hard { "DoNotSchedule" } else { "ScheduleAnyway" },
        "nodeAffinityPolicy": random.pick(&[None, None, Some("Honor"), Some("Ignore")]),
        "nodeTaintsPolicy": random.pick(&[None, None, Some("Honor"), Some("Ignore")]),
    });
    if hard && random.chance(20) {
        spread["minDomains"] = random.number(2..=4).into();
    }
    if random.chance(25) && !spread["labelSelector"].is_null() {
        spread["matchLabelKeys"] = json!(random.some(&["rev", "absent"]));
    }
    spread
}

fn pod_rules(random: &mut Random, rules: u32, own: &str, spec: &mut Value) {
    if random.chance(2 * rules) {
        let mut spreads: Vec<_> = (0..random.pick(&[1, 1, 2])).map(|_| spread(random, own)).collect();
        spreads.dedup_by_key(|spread| (spread["topologyKey"].clone(), spread["whenUnsatisfiable"].clone()));
        spec["topologySpreadConstraints"] = spreads.into();
    }
    for (kind, chance) in [("podAffinity", rules * 2 / 3), ("podAntiAffinity", rules)] {
        if random.chance(chance) {
            spec["affinity"][kind][REQUIRED] = few(random, |random| affinity_term(random, own));
        }
        if random.chance(rules / 2) {
            let term = |random: &mut Random| json!({"weight": random.number(1..=100), "podAffinityTerm": affinity_term(random, own)});
            spec["affinity"][kind][PREFERRED] = few(random, term);
        }
    }
}
