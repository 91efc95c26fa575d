//! KAI Scheduler's PodGroups.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_model::{Gang, GangObstacle, Group, Pod, Text, keys};

use super::{MAX_LEVELS, Member, MemberState, invalid, minimum, uids};
use crate::store::Store;
use crate::wire::{KaiConstraint, KaiGroup, KaiSpec, KaiTopology};
use crate::{Kind, ObjectKey};

const OVER_QUOTA: &str = "is over the quota or the limit of its KAI queue";

/// Moves to `withheld` the members that KAI would not place on any node.
pub(super) fn gang(
    store: &Store,
    namespace: &Text,
    name: &Text,
    members: &mut Vec<Member>,
    withheld: &mut Vec<(Arc<Pod>, &'static str)>,
) -> Gang {
    let key = ObjectKey::new(Kind::KaiPodGroup, namespace, name);
    let object = store.get::<KaiGroup>(&key);
    let subgroups = object.map_or(&[][..], |object| &object.spec.sub_groups);
    let mut children = BTreeMap::<&str, Vec<_>>::new();
    subgroups.iter().for_each(|subgroup| children.entry(&subgroup.parent).or_default().push(subgroup));
    let leaves: BTreeSet<_> = subgroups.iter().map(|it| &it.name).filter(|it| !children.contains_key(&***it)).collect();

    // KAI stops updating the group's condition once a member has a node.
    let queue_problem =
        object.filter(|_| members.iter().all(|member| member.state != MemberState::Bound)).and_then(queue_problem);
    members.retain(|Member { pod, gang_ref, state }| {
        let lacks_leaf = !leaves.is_empty() && !leaves.contains(&gang_ref.subgroup);
        let why = (queue_problem.or(gang_ref.over_quota.then_some(OVER_QUOTA)))
            .or(lacks_leaf.then_some("is in none of the innermost subgroups of its PodGroup"))
            .filter(|_| *state != MemberState::Bound);
        withheld.extend(why.filter(|_| *state == MemberState::Waiting).map(|why| (Arc::clone(pod), why)));
        why.is_none()
    });

    let mut tree = Tree { store, children, members: BTreeMap::new() };
    for member in members.iter() {
        let subgroup = if subgroups.is_empty() { "" } else { &*member.gang_ref.subgroup };
        tree.members.entry(subgroup).or_default().push(member.pod.uid.clone());
    }
    let root = object.ok_or(GangObstacle::Missing).and_then(|object| {
        let names: BTreeSet<_> = subgroups.iter().map(|it| &it.name).filter(|name| !name.is_empty()).collect();
        if names.len() < subgroups.len() {
            return Err(invalid("spec.subGroups", "needs a name of its own for each subgroup"));
        }
        let root = tree.group("", &object.spec, 1)?;
        let reached: BTreeSet<_> = root.all().into_iter().map(|group| &group.name).collect();
        match names.into_iter().find(|name| !reached.contains(name)) {
            Some(name) => Err(invalid("spec.subGroups", format!("gives {name} a parent that is absent, or below it"))),
            None => Ok(root),
        }
    });
    super::gang(store, &key, root, || uids(members))
}

/// Why no node would help, by the group's own condition.
fn queue_problem(group: &KaiGroup) -> Option<&'static str> {
    let conditions = group.status.scheduling_conditions.iter();
    let latest = conditions.rev().find(|it| it.type_ == "UnschedulableOnNodePool").filter(|it| it.status != "False")?;
    latest.reasons.iter().find_map(|it| match it.reason.as_str() {
        "NonPreemptibleOverQuota" | "OverLimit" => Some(OVER_QUOTA),
        "QueueDoesNotExist" => Some("is in a KAI queue that does not exist"),
        _ => None,
    })
}

/// Subgroups by the name of their parent, and members by that of their subgroup.
struct Tree<'a> {
    store: &'a Store,
    children: BTreeMap<&'a str, Vec<&'a KaiSpec>>,
    members: BTreeMap<&'a str, Vec<Text>>,
}

impl Tree<'_> {
    fn group(&mut self, name: &str, spec: &KaiSpec, level: usize) -> Result<Group, GangObstacle> {
        if level > MAX_LEVELS {
            return Err(invalid("spec.subGroups", format!("has more than {MAX_LEVELS} levels")));
        }
        let field =
            |field| if name.is_empty() { format!("spec.{field}") } else { format!("{field} of subgroup {name}") };
        let children = self.children.remove(name).unwrap_or_default();
        let min_members = minimum(&field("minMember"), spec.min_member)?.unwrap_or(1);
        Ok(Group {
            name: name.into(),
            members: self.members.remove(name).unwrap_or_default(),
            // Only leaf subgroups have pods, so a parent's minimum follows from theirs.
            min_members: if children.is_empty() { min_members } else { 0 },
            min_groups: minimum(&field("minSubGroup"), spec.min_sub_group)?.filter(|_| !children.is_empty()),
            groups: children.iter().map(|it| self.group(&it.name, it, level + 1)).collect::<Result<_, _>>()?,
            topology_keys: self
                .keys(&spec.topology_constraint)
                .map_err(|it| invalid(&field("topologyConstraint"), it))?,
            ..Group::default()
        })
    }

    /// A domain is named by the required level together with those above it: two zones may each have a `rack-1`.
    fn keys(&self, constraint: &KaiConstraint) -> Result<Vec<Text>, String> {
        let KaiConstraint { topology, required_topology_level: level } = constraint;
        if topology.is_empty() || level.is_empty() {
            return Ok(Vec::new());
        }
        let object = self.store.get::<KaiTopology>(&ObjectKey::global(Kind::KaiTopology, topology));
        let levels = &object.ok_or_else(|| format!("names the Topology {topology}, which does not exist"))?.spec.levels;
        let depth = levels.iter().position(|it| it.node_label == *level || it.alias == *level);
        let depth = depth.ok_or_else(|| format!("requires {level}, which is no level of the Topology {topology}"))?;
        Ok(levels[..=depth].iter().map(|it| keys::modern(&it.node_label).into()).collect())
    }
}
