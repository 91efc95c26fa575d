//! CreateFleet as EC2 does it. moto ignores the client token, takes the first override and never runs out.

use std::collections::HashMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::call::{Call, Reply};
use super::market;
use super::proxy::{Fault, Proxy};
use super::wire::{items, text};

const MOST_OVERRIDES: usize = 300;
const LONGEST_TOKEN: usize = 64;

/// The request and the reply of each client token.
pub(super) type Fleets = HashMap<String, (Value, Reply)>;

/// An instance that a fleet launched.
#[derive(Clone, Debug)]
pub(crate) struct Launch {
    pub(crate) id: String,
    pub(crate) instance_type: String,
    pub(crate) zone: String,
    pub(crate) is_spot: bool,
    /// The `launchTemplateData` that it was launched with.
    pub(crate) template: Value,
    pub(crate) request: Value,
}

/// A fleet's overrides, each with its launch template.
pub(crate) fn overrides(request: &Value) -> Vec<(&Value, &Value)> {
    let configs = items(&request["LaunchTemplateConfigs"]).iter();
    configs
        .flat_map(|config| items(&config["Overrides"]).iter().map(|it| (&config["LaunchTemplateSpecification"], it)))
        .collect()
}

impl Proxy {
    pub(super) async fn create_fleet(&self, call: &Call) -> Result<Reply> {
        let token = text(&call.input["ClientToken"]);
        if token.len() > LONGEST_TOKEN || overrides(&call.input).len() > MOST_OVERRIDES {
            return Ok(self.object(call, "InvalidParameterValue", "the token is too long, or the overrides too many"));
        }
        if call.is_dry_run() {
            return call.send(self.moto).await;
        }
        let mut fleets = self.fleets.lock().await;
        match fleets.get(token) {
            Some((request, reply)) if *request == call.input => return Ok(reply.clone()),
            Some(_) => return Ok(call.invalid("IdempotentParameterMismatch", "the token was used with other values")),
            None => {}
        }
        let reply = self.launch(call).await?;
        if reply.status.is_success() {
            fleets.insert(token.into(), (call.input.clone(), reply.clone()));
        }
        Ok(reply)
    }

    /// Tries the overrides from the cheapest on, with an error for each that is refused.
    async fn launch(&self, call: &Call) -> Result<Reply> {
        let is_spot = call.input["TargetCapacitySpecification"]["DefaultTargetCapacityType"] == "spot";
        let mut offers = Vec::new();
        for (template, choice) in overrides(&call.input) {
            let subnet = text(&choice["SubnetId"]);
            let zone = self.account.zone_of(subnet).or_else(|| self.state().more_subnets.get(subnet).copied());
            let zone = zone.context("an override has no known subnet")?;
            let price = market::price(text(&choice["InstanceType"]), zone, is_spot).context("a type is not sold")?;
            offers.push((price, zone, template, choice));
        }
        offers.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut instances, mut errors) = (Vec::new(), Vec::new());
        for (_, zone, template, choice) in offers {
            let instance_type = text(&choice["InstanceType"]);
            let mut entry = json!({
                "lifecycle": if is_spot { "spot" } else { "on-demand" },
                "launchTemplateAndOverrides": {
                    "launchTemplateSpecification": {"launchTemplateName": template["LaunchTemplateName"], "version": 1},
                    "overrides": {
                        "instanceType": instance_type, "subnetId": choice["SubnetId"], "imageId": choice["ImageId"],
                        "availabilityZone": choice["AvailabilityZone"],
                    },
                },
            });
            if let Some((code, message)) = self.refusal(instance_type, zone, is_spot, errors.is_empty()) {
                (entry["errorCode"], entry["errorMessage"]) = (code.into(), message.into());
                errors.push(entry);
                continue;
            }
            let mut single = call.clone();
            single.input["LaunchTemplateConfigs"] =
                json!([{"LaunchTemplateSpecification": template, "Overrides": [choice]}]);
            // moto launches nothing for the target types of reservations.
            single.input["TargetCapacitySpecification"] = json!({
                "TotalTargetCapacity": call.input["TargetCapacitySpecification"]["TotalTargetCapacity"],
                "DefaultTargetCapacityType": entry["lifecycle"],
            });
            let reply = single.send(self.moto).await?;
            let Ok(output) = reply.output() else { return Ok(reply) };
            let ids: Vec<_> =
                items(&output["fleetInstanceSet"]).iter().flat_map(|it| items(&it["instanceIds"])).collect();
            let template = self.template_data(template).await?;
            self.state().launches.extend(ids.iter().map(|id| Launch {
                id: text(id).into(),
                instance_type: instance_type.into(),
                zone: zone.into(),
                is_spot,
                template: template.clone(),
                request: call.input.clone(),
            }));
            (entry["instanceIds"], entry["instanceType"]) = (json!(ids), instance_type.into());
            instances.push(entry);
            break;
        }
        Ok(call.reply(&json!({"fleetId": "fleet-1", "errorSet": errors, "fleetInstanceSet": instances})))
    }

    fn refusal(
        &self,
        instance_type: &str,
        zone: &str,
        is_spot: bool,
        is_first: bool,
    ) -> Option<(&'static str, String)> {
        let state = self.state();
        if state.faults.get("ec2:CreateFleet") == Some(&Fault::InstancesThrottled) {
            // Only one entry gives the cause. The others read as if capacity had run out.
            let code = if is_first { "RequestLimitExceeded" } else { "UnfulfillableCapacity" };
            return Some((code, "the request cannot be fulfilled".into()));
        }
        if is_spot && state.is_over_spot_quota && !instance_type.starts_with('g') {
            return Some(("MaxSpotInstanceCountExceeded", "the spot quota is used up".into()));
        }
        let is_sold_out = state.sold_out.iter().any(|prefix| instance_type.starts_with(prefix));
        is_sold_out.then(|| ("InsufficientInstanceCapacity", format!("there is no {instance_type} left in {zone}")))
    }

    pub(super) async fn template_data(&self, template: &Value) -> Result<Value> {
        let (name, id) = (&template["LaunchTemplateName"], &template["LaunchTemplateId"]);
        let input = json!({"LaunchTemplateName": name, "LaunchTemplateId": id});
        let mut versions = self.ask("ec2:DescribeLaunchTemplateVersions", input).await?;
        Ok(versions["launchTemplateVersionSet"][0]["launchTemplateData"].take())
    }
}

impl Launch {
    /// Adds to moto's description of the instance what EC2 would take from the template.
    pub(super) fn amend(&self, instance: &mut Value) {
        let template = &self.template;
        let primary = &template["networkInterfaceSet"][0];
        let groups = items(&template["securityGroupIdSet"]).iter().chain(items(&primary["groupSet"]));
        instance["groupSet"] = groups.map(|id| json!({"groupId": id})).collect();
        instance["networkInterfaceSet"][0]["groupSet"] = instance["groupSet"].clone();
        instance["spotInstanceRequestId"] = self.is_spot.then(|| self.id.replace("i-", "sir-")).into();
        let reservation = &template["capacityReservationSpecification"];
        instance["capacityReservationSpecification"] = reservation.clone();
        instance["capacityReservationId"] = reservation["capacityReservationTarget"]["capacityReservationId"].clone();
        instance["placement"]["groupId"] = template["placement"]["groupId"].clone();
    }
}
