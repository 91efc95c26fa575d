//! The loop that owns the state.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use joiner_model::Timestamp;
use tokio::sync::mpsc::Receiver;
use tokio::time::timeout;

use crate::link::Message;
use crate::metrics::work;
use crate::objects::name_of;
use crate::queue::{Failure, Key, Queue, Step};
use crate::state::{Role, State};
use crate::{classes, disruption, gangs, lifecycle, pools, provisioning, shadow, steering, termination};

/// Timers are in wall-clock time, which can jump.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);
/// How many messages, and then how many keys, get a turn before the others do.
const TURN: usize = 256;

pub(crate) async fn drive(mut state: State, mut inbox: Receiver<Message>) {
    let mut messages = Vec::new();
    loop {
        let due = state.queue.next_due().filter(|_| state.may_act());
        let wait = due.map_or(LONGEST_SLEEP, |due| Timestamp::now().duration_until(due).try_into().unwrap_or_default());
        if wait.is_zero() && inbox.is_empty() {
            tokio::task::yield_now().await;
        } else if timeout(wait.min(LONGEST_SLEEP), inbox.recv_many(&mut messages, TURN)).await == Ok(0) {
            return;
        }
        state.now = Timestamp::now();
        for message in messages.drain(..) {
            message(&mut state);
        }
        if state.role == Role::Standby {
            // The keys of objects that come and go would pile up. Those that still matter are woken on election.
            state.queue = Queue::default();
        } else if state.role == Role::Elected && state.watches.are_synced() {
            state.classes.names().for_each(|name| state.queue.wake(Key::Class(name)));
            if state.options.dry_run { shadow::start(&mut state) } else { take_over(&mut state) }
        }
        for _ in 0..TURN {
            let Some(key) = state.may_act().then(|| state.queue.pop(state.now)).flatten() else { break };
            let step = reconcile(&mut state, &key);
            follow(&mut state, key, step);
        }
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
    if state.role == Role::Stopping {
        return match key {
            Key::Node(name) => state.index.node(name).cloned().map_or(Step::Rest, |node| {
                steering::lift_hold(state, &node).or(|| disruption::reconcile_node(state, &node))
            }),
            _ => Step::Rest,
        };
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
            Some(node) => steering::lift_hold(state, &node).or(|| disruption::reconcile_node(state, &node)),
        },
        Key::Overlay(name) => pools::reconcile_overlay(state, name),
        Key::Buffer(namespace, name) => pools::reconcile_buffer(state, namespace, name),
        Key::Request(key) => gangs::reconcile_request(state, key),
        Key::Survey => pools::survey(state),
        Key::Provision => provisioning::reconcile(state),
        Key::Review => steering::review(state),
        Key::Tolerations => steering::send_tolerations(state),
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
        // One object that trips a bug must not stop the rest.
        let outcome = AssertUnwindSafe(operation).catch_unwind().await;
        let outcome = outcome.unwrap_or_else(|_| {
            work::panicked(key.controller());
            Err(Failure::Other("an internal error; see standard error".into()))
        });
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

/// Stops all work but the lifting of taints, and says whether the process may exit.
pub(crate) fn wind_down(state: &mut State) -> bool {
    if !state.is_leading() {
        state.role = Role::Standby;
        return true;
    }
    state.role = Role::Stopping;
    let tainted = steering::end_all_holds(state) + disruption::wind_down(state);
    tainted == 0 && state.queue.running() == 0
}
