//! The effect of edits. The cluster is simulated with and without them, so that moves which were due anyway do not
//! count.

use joiner_model::{Inputs, Price, Snapshot};

use super::cost;
use super::simulation::Cluster;
use crate::Loaded;

pub(crate) struct WhatIf {
    pub(crate) without: Outcome,
    pub(crate) with: Outcome,
}

pub(crate) struct Outcome {
    pub(crate) drifted: usize,
    pub(crate) launched: usize,
    pub(crate) removed: usize,
    pub(crate) unschedulable: usize,
    /// The nodes that `cost` leaves out.
    pub(crate) unpriced: usize,
    pub(crate) cost: Price,
    /// False if the simulation stopped with moves still to make.
    pub(crate) is_at_rest: bool,
}

impl WhatIf {
    /// `None` unless files were laid over a cluster.
    pub(crate) fn of(loaded: &Loaded) -> Option<Self> {
        let without = Outcome::of(loaded.unedited.as_ref()?, &loaded.inputs);
        Some(Self { without, with: Outcome::of(&loaded.snapshot, &loaded.inputs) })
    }
}

impl Outcome {
    fn of(snapshot: &Snapshot, inputs: &Inputs) -> Self {
        let claims = snapshot.nodes.iter().filter(|node| !node.leaving).filter_map(|node| node.claim.as_ref());
        let settled = Cluster::after_waiting(snapshot, inputs).settle();
        Self {
            drifted: claims.filter(|claim| claim.drift.is_some()).count(),
            launched: settled.moves.iter().map(|step| step.launched.len()).sum(),
            removed: settled.moves.iter().map(|step| step.removed.len()).sum(),
            unschedulable: settled.plan.unschedulable.len(),
            unpriced: settled.cluster.snapshot.nodes.iter().filter(|node| node.price.is_none()).count(),
            cost: cost(&settled.cluster.snapshot),
            is_at_rest: settled.is_at_rest,
        }
    }
}
