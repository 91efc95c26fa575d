//! Which of a zone's subnets the next instance goes to.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use joiner_crds::ec2::Subnet;

use crate::lock;

const FULL_FOR: Duration = Duration::from_mins(3);

#[derive(Clone, Default)]
pub(crate) struct Subnets(Arc<Mutex<HashMap<String, Addresses>>>);

#[derive(Clone, Copy, Default)]
struct Addresses {
    /// EC2's last count of free addresses, less what launches since then may come to use.
    free: i64,
    /// What the requests that are under way may come to use. A new count from EC2 does not include it.
    pending: i64,
    full_until: Option<Instant>,
    /// Whether it gives its instances a public address too.
    is_public: bool,
}

impl Addresses {
    fn is_full(&self) -> bool {
        self.full_until.is_some_and(|until| Instant::now() < until)
    }
}

/// Addresses that are set aside for one request, until this is dropped.
pub(crate) struct PendingDebit {
    subnets: Subnets,
    pub(crate) subnet: String,
    addresses: i64,
}

impl Drop for PendingDebit {
    fn drop(&mut self) {
        lock(&self.subnets.0).entry(self.subnet.clone()).or_default().pending -= self.addresses;
    }
}

impl Subnets {
    pub(crate) fn set_free(&self, id: &str, free: i64) {
        lock(&self.0).entry(id.into()).or_default().free = free;
    }

    pub(crate) fn set_public(&self, id: &str, is_public: bool) {
        lock(&self.0).entry(id.into()).or_default().is_public = is_public;
    }

    pub(crate) fn are_public(&self, subnets: &[Subnet]) -> bool {
        let by_subnet = lock(&self.0);
        !subnets.is_empty() && subnets.iter().all(|it| by_subnet.get(&it.id).is_some_and(|known| known.is_public))
    }

    pub(crate) fn debit(&self, id: &str, addresses: i64) {
        lock(&self.0).entry(id.into()).or_default().free -= addresses;
    }

    pub(crate) fn mark_full(&self, id: &str) {
        lock(&self.0).entry(id.into()).or_default().full_until = Some(Instant::now() + FULL_FOR);
    }

    /// The zones that have a subnet which is not full.
    pub(crate) fn open_zones<'a>(&self, subnets: &'a [Subnet]) -> BTreeSet<&'a str> {
        let by_subnet = lock(&self.0);
        subnets.iter().filter(|it| !by_subnet.get(&it.id).is_some_and(Addresses::is_full)).map(|it| &*it.zone).collect()
    }

    /// Picks the zone's subnet with most room and debits it, in one step, so that a burst spreads out.
    pub(crate) fn pick(&self, subnets: &[Subnet], zone: &str, addresses: i64) -> Option<PendingDebit> {
        let mut by_subnet = lock(&self.0);
        let best = subnets.iter().filter(|it| it.zone == zone).min_by_key(|it| {
            let counts = by_subnet.get(&it.id).copied().unwrap_or_default();
            (counts.is_full(), Reverse(counts.free - counts.pending))
        })?;
        by_subnet.entry(best.id.clone()).or_default().pending += addresses;
        Some(PendingDebit { subnets: self.clone(), subnet: best.id.clone(), addresses })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list() -> [Subnet; 3] {
        ["a1", "a2", "b1"].map(|id| Subnet { id: id.into(), zone: id[..1].into(), zone_id: None })
    }

    #[test]
    fn launches_move_to_the_subnet_with_most_room_and_a_zone_closes_with_its_last() {
        let (list, subnets) = (list(), Subnets::default());
        let best = || subnets.pick(&list, "a", 29).unwrap().subnet.clone();
        assert_eq!(best(), "a1", "the status's order stands until there are counts");
        subnets.set_free("a1", 100);
        subnets.set_free("a2", 80);
        subnets.debit("a1", 29);
        assert_eq!(best(), "a2");
        subnets.mark_full("a2");
        subnets.mark_full("b1");
        assert_eq!((&*best(), subnets.open_zones(&list)), ("a1", ["a"].into()));
    }

    #[test]
    fn addresses_stay_debited_across_a_new_count_and_given_back_when_the_request_ends() {
        let (list, subnets) = (list(), Subnets::default());
        let pick = || subnets.pick(&list, "a", 29).unwrap();
        subnets.set_free("a2", 80);
        subnets.set_free("a1", 100);
        let first = pick();
        subnets.set_free("a1", 100);
        assert_eq!([&first.subnet, &pick().subnet], ["a1", "a2"]);
        drop(first);
        assert_eq!(pick().subnet, "a1");
    }
}
