//! The annotations by which a claim is seen to have drifted from its pool's template.

use std::collections::HashMap;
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

/// Annotates the pool. Returns the claims, before and after, that must get its new hash or hash version first.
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
    let is_older = |claim: &&Arc<NodeClaim>| !is_current && annotation(&***claim, HASH_VERSION) != Some(CURRENT);
    let mut claims: Vec<_> = claims_of(state, pool).filter(is_older).map(migrate).collect();
    // Joiner sees no drift in these. After a hand-back Karpenter would, unless they have the pool's hash.
    let mut is_equal = HashMap::new();
    for old in claims_of(state, pool).filter(|claim| annotation(&***claim, HASH_VERSION) == Some(CURRENT)) {
        let Some(own) = annotation(&**old, HASH).filter(|own| *own != hash) else { continue };
        if *is_equal.entry(own).or_insert_with(|| pool.spec.template.is_equal_to_hash(own)) {
            let mut new = (**old).clone();
            new.annotations_mut().insert(HASH.into(), hash.clone());
            claims.push((old.clone(), new));
        }
    }
    *pool = stamped(state, pool);
    claims
}

fn claims_of<'a>(state: &'a State, pool: &'a NodePool) -> impl Iterator<Item = &'a Arc<NodeClaim>> {
    state.index.claims().filter(|claim| pool_of(claim) == name_of(pool))
}
