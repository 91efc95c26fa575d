//! Two replicas, kept running as a Deployment would keep them.

use std::sync::Arc;

use anyhow::{Result, ensure};
use joiner_test::fixtures::controller;
use joiner_test::{Cluster, Controller};

use crate::faults::journal::Replica;
use crate::faults::network::{Network, Proxy};

struct Running {
    number: Replica,
    controller: Controller,
    _proxy: Proxy,
}

pub(crate) struct Replicas<'a> {
    cluster: &'a Cluster,
    network: &'a Arc<Network>,
    running: Vec<Running>,
    started: usize,
}

pub(crate) struct Pair<'a> {
    pub(crate) leader: &'a Controller,
    pub(crate) standby: &'a Controller,
    pub(crate) standby_number: Replica,
}

impl<'a> Replicas<'a> {
    pub(crate) fn new(cluster: &'a Cluster, network: &'a Arc<Network>) -> Self {
        Self { cluster, network, running: Vec::new(), started: 0 }
    }

    /// Replaces the replicas that have ended, and waits until one leads.
    pub(crate) async fn pair(&mut self) -> Result<Pair<'_>> {
        loop {
            self.replace_ended().await?;
            let has_ended = || self.running.iter().any(|it| it.controller.exit_status().is_some());
            let leader = || {
                let holder = self.network.journal.last_renewal()?.replica;
                self.running.iter().position(|it| it.number == holder)
            };
            self.cluster.wait_for("a replica to lead", async || Ok(has_ended() || leader().is_some())).await?;
            if let Some(at) = leader().filter(|_| !has_ended()) {
                let (leader, standby) = (&self.running[at].controller, &self.running[1 - at]);
                return Ok(Pair { leader, standby: &standby.controller, standby_number: standby.number });
            }
        }
    }

    async fn replace_ended(&mut self) -> Result<()> {
        for Running { number, controller, .. } in
            self.running.extract_if(.., |it| it.controller.exit_status().is_some())
        {
            let (code, log) = (controller.exit_status().and_then(|status| status.code()), controller.log());
            let is_excused = code.is_none_or(|code| code == 0 || log.contains("lost the lease"));
            ensure!(is_excused && !log.contains("panicked"), "replica {number} crashed:\n{log}");
        }
        while self.running.len() < 2 {
            self.started += 1;
            let proxy = self.network.proxy_for(self.started).await?;
            let controller = controller(self.cluster)?.server(&proxy.url).leader_election().may_exit().start().await?;
            self.running.push(Running { number: self.started, controller, _proxy: proxy });
        }
        Ok(())
    }
}
