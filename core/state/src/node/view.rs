//! Builds a node's view: the node as the planner sees it, without its pods.

use std::collections::BTreeMap;

use joiner_crds::{Conditioned, condition};
use joiner_model::{
    Catalog, Claim, Drift, Effect, InstanceType, Labels, Node, Offering, OnDemandUse, Resources, Stage, Taint, Text,
    Timestamp, Unhealthy, after, keys,
};

use super::record::{drop_startup_taints, has_same_key_and_effect};
use crate::catalog::{Catalogs, ClassCatalog};
use crate::convert::{self, span};
use crate::node_pair::{ClaimEntry, NodePair, NodePairs};
use crate::pool::PoolEntry;
use crate::store::Store;
use crate::wire::{CsiDriver, CsiNode};
use crate::{ClaimExtras, Kind, NodeRecord, ObjectKey, Settings, Source, drift, selectors};

/// Everything that a view depends on, besides the Node and its NodeClaim.
#[derive(Clone, Copy)]
pub(crate) struct ViewInputs<'a> {
    pub(crate) now: Timestamp,
    pub(crate) settings: &'a Settings,
    pub(crate) store: &'a Store,
    pub(crate) pairs: &'a NodePairs,
    pub(crate) pools: &'a BTreeMap<Text, PoolEntry>,
    pub(crate) catalogs: &'a Catalogs,
}

impl<'a> ViewInputs<'a> {
    /// `known_drift` is what the last snapshot said.
    pub(super) fn view(self, pair: NodePair<'a>, extras: &ClaimExtras, known_drift: Option<&Drift>) -> Node {
        let mut view = pair.node.map(|node| reported(node, pair.stage())).unwrap_or_default();
        view.stage = pair.stage();
        view.leaving |= extras.leaving || pair.has_lost_its_node();
        let mut listed = None;
        if let Some(claim) = pair.claim {
            if pair.node.is_none() {
                view.name = self.name_without_node(claim);
            }
            listed = self.add_claim(&mut view, claim, extras);
            view.leaving |= claim.is_deleting() || self.is_in_a_move(&view, claim);
            view.claim = Some(self.claim(pair, claim, extras, known_drift));
        }
        if view.price.is_none()
            && let Some((instance_type, offering)) = self.listed_offering(pair.claim, &view.labels)
        {
            set_price(&mut view, instance_type, offering);
        }
        view.volume_limits = self.volume_limits(pair, listed);
        view
    }

    /// The NodeClaim's name, unless an unrelated Node has it.
    pub(super) fn name_without_node(self, claim: &ClaimEntry) -> Text {
        let taken = self.pairs.nodes.contains_key(&claim.name);
        if taken { format!("nodeclaim/{}", claim.name).into() } else { claim.name.clone() }
    }

    /// Only the controller knows its moves. Other callers tell by the condition and the taint that a move sets.
    fn is_in_a_move(self, view: &Node, claim: &ClaimEntry) -> bool {
        self.settings.source != Source::Watch
            && claim.object.is_true(condition::DISRUPTION_REASON)
            && view.taints.iter().any(|taint| &*taint.key == keys::DISRUPTED_TAINT)
    }

    /// The pool's catalogue, or the class's for a claim that has no such pool.
    pub(super) fn catalog(self, claim: &ClaimEntry) -> Option<&'a Catalog> {
        match claim.pool().filter(|pool| self.pools.get(*pool).is_some_and(|pool| pool.class() == claim.class())) {
            Some(pool) => Some(self.catalogs.of_pool(pool)),
            None => self.catalogs.base(claim.class()).map(|base| &*base.catalog),
        }
    }

    fn listed_offering(self, claim: Option<&ClaimEntry>, labels: &Labels) -> Option<(&'a InstanceType, &'a Offering)> {
        if let Some(claim) = claim {
            return self.catalogs.base(claim.class())?.catalog.offering_of(labels);
        }
        let mut labels = labels.clone();
        keys::insert_capacity_type(&mut labels);
        self.catalogs.bases().find_map(|base| base.catalog.offering_of(&labels))
    }

    /// Adds what the NodeClaim knows and the Node does not show yet. Returns the instance type.
    fn add_claim(self, view: &mut Node, claim: &ClaimEntry, extras: &ClaimExtras) -> Option<&'a InstanceType> {
        let catalog = self.catalog(claim);
        if view.stage < Stage::Registered {
            view.labels.extend(claim.labels.clone());
            let missing = |taint: &Taint| !view.taints.iter().any(|own| has_same_key_and_effect(own, taint));
            let missing: Vec<_> =
                convert::taints(claim.object.spec.taints.iter().flatten()).into_iter().filter(missing).collect();
            view.taints.extend(missing);
        }
        if view.stage == Stage::Requested {
            self.forecast(view, claim, extras);
        }
        let mut all_labels = view.labels.clone();
        fill_labels(&mut all_labels, &claim.labels);
        let offering = catalog.and_then(|catalog| catalog.offering_of(&all_labels));
        let listed = catalog.and_then(|catalog| catalog.instance_type(all_labels.get(keys::INSTANCE_TYPE)?));
        if let Some((instance_type, offering)) = offering.filter(|_| view.price.is_none()) {
            set_price(view, instance_type, offering);
        }
        if view.stage < Stage::Registered
            && let Some((instance_type, offering)) = offering
        {
            fill_labels(&mut view.labels, &offering.labels);
            fill_labels(&mut view.labels, &instance_type.labels);
        }
        if view.stage < Stage::Initialized {
            assume_initialized(view, claim, listed);
        } else if convert::annotation(&claim.object.metadata, keys::REQUESTED_DRIVERS).is_some() {
            // Devices that a DRA driver serves never show in its capacity, yet they count against the pool's limits.
            fill_resources(&mut view.capacity, [Some(&claim.capacity), listed.map(|it| &it.capacity), None]);
        }
        // A storage driver adds its own name for the zone some time after the node has joined.
        for (alias, key) in catalog.iter().flat_map(|catalog| &catalog.aliases) {
            if let Some(value) = view.labels.get(key).cloned() {
                view.labels.insert_missing(alias.clone(), value);
            }
        }
        listed
    }

    /// For a NodeClaim that has not launched: the offering that it will probably get, and its largest possible
    /// capacity.
    fn forecast(self, view: &mut Node, claim: &ClaimEntry, extras: &ClaimExtras) {
        let needs_options = extras.choice.is_none() || extras.largest_capacity.is_none();
        let options = if needs_options { self.options(claim) } else { Vec::new() };
        view.capacity = extras.largest_capacity.clone().unwrap_or_else(|| {
            let mut largest = Resources::default();
            for (resource, amount) in options.iter().flat_map(|(instance_type, _)| instance_type.capacity.iter()) {
                largest.set(resource.clone(), amount.max(largest.get(resource)));
            }
            largest
        });
        view.highest_price = extras.highest_price.or_else(|| options.iter().map(|(_, offering)| offering.price).max());
        // A reservation may be marked unavailable because this very claim holds its last slot.
        let rank = |&&(instance_type, offering): &&(&'a InstanceType, &Offering)| {
            (!offering.available && offering.reservation.is_none(), offering.price, &instance_type.name)
        };
        if let Some(choice) = &extras.choice {
            fill_labels(&mut view.labels, &choice.labels);
            (view.price, view.allocatable) = (Some(choice.price), choice.allocatable.clone());
            view.on_demand.clone_from(&choice.on_demand);
        } else if let Some((instance_type, offering)) = options.iter().min_by_key(rank) {
            fill_labels(&mut view.labels, &offering.labels);
            fill_labels(&mut view.labels, &instance_type.labels);
            view.allocatable = instance_type.allocatable.clone();
            set_price(view, instance_type, offering);
        }
    }

    fn options(self, claim: &ClaimEntry) -> Vec<(&'a InstanceType, &'a Offering)> {
        let Some((catalog, base)) = self.catalog(claim).zip(self.catalogs.base(claim.class())) else {
            return Vec::new();
        };
        let named = claim.requirements.get(keys::INSTANCE_TYPE);
        let types = catalog.types.iter().filter(|instance_type| {
            named.is_none_or(|named| named.matches(Some(&instance_type.name)))
                && claim.requests.fits_in(&instance_type.allocatable)
        });
        let offerings = types.flat_map(|it| it.offerings.iter().map(move |offering| (it, offering)));
        offerings
            .filter(|(instance_type, offering)| base.admits(&claim.requirements, instance_type, offering))
            .collect()
    }

    fn volume_limits(self, pair: NodePair<'_>, listed: Option<&InstanceType>) -> BTreeMap<Text, u32> {
        let csi_node =
            pair.node.and_then(|node| self.store.get::<CsiNode>(&ObjectKey::global(Kind::CSINode, &node.name)));
        // Assume that a starting node will get its CSI drivers, or another node would be launched for its pods.
        let starting = pair.stage() < Stage::Initialized || pair.startup_deadline().is_some_and(|end| self.now < end);
        let mut limits = match csi_node {
            Some(_) if !starting => {
                let drivers = self.store.all::<CsiDriver>(Kind::CSIDriver);
                drivers
                    .filter(|(_, it)| it.spec.prevent_pod_scheduling_if_missing)
                    .map(|(key, _)| (key.name.clone(), 0))
                    .collect()
            }
            _ => listed.map(|instance_type| instance_type.volume_limits.clone()).unwrap_or_default(),
        };
        for driver in csi_node.iter().flat_map(|csi_node| &csi_node.spec.drivers) {
            match driver.allocatable.count {
                Some(count) => limits.insert(driver.name.clone(), count),
                None => limits.remove(&driver.name),
            };
        }
        limits
    }

    fn claim(self, pair: NodePair<'_>, claim: &ClaimEntry, extras: &ClaimExtras, known_drift: Option<&Drift>) -> Claim {
        let object = &claim.object;
        let created = object.metadata.creation_timestamp.as_ref().map_or(self.now, |time| time.0);
        let pod_event =
            object.status.as_ref().and_then(|status| status.last_pod_event_time.as_ref()).map(|time| time.0);
        let registered = (pair.stage() >= Stage::Registered).then(|| pair.registered().unwrap_or(created));
        let initialized =
            claim.since(condition::INITIALIZED).or(registered).filter(|_| pair.stage() == Stage::Initialized);
        Claim {
            name: claim.name.clone(),
            pool: claim.pool().cloned(),
            created,
            registered,
            quiet_since: pod_event.max(extras.last_pod_event).or(initialized),
            expires: object.spec.expire_after().ok().flatten().map(|lifetime| after(created, span(lifetime))),
            has_termination_grace_period: object.spec.termination_grace_period.is_some(),
            deleted: object.metadata.deletion_timestamp.as_ref().map(|time| time.0),
            deadline: [keys::INTERRUPTED, keys::TERMINATION_DEADLINE]
                .into_iter()
                .filter_map(|key| convert::annotation(&object.metadata, key)?.parse().ok())
                .min()
                .filter(|_| claim.is_deleting()),
            unready_since: pair
                .node
                .filter(|node| initialized.is_some() && !node.is_ready())
                .and_then(|node| node.condition("Ready")?.since),
            instance_terminating: object.is_true(condition::INSTANCE_TERMINATING),
            drift: self.drift(claim, known_drift),
            rebalance: claim.rebalance,
            unhealthy: pair.node.and_then(|node| self.unhealthy(node)),
            nominated_until: extras.nominated_until,
            cooldown: extras
                .cooldown
                .or_else(|| serde_json::from_str(convert::annotation(&object.metadata, keys::COOLDOWN)?).ok()),
        }
    }

    fn drift(self, claim: &ClaimEntry, known: Option<&Drift>) -> Option<Drift> {
        let pool = self.pools.get(claim.pool()?)?;
        // Offline, the catalogue may be another region's, which says nothing about this claim.
        let applies =
            |base: &&std::sync::Arc<ClassCatalog>| self.settings.source == Source::Watch || base.covers(&claim.labels);
        let catalog = self.catalogs.base(pool.class()).filter(applies).map(|base| &*base.catalog);
        drift::current(drift::drift(&pool.object, &claim.object, catalog, self.now), &claim.object, known, self.now)
    }

    fn unhealthy(self, node: &NodeRecord) -> Option<Unhealthy> {
        let matches = self.settings.repair_policies.iter().filter_map(|policy| {
            let shown = node.condition(policy.condition).filter(|shown| *shown.status == *policy.status)?;
            let repair_at = after(shown.since.unwrap_or(self.now), policy.toleration);
            Some(Unhealthy { condition: policy.condition.into(), repair_at })
        });
        matches.min_by_key(|unhealthy| unhealthy.repair_at)
    }
}

/// What the Node object alone says.
fn reported(node: &NodeRecord, stage: Stage) -> Node {
    let mut labels = node.labels.clone();
    selectors::modernize(&mut labels);
    let mut taints = convert::taints(&node.taints);
    let cordon = Taint::new(keys::UNSCHEDULABLE_TAINT, "", Effect::NoSchedule);
    taints.retain(|taint| !(keys::STEERING_TAINTS.contains(&&*taint.key) || node.has_own_cordon() && *taint == cordon));
    if node.cordoned && !node.has_own_cordon() && !taints.contains(&cordon) {
        taints.push(cordon);
    }
    let is_true = |annotation| node.annotations.get(annotation).is_some_and(|value| &**value == "true");
    let has_reported = stage == Stage::Initialized || node.is_ready() || !node.features.is_empty();
    Node {
        name: node.name.clone(),
        labels,
        taints,
        allocatable: node.allocatable.clone(),
        capacity: node.capacity.clone(),
        features: has_reported.then(|| node.features.clone()),
        ready: node.is_ready(),
        leaving: node.deleted.is_some(),
        do_not_disrupt: is_true(keys::DO_NOT_DISRUPT),
        scale_down_disabled: is_true(keys::SCALE_DOWN_DISABLED),
        ..Node::default()
    }
}

/// Makes a node that is still starting look as it will once it is initialised.
fn assume_initialized(view: &mut Node, claim: &ClaimEntry, listed: Option<&InstanceType>) {
    drop_startup_taints(&mut view.taints, &claim.object);
    view.labels.insert_missing(keys::HOSTNAME.into(), view.name.clone());
    view.labels.extend(joiner_model::labels([(keys::REGISTERED, "true"), (keys::INITIALIZED, "true")]));
    fill_resources(
        &mut view.allocatable,
        [Some(&claim.allocatable), listed.map(|it| &it.allocatable), Some(&claim.requests)],
    );
    fill_resources(&mut view.capacity, [Some(&claim.capacity), listed.map(|it| &it.capacity), None]);
}

/// Fills each missing resource from the first of `expected` that has it.
fn fill_resources(amounts: &mut Resources, expected: [Option<&Resources>; 3]) {
    for (resource, amount) in expected.into_iter().flatten().flat_map(Resources::iter) {
        if amounts.get(resource) == 0 {
            amounts.set(resource.clone(), amount);
        }
    }
}

fn set_price(view: &mut Node, instance_type: &InstanceType, offering: &Offering) {
    (view.price, view.on_demand) = (Some(offering.price), OnDemandUse::of(instance_type, offering));
}

fn fill_labels(labels: &mut Labels, more: &Labels) {
    for (key, value) in more {
        labels.insert_missing(key.clone(), value.clone());
    }
}
