//! Converts Karpenter's older APIs, and tells an object that is none of our business from one of ours with a wrong
//! `apiVersion` or `kind`.

use joiner_manifests::Object;
use joiner_state::Kind;

use super::classes::Provider;
use super::findings::{Findings, Place};

/// Older pools and classes are converted together, since settings move between them, and so wait for the input's end.
#[derive(Default)]
pub(super) struct Older {
    /// Copies of the pools, classes and settings that came before the first older one, and have been read.
    passed: Vec<Object>,
    /// That one and those after it, so that the last of a name still counts.
    held: Vec<Object>,
}

impl Older {
    /// Gives the object back, unless it must wait.
    pub(super) fn hold(&mut self, object: Object) -> Option<Object> {
        if !karpenter_convert::bears_on_pools(&object.value) {
            return Some(object);
        }
        if self.held.is_empty() && !karpenter_convert::is_older(&object.value) {
            self.passed.push(Object {
                value: object.value.clone(),
                origin: object.origin.clone(),
                repeated: Vec::new(),
            });
            return Some(object);
        }
        self.held.push(object);
        None
    }

    /// What waited, in v1, and those that passed if the conversion changes them.
    pub(super) fn release(self, findings: &mut Findings) -> Vec<Object> {
        if self.held.is_empty() {
            return Vec::new();
        }
        let mut passed: Vec<_> = self.passed.iter().map(|object| object.value.clone()).collect();
        let all = self.passed.into_iter().chain(self.held).collect();
        let mut conversion = karpenter_convert::convert(all, &Default::default());
        // The diagnostics say for themselves where they are.
        let anywhere = Place { origin: None, object: String::new() };
        conversion.warnings.iter().for_each(|warning| findings.warn(&anywhere, "", warning));
        conversion.errors.iter().for_each(|error| findings.refuse(&anywhere, "", error));
        if !conversion.errors.is_empty() {
            return Vec::new();
        }
        let note = "Older APIs were read as karpenter-convert converts them. The controller reads only v1.";
        findings.notes.push(note.to_owned());
        conversion.objects.retain(|object| {
            passed.iter().position(|value| *value == object.value).map(|index| passed.swap_remove(index)).is_none()
        });
        conversion.objects
    }
}

/// The field at fault and what to do, for a type that is not read.
pub(super) fn mistake(api_version: &str, kind: &str) -> Option<(&'static str, String)> {
    let read: Vec<_> =
        Kind::ALL.iter().map(|kind| kind.api_resource()).chain(Provider::ALL.map(Provider::api_resource)).collect();
    let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
    let fix = match (group, kind) {
        ("karpenter.sh", "Provisioner" | "NodePool") => Some("write a NodePool of karpenter.sh/v1"),
        ("karpenter.sh", "Machine" | "NodeClaim") => Some("leave it out, since only a NodeClaim of karpenter.sh/v1 is"),
        ("karpenter.k8s.aws", "AWSNodeTemplate" | "EC2NodeClass") => {
            Some("write an EC2NodeClass of karpenter.k8s.aws/v1")
        }
        _ => None,
    };
    if let Some(fix) = fix {
        return Some(("apiVersion", format!("a {kind} of {api_version} is not read; {fix}")));
    }
    // From Kubernetes 1.36 on, a Workload only holds the templates of PodGroups.
    if kind == "Workload" && read.iter().any(|read| read.kind == "PodGroup" && read.api_version == api_version) {
        return None;
    }
    // Other projects reuse kinds such as Service and Job, but always in a group with a dot.
    if let Some(meant) = read.iter().find(|read| read.kind == kind && (read.group == group || !group.contains('.'))) {
        return Some(("apiVersion", format!("{api_version} has no {kind}; use {}", meant.api_version)));
    }
    let kinds = read.iter().filter(|read| read.api_version == api_version).map(|read| read.kind.as_str());
    if let Some(meant) = closest(kind, kinds, 2) {
        return Some(("kind", format!("{api_version} has no {kind}; did you mean {meant}?")));
    }
    // Skipping what can only be a workload would leave its pods out of the plan.
    let workloads = match (api_version, kind) {
        (_, "ControllerRevision" | "CronJob") => return None,
        ("apps/v1", _) => "Deployment, StatefulSet, DaemonSet or ReplicaSet",
        ("batch/v1", _) => "Job or CronJob",
        _ => return None,
    };
    Some(("kind", format!("{api_version} has no {kind}; write {workloads}")))
}

/// The candidate that `word` is a likely misspelling of, at most `edits` away and case aside.
pub(super) fn closest<'a>(word: &str, candidates: impl Iterator<Item = &'a str>, edits: usize) -> Option<&'a str> {
    let word = word.chars().take(64).collect::<String>().to_lowercase();
    let scored = candidates.map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name));
    scored.filter(|(distance, name)| *distance <= edits.min(name.len().div_ceil(3))).min().map(|(_, name)| name)
}
