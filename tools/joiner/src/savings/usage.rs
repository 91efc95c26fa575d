//! Pods with no requests. They look free to move, so their nodes would look empty.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_model::{Node, Pod, Resources, Role, Snapshot, Text, keys};

use crate::change;
use crate::load::Usage;
use crate::words::workload_object;

/// Use is rounded up to these steps, so that a workload's pods can still be planned together.
const STEPS: [(&str, i64); 2] = [(keys::CPU, 10), (keys::MEMORY, 16 << 20)];

/// Gives pods their measured use in place of a request that they lack. Returns how many got one.
pub(super) fn count_measured(snapshot: &mut Snapshot, usage: &Usage) -> usize {
    let used = |pod: &Pod| usage.of(pod).filter(|_| STEPS.iter().any(|(it, _)| pod.shape.requests.get(it) == 0));
    let measured = Vec::from_iter(snapshot.all_pods().filter_map(|pod| Some((pod.clone(), used(pod)?))));
    // A new node's daemon pod may use as much as any that runs now.
    for daemon in &mut snapshot.daemons {
        let own = Vec::from_iter(measured.iter().filter(|(pod, _)| daemon.owns(pod)).map(|(_, used)| *used));
        let most =
            STEPS.iter().filter_map(|&(resource, _)| Some((resource, own.iter().map(|it| it.get(resource)).max()?)));
        let most = Resources::from_iter(most);
        if !most.is_empty() {
            fill(&mut Arc::make_mut(&mut Arc::make_mut(daemon).shape).requests, &most);
        }
    }
    let stand_in = |pod: &mut Pod| {
        if let Some(used) = used(pod) {
            fill(&mut Arc::make_mut(&mut pod.shape).requests, used);
        }
    };
    change::pods(snapshot, |pod| used(pod).is_some(), stand_in);
    measured.len()
}

fn fill(requests: &mut Resources, used: &Resources) {
    for (resource, step) in STEPS {
        if requests.get(resource) == 0 {
            requests.set(resource, used.get(resource).saturating_add(step - 1) / step * step);
        }
    }
}

pub(crate) fn requests_nothing(pod: &Pod) -> bool {
    let is_sized = |(name, _): (&Text, i64)| matches!(&**name, keys::CPU | keys::MEMORY | keys::NVIDIA_GPU);
    pod.role == Role::Workload && pod.shape.devices.is_none() && !pod.shape.requests.iter().any(is_sized)
}

/// If over a fifth of the node's movable pods request nothing: the workload that has most of those.
pub(super) fn unmeasured_workload(node: &Node) -> Option<String> {
    let pods = || node.pods.iter().filter(|pod| pod.is_reschedulable());
    let mut counts = BTreeMap::<_, usize>::new();
    for pod in pods().filter(|pod| requests_nothing(pod)) {
        *counts.entry(workload_object(pod)).or_default() += 1;
    }
    let is_many = counts.values().sum::<usize>() * 5 > pods().count();
    counts.into_iter().max_by_key(|(_, count)| *count).filter(|_| is_many).map(|(workload, _)| workload)
}
