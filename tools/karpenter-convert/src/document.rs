//! One document of the input, and what sort of thing it is.

use joiner_manifests::Object;
use serde_json::{Value, json};

use crate::fields::{Entries, Fields};
use crate::metadata;
use crate::notes::Notes;

pub(crate) const CORE_GROUP: &str = "karpenter.sh";
pub(crate) const AWS_GROUP: &str = "karpenter.k8s.aws";
pub(crate) const CLASS_KIND: &str = "EC2NodeClass";
pub(crate) const SETTINGS_NAME: &str = "karpenter-global-settings";
/// A key of the ConfigMap `config-logging`.
pub(crate) const ZAP: &str = "zap-logger-config";

/// An API that can be converted to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Version {
    #[default]
    V1,
    V1beta1,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sort {
    Provisioner,
    NodeTemplate,
    Pool(Version),
    Class(Version),
    /// The ConfigMap `karpenter-global-settings`.
    Settings,
    /// The ConfigMap `config-logging`.
    Logging,
    /// A values file of Karpenter's chart.
    Values,
    /// One of Karpenter's kinds, but neither current nor convertible.
    Unconvertible,
    Foreign,
}

impl Sort {
    pub(crate) fn of(value: &Value) -> Self {
        let Some(api_version) = value["apiVersion"].as_str() else { return Self::Values };
        let kind = value["kind"].as_str().unwrap_or_default();
        let (group, version) = api_version.split_once('/').unwrap_or((api_version, ""));
        match (group, version, kind) {
            (CORE_GROUP, "v1alpha5", "Provisioner") => Self::Provisioner,
            (CORE_GROUP, "v1beta1", "NodePool") => Self::Pool(Version::V1beta1),
            (CORE_GROUP, "v1", "NodePool") => Self::Pool(Version::V1),
            (AWS_GROUP, "v1alpha1", "AWSNodeTemplate") => Self::NodeTemplate,
            (AWS_GROUP, "v1beta1", CLASS_KIND) => Self::Class(Version::V1beta1),
            (AWS_GROUP, "v1", CLASS_KIND) => Self::Class(Version::V1),
            (CORE_GROUP | AWS_GROUP, ..) if !joiner_crds::admits(api_version, kind) => Self::Unconvertible,
            ("v1", "", "ConfigMap") if value["metadata"]["name"] == SETTINGS_NAME => Self::Settings,
            ("v1", "", "ConfigMap") if is_logging(value) => Self::Logging,
            _ => Self::Foreign,
        }
    }
}

pub(crate) fn is_settings(value: &Value) -> bool {
    matches!(Sort::of(value), Sort::Settings | Sort::Logging)
}

/// Knative and Tekton have a ConfigMap of the same name and form.
pub(crate) fn is_logging(config_map: &Value) -> bool {
    let metadata = &config_map["metadata"];
    let is_other = || ["knative", "tekton"].iter().any(|project| metadata.to_string().contains(project));
    let has_level = || [ZAP, "loglevel.controller"].iter().any(|key| config_map["data"].get(key).is_some());
    metadata["name"] == "config-logging" && has_level() && !is_other()
}

/// How a diagnostic names the object.
pub(crate) fn title(value: &Value) -> String {
    let [kind, name] = [&value["kind"], &value["metadata"]["name"]].map(|text| text.as_str().unwrap_or_default());
    match value["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{kind} {namespace}/{name}"),
        None => format!("{kind} {name}").trim().to_owned(),
    }
}

#[derive(Clone)]
pub(crate) struct Document {
    pub(crate) sort: Sort,
    pub(crate) value: Value,
    pub(crate) notes: Notes,
    pub(crate) is_rewritten: bool,
    /// A pool's kubelet settings, on their way to its class.
    pub(crate) kubelet: Option<Entries>,
}

impl Document {
    pub(crate) fn new(Object { value, origin, .. }: Object) -> Self {
        let notes = Notes::new(origin, title(&value));
        Self { sort: Sort::of(&value), value, notes, is_rewritten: false, kubelet: None }
    }

    pub(crate) fn name(&self) -> &str {
        self.value["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.value["metadata"]["annotations"][key].as_str()
    }

    /// Makes this a pool or a class with a new spec, and without its status and what a server added to its metadata.
    pub(crate) fn rewrite(&mut self, sort: Sort, convert: impl FnOnce(Fields) -> Entries) {
        let mut root = Fields::new(&self.notes, "", Some(self.value.take()));
        root.take_all(&["apiVersion", "kind", "status"]);
        let metadata = metadata::kept(root.map("metadata"));
        if !root.has("spec") {
            root.refuse("spec", "is missing; check its spelling and indentation");
        }
        let spec = convert(root.map("spec"));
        root.finish();

        let (group, kind) = if let Sort::Pool(_) = sort { (CORE_GROUP, "NodePool") } else { (AWS_GROUP, CLASS_KIND) };
        let version = if matches!(sort, Sort::Pool(Version::V1) | Sort::Class(Version::V1)) { "v1" } else { "v1beta1" };
        self.value =
            json!({"apiVersion": format!("{group}/{version}"), "kind": kind, "metadata": metadata, "spec": spec});
        (self.sort, self.is_rewritten) = (sort, true);
    }
}
