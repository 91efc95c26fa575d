//! Spot interruption notices, polled from EC2 while there is no queue to bring them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use aws_sdk_ec2::types::SpotInstanceRequest;

use super::{RETRY_AFTER_DENIAL, SPOT_INTERRUPTED, launched_claims};
use crate::api::{AwsError, filter, pages};
use crate::context::Context;

/// A notice comes two minutes ahead.
const PERIOD: Duration = Duration::from_secs(10);
/// After this many failures in a row, the problem is reported on the NodePools.
const MAX_FAILURES: u32 = 3;
const NOTICES: [&str; 3] = ["marked-for-termination", "marked-for-stop", "marked-for-hibernation"];

pub(super) async fn poll(context: &Context, has_queue: &AtomicBool) {
    let (host, mut failures) = (&context.host, 0);
    loop {
        let is_needed = host.uses_spot().await && !has_queue.load(Ordering::Relaxed);
        let mut delay = PERIOD;
        match if is_needed { list(context).await } else { Ok(Vec::new()) } {
            Ok(requests) => {
                failures = 0;
                host.report_spot_notices(Ok(())).await;
                if !requests.is_empty() {
                    let claims = launched_claims(host).await;
                    let marked = requests.iter().filter(|request| has_notice(request));
                    let ours = marked.filter_map(|request| claims.get(request.instance_id()?));
                    // What fails here is found again by the next poll.
                    SPOT_INTERRUPTED.apply_to_all(host, ours.collect()).await;
                }
            }
            Err(error) => {
                tracing::error!(%error, "cannot read spot interruption notices");
                failures += 1;
                if error.is("UnauthorizedOperation") {
                    (failures, delay) = (MAX_FAILURES, RETRY_AFTER_DENIAL);
                }
                if failures >= MAX_FAILURES {
                    let fix = "set settings.interruptionQueue, or allow ec2:DescribeSpotInstanceRequests";
                    host.report_spot_notices(Err(format!("spot nodes are lost with no drain; {fix}: {error}"))).await;
                }
            }
        }
        tokio::time::sleep(delay).await;
    }
}

fn has_notice(request: &SpotInstanceRequest) -> bool {
    request.status().and_then(|status| status.code()).is_some_and(|code| NOTICES.contains(&code))
}

async fn list(context: &Context) -> Result<Vec<SpotInstanceRequest>, AwsError> {
    let request =
        context.aws.ec2.describe_spot_instance_requests().filters(filter("status-code", NOTICES)).max_results(1000);
    let page = |token| request.clone().set_next_token(token).send();
    pages("DescribeSpotInstanceRequests", page, |page| (page.spot_instance_requests, page.next_token)).await
}
