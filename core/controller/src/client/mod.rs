//! Requests to the API server.
//!
//! Objects are addressed by path and changed by patch, so a field that we don't know is never written back.

mod connect;
mod metrics;
pub(crate) mod patch;
mod secrets;
mod throttle;

use std::time::Duration;

use bytes::Bytes;
pub(crate) use connect::{Clients, connect, infer_config};
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use http::{Method, Request};
use http_body_util::BodyExt;
use joiner_model::SignedDuration;
use joiner_state::RawObject;
use kube::client::Body;
use kube::core::{ListMeta, Status};
use kube::{Client, Resource};
pub(crate) use secrets::censor;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub(crate) use throttle::{Lane, Throttle, throttled};
use tokio::time::timeout;

use crate::objects::name_of;

const DEADLINE: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER_SECONDS: u32 = 300;
pub(crate) const JSON: &str = "application/json";
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{request}: {message}")]
pub(crate) struct ApiError {
    pub(crate) request: String,
    /// The HTTP status, if the server answered.
    pub(crate) code: Option<u16>,
    pub(crate) message: String,
    /// The server's `Retry-After`, or zero.
    pub(crate) retry_after: SignedDuration,
}

impl ApiError {
    #[cfg(test)]
    pub(crate) fn of(code: u16, message: &str, retry_after_seconds: i64) -> Self {
        let retry_after = SignedDuration::from_secs(retry_after_seconds);
        Self { request: "a request".into(), code: Some(code), message: message.into(), retry_after }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }

    /// The object has changed since it was read, or one of that name exists already.
    pub(crate) fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }

    /// Authorisation, admission or validation said no, and would again.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self.code, Some(400 | 403 | 422))
    }
}

/// Turns "not found" into `None`.
pub(crate) fn if_found<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}

/// One request, which [`Api::fetch`] or [`Api::send`] makes. Nothing is retried.
#[derive(Debug, PartialEq)]
pub(crate) struct Call {
    method: Method,
    path: String,
    content_type: &'static str,
    body: Vec<u8>,
    lane: Lane,
}

impl Call {
    fn new(method: Method, path: impl Into<String>, content_type: &'static str, body: &impl Serialize) -> Self {
        // Our bodies have only text keys, so they always serialise.
        let body = serde_json::to_vec(body).unwrap_or_default();
        Self { method, path: path.into(), content_type, body, lane: Lane::Main }
    }

    pub(crate) fn get(path: impl Into<String>) -> Self {
        Self { body: Vec::new(), ..Self::new(Method::GET, path, JSON, &()) }
    }

    pub(crate) fn post(path: impl Into<String>, body: &impl Serialize) -> Self {
        Self::new(Method::POST, path, JSON, body)
    }

    /// `null` removes a field, and a list replaces the old one. With `metadata.resourceVersion` it fails as a conflict
    /// if the object has changed.
    pub(crate) fn merge_patch(path: impl Into<String>, patch: &Value) -> Self {
        Self::new(Method::PATCH, path, "application/merge-patch+json", patch)
    }

    /// Refused if the object has changed.
    pub(crate) fn patch_status<K: Resource<DynamicType = ()>>(object: &K, status: Value) -> Self {
        let meta = object.meta();
        let path = format!("{}/{}/status", K::url_path(&(), meta.namespace.as_deref()), name_of(object));
        Self::merge_patch(path, &json!({"metadata": {"resourceVersion": meta.resource_version}, "status": status}))
    }

    pub(crate) fn json_patch(path: impl Into<String>, operations: &Value) -> Self {
        Self::new(Method::PATCH, path, "application/json-patch+json", operations)
    }

    /// The uid protects another object that has since taken the name.
    pub(crate) fn delete(path: impl Into<String>, uid: &str, grace_seconds: Option<i64>) -> Self {
        Self::new(
            Method::DELETE,
            path,
            JSON,
            &json!({"preconditions": {"uid": uid}, "gracePeriodSeconds": grace_seconds}),
        )
    }

    /// Whichever object has the name.
    pub(crate) fn delete_any(path: impl Into<String>) -> Self {
        Self::new(Method::DELETE, path, JSON, &json!({}))
    }

    pub(crate) fn in_lane(self, lane: Lane) -> Self {
        Self { lane, ..self }
    }

    pub(crate) fn title(&self) -> String {
        format!("{} {}", self.method, self.path.split('?').next().unwrap_or_default())
    }
}

#[derive(Clone)]
pub(crate) struct Api(pub(crate) Client);

impl Api {
    /// Makes the call, and reads the object that it returns.
    pub(crate) async fn fetch<T: DeserializeOwned>(&self, call: Call) -> Result<T, ApiError> {
        self.decode(call, JSON).await
    }

    /// Reads a list, of whose items only the metadata is needed.
    pub(crate) async fn fetch_metadata<T: DeserializeOwned>(&self, call: Call) -> Result<T, ApiError> {
        self.decode(call, METADATA_LIST).await
    }

    /// Makes the call, and asks for as short a reply as there is.
    pub(crate) async fn send(&self, call: Call) -> Result<(), ApiError> {
        self.bytes(call, METADATA_ONLY).await.map(drop)
    }

    async fn decode<T: DeserializeOwned>(&self, call: Call, accept: &'static str) -> Result<T, ApiError> {
        let title = call.title();
        serde_json::from_slice(&self.bytes(call, accept).await?).map_err(|error| unanswered(&title, &error))
    }

    async fn bytes(&self, call: Call, accept: &'static str) -> Result<Bytes, ApiError> {
        let title = call.title();
        read(&title, self.open(call, accept).await?).await
    }

    pub(crate) async fn open(&self, call: Call, accept: &'static str) -> Result<Body, ApiError> {
        let title = call.title();
        let request = Request::builder()
            .method(call.method)
            .uri(call.path)
            .header(CONTENT_TYPE, call.content_type)
            .header(ACCEPT, accept)
            .extension(call.lane)
            .body(Body::from(call.body))
            .map_err(|error| unanswered(&title, &error))?;
        let response = self.0.send(request).await.map_err(|error| unanswered(&title, &error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response.into_body());
        }
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
        let retry_after = SignedDuration::from_secs(seconds.unwrap_or(0).min(LONGEST_RETRY_AFTER_SECONDS).into());
        let body = read(&title, response.into_body()).await?;
        let message =
            serde_json::from_slice::<Status>(&body).map_or_else(|_| status.to_string(), |status| status.message);
        Err(ApiError {
            request: title,
            code: Some(status.as_u16()),
            message: secrets::without_pod_diff(message),
            retry_after,
        })
    }
}

async fn read(title: &str, body: Body) -> Result<Bytes, ApiError> {
    let collected = timeout(DEADLINE, body.collect()).await.map_err(|error| unanswered(title, &error))?;
    Ok(collected.map_err(|error| unanswered(title, &error))?.to_bytes())
}

pub(crate) fn unanswered(request: &str, error: &(dyn std::error::Error + 'static)) -> ApiError {
    // The outer errors only name the layers that it came through.
    let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    ApiError { request: request.into(), code: None, message: cause.to_string(), retry_after: SignedDuration::ZERO }
}

/// One page of a list.
#[derive(serde::Deserialize)]
pub(crate) struct Page {
    pub(crate) metadata: ListMeta,
    pub(crate) items: Option<Vec<RawObject>>,
}

impl Page {
    /// Small, since a page is the most that is ever held undecoded.
    pub(crate) const SIZE: u32 = 500;

    /// The path of the next page, given that of the first.
    pub(crate) fn next(&self, first: &str) -> Option<String> {
        // The token is in URL-safe base64.
        self.metadata.continue_.as_ref().filter(|it| !it.is_empty()).map(|token| format!("{first}&continue={token}"))
    }
}

/// The paths of the objects that we write.
pub(crate) mod path {
    pub(crate) const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";
    pub(crate) const NODES: &str = "/api/v1/nodes";

    pub(crate) fn claim(name: &str) -> String {
        format!("{CLAIMS}/{name}")
    }

    pub(crate) fn pool(name: &str) -> String {
        format!("/apis/karpenter.sh/v1/nodepools/{name}")
    }

    pub(crate) fn node(name: &str) -> String {
        format!("{NODES}/{name}")
    }

    /// A list of that one object. It needs no `get` permission.
    pub(crate) fn named(kind: joiner_state::Kind, namespace: &str, name: &str) -> String {
        let api = kind.api_resource();
        let root = if api.group.is_empty() { "api" } else { "apis" };
        format!(
            "/{root}/{}/namespaces/{namespace}/{}?fieldSelector=metadata.name%3D{name}",
            api.api_version, api.plural
        )
    }

    pub(crate) fn pod(namespace: &str, name: &str) -> String {
        format!("/api/v1/namespaces/{namespace}/pods/{name}")
    }
}
