//! Kubernetes' own gangs, in `scheduling.k8s.io`.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{Gang, GangObstacle, Group, Text, keys};

use super::{MAX_LEVELS, Member, flat, gang, invalid, minimum, uids};
use crate::store::Store;
use crate::{Kind, ObjectKey, wire};

/// In `v1alpha1`, each replica of each of a Workload's groups is a gang.
pub(super) fn of_workload(
    store: &Store,
    namespace: &Text,
    name: &Text,
    group: &Text,
    replica: &Text,
    members: &[Member],
) -> Gang {
    let key = ObjectKey::new(Kind::Workload, namespace, name);
    let part = Text::from(if replica.is_empty() { group.to_string() } else { format!("{group}/{replica}") });
    let root = store.get::<wire::GroupedWorkload>(&key).ok_or(GangObstacle::Missing).and_then(|workload| {
        let declared = workload.spec.pod_groups.iter().find(|it| it.name == *group);
        let declared =
            declared.ok_or_else(|| invalid("spec.podGroups", format!("lacks {group:?}, which pods name")))?;
        let count = declared.policy.gang.as_ref().and_then(|gang| gang.min_count);
        let min_members = minimum("spec.podGroups[].policy.gang.minCount", count)?.unwrap_or(0);
        Ok(Group { name: part.clone(), ..flat(min_members, members) })
    });
    let gang = gang(store, &key, root, || uids(members));
    Gang { uid: format!("{}/{part}", gang.uid).into(), ..gang }
}

/// The PodGroups that have pods, and the CompositePodGroups above them. Each tree is a gang.
pub(super) struct Forest<'a> {
    store: &'a Store,
    members: BTreeMap<ObjectKey, Vec<Text>>,
    children: BTreeMap<ObjectKey, BTreeSet<ObjectKey>>,
    /// Each with the PodGroups below it.
    roots: BTreeMap<ObjectKey, Vec<ObjectKey>>,
}

impl<'a> Forest<'a> {
    pub(super) fn new(store: &'a Store) -> Self {
        Self { store, members: BTreeMap::new(), children: BTreeMap::new(), roots: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, namespace: &Text, name: &Text, members: &[Member]) {
        let [newest, older @ ..] = [Kind::PodGroupV1Beta1, Kind::PodGroupV1Alpha3, Kind::PodGroupV1Alpha2]
            .map(|kind| ObjectKey { kind, namespace: namespace.clone(), name: name.clone() });
        let leaf = [&newest].into_iter().chain(&older).find(|key| self.spec(key).is_some()).unwrap_or(&newest).clone();
        self.members.insert(leaf.clone(), uids(members));
        let mut top = leaf.clone();
        for _ in 1..MAX_LEVELS {
            let Some(parent) = self.parent(&top) else { break };
            self.children.entry(parent.clone()).or_default().insert(top);
            top = parent;
        }
        // If the parents form a loop there is no root, so the error is reported on the PodGroup itself.
        let root = if self.parent(&top).is_none() { top } else { leaf.clone() };
        self.roots.entry(root).or_default().push(leaf);
    }

    pub(super) fn gangs(&self) -> impl Iterator<Item = Gang> {
        self.roots.iter().map(|(key, leaves)| {
            let mut indivisible = false;
            let root = match self.parent(key) {
                Some(_) => Err(invalid("spec.parentCompositePodGroupName", "leads into a loop, or too many levels")),
                None => self.group(key, &mut indivisible).map(|root| Group { name: Text::default(), ..root }),
            };
            let members = || leaves.iter().flat_map(|leaf| &self.members[leaf]).cloned().collect();
            Gang { indivisible, ..gang(self.store, key, root, members) }
        })
    }

    fn spec(&self, key: &ObjectKey) -> Option<&'a wire::PodGroupSpec> {
        self.store.get::<wire::PodGroup>(key).map(|group| &group.spec)
    }

    fn parent(&self, key: &ObjectKey) -> Option<ObjectKey> {
        let name = Some(&self.spec(key)?.parent_composite_pod_group_name).filter(|name| !name.is_empty())?;
        Some(ObjectKey::new(Kind::CompositePodGroup, &key.namespace, name))
    }

    fn group(&self, key: &ObjectKey, indivisible: &mut bool) -> Result<Group, GangObstacle> {
        let spec = self.spec(key).ok_or(GangObstacle::Missing)?;
        *indivisible |= spec.disruption_mode.as_ref().is_some_and(wire::DisruptionMode::is_whole_group);
        let policy = spec.scheduling_policy.gang.clone().unwrap_or_default();
        let is_leaf = key.kind != Kind::CompositePodGroup;
        let children = self.children.get(key).into_iter().flatten();
        let topology = spec.scheduling_constraints.topology.iter().filter(|it| !it.key.is_empty());
        Ok(Group {
            name: if is_leaf { key.name.clone() } else { format!("{}/", key.name).into() },
            members: self.members.get(key).cloned().unwrap_or_default(),
            min_members: minimum("spec.schedulingPolicy.gang.minCount", policy.min_count)?.unwrap_or(0),
            groups: children.map(|child| self.group(child, indivisible)).collect::<Result<_, _>>()?,
            min_groups: minimum("spec.schedulingPolicy.gang.minGroupCount", policy.min_group_count)?.or(Some(0)),
            topology_keys: topology.map(|it| keys::modern(&it.key).into()).collect(),
            ..Group::default()
        })
    }
}
