//! The metrics that Karpenter gets from its Go libraries. A reconcile counts only if it had something to do.

use super::metric::{DURATIONS, exponential};

const UP_TO_A_MINUTE: &[f64] = DURATIONS.split_at(40).0;
const POWERS_OF_TEN: &[f64] = &exponential::<12>(1e-8, 10.0);

crate::declare_metrics! { pub(super) ALL;
    RECONCILES: Counter = "controller_runtime_reconcile_total" ["controller", "result"]
        "Reconciles that had work, by outcome.";
    RECONCILE_ERRORS: Counter = "controller_runtime_reconcile_errors_total" ["controller"] "Reconciles that failed.";
    TERMINAL_ERRORS: Counter = "controller_runtime_terminal_reconcile_errors_total" ["controller"]
        "Always 0, since every failure is tried again.";
    PANICS: Counter = "controller_runtime_reconcile_panics_total" ["controller"]
        "Reconciles that ended in an internal error.";
    RECONCILE_TIME: Histogram = "controller_runtime_reconcile_time_seconds" ["controller"]
        "The time that reconciles took." .buckets(UP_TO_A_MINUTE);
    ACTIVE_WORKERS: Gauge = "controller_runtime_active_workers" ["controller"] "Reconciles that are under way.";

    DEPTH: Gauge = "workqueue_depth" ["name", "controller"] "Reconciles that are due and have not started.";
    ADDS: Counter = "workqueue_adds_total" ["name", "controller"] "Reconciles that started.";
    RETRIES: Counter = "workqueue_retries_total" ["name", "controller"] "Reconciles that have to be repeated.";
    QUEUE_TIME: Histogram = "workqueue_queue_duration_seconds" ["name", "controller"]
        "How long reconciles were due before they started." .buckets(POWERS_OF_TEN);
    WORK_TIME: Histogram = "workqueue_work_duration_seconds" ["name", "controller"]
        "The time that reconciles took." .buckets(POWERS_OF_TEN);
    UNFINISHED_WORK: Gauge = "workqueue_unfinished_work_seconds" ["name", "controller"]
        "The sum of the ages of the reconciles that are under way.";
    LONGEST_RUNNING: Gauge = "workqueue_longest_running_processor_seconds" ["name", "controller"]
        "The age of the oldest reconcile that is under way.";

    REQUESTS: Counter = "client_go_request_total" ["code", "method"] "Requests to the API server, by status code.";
    REQUEST_TIME: Histogram = "client_go_request_duration_seconds" ["verb", "group", "version", "kind", "subresource"]
        "The API server's time to answer." .buckets(&exponential::<20>(0.001, 1.5));

    LEADING: Gauge = "leader_election_master_status" ["name"] "1 if this replica holds the lease.";
    SLOW_RENEWALS: Counter = "leader_election_slowpath_total" ["name"] "Renewals of the lease that had to be repeated.";
}
