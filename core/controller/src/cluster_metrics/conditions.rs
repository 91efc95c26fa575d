//! The metrics and events of the status conditions of claims, pools and nodes.

use joiner_cloud::EventReason;
use joiner_crds::{Conditioned, NodeClaim, NodePool};
use joiner_model::{Timestamp, keys};
use joiner_state::{Change, NodeRecord, Transition};

use super::{borrowed, seconds_since, snake_case};
use crate::events::{Subject, reasons};
use crate::metrics::Scrape;
use crate::metrics::conditions::{Family, claims, nodes, pools};
use crate::objects::{label, name_of, node_label};
use crate::outbox::Outbox;
use crate::view::View;

/// What these metrics need of an object.
struct Object<'a> {
    family: &'static Family,
    subject: Subject,
    name: &'a str,
    deleted: Option<Timestamp>,
    labels: Vec<(String, &'a str)>,
    conditions: Vec<Row<'a>>,
}

struct Row<'a> {
    type_: &'a str,
    status: &'a str,
    reason: &'a str,
    since: Option<Timestamp>,
}

fn of_ours<'a, K: Conditioned>(family: &'static Family, object: &'a K, keys: &[&str]) -> Object<'a>
where
    &'a K: Into<Subject>,
{
    let rows = object.conditions().iter().map(|it| Row {
        type_: &it.type_,
        status: it.status.as_str(),
        reason: &it.reason,
        since: Some(it.last_transition_time.0),
    });
    Object {
        family,
        subject: object.into(),
        name: name_of(object),
        deleted: object.meta().deletion_timestamp.as_ref().map(|time| time.0),
        labels: keys.iter().map(|key| (snake_case(key), label(object, key))).collect(),
        conditions: rows.collect(),
    }
}

fn of_claim<'a>(view: &View, claim: &'a NodeClaim) -> Object<'a> {
    of_ours(&claims::FAMILY, claim, &[keys::NODE_POOL, &view.provider.class_label])
}

fn of_pool<'a>(_: &View, pool: &'a NodePool) -> Object<'a> {
    of_ours(&pools::FAMILY, pool, &[])
}

fn of_node<'a>(view: &View, node: &'a NodeRecord) -> Object<'a> {
    let keys = [keys::NODE_POOL, &view.provider.class_label, keys::INITIALIZED];
    let rows = node.conditions.iter().map(|it| Row {
        type_: &it.type_,
        status: &it.status,
        reason: &it.reason,
        since: it.since,
    });
    Object {
        family: &nodes::FAMILY,
        subject: node.into(),
        name: &node.name,
        deleted: node.deleted,
        labels: keys.iter().map(|key| (snake_case(key), node_label(node, key))).collect(),
        conditions: rows.collect(),
    }
}

pub(super) fn observe(view: &View, out: &mut Outbox, change: &Change) {
    match change {
        Change::Claim(change) => compare(view, out, change, of_claim),
        Change::Pool(change) => compare(view, out, change, of_pool),
        Change::Node(change) => compare(view, out, change, of_node),
        Change::Pod(_) | Change::Other(_) => {}
    }
}

fn compare<T>(view: &View, out: &mut Outbox, change: &Transition<T>, read: for<'a> fn(&View, &'a T) -> Object<'a>) {
    let Some(old) = change.old.as_deref().map(|old| read(view, old)) else { return };
    let Some(new) = change.new.as_deref().map(|new| read(view, new)) else {
        if let Some(deleted) = old.deleted {
            old.family.termination_time.observe(&borrowed(&old.labels), seconds_since(view, deleted));
            out.publish(old.subject, reasons::FINALIZED, "its finalizers are done");
        }
        return;
    };
    for Row { type_, status, reason, .. } in &new.conditions {
        let before = old.conditions.iter().find(|row| row.type_ == *type_);
        if before.is_some_and(|before| before.status == *status) {
            continue;
        }
        let (labels, type_label) = (borrowed(&new.labels), ("type", *type_));
        new.family.transitions.inc(&[&[type_label, ("status", status), ("reason", reason)], &labels[..]].concat());
        let Some(before) = before else { continue };
        if let Some(lasted) = before.since.map(|since| seconds_since(view, since)) {
            let labels = [&[type_label, ("status", before.status)], &labels[..]].concat();
            new.family.transition_time.observe(&labels, lasted);
        }
        let message = format_args!("{type_} went from {} to {status}: {reason}", before.status);
        out.publish(new.subject.clone(), EventReason::normal(type_).muted_minutes(0), message);
    }
}

pub(super) fn scrape(view: &View, scrape: &mut Scrape) {
    let claims = view.index.claims().map(|claim| of_claim(view, claim));
    let pools = view.index.pools().map(|pool| of_pool(view, pool));
    for object in claims.chain(pools).chain(view.index.nodes().map(|node| of_node(view, node))) {
        let mut gauge = |gauge, own: &[(&str, &str)], value| {
            let labels = [&[("namespace", ""), ("name", object.name)], own, &borrowed(&object.labels)].concat();
            scrape.gauge(gauge, &labels, value);
        };
        for Row { type_, status, reason, since } in &object.conditions {
            let own = [("type", *type_), ("status", status), ("reason", reason)];
            gauge(object.family.count, &own, 1.0);
            let lasted = since.map_or(0.0, |since| seconds_since(view, since));
            gauge(object.family.status_time, &own, lasted);
        }
        if let Some(deleted) = object.deleted {
            gauge(object.family.terminating_time, &[], seconds_since(view, deleted));
        }
    }
}
