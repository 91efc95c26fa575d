//! The controller when its surroundings stall.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use joiner_test::Cluster;
use joiner_test::fixtures::*;
use rustix::fs::{CWD, Mode, OFlags};
use serde_json::json;

#[tokio::test]
async fn a_log_that_nobody_reads_holds_up_no_pod() -> Result<()> {
    let cluster = Cluster::start().await?;
    let path = cluster.folder().join("pipe");
    rustix::fs::mkfifoat(CWD, &path, Mode::RWXU)?;
    let mut pipe =
        File::from(rustix::fs::open(&path, OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?);
    let controller = controller(&cluster)?.env("LOG_OUTPUT_PATHS", &path).start().await?;
    while pipe.write(b"\n").is_ok() {}

    apply_default_pool(&cluster).await?;
    cluster.apply_object(&deployment("web", 2, "1500m", json!({}))).await?;
    wait_until_running(&cluster, "web", 2).await?;
    assert!(controller.terminate().await?.success());
    Ok(())
}

#[tokio::test]
async fn a_workload_is_not_blamed_for_a_scheduler_that_has_stopped() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.kubelet().set_boot_time(Duration::MAX);
    apply_default_pool(&cluster).await?;
    cluster.apply_object(&deployment("web", 2, "1500m", json!({}))).await?;
    let controller = controller(&cluster)?.start().await?;
    cluster.wait_for("two machines", async || Ok(cluster.nodes().len() == 2)).await?;

    cluster.set_scheduler_paused(true)?;
    cluster.kubelet().set_boot_time(Duration::ZERO);
    // Longer than a pod that the scheduler does try is given to bind.
    let keep_their_places = async || Ok(!controller.log().contains("did not bind"));
    cluster.holds_for(Duration::from_secs(27), "the pods keep their places", keep_their_places).await?;
    cluster.set_scheduler_paused(false)?;
    wait_until_running(&cluster, "web", 2).await?;
    assert_eq!(cluster.kubelet().counts().nodes_launched, 2);
    Ok(())
}
