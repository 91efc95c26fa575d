//! Pages, which moto mostly lacks. Every listing comes in three, of which the first is empty, as AWS allows.

use std::ops::RangeInclusive;

use serde_json::Value;

use super::call::{Call, Reply};
use super::wire::items;

/// The action, its list, and the values of `MaxResults` that its reference allows.
const LISTINGS: [(&str, &str, RangeInclusive<i64>); 12] = [
    ("DescribeCapacityReservations", "capacityReservationSet", 1..=1000),
    ("DescribeImages", "imagesSet", 5..=1000),
    ("DescribeInstanceStatus", "instanceStatusSet", 5..=1000),
    ("DescribeInstanceTypeOfferings", "instanceTypeOfferingSet", 5..=1000),
    ("DescribeInstanceTypes", "instanceTypeSet", 5..=100),
    ("DescribeInstances", "reservationSet", 5..=1000),
    ("DescribeLaunchTemplates", "launchTemplates", 1..=200),
    ("DescribeSecurityGroups", "securityGroupInfo", 5..=1000),
    ("DescribeSpotPriceHistory", "spotPriceHistorySet", 1..=1000),
    ("DescribeSubnets", "subnetSet", 5..=1000),
    ("GetProducts", "PriceList", 1..=100),
    ("ListInstanceProfiles", "InstanceProfiles", 1..=1000),
];

/// The pages that are still to be fetched. A token is a place in here.
#[derive(Default)]
pub(super) struct Pages(Vec<Reply>);

pub(super) fn token(call: &Call) -> Option<&str> {
    call.input["NextToken"].as_str().or(call.input["Marker"].as_str())
}

fn is_by_name(call: &Call) -> bool {
    let names = ["InstanceId", "ImageId", "SubnetId", "GroupId", "LaunchTemplateName", "LaunchTemplateId"];
    names.iter().any(|name| call.input[name].is_array())
}

/// Takes the page size out of the call, so that moto lists everything, and says what AWS would find wrong with it.
pub(super) fn take_page_size(call: &mut Call) -> Result<(), String> {
    let Some((.., allowed)) = LISTINGS.iter().find(|(action, ..)| *action == call.action) else { return Ok(()) };
    let Some(input) = call.input.as_object_mut() else { return Ok(()) };
    let Some(size) = input.remove("MaxResults").or_else(|| input.remove("MaxItems")) else { return Ok(()) };
    match size.as_i64().or_else(|| size.as_str()?.parse().ok()) {
        _ if is_by_name(call) => Err("a page size cannot go with a list of IDs".into()),
        Some(size) if allowed.contains(&size) => Ok(()),
        _ => Err(format!("the page size {size} is not in {allowed:?}")),
    }
}

/// The list in a listing's output.
pub(super) fn list<'a>(call: &Call, output: &'a mut Value) -> Option<&'a mut Value> {
    let (_, name, _) = LISTINGS.iter().find(|(action, ..)| *action == call.action)?;
    Some(&mut result(call, output)[name])
}

fn result<'a>(call: &Call, output: &'a mut Value) -> &'a mut Value {
    if call.service == "iam" { &mut output[format!("{}Result", call.action)] } else { output }
}

impl Pages {
    pub(super) fn get(&self, token: &str) -> Option<Reply> {
        self.0.get(token.strip_prefix("page-")?.parse::<usize>().ok()?).cloned()
    }

    /// Returns the first page, and keeps the others.
    pub(super) fn split(&mut self, call: &Call, mut output: Value) -> Reply {
        let Some(whole) = list(call, &mut output).filter(|_| !is_by_name(call)).map(|list| items(list).to_vec()) else {
            return call.reply(&output);
        };
        let (front, back) = whole.split_at(whole.len() / 2);
        let mut page_of = |part: &[Value], next: Option<usize>| {
            list(call, &mut output).into_iter().for_each(|list| *list = part.into());
            let (page, next) = (result(call, &mut output), next.map(|at| format!("page-{at}")));
            match call.service.as_str() {
                "ec2" => page["nextToken"] = next.into(),
                "iam" => (page["IsTruncated"], page["Marker"]) = (next.is_some().into(), next.into()),
                _ => page["NextToken"] = next.into(),
            }
            call.reply(&output)
        };
        let second = self.0.len();
        self.0.extend([page_of(front, Some(second + 1)), page_of(back, None)]);
        page_of(&[], Some(second))
    }
}
