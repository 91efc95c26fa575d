//! The health and metrics ports.

use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::link::Link;
use crate::{Error, metrics};

/// For a whole exchange, so that a stalled client cannot keep its slot.
const DEADLINE: Duration = Duration::from_secs(30);
const MOST_CONNECTIONS: usize = 64;

#[derive(Clone, Copy)]
pub(crate) enum Port {
    Health,
    Metrics,
}

pub(crate) async fn listen(flag: &'static str, port: u16) -> Result<TcpListener, Error> {
    // The IPv6 socket takes both families, but some hosts have no IPv6.
    let addresses = [SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)), SocketAddr::from((Ipv4Addr::UNSPECIFIED, port))];
    TcpListener::bind(&addresses[..]).await.map_err(|source| Error::Listen { flag, port, source })
}

pub(crate) async fn serve(listener: TcpListener, port: Port, link: Link) {
    let slots = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let link = link.clone();
        tokio::spawn(async move {
            let service = hyper::service::service_fn(|request| {
                let (path, link) = (request.uri().path().to_owned(), link.clone());
                async move { Ok::<_, Infallible>(respond(port, &path, &link).await) }
            });
            let exchange = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
            // A client that goes away is its own affair.
            let _ = timeout(DEADLINE, exchange).await;
            drop(slot);
        });
    }
}

async fn respond(port: Port, path: &str, link: &Link) -> Response<Full<Bytes>> {
    let (status, text) = match (port, path) {
        (Port::Health, "/healthz") => (StatusCode::OK, "ok\n".into()),
        (Port::Health, "/readyz") => match link.ask(|state| state.watches.unsynced().join(", ")).await {
            kinds if kinds.is_empty() => (StatusCode::OK, "ok\n".into()),
            kinds => (StatusCode::SERVICE_UNAVAILABLE, format!("not synced: {kinds}\n")),
        },
        (Port::Metrics, "/metrics") => (StatusCode::OK, link.ask(metrics::scrape).await.finish()),
        _ => (StatusCode::NOT_FOUND, "not found\n".into()),
    };
    let mut response = Response::new(Full::from(text));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    response
}
