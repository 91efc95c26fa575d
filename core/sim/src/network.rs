//! The way from the replicas to the API server, which tests can watch and make fail.

use std::collections::BTreeSet;
use std::time::Duration;

use http::Method;

use crate::api::Resource;

/// What goes wrong between the replicas and the API server. By default nothing does.
#[derive(Clone, Debug, Default)]
pub struct Network {
    /// Every request is refused, and every watch breaks.
    pub is_down: bool,
    /// The replicas whose requests get no answer.
    pub partitioned: BTreeSet<usize>,
    /// The replicas whose requests for the lease fail. They go on acting until they notice.
    pub without_lease_access: BTreeSet<usize>,
    /// The watches of these resources show nothing, and do not say so.
    pub stalled_watches: BTreeSet<Resource>,
    /// The share of writes that fail, and of those that succeed but whose reply is lost.
    pub failed_writes: f64,
    pub lost_replies: f64,
    /// The longest that a write is on its way. It lands even if its sender has crashed meanwhile.
    pub write_delay: Duration,
}

/// A write that has left a replica.
pub struct Sent<'a> {
    pub replica: usize,
    pub method: &'a Method,
    pub path: &'a str,
}
