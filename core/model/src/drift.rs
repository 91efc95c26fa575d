//! How far a pool has got with replacing its drifted nodes.

use std::fmt;

use crate::{Text, Timestamp};

/// Of a pool that has nodes whose template or class is out of date.
#[derive(Clone, Debug, PartialEq)]
pub struct DriftProgress {
    pub pool: Text,
    pub up_to_date: u32,
    pub total: u32,
    pub hold: Option<DriftHold>,
}

/// Why no further node is replaced for now. Displays as a clause whose subject is the drift.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum DriftHold {
    #[error("goes to its canary nodes first")]
    Canary,
    #[error("waits for its canary nodes to soak until {until:.0}")]
    Soaking { until: Timestamp },
    #[error("waits, since {why}")]
    Starting { why: Text },
    #[error("has halted, since {why}")]
    Halted { why: Text },
}

impl DriftProgress {
    /// A word for conditions and JSON.
    pub fn state(&self) -> &'static str {
        match self.hold {
            None => "Replacing",
            Some(DriftHold::Canary) => "Canary",
            Some(DriftHold::Soaking { .. }) => "Soaking",
            Some(DriftHold::Starting { .. }) => "Starting",
            Some(DriftHold::Halted { .. }) => "Halted",
        }
    }
}

impl fmt::Display for DriftProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} nodes are up to date", self.up_to_date, self.total)?;
        self.hold.iter().try_for_each(|hold| write!(f, "; the drift {hold}"))
    }
}
