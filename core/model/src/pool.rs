//! NodePools.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Catalog, DisruptionReason, Labels, Requirements, SignedDuration, Taint, Text, Timestamp, Window};

/// A NodePool whose node class is ours.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Pool {
    pub name: Text,
    pub weight: u32,
    /// Why it launches nothing, as a phrase that follows "pool NAME": "is being deleted".
    pub unusable: Option<Text>,
    /// The template's labels and the class label. The planner adds the pool label.
    pub labels: Labels,
    pub requirements: Requirements,
    pub min_values: BTreeMap<Text, u32>,
    pub taints: Vec<Taint>,
    pub startup_taints: Vec<Taint>,
    /// In the units of [`crate::Resources`], `nodes` and `joiner.sh/hourly-cost`. Here zero is a limit, and absent is none.
    pub limits: BTreeMap<Text, i64>,
    /// The largest share of its CPUs that may be spot, from 0 to 1.
    pub max_spot: Option<f64>,
    /// While its `NodeRegistrationHealthy` condition is False: why, and since when.
    pub registration_failure: Option<(Text, Timestamp)>,
    /// Set for a static pool.
    pub replicas: Option<u32>,
    /// With NodeOverlays, observed capacity and known shortages applied.
    pub catalog: Arc<Catalog>,
    /// The features that its nodes declare, once one of them has reported.
    pub features: Option<BTreeSet<Text>>,
    pub disruption: DisruptionPolicy,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DisruptionPolicy {
    pub consolidation: ConsolidationPolicy,
    /// `None` is `Never`.
    pub consolidate_after: Option<SignedDuration>,
    pub budgets: Vec<Budget>,
    /// The pool's own [`crate::Inputs::consolidation_margin`].
    pub margin: Option<f64>,
    pub canary: Option<Canary>,
    /// See [`crate::keys::RESUME_DRIFT`].
    pub resumed: Option<Timestamp>,
}

/// A drift goes to so many nodes first, and to the rest once those have been healthy for so long.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Canary {
    pub nodes: Allowance,
    pub soak: SignedDuration,
}

impl Canary {
    /// How many nodes go first, in a pool of `total`.
    pub fn size(self, total: u32) -> usize {
        self.nodes.of(total).max(1) as usize
    }
}

impl Default for DisruptionPolicy {
    fn default() -> Self {
        Self {
            consolidation: ConsolidationPolicy::WhenEmptyOrUnderutilized,
            consolidate_after: Some(SignedDuration::ZERO),
            budgets: vec![Budget { nodes: Allowance::Percent(10), reasons: None, window: None }],
            margin: None,
            canary: None,
            resumed: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConsolidationPolicy {
    WhenEmpty,
    WhenEmptyOrUnderutilized,
    Balanced,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    pub nodes: Allowance,
    /// `None` is every reason.
    pub reasons: Option<Vec<DisruptionReason>>,
    /// `None` is always.
    pub window: Option<Window>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Allowance {
    Count(u32),
    Percent(u32),
}

impl Budget {
    pub fn applies_to(&self, reason: DisruptionReason) -> bool {
        self.reasons.as_ref().is_none_or(|reasons| reasons.contains(&reason))
    }
}

impl Allowance {
    pub fn of(self, total: u32) -> u32 {
        match self {
            Self::Count(nodes) => nodes,
            Self::Percent(percent) => total.saturating_mul(percent).div_ceil(100),
        }
    }

    pub fn is_zero(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(0))
    }
}
