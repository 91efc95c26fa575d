//! The SQS queue that EventBridge writes to.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use aws_sdk_sqs::types::Message;
use futures::future::join_all;
use jiff::Timestamp;
use joiner_aws_model::interruption::{Cause, Notice};
use joiner_cloud::{EventReason, Host};

use super::{Action, Claims, Response, SPOT_INTERRUPTED, UNHEALTHY, launched_claims};
use crate::api::{AwsError, call};
use crate::context::Context;
use crate::metrics::{DELETED, QUEUE_TIME, RECEIVED};

/// The most that SQS allows, as is the batch.
const WAIT_SECONDS: i32 = 20;
const BATCH: i32 = 10;
/// A message that could not be handled comes back after this long.
const VISIBILITY_SECONDS: i32 = 20;
/// There is no back-off, since a warning comes only two minutes ahead.
const RETRY: Duration = Duration::from_secs(5);

pub(super) fn name(context: &Context) -> Option<&str> {
    context.settings.interruption_queue.as_deref().filter(|name| !name.is_empty())
}

/// Returns only if no queue is set. The name is looked up again after each failure, in case the queue was made anew.
pub(super) async fn read(context: &Context, is_readable: &AtomicBool) {
    let Some(name) = name(context) else { return };
    let mut deferred = BTreeSet::new();
    loop {
        let Err(error) = follow(context, name, is_readable, &mut deferred).await;
        is_readable.store(false, Ordering::Relaxed);
        tracing::error!(queue = name, %error, "cannot read the interruption queue");
        let message = format!("cannot read the interruption queue {name}: {error}");
        context.warn_pools("InterruptionQueueUnreadable", message).await;
        tokio::time::sleep(RETRY).await;
    }
}

/// `deferred` are the instances whose maintenance waits its turn. A queue may keep their messages for only minutes.
async fn follow(
    context: &Context,
    name: &str,
    is_readable: &AtomicBool,
    deferred: &mut BTreeSet<String>,
) -> Result<Infallible, AwsError> {
    let sqs = &context.aws.sqs;
    let url = call("GetQueueUrl", sqs.get_queue_url().queue_name(name).send()).await?.queue_url;
    let receive = sqs
        .receive_message()
        .set_queue_url(url.clone())
        .max_number_of_messages(BATCH)
        .wait_time_seconds(WAIT_SECONDS)
        .visibility_timeout(VISIBILITY_SECONDS);
    loop {
        let messages = call("ReceiveMessage", receive.clone().send()).await?.messages.unwrap_or_default();
        is_readable.store(true, Ordering::Relaxed);
        let (claims, mut deletions) = (launched_claims(&context.host).await, Vec::new());
        // In turn, so that the second message about a claim finds it deleted.
        for message in messages {
            if handle(&context.host, &claims, &message, deferred).await {
                let delete = sqs.delete_message().set_queue_url(url.clone()).set_receipt_handle(message.receipt_handle);
                deletions.push(call("DeleteMessage", delete.send()));
            }
        }
        deferred.retain(|id| claims.get(id).is_some_and(|claim| claim.metadata.deletion_timestamp.is_none()));
        let waiting = deferred.iter().filter_map(|id| claims.get(id)).collect();
        response(Cause::MaintenanceScheduled).apply_to_all(&context.host, waiting).await;
        for outcome in join_all(deletions).await {
            match outcome {
                Ok(_) => DELETED.inc(&[]),
                Err(error) => tracing::warn!(%error, "cannot delete a message, so it will come again"),
            }
        }
    }
}

/// Returns whether the message can be deleted.
async fn handle(host: &Host, claims: &Claims, message: &Message, deferred: &mut BTreeSet<String>) -> bool {
    let notice = match Notice::parse(message.body().unwrap_or_default()) {
        Ok(notice) => notice,
        Err(error) => {
            tracing::warn!(id = message.message_id(), %error, "dropping a message that is no EventBridge event");
            return true;
        }
    };
    let response = notice.cause.map(response);
    RECEIVED.inc(&[("message_type", response.as_ref().map_or("no_op", |response| response.name))]);
    let Some(response) = response else { return true };
    let ours = notice.instance_ids.iter().filter_map(|id| claims.get(id));
    let is_done = response.apply_to_all(host, ours.collect()).await;
    if !is_done && matches!(response.action, Action::DrainInTurn) {
        deferred.extend(notice.instance_ids.iter().cloned());
    }
    if let Some(sent) = notice.sent {
        QUEUE_TIME.observe(&[], Timestamp::now().duration_since(sent).as_secs_f64().max(0.0));
    }
    is_done
}

fn response(cause: Cause) -> Response {
    match cause {
        Cause::SpotInterrupted => SPOT_INTERRUPTED,
        Cause::RebalanceRecommended => Response {
            name: "rebalance_recommendation",
            event: EventReason::normal("SpotRebalanceRecommendation"),
            message: "EC2 says that the spot instance is likely to be interrupted",
            action: Action::Replace,
        },
        Cause::ReservationInterrupted => Response {
            name: "capacity_reservation_interrupted",
            event: EventReason::warning("CapacityReservationInstanceInterrupted"),
            message: "The owner of the instance's capacity reservation takes it back within two minutes",
            action: Action::DrainAndAvoid,
        },
        Cause::MaintenanceScheduled => Response {
            name: "scheduled_change",
            event: UNHEALTHY,
            message: "AWS Health has scheduled maintenance of the instance",
            action: Action::DrainInTurn,
        },
        Cause::Stopping => Response {
            name: "instance_stopped",
            event: EventReason::warning("InstanceStopping"),
            message: "The instance is stopping",
            action: Action::Drain,
        },
        Cause::Terminating => Response {
            name: "instance_terminated",
            event: EventReason::warning("InstanceTerminating"),
            message: "The instance is terminating",
            action: Action::Drain,
        },
    }
}
