//! Range queries over Prometheus' HTTP API, page by page. It sends nothing but GET, and follows no redirect.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use http::header::{AUTHORIZATION, HeaderValue};
use http::{Request, StatusCode, Uri};
use kube::client::Body;
use kube::{Client, Config};
use serde::Deserialize;

use super::series::{STEP, Span, Table, Window, append};
use crate::load::causes;
use crate::terminal;

const TOKEN_VARIABLE: &str = "PROMETHEUS_TOKEN";
/// Prometheus allows 11,000, but a page of every workload in a large cluster must also fit in memory.
const PAGE_POINTS: usize = 720;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Server {
    client: Client,
    pub(super) url: String,
    /// Kept to be struck from what the server says.
    token: Option<String>,
    /// Added to every selector.
    matchers: Vec<String>,
    pub(super) window: Window,
    timeout: Duration,
    pub(super) warnings: RefCell<BTreeSet<String>>,
}

#[derive(Deserialize)]
struct Answer {
    status: String,
    data: Option<Matrix>,
    #[serde(default)]
    error: String,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Matrix {
    result: Vec<Samples>,
}

#[derive(Deserialize)]
struct Samples {
    metric: BTreeMap<String, String>,
    values: Vec<(f64, String)>,
}

enum QueryError {
    /// A shorter range may succeed.
    TooLarge(String),
    Failed(String),
}

impl Server {
    pub(super) fn new(
        url: &str,
        token_file: Option<&Path>,
        labels: &[(String, String)],
        window: Window,
        timeout: Duration,
    ) -> Result<Self, String> {
        let mut config = Config::new(parse_url(url)?);
        let url = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // Prometheus answers 503 to a query that took too long, and the same query would again.
        config.default_retry = false;
        let token = read_token(token_file)?;
        if let Some(token) = &token {
            let mut header = HeaderValue::try_from(format!("Bearer {token}")).map_err(|error| error.to_string())?;
            header.set_sensitive(true);
            config.headers.push((AUTHORIZATION, header));
        }
        let client =
            Client::try_from(config).map_err(|error| format!("cannot connect to {url}: {}", causes(&error)))?;
        // A JSON string is a PromQL string too.
        let matchers = labels.iter().map(|(name, value)| format!("{name}={}", serde_json::json!(value))).collect();
        Ok(Self { client, url, token, matchers, window, timeout, warnings: RefCell::default() })
    }

    pub(super) fn selector(&self, metric: &str, matchers: &[&str]) -> String {
        let all = matchers.iter().copied().chain(self.matchers.iter().map(String::as_str));
        format!("{metric}{{{}}}", Vec::from_iter(all).join(","))
    }

    pub(super) async fn metric<const N: usize>(&self, metric: &str, by: [&str; N]) -> Result<Table<N>, String> {
        self.query(metric, &self.selector(metric, &[]), by).await
    }

    /// The greatest value of `expression` at each point. Dropping all other labels makes one series of those from
    /// several replicas of the exporter, and from before and after its restarts.
    pub(super) async fn query<const N: usize>(
        &self,
        metric: &str,
        expression: &str,
        by: [&str; N],
    ) -> Result<Table<N>, String> {
        let query = format!("max by ({}) ({expression})", with_exported(&by));
        let (mut table, mut done, mut size) = (Table::new(), 0, PAGE_POINTS);
        while done < self.window.points() {
            terminal::progress(format!("Reading {metric}: {}%", done * 100 / self.window.points()));
            let page = done..self.window.points().min(done + size);
            match self.get(&query, &page).await {
                Ok(result) => {
                    self.add_page(&mut table, result, by, &page);
                    done = page.end;
                }
                Err(QueryError::TooLarge(_)) if page.len() > 1 => size = page.len() / 2,
                Err(QueryError::TooLarge(why) | QueryError::Failed(why)) => {
                    return Err(format!(
                        "cannot read {metric} from Prometheus at {}: {}",
                        self.url,
                        self.redacted(&why)
                    ));
                }
            }
        }
        Ok(table)
    }

    fn add_page<const N: usize>(&self, table: &mut Table<N>, result: Vec<Samples>, by: [&str; N], page: &Range<usize>) {
        let mut merged = BTreeMap::<_, BTreeMap<usize, f64>>::new();
        for Samples { metric, values } in result {
            let label = |name| metric.get(&format!("exported_{name}")).or(metric.get(name)).cloned();
            let points = merged.entry(by.map(|name| label(name).unwrap_or_default())).or_default();
            for (time, value) in values {
                let point = ((time - self.window.start as f64) / STEP as f64).round() as usize;
                if let Some(value) = value.parse::<f64>().ok().filter(|it| it.is_finite() && page.contains(&point)) {
                    points.entry(point).and_modify(|other| *other = other.max(value)).or_insert(value);
                }
            }
        }
        for (key, points) in merged.into_iter().filter(|(_, points)| !points.is_empty()) {
            let series = table.entry(key).or_default();
            points.into_iter().for_each(|(point, value)| append(series, Span { points: point..point + 1, value }));
        }
    }

    async fn get(&self, query: &str, page: &Range<usize>) -> Result<Vec<Samples>, QueryError> {
        let parameters = form_urlencoded::Serializer::new(String::new())
            .append_pair("query", query)
            .append_pair("start", &self.window.time(page.start).to_string())
            .append_pair("end", &self.window.time(page.end - 1).to_string())
            .append_pair("step", &STEP.to_string())
            .finish();
        let request = Request::get(format!("/api/v1/query_range?{parameters}")).body(Body::empty());
        let request = request.map_err(|error| QueryError::Failed(error.to_string()))?;
        let exchange = async {
            let response = self.client.send(request).await?;
            Ok::<_, kube::Error>((response.status(), response.into_body().collect_bytes().await?))
        };
        let why = match tokio::time::timeout(self.timeout, exchange).await {
            Ok(Ok((status, body))) => return self.interpret(status, &body),
            Ok(Err(error)) => match causes(&error) {
                why if why.contains("certificate") => format!("{why}; for a private CA, set SSL_CERT_FILE to its file"),
                why => format!("{why}; check the URL and the network"),
            },
            Err(_) => format!("no answer in {:?}; check the network, or raise --request-timeout", self.timeout),
        };
        Err(QueryError::Failed(why))
    }

    fn interpret(&self, status: StatusCode, body: &[u8]) -> Result<Vec<Samples>, QueryError> {
        let why = match (status.as_u16(), serde_json::from_slice::<Answer>(body)) {
            (401 | 403, _) if self.token.is_some() => format!("it refused the token ({status}); renew it"),
            (401 | 403, _) => {
                format!("it answered {status}; give a bearer token in {TOKEN_VARIABLE} or --prometheus-token-file")
            }
            (200, Ok(Answer { status, data: Some(data), warnings, .. })) if status == "success" => {
                // This is how Thanos, or a remote read, says that a store is down and the answer has holes.
                self.warnings.borrow_mut().extend(warnings.first().map(|warning| self.redacted(warning)));
                return Ok(data.result);
            }
            // 422 is for the limits on samples and series, and 503 for that on time.
            (422 | 503, Ok(Answer { error, .. })) => {
                return Err(QueryError::TooLarge(format!("it answered {status} even for one minute: {error}")));
            }
            (_, Ok(Answer { error, .. })) if !error.is_empty() => format!("it answered {status}: {error}"),
            (300..=399, _) => format!("it answered {status}; give the URL that it leads to, with any path prefix"),
            (429 | 500.., _) => format!("it answered {status}; try again later"),
            _ => format!(
                "its answer ({status}) is not from Prometheus' API; give the URL that comes before /api/v1, with the \
                 right scheme and any path prefix"
            ),
        };
        Err(QueryError::Failed(why))
    }

    fn redacted(&self, text: &str) -> String {
        self.token.as_ref().map_or_else(|| text.to_owned(), |token| text.replace(token, "(the token)"))
    }
}

/// Without `honor_labels`, Prometheus puts the exporter's own `namespace` and `pod` on a series, and renames the
/// object's to `exported_namespace` and `exported_pod`.
pub(super) fn with_exported(labels: &[&str]) -> String {
    Vec::from_iter(labels.iter().map(|name| format!("{name},exported_{name}"))).join(",")
}

/// The errors do not quote the URL, which may hold a password.
fn parse_url(text: &str) -> Result<Uri, String> {
    let url = text.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    let url =
        url.ok_or("--prometheus needs a URL that starts with http:// or https://, such as http://localhost:9090")?;
    if url.query().is_some() || text.contains('@') {
        return Err(format!(
            "--prometheus takes no user, password or query; give a bearer token in {TOKEN_VARIABLE} or \
             --prometheus-token-file"
        ));
    }
    Ok(url)
}

fn read_token(file: Option<&Path>) -> Result<Option<String>, String> {
    let (source, text) = match (file, std::env::var_os(TOKEN_VARIABLE)) {
        // The path is not quoted, since it may be the token itself, given by mistake.
        (Some(path), _) => match std::fs::read_to_string(path) {
            Ok(text) => ("--prometheus-token-file", text),
            Err(error) => return Err(format!("cannot read the file that --prometheus-token-file names: {error}")),
        },
        (None, Some(text)) if !text.is_empty() => (TOKEN_VARIABLE, text.to_string_lossy().into_owned()),
        (None, _) => return Ok(None),
    };
    let token = text.trim_start_matches('\u{feff}').trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(format!("{source} holds no bearer token; it must have the token alone, without the word Bearer"));
    }
    Ok(Some(token.to_owned()))
}
