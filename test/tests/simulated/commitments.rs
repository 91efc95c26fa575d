//! Commitments over time: they stay full, nothing flaps, and their status follows.

use std::time::Duration;

use anyhow::Result;
use joiner_sim::Fields;
use joiner_state::Kind;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cases::*;
use crate::harness::Setup;

fn commitment(spec: Value) -> Value {
    let spec = merged(json!({"hourlyAmount": "0.6", "discount": "25%"}), spec);
    json!({"apiVersion": "joiner.sh/v1alpha1", "kind": "Commitment", "metadata": {"name": "plan"}, "spec": spec})
}

fn on_demand_nodes(cluster: &Recorded) -> usize {
    cluster.list(Kind::Node).iter().filter(|node| node.labels()[CAPACITY_TYPE] == "on-demand").count()
}

fn utilization(cluster: &Recorded) -> String {
    cluster.get(Kind::Commitment, "plan").map(|it| it["status"]["utilization"].text().to_owned()).unwrap_or_default()
}

fn start(cluster: &Recorded, replicas: u32) -> Result<joiner_sim::Replica> {
    let pool = pool("default", json!({"disruption": {"consolidateAfter": "1m", "budgets": [{"nodes": "10%"}]}}));
    cluster.apply([pool, deployment("web", replicas, "900m", json!({}))])?;
    cluster.start()
}

#[test]
fn a_commitment_stays_full_while_the_load_rises_and_falls_above_it() -> Result<()> {
    run_with(Setup::with_spot(), async |cluster| {
        cluster.apply([commitment(json!({}))])?;
        let _controller = start(cluster, 20)?;
        cluster.wait_until_running("web", 20).await?;
        cluster.world().start_measuring();
        for replicas in [30, 44, 60, 44, 30, 20] {
            cluster.scale("web", replicas)?;
            sleep(Duration::from_mins(20)).await;
        }
        let (report, launched) = (cluster.world().report(), cluster.count_created(Kind::Node));
        let plan = &report.commitments["plan"];
        assert!(plan.unused < 0.03 * plan.cost, "{plan:?}");
        sleep(Duration::from_hours(1)).await;
        assert_eq!((cluster.count_created(Kind::Node), &*utilization(cluster)), (launched, "100%"));
        Ok(())
    })
}

#[test]
fn spot_nodes_move_into_a_new_commitment_and_back_when_it_ends() -> Result<()> {
    run_with(Setup::with_spot(), async |cluster| {
        let _controller = start(cluster, 24)?;
        cluster.wait_until_running("web", 24).await?;
        assert_eq!(on_demand_nodes(cluster), 0);
        let ends = cluster.world().store.now() + Duration::from_hours(2);
        cluster.apply([commitment(json!({"ends": format!("{ends:.0}")}))])?;
        sleep(Duration::from_hours(1)).await;
        assert_eq!(utilization(cluster), "100%");
        sleep(Duration::from_hours(2)).await;
        cluster.wait_for_condition(Kind::Commitment, "plan", "Active", "False/Ended").await?;
        assert_eq!((on_demand_nodes(cluster), cluster.world().report().outages.count), (0, 0));
        Ok(())
    })
}

#[test]
fn a_commitment_that_names_a_label_of_the_clusters_own_is_not_used_and_says_why() -> Result<()> {
    run_with(Setup::with_spot(), async |cluster| {
        cluster.apply([commitment(json!({"requirements": [is_in(POOL, "default")]}))])?;
        let _controller = start(cluster, 2)?;
        cluster.wait_until_running("web", 2).await?;
        let wanted = "False/RuntimeValidation";
        let refused = cluster.wait_for_condition(Kind::Commitment, "plan", "ValidationSucceeded", wanted).await?;
        assert!(refused.condition("ValidationSucceeded")["message"].text().starts_with("spec.requirements[0].key"));
        assert_eq!(on_demand_nodes(cluster), 0);
        Ok(())
    })
}
