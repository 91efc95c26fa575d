//! Status conditions, and the `Ready` condition that sums them up.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Resource;
use serde::{Deserialize, Serialize};

use crate::{CapacityBuffer, CapacityQuota, Commitment, EC2NodeClass, KWOKNodeClass, NodeClaim, NodeOverlay, NodePool};

pub const READY: &str = "Ready";

// CapacityQuota.
pub const VALID: &str = "Valid";

// NodePool, while it has drifted nodes.
pub const NODES_UP_TO_DATE: &str = "NodesUpToDate";

// Commitment.
pub const ACTIVE: &str = "Active";

// NodePool; the first is NodeOverlay's and EC2NodeClass's too.
pub const VALIDATION_SUCCEEDED: &str = "ValidationSucceeded";
pub const NODE_CLASS_READY: &str = "NodeClassReady";
pub const NODE_REGISTRATION_HEALTHY: &str = "NodeRegistrationHealthy";

// NodeClaim.
pub const LAUNCHED: &str = "Launched";
pub const REGISTERED: &str = "Registered";
pub const INITIALIZED: &str = "Initialized";
pub const CONSOLIDATABLE: &str = "Consolidatable";
pub const DRIFTED: &str = "Drifted";
pub const DISRUPTION_REASON: &str = "DisruptionReason";
pub const DRAINED: &str = "Drained";
pub const VOLUMES_DETACHED: &str = "VolumesDetached";
pub const INSTANCE_TERMINATING: &str = "InstanceTerminating";
pub const CONSISTENT_STATE_FOUND: &str = "ConsistentStateFound";

// CapacityBuffer.
pub const READY_FOR_PROVISIONING: &str = "ReadyForProvisioning";
pub const PROVISIONING: &str = "Provisioning";

// EC2NodeClass.
pub const AMIS_READY: &str = "AMIsReady";
pub const SUBNETS_READY: &str = "SubnetsReady";
pub const SECURITY_GROUPS_READY: &str = "SecurityGroupsReady";
pub const INSTANCE_PROFILE_READY: &str = "InstanceProfileReady";
pub const CAPACITY_RESERVATIONS_READY: &str = "CapacityReservationsReady";
pub const PLACEMENT_GROUP_READY: &str = "PlacementGroupReady";

const AWAITING: &str = "AwaitingReconciliation";
/// The API server refuses the whole status if one message has more characters.
const MAX_MESSAGE: usize = 32_768;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub type_: String,
    pub status: ConditionStatus,
    #[serde(default)]
    pub reason: String,
    #[serde(default)]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    pub last_transition_time: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

impl ConditionStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::True => "True",
            Self::False => "False",
            Self::Unknown => "Unknown",
        }
    }
}

/// An object with status conditions. Each method that edits them keeps `Ready` current, and returns whether anything
/// changed, so that a caller writes the status only then.
pub trait Conditioned: Resource + Sized {
    /// The conditions that `Ready` sums up. With none, `Ready` is left alone.
    const READY_INPUTS: &[&str];

    fn conditions(&self) -> &[Condition];

    fn conditions_mut(&mut self) -> &mut Vec<Condition>;

    fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions().iter().find(|condition| condition.type_ == type_)
    }

    fn is_true(&self, type_: &str) -> bool {
        self.condition(type_).is_some_and(|condition| condition.status == ConditionStatus::True)
    }

    /// Adds `Ready` and those of its inputs that are missing, as Unknown since the object's creation.
    fn initialize_conditions(&mut self, now: Timestamp) -> bool {
        if Self::READY_INPUTS.is_empty() {
            return false;
        }
        let created = self.meta().creation_timestamp.as_ref().map_or(now, |time| time.0);
        let mut changed = false;
        for type_ in Self::READY_INPUTS.iter().chain(&[READY]) {
            if self.condition(type_).is_none() {
                changed |= write(self, type_, ConditionStatus::Unknown, AWAITING, "not yet reconciled", created);
            }
        }
        changed
    }

    /// Sets a condition for the object's current generation. Its transition time moves only if its status does.
    fn set_condition(
        &mut self,
        type_: &str,
        status: ConditionStatus,
        reason: &str,
        message: &str,
        now: Timestamp,
    ) -> bool {
        let changed = self.initialize_conditions(now) | write(self, type_, status, reason, message, now);
        changed | carry_over(self) | roll_up(self, now)
    }

    /// Sets a plain True: the type is the reason, and there is no message.
    fn set_true(&mut self, type_: &str, now: Timestamp) -> bool {
        self.set_condition(type_, ConditionStatus::True, type_, "", now)
    }

    /// Removes a condition. `Ready` and its inputs are never absent, so they stay.
    fn clear_condition(&mut self, type_: &str) -> bool {
        let removable = type_ != READY && !Self::READY_INPUTS.contains(&type_) && self.condition(type_).is_some();
        if removable {
            self.conditions_mut().retain(|condition| condition.type_ != type_);
        }
        removable
    }
}

fn write<K: Conditioned>(
    object: &mut K,
    type_: &str,
    status: ConditionStatus,
    reason: &str,
    message: &str,
    now: Timestamp,
) -> bool {
    let mut new = Condition {
        type_: type_.to_owned(),
        status,
        reason: reason.to_owned(),
        message: message.chars().take(MAX_MESSAGE).collect(),
        observed_generation: object.meta().generation,
        // Whole seconds, as the object reads when it comes back from the server.
        last_transition_time: Time(Timestamp::from_second(now.as_second()).unwrap_or(now)),
    };
    let conditions = object.conditions_mut();
    let Some(old) = conditions.iter_mut().find(|condition| condition.type_ == type_) else {
        conditions.push(new);
        return true;
    };
    if old.status == status {
        new.last_transition_time = old.last_transition_time.clone();
    }
    let changed = *old != new;
    *old = new;
    changed
}

/// Deletion raises the generation though the spec is the same. Without this, it would turn `Ready` Unknown.
fn carry_over<K: Conditioned>(object: &mut K) -> bool {
    let generation = object.meta().generation;
    let stale = object.meta().deletion_timestamp.is_some()
        && object.conditions().iter().any(|condition| condition.observed_generation != generation);
    if stale {
        object.conditions_mut().iter_mut().for_each(|condition| condition.observed_generation = generation);
    }
    stale
}

fn roll_up<K: Conditioned>(object: &mut K, now: Timestamp) -> bool {
    if K::READY_INPUTS.is_empty() {
        return false;
    }
    let current = |condition: &Condition, status| {
        condition.status == status && condition.observed_generation == object.meta().generation
    };
    let inputs = K::READY_INPUTS.iter().filter_map(|type_| object.condition(type_));
    let offenders: Vec<_> = inputs.filter(|input| !current(input, ConditionStatus::True)).collect();
    let (status, reason) = if offenders.is_empty() {
        (ConditionStatus::True, READY)
    } else if offenders.iter().any(|input| current(input, ConditionStatus::False)) {
        (ConditionStatus::False, "UnhealthyDependents")
    } else {
        (ConditionStatus::Unknown, "ReconcilingDependents")
    };
    let listed: Vec<_> = offenders.iter().map(|input| format!("{}={}", input.type_, input.status.as_str())).collect();
    write(object, READY, status, reason, &listed.join(", "), now)
}

macro_rules! conditioned {
    ($kind:ty, $inputs:expr) => {
        impl Conditioned for $kind {
            const READY_INPUTS: &[&str] = &$inputs;

            fn conditions(&self) -> &[Condition] {
                self.status.as_ref().map_or(&[], |status| &status.conditions)
            }

            fn conditions_mut(&mut self) -> &mut Vec<Condition> {
                &mut self.status.get_or_insert_default().conditions
            }
        }
    };
}

conditioned!(NodePool, [VALIDATION_SUCCEEDED, NODE_CLASS_READY]);
conditioned!(NodeClaim, [LAUNCHED, REGISTERED, INITIALIZED]);
conditioned!(NodeOverlay, [VALIDATION_SUCCEEDED]);
conditioned!(Commitment, [VALIDATION_SUCCEEDED, ACTIVE]);
conditioned!(CapacityQuota, []);
conditioned!(CapacityBuffer, []);
conditioned!(KWOKNodeClass, []);
conditioned!(
    EC2NodeClass,
    [
        AMIS_READY,
        SUBNETS_READY,
        SECURITY_GROUPS_READY,
        INSTANCE_PROFILE_READY,
        CAPACITY_RESERVATIONS_READY,
        PLACEMENT_GROUP_READY,
        VALIDATION_SUCCEEDED
    ]
);
