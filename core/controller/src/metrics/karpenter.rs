//! The metrics that Karpenter has, with its names, types, labels and buckets.

use super::metric::exponential;

/// Prometheus' default.
const CALLS: &[f64] = &[0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

crate::declare_metrics! { pub(super) ALL;
    BUILD_INFO: Gauge = "karpenter_build_info" ["version", "goversion", "goarch", "commit"]
        "Always 1. The version is Joiner's, and goversion is empty.";
    SYNCED: Gauge = "karpenter_cluster_state_synced" [] "1 if every watch is current.";
    UNSYNCED_TIME: Gauge = "karpenter_cluster_state_unsynced_time_seconds" [] "How long a watch has been behind.";
    NODE_COUNT: Gauge = "karpenter_cluster_state_node_count" [] "Nodes, and claims that have none.";

    SOLVE_TIME: Histogram = "karpenter_scheduler_scheduling_duration_seconds" ["controller"]
        "The time from a snapshot to its plan.";
    QUEUE_DEPTH: Gauge = "karpenter_scheduler_queue_depth" ["controller", "scheduling_id"]
        "Pods in the round that is being planned. scheduling_id is empty.";
    UNSCHEDULABLE: Gauge = "karpenter_scheduler_unschedulable_pods_count" ["controller"]
        "Pods for which the last round found no place.";

    CLAIMS_CREATED: Counter = "karpenter_nodeclaims_created_total" ["reason", "nodepool", "min_values_relaxed"]
        "NodeClaims created.";
    CLAIMS_DISRUPTED: Counter = "karpenter_nodeclaims_disrupted_total"
        ["reason", "nodepool", "capacity_type", "consolidation_policy", "termination_mode"]
        "NodeClaims that the controller deleted.";
    CLAIMS_TERMINATED: Counter = "karpenter_nodeclaims_terminated_total" ["nodepool", "capacity_type", "zone"]
        "NodeClaims that have gone.";
    CLAIM_TERMINATION: Histogram = "karpenter_nodeclaims_termination_duration_seconds" ["nodepool"]
        "The time from a claim's deletion to its end." .buckets(&exponential::<12>(1.0, 2.0));
    INSTANCE_TERMINATION: Histogram = "karpenter_nodeclaims_instance_termination_duration_seconds" ["nodepool"]
        "The time that the cloud took to terminate an instance." .buckets(&exponential::<11>(1.0, 2.0));

    NODES_CREATED: Counter = "karpenter_nodes_created_total" ["nodepool", "zone"] "Nodes that have registered.";
    NODES_TERMINATED: Counter = "karpenter_nodes_terminated_total" ["nodepool", "zone"] "Managed nodes that have gone.";
    NODE_TERMINATION: Summary = "karpenter_nodes_termination_duration_seconds" ["nodepool"]
        "The time from a node's deletion to its end.";
    EVICTIONS: Counter = "karpenter_nodes_eviction_requests_total" ["code"] "Evictions, by status code.";
    ALLOCATABLE: Gauge = "karpenter_nodes_allocatable" ["node_name", "phase", "managed", "resource_type"]
        "What the node has for pods." .with_node_labels();
    SYSTEM_OVERHEAD: Gauge = "karpenter_nodes_system_overhead" ["node_name", "phase", "managed", "resource_type"]
        "What the node keeps for itself." .with_node_labels();
    POD_REQUESTS: Gauge = "karpenter_nodes_total_pod_requests" ["node_name", "phase", "managed", "resource_type"]
        "The requests of the node's pods." .with_node_labels();
    POD_LIMITS: Gauge = "karpenter_nodes_total_pod_limits" ["node_name", "phase", "managed", "resource_type"]
        "The limits of the node's pods." .with_node_labels();
    DAEMON_REQUESTS: Gauge = "karpenter_nodes_total_daemon_requests" ["node_name", "phase", "managed", "resource_type"]
        "The requests of the node's daemon pods." .with_node_labels();
    DAEMON_LIMITS: Gauge = "karpenter_nodes_total_daemon_limits" ["node_name", "phase", "managed", "resource_type"]
        "The limits of the node's daemon pods." .with_node_labels();

    POOL_USAGE: Gauge = "karpenter_nodepools_usage" ["nodepool", "resource_type"] "The capacity of the pool's nodes.";
    POOL_LIMIT: Gauge = "karpenter_nodepools_limit" ["nodepool", "resource_type"] "The pool's limits.";
    ALLOWED_DISRUPTIONS: Gauge = "karpenter_nodepools_allowed_disruptions" ["nodepool", "reason"]
        "Nodes that may be disrupted at a time.";

    POD_STATE: Gauge = "karpenter_pods_state"
        [
            "name", "namespace", "owner", "node", "nodepool", "zone", "arch", "capacity_type", "instance_type", "phase",
            "scheduled", "ready", "managed"
        ]
        "Always 1; the labels are the pod's state.";
    POD_STARTUP: Summary = "karpenter_pods_startup_duration_seconds" [] "The time from a pod's creation until it runs.";

    DECISIONS: Counter = "karpenter_voluntary_disruption_decisions_total" ["decision", "reason", "consolidation_type"]
        "Moves that committed.";
    ROLLBACKS: Counter = "karpenter_voluntary_disruption_queue_failures_total"
        ["decision", "reason", "consolidation_type"] "Moves that were rolled back.";
    ELIGIBLE_NODES: Gauge = "karpenter_voluntary_disruption_eligible_nodes" ["reason"]
        "Nodes that the last search could consider.";
    SEARCH_TIME: Histogram = "karpenter_voluntary_disruption_decision_evaluation_duration_seconds"
        ["reason", "consolidation_type"] "The time of a search. One covers every reason, so there is one series.";
    SEARCH_TIMEOUTS: Counter = "karpenter_voluntary_disruption_consolidation_timeouts_total" ["consolidation_type"]
        "Always 0, since a search has no time-out.";

    CLOUD_TIME: Histogram = "karpenter_cloudprovider_duration_seconds" ["controller", "method", "provider"]
        "The time of calls to the cloud." .buckets(CALLS);
    CLOUD_ERRORS: Counter = "karpenter_cloudprovider_errors_total" ["controller", "method", "provider", "error"]
        "Calls to the cloud that failed.";
}
