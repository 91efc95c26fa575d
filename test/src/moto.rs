//! moto, which stands in for AWS.

use std::{fs, net::SocketAddr, process::Command, sync::Arc};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{
    Tool,
    process::{Process, Sandbox, free_port, retry_port_races},
    wait::{DEADLINE, poll},
};

/// A `moto_server` on loopback. Dropping it kills it.
pub struct Moto {
    address: SocketAddr,
    _process: Arc<Process>,
    _sandbox: Sandbox,
}

impl Moto {
    /// Starts an account whose only AMIs are `images`, in the form that `MOTO_AMIS_PATH` takes.
    pub async fn start(images: &Value) -> Result<Self> {
        let program = Tool::MOTO.program().await?;
        retry_port_races(async || {
            let (sandbox, port) = (Sandbox::new(None)?, free_port()?);
            let images_path = sandbox.folder().join("images.json");
            fs::write(&images_path, images.to_string())?;
            let mut command = Command::new(&program);
            command
                .args(["-H", "127.0.0.1", "-p", &port.to_string()])
                .env("MOTO_AMIS_PATH", images_path)
                .env("AWS_EC2_METADATA_DISABLED", "true");
            let process = sandbox.spawn("moto", &mut command)?;
            let listens = async || Ok(process.log().contains("Running on"));
            poll(&sandbox, "moto to listen", DEADLINE, listens).await.with_context(|| process.log())?;
            Ok(Self { address: ([127, 0, 0, 1], port).into(), _process: process, _sandbox: sandbox })
        })
        .await
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}
