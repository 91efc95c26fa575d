//! The replica counts of Deployments, StatefulSets and ReplicaSets that have no owner.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use joiner_sim::{Action, Event};
use serde_json::{Value, json};

use super::client::{Server, with_exported};
use super::names::{missing, name_of};
use super::series::{Coverage, Series, Table, Window};
use crate::words::{abridged, count};

/// Each kind, with the metric of its `spec.replicas` and the label that has its name.
pub(super) const KINDS: [(&str, &str, &str); 3] = [
    ("Deployment", "kube_deployment_spec_replicas", "deployment"),
    ("StatefulSet", "kube_statefulset_replicas", "statefulset"),
    ("ReplicaSet", "kube_replicaset_spec_replicas", "replicaset"),
];
const REPLICA_SET_OWNER: &str = "kube_replicaset_owner";

/// By kind, and then by namespace and name.
pub(super) struct Workloads(BTreeMap<&'static str, Table<2>>);

/// Far smaller than its event, of which a week may have millions.
#[derive(Clone)]
pub(super) struct Scaling {
    pub(super) at: Duration,
    workload: Rc<(&'static str, [String; 2])>,
    replicas: u32,
}

impl Workloads {
    pub(super) async fn read(server: &Server) -> Result<Self, String> {
        let mut tables = BTreeMap::new();
        for (kind, metric, label) in KINDS {
            let (mut expression, by) = (server.selector(metric, &[]), ["namespace", label]);
            if kind == "ReplicaSet" {
                // Older releases of kube-state-metrics write <none>.
                let unowned = server.selector(REPLICA_SET_OWNER, &[r#"owner_kind=~"|<none>""#]);
                expression = format!("{expression} and on ({}) {unowned}", with_exported(&by));
            }
            tables.insert(kind, server.query(metric, &expression, by).await?);
        }
        Ok(Self(tables))
    }

    pub(super) fn series(&self) -> impl Iterator<Item = &Series> {
        self.0.values().flat_map(Table::values)
    }

    pub(super) fn fill(&mut self, coverage: &Coverage) {
        self.0.values_mut().flat_map(Table::values_mut).for_each(|series| *series = coverage.fill(series));
    }

    /// Gives each workload its count at the start of the window, and returns the later changes. It also names the
    /// workloads that `objects` lacks.
    pub(super) fn replay(
        &self,
        window: Window,
        objects: &mut [&mut Value],
        notes: &mut Vec<String>,
    ) -> Result<(Vec<Scaling>, BTreeSet<String>), String> {
        let (mut scalings, mut unknown, mut lacking) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for (kind, metric, _) in KINDS {
            let Some(table) = self.0.get(kind) else { continue };
            let mut unmatched = BTreeSet::from_iter(table.keys());
            let is_wanted = |object: &&mut &mut Value| {
                let is_owned = kind == "ReplicaSet" && object["metadata"]["ownerReferences"][0].is_object();
                object["apiVersion"] == "apps/v1" && object["kind"] == kind && !is_owned
            };
            let mut wanted = objects.iter_mut().filter(is_wanted).peekable();
            if table.is_empty() && wanted.peek().is_some() {
                match kind {
                    // Any cluster has a Deployment, but it may really have had none of the other kinds.
                    "Deployment" => return Err(format!("cannot replay Deployments: {}", missing(&[metric]))),
                    "ReplicaSet" => notes.push(format!(
                        "No ReplicaSet is replayed. If any had no owner: {}.",
                        missing(&[&format!("{metric} with {REPLICA_SET_OWNER}")])
                    )),
                    _ => notes.push(format!("No {kind} is replayed. If there were any: {}.", missing(&[metric]))),
                }
            }
            for object in wanted {
                let name = name_of(object);
                let Some(series) = table.get(&name) else {
                    unknown.insert(format!("{kind} {}", name.join("/")));
                    continue;
                };
                // A workload and its edit have one history.
                let is_first = unmatched.remove(&name);
                let (mut counts, workload) = (counts(window, series).into_iter(), Rc::new((kind, name)));
                if let Some(spec) = object["spec"].as_object_mut() {
                    spec.insert("replicas".to_owned(), counts.next().map_or(0, |(_, replicas)| replicas).into());
                }
                let scaling =
                    |(point, replicas)| Scaling { at: window.offset(point), workload: workload.clone(), replicas };
                scalings.extend(counts.filter(|_| is_first).map(scaling));
            }
            unmatched.retain(|name| table.get(*name).into_iter().flatten().any(|span| span.value > 0.0));
            lacking.extend(unmatched.iter().map(|name| format!("{kind} {}", name.join("/"))));
        }
        if !lacking.is_empty() {
            notes.push(format!(
                "The input lacks {} that Prometheus knows, whose pods are not simulated: {}.",
                count(lacking.len(), "workload"),
                abridged(lacking.iter(), 10)
            ));
        }
        if !unknown.is_empty() {
            notes.push(format!(
                "Prometheus has no history of {}, whose replicas stay as in the input: {}.",
                count(unknown.len(), "workload"),
                abridged(unknown.iter(), 10)
            ));
        }
        Ok((scalings, lacking))
    }
}

/// The count at point 0, and at each point where it changes. It is 0 while the workload does not exist.
fn counts(window: Window, series: &Series) -> Vec<(usize, u32)> {
    let mut counts = BTreeMap::from([(0, 0)]);
    for span in series {
        counts.extend([(span.points.start, span.value as u32), (span.points.end, 0)]);
    }
    let mut counts = Vec::from_iter(counts.into_iter().filter(|(point, _)| *point < window.points()));
    counts.dedup_by_key(|(_, replicas)| *replicas);
    counts
}

impl Scaling {
    pub(super) fn event(self) -> Event {
        let (kind, [namespace, name]) = &*self.workload;
        let patch = json!({
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": {"namespace": namespace, "name": name},
            "spec": {"replicas": self.replicas},
        });
        Event {
            at: self.at,
            action: Action::Patch(patch),
            origin: format!("{kind} {namespace}/{name} from Prometheus"),
        }
    }
}
