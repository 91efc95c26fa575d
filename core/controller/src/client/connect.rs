//! Connections to the API server.

use std::pin::Pin;
use std::time::Duration;

use kube::client::ClientBuilder;
use kube::{Client, Config};
use tower::BoxError;

use super::censor;
use crate::write_permit::WritePermit;

/// Writes have connections of their own, since a standby must go on reading.
#[derive(Clone)]
pub(crate) struct Clients {
    pub(crate) reader: Client,
    pub(crate) writer: Client,
}

pub(crate) async fn infer_config() -> Result<Config, BoxError> {
    let mut config = Config::infer().await.map_err(censor)?;
    // The queue retries from current state. kube's own retries would repeat an eviction that a PDB refused.
    config.default_retry = false;
    // Longer than any watch lasts.
    config.read_timeout = Some(Duration::from_secs(300));
    let agent = http::HeaderValue::from_static(concat!("joiner/", env!("CARGO_PKG_VERSION")));
    config.headers.push((http::header::USER_AGENT, agent));
    Ok(config)
}

/// A client whose connections end with the permit.
pub(crate) fn connect(config: Config, permit: WritePermit) -> Result<Client, BoxError> {
    Ok(ClientBuilder::try_from((config, Guarded(permit))).map_err(censor)?.build())
}

/// A request's bytes are sent by its connection's task, which a frozen process runs on waking even if the caller has
/// given up. So the permit is checked there too.
#[derive(Clone)]
struct Guarded(WritePermit);

impl hyper::rt::Executor<Pin<Box<dyn Future<Output = ()> + Send>>> for Guarded {
    fn execute(&self, task: Pin<Box<dyn Future<Output = ()> + Send>>) {
        let permit = self.0.clone();
        tokio::spawn(async move { permit.guard(task).await });
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use kube::client::Body;
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;
    use tokio::time::Instant;

    use super::*;
    use crate::lock;

    #[tokio::test]
    async fn an_open_connection_sends_nothing_once_the_permit_has_ended() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
        let server = tokio::spawn(async move {
            let (mut stream, mut seen) = (BufReader::new(listener.accept().await.unwrap().0).lines(), Vec::new());
            drop(listener);
            while let Ok(Some(line)) = stream.next_line().await {
                if line.starts_with("DELETE") {
                    seen.push(line);
                } else if line.is_empty() {
                    stream.get_mut().write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await.unwrap();
                }
            }
            seen
        });
        let end = Arc::new(Mutex::new(Instant::now() + Duration::from_secs(3600)));
        let client = connect(config, WritePermit::Until(end.clone())).unwrap();
        let delete = |path| client.send(http::Request::delete(path).body(Body::empty()).unwrap());

        assert_eq!(delete("/in-time").await.unwrap().status(), 204);
        *lock(&end) = Instant::now();
        assert!(delete("/too-late").await.is_err());
        assert_eq!(server.await.unwrap(), ["DELETE /in-time HTTP/1.1"]);
    }
}
