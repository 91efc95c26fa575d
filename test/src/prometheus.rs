//! A real Prometheus with a made-up past.
//!
//! The past goes in by remote write: conda-forge's package has no promtool, and promtool cannot backfill the staleness
//! markers with which Prometheus ends a series.

use std::{collections::BTreeMap, fs, path::PathBuf, process::Command, sync::Arc};

use anyhow::{Context, Result};
use kube::{Client, Config};

use crate::{
    Tool,
    process::{Process, Sandbox, free_port, retry_port_races},
    wait::{DEADLINE, poll},
};

/// A value at a time, in seconds since 1970.
pub struct Sample {
    /// With the metric's name as `__name__`.
    pub labels: BTreeMap<String, String>,
    pub time: i64,
    pub value: f64,
}

/// It serves HTTPS on loopback, under a path prefix. Dropping it kills it.
pub struct Prometheus {
    pub url: String,
    pub certificate: PathBuf,
    /// Has `url` as its base.
    pub client: Client,
    _process: Arc<Process>,
    _sandbox: Sandbox,
}

impl Sample {
    /// What Prometheus records when a scrape fails, or no longer has a series.
    pub const STALE: f64 = f64::from_bits(0x7ff0_0000_0000_0002);
}

impl Prometheus {
    pub async fn start(mut samples: Vec<Sample>, flags: &[&str]) -> Result<Self> {
        let program = Tool::PROMETHEUS.program().await?;
        let prometheus = retry_port_races(async || {
            let (sandbox, port) = (Sandbox::new(None)?, free_port()?);
            let (folder, server) = (sandbox.folder(), rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?);
            let certificate = folder.join("server.crt");
            fs::write(&certificate, server.cert.pem())?;
            fs::write(folder.join("server.key"), server.signing_key.serialize_pem())?;
            fs::write(folder.join("web.yml"), "tls_server_config: {cert_file: server.crt, key_file: server.key}")?;
            fs::write(folder.join("prometheus.yml"), "")?;
            let mut command = Command::new(&program);
            command
                .current_dir(folder)
                .arg(format!("--web.listen-address=127.0.0.1:{port}"))
                .args(["--web.config.file=web.yml", "--web.route-prefix=/prom", "--web.enable-remote-write-receiver"])
                // Keeps weeks in the one block that takes writes.
                .args(["--storage.tsdb.min-block-duration=90d", "--storage.tsdb.max-block-duration=90d"])
                .args(flags);
            let process = sandbox.spawn("prometheus", &mut command)?;
            let url = format!("https://127.0.0.1:{port}/prom");
            let mut config = Config::new(url.parse()?);
            (config.root_cert, config.default_retry) = (Some(vec![server.cert.der().to_vec()]), false);
            let client = Client::try_from(config)?;
            let is_ready = async || Ok(Some(client.request_text(http::Request::get("/-/ready").body(vec![])?).await?));
            poll(&sandbox, "Prometheus to be ready", DEADLINE, is_ready).await.with_context(|| process.log())?;
            Ok(Self { url, certificate, client, _process: process, _sandbox: sandbox })
        })
        .await?;
        samples.sort_by_key(|sample| sample.time);
        let write = http::Request::post("/api/v1/write").body(write_request(&samples))?;
        prometheus.client.request_text(write).await.context("Prometheus refused the samples")?;
        Ok(prometheus)
    }
}

/// A `prometheus.WriteRequest` in protobuf, as one literal of Snappy's block format.
fn write_request(samples: &[Sample]) -> Vec<u8> {
    let field = |number: u8, bytes: &[u8]| [&[number << 3 | 2], &*varint(bytes.len() as u64), bytes].concat();
    let mut message = Vec::new();
    for Sample { labels, time, value } in samples {
        let label =
            |(name, value): (&String, &String)| [field(1, name.as_bytes()), field(2, value.as_bytes())].concat();
        let mut series = Vec::from_iter(labels.iter().flat_map(|pair| field(1, &label(pair))));
        series.extend(field(
            2,
            &[&[1 << 3 | 1], &value.to_le_bytes()[..], &[2 << 3], &varint(*time as u64 * 1000)].concat(),
        ));
        message.extend(field(1, &series));
    }
    let last = (message.len() as u32).saturating_sub(1).to_le_bytes();
    [&*varint(message.len() as u64), &[63 << 2], &last, &message].concat()
}

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}
