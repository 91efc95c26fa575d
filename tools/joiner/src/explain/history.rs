//! What NodeRemovals say of pods and nodes that are gone, and of a Deployment.

use joiner_crds::{NodeRemoval, NodeRemovalSpec, RemovedPod};
use joiner_model::{Plan, Pod};

use super::{Explanation, subject};
use crate::Loaded;
use crate::words::{abridged, count};

fn newest_first(loaded: &Loaded) -> Vec<&NodeRemoval> {
    let mut all = Vec::from_iter(loaded.removals.iter().map(|it| &**it));
    all.sort_by_key(|it| std::cmp::Reverse(it.spec.started.0));
    all
}

fn name(removal: &NodeRemoval) -> &str {
    removal.metadata.name.as_deref().unwrap_or_default()
}

/// A clause whose subject is the node.
fn why(spec: &NodeRemovalSpec) -> String {
    let detail = spec.detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
    format!("was removed at {:.0}: {}{detail}", spec.started.0, spec.reason)
}

fn of_removal(subject: String, reason: String, removal: &NodeRemoval) -> Explanation {
    let NodeRemovalSpec { node, node_pool, instance_type, zone, capacity_type, outcome, .. } = &removal.spec;
    let spec = &removal.spec;
    let pods = count(spec.pod_count as usize, "pod");
    let mut details = vec![format!(
        "The node was of type {instance_type}, {capacity_type}, in pool {node_pool} and zone {zone}, with {pods}."
    )];
    details.extend(spec.hourly_saving.as_ref().map(|saving| {
        let nodes = count(spec.nodes_in_move.unwrap_or(1) as usize, "node");
        let launched = if spec.replacements.is_empty() { "none".into() } else { abridged(spec.replacements.iter(), 5) };
        format!(
            "Its move removed {nodes}, launched {launched}, and changed the bill by {:+.4} dollars an hour.",
            -saving.parse().unwrap_or(0.0)
        )
    }));
    details.push(match &spec.finished {
        Some(finished) => format!("The outcome was {outcome}, at {:.0}.", finished.0),
        None => "Its drain has not been seen to end.".to_owned(),
    });
    let objects = vec![format!("NodeRemoval {}", name(removal))];
    Explanation {
        subject,
        outcome: "Removed",
        reason,
        objects,
        details,
        node: Some(node.as_str().into()),
        ..<_>::default()
    }
}

pub(super) fn of_node(loaded: &Loaded, node: &str) -> Option<Explanation> {
    let removal = newest_first(loaded).into_iter().find(|it| it.spec.node == node || name(it) == node)?;
    Some(of_removal(format!("node/{}", removal.spec.node), why(&removal.spec), removal))
}

/// The latest pod of this name that lost its node.
pub(super) fn of_pod(loaded: &Loaded, namespace: Option<&str>, name: &str) -> Option<Explanation> {
    let is_it = |pod: &&RemovedPod| pod.name == name && namespace.is_none_or(|wanted| wanted == pod.namespace);
    let (pod, removal) =
        newest_first(loaded).into_iter().find_map(|it| Some((it.spec.pods.iter().find(is_it)?, it)))?;
    let reason = format!("was stopped because node {} {}", removal.spec.node, why(&removal.spec));
    Some(of_removal(subject("pod", &pod.namespace, name), reason, removal))
}

pub(super) fn of_deployment(
    loaded: &Loaded,
    plan: &Plan,
    namespace: Option<&str>,
    name: &str,
) -> Result<Explanation, String> {
    let (workload, mut found) = (format!("Deployment/{name}"), std::collections::BTreeSet::new());
    let is_within = |own: &str| namespace.is_none_or(|wanted| wanted == own);
    let (mut details, mut objects, mut stopped) = (Vec::new(), Vec::new(), 0);
    let is_its = |pod: &Pod| {
        let owner = loaded.snapshot.strategy_of(pod).map(|it| &it.workload).or(pod.owner.as_deref());
        is_within(&pod.namespace) && owner.is_some_and(|it| &*it.kind == "Deployment" && &*it.name == name)
    };
    let pods = Vec::from_iter(loaded.snapshot.all_pods().filter(|pod| is_its(pod)));
    found.extend(pods.iter().map(|pod| &*pod.namespace));
    let waiting = Vec::from_iter(plan.unschedulable.iter().filter(|it| is_its(&it.pod)));
    details.extend(waiting.first().map(|it| format!("{} can go nowhere: {}.", count(waiting.len(), "pod"), it.reason)));
    for removal in newest_first(loaded) {
        let own = removal
            .spec
            .pods
            .iter()
            .filter(|pod| is_within(&pod.namespace) && pod.workload.as_ref() == Some(&workload));
        let own = Vec::from_iter(own);
        if !own.is_empty() {
            stopped += own.len();
            found.extend(own.iter().map(|pod| &*pod.namespace));
            objects.push(format!("NodeRemoval {}", self::name(removal)));
            let names = abridged(own.iter().map(|pod| &pod.name), 3);
            details.push(format!("Node {} {}. It ran {names}.", removal.spec.node, why(&removal.spec)));
        }
    }
    let reason = format!(
        "has {}, and lost {stopped} to {}",
        count(pods.len(), "pod"),
        count(objects.len(), "recorded node removal")
    );
    match Vec::from_iter(found)[..] {
        [] => Err(format!("no pod or NodeRemoval belongs to a Deployment {name}; check its name and namespace")),
        [own] => Ok(Explanation {
            subject: subject("deployment", own, name),
            outcome: "History",
            reason,
            objects,
            details,
            ..<_>::default()
        }),
        [first, ..] => {
            Err(format!("several namespaces have a Deployment {name}; write, for example, deployment/{first}/{name}"))
        }
    }
}
