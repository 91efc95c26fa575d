//! An AWS account on loopback: moto, behind a [`proxy`].

mod access;
mod account;
mod boot;
mod call;
mod fleet;
mod instances;
pub(crate) mod market;
mod paging;
pub(crate) mod policy;
mod proxy;
mod wire;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, MutexGuard};

pub(crate) use account::{Account, DISCOVERY};
use anyhow::Result;
pub(crate) use call::{Call, tags};
pub(crate) use fleet::{Launch, overrides};
use joiner_test::Moto;
pub(crate) use proxy::Fault;
use proxy::{Proxy, State};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
pub(crate) use wire::{items, text};

/// moto's.
pub(crate) const ACCOUNT: &str = "123456789012";
pub(crate) const REGION: &str = "us-west-2";
pub(crate) const CLUSTER: &str = "shop";
pub(crate) const QUEUE: &str = "shop";
pub(crate) const NODE_ROLE: &str = "KarpenterNodeRole-shop";
/// The operator's own instance profile, which holds [`NODE_ROLE`].
pub(crate) const NODE_PROFILE: &str = "shop-nodes";

/// The methods that read or write the account go straight to moto: no fault touches them, and no record shows them.
pub(crate) struct Cloud {
    tasks: JoinSet<()>,
    proxy: Arc<Proxy>,
    address: SocketAddr,
    _moto: Moto,
}

impl Cloud {
    pub(crate) async fn start() -> Result<Self> {
        let moto = Moto::start(&market::images()).await?;
        let proxy = Arc::new(Proxy::new(moto.address(), Account::create(moto.address()).await?));
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, mut tasks) = (listener.local_addr()?, JoinSet::new());
        tasks.spawn(proxy.clone().serve(listener));
        Ok(Self { tasks, proxy, address, _moto: moto })
    }

    /// Has the instances that fleets launch join a cluster.
    pub(crate) fn boot_into(&mut self, cluster: kube::Client) {
        self.tasks.spawn(boot::join_launches(self.proxy.clone(), cluster));
    }

    /// Sends every AWS client of a process here, whatever the user's own variables and files say.
    pub(crate) fn environment(&self) -> Vec<(String, String)> {
        let url = format!("http://{}", self.address);
        let endpoints = ["", "_EC2", "_EKS", "_IAM", "_PRICING", "_SAVINGSPLANS", "_SQS", "_SSM", "_ARC_ZONAL_SHIFT"];
        let others = [
            ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "false"),
            ("AWS_REGION", REGION),
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            ("AWS_SESSION_TOKEN", "test"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("NO_PROXY", "127.0.0.1"),
        ];
        let endpoints = endpoints.map(|service| (format!("AWS_ENDPOINT_URL{service}"), url.clone()));
        endpoints.into_iter().chain(others.map(|(name, value)| (name.into(), value.into()))).collect()
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(crate) fn account(&self) -> &Account {
        &self.proxy.account
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.proxy.state()
    }

    pub(crate) fn inject(&self, action: &'static str, fault: Fault) {
        self.state().faults.insert(action, fault);
    }

    pub(crate) fn heal(&self) {
        self.state().faults.clear();
    }

    /// The calls so far of one action, but for dry runs and later pages.
    pub(crate) fn calls(&self, name: &str) -> Vec<Call> {
        let is_wanted = |call: &&Call| call.name() == name && !call.is_dry_run() && paging::token(call).is_none();
        self.state().calls.iter().filter(is_wanted).cloned().collect()
    }

    pub(crate) fn launches(&self) -> Vec<Launch> {
        self.state().launches.clone()
    }

    pub(crate) async fn ask(&self, name: &str, input: Value) -> Result<Value> {
        self.proxy.ask(name, input).await
    }

    /// A call as the controller would make it, through the proxy.
    pub(crate) async fn ask_as_controller(&self, name: &str, input: Value) -> Result<Value> {
        Call::ask(self.address, name, input).await
    }

    /// The running instances, by ID.
    pub(crate) async fn instances(&self) -> Result<BTreeMap<String, Value>> {
        let running = json!({"Filter": [{"Name": "instance-state-name", "Value": ["running"]}]});
        let found = self.ask("ec2:DescribeInstances", running).await?;
        let instances = items(&found["reservationSet"]).iter().flat_map(|it| items(&it["instancesSet"]));
        Ok(instances.map(|instance| (text(&instance["instanceId"]).into(), instance.clone())).collect())
    }

    pub(crate) async fn template_names(&self) -> Result<Vec<String>> {
        let found = self.ask("ec2:DescribeLaunchTemplates", json!({})).await?;
        Ok(items(&found["launchTemplates"]).iter().map(|it| text(&it["launchTemplateName"]).into()).collect())
    }

    pub(crate) async fn profile_names(&self) -> Result<Vec<String>> {
        let found = self.ask("iam:ListInstanceProfiles", json!({})).await?;
        let profiles = items(&found["ListInstanceProfilesResult"]["InstanceProfiles"]);
        Ok(profiles.iter().map(|it| text(&it["InstanceProfileName"]).into()).collect())
    }

    pub(crate) async fn profile(&self, name: &str) -> Option<Value> {
        self.proxy.profile(name).await
    }

    /// Launches an `m5.large` in the first zone as someone else would. Returns its ID and the Node that it would be.
    pub(crate) async fn run_instance(&self, image: &str, tags: &[(&str, &str)]) -> Result<(String, Value)> {
        let input = json!({
            "ImageId": image,
            "InstanceType": "m5.large",
            "MinCount": 1,
            "MaxCount": 1,
            "SubnetId": self.account().subnets[0],
            "SecurityGroupId": [self.account().security_group],
            "TagSpecification": account::tag_specification("instance", tags),
        });
        let instance = &self.ask("ec2:RunInstances", input).await?["instancesSet"][0];
        Ok((text(&instance["instanceId"]).into(), self.proxy.bare_node(instance).await?))
    }

    /// A further subnet that classes discover. Returns its ID.
    pub(crate) async fn create_subnet(&self, zone: &'static str, cidr: &str) -> Result<String> {
        let (vpc, tags) = (&self.account().vpc, account::tag_specification("subnet", &[(DISCOVERY, CLUSTER)]));
        let input = json!({"VpcId": vpc, "CidrBlock": cidr, "AvailabilityZone": zone, "TagSpecification": tags});
        let id = text(&self.ask("ec2:CreateSubnet", input).await?["subnet"]["subnetId"]).to_owned();
        self.state().more_subnets.insert(id.clone(), zone);
        Ok(id)
    }

    pub(crate) async fn create_template(&self, name: &str, tags: &[(&str, &str)]) -> Result<()> {
        let (data, tags) = (json!({"InstanceType": "m5.large"}), account::tag_specification("launch-template", tags));
        let input = json!({"LaunchTemplateName": name, "LaunchTemplateData": data, "TagSpecification": tags});
        self.ask("ec2:CreateLaunchTemplate", input).await.map(drop)
    }

    /// With the nodes' role in it.
    pub(crate) async fn create_profile(&self, path: &str, name: &str, tags: &[(&str, &str)]) -> Result<()> {
        let tags = json!({"member": account::tag_specification("", tags)[0]["Tag"]});
        self.ask("iam:CreateInstanceProfile", json!({"InstanceProfileName": name, "Path": path, "Tags": tags})).await?;
        let role = json!({"InstanceProfileName": name, "RoleName": NODE_ROLE});
        self.ask("iam:AddRoleToInstanceProfile", role).await.map(drop)
    }

    pub(crate) async fn enqueue(&self, body: impl ToString) -> Result<()> {
        let message = json!({"QueueUrl": self.account().queue_url, "MessageBody": body.to_string()});
        self.ask("sqs:SendMessage", message).await.map(drop)
    }

    /// The messages that have not been deleted, whether or not they have been read.
    pub(crate) async fn queued(&self) -> Result<u32> {
        let names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"];
        let input = json!({"QueueUrl": self.account().queue_url, "AttributeNames": names});
        let found = self.ask("sqs:GetQueueAttributes", input).await?;
        Ok(names.iter().map(|name| text(&found["Attributes"][name]).parse::<u32>()).sum::<Result<_, _>>()?)
    }
}
