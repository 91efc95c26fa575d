//! The health and metrics ports.

use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::error::Error;
use crate::message::{Inbox, Query};

/// For a whole exchange, so that a stalled client cannot keep its slot. The request has a tenth of it.
const DEADLINE: Duration = Duration::from_secs(30);
/// For a request's line and headers. Its body is never read.
const MOST_BYTES: usize = 16 * 1024;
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

pub(crate) async fn serve(listener: TcpListener, port: Port, inbox: Inbox) {
    serve_within(DEADLINE, listener, port, inbox).await;
}

async fn serve_within(deadline: Duration, listener: TcpListener, port: Port, inbox: Inbox) {
    let slots = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let inbox = inbox.clone();
        tokio::spawn(async move {
            let service = hyper::service::service_fn(|request| {
                let (path, inbox) = (request.uri().path().to_owned(), inbox.clone());
                async move { Ok::<_, Infallible>(respond(port, &path, &inbox).await) }
            });
            let exchange = http1::Builder::new()
                .keep_alive(false)
                .max_buf_size(MOST_BYTES)
                .timer(TokioTimer::new())
                .header_read_timeout(deadline / 10)
                .serve_connection(TokioIo::new(stream), service);
            // A client that hangs up is no error of ours.
            let _ = timeout(deadline, exchange).await;
            drop(slot);
        });
    }
}

async fn respond(port: Port, path: &str, inbox: &Inbox) -> Response<UnsyncBoxBody<Bytes, Infallible>> {
    let whole = |status, text: &str| (status, Full::from(text.to_owned()).boxed_unsync());
    let (status, body) = match (port, path) {
        (Port::Health, "/healthz") => whole(StatusCode::OK, "ok\n"),
        (Port::Health, "/readyz") => match inbox.ask(Query::Status).await.unsynced_kinds.join(", ") {
            kinds if kinds.is_empty() => whole(StatusCode::OK, "ok\n"),
            kinds => whole(StatusCode::SERVICE_UNAVAILABLE, &format!("not synced: {kinds}\n")),
        },
        (Port::Metrics, "/metrics") => {
            let frames = inbox.ask(Query::Scrape).await.finish().map(|text| Ok(Frame::data(Bytes::from(text))));
            (StatusCode::OK, StreamBody::new(futures::stream::iter(frames)).boxed_unsync())
        }
        _ => whole(StatusCode::NOT_FOUND, "not found\n"),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    response
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::*;

    async fn start(deadline: Duration) -> SocketAddr {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve_within(deadline, listener, Port::Health, Inbox(tokio::sync::mpsc::channel(1).0)));
        address
    }

    async fn send(address: SocketAddr, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        stream
    }

    /// Empty if the server hangs up instead.
    async fn status(mut stream: TcpStream) -> String {
        let mut start = [0; 12];
        let read = timeout(DEADLINE / 2, stream.read_exact(&mut start)).await.expect("the server keeps it waiting");
        read.map(|_| String::from_utf8_lossy(&start[9..]).into()).unwrap_or_default()
    }

    #[tokio::test]
    async fn a_large_head_is_refused_and_a_body_is_not_waited_for() {
        let address = start(DEADLINE).await;
        let padded = |bytes| format!("GET /healthz HTTP/1.1\r\nPadding: {}\r\n\r\n", "a".repeat(bytes));
        assert_eq!(status(send(address, &padded(MOST_BYTES / 2)).await).await, "200");
        assert_eq!(status(send(address, &padded(MOST_BYTES * 3)).await).await, "431");
        let endless = "POST /healthz HTTP/1.1\r\nContent-Length: 1000000000000\r\n\r\n";
        assert_eq!(status(send(address, endless).await).await, "200");
    }

    #[tokio::test]
    async fn clients_that_never_finish_a_request_soon_lose_their_slots() {
        let address = start(DEADLINE).await;
        let stalled = futures::future::join_all((0..MOST_CONNECTIONS).map(|_| send(address, "GET /hea"))).await;
        assert_eq!(status(send(address, "GET /healthz HTTP/1.1\r\n\r\n").await).await, "200");
        for stream in stalled {
            assert_eq!(status(stream).await, "");
        }
    }

    #[tokio::test]
    async fn a_request_that_the_driver_does_not_answer_is_dropped() {
        let address = start(Duration::from_secs(1)).await;
        assert_eq!(status(send(address, "GET /readyz HTTP/1.1\r\n\r\n").await).await, "");
    }
}
