//! Why a pod cannot be placed.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Amount, DeviceRefusal, GangRefusal, Owner, Requirement, Taint, Text, Timestamp, keys};

#[derive(Clone, Debug, PartialEq)]
pub enum Unschedulable {
    /// Something about the pod itself is wrong.
    Obstacle(Obstacle),
    /// It fits on no node, and each pool, by descending weight, has a reason not to launch one.
    Refused(Vec<(Text, Refusal)>),
    /// Its gang, or its part of the gang, gets nothing.
    Gang { gang: Owner, why: Arc<GangRefusal> },
}

/// A problem with the pod itself that no new node would solve.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, thiserror::Error)]
pub enum Obstacle {
    #[error("selects nodes by {key}, which no new node can be given; select by another label")]
    RestrictedLabel { key: Text },
    #[error("{field} {problem}")]
    Invalid { field: Text, problem: Text },
    #[error("PersistentVolumeClaim {claim} {problem}")]
    Volume { claim: Text, problem: Text },
    #[error("has resource claims, and ignore-dra-requests is true")]
    ResourceClaims,
    /// `object` is a claim, template or class, as `Kind namespace/name`.
    #[error("{object} {problem}")]
    Device { object: Text, problem: Text },
    #[error("{object} has {field}, which is not simulated")]
    UnsimulatedDevice { object: Text, field: Text },
    #[error("did not bind to node {node}, which was launched for it; no other is launched before {until}")]
    BackOff { node: Text, until: Timestamp },
}

/// Why one pool cannot launch a node for a pod.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// The pool launches nothing, for this reason.
    Unusable(Text),
    /// The pool has `replicas`, so it does not launch nodes for pods.
    Static,
    /// The pool's requirements exclude every instance type.
    NoInstanceTypes,
    /// The pod does not tolerate this taint of the pool.
    Taint(Taint),
    /// No node of the pool would meet this, together with the pod's requirements on earlier keys.
    Label { key: Text, wanted: Requirement },
    /// The pod's node affinity has no term that any node could meet.
    NoTerm,
    /// The matching offerings have no capacity now.
    Unavailable,
    /// No type has enough of one resource.
    TooLarge { resource: Text, needed: i64, largest: i64 },
    /// No type attaches enough volumes of one CSI driver.
    TooManyVolumes { driver: Text, needed: i64, most: i64 },
    /// The pod would fit, but for what this DaemonSet, named `namespace/name`, takes of each node.
    DaemonTooLarge { daemon: Text, resource: Text, takes: i64 },
    /// Each request fits some type, but no type fits them all.
    NoSingleType,
    /// A new node would exceed the pool's `limits`.
    Limit { resource: Text, limit: i64 },
    /// A new node would exceed a CapacityQuota.
    Quota { quota: Text, resource: Text, limit: i64 },
    /// Only spot suits the pod, and the pool has its full share of that.
    MaxSpot,
    /// The options that suit the pod are too few for the pool's `minValues`.
    MinValues { key: Text, needed: u32, found: u32 },
    /// A DaemonSet uses the pod's host port.
    HostPort { port: u16 },
    /// The pod's topology spread allows none of the pool's domains.
    Spread { key: Text },
    /// The pod's affinity allows none of the pool's domains.
    Affinity { key: Text },
    /// The pod's anti-affinity allows none of the pool's domains.
    AntiAffinity { key: Text },
    /// Another pod's anti-affinity keeps the pod out.
    Repelled { key: Text },
    /// The pod must be on the node that has this PersistentVolumeClaim mounted.
    SharedVolume { claim: Text },
    /// The pod's workload has used up its share of this round's search steps.
    Effort,
    /// The pool's nodes do not declare a feature that the pod needs.
    MissingFeature { feature: Text },
    /// One node is being launched to learn which features the pool's nodes declare.
    FeaturesUnknown,
    /// The pool's nodes would not have the pod's devices.
    Devices(DeviceRefusal),
}

impl fmt::Display for Unschedulable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Events hold 1 KiB, and a cluster may have hundreds of pools.
        const SHOWN: usize = 5;
        let refusals = match self {
            Self::Obstacle(obstacle) => return obstacle.fmt(f),
            Self::Gang { gang, why } => return write!(f, "waits with its gang: {gang} {why}"),
            Self::Refused(refusals) if refusals.is_empty() => {
                return f.write_str("fits on no node, and there is no NodePool");
            }
            Self::Refused(refusals) => refusals,
        };
        let telling = Refusal::most_relevant_first(refusals);
        let sentences: Vec<_> = telling.iter().take(SHOWN).map(|(pool, refusal)| refusal.describe(pool)).collect();
        f.write_str(&sentences.join(". Also: "))?;
        match refusals.len().saturating_sub(SHOWN) {
            0 => Ok(()),
            more => write!(f, ". {more} more pools cannot take it either"),
        }
    }
}

impl Refusal {
    /// In the order in which they are reported. Pools that the pod was never meant for come last.
    pub fn most_relevant_first(refusals: &[(Text, Self)]) -> Vec<&(Text, Self)> {
        let mut sorted = Vec::from_iter(refusals);
        sorted.sort_by_key(|(_, refusal)| matches!(refusal, Self::Taint(_) | Self::Label { .. } | Self::Static));
        sorted
    }

    /// A clause whose subject is the pod.
    pub fn describe(&self, pool: &str) -> String {
        match self {
            Self::Unusable(why) => format!("pool {pool} {why}"),
            Self::Static => format!("pool {pool} is static, so it launches no node for a pod"),
            Self::NoInstanceTypes => format!("the requirements of pool {pool} exclude every instance type"),
            Self::Taint(taint) => format!("does not tolerate the taint {taint} of pool {pool}"),
            Self::Label { key, wanted } if wanted.is_impossible() => {
                format!("its requirements on {key} contradict each other, so no node of pool {pool} meets them")
            }
            Self::Label { key, wanted } => format!("needs {key} {wanted}, which pool {pool} does not offer"),
            Self::NoTerm => format!("its node affinity has only empty terms, which match no node of pool {pool}"),
            Self::Unavailable => format!("the offerings of pool {pool} that suit it have no capacity now"),
            Self::TooLarge { resource, needed, largest } => {
                let (needed, largest) = (Amount(resource, *needed), Amount(resource, (*largest).max(0)));
                format!(
                    "needs {needed} {}; the largest type in pool {pool} has {largest} left for pods",
                    unit(resource)
                )
            }
            Self::DaemonTooLarge { daemon, resource, takes } => format!(
                "DaemonSet {daemon} requests {} {} of each node, which leaves no room for it on any type in pool {pool}",
                Amount(resource, *takes),
                unit(resource)
            ),
            Self::SharedVolume { claim } => format!(
                "shares the ReadWriteOnce claim {claim} with other pods, and no node of pool {pool} holds them all"
            ),
            Self::Effort => {
                format!("its rules took too long to try on the nodes of pool {pool}; the next round goes on with it")
            }
            Self::TooManyVolumes { driver, needed, most } => {
                format!("needs {needed} volumes of {driver}; no type in pool {pool} attaches more than {most}")
            }
            Self::NoSingleType => format!("no type in pool {pool} has enough of all that it requests at once"),
            Self::Quota { quota, resource, limit } => {
                let limit = Amount(resource, *limit);
                format!("a node of pool {pool} would take CapacityQuota {quota} past its {resource} limit of {limit}")
            }
            Self::MaxSpot => format!("a spot node for it would take pool {pool} past its {}", keys::MAX_SPOT),
            Self::Limit { resource, limit } => {
                format!(
                    "a node for it would take pool {pool} past its {resource} limit of {}",
                    Amount(resource, *limit)
                )
            }
            Self::MinValues { key, needed, found } => {
                format!("pool {pool} asks for {needed} values of {key} (minValues), and the pod leaves {found}")
            }
            Self::HostPort { port } => format!("a DaemonSet takes host port {port} on the nodes of pool {pool}"),
            Self::Spread { key } => format!("its spread over {key} allows no domain that pool {pool} can launch in"),
            Self::Affinity { key } => format!("its pod affinity needs a {key} that pool {pool} cannot launch in"),
            Self::AntiAffinity { key } => {
                format!("its anti-affinity rules out every {key} that pool {pool} can launch in")
            }
            Self::Repelled { key } => {
                format!("other pods' anti-affinity keeps it out of every {key} that pool {pool} can launch in")
            }
            Self::MissingFeature { feature } => {
                format!("the nodes of pool {pool} do not declare the feature {feature}")
            }
            Self::Devices(why) => why.describe(pool),
            Self::FeaturesUnknown => format!("waits for a first node of pool {pool} to declare its features"),
        }
    }
}

fn unit(resource: &str) -> &str {
    if resource == keys::CPU { "CPUs" } else { resource }
}
