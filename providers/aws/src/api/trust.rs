//! `AWS_CA_BUNDLE`, which AWS's other SDKs read and the one for Rust does not.

use std::path::{Path, PathBuf};

use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_http_client::{Builder, Connector};
use aws_smithy_runtime_api::client::http::SharedHttpClient;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

const VARIABLE: &str = "AWS_CA_BUNDLE";

/// A client that trusts the bundle's certificates in place of the system's. `None` if no bundle is named.
pub(super) async fn client_for_ca_bundle() -> Result<Option<SharedHttpClient>, String> {
    let Some((setting, path)) = named_bundle().await else { return Ok(None) };
    let tls = read(&path).map_err(|why| {
        format!("{setting}: cannot use {}; name a readable file of PEM certificates: {why}", path.display())
    })?;
    // As the SDK builds its default client. `build_https` would lose HTTPS_PROXY, which often comes with a bundle.
    Ok(Some(Builder::new().build_with_connector_fn(move |settings, components| {
        let builder = Connector::builder().tls_provider(Provider::Rustls(CryptoMode::AwsLc));
        let mut builder = builder.tls_context(tls.clone()).proxy_config(ProxyConfig::from_env());
        builder.set_connector_settings(settings.cloned());
        builder.set_sleep_impl(components.and_then(|it| it.sleep_impl()));
        builder.build()
    })))
}

async fn named_bundle() -> Option<(&'static str, PathBuf)> {
    if let Some(path) = std::env::var_os(VARIABLE).filter(|path| !path.is_empty()) {
        return Some((VARIABLE, path.into()));
    }
    let profiles = aws_config::profile::load(&Default::default(), &Default::default(), &Default::default(), None).await;
    Some(("the AWS profile's ca_bundle", profiles.ok()?.get("ca_bundle").filter(|path| !path.is_empty())?.into()))
}

fn read(path: &Path) -> Result<TlsContext, Box<dyn std::error::Error>> {
    let pem = std::fs::read(path)?;
    // The SDK would panic on a bad certificate, at its first call.
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(&pem) {
        roots.add(certificate?)?;
    }
    if roots.is_empty() {
        return Err("it holds no certificate".into());
    }
    Ok(TlsContext::builder().with_trust_store(TrustStore::empty().with_pem_certificate(pem)).build()?)
}
