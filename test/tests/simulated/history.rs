//! NodeRemovals.

use std::time::Duration;

use anyhow::Result;
use joiner_sim::{Action, Fields};
use joiner_state::Kind;
use serde_json::{Value, json};

use crate::cases::*;
use crate::harness::Setup;

async fn finished(cluster: &Recorded<'_>, claim: &str) -> Result<Value> {
    let record = || cluster.get(Kind::NodeRemoval, claim).filter(|it| it["spec"]["outcome"] == "Removed");
    Ok(cluster.wait_for_some("a finished NodeRemoval", record).await?["spec"].clone())
}

#[test]
fn a_drift_an_interruption_and_a_deletion_each_leave_a_record_with_their_pods() -> Result<()> {
    run_with(Setup::with_spot(), async |cluster| {
        let _controller = cluster.start()?;
        cluster.apply_case("web", json!({}), json!({}))?;
        let (first, pod) = (cluster.case("web").await?, cluster.pods_of("web")[0].name().to_owned());
        cluster.relabel("web")?;
        let record = finished(cluster, &first.claim).await?;
        let second = cluster.case("web").await?;
        let pods = json!([{"namespace": "default", "name": pod, "workload": "Deployment/web"}]);
        let fields = ["node", "reason", "detail", "pods", "replacements"].map(|field| record[field].clone());
        assert_eq!(json!(fields), json!([first.node, "Drifted", "NodePoolDrifted", pods, [second.claim]]));
        assert_eq!(cluster.events(Kind::Pod, "Evicted")[0]["message"], "Evicted pod: Drifted");

        cluster.world().act(Action::Interruption { labels: Default::default(), count: 1 })?;
        let record = finished(cluster, &second.claim).await?;
        assert_eq!(
            json!([record["reason"], record["detail"], record["podCount"]]),
            json!(["Interrupted", "spot_interrupted", 1])
        );

        let third = cluster.case("web").await?;
        cluster.delete(Kind::NodeClaim, &third.claim)?;
        assert_eq!(finished(cluster, &third.claim).await?["reason"], "Deleted");
        Ok(())
    })
}

#[test]
fn records_are_kept_for_a_week_and_at_most_2000() -> Result<()> {
    run(async |cluster| {
        let now = cluster.world().store.now();
        let record = |name: String, age: Duration| {
            let spec = json!({
                "node": "", "nodePool": "", "instanceType": "", "zone": "", "capacityType": "", "reason": "Empty",
                "started": format!("{:.0}", now - age), "outcome": "Removed", "podCount": 0,
            });
            json!({"apiVersion": "joiner.sh/v1alpha1", "kind": "NodeRemoval", "metadata": {"name": name}, "spec": spec})
        };
        cluster.apply([record("aging".into(), Duration::from_mins(7 * 24 * 60 - 10))])?;
        let _controller = cluster.start()?;
        let is_kept = |name: &str| cluster.get(Kind::NodeRemoval, name).is_some();
        cluster.holds_for(Duration::from_mins(9), "the record stays", || is_kept("aging")).await?;
        cluster.wait_for("it to be deleted", || !is_kept("aging")).await?;
        cluster.apply((0..2002).map(|age| record(format!("r-{age}"), Duration::from_secs(age))))?;
        cluster.wait_for("the oldest to be deleted", || cluster.list(Kind::NodeRemoval).len() == 2000).await?;
        assert!(is_kept("r-1999") && !is_kept("r-2000"));
        Ok(())
    })
}
