//! A scheduler extender, which kube-scheduler calls with the nodes that passed all its own filters.
//!
//! It lets a pod through to one chosen node at most. Unlike a selector or a taint, that changes nothing that the
//! pod's spread constraints see.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// Both by the pod's uid.
#[derive(Default)]
pub(crate) struct Calls {
    pub(crate) admitted: HashMap<String, String>,
    pub(crate) passed: HashMap<String, BTreeSet<String>>,
}

pub(crate) struct Extender {
    pub(crate) config: Value,
    calls: Arc<Mutex<Calls>>,
    /// Stops serving when dropped.
    _server: JoinSet<()>,
}

impl Extender {
    pub(crate) async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let calls = Arc::<Mutex<Calls>>::default();
        let shared = calls.clone();
        let server = JoinSet::from_iter([async move {
            while let Ok((stream, _)) = listener.accept().await {
                let calls = shared.clone();
                let service = service_fn(move |request| filter(request, calls.clone()));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        }]);
        let config = json!({"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": true, "httpTimeout": "60s"});
        Ok(Self { config, calls, _server: server })
    }

    pub(crate) fn calls(&self) -> MutexGuard<'_, Calls> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn filter(request: Request<Incoming>, calls: Arc<Mutex<Calls>>) -> Result<Response<Full<Bytes>>> {
    let mut call: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let uid: String = serde_json::from_value(call["Pod"]["metadata"]["uid"].take())?;
    let passed: BTreeSet<String> = serde_json::from_value(call["NodeNames"].take())?;
    let mut calls = calls.lock().unwrap_or_else(PoisonError::into_inner);
    let answer = json!({"NodeNames": Vec::from_iter(calls.admitted.get(&uid).filter(|node| passed.contains(*node)))});
    calls.passed.insert(uid, passed);
    Ok(Response::new(answer.to_string().into()))
}
