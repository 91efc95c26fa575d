//! The DaemonSets that a node still lacks a pod of.

use joiner_crds::NodeClaim;
use joiner_crds::condition::INITIALIZED;
use joiner_model::{Owner, Role, SignedDuration, Text};
use joiner_state::{NodeRecord, PodRecord};

use crate::events::reasons;
use crate::fit::{as_started, is_eligible};
use crate::objects::true_since;
use crate::outbox::Outbox;
use crate::view::View;

/// From a node's initialisation: how long a DaemonSet that is Ready on none of the old nodes either is waited for.
const LONGEST_START: SignedDuration = SignedDuration::from_mins(2);
/// A DaemonSet that takes longer is named, though it is still waited for.
const SLOW_START: SignedDuration = SignedDuration::from_secs(30);
/// An older node that runs workloads has shown that they can do without what it lacks.
const NEW_FOR: SignedDuration = SignedDuration::from_mins(10);

/// The DaemonSets that should have a pod on the node, and have none there that passes the test `counts`.
pub(crate) fn missing_daemons(
    view: &View,
    claim: &NodeClaim,
    node: &NodeRecord,
    counts: fn(&PodRecord) -> bool,
) -> Vec<Owner> {
    if view.last_snapshot.daemons.is_empty() {
        return Vec::new();
    }
    let started = as_started(view, claim, node);
    let present: Vec<_> = running_on(view, &node.name, counts).collect();
    let expected = view.last_snapshot.daemons.iter().filter(|daemon| is_eligible(&daemon.shape, &started));
    expected
        .map(|daemon| Owner {
            kind: "DaemonSet".into(),
            namespace: daemon.namespace.clone(),
            name: daemon.name.clone(),
        })
        .filter(|owner| !present.contains(&owner))
        .collect()
}

fn running_on<'s>(
    view: &'s View,
    node: &str,
    counts: fn(&PodRecord) -> bool,
) -> impl Iterator<Item = &'s Owner> + use<'s> {
    let daemons = view.index.pods_on(node).filter(|record| record.pod.role == Role::Daemon && !record.is_finished());
    daemons.filter(move |record| counts(record)).filter_map(|record| record.pod.owner.as_deref())
}

/// A DaemonSet that must have a Ready pod on this node before the pods of `sources` are evicted to it.
///
/// One that is Ready on a source is waited for without end, since the pods may depend on it. The caller sets the limit.
pub(crate) fn awaited_daemon(view: &View, out: &mut Outbox, node: &Text, sources: &[Text]) -> Option<Owner> {
    let is_ready = |record: &PodRecord| record.ready().is_some() && record.deleted().is_none();
    let record = view.index.node(node)?;
    let claim = view.index.claim_of(record)?;
    let age = view.now.duration_since(true_since(&**claim, INITIALIZED)?);
    if age >= NEW_FOR && view.index.pods_on(node).any(|it| it.pod.role == Role::Workload && it.ready().is_some()) {
        return None;
    }
    let lacking = missing_daemons(view, claim, record, is_ready);
    let is_relied_on = |owner: &&Owner| sources.iter().any(|it| running_on(view, it, is_ready).any(|it| it == *owner));
    let named = lacking.iter().find(is_relied_on).or(lacking.first())?;
    let is_awaited = age < LONGEST_START || is_relied_on(&named);
    if age >= SLOW_START {
        let effect = if is_awaited { "No pod is moved there meanwhile" } else { "Pods are moved there all the same" };
        out.publish_on_both(
            &view.index,
            node,
            reasons::DAEMON_NOT_READY,
            format_args!("{named} has no Ready pod on the node. {effect}"),
        );
    }
    is_awaited.then(|| named.clone())
}
