//! `--print-commitments`: an account's Savings Plans and Reserved Instances, as Commitments for the user to review.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::Write;

use aws_sdk_ec2::types::{ReservedInstances, Scope, Tenancy};
use aws_sdk_savingsplans::types::{
    SavingsPlan, SavingsPlanRateFilter, SavingsPlanRateFilterName, SavingsPlanRatePropertyKey, SavingsPlanState,
    SavingsPlanType,
};
use jiff::Timestamp;
use joiner_aws_interface::Settings;
use joiner_aws_model::keys::FAMILY;
use joiner_crds::{Commitment, CommitmentSpec, Operator, Requirement};
use joiner_model::keys;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::prices;
use crate::api::{self, AwsError, Clients, WritePermit};

const HEADER: &str =
    "# Each hourlyAmount is the whole commitment. Lower it to this cluster's share before you apply it.\n";

/// How the families begin whose regional Reserved Instances cover only the size that was bought.
const FIXED_SIZE: [&str; 8] = ["g4", "g5", "g6", "gr6", "hpc7a", "inf", "p5", "u7i"];

/// Nothing is printed unless every call succeeds.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn print_commitments(settings: &Settings) -> Result<(), Box<dyn Error>> {
    let aws = Clients::connect(WritePermit::new(|| Err("printing only reads"))).await?;
    let (plans, reserved) = tokio::try_join!(savings_plans(&aws), reserved_instances(&aws, settings))
        .map_err(|error| format!("cannot read the commitments of {}: {error}", aws.region))?;
    let (mut text, mut count) = (HEADER.to_owned(), 0);
    for (name, spec) in plans.into_iter().chain(reserved) {
        match spec {
            Ok(spec) => {
                text += &format!("---\n{}", serde_saphyr::to_string(&Commitment::new(&name, spec))?);
                count += 1;
            }
            Err(why) => eprintln!("left out {name}: {why}"),
        }
    }
    std::io::stdout().write_all(text.as_bytes())?;
    eprintln!("found {count} that cover Linux instances in {}", aws.region);
    Ok(())
}

/// A name, and its terms or the reason to leave it out.
type Found = (String, Result<CommitmentSpec, &'static str>);

async fn savings_plans(aws: &Clients) -> Result<Vec<Found>, AwsError> {
    let request = aws.savings_plans.describe_savings_plans().states(SavingsPlanState::Active);
    let send = |token| request.clone().set_next_token(token).send();
    let mut found = Vec::new();
    for plan in api::pages("DescribeSavingsPlans", send, |page| (page.savings_plans, page.next_token)).await? {
        let id = plan.savings_plan_id().unwrap_or_default();
        let spec = match plan.savings_plan_type() {
            Some(SavingsPlanType::Ec2Instance) if plan.region() != Some(&aws.region) => Err("it is for another region"),
            Some(SavingsPlanType::Compute | SavingsPlanType::Ec2Instance) => plan_spec(&plan, rates(aws, id).await?),
            _ => Err("it is not for EC2"),
        };
        found.push((format!("savings-plan-{id}"), spec));
    }
    Ok(found)
}

async fn rates(aws: &Clients, plan: &str) -> Result<BTreeMap<String, String>, AwsError> {
    use SavingsPlanRateFilterName::{ProductDescription, Region, Tenancy};
    let terms = [(Region, &*aws.region), (ProductDescription, "Linux/UNIX"), (Tenancy, "shared")];
    let filters = terms.map(|(name, value)| SavingsPlanRateFilter::builder().name(name).values(value).build());
    let request =
        aws.savings_plans.describe_savings_plan_rates().savings_plan_id(plan).set_filters(Some(filters.into()));
    let send = |token| request.clone().set_next_token(token).send();
    let rates = api::pages("DescribeSavingsPlanRates", send, |page| (page.search_results, page.next_token)).await?;
    // The others are for unused capacity reservations, Fargate and Lambda.
    let of_instances = rates.iter().filter(|it| it.usage_type().is_some_and(|usage| usage.contains("BoxUsage")));
    let by_type = of_instances.filter_map(|it| {
        let name = it.properties().iter().find(|it| it.name() == Some(&SavingsPlanRatePropertyKey::InstanceType))?;
        Some((name.value()?.to_owned(), it.rate()?.to_owned()))
    });
    Ok(by_type.collect())
}

fn plan_spec(plan: &SavingsPlan, rates: BTreeMap<String, String>) -> Result<CommitmentSpec, &'static str> {
    if rates.is_empty() {
        return Err("it has no rates for Linux instances in this region");
    }
    let family = plan.ec2_instance_family().filter(|family| !family.is_empty());
    Ok(CommitmentSpec {
        hourly_amount: plan.commitment().ok_or("it has no amount")?.to_owned(),
        discount: None,
        rates,
        requirements: linux_with(family.map(|family| (FAMILY, family))),
        ends: plan.end().and_then(|end| end.parse::<Timestamp>().ok()).map(Time),
    })
}

async fn reserved_instances(aws: &Clients, settings: &Settings) -> Result<Vec<Found>, AwsError> {
    let request = aws.ec2.describe_reserved_instances().filters(api::filter("state", ["active"]));
    let all = api::call("DescribeReservedInstances", request.send()).await?.reserved_instances.unwrap_or_default();
    let list_prices = if all.is_empty() { BTreeMap::new() } else { prices::on_demand(aws, settings).await? };
    let name = |it: &ReservedInstances| format!("reserved-{}", it.reserved_instances_id().unwrap_or_default());
    Ok(all.iter().map(|it| (name(it), reserved_spec(it, &list_prices))).collect())
}

fn reserved_spec(it: &ReservedInstances, list_prices: &BTreeMap<String, f64>) -> Result<CommitmentSpec, &'static str> {
    let is_linux = it.product_description().is_some_and(|product| product.as_str().starts_with("Linux/UNIX"));
    if !is_linux || it.instance_tenancy().is_some_and(|tenancy| *tenancy != Tenancy::Default) {
        return Err("it is not for Linux on shared hardware");
    }
    let name = it.instance_type().ok_or("it has no instance type")?.as_str();
    let hours = it.duration().filter(|seconds| *seconds > 0).ok_or("it has no duration")? as f64 / 3600.0;
    let rate = f64::from(it.fixed_price().unwrap_or(0.0)) / hours
        + f64::from(it.usage_price().unwrap_or(0.0))
        + it.recurring_charges().iter().filter_map(|charge| charge.amount()).sum::<f64>();
    let rate = (rate * 1e6).round() / 1e6;
    if rate <= 0.0 {
        return Err("it has no price");
    }
    let zone = it.availability_zone().filter(|_| it.scope() != Some(&Scope::Regional));
    let is_flexible = zone.is_none() && !FIXED_SIZE.iter().any(|start| name.starts_with(start));
    let discount = list_prices.get(name).filter(|list| is_flexible && rate < **list).map(|list| 1.0 - rate / list);
    let scope = match discount {
        Some(_) => (FAMILY, name.split('.').next().unwrap_or(name)),
        None => (keys::INSTANCE_TYPE, name),
    };
    Ok(CommitmentSpec {
        hourly_amount: format!("{:.6}", rate * f64::from(it.instance_count().unwrap_or(0))),
        discount: discount.map(|share| format!("{:.2}%", share * 100.0)),
        rates: [(name.to_owned(), format!("{rate:.6}"))].into(),
        requirements: linux_with([scope].into_iter().chain(zone.map(|zone| (keys::ZONE, zone)))),
        ends: it.end().map(|end| Time(api::timestamp(end))),
    })
}

fn linux_with<'a>(labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<Requirement> {
    let requirement = |(key, value): (&str, &str)| Requirement {
        key: key.into(),
        operator: Operator::In,
        values: Some(vec![value.into()]),
        min_values: None,
    };
    labels.into_iter().chain([(keys::OS, "linux")]).map(requirement).collect()
}
