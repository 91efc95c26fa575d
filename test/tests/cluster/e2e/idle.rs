//! A cluster in which nothing happens.

use std::time::{Duration, Instant};

use anyhow::Result;
use joiner_test::Cluster;
use joiner_test::fixtures::*;
use serde_json::{Value, json};

/// Longer than the pause between searches for moves, and than the wait before a move starts.
const SETTLING: Duration = Duration::from_secs(17);

/// The writes that the controller has tried, to its lease and to anything else.
fn writes(cluster: &Cluster) -> Result<(Vec<Value>, Vec<Value>)> {
    let is_write = |request: &Value| !["get", "list", "watch"].iter().any(|verb| request["verb"] == *verb);
    let writes = cluster.audit_events()?.into_iter().filter(is_write);
    Ok(writes.partition(|request| request["objectRef"]["resource"] == "leases"))
}

/// `JOINER_IDLE_SECONDS` makes it outlast the slow timers, of which the longest takes 15 minutes.
#[tokio::test]
async fn an_idle_controller_writes_nothing_but_its_lease() -> Result<()> {
    let period = Duration::from_secs(std::env::var("JOINER_IDLE_SECONDS").map_or(Ok(32), |it| it.parse())?);
    let cluster = Cluster::builder().audit_log().start().await?;
    // One node stays because nothing is cheaper, and one because its pod is protected.
    let protected =
        json!({"spec": {"template": {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}}});
    let objects = [
        class("default"),
        pool("default", json!({"disruption": {"consolidateAfter": "0s"}, "limits": {"cpu": "100"}})),
        daemon_set("logs", "100m"),
        deployment("web", 1, "1500m", json!({})),
        merged(deployment("db", 1, "1500m", json!({})), protected),
    ];
    apply_all(&cluster, objects).await?;
    let _leader = controller(&cluster)?.leader_election().start().await?;
    wait_until_running(&cluster, "logs", 2).await?;
    wait_for_event(&cluster, "Node", "Unconsolidatable", "").await?;
    wait_for_event(&cluster, "Node", "DisruptionBlocked", "do-not-disrupt").await?;

    let (mut count, mut since) = (0, Instant::now());
    let has_settled = async || {
        let now = writes(&cluster)?.1.len();
        if now != count {
            (count, since) = (now, Instant::now());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        Ok(since.elapsed() > SETTLING)
    };
    cluster.wait_for("the controller to stop writing", has_settled).await?;
    let renewals = writes(&cluster)?.0.len();
    cluster.holds_for(period, "both nodes are there", async || Ok(cluster.nodes().len() == 2)).await?;
    let (to_lease, others) = writes(&cluster)?;
    assert_eq!(others[count..], [Value::Null; 0]);
    assert!(count > 0 && to_lease.len() > renewals, "the audit log does not show the controller's writes");
    Ok(())
}
