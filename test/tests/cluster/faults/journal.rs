//! Every write that a replica sent, and who holds the lease.

use std::collections::BTreeMap;
use std::sync::Mutex;

use tokio::time::Instant;

use crate::faults::lock;

/// One run of the controller, numbered as its log is.
pub(crate) type Replica = usize;

#[derive(Clone)]
pub(crate) struct Write {
    /// When it reached the proxy.
    pub(crate) at: Instant,
    pub(crate) replica: Replica,
    /// The method and path.
    pub(crate) request: String,
}

impl Write {
    fn is_of_lease(&self) -> bool {
        self.request.contains("/leases")
    }
}

#[derive(Default)]
pub(crate) struct Journal {
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    last_renewal: Option<Write>,
    /// All but the lease's.
    writes: Vec<Write>,
    counts: BTreeMap<&'static str, usize>,
}

impl Journal {
    /// In the simulated cloud a launch and a termination are writes too.
    pub(crate) fn note_sent(&self, write: Write) {
        if !write.is_of_lease() {
            lock(&self.entries).writes.push(write);
        }
    }

    pub(crate) fn note_accepted(&self, write: Write) {
        if write.is_of_lease() {
            lock(&self.entries).last_renewal = Some(write);
        }
    }

    pub(crate) fn last_renewal(&self) -> Option<Write> {
        lock(&self.entries).last_renewal.clone()
    }

    pub(crate) fn writes(&self) -> Vec<Write> {
        lock(&self.entries).writes.clone()
    }

    pub(crate) fn count(&self, what: &'static str) {
        *lock(&self.entries).counts.entry(what).or_default() += 1;
    }

    pub(crate) fn counts(&self) -> BTreeMap<&'static str, usize> {
        lock(&self.entries).counts.clone()
    }
}
