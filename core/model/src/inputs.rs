//! The time, the seed and the settings: what a plan depends on besides the cluster.

use crate::{Price, SignedDuration, Timestamp};

/// The same snapshot and inputs always give the same plan.
#[derive(Clone, Debug, PartialEq)]
pub struct Inputs {
    pub now: Timestamp,
    pub seed: u64,
    pub effort: Effort,
    pub preference_policy: PreferencePolicy,
    pub min_values_policy: MinValuesPolicy,
    /// What a node costs beyond its price, such as an agent's licence. It affects choices, but no reported total.
    pub node_fixed_cost: Price,
    /// The share of the removed nodes' price that a consolidation move must save, from 0 to 1.
    pub consolidation_margin: f64,
    /// How long a registered node may take to initialise before it is replaced.
    pub initialization_timeout: SignedDuration,
    pub spot_to_spot: bool,
    pub node_repair: bool,
}

impl Default for Inputs {
    fn default() -> Self {
        Self {
            now: Timestamp::UNIX_EPOCH,
            seed: 0,
            effort: Effort(100),
            preference_policy: PreferencePolicy::Respect,
            min_values_policy: MinValuesPolicy::Strict,
            node_fixed_cost: Price::ZERO,
            consolidation_margin: 0.05,
            initialization_timeout: SignedDuration::from_hours(1),
            spot_to_spot: false,
            node_repair: false,
        }
    }
}

/// How long to look for a cheaper packing, in percent of the usual number of search steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effort(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PreferencePolicy {
    Respect,
    Ignore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MinValuesPolicy {
    Strict,
    BestEffort,
}
