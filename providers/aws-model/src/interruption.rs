//! What EventBridge's messages say is about to happen to instances.

use joiner_model::Timestamp;
use serde::Deserialize;

/// What a message announces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    SpotInterrupted,
    RebalanceRecommended,
    ReservationInterrupted,
    MaintenanceScheduled,
    Stopping,
    Terminating,
}

/// One message from the interruption queue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notice {
    /// `None` for a message that is well formed, but of no concern.
    pub cause: Option<Cause>,
    pub instance_ids: Vec<String>,
    pub sent: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Envelope {
    version: String,
    source: String,
    detail_type: String,
    time: String,
    detail: serde_json::Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct InstanceDetail {
    instance_id: String,
    #[serde(default)]
    state: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HealthDetail {
    service: String,
    event_type_category: String,
    status_code: String,
    affected_entities: Vec<Entity>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entity {
    entity_value: String,
    status: String,
}

impl Notice {
    /// Reads a message's body. It fails if that is not an event, or is a known event with no instance ID.
    pub fn parse(body: &str) -> Result<Self, serde_json::Error> {
        let Envelope { version, source, detail_type, time, detail } = serde_json::from_str(body)?;
        let instance = || InstanceDetail::deserialize(&detail);
        let (cause, instance_ids) = match (version.as_str(), source.as_str(), detail_type.as_str()) {
            ("0", "aws.ec2", "EC2 Spot Instance Interruption Warning") => {
                (Some(Cause::SpotInterrupted), vec![instance()?.instance_id])
            }
            ("0", "aws.ec2", "EC2 Instance Rebalance Recommendation") => {
                (Some(Cause::RebalanceRecommended), vec![instance()?.instance_id])
            }
            ("0", "aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning") => {
                (Some(Cause::ReservationInterrupted), vec![instance()?.instance_id])
            }
            ("0", "aws.ec2", "EC2 Instance State-change Notification") => instance()?.state_change(),
            ("0", "aws.health", "AWS Health Event") => HealthDetail::deserialize(&detail)?.maintenance(),
            _ => (None, Vec::new()),
        };
        Ok(Self { cause, instance_ids, sent: time.parse().ok() })
    }
}

impl InstanceDetail {
    fn state_change(self) -> (Option<Cause>, Vec<String>) {
        let cause = match self.state.as_str() {
            "stopping" | "stopped" => Some(Cause::Stopping),
            "shutting-down" | "terminated" => Some(Cause::Terminating),
            _ => None,
        };
        (cause, vec![self.instance_id])
    }
}

impl HealthDetail {
    /// AWS Health sends an event again when it is over, for one instance or for all.
    fn maintenance(self) -> (Option<Cause>, Vec<String>) {
        let is_due =
            self.service == "EC2" && self.event_type_category == "scheduledChange" && self.status_code != "closed";
        let affected = self.affected_entities.into_iter().filter(|entity| entity.status != "RESOLVED");
        (is_due.then_some(Cause::MaintenanceScheduled), affected.map(|entity| entity.entity_value).collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const SPOT: &str = "EC2 Spot Instance Interruption Warning";

    fn event(source: &str, kind: &str, detail: Value) -> Value {
        json!({"version": "0", "source": source, "detail-type": kind, "time": "2026-03-04T05:06:07Z", "detail": detail})
    }

    fn parse(event: &Value) -> Notice {
        Notice::parse(&event.to_string()).unwrap()
    }

    #[test]
    fn each_event_of_ec2_has_its_cause() {
        let change = "EC2 Instance State-change Notification";
        for (kind, state, cause) in [
            (SPOT, "", Some(Cause::SpotInterrupted)),
            ("EC2 Instance Rebalance Recommendation", "", Some(Cause::RebalanceRecommended)),
            ("EC2 Capacity Reservation Instance Interruption Warning", "", Some(Cause::ReservationInterrupted)),
            (change, "stopping", Some(Cause::Stopping)),
            (change, "stopped", Some(Cause::Stopping)),
            (change, "shutting-down", Some(Cause::Terminating)),
            (change, "terminated", Some(Cause::Terminating)),
            (change, "pending", None),
            (change, "running", None),
        ] {
            let notice = parse(&event("aws.ec2", kind, json!({"instance-id": "i-1", "state": state, "new": 1})));
            let sent = "2026-03-04T05:06:07Z".parse().ok();
            assert_eq!(notice, Notice { cause, instance_ids: vec!["i-1".into()], sent }, "{kind} {state}");
        }
    }

    #[test]
    fn only_maintenance_of_ec2_that_is_still_to_come_counts() {
        let health = |service: &str, category: &str, status: &str| {
            let entities = json!([
                {"entityValue": "i-1"},
                {"entityValue": "i-2", "status": "RESOLVED"},
                {"entityValue": "i-3", "status": "PENDING"},
            ]);
            let detail = json!({
                "service": service, "eventTypeCategory": category, "statusCode": status, "affectedEntities": entities,
            });
            parse(&event("aws.health", "AWS Health Event", detail))
        };
        let due = health("EC2", "scheduledChange", "upcoming");
        assert_eq!(
            (due.cause, due.instance_ids),
            (Some(Cause::MaintenanceScheduled), vec!["i-1".into(), "i-3".into()])
        );
        assert_eq!(health("EC2", "scheduledChange", "closed").cause, None);
        assert_eq!(health("EC2", "issue", "open").cause, None);
        assert_eq!(health("RDS", "scheduledChange", "upcoming").cause, None);
    }

    #[test]
    fn a_message_that_only_looks_like_a_warning_is_none() {
        let warning = event("aws.ec2", SPOT, json!({"instance-id": "i-1"}));
        for (field, value) in [("version", "1"), ("source", "my.app"), ("detail-type", "EC2 Spot")] {
            let mut other = warning.clone();
            other[field] = value.into();
            assert_eq!(parse(&other).cause, None, "{field}");
        }
        assert_eq!(parse(&json!({})).cause, None);
        for body in ["", "hello", "null", "{\"version\": 0}", &event("aws.ec2", SPOT, json!({})).to_string()] {
            assert!(Notice::parse(body).is_err(), "{body}");
        }
    }

    #[test]
    fn a_warning_with_a_bad_time_is_still_a_warning() {
        let mut warning = event("aws.ec2", SPOT, json!({"instance-id": "i-1"}));
        warning["time"] = "soon".into();
        let notice = parse(&warning);
        assert_eq!((notice.cause, notice.sent), (Some(Cause::SpotInterrupted), None));
    }
}
