//! Pods that need their nodes all together or not at all, whichever API says so.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Labels, Owner, Pod, Role, Snapshot, Text, Timestamp};

/// The most members that one gang may ask for.
pub const MAX_GANG: u64 = 100_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gang {
    /// The object that declares it.
    pub object: Owner,
    /// Unique within a snapshot, and new whenever the object is.
    pub uid: Text,
    /// Among gangs of one priority, older ones go first.
    pub created: Option<Timestamp>,
    pub root: Group,
    pub supply: Supply,
    /// No member may be evicted without the others.
    pub indivisible: bool,
    /// Why none of its pods gets a node.
    pub obstacle: Option<GangObstacle>,
}

/// A gang, or a part of it with a minimum of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Group {
    /// Unique within the gang. Empty for a root that stands for the whole object.
    pub name: Text,
    /// The uids of its own pods, bound or not. One that the snapshot has nowhere does not count.
    pub members: Vec<Text>,
    /// How many of `members` it needs.
    pub min_members: u32,
    /// Members that do not exist yet. It needs them all.
    pub sets: Vec<PodSet>,
    pub groups: Vec<Group>,
    /// How many of `groups` it needs. `None` is all.
    pub min_groups: Option<u32>,
    /// The labels in which the nodes of all its members, and of its groups' members, must agree.
    pub topology_keys: Vec<Text>,
    /// Values of those labels that are already decided, even if no member is on such a node yet.
    pub domain: Labels,
}

/// Virtual members of one shape.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSet {
    /// Its uid is unique within a snapshot.
    pub template: Arc<Pod>,
    pub count: u32,
    /// How many an earlier plan put on each node, by the name of the node or of its claim. They are tried there first.
    pub booked: BTreeMap<Text, u32>,
}

/// Where a gang's room may come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Supply {
    /// Free room, and new nodes for the rest.
    #[default]
    Launch,
    /// Free room alone.
    Check,
    /// Free room that was promised to it. It keeps whatever part of that is left.
    Booked,
}

/// A problem with a gang's objects that no node would solve. Displays as a clause whose subject is the gang.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum GangObstacle {
    #[error("does not exist")]
    Missing,
    #[error("has a mistake: {field} {problem}")]
    Invalid { field: Text, problem: Text },
    #[error("asks for {count} pods, and at most {most} can be planned")]
    TooLarge { count: u64, most: u64 },
    #[error("had its nodes taken back unused, and gets no others before {until:.0}")]
    BackOff { until: crate::Timestamp },
}

impl Gang {
    pub fn new(object: Owner, uid: Text, root: Group) -> Self {
        Self { object, uid, created: None, root, supply: Supply::Launch, indivisible: false, obstacle: None }
    }

    /// Whether the pod is a member, real or virtual.
    pub fn has(&self, pod: &Pod) -> bool {
        let has = |group: &&Group| group.members.contains(&pod.uid) || group.sets.iter().any(|set| set.has(pod));
        self.root.all().iter().any(has)
    }
}

impl Group {
    /// Itself and all below it.
    pub fn all(&self) -> Vec<&Self> {
        let mut all = vec![self];
        let mut next = 0;
        while let Some(&group) = all.get(next) {
            all.extend(&group.groups);
            next += 1;
        }
        all
    }

    /// How many virtual members it and those below it have.
    pub fn virtual_count(&self) -> u64 {
        self.all().iter().flat_map(|group| &group.sets).map(|set| u64::from(set.count)).sum()
    }
}

impl PodSet {
    pub fn uid_of(&self, index: u32) -> Text {
        format!("{}#{index}", self.template.uid).into()
    }

    /// Whether the pod is one of this set's.
    pub fn has(&self, pod: &Pod) -> bool {
        pod.uid.rsplit_once('#').is_some_and(|(set, _)| *set == *self.template.uid)
    }

    fn pod(&self, index: u32, gang: &Arc<Owner>) -> Arc<Pod> {
        Arc::new(Pod {
            name: format!("{}-{index}", self.template.name).into(),
            uid: self.uid_of(index),
            role: Role::Placeholder,
            owner: Some(gang.clone()),
            ..Pod::clone(&self.template)
        })
    }
}

impl Snapshot {
    /// The snapshot with each virtual member as a pending placeholder that its gang's object owns. A gang that is too
    /// large for that, alone or after the older ones, gets an obstacle instead. It is idempotent.
    pub fn with_virtual_members(&self) -> Cow<'_, Self> {
        let counts = self.gangs.iter().map(|gang| gang.root.virtual_count()).enumerate();
        let mut asking: Vec<_> = counts.filter(|&(at, count)| count > 0 && self.gangs[at].obstacle.is_none()).collect();
        if asking.is_empty() {
            return Cow::Borrowed(self);
        }
        asking.sort_by_key(|&(at, _)| (self.gangs[at].created, &self.gangs[at].object));
        let mut snapshot = self.clone();
        let owners: BTreeSet<_> = asking.iter().map(|&(at, _)| Some(&self.gangs[at].object)).collect();
        snapshot.pending.retain(|pod| pod.role != Role::Placeholder || !owners.contains(&pod.owner.as_deref()));
        let mut room = 10 * MAX_GANG;
        for (at, count) in asking {
            let (gang, most) = (&self.gangs[at], room.min(MAX_GANG));
            if count > most {
                Arc::make_mut(&mut snapshot.gangs[at]).obstacle = Some(GangObstacle::TooLarge { count, most });
                continue;
            }
            room -= count;
            let owner = Arc::new(gang.object.clone());
            for set in gang.root.all().iter().flat_map(|group| &group.sets) {
                snapshot.pending.extend((0..set.count).map(|index| set.pod(index, &owner)));
            }
        }
        Cow::Owned(snapshot)
    }
}

impl fmt::Display for Gang {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object.fmt(f)
    }
}
