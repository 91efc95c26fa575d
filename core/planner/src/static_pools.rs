//! Pools that keep a set number of nodes.

use joiner_model::{NewClaim, Node, Resources, Snapshot, keys};

use crate::claim::largest;
use crate::problem::market::{Market, Seller, daemons_on};
use crate::problem::templates;

/// One pool may ask for any number of replicas; a round launches at most this many, and the next goes on.
const MOST_AT_ONCE: i64 = 1000;

/// How many more nodes `limits.nodes` lets a pool have. Those on their way out still count.
pub(crate) fn room_under_limit(snapshot: &Snapshot, seller: &Seller) -> i64 {
    let limit = seller.pool.limits.get(keys::NODES).copied().unwrap_or(i64::MAX);
    limit - members(snapshot, seller).count() as i64
}

/// Replicas less the nodes that are staying; negative when there are too many.
pub(crate) fn shortfall(snapshot: &Snapshot, seller: &Seller) -> i64 {
    let staying = members(snapshot, seller).filter(|node| !node.leaving).count() as i64;
    seller.pool.replicas.map_or(0, |replicas| i64::from(replicas) - staying)
}

fn members<'a>(snapshot: &'a Snapshot, seller: &'a Seller) -> impl Iterator<Item = &'a Node> {
    snapshot.nodes.iter().map(|node| &**node).filter(|node| node.pool() == Some(&seller.pool.name))
}

/// The claims that bring the static pools up to their replicas, without names.
pub(crate) fn missing_claims(snapshot: &Snapshot, market: &Market) -> Vec<NewClaim> {
    let mut claims = Vec::new();
    for seller in market.sellers.iter().filter(|seller| seller.pool.replicas.is_some()) {
        let wanted = shortfall(snapshot, seller).min(room_under_limit(snapshot, seller)).clamp(0, MOST_AT_ONCE);
        if let Some(claim) = claim_from_template(snapshot, market, seller).filter(|_| wanted > 0) {
            claims.extend(std::iter::repeat_n(claim, wanted as usize));
        }
    }
    claims
}

/// `None` if the pool cannot launch now.
pub(crate) fn claim_from_template(snapshot: &Snapshot, market: &Market, seller: &Seller) -> Option<NewClaim> {
    let Seller { pool, offers, .. } = seller;
    let template = market.templates[seller.templates.clone()].first().filter(|_| pool.unusable.is_none())?;
    let has_slot = |&offer: &usize| offers.all[offer].offering.reservation.as_ref().is_none_or(|r| r.remaining > 0);
    let options = || seller.allowed.intersection(&offers.available).filter(has_slot);
    let cheapest = options().next()?;
    let mut overhead = Resources::default();
    daemons_on(snapshot, pool, offers, template, cheapest).for_each(|daemon| overhead.add(&daemon.shape.requests));
    Some(NewClaim {
        name: Default::default(),
        pool: pool.name.clone(),
        labels: template.labels.clone(),
        requirements: templates::requirements_of(pool),
        min_values: pool.min_values.clone(),
        min_values_relaxed: false,
        requests: Resources::default(),
        expected: offers.choice(cheapest, template, overhead),
        largest_capacity: largest(options().map(|offer| &offers.all[offer].instance_type.capacity)),
        price_overlaid: options().any(|offer| offers.all[offer].offering.overlaid),
        capacity_overlaid: options().any(|offer| offers.all[offer].instance_type.overlaid),
        pods: Vec::new(),
    })
}
