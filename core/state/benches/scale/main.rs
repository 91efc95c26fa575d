//! Replays the watch events of a large cluster through the controller's decoding and index.
//!
//! It fails unless 5,000 nodes with 150,000 pods fit in 256 MiB, and unless one more pending pod takes about as long to
//! plan among them as among a fifth of those pods on the same nodes. An argument sets another number of nodes.

#![expect(clippy::disallowed_methods, reason = "a benchmark measures real time")]

mod apps;
mod nodes;
mod objects;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use apps::{App, Life, Sort};
use joiner_aws_model::{DOMAIN, NodeClass, builtin_catalog, well_known_labels};
use joiner_crds::NodeClassRef;
use joiner_model::{Inputs, Snapshot};
use joiner_state::{Class, Context, Index, Kind, RawObject, Settings};
use kube::runtime::watcher::Event;
use serde_json::Value;

const PODS_PER_NODE: usize = 30;
const MOST_MIB: u64 = 256;
/// The allowed growth in the time to plan one pod, when there are five times as many others.
const MOST_GROWTH: f64 = 2.0;
const RUNS: usize = 25;

fn main() -> Result<()> {
    let nodes = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(5000);
    let mut cluster = Cluster::new(nodes)?;
    cluster.report("nodes and daemons")?;
    cluster.grow_to(nodes * PODS_PER_NODE / 5)?;
    cluster.report("a fifth of the pods")?;
    let few = cluster.time_newcomers()?;
    cluster.grow_to(nodes * PODS_PER_NODE)?;
    cluster.report("all pods")?;
    let many = cluster.time_newcomers()?;
    cluster.roll_out_a_tenth()?;
    cluster.report("a tenth rolled out")?;
    cluster.list_pods_again()?;
    cluster.report("pods listed again")?;
    let (snapshot, started) = (cluster.snapshot(), Instant::now());
    let moves = joiner_planner::plan(&snapshot, &cluster.inputs).disruptions.len();
    let searched = started.elapsed();
    let peak = cluster.report("a search for moves")?;

    let Replayed { events, bytes, took } = cluster.pod_events;
    println!("\n{events} pod events of {} bytes on average, {:.0?} each", bytes / events, took / events as u32);
    println!("the search took {searched:.1?}, and found {moves} moves");
    println!("\none more pod, fastest of {RUNS}   among a fifth   among all   of which snapshot   growth");
    let mut worst: f64 = 0.0;
    for ((title, (few, _)), (many, snapshot)) in NEW_PODS.iter().map(|it| it.0).zip(few).zip(many) {
        let growth = many.div_duration_f64(few);
        println!("{title:27}   {few:13.1?}   {many:9.1?}   {snapshot:17.1?}   {growth:6.2}");
        worst = worst.max(growth);
    }
    ensure!(peak <= MOST_MIB, "the peak of {peak} MiB is above {MOST_MIB}");
    ensure!(worst <= MOST_GROWTH, "with five times the pods, one more takes {worst:.1} times as long to plan");
    Ok(())
}

/// A title, the sort of app that gains the pod, and whether the pod is too large for the nodes that there are.
const NEW_PODS: [(&str, Sort, bool); 4] = [
    ("no rules", Sort::Plain, false),
    ("spread and anti-affinity", Sort::Apart, false),
    ("the same, on a new node", Sort::Apart, true),
    ("with a volume", Sort::Stateful, false),
];

#[derive(Clone, Copy, Default)]
struct Replayed {
    events: usize,
    bytes: usize,
    took: Duration,
}

struct Cluster {
    index: Index,
    context: Context,
    inputs: Inputs,
    /// The controller keeps one too.
    last_snapshot: Arc<Snapshot>,
    nodes: usize,
    apps: Vec<App>,
    pods: usize,
    pod_events: Replayed,
}

impl Cluster {
    fn new(nodes: usize) -> Result<Self> {
        let class = NodeClassRef { group: DOMAIN.into(), kind: "EC2NodeClass".into(), name: "default".into() };
        let settings = Settings {
            class_kinds: vec![(DOMAIN.into(), class.kind.as_str().into())],
            label_domains: vec![DOMAIN.into()],
            well_known: well_known_labels(),
            ..Settings::default()
        };
        let catalog = Arc::new(builtin_catalog(&NodeClass::default()));
        let classes = [(class, Class { catalog: catalog.clone(), unusable: None })].into();
        let mut cluster = Self {
            index: Index::new(settings),
            context: Context { classes, ..Context::default() },
            inputs: Inputs { now: objects::NOW.parse()?, ..Inputs::default() },
            last_snapshot: Arc::default(),
            nodes,
            apps: Vec::new(),
            pods: 0,
            pod_events: Replayed::default(),
        };
        cluster.put_all(nodes::pools())?;
        (0..nodes).try_for_each(|node| cluster.put_all(nodes::node_objects(&catalog, node)?))?;
        (0..apps::DAEMON_SETS).try_for_each(|number| cluster.add(App::daemon(number, nodes)))?;
        Ok(cluster)
    }

    fn grow_to(&mut self, pods: usize) -> Result<()> {
        while self.pods < pods {
            let mut app = App::generate(self.apps.len(), self.pods);
            app.replicas = app.replicas.min(pods - self.pods);
            self.add(app)?;
        }
        Ok(())
    }

    fn add(&mut self, app: App) -> Result<()> {
        self.put_all(app.objects())?;
        (0..app.replicas).try_for_each(|replica| self.put_all(app.volume(replica, self.nodes)))?;
        self.send_pods(&app, Life::Running, Event::Apply)?;
        self.pods += app.replicas;
        self.apps.push(app);
        Ok(())
    }

    fn roll_out_a_tenth(&mut self) -> Result<()> {
        for at in (0..self.apps.len()).step_by(10) {
            let old = self.apps[at];
            if old.is_deployment() {
                let new = App { revision: old.revision + 1, ..old };
                self.put_all(new.objects())?;
                self.send_pods(&new, Life::Pending, Event::Apply)?;
                self.send_pods(&new, Life::Running, Event::Apply)?;
                self.send_pods(&old, Life::Running, Event::Delete)?;
                self.apps[at] = new;
            }
        }
        Ok(())
    }

    /// As after a watch has expired.
    fn list_pods_again(&mut self) -> Result<()> {
        self.index.observe(Kind::Pod, Event::Init)?;
        self.apps.clone().iter().try_for_each(|app| self.send_pods(app, Life::Running, Event::InitApply))?;
        ensure!(self.index.observe(Kind::Pod, Event::InitDone)?.is_empty(), "the list lacks some pods");
        Ok(())
    }

    /// For each of [`NEW_PODS`], the time from its event to its plan, and the part that ends with the snapshot.
    fn time_newcomers(&mut self) -> Result<Vec<(Duration, Duration)>> {
        let mut times = Vec::new();
        for (title, sort, is_large) in NEW_PODS {
            let mut app = *self.apps.iter().find(|app| app.sort == sort).context("too few pods; give more nodes")?;
            app.millicores = if is_large { 20_000 } else { app.millicores };
            let template = app.pod_template(Life::Pending);
            let mut fastest = (Duration::MAX, Duration::MAX);
            for run in 0..RUNS {
                // A deleted pod's uid is never used again.
                let replica = app.replicas + self.pod_events.events + run;
                self.put_all(app.volume(replica, self.nodes))?;
                // As in a real scale-up, its workload's objects change too.
                let scaled = App { replicas: app.replicas + run % 2, ..app }.objects();
                let scaled = Vec::from_iter(scaled.into_iter().map(|(kind, object)| (kind, object.to_string())));
                let (pod, started) = (app.pod(&template, replica, self.nodes), Instant::now());
                scaled.iter().try_for_each(|(kind, json)| self.send(*kind, json, Event::Apply))?;
                self.send(Kind::Pod, &pod, Event::Apply)?;
                let (snapshot, taken) = (self.snapshot(), started.elapsed());
                let plan = joiner_planner::provision(&snapshot, &self.inputs);
                fastest = fastest.min((started.elapsed(), taken));
                let (new, existing) = (plan.claims.len(), plan.placements.len());
                ensure!(new + existing == 1 && (new == 1) == is_large, "{title}: the plan is {plan:?}");
                self.send(Kind::Pod, &pod, Event::Delete)?;
            }
            times.push(fastest);
        }
        Ok(times)
    }

    fn send_pods(&mut self, app: &App, life: Life, event: fn(RawObject) -> Event<RawObject>) -> Result<()> {
        let template = app.pod_template(life);
        (0..app.replicas).try_for_each(|replica| self.send(Kind::Pod, &app.pod(&template, replica, self.nodes), event))
    }

    fn put_all(&mut self, objects: Vec<(Kind, Value)>) -> Result<()> {
        objects.into_iter().try_for_each(|(kind, object)| self.send(kind, &object.to_string(), Event::Apply))
    }

    fn send(&mut self, kind: Kind, json: &str, event: fn(RawObject) -> Event<RawObject>) -> Result<()> {
        let started = Instant::now();
        self.index.observe(kind, event(serde_json::from_slice(json.as_bytes())?))?;
        if kind == Kind::Pod {
            let Replayed { events, bytes, took } = self.pod_events;
            self.pod_events =
                Replayed { events: events + 1, bytes: bytes + json.len(), took: took + started.elapsed() };
        }
        Ok(())
    }

    fn snapshot(&mut self) -> Arc<Snapshot> {
        self.last_snapshot = Arc::new(self.index.snapshot(self.inputs.now, &self.context));
        self.last_snapshot.clone()
    }

    /// Returns the peak so far, in MiB.
    fn report(&mut self, stage: &str) -> Result<u64> {
        let snapshot = self.snapshot();
        let nodes = snapshot.nodes.iter().filter(|node| node.claim.is_some() && node.price.is_some()).count();
        let pods: usize = snapshot.nodes.iter().map(|node| node.pods.len()).sum();
        ensure!((nodes, pods) == (self.nodes, self.pods), "the snapshot has {nodes} nodes and {pods} pods");
        let status = std::fs::read_to_string("/proc/self/status")?;
        let mib = |field: &str| {
            let kib = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
            anyhow::Ok(kib.with_context(|| format!("/proc/self/status has no {field}"))?.parse::<u64>()? >> 10)
        };
        let (resident, peak) = (mib("VmRSS:")?, mib("VmHWM:")?);
        println!("{stage:20} {nodes:5} nodes {pods:7} pods {resident:4} MiB resident {peak:4} MiB at the peak");
        Ok(peak)
    }
}
