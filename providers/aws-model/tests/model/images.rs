//! Aliases, the choice among images, and the families' disks.

use joiner_aws_model::ami::{self, Image, Parameter, UnsupportedAlias};
use joiner_aws_model::{NodeClass, builtin_catalog, disks, volume_gib};
use joiner_model::Timestamp;
use serde_json::json;

use crate::class;

fn parameters(alias: &str, k8s: &str) -> Result<Vec<Parameter>, UnsupportedAlias> {
    ami::parameters(&class(json!({"spec": {"amiSelectorTerms": [{"alias": alias}]}})).spec, k8s)
}

#[test]
fn each_type_boots_the_aliases_image_for_its_hardware() {
    let catalog = builtin_catalog(&NodeClass::default());
    let cases = [
        ("al2023@latest", "m5.large", "eks/optimized-ami/1.32/amazon-linux-2023/x86_64/standard/recommended"),
        ("al2023@latest", "inf2.xlarge", "eks/optimized-ami/1.32/amazon-linux-2023/x86_64/neuron/recommended"),
        (
            "al2023@v1",
            "g5g.xlarge",
            "eks/optimized-ami/1.32/amazon-linux-2023/arm64/nvidia/amazon-eks-node-al2023-arm64-nvidia-1.32-v1",
        ),
        ("al2@v1", "m5.large", "eks/optimized-ami/1.32/amazon-linux-2/amazon-eks-node-1.32-v1"),
        ("al2@v1", "m6g.large", "eks/optimized-ami/1.32/amazon-linux-2-arm64/amazon-eks-arm64-node-1.32-v1"),
        ("al2@latest", "inf2.xlarge", "eks/optimized-ami/1.32/amazon-linux-2-gpu/recommended"),
        ("bottlerocket@latest", "inf2.xlarge", "bottlerocket/aws-k8s-1.32/x86_64/latest"),
        ("bottlerocket@v1.40.0", "g5.xlarge", "bottlerocket/aws-k8s-1.32-nvidia/x86_64/1.40.0"),
    ];
    for (alias, name, expected) in cases {
        let image = |Parameter { path, variants }| {
            let architecture = if path.contains("arm64") { "arm64" } else { "x86_64" }.to_owned();
            Image { id: path, architecture, variants, ..Image::default() }
        };
        let amis = ami::choose(parameters(alias, "1.32").unwrap().into_iter().map(image).collect());
        let chosen = ami::for_type(&amis, &catalog.instance_type(name).unwrap().labels);
        assert_eq!(chosen.unwrap().id, format!("/aws/service/{expected}/image_id"));
    }
}

#[test]
fn some_families_exist_for_some_cluster_versions_only() {
    let windows = parameters("windows2025@latest", "1.35").unwrap();
    assert_eq!(
        windows[0].path,
        "/aws/service/ami-windows-latest/Windows_Server-2025-English-Core-EKS_Optimized-1.35/image_id"
    );
    assert_eq!(windows[0].variants[0][1].values, ["10.0.26100"]);
    assert!(parameters("windows2025@latest", "1.34").is_err());
    let refusal = parameters("al2@latest", "1.33").unwrap_err().to_string();
    assert_eq!(refusal, "EKS has no AL2 images for Kubernetes 1.33; use al2023 or bottlerocket");
}

#[test]
fn the_newest_image_that_is_not_deprecated_wins_in_any_order() {
    let image = |name: &str, architecture: &str, second, deprecated| Image {
        id: format!("ami-{name}"),
        name: name.to_owned(),
        architecture: architecture.to_owned(),
        created: Timestamp::from_second(second).unwrap(),
        deprecated,
        variants: Vec::new(),
    };
    let mut images = vec![
        image("old", "x86_64", 1, false),
        image("a", "x86_64", 2, false),
        image("b", "x86_64", 2, false),
        image("withdrawn", "x86_64", 3, true),
        image("only", "arm64", 4, true),
        image("mac", "arm64_mac", 5, false),
    ];
    for _ in 0..images.len() {
        images.rotate_left(1);
        assert_eq!(ami::choose(images.clone()).iter().map(|ami| &ami.id).collect::<Vec<_>>(), ["ami-only", "ami-b"]);
    }
}

#[test]
fn a_family_has_its_own_disks_until_the_class_maps_one() {
    let sizes = |spec| {
        let disks = disks(&class(json!({"spec": spec})).spec).into_iter();
        disks
            .map(|disk| format!("{} {}", disk.device_name.unwrap(), volume_gib(&disk.ebs.unwrap()).unwrap()))
            .collect::<Vec<_>>()
    };
    assert_eq!(sizes(json!({"amiFamily": "Bottlerocket", "blockDeviceMappings": []})), ["/dev/xvda 4", "/dev/xvdb 20"]);
    assert_eq!(sizes(json!({"amiFamily": "Windows2022"})), ["/dev/sda1 50"]);
    assert_eq!(sizes(json!({"amiFamily": "Custom"})), [""; 0]);
    assert_eq!(sizes(json!({"blockDeviceMappings": [{"deviceName": "a", "ebs": {"volumeSize": "100G"}}]})), ["a 94"]);
}
