//! Rests that keep moves from chasing each other. They are kept on the claim, so that a restart does not end them.

use joiner_crds::NodeClaim;
use joiner_crds::condition::INITIALIZED;
use joiner_model::{NewClaim, Pause, PauseCause, SignedDuration, Text, Timestamp, keys};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::conditions::whole_seconds;
use crate::objects::{annotation, name_of, true_since};
use crate::queue::{Key, doubling};
use crate::state::State;

const MINUTE_MS: i64 = 60_000;
/// A launch that fails takes its offerings out of the next plan, which is worth trying at once this many times.
const PROMPT_RETRIES: u32 = 2;

/// The annotation's value, as JSON. It stays when the pause has ended, for its counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Record {
    cause: PauseCause,
    until: Timestamp,
    /// How many moves have overflowed, along the line of nodes that this one descends from.
    #[serde(default)]
    overflows: u32,
    /// How many moves of this node were rolled back.
    #[serde(default)]
    failures: u32,
}

impl Record {
    fn new(cause: PauseCause, overflows: u32, now: Timestamp) -> Self {
        Self { cause, until: now, overflows, failures: 0 }.running_from(now)
    }

    fn running_from(self, start: Timestamp) -> Self {
        let length = match self.cause {
            PauseCause::Replacement => SignedDuration::from_mins(10),
            PauseCause::Overflow => doubling(10 * MINUTE_MS, self.overflows, 24 * 60 * MINUTE_MS),
            PauseCause::FailedMove => return self,
        };
        Self { until: self.until.max(whole_seconds(start + length)), ..self }
    }

    /// `may_retry` says that the next plan will differ from the one that failed.
    fn after_failure(old: Option<Self>, may_retry: bool, now: Timestamp) -> Self {
        let old = old.unwrap_or(Self::new(PauseCause::FailedMove, 0, whole_seconds(now)));
        let failures = old.failures.saturating_add(1);
        let strikes = failures.saturating_sub(if may_retry { PROMPT_RETRIES } else { 0 });
        if strikes == 0 {
            return Self { failures, ..old };
        }
        let until = whole_seconds(now + doubling(MINUTE_MS, strikes, 60 * MINUTE_MS)).max(old.until);
        Self { cause: PauseCause::FailedMove, until, failures, ..old }
    }
}

fn written(claim: &NodeClaim) -> Option<Record> {
    serde_json::from_str(annotation(claim, keys::PAUSE)?).ok()
}

fn current(state: &State, claim: &str) -> Option<Record> {
    state.disruption.pauses.get(claim).copied().or_else(|| written(state.index.claim(claim)?))
}

fn set(state: &mut State, claim: &Text, record: Record) {
    if state.index.claim(claim).is_some() || state.provisioning.creating(claim).is_some() {
        state.extras(claim).pause = Some(Pause { until: record.until, cause: record.cause });
        state.disruption.pauses.insert(claim.clone(), record);
        state.queue.wake(Key::Claim(claim.clone()));
    }
}

/// Brings the annotation up to date. Snapshots read it from there, so a user who removes it ends the pause.
pub(super) fn apply(state: &mut State, claim: &mut NodeClaim) {
    let (name, written) = (Text::from(name_of(claim)), written(claim));
    let Some(record) = current(state, &name) else { return };
    let record = true_since(claim, INITIALIZED).map_or(record, |at| record.running_from(at));
    if written == Some(record) {
        state.disruption.pauses.remove(&name);
        state.extras(&name).pause = None;
    } else {
        claim.annotations_mut().insert(keys::PAUSE.into(), serde_json::json!(record).to_string());
    }
}

pub(super) fn overflows(state: &State, claim: &str) -> u32 {
    current(state, claim).map_or(0, |record| record.overflows)
}

pub(super) fn for_replacement(state: &mut State, claim: &Text, overflows: u32) {
    set(state, claim, Record::new(PauseCause::Replacement, overflows, state.now));
}

pub(super) fn for_failure(state: &mut State, claim: &Text, may_retry: bool) {
    set(state, claim, Record::after_failure(current(state, claim), may_retry, state.now));
}

/// Pauses those of provisioning's new claims that are for pods which a consolidation move has just evicted.
pub(crate) fn note_launches(state: &mut State, names: &[Text], claims: &[NewClaim]) {
    for (name, claim) in names.iter().zip(claims) {
        let owners = claim.pods.iter().filter_map(|assignment| assignment.pod.owner.as_ref());
        if let Some(overflows) = state.disruption.moves.overflows_of(owners) {
            tracing::info!(NodeClaim = &**name, "launching a node for pods that a move evicted");
            set(state, name, Record::new(PauseCause::Overflow, overflows.saturating_add(1), state.now));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn minutes(record: Record) -> i64 {
        record.until.duration_since(NOW).as_mins()
    }

    fn failing(may_retry: bool) -> Vec<i64> {
        let fail = |old| Some(Record::after_failure(old, may_retry, NOW));
        std::iter::successors(fail(None), |old| fail(Some(*old))).map(minutes).take(9).collect()
    }

    #[test]
    fn failed_launches_are_retried_at_once_but_not_for_ever() {
        assert_eq!(failing(true), [0, 0, 1, 2, 4, 8, 16, 32, 60]);
        assert_eq!(failing(false), [1, 2, 4, 8, 16, 32, 60, 60, 60]);
    }

    #[test]
    fn a_pause_runs_from_initialisation_and_a_failure_never_shortens_it() {
        let initialized = NOW + SignedDuration::from_mins(3);
        let record = Record::new(PauseCause::Replacement, 0, NOW).running_from(initialized);
        assert_eq!((minutes(record), record.running_from(initialized)), (13, record));
        assert_eq!(minutes(Record::after_failure(Some(record), false, NOW)), 13);
    }

    #[test]
    fn repeated_overflow_rests_longer_up_to_a_day() {
        let lengths = [1, 2, 3, u32::MAX].map(|count| minutes(Record::new(PauseCause::Overflow, count, NOW)));
        assert_eq!(lengths, [10, 20, 40, 1440]);
    }

    #[test]
    fn the_annotation_reads_as_the_planners_pause() {
        let record = Record::new(PauseCause::Overflow, 2, NOW);
        let pause: Pause = serde_json::from_value(serde_json::json!(record)).unwrap();
        assert_eq!(pause, Pause { until: record.until, cause: PauseCause::Overflow });
    }
}
