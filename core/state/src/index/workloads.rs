//! Look-ups of workloads and their pods. They are current between snapshots, apart from `Strategy::can_surge`.

use std::sync::Arc;

use joiner_model::{Owner, Strategy, Timestamp};

use super::Index;
use crate::store::POD_OWNERS;
use crate::wire::Workload;
use crate::workload::deployment_is_rolling;
use crate::{Kind, ObjectKey, PodRecord};

impl Index {
    fn workload(&self, owner: &Owner) -> Option<(ObjectKey, &Workload)> {
        let key =
            ObjectKey { kind: Kind::named(&owner.kind)?, namespace: owner.namespace.clone(), name: owner.name.clone() };
        self.store.get(&key).map(|workload| (key, workload))
    }

    /// Of a ReplicaSet or StatefulSet, while the `RollingMoves` gate is on.
    pub fn strategy_of(&self, owner: &Owner) -> Option<Strategy> {
        let (key, set) = self.workload(owner).filter(|(key, _)| POD_OWNERS.contains(&key.kind))?;
        self.settings.gates.rolling_moves.then(|| self.strategies.of(&self.store, &key, set))
    }

    pub fn replicas_of(&self, owner: &Owner) -> Option<u32> {
        Some(self.workload(owner)?.1.spec.replicas.unwrap_or(1))
    }

    pub fn creation_of(&self, owner: &Owner) -> Option<Timestamp> {
        self.workload(owner)?.1.metadata.creation_timestamp
    }

    pub fn is_rolling_out(&self, deployment: &Owner) -> bool {
        self.workload(deployment).is_some_and(|(key, it)| key.kind == Kind::Deployment && deployment_is_rolling(it))
    }

    /// The unfinished pods that it controls, or for a Deployment, that its ReplicaSets do.
    pub fn pods_of(&self, owner: &Owner) -> Vec<&Arc<PodRecord>> {
        if *owner.kind != *Kind::Deployment.name() {
            return self.pods.of(owner).collect();
        }
        let sets = self.store.replica_sets_of(&owner.namespace, &owner.name);
        sets.flat_map(|key| self.pods.of(&key.as_owner())).collect()
    }

    /// A ReplicaSet's Deployment, or else the owner itself.
    pub fn workload_of(&self, owner: &Owner) -> Owner {
        let named =
            |(name, _): (&str, _)| Owner { kind: Kind::Deployment.name().into(), name: name.into(), ..owner.clone() };
        self.deployment_of(owner).map_or_else(|| owner.clone(), named)
    }

    /// The name and uid of a ReplicaSet's Deployment.
    pub fn deployment_of(&self, replica_set: &Owner) -> Option<(&str, &str)> {
        let owner = self.workload(replica_set)?.1.metadata.controller()?;
        (owner.kind == Kind::Deployment.name()).then_some((&owner.name, &owner.uid))
    }
}
