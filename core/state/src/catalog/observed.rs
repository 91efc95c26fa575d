//! Observed capacity: what real nodes report, used to correct what we expect of the next ones.
//!
//! A node that is smaller than expected stays empty and is soon removed. An observation must therefore outlive its
//! nodes, or the same type would be launched again at once.

use std::collections::{BTreeMap, BTreeSet};

use joiner_crds::condition::{INITIALIZED, REGISTERED};
use joiner_crds::{Conditioned, NodeClaim, NodeClassRef};
use joiner_model::{SignedDuration, Stage, Text, Timestamp, after, keys};
use rustc_hash::FxHashMap;

use super::overlay::Patch;
use super::{Catalogs, ClassCatalog};
use crate::node_pair::NodePair;
use crate::store::Store;
use crate::wire::CsiNode;
use crate::{Kind, NodeRecord, ObjectKey, Transition};

/// How long an observation lasts once its last node is gone. After that, a new node may show whether it still holds.
const RETENTION: SignedDuration = SignedDuration::from_hours(6);

#[derive(Debug, Default)]
pub(crate) struct Observations {
    /// By class, then by type and resource.
    allocatable: FxHashMap<NodeClassRef, Expiring<(Text, Text), Reported>>,
    /// By type and driver.
    volume_limits: Expiring<(Text, Text), u32>,
    /// By pool.
    features: Expiring<Text, BTreeSet<Text>>,
    /// When to look again even if no object changes: a missing resource then counts as absent, or an observation
    /// expires.
    pub(crate) review_at: Option<Timestamp>,
    /// A Node or a NodeClaim has changed in something that is observed. Most of their changes are in other fields.
    pub(crate) is_outdated: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Reported {
    amount: i64,
    /// If the provider now expects more than this, the class has changed and the observation no longer applies.
    expected_at_launch: Option<i64>,
}

/// Each value with its expiry time, which is set once no node reports it any more.
#[derive(Debug, Default)]
struct Expiring<K, V>(BTreeMap<K, (V, Option<Timestamp>)>);

impl<K: Ord, V> Expiring<K, V> {
    /// Stores what the current nodes report, drops what has expired, and returns the next expiry time.
    fn renew(&mut self, seen: impl IntoIterator<Item = (K, V)>, now: Timestamp) -> Option<Timestamp> {
        self.0.retain(|_, (_, end)| now < *end.get_or_insert(after(now, RETENTION)));
        self.0.extend(seen.into_iter().map(|(key, value)| (key, (value, None))));
        self.0.values().filter_map(|(_, end)| *end).min()
    }

    fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.0.iter().map(|(key, (value, _))| (key, value))
    }
}

/// Whether the kubelet reports the resource from the start, with no device plugin.
fn is_native(resource: &str) -> bool {
    matches!(resource, keys::CPU | keys::MEMORY | keys::PODS | keys::EPHEMERAL_STORAGE)
}

impl Observations {
    pub(crate) fn note_node(&mut self, Transition { old, new }: &Transition<NodeRecord>) {
        let [old, new] = [old, new].map(|side| {
            side.as_ref().map(|it| (&it.provider_id, it.created, &it.labels, &it.allocatable, it.is_ready()))
        });
        self.is_outdated |= old != new;
    }

    pub(crate) fn note_claim(&mut self, Transition { old, new }: &Transition<NodeClaim>) {
        let [old, new] = [old, new].map(|side| {
            let (claim, status) = (side.as_ref()?, side.as_ref()?.status.as_ref());
            let stages = [REGISTERED, INITIALIZED].map(|type_| claim.condition(type_));
            Some((&claim.spec, stages, status.map(|it| (&it.provider_id, &it.node_name, &it.allocatable))))
        });
        self.is_outdated |= old != new;
    }

    pub(crate) fn observe_nodes<'a>(
        &mut self,
        pairs: impl Iterator<Item = NodePair<'a>>,
        catalogs: &Catalogs,
        store: &Store,
        now: Timestamp,
    ) {
        let mut allocatable: FxHashMap<&NodeClassRef, FxHashMap<(Text, Text), Reported>> = FxHashMap::default();
        let mut volume_limits = FxHashMap::default();
        let mut reviews = Vec::new();
        for pair in pairs {
            let Some((node, name)) = pair.node.and_then(|node| Some((node, node.labels.get(keys::INSTANCE_TYPE)?)))
            else {
                continue;
            };
            let csi_node = store.get::<CsiNode>(&ObjectKey::global(Kind::CSINode, &node.name));
            for driver in csi_node.iter().flat_map(|csi_node| &csi_node.spec.drivers) {
                if let Some(count) = driver.allocatable.count {
                    let least = volume_limits.entry((name.clone(), driver.name.clone())).or_insert(count);
                    *least = count.min(*least);
                }
            }
            let Some(claim) = pair.claim else { continue };
            let Some(listed) = catalogs.base(claim.class()).and_then(|base| base.instance_type(name)) else { continue };
            let initialized = pair.stage() == Stage::Initialized;
            let starting_until = pair.startup_deadline().filter(|end| now < *end);
            reviews.extend(starting_until);
            let seen = allocatable.entry(claim.class()).or_default();
            for (resource, _) in listed.allocatable.iter().chain(claim.requests.iter()) {
                let amount = node.allocatable.get(resource);
                let expected = listed.allocatable.get(resource).max(claim.requests.get(resource));
                let counts = match is_native(resource) {
                    true => initialized && amount > 0,
                    // A simulated node has just as much of an unlisted resource as its claim asked for.
                    false if amount == expected && listed.allocatable.get(resource) == 0 => false,
                    // A device plugin needs time to start. A NodeClaim that requested its devices never initialises
                    // without them, so it counts once it is Ready and the grace period is over.
                    false => {
                        let has_started = initialized || claim.requests.get(resource) > 0;
                        amount >= expected || (has_started && node.is_ready() && starting_until.is_none())
                    }
                };
                let expected_at_launch = (!claim.allocatable.is_empty()).then(|| claim.allocatable.get(resource));
                let own = Reported { amount, expected_at_launch };
                if counts && own.applies_to(listed.allocatable.get(resource)) {
                    seen.entry((name.clone(), resource.clone())).or_insert(own).merge(own, resource);
                }
            }
        }
        for class in allocatable.keys() {
            self.allocatable.entry((*class).clone()).or_default();
        }
        for (class, values) in &mut self.allocatable {
            reviews.extend(values.renew(allocatable.remove(class).unwrap_or_default(), now));
        }
        self.allocatable.retain(|_, values| !values.0.is_empty());
        reviews.extend(self.volume_limits.renew(volume_limits, now));
        self.review_at = reviews.into_iter().min();
    }

    /// A new or changed DaemonSet may be the device plugin that was missing.
    pub(crate) fn forget_devices(&mut self) {
        for values in self.allocatable.values_mut() {
            values.0.retain(|(_, resource), _| is_native(resource));
        }
    }

    pub(crate) fn observe_features<'a>(
        &mut self,
        seen: impl Iterator<Item = (&'a Text, &'a BTreeSet<Text>)>,
        now: Timestamp,
    ) {
        self.features.renew(seen.map(|(pool, features)| (pool.clone(), features.clone())), now);
    }

    pub(crate) fn forget_features(&mut self, pool: &str) {
        self.features.0.remove(pool);
    }

    pub(crate) fn features(&self, pool: &str) -> Option<&BTreeSet<Text>> {
        self.features.0.get(pool).map(|(features, _)| features)
    }

    /// The resources of which nodes have less than the catalogue lists, by the type's index.
    pub(super) fn ceilings(
        &self,
        class: &NodeClassRef,
        base: &ClassCatalog,
        patch: &Patch,
    ) -> BTreeMap<usize, BTreeMap<Text, i64>> {
        let mut ceilings: BTreeMap<usize, BTreeMap<Text, i64>> = BTreeMap::new();
        for ((name, resource), reported) in self.allocatable.get(class).into_iter().flat_map(Expiring::iter) {
            let Some(&at) = base.positions.get(name) else { continue };
            let listed = base.catalog.types[at].allocatable.get(resource);
            let overlaid = patch.capacity.get(&at).and_then(|amounts| amounts.get(resource)).copied();
            if reported.applies_to(listed) && reported.amount < overlaid.unwrap_or(listed) {
                ceilings.entry(at).or_default().insert(resource.clone(), reported.amount);
            }
        }
        ceilings
    }

    /// The limits that differ from the catalogue's, by the type's position.
    pub(super) fn volume_limits(&self, base: &ClassCatalog) -> BTreeMap<usize, BTreeMap<Text, u32>> {
        let mut limits: BTreeMap<usize, BTreeMap<Text, u32>> = BTreeMap::new();
        for ((name, driver), count) in self.volume_limits.iter() {
            if let Some(&at) = base.positions.get(name)
                && base.catalog.types[at].volume_limits.get(driver) != Some(count)
            {
                limits.entry(at).or_default().insert(driver.clone(), *count);
            }
        }
        limits
    }
}

impl Reported {
    fn applies_to(self, listed: i64) -> bool {
        self.expected_at_launch.is_none_or(|expected_at_launch| expected_at_launch >= listed)
    }

    /// For a native resource, trust the smallest node. For devices, trust the largest: the others' plugins are broken.
    fn merge(&mut self, other: Self, resource: &str) {
        let rank = |it: Self| if is_native(resource) { -it.amount } else { it.amount };
        if rank(other) > rank(*self) {
            *self = other;
        }
    }
}
