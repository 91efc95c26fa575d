//! The API server's HTTP, in process, behind a network that tests can make fail.

mod routes;
mod selector;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Method, Request, Response};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use kube::client::Body;
use routes::Route;
use selector::Selector;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};
use tower::BoxError;

use crate::api::{Refusal, Resource};
use crate::network::Sent;
use crate::world::Shared;

type Reply = Response<UnsyncBoxBody<Bytes, BoxError>>;
type Line = Result<Frame<Bytes>, BoxError>;

pub(crate) fn client(world: Shared, replica: usize) -> kube::Client {
    kube::Client::new(tower::service_fn(move |request| serve(world.clone(), replica, request)), "kube-system")
}

async fn serve(shared: Shared, replica: usize, request: Request<Body>) -> Result<Reply, BoxError> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let is_write = head.method != Method::GET;
    let (route, latency, [fails, loses_reply], is_partitioned) = {
        let world = &mut *shared.lock();
        let (network, mut rng, route) = (&world.network, world.store.rng.fork(), Route::parse(&world.store, &head.uri));
        let is_lease = route.as_ref().is_ok_and(|route| route.key.resource == Resource::Lease);
        if network.is_down || is_lease && network.without_lease_access.contains(&replica) {
            return Err("connection refused".into());
        }
        let is_exposed = is_write && !is_lease;
        let delay = if is_exposed { network.write_delay.mul_f64(rng.f64()) } else { Duration::ZERO };
        let faults = [network.failed_writes, network.lost_replies].map(|share| is_exposed && rng.f64() < share);
        let is_partitioned = network.partitioned.contains(&replica);
        if is_write && !is_partitioned {
            world.note_sent(&Sent { replica, method: &head.method, path: head.uri.path() });
        }
        (route, delay + Duration::from_millis(rng.u64(2..10)), faults, is_partitioned)
    };
    if is_partitioned {
        return std::future::pending().await;
    }
    let route = match route {
        Ok(route) if route.parameter("watch") == "true" => return Ok(watch(shared, replica, &route)),
        Ok(_) if fails => return refuse(&Refusal::new(500, "the storage timed out")),
        Ok(route) => route,
        Err(refusal) => return refuse(&refusal),
    };
    let call = async move {
        sleep(latency).await;
        let world = &mut *shared.lock();
        world.store.writer = Some(replica);
        let answer = route.call(&mut world.store, &head.method, serde_json::from_slice(&body).unwrap_or_default());
        world.store.writer = None;
        world.pass_on_writes();
        answer
    };
    match if is_write { tokio::spawn(call).await? } else { call.await } {
        _ if loses_reply => Err("connection reset".into()),
        Ok((code, bytes)) => reply(code, bytes),
        Err(refusal) => refuse(&refusal),
    }
}

fn reply(code: u16, body: Vec<u8>) -> Result<Reply, BoxError> {
    Ok(Response::builder().status(code).body(Full::from(body).map_err(BoxError::from).boxed_unsync())?)
}

fn refuse(refusal: &Refusal) -> Result<Reply, BoxError> {
    reply(refusal.code, status(refusal).to_string().into_bytes())
}

fn status(Refusal { code, reason, message }: &Refusal) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message})
}

fn watch(shared: Shared, replica: usize, route: &Route) -> Reply {
    let end = Instant::now() + Duration::from_secs(route.parameter("timeoutSeconds").parse().unwrap_or(300));
    let (resource, from) = (route.key.resource, route.parameter("resourceVersion").parse().unwrap_or(0));
    let (written, selector) = (shared.lock().written(resource), Arc::new(route.selector()));
    let events = stream::unfold(Some(from), move |version| {
        let (shared, written, selector) = (shared.clone(), Arc::clone(&written), Arc::clone(&selector));
        async move {
            let mut version = version?;
            loop {
                let notified = written.notified();
                if let Some((line, goes_on)) = next_event(&shared, replica, resource, &selector, &mut version) {
                    return Some((line, goes_on.then_some(version)));
                }
                notified.await;
            }
        }
    });
    Response::new(StreamBody::new(events.take_until(sleep_until(end))).boxed_unsync())
}

/// The next line of a watch, and whether it goes on. Moves `version` past the writes that it has dealt with.
fn next_event(
    shared: &Shared,
    replica: usize,
    resource: Resource,
    selector: &Selector,
    version: &mut u64,
) -> Option<(Line, bool)> {
    let world = shared.lock();
    let line =
        |type_, object: &Value| Ok(Frame::data(format!("{{\"type\":\"{type_}\",\"object\":{object}}}\n").into()));
    if world.network.is_down {
        return Some((Err("connection reset".into()), false));
    }
    if world.network.stalled_watches.contains(&resource) || world.network.partitioned.contains(&replica) {
        return None;
    }
    loop {
        let write = match world.store.write_after(resource, *version).transpose()? {
            Ok(write) => write,
            Err(expired) => return Some((line("ERROR", &status(&expired)), false)),
        };
        *version = write.version;
        // An object that starts or stops matching the selector seems to come or go.
        let event = match (write.old.as_deref().filter(|old| selector.selects(old)), selector.selects(&write.object)) {
            (None, false) => continue,
            (_, true) if write.is_removal => line("DELETED", &write.object),
            (None, true) => line("ADDED", &write.object),
            (Some(_), true) => line("MODIFIED", &write.object),
            (Some(old), false) => {
                let mut last = old.clone();
                last["metadata"]["resourceVersion"] = write.version.to_string().into();
                line("DELETED", &last)
            }
        };
        return Some((event, true));
    }
}
