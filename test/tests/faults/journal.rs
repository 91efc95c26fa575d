//! Every write that a replica sent, and who held the lease at the time.

use std::collections::BTreeMap;
use std::sync::Mutex;

use tokio::sync::Notify;
use tokio::time::Instant;

use crate::lock;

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
    written: Notify,
}

#[derive(Default)]
struct Entries {
    last_renewal: Option<Write>,
    /// All but the lease's.
    writes: Vec<Write>,
    findings: Vec<String>,
    counts: BTreeMap<&'static str, usize>,
}

impl Journal {
    /// In the simulated cloud a launch and a termination are writes too.
    pub(crate) fn note_sent(&self, write: Write) {
        if write.is_of_lease() {
            return;
        }
        let (Write { replica, request, .. }, mut entries) = (&write, lock(&self.entries));
        if entries.last_renewal.as_ref().is_none_or(|renewal| renewal.replica != *replica) {
            entries.findings.push(format!("replica {replica} wrote without the lease: {request}"));
        }
        if request.starts_with("DELETE") && request.contains("/pods/") {
            entries.findings.push(format!("replica {replica} went past the disruption budgets: {request}"));
        }
        entries.writes.push(write);
        self.written.notify_one();
    }

    pub(crate) fn note_accepted(&self, write: Write) {
        if write.is_of_lease() {
            let before = lock(&self.entries).last_renewal.replace(write.clone());
            if before.is_some_and(|before| before.replica != write.replica) {
                self.count("changes of leader");
            }
        }
    }

    pub(crate) fn last_renewal(&self) -> Option<Write> {
        lock(&self.entries).last_renewal.clone()
    }

    pub(crate) fn writes(&self) -> Vec<Write> {
        lock(&self.entries).writes.clone()
    }

    pub(crate) async fn next_write(&self, method: &str, path: &str) {
        let before = lock(&self.entries).writes.len();
        let is_it = |write: &Write| write.request.starts_with(method) && write.request.contains(path);
        while !lock(&self.entries).writes[before..].iter().any(is_it) {
            self.written.notified().await;
        }
    }

    pub(crate) fn count(&self, what: &'static str) {
        *lock(&self.entries).counts.entry(what).or_default() += 1;
    }

    pub(crate) fn counts(&self) -> BTreeMap<&'static str, usize> {
        lock(&self.entries).counts.clone()
    }

    pub(crate) fn findings(&self) -> Vec<String> {
        lock(&self.entries).findings.clone()
    }
}
