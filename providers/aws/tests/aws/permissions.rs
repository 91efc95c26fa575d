//! An install of Karpenter grants these actions and no others. The proxy holds every call to the manual's policy, so
//! that policy may add only what Joiner can do without.

use anyhow::Result;
use joiner_test::fixtures::POOL;
use serde_json::json;

use crate::cloud::market::{RELEASES, image_id};
use crate::cloud::{Cloud, NODE_PROFILE, policy};
use crate::world::OWNED;

const GRANTED: [(&str, &[&str]); 8] = [
    ("arc-zonal-shift", &["GetManagedResource"]),
    (
        "ec2",
        &[
            "CreateFleet",
            "CreateLaunchTemplate",
            "CreateTags",
            "DeleteLaunchTemplate",
            "RunInstances",
            "TerminateInstances",
        ],
    ),
    (
        "ec2",
        &[
            "DescribeCapacityReservations",
            "DescribeImages",
            "DescribeInstances",
            "DescribeInstanceStatus",
            "DescribeInstanceTypeOfferings",
            "DescribeInstanceTypes",
            "DescribeLaunchTemplates",
            "DescribePlacementGroups",
            "DescribeSecurityGroups",
            "DescribeSpotPriceHistory",
            "DescribeSubnets",
        ],
    ),
    ("eks", &["DescribeCluster"]),
    (
        "iam",
        &[
            "AddRoleToInstanceProfile",
            "CreateInstanceProfile",
            "DeleteInstanceProfile",
            "GetInstanceProfile",
            "ListInstanceProfiles",
            "PassRole",
            "RemoveRoleFromInstanceProfile",
            "TagInstanceProfile",
        ],
    ),
    ("pricing", &["GetProducts"]),
    ("sqs", &["DeleteMessage", "GetQueueUrl", "ReceiveMessage"]),
    ("ssm", &["GetParameter"]),
];

#[test]
fn the_manuals_policy_adds_only_spot_notices_to_what_karpenter_is_granted() {
    let is_granted = |action: &str| {
        let (service, name) = action.split_once(':').unwrap_or_default();
        GRANTED.iter().any(|(granted, names)| *granted == service && names.contains(&name))
    };
    let (granted, others): (Vec<_>, Vec<_>) = policy::actions().partition(|action| is_granted(action));
    assert!(
        granted.contains(&"ec2:CreateFleet") && others == ["ec2:DescribeSpotInstanceRequests"],
        "it also names {others:?}"
    );
}

#[tokio::test]
async fn the_policy_refuses_other_actions_foreign_resources_and_other_tags() -> Result<()> {
    let (cloud, image) = (Cloud::start().await?, image_id(RELEASES[0], "x86_64"));
    let (ours, _) = cloud.run_instance(&image, &[OWNED, (POOL, "web")]).await?;
    let (foreign, _) = cloud.run_instance(&image, &[OWNED]).await?;
    let tagging = |key| json!({"ResourceId": [ours], "Tag": [{"Key": key, "Value": "x"}]});
    let untagged = json!({"LaunchTemplateName": "bare", "LaunchTemplateData": {"ImageId": image}});
    for (name, input, is_allowed) in [
        ("ec2:DescribeAvailabilityZones", json!({}), false),
        ("ec2:CreateLaunchTemplate", untagged, false),
        ("ec2:CreateTags", tagging("team"), false),
        ("ec2:CreateTags", tagging("Name"), true),
        ("ec2:TerminateInstances", json!({"InstanceId": [foreign]}), false),
        ("ec2:TerminateInstances", json!({"InstanceId": [ours]}), true),
        ("iam:DeleteInstanceProfile", json!({"InstanceProfileName": NODE_PROFILE}), false),
    ] {
        let is_ok = cloud.ask_as_controller(name, input).await.is_ok();
        let is_refused = cloud.state().objections.pop().is_some_and(|why| why.contains("the policy refuses"));
        assert_eq!((is_ok, is_refused), (is_allowed, !is_allowed), "{name}");
    }
    Ok(())
}
