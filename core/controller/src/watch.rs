//! Lists and watches that say whether they are current.
//!
//! kube's watcher reports a failure but not the recovery, so it cannot tell a quiet kind from a broken watch.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use http_body_util::BodyExt;
use joiner_model::{SignedDuration, Timestamp};
use joiner_state::RawObject;
use kube::Resource;
use kube::api::{ListParams, WatchParams};
use kube::core::{ApiResource, Request, Status};
use kube::runtime::watcher::Event;
use serde::Deserialize;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use crate::back_off::doubling;
use crate::client::{Api, ApiError, Call, JSON, Page, unanswered};
use crate::message::{Inbox, Message, Signal, Source};

/// The server ends each watch after this long, so one that outlasts it by much has a dead connection.
const WATCH_SECONDS: u32 = 55;
/// The longest that the client library allows.
const UNDISTURBED_WATCH_SECONDS: u32 = 290;
const SLACK: Duration = Duration::from_secs(15);
/// A watch that breaks and is back within this time still counts as current: a healthy one may lag as much.
const BRIEF_BREAK: Duration = Duration::from_secs(2);
/// After a longer break, watches are this short until one has caught up.
const CATCH_UP_SECONDS: u32 = 1;
/// How often an optional kind that is missing or forbidden is asked for again.
const REDISCOVERY: Duration = Duration::from_secs(30);
/// An API server that is starting refuses what it will soon serve. A kind that was there keeps its state this long.
const STARTUP_GRACE: Duration = Duration::from_secs(10);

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

pub(crate) struct NewWatch {
    source: Source,
    resource: ApiResource,
    kind: String,
    is_optional: bool,
}

impl NewWatch {
    pub(crate) async fn run(self, api: Api, inbox: Inbox, is_undisturbed: bool) {
        let Self { source, resource, kind, is_optional } = self;
        let request = Request::new(RawObject::url_path(&resource, None));
        Watch {
            api,
            inbox,
            source,
            kind,
            request,
            seconds: if is_undisturbed { UNDISTURBED_WATCH_SECONDS } else { WATCH_SECONDS },
            version: None,
            is_behind: false,
            is_absent: false,
            was_served: false,
        }
        .run(is_optional)
        .await;
    }
}

/// How long a watch may last before its connection counts as dead.
fn longest(seconds: u32) -> Duration {
    Duration::from_secs(seconds.into()) + SLACK
}

struct Watch {
    api: Api,
    inbox: Inbox,
    source: Source,
    kind: String,
    request: Request,
    /// How long the server is asked to keep each watch open.
    seconds: u32,
    /// Where to resume. `None` calls for a list.
    version: Option<String>,
    /// It has a version to resume from, and has been reported as not synced.
    is_behind: bool,
    is_absent: bool,
    was_served: bool,
}

impl Watch {
    async fn run(mut self, is_optional: bool) {
        let (mut failures, mut missing_since) = (0, None);
        loop {
            let started = Instant::now();
            let Err(error) = self.follow(failures > 0).await else {
                (failures, missing_since) = (0, None);
                // Something in between may be closing every watch at once.
                sleep_until(started + Duration::from_secs(1)).await;
                continue;
            };
            let is_missing = is_optional && matches!(error.code, Some(403 | 404));
            missing_since = is_missing.then(|| missing_since.unwrap_or_else(Instant::now));
            if missing_since.is_some_and(|since| !self.was_served || since.elapsed() >= STARTUP_GRACE) {
                self.was_served = false;
                if !std::mem::replace(&mut self.is_absent, true) {
                    tracing::info!(kind = self.kind, %error, "carrying on without an optional kind");
                }
                self.version = None;
                self.pass(Event::Init).await;
                self.pass(Event::InitDone).await;
                self.report(true).await;
                sleep(REDISCOVERY).await;
                continue;
            }
            failures = if started.elapsed() > SLACK { 1 } else { failures + 1 };
            let wait = doubling(200, failures, 10_000).max(error.retry_after).unsigned_abs();
            // Any other answer may mean that the server no longer has the version, or never had it.
            if !matches!(error.code, None | Some(401 | 429 | 500 | 502 | 503)) {
                self.version = None;
            }
            if self.version.is_some()
                && failures == 1
                && wait < BRIEF_BREAK
                && !self.is_behind
                && started.elapsed() < longest(self.seconds)
            {
                tracing::debug!(kind = self.kind, %error, "a watch broke, and is resumed");
                sleep(wait).await;
                continue;
            }
            // As when its CRD's conversion webhook is down: lists fail or hang, and watches are told to come back later.
            let has_hung = self.version.is_none() && started.elapsed() > SLACK;
            let may_skip = is_optional && error.code != Some(410) && (failures > 3 || has_hung);
            self.inbox.signal(Signal::WatchFailed { kind: self.kind.clone(), error, may_skip }).await;
            self.is_behind = true;
            sleep(wait).await;
        }
    }

    /// Returns when the server ends the watch.
    async fn follow(&mut self, is_after_break: bool) -> Result<(), ApiError> {
        let is_resumed = self.version.is_some();
        let version = match self.version.clone() {
            Some(version) => version,
            None => {
                let version = self.list().await?;
                self.is_behind = false;
                version
            }
        };
        self.version = Some(version.clone());
        let seconds = if self.is_behind { CATCH_UP_SECONDS } else { self.seconds };
        let call = self.call(self.request.watch(&WatchParams::default().timeout(seconds), &version))?;
        let (title, deadline) = (call.title(), Instant::now() + longest(seconds));
        let patience = if is_after_break && is_resumed && !self.is_behind { BRIEF_BREAK } else { Duration::MAX };
        let opened = timeout(patience, self.api.open(call, JSON)).await;
        let mut body = opened.map_err(|error| unanswered(&title, &error))??;
        if !self.is_behind {
            self.report(true).await;
        }
        self.was_served = true;
        if std::mem::take(&mut self.is_absent) {
            tracing::info!(kind = self.kind, "found an optional kind");
        }
        let (mut line, began, mut busy) = (Vec::new(), Instant::now(), Duration::ZERO);
        while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(|error| unanswered(&title, &error))? {
            let data = frame.map_err(|error| unanswered(&title, &error))?.into_data().unwrap_or_default();
            let (mut rest, received) = (&data[..], Instant::now());
            // Reading from a slice cannot fail.
            while std::io::BufRead::read_until(&mut rest, b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
                self.take_line(&title, &line).await?;
                line.clear();
            }
            busy += received.elapsed();
        }
        // With a backlog, there is hardly any waiting for the next event.
        self.is_behind &= busy > began.elapsed() / 2;
        Ok(())
    }

    async fn take_line(&mut self, title: &str, line: &[u8]) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct Line {
            r#type: String,
            object: RawObject,
        }
        // If this event is unreadable or an error, the watch must start again from a list.
        self.version = None;
        let Line { r#type, object } = serde_json::from_slice(line).map_err(|error| unanswered(title, &error))?;
        let version = object.meta().resource_version.clone();
        match r#type.as_str() {
            "ADDED" | "MODIFIED" => self.pass(Event::Apply(object)).await,
            "DELETED" => self.pass(Event::Delete(object)).await,
            "BOOKMARK" => {}
            _ => {
                let status: Status = serde_json::from_str(object.json().get()).unwrap_or_default();
                let seconds = status.details.map_or(0, |details| details.retry_after_seconds);
                let (code, retry_after) = (Some(status.code), SignedDuration::from_secs(seconds.into()));
                return Err(ApiError { request: title.into(), code, message: status.message, retry_after });
            }
        }
        self.version = version;
        Ok(())
    }

    async fn list(&self) -> Result<String, ApiError> {
        let mut params = ListParams::default().limit(Page::SIZE);
        loop {
            let page: Page = self.api.fetch(self.call(self.request.list(&params))?).await?;
            if params.continue_token.is_none() {
                self.report(false).await;
                self.pass(Event::Init).await;
            }
            for object in page.items.into_iter().flatten() {
                self.pass(Event::InitApply(object)).await;
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                self.pass(Event::InitDone).await;
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
    }

    fn call(&self, request: Result<http::Request<Vec<u8>>, kube::core::request::Error>) -> Result<Call, ApiError> {
        Ok(Call::get(request.map_err(|error| unanswered(&self.kind, &error))?.uri().to_string()))
    }

    async fn pass(&self, event: Event<RawObject>) {
        self.inbox.send(Message::Watch(self.source, event)).await;
    }

    async fn report(&self, is_synced: bool) {
        self.inbox.signal(Signal::WatchSynced { kind: self.kind.clone(), is_synced }).await;
    }
}
