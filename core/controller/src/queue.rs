//! Which jobs are due, and when. A job runs one command at a time, and backs off when that fails.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use joiner_model::{SignedDuration, Timestamp};
use rustc_hash::FxHashMap;

use crate::back_off::doubling;
use crate::message::{Failure, Job};
use crate::metrics::{Scrape, work};

/// A job that writes its object this many times in a row is probably fighting a webhook.
const LONGEST_STREAK: u32 = 20;
/// A provider paces its launches. One that queued there behind many more would miss its deadline.
const MOST_LAUNCHES: usize = 100;

#[derive(Default)]
pub(crate) struct Queue {
    entries: FxHashMap<Job, Entry>,
    timers: BTreeSet<(Timestamp, Job)>,
    /// A woken job is due from this time, and so queues behind those that are due already.
    now: Timestamp,
    /// Jobs that came due while a watch was behind.
    deferred: BTreeSet<Job>,
    launches: usize,
    waiting_launches: VecDeque<Job>,
}

#[derive(Default)]
struct Entry {
    due: Option<Timestamp>,
    /// How long it had been due when it was last popped.
    waited: SignedDuration,
    running_since: Option<Timestamp>,
    is_launch: bool,
    /// Waking does not cut a back-off short, or writing a failure to the object would cause its retry.
    not_before: Timestamp,
    failures: u32,
    streak: u32,
}

impl Queue {
    pub(crate) fn set_time(&mut self, now: Timestamp) {
        self.now = now;
    }

    fn wake(&mut self, job: Job) {
        self.wake_at(job, self.now);
    }

    /// An earlier time that is already set stands.
    pub(crate) fn wake_at(&mut self, job: Job, at: Timestamp) {
        let entry = self.entries.entry(job.clone()).or_default();
        let at = at.max(entry.not_before).max(self.now);
        if entry.running_since.is_some() || entry.due.is_some_and(|due| due <= at) {
            return;
        }
        if let Some(due) = entry.due.replace(at) {
            self.timers.remove(&(due, job.clone()));
        }
        self.timers.insert((at, job));
    }

    /// Wakes a job, and ends its back-off.
    pub(crate) fn restart(&mut self, job: Job) {
        if let Some(entry) = self.entries.get_mut(&job) {
            (entry.not_before, entry.failures) = Default::default();
        }
        self.wake(job);
    }

    /// Sets a popped job aside until [`Self::resume`].
    pub(crate) fn defer(&mut self, job: Job) {
        self.deferred.insert(job);
    }

    pub(crate) fn resume(&mut self) {
        std::mem::take(&mut self.deferred).into_iter().for_each(|job| self.wake(job));
    }

    pub(crate) fn next_due(&self) -> Option<Timestamp> {
        let can_launch = self.launches < MOST_LAUNCHES && !self.waiting_launches.is_empty();
        can_launch.then_some(self.now).or(self.timers.first().map(|(at, _)| *at))
    }

    pub(crate) fn running(&self) -> usize {
        self.entries.values().filter(|entry| entry.running_since.is_some()).count()
    }

    /// The next job that is due. [`Self::idle`], [`Self::defer`] or [`Self::start`] must follow.
    pub(crate) fn pop(&mut self) -> Option<Job> {
        if self.launches < MOST_LAUNCHES
            && let Some(job) = self.waiting_launches.pop_front()
        {
            self.wake(job);
        }
        self.timers.first().filter(|(due, _)| *due <= self.now)?;
        let (due, job) = self.timers.pop_first()?;
        let entry = self.entries.get_mut(&job)?;
        (entry.due, entry.waited) = (None, self.now.duration_since(due));
        Some(job)
    }

    pub(crate) fn idle(&mut self, job: Job, until: Option<Timestamp>) {
        // The job may have woken itself.
        if let Some(due) = self.entries.remove(&job).and_then(|entry| entry.due) {
            self.timers.remove(&(due, job.clone()));
            self.wake_at(job.clone(), due);
        }
        if let Some(until) = until {
            self.wake_at(job, until);
        }
    }

    /// Returns false for a launch that has to wait for others. Its job is due again when one of those has ended.
    pub(crate) fn start(&mut self, job: &Job, is_launch: bool) -> bool {
        if is_launch && self.launches >= MOST_LAUNCHES {
            self.waiting_launches.push_back(job.clone());
            return false;
        }
        let entry = self.entries.entry(job.clone()).or_default();
        (entry.running_since, entry.is_launch) = (Some(self.now), is_launch);
        self.launches += usize::from(is_launch);
        if let Some(due) = entry.due.take() {
            self.timers.remove(&(due, job.clone()));
        }
        work::started(job.controller(), entry.waited);
        true
    }

    pub(crate) fn finish(&mut self, job: Job, result: &Result<(), Failure>) {
        let entry = self.entries.entry(job.clone()).or_default();
        report(&job, result, self.now.duration_since(entry.running_since.take().unwrap_or(self.now)));
        self.launches -= usize::from(std::mem::take(&mut entry.is_launch));
        entry.streak = entry.streak.saturating_add(job.is_object().into());
        entry.failures = if result.is_ok() { 0 } else { entry.failures.saturating_add(1) };
        let wait = match result {
            Ok(()) if entry.streak > LONGEST_STREAK => doubling(1000, entry.streak - LONGEST_STREAK, 60_000),
            Ok(()) => SignedDuration::ZERO,
            Err(failure) if failure.is_stale_read() => doubling(20, entry.failures, 10_000),
            Err(failure) => doubling(1000, entry.failures, 60_000).max(failure.retry_after()),
        };
        entry.not_before = self.now + wait;
        self.wake(job);
    }

    pub(crate) fn scrape(&self, scrape: &mut Scrape, is_leading: bool) {
        let mut loads: BTreeMap<_, (u32, Vec<f64>)> =
            Job::CONTROLLERS.iter().map(|it| (*it, Default::default())).collect();
        for (job, entry) in &self.entries {
            let (due, ages) = loads.entry(job.controller()).or_default();
            *due += u32::from(is_leading && entry.due.is_some_and(|due| due <= self.now));
            ages.extend(entry.running_since.map(|since| self.now.duration_since(since).as_secs_f64()));
        }
        loads.into_iter().for_each(|(controller, (due, ages))| work::scrape(scrape, controller, due, &ages));
    }
}

fn report(job: &Job, result: &Result<(), Failure>, took: SignedDuration) {
    let controller = job.controller();
    let label = match result {
        Ok(()) => "success",
        Err(error) if error.is_stale_read() => {
            tracing::debug!(controller, key = ?job, %error, "the object has changed; reading it again");
            "requeue"
        }
        Err(error) => {
            tracing::error!(controller, key = ?job, %error, "failed, and will try again");
            "error"
        }
    };
    work::finished(controller, label, *result == Err(Failure::Panic), took);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(n: i64) -> Timestamp {
        Timestamp::from_second(1000 + n).unwrap()
    }

    fn pop_at(queue: &mut Queue, n: i64) -> Option<Job> {
        queue.set_time(second(n));
        queue.pop()
    }

    fn run(queue: &mut Queue, job: &Job, result: Result<(), Failure>, now: i64) {
        assert_eq!(pop_at(queue, now).as_ref(), Some(job));
        queue.start(job, false);
        queue.wake(job.clone());
        assert_eq!(queue.pop(), None, "a job runs one command at a time");
        queue.finish(job.clone(), &result);
    }

    #[test]
    fn failures_back_off_however_often_the_job_is_woken() {
        let (mut queue, job) = (Queue::default(), Job::Claim("a".into()));
        queue.wake(job.clone());
        for (now, next) in [(0, 1), (1, 3), (3, 7), (7, 15), (15, 31), (31, 63), (63, 123)] {
            run(&mut queue, &job, Err(Failure::Other("no".into())), now);
            queue.wake(job.clone());
            assert_eq!(queue.next_due(), Some(second(next)));
        }
        queue.restart(job.clone());
        assert_eq!(queue.pop(), Some(job));
    }

    #[test]
    fn a_job_that_is_due_goes_before_those_that_are_woken_later() {
        let mut queue = Queue::default();
        queue.wake_at(Job::CollectGarbage, second(1));
        queue.set_time(second(2));
        queue.wake(Job::Claim("busy".into()));
        queue.wake_at(Job::Node("busy".into()), Timestamp::UNIX_EPOCH);
        assert_eq!(queue.pop(), Some(Job::CollectGarbage));
    }

    #[test]
    fn a_write_that_never_takes_is_slowed_down() {
        let (mut queue, job) = (Queue::default(), Job::Pool("a".into()));
        queue.wake(job.clone());
        (0..=LONGEST_STREAK).for_each(|_| run(&mut queue, &job, Ok(()), 0));
        assert_eq!(queue.next_due(), Some(second(1)));
    }

    #[test]
    fn the_earliest_time_wins_and_an_idle_job_leaves_nothing() {
        let mut queue = Queue::default();
        [5, 2, 9].into_iter().for_each(|at| queue.wake_at(Job::PoolUsage, second(at)));
        assert_eq!((pop_at(&mut queue, 1), pop_at(&mut queue, 2)), (None, Some(Job::PoolUsage)));
        queue.idle(Job::PoolUsage, None);
        assert!(queue.entries.is_empty() && queue.timers.is_empty());
    }

    #[test]
    fn launches_past_the_limit_wait_here_and_not_against_their_deadline() {
        let (mut queue, claim) = (Queue::default(), |n: usize| Job::Claim(n.to_string().into()));
        assert_eq!((0..1000).filter(|n| queue.start(&claim(*n), true)).count(), MOST_LAUNCHES);
        assert_eq!((queue.next_due(), queue.pop()), (None, None));
        queue.finish(claim(0), &Err(Failure::Panic));
        assert_eq!(queue.pop(), Some(claim(MOST_LAUNCHES)));
    }
}
