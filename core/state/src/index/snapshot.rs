//! Builds a snapshot, and answers questions about the last one.

use std::collections::BTreeSet;
use std::sync::Arc;

use joiner_crds::{CapacityBuffer, NodeOverlay};
use joiner_model::{Catalog, Node, Pod, Pool, Snapshot, Stage, Text, Timestamp, keys};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Index, remembered};
use crate::devices::Sources;
use crate::fit_bounds::FitBounds;
use crate::gpu_share::stands_in_for;
use crate::node::{Changes, ViewInputs, local_volumes};
use crate::node_pair::PairKey;
use crate::pod::{Resolver, assign_volumes, short_of_storage};
use crate::store::POD_OWNERS;
use crate::workload::{daemons, defaults};
use crate::{BufferSize, Context, Kind, MAX_PODS, Note, ObjectKey, Rejection, Remark, Usage, spot};

impl Index {
    /// Rebuilds only what has changed, though it makes a few quick passes over the nodes and the unbound pods.
    /// Whatever has not changed keeps its `Arc` from one snapshot to the next.
    pub fn snapshot(&mut self, now: Timestamp, context: &Context) -> Snapshot {
        let changed = std::mem::take(&mut self.changed);
        let any = |kinds: &[Kind]| kinds.iter().any(|kind| changed.contains(kind));
        let stored = self.store.changed.take();
        self.refresh_workloads(&changed, stored.as_ref());
        if any(&[Kind::Deployment, Kind::ReplicaSet, Kind::StatefulSet]) {
            self.rollouts.refresh(&self.store, stored.as_ref(), now);
        }
        if self.settings.gates.rolling_moves {
            let selectors_changed = self.strategies.refresh_selectors(&self.store, stored.as_ref());
            self.strategies.refresh(&self.store, stored.as_ref().filter(|_| !selectors_changed));
        }
        if any(&[Kind::LimitRange]) || any(&POD_OWNERS) {
            self.defaulted_requests = Arc::new(defaults::defaulted_requests(&self.store));
        }
        let catalogs_changed = self.refresh_catalogs(&changed, context, now);
        let changes = Changes {
            inputs: catalogs_changed || any(&[Kind::NodePool, Kind::CSIDriver]),
            pairs: self.pairs.changed.take(),
            pods: self.pods.changed_nodes.take().unwrap_or_default(),
            csi_nodes: stored
                .iter()
                .flatten()
                .filter(|it| it.kind == Kind::CSINode)
                .map(|it| it.name.clone())
                .collect(),
        };
        let inputs = ViewInputs {
            now,
            settings: &self.settings,
            store: &self.store,
            pairs: &self.pairs,
            pools: &self.pools,
            catalogs: &self.catalogs,
        };
        let refreshed = self.nodes.refresh(inputs, changes, &self.pods, context);
        let pools = self.build_pools(&refreshed.nodes, context, now);
        self.buffers.iter_mut().for_each(|(key, buffer)| buffer.make_placeholders(key, &pools, &refreshed.nodes));

        let unbound = self.pending_pods().map(|record| &record.pod).chain(&refreshed.stranded);
        let placeholders = self.buffers.values().flat_map(|buffer| &buffer.placeholders);
        let mut pending: Vec<_> = unbound.filter(|pod| !self.is_stand_in(pod)).cloned().collect();
        pending.extend(self.expansion.pods.iter().chain(placeholders).cloned());
        let mut gangs = self.gangs.gather(&self.store, &self.pods, self.expansion.members(), &mut pending);
        let resolver = Resolver { settings: &self.settings, store: &self.store };
        gangs.extend(self.requests.gather(now, &self.pods, resolver, &mut self.shared, &mut pending));
        let contested = self.pods.contested().chain(&self.expansion.contested).collect();
        let bounds = FitBounds { pools: &pools, nodes: &refreshed.nodes };
        assign_volumes(&mut pending, &contested, &self.pods, &self.store, bounds);
        pending.iter_mut().for_each(|pod| remembered::apply_scheduling_failures(pod, context, now));
        let sources = Sources {
            store: &self.store,
            annotated: self.pools.iter().filter_map(|(name, pool)| Some((name, pool.devices.as_ref()?))).collect(),
            pools: &pools,
            nodes: &refreshed.nodes,
            reads_claims: !self.settings.ignore_dra_requests,
        };
        let mut snapshot = Snapshot {
            devices: self.devices.refresh(&sources, &mut self.shared),
            pools,
            defaulted_requests: self.defaulted_requests.clone(),
            local_volumes: local_volumes(&refreshed.nodes, &self.store),
            nodes: refreshed.nodes,
            pending,
            daemons: self.daemons.clone(),
            pdbs: self.pdbs.all(),
            rolling_out: self.rollouts.owners(now),
            strategies: self.strategies.all.clone(),
            move_histories: context.move_histories.clone(),
            trend: context.trend,
            recent_trend: context.recent_trend,
            gangs,
            quotas: self.quotas.values().map(|it| it.quota.clone()).collect(),
            commitments: self.commitments_in_force(now),
            planner_cache: self.planner_cache.clone(),
        };
        self.devices.rewrite_claims(&mut snapshot, &self.pods, &mut self.shared);
        remembered::apply(&mut snapshot, context, now);
        spot::mark_for_replacement(&mut snapshot, self.settings.gates.spot_risk, now);
        snapshot
    }

    fn is_stand_in(&self, pod: &Pod) -> bool {
        stands_in_for(pod).is_some_and(|(namespace, name)| self.pod_named(namespace, name).is_some())
    }

    fn refresh_workloads(&mut self, changed: &FxHashSet<Kind>, stored: Option<&FxHashSet<ObjectKey>>) {
        let resolver = Resolver { settings: &self.settings, store: &self.store };
        let counts_pods = self.settings.source.has_manifests() && changed.contains(&Kind::Pod);
        if self.pdbs.refresh(resolver, &self.pods, &self.expansion.pods, stored.filter(|_| !counts_pods)) {
            self.pods.keep_topology_labels();
        }
        let mut remaining = MAX_PODS;
        for (key, buffer) in
            self.buffers.iter_mut().filter(|_| self.settings.gates.capacity_buffer && !changed.is_empty())
        {
            buffer.refresh(key, remaining, resolver, &mut self.shared);
            if let Some((count, model)) = &buffer.pods {
                remaining -= u64::from(*count);
                self.pods.check_selectors(&model.shape);
            }
        }
        self.pods.refresh(resolver, &mut self.shared);
        if !changed.is_empty() {
            self.daemon_notes.clear();
            let current = daemons(resolver, &self.pods, &mut self.shared, &mut self.daemon_notes);
            self.daemons = keep_equal(&self.daemons, current);
        }
    }

    /// Returns whether any catalogue has changed.
    fn refresh_catalogs(&mut self, changed: &FxHashSet<Kind>, context: &Context, now: Timestamp) -> bool {
        let classes_changed = self.catalogs.set_classes(context);
        let any = |kinds: &[Kind]| classes_changed || kinds.iter().any(|kind| changed.contains(kind));
        if self.settings.gates.node_overlay && any(&[Kind::NodeOverlay, Kind::NodePool]) {
            self.catalogs.apply_overlays(&mut self.overlays, &self.pools);
        }
        if Kind::DAEMON_SETS.iter().any(|kind| changed.contains(kind)) {
            self.observed.forget_devices();
        }
        let is_due = self.observed.review_at.is_some_and(|due| due <= now);
        if std::mem::take(&mut self.observed.is_outdated) || is_due || any(&[Kind::CSINode]) || any(&Kind::DAEMON_SETS)
        {
            self.observed.observe_nodes(self.pairs.all(), &self.catalogs, &self.store, now);
        }
        let unlaunched = self.pairs.unlaunched();
        let risks = self
            .settings
            .gates
            .spot_risk
            .then(|| spot::risks(self.removals.values(), self.pairs.with_rebalance(), now));
        self.catalogs.correct(&self.pools, unlaunched, &self.observed, &risks.unwrap_or_default(), self.settings.gates)
            || classes_changed
    }

    /// A pool's next node will declare the features of its newest one that has not drifted.
    fn build_pools(&mut self, nodes: &[Arc<Node>], context: &Context, now: Timestamp) -> Vec<Arc<Pool>> {
        let mut newest: FxHashMap<&Text, (Timestamp, &BTreeSet<Text>)> = FxHashMap::default();
        for node in nodes {
            if let (Some(claim), Some(pool), Some(features)) = (&node.claim, node.pool(), &node.features)
                && claim.drift.is_none()
            {
                let own = (claim.created, features);
                newest.entry(pool).and_modify(|known| *known = own.max(*known)).or_insert(own);
            }
        }
        self.observed.observe_features(newest.into_iter().map(|(pool, (_, features))| (pool, features)), now);
        let pools = self.pools.iter_mut();
        pools
            .map(|(name, pool)| pool.build(self.catalogs.of_pool(name).clone(), self.observed.features(name), context))
            .collect()
    }

    /// The first of a move's destination nodes that lacks the storage for the volumes of its expected pods.
    pub fn short_of_storage<'n>(&self, nodes: &[&'n Node]) -> Option<&'n Node> {
        short_of_storage(nodes, &self.pods, Resolver { settings: &self.settings, store: &self.store })
    }

    /// The last snapshot's node for a NodeClaim.
    pub fn snapshot_node_of(&self, claim: &str) -> Option<&Arc<Node>> {
        self.nodes.get(&PairKey::Claim(claim.into()))
    }

    /// A pool's catalogue in the last snapshot. It is empty if the pool or its class was unknown.
    pub fn catalog_of(&self, pool: &str) -> &Arc<Catalog> {
        self.catalogs.of_pool(pool)
    }

    /// As of the last snapshot.
    pub fn usage(&self, pool: &str) -> Usage {
        let mut usage = Usage::default();
        for (_, node) in self.nodes.all() {
            if node.pool().is_some_and(|own| **own == *pool) && node.stage > Stage::Requested && !node.leaving {
                usage.capacity.add(&node.capacity);
                usage.nodes += 1;
            }
        }
        usage
    }

    /// Each overlay with the result for its `ValidationSucceeded` condition. Only a snapshot finds conflicts.
    pub fn overlays(&self) -> impl Iterator<Item = (&Arc<NodeOverlay>, &Result<(), Rejection>)> {
        self.overlays.values().map(|overlay| (&overlay.object, &overlay.verdict))
    }

    /// Each buffer that a snapshot has resolved, with the result for its `ReadyForProvisioning` condition.
    pub fn buffers(&self) -> impl Iterator<Item = (&Arc<CapacityBuffer>, &Result<BufferSize, Rejection>)> {
        self.buffers.values().filter_map(|buffer| Some((&buffer.object, buffer.resolution.as_ref()?)))
    }

    /// What the last snapshot dropped or assumed, sorted. Costs a pass over all pods.
    pub fn notes(&self) -> Vec<Note> {
        let resolver = Resolver { settings: &self.settings, store: &self.store };
        let mut notes = self.pods.notes(resolver, |node| self.node(node).is_some());
        self.gangs.correct_notes(&mut notes);
        notes.extend(self.requests.notes.iter().cloned());
        notes.extend(self.expansion.notes.iter().chain(&self.daemon_notes).chain(self.pdbs.notes()).cloned());
        let mut add = |key: &ObjectKey, remark: Option<Remark>| notes.extend(remark.map(|remark| remark.about(key)));
        for record in self.pending_pods().filter(|record| self.is_stand_in(&record.pod)) {
            add(&record.key(), Some(Remark::NotDemand { why: "only stands in for a pod with a share of a GPU" }));
        }
        for (key, class) in &self.foreign {
            let (group, kind) = (class.group.as_str().into(), class.kind.as_str().into());
            add(key, Some(Remark::ForeignClass { group, kind }));
        }
        for (name, remark) in self.pools.iter().flat_map(|(name, pool)| pool.remarks.iter().map(move |it| (name, it))) {
            add(&ObjectKey::global(Kind::NodePool, name), Some(remark.clone()));
        }
        let gates = self.settings.gates;
        for (name, overlay) in &self.overlays {
            let rejection = overlay.verdict.as_ref().err();
            add(&ObjectKey::global(Kind::NodeOverlay, name), not_applied(gates.node_overlay, "NodeOverlay", rejection));
        }
        for (name, commitment) in &self.commitments {
            let why = commitment.terms.as_ref().err().map(|it| it.message.as_str().into());
            add(&ObjectKey::global(Kind::Commitment, name), why.map(|why| Remark::NotApplied { why }));
        }
        for (name, quota) in &self.quotas {
            let invalid =
                |it: &String| Remark::Invalid { field: "spec".into(), problem: format!("allows no node: {it}").into() };
            let misspelt = quota.misspelt_resource().map(|resource| Remark::Invalid {
                field: format!("spec.limits.resources.{resource}").into(),
                problem: "is no resource, so it caps nothing; write one such as cpu, memory, nodes or nvidia.com/gpu"
                    .into(),
            });
            add(&ObjectKey::global(Kind::CapacityQuota, name), quota.problem.as_ref().map(invalid).or(misspelt));
        }
        for (key, buffer) in &self.buffers {
            let rejection = buffer.resolution.as_ref().and_then(|resolution| resolution.as_ref().err());
            add(key, not_applied(gates.capacity_buffer, "CapacityBuffer", rejection));
        }
        for (key, node) in self.nodes.all() {
            let key = &match key {
                PairKey::Claim(name) => ObjectKey::global(Kind::NodeClaim, name),
                PairKey::Node(name) => ObjectKey::global(Kind::Node, name),
            };
            add(key, node.price.is_none().then_some(Remark::NoPrice));
            let pool =
                node.labels.get(keys::NODE_POOL).filter(|pool| node.claim.is_none() && self.pools.contains_key(*pool));
            add(key, pool.map(|pool| Remark::NoClaim { pool: pool.clone() }));
        }
        for claim in self.pairs.all().filter(|pair| pair.has_lost_its_node()).filter_map(|pair| pair.claim) {
            add(&ObjectKey::global(Kind::NodeClaim, &claim.name), Some(Remark::NoNode));
        }
        notes.sort();
        notes.dedup();
        notes
    }
}

fn not_applied(is_on: bool, gate: &'static str, rejection: Option<&Rejection>) -> Option<Remark> {
    if is_on {
        rejection.map(|it| Remark::NotApplied { why: it.message.as_str().into() })
    } else {
        Some(Remark::GateOff { gate })
    }
}

/// Reuses the old `Arc` of each value that equals the one at its position.
fn keep_equal<T: PartialEq>(old: &[Arc<T>], new: Vec<T>) -> Vec<Arc<T>> {
    let share =
        |(at, value): (usize, T)| old.get(at).filter(|old| ***old == value).cloned().unwrap_or_else(|| Arc::new(value));
    new.into_iter().enumerate().map(share).collect()
}
