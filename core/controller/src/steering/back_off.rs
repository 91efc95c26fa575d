//! Keeps a pod from being planned again and again onto a node that it will not run on, new or running.

use std::collections::{HashMap, HashSet};

use joiner_model::{Pod, SignedDuration, Text, Timestamp};
use joiner_state::BackOff;

use super::ledger::{Place, Workload};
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
    failed: Timestamp,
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

    /// A place on a new node went unused. Returns when its workload's back-off ends, if it has one now.
    pub(super) fn strike(&mut self, place: &Place, node: &Text, has_excuse: bool, now: Timestamp) -> Option<Timestamp> {
        self.0.retain(|_, record| now < record.last.until + MEMORY);
        let last = BackOff { node: node.clone(), until: now };
        let new = Record { strikes: 0, excuses: 0, failed: Timestamp::MIN, last };
        let record = self.0.entry(Workload::of(&place.pod)).or_insert(new);
        // What was planned before the last failure is part of it.
        if place.since > record.failed {
            record.failed = now;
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

/// By pod uid: how often it has not bound to a running node that had room for it, and when last.
#[derive(Default)]
pub(super) struct NotBound(HashMap<Text, (u32, Timestamp)>);

impl NotBound {
    /// After this many, the scheduler is taken to know something that we do not.
    const ENOUGH: u32 = 3;
    /// After this long the running nodes are tried again.
    const MEMORY: SignedDuration = SignedDuration::from_hours(1);

    /// Returns whether this one makes it enough.
    pub(super) fn add(&mut self, uid: &Text, now: Timestamp) -> bool {
        let (count, last) = self.0.entry(uid.clone()).or_default();
        (*count, *last) = (*count + 1, now);
        *count == Self::ENOUGH
    }

    /// The pods that are to get a new node.
    pub(super) fn believed(&mut self, is_pending: impl Fn(&str) -> bool, now: Timestamp) -> HashSet<Text> {
        self.0.retain(|uid, (_, last)| is_pending(uid) && now < *last + Self::MEMORY);
        self.0.iter().filter(|(_, (count, _))| *count >= Self::ENOUGH).map(|(uid, _)| uid.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::super::ledger::{Status, Target};
    use super::*;

    /// The minutes of back-off after each failure, when each comes as the last back-off ends.
    fn minutes(back_offs: &mut BackOffs, has_excuse: bool, failures: usize) -> Vec<i64> {
        let mut now = Timestamp::UNIX_EPOCH;
        let mut fail = |_| {
            now += SignedDuration::from_secs(1);
            let (target, pod) = (Target::Claim("a".into()), Arc::default());
            let place = Place::new(target, pod, Status::Waiting, now);
            let mut strike = |node: &str| back_offs.strike(&place, &node.into(), has_excuse, now);
            let until = strike("a");
            assert_eq!(strike("b"), until, "a second pod of the same plan is the same failure");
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
