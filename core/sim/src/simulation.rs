//! A running simulation: its clock, and the replicas of the controller in it.

use std::cell::Cell;
use std::sync::MutexGuard;
use std::time::Duration;

use futures::FutureExt;
use joiner_cloud::Runtime;
use joiner_controller::{Options, run_embedded};
use joiner_model::Timestamp;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, LocalSet, spawn_local};

use crate::cloud::SimulatedCloud;
use crate::scenario::{Cloud, Delays};
use crate::server;
use crate::world::{Shared, World};

pub struct Simulation {
    world: Shared,
    cloud: Cloud,
    runtime: Runtime,
    replicas: Cell<usize>,
}

impl Simulation {
    /// Runs `script` beside an empty cluster. Tokio's timers then take no real time.
    pub fn run<T>(
        cloud: Cloud,
        delays: Delays,
        start: Timestamp,
        seed: u64,
        script: impl AsyncFnOnce(&Self) -> T,
    ) -> std::io::Result<T> {
        let tokio = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
        Ok(LocalSet::new().block_on(&tokio, async {
            let runtime = Runtime::simulated(start, seed, Duration::ZERO);
            let world = Shared::new(&cloud, delays, runtime.clone());
            let (models, simulation) = (world.clone().run_models(), Self { world, cloud, runtime, replicas: Cell::new(0) });
            // In one task, so that a panic in a model ends the run.
            tokio::select! { biased; () = models => unreachable!("the models never stop"), outcome = script(&simulation) => outcome }
        }))
    }

    /// Do not hold it across an `await`.
    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock()
    }

    pub async fn sleep_until(&self, at: Timestamp) {
        tokio::time::sleep(self.runtime.now().duration_until(at).try_into().unwrap_or_default()).await;
    }

    /// A client with no replica behind it.
    pub fn client(&self) -> kube::Client {
        server::client(self.world.clone(), usize::MAX)
    }

    /// Each of its plans takes a random time, of up to `longest_plan`.
    pub fn start_replica(&self, options: Options, longest_plan: Duration) -> Replica {
        let number = self.replicas.replace(self.replicas.get() + 1);
        let runtime = Runtime::simulated(self.runtime.now(), self.runtime.rng().u64(..), longest_plan);
        let (world, cloud, (stop, stopped)) = (self.world.clone(), self.cloud.clone(), oneshot::channel());
        let client = server::client(world.clone(), number);
        let provider = async |host| Ok(SimulatedCloud::new(host, cloud, world));
        let run = run_embedded(options, runtime, client, provider, stopped.map(drop));
        Replica { number, stop: Some(stop), task: spawn_local(run.map(|exit| exit.map_err(|error| error.to_string()))) }
    }
}

/// Dropping it is a crash.
pub struct Replica {
    pub number: usize,
    stop: Option<oneshot::Sender<()>>,
    task: JoinHandle<Result<(), String>>,
}

impl Replica {
    /// As SIGTERM would.
    pub fn terminate(&mut self) {
        self.stop = None;
    }

    /// How it ended, once it has. After that, do not ask again.
    pub fn exit(&mut self) -> Option<Result<(), String>> {
        let exit = self.task.is_finished().then(|| tokio::task::unconstrained(&mut self.task).now_or_never())??;
        Some(exit.unwrap_or_else(|panic| Err(panic.to_string())))
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.task.abort();
    }
}
