//! Objects are a default of their kind, overlaid with a line of YAML.

use std::sync::Arc;

use joiner_crds::NodeClassRef;
use joiner_model::{
    Catalog, InstanceType, Node, Offering, Pod, Price, Resources, Shape, SignedDuration, Snapshot, Timestamp, keys,
    labels,
};
use joiner_state::{Change, Class, Context, Index, Kind, Object, ObjectKey, Settings, Source};
use serde_json::{Value, json};

pub(crate) const START: &str = "2026-06-01T12:00:00Z";
pub(crate) const LONG_AGO: &str = "2026-05-31T00:00:00Z";
pub(crate) const GPU: &str = "example.com/gpu";
pub(crate) const DISK_ZONE: &str = "disk.test/zone";
const CLASS: &str = "nodeClassRef: {group: cloud.test, kind: TestClass, name: default}";
const SOLD_AS: &str = "karpenter.sh/nodepool: default, node.kubernetes.io/instance-type: small, \
                       topology.kubernetes.io/zone: a, karpenter.sh/capacity-type: on-demand";

pub(crate) struct Cluster {
    pub(crate) index: Index,
    pub(crate) context: Context,
    pub(crate) now: Timestamp,
}

pub(crate) fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

pub(crate) fn resources<const N: usize>(amounts: [(&str, i64); N]) -> Resources {
    amounts.into_iter().collect()
}

pub(crate) fn class() -> NodeClassRef {
    NodeClassRef { group: "cloud.test".into(), kind: "TestClass".into(), name: "default".into() }
}

pub(crate) fn condition(type_: &str, reason: &str) -> String {
    format!("{{type: {type_}, status: 'True', reason: {reason}, lastTransitionTime: '{LONG_AGO}'}}")
}

/// `small` and `large`, each a little cheaper in zone `a` than in `b`.
pub(crate) fn catalog() -> Catalog {
    let instance_type = |name: &str, cpu: i64, gpus: i64| InstanceType {
        name: name.into(),
        labels: Arc::new(labels([(keys::INSTANCE_TYPE, name), ("cloud.test/generation", "5")])),
        capacity: resources([("cpu", cpu), ("memory", 8 << 30), ("pods", 10), (GPU, gpus)]),
        allocatable: resources([("cpu", cpu - 100), ("memory", 7 << 30), ("pods", 10), (GPU, gpus)]),
        offerings: Vec::from([("a", 1.0), ("b", 1.5)].map(|(zone, factor)| Offering {
            labels: Arc::new(labels([(keys::ZONE, zone), (keys::CAPACITY_TYPE, keys::ON_DEMAND)])),
            price: Price::from_dollars(cpu as f64 / 2000.0 * factor),
            available: true,
            ..Offering::default()
        })),
        ..InstanceType::default()
    };
    let types = vec![instance_type("small", 2000, 0), instance_type("large", 8000, 2)];
    Catalog { types, aliases: labels([(DISK_ZONE, keys::ZONE)]), ..Catalog::default() }
}

fn overlay(base: &mut Value, more: Value) {
    match (base, more) {
        (Value::Object(base), Value::Object(more)) => {
            more.into_iter().for_each(|(key, value)| overlay(base.entry(key).or_insert(Value::Null), value));
        }
        (base, more) => *base = more,
    }
}

/// `name` may begin with a namespace. Each layer is the inside of a YAML map; a null removes a field.
pub(crate) fn manifest(kind: Kind, name: &str, layers: &[&str]) -> Value {
    let (namespace, name) = name.split_once('/').unwrap_or(("", name));
    let api_version = kind.api_resource().api_version;
    let mut value =
        json!({"apiVersion": api_version, "kind": kind.name(), "metadata": {"name": name, "namespace": namespace}});
    for layer in layers {
        overlay(&mut value, serde_saphyr::from_str(&format!("{{{layer}}}")).unwrap());
    }
    value
}

impl Cluster {
    pub(crate) fn new() -> Self {
        Self::with(|_| {})
    }

    pub(crate) fn from_files() -> Self {
        Self::with(|settings| settings.source = Source::Files)
    }

    pub(crate) fn with(edit: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings {
            class_kinds: vec![("cloud.test".into(), "TestClass".into())],
            label_domains: vec!["cloud.test".into()],
            well_known: ["cloud.test/generation".into()].into(),
            ..Settings::default()
        };
        edit(&mut settings);
        let mut cluster = Self { index: Index::new(settings), context: Context::default(), now: time(START) };
        cluster.sell(catalog());
        cluster
    }

    pub(crate) fn sell(&mut self, catalog: Catalog) {
        self.context.classes.insert(class(), Class { catalog: Arc::new(catalog), unusable: None });
    }

    pub(crate) fn wait(&mut self, minutes: i64) {
        self.now += SignedDuration::from_mins(minutes);
    }

    fn layered(&mut self, kind: Kind, name: &str, layers: &[&str]) -> Vec<Change> {
        self.index.apply(Object::from_json(manifest(kind, name, layers)).unwrap().unwrap())
    }

    pub(crate) fn apply(&mut self, kind: Kind, name: &str, yaml: &str) -> Vec<Change> {
        self.layered(kind, name, &[yaml])
    }

    pub(crate) fn delete(&mut self, kind: Kind, name: &str) -> Vec<Change> {
        let (namespace, name) = name.split_once('/').unwrap_or(("", name));
        self.index.delete(&ObjectKey::new(kind, namespace, name))
    }

    /// A pod that kube-scheduler has refused. Its uid is its name.
    pub(crate) fn pending(&mut self, name: &str, yaml: &str) -> Vec<Change> {
        let refused = "status: {conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}";
        self.layered(Kind::Pod, name, &[&format!("metadata: {{uid: '{name}'}}, {refused}"), yaml])
    }

    pub(crate) fn bound(&mut self, name: &str, node: &str, yaml: &str) -> Vec<Change> {
        let running = format!("metadata: {{uid: '{name}'}}, spec: {{nodeName: {node}}}, status: {{phase: Running}}");
        self.layered(Kind::Pod, name, &[&running, yaml])
    }

    pub(crate) fn pool(&mut self, name: &str, yaml: &str) -> Vec<Change> {
        self.layered(
            Kind::NodePool,
            name,
            &[&format!("spec: {{template: {{spec: {{requirements: [], {CLASS}}}}}}}"), yaml],
        )
    }

    /// A claim of pool `default` that has not launched.
    pub(crate) fn requested(&mut self, name: &str, yaml: &str) -> Vec<Change> {
        let claim =
            format!("metadata: {{labels: {{karpenter.sh/nodepool: default}}}}, spec: {{requirements: [], {CLASS}}}");
        self.layered(Kind::NodeClaim, name, &[&claim, yaml])
    }

    /// The claim `<name>-claim`, launched long ago as a `small` in zone `a`.
    pub(crate) fn launched(&mut self, name: &str, yaml: &str) {
        let claim = format!(
            "metadata: {{creationTimestamp: '{LONG_AGO}', labels: {{{SOLD_AS}}}}}, spec: {{requirements: [], {CLASS}}}, \
             status: {{providerID: id-{name}}}"
        );
        self.layered(Kind::NodeClaim, &format!("{name}-claim"), &[&claim, yaml]);
    }

    /// A ready `small` in zone `a`, which joins the claim that [`Self::launched`] makes for the same name.
    pub(crate) fn node(&mut self, name: &str, yaml: &str) -> Vec<Change> {
        let node = format!(
            "metadata: {{creationTimestamp: '{LONG_AGO}', labels: {{{SOLD_AS}}}}}, spec: {{providerID: id-{name}}}, \
             status: {{capacity: {{cpu: 2}}, allocatable: {{cpu: 1900m, memory: 7Gi, pods: 10}}, conditions: [{}]}}",
            condition("Ready", "KubeletReady")
        );
        self.layered(Kind::Node, name, &[&node, yaml])
    }

    /// An initialised node with its claim.
    pub(crate) fn managed(&mut self, name: &str, node_yaml: &str) {
        let conditions = ["Registered", "Initialized"].map(|type_| condition(type_, type_)).join(", ");
        self.launched(name, &format!("status: {{conditions: [{conditions}]}}"));
        self.node(name, node_yaml);
    }

    pub(crate) fn snapshot(&mut self) -> Snapshot {
        self.index.snapshot(self.now, &self.context)
    }

    pub(crate) fn seen(&mut self, node: &str) -> Arc<Node> {
        self.snapshot().nodes.into_iter().find(|it| &*it.name == node).unwrap()
    }

    pub(crate) fn demand(&mut self) -> Vec<String> {
        names(&self.snapshot().pending)
    }

    pub(crate) fn pod(&mut self, uid: &str) -> Arc<Pod> {
        self.snapshot();
        self.index.pod(uid).unwrap().pod.clone()
    }

    pub(crate) fn obstacle(&mut self, uid: &str) -> String {
        self.pod(uid).obstacle.as_ref().map(ToString::to_string).unwrap_or_default()
    }

    pub(crate) fn shape(&mut self, yaml: &str) -> Arc<Shape> {
        self.pending("probe", yaml);
        self.pod("probe").shape.clone()
    }

    /// The catalogue of pool `default`.
    pub(crate) fn catalog(&mut self) -> Arc<Catalog> {
        self.snapshot();
        self.index.catalog_of("default").clone()
    }

    pub(crate) fn notes(&mut self) -> Vec<String> {
        self.snapshot();
        self.index.notes().iter().map(ToString::to_string).collect()
    }
}

pub(crate) fn names(pods: &[Arc<Pod>]) -> Vec<String> {
    pods.iter().map(|pod| pod.name.to_string()).collect()
}

pub(crate) fn owned_by(kind: &str, name: &str) -> String {
    format!("ownerReferences: [{{apiVersion: apps/v1, kind: {kind}, name: {name}, controller: true}}]")
}

/// The `affinity` field for these node selector terms.
pub(crate) fn required(terms: &str) -> String {
    format!(
        "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{terms}]}}}}}}"
    )
}

/// Each term as text.
pub(crate) fn terms(selector: &joiner_model::Selector) -> Vec<String> {
    selector.terms().iter().map(spelt).collect()
}

pub(crate) fn spelt(requirements: &joiner_model::Requirements) -> String {
    requirements.iter().map(|(key, requirement)| format!("{key} {requirement}")).collect::<Vec<_>>().join(", ")
}
