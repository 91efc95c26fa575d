//! The client that all but the lease use: rate-limited, with a deadline, and unable to write without the lease.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{Method, Request, Response};
use kube::Client;
use kube::client::Body;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use tower::BoxError;

use super::{Clients, DEADLINE, censor, metrics};
use crate::lock;
use crate::write_permit::WritePermit;

/// Which requests give way when `kube-client-qps` is short.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Lane {
    #[default]
    Main,
    /// Tolerations for pods: many, and of no use before the nodes exist.
    Steering,
    /// After tolerations, which the evicted pods' successors wait for.
    Evictions,
    Events,
}

pub(crate) struct Throttle {
    bucket: Mutex<Bucket>,
    /// By lane. Each request in flight takes a connection of its own. A busy server shares its time among the
    /// requests that it has, so tolerations, which every binding waits for, get the most.
    slots: [Semaphore; 4],
}

pub(crate) fn throttled(clients: Clients, throttle: Arc<Throttle>, permit: WritePermit) -> Client {
    let namespace = clients.reader.default_namespace().to_owned();
    let service = tower::service_fn(move |request: Request<Body>| {
        let (clients, throttle, permit) = (clients.clone(), throttle.clone(), permit.clone());
        async move {
            let lane = request.extensions().get::<Lane>().copied().unwrap_or_default();
            let _slot = throttle.slots[lane as usize].acquire().await?;
            throttle.wait(lane).await;
            match *request.method() {
                Method::GET => send(&clients.reader, request).await,
                _ => permit.guard(send(&clients.writer, request)).await?,
            }
        }
    });
    Client::new(service, namespace)
}

async fn send(client: &Client, request: Request<Body>) -> Result<Response<Body>, BoxError> {
    let (method, uri, started) = (request.method().clone(), request.uri().clone(), Instant::now());
    let response = timeout(DEADLINE, client.send(request)).await;
    let status = response.as_ref().ok().and_then(|response| response.as_ref().ok()).map(Response::status);
    metrics::record(&method, uri.path(), status, started.elapsed());
    response?.map_err(censor)
}

impl Throttle {
    pub(crate) fn new(qps: u32, burst: u32) -> Arc<Self> {
        let bucket = Bucket { tokens: burst.into(), at: Instant::now(), qps: qps.into(), burst: burst.into() };
        Arc::new(Self { bucket: Mutex::new(bucket), slots: [24, 48, 16, 1].map(Semaphore::new) })
    }

    async fn wait(&self, lane: Lane) {
        loop {
            let Err(wait) = lock(&self.bucket).take(lane, Instant::now()) else { return };
            sleep(wait).await;
        }
    }
}

/// Rate limiters from crates cannot reserve tokens for some callers, which is what keeps launches ahead of events.
struct Bucket {
    tokens: f64,
    at: Instant,
    qps: f64,
    burst: f64,
}

impl Bucket {
    /// Takes a token, or says how long to wait. A lower lane leaves some tokens, so it waits while a higher one is busy.
    fn take(&mut self, lane: Lane, now: Instant) -> Result<(), Duration> {
        self.tokens = self.burst.min(self.tokens + (now - self.at).as_secs_f64() * self.qps);
        self.at = now;
        let left = match lane {
            Lane::Main => 0.0,
            Lane::Steering => 0.1,
            Lane::Evictions => 0.2,
            Lane::Events => 0.5,
        };
        let missing = 1.0 + left * (self.burst - 1.0) - self.tokens;
        if missing > 0.0 {
            // Rounded to nothing, it would never let a simulation's clock advance.
            return Err(Duration::from_secs_f64(missing / self.qps).max(Duration::from_millis(1)));
        }
        self.tokens -= 1.0;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::{Api, Call};

    #[tokio::test]
    async fn with_no_permit_only_reads_reach_the_api_server() {
        let agreeable = tower::service_fn(async |_| Ok::<_, BoxError>(Response::new(Body::empty())));
        let client = Client::new(agreeable, "default");
        let clients = Clients { reader: client.clone(), writer: client };
        let api = Api(throttled(clients, Throttle::new(100, 100), WritePermit::Never));
        assert!(api.send(Call::get("/")).await.is_ok());
        for call in [Call::post("/", &()), Call::merge_patch("/", &true.into()), Call::delete("/", "uid", None)] {
            assert_eq!(api.send(call).await.unwrap_err().message, "a dry run writes nothing");
        }
    }

    #[test]
    fn lower_lanes_leave_tokens_for_launches_and_all_share_one_rate() {
        let start = Instant::now();
        let mut bucket = Bucket { tokens: 101.0, at: start, qps: 10.0, burst: 101.0 };
        let mut drain = |lane, now| (0..1000).take_while(|_| bucket.take(lane, now).is_ok()).count();
        assert_eq!([Lane::Events, Lane::Steering, Lane::Main].map(|lane| drain(lane, start)), [51, 40, 10]);
        let later = start + Duration::from_secs(1);
        assert_eq!([Lane::Steering, Lane::Main].map(|lane| drain(lane, later)), [0, 10]);
        bucket.tokens = 1.0 - 1e-12;
        assert_eq!(bucket.take(Lane::Main, later), Err(Duration::from_millis(1)));
    }
}
