//! Which of a zone's subnets the next instance goes to.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use joiner_crds::ec2::Subnet;

use crate::lock;

const FULL_FOR: Duration = Duration::from_mins(3);

#[derive(Default)]
pub(crate) struct Subnets(Mutex<HashMap<String, Room>>);

#[derive(Clone, Copy, Default)]
struct Room {
    /// EC2's last count of free addresses, less what launches since then may come to use.
    free: i64,
    full_until: Option<Instant>,
}

impl Subnets {
    pub(crate) fn set_free(&self, id: &str, free: i64) {
        lock(&self.0).entry(id.into()).or_default().free = free;
    }

    pub(super) fn debit(&self, id: &str, addresses: i64) {
        lock(&self.0).entry(id.into()).or_default().free -= addresses;
    }

    pub(super) fn mark_full(&self, id: &str) {
        lock(&self.0).entry(id.into()).or_default().full_until = Some(Instant::now() + FULL_FOR);
    }

    /// By zone, the subnet with most room. A zone whose subnets are all full is absent.
    pub(crate) fn best<'a>(&self, subnets: &'a [Subnet]) -> BTreeMap<&'a str, &'a str> {
        let (rooms, now) = (lock(&self.0), Instant::now());
        let room = |subnet: &Subnet| rooms.get(&subnet.id).copied().unwrap_or_default();
        let mut open: Vec<_> =
            subnets.iter().filter(|it| room(it).full_until.is_none_or(|until| until <= now)).collect();
        open.sort_by_key(|it| Reverse(room(it).free));
        open.into_iter().rev().map(|it| (&*it.zone, &*it.id)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launches_move_to_the_subnet_with_most_room_and_a_zone_closes_with_its_last() {
        let list = ["a1", "a2", "b1"].map(|id| Subnet { id: id.into(), zone: id[..1].into(), zone_id: None });
        let subnets = Subnets::default();
        let best = || subnets.best(&list).into_values().collect::<Vec<_>>();
        assert_eq!(best(), ["a1", "b1"], "the status's order stands until there are counts");
        subnets.set_free("a1", 100);
        subnets.set_free("a2", 80);
        subnets.debit("a1", 29);
        assert_eq!(best(), ["a2", "b1"]);
        subnets.mark_full("a2");
        subnets.mark_full("b1");
        assert_eq!(best(), ["a1"]);
    }
}
