//! A stand-in for nodeadm and the cloud controller: each launched instance joins as the Node that its user data, its
//! tags and its type make it, or objects that it cannot.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client};
use mail_parser::{MessageParser, MimeHeaders};
use serde_json::{Value, json};

use super::account::SERVICE_CIDR;
use super::call::tags;
use super::fleet::Launch;
use super::proxy::Proxy;
use super::wire::{items, text};
use super::{CLUSTER, NODE_ROLE, REGION};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) async fn join_launches(proxy: Arc<Proxy>, client: Client) {
    let nodes = Api::<Node>::all(client);
    for next in 0.. {
        let launch = loop {
            if let Some(launch) = proxy.state().seen_launches().get(next) {
                break launch.clone();
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        };
        let join = async {
            if let Some(node) = proxy.boot(&launch).await? {
                nodes.create(&Default::default(), &serde_json::from_value(node)?).await?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = join.await {
            proxy.state().object(format!("{} cannot join: {error:#}", launch.id));
        }
    }
}

impl Proxy {
    /// `None` if the instance has been terminated.
    async fn boot(&self, launch: &Launch) -> Result<Option<Value>> {
        let found = self.ask("ec2:DescribeInstances", json!({"InstanceId": [launch.id]})).await?;
        let instance = &found["reservationSet"][0]["instancesSet"][0];
        if instance["instanceState"]["name"] != "running" {
            return Ok(None);
        }
        let owner = tags(&instance["tagSet"]).remove(&format!("kubernetes.io/cluster/{CLUSTER}"));
        ensure!(owner.as_deref() == Some("owned"), "it lacks the tag that the cloud controller looks for");
        let profile = self.profile(text(&launch.template["iamInstanceProfile"]["name"])).await.unwrap_or_default();
        ensure!(profile["Roles"][0]["RoleName"] == NODE_ROLE, "its instance profile lacks the nodes' role");

        let found =
            self.ask("ec2:DescribeInstanceAttribute", json!({"InstanceId": launch.id, "Attribute": "userData"}));
        let config = node_config(&BASE64_STANDARD.decode(text(&found.await?["userData"]["value"]))?)?;
        let cluster = &config["cluster"];
        let expected = [("name", CLUSTER), ("apiServerEndpoint", &self.account.endpoint), ("cidr", SERVICE_CIDR)];
        for (field, value) in expected {
            ensure!(cluster[field] == value, "its user data has the cluster's {field} wrong: {cluster}");
        }
        let authority = BASE64_STANDARD.decode(text(&cluster["certificateAuthority"]))?;
        ensure!(authority.starts_with(b"-----BEGIN CERTIFICATE-----"), "its user data has no certificate");

        let (kubelet, name) = (&config["kubelet"], &instance["privateDnsName"]);
        let mut node = self.bare_node(instance).await?;
        let flags = items(&kubelet["flags"]).iter().filter_map(|flag| text(flag).strip_prefix("--node-labels="));
        for pair in flags.flat_map(|labels| labels.trim_matches('"').split(',')) {
            let (key, value) = pair.split_once('=').with_context(|| format!("{name} has a bad label {pair:?}"))?;
            node["metadata"]["labels"][key] = value.into();
        }
        node["spec"]["taints"] = kubelet["config"]["registerWithTaints"].clone();
        for amounts in ["capacity", "allocatable"] {
            node["status"][amounts]["pods"] = kubelet["config"]["maxPods"].to_string().into();
        }
        Ok(Some(node))
    }

    /// What the machine and the cloud controller say of an instance, whatever its user data.
    pub(super) async fn bare_node(&self, instance: &Value) -> Result<Value> {
        let found = self.ask("ec2:DescribeInstanceTypes", json!({"InstanceType": [instance["instanceType"]]})).await?;
        let machine = &found["instanceTypeSet"][0];
        let is_arm = machine["processorInfo"]["supportedArchitectures"][0] == "arm64";
        let image = self.ask("ec2:DescribeImages", json!({"ImageId": [instance["imageId"]]})).await?;
        ensure!((image["imagesSet"][0]["architecture"] == "arm64") == is_arm, "its image is for another architecture");

        let millicores = 1000 * text(&machine["vCpuInfo"]["defaultVCpus"]).parse::<u64>()?;
        let mib = text(&machine["memoryInfo"]["sizeInMiB"]).parse::<u64>()? * 95 / 100;
        let amounts = |cpu: u64, mib: u64| json!({"cpu": format!("{cpu}m"), "memory": format!("{mib}Mi"), "ephemeral-storage": "20Gi", "pods": "29"});
        let (name, zone) = (&instance["privateDnsName"], text(&instance["placement"]["availabilityZone"]));
        let labels = json!({
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": if is_arm { "arm64" } else { "amd64" },
            "node.kubernetes.io/instance-type": instance["instanceType"],
            "topology.kubernetes.io/region": REGION,
            "topology.kubernetes.io/zone": zone,
        });
        Ok(json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": labels},
            "spec": {"providerID": format!("aws:///{zone}/{}", text(&instance["instanceId"]))},
            "status": {"capacity": amounts(millicores, mib), "allocatable": amounts(millicores - 70, mib - 674)},
        }))
    }
}

/// The spec of the last NodeConfig in a MIME document.
fn node_config(user_data: &[u8]) -> Result<Value> {
    let message = MessageParser::default().parse(user_data).context("its user data is not MIME")?;
    let mut parts = message.parts.iter();
    let part =
        parts.rfind(|part| part.is_content_type("application", "node.eks.aws")).context("it has no NodeConfig")?;
    let mut config: Value = serde_saphyr::from_slice(part.contents())?;
    ensure!(
        config["apiVersion"] == "node.eks.aws/v1alpha1" && config["kind"] == "NodeConfig",
        "nodeadm refuses {config}"
    );
    Ok(config["spec"].take())
}
