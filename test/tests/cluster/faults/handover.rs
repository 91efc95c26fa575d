//! How soon a standby acts.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use joiner_test::fixtures::*;
use joiner_test::{Cluster, Controller};
use tokio::time::{Instant, sleep};

use crate::faults::network::Network;
use crate::faults::replicas::Replicas;
use crate::faults::tickets::{TICKET, create_ticket, install_pool};

const LEASE: Duration = Duration::from_secs(15);

pub(crate) async fn wait_until_synced(cluster: &Cluster, replica: &Controller) -> Result<()> {
    cluster.wait_for("a replica to be ready", async || Ok(replica.probe("/readyz").await? == 200)).await
}

/// From a clean exit, or from the end of a killed leader's lease, to the standby's first NodeClaim.
#[tokio::test]
#[ignore = "a measurement, which needs an idle core"]
async fn time_to_take_over() -> Result<()> {
    let cluster = Cluster::start().await?;
    let network = Network::new(&cluster).await?;
    let (mut replicas, mut random) = (Replicas::new(&cluster, &network), fastrand::Rng::with_seed(0));
    install_pool(&cluster).await?;
    let mut is_in_time = true;
    for (round, is_clean) in [true, false].repeat(10).into_iter().enumerate() {
        let pair = replicas.pair().await?;
        wait_until_synced(&cluster, pair.standby).await?;
        // Anywhere between two renewals.
        sleep(Duration::from_millis(random.u64(..2000))).await;
        if is_clean {
            ensure!(pair.leader.terminate().await?.success());
        } else {
            pair.leader.kill();
        }
        let (ended, renewed) = (Instant::now(), network.journal.last_renewal().context("nobody led")?.at);
        create_ticket(&cluster, &format!("ticket-{round}")).await?;
        let first_claim = async || {
            let mut writes = network.journal.writes().into_iter();
            Ok(writes.find(|it| it.replica == pair.standby_number && it.request.ends_with("/nodeclaims")))
        };
        let acted = cluster.wait_for("the standby to act", first_claim).await?.at;
        if is_clean {
            println!("clean exit: acted after {:.2?}", acted - ended);
            is_in_time &= acted - ended <= Duration::from_secs(3);
        } else {
            println!(
                "kill: acted after {:.2?}, {:.2?} after the lease expired",
                acted - ended,
                acted - renewed - LEASE
            );
            is_in_time &= acted - renewed - LEASE <= Duration::from_secs(2);
        }
        wait_until_running(&cluster, TICKET, round + 1).await?;
    }
    ensure!(is_in_time, "a standby has 3 s after a clean exit, and 2 s after a lease expires");
    Ok(())
}
