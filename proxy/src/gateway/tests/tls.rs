//! Roots and proxies come from the environment, so each test runs again in a process of its own.

use std::{env, fs, process::Command};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, pki_types::PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use super::*;

const INSIDE: &str = "RINGCLAW_TEST_INSIDE";

type Authority = CertifiedIssuer<'static, KeyPair>;

fn authority() -> Authority {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "Test CA");
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn acceptor(authority: &Authority, name: &str) -> TlsAcceptor {
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new([name.into()]).unwrap().signed_by(&key, authority).unwrap();
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(crate::http::provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    Arc::new(config.with_single_cert(vec![leaf.into()], key).unwrap()).into()
}

/// Runs the test `name` in a process that trusts `authority` alone, with a proxy at `proxy`.
async fn run_inside(name: &str, authority: &Authority, proxy: u16, bases: &[String]) -> String {
    let roots = tempfile::NamedTempFile::new().unwrap();
    fs::write(&roots, authority.pem()).unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", &format!("gateway::tests::tls::{name}"), "--nocapture"]).env_clear();
    command.env("SSL_CERT_FILE", roots.path()).env("ALL_PROXY", format!("127.0.0.1:{proxy}"));
    command.env(INSIDE, bases.join(" "));
    let output = tokio::process::Command::from(command).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// In that process, makes one call to each base and prints the status.
async fn is_inside() -> bool {
    let Ok(bases) = env::var(INSIDE) else { return false };
    for base in bases.split(' ') {
        let gateway = Running::start(Role::Owner, base, &[]).await;
        eprint!("{} ", status(&gateway.ask(MESSAGES, SIGNED, "{}").await));
    }
    true
}

#[tokio::test]
async fn the_key_goes_only_to_a_verified_host() {
    if is_inside().await {
        return;
    }
    let (trusted, unknown, proxy) = (authority(), authority(), Origin::start(OK).await);
    let mut origins = Vec::new();
    for (issuer, name) in [(&trusted, "127.0.0.1"), (&unknown, "127.0.0.1"), (&trusted, "a.test")] {
        let acceptor = acceptor(issuer, name);
        let open = move |stream| {
            let handshake = acceptor.accept(stream);
            async { handshake.await.ok() }
        };
        origins.push(Origin::behind(OK, open).await);
    }
    let bases: Vec<_> = origins.iter().map(|it| it.url().replace("http", "https")).collect();
    let name = "the_key_goes_only_to_a_verified_host";
    assert_eq!(run_inside(name, &trusted, proxy.port, &bases).await, "200 502 502 ");
    let got_key: Vec<_> = origins.iter().map(|it| it.heard().concat().contains(KEY)).collect();
    assert_eq!(got_key, [true, false, false]);
    assert_eq!(proxy.heard(), [""; 0], "loopback is never proxied");
}

#[tokio::test]
async fn the_hosts_proxy_carries_the_call_and_sees_no_key() {
    if is_inside().await {
        return;
    }
    let trusted = authority();
    let acceptor = acceptor(&trusted, "model.test");
    let proxy = Origin::behind(OK, move |mut stream| {
        let acceptor = acceptor.clone();
        async move {
            let clear = receive(&mut stream).await;
            assert!(clear.starts_with("CONNECT model.test:443 ") && !clear.contains(KEY));
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            acceptor.accept(stream).await.ok()
        }
    })
    .await;
    let name = "the_hosts_proxy_carries_the_call_and_sees_no_key";
    let bases = ["https://model.test".to_owned()];
    assert_eq!(run_inside(name, &trusted, proxy.port, &bases).await, "200 ");
    assert!(proxy.heard().concat().contains(KEY));
}
