//! A voluntary move takes pods as a rolling update would, and so causes no outage.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use joiner_model::keys;
use joiner_sim::{Action, Delays, Fields, Replica};
use joiner_state::Kind;
use joiner_test::cases::{annotated, pdb};
use joiner_test::fixtures::*;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::harness::{Cluster, Setup};

fn ready(cluster: &Cluster) -> usize {
    cluster.list(Kind::Pod).iter().filter(|pod| pod.is_ready() && !pod.is_deleting()).count()
}

fn detached(cluster: &Cluster) -> usize {
    cluster.list(Kind::Pod).iter().filter(|pod| pod["metadata"]["annotations"][keys::DETACHED].is_string()).count()
}

fn has_drifted_nodes(cluster: &Cluster) -> bool {
    cluster.list(Kind::Node).iter().any(|node| node.labels()["release"].is_null())
}

fn web(replicas: u32, patch: Value) -> Value {
    merged(deployment("web", replicas, "100m", json!({})), patch)
}

fn min_available(least: Value) -> Value {
    let mut pdb = pdb("web", "web", 0);
    pdb["spec"] = json!({"minAvailable": least, "selector": pdb["spec"]["selector"]});
    pdb
}

/// Runs the workload, which is the first object, and then makes its nodes drift.
async fn drift(cluster: &Cluster<'_>, flags: &[&str], objects: &[Value]) -> Result<Replica> {
    cluster.apply([class("default"), pool("default", json!({}))].into_iter().chain(objects.iter().cloned()))?;
    let controller = cluster.start_controller(flags, Duration::ZERO)?;
    cluster.wait_for("the pods", || objects[0]["spec"]["replicas"] == ready(cluster)).await?;
    cluster.world().start_measuring();
    edit_template(cluster)?;
    Ok(controller)
}

fn edit_template(cluster: &Cluster) -> Result<()> {
    cluster.patch(Kind::NodePool, "default", json!({"spec": {"template": {"metadata": {"labels": {"release": "2"}}}}}))
}

/// Returns the number of outages.
async fn finish(cluster: &Cluster<'_>, replicas: usize) -> Result<u64> {
    let is_over =
        || !has_drifted_nodes(cluster) && (ready(cluster), cluster.list(Kind::Pod).len()) == (replicas, replicas);
    cluster.wait_for("the drift to end", is_over).await?;
    assert_eq!(detached(cluster), 0);
    Ok(cluster.world().report().outages.count)
}

fn outages(flags: &[&str], objects: &[Value]) -> Result<u64> {
    Setup::default().run(async |cluster| {
        let _controller = drift(cluster, flags, objects).await?;
        finish(cluster, 1).await
    })
}

#[test]
fn a_last_pod_is_replaced_first_also_under_a_budget_that_needs_it() -> Result<()> {
    assert_eq!(outages(&[], &[web(1, json!({}))])?, 0);
    assert_eq!(outages(&[], &[web(1, json!({})), min_available(json!(1))])?, 0);
    Ok(())
}

#[test]
fn a_successor_is_planned_with_the_old_pod_still_there() -> Result<()> {
    let term = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "web"}}});
    for kind in ["podAntiAffinity", "podAffinity"] {
        let affinity = json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
        Setup::default().run(async |cluster| {
            let _controller = drift(cluster, &[], &[deployment("web", 1, "100m", affinity)]).await?;
            assert_eq!((finish(cluster, 1).await?, cluster.world().report().nodes.launched), (0, 1));
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_pod_that_may_have_no_twin_is_evicted_first() -> Result<()> {
    let strategy = |strategy: Value| web(1, json!({"spec": {"strategy": strategy}}));
    let by_hash = json!({"matchExpressions": [{"key": keys::TEMPLATE_HASH, "operator": "Exists"}]});
    let policy = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "p"}, "spec": {"podSelector": by_hash}});
    let cases = [
        vec![strategy(json!({"type": "Recreate"}))],
        vec![strategy(json!({"rollingUpdate": {"maxSurge": "0%", "maxUnavailable": 1}}))],
        vec![web(1, annotated(keys::ROLLING_MOVES, "false"))],
        vec![web(1, json!({"spec": {"template": annotated(keys::ROLLING_MOVES, "false")}}))],
        vec![web(1, json!({"kind": "StatefulSet"}))],
        vec![web(1, json!({})), policy],
    ];
    for objects in cases {
        assert_eq!(outages(&[], &objects)?, 1, "{objects:?}");
    }
    assert_eq!(outages(&["--feature-gates=RollingMoves=false"], &[web(1, json!({}))])?, 1);
    Ok(())
}

#[test]
fn a_budget_that_says_never_is_not_got_past() -> Result<()> {
    for never in [pdb("web", "web", 0), min_available(json!("100%"))] {
        Setup::default().run(async |cluster| {
            let _controller = drift(cluster, &[], &[web(1, json!({})), never]).await?;
            sleep(Duration::from_mins(20)).await;
            let report = cluster.world().report();
            assert_eq!((report.pods.moved, report.nodes.launched, has_drifted_nodes(cluster)), (0, 0, true));
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_last_pod_is_replaced_first_when_the_budget_that_held_its_drain_is_deleted() -> Result<()> {
    for wait in [0, 3, 6, 9] {
        Setup::default().run(async |cluster| {
            let grace = json!({"template": {"spec": {"terminationGracePeriod": "24h"}}});
            cluster.apply([class("default"), pool("default", grace), web(1, json!({})), pdb("web", "web", 0)])?;
            let _controller = cluster.start_controller(&[], Duration::ZERO)?;
            cluster.wait_for("the pod", || ready(cluster) == 1).await?;
            cluster.world().start_measuring();
            edit_template(cluster)?;
            cluster.wait_for("the drain", || cluster.list(Kind::Node).iter().any(|node| node.is_deleting())).await?;
            sleep(Duration::from_secs(60 + wait)).await;
            cluster.world().act(Action::Delete(pdb("web", "web", 0)))?;
            assert_eq!(finish(cluster, 1).await?, 0);
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_paused_deployment_scales_but_does_not_roll_out() -> Result<()> {
    Setup::default().run(async |cluster| {
        cluster.apply([class("default"), pool("default", json!({})), web(2, json!({}))])?;
        let _controller = cluster.start_controller(&[], Duration::ZERO)?;
        cluster.wait_for("the pods", || ready(cluster) == 2).await?;
        let edit = json!({"spec": {"paused": true, "replicas": 3, "template": annotated("release", "2")}});
        cluster.patch(Kind::Deployment, "web", edit)?;
        cluster.wait_for("the third pod", || ready(cluster) == 3).await?;
        assert_eq!(cluster.list(Kind::ReplicaSet).len(), 1);
        Ok(())
    })
}

#[test]
fn no_more_pods_are_down_at_once_than_in_a_rollout() -> Result<()> {
    let rolling = |most: Value| json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": most}}}});
    let cases = [(json!({}), 6), (rolling(json!(0)), 7), (rolling(json!("50%")), 4), (rolling(json!("100%")), 1)];
    for (patch, fewest) in cases.into_iter().chain([(json!({"kind": "StatefulSet"}), 7)]) {
        Setup::default().run(async |cluster| {
            let _controller = drift(cluster, &[], &[web(8, patch.clone())]).await?;
            let least = Arc::new(Mutex::new(8));
            let seen = least.clone();
            cluster.world().on_write(move |store, _| {
                let ready = store.all(Kind::Pod).filter(|pod| pod.is_ready() && !pod.is_deleting()).count();
                seen.lock().iter_mut().for_each(|least| **least = ready.min(**least));
            });
            assert_eq!(finish(cluster, 8).await?, 0);
            assert_eq!(least.lock().ok().map(|it| *it), Some(fewest), "{patch}");
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn the_old_pod_stays_until_its_successor_has_been_ready_for_min_ready_seconds() -> Result<()> {
    Setup::default().run(async |cluster| {
        let _controller = drift(cluster, &[], &[web(1, json!({"spec": {"minReadySeconds": 90}}))]).await?;
        cluster.wait_for("a second Ready pod", || ready(cluster) == 2).await?;
        sleep(Duration::from_secs(85)).await;
        assert_eq!((ready(cluster), finish(cluster, 1).await?), (2, 0));
        Ok(())
    })
}

#[test]
fn a_successor_that_is_never_ready_in_time_is_given_up_once() -> Result<()> {
    let slow = Duration::from_mins(4);
    let setup = Setup { delays: Delays { pod_start: slow..=slow, ..Delays::default() }, ..Setup::default() };
    setup.run(async |cluster| {
        let _controller = drift(cluster, &[], &[web(1, json!({"spec": {"progressDeadlineSeconds": 60}}))]).await?;
        let first = cluster.list(Kind::Pod).remove(0);
        cluster.wait_for("the pod to be detached", || detached(cluster) == 1).await?;
        cluster.wait_for("it to be the only pod again", || cluster.list(Kind::Pod).len() == 1).await?;
        let back = cluster.list(Kind::Pod).remove(0);
        assert_eq!((back.uid(), back.labels(), back.owners()), (first.uid(), first.labels(), first.owners()));
        assert!(cluster.list(Kind::NodeClaim).iter().all(|claim| !claim.is_deleting()), "the move is rolled back");
        assert_eq!(finish(cluster, 1).await?, 1);
        Ok(())
    })
}

#[test]
fn whatever_happens_to_a_detached_pod_leaves_no_orphan() -> Result<()> {
    let template = json!({"spec": {"template": annotated("release", "2")}});
    for event in ["crash", "shutdown", "new template", "scale to zero", "deletion"] {
        Setup::default().run(async |cluster| {
            let mut controller = drift(cluster, &[], &[web(1, json!({}))]).await?;
            cluster.wait_for("the pod to be detached", || detached(cluster) == 1).await?;
            match event {
                "crash" => controller = cluster.start_controller(&[], Duration::ZERO)?,
                "shutdown" => {
                    controller.terminate();
                    cluster.wait_for("the exit", || controller.exit().is_some()).await?;
                    assert_eq!(detached(cluster), 0);
                    controller = cluster.start_controller(&[], Duration::ZERO)?;
                }
                "new template" => cluster.patch(Kind::Deployment, "web", template.clone())?,
                "scale to zero" => cluster.patch(Kind::Deployment, "web", json!({"spec": {"replicas": 0}}))?,
                _ => cluster.world().act(Action::Delete(web(1, json!({}))))?,
            }
            let replicas = usize::from(!matches!(event, "scale to zero" | "deletion"));
            assert_eq!(finish(cluster, replicas).await?, 0, "{event}");
            drop(controller);
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn no_move_starts_that_would_wait_for_ever_on_the_last_ready_pod() -> Result<()> {
    Setup::default().run(async |cluster| {
        // Its second pod gets no node, since it needs a zone of its own.
        let term = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "web"}}});
        let apart = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        let web = deployment("web", 2, "100m", json!({"affinity": apart, "nodeSelector": {ZONE: "a"}}));
        cluster.apply([class("default"), pool("default", json!({})), merged(web, json!({"kind": "StatefulSet"}))])?;
        let _controller = cluster.start_controller(&[], Duration::ZERO)?;
        cluster.wait_for("the first pod", || ready(cluster) == 1).await?;
        edit_template(cluster)?;
        sleep(Duration::from_mins(20)).await;
        assert_eq!(Vec::from_iter(cluster.list(Kind::NodeClaim).iter().map(|it| it.is_deleting())), [false]);
        Ok(())
    })
}

#[test]
fn a_successor_that_got_its_node_late_is_not_taken_to_need_the_old_pods_lock() -> Result<()> {
    let slow = Duration::from_secs(100);
    let setup = Setup { delays: Delays { pod_start: slow..=slow, ..Delays::default() }, ..Setup::default() };
    setup.run(async |cluster| {
        let _controller = drift(cluster, &[], &[web(1, json!({"spec": {"progressDeadlineSeconds": 120}}))]).await?;
        cluster.wait_for("the pod to be detached", || detached(cluster) == 1).await?;
        // The first successor is lost, and the next has too little time.
        sleep(Duration::from_secs(80)).await;
        for pod in cluster.list(Kind::Pod).iter().filter(|pod| !pod.is_ready()) {
            cluster.delete(Kind::Pod, pod.name())?;
        }
        assert_eq!(finish(cluster, 1).await?, 0);
        Ok(())
    })
}
