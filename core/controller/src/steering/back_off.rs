//! Keeps a node from being bought again and again for a pod that will not run on it.

use std::collections::HashMap;

use joiner_model::{Pod, SignedDuration, Text, Timestamp};
use joiner_state::BackOff;

use super::ledger::Workload;
use crate::queue::doubling;

const FIRST_MS: i64 = 60_000;
const LONGEST_MS: i64 = 60 * 60_000;
/// Failures in a row that are let pass because they may be no fault of the pod's.
const EXCUSES: u32 = 2;
/// A workload that has not failed for this long after its back-off starts afresh.
const MEMORY: SignedDuration = SignedDuration::from_hours(2);

#[derive(Default)]
pub(super) struct BackOffs(HashMap<Workload, Record>);

struct Record {
    strikes: u32,
    excuses: u32,
    last: BackOff,
}

impl BackOffs {
    pub(super) fn any_active(&self, now: Timestamp) -> bool {
        self.0.values().any(|record| now < record.last.until)
    }

    pub(super) fn active(&self, workload: &Workload, now: Timestamp) -> Option<&BackOff> {
        self.0.get(workload).map(|record| &record.last).filter(|back_off| now < back_off.until)
    }

    /// A pod has bound to the new node that it was planned for.
    pub(super) fn forgive(&mut self, pod: &Pod) {
        if !self.0.is_empty() {
            self.0.remove(&Workload::of(pod));
        }
    }

    /// The pod did not bind to its new node. Returns when its workload's back-off ends, if it has one now.
    pub(super) fn strike(&mut self, pod: &Pod, node: &Text, has_excuse: bool, now: Timestamp) -> Option<Timestamp> {
        self.0.retain(|_, record| now < record.last.until + MEMORY);
        let new = || Record { strikes: 0, excuses: 0, last: BackOff { node: "".into(), until: now } };
        let record = self.0.entry(Workload::of(pod)).or_insert_with(new);
        // The other pods of one failure do not count again.
        if record.last.until <= now && record.last.node != *node {
            record.last = BackOff { node: node.clone(), until: now };
            if has_excuse && record.excuses < EXCUSES {
                record.excuses += 1;
            } else {
                record.strikes += 1;
                record.last.until = now + doubling(FIRST_MS, record.strikes, LONGEST_MS);
            }
        }
        Some(record.last.until).filter(|until| now < *until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The minutes of back-off after each failure, when each comes as the last back-off ends.
    fn minutes(back_offs: &mut BackOffs, has_excuse: bool, failures: usize) -> Vec<i64> {
        let mut now = Timestamp::UNIX_EPOCH;
        let mut fail = |node: usize| {
            let mut strike = || back_offs.strike(&Pod::default(), &node.to_string().into(), has_excuse, now);
            let until = strike();
            assert_eq!(strike(), until, "a second pod on the same node is the same failure");
            let wait = until.unwrap_or(now).duration_since(now);
            now += wait;
            wait.as_mins()
        };
        (0..failures).map(&mut fail).collect()
    }

    #[test]
    fn the_wait_doubles_up_to_an_hour_until_a_pod_binds() {
        let mut back_offs = BackOffs::default();
        assert_eq!(minutes(&mut back_offs, false, 8), [1, 2, 4, 8, 16, 32, 60, 60]);
        back_offs.forgive(&Pod::default());
        assert_eq!(minutes(&mut back_offs, false, 1), [1]);
    }

    #[test]
    fn excuses_run_out() {
        assert_eq!(minutes(&mut BackOffs::default(), true, 4), [0, 0, 1, 2]);
    }
}
