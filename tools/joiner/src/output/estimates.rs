//! Which of a report's prices are estimates.

use joiner_model::{Estimate, Pool, keys};

use crate::Loaded;

/// Spot is left out if no node has it and no pool allows it.
pub(super) fn of(loaded: &Loaded) -> Vec<&Estimate> {
    let snapshots = || [&loaded.snapshot].into_iter().chain(&loaded.unedited);
    let pools = || snapshots().flat_map(|snapshot| &snapshot.pools);
    let allows_spot =
        |pool: &Pool| pool.requirements.get(keys::CAPACITY_TYPE).is_none_or(|it| it.matches(Some(keys::SPOT)));
    let uses_spot = loaded.snapshot.nodes.iter().any(|node| keys::capacity_type_of(&node.labels) == keys::SPOT)
        || pools().any(|pool| allows_spot(pool));
    let mut estimates = Vec::new();
    for estimate in pools().map(|pool| &pool.catalog).chain(&loaded.node_catalogs).flat_map(|it| &it.estimates) {
        if !estimates.contains(&estimate) && (uses_spot || &*estimate.subject != keys::SPOT) {
            estimates.push(estimate);
        }
    }
    estimates
}

/// The words that go beside a headline.
pub(super) fn caveat(loaded: &Loaded) -> Option<String> {
    let subjects = Vec::from_iter(of(loaded).into_iter().map(|it| &*it.subject));
    (!subjects.is_empty()).then(|| format!("(estimated prices: {})", subjects.join(", ")))
}
