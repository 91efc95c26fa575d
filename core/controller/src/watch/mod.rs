//! Lists and watches that say whether they are current.
//!
//! kube's watcher reports a failure but not the recovery, so it cannot tell a quiet kind from a broken watch.

mod batch;
mod stream;
pub(crate) mod thread;

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::Timestamp;
use kube::core::ApiResource;
use stream::NewWatch;
use tokio::runtime::Handle;

use crate::client::{Api, ApiError};
use crate::message::Source;

/// Where watches run, and the client that only they use.
pub(crate) struct Watcher {
    pub(crate) thread: Handle,
    pub(crate) api: Api,
}

/// Which kinds are watched, and whether each is current. Every replica watches.
#[derive(Default)]
pub(crate) struct Watches {
    synced: BTreeMap<String, bool>,
    optional: BTreeSet<String>,
    unstarted: Vec<NewWatch>,
    unsynced_since: Option<Timestamp>,
    now: Timestamp,
}

impl Watches {
    pub(crate) fn set_time(&mut self, now: Timestamp) {
        // The first watches are asked for before the clock is set.
        if self.now == Timestamp::UNIX_EPOCH {
            self.unsynced_since = self.unsynced_since.map(|_| now);
        }
        self.now = now;
    }

    /// An optional kind that the server lacks or forbids is empty, and is asked for again. Following twice does nothing.
    pub(crate) fn follow(&mut self, source: Source, resource: ApiResource) {
        // Several APIs have a PodGroup.
        let kind = format!("{} of {}", resource.kind, resource.api_version);
        if !self.synced.contains_key(&kind) {
            let is_optional = matches!(source, Source::Index(kind) if kind.is_optional());
            self.set(kind.clone(), false);
            self.optional.extend(is_optional.then(|| kind.clone()));
            self.unstarted.push(NewWatch { source, resource, kind, is_optional });
        }
    }

    pub(crate) fn take_unstarted(&mut self) -> Vec<NewWatch> {
        std::mem::take(&mut self.unstarted)
    }

    pub(crate) fn set(&mut self, kind: String, is_synced: bool) {
        self.synced.insert(kind, is_synced);
        let is_behind = self.synced.values().any(|is_synced| !is_synced);
        self.unsynced_since = is_behind.then(|| self.unsynced_since.unwrap_or(self.now));
    }

    /// With `may_skip`, stops waiting for the kind, unless required kinds are failing too.
    pub(crate) fn fail(&mut self, kind: String, error: &ApiError, may_skip: bool) {
        let is_skipped = may_skip && self.synced.iter().all(|(it, is_synced)| *is_synced || self.optional.contains(it));
        if is_skipped {
            tracing::error!(kind, %error, "cannot watch an optional kind, and goes by its last state");
        } else if error.code != Some(410) {
            let fix = if error.is_not_found() { "; install its CustomResourceDefinition" } else { "" };
            tracing::error!(kind, %error, "cannot watch a kind, and only drains deleted nodes meanwhile{fix}");
        }
        self.set(kind, is_skipped);
    }

    pub(crate) fn are_synced(&self) -> bool {
        self.unsynced_since.is_none()
    }

    pub(crate) fn unsynced_since(&self) -> Option<Timestamp> {
        self.unsynced_since
    }

    pub(crate) fn unsynced(&self) -> Vec<String> {
        self.synced.iter().filter(|(_, is_synced)| !**is_synced).map(|(kind, _)| kind.clone()).collect()
    }
}
