//! The controller on virtual time.

mod report;
mod scenario;

use std::time::Duration;

pub use report::{Nodes, Outage, Outages, Pods, Point, Report, Waits};
pub use scenario::{Action, Cloud, Delays, Event, Scenario};

/// An object or an event that the simulated API server refused.
#[derive(Debug, thiserror::Error)]
#[error("{origin}: {message}")]
pub struct Error {
    pub origin: String,
    pub message: String,
}

/// Blocks until the end. `progress` is told how much time has been simulated, the warm-up included.
pub fn simulate(_scenario: Scenario, _progress: impl FnMut(Duration)) -> Result<Report, Error> {
    Err(Error { origin: "the simulator".into(), message: "is not built yet".into() })
}
