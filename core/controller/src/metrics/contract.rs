//! The metrics that Karpenter calls stable or beta. Dashboards and alerts rely on each name, type and label.

use std::collections::BTreeSet;

use super::all;

const KARPENTER: &str = "
    gauge build_info version goversion goarch commit
    counter nodeclaims_created_total reason nodepool min_values_relaxed
    counter nodeclaims_terminated_total nodepool capacity_type zone
    counter nodes_created_total nodepool zone
    counter nodes_terminated_total nodepool zone
    summary pods_startup_duration_seconds
    histogram scheduler_scheduling_duration_seconds controller
    counter voluntary_disruption_decisions_total decision reason consolidation_type
    gauge cluster_state_synced
    gauge cluster_state_node_count
    gauge cluster_state_unsynced_time_seconds
    histogram nodeclaims_termination_duration_seconds nodepool
    histogram nodeclaims_instance_termination_duration_seconds nodepool
    summary nodes_termination_duration_seconds nodepool
    gauge nodes_allocatable node_name phase managed resource_type
    gauge nodes_system_overhead node_name phase managed resource_type
    gauge nodes_total_pod_requests node_name phase managed resource_type
    gauge nodes_total_pod_limits node_name phase managed resource_type
    gauge nodes_total_daemon_requests node_name phase managed resource_type
    gauge nodes_total_daemon_limits node_name phase managed resource_type
    gauge pods_state name namespace owner node nodepool zone arch capacity_type instance_type phase scheduled ready managed
    gauge scheduler_queue_depth controller scheduling_id
    gauge voluntary_disruption_eligible_nodes reason
    histogram voluntary_disruption_decision_evaluation_duration_seconds reason consolidation_type
    counter voluntary_disruption_consolidation_timeouts_total consolidation_type
    counter voluntary_disruption_queue_failures_total decision reason consolidation_type
    histogram cloudprovider_duration_seconds controller method provider
    counter cloudprovider_errors_total controller method provider error";

const CONDITIONS: &str = "
    gauge status_condition_count namespace name type status reason
    gauge status_condition_current_status_seconds namespace name type status reason
    counter status_condition_transitions_total type status reason
    histogram status_condition_transition_seconds type status
    gauge termination_current_time_seconds namespace name
    histogram termination_duration_seconds";

const LIBRARIES: &str = "
    counter controller_runtime_reconcile_total controller result
    counter controller_runtime_reconcile_errors_total controller
    counter controller_runtime_terminal_reconcile_errors_total controller
    counter controller_runtime_reconcile_panics_total controller
    histogram controller_runtime_reconcile_time_seconds controller
    gauge controller_runtime_active_workers controller
    gauge workqueue_depth name controller
    counter workqueue_adds_total name controller
    counter workqueue_retries_total name controller
    histogram workqueue_queue_duration_seconds name controller
    histogram workqueue_work_duration_seconds name controller
    gauge workqueue_unfinished_work_seconds name controller
    gauge workqueue_longest_running_processor_seconds name controller
    gauge leader_election_master_status name
    counter leader_election_slowpath_total name
    counter client_go_request_total code method
    histogram client_go_request_duration_seconds verb group version kind subresource";

#[test]
fn each_is_declared_with_its_type_and_labels() {
    let conditions = ["operator_nodeclaim_", "operator_nodepool_", "operator_node_"].map(|prefix| (prefix, CONDITIONS));
    for (prefix, table) in [("karpenter_", KARPENTER), ("", LIBRARIES)].into_iter().chain(conditions) {
        for row in table.trim().lines() {
            let words: Vec<_> = row.split_whitespace().collect();
            let name = format!("{prefix}{}", words[1]);
            let ours = all().find(|metric| metric.name() == name).map(|metric| (metric.kind(), metric.labels()));
            assert_eq!(ours, Some((words[0], &words[2..])), "{name}");
        }
    }
}

#[test]
fn names_are_unique_and_only_counters_end_in_total() {
    assert_eq!(all().map(|metric| metric.name()).collect::<BTreeSet<_>>().len(), all().count());
    for metric in all() {
        assert_eq!(metric.name().ends_with("_total"), metric.kind() == "counter", "{}", metric.name());
    }
}
