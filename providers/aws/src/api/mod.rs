//! AWS's clients, and the one way to call them.

mod batch;
mod error;
mod permit;
pub(crate) mod rate;
pub(crate) mod selectors;
mod trust;

use std::time::{Duration, Instant};

use aws_config::timeout::TimeoutConfig;
use aws_config::{AppName, Region};
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_ec2::primitives::DateTime;
use aws_sdk_ec2::types::Filter;
pub(crate) use batch::Batcher;
pub(crate) use error::AwsError;
use jiff::Timestamp;
pub(crate) use permit::WritePermit;

use crate::metrics::{REQUEST_DURATION, REQUESTS};

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Clients {
    pub(crate) region: String,
    pub(crate) ec2: aws_sdk_ec2::Client,
    pub(crate) eks: aws_sdk_eks::Client,
    pub(crate) iam: aws_sdk_iam::Client,
    pub(crate) pricing: aws_sdk_pricing::Client,
    pub(crate) savings_plans: aws_sdk_savingsplans::Client,
    pub(crate) sqs: aws_sdk_sqs::Client,
    pub(crate) ssm: aws_sdk_ssm::Client,
    pub(crate) zonal_shift: aws_sdk_arczonalshift::Client,
}

impl Clients {
    /// Takes the region, credentials and endpoints from wherever the SDK finds them.
    pub(crate) async fn connect(permit: WritePermit) -> Result<Self, String> {
        let timeouts =
            TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).operation_attempt_timeout(ATTEMPT_TIMEOUT);
        let name = AppName::new(concat!("joiner-", env!("CARGO_PKG_VERSION"))).expect("the name is our own");
        let mut loader = aws_config::from_env().timeout_config(timeouts.build()).app_name(name);
        if let Some(client) = trust::client_for_ca_bundle().await? {
            loader = loader.http_client(client);
        }
        let config = loader.load().await;
        let region = config.region().ok_or("found no AWS region; set AWS_REGION")?.to_string();
        let pricing = aws_sdk_pricing::config::Builder::from(&config).region(Region::new(pricing_region(&region)));
        // The services that we write to.
        let ec2 = aws_sdk_ec2::config::Builder::from(&config).interceptor(permit.clone());
        let iam = aws_sdk_iam::config::Builder::from(&config).interceptor(permit.clone());
        let sqs = aws_sdk_sqs::config::Builder::from(&config).interceptor(permit);
        Ok(Self {
            ec2: aws_sdk_ec2::Client::from_conf(ec2.build()),
            eks: aws_sdk_eks::Client::new(&config),
            iam: aws_sdk_iam::Client::from_conf(iam.build()),
            pricing: aws_sdk_pricing::Client::from_conf(pricing.build()),
            savings_plans: aws_sdk_savingsplans::Client::new(&config),
            sqs: aws_sdk_sqs::Client::from_conf(sqs.build()),
            ssm: aws_sdk_ssm::Client::new(&config),
            zonal_shift: aws_sdk_arczonalshift::Client::new(&config),
            region,
        })
    }
}

/// The price list is served from four regions only.
fn pricing_region(region: &str) -> &'static str {
    match region.split('-').next() {
        Some("ap") => "ap-south-1",
        Some("eu") => "eu-central-1",
        Some("cn") => "cn-northwest-1",
        _ => "us-east-1",
    }
}

/// Sends `request` once the action's rate limit allows it.
pub(crate) fn call<T, E: ProvideErrorMetadata + std::error::Error + 'static>(
    action: &'static str,
    request: impl Future<Output = Result<T, SdkError<E>>>,
) -> impl Future<Output = Result<T, AwsError>> {
    // The SDK's futures are large, and would be part of every caller's.
    let request = Box::pin(request);
    async move {
        rate::wait(action).await;
        let started = Instant::now();
        let outcome = request.await.map_err(|error| AwsError::new(action, error.meta(), &error));
        if outcome.as_ref().is_err_and(AwsError::is_throttled) {
            rate::slow_down(action);
        }
        REQUESTS.inc(&[("action", action), ("error", outcome.as_ref().err().map_or("", |error| &error.code))]);
        REQUEST_DURATION.observe(&[("action", action)], started.elapsed().as_secs_f64());
        outcome
    }
}

/// The items of every page, or an error. A page may be short or empty, so only a missing token ends the listing.
pub(crate) async fn pages<P, T, E, R>(
    action: &'static str,
    request: impl Fn(Option<String>) -> R,
    split: impl Fn(P) -> (Option<Vec<T>>, Option<String>),
) -> Result<Vec<T>, AwsError>
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
    R: Future<Output = Result<P, SdkError<E>>>,
{
    let (mut all, mut token) = (Vec::new(), None);
    loop {
        let (items, next) = split(call(action, request(token.clone())).await?);
        all.extend(items.unwrap_or_default());
        match next.filter(|next| !next.is_empty()) {
            None => return Ok(all),
            next if next == token => return Err(AwsError::of(action, "PagingLoop", "a page names itself as the next")),
            next => token = next,
        }
    }
}

/// Matches any of the values.
pub(crate) fn filter(name: impl Into<String>, values: impl IntoIterator<Item = impl Into<String>>) -> Filter {
    Filter::builder().name(name).set_values(Some(values.into_iter().map(Into::into).collect())).build()
}

pub(crate) fn timestamp(time: &DateTime) -> Timestamp {
    Timestamp::from_second(time.secs()).unwrap_or(Timestamp::MAX)
}
