//! The variables that lead an owner's programs to the gateway, and to the host's trusted roots.

use std::collections::BTreeMap;
use std::fs;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::Path;

use crate::launch::Launch;
use crate::policy::{Network, host_of};

/// Each names a file of certificates: for OpenSSL and Go, Node, Python, curl, pip, git and cargo.
const ROOTS: [&str; 7] = [
    "SSL_CERT_FILE",
    NODE_ROOTS,
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
];
const NODE_ROOTS: &str = "NODE_EXTRA_CA_CERTS";
/// A whole system's roots are a few hundred KiB.
const MAX_ROOTS: u64 = 4 << 20;

pub(super) fn variables(network: &Network, gateway_port: u16) -> BTreeMap<String, String> {
    let gateway = format!("http://127.0.0.1:{gateway_port}");
    // A loopback address in the allow list means the host, so the gateway must see each request for it.
    let own = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()].into_iter();
    let own = own.filter(|&it| !network.destinations().iter().any(|rule| rule.names(&host_of(it))));
    let direct = own.fold("localhost".to_owned(), |all, address| format!("{all},{address}"));
    let proxies = ["HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"];
    let all = proxies.map(|name| (name, &gateway)).into_iter();
    let all = all.chain(["NO_PROXY", "no_proxy"].map(|name| (name, &direct)));
    all.map(|(name, value)| (name.into(), value.clone())).collect()
}

/// Copies the roots that the host's variables name into `folder`, and gives those variables anew.
pub(super) fn roots(launch: &mut Launch, folder: &Path) -> BTreeMap<String, String> {
    let (mut copies, mut variables) = (BTreeMap::new(), BTreeMap::new());
    for name in ROOTS {
        // Node adds these to its own, so it loses none by getting OpenSSL's.
        let shared = || launch.var("SSL_CERT_FILE").filter(|_| name == NODE_ROOTS);
        let Some(source) = launch.var(name).or_else(shared) else { continue };
        let copy = copies.entry(source).or_insert_with_key(|source| {
            let path = folder.join(format!("ringclaw-{name}.pem"));
            certificates(Path::new(source)).map(|text| launch.add_file(path, &text))
        });
        variables.extend(copy.clone().map(|copy| (name.into(), copy)));
    }
    variables
}

/// Reads only the certificates from a file, which may hold a private key too.
fn certificates(file: &Path) -> Option<String> {
    fs::metadata(file).ok().filter(|it| it.is_file() && it.len() <= MAX_ROOTS)?;
    let text = String::from_utf8_lossy(&fs::read(file).ok()?).into_owned();
    let certificate = |block: &str| {
        let (label, rest) = block.split_once("-----")?;
        let (body, _) = rest.split_once("-----END ").filter(|_| label.ends_with("CERTIFICATE"))?;
        Some(format!("-----BEGIN {label}-----{body}-----END {label}-----\n"))
    };
    let all: String = text.split("-----BEGIN ").filter_map(certificate).collect();
    Some(all).filter(|all| !all.is_empty())
}
