//! The kubelets, the taints that follow a node's state, and the collection of pods whose node is gone.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use std::time::Duration;

use fastrand::Rng;
use joiner_model::{Timestamp, keys};
use joiner_state::Kind;
use rustc_hash::FxBuildHasher;
use serde_json::{Value, json};

use super::owned;
use crate::api::json::{Fields, time};
use crate::api::{DeleteOptions, Key, Store};
use crate::scenario::{Action, Delays};

/// How long kube-controller-manager waits before it removes the pods of a node that is gone.
const QUARANTINE: Duration = Duration::from_secs(40);

pub(super) struct Kubelets {
    delays: Delays,
    seed: u64,
    rng: Rng,
    /// When each node is to be Ready.
    boots: BTreeMap<Key, Timestamp>,
    /// With the pod's uid, since a StatefulSet reuses the name.
    pods: BTreeMap<Key, (String, Times)>,
}

#[derive(Default)]
struct Times {
    started: Option<Timestamp>,
    stopping: Option<Timestamp>,
    stranded: Option<Timestamp>,
}

fn draw(range: &RangeInclusive<Duration>, rng: &mut Rng) -> Duration {
    *range.start() + range.end().saturating_sub(*range.start()).mul_f64(rng.f64())
}

impl Kubelets {
    pub(super) fn new(delays: Delays, mut rng: Rng) -> Self {
        Self { delays, seed: rng.u64(..), rng, boots: BTreeMap::new(), pods: BTreeMap::new() }
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.boots.remove(key);
        self.pods.remove(key);
    }

    /// A node that is known not to be Ready, rather than booting, stays so.
    pub(super) fn sync_node(&mut self, store: &mut Store, key: &Key, node: &Value) -> Option<Timestamp> {
        let now = store.now;
        let boot = node.condition("Ready").is_null().then(|| {
            *self.boots.entry(key.clone()).or_insert_with(|| now + draw(&self.delays.node_boot, &mut self.rng))
        });
        let is_ready = boot.map_or(node.is_ready(), |at| at <= now);
        let claim = node.owners().iter().find_map(|owner| store.get(&owned::key_of(node, owner)?));
        // On a real node, DaemonSets remove the startup taints.
        let startup = claim.filter(|_| is_ready).map_or(&[][..], |claim| claim["spec"]["startupTaints"].items());
        let mut taints = node["spec"]["taints"].items().to_vec();
        taints.retain(|taint| !startup.iter().any(|it| it["key"] == taint["key"]));
        for (key, is_wanted) in [
            ("node.kubernetes.io/not-ready", !is_ready),
            (keys::UNSCHEDULABLE_TAINT, node["spec"]["unschedulable"] == true),
        ] {
            if !is_wanted {
                taints.retain(|taint| taint["key"] != key);
            } else if taints.iter().all(|taint| taint["key"] != key) {
                taints.push(json!({"key": key, "effect": "NoSchedule"}));
            }
        }
        if taints != node["spec"]["taints"].items() || is_ready != node.is_ready() {
            store.edit(key, |node| {
                node["spec"]["taints"] = taints.into();
                if is_ready {
                    node.set_condition("Ready", true, "KubeletReady", now);
                }
            });
        }
        boot.filter(|at| now < *at)
    }

    pub(super) fn sync_pod(&mut self, store: &mut Store, key: &Key, pod: &Value) -> Option<Timestamp> {
        let (now, node) = (store.now, store.get(&Key::new(Kind::Node, "", pod["spec"]["nodeName"].as_str()?)).cloned());
        let (start, stop) = self.pace(pod);
        let (uid, times) = self.pods.entry(key.clone()).or_default();
        if uid != pod.uid() {
            (*uid, *times) = (pod.uid().into(), Times::default());
        }
        let remove_at = |store: &mut Store, at: Timestamp| {
            if at <= now {
                // The Job controller's finalizer would go once it had counted the pod.
                store.edit(key, |pod| pod.remove_metadata(&["finalizers"]));
                let _ = store.delete(key, &DeleteOptions::NOW);
            }
            (now < at).then_some(at)
        };
        if node.as_deref().is_none_or(|node| !node.is_ready()) {
            if pod.is_ready() {
                store.edit(key, |pod| pod.set_condition("Ready", false, "NodeNotReady", now));
            }
            return node.is_none().then(|| remove_at(store, *times.stranded.get_or_insert(now) + QUARANTINE))?;
        }
        if pod.is_deleting() {
            let deadline = pod["metadata"]["deletionTimestamp"].text().parse().unwrap_or(now);
            return remove_at(store, deadline.min(*times.stopping.get_or_insert(now) + stop));
        }
        if !pod.is_active() {
            return None;
        }
        let is_daemon = pod.controller().is_some_and(|owner| owner["kind"] == "DaemonSet");
        if !is_daemon && node.is_some_and(|node| node.labels()[Action::CRASH] == "true") {
            if pod["status"]["containerStatuses"].is_null() || pod.is_ready() {
                store.edit(key, |pod| {
                    pod["status"].set_field("phase", "Running".into());
                    pod["status"].set_field("containerStatuses", json!([{"restartCount": 1}]));
                    pod.set_condition("Ready", false, "ContainersNotReady", now);
                });
            }
            return None;
        }
        let started = *times.started.get_or_insert(now);
        let run_time = joiner_crds::duration::parse(pod["metadata"]["annotations"][Action::RUN_TIME].text()).ok();
        let (ready_at, end) = (started + start, run_time.and_then(|it| started.checked_add(it).ok()));
        let is_done = end.is_some_and(|end| end <= now);
        let (phase, is_ready) =
            if is_done { ("Succeeded", false) } else { ("Running", pod.is_ready() || ready_at <= now) };
        if pod["status"]["phase"] != phase || pod.is_ready() != is_ready {
            store.edit(key, |pod| {
                pod["status"].set_field("phase", phase.into());
                pod["status"].default_field("startTime", time(now));
                pod.set_condition("Ready", is_ready, "", now);
            });
        }
        // Nothing else would remove a finished pod that has no owner.
        if is_done && pod.controller().is_none() {
            return remove_at(store, now);
        }
        [Some(ready_at).filter(|_| !is_ready), end].into_iter().flatten().filter(|at| now < *at).min()
    }

    /// How long the pod takes to start and to stop. Both are the same for all pods of a workload.
    fn pace(&self, pod: &Value) -> (Duration, Duration) {
        let workload = match pod.controller() {
            Some(owner) if owner["kind"] == "DaemonSet" => return Default::default(),
            // Without the hash of the template.
            Some(owner) if owner["kind"] == "ReplicaSet" => owner["name"].text().rsplit_once('-').map_or("", |it| it.0),
            Some(owner) => owner["name"].text(),
            None => pod.name(),
        };
        let rng = &mut Rng::with_seed(FxBuildHasher.hash_one((self.seed, pod.namespace(), workload)));
        (draw(&self.delays.pod_start, rng), draw(&self.delays.pod_stop, rng))
    }
}
