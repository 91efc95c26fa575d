//! The steps of a conversion, in order.

use std::collections::BTreeSet;

use joiner_manifests::{Diagnostic, Object};
use serde_json::Value;

use crate::document::{Document, Sort, Version};
use crate::{admission, alpha, beta, kubelet, names, notes, settings};

#[derive(Debug, Default, clap::Args)]
pub(crate) struct Options {
    /// The API to convert to
    #[arg(long = "to", value_enum, default_value_t, value_name = "VERSION")]
    pub(crate) target: Version,
    /// Do not write out the requirements that a Provisioner implied
    #[arg(long)]
    pub(crate) ignore_defaults: bool,
}

pub(crate) struct Conversion {
    /// In the input's order. What needed no conversion is as it was, and so are the ConfigMaps of settings.
    pub(crate) objects: Vec<Value>,
    /// The objects are of no use if there is one.
    pub(crate) errors: Vec<Diagnostic>,
    pub(crate) warnings: Vec<Diagnostic>,
    /// The Helm values that the input's settings come to, if it has any.
    pub(crate) values: Option<Value>,
}

pub(crate) fn convert(objects: Vec<Object>, options: &Options) -> Conversion {
    let mut documents: Vec<_> = objects.into_iter().map(Document::new).collect();
    documents.iter().for_each(|document| inspect(document, options.target));
    let (values, defaults) = settings::convert(&mut documents, options.target);

    let mut documents = alpha::upgrade(documents, options.ignore_defaults, &defaults);
    documents.iter_mut().for_each(|document| defaults.apply(document));
    if options.target == Version::V1 {
        documents.iter_mut().filter(|document| !document.notes.has_errors()).for_each(beta::upgrade);
        documents = kubelet::move_to_classes(documents);
    }
    let mut seen = BTreeSet::new();
    for document in documents.iter_mut().filter(|document| document.is_rewritten && !document.notes.has_errors()) {
        admission::check(document);
        if !seen.insert((document.value["kind"].to_string(), document.name().to_owned())) {
            document.notes.warn("metadata.name", "an earlier object has this name too; applied, the last one counts");
        }
    }

    let (errors, warnings) = notes::diagnostics(documents.iter().map(|document| &document.notes));
    let objects = documents.into_iter().filter(|document| document.sort != Sort::Values).map(|it| it.value);
    Conversion { objects: objects.collect(), errors, warnings, values }
}

fn inspect(document: &Document, target: Version) {
    let notes = &document.notes;
    match (document.sort, document.value["kind"].as_str()) {
        (Sort::Unconvertible, Some("Machine" | "NodeClaim")) => notes.refuse(
            "kind",
            "stands for one node and is the controller's to write, so it is not converted; leave it out of the input",
        ),
        (Sort::Unconvertible, _) => notes.refuse(
            "apiVersion",
            "cannot be converted; write a Provisioner of karpenter.sh/v1alpha5, an AWSNodeTemplate of \
             karpenter.k8s.aws/v1alpha1, or a NodePool or an EC2NodeClass of v1beta1",
        ),
        (Sort::Pool(Version::V1) | Sort::Class(Version::V1), _) if target == Version::V1beta1 => {
            notes.refuse("apiVersion", "is newer than v1beta1, and nothing is converted backwards; leave it out");
        }
        (Sort::Provisioner | Sort::Settings | Sort::Logging, _) => {}
        _ => names::warn_of_retired(document, target),
    }
}
