//! Two replicas, kept running as a Deployment would keep them.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Result, ensure};
use joiner_sim::Replica;
use tokio::time::sleep;

use crate::harness::Cluster;

pub(super) struct Replicas<'a> {
    cluster: &'a Cluster<'a>,
    longest_plan: Duration,
    running: RefCell<Vec<Replica>>,
}

impl<'a> Replicas<'a> {
    pub(super) fn new(cluster: &'a Cluster<'a>, longest_plan: Duration) -> Self {
        Self { cluster, longest_plan, running: RefCell::default() }
    }

    pub(super) fn kill(&self, is_hit: impl Fn(usize) -> bool) {
        self.running.borrow_mut().retain(|replica| !is_hit(replica.number));
    }

    pub(super) fn terminate(&self, number: usize) {
        self.running.borrow_mut().iter_mut().filter(|it| it.number == number).for_each(Replica::terminate);
    }

    /// Returns only if one has crashed by itself.
    pub(super) async fn keep_running(&self) -> Result<()> {
        loop {
            let mut running = self.running.take();
            let mut errors = Vec::new();
            running.retain_mut(|replica| replica.exit().map(|exit| errors.extend(exit.err())).is_none());
            ensure!(errors.iter().all(|error| error.contains("lost the lease")), "a replica crashed: {errors:?}");
            while running.len() < 2 {
                running.push(self.cluster.start_controller(&[], self.longest_plan)?);
            }
            self.running.replace(running);
            sleep(Duration::from_secs(2)).await;
        }
    }
}
