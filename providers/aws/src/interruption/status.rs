//! EC2's status checks and scheduled events, which need no queue.

use std::collections::BTreeSet;
use std::time::Duration;

use aws_sdk_ec2::types::{InstanceStatus, InstanceStatusEvent, InstanceStatusSummary, StatusType};
use jiff::Timestamp;
use kube::ResourceExt;

use super::{Action, RETRY_AFTER_DENIAL, Response, UNHEALTHY, launched_claims};
use crate::api::{AwsError, filter, pages};
use crate::context::Context;
use crate::metrics::FAULTS;

const PERIOD: Duration = Duration::from_secs(60);
/// A check also fails while an instance reboots.
const TOLERATION_SECONDS: i64 = 120;
const EVENT_CODES: [&str; 5] =
    ["instance-reboot", "system-reboot", "system-maintenance", "instance-retirement", "instance-stop"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Check {
    Instance,
    System,
    Event,
}

pub(super) async fn poll(context: &Context) {
    let (host, mut counted) = (&context.host, BTreeSet::new());
    loop {
        let claims = launched_claims(host).await;
        counted.retain(|(id, _)| claims.contains_key(id));
        let (mut found, mut broken, mut is_complete) = (Vec::new(), BTreeSet::new(), true);
        let mut delay = PERIOD;
        for check in [Check::Instance, Check::System, Check::Event] {
            let statuses = match list(context, check).await {
                Ok(statuses) => statuses,
                Err(error) => {
                    tracing::error!(%error, "cannot read the instances' status checks");
                    context.warn_pools("StatusChecksUnreadable", format!("no check is acted on: {error}")).await;
                    is_complete &= check == Check::Event;
                    if error.is("UnauthorizedOperation") {
                        delay = RETRY_AFTER_DENIAL;
                        break;
                    }
                    continue;
                }
            };
            let ours = |until| {
                let failed = statuses.iter().filter(move |status| check.has_failed(status, until));
                failed.filter_map(|status| claims.get_key_value(status.instance_id()?))
            };
            // Checks that have only just begun to fail count toward the repair limit too, or the first nodes of a wide
            // outage would be deleted.
            broken.extend(ours(i64::MAX).filter(|_| check != Check::Event).map(|(_, claim)| claim.name_any()));
            let failed: Vec<_> = ours(Timestamp::now().as_second() - TOLERATION_SECONDS).collect();
            for (id, _) in &failed {
                if counted.insert(((*id).clone(), check)) {
                    FAULTS.inc(&[("category", check.category())]);
                }
            }
            found.push((check, failed));
        }
        let repairable = if is_complete { host.repairable(broken).await } else { BTreeSet::new() };
        for (check, failed) in found {
            let claims = failed.into_iter().map(|(_, claim)| claim);
            let claims = claims.filter(|claim| check == Check::Event || repairable.contains(&claim.name_any()));
            // What fails here, or has to wait, is found again by the next poll.
            check.response().apply_to_all(host, claims.collect()).await;
        }
        tokio::time::sleep(delay).await;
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
    /// A status check counts if it began to fail by `until`, in seconds since the epoch.
    fn has_failed(self, status: &InstanceStatus, until: i64) -> bool {
        let is_lasting = |summary: &InstanceStatusSummary| {
            let failures = summary.details().iter().filter(|detail| detail.status() == Some(&StatusType::Failed));
            let mut times = failures.filter_map(|detail| detail.impaired_since());
            times.any(|since| since.secs() <= until)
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
            Self::Event => ("event_status", "EC2 has scheduled maintenance of the instance", Action::DrainInTurn),
        };
        Response { name, event: UNHEALTHY, message, action }
    }
}
