//! Random pods with every kind of rule.

use std::sync::Arc;

use joiner_model::*;

use crate::dice::Dice;

pub(crate) const ZONES: [&str; 3] = ["a", "b", "c"];
pub(crate) const TEAM: &str = "team";
pub(crate) const TEAMS: [&str; 3] = ["red", "green", "blue"];
pub(crate) const CPUS: &str = "example.com/cpus";
pub(crate) const GPU: &str = "example.com/gpu";
pub(crate) const DRIVER: &str = "disk.example.com";
pub(crate) const FEATURE: &str = "Feature";
/// Another name for the zone.
pub(crate) const DISK_ZONE: &str = "disk.example.com/zone";
/// A custom label that pools leave open.
pub(crate) const LEVEL: &str = "level";
const SYSTEM: &str = "system";
const TAINTS: [&str; 2] = ["dedicated", "special"];
const TIERS: [&str; 2] = ["front", "back"];
const DOMAINS: [&str; 8] =
    [keys::ZONE, keys::ZONE, keys::ZONE, keys::HOSTNAME, keys::HOSTNAME, keys::HOSTNAME, keys::CAPACITY_TYPE, TEAM];

pub(crate) fn taint(dice: &mut Dice) -> Taint {
    Taint::new(dice.pick(&TAINTS), "", dice.pick(&[Effect::NoSchedule, Effect::NoExecute, Effect::PreferNoSchedule]))
}

fn domain(dice: &mut Dice) -> Text {
    if dice.chance(8) { dice.pick(&[keys::ARCH, keys::NODE_POOL, DISK_ZONE]) } else { dice.pick(&DOMAINS) }.into()
}

fn toleration(key: &str) -> Toleration {
    Toleration { key: Some(key.into()), value: TolerationMatch::Any, effect: None }
}

fn node_term(dice: &mut Dice) -> Requirements {
    let expression = |dice: &mut Dice| match dice.number(0..=10) {
        0..=2 => (keys::ZONE, Requirement::one_of(dice.some(&ZONES))),
        3 => (keys::ZONE, Requirement::none_of([dice.pick(&ZONES)])),
        4 => (keys::CAPACITY_TYPE, Requirement::one_of([dice.pick(&[keys::ON_DEMAND, keys::SPOT])])),
        5 => (TEAM, Requirement::one_of(dice.some(&TEAMS))),
        6 => (TEAM, dice.pick(&[Requirement::exists(), Requirement::absent(), Requirement::none_of(["red"])])),
        7 => (CPUS, Requirement::new(dice.pick(&[Operator::Gt, Operator::Lt]), ["4"]).expect("an integer bound")),
        8 => (DISK_ZONE, Requirement::one_of(dice.some(&ZONES))),
        9 => {
            let operator = dice.pick(&[Operator::In, Operator::NotIn, Operator::Gt, Operator::Lt]);
            (LEVEL, Requirement::new(operator, [dice.pick(&["2", "5"])]).expect("an integer bound"))
        }
        _ => (keys::NODE_POOL, Requirement::one_of(dice.some(&["pool0", "pool1", "pool2"]))),
    };
    (0..dice.pick(&[1, 1, 2])).map(|_| expression(dice)).collect()
}

/// Selects the pod's own workload most often, else a tier or another workload.
fn pod_selector(dice: &mut Dice, own: &Pod) -> PodSelector {
    let (key, value) = match dice.number(0..=9) {
        0..=5 => ("app", own.name.to_string()),
        6 | 7 => ("tier", dice.pick(&TIERS).into()),
        _ => ("app", format!("app{}", dice.number(0..=2))),
    };
    PodSelector::in_namespace(own.namespace.clone(), [(key, Requirement::one_of([value]))].into_iter().collect())
}

fn affinity_term(dice: &mut Dice, own: &Pod) -> AffinityTerm {
    let mut pods = pod_selector(dice, own);
    if dice.chance(20) {
        pods.namespaces = None;
    }
    if dice.chance(8) {
        let pods = PodSelector::in_namespace(SYSTEM, Requirements::from_labels(&labels([("app", "daemon0")])));
        return AffinityTerm { key: keys::HOSTNAME.into(), pods };
    }
    AffinityTerm { key: domain(dice), pods }
}

fn preferred<T>(dice: &mut Dice, term: impl FnOnce(&mut Dice) -> T) -> Preferred<T> {
    Preferred { weight: dice.pick(&[1, 50, 100]), term: term(dice) }
}

fn spread(dice: &mut Dice, own: &Pod) -> Spread {
    let hard = dice.chance(75);
    Spread {
        key: domain(dice),
        pods: if dice.chance(3) { PodSelector::nothing() } else { pod_selector(dice, own) },
        max_skew: dice.pick(&[1, 1, 1, 2]),
        min_domains: if hard && dice.chance(20) { dice.number(2..=4) } else { 1 },
        hard,
        honor_node_affinity: dice.chance(80),
        honor_taints: dice.chance(30),
    }
}

fn host_port(dice: &mut Dice) -> HostPort {
    let ip = dice.pick(&[None, None, Some([10, 0, 0, 1].into()), Some([10, 0, 0, 2].into())]);
    HostPort { port: dice.pick(&[80, 443]), protocol: dice.pick(&["TCP", "TCP", "UDP"]).into(), ip }
}

/// None, one or two of something.
fn few<T, C: FromIterator<T>>(dice: &mut Dice, percent: u32, mut make: impl FnMut(&mut Dice) -> T) -> C {
    let count = if dice.chance(percent) { dice.pick(&[1, 1, 1, 2]) } else { 0 };
    (0..count).map(|_| make(dice)).collect()
}

/// A workload's pod. `rules` is the chance of each kind of rule, in percent.
pub(crate) fn template(dice: &mut Dice, index: u32, rules: u32) -> Pod {
    let (namespace, name) =
        (Text::from(dice.pick(&["shop", "shop", "shop", "bank"])), Text::from(format!("app{index}")));
    let kind = dice.pick(&["ReplicaSet", "ReplicaSet", "StatefulSet"]).into();
    let mut pod = Pod {
        labels: Arc::new(labels([("app", &*name), ("tier", dice.pick(&TIERS))])),
        owner: Some(Arc::new(Owner { kind, namespace: namespace.clone(), name: name.clone() })),
        namespace,
        name,
        ..Pod::default()
    };
    let requests = [
        (keys::CPU, dice.pick(&[0, 100, 250, 500, 900, 1500, 3000])),
        (keys::MEMORY, dice.pick(&[0, 256, 1024, 3072, 6144]) << 20),
        (keys::PODS, 1),
        (GPU, dice.chance(4).into()),
    ];
    let terms = |dice: &mut Dice, percent| {
        let terms: Vec<_> = few(dice, percent, node_term);
        if terms.is_empty() { Selector::default() } else { Selector::any_of(terms) }
    };
    let mut shape = Shape {
        requests: requests.into_iter().collect(),
        priority: dice.pick(&[0, 0, 0, 1000]),
        nodes: terms(dice, rules),
        preferred_nodes: few(dice, rules, |dice| preferred(dice, node_term)),
        tolerations: few(dice, 50, |dice| toleration(dice.pick(&TAINTS))),
        spreads: few(dice, 2 * rules, |dice| spread(dice, &pod)),
        affinity: few(dice, rules / 2, |dice| affinity_term(dice, &pod)),
        anti_affinity: few(dice, rules, |dice| affinity_term(dice, &pod)),
        preferred_affinity: few(dice, rules / 2, |dice| preferred(dice, |dice| affinity_term(dice, &pod))),
        preferred_anti_affinity: few(dice, rules / 2, |dice| preferred(dice, |dice| affinity_term(dice, &pod))),
        host_ports: few(dice, rules / 2, host_port),
        features: few(dice, 3, |_| FEATURE.into()),
        ..Shape::default()
    };
    if dice.chance(rules) {
        let volume = dice.pick(&["own", "own", "shared"]).into();
        pod.volumes.push(Attachment { driver: DRIVER.into(), volume });
        if dice.chance(50) {
            let zones = dice.some(&ZONES).into_iter();
            shape.volume_nodes = Selector::any_of(zones.map(|z| Requirements::from_labels(&labels([(keys::ZONE, z)]))));
        }
    }
    pod.obstacle = dice.chance(2).then(|| Box::new(Obstacle::ResourceClaims));
    pod.shape = Arc::new(shape);
    pod
}

pub(crate) fn replica(template: &Pod, suffix: &str) -> Pod {
    let name = Text::from(format!("{}-{suffix}", template.name));
    let mut pod = Pod { uid: name.clone(), name: name.clone(), ..template.clone() };
    pod.volumes.iter_mut().filter(|attachment| &*attachment.volume == "own").for_each(|own| own.volume = name.clone());
    pod
}

pub(crate) fn daemon(dice: &mut Dice, index: u32) -> Daemon {
    let name = format!("daemon{index}");
    let shape = Shape {
        requests: [(keys::CPU, dice.pick(&[50, 200, 600])), (keys::MEMORY, 128 << 20), (keys::PODS, 1)]
            .into_iter()
            .collect(),
        nodes: if dice.chance(40) { node_term(dice).into() } else { Selector::default() },
        tolerations: if dice.chance(70) { TAINTS.map(toleration).into() } else { [].into() },
        host_ports: few(dice, 10, host_port),
        anti_affinity: few(dice, 5, |_| AffinityTerm {
            key: keys::HOSTNAME.into(),
            pods: PodSelector::in_namespace("shop", Requirements::from_labels(&labels([("app", "app0")]))),
        }),
        ..Shape::default()
    };
    Daemon {
        namespace: SYSTEM.into(),
        labels: Arc::new(labels([("app", &*name)])),
        name: name.into(),
        shape: Arc::new(shape),
    }
}
