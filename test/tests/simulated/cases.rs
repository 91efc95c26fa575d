//! What the tests of single behaviours share: a record of every write, waits, and clusters with one node for each case.

use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use joiner_sim::{Action, Fields, Replica, Write};
use joiner_state::Kind;
pub(crate) use joiner_test::cases::{DISRUPTED, DO_NOT_DISRUPT, annotated, on_pool, pdb, template_spec};
pub(crate) use joiner_test::fixtures::{
    CAPACITY_TYPE, HELD, INSTANCE_TYPE, POOL, ZONE, class, class_ref, condition, daemon_set, deployment, is_in, merged,
    offering, pod_template, pool, priority_class,
};
use joiner_test::kubelet::Counts;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::harness::{Cluster, Setup, is_daemon};

pub(crate) const NEXT_TO_GO: &str = "joiner.sh/next-to-go";
/// For showing that something does not happen.
pub(crate) const A_WHILE: Duration = Duration::from_mins(1);
const LONGEST_PLAN: Duration = Duration::from_millis(50);

pub(crate) fn run(script: impl AsyncFnOnce(&Recorded) -> Result<()>) -> Result<()> {
    run_with(Setup::default(), script)
}

pub(crate) fn run_with(setup: Setup, script: impl AsyncFnOnce(&Recorded) -> Result<()>) -> Result<()> {
    setup.run(async |cluster| {
        let writes = Arc::<Mutex<Vec<Write>>>::default();
        let record = writes.clone();
        cluster.world().on_write(move |_, it| record.lock().unwrap_or_else(PoisonError::into_inner).push(it.clone()));
        let cluster = Recorded { cluster, writes };
        // So that the first replica need not wait out a missing lease.
        cluster.apply([lease()])?;
        script(&cluster).await.with_context(|| cluster.last_events())
    })
}

fn lease() -> Value {
    let metadata = json!({"name": "karpenter-leader-election", "namespace": "kube-system"});
    json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": {}})
}

/// A cluster, and every write so far.
pub(crate) struct Recorded<'a> {
    cluster: &'a Cluster<'a>,
    writes: Arc<Mutex<Vec<Write>>>,
}

impl<'a> Deref for Recorded<'a> {
    type Target = Cluster<'a>;

    fn deref(&self) -> &Cluster<'a> {
        self.cluster
    }
}

impl Recorded<'_> {
    pub(crate) fn controller(&self, flags: &[&str]) -> Result<Replica> {
        self.start_controller(flags, LONGEST_PLAN)
    }

    /// Applies the class `default`, and starts a controller that repairs nodes.
    pub(crate) fn start(&self) -> Result<Replica> {
        self.apply([class("default")])?;
        self.controller(&["--feature-gates=NodeRepair=true"])
    }

    /// Ends the replica as a crash would, and frees its lease for the next.
    pub(crate) fn kill(&self, replica: Replica) -> Result<()> {
        drop(replica);
        self.apply([lease()])
    }

    pub(crate) async fn terminate(&self, mut replica: Replica) -> Result<()> {
        replica.terminate();
        self.wait_for_some("the replica to exit", || replica.exit()).await?.map_err(anyhow::Error::msg)
    }

    pub(crate) fn read_writes<T>(&self, read: impl FnOnce(&[Write]) -> T) -> T {
        read(&self.writes.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn count_created(&self, kind: Kind) -> usize {
        self.read_writes(|all| all.iter().filter(|it| it.key.kind() == Some(kind) && it.old.is_none()).count())
    }

    pub(crate) fn counts(&self) -> Counts {
        let mut counts = Counts { nodes_launched: self.count_created(Kind::Node), ..Counts::default() };
        self.read_writes(|writes| {
            for write in writes {
                let (kind, object) = (write.key.kind(), &*write.object);
                counts.nodes_removed += usize::from(kind == Some(Kind::Node) && write.is_removal);
                if kind == Some(Kind::Pod) && begins_deletion(write) && is_bound(object) && !is_daemon(object) {
                    let reason = &object.condition("DisruptionTarget")["reason"];
                    counts.pods_stopped += 1;
                    counts.evictions += usize::from(reason == "EvictionByEvictionAPI");
                    counts.preemptions += usize::from(reason == "PreemptionByScheduler");
                }
            }
        });
        counts
    }

    /// The most nodes that ever had the taint at once.
    pub(crate) fn most_tainted(&self, key: &str) -> usize {
        let (mut now, mut most) = (0, 0);
        self.read_writes(|writes| {
            for write in writes.iter().filter(|it| it.key.kind() == Some(Kind::Node)) {
                now += usize::from(!write.is_removal && has_taint(&write.object, key));
                now -= usize::from(write.old.as_ref().is_some_and(|old| has_taint(old, key)));
                most = most.max(now);
            }
        });
        most
    }

    pub(crate) fn events(&self, kind: Kind, reason: &str) -> Vec<Arc<Value>> {
        let is_wanted = |it: &&Arc<Value>| it["reason"] == reason && it["involvedObject"]["kind"] == kind.name();
        self.read_writes(|writes| writes.iter().map(|it| &it.object).filter(is_wanted).cloned().collect())
    }

    fn last_events(&self) -> String {
        let line = |it: &Value| {
            let parts = [&it["lastTimestamp"], &it["involvedObject"]["name"], &it["reason"], &it["message"]];
            parts.map(Fields::text).join(" ")
        };
        self.read_writes(|writes| {
            let events = writes.iter().rev().filter(|it| it.object["kind"] == "Event");
            format!("the last events:\n{}", Vec::from_iter(events.take(30).map(|it| line(&it.object))).join("\n"))
        })
    }

    pub(crate) fn get(&self, kind: Kind, name: &str) -> Option<Arc<Value>> {
        self.world().store.all(kind).find(|it| it.name() == name).cloned()
    }

    pub(crate) fn fetch(&self, kind: Kind, name: &str) -> Result<Arc<Value>> {
        self.get(kind, name).with_context(|| format!("there is no {} {name}", kind.name()))
    }

    fn labelled(&self, kind: Kind, key: &str, value: &str) -> Vec<Arc<Value>> {
        self.world().store.all(kind).filter(|it| it.labels()[key] == value).cloned().collect()
    }

    pub(crate) fn pods_of(&self, app: &str) -> Vec<Arc<Value>> {
        self.labelled(Kind::Pod, "app", app)
    }

    pub(crate) fn in_pool(&self, kind: Kind, pool: &str) -> Vec<Arc<Value>> {
        self.labelled(kind, POOL, pool)
    }

    pub(crate) fn count_held(&self) -> usize {
        self.list(Kind::Node).iter().filter(|node| has_taint(node, HELD)).count()
    }

    /// Pods that fit on `pairs` small nodes only if each takes one `big` and one `little`. Returns once all are pending.
    pub(crate) async fn apply_pairs(&self, pairs: u32) -> Result<()> {
        self.apply([deployment("big", pairs, "1200m", json!({})), deployment("little", pairs, "600m", json!({}))])?;
        let judged = || self.list(Kind::Pod).iter().filter(|pod| !pod.condition("PodScheduled").is_null()).count();
        self.wait_for("the scheduler to turn every pod down", || judged() == 2 * pairs as usize).await
    }

    /// A pool, and one pod that runs only there. Each value is laid over its spec or template.
    pub(crate) fn apply_case(&self, app: &str, pool_spec: Value, template: Value) -> Result<()> {
        let deployment = merged(deployment(app, 1, "100m", on_pool(app)), json!({"spec": {"template": template}}));
        self.apply([pool(app, pool_spec), deployment])
    }

    pub(crate) fn scale(&self, app: &str, replicas: u32) -> Result<()> {
        self.patch(Kind::Deployment, app, json!({"spec": {"replicas": replicas}}))
    }

    pub(crate) fn edit_pool(&self, pool: &str, spec: Value) -> Result<()> {
        self.patch(Kind::NodePool, pool, json!({"spec": spec}))
    }

    /// Changes the pool's hash.
    pub(crate) fn relabel(&self, pool: &str) -> Result<()> {
        self.edit_pool(pool, json!({"template": {"metadata": {"labels": {"release": "next"}}}}))
    }

    pub(crate) fn consolidate(&self, pool: &str, budget: &str) -> Result<()> {
        self.edit_pool(pool, json!({"disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": budget}]}}))
    }

    pub(crate) fn patch_class(&self, patch: Value) -> Result<()> {
        Ok(self.world().act(Action::Patch(merged(class("default"), patch)))?)
    }

    /// Null removes the annotation.
    pub(crate) fn annotate_class(&self, key: &str, value: Value) -> Result<()> {
        self.patch_class(json!({"metadata": {"annotations": {key: value}}}))
    }

    /// As if it happened `ago`. Nothing sets it back, so `False` also stops a boot.
    pub(crate) fn set_node_ready(&self, node: &str, status: &str, ago: Duration) -> Result<()> {
        let since = self.world().store.now() - ago;
        let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": format!("{since:.0}")});
        self.patch(Kind::Node, node, json!({"status": {"conditions": [ready]}}))
    }

    pub(crate) async fn wait_for_some<T>(&self, what: &str, mut find: impl FnMut() -> Option<T>) -> Result<T> {
        let mut found = None;
        let is_found = || {
            found = find();
            found.is_some()
        };
        self.wait_for(what, is_found).await?;
        found.context("a wait ended with nothing")
    }

    pub(crate) async fn holds_for(&self, period: Duration, what: &str, holds: impl Fn() -> bool) -> Result<()> {
        let began = Instant::now();
        while began.elapsed() < period {
            ensure!(holds(), "after {:?} it was no longer true that {what}", began.elapsed());
            sleep(Duration::from_millis(250)).await;
        }
        Ok(())
    }

    /// Waits until exactly `count` pods of `app` are Ready, and returns their nodes.
    pub(crate) async fn wait_until_running(&self, app: &str, count: usize) -> Result<Vec<Arc<Value>>> {
        let nodes = || {
            let pods = self.pods_of(app).into_iter().filter(|pod| pod.is_ready() && !pod.is_deleting());
            let nodes = Vec::from_iter(pods.filter_map(|pod| self.get(Kind::Node, pod["spec"]["nodeName"].text())));
            (nodes.len() == count).then_some(nodes)
        };
        self.wait_for_some(&format!("{count} pods of {app} to run"), nodes).await
    }

    /// `wanted` is `Status/Reason`, or empty for no such condition. Returns the object.
    pub(crate) async fn wait_for_condition(
        &self,
        kind: Kind,
        name: &str,
        type_: &str,
        wanted: &str,
    ) -> Result<Arc<Value>> {
        let reached = || self.get(kind, name).filter(|object| condition(object, type_) == wanted);
        self.wait_for_some(&format!("{} {name} to have {type_} {wanted}", kind.name()), reached).await
    }

    /// Returns its message.
    pub(crate) async fn wait_for_event(&self, kind: Kind, reason: &str, part: &str) -> Result<String> {
        let found = || {
            self.events(kind, reason).iter().map(|it| it["message"].text()).find(|it| it.contains(part)).map(Into::into)
        };
        self.wait_for_some(&format!("a {reason} event on a {} that says {part:?}", kind.name()), found).await
    }

    /// Waits until the app's pod runs on an initialised node.
    pub(crate) async fn case(&self, app: &'static str) -> Result<Case<'_>> {
        let node = self.wait_until_running(app, 1).await?.remove(0);
        let claim = node.owners().first().context("the node has no claim")?["name"].text().to_owned();
        self.wait_for_condition(Kind::NodeClaim, &claim, "Initialized", "True/Initialized").await?;
        Ok(Case { cluster: self, app, node: node.name().into(), claim })
    }

    pub(crate) async fn cases<const N: usize>(&self, apps: [&'static str; N]) -> Result<[Case<'_>; N]> {
        let cases = futures::future::try_join_all(apps.map(|app| self.case(app))).await?;
        cases.try_into().ok().context("an app has no case")
    }
}

/// A node, and the pool and Deployment that are both called `app`.
pub(crate) struct Case<'a> {
    cluster: &'a Recorded<'a>,
    pub(crate) app: &'static str,
    pub(crate) node: String,
    pub(crate) claim: String,
}

impl Case<'_> {
    pub(crate) fn node(&self) -> Option<Arc<Value>> {
        self.cluster.get(Kind::Node, &self.node)
    }

    pub(crate) fn claim(&self) -> Option<Arc<Value>> {
        self.cluster.get(Kind::NodeClaim, &self.claim)
    }

    pub(crate) fn keeps_its_pod(&self) -> bool {
        let runs_here = |pod: &Arc<Value>| !pod.is_deleting() && pod["spec"]["nodeName"] == self.node;
        self.node().is_some() && self.cluster.pods_of(self.app).iter().any(runs_here)
    }

    pub(crate) fn is_tainted(&self) -> bool {
        self.node().is_some_and(|node| has_taint(&node, DISRUPTED))
    }

    pub(crate) async fn wait_for(&self, type_: &str, wanted: &str) -> Result<Arc<Value>> {
        self.cluster.wait_for_condition(Kind::NodeClaim, &self.claim, type_, wanted).await
    }

    /// Waits until nothing on the node or its claim shows a move, and neither is being deleted.
    pub(crate) async fn wait_until_restored(&self) -> Result<()> {
        let is_clear = |claim: Arc<Value>| !claim.is_deleting() && claim.condition("DisruptionReason").is_null();
        let is_restored = || self.claim().is_some_and(is_clear) && self.node().is_some() && !self.is_tainted();
        self.cluster.wait_for(&format!("the move of {} to be undone", self.app), is_restored).await
    }

    pub(crate) async fn wait_until_gone(&self) -> Result<()> {
        let is_gone = || self.node().is_none() && self.claim().is_none();
        self.cluster.wait_for(&format!("the node and claim of {} to go", self.app), is_gone).await
    }

    /// Waits until the node has gone and the pod runs on another.
    pub(crate) async fn wait_until_replaced(&self) -> Result<()> {
        self.wait_until_gone().await?;
        self.cluster.case(self.app).await.map(drop)
    }

    /// Waits for another claim of the same pool to have a Node, and returns it.
    pub(crate) async fn wait_for_replacement(&self) -> Result<Arc<Value>> {
        let is_it = |it: &Arc<Value>| it.name() != self.claim && condition(it, "Registered") == "True/Registered";
        let other = || self.cluster.in_pool(Kind::NodeClaim, self.app).into_iter().find(is_it);
        self.cluster.wait_for_some(&format!("a replacement for {}", self.app), other).await
    }
}

pub(crate) fn closed_budget() -> Value {
    json!({"disruption": {"budgets": [{"nodes": "0"}]}})
}

pub(crate) fn has_taint(node: &Value, key: &str) -> bool {
    node["spec"]["taints"].items().iter().any(|taint| taint["key"] == key)
}

pub(crate) fn is_bound(pod: &Value) -> bool {
    pod["spec"]["nodeName"].is_string()
}

pub(crate) fn begins_deletion(write: &Write) -> bool {
    (write.is_removal || write.object.is_deleting()) && !write.old.as_ref().is_some_and(|old| old.is_deleting())
}

/// The cause of a claim's cooldown, if it has had one.
pub(crate) fn cooldown_cause(claim: &Value) -> Option<String> {
    let cooldown: Value = serde_json::from_str(claim["metadata"]["annotations"]["joiner.sh/pause"].as_str()?).ok()?;
    cooldown["cause"].as_str().map(String::from)
}
