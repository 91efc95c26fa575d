//! The user data that makes an instance join the cluster, merged with the class's own.
//!
//! On the node, a label or a name passes through a script, a systemd unit and the kubelet's flag parser, and no quoting
//! survives them all. So every value is first held to characters that mean nothing to any of them.

mod bottlerocket;
mod bottlerocket_keys;
mod mime;
mod nodeadm;
mod scripts;

use std::{collections::BTreeMap, net::IpAddr};

use joiner_crds::{EC2NodeClass, ec2::AmiFamily};
use joiner_model::keys;
use k8s_openapi::api::core::v1::Taint;

use crate::kubelet::Kubelet;

/// EC2's limit, before base64.
const MAX_BYTES: usize = 16_384;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cluster {
    pub name: String,
    pub endpoint: String,
    /// In base64, on one line.
    pub ca_bundle: String,
    /// Only AL2023 needs it.
    pub service_cidr: Option<String>,
    pub dns_ip: Option<IpAddr>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// Those that a kubelet may not set are left out.
    pub labels: BTreeMap<String, String>,
    /// The startup taints too. `karpenter.sh/unregistered` is added.
    pub taints: Vec<Taint>,
    /// The type's capacity.
    pub max_pods: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the user data comes to {0} bytes, and EC2 takes {MAX_BYTES}; shorten spec.userData")]
    TooLarge(usize),
    #[error("AL2023 needs the cluster's service CIDR, which is not known; allow eks:DescribeCluster")]
    NoServiceCidr,
    #[error("{0}")]
    Invalid(String),
}

/// The text, before base64.
pub fn render(class: &EC2NodeClass, cluster: &Cluster, node: &Node) -> Result<String, Error> {
    let own = class.spec.user_data.as_deref().unwrap_or_default();
    let bootstrap = || Bootstrap::new(class, cluster, node);
    let own_text = without_byte_order_mark(own);
    let text = match class.spec.family() {
        AmiFamily::Custom => own.to_owned(),
        AmiFamily::AL2 => scripts::al2(&bootstrap()?, own_text)?,
        AmiFamily::AL2023 => nodeadm::render(&bootstrap()?, own_text)?,
        AmiFamily::Bottlerocket => {
            bottlerocket::render(&bootstrap()?, own_text, class.status.as_ref().map_or(&[], |status| &status.amis))?
        }
        AmiFamily::Windows2019 | AmiFamily::Windows2022 | AmiFamily::Windows2025 => {
            scripts::windows(&bootstrap()?, own_text)
        }
    };
    if text.len() > MAX_BYTES { Err(Error::TooLarge(text.len())) } else { Ok(text) }
}

/// The keys in the class's own user data that [`render`] leaves out.
pub fn dropped_keys(class: &EC2NodeClass) -> Vec<String> {
    let own = class.spec.user_data.as_deref().filter(|_| class.spec.family() == AmiFamily::Bottlerocket);
    own.map(without_byte_order_mark).map(bottlerocket::dropped_keys).unwrap_or_default()
}

/// A byte order mark would hide the `#!` or the header on the first line from the node's parser.
fn without_byte_order_mark(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// The settings that go into a node's user data. All of their text has been checked.
struct Bootstrap {
    cluster: Cluster,
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
    kubelet: Kubelet,
    raid0: bool,
}

impl Bootstrap {
    fn new(class: &EC2NodeClass, cluster: &Cluster, node: &Node) -> Result<Self, Error> {
        let (mut kubelet, violations) = Kubelet::read(&class.spec);
        if let Some(violation) = violations.first() {
            return Err(Error::Invalid(violation.to_string()));
        }
        kubelet.max_pods.get_or_insert(node.max_pods);
        if kubelet.cluster_dns.is_empty() {
            kubelet.cluster_dns.extend(cluster.dns_ip);
        }

        let mut labels = node.labels.clone();
        labels.retain(|key, _| !is_kubernetes_own(key));
        labels.insert(keys::DO_NOT_SYNC_TAINTS.to_owned(), "true".to_owned());

        let mut taints: Vec<Taint> = Vec::new();
        let unregistered =
            Taint { key: keys::UNREGISTERED_TAINT.to_owned(), effect: "NoExecute".to_owned(), ..Taint::default() };
        for taint in node.taints.iter().chain([&unregistered]) {
            // The API server refuses a Node that has one twice.
            if !taints.iter().any(|known| (&known.key, &known.effect) == (&taint.key, &taint.effect)) {
                taints.push(Taint { time_added: None, ..taint.clone() });
            }
        }

        let bootstrap = Self {
            cluster: cluster.clone(),
            labels,
            taints,
            kubelet,
            raid0: class.spec.instance_store_policy.is_some(),
        };
        bootstrap.check().map(|()| bootstrap)
    }

    fn check(&self) -> Result<(), Error> {
        let cluster = &self.cluster;
        check("the cluster's name", &cluster.name, "-_.")?;
        check("the cluster's endpoint", &cluster.endpoint, "-_./:[]")?;
        check("the cluster's CA bundle", &cluster.ca_bundle, "+/=")?;
        check("the cluster's service CIDR", cluster.service_cidr.as_deref().unwrap_or_default(), "./:")?;
        for (key, value) in &self.labels {
            check("a label's key", key, "-_./")?;
            check("a label's value", value, "-_.")?;
        }
        for taint in &self.taints {
            check("a taint's key", &taint.key, "-_./")?;
            check("a taint's value", value_of(taint), "-_.")?;
            check("a taint's effect", &taint.effect, "")?;
        }
        Ok(())
    }

    fn labels_flag(&self) -> String {
        list_flag("node-labels", self.labels.iter().map(|(key, value)| format!("{key}={value}")))
    }
}

fn check(what: &str, text: &str, punctuation: &str) -> Result<(), Error> {
    let unsafe_char = text.chars().find(|c| !c.is_ascii_alphanumeric() && !punctuation.contains(*c));
    // A leading dash would make it an option of the node's script.
    let Some(unsafe_char) = unsafe_char.or(text.starts_with('-').then_some('-')) else { return Ok(()) };
    let start: String = text.chars().take(80).collect();
    Err(Error::Invalid(format!("{what}, {start:?}, cannot go into user data; remove the {unsafe_char:?}")))
}

/// The kubelet refuses to start with most labels of these domains. The controller puts them on the Node instead.
fn is_kubernetes_own(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let rest = ["kubernetes.io", "k8s.io"].into_iter().find_map(|own| domain.strip_suffix(own));
    rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

fn value_of(taint: &Taint) -> &str {
    taint.value.as_deref().unwrap_or_default()
}

fn list_flag(name: &str, items: impl Iterator<Item = String>) -> String {
    format!("--{name}=\"{}\"", items.collect::<Vec<_>>().join(","))
}
