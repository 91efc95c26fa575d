//! Divides among pending pods what only one of them can have: a free volume, or a ReadWriteOncePod claim.

use std::cmp::Reverse;
use std::sync::Arc;

use joiner_model::{Obstacle, Pod, Selector, Shape, Text};
use rustc_hash::FxHashMap;

use super::resolve::{ContestedVolumes, UnboundClaim};
use super::table::Pods;
use crate::ObjectKey;
use crate::fit_bounds::FitBounds;
use crate::selectors::union;
use crate::store::Store;

/// The most sets of volumes that one pod gets to choose from.
const MAX_CHOICES: usize = 32;

/// Restricts each pod to the nodes of the volumes that it is given, or sets its obstacle. `contested` is by uid.
pub(crate) fn assign_volumes(
    pending: &mut [Arc<Pod>],
    contested: &FxHashMap<&Text, &ContestedVolumes>,
    pods: &Pods,
    store: &Store,
    bounds: FitBounds,
) {
    if contested.is_empty() {
        return;
    }
    let with_claims = pending.iter_mut().filter_map(|pod| Some((*contested.get(&pod.uid)?, pod)));
    let mut contenders: Vec<_> = with_claims.filter(|(_, pod)| !pod.fits_nowhere()).collect();
    contenders.sort_by_cached_key(|(claims, pod)| {
        let choices = claims.unbound.iter().map(|claim| claim.volumes.len()).min();
        (!bounds.may_hold(pod), Reverse(pod.shape.priority), choices, pod.to_string())
    });
    let mut users = FxHashMap::<&ObjectKey, String>::default();
    contenders.retain_mut(|(claims, pod)| {
        let running = |claim| pods.users(claim).next().map(|(_, user)| user.to_string());
        let mut taken = claims.single_pod.iter().filter_map(|it| Some((it, running(it).or(users.get(it).cloned())?)));
        match taken.next() {
            Some((claim, user)) => set_obstacle(pod, claim, format!("is ReadWriteOncePod, and pod {user} has it")),
            None => users.extend(claims.single_pod.iter().map(|claim| (claim, pod.to_string()))),
        }
        !pod.fits_nowhere() && !claims.unbound.is_empty()
    });
    if contenders.iter().map(|(claims, _)| claims.unbound.len()).sum::<usize>() > 1 {
        pick_volumes(&mut contenders, store, bounds);
    }
}

fn set_obstacle(pod: &mut Arc<Pod>, claim: &ObjectKey, problem: String) {
    let obstacle = Obstacle::Volume { claim: claim.name.clone(), problem: problem.into() };
    Arc::make_mut(pod).obstacle = Some(Box::new(obstacle));
}

/// The pods take turns to pick one volume for each of their claims.
fn pick_volumes(contenders: &mut [(&ContestedVolumes, &mut Arc<Pod>)], store: &Store, bounds: FitBounds) {
    let mut picker = Picker { store, bounds, owners: FxHashMap::default(), user_counts: FxHashMap::default() };
    contenders
        .iter()
        .flat_map(|(it, _)| &it.unbound)
        .for_each(|claim| *picker.user_counts.entry(&claim.key).or_default() += 1);
    let mut choices = vec![Vec::new(); contenders.len()];
    for round in 0..MAX_CHOICES {
        for ((claims, pod), own) in contenders.iter().zip(&mut choices).filter(|(_, own)| own.len() == round) {
            // Pods that share a claim must all count on the same volume.
            if round == 0 || claims.unbound.iter().all(|claim| picker.user_counts[&claim.key] == 1) {
                own.extend(picker.pick(&claims.unbound, &pod.shape));
            }
        }
    }
    for ((claims, pod), own) in contenders.iter_mut().zip(choices) {
        let provisioned = claims.unbound.iter().fold(Selector::default(), |all, claim| all.and(&claim.provisioned));
        let volume_nodes = pod.shape.volume_nodes.and(&union(own.into_iter().chain([provisioned])));
        if volume_nodes.is_possible() {
            Arc::make_mut(&mut Arc::make_mut(pod).shape).volume_nodes = volume_nodes;
        } else {
            let problem =
                "matches only PersistentVolumes that other claims need, or that the pod cannot reach; add one";
            set_obstacle(pod, &claims.unbound[0].key, problem.into());
        }
    }
}

struct Picker<'a> {
    store: &'a Store,
    bounds: FitBounds<'a>,
    /// By volume.
    owners: FxHashMap<&'a Text, &'a ObjectKey>,
    user_counts: FxHashMap<&'a ObjectKey, u32>,
}

impl<'a> Picker<'a> {
    /// Takes a volume for each claim, such that one node can mount them all. Returns the nodes that can.
    fn pick(&mut self, claims: &'a [UnboundClaim], shape: &Shape) -> Option<Selector> {
        let allowed = shape.nodes.and(&shape.volume_nodes);
        let (first, others) = claims.split_first()?;
        let (nodes, picks) = self.available_to(first).find_map(|(volume, mut nodes)| {
            let mut picks = vec![(volume, &first.key)];
            self.bounds.may_match(&allowed.and(&nodes)).then_some(())?;
            for claim in others {
                let unpicked =
                    self.available_to(claim).filter(|(volume, _)| picks.iter().all(|(own, _)| own != volume));
                let found = unpicked.map(|(volume, its)| (volume, nodes.and(&its))).find(|(_, it)| it.is_possible());
                picks.extend(found.as_ref().map(|(volume, _)| (*volume, &claim.key)));
                nodes = found.map_or_else(|| nodes.and(&claim.provisioned), |(_, both)| both);
            }
            allowed.and(&nodes).is_possible().then_some((nodes, picks))
        })?;
        self.owners.extend(picks);
        Some(nodes)
    }

    fn available_to(&self, claim: &'a UnboundClaim) -> impl Iterator<Item = (&'a Text, Selector)> {
        let own = || claim.volumes.iter().find(|volume| self.owners.get(volume) == Some(&&claim.key));
        let shared = (self.user_counts[&claim.key] > 1).then(own).flatten();
        let free =
            claim.volumes.iter().filter(move |it| shared.map_or(!self.owners.contains_key(it), |own| own == *it));
        free.filter_map(|name| Some((name, self.store.volume_nodes(name)?)))
    }
}
