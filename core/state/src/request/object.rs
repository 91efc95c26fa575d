//! The ProvisioningRequest object. Its CRD is Cluster Autoscaler's, so we read it and do not define it.

use std::borrow::Cow;

use joiner_crds::{Condition, Conditioned};
use joiner_model::{Labels, SignedDuration, Supply, Timestamp, after};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::{NamespaceResourceScope, Resource};
use serde::{Deserialize, Serialize};

use crate::Kind;
use crate::wire::Named;

const CHECK_CLASS: &str = "check-capacity.autoscaling.x-k8s.io";
const ATOMIC_CLASS: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";
const NO_RETRY: &str = "noRetry";
const PROCESSOR: &str = "processorInstance";
pub(super) const VALID_FOR: &str = "ValidUntilSeconds";

const BOOKING: SignedDuration = SignedDuration::from_mins(10);
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Asks for capacity for pods that do not exist yet: for all of them or none.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct ProvisioningRequest {
    pub metadata: ObjectMeta,
    pub(super) spec: Spec,
    pub status: RequestStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default, expecting = "a map of fields")]
pub(super) struct Spec {
    provisioning_class_name: String,
    pub(super) pod_sets: Vec<Set>,
    parameters: Labels,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default, expecting = "a map of fields")]
pub(super) struct Set {
    pub(super) pod_template_ref: Named,
    pub(super) count: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct RequestStatus {
    pub conditions: Vec<Condition>,
    /// By topology key, the domain in which its capacity lies.
    pub provisioning_class_details: Labels,
}

/// How far a request of one of our classes has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestStage {
    /// It waits for capacity, and fails at `until`.
    Open {
        until: Timestamp,
    },
    /// It is provisioned, and its capacity is kept until `until`.
    Booked {
        until: Timestamp,
    },
    Finished,
}

impl ProvisioningRequest {
    pub const ACCEPTED: &str = "Accepted";
    pub const PROVISIONED: &str = "Provisioned";
    pub const BOOKING_EXPIRED: &str = "BookingExpired";
    pub const FAILED: &str = "Failed";
    const REVOKED: &str = "CapacityRevoked";

    /// `None` for a request that is another autoscaler's to answer.
    pub fn stage(&self) -> Option<RequestStage> {
        self.supply()?;
        let has_ended = [Self::FAILED, Self::BOOKING_EXPIRED, Self::REVOKED].iter().any(|it| self.is_true(it));
        Some(match self.condition(Self::PROVISIONED).filter(|_| self.is_true(Self::PROVISIONED)) {
            _ if has_ended || self.metadata.deletion_timestamp.is_some() => RequestStage::Finished,
            Some(provisioned) => RequestStage::Booked { until: after(provisioned.last_transition_time.0, BOOKING) },
            None => {
                let wait = self.valid_for().ok().flatten().unwrap_or(LONGEST_WAIT);
                RequestStage::Open { until: self.created().map_or(Timestamp::MAX, |created| after(created, wait)) }
            }
        })
    }

    /// Whether it fails the first time that it does not fit.
    pub fn is_single_try(&self) -> bool {
        self.supply() == Some(Supply::Check) && self.parameter(NO_RETRY) == Some("true")
    }

    /// How its provisioning class lets it get capacity; `None` if we do not serve it.
    pub(super) fn supply(&self) -> Option<Supply> {
        match self.spec.provisioning_class_name.as_str() {
            ATOMIC_CLASS => Some(Supply::Launch),
            CHECK_CLASS if self.parameter(PROCESSOR).is_none_or(str::is_empty) => Some(Supply::Check),
            _ => None,
        }
    }

    /// The error is the parameter's value.
    pub(super) fn valid_for(&self) -> Result<Option<SignedDuration>, &str> {
        let parse = |text| str::parse::<u32>(text).map(|it| SignedDuration::from_secs(it.into())).map_err(|_| text);
        self.parameter(VALID_FOR).map(parse).transpose()
    }

    pub(super) fn created(&self) -> Option<Timestamp> {
        self.metadata.creation_timestamp.as_ref().map(|time| time.0)
    }

    fn parameter(&self, name: &str) -> Option<&str> {
        self.spec.parameters.get(name).map(|value| &**value)
    }

    /// Without the text that only other programs read or wrote.
    pub(crate) fn redacted(&self) -> Self {
        let mut request = self.clone();
        request.spec.parameters.retain(|name, _| matches!(&**name, NO_RETRY | PROCESSOR | VALID_FOR));
        request.status.conditions.iter_mut().for_each(|condition| condition.message.clear());
        if self.supply().is_none() {
            request.status.provisioning_class_details = Default::default();
        }
        request
    }
}

impl Conditioned for ProvisioningRequest {
    const READY_INPUTS: &[&str] = &[];

    fn conditions(&self) -> &[Condition] {
        &self.status.conditions
    }

    fn conditions_mut(&mut self) -> &mut Vec<Condition> {
        &mut self.status.conditions
    }
}

impl Resource for ProvisioningRequest {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        Kind::ProvisioningRequest.name().into()
    }

    fn group((): &()) -> Cow<'_, str> {
        Kind::ProvisioningRequest.api_resource().group.into()
    }

    fn version((): &()) -> Cow<'_, str> {
        Kind::ProvisioningRequest.api_resource().version.into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        Kind::ProvisioningRequest.api_resource().plural.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
