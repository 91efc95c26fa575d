//! The changes that might overcome each refusal, the least drastic first. Each comes with the snapshot that has it.

use std::sync::Arc;

use joiner_model::{
    Amount, Inputs, Obstacle, Pod, Pool, Preferred, Refusal, Requirement, Selector, Shape, Snapshot, Spread, Text,
    Toleration, TolerationMatch, Unschedulable, keys,
};
use joiner_planner::{Constraint, Elimination};

use super::{Edit, fixes, gangs, objects};
use crate::words::workload_object;
use crate::{change, kind};

type Change = (Edit, Snapshot);

pub(super) struct Subject<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) inputs: &'a Inputs,
    pub(super) pod: &'a Arc<Pod>,
}

impl Subject<'_> {
    pub(super) fn changes(&self, why: &Unschedulable, refused: Option<(&Text, &Refusal)>) -> Vec<Change> {
        match (why, refused) {
            (Unschedulable::Obstacle(obstacle), _) => self.remove_obstacle(obstacle).into_iter().collect(),
            (Unschedulable::Gang { gang, why: refusal }, None) => match kind::cause(why) {
                Unschedulable::Obstacle(obstacle) => self.remove_obstacle(obstacle).into_iter().collect(),
                _ => gangs::changes(self.snapshot, gang, refusal),
            },
            (_, Some((pool, refusal))) => {
                self.snapshot.pool(pool).map(|pool| self.overcome(pool, refusal)).unwrap_or_default()
            }
            _ => Vec::new(),
        }
    }

    fn remove_obstacle(&self, obstacle: &Obstacle) -> Option<Change> {
        let (edit, mut snapshot) = match obstacle {
            Obstacle::RestrictedLabel { key } => self.unselect(key),
            Obstacle::Invalid { field, .. } => self.in_pod(format!("remove the mistake in {field}"), |_| {}),
            Obstacle::ResourceClaims => self.in_pod("remove its resourceClaims".to_owned(), |_| {}),
            Obstacle::Volume { claim, .. } => {
                let object = format!("PersistentVolumeClaim {}/{claim}", self.pod.namespace);
                (Edit { object, change: "have it exist and be usable".to_owned() }, self.snapshot.clone())
            }
            // What a corrected ResourceClaim would ask for is not known, so only dropping it can be tried.
            Obstacle::Device { object, .. } | Obstacle::UnsimulatedDevice { object, .. } => {
                self.in_pod(format!("do without {object}"), |_| {})
            }
            Obstacle::BackOff { .. } => return None,
        };
        change::pods(&mut snapshot, |pod| pod.obstacle.as_deref() == Some(obstacle), |pod| pod.obstacle = None);
        Some((edit, snapshot))
    }

    fn overcome(&self, pool: &Pool, refusal: &Refusal) -> Vec<Change> {
        let only = match refusal {
            Refusal::NoInstanceTypes | Refusal::Unavailable | Refusal::NoSingleType | Refusal::TooLarge { .. } => {
                return self.widen(pool);
            }
            Refusal::Label { key, wanted } => return [self.allow(pool, key, wanted), self.widen(pool)].concat(),
            Refusal::Unusable(why) => {
                self.in_pool(pool, format!("repair it, since it {why}"), |pool| pool.unusable = None)
            }
            Refusal::Static => {
                let replicas = pool.replicas.unwrap_or(0).saturating_add(1);
                self.in_pool(pool, format!("raise replicas to {replicas}"), |pool| pool.replicas = Some(replicas))
            }
            Refusal::Limit { resource, limit } => self.raise_limit(pool, resource, *limit),
            Refusal::MaxSpot => self.in_pool(pool, "remove its max-spot".to_owned(), |pool| pool.max_spot = None),
            Refusal::Quota { quota, resource, .. } => {
                let mut snapshot = self.snapshot.clone();
                let named = snapshot.quotas.iter_mut().filter(|it| it.name == *quota);
                named.for_each(|it| Arc::make_mut(it).limits.retain(|key, _| key != resource));
                let change = format!("raise or remove its {resource} limit");
                (Edit { object: format!("CapacityQuota {quota}"), change }, snapshot)
            }
            Refusal::MinValues { key, found, .. } => {
                let lower = |pool: &mut Pool| pool.min_values.extend([(key.clone(), *found)]);
                self.in_pool(pool, format!("lower minValues of {key} to {found}"), lower)
            }
            Refusal::Taint(taint) => self.in_pod(format!("tolerate {taint}"), |shape| {
                let (key, value) = (Some(taint.key.clone()), TolerationMatch::Equal(taint.value.clone()));
                shape.tolerations.insert(Toleration { key, value, effect: Some(taint.effect) });
            }),
            Refusal::NoTerm => {
                self.in_pod("remove its required node affinity".to_owned(), |it| it.nodes = Selector::default())
            }
            Refusal::HostPort { port } => {
                self.in_pod(format!("give up hostPort {port}"), |it| it.host_ports.retain(|it| it.port != *port))
            }
            Refusal::Spread { key } => self.in_pod(format!("make its spread over {key} ScheduleAnyway"), |shape| {
                let soften = |spread: &Spread| Spread { hard: spread.hard && spread.key != *key, ..spread.clone() };
                shape.spreads = shape.spreads.iter().map(soften).collect();
            }),
            Refusal::Affinity { key } => self.in_pod(format!("make its pod affinity on {key} preferred"), |shape| {
                let terms = shape.affinity.extract_if(|term| term.key == *key);
                shape.preferred_affinity.extend(terms.map(|term| Preferred { weight: 100, term }));
            }),
            Refusal::AntiAffinity { key } => {
                self.in_pod(format!("make its anti-affinity on {key} preferred"), |shape| {
                    let terms = shape.anti_affinity.extract_if(|term| term.key == *key);
                    shape.preferred_anti_affinity.extend(terms.map(|term| Preferred { weight: 100, term }));
                })
            }
            Refusal::DaemonTooLarge { daemon, resource, .. } => {
                let mut snapshot = self.snapshot.clone();
                for it in snapshot.daemons.iter_mut().filter(|it| format!("{}/{}", it.namespace, it.name) == **daemon) {
                    Arc::make_mut(&mut Arc::make_mut(it).shape).requests.set(resource.clone(), 0);
                }
                (Edit { object: format!("DaemonSet {daemon}"), change: format!("request less {resource}") }, snapshot)
            }
            Refusal::SharedVolume { claim } => {
                let mut snapshot = self.snapshot.clone();
                let uses_it = |pod: &Pod| pod.single_node_claims.contains(claim);
                change::pods(&mut snapshot, uses_it, |pod| pod.single_node_claims.retain(|it| it != claim));
                let object = format!("PersistentVolumeClaim {claim}");
                (Edit { object, change: "give each pod a claim of its own, or use ReadWriteMany".to_owned() }, snapshot)
            }
            Refusal::Effort => return Vec::new(),
            Refusal::Repelled { key } => self.drop_anti_affinity(key),
            Refusal::MissingFeature { feature } => {
                self.in_pod(format!("do without {feature}"), |shape| shape.features.retain(|it| it != feature))
            }
            Refusal::TooManyVolumes { driver, most, .. } => {
                let (edit, mut snapshot) = self.in_pod(format!("mount at most {most} volumes of {driver}"), |_| {});
                let is_it = |pod: &Pod| pod.uid == self.pod.uid;
                change::pods(&mut snapshot, is_it, |pod| {
                    let mut room = 0..*most;
                    pod.volumes.retain(|volume| volume.driver != *driver || room.next().is_some());
                });
                (edit, snapshot)
            }
            Refusal::Devices(_) => {
                let without = self.in_pod("ask for no devices".to_owned(), |shape| shape.devices = None);
                return [self.widen(pool), vec![without]].concat();
            }
            Refusal::FeaturesUnknown => return Vec::new(),
        };
        vec![only]
    }

    /// Lets the pool have the value that the pod wants.
    fn allow(&self, pool: &Pool, key: &Text, wanted: &Requirement) -> Vec<Change> {
        let is_own = pool.labels.contains_key(key) || **key == *keys::NODE_POOL;
        let Some(values) = wanted.listed().filter(|values| !values.is_empty() && !is_own) else { return Vec::new() };
        let allowed = pool.requirements.get(key).and_then(Requirement::listed).into_iter().flatten();
        let both = Requirement::one_of(allowed.chain(values).cloned());
        vec![self.in_pool(pool, format!("require {key} {both}"), |pool| {
            pool.requirements.remove(key);
            pool.requirements.require(key.clone(), both.clone());
        })]
    }

    /// Gives up one of the constraints that rule out instance types: the pool's, and then the pod's.
    fn widen(&self, pool: &Pool) -> Vec<Change> {
        let by_pool = joiner_planner::explain_types(self.snapshot, self.inputs, self.pod);
        let eliminations = by_pool.iter().filter(|it| it.pool == pool.name).flat_map(|it| &it.eliminations);
        let give_up = |Elimination { by, left, .. }: &Elimination| match by {
            Constraint::PoolRequirement(key, _) if pool.requirements.get(key).is_some() => {
                let remove = |pool: &mut Pool| drop(pool.requirements.remove(key));
                Some(self.in_pool(pool, format!("remove its requirement on {key}"), remove))
            }
            Constraint::Selector(key, _) => Some(self.unselect(key)),
            Constraint::Volume(key, _) if *left == 0 => {
                let change = format!("use a volume that is not tied to one {key}");
                Some(self.in_pod(change, |shape| shape.volume_nodes = Selector::default()))
            }
            Constraint::Request { resource, most, .. } if *left == 0 && **resource != *keys::PODS => {
                let change = match most {
                    0 => format!("request no {resource}"),
                    _ => format!("request at most {} {resource} in all", Amount(resource, *most)),
                };
                Some(self.in_pod(change, |shape| shape.requests.set(resource.clone(), *most)))
            }
            _ => None,
        };
        eliminations.filter_map(give_up).collect()
    }

    /// Raises the limit to the least whole amount with which the pod schedules, by binary search.
    fn raise_limit(&self, pool: &Pool, resource: &Text, limit: i64) -> Change {
        let unit = match &**resource {
            keys::CPU => 1000,
            keys::MEMORY | keys::EPHEMERAL_STORAGE => 1 << 30,
            _ => 1,
        };
        let raised = |units: i64| {
            let amount = units.saturating_mul(unit);
            let change = format!("raise its {resource} limit to {}", Amount(resource, amount));
            self.in_pool(pool, change, |pool| pool.limits.extend([(resource.clone(), amount)]))
        };
        let is_enough = |(_, snapshot): &Change| fixes::outcome(snapshot, self.inputs, self.pod).is_ok();
        let unlimited = self
            .in_pool(pool, format!("remove its {resource} limit"), |pool| pool.limits.retain(|it, _| it != resource));
        let mut low = limit / unit;
        let mut steps = (0..12).map(|power| low.saturating_add(1 << (2 * power)));
        let Some(mut high) = is_enough(&unlimited).then(|| steps.find(|&units| is_enough(&raised(units)))).flatten()
        else {
            return unlimited;
        };
        while high - low > 1 {
            let middle = low + (high - low) / 2;
            *(if is_enough(&raised(middle)) { &mut high } else { &mut low }) = middle;
        }
        raised(high)
    }

    fn drop_anti_affinity(&self, key: &Text) -> Change {
        let repels = |term: &_| objects::repels(term, self.pod, key);
        let stop = |shape: &mut Arc<Shape>| Arc::make_mut(shape).anti_affinity.retain(|term| !repels(term));
        let mut snapshot = self.snapshot.clone();
        change::pods(&mut snapshot, |pod| pod.shape.anti_affinity.iter().any(repels), |pod| stop(&mut pod.shape));
        snapshot.daemons.iter_mut().for_each(|daemon| stop(&mut Arc::make_mut(daemon).shape));
        let object = objects::repellers(self.snapshot, self.pod, key).join(", ");
        (Edit { object, change: format!("remove the anti-affinity on {key} that selects this pod") }, snapshot)
    }

    fn unselect(&self, key: &Text) -> Change {
        self.in_pod(format!("stop selecting nodes by {key}"), |shape| {
            let mut terms = shape.nodes.terms().to_vec();
            terms.iter_mut().for_each(|term| drop(term.remove(key)));
            shape.nodes = Selector::any_of(terms);
        })
    }

    /// Applies the change to all pods of the workload, as an edit to their template would.
    fn in_pod(&self, change: String, apply: impl Fn(&mut Shape)) -> Change {
        let mut snapshot = self.snapshot.clone();
        let is_meant = |pod: &Pod| pod.uid == self.pod.uid || (pod.owner.is_some() && pod.owner == self.pod.owner);
        change::pods(&mut snapshot, is_meant, |pod| apply(Arc::make_mut(&mut pod.shape)));
        (Edit { object: workload_object(self.pod), change }, snapshot)
    }

    fn in_pool(&self, pool: &Pool, change: String, apply: impl Fn(&mut Pool)) -> Change {
        let mut snapshot = self.snapshot.clone();
        change::pool(&mut snapshot, &pool.name, apply);
        (Edit { object: objects::pool(&pool.name), change }, snapshot)
    }
}
