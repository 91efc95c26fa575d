//! Turns a scenario file into the manifests and the catalogue that `joiner plan` would be given.

mod devices;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use joiner_model::{Cooldown, Snapshot, keys};
use serde::Deserialize;
use serde_json::{Value, json};

const NOW: &str = "2026-01-05T12:00:00Z";
const YESTERDAY: &str = "2026-01-04T12:00:00Z";
const DRIVER: &str = "disk.example.com";
const DEFAULTS: &str = include_str!("defaults.yaml");

/// A file's first document.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Head {
    flags: Vec<String>,
    types: Vec<Value>,
    nodes: Vec<Value>,
    expect: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Type {
    name: String,
    cpu: u32,
    memory: String,
    price: f64,
    arch: String,
    zones: Vec<String>,
    resources: BTreeMap<String, String>,
    devices: Vec<Value>,
    spot: Option<f64>,
    reserved: Option<u32>,
    volumes: Option<u32>,
    sold_out: bool,
    variants: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ScenarioNode {
    name: String,
    #[serde(rename = "type")]
    instance_type: String,
    zone: String,
    capacity_type: String,
    pool: Option<String>,
    pods: Vec<String>,
    volumes: Option<u32>,
    initialized: bool,
    published: bool,
    leaving: bool,
    drifted: bool,
    #[serde(rename = "pause")]
    cooldown: Option<Cooldown>,
    node: Value,
    claim: Value,
}

pub struct ScenarioFile {
    /// One List, in JSON.
    pub manifests: String,
    pub flags: Vec<String>,
    pub expect: Value,
    types: Vec<Type>,
    nodes: Vec<ScenarioNode>,
    /// `flags` name it.
    _catalog: tempfile::NamedTempFile,
}

pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios")
}

/// Adds what `value` leaves out. A default list of one map stands for the defaults of each item.
fn fill(value: &mut Value, defaults: &Value) {
    match (value, defaults) {
        (Value::Object(fields), Value::Object(defaults)) => {
            for (name, default) in defaults {
                fields.entry(name).and_modify(|field| fill(field, default)).or_insert_with(|| default.clone());
            }
        }
        (Value::Array(items), Value::Array(defaults)) if defaults.len() == 1 => {
            items.iter_mut().for_each(|item| fill(item, &defaults[0]));
        }
        _ => {}
    }
}

fn filled(mut value: Value, defaults: &Value) -> Value {
    fill(&mut value, defaults);
    value
}

fn each<T: serde::de::DeserializeOwned>(items: Vec<Value>, defaults: &Value) -> Result<Vec<T>> {
    Ok(items.into_iter().map(|item| serde_json::from_value(filled(item, defaults))).collect::<Result<_, _>>()?)
}

impl ScenarioFile {
    pub fn read(path: &Path) -> Result<Self> {
        let defaults: Value = serde_saphyr::from_str(DEFAULTS)?;
        let mut documents: Vec<Value> = serde_saphyr::from_multiple(&std::fs::read_to_string(path)?)?;
        let head: Head = serde_json::from_value(filled(documents.remove(0), &defaults["head"]))?;
        let mut types: Vec<Type> = each(head.types, &defaults["type"])?;
        types.iter_mut().flat_map(|it| &mut it.devices).for_each(|it| fill(it, &defaults["device"]));
        let nodes: Vec<ScenarioNode> = each(head.nodes, &defaults["node"])?;
        if documents.iter().all(|object| object["kind"] != "NodePool") {
            documents.push(json!({"kind": "NodePool", "metadata": {"name": "default"}}));
        }
        documents.iter_mut().for_each(|object| complete(object, &defaults));
        if let Some(listed) = devices::annotation(types.iter().flat_map(|t| t.devices.iter().map(|it| (&t.name, it)))) {
            let pools = documents.iter_mut().filter(|object| object["kind"] == "NodePool");
            pools.for_each(|pool| fill(pool, &json!({"metadata": {"annotations": {keys::DEVICES: listed}}})));
        }
        let mut objects = documents.clone();
        for given in &nodes {
            objects.extend(given.objects(&types, &documents, &defaults)?);
        }

        let catalog = tempfile::NamedTempFile::new()?;
        std::fs::write(&catalog, Value::from_iter(types.iter().flat_map(Type::entries)).to_string())?;
        let own = [format!("--now={NOW}"), format!("--instance-types-file-path={}", catalog.path().display())];
        let manifests = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
        let flags = own.into_iter().chain(head.flags).collect();
        Ok(Self { manifests, flags, expect: head.expect, types, nodes, _catalog: catalog })
    }

    /// Adds what manifests cannot express: shortages, attach limits and cooldowns. It also makes allocatable equal
    /// capacity, so that sums are easy to follow.
    pub fn amend(&self, snapshot: &mut Snapshot) {
        for pool in snapshot.pools.iter_mut().map(Arc::make_mut) {
            for instance_type in &mut Arc::make_mut(&mut pool.catalog).types {
                let is_it = |t: &&Type| t.name == instance_type.name.trim_end_matches(char::is_numeric);
                let Some(given) = self.types.iter().find(is_it) else { continue };
                instance_type.allocatable = instance_type.capacity.clone();
                instance_type.volume_limits.extend(given.volumes.map(|count| (DRIVER.into(), count)));
                instance_type.offerings.iter_mut().for_each(|offering| offering.available &= !given.sold_out);
            }
        }
        for node in snapshot.nodes.iter_mut().map(Arc::make_mut) {
            if let Some((claim, given)) = node.claim.as_mut().zip(self.nodes.iter().find(|m| *m.name == *node.name)) {
                claim.cooldown = given.cooldown;
            }
        }
    }
}

fn complete(object: &mut Value, defaults: &Value) {
    let (kind, name) = (object["kind"].as_str().unwrap_or_default().to_owned(), object["metadata"]["name"].clone());
    let mut pod = filled(json!({"metadata": {"labels": {"app": name}}}), &defaults["pod"]);
    let usual = match kind.as_str() {
        "Pod" => pod,
        "PodTemplate" => json!({"template": pod}),
        "Deployment" | "StatefulSet" | "DaemonSet" => {
            pod["metadata"]["labels"]["workload"] = name.clone();
            json!({"spec": {"selector": {"matchLabels": {"workload": name}}, "template": pod}})
        }
        _ => json!({}),
    };
    fill(object, &usual);
    fill(object, &defaults["kinds"][&kind]);
    fill(object, &json!({"apiVersion": "v1"}));
}

impl Type {
    fn resources(&self) -> Value {
        filled(json!(self.resources), &json!({"cpu": self.cpu.to_string(), "memory": self.memory, "pods": "110"}))
    }

    /// In the format of `--instance-types-file-path`. A reservation is in the first zone.
    fn entries(&self) -> Vec<Value> {
        let offering = |zone: &String, capacity_type: &str, price: f64| {
            let only = |key, value| json!({"key": key, "operator": "In", "values": [value]});
            json!({"Price": price, "Requirements": [only(keys::ZONE, zone.as_str()), only(keys::CAPACITY_TYPE, capacity_type)]})
        };
        let mut offerings: Vec<_> = self.zones.iter().map(|zone| offering(zone, keys::ON_DEMAND, self.price)).collect();
        offerings.extend(self.zones.iter().filter_map(|zone| Some(offering(zone, keys::SPOT, self.spot?))));
        let reservation =
            |slots| filled(json!({"ReservationCapacity": slots}), &offering(&self.zones[0], keys::RESERVED, 0.0001));
        offerings.extend(self.reserved.map(reservation));
        let names =
            self.variants.map_or(vec![self.name.clone()], |n| (1..=n).map(|i| format!("{}{i}", self.name)).collect());
        let entry = |name| {
            json!({
                "name": name, "architecture": self.arch, "operatingSystems": ["linux"],
                "resources": self.resources(), "offerings": offerings,
            })
        };
        names.into_iter().map(entry).collect()
    }
}

impl ScenarioNode {
    fn objects(&self, types: &[Type], manifests: &[Value], defaults: &Value) -> Result<Vec<Value>> {
        let name = &self.name;
        let size = types.iter().find(|t| t.name == self.instance_type).context("a node's type is not in `types`")?;
        let labels = json!({
            keys::HOSTNAME: name, keys::INSTANCE_TYPE: size.name, keys::ZONE: self.zone, keys::ARCH: size.arch,
            keys::OS: "linux", keys::CAPACITY_TYPE: self.capacity_type,
        });
        let condition = |name| json!({"type": name, "status": "True", "reason": name, "message": "", "lastTransitionTime": YESTERDAY});
        let mut common = json!({
            "metadata": {"name": name, "labels": labels, "creationTimestamp": YESTERDAY},
            "status": {"capacity": size.resources(), "allocatable": size.resources()},
        });
        if self.leaving {
            common["metadata"]["deletionTimestamp"] = NOW.into();
        }
        let mut node = json!({"apiVersion": "v1", "kind": "Node", "spec": {"providerID": name}, "status": {"conditions": [condition("Ready")]}});
        let mut objects = Vec::new();
        if let Some(pool) = &self.pool {
            common["metadata"]["labels"][keys::NODE_POOL] = pool.as_str().into();
            node["metadata"]["labels"][keys::REGISTERED] = "true".into();
            if self.initialized {
                node["metadata"]["labels"][keys::INITIALIZED] = "true".into();
            }
            let reached = [
                ("Launched", true),
                ("Registered", true),
                ("Initialized", self.initialized),
                ("Drifted", self.drifted),
            ];
            let conditions =
                Vec::from_iter(reached.into_iter().filter(|(_, holds)| *holds).map(|(name, _)| condition(name)));
            let claim = json!({"kind": "NodeClaim", "status": {"providerID": name, "nodeName": name, "conditions": conditions}});
            let mut claim = filled(self.claim.clone(), &filled(claim, &common));
            complete(&mut claim, defaults);
            objects.push(claim);
        }
        objects.push(filled(self.node.clone(), &filled(node, &common)));
        objects.extend(devices::slice(name, &size.devices).filter(|_| self.published));
        if let Some(count) = self.volumes {
            let spec = json!({"drivers": [{"name": DRIVER, "nodeID": name, "allocatable": {"count": count}}]});
            objects.push(
                json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": name}, "spec": spec}),
            );
        }
        for (index, workload) in self.pods.iter().enumerate() {
            let source =
                manifests.iter().find(|it| it["metadata"]["name"] == **workload && template_of(it).is_object());
            objects.push(self.pod(source.with_context(|| format!("no workload is named {workload}"))?, index));
        }
        Ok(objects)
    }

    /// A Deployment does not select these copies, so its `replicas` are all still to be placed.
    fn pod(&self, source: &Value, index: usize) -> Value {
        let (kind, workload) = (&source["kind"], &source["metadata"]["name"]);
        let name = format!("{}-{index}", self.name);
        let own = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": name, "namespace": source["metadata"]["namespace"].as_str().unwrap_or("default")},
            "spec": {"nodeName": self.name}, "status": {"phase": "Running", "startTime": YESTERDAY},
        });
        let mut pod = filled(own, template_of(source));
        let owner = |kind: &Value, name: &Value| json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true}]);
        if kind == "DaemonSet" || kind == "StatefulSet" {
            pod["metadata"]["ownerReferences"] = owner(kind, workload);
        } else {
            pod["metadata"]["labels"]["workload"] = "running".into();
            if pod["metadata"]["ownerReferences"].is_null() {
                pod["metadata"]["ownerReferences"] = owner(&json!("ReplicaSet"), &json!(format!("of-{name}")));
            }
        }
        pod
    }
}

fn template_of(object: &Value) -> &Value {
    match object["kind"].as_str() {
        Some("PodTemplate") => &object["template"],
        Some("Deployment" | "StatefulSet" | "DaemonSet") => &object["spec"]["template"],
        _ => &Value::Null,
    }
}
