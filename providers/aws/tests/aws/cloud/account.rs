//! What an operator has set up before Joiner starts.

use std::net::SocketAddr;

use anyhow::Result;
use serde_json::{Value, json};

use super::call::Call;
use super::market::ZONES;
use super::wire::text;
use super::{ACCOUNT, CLUSTER, NODE_PROFILE, NODE_ROLE, QUEUE};

/// The tag that the cluster's subnets and security group have. moto's default ones lack it.
pub(crate) const DISCOVERY: &str = "karpenter.sh/discovery";
pub(super) const SERVICE_CIDR: &str = "10.100.0.0/16";

pub(crate) struct Account {
    /// One in each of [`ZONES`].
    pub(crate) subnets: Vec<String>,
    pub(crate) security_group: String,
    pub(super) vpc: Value,
    pub(super) endpoint: String,
    pub(super) queue_url: String,
}

pub(super) fn tag_specification(kind: &str, tags: &[(&str, &str)]) -> Value {
    let tags: Value = tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect();
    json!([{"ResourceType": kind, "Tag": tags}])
}

impl Account {
    pub(super) async fn create(moto: SocketAddr) -> Result<Self> {
        let ask = async |name, input| Call::ask(moto, name, input).await;
        let discovery = |kind| tag_specification(kind, &[(DISCOVERY, CLUSTER)]);
        let vpc = ask("ec2:CreateVpc", json!({"CidrBlock": "10.0.0.0/16"})).await?["vpc"]["vpcId"].take();
        let mut subnets = Vec::new();
        for (at, zone) in ZONES.iter().enumerate() {
            let (cidr, tags) = (format!("10.0.{}.0/20", 16 * at), discovery("subnet"));
            let input = json!({"VpcId": vpc, "CidrBlock": cidr, "AvailabilityZone": zone, "TagSpecification": tags});
            subnets.push(text(&ask("ec2:CreateSubnet", input).await?["subnet"]["subnetId"]).to_owned());
        }
        let tags = discovery("security-group");
        let input = json!({"VpcId": vpc, "GroupName": "nodes", "GroupDescription": "nodes", "TagSpecification": tags});
        let group = ask("ec2:CreateSecurityGroup", input).await?;

        ask("iam:CreateRole", json!({"RoleName": NODE_ROLE, "AssumeRolePolicyDocument": "{}"})).await?;
        ask("iam:CreateInstanceProfile", json!({"InstanceProfileName": NODE_PROFILE})).await?;
        ask("iam:AddRoleToInstanceProfile", json!({"InstanceProfileName": NODE_PROFILE, "RoleName": NODE_ROLE}))
            .await?;

        let input = json!({
            "name": CLUSTER,
            "version": "1.34",
            "roleArn": format!("arn:aws:iam::{ACCOUNT}:role/control-plane"),
            "resourcesVpcConfig": {"subnetIds": subnets},
            "kubernetesNetworkConfig": {"ipFamily": "ipv4", "serviceIpv4Cidr": SERVICE_CIDR},
        });
        let cluster = ask("eks:CreateCluster", input).await?;
        let queue = ask("sqs:CreateQueue", json!({"QueueName": QUEUE})).await?;
        Ok(Self {
            subnets,
            vpc,
            security_group: text(&group["groupId"]).into(),
            endpoint: text(&cluster["cluster"]["endpoint"]).into(),
            queue_url: text(&queue["QueueUrl"]).into(),
        })
    }

    pub(super) fn zone_of(&self, subnet: &str) -> Option<&'static str> {
        Some(ZONES[self.subnets.iter().position(|id| id == subnet)?])
    }
}
