//! The table of nodes to launch: one row each, or one per instance type when there are many.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;

use joiner_model::{NewClaim, Plan, Price, keys};

use super::grid::{MAX_ROWS, Page};
use crate::words::{count, expected_label, money, pods_of, workloads};

pub(super) fn write(page: &mut Page, plan: &Plan) -> io::Result<()> {
    let claims: Vec<_> = plan.all_claims().collect();
    if claims.is_empty() {
        return Ok(());
    }
    let (nodes, pods) = (count(claims.len(), "node"), count(pod_count(&claims), "pod"));
    let fills = format!("CPU {} and memory {} requested", fill(&claims, keys::CPU), fill(&claims, keys::MEMORY));
    page.heading(&format!("Launch {nodes} for {pods} ({fills})"))?;
    if claims.len() <= MAX_ROWS { each_node(page, &claims) } else { each_type(page, &claims) }
}

fn each_node(page: &mut Page, claims: &[&NewClaim]) -> io::Result<()> {
    let rows = claims.iter().map(|&claim| {
        [
            claim.name.to_string(),
            claim.expected.instance_type.to_string(),
            expected_label(claim, keys::ZONE).to_owned(),
            expected_label(claim, keys::CAPACITY_TYPE).to_owned(),
            money(claim.expected.price.dollars(), 4),
            fill(&[claim], keys::CPU),
            fill(&[claim], keys::MEMORY),
            claim.pods.len().to_string(),
            workloads(pods_of(&claim.pods), 3),
        ]
    });
    page.grid(["NODE", "TYPE", "ZONE", "CAPACITY", ">HOURLY", ">CPU", ">MEMORY", ">PODS", "WORKLOADS"], rows)
}

fn each_type(page: &mut Page, claims: &[&NewClaim]) -> io::Result<()> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for &claim in claims {
        let key = (&claim.pool, &claim.expected.instance_type, expected_label(claim, keys::CAPACITY_TYPE));
        groups.entry(key).or_default().push(claim);
    }
    let price = |claims: &[&NewClaim]| claims.iter().map(|claim| claim.expected.price).sum::<Price>();
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_cached_key(|(_, claims)| Reverse(price(claims)));
    let rows = groups.iter().map(|((pool, instance_type, capacity_type), claims)| {
        let zones: BTreeSet<_> = claims.iter().map(|claim| expected_label(claim, keys::ZONE)).collect();
        [
            claims.len().to_string(),
            pool.to_string(),
            instance_type.to_string(),
            if zones.len() == 1 { zones.into_iter().collect() } else { count(zones.len(), "zone") },
            (*capacity_type).to_owned(),
            money(price(claims).dollars(), 2),
            fill(claims, keys::CPU),
            fill(claims, keys::MEMORY),
            pod_count(claims).to_string(),
            workloads(claims.iter().flat_map(|claim| pods_of(&claim.pods)), 2),
        ]
    });
    page.grid([">NODES", "POOL", "TYPE", "ZONE", "CAPACITY", ">HOURLY", ">CPU", ">MEMORY", ">PODS", "WORKLOADS"], rows)
}

fn pod_count(claims: &[&NewClaim]) -> usize {
    claims.iter().map(|claim| claim.pods.len()).sum()
}

/// The share of allocatable that pods and DaemonSets request.
fn fill(claims: &[&NewClaim], resource: &str) -> String {
    let (mut requested, mut allocatable) = (0.0, 0.0);
    for claim in claims {
        requested += pods_of(&claim.pods).map(|pod| pod.shape.requests.get(resource) as f64).sum::<f64>();
        requested += claim.expected.daemon_overhead.get(resource) as f64;
        allocatable += claim.expected.allocatable.get(resource) as f64;
    }
    if allocatable > 0.0 { format!("{:.0}%", 100.0 * requested / allocatable) } else { "-".to_owned() }
}
