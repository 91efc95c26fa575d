//! Notice that the cloud will take an instance away, or has found it broken.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interruption {
    /// The `reason` label of `karpenter_nodeclaims_disrupted_total`.
    pub reason: &'static str,
    pub urgency: Urgency,
    /// How long the instance's offering is not launched again.
    pub avoid_offering_for: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// The instance is likely to be taken. It is replaced first, within budgets, if a safer offering will do.
    Likely,
    /// The instance has days left. At most a fifth of its pool is drained for that at a time.
    Scheduled,
    /// The instance stops within minutes, so even the pods that cannot be evicted get a new node now.
    Imminent,
    /// The drain waits for no PodDisruptionBudget, annotation or grace period. Ask `Host::repairable` first.
    Broken,
}

impl Interruption {
    pub const fn new(reason: &'static str, urgency: Urgency) -> Self {
        Self { reason, urgency, avoid_offering_for: None }
    }

    pub const fn avoiding_offering_for(self, duration: Duration) -> Self {
        Self { avoid_offering_for: Some(duration), ..self }
    }
}
