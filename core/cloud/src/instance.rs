//! Cloud instances.

use std::collections::BTreeMap;

use joiner_model::{Resources, Timestamp};

use crate::Shortage;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instance {
    /// What its Node will have in `spec.providerID`.
    pub provider_id: String,
    /// The name of the claim that it was launched for.
    pub claim: Option<String>,
    pub launched: Timestamp,
    pub image_id: Option<String>,
    /// Added to the claim, whose own labels win.
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub capacity: Resources,
    pub allocatable: Resources,
    /// Cheaper offerings that its launch tried in vain.
    pub shortages: Vec<Shortage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    Terminating,
    /// Also for an instance that never existed.
    Gone,
}
