//! Start-up, leadership and shutdown.

use std::io;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use joiner_cloud::Provider;
use kube::Client;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::client::{Api, Clients, connect, infer_config, throttled};
use crate::cloud::Cloud;
use crate::lease::{Election, Mandate};
use crate::link::{Inbox, Link};
use crate::server::{self, Port};
use crate::state::{Role, State};
use crate::{Host, Options, driver, fresh, logging, metrics};

/// Well within a pod's default grace period.
const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(1);
/// A full inbox slows the watches, which bounds the memory that a burst takes.
const INBOX: usize = 256;

/// Why the controller cannot start, or cannot go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot open the log file {path}: {source}")]
    LogFile { path: String, source: io::Error },
    #[error("cannot listen on port {port}: {source}; choose another with --{flag}")]
    Listen { flag: &'static str, port: u16, source: io::Error },
    #[error("found no cluster; set KUBECONFIG, or run in a pod: {0}")]
    NoCluster(Box<dyn std::error::Error + Send + Sync>),
    #[error("{0}")]
    Provider(Box<dyn std::error::Error + Send + Sync>),
    #[error("the operating system refused a thread or signal handler: {0}")]
    System(#[from] io::Error),
    #[error("lost the lease, and stops so that the new leader acts alone")]
    Deposed,
    #[error("stopped on an internal error")]
    Crashed,
}

/// [`run_hosted`], for a provider that needs no more of the [`Host`] than its client.
pub fn run<P: Provider>(options: Options, provider: impl AsyncFnOnce(Client) -> Result<P, Error>) -> ExitCode {
    run_hosted(options, async |host: Host| provider(host.client()).await)
}

/// Runs the controller until SIGTERM or SIGINT.
pub fn run_hosted<P: Provider>(options: Options, provider: impl AsyncFnOnce(Host) -> Result<P, Error>) -> ExitCode {
    if let Err(error) = logging::start(&options) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    // One thread for the state, and one so that a long snapshot never delays the lease.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let outcome = runtime.map_err(Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(serve(options, provider));
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}

async fn serve<P: Provider>(
    options: Options,
    provider: impl AsyncFnOnce(Host) -> Result<P, Error>,
) -> Result<(), Error> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let config = infer_config().await.map_err(Error::NoCluster)?;
    let reader = connect(config.clone(), Mandate::Unconditional).map_err(Error::NoCluster)?;
    let is_dry_run = options.dry_run;
    let mut election = (!is_dry_run && !options.disable_leader_election).then(|| {
        Election::new(reader.clone(), options.leader_election_namespace.as_deref(), &options.leader_election_name)
    });
    let unelected = if is_dry_run { Mandate::Never } else { Mandate::Unconditional };
    let mandate = election.as_ref().map_or(unelected, Election::mandate);
    let writer = connect(config, mandate.clone()).map_err(Error::NoCluster)?;
    let client =
        throttled(Clients { reader, writer }, options.kube_client_qps, options.kube_client_burst, mandate.clone());
    let (sender, inbox) = mpsc::channel(INBOX);
    let host = Host { client, mandate: mandate.clone(), inbox: Inbox(sender) };
    let provider: Arc<dyn Provider> = Arc::new(provider(host.clone()).await?);
    let link = Link::new(Api(host.client), Cloud::new(provider.clone(), mandate.clone()), host.inbox);

    metrics::start_at_zero();
    let health = server::listen("health-probe-port", options.health_probe_port).await?;
    let metrics = server::listen("metrics-port", options.metrics_port).await?;
    tokio::spawn(server::serve(health, Port::Health, link.clone()));
    tokio::spawn(server::serve(metrics, Port::Metrics, link.clone()));
    tracing::info!(version = env!("CARGO_PKG_VERSION"), provider = provider.name(), mode = options.mode(), "starting");
    options.planning.unknown_gates().for_each(|warning| tracing::warn!("{warning}"));
    let mut driver = tokio::spawn(driver::drive(State::new(options, link.clone()), inbox));

    let work = async |is_successor| {
        let begin = async {
            if is_successor {
                catch_up(&link).await;
            }
            link.tell(|state| state.role = Role::Elected).await;
        };
        if is_dry_run {
            tokio::join!(begin, provider.refresh());
        } else {
            tokio::join!(begin, provider.lead(), provider.refresh());
        }
        std::future::pending::<()>().await
    };
    let lead = async {
        let Some(election) = &mut election else { return work(false).await };
        election.acquire().await;
        tokio::select! { () = election.keep() => {}, _ = mandate.guard(work(true)) => {} }
    };
    let warm = async {
        provider.warm().await;
        std::future::pending().await
    };
    let stop = async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("shutting down");
        let wind_down = async {
            while !link.ask(driver::wind_down).await {
                sleep(POLL).await;
            }
        };
        timeout(SHUTDOWN_DEADLINE, wind_down).await.is_ok()
    };
    let is_quiet = tokio::select! {
        () = lead => return Err(Error::Deposed),
        _ = &mut driver => return Err(Error::Crashed),
        is_quiet = stop => is_quiet,
        never = warm => never,
    };
    driver.abort();
    match &mut election {
        Some(election) if is_quiet => election.release().await,
        // With writes still on their way, the next leader had better wait for the lease to run out.
        _ if !is_quiet => tracing::warn!("stopping with work unfinished; the next leader will finish it"),
        _ => {}
    }
    Ok(())
}

async fn catch_up(link: &Link) {
    while !link.ask(|state| state.watches.are_synced()).await {
        sleep(POLL).await;
    }
    while let Err(error) = fresh::machines(link).await {
        tracing::error!(%error, "cannot read what the last leader left, and decides nothing meanwhile");
        sleep(RETRY).await;
    }
}
