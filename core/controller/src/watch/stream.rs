//! One kind's list and watch, and their recovery from a break.

use std::io::{self, ErrorKind::TimedOut};
use std::time::Duration;

use http_body_util::BodyExt;
use joiner_model::SignedDuration;
use joiner_state::RawObject;
use kube::Resource;
use kube::api::{ListParams, WatchParams};
use kube::client::Body;
use kube::core::{ApiResource, Request, Status};
use kube::runtime::watcher::Event;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::batch::{self, Batch, Line};
use super::thread::Awake;
use crate::back_off::doubling;
use crate::client::{Api, ApiError, Call, JSON, Page, unanswered};
use crate::message::{Inbox, Message, Signal, Source};
use crate::options::Options;

/// A watch that outlasts its time-out by this much has a dead connection.
const SLACK: Duration = Duration::from_secs(15);
/// A watch that breaks and is back within this time still counts as current: a healthy one may lag as much.
const BRIEF_BREAK: Duration = Duration::from_secs(2);
/// After a longer break, watches are this short until one has caught up.
const CATCH_UP_SECONDS: u32 = 1;
/// After a large batch, the thread stays awake this long for the next.
const END_OF_BURST: Duration = Duration::from_millis(50);
/// How soon an optional kind that is missing or forbidden is asked for again. The wait doubles up to the second value.
const REDISCOVERY_MILLISECONDS: (i64, i64) = (30_000, 120_000);
/// An API server that is starting refuses what it will soon serve. A kind that was there keeps its state this long.
const STARTUP_GRACE: Duration = Duration::from_secs(10);

pub(crate) struct NewWatch {
    pub(super) source: Source,
    pub(super) resource: ApiResource,
    pub(super) kind: String,
    pub(super) is_optional: bool,
}

impl NewWatch {
    /// Watches with the same `origin` pass on their batches at the same moments.
    pub(crate) fn run(
        self,
        api: Api,
        inbox: Inbox,
        options: &Options,
        origin: Instant,
    ) -> impl Future<Output = ()> + use<> {
        let Self { source, resource, kind, is_optional } = self;
        let request = Request::new(RawObject::url_path(&resource, None));
        Watch {
            api,
            inbox,
            source,
            kind,
            request,
            seconds: options.watch_seconds,
            period: batch::period(source, options),
            origin,
            version: None,
            is_behind: false,
            absences: 0,
            was_served: false,
        }
        .run(is_optional)
    }
}

/// How long a watch may last before its connection counts as dead.
fn longest(seconds: u32) -> Duration {
    Duration::from_secs(seconds.into()) + SLACK
}

/// The memory that a page takes stays with this thread, so pages grow only with the list.
fn page_size(listed: u32) -> u32 {
    (listed / 16).clamp(100, Page::SIZE)
}

struct Watch {
    api: Api,
    inbox: Inbox,
    source: Source,
    kind: String,
    request: Request,
    /// How long the server is asked to keep each watch open.
    seconds: u32,
    period: Duration,
    origin: Instant,
    /// Where to resume. `None` calls for a list.
    version: Option<String>,
    /// It has a version to resume from, and has been reported as not synced.
    is_behind: bool,
    /// How many times in a row an optional kind has been missing.
    absences: u32,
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
                self.absences = self.absences.saturating_add(1);
                if self.absences == 1 {
                    tracing::info!(kind = self.kind, %error, "carrying on without an optional kind");
                }
                self.version = None;
                self.pass(Event::Init).await;
                self.pass(Event::InitDone).await;
                self.report(true).await;
                let (first, longest) = REDISCOVERY_MILLISECONDS;
                sleep(doubling(first, self.absences, longest).unsigned_abs()).await;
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
        let (is_resumed, awake) = (self.version.is_some(), Awake::new());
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
        let body = opened.map_err(|error| unanswered(&title, &error))??;
        if !self.is_behind {
            self.report(true).await;
        }
        self.was_served = true;
        if std::mem::take(&mut self.absences) > 0 {
            tracing::info!(kind = self.kind, "found an optional kind");
        }
        let _awake = self.is_behind.then_some(awake);
        self.read_events(&title, body, deadline).await
    }

    async fn read_events(&mut self, title: &str, mut body: Body, deadline: Instant) -> Result<(), ApiError> {
        let (mut batch, began, mut busy) = (Batch::new(self.period, self.origin), Instant::now(), Duration::ZERO);
        let (mut has_ended, mut burst) = (false, None::<(Instant, Awake)>);
        while !has_ended {
            let next = batch.due().into_iter().chain(burst.as_ref().map(|(end, _)| *end)).min();
            let due = async {
                sleep_until(next.unwrap_or(deadline)).await;
                // The connection's task may have more to pass on.
                yield_now().await;
            };
            let frame = tokio::select! { biased; frame = body.frame() => Some(frame), () = due => None };
            match frame {
                Some(Some(frame)) => {
                    batch.push(&frame.map_err(|error| unanswered(title, &error))?.into_data().unwrap_or_default());
                    if !batch.is_full() {
                        continue;
                    }
                }
                Some(None) => has_ended = true,
                None if burst.take_if(|(end, _)| Some(*end) == next).is_some() => continue,
                None if next.is_none() => return Err(unanswered(title, &io::Error::from(TimedOut))),
                None => {}
            }
            let now = Instant::now();
            burst = batch.is_large().then(|| (now + END_OF_BURST, Awake::new()));
            for line in batch.take(now) {
                self.take_line(title, line).await?;
            }
            busy += now.elapsed();
        }
        // With a backlog, there is hardly any waiting for the next event.
        self.is_behind &= busy > began.elapsed() / 2;
        Ok(())
    }

    async fn take_line(&mut self, title: &str, line: serde_json::Result<Line>) -> Result<(), ApiError> {
        // If this event is unreadable or an error, the watch must start again from a list.
        self.version = None;
        let Line { r#type, object } = line.map_err(|error| unanswered(title, &error))?;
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
        let (mut params, mut listed) = (ListParams::default(), 0);
        // Before the request, so that the index knows which objects our own writes have changed since the list began.
        self.pass(Event::Init).await;
        loop {
            params.limit = Some(page_size(listed));
            listed += page_size(listed);
            let page: Page = self.api.fetch(self.call(self.request.list(&params))?).await?;
            if params.continue_token.is_none() {
                self.report(false).await;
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

#[cfg(test)]
mod tests {
    use joiner_state::Kind;
    use kube::Client;
    use tokio::sync::mpsc;

    use super::*;
    use crate::driver::Driver;

    #[tokio::test]
    async fn the_index_hears_of_a_list_before_the_server_answers() {
        let silent = tower::service_fn(|_| std::future::pending::<Result<http::Response<Body>, tower::BoxError>>());
        let (kind, (sender, mut messages)) = (Kind::NodeClaim, mpsc::channel(1));
        let watch = NewWatch {
            source: Source::Index(kind),
            resource: kind.api_resource(),
            kind: "a".into(),
            is_optional: false,
        };
        tokio::spawn(watch.run(
            Api(Client::new(silent, "default")),
            Inbox(sender),
            &Driver::for_test().view.options,
            Instant::now(),
        ));
        let first = timeout(Duration::from_secs(60), messages.recv()).await;
        assert!(matches!(first, Ok(Some(Message::Watch(_, Event::Init)))));
    }
}
