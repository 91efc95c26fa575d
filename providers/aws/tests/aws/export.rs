//! An account's catalogue, exported and then planned with.

use anyhow::{Result, ensure};
use joiner_aws_model::{CatalogInputs, NodeClass, builtin_catalog, catalog_file};
use joiner_test::fixtures::*;
use joiner_test::workspace_binary;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::cloud::market::{ZONES, price};
use crate::cloud::{Cloud, REGION};
use crate::world::*;

async fn stdout(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.kill_on_drop(true).output().await?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

/// Both come from moto's records: the file through the SDK, and the built-in catalogue through a reader of its own.
fn types_are_as_built_in(file: &str) {
    let (market, class) = (catalog_file::read(file).expect("the file is readable"), NodeClass::default());
    let (exported, built_in) =
        (joiner_aws_model::catalog(&market, &class, &CatalogInputs::default()), builtin_catalog(&class));
    assert!(exported.types.len() > 1400, "{}", exported.types.len());
    let facts = |it: &joiner_model::InstanceType| {
        let mut labels = (*it.labels).clone();
        labels.remove(joiner_model::keys::REGION);
        (labels, it.capacity.clone(), it.allocatable.clone(), it.volume_limits.clone())
    };
    for instance_type in &exported.types {
        assert_eq!(Some(facts(instance_type)), built_in.instance_type(&instance_type.name).map(facts));
    }
}

#[tokio::test]
async fn an_exported_catalogue_gives_a_plan_the_accounts_prices() -> Result<()> {
    let (cloud, folder) = (Cloud::start().await?, tempfile::tempdir()?);
    let (catalog, manifests) = (folder.path().join("catalog.json"), folder.path().join("manifests.json"));
    cloud.state().describes_every_type = true;
    let mut export = Command::new(env!("CARGO_BIN_EXE_joiner-aws"));
    stdout(export.env_clear().envs(cloud.environment()).arg("--export-catalog").arg(&catalog)).await?;
    assert!(cloud.state().calls.iter().all(|call| call.is_read()));
    assert_eq!(cloud.state().objections, [""; 0]);
    types_are_as_built_in(&std::fs::read_to_string(&catalog)?);

    for (capacity_type, zone_prefix) in [("spot", ZONES[1]), ("on-demand", REGION)] {
        let pool = pool("web", merged(of_class("default"), selling(&[capacity_type])));
        let objects = [ec2_class("default", json!({})), pool, deployment("web", 1, "1", json!({}))];
        std::fs::write(&manifests, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())?;
        let mut plan = Command::new(workspace_binary("joiner")?);
        plan.args(["plan", "-o", "json", "-f"]).arg(&manifests).arg("--instance-types-file-path").arg(&catalog);
        let plan: Value = serde_json::from_slice(&stdout(&mut plan).await?)?;
        let claim = &plan["nodeClaims"][0];
        assert_eq!(claim["instanceType"], "m5.large", "{plan}");
        assert!(claim["zone"].as_str().is_some_and(|zone| zone.starts_with(zone_prefix)), "{plan}");
        let listed = price("m5.large", ZONES[1], capacity_type == "spot").unwrap();
        assert!((claim["hourlyPrice"].as_f64().unwrap() - listed).abs() < 1e-9, "{plan}");
    }
    Ok(())
}

#[tokio::test]
async fn printed_commitments_are_the_accounts_and_a_plan_fills_them() -> Result<()> {
    let (cloud, folder) = (Cloud::start().await?, tempfile::tempdir()?);
    let plan = |id: &str, kind: &str, region: &str| {
        json!({
            "savingsPlanId": id, "savingsPlanType": kind, "region": region, "ec2InstanceFamily": "r5",
            "commitment": "0.50000000", "end": "2099-01-01T00:00:00.000Z",
        })
    };
    let plans = [plan("a", "EC2Instance", REGION), plan("b", "EC2Instance", "eu-west-1"), plan("c", "SageMaker", "")];
    let rate = |usage: &str, rate: &str| json!({"usageType": usage, "rate": rate, "properties": [{"name": "instanceType", "value": "r5.large"}]});
    let rates = [rate("USW2-BoxUsage:r5.large", "0.079"), rate("USW2-UnusedBox:r5.large", "9")];
    let reserved = |id: &str, more: Value| {
        let all = json!({
            "reservedInstancesId": id, "instanceType": "c5.large", "instanceCount": 2, "duration": 31_536_000,
            "fixedPrice": 87.6, "recurringCharges": [{"amount": 0.045}], "productDescription": "Linux/UNIX",
            "scope": "Region", "instanceTenancy": "default",
        });
        merged(all, more)
    };
    let reserved = [
        reserved("d", json!({})),
        reserved("e", json!({"scope": "Availability Zone", "availabilityZone": ZONES[0]})),
        reserved("f", json!({"productDescription": "Windows"})),
    ];
    cloud.state().canned.extend([
        ("DescribeSavingsPlans", json!({"savingsPlans": plans})),
        ("DescribeSavingsPlanRates", json!({"searchResults": rates})),
        ("DescribeReservedInstances", json!({"reservedInstancesSet": reserved})),
    ]);
    cloud.state().also_allowed = vec![
        "savingsplans:DescribeSavingsPlans",
        "savingsplans:DescribeSavingsPlanRates",
        "ec2:DescribeReservedInstances",
    ];
    let mut print = Command::new(env!("CARGO_BIN_EXE_joiner-aws"));
    let text =
        String::from_utf8(stdout(print.env_clear().envs(cloud.environment()).arg("--print-commitments")).await?)?;

    let printed: Vec<Value> = serde_saphyr::from_multiple(&text)?;
    let terms = printed.iter().map(|it| {
        let scope = it["spec"]["requirements"].as_array().into_iter().flatten().map(|it| &it["values"][0]);
        json!([
            it["metadata"]["name"],
            it["spec"]["hourlyAmount"],
            it["spec"]["discount"],
            it["spec"]["rates"],
            Vec::from_iter(scope)
        ])
    });
    let expected = [
        json!(["savings-plan-a", "0.50000000", null, {"r5.large": "0.079"}, ["r5", "linux"]]),
        json!(["reserved-d", "0.110000", "50.00%", {"c5.large": "0.055000"}, ["c5", "linux"]]),
        json!(["reserved-e", "0.110000", null, {"c5.large": "0.055000"}, ["c5.large", ZONES[0], "linux"]]),
    ];
    assert_eq!(Vec::from_iter(terms), expected);

    let objects =
        [ec2_class("default", json!({})), pool("web", of_class("default")), deployment("web", 1, "1", json!({}))];
    std::fs::write(folder.path().join("commitments.yaml"), text)?;
    std::fs::write(
        folder.path().join("in.json"),
        json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
    )?;
    let mut plan = Command::new(workspace_binary("joiner")?);
    let plan: Value =
        serde_json::from_slice(&stdout(plan.args(["plan", "-o", "json", "-f"]).arg(folder.path())).await?)?;
    assert_eq!(plan["nodeClaims"][0]["commitment"], "reserved-d", "{plan}");
    Ok(())
}
