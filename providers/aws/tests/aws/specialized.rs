//! Plans for the built-in catalogue, when metal and accelerated types are the cheapest of all.

use anyhow::{Result, ensure};
use joiner_aws_model::{NodeClass, builtin_catalog};
use joiner_test::fixtures::*;
use joiner_test::workspace_binary;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::cloud::{items, text};
use crate::world::*;

/// For each claim that is planned, whether its type is specialized.
async fn plan(pool_spec: Value, workloads: &[Value]) -> Result<Vec<bool>> {
    let specialized = builtin_catalog(&NodeClass::default()).specialized_types;
    let cheap = json!({"key": INSTANCE_TYPE, "operator": "In", "values": specialized});
    let spec = json!({"requirements": [cheap], "priceAdjustment": "-90%"});
    let overlay = json!({"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": "cheap"}, "spec": spec});
    let objects =
        [&[ec2_class("default", json!({})), pool("web", merged(of_class("default"), pool_spec)), overlay], workloads]
            .concat();
    let file = tempfile::Builder::new().suffix(".json").tempfile()?;
    std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())?;
    let mut command = Command::new(workspace_binary("joiner")?);
    command.args(["plan", "--feature-gates=NodeOverlay=true", "-o", "json", "-f"]).arg(file.path());
    let output = command.kill_on_drop(true).output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let plan: Value = serde_json::from_slice(&output.stdout)?;
    Ok(items(&plan["nodeClaims"]).iter().map(|claim| specialized.contains(text(&claim["instanceType"]))).collect())
}

#[tokio::test]
async fn they_are_planned_only_for_pods_that_no_other_type_holds() -> Result<()> {
    let any = || selling(&["on-demand"]);
    let web = |replicas| deployment("web", replicas, "3", json!({}));
    let mut training = deployment("training", 1, "1", json!({}));
    training["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = json!({"nvidia.com/gpu": "1"});

    let ordinary = plan(any(), &[web(200)]).await?;
    assert!(!ordinary.is_empty() && !ordinary.contains(&true), "{ordinary:?}");
    let mixed = plan(any(), &[web(200), training]).await?;
    assert_eq!(mixed.iter().filter(|it| **it).count(), 1, "{mixed:?}");

    let requiring = |requirement: Value| json!({"template": {"spec": {"requirements": [requirement]}}});
    assert_eq!(plan(requiring(is_in(INSTANCE_TYPE, "m5.metal")), &[web(2)]).await?, [true]);
    let varied = json!({"key": INSTANCE_TYPE, "operator": "Exists", "minValues": 2});
    assert_eq!(plan(requiring(varied), &[web(2)]).await?, [true]);
    Ok(())
}
