//! The one way to make an HTTP client.

use std::time::Duration;

use reqwest::{Client, ClientBuilder, redirect};

const LOOK_UP_LIMIT: Duration = Duration::from_secs(2);

/// Starts a client that follows no redirect, honours the proxy variables, and verifies TLS against
/// the system's roots or `SSL_CERT_FILE`. Building it reads those roots from disk.
pub fn http_client() -> ClientBuilder {
    // reqwest panics without a provider. This fails only if there is one already.
    let _ = provider().install_default();
    Client::builder().redirect(redirect::Policy::none())
}

/// Whether a server may send a download there. Behind a company's proxy no name may resolve, and
/// the certificate then shows that the server is the one that was named.
pub async fn is_public_store(url: &url::Url) -> bool {
    let Some(name) = url.domain().filter(|_| url.scheme() == "https") else { return false };
    let found = tokio::time::timeout(LOOK_UP_LIMIT, tokio::net::lookup_host((name, 0))).await;
    found.into_iter().flatten().flatten().all(|address| crate::policy::is_public(address.ip()))
}

/// rustls deprecates ring for having no post-quantum key exchange. It is the lighter one to build.
#[allow(deprecated)]
pub(crate) fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
