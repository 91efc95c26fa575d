//! What protects a pod from eviction.

use std::cell::OnceCell;

use joiner_model::{DisruptionReason, Gang, Node, Pdb, Pod, Protection, Snapshot, Stay, Text, Timestamp};
use rustc_hash::FxHashMap;

use crate::gang::spare;
use crate::matching::SelectorIndex;

pub(crate) struct Guards<'s> {
    /// Provisioning asks only while a node is leaving.
    pdbs: OnceCell<SelectorIndex<&'s Pdb>>,
    snapshot: &'s Snapshot,
    /// The pods that a gang cannot spare. Provisioning never asks.
    in_gangs: OnceCell<FxHashMap<&'s str, &'s Gang>>,
    now: Timestamp,
}

impl<'s> Guards<'s> {
    pub(crate) fn new(snapshot: &'s Snapshot, now: Timestamp) -> Self {
        Self { pdbs: OnceCell::new(), snapshot, in_gangs: OnceCell::new(), now }
    }

    fn pdbs_of(&self, pod: &Pod) -> Vec<&'s Pdb> {
        if self.snapshot.pdbs.is_empty() || !pod.is_evictable() {
            return Vec::new();
        }
        let pdbs = self.pdbs.get_or_init(|| self.snapshot.pdbs.iter().map(|pdb| (pdb.pods.clone(), &**pdb)).collect());
        pdbs.matching(&pod.namespace, &pod.labels).copied().collect()
    }

    /// Whether waiting will not free it. Capacity bought for such a pod would stand idle.
    pub(crate) fn is_stuck(&self, pod: &Pod) -> bool {
        pod.is_protected(self.now)
            || match self.pdbs_of(pod).as_slice() {
                [] => false,
                [pdb] => pdb.never_allows && !(pdb.allows_unready && pod.unready),
                _ => true,
            }
    }

    /// What on the node itself forbids a voluntary move.
    pub(crate) fn blocker(&self, node: &Node, reason: DisruptionReason) -> Option<Stay> {
        if node.do_not_disrupt {
            return Some(Stay::NodeDoNotDisrupt);
        }
        // The grace period is the user's own deadline for pods that would hold up an upgrade.
        if reason == DisruptionReason::Drifted
            && node.claim.as_ref().is_some_and(|claim| claim.has_termination_grace_period)
        {
            return None;
        }
        let blocking = node.pods.iter().filter_map(|pod| Some((pod, self.pod_blocker(pod)?)));
        blocking.min_by_key(|(pod, _)| (&pod.namespace, &pod.name)).map(|(_, stay)| stay)
    }

    fn pod_blocker(&self, pod: &Pod) -> Option<Stay> {
        let name = || Text::from(pod.to_string());
        let name_of = |pdb: &Pdb| Text::from(format!("{}/{}", pdb.namespace, pdb.name));
        if pod.is_protected(self.now) {
            let until = if let Protection::Until(end) = pod.protection { Some(end) } else { None };
            return Some(Stay::PodDoNotDisrupt { pod: name(), until });
        } else if let Some(gang) = self.in_gangs.get_or_init(|| spare::indispensable(self.snapshot)).get(&*pod.uid) {
            return Some(Stay::Gang { pod: name(), gang: gang.object.clone() });
        } else if pod.topology_assigned && !pod.terminating {
            return Some(Stay::TopologyAssigned { pod: name() });
        }
        match self.pdbs_of(pod).as_slice() {
            [] => None,
            [pdb] if (pdb.disruptions_allowed > 0 && !pdb.never_allows) || (pdb.allows_unready && pod.unready) => None,
            [pdb] => Some(Stay::Pdb { pod: name(), pdb: name_of(pdb) }),
            several => {
                let mut pdbs: Vec<_> = several.iter().map(|pdb| name_of(pdb)).collect();
                pdbs.sort();
                Some(Stay::SeveralPdbs { pod: name(), pdbs })
            }
        }
    }
}
