//! Gathers pods into gangs. Each API has an adapter that turns its objects into a tree of groups.

mod kai;
mod native;

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_model::{Gang, GangObstacle, Group, MAX_GANG, Pod, Text};
use rustc_hash::FxHashSet;

use crate::pod::{GangRef, MemberState, Pods, Target};
use crate::store::Store;
use crate::{Kind, Note, ObjectKey, Remark, wire};

/// Groups lie at most this deep, which bounds the search for their domains.
const MAX_LEVELS: usize = 8;

struct Member<'a> {
    pod: &'a Arc<Pod>,
    gang_ref: &'a GangRef,
    state: MemberState,
}

/// The pods that gangs added to, or took from, the last snapshot's pending pods.
#[derive(Debug, Default)]
pub(crate) struct Gangs {
    added: FxHashSet<ObjectKey>,
    withheld: Vec<(Arc<Pod>, &'static str)>,
}

impl Gangs {
    /// Adds to `pending` the members that their scheduler has not tried, and removes those that no node would help.
    /// `expanded` are the members that were made from workload manifests.
    pub(crate) fn gather<'a>(
        &mut self,
        store: &Store,
        pods: &'a Pods,
        expanded: impl Iterator<Item = (&'a GangRef, &'a Arc<Pod>)>,
        pending: &mut Vec<Arc<Pod>>,
    ) -> Vec<Arc<Gang>> {
        *self = Self::default();
        let mut by_target = BTreeMap::<_, Vec<_>>::new();
        for (gang_ref, pod, state) in
            pods.members().chain(expanded.map(|(gang_ref, pod)| (gang_ref, pod, MemberState::Waiting)))
        {
            by_target.entry((&gang_ref.namespace, &gang_ref.target)).or_default().push(Member { pod, gang_ref, state });
        }
        let (mut gangs, mut forest) = (Vec::new(), native::Forest::new(store));
        for (&(namespace, target), members) in &mut by_target {
            match target {
                Target::Workload { name, group, replica } => {
                    gangs.push(native::of_workload(store, namespace, name, group, replica, members));
                }
                Target::PodGroup(name) => forest.add(namespace, name, members),
                Target::Coscheduling(name) => gangs.push(of_coscheduling(store, namespace, name, members)),
                Target::Kai(name) => gangs.push(kai::gang(store, namespace, name, members, &mut self.withheld)),
            }
        }
        gangs.extend(forest.gangs());
        gangs.retain(|gang| !is_trivial(gang));

        if !self.withheld.is_empty() {
            let withheld: FxHashSet<_> = self.withheld.iter().map(|(pod, _)| &pod.uid).collect();
            pending.retain(|pod| !withheld.contains(&pod.uid));
        }
        self.add_unmarked(&gangs, by_target.values().flatten(), pending);
        gangs.into_iter().map(Arc::new).collect()
    }

    /// A scheduler may give up on a gang at its first member that does not fit, and never mark the rest.
    fn add_unmarked<'a>(
        &mut self,
        gangs: &[Gang],
        members: impl Iterator<Item = &'a Member<'a>>,
        pending: &mut Vec<Arc<Pod>>,
    ) {
        let unbound = members.filter(|member| member.state != MemberState::Bound);
        let unbound: BTreeMap<_, _> = unbound.map(|member| (&member.pod.uid, member)).collect();
        for groups in gangs.iter().filter(|_| !unbound.is_empty()).map(|gang| gang.root.all()) {
            let own = || groups.iter().flat_map(|group| &group.members).filter_map(|uid| unbound.get(uid));
            if own().any(|member| member.state == MemberState::Waiting) {
                for Member { pod, .. } in own().filter(|member| member.state == MemberState::Unmarked) {
                    self.added.insert(ObjectKey::of_pod(pod));
                    pending.push(Arc::clone(pod));
                }
            }
        }
    }

    /// Corrects the notes on which pods get no node, for the pods that were added or withheld.
    pub(crate) fn correct_notes(&self, notes: &mut Vec<Note>) {
        notes.retain(|note| !(matches!(note.remark, Remark::NotDemand { .. }) && self.added.contains(&note.object)));
        notes.extend(self.withheld.iter().map(|(pod, why)| Remark::NotDemand { why }.about(&ObjectKey::of_pod(pod))));
    }
}

/// KAI Scheduler puts every pod in a PodGroup, and most of those ask for nothing.
fn is_trivial(Gang { root, indivisible, obstacle, .. }: &Gang) -> bool {
    root.min_members <= 1
        && root.groups.is_empty()
        && root.topology_keys.is_empty()
        && !indivisible
        && obstacle.is_none()
}

fn of_coscheduling(store: &Store, namespace: &Text, name: &Text, members: &[Member]) -> Gang {
    let key = ObjectKey::new(Kind::CoschedulingPodGroup, namespace, name);
    let object = store.get::<wire::CoschedulingGroup>(&key).ok_or(GangObstacle::Missing);
    let root = object.and_then(|it| Ok(flat(minimum("spec.minMember", it.spec.min_member)?.unwrap_or(0), members)));
    gang(store, &key, root, || uids(members))
}

/// A gang with missing or invalid objects still lists its members, so that they get no new node and are not evicted.
fn gang(
    store: &Store,
    key: &ObjectKey,
    root: Result<Group, GangObstacle>,
    members: impl FnOnce() -> Vec<Text>,
) -> Gang {
    let metadata = store.body(key).map(|body| body.meta());
    let uid = format!("{:?}/{}/{}/{}", key.kind, key.namespace, key.name, metadata.map_or("", |it| &it.uid));
    let obstacle = root.as_ref().err().cloned();
    let root = root.unwrap_or_else(|_| Group { members: members(), ..Group::default() });
    Gang {
        created: metadata.and_then(|it| it.creation_timestamp),
        obstacle,
        ..Gang::new(key.as_owner(), uid.into(), root)
    }
}

fn flat(min_members: u32, members: &[Member]) -> Group {
    Group { members: uids(members), min_members, ..Group::default() }
}

fn uids(members: &[Member]) -> Vec<Text> {
    members.iter().map(|member| member.pod.uid.clone()).collect()
}

fn minimum(field: &str, given: Option<i64>) -> Result<Option<u32>, GangObstacle> {
    match given.map(u64::try_from) {
        Some(Err(_)) => Err(invalid(field, "is negative; write 0 or more")),
        Some(Ok(count)) if count > MAX_GANG => Err(GangObstacle::TooLarge { count, most: MAX_GANG }),
        _ => Ok(given.map(|count| count as u32)),
    }
}

pub(crate) fn invalid(field: &str, problem: impl Into<Text>) -> GangObstacle {
    GangObstacle::Invalid { field: field.into(), problem: problem.into() }
}
