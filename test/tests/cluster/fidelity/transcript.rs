//! Sends requests, and notes the parts of each reply that both servers must agree on.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt};
use http::{Method, Request, header};
use http_body_util::BodyExt;
use joiner_sim::Fields;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

const PATIENCE: Duration = Duration::from_mins(2);

pub(crate) struct Transcript {
    client: kube::Client,
    pub(crate) lines: Vec<String>,
    /// The last resource version in a reply, by uid.
    versions: BTreeMap<String, Value>,
}

impl Transcript {
    pub(crate) fn new(client: kube::Client) -> Self {
        Self { client, lines: Vec::new(), versions: BTreeMap::new() }
    }

    pub(crate) fn note(&mut self, what: &str, outcome: Value) {
        self.lines.push(format!("{what}: {outcome}"));
    }

    /// A patch that is a list is a JSON patch, and any other a merge patch.
    async fn send(&self, method: Method, path: &str, body: &Value) -> Result<(u16, Value)> {
        let type_ = match method {
            Method::PATCH if body.is_array() => "application/json-patch+json",
            Method::PATCH => "application/merge-patch+json",
            _ => "application/json",
        };
        let bytes = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, type_);
        let reply = self.client.send(request.body(bytes.into())?).await?;
        Ok((reply.status().as_u16(), serde_json::from_slice(&reply.into_body().collect().await?.to_bytes())?))
    }

    /// Sends a request that must succeed, and notes nothing.
    pub(crate) async fn prepare(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        let (code, reply) = self.send(method, path, &body).await?;
        ensure!(code < 300, "{path} answered {reply}");
        Ok(reply)
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Value> {
        self.prepare(Method::GET, path, Value::Null).await
    }

    /// Notes the status code, and the reply.
    pub(crate) async fn call(&mut self, what: &str, method: Method, path: &str, body: Value) -> Result<Value> {
        let (code, reply) = self.send(method, path, &body).await?;
        let mut outcome = summary(&reply);
        // Other controllers write to pods and nodes at their own pace.
        if reply["kind"] == "NodePool" {
            let version = &reply["metadata"]["resourceVersion"];
            let before = self.versions.insert(reply.uid().into(), version.clone());
            outcome["isNewVersion"] = json!(before.as_ref() != Some(version));
        }
        self.note(what, json!([code, outcome]));
        Ok(reply)
    }

    /// Notes the object as it is now, or its absence.
    pub(crate) async fn read(&mut self, what: &str, path: &str) -> Result<Value> {
        self.call(what, Method::GET, path, Value::Null).await
    }

    pub(crate) async fn wait_for(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        let poll = async {
            loop {
                match self.get(path).await? {
                    object if holds(&object) => return Ok(object),
                    _ => sleep(Duration::from_millis(50)).await,
                }
            }
        };
        timeout(PATIENCE, poll).await.with_context(|| format!("waiting for {path}, after {:?}", self.lines.last()))?
    }

    /// Notes the events of a watch that the server ends after a second.
    pub(crate) async fn watch(&mut self, what: &str, path: &str, query: &str) -> Result<()> {
        let request = Request::get(format!("{path}?watch=true&timeoutSeconds=1&{query}")).body(Vec::new())?;
        let lines = self.client.request_stream(request).await?.lines();
        let events = lines.map(|line| {
            let event: Value = serde_json::from_str(&line?)?;
            anyhow::Ok(json!([event["type"], summary(&event["object"])]))
        });
        self.note(what, Value::Array(events.try_collect().await?));
        Ok(())
    }
}

fn summary(object: &Value) -> Value {
    let (metadata, status) = (&object["metadata"], &object["status"]);
    if object["kind"] == "Status" {
        return json!({"status": status, "reason": object["reason"].text()});
    }
    let mut summary = json!({"name": object.name(), "isDeleting": object.is_deleting()});
    for field in ["labels", "finalizers", "deletionGracePeriodSeconds"] {
        summary.set_field(field, metadata[field].clone());
    }
    if object["kind"] == "NodePool" {
        summary["generation"] = metadata["generation"].clone();
        summary.set_field("weight", object["spec"]["weight"].clone());
        summary.set_field("budgets", object["spec"]["disruption"]["budgets"].clone());
        summary.set_field("resources", status["resources"].clone());
    }
    summary.set_field("disruptedBy", object.condition("DisruptionTarget")["reason"].clone());
    summary
}
