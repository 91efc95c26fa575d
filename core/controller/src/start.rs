//! Start-up, leadership and shutdown.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use joiner_cloud::{Controller, Host, Provider, Request, Runtime};
use joiner_state::{Settings, Source};
use kube::core::ApiResource;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::clean_up::CleanUp;
use crate::client::{Api, Clients, connect, infer_config, throttled};
use crate::driver::{self, Driver};
use crate::error::Error;
use crate::events::{self, Recorder};
use crate::executor::{Cloud, Executor};
use crate::lease::{Election, Rivals};
use crate::message::{Inbox, Job, Message, Query, Signal};
use crate::objects::class_label;
use crate::options::Options;
use crate::provider_info::ProviderInfo;
use crate::server::{self, Port};
use crate::write_permit::WritePermit;
use crate::{logging, metrics};

/// Well within a pod's default grace period.
const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(15);
/// How long the clean-up waits for the commands under way, which could put a taint back.
const WRITES_DEADLINE: Duration = Duration::from_secs(5);
/// Time to see a dead leader's lease expire, and to clean up after it.
const STANDBY_DEADLINE: Duration = Duration::from_secs(20);
const CLEAN_UP_DEADLINE: Duration = Duration::from_mins(2);
const POLL: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(1);
/// A full inbox slows the watches, which bounds the memory that a burst takes.
const INBOX: usize = 256;

/// Runs the controller until SIGTERM or SIGINT.
pub fn run<P: Provider>(options: Options, provider: impl AsyncFnOnce(Host) -> Result<P, Error>) -> ExitCode {
    block_on(&options.clone(), serve(options, provider))
}

/// Does what `--clean-up` asks for. `class` is the provider's kind of node class.
pub fn run_clean_up(options: &Options, class: &ApiResource) -> ExitCode {
    block_on(options, async {
        let config = infer_config().await.map_err(Error::NoCluster)?;
        let client = connect(config, WritePermit::Unconditional).map_err(Error::NoCluster)?;
        let (api, mut leaders) =
            (Api(client.clone()), Rivals::new(client, Runtime::system(), None, &options.leader_election_name));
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
    let reader = connect(config.clone(), WritePermit::Unconditional).map_err(Error::NoCluster)?;
    let (is_dry_run, runtime) = (options.dry_run, Runtime::system());
    let namespace = options.leader_election_namespace.as_deref().unwrap_or(reader.default_namespace());
    let mut rivals = Rivals::new(reader.clone(), runtime.clone(), Some(namespace), &options.leader_election_name);
    let mut election = (!is_dry_run && !options.disable_leader_election)
        .then(|| Election::new(reader.clone(), runtime.clone(), namespace, &options.leader_election_name));
    let unguarded = Api(reader.clone());
    let unelected = if is_dry_run { WritePermit::Never } else { WritePermit::Unconditional };
    let permit = election.as_ref().map_or(unelected, Election::permit);
    let writer = connect(config, permit.clone()).map_err(Error::NoCluster)?;
    let client =
        throttled(Clients { reader, writer }, options.kube_client_qps, options.kube_client_burst, permit.clone());
    let (sender, messages) = mpsc::channel(INBOX);
    let inbox = Inbox(sender);
    let controller = Arc::new(ToController { inbox: inbox.clone(), permit: permit.clone() });
    let provider: Arc<dyn Provider> = Arc::new(provider(Host::new(client.clone(), runtime.clone(), controller)).await?);
    let cloud = Cloud { provider: provider.clone(), permit: permit.clone() };
    let executor = Executor { api: Api(client), cloud, inbox: inbox.clone(), runtime };

    metrics::start_at_zero(Job::CONTROLLERS);
    let health = server::listen("health-probe-port", options.health_probe_port).await?;
    let metrics = server::listen("metrics-port", options.metrics_port).await?;
    tokio::spawn(server::serve(health, Port::Health, inbox.clone()));
    tokio::spawn(server::serve(metrics, Port::Metrics, inbox.clone()));
    tracing::info!(version = env!("CARGO_PKG_VERSION"), provider = provider.name(), mode = options.mode(), "starting");
    options.planning.unknown_gates().for_each(|warning| tracing::warn!("{warning}"));
    let (recorder, events) = Recorder::new();
    if !is_dry_run {
        tokio::spawn(events::write(executor.api.clone(), events, executor.runtime.rng()));
    }
    let (info, settings) = (ProviderInfo::of(&*provider), settings(&options, &*provider));
    let driver = Driver::new(options, info.clone(), settings, recorder, executor.runtime.rng());
    let mut driver = tokio::spawn(driver::run(driver, executor.clone(), messages));

    let work = async |is_successor| {
        let begin = async {
            if is_successor {
                catch_up(&executor).await;
            }
            inbox.signal(Signal::Elected).await;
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
            () = election.keep() => Error::LeaseLost,
            _ = permit.guard(work(true)) => Error::LeaseLost,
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
        inbox.signal(Signal::Stop).await;
        let has_led = inbox.ask(Query::Status).await.is_leading;
        (has_led, !has_led || timeout(SHUTDOWN_DEADLINE, wind_down(&executor, &info.class_label)).await.is_ok())
    };
    let (has_led, is_quiet) = tokio::select! {
        error = lead => {
            if matches!(error, Error::Rival(_)) {
                inbox.signal(Signal::Stop).await;
                inbox.ask(Query::Status).await;
                // The rival may be Karpenter, which would leave our taints and cordons on.
                let _ = timeout(SHUTDOWN_DEADLINE, CleanUp::default().run(&unguarded, None)).await;
            }
            return Err(error);
        }
        // The lease runs out, so that the writes that are on their way land before the next leader starts.
        () = driver::until_stuck(&inbox, Duration::from_secs(1)) => return Err(Error::Stuck),
        _ = &mut driver => return Err(Error::Crashed),
        outcome = stop => outcome,
        never = warm => never,
    };
    if let Some(election) = election.as_mut().filter(|_| !has_led) {
        let _ = timeout(STANDBY_DEADLINE, clean_up_after_leader(&inbox, &unguarded, election)).await;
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

/// Undoes every move that has not deleted its nodes, removes every hold, and waits for the commands under way.
async fn wind_down(Executor { api, inbox, .. }: &Executor, class_label: &str) {
    let until_done = async || {
        while inbox.ask(Query::Status).await.running_commands > 0 {
            sleep(POLL).await;
        }
    };
    let clean_up = CleanUp { class_label: Some(class_label.into()), is_final: false };
    let is_quiet = timeout(WRITES_DEADLINE, until_done()).await.is_ok();
    clean_up.run(api, Some(inbox.ask(Query::Nodes).await)).await;
    if !is_quiet {
        until_done().await;
        clean_up.run(api, Some(inbox.ask(Query::Nodes).await)).await;
    }
}

/// A leader that was killed has left its taints on, and after a rollback no replica of ours follows it.
async fn clean_up_after_leader(inbox: &Inbox, api: &Api, election: &mut Election) {
    let clean_up = CleanUp::default();
    if clean_up.is_needed(&inbox.ask(Query::Nodes).await) && !election.is_led_by_peer().await {
        clean_up.run(api, None).await;
    }
}

async fn catch_up(executor: &Executor) {
    while !executor.inbox.ask(Query::Status).await.unsynced_kinds.is_empty() {
        sleep(POLL).await;
    }
    while let Err(error) = executor.read_claims_and_nodes().await {
        tracing::error!(%error, "cannot read what the last leader left, and decides nothing meanwhile");
        sleep(RETRY.max(error.retry_after().unsigned_abs())).await;
    }
}

fn settings(options: &Options, provider: &dyn Provider) -> Settings {
    let class = provider.class_resource();
    Settings {
        source: Source::Watch,
        class_kinds: vec![(class.group.into(), class.kind.into())],
        label_domains: vec![provider.label_domain().into()],
        well_known: provider.well_known_labels(),
        repair_policies: provider.repair_policies(),
        ..options.planning.settings()
    }
}

struct ToController {
    inbox: Inbox,
    permit: WritePermit,
}

#[async_trait::async_trait]
impl Controller for ToController {
    fn may_write(&self) -> Result<(), &'static str> {
        self.permit.check()
    }

    async fn send(&self, request: Request) {
        self.inbox.send(Message::Provider(request)).await;
    }
}
