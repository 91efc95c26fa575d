//! Tells an object of a kind that planning does not read from one with a wrong `apiVersion` or `kind`.

use joiner_state::Kind;

use crate::providers::Provider;

/// The field at fault and what to do, for a type that is not read.
pub(super) fn mistake(api_version: &str, kind: &str) -> Option<(&'static str, String)> {
    let classes = Vec::from_iter(Provider::all().map(|provider| provider.class_resource()));
    let read: Vec<_> = Kind::ALL.iter().map(|kind| kind.api_resource()).chain(classes.clone()).collect();
    let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
    // Skipping a pool or a class of another version would plan without it.
    let is_ours = group == "karpenter.sh" || classes.iter().any(|class| class.group == group);
    let kinds = || read.iter().filter(|read| read.api_version == api_version).map(|read| read.kind.as_str());
    if is_ours && closest(kind, kinds(), 2).is_none() {
        let fix = match kind {
            "Machine" | "NodeClaim" => "leave it out, since only a NodeClaim of karpenter.sh/v1 is",
            _ => "write it in the current API, or convert an older manifest with karpenter-convert",
        };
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
    if let Some(meant) = closest(kind, kinds(), 2) {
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
