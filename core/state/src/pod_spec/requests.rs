//! A pod's effective requests and limits, computed as kube-scheduler does.

use joiner_model::{Resources, keys};

use crate::wire::{self, Amounts, Container, ContainerStatus, PodSpec, ResourceSpec, rounded};

/// Includes the overhead, and 1 of the resource `pods`.
pub(crate) fn requests(pod: &wire::Pod) -> Resources {
    let (spec, status) = (&pod.spec, &pod.status);
    let infeasible = is_infeasible(pod);
    // While a resize is under way the node must hold the old size and the new, unless it has refused the new.
    let resized = |wanted: Amounts, actual: Option<&ResourceSpec>, allocated: &Amounts| {
        let Some(actual) = actual else { return wanted };
        let mut amounts = if infeasible { Amounts::new() } else { wanted };
        raise(&mut amounts, &actual.requests);
        raise(&mut amounts, allocated);
        amounts
    };
    let mut total = container_total(spec, |container, runs_on| {
        let wanted = stated(container);
        let mut statuses = status.container_statuses.iter().chain(&status.init_container_statuses);
        match statuses.find(|status| runs_on && status.name == container.name) {
            Some(ContainerStatus { resources, allocated_resources, .. }) => {
                resized(wanted, resources.as_ref(), allocated_resources)
            }
            None => wanted,
        }
    });

    // A pod-level limit is also the request, unless containers ask for the resource. Huge pages allow no difference.
    let mut wanted = spec.resources.limits.clone();
    wanted.retain(|name, _| name.starts_with("hugepages-") || !total.contains_key(name));
    wanted.extend(spec.resources.requests.clone());
    let mut own = resized(wanted.clone(), status.resources.as_ref(), &status.allocated_resources);
    own.retain(|name, _| wanted.contains_key(name) && is_pod_level(name));
    total.extend(own);

    add(&mut total, &spec.overhead);
    let mut requests = rounded(&total);
    requests.set(keys::PODS, 1);
    requests
}

fn is_infeasible(pod: &wire::Pod) -> bool {
    wire::condition(&pod.status.conditions, "PodResizePending").is_some_and(|it| it.reason == "Infeasible")
}

/// What its spec alone asks for, if its node has refused to resize it to that.
pub(crate) fn refused_requests(pod: &wire::Pod) -> Option<Resources> {
    is_infeasible(pod).then(|| requests(&wire::Pod { spec: pod.spec.clone(), ..wire::Pod::default() }))
}

/// By name, each container that runs for as long as the pod does.
pub(crate) fn container_requests(spec: &PodSpec) -> Vec<(String, Resources)> {
    let running = spec.init_containers.iter().filter(|container| container.is_sidecar()).chain(&spec.containers);
    running.map(|container| (container.name.clone(), rounded(&stated(container)))).collect()
}

/// A limit is also the request, unless one is given.
fn stated(container: &Container) -> Amounts {
    let mut wanted = container.resources.limits.clone();
    wanted.extend(container.resources.requests.clone());
    wanted
}

pub(crate) fn limits(spec: &PodSpec) -> Resources {
    let mut total = container_total(spec, |container, _| container.resources.limits.clone());
    total.extend(spec.resources.limits.clone().into_iter().filter(|(name, _)| is_pod_level(name)));
    let mut overhead = spec.overhead.clone();
    overhead.retain(|name, _| total.contains_key(name));
    add(&mut total, &overhead);
    rounded(&total)
}

fn is_pod_level(resource: &str) -> bool {
    matches!(resource, keys::CPU | keys::MEMORY) || resource.starts_with("hugepages-")
}

/// The larger of the running pod's sum and its peak during init. `amounts` is told if the container keeps running.
fn container_total(spec: &PodSpec, amounts: impl Fn(&Container, bool) -> Amounts) -> Amounts {
    let (mut running, mut peak) = (Amounts::new(), Amounts::new());
    for container in &spec.init_containers {
        let mut own = amounts(container, container.is_sidecar());
        if container.is_sidecar() {
            add(&mut running, &own);
        } else {
            add(&mut own, &running);
            raise(&mut peak, &own);
        }
    }
    for container in &spec.containers {
        add(&mut running, &amounts(container, true));
    }
    raise(&mut running, &peak);
    running
}

fn add(total: &mut Amounts, more: &Amounts) {
    for (name, amount) in more {
        total.entry(name.clone()).and_modify(|sum| sum.0 = sum.0 + amount.0).or_insert(*amount);
    }
}

fn raise(total: &mut Amounts, floor: &Amounts) {
    for (name, amount) in floor {
        total.entry(name.clone()).and_modify(|most| *most = (*most).max(*amount)).or_insert(*amount);
    }
}
