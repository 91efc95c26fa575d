//! Holds, through restarts and pods that come later.

use anyhow::Result;
use joiner_sim::Fields;
use joiner_sim::Replica;
use joiner_state::Kind;
use serde_json::json;

use crate::cases::*;

/// Four held nodes that are still booting, with every pod steered.
async fn four_held_nodes(cluster: &Recorded<'_>) -> Result<Replica> {
    cluster.apply([pool("default", json!({}))])?;
    cluster.apply_pairs(4).await?;
    let controller = cluster.start()?;
    cluster.wait_for("holds and tolerations", || cluster.count_held() == 4 && count_tolerations(cluster) == 8).await?;
    Ok(controller)
}

fn count_tolerations(cluster: &Recorded) -> usize {
    let pods = cluster.list(Kind::Pod);
    pods.iter().flat_map(|pod| pod["spec"]["tolerations"].items()).filter(|it| it["key"] == HELD).count()
}

#[test]
fn a_new_leader_resumes_holds_and_lets_a_late_pod_into_spare_room() -> Result<()> {
    run(async |cluster| {
        cluster.kill(four_held_nodes(cluster).await?)?;
        let _controller = cluster.start()?;
        cluster.apply([deployment("late", 1, "50m", json!({}))])?;
        cluster.wait_for("the late pod to be steered", || count_tolerations(cluster) == 9).await?;
        assert_eq!(cluster.count_held(), 4);

        for (app, count) in [("big", 4), ("little", 4), ("late", 1)] {
            cluster.wait_until_running(app, count).await?;
        }
        cluster.wait_for("the holds to end", || cluster.count_held() == 0).await?;
        assert_eq!((cluster.counts().nodes_launched, count_tolerations(cluster)), (4, 9));
        Ok(())
    })
}

#[test]
fn holds_give_way_to_a_pod_of_higher_priority_and_to_a_shutdown() -> Result<()> {
    run(async |cluster| {
        let controller = four_held_nodes(cluster).await?;
        let favourite = cluster.list(Kind::Node).remove(0);
        cluster.patch(Kind::Node, favourite.name(), json!({"metadata": {"labels": {"favourite": "yes"}}}))?;
        let urgent = json!({"priorityClassName": "urgent", "nodeSelector": {"favourite": "yes"}});
        cluster.apply([priority_class("urgent", 1000), deployment("urgent", 1, "1", urgent)])?;
        let is_only_one_free = || {
            let nodes = cluster.list(Kind::Node);
            nodes.iter().all(|it| !it.is_ready() && has_taint(it, HELD) != (it.name() == favourite.name()))
        };
        cluster.wait_for("the one node that could run the urgent pod to be let go", is_only_one_free).await?;

        cluster.terminate(controller).await?;
        assert_eq!(cluster.count_held(), 0);
        Ok(())
    })
}
