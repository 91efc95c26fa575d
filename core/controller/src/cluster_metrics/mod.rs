//! The metrics that are derived from the cluster's objects, and the events of changed conditions.

mod conditions;
mod objects;

use std::time::Duration;

use joiner_model::{Timestamp, keys};
use joiner_state::Change;
use tokio::time::Instant;

use crate::metrics::karpenter::{
    self, CLAIM_TERMINATION, CLAIMS_TERMINATED, NODE_TERMINATION, NODES_CREATED, NODES_TERMINATED, POD_STARTUP,
};
use crate::metrics::{Scrape, own, process, registry};
use crate::objects::{has_taint, label, node_label, pool_of};
use crate::outbox::Outbox;
use crate::view::{Role, View};

/// How long a deleted pool's or class's series keep their last values, so that Prometheus sees them.
const RETENTION: Duration = Duration::from_secs(300);

fn seconds_since(view: &View, time: Timestamp) -> f64 {
    view.now.duration_since(time).as_secs_f64().max(0.0)
}

pub(crate) fn observe(view: &View, out: &mut Outbox, change: &Change) {
    use joiner_state::Phase::{Pending, Running, Succeeded};
    match change {
        Change::Pod(change) => {
            if let (Some(old), Some(new)) = (&change.old, &change.new)
                && matches!((old.phase, new.phase), (Pending, Running | Succeeded))
                && let Some(created) = new.created()
            {
                POD_STARTUP.observe(&[], seconds_since(view, created));
            }
        }
        Change::Node(change) => {
            let Some(node) = change.latest().filter(|node| view.manages(node)) else { return };
            let labels = [("nodepool", node_label(node, keys::NODE_POOL)), ("zone", node_label(node, keys::ZONE))];
            if change.became(crate::objects::is_registered) {
                NODES_CREATED.inc(&labels);
            }
            if change.new.is_none() {
                NODES_TERMINATED.inc(&labels);
                NODE_TERMINATION.observe(&labels[..1], node.deleted.map_or(0.0, |at| seconds_since(view, at)));
            }
        }
        Change::Claim(change) => {
            if let (Some(claim), None) = (change.old.as_deref(), &change.new) {
                let pool = ("nodepool", pool_of(claim));
                let (capacity_type, zone) = (label(claim, keys::CAPACITY_TYPE), label(claim, keys::ZONE));
                CLAIMS_TERMINATED.inc(&[pool, ("capacity_type", capacity_type), ("zone", zone)]);
                let deleted = claim.metadata.deletion_timestamp.as_ref();
                CLAIM_TERMINATION.observe(&[pool], deleted.map_or(0.0, |at| seconds_since(view, at.0)));
            }
        }
        // Scrapes do this too, but there may be none.
        Change::Pool(change) if change.new.is_none() => forget_the_deleted(view),
        Change::Pool(_) | Change::Other(_) => {}
    }
    if !view.options.disable_cluster_state_observability {
        conditions::observe(view, out, change);
    }
}

/// Where pools or classes come and go, their series would otherwise pile up.
fn forget_the_deleted(view: &View) {
    let Some(quiet_since) = Instant::now().checked_sub(RETENTION) else { return };
    let (pool_label, class_label) = (snake_case(keys::NODE_POOL), snake_case(&view.provider.class_label));
    registry::forget(quiet_since, |label, name| match label {
        _ if label == "nodepool" || label == pool_label => view.index.pool(name).is_none(),
        _ => label == class_label && view.classes.get(name).is_none(),
    });
}

pub(crate) fn scrape(view: &View) -> Scrape {
    forget_the_deleted(view);
    let mut scrape = Scrape::of_names_from(if view.options.dry_run { own::PREFIX } else { "" });
    replica(view, &mut scrape);
    process::scrape(&mut scrape);
    if view.role == Role::Shadow {
        objects::cost(view, &mut scrape);
    }
    // A standby serves none of these, or every sum over the replicas would double.
    if view.is_leading() {
        objects::cost(view, &mut scrape);
        objects::pools(view, &mut scrape);
        let held = view.index.nodes().filter(|node| has_taint(node, keys::HELD_TAINT));
        scrape.gauge(&own::HELD_NODES, &[], held.count() as f64);
        if !view.options.disable_cluster_state_observability {
            objects::nodes(view, &mut scrape);
            objects::pods(view, &mut scrape);
            conditions::scrape(view, &mut scrape);
        }
    }
    scrape
}

/// What every replica says of itself.
fn replica(view: &View, scrape: &mut Scrape) {
    let version = ("version", env!("CARGO_PKG_VERSION"));
    let provider = ("provider", view.provider.name);
    scrape.gauge(&own::BUILD_INFO, &[version, provider, ("mode", view.options.mode())], 1.0);
    let arch = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    let commit = ("commit", option_env!("JOINER_COMMIT").unwrap_or_default());
    scrape.gauge(&karpenter::BUILD_INFO, &[version, ("goversion", ""), ("goarch", &arch), commit], 1.0);
    let behind = view.watches.unsynced_since().map(|since| seconds_since(view, since));
    scrape.gauge(&karpenter::SYNCED, &[], behind.is_none().into());
    scrape.gauge(&karpenter::UNSYNCED_TIME, &[], behind.unwrap_or(0.0));
    let unjoined = view.index.claims().filter(|claim| view.index.node_of(claim).is_none());
    scrape.gauge(&karpenter::NODE_COUNT, &[], (view.index.nodes().count() + unjoined.count()) as f64);
}

fn borrowed(labels: &[(impl AsRef<str>, impl AsRef<str>)]) -> Vec<(&str, &str)> {
    labels.iter().map(|(key, value)| (key.as_ref(), value.as_ref())).collect()
}

/// Makes a label's key or a resource's name fit for the name of a metric's label.
fn snake_case(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
