//! What edits change. Both clusters are brought to rest, so that moves which were due anyway are not put down to them.

use joiner_model::{Inputs, Price, Snapshot};

use super::cost;
use super::rest::Cluster;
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
        let rest = Cluster::with_patience(snapshot, inputs).settle();
        Self {
            drifted: claims.filter(|claim| claim.drift.is_some()).count(),
            launched: rest.moves.iter().map(|step| step.launched.len()).sum(),
            removed: rest.moves.iter().map(|step| step.removed.len()).sum(),
            unschedulable: rest.plan.unschedulable.len(),
            unpriced: rest.cluster.snapshot.nodes.iter().filter(|node| node.price.is_none()).count(),
            cost: cost(&rest.cluster.snapshot),
        }
    }
}
