//! Pools that keep a set number of nodes.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use joiner_model::{
    Claim, Inputs, NewClaim, Node, Plan, Pool, Requirement, Requirements, Resources, Snapshot, Stage, keys, labels,
};

use crate::claim::{Names, largest};
use crate::problem::market::{Market, PoolEntry, daemons_on, quotas_of};
use crate::problem::offers::Offer;
use crate::problem::quota::{Account, Balances};
use crate::problem::{Problem, templates};

/// One pool may ask for any number of replicas; a round launches at most this many, and the next goes on.
const MAX_AT_ONCE: i64 = 1000;

/// How many more nodes `limits.nodes` lets a pool have. Leaving nodes still count.
pub(crate) fn room_under_limit(snapshot: &Snapshot, pool: &Pool) -> i64 {
    let limit = pool.limits.get(keys::NODES).copied().unwrap_or(i64::MAX);
    limit - members(snapshot, pool).count() as i64
}

/// Replicas less the nodes that are staying; negative when there are too many.
pub(crate) fn shortfall(snapshot: &Snapshot, pool: &Pool) -> i64 {
    let staying = || members(snapshot, pool).filter(|node| !node.leaving).count() as i64;
    pool.replicas.map_or(0, |replicas| i64::from(replicas) - staying())
}

fn members<'a>(snapshot: &'a Snapshot, pool: &'a Pool) -> impl Iterator<Item = &'a Node> {
    snapshot.nodes.iter().map(|node| &**node).filter(|node| node.pool() == Some(&pool.name))
}

/// A snapshot with gangs' virtual members, and with a node for each NodeClaim that a static pool lacks. The next round
/// will see those nodes too, so pods are planned onto them and not onto extra ones.
pub(crate) struct Expanded<'s> {
    pub(crate) snapshot: Cow<'s, Snapshot>,
    claims: Vec<NewClaim>,
}

impl<'s> Expanded<'s> {
    pub(crate) fn new(mut snapshot: Cow<'s, Snapshot>, inputs: &Inputs) -> Self {
        if let Cow::Owned(expanded) = snapshot.with_virtual_members() {
            snapshot = Cow::Owned(expanded);
        }
        let mut claims = missing_claims(&snapshot, inputs);
        let mut names = Names::default();
        for claim in &mut claims {
            claim.name = names.next(&claim.pool, |name| snapshot.nodes.iter().any(|node| &*node.name == name));
            expect(snapshot.to_mut(), claim, inputs);
        }
        Self { snapshot, claims }
    }

    /// Turns the added nodes in a plan for [`Self::snapshot`] back into NodeClaims.
    pub(crate) fn finish(self, mut plan: Plan) -> Plan {
        if !self.claims.is_empty() {
            let added = BTreeSet::from_iter(self.claims.iter().map(|claim| &claim.name));
            plan.hourly_cost.before = self.snapshot.bill(|node| !added.contains(&node.name), []);
        }
        for mut claim in self.claims {
            let placements = plan.placements.extract_if(.., |placement| placement.node == claim.name);
            claim.pods = placements.flat_map(|placement| placement.pods).collect();
            for places in plan.gangs.iter_mut().filter_map(|outcome| outcome.result.as_mut().ok()) {
                places.claims.extend(places.nodes.extract_if(.., |node| *node == claim.name));
            }
            plan.kept.retain(|kept| kept.node != claim.name);
            plan.claims.push(claim);
        }
        plan
    }
}

/// Adds the node that a claim is expected to become, and takes its slot if it is reserved.
fn expect(snapshot: &mut Snapshot, claim: &NewClaim, inputs: &Inputs) {
    let Some(pool) = snapshot.pool(&claim.pool).cloned() else { return };
    let Some((instance_type, offering)) = pool.catalog.offering_of(&claim.expected.labels) else { return };
    let mut node = Node {
        name: claim.name.clone(),
        labels: claim.expected.labels.clone(),
        taints: pool.taints.clone(),
        allocatable: claim.expected.allocatable.clone(),
        capacity: claim.largest_capacity.clone(),
        volume_limits: instance_type.volume_limits.clone(),
        features: pool.features.clone(),
        price: Some(claim.expected.price),
        highest_price: Some(claim.highest_price),
        on_demand: claim.expected.on_demand.clone(),
        stage: Stage::Requested,
        claim: Some(Claim { pool: Some(pool.name.clone()), created: inputs.now, ..Claim::default() }),
        ..Node::default()
    };
    let on_start = [(keys::HOSTNAME, &*claim.name), (keys::REGISTERED, "true"), (keys::INITIALIZED, "true")];
    node.labels.extend(labels(on_start));
    snapshot.nodes.push(Arc::new(node));

    let Some(taken) = &offering.reservation else { return };
    for pool in snapshot.pools.iter_mut().map(Arc::make_mut) {
        let offerings = Arc::make_mut(&mut pool.catalog).types.iter_mut().flat_map(|it| &mut it.offerings);
        let same = offerings.filter_map(|offering| offering.reservation.as_mut()).filter(|it| it.id == taken.id);
        same.for_each(|reservation| reservation.remaining = reservation.remaining.saturating_sub(1));
    }
}

/// The claims that bring the static pools up to their replicas, without names.
fn missing_claims(snapshot: &Snapshot, inputs: &Inputs) -> Vec<NewClaim> {
    let wanted = |pool: &Pool| match shortfall(snapshot, pool) {
        ..=0 => 0,
        missing => missing.min(room_under_limit(snapshot, pool)).min(MAX_AT_ONCE),
    };
    let mut claims = Vec::new();
    if snapshot.pools.iter().any(|pool| wanted(pool) > 0) {
        let market = Problem::new(snapshot, inputs, Vec::new()).market;
        let mut balances = market.quota.opening_balances();
        for entry in &market.pools {
            let next = |_| claim_from_template(snapshot, &market, entry, &mut balances);
            claims.extend((0..wanted(entry.pool)).map_while(next));
        }
    }
    claims
}

/// `None` if the pool cannot launch now. It pays for its reserved slot and its quotas from `balances`.
pub(crate) fn claim_from_template(
    snapshot: &Snapshot,
    market: &Market,
    entry: &PoolEntry,
    balances: &mut Balances,
) -> Option<NewClaim> {
    let PoolEntry { pool, offers, .. } = entry;
    let template = market.templates[entry.templates.clone()].first().filter(|_| pool.unusable.is_none())?;
    let charges = |offer: usize| {
        let mut charges = market.quota.charges(pool, &quotas_of(snapshot, offers, template, offer), &offers.all[offer]);
        let is_kept = |account: &Account| matches!(account, Account::Reservation(_) | Account::Quota { .. });
        charges.retain(|(account, _)| market.quota.account(*account).is_some_and(is_kept));
        charges
    };
    // The claim has only its template's requirements, so it cannot ask for what a commitment covers.
    let is_open = |&offer: &usize| offers.all[offer].commitment.is_none() && balances.affords(&charges(offer));
    let allowed = || entry.allowed.intersection(&offers.available);
    let mut open: Vec<_> = allowed().filter(is_open).collect();
    let is_ordinary = |&offer: &usize| !offers.specialized.contains(offer) || !pool.min_values.is_empty();
    let cheapest = open.iter().copied().find(is_ordinary).or(open.first().copied())?;
    balances.pay(&charges(cheapest));
    let (mut requirements, mut min_values) = (templates::requirements_of(pool), pool.min_values.clone());
    // Left to choose, the cloud could pick an option for which a quota has no room.
    if allowed().any(|offer| !quotas_of(snapshot, offers, template, offer).is_empty()) {
        let Offer { instance_type, offering, .. } = &offers.all[cheapest];
        requirements.require(keys::INSTANCE_TYPE, Requirement::one_of([instance_type.name.clone()]));
        requirements.require_all(&Requirements::from_labels(&offering.labels));
        (open, min_values) = (vec![cheapest], Default::default());
    }
    let options = || open.iter().copied();
    let mut overhead = Resources::default();
    daemons_on(snapshot, pool, offers, template, cheapest).for_each(|daemon| overhead.add(&daemon.shape.requests));
    Some(NewClaim {
        name: Default::default(),
        pool: pool.name.clone(),
        labels: template.labels.clone(),
        requirements,
        min_values_relaxed: min_values != pool.min_values,
        min_values,
        requests: Resources::default(),
        drivers: Default::default(),
        expected: offers.choice(cheapest, template, overhead),
        largest_capacity: largest(options().map(|offer| &offers.all[offer].instance_type.capacity)),
        highest_price: options().map(|offer| offers.all[offer].offering.price).max()?,
        price_overlaid: options().any(|offer| offers.all[offer].offering.overlaid),
        capacity_overlaid: options().any(|offer| offers.all[offer].instance_type.overlaid),
        commitment: None,
        pods: Vec::new(),
    })
}
