//! The status of ProvisioningRequests.

use joiner_crds::ConditionStatus::{False, True};
use joiner_crds::Conditioned;
use joiner_model::{
    Gang, GangObstacle, GangPlacement, GangRefusal, Labels, MAX_GANG, PodSet, SignedDuration, Snapshot, Supply,
    Timestamp, keys,
};
use joiner_state::{Kind, ProvisioningRequest as Request, RequestStage};

use super::{Gangs, Record, sets};
use crate::client::Call;
use crate::client::patch::diff;
use crate::fit::could_run;
use crate::message::{Command, Job, Step};
use crate::objects::uid_of;
use crate::outbox::Outbox;
use crate::view::View;

/// Failure is final, and a template or a pool that was applied with the request may reach us after it.
const LAG: SignedDuration = SignedDuration::from_secs(15);
const NOT_FOUND: &str = "CapacityIsNotFound";

/// What the last plan has to tell a request.
#[derive(Debug, Default)]
pub(super) struct Reply {
    answer: Option<Answer>,
    /// Since when every plan has found that it can never fit.
    hopeless: Option<Timestamp>,
}

impl Reply {
    pub(super) fn is_waiting(&self) -> bool {
        matches!(self.answer, Some(Answer::Waiting(_)))
    }
}

#[derive(Debug, PartialEq)]
enum Answer {
    Waiting(String),
    Provisioned { is_launched: bool, domains: Labels },
    Failed { reason: &'static str, message: String },
    Consumed,
}

/// `booting` is how many of the nodes that have its room are not up yet.
pub(super) fn note(
    view: &View,
    out: &mut Outbox,
    snapshot: &Snapshot,
    gang: &Gang,
    record: &mut Record,
    outcome: Result<Option<&GangPlacement>, &GangRefusal>,
    booting: usize,
) {
    if *gang.object.kind != *Kind::ProvisioningRequest.name() {
        return;
    }
    let key = joiner_state::ObjectKey::new(Kind::ProvisioningRequest, &gang.object.namespace, &gang.object.name);
    let (reply, now) = (&mut record.reply, view.now);
    let is_hopeless = outcome.is_err_and(|why| is_hopeless(snapshot, gang, why));
    reply.hopeless = is_hopeless.then(|| reply.hopeless.unwrap_or(now));
    let is_consumed = outcome.is_ok() && gang.root.virtual_count() == 0;
    let answer = match outcome {
        _ if gang.supply == Supply::Booked => is_consumed.then_some(Answer::Consumed),
        Ok(_) if booting > 0 => Some(Answer::Waiting(format!("There is room for all pods; nodes starting: {booting}"))),
        Ok(None) if !is_consumed => None,
        Ok(places) => {
            let domains = places.into_iter().flat_map(|places| places.domains.values()).flatten();
            let domains = domains.filter(|(key, _)| &***key != keys::HOSTNAME);
            let domains = domains.map(|(key, value)| (key.clone(), value.clone())).collect();
            Some(Answer::Provisioned { is_launched: !record.extras.claims.is_empty(), domains })
        }
        Err(why) => {
            let is_final = reply.hopeless.is_some_and(|since| since + LAG <= now);
            let is_single_try = view.index.requests().get(&key).is_some_and(|request| request.is_single_try());
            let failure = match why {
                GangRefusal::Obstacle(GangObstacle::TooLarge { .. }) => is_hopeless.then_some("TooManyPods"),
                GangRefusal::Obstacle(_) => is_final.then_some("FailedToCreatePods"),
                _ => (is_final || is_single_try).then_some(NOT_FOUND),
            };
            let message = format!("The request {why}");
            Some(match failure {
                Some(reason) => Answer::Failed { reason, message },
                None => Answer::Waiting(message),
            })
        }
    };
    if reply.answer != answer {
        reply.answer = answer;
        out.wake(Job::ProvisioningRequest(key));
    }
}

fn is_hopeless(snapshot: &Snapshot, gang: &Gang, why: &GangRefusal) -> bool {
    match why {
        // Otherwise it only waits for older requests to end.
        GangRefusal::Obstacle(GangObstacle::TooLarge { count, .. }) => *count > MAX_GANG,
        // No pool has a node for the pod, but a node that is not ours may have room once its own pods end.
        GangRefusal::NoRoom { pod, .. } if why.is_lasting() => {
            let is_its = |set: &&PodSet| pod.rsplit_once('-').is_some_and(|(stem, _)| stem == set.template.to_string());
            let could_hold =
                |set: &PodSet| snapshot.nodes.iter().any(|node| !node.leaving && could_run(&set.template.shape, node));
            !sets(&gang.root).into_iter().filter(is_its).any(could_hold)
        }
        _ => why.is_lasting(),
    }
}

impl Gangs {
    pub(crate) fn reconcile_request(&self, view: &View, key: &joiner_state::ObjectKey) -> Step {
        let Some(old) = view.index.requests().get(key) else { return Step::Idle };
        let answer = self.records.get(uid_of(&**old)).and_then(|record| record.reply.answer.as_ref());
        let (mut new, now) = ((**old).clone(), view.now);
        let until = match old.stage() {
            None | Some(RequestStage::Finished) => return Step::Idle,
            Some(RequestStage::Open { until }) => {
                answer_open(&mut new, answer, until, now);
                until
            }
            Some(RequestStage::Booked { until }) => {
                let end = match answer {
                    Some(Answer::Consumed) => Some(("CapacityBookingConsumed", "All its pods have bound")),
                    _ => (until <= now).then_some(("CapacityReservationTimeExpired", "Its room is no longer kept")),
                };
                end.map(|(reason, message)| new.set_condition(Request::BOOKING_EXPIRED, True, reason, message, now));
                until
            }
        };
        let Some(patch) = diff(&old.status, &new.status) else { return Step::At(until) };
        Command::PatchStatus(Kind::ProvisioningRequest, Call::patch_status(&new, patch)).into()
    }
}

fn answer_open(request: &mut Request, answer: Option<&Answer>, deadline: Timestamp, now: Timestamp) {
    request.set_condition(Request::ACCEPTED, True, "Accepted", "Joiner serves this request", now);
    match answer {
        _ if deadline <= now => {
            let last = request.condition(Request::PROVISIONED).map(|it| format!(". Last: {}", it.message));
            let message = format!("The request was not provisioned by {deadline:.0}{}", last.unwrap_or_default());
            request.set_condition(Request::FAILED, True, "Expired", &message, now);
        }
        None | Some(Answer::Consumed) => {}
        Some(Answer::Waiting(message)) => {
            _ = request.set_condition(Request::PROVISIONED, False, NOT_FOUND, message, now)
        }
        Some(Answer::Failed { reason, message }) => {
            request.set_condition(Request::PROVISIONED, False, NOT_FOUND, message, now);
            request.set_condition(Request::FAILED, True, reason, message, now);
        }
        // Kueue reads the details once, as it sees the condition.
        Some(Answer::Provisioned { is_launched, domains }) => {
            let (reason, message) = match is_launched {
                true => ("CapacityIsProvisioned", "Its nodes are up, and their room is booked"),
                false => ("CapacityIsFound", "There is free room, and it is booked"),
            };
            request.set_condition(Request::PROVISIONED, True, reason, message, now);
            request.status.provisioning_class_details.extend(domains.clone());
        }
    }
}
