//! Annotations that make the simulated cloud misbehave as real ones do.

use std::time::Duration;

use joiner_cloud::{CloudError, NodeClass, Offer};
use joiner_crds::{NodeClaim, duration};
use joiner_model::keys;
use kube::ResourceExt;

/// Instance types, zones and capacity types that have run out, separated by commas.
const OUT_OF_CAPACITY: &str = "joiner.sh/out-of-capacity";
/// Every launch fails, with this message.
const LAUNCH_ERROR: &str = "joiner.sh/launch-error";
/// The reply to a launch comes this long after the instance exists.
const REPLY_DELAY: &str = "joiner.sh/launch-reply-delay";

pub(crate) fn is_out_of_capacity(class: &NodeClass, offer: &Offer) -> bool {
    let own = [Some(&offer.instance_type.name), offer.offering.zone(), offer.offering.capacity_type()];
    let mut entries = class.annotations().get(OUT_OF_CAPACITY).into_iter().flat_map(|list| list.split(','));
    entries.any(|entry| own.iter().flatten().any(|value| ***value == *entry.trim()))
}

pub(crate) fn drift(claim: &NodeClaim) -> Option<String> {
    claim.annotations().get(keys::SIMULATED_DRIFT).cloned()
}

pub(crate) fn launch_error(class: &NodeClass) -> Option<CloudError> {
    class.annotations().get(LAUNCH_ERROR).map(|message| CloudError::new("LaunchFailed", message))
}

pub(crate) fn reply_delay(class: &NodeClass) -> Result<Duration, CloudError> {
    delay(class, REPLY_DELAY, class.annotations().get(REPLY_DELAY).map(String::as_str))
}

pub(crate) fn registration_delay(class: &NodeClass) -> Result<Duration, CloudError> {
    delay(class, "spec.nodeRegistrationDelay", class.data["spec"]["nodeRegistrationDelay"].as_str())
}

fn delay(class: &NodeClass, field: &str, text: Option<&str>) -> Result<Duration, CloudError> {
    text.map_or(Ok(Duration::ZERO), duration::parse).map_err(|error| {
        CloudError::new("LaunchFailed", format!("KWOKNodeClass {}: {field}: {error}", class.name_any()))
    })
}
