//! Waiting on conditions, and what to show when one never comes.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::ResourceExt;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{Cluster, is_ready, node_of, process::Sandbox};

/// Generous, since only a failing test waits it out.
pub(crate) const DEADLINE: Duration = Duration::from_secs(120);
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(100);
const MOST_ROWS: usize = 40;

/// What a condition may return: `true` or `Some` ends the wait.
pub trait Outcome {
    type Value;
    fn reached(self) -> Option<Self::Value>;
}

impl Outcome for bool {
    type Value = ();
    fn reached(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn reached(self) -> Option<T> {
        self
    }
}

pub(crate) async fn poll<O: Outcome>(
    sandbox: &Sandbox,
    what: &str,
    limit: Duration,
    mut condition: impl AsyncFnMut() -> Result<O>,
) -> Result<O::Value> {
    let deadline = Instant::now() + limit;
    let mut last_error = String::new();
    while let Ok(outcome) = timeout_at(deadline, condition()).await {
        sandbox.check_alive().with_context(|| format!("while waiting for {what}"))?;
        match outcome.map(Outcome::reached) {
            Ok(Some(value)) => return Ok(value),
            Ok(None) => last_error.clear(),
            Err(error) => last_error = format!("; last error: {error:#}"),
        }
        if Instant::now() >= deadline {
            break;
        }
        sleep(POLL_INTERVAL).await;
    }
    bail!("waited {limit:?} for {what}{last_error}")
}

impl Cluster {
    /// Polls until `condition` gives `true` or `Some`, for up to two minutes. An error counts as "not yet".
    ///
    /// Fails at once if a server or a controller dies. A failure shows [`Cluster::describe`].
    pub async fn wait_for<O: Outcome>(
        &self,
        what: &str,
        condition: impl AsyncFnMut() -> Result<O>,
    ) -> Result<O::Value> {
        self.wait_up_to(DEADLINE, what, condition).await
    }

    /// [`Cluster::wait_for`] with another deadline.
    pub async fn wait_up_to<O: Outcome>(
        &self,
        limit: Duration,
        what: &str,
        condition: impl AsyncFnMut() -> Result<O>,
    ) -> Result<O::Value> {
        self.explain(poll(self.sandbox(), what, limit, condition).await).await
    }

    /// Fails unless `condition` is true throughout `period`: for showing that something does not happen.
    pub async fn holds_for(
        &self,
        period: Duration,
        what: &str,
        mut condition: impl AsyncFnMut() -> Result<bool>,
    ) -> Result<()> {
        let start = Instant::now();
        let watch = async {
            loop {
                self.sandbox().check_alive()?;
                ensure!(condition().await?, "after {:.1?} it was no longer true that {what}", start.elapsed());
                if start.elapsed() >= period {
                    return Ok(());
                }
                sleep(POLL_INTERVAL).await;
            }
        };
        self.explain(watch.await).await
    }

    async fn explain<T>(&self, result: Result<T>) -> Result<T> {
        match result {
            Ok(value) => Ok(value),
            Err(error) => Err(anyhow!("{error:#}\n{}", self.describe().await)),
        }
    }

    /// The pods, nodes, NodeClaims and the end of each log, for a failure message.
    pub async fn describe(&self) -> String {
        let pods = self.pods().into_iter().map(|pod| {
            let status = pod.status.clone().unwrap_or_default();
            let problem = status.conditions.into_iter().flatten().find_map(|c| c.message).unwrap_or_default();
            let phase =
                if pod.metadata.deletion_timestamp.is_some() { Some("Terminating".into()) } else { status.phase };
            format!("{} {} on {} {problem}", pod.name_any(), phase.unwrap_or_default(), node_of(&pod).unwrap_or("-"))
        });
        let nodes = self.nodes().into_iter().map(|node| {
            let taints: Vec<_> = crate::taints(&node).iter().map(|taint| &taint.key).collect();
            let kind = node.labels().get("node.kubernetes.io/instance-type").map_or("-", String::as_str);
            let deleting = node.metadata.deletion_timestamp.is_some();
            format!("{} {kind} ready={} deleting={deleting} taints={taints:?}", node.name_any(), is_ready(&node))
        });
        let claims = timeout(Duration::from_secs(10), self.list("NodeClaim")).await;
        let claims = claims.ok().and_then(Result::ok).unwrap_or_default();
        [
            section("pods", pods),
            section("nodes", nodes),
            section("NodeClaims", claims.iter().map(describe_claim)),
            self.sandbox().log_tails(),
        ]
        .concat()
    }
}

fn describe_claim(claim: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or("-").to_owned();
    let conditions = claim["status"]["conditions"].as_array().into_iter().flatten();
    let conditions: Vec<_> =
        conditions.map(|c| format!("{}={}({})", text(&c["type"]), text(&c["status"]), text(&c["reason"]))).collect();
    let (name, node) = (text(&claim["metadata"]["name"]), text(&claim["status"]["nodeName"]));
    format!(
        "{name} node={node} deleting={} {}",
        claim["metadata"]["deletionTimestamp"].is_string(),
        conditions.join(" ")
    )
}

fn section(title: &str, rows: impl ExactSizeIterator<Item = String>) -> String {
    let heading = format!("--- {title} ({})\n", rows.len());
    rows.take(MOST_ROWS).fold(heading, |text, row| text + &row + "\n")
}
