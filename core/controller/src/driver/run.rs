//! The loop: messages in, commands out.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::time::Duration;

use joiner_cloud::CloudError;
use tokio::sync::mpsc::Receiver;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::Driver;
use super::requests::Awaited;
use crate::executor::Executor;
use crate::message::{Inbox, Message, Query, Signal};
use crate::watch::Watcher;

/// Jobs are due by the wall clock, which can jump.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);
/// How many messages are handled before jobs get their turn again.
const TURN: usize = 256;
const STUCK_AFTER: u32 = 30;

/// Dropping it stops every watch and command that it started.
pub(crate) async fn run(mut driver: Driver, executor: Executor, watcher: Watcher, mut inbox: Receiver<Message>) {
    let (mut messages, mut tasks, started) = (Vec::new(), JoinSet::new(), Instant::now());
    loop {
        driver.set_time(executor.runtime.now());
        for message in messages.drain(..) {
            // One object that trips a bug must not stop the rest. The panic hook has logged it.
            if let Ok(Some((command, reply))) = catch_unwind(AssertUnwindSafe(|| driver.handle(message))) {
                let executor = executor.clone();
                tasks.spawn(async move {
                    let result = executor.run(command).await;
                    let _ = reply.send(result.map(|()| true).map_err(|it| CloudError::new("InterruptionFailed", it)));
                });
            }
        }
        for (job, command) in driver.run_due_jobs() {
            tracing::trace!(?job, ?command);
            let executor = executor.clone();
            tasks.spawn(async move {
                let result = executor.run(command).await;
                executor.inbox.signal(Signal::Finished(job, result)).await;
            });
        }
        // A panic leaves the signals after it in the outbox.
        while catch_unwind(AssertUnwindSafe(|| driver.route_signals())).is_err() {}
        for watch in driver.view.watches.take_unstarted() {
            let watch = watch.run(watcher.api.clone(), executor.inbox.clone(), &driver.view.options, started);
            tasks.spawn_on(watch, &watcher.thread);
        }
        while tasks.try_join_next().is_some() {}

        let due = driver.queue.next_due().filter(|_| driver.view.runs_jobs());
        let wait =
            due.map_or(LONGEST_SLEEP, |it| executor.runtime.now().duration_until(it).try_into().unwrap_or_default());
        if wait.is_zero() && inbox.is_empty() {
            tokio::task::yield_now().await;
        } else if timeout(wait.min(LONGEST_SLEEP), inbox.recv_many(&mut messages, TURN)).await == Ok(0) {
            return;
        }
    }
}

impl Driver {
    fn handle(&mut self, message: Message) -> Option<Awaited> {
        let mut awaited = None;
        match message {
            Message::Watch(source, event) => self.watch_event(source, event),
            Message::Object(object) => {
                let changes = self.view.index.apply(object);
                self.route_changes(changes);
            }
            Message::Signal(signal) => self.out.signal(signal),
            Message::Query(query) => self.answer(query),
            Message::Provider(request) => awaited = self.answer_provider(request),
        }
        self.route_signals();
        awaited
    }
}

/// Returns once the driver has not answered for [`STUCK_AFTER`] periods. They are counted one by one, so that a process
/// which was frozen is not taken for stuck.
pub(crate) async fn until_stuck(inbox: &Inbox, period: Duration) {
    'asking: loop {
        let mut answer = pin!(inbox.ask(Query::Status));
        for _ in 0..STUCK_AFTER {
            if timeout(period, &mut answer).await.is_ok() {
                sleep(period * 5).await;
                continue 'asking;
            }
        }
        return;
    }
}

#[cfg(test)]
mod tests {
    use joiner_model::Timestamp;
    use serde_json::json;

    use super::*;
    use crate::message::Job;

    fn started(driver: &mut Driver) -> Vec<Job> {
        driver.route_signals();
        driver.run_due_jobs().into_iter().map(|(job, _)| job).collect()
    }

    #[test]
    fn a_job_that_panics_backs_off_and_the_next_one_runs() {
        let mut driver = Driver::for_test();
        driver.queue = Default::default();
        // The collector overflows as it works out when to run next.
        driver.set_time(Timestamp::MAX - Duration::from_secs(90));
        driver.out.wake(Job::CollectGarbage);
        driver.out.wake(Job::CheckDrift("none".into()));
        assert_eq!(started(&mut driver), []);
        assert_eq!(driver.queue.next_due(), Some(driver.view.now + Duration::from_secs(1)));
    }

    #[tokio::test]
    async fn only_a_driver_that_does_not_answer_is_stuck() {
        let ((sender, mut messages), period) = (tokio::sync::mpsc::channel(9), Duration::from_millis(1));
        let inbox = Inbox(sender);
        until_stuck(&inbox, period).await;
        tokio::spawn(async move {
            let mut driver = Driver::for_test();
            while let Some(message) = messages.recv().await {
                driver.handle(message);
            }
        });
        assert!(timeout(period * STUCK_AFTER * 10, until_stuck(&inbox, period)).await.is_err());
    }

    #[test]
    fn while_a_watch_is_behind_only_drains_go_on() {
        let mut driver = Driver::for_test();
        driver.queue = Default::default();
        driver.view.watches.set("Pod".into(), false);
        driver.claim("going", &["Launched", "Registered"], json!({"metadata": {"deletionTimestamp": driver.view.now}}));
        let labels = json!({"karpenter.sh/registered": "true"});
        driver.apply("v1", "Node", "going", json!({"metadata": {"labels": labels}, "spec": {"providerID": "going"}}));
        driver.out.wake(Job::CollectGarbage);
        assert_eq!(started(&mut driver), [Job::Claim("going".into())]);
        driver.view.watches.set("Pod".into(), true);
        assert!(started(&mut driver).contains(&Job::CollectGarbage));
    }
}
