//! The provider's metrics.

joiner_controller::declare_metrics! { pub ALL;
    REQUESTS: Counter = "joiner_aws_requests_total" ["action", "error"]
        "Calls to AWS, by error code, which is empty on success.";
    REQUEST_DURATION: Histogram = "joiner_aws_request_duration_seconds" ["action"]
        "The time of calls to AWS, with the SDK's retries.";
    LAUNCH_FAILURES: Counter = "karpenter_cloudprovider_instance_launch_failures_total"
        ["zone", "capacity_type", "reason"]
        "Errors in CreateFleet's replies, by code.";
    BATCH_TIME: Histogram = "karpenter_cloudprovider_batcher_batch_time_seconds" ["batcher"]
        "How long calls about single instances were gathered.";
    BATCH_SIZE: Histogram = "karpenter_cloudprovider_batcher_batch_size" ["batcher"]
        "The calls that were merged into one.".buckets(&[1.0, 2.0, 5.0, 10.0, 25.0, 50.0, 100.0, 200.0]);
    CPU: Gauge = "karpenter_cloudprovider_instance_type_cpu_cores" ["instance_type"]
        "A type's vCPUs.";
    MEMORY: Gauge = "karpenter_cloudprovider_instance_type_memory_bytes" ["instance_type"]
        "A type's memory.";
    AVAILABLE: Gauge = "karpenter_cloudprovider_instance_type_offering_available"
        ["instance_type", "capacity_type", "zone"]
        "1 if some class can launch the offering.";
    PRICE: Gauge = "karpenter_cloudprovider_instance_type_offering_price_estimate"
        ["instance_type", "capacity_type", "zone"]
        "An offering's price for an hour, for the instance alone and after any negotiated discount.";
    CONDITIONS: Gauge = "operator_ec2nodeclass_status_condition_count" ["namespace", "name", "type", "status", "reason"]
        "Always 1; the labels are the condition.";
    CONDITION_AGE: Gauge = "operator_ec2nodeclass_status_condition_current_status_seconds"
        ["namespace", "name", "type", "status", "reason"]
        "How long the status has lasted.";
    TRANSITIONS: Counter = "operator_ec2nodeclass_status_condition_transitions_total" ["type", "status", "reason"]
        "Changes of status.";
    TRANSITION_TIME: Histogram = "operator_ec2nodeclass_status_condition_transition_seconds" ["type", "status"]
        "How long a status lasted.";
    DELETION_AGE: Gauge = "operator_ec2nodeclass_termination_current_time_seconds" ["namespace", "name"]
        "The time since deletion.";
    DELETION_TIME: Histogram = "operator_ec2nodeclass_termination_duration_seconds" []
        "The time from deletion to the end.";
    RECEIVED: Counter = "karpenter_interruption_received_messages_total" ["message_type"]
        "Messages read from the interruption queue.";
    DELETED: Counter = "karpenter_interruption_deleted_messages_total" []
        "Messages deleted from the interruption queue.";
    QUEUE_TIME: Histogram = "karpenter_interruption_message_queue_duration_seconds" []
        "The time from an event to the handling of its message.";
    FAULTS: Counter = "karpenter_interruption_instance_status_unhealthy_total" ["category"]
        "Failed status checks and scheduled events of our instances, each counted once.";
}
