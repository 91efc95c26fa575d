//! One request to AWS, and its reply.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use super::REGION;
use super::wire::{items, read_query, read_xml, text, write_query, write_xml};

#[derive(Clone, Debug)]
pub(crate) struct Call {
    /// As IAM names it: `ec2`.
    pub(crate) service: String,
    pub(crate) action: String,
    /// The parameters, named as on the wire. Those of EC2 and IAM are all text.
    pub(crate) input: Value,
    /// Only the REST services have another than `/`.
    pub(crate) path: String,
}

pub(super) type Tags = BTreeMap<String, String>;

impl Call {
    /// Makes a call that must succeed. `name` is as in a policy: `ec2:CreateVpc`.
    pub(super) async fn ask(moto: SocketAddr, name: &str, input: Value) -> Result<Value> {
        let (service, action) = name.split_once(':').unwrap_or_default();
        let path = if name == "eks:CreateCluster" { "/clusters" } else { "/" };
        let call = Self { service: service.into(), action: action.into(), input, path: path.into() };
        call.send(moto).await?.output().with_context(|| name.to_owned())
    }

    pub(super) async fn read(request: Request<Incoming>) -> Result<Self> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let has_length = body.is_empty() || header("content-length") == body.len().to_string();
        ensure!(has_length, "the request does not give its length");
        let service = header("authorization").split('/').nth(3).context("the request is not signed")?;
        let path = head.uri.path().to_owned();
        let (action, input) = match (service, header("x-amz-target").split_once('.')) {
            (_, Some((_, action))) => (action.into(), serde_json::from_slice(&body)?),
            ("ec2" | "iam" | "sts", _) => {
                let input = read_query(&body);
                (text(&input["Action"]).into(), input)
            }
            ("savingsplans", _) => (path.trim_start_matches('/').into(), serde_json::from_slice(&body)?),
            _ => match (&head.method, path.split('/').collect::<Vec<_>>().as_slice()) {
                (&Method::GET, ["", "clusters", _]) => ("DescribeCluster".into(), Value::Null),
                (&Method::GET, ["", "managedresources", _]) => ("GetManagedResource".into(), Value::Null),
                (method, _) => (format!("{method} {path}"), Value::Null),
            },
        };
        Ok(Self { service: service.into(), action, input, path })
    }

    /// As in a policy.
    pub(crate) fn name(&self) -> String {
        format!("{}:{}", self.service, self.action)
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.input["DryRun"] == "true"
    }

    /// Whether a read-only role may make it.
    pub(crate) fn is_read(&self) -> bool {
        ["Describe", "Get", "List"].iter().any(|verb| self.action.starts_with(verb))
    }

    /// The values of an EC2 filter, if the call has it.
    pub(super) fn filter(&self, name: &str) -> Option<&[Value]> {
        items(&self.input["Filter"]).iter().find(|filter| filter["Name"] == name).map(|filter| items(&filter["Value"]))
    }

    fn is_query(&self) -> bool {
        matches!(self.service.as_str(), "ec2" | "iam")
    }

    pub(super) async fn send(&self, to: SocketAddr) -> Result<Reply> {
        // moto finds the service and the region in the signature, which it does not check.
        let signature = format!("AWS4-HMAC-SHA256 Credential=test/20260101/{REGION}/{}/aws4_request, x", self.service);
        let request = Request::post(&self.path).header(HOST, to.to_string()).header(AUTHORIZATION, signature);
        let (request, body) = match self.service.as_str() {
            _ if self.is_query() => {
                let mut input = self.input.clone();
                input["Action"] = self.action.as_str().into();
                (request.header(CONTENT_TYPE, "application/x-www-form-urlencoded"), write_query(&input))
            }
            _ if self.input.is_null() => (request.method(Method::GET), String::new()),
            "eks" => (request.header(CONTENT_TYPE, "application/json"), self.input.to_string()),
            service => {
                let target = format!("Amazon{}.{}", service.to_uppercase(), self.action);
                let request = request.header(CONTENT_TYPE, "application/x-amz-json-1.0").header("x-amz-target", target);
                (request, self.input.to_string())
            }
        };
        let stream = TokioIo::new(TcpStream::connect(to).await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        tokio::spawn(connection);
        let (head, body) = sender.send_request(request.body(Full::new(Bytes::from(body)))?).await?.into_parts();
        let body = String::from_utf8(body.collect().await?.to_bytes().into())?;
        let mut headers = HeaderMap::new();
        for name in ["x-amzn-errortype", "x-amzn-query-error"] {
            head.headers.get(name).into_iter().for_each(|value| _ = headers.insert(name, value.clone()));
        }
        Ok(Reply { status: head.status, headers, body })
    }

    pub(super) fn reply(&self, output: &Value) -> Reply {
        let body = match self.service.as_str() {
            "ec2" => write_xml(&format!("{}Response", self.action), output, "item"),
            "iam" => write_xml(&format!("{}Response", self.action), output, "member"),
            _ => output.to_string(),
        };
        Reply { status: StatusCode::OK, headers: HeaderMap::new(), body }
    }

    pub(super) fn error(&self, status: StatusCode, code: &str, message: &str) -> Reply {
        let error = json!({"Error": {"Code": code, "Message": message}});
        let body = match self.service.as_str() {
            "ec2" => write_xml("Response", &json!({"Errors": error}), ""),
            "iam" => write_xml("ErrorResponse", &error, ""),
            _ => json!({"__type": code, "message": message}).to_string(),
        };
        Reply { status, headers: HeaderMap::new(), body }
    }

    pub(super) fn invalid(&self, code: &str, message: &str) -> Reply {
        self.error(StatusCode::BAD_REQUEST, code, message)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Reply {
    pub(super) status: StatusCode,
    headers: HeaderMap,
    pub(super) body: String,
}

impl Reply {
    /// Fails if the reply is an error.
    pub(super) fn output(&self) -> Result<Value> {
        ensure!(self.status.is_success(), "moto answered {}: {:.400}", self.status, self.body);
        match self.body.chars().next() {
            None => Ok(Value::Null),
            Some('<') => read_xml(&self.body),
            Some(_) => Ok(serde_json::from_str(&self.body)?),
        }
    }

    pub(super) fn into_response(self) -> Response<Full<Bytes>> {
        let mut response = Response::new(Full::from(self.body));
        (*response.status_mut(), *response.headers_mut()) = (self.status, self.headers);
        response
    }
}

/// A list of tags, as a request or a reply spells them.
pub(crate) fn tags(list: &Value) -> Tags {
    let field = |tag: &Value, name: &str| text(tag.get(name).unwrap_or(&tag[name.to_lowercase()])).to_owned();
    items(list).iter().map(|tag| (field(tag, "Key"), field(tag, "Value"))).collect()
}
