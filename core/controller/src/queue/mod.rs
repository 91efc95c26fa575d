//! What is to be looked at, and when.

mod key;

use std::collections::{BTreeSet, HashMap};
use std::future::Future;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use joiner_cloud::CloudError;
use joiner_model::{SignedDuration, Timestamp};
pub(crate) use key::{Controller, Key};

use crate::client::ApiError;

/// A reconciler that asks for this many operations without once resting is probably fighting a webhook.
const LONGEST_STREAK: u32 = 20;

/// A reconciler's answer.
#[must_use]
pub(crate) enum Step {
    /// Nothing to do until the key is woken.
    Rest,
    /// Nothing to do until then, unless the key is woken.
    At(Timestamp),
    Run(BoxFuture<'static, Result<(), Failure>>),
}

impl Step {
    pub(crate) fn run(operation: impl Future<Output = Result<(), Failure>> + Send + 'static) -> Self {
        Self::Run(Box::pin(operation))
    }

    /// Asks `next` too, unless there is an operation already. Of two times, the earlier counts.
    pub(crate) fn or(self, next: impl FnOnce() -> Self) -> Self {
        match self {
            Self::Run(_) => self,
            Self::Rest => next(),
            Self::At(first) => match next() {
                Self::Rest => self,
                Self::At(second) => Self::At(first.min(second)),
                run @ Self::Run(_) => run,
            },
        }
    }
}

/// Why an operation did not finish.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Cloud(#[from] CloudError),
    #[error("{0}")]
    Other(String),
}

/// Runs the planner where it holds up neither the driver nor another plan.
pub(crate) async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Failure::Other(format!("planning failed: {error}")))
}

impl Failure {
    pub(crate) fn retry_after(&self) -> SignedDuration {
        if let Self::Api(error) = self { error.retry_after } else { SignedDuration::ZERO }
    }

    /// The object changed or went while we decided. The watch will say how.
    pub(crate) fn is_stale_read(&self) -> bool {
        matches!(self, Self::Api(error) if error.is_conflict() || error.is_not_found())
    }
}

#[derive(Default)]
pub(crate) struct Queue {
    entries: HashMap<Key, Entry>,
    timers: BTreeSet<(Timestamp, Key)>,
    running: usize,
    /// A woken key is due from this time, and so queues behind the timers that have run out already.
    now: Timestamp,
    /// Keys that came due while a watch was behind.
    deferred: BTreeSet<Key>,
}

#[derive(Default)]
struct Entry {
    due: Option<Timestamp>,
    /// When `due` was set.
    woken: Option<Instant>,
    /// How long it had been due when it was last popped.
    waited: Duration,
    running_since: Option<Instant>,
    /// Waking does not cut a back-off short, or reporting a failure would cause its retry.
    not_before: Timestamp,
    failures: u32,
    streak: u32,
}

impl Queue {
    pub(crate) fn set_time(&mut self, now: Timestamp) {
        self.now = now;
    }

    pub(crate) fn wake(&mut self, key: Key) {
        self.wake_at(key, self.now);
    }

    /// Sets a popped key aside until [`Self::resume`].
    pub(crate) fn defer(&mut self, key: Key) {
        self.deferred.insert(key);
    }

    pub(crate) fn resume(&mut self) {
        std::mem::take(&mut self.deferred).into_iter().for_each(|key| self.wake(key));
    }

    /// An earlier time that is already set stands.
    pub(crate) fn wake_at(&mut self, key: Key, at: Timestamp) {
        let entry = self.entries.entry(key.clone()).or_default();
        let at = at.max(entry.not_before).max(self.now);
        if entry.running_since.is_some() || entry.due.is_some_and(|due| due <= at) {
            return;
        }
        entry.woken = Some(Instant::now());
        if let Some(due) = entry.due.replace(at) {
            self.timers.remove(&(due, key.clone()));
        }
        self.timers.insert((at, key));
    }

    /// Wakes a key whose work has changed, so that its past failures no longer matter.
    pub(crate) fn wake_afresh(&mut self, key: Key) {
        if let Some(entry) = self.entries.get_mut(&key) {
            (entry.not_before, entry.failures) = Default::default();
        }
        self.wake(key);
    }

    pub(crate) fn next_due(&self) -> Option<Timestamp> {
        self.timers.first().map(|(at, _)| *at)
    }

    pub(crate) fn running(&self) -> usize {
        self.running
    }

    pub(crate) fn due(&self, now: Timestamp) -> impl Iterator<Item = &Key> {
        self.timers.iter().take_while(move |(at, _)| *at <= now).map(|(_, key)| key)
    }

    /// The keys that have an operation, and its age.
    pub(crate) fn operations(&self) -> impl Iterator<Item = (&Key, Duration)> {
        self.entries.iter().filter_map(|(key, entry)| Some((key, entry.running_since?.elapsed())))
    }

    /// The next key to reconcile. [`Self::rest`], [`Self::defer`] or [`Self::start`] must follow.
    pub(crate) fn pop(&mut self, now: Timestamp) -> Option<Key> {
        self.next_due().filter(|due| *due <= now)?;
        let (due, key) = self.timers.pop_first()?;
        let entry = self.entries.get_mut(&key)?;
        entry.due = None;
        entry.waited =
            entry.woken.map_or(Duration::ZERO, |at| at.elapsed()).min(now.duration_since(due).unsigned_abs());
        Some(key)
    }

    pub(crate) fn rest(&mut self, key: Key, until: Option<Timestamp>) {
        // The reconciler may have woken its own key.
        if let Some(due) = self.entries.remove(&key).and_then(|entry| entry.due) {
            self.timers.remove(&(due, key.clone()));
            self.wake_at(key.clone(), due);
        }
        if let Some(until) = until {
            self.wake_at(key, until);
        }
    }

    /// Returns how long the key was kept waiting.
    pub(crate) fn start(&mut self, key: Key) -> Duration {
        let entry = self.entries.entry(key.clone()).or_default();
        entry.running_since = Some(Instant::now());
        self.running += 1;
        if let Some(due) = entry.due.take() {
            self.timers.remove(&(due, key));
        }
        entry.waited
    }

    pub(crate) fn finish(&mut self, key: Key, outcome: &Result<(), Failure>, now: Timestamp) {
        let entry = self.entries.entry(key.clone()).or_default();
        entry.running_since = None;
        self.running = self.running.saturating_sub(1);
        let is_object = matches!(
            key,
            Key::Pool(_) | Key::Claim(_) | Key::Node(_) | Key::Overlay(_) | Key::Buffer(..) | Key::Request(_)
        );
        entry.streak = entry.streak.saturating_add(is_object.into());
        entry.failures = if outcome.is_ok() { 0 } else { entry.failures.saturating_add(1) };
        let wait = match outcome {
            Ok(()) if entry.streak > LONGEST_STREAK => doubling(1000, entry.streak - LONGEST_STREAK, 60_000),
            Ok(()) => SignedDuration::ZERO,
            Err(failure) if failure.is_stale_read() => doubling(20, entry.failures, 10_000),
            Err(_) => doubling(1000, entry.failures, 60_000),
        };
        entry.not_before = now + outcome.as_ref().err().map_or(wait, |failure| wait.max(failure.retry_after()));
        self.wake(key);
    }
}

/// The wait after the `count`th failure in a row.
pub(crate) fn doubling(first_ms: i64, count: u32, most_ms: i64) -> SignedDuration {
    SignedDuration::from_millis(most_ms.min(first_ms << count.saturating_sub(1).min(20)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(n: i64) -> Timestamp {
        Timestamp::from_second(1000 + n).unwrap()
    }

    fn operate(queue: &mut Queue, key: &Key, outcome: Result<(), Failure>, now: Timestamp) {
        assert_eq!(queue.pop(now).as_ref(), Some(key));
        queue.start(key.clone());
        queue.wake(key.clone());
        assert_eq!(queue.pop(now), None, "a key has one operation at a time");
        queue.finish(key.clone(), &outcome, now);
    }

    #[test]
    fn failures_back_off_however_often_the_key_is_woken() {
        let (mut queue, key) = (Queue::default(), Key::Claim("a".into()));
        queue.wake(key.clone());
        for (now, next) in [(0, 1), (1, 3), (3, 7), (7, 15), (15, 31), (31, 63), (63, 123)] {
            operate(&mut queue, &key, Err(Failure::Other("no".into())), second(now));
            queue.wake(key.clone());
            assert_eq!(queue.next_due(), Some(second(next)));
        }
        queue.wake_afresh(key.clone());
        assert_eq!(queue.pop(second(63)), Some(key));
    }

    #[test]
    fn a_timer_that_has_run_out_goes_before_keys_that_are_woken_later() {
        let mut queue = Queue::default();
        queue.wake_at(Key::Garbage, second(1));
        queue.set_time(second(2));
        queue.wake(Key::Claim("busy".into()));
        queue.wake_at(Key::Node("busy".into()), Timestamp::UNIX_EPOCH);
        assert_eq!(queue.pop(second(2)), Some(Key::Garbage));
    }

    #[test]
    fn a_write_that_never_takes_is_slowed_down() {
        let (mut queue, key) = (Queue::default(), Key::Pool("a".into()));
        queue.wake(key.clone());
        for _ in 0..=LONGEST_STREAK {
            operate(&mut queue, &key, Ok(()), second(0));
        }
        assert_eq!(queue.next_due(), Some(second(1)));
    }

    #[test]
    fn the_earliest_timer_wins_and_a_resting_key_leaves_nothing() {
        let mut queue = Queue::default();
        [5, 2, 9].into_iter().for_each(|at| queue.wake_at(Key::Survey, second(at)));
        assert_eq!((queue.pop(second(1)), queue.pop(second(2))), (None, Some(Key::Survey)));
        queue.rest(Key::Survey, None);
        assert!(queue.entries.is_empty() && queue.timers.is_empty());
    }
}
