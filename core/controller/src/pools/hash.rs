//! The annotations by which a claim is seen to have drifted from its pool's template.

use std::sync::Arc;

use joiner_crds::condition::{DRIFTED, VALIDATION_SUCCEEDED};
use joiner_crds::{Conditioned, HASH_VERSION as CURRENT, NodeClaim, NodePool};
use kube::ResourceExt;

use crate::events::reasons;
use crate::objects::{HASH, HASH_VERSION, annotation, name_of, pool_of};
use crate::state::State;

/// The hash that the pool and its new claims should carry.
pub(crate) fn hash_of(state: &State, pool: &NodePool) -> String {
    let computed = pool.spec.template.hash();
    let Some(written) = annotation(pool, HASH).filter(|written| *written != computed) else { return computed };
    // If another controller stamped this very template and its claims differently, overwriting would replace them all.
    let is_observed =
        pool.condition(VALIDATION_SUCCEEDED).is_some_and(|it| it.observed_generation == pool.metadata.generation);
    let is_on_a_claim = |hash: &str| claims_of(state, pool).any(|claim| annotation(&**claim, HASH) == Some(hash));
    let is_trusted = annotation(pool, HASH_VERSION) == Some(CURRENT)
        && is_observed
        && is_on_a_claim(written)
        && !is_on_a_claim(&computed);
    if is_trusted { written.into() } else { computed }
}

/// The pool as a leader would annotate it.
pub(crate) fn stamped(state: &State, pool: &NodePool) -> NodePool {
    let mut new = pool.clone();
    new.annotations_mut().extend([(HASH.into(), hash_of(state, pool)), (HASH_VERSION.into(), CURRENT.into())]);
    new
}

/// Annotates the pool. Returns the claims, before and after, that must move to our hash version before it does.
pub(super) fn stamp(state: &mut State, pool: &mut NodePool) -> Vec<(Arc<NodeClaim>, NodeClaim)> {
    let hash = hash_of(state, pool);
    if hash != pool.spec.template.hash() {
        let message = "the template hashes to another value than the pool and its claims carry; theirs is kept";
        state.events.publish(&*pool, reasons::HASH_KEPT, message);
    }
    let is_current = annotation(pool, HASH_VERSION) == Some(CURRENT);
    let migrate = |old: &Arc<NodeClaim>| {
        let mut new = (**old).clone();
        new.annotations_mut().insert(HASH_VERSION.into(), CURRENT.into());
        // One that has drifted keeps its old hash, and so stays drifted.
        if old.condition(DRIFTED).is_none() {
            new.annotations_mut().insert(HASH.into(), hash.clone());
        }
        (old.clone(), new)
    };
    let is_older = |claim: &&Arc<NodeClaim>| annotation(&***claim, HASH_VERSION) != Some(CURRENT);
    let claims = if is_current { Vec::new() } else { claims_of(state, pool).filter(is_older).map(migrate).collect() };
    *pool = stamped(state, pool);
    claims
}

fn claims_of<'a>(state: &'a State, pool: &'a NodePool) -> impl Iterator<Item = &'a Arc<NodeClaim>> {
    state.index.claims().filter(|claim| pool_of(claim) == name_of(pool))
}
