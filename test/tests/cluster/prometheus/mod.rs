//! `joiner simulate --prometheus` on a real Prometheus.

mod past;

use std::fs;

use anyhow::{Result, ensure};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use joiner_test::{Prometheus, workspace_binary};
use kube::client::Body;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::process::Command;

use past::{END, Past};

const TOKEN: &str = "s3cret-t0ken";

/// Each pod of a workload fills a node, which costs $1 an hour on demand. So the nodes show the replicas.
struct Joiner {
    folder: TempDir,
    url: String,
    token: &'static str,
}

impl Joiner {
    fn new(prometheus: &Prometheus, workloads: &[(&str, &str)]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let is = |key, value| json!({"key": key, "operator": "In", "values": [value]});
        let offering = |capacity_type, price| {
            let requirements =
                [is("karpenter.sh/capacity-type", capacity_type), is("topology.kubernetes.io/zone", "a")];
            json!({"Price": price, "Requirements": requirements})
        };
        let offerings = [offering("on-demand", 1.0), offering("spot", 0.25)];
        let types = json!([{"name": "large", "resources": {"cpu": "4", "memory": "8Gi"}, "offerings": offerings}]);
        fs::write(folder.path().join("types.json"), types.to_string())?;
        let class = json!({"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"});
        let mut objects = vec![
            json!({"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": "default"}}),
            json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "main"}, "spec": {
                "template": {"spec": {"nodeClassRef": class, "requirements": [is("karpenter.sh/capacity-type", "on-demand")]}},
                "disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]},
            }}),
        ];
        for (kind, name) in workloads {
            let container = json!({"name": "app", "image": "app", "resources": {"requests": {"cpu": "3"}}});
            let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
            let spec = json!({"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": template});
            let metadata = json!({"name": name, "namespace": "shop"});
            let (version, spec) =
                if *kind == "Job" { ("batch/v1", json!({"template": template})) } else { ("apps/v1", spec) };
            objects.push(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}));
        }
        fs::write(
            folder.path().join("in.json"),
            json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
        )?;
        fs::copy(&prometheus.certificate, folder.path().join("ca.crt"))?;
        Ok(Self { folder, url: prometheus.url.clone(), token: "" })
    }

    /// What it printed, or else its error.
    async fn run(&self, flags: &str) -> Result<Result<String, String>> {
        let mut command = Command::new(workspace_binary("joiner")?);
        command
            .current_dir(&self.folder)
            .env_clear()
            .env("SSL_CERT_FILE", "ca.crt")
            .env("PROMETHEUS_TOKEN", self.token);
        command.args(["simulate", "-f", "in.json", "--instance-types-file-path", "types.json", "--now", END]);
        let output = command.args(["--prometheus", &self.url]).args(flags.split(' ')).output().await?;
        let (out, error) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
        ensure!(!out.contains(TOKEN) && !error.contains(TOKEN), "the token was shown: {out}{error}");
        ensure!(matches!(output.status.code(), Some(0 | 2)), "{}: {error}", output.status);
        Ok(if output.status.success() { Ok(out) } else { Err(error) })
    }

    async fn report(&self, flags: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(&format!("{flags} -o json")).await?.map_err(anyhow::Error::msg)?)?)
    }

    async fn refuses(&self, flags: &str, words: &str) -> Result<()> {
        let outcome = self.run(flags).await?;
        ensure!(outcome.as_ref().is_err_and(|error| error.contains(words)), "wanted {words:?}, got {outcome:?}");
        Ok(())
    }
}

fn nodes_at<const N: usize>(report: &Value, minutes: [u32; N]) -> [u64; N] {
    let series = report["series"].as_array().into_iter().flatten();
    let at = |minute| series.clone().rfind(|point| point["at"].as_f64() <= Some(f64::from(minute) * 60.0));
    minutes.map(|minute| at(minute).and_then(|point| point["nodes"].as_u64()).unwrap_or(u64::MAX))
}

#[track_caller]
fn assert_noted(report: &Value, words: &str) {
    assert!(report["notes"].to_string().contains(words), "no {words:?} in {:#}", report["notes"]);
}

#[track_caller]
fn assert_near(value: &Value, expected: f64, margin: f64) {
    assert!(value.as_f64().is_some_and(|value| (value - expected).abs() <= margin), "{value} is not {expected}");
}

#[tokio::test]
async fn replica_counts_are_replayed_through_gaps_and_restarts() -> Result<()> {
    let mut past = Past::of_minutes(180);
    // Nothing is scraped from 40 to 70. The exporter comes back at another address, with its own namespace as a label.
    past.deployment("web", &[(0..20, 2.0), (20..40, 4.0)]);
    past.deployment("forgotten", &[(0..40, 1.0)]);
    past.add("kube_statefulset_replicas namespace=shop statefulset=db", &[(0..40, 1.0)]);
    past.node("one", 0..40, Some(("large", "on-demand")));
    // It has two replicas by then.
    for target in ["instance=b namespace=monitoring pod=b", "instance=c namespace=monitoring pod=c"] {
        past.target = target;
        past.add(
            "kube_deployment_spec_replicas exported_namespace=shop deployment=web",
            &[(72..90, 4.0), (90..180, 3.0)],
        );
        past.add("kube_statefulset_replicas exported_namespace=shop statefulset=db", &[(70..150, 1.0)]);
        past.add("kube_replicaset_spec_replicas exported_namespace=shop replicaset=solo", &[(120..180, 5.0)]);
        past.add("kube_replicaset_owner exported_namespace=shop replicaset=solo", &[(120..180, 1.0)]);
        past.add("kube_replicaset_spec_replicas exported_namespace=shop replicaset=web-1", &[(70..180, 3.0)]);
        past.add(
            "kube_replicaset_owner exported_namespace=shop replicaset=web-1 owner_kind=Deployment",
            &[(70..180, 1.0)],
        );
        past.node("one", 70..180, None);
    }
    let prometheus = Prometheus::start(past.samples, &[]).await?;
    let workloads = [("Deployment", "web"), ("StatefulSet", "db"), ("ReplicaSet", "solo"), ("Deployment", "new")];
    let report = Joiner::new(&prometheus, &workloads)?.report("--for 3h").await?;

    assert_eq!(report["start"], "2026-01-31T09:00:00Z");
    assert_eq!(nodes_at(&report, [0, 30, 60, 72, 110, 140, 175]), [4, 6, 6, 6, 5, 10, 9]);
    assert_near(&report["actual"]["cost"], 3.0, 1e-6);
    assert_eq!(report["actual"]["workloadsNotSimulated"], json!(["Deployment shop/forgotten"]));
    assert_noted(&report, "no data for 30 of 180 minutes; the longest gap is from 2026-01-31T09:40:00Z");
    assert_noted(&report, "not simulated: Deployment shop/forgotten.");
    assert_noted(&report, "stay as in the input: Deployment shop/new.");
    Ok(())
}

#[tokio::test]
async fn jobs_run_as_they_did() -> Result<()> {
    let mut past = Past::of_minutes(180);
    past.node("one", 0..180, None);
    past.job("over", 1.0, 1.5, &[-40..-30, -30..-10], 180);
    past.job("under-way", 2.0, 1.5, &[-20..20, -20..20], 180);
    past.job("report", 2.0, 1.5, &[40..60, 40..60, 60..80, 60..80], 90);
    past.job("report", 3.0, 0.75, &[110..130, 110..130, 110..130], 180);
    past.job("unfinished", 3.0, 1.5, &[160..200, 160..200, 160..200], 200);
    let prometheus = Prometheus::start(past.samples, &[]).await?;
    let report = Joiner::new(&prometheus, &[])?.report("--for 3h").await?;

    assert_eq!(nodes_at(&report, [10, 35, 50, 75, 100, 120, 150, 175]), [2, 0, 2, 2, 0, 2, 0, 3]);
    assert_near(&report["pods"]["mean"], (40.0 + 80.0 + 60.0 + 60.0) / 180.0, 0.1);
    assert_noted(&report, "4 replayed Jobs");

    // This Job does not run itself. It lends its template, of which one pod fills a node.
    let report = Joiner::new(&prometheus, &[("Job", "report")])?.report("--for 90m").await?;
    assert_eq!(nodes_at(&report, [5, 30, 60]), [0, 3, 0]);
    Ok(())
}

#[tokio::test]
async fn the_nodes_that_ran_are_priced_or_named() -> Result<()> {
    let mut past = Past::of_minutes(60);
    past.deployment("web", &[(0..60, 1.0)]);
    past.node("reused", 0..12, Some(("large", "on-demand")));
    past.node("reused", 36..60, Some(("large", "spot")));
    past.node("exotic", 0..60, Some(("huge", "spot")));
    for node in ["managed", "bare"] {
        past.node(node, 0..60, None);
    }
    past.add("kube_node_labels node=bare", &[(0..60, 1.0)]);
    let labels = "label_node_kubernetes_io_instance_type=large label_eks_amazonaws_com_capacity_type=ON_DEMAND";
    past.add(&format!("kube_node_labels node=managed {labels}"), &[(0..60, 1.0)]);
    let prometheus = Prometheus::start(past.samples, &[]).await?;
    let joiner = Joiner::new(&prometheus, &[("Deployment", "web")])?;

    let report = joiner.report("--for 1h").await?;
    assert_near(&report["actual"]["cost"], 0.2 + 0.1 + 1.0, 1e-6);
    assert_near(&report["actual"]["meanNodes"], 3.6, 1e-6);
    assert_eq!(report["actual"]["unpricedNodes"], json!(["bare", "exotic"]));
    assert_noted(&report, "--metric-labels-allowlist=nodes=[node.kubernetes.io/instance-type,");
    assert_noted(&report, "exotic: spot huge");

    let table = joiner.run("--for 1h").await?.map_err(anyhow::Error::msg)?;
    let has_row = table.lines().any(|line| line.split_whitespace().eq(["Cost", "$1.30", "$1.00", "-$0.30"]));
    assert!(has_row && table.contains("The actual bill leaves out 2 nodes"), "{table}");
    let page = joiner.run("--for 1h -o html").await?.map_err(anyhow::Error::msg)?;
    assert!(page.contains("really ran come to at least $1.30"), "{page}");
    assert_eq!(page.matches(r#"<g class="actual">"#).count(), 2);
    Ok(())
}

#[tokio::test]
async fn a_long_range_is_read_in_pages_that_the_server_allows() -> Result<()> {
    let mut past = Past::of_minutes(240);
    past.deployment("web", &[(-1000..180, 0.0), (180..240, 2.0)]);
    past.node("one", -1000..240, Some(("large", "spot")));
    let prometheus = Prometheus::start(past.samples, &["--query.max-samples=200"]).await?;
    let joiner = Joiner::new(&prometheus, &[("Deployment", "web")])?;

    // More than the 11,000 points of one query. It is read in full, and refused before days are simulated.
    joiner.refuses("--for 8d", "no data for 10280 of 11520 minutes").await?;
    let report = joiner.report("--for 4h").await?;
    assert_near(&report["actual"]["cost"], 1.0, 1e-6);
    assert_eq!(nodes_at(&report, [0, 179, 185, 239]), [0, 0, 2, 2]);
    assert!(!report["notes"].to_string().contains("no data"), "{}", report["notes"]);
    Ok(())
}

#[tokio::test]
async fn what_prometheus_lacks_is_named() -> Result<()> {
    let mut past = Past::of_minutes(60);
    past.target = "cluster=prod";
    past.node("one", 0..60, None);
    past.target = "cluster=te\"st";
    past.deployment("web", &[(0..60, 2.0)]);
    past.job("report", 2.0, 1.5, &[10..20, 10..20], 60);
    past.samples.retain(|sample| sample.labels["__name__"] != "kube_pod_container_resource_requests");
    let prometheus = Prometheus::start(past.samples, &[]).await?;
    let joiner = Joiner::new(&prometheus, &[("Deployment", "web"), ("StatefulSet", "db")])?;

    joiner.refuses("--for 1h", "choose one, as in --prometheus-label cluster=prod").await?;
    joiner.refuses("--for 1h --prometheus-label cluster=prod", "has no kube_deployment_spec_replicas for").await?;
    joiner.refuses("--for 1h --prometheus-label cluster=none", "check that it scrapes kube-state-metrics").await?;
    joiner.refuses("--for 3h --prometheus-label cluster=te\"st", "no data for 120 of 180 minutes").await?;
    let report = joiner.report("--for 1h --prometheus-label cluster=te\"st").await?;
    for metric in ["kube_node_info", "kube_statefulset_replicas", "kube_pod_container_resource_requests"] {
        assert_noted(&report, &format!("Prometheus has no {metric} for this time; check"));
    }
    assert_eq!((&report["actual"], nodes_at(&report, [15])), (&Value::Null, [3]));
    Ok(())
}

/// Prometheus itself checks no bearer token, so a proxy does. Under `/echo` it is a server that quotes the request.
async fn proxy(prometheus: &Prometheus) -> Result<String> {
    let (listener, upstream) = (TcpListener::bind("127.0.0.1:0").await?, prometheus.client.clone());
    let url = format!("http://{}", listener.local_addr()?);
    let answer = move |request: Request<Incoming>| {
        let upstream = upstream.clone();
        async move {
            let given = request.headers().get("authorization").and_then(|it| it.to_str().ok()).unwrap_or_default();
            let (status, body) = match request.uri().path() {
                path if path.starts_with("/echo") => (400, json!({"status": "error", "error": given}).to_string()),
                path if path.starts_with("/site") => (200, "<html>Sign in</html>".to_owned()),
                _ if given != format!("Bearer {TOKEN}") => (401, String::new()),
                _ => return anyhow::Ok(upstream.send(Request::get(request.uri()).body(Body::empty())?).await?),
            };
            Ok(Response::builder().status(status).body(Body::from(body.into_bytes()))?)
        }
    };
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let service = hyper::service::service_fn(answer.clone());
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    Ok(url)
}

async fn small_cluster() -> Result<(Prometheus, Joiner)> {
    let mut past = Past::of_minutes(10);
    past.deployment("web", &[(0..10, 2.0)]);
    let prometheus = Prometheus::start(past.samples, &[]).await?;
    let joiner = Joiner::new(&prometheus, &[("Deployment", "web")])?;
    Ok((prometheus, joiner))
}

#[tokio::test]
async fn a_bearer_token_is_sent_and_never_shown() -> Result<()> {
    let (prometheus, mut joiner) = small_cluster().await?;
    let url = proxy(&prometheus).await?;
    joiner.url = url.clone();
    joiner.refuses("--for 10m", "give a bearer token in PROMETHEUS_TOKEN").await?;
    joiner.token = "expired";
    joiner.refuses("--for 10m", "it refused the token (401").await?;

    let (file, from_file) = (joiner.folder.path().join("token"), "--for 10m --prometheus-token-file token");
    fs::write(&file, format!("\u{feff}{TOKEN}\r\n"))?;
    assert_eq!(nodes_at(&joiner.report(from_file).await?, [5]), [2]);
    fs::write(&file, format!("Bearer {TOKEN}"))?;
    joiner.refuses(from_file, "without the word Bearer").await?;
    joiner.refuses(&format!("--prometheus-token-file {TOKEN}"), "cannot read the file").await?;

    joiner.token = TOKEN;
    assert_eq!(nodes_at(&joiner.report("--for 10m").await?, [5]), [2]);
    joiner.url = format!("{url}/echo");
    joiner.refuses("--for 10m", "Bearer (the token)").await?;
    joiner.url = url.replace("//", &format!("//me:{TOKEN}@"));
    joiner.refuses("--for 10m", "takes no user, password or query").await
}

#[tokio::test]
async fn a_server_that_cannot_be_read_gets_a_reason() -> Result<()> {
    let (prometheus, mut joiner) = small_cluster().await?;
    // One is bound and refuses connections; the other accepts them and says nothing.
    let (closed, silent) = (tokio::net::TcpSocket::new_v4()?, TcpListener::bind("127.0.0.1:0").await?);
    closed.bind("127.0.0.1:0".parse()?)?;
    let cases = [
        (prometheus.url.replace("/prom", ""), "(404 Not Found) is not from Prometheus' API"),
        (prometheus.url.replace("https", "http"), "with the right scheme"),
        (prometheus.url.replace("https://", ""), "starts with http:// or https://"),
        (format!("{}/site", proxy(&prometheus).await?), "(200 OK) is not from Prometheus' API"),
        (format!("http://{}", closed.local_addr()?), "Connection refused"),
    ];
    for (url, words) in cases {
        joiner.url = url;
        joiner.refuses("--for 10m", words).await?;
    }
    joiner.url = format!("http://{}", silent.local_addr()?);
    joiner.refuses("--request-timeout 100ms", "raise --request-timeout").await?;

    joiner.url = prometheus.url.clone();
    let other = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    fs::write(joiner.folder.path().join("ca.crt"), other.cert.pem())?;
    joiner.refuses("--for 10m", "set SSL_CERT_FILE").await
}
