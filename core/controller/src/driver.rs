//! The loop that owns the state.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use joiner_model::Timestamp;
use tokio::sync::mpsc::Receiver;
use tokio::time::{sleep, timeout};

use crate::link::{Link, Message};
use crate::metrics::work;
use crate::objects::{is_deleting, is_registered, name_of};
use crate::queue::{Failure, Key, Queue, Step};
use crate::state::{Role, State};
use crate::{classes, disruption, gangs, lifecycle, pools, provisioning, shadow, steering, termination};

/// Timers are in wall-clock time, which can jump.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);
/// How many messages, and then how many keys, get a turn before the others do.
const TURN: usize = 256;
const STUCK_AFTER: u32 = 30;

pub(crate) async fn drive(mut state: State, mut inbox: Receiver<Message>) {
    let mut messages = Vec::new();
    loop {
        let due = state.queue.next_due().filter(|_| state.is_at_work());
        let wait = due.map_or(LONGEST_SLEEP, |due| Timestamp::now().duration_until(due).try_into().unwrap_or_default());
        if wait.is_zero() && inbox.is_empty() {
            tokio::task::yield_now().await;
        } else if timeout(wait.min(LONGEST_SLEEP), inbox.recv_many(&mut messages, TURN)).await == Ok(0) {
            return;
        }
        state.now = Timestamp::now();
        take_turn(&mut state, messages.drain(..));
    }
}

/// One object that trips a bug must not stop the rest, so a panic ends only its own message or reconcile.
fn take_turn(state: &mut State, messages: impl Iterator<Item = Message>) {
    state.queue.set_time(state.now);
    for message in messages {
        // The panic hook has logged it.
        let _ = catch_unwind(AssertUnwindSafe(|| message(state)));
    }
    if state.role == Role::Standby {
        // The keys of objects that come and go would pile up. Those that still matter are woken on election.
        state.queue = Queue::default();
    } else if state.role == Role::Elected && state.watches.are_synced() {
        state.classes.names().for_each(|name| state.queue.wake(Key::Class(name)));
        if state.options.dry_run { shadow::start(state) } else { take_over(state) }
    }
    if state.may_act() {
        state.queue.resume();
    }
    for _ in 0..TURN {
        let Some(key) = state.is_at_work().then(|| state.queue.pop(state.now)).flatten() else { break };
        if !state.may_act() && !is_part_of_a_drain(state, &key) {
            state.queue.defer(key);
            continue;
        }
        let step = catch_unwind(AssertUnwindSafe(|| reconcile(state, &key)));
        let step = step.unwrap_or_else(|_| Step::run(std::future::ready(Err(panicked(&key)))));
        follow(state, key, step);
    }
}

/// A drain cannot wait for a watch that is behind: the machine may have two minutes left.
fn is_part_of_a_drain(state: &State, key: &Key) -> bool {
    let index = &state.index;
    state.role == Role::Leader
        && match key {
            Key::Termination(_) => true,
            Key::Node(name) => index.node(name).is_some_and(|node| node.deleted.is_some()),
            Key::Claim(name) => index.claim(name).is_some_and(|claim| {
                is_deleting(&**claim) && index.node_of(claim).is_some_and(|node| is_registered(node))
            }),
            _ => false,
        }
}

fn panicked(key: &Key) -> Failure {
    work::panicked(key.controller());
    Failure::Other("an internal error, which is logged above".into())
}

/// Returns once the driver has not answered for [`STUCK_AFTER`] periods. They are counted one by one, so that a process
/// which was frozen is not taken for stuck.
pub(crate) async fn until_stuck(link: &Link, period: Duration) {
    'asking: loop {
        let mut answer = pin!(link.ask(|_| ()));
        for _ in 0..STUCK_AFTER {
            if timeout(period, &mut answer).await.is_ok() {
                sleep(period * 5).await;
                continue 'asking;
            }
        }
        return;
    }
}

/// Everything that a leader knows is rebuilt from the objects.
fn take_over(state: &mut State) {
    state.role = Role::Leader;
    let mut keys = vec![Key::Survey, Key::Garbage];
    keys.extend(state.index.claims().map(|claim| Key::Claim(name_of(&**claim).into())));
    keys.extend(state.index.nodes().map(|node| Key::Node(node.name.clone())));
    keys.into_iter().for_each(|key| state.queue.wake(key));
    provisioning::take_over(state);
    pools::recheck_all(state);
    steering::take_over(state);
    gangs::take_over(state);
    disruption::take_over(state);
    tracing::info!("synced, and leading");
}

fn reconcile(state: &mut State, key: &Key) -> Step {
    if state.role == Role::Shadow {
        return shadow::reconcile(state, key);
    }
    match key {
        Key::Class(name) => classes::reconcile(state, name),
        Key::Pool(name) => pools::reconcile(state, name),
        Key::NewClaim(name) => provisioning::create(state, name),
        Key::Claim(name) => match state.index.claim(name).cloned() {
            None => Step::Rest,
            Some(claim) if claim.metadata.deletion_timestamp.is_some() => termination::reconcile_claim(state, &claim),
            Some(claim) => gangs::reconcile_claim(state, &claim)
                .or(|| lifecycle::reconcile(state, &claim))
                .or(|| disruption::reconcile_claim(state, &claim)),
        },
        Key::Node(name) => match state.index.node(name).cloned() {
            None => Step::Rest,
            Some(node) if node.deleted.is_some() => termination::reconcile_node(state, &node),
            Some(node) => steering::reconcile_node(state, &node).or(|| disruption::reconcile_node(state, &node)),
        },
        Key::Overlay(name) => pools::reconcile_overlay(state, name),
        Key::Buffer(namespace, name) => pools::reconcile_buffer(state, namespace, name),
        Key::Request(key) => gangs::reconcile_request(state, key),
        Key::Survey => pools::survey(state),
        Key::Provision => provisioning::reconcile(state),
        Key::Review => steering::review(state),
        Key::Tolerations => steering::send_tolerations(state),
        Key::EvictionGroups => steering::advance_groups(state),
        Key::Garbage => lifecycle::collect_garbage(state),
        Key::Disruption(key) => disruption::reconcile(state, key),
        Key::Termination(key) => termination::reconcile(state, key),
        Key::Shadow(_) => Step::Rest,
    }
}

fn follow(state: &mut State, key: Key, step: Step) {
    let operation = match step {
        Step::Rest => return state.queue.rest(key, None),
        Step::At(time) => return state.queue.rest(key, Some(time)),
        Step::Run(operation) => operation,
    };
    work::started(key.controller(), state.queue.start(key.clone()));
    let link = state.link.clone();
    tokio::spawn(async move {
        let (controller, started) = (key.controller().name(), std::time::Instant::now());
        let outcome = AssertUnwindSafe(operation).catch_unwind().await.unwrap_or_else(|_| Err(panicked(&key)));
        let result = match &outcome {
            Ok(()) => "success",
            Err(failure) if failure.is_stale_read() => {
                tracing::debug!(controller, ?key, error = %failure, "the object has changed; reading it again");
                "requeue"
            }
            Err(failure) => {
                tracing::error!(controller, ?key, error = %failure, "failed, and will try again");
                "error"
            }
        };
        work::finished(key.controller(), result, started.elapsed());
        link.tell(move |state| state.queue.finish(key, &outcome, state.now)).await;
    });
}

/// Starts no more operations. Returns whether this replica led.
pub(crate) fn stop(state: &mut State) -> bool {
    state.role = if state.is_leading() { Role::Stopping } else { Role::Standby };
    state.is_leading()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rig::Rig;

    fn running(state: &State) -> Vec<Key> {
        state.queue.operations().map(|(key, _)| key.clone()).collect()
    }

    #[tokio::test]
    async fn a_panic_in_a_message_or_a_reconcile_ends_only_that() {
        let state = &mut Rig::new().state;
        state.queue = Queue::default();
        // No time follows this one, so the collector overflows as it works out when to run next.
        state.now = Timestamp::MAX;
        let messages: [Message; 2] = [Box::new(|_| panic!("a bug")), Box::new(|state| state.queue.wake(Key::Garbage))];
        take_turn(state, messages.into_iter());
        assert_eq!(running(state), [Key::Garbage], "it fails as an operation does, and is tried again");
    }

    #[tokio::test]
    async fn a_question_that_panics_fails_its_asker() {
        let Rig { state, inbox, .. } = Rig::new();
        let link = state.link.clone();
        tokio::spawn(drive(state, inbox));
        assert!(AssertUnwindSafe(link.ask::<()>(|_| panic!("a bug"))).catch_unwind().await.is_err());
        assert_eq!(link.ask(|state| state.role).await, Role::Leader);
    }

    #[tokio::test]
    async fn only_a_driver_that_does_not_answer_is_stuck() {
        let (Rig { state, inbox, .. }, period) = (Rig::new(), Duration::from_millis(1));
        let link = state.link.clone();
        until_stuck(&link, period).await;
        tokio::spawn(drive(state, inbox));
        assert!(timeout(period * STUCK_AFTER * 10, until_stuck(&link, period)).await.is_err());
    }

    #[tokio::test]
    async fn while_a_watch_is_behind_only_drains_go_on() {
        let mut rig = Rig::new();
        rig.state.queue = Queue::default();
        rig.state.watches.assume_synced(false);
        rig.claim("going", &["Launched", "Registered"], json!({"metadata": {"deletionTimestamp": rig.state.now}}));
        let labels = json!({"karpenter.sh/registered": "true"});
        rig.apply("v1", "Node", "going", json!({"metadata": {"labels": labels}, "spec": {"providerID": "going"}}));
        rig.state.queue.wake(Key::Garbage);
        take_turn(&mut rig.state, std::iter::empty());
        assert_eq!(running(&rig.state), [Key::Claim("going".into())]);
        rig.state.watches.assume_synced(true);
        take_turn(&mut rig.state, std::iter::empty());
        assert!(running(&rig.state).contains(&Key::Garbage));
    }
}
