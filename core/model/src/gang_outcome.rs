//! What a plan does for a gang.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::{Gang, GangObstacle, Labels, Refusal, Text, Unschedulable};

#[derive(Clone, Debug, PartialEq)]
pub struct GangOutcome {
    pub gang: Arc<Gang>,
    pub result: Result<GangPlacement, Arc<GangRefusal>>,
}

/// Where the plan puts the members that a gang still needs for its minimum.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GangPlacement {
    /// Names among the plan's claims. They may hold other pods and gangs too.
    pub claims: Vec<Text>,
    /// Nodes of the snapshot.
    pub nodes: Vec<Text>,
    /// By the name of each group that has topology keys.
    pub domains: BTreeMap<Text, Labels>,
}

/// Why a gang gets nothing. Displays as a clause whose subject is the gang. `group` is empty for the root.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum GangRefusal {
    #[error(transparent)]
    Obstacle(GangObstacle),
    #[error("needs {needed} pods{}, and has {found} that can be scheduled", In(.group))]
    TooFewMembers { group: Text, needed: u32, found: u32 },
    #[error("needs {needed} subgroups{}, and has {found}", In(.group))]
    TooFewGroups { group: Text, needed: u32, found: u32 },
    #[error("needs one {key} for its pods{}: none has room for them, and no pool can choose one at launch", In(.group))]
    NoDomain { group: Text, key: Text },
    #[error("may use free room alone, which holds {fit} of the {needed} pods that it needs{}{}", In(.group), Within(.domain))]
    NoFreeRoom { group: Text, domain: Labels, needed: u32, fit: u32 },
    #[error("needs places for {needed} pods{}{}, and only {fit} would have one. Pod {pod}: {why}", In(.group), Within(.domain))]
    NoRoom { group: Text, domain: Labels, needed: u32, fit: u32, pod: Text, why: Unschedulable },
}

impl GangRefusal {
    /// Whether only an edit of the gang or of the pools can cure it.
    pub fn is_lasting(&self) -> bool {
        use Refusal::*;
        // A label that is refused only in this domain may be available in another.
        let is_lasting = |refusal: &Refusal, domain: &Labels| match refusal {
            Label { key, .. } => !domain.contains_key(key),
            Taint(_) | NoTerm | HostPort { .. } | TooLarge { .. } | TooManyVolumes { .. } | NoSingleType => true,
            _ => false,
        };
        match self {
            Self::Obstacle(obstacle) => !matches!(obstacle, GangObstacle::Missing | GangObstacle::BackOff { .. }),
            Self::NoRoom { why: Unschedulable::Refused(pools), domain, .. } => {
                !pools.is_empty() && pools.iter().all(|(_, refusal)| is_lasting(refusal, domain))
            }
            _ => false,
        }
    }
}

struct In<'a>(&'a str);

impl fmt::Display for In<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(f, " in subgroup {}", self.0) }
    }
}

struct Within<'a>(&'a Labels);

impl fmt::Display for Within<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut labels = self.0.iter().enumerate();
        labels.try_for_each(|(at, (key, value))| write!(f, "{}{key}={value}", if at == 0 { " within " } else { "," }))
    }
}
