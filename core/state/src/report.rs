//! By-products of a snapshot: values for the status of objects, and notes for users.

use std::fmt;

use joiner_model::{Obstacle, Resources, Text};

use crate::ObjectKey;

/// Something that was dropped or assumed. Displays as a sentence that begins with the object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    pub object: ObjectKey,
    pub remark: Remark,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[non_exhaustive]
pub enum Remark {
    #[error("is left alone: its node class is a {kind} of {group}, which belongs to another provider")]
    ForeignClass { group: Text, kind: Text },
    #[error("has no effect while the feature gate {gate} is off")]
    GateOff { gate: &'static str },
    #[error("refers to {missing}, which is not in the input; it is planned as if that imposed nothing")]
    Missing { missing: ObjectKey },
    #[error("has a mistake: {field} {problem}")]
    Invalid { field: Text, problem: Text },
    #[error("gets no node, because it {why}")]
    NotDemand { why: &'static str },
    #[error("has no known price: its instance type, zone or capacity type is in no catalogue")]
    NoPrice,
    #[error("runs on node {node}, which is not in the input, so it is left out")]
    NodeMissing { node: Text },
    #[error("uses PersistentVolumeClaim {claim}, which is not bound yet; it is assumed to bind where the pod goes")]
    AssumedToBind { claim: Text },
    #[error("has no status, so the evictions that it allows are worked out from the pods in the input")]
    BudgetEstimated,
    #[error("is labelled for pool {pool} but has no NodeClaim of ours, so it is never disrupted")]
    NoClaim { pool: Text },
    #[error("has registered, but its Node is not there, so it counts as leaving")]
    NoNode,
    #[error("is not applied: {why}")]
    NotApplied { why: Text },
    #[error("is edited: it is scaled from {from} pods to {to}")]
    Scaled { from: u32, to: u32 },
    #[error("is edited: its template is new, so all its pods ({pods}) are replaced, without what webhooks would add")]
    NewTemplate { pods: u32 },
}

impl Remark {
    /// Whether the input is probably wrong, as against merely incomplete.
    pub fn is_warning(&self) -> bool {
        matches!(self, Self::Invalid { .. } | Self::NotApplied { .. })
    }

    pub(crate) fn about(self, object: &ObjectKey) -> Note {
        Note { object: object.clone(), remark: self }
    }
}

/// A field that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fault {
    pub(crate) field: Text,
    pub(crate) problem: Text,
}

impl Fault {
    pub(crate) fn new(field: &str, problem: impl fmt::Display) -> Self {
        Self { field: field.into(), problem: format!("is not valid: {problem}").into() }
    }
}

impl From<Fault> for Remark {
    fn from(Fault { field, problem }: Fault) -> Self {
        Self::Invalid { field, problem }
    }
}

impl From<Fault> for Obstacle {
    fn from(Fault { field, problem }: Fault) -> Self {
        Self::Invalid { field, problem }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.object, self.remark)
    }
}

/// The reason and message of a condition that is False.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub reason: &'static str,
    pub message: String,
}

/// A CapacityBuffer's resolved size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BufferSize {
    pub replicas: u32,
    /// The name and generation of its PodTemplate, if it refers to one.
    pub template: Option<(Text, i64)>,
}

/// What a pool's status reports: its launched nodes that are not leaving.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub capacity: Resources,
    pub nodes: u32,
}

/// The workloads of the input stand for too many pods.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{workload} brings the input to {pods} pods, and the limit is {}; lower its {field}", crate::MAX_PODS)]
pub struct TooManyPods {
    pub workload: ObjectKey,
    /// `spec.replicas` or `spec.parallelism`.
    pub field: &'static str,
    pub pods: u64,
}
