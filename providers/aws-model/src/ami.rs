//! Where EKS publishes its images, and which image a type boots.

use std::collections::BTreeMap;

use joiner_crds::EC2NodeClassSpec;
use joiner_crds::ec2::{Ami, AmiFamily, AmiRequirement};
use joiner_model::{Labels, Timestamp, keys};

use crate::keys::{ACCELERATOR_COUNT, GPU_COUNT};

/// An SSM parameter that holds an image's ID.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub path: String,
    /// The image is for the types that meet any one of these sets.
    pub variants: Vec<Vec<AmiRequirement>>,
}

/// EKS has no images of the family for the cluster's version.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("EKS has no {family:?} images for Kubernetes {version}; {fix}")]
pub struct UnsupportedAlias {
    family: AmiFamily,
    version: String,
    fix: &'static str,
}

#[derive(Clone, Copy)]
enum Variant {
    Plain,
    Nvidia,
    Neuron,
    Windows { build: &'static str },
}

/// The parameters that the class's alias stands for on a cluster of version `k8s`, such as `1.33`. Some may not exist.
pub fn parameters(spec: &EC2NodeClassSpec, k8s: &str) -> Result<Vec<Parameter>, UnsupportedAlias> {
    use Variant::{Neuron, Nvidia, Plain};

    let Some((family, version)) = spec.alias() else { return Ok(Vec::new()) };
    let minor = k8s.strip_prefix("1.").and_then(|minor| minor.parse::<u32>().ok());
    let unsupported = |fix| Err(UnsupportedAlias { family, version: k8s.to_owned(), fix });
    let parameter = |folder: String, variants: &[Variant]| Parameter {
        path: format!("/aws/service/{folder}/image_id"),
        variants: variants.iter().map(|variant| variant.requirements()).collect(),
    };
    let amazon_linux = |folder: String, image: String, variants: &[Variant]| {
        let release = if version == "latest" { "recommended".to_owned() } else { format!("{image}-{k8s}-{version}") };
        parameter(format!("eks/optimized-ami/{k8s}/{folder}/{release}"), variants)
    };
    let al2 = |kind: &str, variants: &[Variant]| {
        amazon_linux(format!("amazon-linux-2{kind}"), format!("amazon-eks{kind}-node"), variants)
    };
    let al2023 = |arch: &str, kind: &str, variant: Variant| {
        let image = format!("amazon-eks-node-al2023-{arch}-{kind}");
        amazon_linux(format!("amazon-linux-2023/{arch}/{kind}"), image, &[variant])
    };
    let bottlerocket = |kind: &str, arch: &str, variants: &[Variant]| {
        parameter(format!("bottlerocket/aws-k8s-{k8s}{kind}/{arch}/{}", version.trim_start_matches('v')), variants)
    };
    let windows = |year: u32| {
        let folder = format!("ami-windows-latest/Windows_Server-{year}-English-Core-EKS_Optimized-{k8s}");
        vec![parameter(folder, windows_build(family).map(|build| Variant::Windows { build }).as_slice())]
    };
    Ok(match family {
        AmiFamily::AL2 if minor.is_some_and(|minor| minor > 32) => return unsupported("use al2023 or bottlerocket"),
        AmiFamily::AL2 => vec![al2("", &[Plain]), al2("-arm64", &[Plain]), al2("-gpu", &[Nvidia, Neuron])],
        AmiFamily::AL2023 => vec![
            al2023("x86_64", "standard", Plain),
            al2023("x86_64", "nvidia", Nvidia),
            al2023("x86_64", "neuron", Neuron),
            al2023("arm64", "standard", Plain),
            al2023("arm64", "nvidia", Nvidia),
        ],
        AmiFamily::Bottlerocket => vec![
            bottlerocket("", "x86_64", &[Plain, Neuron]),
            bottlerocket("", "arm64", &[Plain]),
            bottlerocket("-nvidia", "x86_64", &[Nvidia]),
            bottlerocket("-nvidia", "arm64", &[Nvidia]),
        ],
        AmiFamily::Windows2019 => windows(2019),
        AmiFamily::Windows2022 => windows(2022),
        AmiFamily::Windows2025 if minor.is_some_and(|minor| minor < 35) => return unsupported("use windows2022"),
        AmiFamily::Windows2025 => windows(2025),
        AmiFamily::Custom => Vec::new(),
    })
}

pub(crate) fn windows_build(family: AmiFamily) -> Option<&'static str> {
    match family {
        AmiFamily::Windows2019 => Some("10.0.17763"),
        AmiFamily::Windows2022 => Some("10.0.20348"),
        AmiFamily::Windows2025 => Some("10.0.26100"),
        _ => None,
    }
}

impl Variant {
    fn requirements(self) -> Vec<AmiRequirement> {
        let test = |key: &str, operator: &str| AmiRequirement {
            key: key.into(),
            operator: operator.into(),
            values: Vec::new(),
        };
        match self {
            Self::Plain => vec![test(GPU_COUNT, "DoesNotExist"), test(ACCELERATOR_COUNT, "DoesNotExist")],
            Self::Nvidia => vec![test(GPU_COUNT, "Exists")],
            Self::Neuron => vec![test(ACCELERATOR_COUNT, "Exists")],
            Self::Windows { build } => vec![equal(keys::OS, "windows"), equal(keys::WINDOWS_BUILD, build)],
        }
    }
}

fn equal(key: &str, value: &str) -> AmiRequirement {
    AmiRequirement { key: key.to_owned(), operator: "In".to_owned(), values: vec![value.to_owned()] }
}

/// An image that one of the class's terms found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    pub id: String,
    pub name: String,
    /// EC2's word for it.
    pub architecture: String,
    pub created: Timestamp,
    pub deprecated: bool,
    /// The requirements of its [`Parameter`]. With none, it is for every type of its architecture.
    pub variants: Vec<Vec<AmiRequirement>>,
}

/// `status.amis`: the best image for each set of requirements, newest first.
pub fn choose(mut images: Vec<Image>) -> Vec<Ami> {
    images.sort_by_cached_key(|image| (!image.deprecated, image.created, image.name.clone(), image.id.clone()));
    let mut best = BTreeMap::new();
    for image in &images {
        let arch = match image.architecture.as_str() {
            "x86_64" => "amd64",
            "arm64" => "arm64",
            _ => continue,
        };
        let variants = if image.variants.is_empty() { vec![Vec::new()] } else { image.variants.clone() };
        for mut requirements in variants {
            requirements.push(equal(keys::ARCH, arch));
            requirements.sort();
            best.insert(requirements, image);
        }
    }
    let mut best = Vec::from_iter(best);
    best.sort_by(|(_, a), (_, b)| b.created.cmp(&a.created).then(a.id.cmp(&b.id)));
    let entry = |(requirements, image): (_, &Image)| Ami {
        id: image.id.clone(),
        name: Some(image.name.clone()).filter(|name| !name.is_empty()),
        deprecated: image.deprecated,
        requirements,
    };
    best.into_iter().map(entry).collect()
}

/// The first of `status.amis` that a type with these labels can boot.
pub fn for_type<'a>(amis: &'a [Ami], labels: &Labels) -> Option<&'a Ami> {
    let passes = |test: &AmiRequirement| {
        let value = labels.get(test.key.as_str());
        let is_listed = value.is_some_and(|value| test.values.iter().any(|listed| **listed == **value));
        match test.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            _ => false,
        }
    };
    amis.iter().find(|ami| ami.requirements.iter().all(passes))
}
