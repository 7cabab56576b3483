//! The one way to make an HTTP client.

use reqwest::{Client, ClientBuilder, redirect};

/// Starts a client that follows no redirect, honours the proxy variables, and verifies TLS against
/// the system's roots or `SSL_CERT_FILE`. Building it reads those roots from disk.
pub fn http_client() -> ClientBuilder {
    // reqwest panics without a provider. This fails only if there is one already.
    let _ = provider().install_default();
    Client::builder().redirect(redirect::Policy::none())
}

/// rustls deprecates ring for having no post-quantum key exchange. It is the lighter one to build.
#[allow(deprecated)]
pub(crate) fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
