//! What an audit finds.

use std::fmt;

/// One way in which a plan is wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub rule: Rule,
    pub detail: String,
}

/// The rule that a plan breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// Every pod that needs a node is placed once or reported, and no other is.
    Accounting,
    /// Pods go only to nodes that exist and stay.
    Destination,
    Resources,
    NodeSelector,
    Taint,
    HostPort,
    Volume,
    Feature,
    /// Resource claims, extended resources that devices serve, and shares of a GPU.
    Devices,
    Spread,
    Affinity,
    AntiAffinity,
    /// Another pod's anti-affinity.
    Repelled,
    /// A claim stays within what its pool allows, and has something to launch.
    Pool,
    /// What a claim says of its own price, size and options is true.
    Claim,
    Weight,
    Limit,
    /// Where a limit binds, higher priority goes first.
    Priority,
    Reservation,
    MinValues,
    /// A static pool is filled to `replicas`, and no further.
    Replicas,
    /// A pod that is reported as unschedulable fits nowhere.
    MissedPlacement,
    /// A gang gets all that it needs or nothing, within its domain, and moves leave it whole.
    Gang,
    /// A node may be removed for the stated reason.
    Eligibility,
    Budget,
    Pdb,
    DoNotDisrupt,
    /// Consolidation saves enough.
    Saving,
    SpotToSpot,
    /// Nodes that never initialised are removed, and no blocker or zero budget keeps one that has expired.
    Overdue,
    /// Every managed node that stays has one reason, which is true.
    Kept,
    Cost,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.rule, self.detail)
    }
}

/// Makes a [`Fault`] from a rule's name and a format string.
macro_rules! fault {
    ($rule:ident, $($detail:tt)+) => {
        $crate::Fault { rule: $crate::Rule::$rule, detail: format!($($detail)+) }
    };
}
pub(crate) use fault;
