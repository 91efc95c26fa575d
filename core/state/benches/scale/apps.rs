//! Workloads, and their pods as large as a real cluster stores them.

use fastrand::Rng;
use joiner_model::keys;
use joiner_state::Kind;
use serde_json::{Value, json};

use crate::nodes::{DRIVER, node_name, one_of, zone};
use crate::objects::{EARLIER, condition, hash, owner, stored, uid};

pub(crate) const DAEMON_SETS: usize = 4;
const NAMESPACES: usize = 200;
/// Each Deployment has this many ReplicaSets, all but one with no pods.
const REVISIONS: usize = 3;
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sort {
    Plain,
    /// Over the zones.
    Spread,
    /// Over the zones, and one to a node.
    Apart,
    /// Each pod has its own labels and volume.
    Stateful,
    /// Each pod has its own node affinity.
    Daemon,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Life {
    Pending,
    Running,
}

#[derive(Clone, Copy)]
pub(crate) struct App {
    pub(crate) number: usize,
    pub(crate) sort: Sort,
    pub(crate) replicas: usize,
    pub(crate) millicores: usize,
    pub(crate) revision: usize,
    /// Its replicas go to consecutive nodes from this one on, and so to consecutive zones.
    pub(crate) first_node: usize,
}

impl App {
    pub(crate) fn daemon(number: usize, nodes: usize) -> Self {
        Self { number, sort: Sort::Daemon, replicas: nodes, millicores: 50, revision: REVISIONS, first_node: 0 }
    }

    /// Sizes are log-uniform from 2 to 100 pods, 25 on average.
    pub(crate) fn generate(number: usize, first_node: usize) -> Self {
        use Sort::{Apart, Plain, Spread, Stateful};
        let mut rng = Rng::with_seed(number as u64);
        let sort = [Plain, Spread, Plain, Apart, Plain, Spread, Plain, Apart, Plain, Stateful][number % 10];
        let replicas = (2.0 * 50_f64.powf(rng.f64())).round() as usize;
        Self { number, sort, replicas, millicores: 50 * rng.usize(1..=14), revision: REVISIONS, first_node }
    }

    pub(crate) fn is_deployment(&self) -> bool {
        !matches!(self.sort, Sort::Stateful | Sort::Daemon)
    }

    fn name(&self) -> String {
        format!("checkout-service-{}", self.number)
    }

    fn namespace(&self) -> String {
        format!("team-{}", hash(&self.name()) as usize % NAMESPACES)
    }

    fn revision_hash(&self) -> String {
        format!("{:010x}", hash(&format!("{}-{}", self.number, self.revision)) >> 24)
    }

    /// The kind and name of its pods' owner.
    fn controller(&self) -> (Kind, String) {
        match self.sort {
            Sort::Stateful => (Kind::StatefulSet, self.name()),
            Sort::Daemon => (Kind::DaemonSet, self.name()),
            _ => (Kind::ReplicaSet, format!("{}-{}", self.name(), self.revision_hash())),
        }
    }

    fn selector(&self) -> Value {
        json!({"matchLabels": {"app.kubernetes.io/component": "server", "app.kubernetes.io/name": self.name()}})
    }

    /// Its namespace, workload objects and Service, and a PodDisruptionBudget if it has rules.
    pub(crate) fn objects(&self) -> Vec<(Kind, Value)> {
        let (namespace, template) = (self.namespace(), self.template());
        let within = |kind, name: &str, object| stored(kind, &format!("{namespace}/{name}"), object);
        let workload = |replicas: usize| {
            let spec = json!({"replicas": replicas, "selector": self.selector(), "template": template});
            let conditions = ["Available", "Progressing"].map(|it| condition(it, "True", "NewReplicaSetAvailable"));
            let status = json!({"replicas": replicas, "updatedReplicas": replicas, "conditions": conditions});
            json!({"metadata": {"labels": template["metadata"]["labels"]}, "spec": spec, "status": status})
        };
        let service = json!({"spec": {"selector": self.selector()["matchLabels"], "ports": [{"port": 80}]}});
        let (kind, name) = self.controller();
        let mut objects =
            vec![stored(Kind::Namespace, &namespace, json!({})), within(Kind::Service, &self.name(), service)];
        if self.is_deployment() {
            objects.push(within(Kind::Deployment, &self.name(), workload(self.replicas)));
            for age in 0..REVISIONS {
                let mut set = workload(if age == 0 { self.replicas } else { 0 });
                set["metadata"]["ownerReferences"] = owner(Kind::Deployment, &self.name());
                objects.push(within(kind, &Self { revision: self.revision - age, ..*self }.controller().1, set));
            }
        } else {
            objects.push(within(kind, &name, workload(self.replicas)));
        }
        if !matches!(self.sort, Sort::Plain | Sort::Daemon) {
            let spec = json!({"maxUnavailable": 1, "selector": self.selector()});
            let budget = json!({"spec": spec, "status": {"disruptionsAllowed": 1}});
            objects.push(within(Kind::PodDisruptionBudget, &self.name(), budget));
        }
        objects
    }

    /// A replica's PersistentVolumeClaim and PersistentVolume, if it has them.
    pub(crate) fn volume(&self, replica: usize, nodes: usize) -> Vec<(Kind, Value)> {
        if self.sort != Sort::Stateful {
            return Vec::new();
        }
        let name = format!("{}/data-{}-{replica}", self.namespace(), self.name());
        let volume = format!("pvc-{}", uid(&name));
        let claim = json!({
            "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            "spec": {"storageClassName": "gp3", "volumeName": volume, "resources": {"requests": {"storage": "100Gi"}}},
            "status": {"phase": "Bound"},
        });
        let term = json!({"matchExpressions": [one_of(keys::ZONE, &[zone((self.first_node + replica) % nodes)])]});
        let spec = json!({
            "csi": {"driver": DRIVER, "volumeHandle": format!("vol-0{:016x}", hash(&name))},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        });
        let volume = stored(Kind::PersistentVolume, &volume, json!({"spec": spec}));
        vec![volume, stored(Kind::PersistentVolumeClaim, &name, claim)]
    }

    fn container(&self, name: &str, millicores: usize, variables: usize) -> Value {
        let variable =
            |at| json!({"name": format!("SETTING_{at}"), "value": format!("http://{name}-{at}.internal:8080")});
        let probe = |path| {
            let get = json!({"path": path, "port": "http", "scheme": "HTTP"});
            json!({"httpGet": get, "periodSeconds": 10, "timeoutSeconds": 1, "failureThreshold": 3, "successThreshold": 1})
        };
        let mount = |name| json!({"name": name, "mountPath": format!("/var/run/{name}"), "readOnly": true});
        let memory = format!("{}Mi", millicores * [1, 2, 3][self.number % 3]);
        json!({
            "name": name, "image": format!("registry.example.com/{}/{name}:1.{}.0", self.name(), self.revision),
            "args": ["--config=/var/run/config/app.yaml", "--log-format=json"], "imagePullPolicy": "IfNotPresent",
            "env": Vec::from_iter((0..variables).map(variable)),
            "ports": [{"name": "http", "containerPort": 8080 + variables, "protocol": "TCP"}],
            "resources": {"requests": {"cpu": format!("{millicores}m"), "memory": memory}, "limits": {"memory": memory}},
            "livenessProbe": probe("/healthz"), "readinessProbe": probe("/readyz"),
            "volumeMounts": (["config", "credentials", "kube-api-access"].map(mount)),
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
        })
    }

    fn template(&self) -> Value {
        let mut labels = self.selector()["matchLabels"].clone();
        for (key, value) in [("instance", self.name()), ("managed-by", "Helm".into()), ("version", "1.4.2".into())] {
            labels[format!("app.kubernetes.io/{key}")] = json!(value);
        }
        labels["pod-template-hash"] = json!(self.revision_hash());
        let annotations = json!({
            "checksum/config": format!("{:064x}", hash(&self.name())), "prometheus.io/scrape": "true",
            "prometheus.io/port": "9090", "kubectl.kubernetes.io/restartedAt": EARLIER,
        });
        let toleration =
            |name, effect| json!({"key": format!("node.kubernetes.io/{name}"), "operator": "Exists", "effect": effect});
        let mut tolerations = Vec::from(["not-ready", "unreachable"].map(|name| toleration(name, "NoExecute")));
        if self.sort == Sort::Daemon {
            let names = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable", "network-unavailable"];
            tolerations.extend(names.map(|name| toleration(name, "NoSchedule")));
        }
        let token = json!({"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}});
        let authority =
            json!({"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}});
        let mut spec = json!({
            "containers": [self.container("app", self.millicores, 16), self.container("proxy", 25, 6)],
            "volumes": [
                {"name": "config", "configMap": {"name": self.name(), "defaultMode": 420}},
                {"name": "credentials", "secret": {"secretName": self.name(), "defaultMode": 420}},
                {"name": "kube-api-access", "projected": {"defaultMode": 420, "sources": [token, authority]}},
            ],
            "nodeSelector": {keys::OS: "linux"}, "tolerations": tolerations, "serviceAccountName": self.name(),
            "dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler", "priority": 0,
            "securityContext": {"runAsNonRoot": true}, "terminationGracePeriodSeconds": 30, "enableServiceLinks": true,
        });
        if matches!(self.sort, Sort::Spread | Sort::Apart) {
            spec["topologySpreadConstraints"] = json!([{
                "topologyKey": keys::ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": self.selector(),
            }]);
        }
        if self.sort == Sort::Apart {
            let term = json!({"topologyKey": keys::HOSTNAME, "labelSelector": self.selector()});
            spec["affinity"] = json!({"podAntiAffinity": {REQUIRED: [term]}});
        }
        json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec})
    }

    /// JSON with blanks for [`Self::pod`] to fill, which is much quicker than to build each pod.
    pub(crate) fn pod_template(&self, life: Life) -> String {
        let (mut pod, (kind, controller)) = (self.template(), self.controller());
        let name = format!("{controller}-@REPLICA");
        pod["metadata"]["uid"] = json!("@UID");
        pod["metadata"]["ownerReferences"] = owner(kind, &controller);
        if self.sort == Sort::Stateful {
            pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = json!(name);
            pod["metadata"]["labels"]["apps.kubernetes.io/pod-index"] = json!("@REPLICA");
            pod["spec"]["volumes"][0] =
                json!({"name": "data", "persistentVolumeClaim": {"claimName": format!("data-{name}")}});
        } else if self.sort == Sort::Daemon {
            let terms = json!([{"matchFields": [one_of(keys::NODE_NAME, &["@NODE"])]}]);
            pod["spec"]["affinity"] = json!({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}});
        }
        pod["status"] =
            json!({"phase": "Pending", "conditions": [condition("PodScheduled", "False", "Unschedulable")]});
        if life == Life::Running {
            pod["spec"]["nodeName"] = json!("@NODE");
            pod["metadata"]["labels"][keys::ZONE] = json!("@ZONE");
            pod["metadata"]["labels"][keys::REGION] = json!("us-east-1");
            pod["status"] = running(&pod["spec"]["containers"]);
        }
        stored(Kind::Pod, &format!("{}/{name}", self.namespace()), pod).1.to_string()
    }

    pub(crate) fn pod(&self, template: &str, replica: usize, nodes: usize) -> String {
        let node = (self.first_node + replica) % nodes;
        let uid = uid(&format!("{}-{}-{replica}", self.number, self.revision));
        let (replica, name) = (replica.to_string(), node_name(node));
        let blanks = [("REPLICA", &*replica), ("UID", &uid), ("NODE", &name), ("ZONE", zone(node))];
        let mut pieces = template.split('@');
        let mut pod = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let filled = blanks.iter().find_map(|(blank, value)| Some([*value, piece.strip_prefix(blank)?]));
            pod.extend(filled.unwrap_or(["@", piece]));
        }
        pod
    }
}

fn running(containers: &Value) -> Value {
    let status = |container: &Value| {
        json!({
            "name": container["name"], "image": container["image"], "ready": true, "started": true, "restartCount": 0,
            "imageID": format!("registry.example.com/app@sha256:{:064x}", 1), "containerID": "containerd://@UID@UID",
            "state": {"running": {"startedAt": EARLIER}}, "lastState": {}, "volumeMounts": container["volumeMounts"],
            "resources": container["resources"], "allocatedResources": container["resources"]["requests"],
        })
    };
    let reached = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
    json!({
        "phase": "Running", "startTime": EARLIER, "qosClass": "Burstable",
        "conditions": reached.map(|type_| condition(type_, "True", "")),
        "containerStatuses": Vec::from_iter(containers.as_array().into_iter().flatten().map(status)),
        "hostIP": "10.0.0.1", "hostIPs": [{"ip": "10.0.0.1"}], "podIP": "10.1.2.3", "podIPs": [{"ip": "10.1.2.3"}],
    })
}
