//! What a new node must know of the cluster. EKS is asked only for what is needed and not given, since a private
//! cluster may have no route to it.

use std::net::IpAddr;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use joiner_aws_interface::Settings;
use joiner_aws_model::user_data;
use joiner_cloud::CloudError;
use joiner_crds::ec2::AmiFamily;
use k8s_openapi::api::core::v1::Service;
use kube::Api;
use moka::future::Cache;
use tokio::sync::OnceCell;

use crate::api::{self, Clients};
use crate::kube_error;

const VERSION_TTL: Duration = Duration::from_mins(5);

pub(crate) struct Cluster {
    /// Base64 of PEM.
    pub(crate) ca_bundle: String,
    eks: Eks,
    kube: kube::Client,
    endpoint: Option<String>,
    has_eks_version: bool,
    version: Cache<(), String>,
    dns_ip: OnceCell<Option<IpAddr>>,
}

struct Eks {
    client: aws_sdk_eks::Client,
    name: String,
    /// For the facts that never change.
    first: OnceCell<aws_sdk_eks::types::Cluster>,
}

impl Eks {
    async fn describe(&self) -> Result<aws_sdk_eks::types::Cluster, CloudError> {
        let reply = api::call("DescribeCluster", self.client.describe_cluster().name(&self.name).send()).await?;
        reply.cluster.ok_or_else(|| lacks("description"))
    }

    async fn fact(
        &self,
        name: &str,
        read: fn(&aws_sdk_eks::types::Cluster) -> Option<&str>,
    ) -> Result<String, CloudError> {
        let cluster = self.first.get_or_try_init(|| self.describe()).await?;
        read(cluster).map(Into::into).ok_or_else(|| lacks(name))
    }
}

fn lacks(fact: &str) -> CloudError {
    CloudError::new("AWSRequestFailed", format!("DescribeCluster: the reply lacks the cluster's {fact}"))
}

impl Cluster {
    pub(crate) async fn new(aws: &Clients, kube: kube::Client, settings: &Settings) -> Result<Self, String> {
        let eks = Eks { client: aws.eks.clone(), name: settings.cluster_name.clone(), first: OnceCell::new() };
        let ca_bundle = match settings.cluster_ca_bundle.as_deref().and_then(on_one_line) {
            Some(given) => given,
            None => match trusted_ca().await {
                Some(trusted) => trusted,
                None => (eks.fact("certificate", |it| it.certificate_authority()?.data()).await)
                    .map_err(|error| format!("found no certificate authority; set --cluster-ca-bundle: {error}"))?,
            },
        };
        Ok(Self {
            ca_bundle,
            eks,
            kube,
            endpoint: settings.cluster_endpoint.clone(),
            has_eks_version: settings.eks_control_plane,
            version: Cache::builder().time_to_live(VERSION_TTL).build(),
            dns_ip: OnceCell::new(),
        })
    }

    pub(crate) async fn arn(&self) -> Result<String, CloudError> {
        self.eks.fact("ARN", |it| it.arn()).await
    }

    /// As in `1.33`.
    pub(crate) async fn version(&self) -> Result<String, CloudError> {
        let ask = async {
            if self.has_eks_version {
                return self.eks.describe().await?.version.ok_or_else(|| lacks("version"));
            }
            let version = self.kube.apiserver_version().await.map_err(kube_error)?;
            Ok(format!("{}.{}", version.major, version.minor.trim_end_matches('+')))
        };
        self.version.try_get_with((), ask).await.map_err(|error| (*error).clone())
    }

    pub(crate) async fn for_nodes(&self, family: AmiFamily) -> Result<user_data::Cluster, CloudError> {
        let endpoint = match &self.endpoint {
            Some(given) => given.clone(),
            None if family == AmiFamily::Custom => String::new(),
            None => self.eks.fact("endpoint", |it| it.endpoint()).await?,
        };
        Ok(user_data::Cluster {
            name: self.eks.name.clone(),
            endpoint,
            ca_bundle: self.ca_bundle.clone(),
            service_cidr: if family == AmiFamily::AL2023 { Some(self.service_cidr().await?) } else { None },
            dns_ip: *self.dns_ip.get_or_try_init(|| self.find_dns()).await?,
        })
    }

    async fn service_cidr(&self) -> Result<String, CloudError> {
        let cidr = self.eks.fact("service CIDR", |cluster| {
            let network = cluster.kubernetes_network_config()?;
            network.service_ipv4_cidr().or(network.service_ipv6_cidr())
        });
        cidr.await.map_err(|error| CloudError { reason: "ClusterCIDRResolutionFailed", ..error })
    }

    /// Without the Service, a node works the address out by itself.
    async fn find_dns(&self) -> Result<Option<IpAddr>, CloudError> {
        match Api::<Service>::namespaced(self.kube.clone(), "kube-system").get("kube-dns").await {
            Ok(service) => Ok(service.spec.and_then(|spec| spec.cluster_ip?.parse().ok())),
            Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => {
                tracing::warn!(
                    why = status.message,
                    "cannot read the Service kube-dns, and takes the cluster for IPv4"
                );
                Ok(None)
            }
            Err(error) => Err(kube_error(error)),
        }
    }
}

/// `base64` wraps its output. The bundle is part of each class's hash, so other line breaks would replace every node.
fn on_one_line(base64: &str) -> Option<String> {
    Some(base64.split_whitespace().collect::<String>()).filter(|it| !it.is_empty())
}

async fn trusted_ca() -> Option<String> {
    let config = kube::Config::infer().await.ok()?;
    let pem = match (config.root_cert, config.root_cert_file) {
        (Some(certificates), _) if !certificates.is_empty() => pem(&certificates).into_bytes(),
        (_, file) => std::fs::read(file?).ok()?,
    };
    Some(STANDARD.encode(pem))
}

fn pem(certificates: &[Vec<u8>]) -> String {
    let block = |der: &Vec<u8>| {
        // 48 bytes make the usual line of 64 characters.
        let lines: String = der.chunks(48).map(|line| STANDARD.encode(line) + "\n").collect();
        format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
    };
    certificates.iter().map(block).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whitespace_is_no_part_of_a_given_bundle() {
        assert_eq!(on_one_line(" Q0E+\r\nQ0E=\n").as_deref(), Some("Q0E+Q0E="));
        assert_eq!(on_one_line("\n"), None);
    }
}
