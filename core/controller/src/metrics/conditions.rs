//! The metrics of status conditions, which are alike for claims, pools and nodes.

use super::metric::exponential;
use super::{Counter, Gauge, Histogram};

pub(crate) struct Family {
    pub(crate) count: &'static Gauge,
    pub(crate) status_time: &'static Gauge,
    pub(crate) transitions: &'static Counter,
    pub(crate) transition_time: &'static Histogram,
    pub(crate) terminating_time: &'static Gauge,
    pub(crate) termination_time: &'static Histogram,
}

const BUCKETS: &[f64] = &exponential::<15>(0.5, 2.0);

macro_rules! family {
    ($module:ident, $prefix:literal $(, $option:ident)?) => {
        pub(crate) mod $module {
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

            pub(crate) static FAMILY: super::Family = super::Family {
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
