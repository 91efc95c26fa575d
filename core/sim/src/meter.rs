//! Turns the writes to the store into a report, in memory that does not grow with the length of the run.

use std::collections::BTreeMap;

use joiner_model::{Timestamp, keys};
use joiner_state::{Index, Kind};
use serde_json::Value;

use crate::api::json::Fields;
use crate::api::{Key, Store, Write};
use crate::billing::Billing;
use crate::report::{Outage, Point, Report, Waits};
use crate::scenario::Cloud;

const MOST_LISTED: usize = 1000;

#[derive(Default)]
pub(crate) struct Meter {
    billing: Billing,
    /// Its means are still sums over seconds.
    sums: Report,
    started: Timestamp,
    /// The sums cover the time until here.
    summed: Timestamp,
    pods: usize,
    /// By uid: when each unbound pod was created.
    unbound: BTreeMap<String, Timestamp>,
    /// Those of them that kube-scheduler has turned down.
    pending: usize,
    /// How many pods waited for each number of tenths of a second.
    waits: BTreeMap<u64, u64>,
    /// By uid: the workload of each Ready pod, which is remembered since its ReplicaSet may go first.
    ready_pods: BTreeMap<String, Key>,
    /// By workload and node: how many are Ready.
    ready: BTreeMap<Key, BTreeMap<String, u32>>,
    /// The workloads that have several Ready pods, and those of them whose Ready pods are all on one node.
    replicated: i64,
    on_one_node: i64,
    /// The outages under way: since when, and why.
    down: BTreeMap<Key, (Timestamp, String)>,
    moved_at_last_point: u64,
    cost_at_last_point: f64,
    /// Since the last point.
    most_pending: usize,
}

impl Meter {
    pub(crate) fn new(cloud: &Cloud) -> Self {
        Self { billing: Billing::new(cloud), ..Self::default() }
    }

    pub(crate) fn start(&mut self, now: Timestamp) {
        (self.sums, self.started, self.summed, self.waits) = (Report::default(), now, now, BTreeMap::new());
        (self.most_pending, self.cost_at_last_point) = (0, 0.0);
        self.sums.nodes.unpriced = self.billing.unpriced_nodes() as u64;
        self.unbound.values_mut().chain(self.down.values_mut().map(|(since, _)| since)).for_each(|since| *since = now);
    }

    fn add_time(&self, sums: &mut Report, now: Timestamp) {
        let seconds = now.duration_since(self.summed).as_secs_f64();
        self.billing.add_time(sums, seconds);
        sums.nodes.mean += self.billing.nodes() as f64 * seconds;
        sums.pods.mean += self.pods as f64 * seconds;
        sums.pods.on_one_node += self.on_one_node as f64 / self.replicated.max(1) as f64 * seconds;
    }

    fn advance(&mut self, now: Timestamp) {
        if self.summed < now {
            let mut sums = std::mem::take(&mut self.sums);
            self.add_time(&mut sums, now);
            (self.sums, self.summed) = (sums, now);
            self.most_pending = self.most_pending.max(self.pending);
        }
    }

    /// `index` has seen the write.
    pub(crate) fn observe(&mut self, store: &Store, index: &Index, write: &Write) {
        self.advance(store.now);
        if write.key.kind() == Some(Kind::Commitment) || self.billing.has_a_commitment_ended(store.now) {
            self.billing.set_commitments(index.commitments_in_force(store.now));
        }
        match write.key.kind() {
            Some(Kind::Node) if write.is_removal => self.billing.remove_node(&write.key.name),
            Some(Kind::Node) if write.old.is_none() => {
                self.sums.nodes.launched += 1;
                self.sums.nodes.unpriced += u64::from(!self.billing.add_node(&write.key.name, &write.object));
            }
            Some(Kind::Pod) if write.object.controller().is_none_or(|owner| owner["kind"] != "DaemonSet") => {
                self.observe_pod(store, write);
            }
            _ if self.down.contains_key(&write.key) && !wants_pods(store, &write.key) => {
                self.end_outage(&write.key, store.now)
            }
            _ => {}
        }
    }

    pub(crate) fn count_interrupted(&mut self, pods: usize) {
        self.sums.pods.interrupted += pods as u64;
    }

    fn observe_pod(&mut self, store: &Store, write: &Write) {
        let (pod, now) = (&*write.object, store.now);
        let (was_active, is_active) =
            (write.old.as_deref().is_some_and(Value::is_active), !write.is_removal && pod.is_active());
        self.pods = self.pods + usize::from(is_active) - usize::from(was_active);
        let is_pending = |pod: &Value| pod.condition("PodScheduled")["status"] == "False";
        self.pending += usize::from(is_active && is_pending(pod));
        self.pending -= usize::from(was_active && write.old.as_deref().is_some_and(is_pending));

        let node = pod["spec"]["nodeName"].as_str();
        if is_active && node.is_none() {
            self.unbound.entry(pod.uid().into()).or_insert(now);
        } else if let Some(created) = self.unbound.remove(pod.uid()) {
            *self.waits.entry(tenths(created, now)).or_default() += 1;
        }
        let node = node.and_then(|name| store.get(&Key::new(Kind::Node, "", name)));
        if was_active && pod.is_deleting() {
            let is_draining =
                node.is_some_and(|it| it["spec"]["taints"].items().iter().any(|it| it["key"] == keys::DISRUPTED_TAINT));
            match pod.condition("DisruptionTarget")["reason"].text() {
                "PreemptionByScheduler" => self.sums.pods.preempted += 1,
                reason => self.sums.pods.moved += u64::from(reason == "EvictionByEvictionAPI" || is_draining),
            }
        }

        let is_ready = is_active && pod.is_ready();
        if is_ready && !self.ready_pods.contains_key(pod.uid()) {
            let Some(workload) = workload_of(store, pod) else { return };
            self.end_outage(&workload, now);
            self.count_ready(&workload, pod, 1);
            self.ready_pods.insert(pod.uid().into(), workload);
        } else if !is_ready && let Some(workload) = self.ready_pods.remove(pod.uid()) {
            self.count_ready(&workload, pod, -1);
            if !self.ready.contains_key(&workload) && wants_pods(store, &workload) {
                self.down.insert(workload, (now, cause(store, pod, node.map(|node| &**node))));
            }
        }
    }

    fn count_ready(&mut self, workload: &Key, pod: &Value, change: i32) {
        let (mut nodes, name) = (self.ready.remove(workload).unwrap_or_default(), pod["spec"]["nodeName"].text());
        let mut tally = |nodes: &BTreeMap<String, u32>, sign: i64| {
            let is_replicated = nodes.values().sum::<u32>() > 1;
            self.replicated += sign * i64::from(is_replicated);
            self.on_one_node += sign * i64::from(is_replicated && nodes.len() == 1);
        };
        tally(&nodes, -1);
        let count = nodes.remove(name).unwrap_or(0).saturating_add_signed(change);
        nodes.extend((count > 0).then(|| (name.to_owned(), count)));
        tally(&nodes, 1);
        self.ready.extend((!nodes.is_empty()).then(|| (workload.clone(), nodes)));
    }

    fn end_outage(&mut self, workload: &Key, now: Timestamp) {
        if let Some((since, cause)) = self.down.remove(workload) {
            add_outage(&mut self.sums, workload, cause, [self.started, since, now]);
        }
    }

    /// Also splits the cost since the last point among the namespaces, by their shares now.
    pub(crate) fn add_point(&mut self, index: &Index, now: Timestamp) {
        self.advance(now);
        let cost = self.sums.cost - std::mem::replace(&mut self.cost_at_last_point, self.sums.cost);
        for (namespace, share) in self.billing.namespace_shares(index) {
            *self.sums.cost_by_namespace.entry(namespace.to_string()).or_default() += cost * share;
        }
        let moved = self.sums.pods.moved;
        self.sums.series.push(Point {
            at: now.duration_since(self.started).as_secs_f64(),
            hourly_cost: self.billing.hourly_cost(),
            nodes: self.billing.nodes(),
            pending_pods: std::mem::take(&mut self.most_pending).max(self.pending),
            evictions: moved - std::mem::replace(&mut self.moved_at_last_point, moved),
        });
    }

    pub(crate) fn report(&self, now: Timestamp) -> Report {
        let (mut report, mut waits) = (self.sums.clone(), self.waits.clone());
        self.add_time(&mut report, now);
        for (workload, (since, cause)) in &self.down {
            add_outage(&mut report, workload, cause.clone(), [self.started, *since, now]);
        }
        report.outages.list.sort_by(|a, b| a.at.total_cmp(&b.at));
        self.unbound.values().for_each(|created| *waits.entry(tenths(*created, now)).or_default() += 1);
        let (count, mut seen) = (waits.values().sum::<u64>(), 0);
        let mean = waits.iter().map(|(tenths, pods)| tenths * pods).sum::<u64>() as f64 / count.max(1) as f64;
        let p99 = waits.iter().find(|(_, pods)| {
            seen += **pods;
            seen > count * 99 / 100
        });
        report.pod_wait_seconds =
            Waits { mean: mean.round() / 10.0, p99: p99.map_or(0.0, |(tenths, _)| *tenths as f64 / 10.0) };

        report.seconds = now.duration_since(self.started).as_secs_f64();
        let (seconds, round) = (report.seconds.max(1e-3), |value: f64, per: f64| (value * per).round() / per);
        report.mean_hourly_cost = round(report.cost * 3600.0 / seconds, 1e6);
        let commitments = report.commitments.values_mut().flat_map(|it| [&mut it.cost, &mut it.unused]);
        let costs = commitments.chain(report.cost_by_namespace.values_mut()).chain([&mut report.cost]);
        costs.for_each(|cost| *cost = round(*cost, 1e6));
        report.nodes.mean = round(report.nodes.mean / seconds, 100.0);
        report.pods.mean = round(report.pods.mean / seconds, 100.0);
        report.pods.on_one_node = round(report.pods.on_one_node / seconds, 1e4);
        report.outages.seconds = round(report.outages.seconds, 10.0);
        report
    }
}

fn tenths(from: Timestamp, to: Timestamp) -> u64 {
    (to.duration_since(from).as_secs_f64() * 10.0).round() as u64
}

fn add_outage(report: &mut Report, workload: &Key, cause: String, [started, since, end]: [Timestamp; 3]) {
    let (outages, seconds) = (&mut report.outages, tenths(since, end) as f64 / 10.0);
    outages.count += 1;
    outages.seconds += seconds;
    if outages.list.len() < MOST_LISTED {
        outages.list.push(Outage {
            at: tenths(started, since) as f64 / 10.0,
            seconds,
            workload: workload.to_string(),
            cause,
        });
    }
}

/// The Deployment, StatefulSet or bare ReplicaSet that the pod serves.
fn workload_of(store: &Store, pod: &Value) -> Option<Key> {
    let key_of = |owner: &Value| {
        let kind = Kind::of(owner["apiVersion"].text(), owner["kind"].text())?;
        matches!(kind, Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet)
            .then(|| Key::new(kind, pod.namespace(), owner["name"].text()))
    };
    let direct = pod.owners().iter().find_map(key_of)?;
    Some(store.get(&direct).and_then(|it| key_of(it.controller()?)).unwrap_or(direct))
}

fn wants_pods(store: &Store, workload: &Key) -> bool {
    store.get(workload).is_some_and(|it| it.replicas() > 0 && !it.is_deleting())
}

fn cause(store: &Store, pod: &Value, node: Option<&Value>) -> String {
    let name = pod["spec"]["nodeName"].text();
    let claim = node.and_then(|node| {
        store.all(Kind::NodeClaim).find(|claim| claim["status"]["providerID"] == node["spec"]["providerID"])
    });
    let why = match claim {
        Some(claim) if claim["metadata"]["annotations"][keys::INTERRUPTED].is_string() => "Interrupted",
        _ => claim.and_then(|claim| claim.condition("DisruptionReason")["reason"].as_str()).unwrap_or("Deleted"),
    };
    match pod.condition("DisruptionTarget")["reason"].text() {
        "EvictionByEvictionAPI" => format!("evicted from node {name} ({why})"),
        "PreemptionByScheduler" => format!("preempted on node {name}"),
        _ if node.is_none() => format!("lost with node {name}"),
        _ if node.is_some_and(Fields::is_deleting) => format!("deleted with node {name} ({why})"),
        _ if pod.is_deleting() => "stopped by a rollout, a scale-down or a deletion".into(),
        _ => format!("stopped being Ready on node {name}"),
    }
}
