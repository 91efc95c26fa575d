//! The metrics and events of status conditions, which are alike for claims, pools and nodes.

use joiner_crds::{Conditioned, NodeClaim, NodePool};
use joiner_model::{Timestamp, keys};
use joiner_state::{Change, NodeRecord, Transition};

use super::metric::exponential;
use super::{Counter, Gauge, Histogram, Scrape, borrowed, seconds_since, snake_case};
use crate::events::{Reason, Subject, reasons};
use crate::objects::{label, name_of, node_label};
use crate::state::State;

struct Family {
    count: &'static Gauge,
    status_time: &'static Gauge,
    transitions: &'static Counter,
    transition_time: &'static Histogram,
    terminating_time: &'static Gauge,
    termination_time: &'static Histogram,
}

const BUCKETS: &[f64] = &exponential::<15>(0.5, 2.0);

macro_rules! family {
    ($module:ident, $prefix:literal $(, $option:ident)?) => {
        pub(super) mod $module {
            crate::declare_metrics! { pub(in crate::metrics) ALL;
                COUNT: Gauge = (concat!($prefix, "status_condition_count"))
                    ["namespace", "name", "type", "status", "reason"]
                    "Always 1; the labels are the condition." $(.$option())?;
                STATUS_TIME: Gauge = (concat!($prefix, "status_condition_current_status_seconds"))
                    ["namespace", "name", "type", "status", "reason"]
                    "How long the status has lasted." $(.$option())?;
                TRANSITIONS: Counter = (concat!($prefix, "status_condition_transitions_total"))
                    ["type", "status", "reason"] "Changes of status." $(.$option())?;
                TRANSITION_TIME: Histogram = (concat!($prefix, "status_condition_transition_seconds"))
                    ["type", "status"] "How long a status lasted." .buckets(super::BUCKETS) $(.$option())?;
                TERMINATING_TIME: Gauge = (concat!($prefix, "termination_current_time_seconds"))
                    ["namespace", "name"] "The time since deletion." $(.$option())?;
                TERMINATION_TIME: Histogram = (concat!($prefix, "termination_duration_seconds"))
                    [] "The time from deletion to the end." .buckets(super::BUCKETS) $(.$option())?;
            }

            pub(super) static FAMILY: super::Family = super::Family {
                count: &COUNT,
                status_time: &STATUS_TIME,
                transitions: &TRANSITIONS,
                transition_time: &TRANSITION_TIME,
                terminating_time: &TERMINATING_TIME,
                termination_time: &TERMINATION_TIME,
            };
        }
    };
}

family!(claims, "operator_nodeclaim_", with_node_labels);
family!(pools, "operator_nodepool_");
family!(nodes, "operator_node_", with_node_labels);

/// What these metrics need of an object.
struct View<'a> {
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

fn of_ours<'a, K: Conditioned>(family: &'static Family, object: &'a K, keys: &[&str]) -> View<'a>
where
    &'a K: Into<Subject>,
{
    let rows = object.conditions().iter().map(|it| Row {
        type_: &it.type_,
        status: it.status.as_str(),
        reason: &it.reason,
        since: Some(it.last_transition_time.0),
    });
    View {
        family,
        subject: object.into(),
        name: name_of(object),
        deleted: object.meta().deletion_timestamp.as_ref().map(|time| time.0),
        labels: keys.iter().map(|key| (snake_case(key), label(object, key))).collect(),
        conditions: rows.collect(),
    }
}

fn of_claim<'a>(state: &State, claim: &'a NodeClaim) -> View<'a> {
    of_ours(&claims::FAMILY, claim, &[keys::NODE_POOL, &state.class_label])
}

fn of_pool<'a>(_: &State, pool: &'a NodePool) -> View<'a> {
    of_ours(&pools::FAMILY, pool, &[])
}

fn of_node<'a>(state: &State, node: &'a NodeRecord) -> View<'a> {
    let keys = [keys::NODE_POOL, &state.class_label, keys::INITIALIZED];
    let rows = node.conditions.iter().map(|it| Row {
        type_: &it.type_,
        status: &it.status,
        reason: &it.reason,
        since: it.since,
    });
    View {
        family: &nodes::FAMILY,
        subject: node.into(),
        name: &node.name,
        deleted: node.deleted,
        labels: keys.iter().map(|key| (snake_case(key), node_label(node, key))).collect(),
        conditions: rows.collect(),
    }
}

pub(super) fn observe(state: &mut State, change: &Change) {
    match change {
        Change::Claim(change) => compare(state, change, of_claim),
        Change::Pool(change) => compare(state, change, of_pool),
        Change::Node(change) => compare(state, change, of_node),
        Change::Pod(_) | Change::Other(_) => {}
    }
}

fn compare<T>(state: &mut State, change: &Transition<T>, view: for<'a> fn(&State, &'a T) -> View<'a>) {
    let Some(old) = change.old.as_deref().map(|old| view(state, old)) else { return };
    let Some(new) = change.new.as_deref().map(|new| view(state, new)) else {
        if let Some(deleted) = old.deleted {
            old.family.termination_time.observe(&borrowed(&old.labels), seconds_since(state, deleted));
            state.events.publish(old.subject, reasons::FINALIZED, "its finalizers are done");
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
        if let Some(lasted) = before.since.map(|since| seconds_since(state, since)) {
            let labels = [&[type_label, ("status", before.status)], &labels[..]].concat();
            new.family.transition_time.observe(&labels, lasted);
        }
        let message = format_args!("{type_} went from {} to {status}: {reason}", before.status);
        state.events.publish(new.subject.clone(), Reason::normal(type_).muted_minutes(0), message);
    }
}

pub(super) fn scrape(state: &State, scrape: &mut Scrape) {
    let claims = state.index.claims().map(|claim| of_claim(state, claim));
    let pools = state.index.pools().map(|pool| of_pool(state, pool));
    for view in claims.chain(pools).chain(state.index.nodes().map(|node| of_node(state, node))) {
        let mut gauge = |gauge, own: &[(&str, &str)], value| {
            let labels = [&[("namespace", ""), ("name", view.name)], own, &borrowed(&view.labels)].concat();
            scrape.gauge(gauge, &labels, value);
        };
        for Row { type_, status, reason, since } in &view.conditions {
            let own = [("type", *type_), ("status", status), ("reason", reason)];
            gauge(view.family.count, &own, 1.0);
            let lasted = since.map_or(0.0, |since| seconds_since(state, since));
            gauge(view.family.status_time, &own, lasted);
        }
        if let Some(deleted) = view.deleted {
            gauge(view.family.terminating_time, &[], seconds_since(state, deleted));
        }
    }
}
