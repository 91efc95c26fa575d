//! User data, and the messages of the interruption queue.

use joiner_aws_model::interruption::Notice;
use joiner_aws_model::user_data::{Cluster, Node, render};
use serde_json::{Value, json};

const ENDPOINT: &str = "https://api.example:443";

/// Reads the text as a message, as a class, and as the user data of each family.
pub fn aws(text: &str) -> bool {
    let classes = ["AL2", "AL2023", "Bottlerocket", "Windows2022"].map(|family| class(family, text).to_string());
    classes.map(|class| merge(&class)).contains(&true) | merge(text) | Notice::parse(text).is_ok()
}

fn class(family: &str, user_data: &str) -> Value {
    let kubelet = json!({
        "clusterDNS": ["fd00::a"], "maxPods": 110, "podsPerCore": 4, "kubeReserved": {"cpu": "80m"},
        "evictionSoft": {"memory.available": "5%"}, "evictionSoftGracePeriod": {"memory.available": "1m30s"},
    });
    let spec = json!({
        "amiFamily": family, "userData": user_data, "kubelet": kubelet, "instanceStorePolicy": "RAID0",
        "amiSelectorTerms": [{"id": "ami-1"}], "subnetSelectorTerms": [], "securityGroupSelectorTerms": [],
    });
    let image = json!({"id": "ami-1", "name": "bottlerocket-aws-k8s-1.33-x86_64-v1.46.0-431fe75a", "requirements": []});
    json!({"metadata": {}, "spec": spec, "status": {"amis": [image]}})
}

fn merge(class: &str) -> bool {
    let Ok(class) = serde_json::from_str(class) else { return false };
    let (name, endpoint, service_cidr) = ("prod".into(), ENDPOINT.into(), Some("10.100.0.0/16".into()));
    let cluster = Cluster { name, endpoint, service_cidr, ..Cluster::default() };
    let Ok(text) = render(&class, &cluster, &Node::default()) else { return false };
    assert!(text.len() <= 16_384);
    assert!(text.contains(ENDPOINT) || class.spec.family() == joiner_crds::ec2::AmiFamily::Custom, "{text}");
    true
}
