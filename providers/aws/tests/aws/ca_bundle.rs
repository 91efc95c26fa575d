//! AWS behind a certificate of the operator's own authority.

use std::fs;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use rcgen::{CertifiedKey, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio_rustls::TlsAcceptor;

use crate::cloud::Cloud;

/// Serves `upstream` over TLS until the test ends.
async fn encrypt(upstream: SocketAddr, identity: &CertifiedKey<KeyPair>) -> Result<SocketAddr> {
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key.into())?;
    let (acceptor, listener) = (TlsAcceptor::from(Arc::new(config)), TcpListener::bind("127.0.0.1:0").await?);
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let handshake = acceptor.accept(stream);
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(upstream).await?).await
            });
        }
    });
    Ok(address)
}

#[tokio::test]
async fn the_bundle_is_trusted_and_a_bad_one_is_named() -> Result<()> {
    let (cloud, folder) = (Cloud::start().await?, tempfile::tempdir()?);
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let url = format!("https://{}", encrypt(cloud.address(), &identity).await?);
    let file = |name: &str, text: &str| {
        let path = folder.path().join(name);
        fs::write(&path, text).map(|()| path.display().to_string())
    };
    // What it says if it fails.
    let export = async |variable: &str, value: &str| {
        let mut command = Command::new(joiner_test::workspace_binary("joiner-aws")?);
        command.env_clear().envs(cloud.environment()).env("AWS_ENDPOINT_URL_EC2", &url).env(variable, value);
        let output =
            command.arg("--export-catalog").arg(folder.path().join("out.json")).kill_on_drop(true).output().await?;
        anyhow::Ok((!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned()))
    };
    let stranger = rcgen::generate_simple_self_signed(["example.com".to_owned()])?.cert.pem();
    let bundle = file("bundle.pem", &format!("{stranger}{}", identity.cert.pem()))?;
    assert_eq!(export("AWS_CA_BUNDLE", &bundle).await?, None);
    assert_eq!(export("AWS_CONFIG_FILE", &file("config", &format!("[default]\nca_bundle = {bundle}\n"))?).await?, None);

    let broken = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    for (path, cause) in [
        (file("stranger.pem", &stranger)?, "invalid peer certificate"),
        (file("empty.pem", "")?, "holds no certificate"),
        (file("broken.pem", broken)?, "AWS_CA_BUNDLE: cannot use"),
        (format!("{bundle}.missing"), "AWS_CA_BUNDLE: cannot use"),
    ] {
        let error = export("AWS_CA_BUNDLE", &path).await?.unwrap_or_default();
        assert!(error.contains(cause), "{path}: {error}");
    }
    Ok(())
}
