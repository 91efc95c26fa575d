//! User data, and the messages of the interruption queue.

use joiner_aws_model::interruption::Notice;
use joiner_aws_model::user_data::{Cluster, Node, render};
use serde_json::{Value, json};

use crate::fuzz;

const ENDPOINT: &str = "https://api.example:443";
const USER_DATA: [&str; 5] = [
    "#!/bin/bash\r\necho 'step: 1' > /tmp/--//\r\n",
    "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet: &a\n    flags: [--v=2]\n  other: *a\n",
    "MIME-Version: 1.0\nContent-Type: multipart/mixed;\n boundary=\"B\"; charset*0*=utf-8''a%20b\n\n--B\n\
     Content-Type: text/x-shellscript\n\n#!/bin/sh\necho --//0//\n\n--B\nContent-Transfer-Encoding: base64\n\nZWNobw==\n--B--\n",
    "Content-Type: text/cloud-config (=?utf-8?q?a=41?=)\n\npackages: [jq]\n",
    "[settings.kubernetes]\nmax-pods = 17\nnode-labels = {a = \"b\"}\n[settings.bootstrap-commands.first]\n\
     commands = [[\"a\", '''b''']]\n[[other]]\nat = 1979-05-27T07:32:00Z\nx.y = 1.5e3\n",
];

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

#[test]
fn user_data() {
    let batch = |mutator: &mut crate::Mutator| {
        let family = *mutator.pick(&["AL2", "AL2023", "AL2023", "Bottlerocket", "Bottlerocket", "Windows2022"]);
        let samples = if family == "Bottlerocket" { &USER_DATA[4..] } else { &USER_DATA[..4] };
        let merges = mutator.texts(samples, 100).into_iter().map(|own| class(family, &own).to_string());
        merges.chain(mutator.trees(&class(family, samples[0]), 20)).collect()
    };
    fuzz("user-data", batch, merge);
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

#[test]
fn interruption_messages() {
    let event = |source: &str, kind: &str, detail: Value| json!({"version": "0", "source": source, "detail-type": kind, "time": "2026-03-04T05:06:07Z", "detail": detail});
    let health = json!({
        "service": "EC2", "eventTypeCategory": "scheduledChange", "statusCode": "upcoming",
        "affectedEntities": [{"entityValue": "i-1", "status": "PENDING"}],
    });
    let samples = [
        event("aws.ec2", "EC2 Spot Instance Interruption Warning", json!({"instance-id": "i-1"})),
        event("aws.ec2", "EC2 Instance State-change Notification", json!({"instance-id": "i-1", "state": "stopping"})),
        event("aws.health", "AWS Health Event", health),
    ];
    let batch = |mutator: &mut crate::Mutator| {
        let sample = mutator.pick(&samples);
        [mutator.trees(sample, 400), mutator.texts(&[sample.to_string()], 800)].concat()
    };
    fuzz("interruptions", batch, |body| Notice::parse(body).is_ok());
}
