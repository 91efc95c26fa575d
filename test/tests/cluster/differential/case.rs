//! A random cluster, as Kubernetes objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use joiner_check::Instance;
use joiner_model::{Amount, Catalog, InstanceType, Offering, Price, Snapshot, Timestamp, keys, labels};
use joiner_state::{Class, Context, Index, Object, Settings, Source};
use joiner_test::random::Random;
use serde_json::{Value, json};

use crate::differential::fixtures::{self, DRIVER, ZONE, ZONES, object};
use crate::differential::pdbs;
use crate::differential::pods::{self, CPUS, GPU, REQUIRED, TEAM, TEAMS, TIERS, Workload};
use crate::differential::storage::Storage;

pub(crate) const SYSTEM: &str = "kube-system";

pub(crate) struct Case {
    catalog: Arc<Catalog>,
    pools: Vec<Value>,
    claims: Vec<Value>,
    pub(crate) storage: Storage,
    pub(crate) has_default_constraints: bool,
    pub(crate) daemons: Vec<Value>,
    /// Nodes, their CSINodes, their pods and the PDBs of those. A pod may have a status or a deletion timestamp.
    pub(crate) running: Vec<Value>,
    pub(crate) pending: Vec<Value>,
}

impl Case {
    /// With `has_moves` most nodes are a pool's, and few pods are pending.
    pub(crate) fn new(seed: u64, has_moves: bool) -> Self {
        let random = &mut Random::new(seed);
        let rules = random.pick(if has_moves { &[5, 10, 20] } else { &[10, 20, 35] });
        let mut workloads: Vec<_> =
            (0..random.number(1..=4)).map(|index| Workload::new(random, index, rules)).collect();
        let mut case = Self {
            catalog: Arc::new(catalog(random)),
            pools: (0..random.number(1..=2)).map(|index| pool(random, index)).collect(),
            claims: Vec::new(),
            storage: Storage::new(random, seed),
            has_default_constraints: random.chance(10),
            daemons: (0..random.number(0..=2)).map(|index| daemon(random, index)).collect(),
            running: Vec::new(),
            pending: Vec::new(),
        };
        for index in 0..random.number(if has_moves { 2..=4 } else { 0..=4 }) {
            let is_managed = has_moves && random.chance(85);
            case.add_node(random, &format!("old{index}"), is_managed, &mut workloads);
        }
        for workload in &mut workloads {
            let count = if has_moves { u32::from(random.chance(10)) } else { random.number(1..=4) };
            case.pending.extend((0..count).map(|_| workload.next_pod(random, &mut case.storage, None)));
        }
        if has_moves && random.chance(50) {
            let budgets = pdbs::guard(random, &mut case.running);
            case.running.extend(budgets);
        }
        case
    }

    fn add_node(&mut self, random: &mut Random, name: &str, is_managed: bool, workloads: &mut [Workload]) {
        let instance_type = random.pick(&self.catalog.types);
        let mut machine = Instance::default();
        machine.labels = (*instance_type.labels).clone();
        machine.labels.extend((*random.pick(&instance_type.offerings).labels).clone());
        (machine.allocatable, machine.volume_limits) = (instance_type.allocatable, instance_type.volume_limits);
        if random.chance(40) {
            machine.labels.extend(labels([(TEAM, random.pick(&TEAMS))]));
        }
        match random.number(0..=19) {
            _ if is_managed => {
                let pool = format!("pool{}", random.number(1..=self.pools.len() as u32) - 1);
                machine.labels.extend(labels([
                    (keys::NODE_POOL, &*pool),
                    (keys::REGISTERED, "true"),
                    (keys::INITIALIZED, "true"),
                ]));
                self.claims.push(claim(name, &machine, random.chance(35)));
            }
            0 => drop(machine.labels.remove(ZONE)),
            1 => machine.labels.extend(labels([(ZONE, "d")])),
            _ => {}
        }
        let [mut node, csi_node] = node_objects(name, &machine);
        if random.chance(20) {
            node["spec"] = json!({"taints": [pods::taint(random)]});
        } else if random.chance(6) {
            let taint = json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"});
            node["spec"] = json!({"unschedulable": true, "taints": [taint]});
        }
        node["spec"]["providerID"] = format!("example://{name}").into();
        let runs = |daemon: &&Value| {
            let mut selector = daemon["spec"]["template"]["spec"]["nodeSelector"].as_object().into_iter().flatten();
            selector.all(|(key, value)| node["metadata"]["labels"][key] == *value)
        };
        self.running.extend(self.daemons.iter().filter(runs).map(|daemon| daemon_pod(daemon, name)));

        for _ in 0..random.number(u32::from(is_managed)..=3) {
            let workload = &mut workloads[random.number(1..=workloads.len() as u32) as usize - 1];
            let mut pod = workload.next_pod(random, &mut self.storage, Some(&node));
            match random.number(0..=19) {
                0 | 1 => pod["metadata"]["deletionTimestamp"] = "2026-01-05T12:00:00Z".into(),
                2 => pod["status"] = json!({"phase": "Succeeded"}),
                3 => pod["status"] = resized(random),
                _ => {}
            }
            self.running.push(pod);
        }
        self.running.extend([csi_node, node]);
    }

    /// Of the objects as they were made, with no server.
    pub(crate) fn offline_snapshot(&self) -> Result<Snapshot> {
        let own = [&self.storage.objects, &self.daemons, &self.running, &self.pending].into_iter().flatten();
        self.snapshot(fixtures::all().into_iter().chain(own.cloned()))
    }

    /// Reads objects as `joiner plan` reads a cluster. A pod with no node is taken to have been found unschedulable.
    pub(crate) fn snapshot(&self, objects: impl IntoIterator<Item = Value>) -> Result<Snapshot> {
        let class_kinds = vec![("example.com".into(), "Class".into())];
        let mut settings = Settings { source: Source::List, class_kinds, ..Settings::default() };
        if self.has_default_constraints {
            let config = json!({"podTopologySpread": {"defaultConstraints": fixtures::default_constraints()}});
            settings.scheduler = config.to_string().parse()?;
        }
        let mut index = Index::new(settings);
        for mut value in objects.into_iter().chain(self.pools.clone()).chain(self.claims.clone()) {
            if value["kind"] == "Pod" && value["spec"]["nodeName"].is_null() {
                value["spec"]["schedulingGates"] = json!([]);
                value["status"]["conditions"] =
                    json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]);
            }
            if let Some(object) = Object::from_json(value)? {
                index.apply(object);
            }
        }
        let class = Class { catalog: self.catalog.clone(), unusable: None };
        let context = Context { classes: [(serde_json::from_value(class_ref())?, class)].into(), ..Context::default() };
        Ok(index.snapshot(Timestamp::UNIX_EPOCH, &context))
    }
}

/// The status of a pod whose container holds other resources than its spec asks for.
fn resized(random: &mut Random) -> Value {
    let held = json!({"cpu": random.pick(&["50m", "1500m"])});
    let container = json!({
        "name": "main", "image": "app", "imageID": "", "ready": true, "restartCount": 0,
        "resources": {"requests": held}, "allocatedResources": held,
    });
    let pending =
        json!({"type": "PodResizePending", "status": "True", "reason": random.pick(&["Deferred", "Infeasible"])});
    json!({"phase": "Running", "containerStatuses": [container], "conditions": [{"type": "Ready", "status": "True"}, pending]})
}

fn catalog(random: &mut Random) -> Catalog {
    let markets = if random.chance(30) { vec![keys::ON_DEMAND, keys::SPOT] } else { vec![keys::ON_DEMAND] };
    let shortage = random.pick(&[0, 0, 30]);
    let instance_type = |(cpus, arch): (i64, &str)| {
        let name = format!("{arch}-{cpus}");
        let places = ZONES.iter().flat_map(|zone| markets.iter().map(move |market| (*zone, *market)));
        let offering = |(zone, market)| Offering {
            labels: Arc::new(labels([(ZONE, zone), (keys::CAPACITY_TYPE, market)])),
            price: Price::from_dollars(cpus as f64 * f64::from(random.number(30..=50)) / 1000.0),
            available: !random.chance(shortage),
            ..Offering::default()
        };
        let offerings = places.map(offering).collect();
        let resources = |kept: i64| {
            let amounts = [(keys::CPU, cpus * 1000 - kept), (keys::MEMORY, cpus << 31), (keys::PODS, 3 + cpus)];
            amounts.into_iter().chain([(GPU, cpus / 8)]).collect()
        };
        InstanceType {
            labels: Arc::new(labels([(keys::INSTANCE_TYPE, &*name), (keys::ARCH, arch), (CPUS, &cpus.to_string())])),
            name: name.into(),
            capacity: resources(0),
            allocatable: resources(100),
            volume_limits: [(DRIVER.into(), random.number(1..=3))].into(),
            offerings,
            ..InstanceType::default()
        }
    };
    Catalog { types: [(2, "amd64"), (4, "arm64"), (8, "amd64")].map(instance_type).into(), ..Catalog::default() }
}

fn class_ref() -> Value {
    json!({"group": "example.com", "kind": "Class", "name": "default"})
}

fn claim(name: &str, machine: &Instance, has_drifted: bool) -> Value {
    let types = ["Launched", "Registered", "Initialized"].into_iter().chain(has_drifted.then_some("Drifted"));
    let condition = |type_| json!({"type": type_, "status": "True", "reason": "Cloud", "message": "", "lastTransitionTime": "1970-01-01T00:00:00Z"});
    let status = json!({"providerID": format!("example://{name}"), "conditions": Vec::from_iter(types.map(condition))});
    let spec = json!({"nodeClassRef": class_ref(), "requirements": []});
    object(
        "karpenter.sh/v1",
        "NodeClaim",
        None,
        name,
        json!({"metadata": {"labels": machine.labels}, "spec": spec, "status": status}),
    )
}

fn pool(random: &mut Random, index: u32) -> Value {
    let one_of = |key, values: Vec<&str>| json!({"key": key, "operator": "In", "values": values});
    let mut requirements = vec![one_of(CPUS, random.some(&["2", "4", "8"]))];
    requirements.extend(random.chance(35).then(|| one_of(ZONE, random.some(&ZONES))));
    let mut spec = json!({"weight": random.pick(&[1, 1, 10]), "template": {"spec": {"nodeClassRef": class_ref()}}});
    spec["disruption"] = json!({"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]});
    match random.number(0..=2) {
        0 => spec["template"]["metadata"] = json!({"labels": {TEAM: random.pick(&TEAMS)}}),
        1 => requirements.push(one_of(TEAM, random.some(&TEAMS))),
        _ => {}
    }
    spec["template"]["spec"]["requirements"] = requirements.into();
    if random.chance(25) {
        spec["template"]["spec"]["taints"] = json!([pods::taint(random)]);
    }
    if random.chance(15) {
        spec["limits"] = random.pick(&[json!({"nodes": "2"}), json!({"cpu": "12"})]);
    }
    let ready = json!({"type": "Ready", "status": "True", "reason": "Ready", "message": "", "lastTransitionTime": "2026-01-05T12:00:00Z"});
    object(
        "karpenter.sh/v1",
        "NodePool",
        None,
        &format!("pool{index}"),
        json!({"spec": spec, "status": {"conditions": [ready]}}),
    )
}

fn daemon(random: &mut Random, index: u32) -> Value {
    let name = format!("daemon{index}");
    let requests = json!({"cpu": random.pick(&["50m", "500m"]), "memory": "128Mi"});
    let mut spec = json!({
        "containers": [{"name": "main", "image": "daemon", "resources": {"requests": requests}}],
        "tolerations": [{"operator": "Exists"}],
        "nodeSelector": random.pick(&[json!({}), json!({}), json!({keys::ARCH: "amd64"}), json!({ZONE: "b"}), json!({TEAM: "red"})]),
    });
    if random.chance(15) {
        spec["containers"][0]["ports"] = pods::host_port(random);
    }
    // Beside the workloads and with their labels, its pods count for all of their rules.
    let is_peer = random.chance(35);
    let mut labels = json!({"daemon": name});
    if is_peer {
        (labels["tier"], labels["app"]) = (random.pick(&TIERS).into(), random.pick(&["agent", "agent", "app0"]).into());
        if random.chance(20) {
            let term = json!({"topologyKey": random.pick(&[ZONE, keys::HOSTNAME]), "labelSelector": {"matchLabels": {"app": "app1"}}});
            spec["affinity"]["podAntiAffinity"][REQUIRED] = json!([term]);
        }
    }
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    let spec = json!({"spec": {"selector": {"matchLabels": {"daemon": name}}, "template": template}});
    object("apps/v1", "DaemonSet", Some(if is_peer { "shop" } else { SYSTEM }), &name, spec)
}

/// What the DaemonSet's controller would put on the node.
pub(crate) fn daemon_pod(daemon: &Value, node: &str) -> Value {
    let name = daemon["metadata"]["name"].as_str().unwrap_or_default();
    let namespace = daemon["metadata"]["namespace"].as_str();
    let mut pod = object("v1", "Pod", namespace, &format!("{name}-{node}"), daemon["spec"]["template"].clone());
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "uid": name, "controller": true});
    (pod["metadata"]["ownerReferences"], pod["spec"]["nodeName"]) = (json!([owner]), node.into());
    pod
}

/// The Node and the CSINode of a machine.
pub(crate) fn node_objects(name: &str, machine: &Instance) -> [Value; 2] {
    let mut labels = machine.labels.clone();
    labels.insert(keys::HOSTNAME.into(), name.into());
    labels.remove(keys::STARTING);
    let room: BTreeMap<_, _> =
        machine.allocatable.iter().map(|(name, n)| (name, Amount(name, n).to_string())).collect();
    let status = json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
    let node = json!({"metadata": {"labels": labels}, "spec": {"taints": machine.taints}, "status": status});
    let driver = |(driver, count)| json!({"name": driver, "nodeID": name, "allocatable": {"count": count}});
    let drivers = json!({"spec": {"drivers": Vec::from_iter(machine.volume_limits.iter().map(driver))}});
    [object("v1", "Node", None, name, node), object("storage.k8s.io/v1", "CSINode", None, name, drivers)]
}
