//! Commitments, limits, quotas and reservation slots, as one list of accounts that new nodes draw on.

use joiner_model::{Node, Pool, Snapshot, Text, amount_of_node, keys};
use smallvec::SmallVec;

use super::offers::Offer;
use crate::ids::FxIndexMap;

/// What one node takes from each account.
pub(crate) type Charges = SmallVec<[(usize, i64); 2]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Account {
    Limit {
        pool: Text,
        resource: Text,
    },
    /// A CapacityQuota, by its position in the snapshot.
    Quota {
        quota: usize,
        resource: Text,
    },
    /// The spot CPUs that one search may launch in a pool that has a `max_spot`.
    Spot {
        pool: Text,
    },
    Reservation(Text),
    /// These come first, so a commitment and its account have the same index.
    Commitment(usize),
}

/// What is left in each account.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Balances(Vec<i64>);

#[derive(Default)]
pub(crate) struct Accounts {
    accounts: FxIndexMap<Account, i64>,
    limits_of_pool: FxIndexMap<Text, Vec<(usize, Text)>>,
    limits_of_quota: Vec<Vec<(usize, Text)>>,
}

/// A balance that nothing exhausts, and no refund overflows.
pub(crate) const UNLIMITED: i64 = i64::MAX / 4;

impl Accounts {
    pub(super) fn new(snapshot: &Snapshot, pools: &[&Pool]) -> Self {
        let mut quota = Self::default();
        // The search works out what is left of each, since that changes with every node that goes.
        quota.accounts.extend((0..snapshot.commitments.all().len()).map(|at| (Account::Commitment(at), 0)));
        for pool in pools {
            let mut limits = Vec::new();
            for (resource, &limit) in &pool.limits {
                let account = Account::Limit { pool: pool.name.clone(), resource: resource.clone() };
                limits.push((quota.accounts.insert_full(account, limit).0, resource.clone()));
            }
            quota.limits_of_pool.insert(pool.name.clone(), limits);
            quota.accounts.extend(pool.max_spot.map(|_| (Account::Spot { pool: pool.name.clone() }, UNLIMITED)));
        }
        // A node counts against these until it is gone, so no move gets a refund.
        for (at, own) in snapshot.quotas.iter().enumerate() {
            let open = |(resource, limit): (&Text, &i64)| {
                let account = Account::Quota { quota: at, resource: resource.clone() };
                (
                    quota.accounts.insert_full(account, limit.saturating_sub(own.used(snapshot, resource))).0,
                    resource.clone(),
                )
            };
            let limits = own.limits.iter().map(open).collect();
            quota.limits_of_quota.push(limits);
        }
        let has_limits = pools.iter().any(|pool| !pool.limits.is_empty());
        for node in snapshot.nodes.iter().filter(|node| has_limits && !node.leaving) {
            for (account, amount) in quota.held_by(node) {
                quota.accounts[account] = quota.accounts[account].saturating_sub(amount);
            }
        }
        quota
    }

    /// Pools share a reservation, and the lowest count reported for it wins.
    pub(super) fn open_reservations<'o>(&mut self, offers: impl Iterator<Item = &'o Offer<'o>>) {
        for reservation in offers.filter_map(|offer| offer.offering.reservation.as_ref()) {
            let slots = self.accounts.entry(Account::Reservation(reservation.id.clone())).or_insert(i64::MAX);
            *slots = (*slots).min(reservation.remaining.into());
        }
    }

    pub(crate) fn opening_balances(&self) -> Balances {
        Balances(self.accounts.values().copied().collect())
    }

    pub(crate) fn account(&self, account: usize) -> Option<&Account> {
        self.accounts.get_index(account).map(|(account, _)| account)
    }

    pub(crate) fn spot_account(&self, pool: &Pool) -> Option<usize> {
        self.accounts.get_index_of(&Account::Spot { pool: pool.max_spot.map(|_| pool.name.clone())? })
    }

    /// Of its pool's limits.
    pub(crate) fn held_by(&self, node: &Node) -> Charges {
        let limits = node.pool().and_then(|pool| self.limits_of_pool.get(pool)).into_iter().flatten();
        limits.map(|(account, resource)| (*account, node.amount(resource))).collect()
    }

    /// `quotas` are those that select the node.
    pub(crate) fn charges(&self, pool: &Pool, quotas: &[usize], offer: &Offer) -> Charges {
        let of_pool = (!pool.limits.is_empty()).then(|| self.limits_of_pool.get(&pool.name)).flatten();
        let limits = of_pool.into_iter().chain(quotas.iter().map(|&at| &self.limits_of_quota[at])).flatten();
        let amount = |resource: &str| amount_of_node(resource, &offer.instance_type.capacity, offer.offering.price);
        let mut charges: Charges = limits.map(|(account, resource)| (*account, amount(resource))).collect();
        // A pool that is past any limit launches nothing. A quota that is holds back only nodes that use that resource.
        charges.retain(|&mut (account, amount)| {
            amount > 0 || !matches!(self.account(account), Some(Account::Quota { .. }))
        });
        charges.extend(self.spot_account(pool).filter(|_| offer.is_spot()).map(|account| (account, amount(keys::CPU))));
        let reservation = offer.offering.reservation.as_ref().map(|r| Account::Reservation(r.id.clone()));
        charges
            .extend(reservation.and_then(|account| self.accounts.get_index_of(&account)).map(|account| (account, 1)));
        charges.extend(offer.draws().map(|(commitment, rate)| (commitment, rate.billionths())));
        charges
    }
}

impl Balances {
    pub(crate) fn left(&self, account: usize) -> i64 {
        self.0[account]
    }

    pub(crate) fn set(&mut self, account: usize, left: i64) {
        self.0[account] = left;
    }

    /// The first account that cannot cover its charge. An overdrawn account refuses even a charge of zero.
    pub(crate) fn short_of(&self, charges: &Charges) -> Option<usize> {
        charges.iter().find(|(account, amount)| *amount > self.0[*account]).map(|(account, _)| *account)
    }

    pub(crate) fn affords(&self, charges: &Charges) -> bool {
        self.short_of(charges).is_none()
    }

    pub(crate) fn pay(&mut self, charges: &Charges) {
        charges.iter().for_each(|&(account, amount)| self.0[account] = self.0[account].saturating_sub(amount));
    }

    pub(crate) fn refund(&mut self, charges: &Charges) {
        charges.iter().for_each(|&(account, amount)| self.0[account] = self.0[account].saturating_add(amount));
    }

    /// Takes back anything gained since `earlier`.
    pub(crate) fn keep_at_most(&mut self, earlier: &Self) {
        self.0.iter_mut().zip(&earlier.0).for_each(|(now, earlier)| *now = (*now).min(*earlier));
    }
}

/// Whether `a` takes no more than `b` from any account, and draws on none that `b` does not.
pub(crate) fn at_most(a: &Charges, b: &Charges) -> bool {
    a.iter().all(|(account, amount)| b.iter().any(|(other, most)| other == account && amount <= most))
}

/// Raises each of `highest` to what `charges` takes from the same account.
pub(crate) fn raise(highest: &mut Charges, charges: &Charges) {
    for &(account, amount) in charges {
        match highest.iter_mut().find(|(other, _)| *other == account) {
            Some((_, most)) => *most = amount.max(*most),
            None => highest.push((account, amount)),
        }
    }
}
