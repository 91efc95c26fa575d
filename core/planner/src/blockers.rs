//! What protects a node or a pod from disruption: annotations, PDBs, gangs and local data.

use std::cell::OnceCell;
use std::sync::Arc;

use joiner_model::{DisruptionReason, Gang, KeepReason, MoveHistory, Node, Owner, Pdb, Pod, Snapshot, Text, Timestamp};
use rustc_hash::FxHashMap;

use crate::gang::required;
use crate::matching::SelectorIndex;

pub(crate) struct Blockers<'s> {
    /// Built on first use: provisioning needs it only while a node is leaving.
    pdbs: OnceCell<SelectorIndex<&'s Pdb>>,
    snapshot: &'s Snapshot,
    /// The pods that their gangs need, by uid. Built on first use: provisioning never needs it.
    in_gangs: OnceCell<FxHashMap<&'s str, &'s Gang>>,
    /// How many Ready pods each owner has. Built on first use.
    ready: OnceCell<FxHashMap<&'s Owner, u32>>,
    now: Timestamp,
}

impl<'s> Blockers<'s> {
    pub(crate) fn new(snapshot: &'s Snapshot, now: Timestamp) -> Self {
        Self { pdbs: OnceCell::new(), snapshot, in_gangs: OnceCell::new(), ready: OnceCell::new(), now }
    }

    fn pdbs_of(&self, pod: &Pod) -> Vec<&'s Pdb> {
        if self.snapshot.pdbs.is_empty() || !pod.answers_to_pdbs() {
            return Vec::new();
        }
        let pdbs = self.pdbs.get_or_init(|| self.snapshot.pdbs.iter().map(|pdb| (pdb.pods.clone(), &**pdb)).collect());
        pdbs.matching(&pod.namespace, &pod.labels).copied().collect()
    }

    /// Whether a drain may wait on the pod indefinitely. A node launched for such a pod would stand idle.
    pub(crate) fn is_stuck(&self, pod: &Pod) -> bool {
        pod.is_protected(self.now)
            || match self.pdbs_of(pod).as_slice() {
                [] => false,
                [pdb] => pdb.never_allows && !(pdb.allows_unready && pod.unready),
                _ => true,
            }
    }

    /// What on the node itself forbids a voluntary move.
    pub(crate) fn blocker(&self, node: &Node, reason: DisruptionReason) -> Option<KeepReason> {
        // With `terminationGracePeriod`, the user has allowed protected pods to be stopped in the end.
        let has_deadline = node.claim.as_ref().is_some_and(|claim| claim.has_termination_grace_period);
        if node.is_overdue_for(reason, self.now) {
            // The drain itself honours annotations and PDBs, but knows nothing of batch jobs.
            return first(node, |pod| self.batch_job(pod))
                .filter(|_| !has_deadline)
                .or_else(|| self.local_volume(node));
        }
        if let Some(annotation) = node.protected_by() {
            return Some(KeepReason::NodeDoNotDisrupt { annotation });
        }
        if node.overrides_blockers(reason) {
            return self.local_volume(node);
        }
        first(node, |pod| self.pod_blocker(pod).or_else(|| self.would_wait_for_volume(pod, node)))
            .or_else(|| self.keeps_unready(node))
    }

    /// A successor cannot mount a ReadWriteOnce volume until all the pods that use it have left the node. So their PDB
    /// must allow them all to be evicted together.
    fn would_wait_for_volume(&self, pod: &Pod, node: &Node) -> Option<KeepReason> {
        let claim = pod.single_node_claims.first()?;
        let [pdb] = self.pdbs_of(pod)[..] else { return None };
        let waits_with_it = |other: &&Arc<Pod>| {
            other.single_node_claims.iter().any(|claim| pod.single_node_claims.contains(claim))
                && other.answers_to_pdbs()
                && !(pdb.allows_unready && other.unready)
                && pdb.pods.matches(&other.namespace, &other.labels)
        };
        (node.pods.iter().filter(waits_with_it).count() > pdb.disruptions_allowed as usize).then(|| {
            KeepReason::SharedVolumePdb { pod: pod.to_string().into(), claim: claim.clone(), pdb: name_of(pdb) }
        })
    }

    /// What protects a node that is not Ready. Terminating pods count too: they may still run when it comes back.
    pub(crate) fn keeps_unready(&self, node: &Node) -> Option<KeepReason> {
        node.claim.as_ref()?.unready_since?;
        let own = node.protected_by().map(|annotation| KeepReason::NodeDoNotDisrupt { annotation });
        own.or_else(|| first(node, |pod| pod.protection.is_active(self.now).then(|| kept_by(pod))))
            .or_else(|| self.local_volume(node))
    }

    /// The last Ready pod of several is not evicted until there is another, so the node's drain might never end.
    pub(crate) fn last_ready(&self, node: &Node) -> Option<KeepReason> {
        let count = || {
            let mut ready = FxHashMap::default();
            let pods = self.snapshot.nodes.iter().flat_map(|node| node.pods.iter()).filter(|pod| pod.is_serving());
            pods.filter_map(|pod| pod.owner.as_deref()).for_each(|owner| *ready.entry(owner).or_default() += 1);
            ready
        };
        first(node, |pod| {
            let strategy = self.snapshot.strategy_of(pod).filter(|_| pod.is_serving() && !pod.opts_out_of_rolling)?;
            let waits = strategy.replicas > 1
                && strategy.max_unavailable != u32::MAX
                && !strategy.lets_surge(pod, self.snapshot.history_of(pod));
            (waits && self.ready.get_or_init(count).get(pod.owner.as_deref()?) == Some(&1))
                .then(|| KeepReason::LastReady { pod: pod.to_string().into() })
        })
    }

    /// What keeps a move that is optional, such as consolidation, from the node's pods.
    pub(crate) fn harm(&self, node: &Node) -> Option<KeepReason> {
        first(node, |pod| {
            let name = || Text::from(pod.to_string());
            if !self.snapshot.is_harmed_by_eviction(pod) || !pod.is_evictable() {
                return None;
            } else if pod.owner.is_none() {
                return Some(KeepReason::BarePod { pod: name() });
            }
            let until = self.snapshot.history_of(pod).last_outage? + MoveHistory::BETWEEN_OUTAGES;
            (self.now < until).then(|| KeepReason::RecentOutage { pod: name(), until })
        })
    }

    fn local_volume(&self, node: &Node) -> Option<KeepReason> {
        self.snapshot.local_volumes.get(&node.name).map(|claim| KeepReason::LocalVolume { claim: claim.clone() })
    }

    fn batch_job(&self, pod: &Pod) -> Option<KeepReason> {
        let name = || Text::from(pod.to_string());
        match self.in_gangs.get_or_init(|| required::required_members(self.snapshot)).get(&*pod.uid) {
            Some(gang) => Some(KeepReason::Gang { pod: name(), gang: gang.object.clone() }),
            None => (pod.topology_assigned && !pod.terminating).then(|| KeepReason::TopologyAssigned { pod: name() }),
        }
    }

    fn pod_blocker(&self, pod: &Pod) -> Option<KeepReason> {
        let name = || Text::from(pod.to_string());
        if pod.is_protected(self.now) {
            return Some(kept_by(pod));
        } else if let Some(why) = self.batch_job(pod) {
            return Some(why);
        } else if let Some(until) = self.snapshot.history_of(pod).back_off.filter(|until| self.now < *until) {
            return Some(KeepReason::SurgeFailed { pod: name(), until });
        }
        match self.pdbs_of(pod).as_slice() {
            [] => None,
            // Its successor is the healthy pod that the PDB lacks.
            [pdb] if pdb.is_met && !pdb.never_allows && (pod.detached || self.snapshot.is_replaced_first(pod)) => None,
            [pdb] if (pdb.disruptions_allowed > 0 && !pdb.never_allows) || (pdb.allows_unready && pod.unready) => None,
            [pdb] => Some(KeepReason::Pdb { pod: name(), pdb: name_of(pdb) }),
            several => {
                let mut pdbs: Vec<_> = several.iter().map(|pdb| name_of(pdb)).collect();
                pdbs.sort();
                Some(KeepReason::SeveralPdbs { pod: name(), pdbs })
            }
        }
    }
}

fn name_of(pdb: &Pdb) -> Text {
    format!("{}/{}", pdb.namespace, pdb.name).into()
}

fn kept_by(pod: &Pod) -> KeepReason {
    let (annotation, until) = (pod.protection.annotation(), pod.protection.end());
    KeepReason::PodDoNotDisrupt { pod: pod.to_string().into(), annotation, until }
}

/// The reason of the first pod, by name, that has one.
pub(crate) fn first(node: &Node, reason: impl Fn(&Pod) -> Option<KeepReason>) -> Option<KeepReason> {
    let blocking = node.pods.iter().filter_map(|pod| Some((pod, reason(pod)?)));
    blocking.min_by_key(|(pod, _)| (&pod.namespace, &pod.name)).map(|(_, why)| why)
}
