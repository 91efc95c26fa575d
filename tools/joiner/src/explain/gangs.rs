//! The changes to a gang's own object that might get it its nodes.

use std::sync::Arc;

use joiner_model::{Gang, GangObstacle, GangRefusal, Group, Owner, Pod, Snapshot, Unschedulable};

use super::Edit;

/// The gang member that could not be placed, if that is why the gang gets nothing. The pools' refusals are about it.
pub(super) fn stuck_member<'s>(snapshot: &'s Snapshot, why: &Unschedulable) -> Option<&'s Arc<Pod>> {
    let Unschedulable::Gang { why, .. } = why else { return None };
    let GangRefusal::NoRoom { pod: stuck, .. } = &**why else { return None };
    snapshot.all_pods().find(|pod| pod.to_string() == **stuck)
}

pub(super) fn changes(snapshot: &Snapshot, object: &Owner, why: &GangRefusal) -> Vec<(Edit, Snapshot)> {
    let in_gang = |change: String, apply: &dyn Fn(&mut Gang)| {
        let mut snapshot = snapshot.clone();
        snapshot.gangs.iter_mut().filter(|gang| gang.object == *object).for_each(|gang| apply(Arc::make_mut(gang)));
        (Edit { object: object.to_string(), change }, snapshot)
    };
    let in_group = |name: &str, change: String, apply: &dyn Fn(&mut Group)| {
        let change = if name.is_empty() { change } else { format!("{change} in subgroup {name}") };
        in_gang(change, &|gang| {
            each_group(&mut gang.root, &|group| {
                if *group.name == *name {
                    apply(group);
                }
            });
        })
    };
    let without_key = |key: &str| {
        let forget = |group: &mut Group| group.topology_keys.retain(|own| **own != *key);
        in_gang(format!("stop requiring one {key}"), &|gang| each_group(&mut gang.root, &forget))
    };
    match why {
        GangRefusal::Obstacle(obstacle) => {
            let change = match obstacle {
                GangObstacle::Missing => "create it".to_owned(),
                GangObstacle::Invalid { field, .. } => format!("remove the mistake in {field}"),
                GangObstacle::TooLarge { most, .. } => format!("ask for at most {most} pods"),
                GangObstacle::BackOff { .. } => return Vec::new(),
            };
            vec![in_gang(change, &|gang| gang.obstacle = None)]
        }
        GangRefusal::TooFewMembers { group, found, .. } => {
            vec![in_group(group, format!("require only {found} pods"), &|group| group.min_members = *found)]
        }
        GangRefusal::TooFewGroups { group, found, .. } => {
            vec![in_group(group, format!("require only {found} subgroups"), &|group| group.min_groups = Some(*found))]
        }
        GangRefusal::NoDomain { key, .. } => vec![without_key(key)],
        GangRefusal::NoFreeRoom { domain, .. } | GangRefusal::NoRoom { domain, .. } => {
            domain.keys().map(|key| without_key(key)).collect()
        }
    }
}

fn each_group(group: &mut Group, apply: &dyn Fn(&mut Group)) {
    apply(group);
    group.groups.iter_mut().for_each(|child| each_group(child, apply));
}
