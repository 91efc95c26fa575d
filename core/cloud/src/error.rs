//! How a call to the cloud can fail.

use joiner_model::{Labels, Text};

/// A failure that may pass. The call is tried again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CloudError {
    /// One of a fixed set of CamelCase words: it becomes a condition's reason and a metric's label.
    pub reason: &'static str,
    pub message: String,
}

impl CloudError {
    pub fn new(reason: &'static str, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LaunchError {
    /// Nothing was launched. The claim is deleted, and its pods are planned again without these offerings.
    #[error("{message}")]
    InsufficientCapacity { shortages: Vec<Shortage>, message: String },
    /// Nothing was launched. The claim is deleted.
    #[error("{0}")]
    ClassNotReady(String),
    /// Nothing was launched. The claim gets this annotation, for whichever process tries it again.
    #[error("{error}")]
    Refused { error: CloudError, annotation: (String, String) },
    /// An instance may or may not have been launched.
    #[error(transparent)]
    Failed(#[from] CloudError),
}

/// An offering that the cloud could not supply.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shortage {
    pub instance_type: Text,
    /// The offering's labels, as in the catalogue.
    pub offering: Labels,
}
