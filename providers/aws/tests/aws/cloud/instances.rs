//! Instances as EC2 describes them: with their template's settings, late, or sick.

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::call::Call;
use super::fleet::Launch;
use super::proxy::State;
use super::wire::{items, text};

impl State {
    pub(super) fn seen_launches(&self) -> &[Launch] {
        &self.launches[..self.unseen_from.unwrap_or(self.launches.len())]
    }

    fn is_unseen(&self, id: &str) -> bool {
        self.launches[self.seen_launches().len()..].iter().any(|launch| launch.id == id)
    }

    /// An instance that the call names, and that EC2 does not know of yet.
    pub(super) fn unseen_in(&self, call: &Call) -> Option<String> {
        let named = items(&call.input["InstanceId"]).iter().chain(items(&call.input["ResourceId"]));
        named.map(text).find(|id| self.is_unseen(id)).map(Into::into)
    }

    pub(super) fn amend_instances(&self, output: &mut Value) {
        let Some(reservations) = output["reservationSet"].as_array_mut() else { return };
        reservations.retain(|it| !self.is_unseen(text(&it["instancesSet"][0]["instanceId"])));
        for instance in reservations.iter_mut().filter_map(|it| it["instancesSet"].as_array_mut()).flatten() {
            if let Some(launch) = self.launches.iter().find(|launch| instance["instanceId"] == launch.id) {
                launch.amend(instance);
            }
            if self.instances_are_old {
                instance["launchTime"] = format!("{:.3}", Timestamp::now() - SignedDuration::from_hours(24)).into();
            }
        }
    }

    /// The canned statuses that pass the call's filters.
    pub(super) fn instance_status(&self, call: &Call) -> Result<Value> {
        let mut statuses = self.canned.get("DescribeInstanceStatus").map(items).unwrap_or_default().to_vec();
        for filter in items(&call.input["Filter"]) {
            let field = match text(&filter["Name"]) {
                "instance-status.status" => "/instanceStatus/status",
                "system-status.status" => "/systemStatus/status",
                "event.code" => "/eventsSet/0/code",
                other => bail!("the proxy lacks the filter {other}"),
            };
            statuses.retain(|status| status.pointer(field).is_some_and(|it| items(&filter["Value"]).contains(it)));
        }
        Ok(json!({"instanceStatusSet": statuses}))
    }
}
