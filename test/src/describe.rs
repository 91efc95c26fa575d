//! A snapshot and a plan in a few lines, for the message of a failed test.

use joiner_model::*;

fn join<T>(items: impl IntoIterator<Item = T>, show: impl Fn(T) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(", ")
}

fn short(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or(key)
}

/// The named parts that are not empty.
fn parts<const N: usize>(parts: [(&str, String); N]) -> String {
    parts.iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| format!(" {name}({text})")).collect()
}

fn flags<const N: usize>(flags: [(&str, bool); N]) -> String {
    flags.iter().filter(|(_, set)| *set).map(|(name, _)| format!(" {name}")).collect()
}

fn label_set(labels: &Labels) -> String {
    join(labels, |(key, value)| format!("{}={value}", short(key)))
}

fn amounts(resources: &Resources) -> String {
    join(resources.iter(), |(name, amount)| format!("{name} {}", Amount(name, amount)))
}

fn requirements(term: &Requirements) -> String {
    join(term.iter(), |(key, requirement)| format!("{} {requirement}", short(key)))
}

fn selector(selector: &Selector) -> String {
    selector.terms().iter().map(requirements).collect::<Vec<_>>().join(" OR ")
}

fn pods(selector: &PodSelector) -> String {
    format!("{} in {:?}", requirements(&selector.labels), selector.namespaces)
}

fn shape(shape: &Shape) -> String {
    let term = |term: &AffinityTerm| format!("{}: {}", short(&term.key), pods(&term.pods));
    let spread = |s: &Spread| {
        let set =
            flags([("soft", !s.hard), ("ignores-affinity", !s.honor_node_affinity), ("honors-taints", s.honor_taints)]);
        format!("{} skew {} minDomains {}{set}: {}", short(&s.key), s.max_skew, s.min_domains, pods(&s.pods))
    };
    parts([
        ("requests", amounts(&shape.requests)),
        ("priority", join((shape.priority != 0).then_some(shape.priority), |priority| priority.to_string())),
        ("nodes", selector(&shape.nodes)),
        ("volume-nodes", selector(&shape.volume_nodes)),
        ("prefers-nodes", join(&shape.preferred_nodes, |p| requirements(&p.term))),
        ("tolerates", join(&shape.tolerations, |t| format!("{:?}", t.key))),
        ("spread", join(&shape.spreads, spread)),
        ("affinity", join(&shape.affinity, term)),
        ("anti", join(&shape.anti_affinity, term)),
        ("prefers", join(&shape.preferred_affinity, |p| term(&p.term))),
        ("prefers-not", join(&shape.preferred_anti_affinity, |p| term(&p.term))),
        ("ports", join(&shape.host_ports, |port| format!("{port:?}"))),
        ("features", join(&shape.features, Text::to_string)),
        ("devices", join(&shape.devices, |need| format!("{need:?}"))),
    ])
}

fn pod(pod: &Pod) -> String {
    let set = flags([("terminating", pod.terminating), ("protected", pod.protection != Protection::None)]);
    let volumes = parts([
        ("volumes", join(&pod.volumes, |attachment| attachment.volume.to_string())),
        ("single-node", join(&pod.single_node_claims, Text::to_string)),
        ("obstacle", join(&pod.obstacle, |obstacle| obstacle.to_string())),
    ]);
    format!("{:?} {pod} [{}]{set}{}{volumes}", pod.role, label_set(&pod.labels), shape(&pod.shape))
}

fn pool(pool: &Pool) -> String {
    let details = parts([
        ("unusable", join(&pool.unusable, Text::to_string)),
        ("labels", label_set(&pool.labels)),
        ("requires", requirements(&pool.requirements)),
        ("minValues", join(&pool.min_values, |entry| format!("{entry:?}"))),
        ("taints", join(&pool.taints, Taint::to_string)),
        ("limits", join(&pool.limits, |entry| format!("{entry:?}"))),
        ("replicas", join(pool.replicas, |count| count.to_string())),
        ("features", join(&pool.features, |features| format!("{features:?}"))),
        (
            "policy",
            join([&pool.disruption].into_iter().filter(|p| **p != DisruptionPolicy::default()), |p| format!("{p:?}")),
        ),
    ]);
    format!("pool {} weight {}{details}", pool.name, pool.weight)
}

fn instance_type(t: &InstanceType) -> String {
    let offering = |o: &Offering| {
        format!("{} {:.4}", join(o.labels.values(), Text::to_string).replace(", ", "/"), o.price.dollars())
    };
    let offerings = join(t.offerings.iter().filter(|o| o.available), offering);
    format!(
        "type {} ({}) attaches {:?}: {offerings}",
        t.name,
        amounts(&t.allocatable),
        Vec::from_iter(t.volume_limits.values())
    )
}

fn node(node: &Node) -> String {
    let set = flags([("leaving", node.leaving), ("unready", !node.ready), ("do-not-disrupt", node.do_not_disrupt)]);
    let details = parts([
        ("allocatable", amounts(&node.allocatable)),
        ("taints", join(&node.taints, Taint::to_string)),
        ("price", join(node.price, |price| price.to_string())),
        (
            "claim",
            join(&node.claim, |c| format!("{:?}", (c.quiet_since, c.expires, &c.drift, &c.unhealthy, c.cooldown))),
        ),
    ]);
    let residents = node.pods.iter().map(|p| format!("\n    {}", pod(p)));
    let expected = node.expected.iter().map(|p| format!("\n    expects {}", pod(p)));
    let pods: String = residents.chain(expected).collect();
    format!("node {} {:?}{set} [{}]{details}{pods}", node.name, node.stage, label_set(&node.labels))
}

pub fn snapshot(snapshot: &Snapshot) -> String {
    let mut lines: Vec<_> = snapshot.pools.iter().take(1).flat_map(|p| &p.catalog.types).map(instance_type).collect();
    lines.extend(snapshot.pools.iter().map(|p| pool(p)));
    lines.extend(
        snapshot
            .daemons
            .iter()
            .map(|d| format!("daemon {}/{} [{}]{}", d.namespace, d.name, label_set(&d.labels), shape(&d.shape))),
    );
    lines.extend(snapshot.pdbs.iter().map(|p| format!("pdb {} allows {}", pods(&p.pods), p.disruptions_allowed)));
    lines.extend(snapshot.nodes.iter().map(|n| node(n)));
    lines.extend(snapshot.gangs.iter().map(|g| format!("gang {g} {:?} {:?}", g.supply, g.root)));
    lines.extend(snapshot.pending.iter().map(|p| format!("pending {}", pod(p))));
    lines.join("\n")
}

pub fn plan(plan: &Plan) -> String {
    let turns = |pods: &[Assignment]| join(pods, |a| format!("{}@{}", a.pod.name, a.turn));
    let claim = |c: &NewClaim| {
        format!("launch {} [{}] at {}: {}", c.name, requirements(&c.requirements), c.expected.price, turns(&c.pods))
    };
    let placement = |p: &Placement| format!("on {}: {}", p.node, turns(&p.pods));
    let mut lines: Vec<_> = plan.claims.iter().map(claim).chain(plan.placements.iter().map(placement)).collect();
    lines.extend(plan.unschedulable.iter().map(|u| format!("unschedulable {}: {}", u.pod, u.reason)));
    lines.extend(plan.gangs.iter().map(|it| format!("gang {}: {:?}", it.gang, it.result)));
    for disruption in &plan.disruptions {
        lines.push(format!("remove {:?} as {:?}", disruption.nodes, disruption.reason));
        let steps = disruption.replacements.iter().map(claim).chain(disruption.placements.iter().map(placement));
        lines.extend(steps.map(|step| format!("    {step}")));
    }
    lines.extend(plan.kept.iter().map(|kept| format!("keep {}: {}", kept.node, kept.reason)));
    lines.join("\n")
}
