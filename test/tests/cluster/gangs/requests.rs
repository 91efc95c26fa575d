//! Kueue's side of the protocol.

use anyhow::Result;
use joiner_test::Cluster;
use joiner_test::fixtures::*;
use serde_json::{Value, json};

use crate::gangs::apis::*;

const CHECK: &str = "check-capacity.autoscaling.x-k8s.io";
const NOT_YET: &str = "False/CapacityIsNotFound";

#[tokio::test]
async fn a_request_is_answered_and_its_booking_survives_a_restart() -> Result<()> {
    check_requests(None).await
}

#[tokio::test]
#[ignore = "needs the public gang CRDs, in JOINER_PEER_GANG_CRDS"]
async fn a_request_is_answered_under_the_crds_of_the_peers() -> Result<()> {
    check_requests(Some(&peer_crds()?)).await
}

async fn check_requests(crds: Option<&std::path::Path>) -> Result<()> {
    let cluster = Cluster::builder().audit_log().start().await?;
    cluster.install_crds(&bare_crds()).await?;
    if let Some(folder) = crds {
        apply_crds(&cluster, folder).await?;
    }
    cluster.kubelet().set_boot_time(std::time::Duration::from_secs(3));
    let eager = json!({"disruption": {"consolidateAfter": "0s"}});
    let pools = [team_pool("train", "train", eager), team_pool("stuck", "stuck", never_booting())];
    apply_all(&cluster, [class("default")].into_iter().chain(pools)).await?;

    let job = |name, sets| Job { team: "train", ..Job::new(name, sets) };
    let train = job("train", &[(3, "1500m")]);
    let uid = train.request(&cluster, ATOMIC, json!({})).await?["metadata"]["uid"].take();
    job("foreign", &[(1, "1")]).request(&cluster, "queued-provisioning.example.com", json!({})).await?;
    job("addressed", &[(1, "1")]).request(&cluster, CHECK, json!({"processorInstance": "other"})).await?;
    job("absurd", &[(2_147_483_647, "1")]).request(&cluster, ATOMIC, json!({})).await?;
    job("giant", &[(1, "1"), (1, "900")]).request(&cluster, ATOMIC, json!({})).await?;
    job("once", &[(1, "4")]).request(&cluster, CHECK, json!({"noRetry": "true"})).await?;
    let gates = json!({"spec": {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}});
    // Kueue gates plain pods, which are thus older than their request.
    let second = job("second", &[(1, "1500m")]);
    second.create_pods(&cluster, gates).await?;
    a_shadow_writes_nothing(&cluster).await?;

    let mut controller = controller(&cluster)?.start().await?;
    for claim in wait_for_claims(&cluster, "train", 3).await? {
        let mark: Value = serde_json::from_str(claim["metadata"]["annotations"][MARK].as_str().unwrap_or("null"))?;
        assert_eq!(mark["gangs"], json!({uid.as_str().expect("a UID"): [1]}));
    }
    controller.restart().await?;
    let request = wait_for_answer(&cluster, "train", "Provisioned", "True/CapacityIsProvisioned", "").await?;
    assert_eq!(condition(&request, "Accepted"), "True/Accepted");
    for claim in claims_of(&cluster, "train").await? {
        assert_eq!(condition(&claim, "Initialized"), "True/Initialized");
    }
    wait_for_answer(&cluster, "absurd", "Failed", "True/TooManyPods", "2147483647 pods").await?;
    wait_for_answer(&cluster, "once", "Failed", "True/CapacityIsNotFound", "free room alone").await?;

    // The nodes are empty, but neither emptiness nor another request gets them.
    controller.restart().await?;
    second.request(&cluster, CHECK, json!({})).await?;
    wait_for_answer(&cluster, "second", "Provisioned", NOT_YET, "free room alone").await?;
    wait_for_event(&cluster, "NodeClaim", "DisruptionBlocked", "booked for ProvisioningRequest default/train").await?;
    cluster.patch("NodePool", "train", json!({"spec": {"disruption": {"consolidateAfter": "Never"}}})).await?;

    train.consume(&cluster).await?;
    wait_until_running(&cluster, "train", 3).await?;
    wait_for_answer(&cluster, "train", "BookingExpired", "True/CapacityBookingConsumed", "").await?;
    cluster.delete("Pod", "train-0").await?;

    // Kueue deletes the request of a job that it evicts.
    Job::new("stuck", &[(2, "1500m")]).request(&cluster, ATOMIC, json!({})).await?;
    wait_for_answer(&cluster, "stuck", "Provisioned", NOT_YET, "nodes starting: 2").await?;
    wait_for_claims(&cluster, "stuck", 2).await?;
    cluster.delete(REQUEST, "stuck").await?;
    wait_for_claims(&cluster, "stuck", 0).await?;
    // It may then use the name again.
    Job::new("stuck", &[(1, "1500m")]).request(&cluster, ATOMIC, json!({"ValidUntilSeconds": "15"})).await?;
    wait_for_answer(&cluster, "stuck", "Failed", "True/Expired", "nodes starting: 1").await?;
    wait_for_claims(&cluster, "stuck", 0).await?;

    wait_for_answer(&cluster, "second", "Provisioned", "True/CapacityIsFound", "").await?;
    second.ungate(&cluster).await?;
    wait_for_answer(&cluster, "second", "BookingExpired", "True/CapacityBookingConsumed", "").await?;
    wait_for_answer(&cluster, "giant", "Failed", "True/CapacityIsNotFound", "needs 900 CPUs").await?;
    for name in ["foreign", "addressed"] {
        assert_eq!(fetch(&cluster, REQUEST, name).await?["status"], Value::Null, "{name}");
    }
    // It was planned in every round, and written only when its answer changed.
    let is_write = |call: &&Value| {
        call["objectRef"]["name"] == "second" && call["verb"] == "patch" && call["responseStatus"]["code"] == 200
    };
    assert!((3..=4).contains(&cluster.audit_events()?.iter().filter(is_write).count()));
    assert_eq!(cluster.kubelet().counts().nodes_launched, 3 + 2 + 1);
    Ok(())
}

async fn a_shadow_writes_nothing(cluster: &Cluster) -> Result<()> {
    Job::new("homeless", &[(1, "1")]).create_pods(cluster, json!({})).await?;
    let shadow = controller(cluster)?.value("dryRun", "true").start().await?;
    let has_planned = async || Ok(shadow.metrics().await?.sum("joiner_shadow_unschedulable_pods", &[]) == Some(1.0));
    cluster.wait_for("the shadow to plan", has_planned).await?;
    assert!(shadow.terminate().await?.success());
    let calls = cluster.audit_events()?;
    assert!(calls.iter().any(|call| call["objectRef"]["resource"] == "provisioningrequests"));
    assert_eq!(calls.iter().find(|call| !["get", "list", "watch"].iter().any(|verb| call["verb"] == *verb)), None);
    Ok(())
}
