//! The controller on virtual time, in a simulated cluster. The same scenario always gives the same report.
//!
//! The controller and the KWOK provider are the production code. They run on tokio's paused clock, and their client is
//! served in process:
//!
//! - `api` stores objects as Kubernetes' API server does, and `server` speaks its HTTP, through a [`Network`] that can fail.
//! - `models` stand in for kube-scheduler, the workload controllers and the kubelets. They use the store directly.
//! - `world` owns the store and the models, and runs each model when an object that it cares for has changed.
//! - `cloud` adds shortages and interruptions to the KWOK provider, and `meter` turns what happens into a [`Report`],
//!   with `billing` for its costs.
//!
//! [`simulate`] plays a timeline. Tests drive a [`Simulation`] themselves.

mod api;
mod billing;
mod cloud;
mod meter;
mod models;
mod network;
mod report;
mod scenario;
mod server;
mod simulation;
mod world;

use std::time::Duration;

pub use api::json::Fields;
pub use api::{Key, MOST_REPLICAS, Refusal, Resource, Store, Write};
pub use network::{Network, Sent};
pub use report::{CommitmentAdvice, CommitmentCost, Nodes, Outage, Outages, Pods, Point, Report, Waits};
pub use scenario::{Action, Cloud, Delays, Event, Scenario};
pub use simulation::{Replica, Simulation};
pub use world::World;

/// An object or an event that the simulated API server refused.
#[derive(Debug, thiserror::Error)]
#[error("{origin}: {message}")]
pub struct Error {
    pub origin: String,
    pub message: String,
}

/// The most points in a report's series, after the first.
const POINTS: u32 = 1000;

/// Blocks until the end. `progress` is told how much time has been simulated, the warm-up included.
pub fn simulate(scenario: Scenario, mut progress: impl FnMut(Duration)) -> Result<Report, Error> {
    let Scenario { objects, cloud, planning, timeline, start, warm_up, duration, seed, delays } = scenario;
    let failed =
        |message: &dyn ToString| Error { origin: "the simulated controller".into(), message: message.to_string() };
    let options = joiner_controller::Options::undisturbed(planning).map_err(|error| failed(&error))?;
    Simulation::run(cloud, delays, start - warm_up, seed, async |simulation| {
        simulation.world().import(objects)?;
        let mut replica = simulation.start_replica(options, Duration::from_millis(100));
        let mut timeline = timeline.peekable();
        let points = POINTS.min(duration.as_secs().max(1).try_into().unwrap_or(POINTS));
        simulation.sleep_until(start).await;
        simulation.world().start_measuring();
        for at in (0..=points).map(|point| duration * point / points) {
            while let Some(event) = timeline.next_if(|event| event.at <= at) {
                simulation.sleep_until(start + event.at).await;
                let done = simulation.world().act(event.action);
                done.map_err(|refusal| Error { origin: event.origin, message: refusal.message })?;
            }
            simulation.sleep_until(start + at).await;
            if let Some(exit) = replica.exit() {
                return Err(failed(&exit.err().unwrap_or_else(|| "has stopped".into())));
            }
            simulation.world().add_point();
            progress(warm_up + at);
        }
        Ok(simulation.world().report())
    })
    .map_err(|error| failed(&error))?
}
