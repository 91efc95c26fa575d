//! The metrics that only Joiner has. A shadow serves no others, so that sums of Karpenter's count nothing twice.

pub(crate) const PREFIX: &str = "joiner_";

crate::declare_metrics! { pub(super) ALL;
    BUILD_INFO: Gauge = "joiner_build_info" ["version", "provider", "mode"] "Always 1. The mode is active or shadow.";
    HOURLY_COST: Gauge = "joiner_hourly_cost_dollars" ["mode", "nodepool", "capacity_type"]
        "The hourly price of the managed nodes, before commitments.";
    COMMITMENT: Gauge = "joiner_commitment_hourly_dollars" ["mode", "commitment", "state"]
        "The part of each Commitment's amount that is used, and the part that is unused.";
    UNPRICED_NODES: Gauge = "joiner_unpriced_nodes" ["mode"]
        "Managed nodes that the cost leaves out, since no catalogue has their offering.";
    SAVINGS: Counter = "joiner_hourly_savings_dollars_total" ["reason"]
        "The sum of what finished consolidation moves took off the hourly cost.";

    QUOTA: Gauge = "joiner_capacity_quota" ["mode", "quota", "resource", "state"]
        "Each CapacityQuota's limit and what is used of it, in cores, bytes, nodes or dollars an hour.";
    SPOT_SHARE: Gauge = "joiner_spot_share" ["mode", "nodepool", "state"]
        "For a pool with a max-spot: that limit, and the share of its CPUs that is spot, from 0 to 1.";
    DRIFT_NODES: Gauge = "joiner_drift_nodes" ["nodepool", "state"]
        "For a pool that has drifted nodes: how many are up_to_date, and how many drifted.";
    DRIFT_HALTED: Gauge = "joiner_drift_halted" ["nodepool"] "For such a pool: 1 if its drift has halted, else 0.";

    PODS_STEERED: Counter = "joiner_pods_steered_total" [] "Tolerations added to pods.";
    HELD_NODES: Gauge = "joiner_held_nodes" [] "Nodes that are held for the pods planned onto them.";
    HOLDS_ENDED: Counter = "joiner_holds_ended_total" ["cause"] "Holds on new nodes that have ended, by cause.";

    SHADOW_LAUNCHES: Counter = "joiner_shadow_launches_total" ["nodepool", "by"]
        "Nodes that Karpenter launched, and those that Joiner would have launched for the same pods.";
    SHADOW_LAUNCH_COST: Counter = "joiner_shadow_launch_hourly_cost_dollars_total" ["nodepool", "by"]
        "The sum of the hourly prices of those nodes.";
    SHADOW_UNSCHEDULABLE: Gauge = "joiner_shadow_unschedulable_pods" [] "Pods for which Joiner would find no place.";
    SHADOW_REFUSED: Gauge = "joiner_shadow_claims_refused" ["nodepool"]
        "1 if the cluster's NodeClaim CRD would refuse claims that Joiner writes for the pool, else 0.";
    SHADOW_DISRUPTED: Gauge = "joiner_shadow_disrupted_nodes" ["reason"] "Nodes that Joiner would start to remove now.";
    SHADOW_SAVINGS: Gauge = "joiner_shadow_hourly_savings_dollars" []
        "What the consolidation moves that Joiner would start now would take off the hourly cost.";
    SHADOW_DRIFTED: Gauge = "joiner_shadow_drifted_nodes" ["nodepool", "reason", "karpenter_agrees"]
        "Nodes that Joiner would mark as drifted.";
}
