//! The controller as a process: logs, signals, ports and the connection to the cluster.

use std::process::ExitCode;
use std::time::Duration;

use joiner_cloud::{Host, Provider, Runtime};
use kube::core::ApiResource;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::clean_up::CleanUp;
use crate::client::{Api, connect, infer_config};
use crate::error::Error;
use crate::lease::Rivals;
use crate::message::{Inbox, Job};
use crate::options::Options;
use crate::replica::Threads;
use crate::server::{self, Port};
use crate::write_permit::WritePermit;
use crate::{logging, metrics, replica, watch};
use joiner_model::keys;

const CLEAN_UP_DEADLINE: Duration = Duration::from_mins(2);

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
                CleanUp { class_label: Some(keys::of_class(&class.group, &class.kind)), is_final: true }
                    .run(&api, None)
                    .await;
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
    let outcome = new_runtime().map_err(Error::from).and_then(|runtime| {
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

fn new_runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Dropping the sender ends the thread's tasks.
fn start_thread(name: &str, runtime: tokio::runtime::Runtime) -> std::io::Result<(Handle, oneshot::Sender<()>)> {
    let (handle, (running, stopped)) = (runtime.handle().clone(), oneshot::channel());
    std::thread::Builder::new().name(name.into()).spawn(move || {
        let _ = runtime.block_on(stopped);
        runtime.shutdown_background();
    })?;
    Ok((handle, running))
}

async fn serve<P: Provider>(
    options: Options,
    provider: impl AsyncFnOnce(Host) -> Result<P, Error>,
) -> Result<(), Error> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let config = infer_config().await.map_err(Error::NoCluster)?;
    let (health_port, metrics_port) = (options.health_probe_port, options.metrics_port);
    let listen = async |inbox: &Inbox| {
        metrics::start_at_zero(Job::CONTROLLERS);
        tokio::spawn(server::serve(
            server::listen("health-probe-port", health_port).await?,
            Port::Health,
            inbox.clone(),
        ));
        tokio::spawn(server::serve(server::listen("metrics-port", metrics_port).await?, Port::Metrics, inbox.clone()));
        Ok(())
    };
    let stop = async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    };
    let connect = |permit| connect(config.clone(), permit).map_err(Error::NoCluster);
    let (driver, _driving) = start_thread("driver", new_runtime()?)?;
    let (watches, _watching) = start_thread("watches", watch::thread::runtime(&options)?)?;
    replica::run(options, Runtime::system(), Threads { driver, watches }, connect, provider, listen, stop).await
}
