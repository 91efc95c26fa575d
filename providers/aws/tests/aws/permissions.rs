//! An install of Karpenter grants these actions and no others. The proxy holds every call to the manual's policy, so
//! that policy must ask for no more.

use crate::cloud::policy;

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
fn the_manuals_policy_names_only_actions_that_karpenter_is_granted() {
    let is_granted = |action: &str| {
        let (service, name) = action.split_once(':').unwrap_or_default();
        GRANTED.iter().any(|(granted, names)| *granted == service && names.contains(&name))
    };
    let (granted, others): (Vec<_>, Vec<_>) = policy::actions().partition(|action| is_granted(action));
    assert!(granted.contains(&"ec2:CreateFleet") && others.is_empty(), "it also names {others:?}");
}
