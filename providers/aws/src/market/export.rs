//! `--export-catalog`: an account's instance types and prices, as a file for `joiner plan`.

use std::error::Error;
use std::path::Path;

use jiff::Timestamp;
use joiner_aws_interface::Settings;
use joiner_aws_model::{Market, catalog_file};

use super::{instance_types, prices, set_on_demand};
use crate::api::{self, AwsError, Clients, WritePermit};
use crate::catalogs::starting_market;

/// Nothing is written unless every call succeeds.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn export(path: &Path, settings: &Settings) -> Result<(), Box<dyn Error>> {
    let aws = Clients::connect(WritePermit::new(|| Err("an export only reads"))).await?;
    let market = read(&aws, settings).await.map_err(|error| format!("cannot read {}: {error}", aws.region))?;
    let text = catalog_file::write(&market, Timestamp::now());
    std::fs::write(path, text).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    let (types, zones) = (market.instance_types.len(), market.offered.len());
    eprintln!("wrote {types} instance types in {zones} zones of {} to {}", aws.region, path.display());
    Ok(())
}

async fn read(aws: &Clients, settings: &Settings) -> Result<Market, AwsError> {
    // The IAM policy has no DescribeAvailabilityZones, but subnets know their zone's ID.
    let request = aws.ec2.describe_subnets().max_results(1000);
    let send = |token| request.clone().set_next_token(token).send();
    let subnets = api::pages("DescribeSubnets", send, |page| (page.subnets, page.next_token));
    let (instance_types, offered, spot, subnets, on_demand) = tokio::try_join!(
        instance_types::list(aws),
        instance_types::offered(aws),
        prices::spot(aws),
        subnets,
        prices::on_demand(aws, settings)
    )?;
    let zone_ids = subnets.into_iter().filter_map(|it| Some((it.availability_zone?, it.availability_zone_id?)));
    let mut market = Market {
        instance_types,
        offered,
        spot: Some(spot),
        zone_ids: zone_ids.collect(),
        ..starting_market(&aws.region)
    };
    set_on_demand(&mut market, on_demand);
    Ok(market)
}
