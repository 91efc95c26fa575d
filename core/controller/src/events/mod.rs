//! Kubernetes events, with repeats muted. They give way to all other writes, and are dropped before they pile up.

pub(crate) mod reasons;

use std::borrow::Cow;
use std::fmt::Display;
use std::hash::BuildHasher;
use std::time::Duration;

use fastrand::Rng;
use joiner_cloud::EventReason;
use joiner_crds::{NodeClaim, NodePool};
use joiner_model::{Pod, Text, Timestamp};
use joiner_state::NodeRecord;
use k8s_openapi::api::core::v1::ObjectReference;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::client::{Api, Call, Lane};
use crate::objects::{name_of, uid_of};

const BACKLOG: usize = 1000;
const LONGEST_MESSAGE: usize = 1000;
const SPACING: Duration = Duration::from_millis(20);
/// So many are written in a row and then share one pause, which saves a wake-up for each.
const BURST: usize = 20;

/// The object that an event is about.
#[derive(Clone, Debug)]
pub(crate) struct Subject {
    api_version: Cow<'static, str>,
    kind: Cow<'static, str>,
    namespace: Option<Text>,
    name: Text,
    uid: Text,
}

impl From<&Pod> for Subject {
    fn from(pod: &Pod) -> Self {
        Self { namespace: Some(pod.namespace.clone()), ..Self::new("v1", "Pod", pod.name.clone(), pod.uid.clone()) }
    }
}

impl From<&NodeRecord> for Subject {
    fn from(node: &NodeRecord) -> Self {
        Self::new("v1", "Node", node.name.clone(), node.uid.clone())
    }
}

impl From<&NodeClaim> for Subject {
    fn from(claim: &NodeClaim) -> Self {
        Self::new("karpenter.sh/v1", "NodeClaim", name_of(claim).into(), uid_of(claim).into())
    }
}

impl From<&NodePool> for Subject {
    fn from(pool: &NodePool) -> Self {
        Self::new("karpenter.sh/v1", "NodePool", name_of(pool).into(), uid_of(pool).into())
    }
}

impl From<&ObjectReference> for Subject {
    fn from(object: &ObjectReference) -> Self {
        let field = |value: &Option<String>| value.clone().unwrap_or_default();
        Self {
            api_version: field(&object.api_version).into(),
            kind: field(&object.kind).into(),
            namespace: object.namespace.as_deref().map(Into::into),
            name: field(&object.name).into(),
            uid: field(&object.uid).into(),
        }
    }
}

impl Subject {
    fn new(api_version: &'static str, kind: &'static str, name: Text, uid: Text) -> Self {
        Self { api_version: api_version.into(), kind: kind.into(), namespace: None, name, uid }
    }
}

pub(crate) struct Event {
    subject: Subject,
    reason: String,
    is_warning: bool,
    message: String,
    at: Timestamp,
}

pub(crate) struct Recorder {
    backlog: mpsc::Sender<Event>,
    /// By the hash of an object's uid and a reason.
    muted_until: FxHashMap<u64, Timestamp>,
    now: Timestamp,
}

impl Recorder {
    /// The receiver is for [`write`]. If it is dropped, so is every event.
    pub(crate) fn new() -> (Self, mpsc::Receiver<Event>) {
        let (backlog, events) = mpsc::channel(BACKLOG);
        (Self { backlog, muted_until: FxHashMap::default(), now: Timestamp::UNIX_EPOCH }, events)
    }

    pub(crate) fn set_time(&mut self, now: Timestamp) {
        self.now = now;
    }

    pub(crate) fn publish(&mut self, subject: Subject, reason: EventReason, message: impl Display) -> bool {
        let (key, now) = (FxBuildHasher.hash_one((&subject.uid, reason.name)), self.now);
        // Half of the backlog is reserved for warnings.
        let is_full = self.backlog.capacity() <= if reason.is_warning { 0 } else { BACKLOG / 2 };
        if is_full || self.muted_until.get(&key).is_some_and(|until| now < *until) {
            return false;
        }
        if self.muted_until.len() == self.muted_until.capacity() {
            self.muted_until.retain(|_, until| now < *until);
            self.muted_until.reserve(self.muted_until.len());
        }
        self.muted_until.insert(key, now + reason.muted);
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        let (is_warning, reason) = (reason.is_warning, reason.name.into());
        self.backlog.try_send(Event { subject, reason, is_warning, message, at: now }).is_ok()
    }
}

pub(crate) async fn write(api: Api, mut events: mpsc::Receiver<Event>, mut rng: Rng) {
    let (mut burst, mut has_complained) = (Vec::new(), false);
    while events.recv_many(&mut burst, BURST).await > 0 {
        let next = Instant::now() + SPACING * burst.len() as u32;
        for event in burst.drain(..) {
            match api.send(event.creation(&mut rng)).await {
                Ok(()) => has_complained = false,
                Err(error) if !std::mem::replace(&mut has_complained, true) => {
                    tracing::warn!(%error, "cannot write events")
                }
                Err(_) => {}
            }
        }
        sleep_until(next).await;
    }
}

impl Event {
    fn creation(self, rng: &mut Rng) -> Call {
        let Self { subject, reason, is_warning, message, at } = self;
        let Subject { api_version, kind, namespace, name, uid } = subject;
        let time = format!("{at:.0}");
        // A name has at most 253 characters, and each of its parts ends in a letter or digit.
        let stem = name[..name.floor_char_boundary(230)].trim_end_matches(['.', '-']);
        let event = json!({
            "metadata": {"name": format!("{stem}.{:x}", rng.u64(..))},
            "involvedObject": {"apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "uid": uid},
            "type": if is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": message,
            "source": {"component": "karpenter"},
            "reportingComponent": "karpenter",
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        });
        let path = format!("/api/v1/namespaces/{}/events", namespace.as_deref().unwrap_or("default"));
        Call::post(path, &event).in_lane(Lane::Events)
    }
}
