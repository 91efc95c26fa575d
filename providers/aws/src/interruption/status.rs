//! EC2's status checks and scheduled events, which need no queue.

use std::collections::HashSet;
use std::time::Duration;

use aws_sdk_ec2::types::{InstanceStatus, InstanceStatusEvent, InstanceStatusSummary, StatusType};
use futures::future::join_all;
use jiff::Timestamp;

use super::{Action, Response, UNHEALTHY, launched_claims};
use crate::api::{AwsError, filter, pages};
use crate::context::Context;
use crate::metrics::FAULTS;

const PERIOD: Duration = Duration::from_secs(60);
/// A check also fails while an instance reboots.
const TOLERATION_SECONDS: i64 = 120;
const EVENT_CODES: [&str; 5] =
    ["instance-reboot", "system-reboot", "system-maintenance", "instance-retirement", "instance-stop"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Check {
    Instance,
    System,
    Event,
}

/// Returns if the policy forbids the call, which older ones do.
pub(super) async fn poll(context: &Context) {
    let (host, mut counted) = (&context.host, HashSet::new());
    loop {
        let claims = launched_claims(host).await;
        counted.retain(|(id, _)| claims.contains_key(id));
        for check in [Check::Instance, Check::System, Check::Event] {
            let statuses = match list(context, check).await {
                Ok(statuses) => statuses,
                Err(error) => {
                    tracing::error!(%error, "cannot read the instances' status checks");
                    context.warn_pools("StatusChecksUnreadable", format!("no check is acted on: {error}")).await;
                    if error.is("UnauthorizedOperation") {
                        return tracing::warn!("status checks are off; allow ec2:DescribeInstanceStatus, and restart");
                    }
                    continue;
                }
            };
            let failed = statuses.iter().filter(|status| check.has_failed(status, Timestamp::now()));
            let ours: Vec<_> = failed.filter_map(|status| claims.get_key_value(status.instance_id()?)).collect();
            for (id, _) in &ours {
                if counted.insert(((*id).clone(), check)) {
                    FAULTS.inc(&[("category", check.category())]);
                }
            }
            // What fails here is found again by the next poll.
            let response = check.response();
            join_all(ours.iter().map(|(_, claim)| response.apply(host, claim))).await;
        }
        tokio::time::sleep(PERIOD).await;
    }
}

/// One listing for each check, since EC2 ANDs filters, and an account may have many more instances than ours.
async fn list(context: &Context, check: Check) -> Result<Vec<InstanceStatus>, AwsError> {
    let failing = match check {
        Check::Instance => filter("instance-status.status", ["impaired"]),
        Check::System => filter("system-status.status", ["impaired"]),
        Check::Event => filter("event.code", EVENT_CODES),
    };
    let request = context.aws.ec2.describe_instance_status().filters(failing).max_results(1000);
    let page = |token| request.clone().set_next_token(token).send();
    pages("DescribeInstanceStatus", page, |page| (page.instance_statuses, page.next_token)).await
}

impl Check {
    fn has_failed(self, status: &InstanceStatus, now: Timestamp) -> bool {
        let is_lasting = |summary: &InstanceStatusSummary| {
            let failures = summary.details().iter().filter(|detail| detail.status() == Some(&StatusType::Failed));
            let mut times = failures.filter_map(|detail| detail.impaired_since());
            times.any(|since| since.secs() <= now.as_second() - TOLERATION_SECONDS)
        };
        // EC2 goes on listing an event for a week after it is over.
        let is_to_come = |event: &InstanceStatusEvent| {
            let description = event.description().unwrap_or_default();
            event.code().is_some_and(|code| EVENT_CODES.contains(&code.as_str()))
                && !["[Completed]", "[Canceled]"].iter().any(|mark| description.starts_with(mark))
        };
        match self {
            Self::Instance => status.instance_status().is_some_and(is_lasting),
            Self::System => status.system_status().is_some_and(is_lasting),
            Self::Event => status.events().iter().any(is_to_come),
        }
    }

    fn category(self) -> &'static str {
        match self {
            Self::Instance => "InstanceStatus",
            Self::System => "SystemStatus",
            Self::Event => "EventStatus",
        }
    }

    fn response(self) -> Response {
        let (name, message, action) = match self {
            Self::Instance => ("instance_status", "The instance has failed its status check", Action::Force),
            Self::System => ("system_status", "The instance's host has failed its status check", Action::Force),
            Self::Event => ("event_status", "EC2 has scheduled maintenance of the instance", Action::Drain),
        };
        Response { name, event: UNHEALTHY, message, action }
    }
}
