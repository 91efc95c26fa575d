//! Keeps a pod from being planned again and again onto a node that it will not run on, new or running.

use std::collections::BTreeSet;

use joiner_model::{Pod, SignedDuration, Text, Timestamp};
use joiner_state::BackOff;
use rustc_hash::FxHashMap;

use crate::back_off::doubling;
use crate::nominations::{Nomination, Workload};

const FIRST_MS: i64 = 60_000;
const LONGEST_MS: i64 = 60 * 60_000;
/// This many failures in a row bring no back-off if a retry could succeed.
const FREE_RETRIES: u32 = 2;
/// A workload that has not failed for this long after its back-off is forgotten.
const MEMORY: SignedDuration = SignedDuration::from_hours(2);

#[derive(Default)]
pub(super) struct BackOffs(FxHashMap<Workload, Record>);

struct Record {
    failures: u32,
    retries: u32,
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
    pub(super) fn reset(&mut self, pod: &Pod) {
        if !self.0.is_empty() {
            self.0.remove(&Workload::of(pod));
        }
    }

    /// A pod did not bind to the new node that it was planned for. Returns the end of its workload's back-off, if any.
    pub(super) fn add_failure(
        &mut self,
        nomination: &Nomination,
        node: &Text,
        may_retry: bool,
        now: Timestamp,
    ) -> Option<Timestamp> {
        self.0.retain(|_, record| now < record.last.until + MEMORY);
        let last = BackOff { node: node.clone(), until: now };
        let new = Record { failures: 0, retries: 0, failed: Timestamp::MIN, last };
        let record = self.0.entry(Workload::of(&nomination.pod)).or_insert(new);
        // Pods that were planned before the last failure count as that same failure.
        if nomination.since > record.failed {
            record.failed = now;
            record.last = BackOff { node: node.clone(), until: now };
            if may_retry && record.retries < FREE_RETRIES {
                record.retries += 1;
            } else {
                record.failures += 1;
                record.last.until = now + doubling(FIRST_MS, record.failures, LONGEST_MS);
            }
        }
        Some(record.last.until).filter(|until| now < *until)
    }
}

/// By pod uid: how often it has not bound to a running node that had room for it, and when last.
#[derive(Default)]
pub(super) struct NotBound(FxHashMap<Text, (u32, Timestamp)>);

impl NotBound {
    /// After this many, the scheduler is taken to know something that we do not.
    const ENOUGH: u32 = 3;
    /// After this long the running nodes are tried again.
    const MEMORY: SignedDuration = SignedDuration::from_hours(1);

    /// Counts a failure to bind. Returns whether the pod has just reached [`Self::ENOUGH`].
    pub(super) fn add(&mut self, uid: &Text, now: Timestamp) -> bool {
        let (count, last) = self.0.entry(uid.clone()).or_default();
        (*count, *last) = (*count + 1, now);
        *count == Self::ENOUGH
    }

    /// The pods that are to get a new node.
    pub(super) fn confirmed(&mut self, is_pending: impl Fn(&str) -> bool, now: Timestamp) -> BTreeSet<Text> {
        self.0.retain(|uid, (_, last)| is_pending(uid) && now < *last + Self::MEMORY);
        self.0.iter().filter(|(_, (count, _))| *count >= Self::ENOUGH).map(|(uid, _)| uid.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::nominations::{Status, Target};

    /// The minutes of back-off after each failure, when each comes as the last back-off ends.
    fn minutes(back_offs: &mut BackOffs, may_retry: bool, failures: usize) -> Vec<i64> {
        let mut now = Timestamp::UNIX_EPOCH;
        let mut fail = |_| {
            now += SignedDuration::from_secs(1);
            let (target, pod) = (Target::Claim("a".into()), Arc::default());
            let nomination = Nomination::new(target, pod, Status::Pending, now);
            let mut add_failure = |node: &str| back_offs.add_failure(&nomination, &node.into(), may_retry, now);
            let until = add_failure("a");
            assert_eq!(add_failure("b"), until, "a second pod of the same plan is the same failure");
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
        back_offs.reset(&Pod::default());
        assert_eq!(minutes(&mut back_offs, false, 1), [1]);
    }

    #[test]
    fn free_retries_run_out() {
        assert_eq!(minutes(&mut BackOffs::default(), true, 4), [0, 0, 1, 2]);
    }
}
