//! What can be told of a node that no EC2NodeClass describes.

use joiner_crds::EC2NodeClass;
use joiner_crds::ec2::AmiFamily;
use joiner_model::{InstanceType, Labels, Requirement, Requirements, keys};

use crate::ami::windows_build;
use crate::class::default_class;

/// One GPU model may come with several sizes of memory.
const ACCELERATOR_LABELS: [&str; 3] = [
    "karpenter.k8s.aws/instance-gpu-name",
    "karpenter.k8s.aws/instance-gpu-memory",
    "karpenter.k8s.aws/instance-accelerator-name",
];

pub(crate) fn accelerators_of(instance_type: &InstanceType) -> Requirements {
    let same = |key| Some((key, Requirement::one_of([instance_type.labels.get(key)?.clone()])));
    ACCELERATOR_LABELS.into_iter().filter_map(same).collect()
}

pub(crate) fn windows_class(labels: &Labels) -> Option<EC2NodeClass> {
    let label = |key| labels.get(key).map(|value| &**value);
    label(keys::OS).filter(|os| *os == "windows")?;
    let mut families = [AmiFamily::Windows2019, AmiFamily::Windows2025].into_iter();
    let family = families.find(|family| windows_build(*family) == label(keys::WINDOWS_BUILD));
    let mut class = default_class();
    class.spec.ami_family = Some(family.unwrap_or(AmiFamily::Windows2022));
    Some(class)
}

pub(crate) fn manager_of(labels: &Labels) -> Option<&'static str> {
    (&**labels.get("eks.amazonaws.com/compute-type")? == "auto").then_some("EKS Auto Mode")
}
