//! Starts a simulation of the fixtures' cloud, and reads and changes it.

use std::cell::Cell;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Once};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use joiner_controller::Options;
use joiner_flags::PlanningFlags;
use joiner_model::Timestamp;
use joiner_sim::{Action, Cloud, Delays, Fields, Replica, Simulation};
use joiner_state::Kind;
use joiner_test::fixtures::{instance_types, merged};
use kube::core::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::FormatTime;

/// Monday, 2026-01-05, at midnight UTC.
const START: Timestamp = Timestamp::constant(1_767_571_200, 0);
const PATIENCE: Duration = Duration::from_mins(30);
const POLL: Duration = Duration::from_millis(250);

thread_local! {
    /// The controller survives its panics, so they are counted. A simulation runs on one thread.
    static PANICS: Cell<usize> = const { Cell::new(0) };
}

pub(crate) struct Setup {
    pub(crate) seed: u64,
    /// As in KWOK's file.
    pub(crate) instance_types: Value,
    pub(crate) delays: Delays,
}

impl Default for Setup {
    fn default() -> Self {
        Self { seed: 0, instance_types: instance_types(), delays: Delays::default() }
    }
}

impl Setup {
    pub(crate) fn with_spot() -> Self {
        Self { instance_types: joiner_test::fixtures::instance_types_with_spot(), ..Self::default() }
    }

    pub(crate) fn run<T>(self, script: impl AsyncFnOnce(&Cluster) -> Result<T>) -> Result<T> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let print = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                PANICS.set(PANICS.get() + 1);
                print(panic);
            }));
        });
        let file = tempfile::NamedTempFile::with_suffix(".json")?;
        std::fs::write(&file, self.instance_types.to_string())?;
        let cloud = Cloud {
            class: ApiResource::from_gvk(&GroupVersionKind::gvk("karpenter.kwok.sh", "v1alpha1", "KWOKNodeClass")),
            catalogs: Default::default(),
            pool_catalogs: Default::default(),
            default_catalog: Arc::new(joiner_kwok_model::read_catalog(file.path())?),
            repair_policies: joiner_kwok_model::repair_policies(),
        };
        PANICS.set(0);
        let outcome = Simulation::run(cloud, self.delays, START, self.seed, async |simulation| {
            let log = tracing_subscriber::fmt().with_timer(Since(Instant::now())).with_max_level(tracing::Level::DEBUG);
            let is_logged = std::env::var_os("JOINER_SIM_LOG").is_some();
            let _log = is_logged.then(|| tracing::subscriber::set_default(log.with_test_writer().finish()));
            let cluster = Cluster(simulation);
            script(&cluster).await.with_context(|| cluster.describe())
        })??;
        ensure!(PANICS.get() == 0, "the controller panicked");
        Ok(outcome)
    }
}

struct Since(Instant);

impl FormatTime for Since {
    fn format_time(&self, writer: &mut Writer<'_>) -> fmt::Result {
        write!(writer, "{:8.3}", self.0.elapsed().as_secs_f64())
    }
}

pub(crate) struct Cluster<'s>(&'s Simulation);

impl Deref for Cluster<'_> {
    type Target = Simulation;

    fn deref(&self) -> &Simulation {
        self.0
    }
}

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    planning: PlanningFlags,
}

impl Cluster<'_> {
    /// It holds the lease. `flags` are planning flags.
    pub(crate) fn start_controller(&self, flags: &[&str], longest_plan: Duration) -> Result<Replica> {
        let Flags { planning } = Flags::try_parse_from(["joiner"].iter().chain(flags))?;
        Ok(self.start_replica(Options::embedded(planning, true)?, longest_plan))
    }

    pub(crate) fn start_unelected_controller(&self) -> Result<Replica> {
        Ok(self.start_replica(Options::embedded(Flags::try_parse_from(["joiner"])?.planning, false)?, Duration::ZERO))
    }

    /// As in `joiner simulate`: with no lease to renew, an idle day passes far more quickly.
    pub(crate) fn start_undisturbed_controller(&self) -> Result<Replica> {
        Ok(self.start_replica(Options::undisturbed(Flags::try_parse_from(["joiner"])?.planning)?, Duration::ZERO))
    }

    pub(crate) fn apply(&self, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        objects.into_iter().try_for_each(|object| Ok(self.world().act(Action::Apply(object))?))
    }

    pub(crate) fn patch(&self, kind: Kind, name: &str, patch: Value) -> Result<()> {
        Ok(self.world().act(Action::Patch(merged(named(kind, name), patch)))?)
    }

    pub(crate) fn delete(&self, kind: Kind, name: &str) -> Result<()> {
        Ok(self.world().act(Action::Delete(named(kind, name)))?)
    }

    pub(crate) fn list(&self, kind: Kind) -> Vec<Arc<Value>> {
        self.world().store.all(kind).cloned().collect()
    }

    pub(crate) async fn wait_for(&self, what: &str, mut holds: impl FnMut() -> bool) -> Result<()> {
        let began = Instant::now();
        while !holds() {
            if began.elapsed() > PATIENCE {
                bail!("gave up waiting for {what}");
            }
            sleep(POLL).await;
        }
        Ok(())
    }

    fn describe(&self) -> String {
        let line = |it: &Arc<Value>| {
            let conditions = it["status"]["conditions"].items().iter().filter(|it| it["status"] == "True");
            let conditions = Vec::from_iter(conditions.map(|it| it["type"].text()));
            let taints = Vec::from_iter(it["spec"]["taints"].items().iter().map(|it| it["key"].text()));
            let (node, state) = (it["spec"]["nodeName"].text(), if it.is_deleting() { "deleting" } else { "" });
            format!("{} {} {node} {state} {conditions:?} {taints:?}\n", it["kind"].text(), it.name())
        };
        let objects = [Kind::NodeClaim, Kind::Node, Kind::Pod].map(|kind| self.list(kind)).concat();
        format!("at {}:\n{}", self.world().store.now(), String::from_iter(objects.iter().map(line)))
    }
}

pub(crate) fn named(kind: Kind, name: &str) -> Value {
    json!({"apiVersion": kind.api_resource().api_version, "kind": kind.name(), "metadata": {"name": name}})
}

pub(crate) fn is_daemon(pod: &Value) -> bool {
    pod.controller().is_some_and(|owner| owner["kind"] == "DaemonSet")
}
