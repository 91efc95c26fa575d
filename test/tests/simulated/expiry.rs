//! Nodes that reach their `expireAfter`.

use anyhow::Result;
use joiner_sim::Fields;
use joiner_state::Kind;
use serde_json::json;

use crate::cases::*;

#[test]
fn nodes_of_one_age_are_replaced_first_and_one_at_a_time_under_a_closed_budget() -> Result<()> {
    run(async |cluster| {
        let _controller = cluster.start()?;
        let short_lived = merged(closed_budget(), template_spec(json!({"expireAfter": "5m"})));
        cluster.apply([deployment("web", 3, "1500m", json!({})), pool("web", short_lived)])?;
        cluster.wait_for("three claims", || cluster.list(Kind::NodeClaim).len() == 3).await?;
        // A claim keeps the lifetime that it was born with.
        cluster.edit_pool("web", template_spec(json!({"expireAfter": "Never"})))?;
        cluster.wait_until_running("web", 3).await?;

        let mut fewest_running = 3;
        let all_have_gone = || {
            let running = cluster.pods_of("web").iter().filter(|pod| is_bound(pod) && !pod.is_deleting()).count();
            fewest_running = fewest_running.min(running);
            cluster.counts().nodes_removed == 3
        };
        cluster.wait_for("all three nodes to go", all_have_gone).await?;
        assert!(fewest_running >= 2, "only {fewest_running} ran");
        assert_eq!((cluster.most_tainted(DISRUPTED), cluster.count_created(Kind::NodeClaim)), (1, 6));
        Ok(())
    })
}
