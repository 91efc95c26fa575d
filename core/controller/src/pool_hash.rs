//! The annotations by which a claim is seen to have drifted from its pool's template.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_crds::condition::{DRIFTED, VALIDATION_SUCCEEDED};
use joiner_crds::{Conditioned, HASH_VERSION as CURRENT, NodeClaim, NodePool};
use joiner_state::Index;
use kube::ResourceExt;

use crate::message::Edit;
use crate::objects::{HASH, HASH_VERSION, annotation, name_of, pool_of};

/// The hash that the pool and its new claims should carry.
pub(crate) fn hash_of(index: &Index, pool: &NodePool) -> String {
    let computed = pool.spec.template.hash();
    let Some(written) = annotation(pool, HASH).filter(|written| *written != computed) else { return computed };
    // If another controller hashed this same template differently, overwriting its hash would replace every node.
    let is_observed =
        pool.condition(VALIDATION_SUCCEEDED).is_some_and(|it| it.observed_generation == pool.metadata.generation);
    let is_on_a_claim = |hash: &str| claims_of(index, pool).any(|claim| annotation(&**claim, HASH) == Some(hash));
    let is_trusted = annotation(pool, HASH_VERSION) == Some(CURRENT)
        && is_observed
        && is_on_a_claim(written)
        && !is_on_a_claim(&computed);
    if is_trusted { written.into() } else { computed }
}

/// The pool as a leader would annotate it.
pub(crate) fn with_hash(index: &Index, pool: &NodePool) -> NodePool {
    let mut new = pool.clone();
    new.annotations_mut().extend([(HASH.into(), hash_of(index, pool)), (HASH_VERSION.into(), CURRENT.into())]);
    new
}

/// The claims that must get the pool's new hash or hash version before the pool does, or they would look drifted.
pub(crate) fn claims_to_rehash(index: &Index, pool: &NodePool) -> Vec<Edit<NodeClaim>> {
    let hash = hash_of(index, pool);
    let is_current = annotation(pool, HASH_VERSION) == Some(CURRENT);
    let migrate = |old: &Arc<NodeClaim>| {
        let mut new = (**old).clone();
        new.annotations_mut().insert(HASH_VERSION.into(), CURRENT.into());
        // One that has drifted keeps its old hash, and so stays drifted.
        if old.condition(DRIFTED).is_none() {
            new.annotations_mut().insert(HASH.into(), hash.clone());
        }
        Edit::new(old, new)
    };
    let is_older = |claim: &&Arc<NodeClaim>| !is_current && annotation(&***claim, HASH_VERSION) != Some(CURRENT);
    let mut claims: Vec<_> = claims_of(index, pool).filter(is_older).map(migrate).collect();
    // Joiner sees no drift in these. After a hand-back Karpenter would, unless they have the pool's hash.
    let mut is_equal = BTreeMap::new();
    for old in claims_of(index, pool).filter(|claim| annotation(&***claim, HASH_VERSION) == Some(CURRENT)) {
        let Some(own) = annotation(&**old, HASH).filter(|own| *own != hash) else { continue };
        if *is_equal.entry(own).or_insert_with(|| pool.spec.template.is_equal_to_hash(own)) {
            let mut new = (**old).clone();
            new.annotations_mut().insert(HASH.into(), hash.clone());
            claims.push(Edit::new(old, new));
        }
    }
    claims
}

fn claims_of<'a>(index: &'a Index, pool: &'a NodePool) -> impl Iterator<Item = &'a Arc<NodeClaim>> {
    index.claims().filter(|claim| pool_of(claim) == name_of(pool))
}
