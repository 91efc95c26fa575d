mod catalog_file;
mod drift;
mod examples;
mod images;
mod offerings;
mod prices;
mod readers;
mod types;
mod user_data;

use joiner_aws_model::NodeClass;
use joiner_crds::EC2NodeClass;
use serde_json::{Value, json};

/// `object` with what the CRD requires, as the API server would store it. The default alias is AL2023's.
fn class(mut object: Value) -> EC2NodeClass {
    let image =
        if object["spec"]["amiFamily"].is_null() { json!({"alias": "al2023@latest"}) } else { json!({"id": "ami-1"}) };
    let required = [
        ("role", json!("nodes")),
        ("amiSelectorTerms", json!([image])),
        ("subnetSelectorTerms", json!([{"id": "subnet-1"}])),
        ("securityGroupSelectorTerms", json!([{"id": "sg-1"}])),
    ];
    for (field, default) in required {
        if object["spec"].get(field).is_none() {
            object["spec"][field] = default;
        }
    }
    object["apiVersion"] = json!("karpenter.k8s.aws/v1");
    object["kind"] = json!("EC2NodeClass");
    object["metadata"] = json!({"name": "default"});
    assert_eq!(joiner_crds::admit(&mut object), Ok(Vec::new()));
    serde_json::from_value(object).expect("a valid class")
}

fn settings(object: Value) -> NodeClass {
    let (settings, violations) = NodeClass::read(&class(object));
    assert_eq!(violations, []);
    settings
}

fn subnets(zones: &[(&str, &str)]) -> Value {
    zones.iter().map(|(zone, id)| json!({"id": "subnet-1", "zone": zone, "zoneID": id})).collect()
}
