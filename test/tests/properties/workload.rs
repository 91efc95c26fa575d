//! Random pods with every kind of rule.

use std::sync::Arc;

use joiner_model::*;
use joiner_test::random::Random;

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

pub(crate) fn taint(random: &mut Random) -> Taint {
    Taint::new(
        random.pick(&TAINTS),
        "",
        random.pick(&[Effect::NoSchedule, Effect::NoExecute, Effect::PreferNoSchedule]),
    )
}

fn domain(random: &mut Random) -> Text {
    if random.chance(8) { random.pick(&[keys::ARCH, keys::NODE_POOL, DISK_ZONE]) } else { random.pick(&DOMAINS) }.into()
}

fn toleration(key: &str) -> Toleration {
    Toleration { key: Some(key.into()), value: TolerationMatch::Any, effect: None }
}

fn node_term(random: &mut Random) -> Requirements {
    let expression = |random: &mut Random| match random.number(0..=10) {
        0..=2 => (keys::ZONE, Requirement::one_of(random.some(&ZONES))),
        3 => (keys::ZONE, Requirement::none_of([random.pick(&ZONES)])),
        4 => (keys::CAPACITY_TYPE, Requirement::one_of([random.pick(&[keys::ON_DEMAND, keys::SPOT])])),
        5 => (TEAM, Requirement::one_of(random.some(&TEAMS))),
        6 => (TEAM, random.pick(&[Requirement::exists(), Requirement::absent(), Requirement::none_of(["red"])])),
        7 => (CPUS, Requirement::new(random.pick(&[Operator::Gt, Operator::Lt]), ["4"]).expect("an integer bound")),
        8 => (DISK_ZONE, Requirement::one_of(random.some(&ZONES))),
        9 => {
            let operator = random.pick(&[Operator::In, Operator::NotIn, Operator::Gt, Operator::Lt]);
            (LEVEL, Requirement::new(operator, [random.pick(&["2", "5"])]).expect("an integer bound"))
        }
        _ => (keys::NODE_POOL, Requirement::one_of(random.some(&["pool0", "pool1", "pool2"]))),
    };
    (0..random.pick(&[1, 1, 2])).map(|_| expression(random)).collect()
}

/// Selects the pod's own workload most often, else a tier or another workload.
fn pod_selector(random: &mut Random, own: &Pod) -> PodSelector {
    let (key, value) = match random.number(0..=9) {
        0..=5 => ("app", own.name.to_string()),
        6 | 7 => ("tier", random.pick(&TIERS).into()),
        _ => ("app", format!("app{}", random.number(0..=2))),
    };
    PodSelector::in_namespace(own.namespace.clone(), [(key, Requirement::one_of([value]))].into_iter().collect())
}

fn affinity_term(random: &mut Random, own: &Pod) -> AffinityTerm {
    let mut pods = pod_selector(random, own);
    if random.chance(20) {
        pods.namespaces = None;
    }
    if random.chance(8) {
        let pods = PodSelector::in_namespace(SYSTEM, Requirements::from_labels(&labels([("app", "daemon0")])));
        return AffinityTerm { key: keys::HOSTNAME.into(), pods };
    }
    AffinityTerm { key: domain(random), pods }
}

fn preferred<T>(random: &mut Random, term: impl FnOnce(&mut Random) -> T) -> Preferred<T> {
    Preferred { weight: random.pick(&[1, 50, 100]), term: term(random) }
}

fn spread(random: &mut Random, own: &Pod) -> Spread {
    let hard = random.chance(75);
    Spread {
        key: domain(random),
        pods: if random.chance(3) { PodSelector::nothing() } else { pod_selector(random, own) },
        max_skew: random.pick(&[1, 1, 1, 2]),
        min_domains: if hard && random.chance(20) { random.number(2..=4) } else { 1 },
        hard,
        honor_node_affinity: random.chance(80),
        honor_taints: random.chance(30),
    }
}

fn host_port(random: &mut Random) -> HostPort {
    let ip = random.pick(&[None, None, Some([10, 0, 0, 1].into()), Some([10, 0, 0, 2].into())]);
    HostPort { port: random.pick(&[80, 443]), protocol: random.pick(&["TCP", "TCP", "UDP"]).into(), ip }
}

/// None, one or two of something.
fn few<T, C: FromIterator<T>>(random: &mut Random, percent: u32, mut make: impl FnMut(&mut Random) -> T) -> C {
    let count = if random.chance(percent) { random.pick(&[1, 1, 1, 2]) } else { 0 };
    (0..count).map(|_| make(random)).collect()
}

/// A workload's pod. `rules` is the chance of each kind of rule, in percent.
pub(crate) fn template(random: &mut Random, index: u32, rules: u32) -> Pod {
    let (namespace, name) =
        (Text::from(random.pick(&["shop", "shop", "shop", "bank"])), Text::from(format!("app{index}")));
    let kind = random.pick(&["ReplicaSet", "ReplicaSet", "StatefulSet"]).into();
    let mut pod = Pod {
        labels: Arc::new(labels([("app", &*name), ("tier", random.pick(&TIERS))])),
        owner: Some(Arc::new(Owner { kind, namespace: namespace.clone(), name: name.clone() })),
        namespace,
        name,
        ..Pod::default()
    };
    let requests = [
        (keys::CPU, random.pick(&[0, 100, 250, 500, 900, 1500, 3000])),
        (keys::MEMORY, random.pick(&[0, 256, 1024, 3072, 6144]) << 20),
        (keys::PODS, 1),
        (GPU, random.chance(4).into()),
    ];
    let terms = |random: &mut Random, percent| {
        let terms: Vec<_> = few(random, percent, node_term);
        if terms.is_empty() { Selector::default() } else { Selector::any_of(terms) }
    };
    let mut shape = Shape {
        requests: requests.into_iter().collect(),
        priority: random.pick(&[0, 0, 0, 1000]),
        nodes: terms(random, rules),
        preferred_nodes: few(random, rules, |random| preferred(random, node_term)),
        tolerations: few(random, 50, |random| toleration(random.pick(&TAINTS))),
        spreads: few(random, 2 * rules, |random| spread(random, &pod)),
        affinity: few(random, rules / 2, |random| affinity_term(random, &pod)),
        anti_affinity: few(random, rules, |random| affinity_term(random, &pod)),
        preferred_affinity: few(random, rules / 2, |random| preferred(random, |random| affinity_term(random, &pod))),
        preferred_anti_affinity: few(random, rules / 2, |random| {
            preferred(random, |random| affinity_term(random, &pod))
        }),
        host_ports: few(random, rules / 2, host_port),
        features: few(random, 3, |_| FEATURE.into()),
        ..Shape::default()
    };
    if random.chance(rules) {
        let volume = random.pick(&["own", "own", "shared"]).into();
        pod.volumes.push(Attachment { driver: DRIVER.into(), volume });
        if random.chance(50) {
            let zones = random.some(&ZONES).into_iter();
            shape.volume_nodes = Selector::any_of(zones.map(|z| Requirements::from_labels(&labels([(keys::ZONE, z)]))));
        }
    }
    pod.obstacle = random.chance(2).then(|| Box::new(Obstacle::ResourceClaims));
    pod.shape = Arc::new(shape);
    pod
}

pub(crate) fn replica(template: &Pod, suffix: &str) -> Pod {
    let name = Text::from(format!("{}-{suffix}", template.name));
    let mut pod = Pod { uid: name.clone(), name: name.clone(), ..template.clone() };
    pod.volumes.iter_mut().filter(|attachment| &*attachment.volume == "own").for_each(|own| own.volume = name.clone());
    pod
}

pub(crate) fn daemon(random: &mut Random, index: u32) -> Daemon {
    let name = format!("daemon{index}");
    let shape = Shape {
        requests: [(keys::CPU, random.pick(&[50, 200, 600])), (keys::MEMORY, 128 << 20), (keys::PODS, 1)]
            .into_iter()
            .collect(),
        nodes: if random.chance(40) { node_term(random).into() } else { Selector::default() },
        tolerations: if random.chance(70) { TAINTS.map(toleration).into() } else { [].into() },
        host_ports: few(random, 10, host_port),
        anti_affinity: few(random, 5, |_| AffinityTerm {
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
