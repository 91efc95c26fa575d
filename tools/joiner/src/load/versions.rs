//! Tells an object that is none of our business from one of ours with a wrong `apiVersion` or `kind`.

use joiner_state::Kind;

use super::classes::Provider;

/// The field at fault and what to do, for a type that is not read.
pub(super) fn mistake(api_version: &str, kind: &str) -> Option<(&'static str, String)> {
    let read: Vec<_> =
        Kind::ALL.iter().map(|kind| kind.api_resource()).chain(Provider::ALL.map(Provider::api_resource)).collect();
    let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
    let successor = match (group, kind) {
        ("karpenter.sh", "Provisioner" | "NodePool") => Some("a NodePool of karpenter.sh/v1"),
        ("karpenter.sh", "Machine" | "NodeClaim") => Some("a NodeClaim of karpenter.sh/v1"),
        ("karpenter.k8s.aws", "AWSNodeTemplate" | "EC2NodeClass") => Some("an EC2NodeClass of karpenter.k8s.aws/v1"),
        _ => None,
    };
    if let Some(successor) = successor {
        let message =
            format!("Joiner reads Karpenter's v1 API, and not a {kind} of {api_version}; migrate it to {successor}");
        return Some(("apiVersion", message));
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
