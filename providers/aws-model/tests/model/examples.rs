//! Our own examples, and public manifests.

use std::collections::BTreeSet;
use std::path::Path;

use joiner_aws_model::interruption::Notice;
use joiner_aws_model::{NodeClass, user_data::render};
use joiner_crds::{EC2NodeClass, ec2::AmiFamily};
use serde_json::{Value, json};

use crate::readers::{
    NODE_CONFIG, SHELL, WINDOWS_SCRIPT, arguments, assert_is_bash, mime_parts, node_config, option, settings,
};
use crate::user_data::{cluster, node};

#[test]
fn every_example_class_is_accepted_and_renders_what_its_node_can_read() {
    assert_classes_boot(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../website/examples"));
}

#[test]
#[ignore = "needs public manifests, in JOINER_PEER_MANIFESTS"]
fn every_class_of_the_peer_is_accepted_and_renders_what_its_node_can_read() {
    assert_classes_boot(
        std::env::var_os("JOINER_PEER_MANIFESTS").expect("JOINER_PEER_MANIFESTS names a folder").as_ref(),
    );
}

fn assert_classes_boot(folder: &Path) {
    let mut count = 0;
    for file in joiner_manifests::files_of(folder).expect("a folder") {
        let text = joiner_manifests::text_of(&file).expect("text");
        if !text.contains("kind: EC2NodeClass") {
            continue;
        }
        let read = joiner_manifests::read_text(&file.to_string_lossy(), text, &mut |mut object| {
            if object.value["apiVersion"] == "karpenter.k8s.aws/v1" {
                count += 1;
                println!("{}", file.display());
                joiner_crds::admit(&mut object.value).expect("a valid class");
                assert_boots(&serde_json::from_value(object.value).expect("a class"));
            }
            Ok(())
        });
        assert_eq!(read, Ok(()));
    }
    println!("{count} classes in {}", folder.display());
    assert!(count > 0);
}

fn assert_boots(class: &EC2NodeClass) {
    assert_eq!(NodeClass::read(class).1, []);
    let text = render(class, &cluster(), &node()).expect("user data");
    let name = match class.spec.family() {
        AmiFamily::Custom => return assert_eq!(text, class.spec.user_data.clone().unwrap_or_default()),
        AmiFamily::Bottlerocket => settings(&text)["kubernetes"]["cluster-name"].take(),
        AmiFamily::AL2 | AmiFamily::AL2023 => {
            let name_in = |(kind, body): &(String, String)| match kind.as_str() {
                NODE_CONFIG => node_config(body)["cluster"]["name"].take(),
                SHELL => {
                    assert_is_bash(body);
                    json!(body.contains("bootstrap.sh").then(|| arguments(body, "bootstrap.sh").remove(0)))
                }
                _ => Value::Null,
            };
            mime_parts(&text).iter().map(name_in).fold(Value::Null, |_, last| last)
        }
        _ => json!(option(&arguments(&text, WINDOWS_SCRIPT), "-EKSClusterName")),
    };
    assert_eq!(name, "prod");
}

#[test]
fn the_queues_rule_lets_through_every_kind_of_notice() {
    let template = include_str!("../../../../website/examples/eks/interruption-queue.yaml");
    let pattern =
        &serde_saphyr::from_str::<Value>(template).unwrap()["Resources"]["Notices"]["Properties"]["EventPattern"];
    let mut causes = BTreeSet::new();
    for source in pattern["source"].as_array().unwrap() {
        for detail_type in pattern["detail-type"].as_array().unwrap() {
            let detail = json!({
                "instance-id": "i-1", "state": "stopping",
                "service": "EC2", "eventTypeCategory": "scheduledChange", "affectedEntities": [{"entityValue": "i-1"}],
            });
            let message = json!({"version": "0", "source": source, "detail-type": detail_type, "detail": detail});
            causes.extend(Notice::parse(&message.to_string()).unwrap().cause.map(|cause| format!("{cause:?}")));
        }
    }
    let all = ["MaintenanceScheduled", "RebalanceRecommended", "ReservationInterrupted", "SpotInterrupted", "Stopping"];
    assert_eq!(Vec::from_iter(causes), all);
}
