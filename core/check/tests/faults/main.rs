//! Each test breaks a sound plan, or the cluster under it, in one way, and expects the audit to say how.

mod gangs;
mod launches;
mod moves;
mod topology;

use std::collections::BTreeSet;
use std::sync::Arc;

use joiner_check::{Rule, audit, options};
use joiner_model::*;

const NOW: Timestamp = Timestamp::constant(1_767_614_400, 0);

/// One pool that sells 4 CPUs for $1 and 8 for $2, in zones a and b.
struct Case {
    snapshot: Snapshot,
    inputs: Inputs,
    plan: Plan,
}

fn cpus(count: i64) -> Resources {
    [(keys::CPU, count * 1000)].into_iter().collect()
}

fn dollars(amount: f64) -> Price {
    Price::from_dollars(amount)
}

fn only(key: &str, value: &str) -> Requirements {
    Requirements::from_labels(&labels([(key, value)]))
}

fn app(name: &str) -> PodSelector {
    PodSelector::in_namespace("default", only("app", name))
}

/// A pod of one CPU. Its `app` label is its name up to the dash.
fn pod(name: &str, edit: impl FnOnce(&mut Shape)) -> Pod {
    let mut shape = Shape { requests: cpus(1), ..Shape::default() };
    edit(&mut shape);
    let labels = Arc::new(labels([("app", name.split('-').next().unwrap_or_default())]));
    Pod {
        namespace: "default".into(),
        name: name.into(),
        uid: name.into(),
        labels,
        shape: Arc::new(shape),
        safe_to_evict: true,
        ..Pod::default()
    }
}

fn plain(name: &str) -> Pod {
    pod(name, |_| {})
}

fn in_turns(pods: &[Pod]) -> Vec<Assignment> {
    pods.iter().zip(0..).map(|(pod, turn)| Assignment { pod: Arc::new(pod.clone()), turn }).collect()
}

fn instance_type(name: &str, size: i64) -> InstanceType {
    let offering = |zone| Offering {
        labels: Arc::new(labels([(keys::ZONE, zone), (keys::CAPACITY_TYPE, keys::ON_DEMAND)])),
        price: dollars(size as f64 / 4.0),
        available: true,
        ..Offering::default()
    };
    InstanceType {
        name: name.into(),
        labels: Arc::new(labels([(keys::INSTANCE_TYPE, name)])),
        capacity: cpus(size),
        allocatable: cpus(size),
        offerings: vec![offering("a"), offering("b")],
        ..InstanceType::default()
    }
}

impl Case {
    fn new() -> Self {
        let types = vec![instance_type("small", 4), instance_type("large", 8)];
        let mut pool =
            Pool { name: "pool".into(), catalog: Arc::new(Catalog { types, ..Catalog::default() }), ..Pool::default() };
        pool.disruption.budgets.clear();
        let snapshot = Snapshot { pools: vec![Arc::new(pool)], ..Snapshot::default() };
        Self { snapshot, inputs: Inputs { now: NOW, ..Inputs::default() }, plan: Plan::default() }
    }

    fn pool(&mut self) -> &mut Pool {
        Arc::make_mut(&mut self.snapshot.pools[0])
    }

    fn types(&mut self) -> &mut [InstanceType] {
        &mut Arc::make_mut(&mut self.pool().catalog).types
    }

    fn node(&mut self, index: usize) -> &mut Node {
        Arc::make_mut(&mut self.snapshot.nodes[index])
    }

    /// A managed node of 8 CPUs that the plan keeps.
    fn with_node(mut self, name: &str, zone: &str, pods: &[Pod]) -> Self {
        self.snapshot.nodes.push(Arc::new(Node {
            name: name.into(),
            labels: labels([(keys::ZONE, zone), (keys::HOSTNAME, name)]),
            allocatable: cpus(8),
            capacity: cpus(8),
            price: Some(dollars(2.0)),
            ready: true,
            claim: Some(Claim { pool: Some("pool".into()), ..Claim::default() }),
            pods: Vec::from_iter(pods.iter().cloned().map(Arc::new)).into(),
            ..Node::default()
        }));
        let reason = KeepReason::NoCheaperFit { current: dollars(2.0), best: dollars(2.0) };
        self.plan.kept.push(Kept { node: name.into(), reason });
        self.plan.hourly_cost.before = self.plan.hourly_cost.before + dollars(2.0);
        self.add_cost(dollars(2.0))
    }

    fn add_cost(mut self, price: Price) -> Self {
        self.plan.hourly_cost.after = self.plan.hourly_cost.after + price;
        self
    }

    fn claim(&self, name: &str, types: &[&str], zones: &[&str], pods: &[Pod]) -> NewClaim {
        let listed = [(keys::INSTANCE_TYPE, types), (keys::ZONE, zones)];
        let mut claim = NewClaim {
            commitment: None,
            highest_price: Price::ZERO,
            name: name.into(),
            pool: "pool".into(),
            labels: labels([(keys::NODE_POOL, "pool")]),
            requirements: listed
                .map(|(key, values)| (key, Requirement::one_of(values.iter().copied())))
                .into_iter()
                .collect(),
            min_values: Default::default(),
            min_values_relaxed: false,
            drivers: Default::default(),
            requests: cpus(pods.iter().map(|pod| pod.shape.requests.get(keys::CPU) / 1000).sum()),
            expected: Choice {
                on_demand: None,
                instance_type: types[0].into(),
                labels: Labels::new(),
                price: Price::ZERO,
                allocatable: Resources::default(),
                daemon_overhead: Resources::default(),
            },
            largest_capacity: cpus(if types.contains(&"large") { 8 } else { 4 }),
            price_overlaid: false,
            capacity_overlaid: false,
            pods: in_turns(pods),
        };
        let cheapest = options(&self.snapshot, &claim).swap_remove(0);
        (claim.expected.price, claim.expected.allocatable) = (cheapest.price, cheapest.allocatable);
        claim
    }

    /// Pending pods, and a claim for them.
    fn launching(mut self, types: &[&str], zones: &[&str], pods: &[Pod]) -> Self {
        let claim = self.claim(&format!("pool-{}", self.plan.claims.len()), types, zones, pods);
        let price = claim.expected.price;
        self.snapshot.pending.extend(pods.iter().cloned().map(Arc::new));
        self.plan.claims.push(claim);
        self.add_cost(price)
    }

    /// Pending pods that go to an existing node.
    fn placing(mut self, node: &str, pods: &[Pod]) -> Self {
        self.snapshot.pending.extend(pods.iter().cloned().map(Arc::new));
        self.plan.placements.push(Placement { node: node.into(), pods: in_turns(pods) });
        self
    }

    fn refusing(mut self, pod: Pod, refusal: Refusal) -> Self {
        let (pod, reason) = (Arc::new(pod), Arc::new(Unschedulable::Refused(vec![("pool".into(), refusal)])));
        self.snapshot.pending.push(pod.clone());
        self.plan.unschedulable.push(Unplaced { pod, reason });
        self
    }

    #[track_caller]
    fn finds(&self, rules: &[Rule]) {
        let faults = audit(&self.snapshot, &self.inputs, &self.plan);
        let found: BTreeSet<_> = faults.iter().map(|fault| fault.rule).collect();
        assert_eq!(found, rules.iter().copied().collect(), "{faults:#?}");
    }

    /// The case is sound until `damage` is done, and then breaks just `rule`.
    #[track_caller]
    fn breaks(mut self, rule: Rule, damage: impl FnOnce(&mut Self)) {
        self.finds(&[]);
        damage(&mut self);
        self.finds(&[rule]);
    }
}
