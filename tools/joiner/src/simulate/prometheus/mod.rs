//! A cluster's history from Prometheus, as a timeline and as the bill of the nodes that really ran.
//!
//! `client` reads kube-state-metrics' metrics into the types of `series`, which also tells gaps from deletions.
//! `workloads` and `jobs` make events of them, and `bill` prices the nodes. `rewind` dates the input back.

mod bill;
mod client;
mod jobs;
mod names;
mod rewind;
mod series;
mod workloads;

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use joiner_model::{Commitments, Timestamp};
use joiner_sim::Event;

pub(crate) use bill::Bill;

use crate::load::Start;
use crate::words::{abridged, count};
use bill::{NODES, Nodes};
use client::Server;
use jobs::{Job, Run};
use names::missing;
use series::{Coverage, Window};
use workloads::{KINDS, Scaling, Workloads};

const HEADING: &str = "History from Prometheus";

#[derive(Args, Clone, Debug)]
#[group(skip)]
pub(crate) struct Flags {
    /// Replay the last --for of kube-state-metrics from this server, and price the nodes that really ran. A bearer
    /// token is taken from $PROMETHEUS_TOKEN
    #[arg(long, value_name = "URL", conflicts_with = "timeline", help_heading = HEADING)]
    prometheus: Option<String>,
    /// A file that holds the bearer token
    #[arg(long, value_name = "FILE", requires = "prometheus", help_heading = HEADING)]
    prometheus_token_file: Option<PathBuf>,
    /// Read only the series that have this label, such as cluster=prod. Repeat it for more
    #[arg(long, value_name = "NAME=VALUE", value_parser = label, requires = "prometheus", help_heading = HEADING)]
    prometheus_label: Vec<(String, String)>,
}

pub(crate) struct History {
    window: Window,
    workloads: Workloads,
    jobs: Option<Vec<Job>>,
    nodes: Nodes,
    runs: Vec<Run>,
    notes: Vec<String>,
}

pub(crate) struct Replay {
    /// Both are in order of time.
    scalings: Vec<Scaling>,
    jobs: Vec<Run>,
    /// The start of the window.
    pub(crate) date: Timestamp,
    /// `None` if none of the nodes that ran can be priced.
    pub(crate) bill: Option<Bill>,
    pub(crate) notes: Vec<String>,
}

impl Flags {
    /// Reads the `length` before `end`, if a server was named. `timeout` is for each answer.
    pub(crate) fn read(&self, end: Timestamp, length: Duration, timeout: Duration) -> Result<Option<History>, String> {
        let Some(url) = &self.prometheus else { return Ok(None) };
        let window = Window { start: end.as_second().saturating_sub_unsigned(length.as_secs()), length };
        if window.start < 0 {
            return Err("the replay would begin before 1970; check --now".to_owned());
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| format!("cannot start: {error}"))?;
        let history = runtime.block_on(async {
            let token_file = self.prometheus_token_file.as_deref();
            History::read(&Server::new(url, token_file, &self.prometheus_label, window, timeout)?).await
        });
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_background();
        history.map(Some)
    }
}

impl History {
    async fn read(server: &Server) -> Result<Self, String> {
        let window = server.window;
        let date = |point| Timestamp::from_second(window.time(point)).unwrap_or_default();
        let [(_, deployments, _), ..] = KINDS;
        let [nodes, deployments] = [NODES, deployments].map(|metric| server.selector(metric, &[]));
        let clusters = server.query(NODES, &format!("{nodes} or {deployments}"), ["cluster"]).await?;
        // A series without the label is most likely from before the label was added.
        let clusters = Vec::from_iter(clusters.into_keys().map(|[name]| name).filter(|name| !name.is_empty()));
        if let [first, _, ..] = &clusters[..] {
            return Err(format!(
                "Prometheus at {} has several clusters ({}); choose one, as in --prometheus-label cluster={first}",
                server.url,
                abridged(clusters.iter(), 10)
            ));
        }

        let mut workloads = Workloads::read(server).await?;
        let nodes = server.metric(NODES, ["node"]).await?;
        let coverage = Coverage::of(window, workloads.series().chain(nodes.values()));
        let gaps = coverage.gaps();
        let lost: usize = gaps.iter().map(ExactSizeIterator::len).sum();
        let (from, to) = (date(0), date(window.points()));
        let mut notes = vec![format!("Replayed {from} to {to} from Prometheus at {}.", server.url)];
        if let Some(longest) = gaps.iter().max_by_key(|gap| gap.len()) {
            if lost == window.points() {
                let why = missing(&[KINDS[0].1, NODES]);
                return Err(format!("cannot replay {from} to {to} from {}: {why}", server.url));
            }
            let gap = format!(
                "Prometheus has no data for {lost} of {}; the longest gap is from {} to {}",
                count(window.points(), "minute"),
                date(longest.start),
                date(longest.end)
            );
            if lost > window.points() / 2 {
                return Err(format!("{gap}. Shorten --for, or end the replay at another time with --now"));
            }
            notes.push(format!("{gap}. Counts and nodes are held through gaps."));
        }
        if nodes.is_empty() {
            notes.push(format!("There is no actual bill: {}.", missing(&[NODES])));
        }
        workloads.fill(&coverage);
        let nodes = Nodes::read(server, nodes, &coverage).await?;
        let jobs = jobs::read(server, &mut notes).await?;
        let warnings = server.warnings.take();
        notes.extend(
            (!warnings.is_empty())
                .then(|| format!("The history may have holes. Prometheus warned: {}", abridged(warnings.iter(), 3))),
        );
        Ok(Self { window, workloads, jobs, nodes, runs: Vec::new(), notes })
    }

    /// Replaces the input's Jobs with those that ran.
    pub(crate) fn take_jobs(&mut self, start: &mut Start) {
        if let Some(jobs) = self.jobs.take() {
            self.runs = jobs::replay(&jobs, &mut start.objects, &start.edited.cloud, &mut self.notes);
        }
    }

    /// Puts the input as it was at the start of the window.
    pub(crate) fn replay(
        self,
        start: &mut Start,
        commitments: &Commitments,
        warm_up: Duration,
    ) -> Result<Replay, String> {
        let Self { window, workloads, nodes, runs: mut jobs, mut notes, .. } = self;
        // An edit's count would hold only until the next change, and make the comparison of the two runs unfair.
        let mut objects = Vec::from_iter(start.objects.values_mut().chain(start.edits.values_mut()));
        let (mut scalings, lacking) = workloads.replay(window, &mut objects, &mut notes)?;
        scalings.sort_by_key(|scaling| scaling.at);
        jobs.sort_by_key(|event| event.at);
        let date = Timestamp::from_second(window.start).unwrap_or_default();
        rewind::rewind(start.objects.values_mut(), date.checked_sub(warm_up).unwrap_or(date));
        let bill = nodes.bill(window, &start.unedited.as_ref().unwrap_or(&start.edited).cloud, commitments, &mut notes);
        let bill = bill.map(|bill| Bill { workloads_not_simulated: lacking, ..bill });
        Ok(Replay { scalings, jobs, date, bill, notes })
    }
}

impl Replay {
    pub(crate) fn events(&self) -> impl Iterator<Item = Event> + use<> {
        let mut scalings = self.scalings.clone().into_iter().peekable();
        let mut jobs = self.jobs.clone().into_iter().peekable();
        std::iter::from_fn(move || {
            let job = jobs.next_if(|job| scalings.peek().is_none_or(|scaling| job.at < scaling.at));
            job.map(Run::event).or_else(|| scalings.next().map(Scaling::event))
        })
    }
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let is_name = |name: &str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
    };
    let (name, value) = text.split_once('=').filter(|(name, _)| is_name(name)).ok_or("write it as cluster=prod")?;
    Ok((name.to_owned(), value.to_owned()))
}
