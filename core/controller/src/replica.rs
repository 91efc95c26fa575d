//! One replica's life: start-up, leadership and shutdown. It is the same in a process and in a simulation.

use std::sync::Arc;
use std::time::Duration;

use joiner_cloud::{Controller, Host, Provider, Request, Runtime};
use joiner_state::{Settings, Source};
use kube::Client;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::clean_up::CleanUp;
use crate::client::{Api, Clients, Throttle, throttled};
use crate::driver::{self, Driver};
use crate::error::Error;
use crate::events::{self, Recorder};
use crate::executor::{Cloud, Executor};
use crate::lease::{Election, Rivals};
use crate::message::{Inbox, Message, Query, Signal};
use crate::options::Options;
use crate::provider_info::ProviderInfo;
use crate::watch::Watcher;
use crate::write_permit::WritePermit;

/// Well within a pod's default grace period.
const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(15);
/// How long the clean-up waits for the commands under way, which could put a taint back.
const WRITES_DEADLINE: Duration = Duration::from_secs(5);
/// Time to see a dead leader's lease expire, and to clean up after it.
const STANDBY_DEADLINE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(1);
/// A full inbox slows the watches, which bounds the memory that a burst takes.
const INBOX: usize = 256;

/// The lease stays on the caller's thread, where a long snapshot never delays it.
pub(crate) struct Threads {
    pub(crate) driver: Handle,
    pub(crate) watches: Handle,
}

/// Runs a replica on `client`, with no ports and no signals, until `stop` ends. Dropping it is a crash.
pub async fn run_embedded<P: Provider>(
    options: Options,
    runtime: Runtime,
    client: Client,
    provider: impl AsyncFnOnce(Host) -> Result<P, Error>,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    let threads = Threads { driver: Handle::current(), watches: Handle::current() };
    run(options, runtime, threads, |_| Ok(client.clone()), provider, async |_| Ok(()), stop).await
}

/// `connect` makes a client whose connections end with the permit. `listen` starts the HTTP ports.
pub(crate) async fn run<P: Provider>(
    options: Options,
    runtime: Runtime,
    threads: Threads,
    connect: impl Fn(WritePermit) -> Result<Client, Error>,
    provider: impl AsyncFnOnce(Host) -> Result<P, Error>,
    listen: impl AsyncFnOnce(&Inbox) -> Result<(), Error>,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    let (reader, is_dry_run) = (connect(WritePermit::Unconditional)?, options.dry_run);
    let is_alone = !options.checks_for_rivals && options.disable_leader_election;
    let namespace = options.leader_election_namespace.as_deref().unwrap_or(reader.default_namespace());
    // With no election, a leader in our own namespace is a rival too.
    let own_namespace = Some(namespace).filter(|_| !options.disable_leader_election);
    let mut rivals = Rivals::new(reader.clone(), runtime.clone(), own_namespace, &options.leader_election_name);
    let mut election = (!is_dry_run && !options.disable_leader_election)
        .then(|| Election::new(reader.clone(), runtime.clone(), namespace, &options.leader_election_name));
    let unguarded = Api(reader);
    let unelected = if is_dry_run { WritePermit::Never } else { WritePermit::Unconditional };
    let permit = election.as_ref().map_or(unelected, Election::permit);
    let throttle = Throttle::new(options.kube_client_qps, options.kube_client_burst);
    // A client queues its requests in a task, which runs where the client was made.
    let client = {
        let _entered = threads.driver.enter();
        let clients = Clients { reader: connect(WritePermit::Unconditional)?, writer: connect(permit.clone())? };
        throttled(clients, throttle.clone(), permit.clone())
    };
    let watcher = {
        let _entered = threads.watches.enter();
        let reader = connect(WritePermit::Unconditional)?;
        let client = throttled(Clients { writer: reader.clone(), reader }, throttle, WritePermit::Never);
        Watcher { thread: threads.watches.clone(), api: Api(client) }
    };
    let (sender, messages) = mpsc::channel(INBOX);
    let inbox = Inbox(sender);
    let controller = Arc::new(ToController { inbox: inbox.clone(), permit: permit.clone() });
    let provider: Arc<dyn Provider> = Arc::new(provider(Host::new(client.clone(), runtime.clone(), controller)).await?);
    let cloud = Cloud { provider: provider.clone(), permit: permit.clone() };
    let executor = Executor { api: Api(client), cloud, inbox: inbox.clone(), runtime };

    listen(&inbox).await?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), provider = provider.name(), mode = options.mode(), "starting");
    options.planning.unknown_gates().for_each(|warning| tracing::warn!("{warning}"));
    let (recorder, events) = Recorder::new();
    // Their tasks stop when they are dropped.
    let (mut driver, mut event_writer) = (JoinSet::new(), JoinSet::new());
    if !is_dry_run {
        event_writer.spawn_on(events::write(executor.api.clone(), events, executor.runtime.rng()), &threads.driver);
    }
    let (info, settings) = (ProviderInfo::of(&*provider), settings(&options, &*provider));
    let state = Driver::new(options, info.clone(), settings, recorder, executor.runtime.rng());
    driver.spawn_on(driver::run(state, executor.clone(), watcher, messages), &threads.driver);

    // Every `select!` is biased, since tokio's own random order cannot be seeded.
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
        if is_dry_run || is_alone {
            return work(false).await;
        }
        rivals.until_none().await;
        let Some(election) = &mut election else {
            return tokio::select! { biased; rival = rivals.until_one() => Error::Rival(rival), never = work(false) => never };
        };
        election.acquire().await;
        // One may have started while this replica stood by.
        while rivals.find().await.is_some() {
            election.release().await;
            rivals.until_none().await;
            election.acquire().await;
        }
        tokio::select! { biased;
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
        stop.await;
        tracing::info!("shutting down");
        inbox.signal(Signal::Stop).await;
        let has_led = inbox.ask(Query::Status).await.is_leading;
        (has_led, !has_led || timeout(SHUTDOWN_DEADLINE, wind_down(&executor, &info.class_label)).await.is_ok())
    };
    let (has_led, is_quiet) = tokio::select! { biased;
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
        _ = driver.join_next() => return Err(Error::Crashed),
        outcome = stop => outcome,
        never = warm => never,
    };
    if let Some(election) = election.as_mut().filter(|_| !has_led) {
        let _ = timeout(STANDBY_DEADLINE, clean_up_after_leader(&inbox, &unguarded, election)).await;
    }
    drop(driver);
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
    clean_up.run(api, Some(inbox.ask(Query::CleanUp).await)).await;
    if !is_quiet {
        until_done().await;
        clean_up.run(api, Some(inbox.ask(Query::CleanUp).await)).await;
    }
}

/// A leader that was killed has left its taints on, and after a rollback no replica of ours follows it.
async fn clean_up_after_leader(inbox: &Inbox, api: &Api, election: &mut Election) {
    let clean_up = CleanUp::default();
    if clean_up.is_needed(&inbox.ask(Query::CleanUp).await) && !election.is_led_by_peer().await {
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
