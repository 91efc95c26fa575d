//! The storage that a case has to itself: ephemeral and static volumes, capacity, and access modes.

use joiner_model::keys::HOSTNAME;
use joiner_test::random::Random;
use serde_json::{Value, json};

use crate::differential::fixtures::{CLAIM_SORTS, CLAIMS_PER_SORT, DRIVER, TRACKED_DRIVER, ZONE, ZONES, object};

/// The label of the objects that go when their case is over.
pub(crate) const OWN: &str = "example.com/case";

/// What each pod of a workload mounts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mount {
    /// One of the claims that all cases share.
    Shared(&'static str),
    Ephemeral(&'static str),
    /// An unbound claim of its own, of one of the case's classes.
    Unbound(&'static str),
    /// A ReadWriteOnce claim, which the workload's pods on one node share.
    Once,
    OncePod,
}

impl Mount {
    pub(crate) fn new(random: &mut Random) -> Self {
        match random.number(0..=9) {
            0..=2 => Self::Shared(random.pick(&CLAIM_SORTS)),
            3 | 4 => Self::Ephemeral(random.pick(&["unbound", "unboundbc", "tracked", "static"])),
            5 | 6 => Self::Unbound(random.pick(&["static", "static", "tracked"])),
            7 | 8 => Self::Once,
            _ => Self::OncePod,
        }
    }
}

pub(crate) struct Storage {
    /// It is in every name, so that a scheduler which is slow to forget the last case confuses nothing.
    seed: u64,
    /// Whether the tracked class reports its capacity for each node, and not for each zone.
    is_local: bool,
    pub(crate) objects: Vec<Value>,
}

fn size(random: &mut Random) -> &'static str {
    random.pick(&["1Gi", "1Gi", "5Gi", "20Gi"])
}

fn affinity(key: &str, value: &str) -> Value {
    json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]}})
}

impl Storage {
    pub(crate) fn new(random: &mut Random, seed: u64) -> Self {
        Self { seed, is_local: random.chance(50), objects: Vec::new() }
    }

    fn own(&self, api_version: &str, kind: &str, namespace: Option<&str>, name: &str, rest: Value) -> Value {
        let mut object = object(api_version, kind, namespace, name, rest);
        object["metadata"]["labels"][OWN] = "true".into();
        object
    }

    fn class(&self, sort: &str) -> String {
        if sort.starts_with("unbound") { sort.into() } else { format!("{sort}-{}", self.seed) }
    }

    fn has(&self, kind: &str, name: &str) -> bool {
        self.objects.iter().any(|it| it["kind"] == kind && it["metadata"]["name"] == name)
    }

    /// Makes one of the case's classes on its first use, with its free volumes or its capacity.
    fn provide(&mut self, random: &mut Random, sort: &str) {
        let class = self.class(sort);
        if class == sort || self.has("StorageClass", &class) {
            return;
        }
        let provisioner = if sort == "static" { "kubernetes.io/no-provisioner" } else { TRACKED_DRIVER };
        let rest = json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"});
        self.objects.push(self.own("storage.k8s.io/v1", "StorageClass", None, &class, rest));
        let nodes = ["old0", "old1", "old2", "old3"];
        if sort == "tracked" {
            let (key, places) = if self.is_local { (HOSTNAME, &nodes[..]) } else { (ZONE, &ZONES[..]) };
            for place in random.some(places) {
                self.objects.push(self.capacity(key, place, random.pick(&["0", "2Gi", "10Gi", "50Gi"])));
            }
            // A driver reports each zone that has a node, and any zone may get one.
            for zone in ZONES {
                if !self.is_local && !self.has("CSIStorageCapacity", &format!("{class}-{zone}")) {
                    self.objects.push(self.capacity(ZONE, zone, "0"));
                }
            }
            return;
        }
        for index in 0..random.number(0..=4) {
            let mut spec = json!({
                "storageClassName": class, "capacity": {"storage": size(random)}, "hostPath": {"path": "/disk"},
                "accessModes": [random.pick(&["ReadWriteOnce", "ReadWriteOnce", "ReadWriteOnce", "ReadOnlyMany"])],
                "volumeMode": random.pick(&["Filesystem", "Filesystem", "Filesystem", "Block"]),
            });
            spec["nodeAffinity"] = if random.chance(50) {
                affinity(HOSTNAME, random.pick(&nodes))
            } else {
                affinity(ZONE, random.pick(&ZONES))
            };
            let rest =
                json!({"spec": spec, "status": {"phase": if random.chance(85) { "Available" } else { "Released" }}});
            self.objects.push(self.own("v1", "PersistentVolume", None, &format!("{class}-{index}"), rest));
        }
    }

    fn capacity(&self, key: &str, place: &str, amount: &str) -> Value {
        let class = self.class("tracked");
        let rest =
            json!({"storageClassName": class, "capacity": amount, "nodeTopology": {"matchLabels": {key: place}}});
        self.own("storage.k8s.io/v1", "CSIStorageCapacity", Some("default"), &format!("{class}-{place}"), rest)
    }

    /// What the driver publishes once a new node runs.
    pub(crate) fn of_new_node(&self, name: &str) -> Option<Value> {
        (self.is_local && self.has("StorageClass", &self.class("tracked")))
            .then(|| self.capacity(HOSTNAME, name, "1Ti"))
    }

    /// Gives a pod its volume. `node` is the Node that it runs on, if any.
    pub(crate) fn mount(
        &mut self,
        random: &mut Random,
        mount: Mount,
        made: u32,
        pod: &mut Value,
        node: Option<&Value>,
    ) {
        let (name, app) = (text(&pod["metadata"]["name"]), text(&pod["metadata"]["labels"]["app"]));
        let (namespace, seed) = (text(&pod["metadata"]["namespace"]), self.seed);
        let spec = |class: String, mode: &str, size: &str| json!({"storageClassName": class, "accessModes": [mode], "resources": {"requests": {"storage": size}}});
        let named = |claim: &str| json!({"name": "data", "persistentVolumeClaim": {"claimName": claim}});
        let host = node.map_or_else(|| random.pick(&["old0", "none"]).into(), |node| text(&node["metadata"]["name"]));
        let (claim, spec) = match mount {
            Mount::Shared(sort) => {
                pod["spec"]["volumes"] = json!([named(&format!("{sort}-{}", made % CLAIMS_PER_SORT))]);
                return;
            }
            Mount::Ephemeral(sort) | Mount::Unbound(sort) => {
                self.provide(random, sort);
                (format!("{name}-data{seed}"), spec(self.class(sort), "ReadWriteOnce", size(random)))
            }
            Mount::Once => (format!("{app}-{host}-{seed}"), spec("unbound".into(), "ReadWriteOnce", "1Gi")),
            Mount::OncePod => {
                let number = if node.is_some() { made } else { random.number(0..=made) };
                (format!("{app}-{number}-{seed}"), spec("unbound".into(), "ReadWriteOncePod", "1Gi"))
            }
        };
        pod["spec"]["volumes"] = match mount {
            Mount::Ephemeral(_) => {
                json!([{"name": format!("data{seed}"), "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}])
            }
            _ => json!([named(&claim)]),
        };
        let is_bound = node.is_some() || matches!(mount, Mount::Once | Mount::OncePod);
        // A pending pod's ephemeral claim needs its uid, and so is made with it.
        if self.has("PersistentVolumeClaim", &claim) || (!is_bound && matches!(mount, Mount::Ephemeral(_))) {
            return;
        }
        let mut rest = json!({"spec": spec});
        if is_bound {
            let mut volume = json!({
                "accessModes": spec["accessModes"], "capacity": spec["resources"]["requests"],
                "csi": {"driver": DRIVER, "volumeHandle": claim}, "claimRef": {"namespace": namespace, "name": claim},
            });
            if let Some(zone) = node.and_then(|node| node["metadata"]["labels"][ZONE].as_str()) {
                volume["nodeAffinity"] = affinity(ZONE, zone);
            }
            self.objects.push(self.own("v1", "PersistentVolume", None, &claim, json!({"spec": volume})));
            rest["spec"]["volumeName"] = claim.as_str().into();
            rest["metadata"] = json!({"annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
        }
        self.objects.push(self.own("v1", "PersistentVolumeClaim", Some(&namespace), &claim, rest));
    }

    /// The objects, with each ephemeral claim given to its pod among those that the server has stored.
    pub(crate) fn owned_by(&self, stored: &[Value]) -> Vec<Value> {
        let mut objects = self.objects.clone();
        for claim in stored.iter().filter_map(|pod| self.ephemeral_claim(pod)) {
            let is_it =
                |it: &&mut Value| it["kind"] == claim["kind"] && it["metadata"]["name"] == claim["metadata"]["name"];
            let owners = &claim["metadata"]["ownerReferences"];
            objects.iter_mut().filter(is_it).for_each(|it| it["metadata"]["ownerReferences"] = owners.clone());
        }
        objects
    }

    /// What the ephemeral volume controller would make for a pod that the server has stored.
    pub(crate) fn ephemeral_claim(&self, pod: &Value) -> Option<Value> {
        let (metadata, volume) = (&pod["metadata"], &pod["spec"]["volumes"][0]);
        let spec = volume["ephemeral"]["volumeClaimTemplate"].get("spec")?;
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": metadata["uid"], "controller": true});
        let name = format!("{}-{}", text(&metadata["name"]), text(&volume["name"]));
        let rest = json!({"metadata": {"ownerReferences": [owner]}, "spec": spec});
        Some(self.own("v1", "PersistentVolumeClaim", metadata["namespace"].as_str(), &name, rest))
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
