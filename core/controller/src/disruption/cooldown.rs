//! Times in which consolidation skips a node: after a failed move, as a replacement, or if it was launched for pods that
//! a move could not place. They are kept in an annotation on the claim, so that a restart does not end them.

use joiner_crds::NodeClaim;
use joiner_crds::condition::INITIALIZED;
use joiner_model::{Cooldown, CooldownCause, NewClaim, SignedDuration, Text, Timestamp, keys};
use joiner_state::Context;
use kube::ResourceExt;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Disruption;
use super::conditions::whole_seconds;
use crate::back_off::doubling;
use crate::message::Job;
use crate::objects::{annotation, name_of, true_since};
use crate::outbox::Outbox;
use crate::view::View;

const MINUTE_MS: i64 = 60_000;
/// This many retries are immediate, since the next plan leaves out the offerings that failed. Later ones wait.
const PROMPT_RETRIES: u32 = 2;

/// The annotation's value, as JSON. It stays after the cooldown, for its counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Record {
    cause: CooldownCause,
    until: Timestamp,
    /// An *overflow* is a move whose evicted pods needed a further node. This counts those that led to this node.
    #[serde(default)]
    overflows: u32,
    /// How many moves of this node were rolled back.
    #[serde(default)]
    failures: u32,
}

impl Record {
    fn new(cause: CooldownCause, overflows: u32, now: Timestamp) -> Self {
        Self { cause, until: now, overflows, failures: 0 }.running_from(now)
    }

    fn running_from(self, start: Timestamp) -> Self {
        let length = match self.cause {
            CooldownCause::Replacement => SignedDuration::from_mins(10),
            CooldownCause::Overflow => doubling(10 * MINUTE_MS, self.overflows, 24 * 60 * MINUTE_MS),
            CooldownCause::FailedMove => return self,
        };
        Self { until: self.until.max(whole_seconds(start + length)), ..self }
    }

    /// `may_retry` says that the next plan will differ from the one that failed.
    fn after_failure(old: Option<Self>, may_retry: bool, now: Timestamp) -> Self {
        let old = old.unwrap_or(Self::new(CooldownCause::FailedMove, 0, whole_seconds(now)));
        let failures = old.failures.saturating_add(1);
        let counted = failures.saturating_sub(if may_retry { PROMPT_RETRIES } else { 0 });
        if counted == 0 {
            return Self { failures, ..old };
        }
        let until = whole_seconds(now + doubling(MINUTE_MS, counted, 60 * MINUTE_MS)).max(old.until);
        Self { cause: CooldownCause::FailedMove, until, failures, ..old }
    }
}

fn written(claim: &NodeClaim) -> Option<Record> {
    serde_json::from_str(annotation(claim, keys::COOLDOWN)?).ok()
}

/// By claim: the records that its annotation may not show yet.
#[derive(Default)]
pub(super) struct Cooldowns(FxHashMap<Text, Record>);

impl Cooldowns {
    pub(super) fn forget(&mut self, claim: &str) {
        self.0.remove(claim);
    }

    pub(super) fn fill(&self, context: &mut Context) {
        for (claim, &Record { until, cause, .. }) in &self.0 {
            context.claim(claim).cooldown = Some(Cooldown { until, cause });
        }
    }

    fn get(&self, view: &View, claim: &str) -> Option<Record> {
        self.0.get(claim).copied().or_else(|| written(view.index.claim(claim)?))
    }

    fn set(&mut self, view: &View, out: &mut Outbox, claim: &Text, record: Record) {
        if view.claim(claim).is_some() {
            self.0.insert(claim.clone(), record);
            out.wake(Job::Claim(claim.clone()));
        }
    }

    /// Once the annotation is up to date only it counts, so a user who removes it ends the cooldown.
    pub(super) fn annotate(&mut self, view: &View, claim: &mut NodeClaim) {
        let Some(record) = self.get(view, name_of(claim)) else { return };
        let record = true_since(claim, INITIALIZED).map_or(record, |at| record.running_from(at));
        if written(claim) == Some(record) {
            self.forget(name_of(claim));
        } else {
            claim.annotations_mut().insert(keys::COOLDOWN.into(), serde_json::json!(record).to_string());
        }
    }

    pub(super) fn overflows(&self, view: &View, claim: &str) -> u32 {
        self.get(view, claim).map_or(0, |record| record.overflows)
    }

    pub(super) fn start_for_replacement(&mut self, view: &View, out: &mut Outbox, claim: &Text, overflows: u32) {
        self.set(view, out, claim, Record::new(CooldownCause::Replacement, overflows, view.now));
    }

    pub(super) fn start_for_failure(&mut self, view: &View, out: &mut Outbox, claim: &Text, may_retry: bool) {
        self.set(view, out, claim, Record::after_failure(self.get(view, claim), may_retry, view.now));
    }
}

impl Disruption {
    /// Starts a cooldown for each new claim that is for pods which a consolidation move has just evicted.
    pub(crate) fn note_launches(&mut self, view: &View, out: &mut Outbox, names: &[Text], claims: &[NewClaim]) {
        for (name, claim) in names.iter().zip(claims) {
            let owners = claim.pods.iter().filter_map(|assignment| assignment.pod.owner.as_ref());
            if let Some(overflows) = self.moves.overflows_of(owners) {
                tracing::info!(NodeClaim = &**name, "launching a node for pods that a move evicted");
                self.cooldowns.set(
                    view,
                    out,
                    name,
                    Record::new(CooldownCause::Overflow, overflows.saturating_add(1), view.now),
                );
            }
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
    fn a_cooldown_runs_from_initialisation_and_a_failure_never_shortens_it() {
        let initialized = NOW + SignedDuration::from_mins(3);
        let record = Record::new(CooldownCause::Replacement, 0, NOW).running_from(initialized);
        assert_eq!((minutes(record), record.running_from(initialized)), (13, record));
        assert_eq!(minutes(Record::after_failure(Some(record), false, NOW)), 13);
    }

    #[test]
    fn repeated_overflow_cools_down_for_longer_up_to_a_day() {
        let lengths = [1, 2, 3, u32::MAX].map(|count| minutes(Record::new(CooldownCause::Overflow, count, NOW)));
        assert_eq!(lengths, [10, 20, 40, 1440]);
    }

    #[test]
    fn the_annotation_reads_as_the_planners_cooldown() {
        let record = Record::new(CooldownCause::Overflow, 2, NOW);
        let pause: Cooldown = serde_json::from_value(serde_json::json!(record)).unwrap();
        assert_eq!(pause, Cooldown { until: record.until, cause: CooldownCause::Overflow });
    }
}
