//! How far each claim's launch has come.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use joiner_cloud::{CloudError, Instance};
use joiner_crds::NodeClaim;
use kube::ResourceExt;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::FleetRequest;
use crate::lock;

/// Longer than a claim may take to launch.
const ATTEMPT_TTL: Duration = Duration::from_mins(6);
/// CreateFleet's burst limit. Further launches wait before they build a request, which saves memory.
const AT_ONCE: usize = 50;

pub(crate) struct Attempts {
    /// By NodeClaim UID. A cache that evicts lazily would not do: a stored request keeps its templates from being
    /// deleted.
    latest: Mutex<HashMap<Option<String>, (Attempt, Instant)>>,
    permits: Semaphore,
    leads_since: OnceLock<Timestamp>,
}

#[derive(Clone)]
pub(super) enum Attempt {
    /// The client token with this number may have launched an instance. The request is kept if it must be sent again.
    InDoubt(u32, Option<Arc<FleetRequest>>),
    /// No client token below this number launched anything. The error is that of the last.
    Refused(u32, CloudError),
    Launched(Arc<Instance>),
}

impl Default for Attempts {
    fn default() -> Self {
        Self { latest: Mutex::default(), permits: Semaphore::new(AT_ONCE), leads_since: OnceLock::new() }
    }
}

impl Attempts {
    pub(super) fn of(&self, claim: &NodeClaim) -> Option<Attempt> {
        lock(&self.latest).get(&claim.uid()).map(|(attempt, _)| attempt.clone())
    }

    pub(super) fn record(&self, claim: &NodeClaim, attempt: Attempt) {
        lock(&self.latest).insert(claim.uid(), (attempt, Instant::now()));
    }

    pub(crate) async fn expire_old(&self) {
        loop {
            tokio::time::sleep(Duration::from_mins(1)).await;
            lock(&self.latest).retain(|_, (_, at)| at.elapsed() < ATTEMPT_TTL);
        }
    }

    pub(super) async fn permit(&self) -> Option<SemaphorePermit<'_>> {
        self.permits.acquire().await.ok()
    }

    pub(crate) fn note_leadership(&self) {
        self.leads_since.get_or_init(Timestamp::now);
    }

    /// Whether an earlier leader may have launched it.
    pub(super) fn has_inherited(&self, claim: &NodeClaim) -> bool {
        claim.creation_timestamp().zip(self.leads_since.get()).is_none_or(|(created, since)| created.0 <= *since)
    }
}
