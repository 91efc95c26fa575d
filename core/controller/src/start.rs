//! Start-up, leadership and shutdown.

use std::io;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use joiner_cloud::Provider;
use kube::Client;
use kube::core::ApiResource;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::clean_up::CleanUp;
use crate::client::{Api, Clients, connect, infer_config, throttled};
use crate::cloud::Cloud;
use crate::lease::{Election, Mandate, Rival, Rivals};
use crate::link::{Inbox, Link};
use crate::objects::class_label;
use crate::server::{self, Port};
use crate::state::{Role, State};
use crate::{Host, Options, driver, fresh, logging, metrics};

/// Well within a pod's default grace period.
const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(15);
/// How long the clean-up waits for the operations under way, which could put a taint back.
const WRITES_DEADLINE: Duration = Duration::from_secs(5);
/// Time to see a dead leader's lease expire, and to clean up after it.
const STANDBY_DEADLINE: Duration = Duration::from_secs(20);
const CLEAN_UP_DEADLINE: Duration = Duration::from_mins(2);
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
    #[error("{0}, so this replica stops, and waits after its restart. Run only one of the two")]
    Rival(Rival),
    #[error("the control loop is stuck, so this replica stops and lets another lead")]
    Stuck,
    #[error("could not remove Joiner's taints and cordons in time; run this again")]
    CleanUp,
    #[error("stopped on an internal error")]
    Crashed,
}

/// [`run_hosted`], for a provider that needs no more of the [`Host`] than its client.
pub fn run<P: Provider>(options: Options, provider: impl AsyncFnOnce(Client) -> Result<P, Error>) -> ExitCode {
    run_hosted(options, async |host: Host| provider(host.client()).await)
}

/// Runs the controller until SIGTERM or SIGINT.
pub fn run_hosted<P: Provider>(options: Options, provider: impl AsyncFnOnce(Host) -> Result<P, Error>) -> ExitCode {
    block_on(&options.clone(), serve(options, provider))
}

/// Does what `--clean-up` asks for. `class` is the provider's kind of node class.
pub fn run_clean_up(options: &Options, class: &ApiResource) -> ExitCode {
    block_on(options, async {
        let config = infer_config().await.map_err(Error::NoCluster)?;
        let client = connect(config, Mandate::Unconditional).map_err(Error::NoCluster)?;
        let (api, mut leaders) = (Api(client.clone()), Rivals::new(client, None, &options.leader_election_name));
        let clean_up = async {
            CleanUp::default().run(&api, None).await;
            if !leaders.any_is_alive().await {
                CleanUp { class_label: Some(class_label(class)), is_final: true }.run(&api, None).await;
            }
            tracing::info!("no node has a taint or cordon of Joiner's");
        };
        timeout(CLEAN_UP_DEADLINE, clean_up).await.map_err(|_| Error::CleanUp)
    })
}

fn block_on(options: &Options, main: impl Future<Output = Result<(), Error>>) -> ExitCode {
    let _log = match logging::start(options) {
        Ok(log) => log,
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    };
    // One thread for the state, and one so that a long snapshot never delays the lease.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let outcome = runtime.map_err(Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(main);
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
    let namespace = options.leader_election_namespace.as_deref().unwrap_or(reader.default_namespace());
    let mut rivals = Rivals::new(reader.clone(), Some(namespace), &options.leader_election_name);
    let mut election = (!is_dry_run && !options.disable_leader_election)
        .then(|| Election::new(reader.clone(), namespace, &options.leader_election_name));
    let unguarded = Api(reader.clone());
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
        std::future::pending::<Error>().await
    };
    let lead = async {
        if is_dry_run {
            return work(false).await;
        }
        rivals.until_none().await;
        let Some(election) = &mut election else {
            return tokio::select! { rival = rivals.until_one() => Error::Rival(rival), never = work(false) => never };
        };
        election.acquire().await;
        // One may have started while this replica stood by.
        while rivals.find().await.is_some() {
            election.release().await;
            rivals.until_none().await;
            election.acquire().await;
        }
        tokio::select! {
            () = election.keep() => Error::Deposed,
            _ = mandate.guard(work(true)) => Error::Deposed,
            rival = rivals.until_one() => Error::Rival(rival),
        }
    };
    let warm = async {
        provider.warm().await;
        std::future::pending().await
    };
    let stop = async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("shutting down");
        let has_led = link.ask(driver::stop).await;
        (has_led, !has_led || timeout(SHUTDOWN_DEADLINE, wind_down(&link)).await.is_ok())
    };
    let (has_led, is_quiet) = tokio::select! {
        error = lead => {
            if matches!(error, Error::Rival(_)) {
                link.ask(driver::stop).await;
                // The rival may be Karpenter, which lifts none of them.
                let _ = timeout(SHUTDOWN_DEADLINE, CleanUp::default().run(&unguarded, None)).await;
            }
            return Err(error);
        }
        // The lease runs out, so that the writes that are on their way land before the next leader starts.
        () = driver::until_stuck(&link, Duration::from_secs(1)) => return Err(Error::Stuck),
        _ = &mut driver => return Err(Error::Crashed),
        outcome = stop => outcome,
        never = warm => never,
    };
    if let Some(election) = election.as_mut().filter(|_| !has_led) {
        let _ = timeout(STANDBY_DEADLINE, clean_up_after_leader(&link, &unguarded, election)).await;
    }
    driver.abort();
    match &mut election {
        Some(election) if is_quiet => election.release().await,
        // With writes still on their way, the next leader had better wait for the lease to run out.
        _ if !is_quiet => tracing::warn!("stopping with work unfinished; the next leader will finish it"),
        _ => {}
    }
    Ok(())
}

/// Undoes every move that has not deleted its nodes, lifts every hold, and waits for the operations under way.
async fn wind_down(link: &Link) {
    let until_done = async || {
        while link.ask(|state| state.queue.running() > 0).await {
            sleep(POLL).await;
        }
    };
    let clean_up = async || {
        let (label, nodes) =
            link.ask(|state| (state.class_label.clone(), state.index.nodes().cloned().collect())).await;
        CleanUp { class_label: Some(label), is_final: false }.run(&link.api, Some(nodes)).await;
    };
    let is_quiet = timeout(WRITES_DEADLINE, until_done()).await.is_ok();
    clean_up().await;
    if !is_quiet {
        until_done().await;
        clean_up().await;
    }
}

/// A leader that was killed has lifted nothing, and after a rollback no replica of ours follows it.
async fn clean_up_after_leader(link: &Link, api: &Api, election: &mut Election) {
    let (clean_up, nodes) = (CleanUp::default(), link.ask(|state| Vec::from_iter(state.index.nodes().cloned())).await);
    if clean_up.is_needed(&nodes) && !election.is_led_by_peer().await {
        clean_up.run(api, None).await;
    }
}

async fn catch_up(link: &Link) {
    while !link.ask(|state| state.watches.are_synced()).await {
        sleep(POLL).await;
    }
    while let Err(error) = fresh::machines(link).await {
        tracing::error!(%error, "cannot read what the last leader left, and decides nothing meanwhile");
        sleep(RETRY.max(error.retry_after().unsigned_abs())).await;
    }
}
