//! Whether a pool's nodes come up: its `NodeRegistrationHealthy` condition, and a back-off when they keep failing.

use std::collections::VecDeque;

use joiner_crds::condition::NODE_REGISTRATION_HEALTHY;
use joiner_crds::{ConditionStatus, Conditioned, NodeClaim, NodePool};
use joiner_model::{Text, Timestamp};

use super::Pools;
use crate::back_off::doubling;
use crate::events::reasons;
use crate::message::{Job, LaunchOutcome};
use crate::objects::{name_of, pool_of};
use crate::outbox::Outbox;
use crate::view::View;

const REMEMBERED: usize = 4;
const UNHEALTHY_AT: usize = 2;
const LONGEST_BACK_OFF_MS: i64 = 30 * 60_000;

/// It is reset by each generation of the pool or its class.
#[derive(Default)]
pub(super) struct Health {
    generations: (Option<i64>, Option<i64>),
    /// The latest registrations: true for each that succeeded.
    registrations: VecDeque<bool>,
    /// The reason and message too, if it is False. `None` is Unknown.
    verdict: Option<Result<(), (String, String)>>,
    /// Failures in a row, each of a claim that was made after the one before had failed.
    failures: u32,
    last_failure: Timestamp,
    back_off: Option<(Timestamp, String)>,
}

impl Health {
    /// Why the pool launches nothing now, as a phrase that follows its name.
    pub(super) fn back_off(&self, now: Timestamp) -> Option<String> {
        let (until, why) = self.back_off.as_ref().filter(|(until, _)| now < *until)?;
        Some(format!("launches nothing before {until:.0}, after {} failures in a row: {why}", self.failures))
    }

    fn record(&mut self, outcome: LaunchOutcome, claim_created: Timestamp, now: Timestamp) {
        let (first_back_off_ms, why) = match outcome {
            LaunchOutcome::Registered => {
                if self.count_failures(true) < UNHEALTHY_AT {
                    self.verdict = Some(Ok(()));
                }
                return;
            }
            LaunchOutcome::Initialized => return (self.failures, self.back_off) = (0, None),
            LaunchOutcome::Refused(why) => (5_000, why),
            LaunchOutcome::TimedOut { reason, message } => {
                if self.count_failures(false) >= UNHEALTHY_AT {
                    self.verdict = Some(Err((reason, message.clone())));
                }
                (120_000, message)
            }
            LaunchOutcome::NeverInitialized => (120_000, "a node registered but never initialised".into()),
        };
        // Creation times are in whole seconds.
        if claim_created.as_second() >= self.last_failure.as_second() && self.back_off(now).is_none() {
            (self.failures, self.last_failure) = (self.failures + 1, now);
            if self.failures > 1 {
                self.back_off = Some((now + doubling(first_back_off_ms, self.failures - 1, LONGEST_BACK_OFF_MS), why));
            }
        }
    }

    fn count_failures(&mut self, latest_succeeded: bool) -> usize {
        self.registrations.push_front(latest_succeeded);
        self.registrations.truncate(REMEMBERED);
        self.registrations.iter().filter(|succeeded| !**succeeded).count()
    }
}

impl Pools {
    pub(crate) fn note_launch(&mut self, view: &View, out: &mut Outbox, claim: &NodeClaim, outcome: LaunchOutcome) {
        let Some(pool) = view.index.pool(pool_of(claim)) else { return };
        let (health, name, now) = (self.health_of(view, pool), name_of(&**pool), view.now);
        // One that the API server refused has no creation time.
        health.record(outcome, claim.metadata.creation_timestamp.as_ref().map_or(now, |time| time.0), now);
        if let Some(why) = health.back_off(now) {
            out.publish(&**pool, reasons::BACK_OFF, format_args!("pool {name} {why}"));
        }
        out.wake(Job::Pool(name.into()));
    }

    fn health_of(&mut self, view: &View, pool: &NodePool) -> &mut Health {
        let class = view.classes.get(&pool.spec.template.spec.node_class_ref.name);
        let generations = (pool.metadata.generation, class.and_then(|class| class.metadata.generation));
        let health = self.health.entry(Text::from(name_of(pool))).or_default();
        if health.generations != generations {
            *health = Health { generations, ..Health::default() };
            // An earlier leader's verdict is restored as the fewest outcomes that would give it.
            let class_generation = pool.status.as_ref().and_then(|status| status.node_class_observed_generation);
            let condition = pool.condition(NODE_REGISTRATION_HEALTHY);
            match condition.filter(|it| (it.observed_generation, class_generation) == generations) {
                Some(it) if it.status == ConditionStatus::True => {
                    (health.registrations, health.verdict) = ([true].into(), Some(Ok(())));
                }
                Some(it) if it.status == ConditionStatus::False => {
                    health.registrations = [false; UNHEALTHY_AT].into();
                    health.verdict = Some(Err((it.reason.clone(), it.message.clone())));
                }
                _ => {}
            }
        }
        health
    }

    pub(super) fn set_registration_condition(&mut self, view: &View, pool: &mut NodePool) {
        let now = view.now;
        let health = self.health_of(view, pool);
        let (status, reason, message) = match &health.verdict {
            None => {
                (ConditionStatus::Unknown, "AwaitingReconciliation", "no node has registered since the last change")
            }
            Some(Ok(())) => (ConditionStatus::True, NODE_REGISTRATION_HEALTHY, ""),
            Some(Err((reason, message))) => (ConditionStatus::False, reason.as_str(), message.as_str()),
        };
        pool.set_condition(NODE_REGISTRATION_HEALTHY, status, reason, message, now);
        pool.status.get_or_insert_default().node_class_observed_generation = health.generations.1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(n: i64) -> Timestamp {
        Timestamp::from_second(60 * n).unwrap()
    }

    fn timeout() -> LaunchOutcome {
        LaunchOutcome::TimedOut { reason: "RegistrationFailed".into(), message: "late".into() }
    }

    #[test]
    fn two_failures_among_the_last_four_make_a_pool_unhealthy() {
        let mut health = Health::default();
        let verdicts = [true, false, false, true, true, true].map(|succeeded| {
            health.record(if succeeded { LaunchOutcome::Registered } else { timeout() }, minute(1), minute(20));
            health.verdict.as_ref().unwrap().is_ok()
        });
        assert_eq!(verdicts, [true, true, false, false, false, true]);
    }

    #[test]
    fn only_failures_of_retries_back_a_pool_off_and_for_longer_each_time() {
        let mut health = Health::default();
        for _ in 0..50 {
            health.record(timeout(), minute(1), minute(16));
        }
        assert_eq!(health.back_off(minute(16)), None, "one batch is one failure");
        health.record(timeout(), minute(16), minute(31));
        assert!(health.back_off(minute(32)).is_some() && health.back_off(minute(33)).is_none());
        health.record(LaunchOutcome::NeverInitialized, minute(33), minute(93));
        assert!(health.back_off(minute(96)).is_some() && health.back_off(minute(97)).is_none());
        health.record(LaunchOutcome::Initialized, minute(90), minute(94));
        assert_eq!(health.back_off(minute(94)), None);
    }
}
