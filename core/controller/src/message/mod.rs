//! What the driver, the modules and the executor say to each other.

mod command;
mod job;
mod signal;

pub(crate) use command::{Command, DeletionCause, Edit, Orphan, PlanInput, PodList, ReadyPods, Step};
pub(crate) use job::{Job, MoveId};
use joiner_cloud::{CloudError, Request};
use joiner_model::{SignedDuration, Text};
use joiner_state::{Kind, Object, RawObject};
use kube::runtime::watcher::Event;
use rustc_hash::FxHashMap;
pub(crate) use signal::{LaunchOutcome, Signal, Solved, When};
use tokio::sync::{mpsc, oneshot};

use crate::clean_up::Cached;
use crate::client::ApiError;
use crate::metrics::Scrape;

/// What reaches the driver from other tasks.
#[expect(clippy::large_enum_variant, reason = "most messages are watch events, which are the large ones")]
pub(crate) enum Message {
    Watch(Source, Event<RawObject>),
    /// The API server's answer to a write or to a consistent read.
    Object(Object),
    Signal(Signal),
    Query(Query),
    Provider(Request),
}

/// What a watch follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Index(Kind),
    NodeClasses,
    VolumeAttachments,
}

/// Questions from the HTTP ports, and from start-up and shutdown.
pub(crate) enum Query {
    Status(oneshot::Sender<Status>),
    Scrape(oneshot::Sender<Scrape>),
    CleanUp(oneshot::Sender<Cached>),
    /// The resource version of each claim or node, by name.
    Versions(Kind, oneshot::Sender<FxHashMap<Text, Text>>),
}

#[derive(Debug)]
pub(crate) struct Status {
    pub(crate) is_leading: bool,
    pub(crate) unsynced_kinds: Vec<String>,
    pub(crate) running_commands: usize,
}

/// The way to the driver. It handles one task's messages in the order that they were sent.
#[derive(Clone)]
pub(crate) struct Inbox(pub(crate) mpsc::Sender<Message>);

impl Inbox {
    pub(crate) async fn send(&self, message: Message) {
        if self.0.send(message).await.is_err() {
            // The driver has stopped, and so will the process. Nothing may go on without it.
            std::future::pending().await
        }
    }

    pub(crate) async fn signal(&self, signal: Signal) {
        self.send(Message::Signal(signal)).await;
    }

    /// Never returns if the driver has stopped, or panicked while it answered. Callers have their own deadlines.
    pub(crate) async fn ask<T>(&self, query: impl FnOnce(oneshot::Sender<T>) -> Query) -> T {
        let (reply, answer) = oneshot::channel();
        self.send(Message::Query(query(reply))).await;
        match answer.await {
            Ok(answer) => answer,
            Err(_) => std::future::pending().await,
        }
    }
}

/// Why a command did not finish.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Cloud(#[from] CloudError),
    #[error("{0}")]
    Other(String),
    #[error("an internal error, which is logged above")]
    Panic,
}

impl Failure {
    pub(crate) fn retry_after(&self) -> SignedDuration {
        if let Self::Api(error) = self { error.retry_after } else { SignedDuration::ZERO }
    }

    /// The object changed or went while we decided. The watch will say how.
    pub(crate) fn is_stale_read(&self) -> bool {
        matches!(self, Self::Api(error) if error.is_conflict() || error.is_not_found())
    }
}
