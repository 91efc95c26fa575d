//! What a pod's own spec says about where it may run.

mod device_refs;
mod requests;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use joiner_model::{
    AffinityTerm, HostPort, Labels, Obstacle, PodSelector, Preferred, Requirement, Requirements, Resources, Role,
    Selector, Shape, SortedSet, Text, keys,
};

pub(crate) use self::device_refs::DeviceRefs;
pub(crate) use self::requests::{container_requests, limits, refused_requests, requests};
use crate::annotations::{DAEMON_POD, MIRROR};
use crate::report::Fault;
use crate::selectors::{self, spread, toleration, topology_key};
use crate::wire::{self, LabelSelector, PodSpec, PodTerm, SpreadConstraint};
use crate::{Remark, Settings, gpu_share};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ParsedPod {
    /// Without `open_terms`, volumes, devices and default constraints.
    pub(crate) shape: Arc<Shape>,
    pub(crate) unresolved_terms: Vec<UnresolvedTerm>,
    pub(crate) devices: Option<Box<DeviceRefs>>,
    pub(crate) obstacle: Option<Obstacle>,
    /// Set if every node selector term requires a label that no new node can have.
    pub(crate) restriction: Option<Obstacle>,
    /// The requests of each container, kept only for a DaemonSet's pod, to find those that a webhook added.
    pub(crate) containers: Vec<(String, Resources)>,
}

/// An affinity term that waits for its namespace selector to be resolved.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct UnresolvedTerm {
    pub(crate) list: TermList,
    pub(crate) term: AffinityTerm,
    pub(crate) namespaces: Requirements,
}

/// Which of a shape's four lists a term belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TermList {
    anti: bool,
    /// Set for a preferred term.
    weight: Option<i32>,
}

impl TermList {
    pub(crate) fn insert(self, shape: &mut Shape, term: AffinityTerm) {
        match (self.anti, self.weight) {
            (false, None) => shape.affinity.insert(term),
            (true, None) => shape.anti_affinity.insert(term),
            (false, Some(weight)) => shape.preferred_affinity.insert(Preferred { weight, term }),
            (true, Some(weight)) => shape.preferred_anti_affinity.insert(Preferred { weight, term }),
        };
    }
}

impl ParsedPod {
    /// An invalid field is skipped and becomes the obstacle. The other fields still count on the pod's node.
    pub(crate) fn new(pod: &wire::Pod, namespace: &Text, settings: &Settings) -> Self {
        let spec = &pod.spec;
        let shape = Shape {
            requests: requests(pod),
            priority: spec.priority.unwrap_or(0),
            nodes: selectors::node_labels(&spec.node_selector).into(),
            host_ports: host_ports(spec),
            features: features(spec),
            ..Shape::default()
        };
        let mut reader =
            Reader { namespace, labels: &pod.metadata.labels, shape, unresolved_terms: Vec::new(), fault: None };
        reader.tolerations(&spec.tolerations);
        reader.spreads(&spec.topology_spread_constraints);
        if let Some(affinity) = &spec.affinity {
            reader.node_affinity(&affinity.node_affinity);
            reader.pod_affinity("spec.affinity.podAffinity", &affinity.pod_affinity, false);
            reader.pod_affinity("spec.affinity.podAntiAffinity", &affinity.pod_anti_affinity, true);
        }
        let Reader { mut shape, unresolved_terms, fault, .. } = reader;
        // The DaemonSet controller ties each pod to its node by name, which would give each a shape of its own.
        let mut containers = Vec::new();
        if role(&pod.metadata) == Role::Daemon {
            containers = container_requests(spec);
            shape.nodes = Selector::any_of(shape.nodes.terms().iter().cloned().map(|mut term| {
                term.remove(keys::NODE_NAME);
                term
            }));
        }
        let devices = DeviceRefs::of(pod, namespace, settings);
        let fault = fault.or(devices.as_ref().err().cloned());
        let restriction = restriction(&shape.nodes, settings);
        let claims = settings.ignore_dra_requests && !spec.resource_claims.is_empty();
        let obstacle = fault.map(Obstacle::from).or(claims.then_some(Obstacle::ResourceClaims));
        let shape = Arc::new(shape);
        let devices = devices.unwrap_or_default();
        Self { shape, unresolved_terms, devices, obstacle, restriction, containers }
    }

    /// The invalid field as a remark, for a pod that cannot report an obstacle, such as a DaemonSet's template.
    pub(crate) fn invalid_field(&self) -> Option<Remark> {
        match self.obstacle.clone()? {
            Obstacle::Invalid { field, problem } => Some(Remark::Invalid { field, problem }),
            _ => None,
        }
    }

    /// Whether they are equal, apart from the tolerations and claims that Kubernetes adds to a pod.
    pub(crate) fn could_be_template_of(&self, pod: &Self) -> bool {
        let comparable = |parsed: &Self| {
            let mut shape = Shape::clone(&parsed.shape);
            shape.tolerations.retain(|it| it.key.as_ref().is_none_or(|key| !key.starts_with("node.kubernetes.io/")));
            (shape, parsed.devices.as_deref().map(DeviceRefs::as_in_template))
        };
        self.unresolved_terms == pod.unresolved_terms && comparable(self) == comparable(pod)
    }

    /// Whether it will run only on nodes that belong to no pool.
    pub(crate) fn avoids_pools(&self) -> bool {
        let terms = self.shape.nodes.terms();
        !terms.is_empty() && terms.iter().all(|term| term.get(keys::NODE_POOL) == Some(&Requirement::absent()))
    }
}

fn restriction(nodes: &Selector, settings: &Settings) -> Option<Obstacle> {
    let rules_out_new_nodes = |(key, wanted): &(&Text, &Requirement)| match &***key {
        keys::HOSTNAME | keys::NODE_NAME => !wanted.matches(Some(keys::UNNAMED)),
        keys::REGISTERED | keys::INITIALIZED => !wanted.matches(Some("true")),
        key => settings.is_reserved(key) && !wanted.matches(None),
    };
    let unmet: Option<Vec<_>> = nodes.terms().iter().map(|term| term.iter().find(rules_out_new_nodes)).collect();
    Some(Obstacle::RestrictedLabel { key: unmet?.first()?.0.clone() })
}

struct Reader<'a> {
    namespace: &'a Text,
    labels: &'a Labels,
    shape: Shape,
    unresolved_terms: Vec<UnresolvedTerm>,
    fault: Option<Fault>,
}

impl Reader<'_> {
    fn check<T>(&mut self, field: &str, result: Result<T, String>) -> Option<T> {
        result.map_err(|problem| self.fault.get_or_insert_with(|| Fault::new(field, problem))).ok()
    }

    fn tolerations(&mut self, tolerations: &[wire::Toleration]) {
        for entry in tolerations.iter().filter(|entry| entry.key != keys::HELD_TAINT) {
            let toleration = self.check("spec.tolerations", toleration(entry));
            self.shape.tolerations.extend(toleration);
        }
    }

    fn node_affinity(&mut self, affinity: &wire::NodeAffinity) {
        const FIELD: &str = "spec.affinity.nodeAffinity";
        if let Some(required) =
            affinity.required.as_ref().and_then(|it| self.check(FIELD, selectors::node_selector(it)))
        {
            self.shape.nodes = self.shape.nodes.and(&required);
        }
        for entry in &affinity.preferred {
            if let Some(Some(term)) = self.check(FIELD, selectors::node_term(&entry.preference)) {
                self.shape.preferred_nodes.insert(Preferred { weight: entry.weight, term });
            }
        }
    }

    fn spreads(&mut self, constraints: &[SpreadConstraint]) {
        for constraint in constraints {
            let labels = self.merged(constraint.label_selector.as_ref(), &constraint.match_label_keys, &[]);
            let result = labels.and_then(|labels| match labels.filter(|labels| !labels.is_empty()) {
                Some(labels) => spread(constraint, PodSelector::in_namespace(self.namespace.clone(), labels)),
                None => spread(constraint, PodSelector::nothing()),
            });
            let spread = self.check("spec.topologySpreadConstraints", result);
            self.shape.spreads.extend(spread);
        }
    }

    fn pod_affinity(&mut self, field: &str, affinity: &wire::PodAffinity, anti: bool) {
        let preferred = affinity.preferred.iter().map(|entry| (Some(entry.weight), &entry.pod_affinity_term));
        for (weight, term) in affinity.required.iter().map(|term| (None, term)).chain(preferred) {
            let result = self.pod_term(TermList { anti, weight }, term);
            self.check(field, result);
        }
    }

    fn pod_term(&mut self, list: TermList, term: &PodTerm) -> Result<(), String> {
        let key = topology_key(&term.topology_key)?;
        let Some(labels) =
            self.merged(term.label_selector.as_ref(), &term.match_label_keys, &term.mismatch_label_keys)?
        else {
            list.insert(&mut self.shape, AffinityTerm { key, pods: PodSelector::nothing() });
            return Ok(());
        };
        let listed: SortedSet<Text> = term.namespaces.iter().cloned().collect();
        let within = |namespaces| AffinityTerm { key, pods: PodSelector { namespaces, labels } };
        match term.namespace_selector.as_ref().map(selectors::label_selector).transpose()? {
            None if listed.is_empty() => list.insert(&mut self.shape, within(Some([self.namespace.clone()].into()))),
            None => list.insert(&mut self.shape, within(Some(listed))),
            Some(namespaces) if namespaces.is_empty() => list.insert(&mut self.shape, within(None)),
            Some(namespaces) => {
                self.unresolved_terms.push(UnresolvedTerm { list, term: within(Some(listed)), namespaces })
            }
        }
        Ok(())
    }

    /// The selector with the pod's own values for the label keys, unless the API server has already merged them in.
    /// The server's term is the one that counts, even if the label has changed since.
    fn merged(
        &self,
        selector: Option<&LabelSelector>,
        same: &[Text],
        different: &[Text],
    ) -> Result<Option<Requirements>, String> {
        let Some(selector) = selector else { return Ok(None) };
        let mut labels = selectors::label_selector(selector)?;
        for (key, operator) in same.iter().map(|key| (key, "In")).chain(different.iter().map(|key| (key, "NotIn"))) {
            let is_merged = |it: &wire::Expression| it.key == **key && it.operator == operator && it.values.len() == 1;
            if let Some(value) = self.labels.get(key).filter(|_| !selector.match_expressions.iter().any(is_merged)) {
                let own = [value.clone()];
                let requirement = if operator == "In" { Requirement::one_of(own) } else { Requirement::none_of(own) };
                labels.require(key.clone(), requirement);
            }
        }
        Ok(Some(labels))
    }
}

fn host_ports(spec: &PodSpec) -> SortedSet<HostPort> {
    let running = spec.init_containers.iter().filter(|container| container.is_sidecar()).chain(&spec.containers);
    let ports = running.flat_map(|container| &container.ports).map(|port| HostPort {
        port: if port.host_port == 0 && spec.host_network { port.container_port } else { port.host_port },
        protocol: if port.protocol.is_empty() { "TCP" } else { &port.protocol }.into(),
        ip: port.host_ip.parse::<IpAddr>().ok().filter(|ip| !ip.is_unspecified()),
    });
    ports.filter(|port| port.port != 0).collect()
}

fn features(spec: &PodSpec) -> BTreeSet<Text> {
    let mut rules = spec.all_containers().flat_map(|container| &container.restart_policy_rules);
    let mut mounts = spec.all_containers().flat_map(|container| &container.volume_mounts);
    let needs = [
        ("RestartAllContainersOnContainerExits", rules.any(|rule| rule.action == "RestartAllContainers")),
        ("UserNamespacesHostNetworkSupport", spec.host_network && spec.host_users == Some(false)),
        ("VolumeBindMountOptions", mounts.any(|mount| !mount.bind_mount_options.is_empty())),
    ];
    needs.into_iter().filter(|(_, needed)| *needed).map(|(feature, _)| feature.into()).collect()
}

pub(crate) fn role(metadata: &wire::Meta) -> Role {
    let mut owners = metadata.owner_references.iter();
    // OpenKruise's DaemonSet, and the ExtendedDaemonSetReplicaSet of Datadog's agent, work like Kubernetes' own.
    let is_daemon_set = |kind: &str| kind.trim_end_matches("ReplicaSet").ends_with("DaemonSet");
    if owners.clone().any(|owner| is_daemon_set(&owner.kind)) || metadata.annotation(DAEMON_POD) == Some("true") {
        Role::Daemon
    } else if owners.any(|owner| owner.kind == "Node" && matches!(&*owner.api_version, "v1" | ""))
        || metadata.annotation(MIRROR).is_some()
        || gpu_share::is_reservation(metadata)
    {
        Role::Mirror
    } else {
        Role::Workload
    }
}
