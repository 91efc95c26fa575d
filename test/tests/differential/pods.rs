//! Random Pods that use every scheduling field that Kubernetes 1.34 serves.

use joiner_model::keys::{ARCH, CAPACITY_TYPE, HOSTNAME, NODE_POOL};
use serde_json::{Value, json};

use crate::dice::Dice;
use crate::fixtures::{NAMESPACES, ZONE, ZONES, object};
use crate::storage::{Mount, Storage};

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
    pub(crate) fn new(dice: &mut Dice, index: u32, rules: u32) -> Self {
        let name = format!("app{index}");
        let mut spec = sized(dice);
        node_rules(dice, rules, &mut spec);
        pod_rules(dice, rules, &name, &mut spec);
        let mount = dice.chance(rules + 15).then(|| Mount::new(dice));
        Self {
            name,
            namespace: dice.pick(&["shop", "shop", "shop", "bank"]),
            tier: dice.pick(&TIERS),
            mount,
            spec,
            made: 0,
        }
    }

    /// A pod that runs on `node`, or else is pending.
    pub(crate) fn next_pod(&mut self, dice: &mut Dice, storage: &mut Storage, node: Option<&Value>) -> Value {
        let labels = json!({"app": self.name, "tier": self.tier, "rev": dice.pick(&["x", "x", "y", "z"])});
        let rest = json!({"metadata": {"labels": labels}, "spec": self.spec});
        let mut pod = object("v1", "Pod", Some(self.namespace), &format!("{}-{}", self.name, self.made + 1), rest);
        self.mount.into_iter().for_each(|mount| storage.mount(dice, mount, self.made, &mut pod, node));
        node.into_iter().for_each(|node| pod["spec"]["nodeName"] = node["metadata"]["name"].clone());
        self.made += 1;
        pod
    }
}

fn container(dice: &mut Dice, name: &str, cpus: &[&str]) -> Value {
    let amounts = json!({"cpu": dice.pick(cpus), "memory": dice.pick(&["0", "256Mi", "1Gi", "2500M"])});
    json!({"name": name, "image": "app", "resources": {dice.pick(&["requests", "requests", "limits"]): amounts}})
}

pub(crate) fn host_port(dice: &mut Dice) -> Value {
    let ip = dice.pick(&["", "", "0.0.0.0", "10.0.0.1", "10.0.0.2"]);
    json!([{"containerPort": 80, "hostPort": dice.pick(&[80, 443]), "protocol": dice.pick(&["TCP", "TCP", "UDP"]), "hostIP": ip}])
}

fn sized(dice: &mut Dice) -> Value {
    let mut spec = json!({"containers": [container(dice, "main", &["0", "100m", "0.5", "950m", "1900m", "3"])]});
    if dice.chance(10) {
        spec["containers"][0]["ports"] = host_port(dice);
    }
    if dice.chance(5) {
        spec["containers"][0]["resources"]["limits"][GPU] = "1".into();
    }
    if dice.chance(25) {
        let init = |index| {
            let mut init = container(dice, &format!("init{index}"), &["100m", "450m", "1"]);
            if dice.chance(50) {
                init["restartPolicy"] = "Always".into();
            }
            if dice.chance(15) {
                init["ports"] = json!([{"containerPort": 80, "hostPort": 8000 + index}]);
            }
            init
        };
        spec["initContainers"] = (0..2).map(init).collect();
    } else if dice.chance(8) {
        spec["resources"] = json!({"requests": {"cpu": "3500m"}});
        spec["containers"][0]["resources"] = json!({"requests": {"cpu": "100m", "memory": "1Gi"}});
    }
    if dice.chance(10) {
        spec["runtimeClassName"] = "sandbox".into();
    }
    if dice.chance(15) {
        spec["priorityClassName"] = "high".into();
    }
    spec
}

/// One of something, or sometimes two.
fn few(dice: &mut Dice, mut make: impl FnMut(&mut Dice) -> Value) -> Value {
    (0..dice.pick(&[1, 1, 2])).map(|_| make(dice)).collect()
}

fn node_term(dice: &mut Dice) -> Value {
    let expression = |dice: &mut Dice| {
        let (key, operator, values) = match dice.number(0..=10) {
            0..=2 => (ZONE, "In", dice.some(&ZONES)),
            3 => (ZONE, "NotIn", vec![dice.pick(&ZONES)]),
            4 => (CAPACITY_TYPE, dice.pick(&["In", "NotIn"]), vec!["spot"]),
            5 | 6 => (TEAM, dice.pick(&["In", "NotIn"]), dice.some(&TEAMS)),
            7 => (TEAM, dice.pick(&["Exists", "DoesNotExist"]), Vec::new()),
            8 => (CPUS, dice.pick(&["Gt", "Lt"]), vec!["4"]),
            9 => (HOSTNAME, dice.pick(&["In", "NotIn", "NotIn"]), dice.some(&["old0", "old1"])),
            _ => (NODE_POOL, "In", dice.some(&["pool0", "pool1"])),
        };
        json!({"key": key, "operator": operator, "values": values})
    };
    if dice.chance(3) { json!({}) } else { json!({"matchExpressions": few(dice, expression)}) }
}

pub(crate) fn taint(dice: &mut Dice) -> Value {
    let effect = dice.pick(&["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"]);
    json!({"key": "dedicated", "value": dice.pick(&TEAMS), "effect": effect})
}

fn node_rules(dice: &mut Dice, rules: u32, spec: &mut Value) {
    if dice.chance(rules / 2) {
        spec["nodeSelector"] = dice.pick(&[json!({ZONE: "a"}), json!({ARCH: "arm64"}), json!({TEAM: "red"})]);
    }
    if dice.chance(rules) {
        spec["affinity"]["nodeAffinity"][REQUIRED] = json!({"nodeSelectorTerms": few(dice, node_term)});
    }
    if dice.chance(rules) {
        let preference = |dice: &mut Dice| json!({"weight": dice.number(1..=100), "preference": node_term(dice)});
        spec["affinity"]["nodeAffinity"][PREFERRED] = few(dice, preference);
    }
    if dice.chance(50) {
        let tolerations = [
            json!({"key": "dedicated", "operator": "Exists"}),
            json!({"key": "dedicated", "value": "red"}),
            json!({"key": "dedicated", "operator": "Exists", "effect": "NoSchedule"}),
            json!({"operator": "Exists"}),
        ];
        spec["tolerations"] = few(dice, |dice| dice.pick(&tolerations));
    }
}

fn selector(dice: &mut Dice, own: &str) -> Value {
    match dice.number(0..=19) {
        0..=11 => json!({"matchLabels": {"app": own}}),
        12..=14 => json!({"matchLabels": {"tier": dice.pick(&TIERS)}}),
        15..=17 => {
            let (operator, values) = (dice.pick(&["In", "In", "NotIn"]), dice.some(&["app0", "app1", "app2"]));
            let workloads = json!({"key": "tier", "operator": "Exists"});
            json!({"matchExpressions": [{"key": "app", "operator": operator, "values": values}, workloads]})
        }
        18 => json!({}),
        _ => Value::Null,
    }
}

fn affinity_term(dice: &mut Dice, own: &str) -> Value {
    let mut term = json!({"topologyKey": dice.pick(&DOMAINS), "labelSelector": selector(dice, own)});
    if dice.chance(20) && !term["labelSelector"].is_null() {
        term[dice.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!(["rev"]);
    }
    if dice.chance(15) {
        term["namespaces"] = json!(dice.some(&NAMESPACES));
    }
    if dice.chance(15) {
        term["namespaceSelector"] = dice.pick(&[json!({}), json!({"matchLabels": {"line": "bank"}})]);
    }
    term
}

fn spread(dice: &mut Dice, own: &str) -> Value {
    let hard = dice.chance(80);
    let mut spread = json!({
        "topologyKey": dice.pick(&DOMAINS), "maxSkew": dice.pick(&[1, 1, 1, 2]), "labelSelector": selector(dice, own),
        "whenUnsatisfiable": if hard { "DoNotSchedule" } else { "ScheduleAnyway" },
        "nodeAffinityPolicy": dice.pick(&[None, None, Some("Honor"), Some("Ignore")]),
        "nodeTaintsPolicy": dice.pick(&[None, None, Some("Honor"), Some("Ignore")]),
    });
    if hard && dice.chance(20) {
        spread["minDomains"] = dice.number(2..=4).into();
    }
    if dice.chance(25) && !spread["labelSelector"].is_null() {
        spread["matchLabelKeys"] = json!(dice.some(&["rev", "absent"]));
    }
    spread
}

fn pod_rules(dice: &mut Dice, rules: u32, own: &str, spec: &mut Value) {
    if dice.chance(2 * rules) {
        let mut spreads: Vec<_> = (0..dice.pick(&[1, 1, 2])).map(|_| spread(dice, own)).collect();
        spreads.dedup_by_key(|spread| (spread["topologyKey"].clone(), spread["whenUnsatisfiable"].clone()));
        spec["topologySpreadConstraints"] = spreads.into();
    }
    for (kind, chance) in [("podAffinity", rules * 2 / 3), ("podAntiAffinity", rules)] {
        if dice.chance(chance) {
            spec["affinity"][kind][REQUIRED] = few(dice, |dice| affinity_term(dice, own));
        }
        if dice.chance(rules / 2) {
            let term =
                |dice: &mut Dice| json!({"weight": dice.number(1..=100), "podAffinityTerm": affinity_term(dice, own)});
            spec["affinity"][kind][PREFERRED] = few(dice, term);
        }
    }
}
