//! Puts the tables to a real API server.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use joiner_test::ClusterBuilder;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Client,
    api::{Patch, PatchParams, PostParams},
    core::Request,
};
use serde_json::Value;

use crate::crds::table;

pub(crate) struct Answer {
    pub case: String,
    pub should_pass: bool,
    /// The object's content, or why it was refused.
    pub result: Result<Value, String>,
}

/// The answers to the creations, then to the updates, in the tables' order.
pub(crate) async fn answers(cluster: ClusterBuilder) -> Result<Vec<Answer>> {
    let cluster = cluster.api_server_only().start().await?;
    let client = cluster.client();
    let mut answers = Vec::new();
    for case in table::creations()? {
        let result = verdict(create(&client, &case.object, true).await?).with_context(|| case.name.clone())?;
        answers.push(Answer { case: case.name, should_pass: case.valid, result });
    }
    for update in table::updates()? {
        create(&client, &update.stored, false).await??;
        let name = update.stored["metadata"]["name"].as_str().context("no name")?;
        let (request, dry_run) = (request(&update.stored)?, PatchParams::default().dry_run());
        for (patch, should_pass) in update.patches {
            let case = format!("{name} {:?} patched with {patch}", update.subresource);
            let patch = match &update.subresource {
                Some(subresource) => request.patch_subresource(subresource, name, &dry_run, &Patch::Merge(patch))?,
                None => request.patch(name, &dry_run, &Patch::Merge(patch))?,
            };
            let result = verdict(client.request(patch).await).with_context(|| case.clone())?;
            answers.push(Answer { case, should_pass, result });
        }
    }
    Ok(answers)
}

/// Sends the JSON as it is: a typed client would refuse or tidy some of the cases itself.
async fn create(client: &Client, object: &Value, dry_run: bool) -> Result<kube::Result<Value>> {
    let params = PostParams { dry_run, ..PostParams::default() };
    Ok(client.request(request(object)?.create(&params, serde_json::to_vec(object)?)?).await)
}

fn request(object: &Value) -> Result<Request> {
    static CRDS: LazyLock<Vec<CustomResourceDefinition>> = LazyLock::new(joiner_crds::all);
    let crd = CRDS.iter().find(|crd| object["kind"] == crd.spec.names.kind).context("no such kind")?;
    let namespace = object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}"));
    let api_version = object["apiVersion"].as_str().context("no apiVersion")?;
    Ok(Request::new(format!("/apis/{api_version}{}/{}", namespace.unwrap_or_default(), crd.spec.names.plural)))
}

fn verdict(response: kube::Result<Value>) -> Result<Result<Value, String>> {
    match response {
        Ok(object) => Ok(Ok(content(&object))),
        Err(kube::Error::Api(status)) if matches!(status.code, 400 | 422) => Ok(Err(status.message)),
        Err(error) => bail!(error),
    }
}

/// An object without what differs from one request to the next.
pub(crate) fn content(object: &Value) -> Value {
    ["spec", "status"].into_iter().filter_map(|part| Some((part, object.get(part)?.clone()))).collect()
}
