//! The variables that lead an owner's programs to the gateway, and to the host's trusted roots.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::fs;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf};

use crate::launch::{FirstFile, Launch};
use crate::policy::{Network, host_of};
use crate::programs;
use crate::registries::{Authority, system_roots};

/// Each names a file of certificates: for OpenSSL and Go, Node, Python, curl, pip, git and cargo.
/// npm has its own, since a `cafile` in its settings would win over Node's.
const ROOTS: [&str; 8] = [
    GENERAL_ROOTS,
    NODE_ROOTS,
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "npm_config_cafile",
];
const GENERAL_ROOTS: &str = "SSL_CERT_FILE";
const NODE_ROOTS: &str = "NODE_EXTRA_CA_CERTS";
/// A whole system's roots are a few hundred KiB.
const MAX_ROOTS: u64 = 4 << 20;

pub(super) fn variables(network: &Network, gateway_port: u16) -> BTreeMap<String, String> {
    let gateway = format!("http://127.0.0.1:{gateway_port}");
    // A loopback address in the allow list means the host, so the gateway must see each request for it.
    let own = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()].into_iter();
    let own = own.filter(|&it| !network.served().iter().any(|rule| rule.names(&host_of(it))));
    let direct = own.fold("localhost".to_owned(), |all, address| format!("{all},{address}"));
    let proxies = ["HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"];
    let all = proxies.map(|name| (name, &gateway)).into_iter();
    let all = all.chain(["NO_PROXY", "no_proxy"].map(|name| (name, &direct)));
    all.map(|(name, value)| (name.into(), value.clone())).collect()
}

/// Copies the roots that the host's variables name into `folder`, and gives those variables anew.
/// With an `authority`, each variable is set, and its file has that too.
pub(super) fn roots(
    launch: &mut Launch,
    folder: &Path,
    authority: Option<&Authority>,
) -> BTreeMap<String, String> {
    let (mut copies, mut variables) = (BTreeMap::new(), BTreeMap::new());
    let (general, own) = (launch.var(GENERAL_ROOTS), authority.map(Authority::pem));
    let system = LazyCell::new(system_roots);
    for name in ROOTS {
        // Node adds these to its own, so it loses none by getting OpenSSL's, and needs no system's.
        let shared = || general.clone().filter(|_| name == NODE_ROOTS || own.is_some());
        let usual = || own.as_ref().filter(|_| name != NODE_ROOTS).and_then(|_| system.clone());
        let source = launch.var(name).or_else(shared).map(PathBuf::from).or_else(usual);
        let copy = copies.entry(source).or_insert_with_key(|source| {
            let text = String::from_iter(
                source.as_deref().and_then(certificates).into_iter().chain(own.clone()),
            );
            (!text.is_empty())
                .then(|| launch.add_file(folder.join(format!("ringclaw-{name}.pem")), &text))
        });
        variables.extend(copy.clone().map(|copy| (name.into(), copy)));
    }
    variables
}

/// Gives a Java on the sandbox's `PATH` the same roots, in the only form that it reads.
pub(super) fn java_roots(launch: &mut Launch, folder: &Path, authority: &Authority) {
    if programs::find("java", launch.var("PATH").as_deref()).is_err() {
        return;
    }
    let roots = launch.var(GENERAL_ROOTS).and_then(|path| launch.files.get(Path::new(&path)));
    let store = authority.java_store(roots.map(FirstFile::bytes).unwrap_or_default());
    let path = folder.join("ringclaw-roots.jks");
    let options = launch.env.entry("JAVA_TOOL_OPTIONS".into()).or_default();
    *options = format!("\"-Djavax.net.ssl.trustStore={}\" {options}", path.display());
    launch.files.insert(path, FirstFile::new(store, false));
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
