//! NodePools.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Catalog, DisruptionReason, Labels, Requirements, SignedDuration, Taint, Text};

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
    /// In the units of [`crate::Resources`], and `nodes`. Here zero is a limit, and absent is none.
    pub limits: BTreeMap<Text, i64>,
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
}

impl Default for DisruptionPolicy {
    fn default() -> Self {
        Self {
            consolidation: ConsolidationPolicy::WhenEmptyOrUnderutilized,
            consolidate_after: Some(SignedDuration::ZERO),
            budgets: vec![Budget { nodes: Allowance::Percent(10), reasons: None, window: None }],
            margin: None,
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
    pub fn is_zero(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(0))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// As the user wrote it: five cron fields or a name such as `@daily`, in UTC.
    pub schedule: Text,
    pub duration: SignedDuration,
}
