//! What lies between the replicas and the API server: a proxy for each, which records writes and can misbehave.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use joiner_test::Cluster;
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::faults::journal::{Journal, Replica, Write};
use crate::faults::lock;

pub(crate) const RETRY_AFTER: Duration = Duration::from_secs(3);

type Reply = Response<UnsyncBoxBody<Bytes, kube::Error>>;

/// What is going wrong at the moment.
#[derive(Clone, Default)]
pub(crate) struct Weather {
    /// Every request gets a 403, as from a server that has yet to read its roles.
    pub(crate) is_starting: bool,
    /// Claims are created, and their creator is told that they were not.
    pub(crate) denies_creations: bool,
    /// The watches of these resources stay open, and their events wait.
    pub(crate) lagging: Vec<&'static str>,
    /// Raising it ends every watch, which then resumes from a version that the server no longer has.
    pub(crate) expiries: u32,
    /// Raising it breaks the connection of every watch.
    pub(crate) cuts: u32,
    /// New watches of these resources are told to come back after [`RETRY_AFTER`].
    pub(crate) throttled: Vec<&'static str>,
}

pub(crate) struct Network {
    /// It has no credentials, so a request keeps its sender's.
    upstream: Client,
    pub(crate) weather: watch::Sender<Weather>,
    pub(crate) journal: Journal,
    /// When each watch was throttled.
    pub(crate) throttlings: Mutex<Vec<Instant>>,
    expired: Mutex<HashSet<(Replica, String)>>,
}

pub(crate) struct Proxy {
    pub(crate) url: String,
    /// Stops listening when dropped.
    _listener: JoinSet<()>,
}

impl Network {
    pub(crate) async fn new(cluster: &Cluster) -> Result<Arc<Self>> {
        let kubeconfig = Kubeconfig::read_from(cluster.kubeconfig())?;
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        (config.auth_info, config.proxy_url, config.default_retry) = Default::default();
        let (weather, journal, throttlings, expired) = Default::default();
        Ok(Arc::new(Self { upstream: config.try_into()?, weather, journal, throttlings, expired }))
    }

    pub(crate) async fn proxy_for(self: &Arc<Self>, replica: Replica) -> Result<Proxy> {
        let (listener, network) = (TcpListener::bind("127.0.0.1:0").await?, self.clone());
        let url = format!("http://{}", listener.local_addr()?);
        let accept = async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (network, _) = (network.clone(), stream.set_nodelay(true));
                // A task of its own, so that a write which is on its way outlives its sender.
                let answer = move |request| {
                    let task = tokio::spawn(network.clone().answer(replica, request));
                    async { task.await? }
                };
                let service = hyper::service::service_fn(answer);
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        };
        Ok(Proxy { url, _listener: JoinSet::from_iter([accept]) })
    }

    /// An error drops the connection.
    async fn answer(self: Arc<Self>, replica: Replica, request: Request<Incoming>) -> Result<Reply> {
        let (mut head, body) = request.into_parts();
        let (body, weather) = (body.collect().await?.to_bytes(), self.weather.borrow().clone());
        head.headers.remove(hyper::header::HOST);
        if weather.is_starting {
            return refusal(403);
        }
        let request = Request::from_parts(head, Body::from(body));
        if request.method() != Method::GET {
            self.write(replica, request, &weather).await
        } else if request.uri().query().is_some_and(|query| query.contains("watch=true")) {
            self.watch(replica, request, &weather).await
        } else {
            if request.uri().query().is_some_and(|query| query.contains("limit=") && !query.contains("fieldSelector")) {
                self.journal.count("lists");
            }
            Ok(self.upstream.send(request).await?.map(BodyExt::boxed_unsync))
        }
    }

    async fn write(&self, replica: Replica, request: Request<Body>, weather: &Weather) -> Result<Reply> {
        let write = Write { at: Instant::now(), replica, request: format!("{} {}", request.method(), request.uri()) };
        self.journal.note_sent(write.clone());
        let reply = self.upstream.send(request).await?;
        if weather.denies_creations && write.request.ends_with("/nodeclaims") {
            return refusal(504);
        }
        if reply.status().is_success() {
            self.journal.note_accepted(write);
        }
        Ok(reply.map(BodyExt::boxed_unsync))
    }

    async fn watch(self: Arc<Self>, replica: Replica, mut request: Request<Body>, weather: &Weather) -> Result<Reply> {
        let (path, &Weather { expiries, cuts, .. }) = (request.uri().path().to_owned(), weather);
        if weather.throttled.iter().any(|it| path.ends_with(it)) {
            lock(&self.throttlings).push(Instant::now());
            let mut reply = refusal(429)?;
            reply.headers_mut().insert(hyper::header::RETRY_AFTER, RETRY_AFTER.as_secs().into());
            return Ok(reply);
        }
        self.journal.count("watches");
        if lock(&self.expired).remove(&(replica, path.clone())) {
            *request.uri_mut() = format!("{path}?watch=true&timeoutSeconds=1&resourceVersion=1").parse()?;
        }
        let (head, body) = self.upstream.send(request).await?.into_parts();
        let next = move |mut body: Body| {
            let (network, path) = (self.clone(), path.clone());
            async move {
                let [mut lag, mut expiry, mut cut] = [(); 3].map(|()| network.weather.subscribe());
                let frame = async {
                    let frame = body.frame().await?;
                    drop(lag.wait_for(|weather| !weather.lagging.iter().any(|it| path.ends_with(it))).await);
                    Some(frame)
                };
                let expired = async { drop(expiry.wait_for(|weather| weather.expiries != expiries).await) };
                let cut = async { drop(cut.wait_for(|weather| weather.cuts != cuts).await) };
                let frame = tokio::select! {
                    biased;
                    () = cut => Some(Err(kube::Error::Service("the connection is cut".into()))),
                    () = expired => {
                        lock(&network.expired).insert((replica, path.clone()));
                        None
                    }
                    frame = frame => frame,
                };
                Some((frame?, body))
            }
        };
        Ok(Response::from_parts(head, StreamBody::new(futures::stream::unfold(body, next)).boxed_unsync()))
    }
}

fn refusal(code: u16) -> Result<Reply> {
    let status = json!({"kind": "Status", "status": "Failure", "code": code, "message": "an injected fault"});
    let body = Full::from(status.to_string()).map_err(|never| match never {});
    Ok(Response::builder().status(code).body(body.boxed_unsync())?)
}
