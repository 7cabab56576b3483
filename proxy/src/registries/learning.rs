//! Learns the user's registries from their own package managers, outside any project.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use futures_util::future::join_all;
use http_body_util::{BodyExt, Limited};
use hyper::header::{ACCEPT, AUTHORIZATION};
use tokio::process::Command;
use tokio::time::timeout;
use url::Url;

use super::logins::{Logins, named_by_cargo, signed_in};
use super::recorder::Recorder;
use super::user_settings::{UserSettings, addresses};
use super::{Authority, GoModules, Verdict, judge};
use crate::policy::{Protocol, Registry};
use crate::programs;
use crate::secret_settings::has_token_in_path;

/// How long a package manager may take to answer.
const PROGRAM_LIMIT: Duration = Duration::from_secs(20);
/// How long a registry may take to say where its files are, and the size of that page in bytes.
const PAGE_LIMIT: Duration = Duration::from_secs(5);
const MAX_PAGE: usize = 4 << 20;
/// The variables that a package manager gets, by how their names begin. Others, such as
/// `PYTHONPATH`, could make it run a project's code.
const VARIABLES: &str = "ASDF_ CARGO_HOME CARGO_REGISTR GOENV GOPROXY GOROOT GOSUMDB JAVA_HOME MISE_ \
    NPM_CONFIG_ PIP_ PYENV_ RBENV_ RUSTUP_ UV_ VOLTA_HOME XDG_ YARN_REGISTRY";
/// Nobody can publish under `invalid`, and Maven runs nothing of a parent that it cannot find.
const PROJECT_FILES: [(&str, &str); 2] = [
    ("requirements.in", "ringclaw-probe"),
    (
        "pom.xml",
        "<project><modelVersion>4.0.0</modelVersion><artifactId>child</artifactId><parent>\
         <groupId>invalid</groupId><artifactId>ringclaw-probe</artifactId><version>1</version>\
         </parent></project>",
    ),
];

enum Answer {
    /// The program prints its registries, on the lines that hold this text.
    Printed(&'static str),
    /// It fetches an address in which this text follows the registry's.
    Fetched(&'static str),
}

/// None of these commands installs or runs a package.
const QUESTIONS: [(Protocol, &str, Answer); 11] = [
    (Protocol::Npm, "npm config list --json", Answer::Printed("registry\":")),
    (Protocol::Npm, "pnpm config get registry", Answer::Printed("")),
    (Protocol::Npm, "yarn config get registry", Answer::Printed("")),
    (
        Protocol::Pip,
        "python3 -I -m pip index versions --retries 0 --disable-pip-version-check --no-cache-dir ringclaw-probe",
        Answer::Fetched("ringclaw-probe"),
    ),
    (
        Protocol::Pip,
        "uv pip compile --no-build --no-cache requirements.in",
        Answer::Fetched("ringclaw-probe"),
    ),
    (Protocol::Cargo, "cargo info ringclaw-probe", Answer::Fetched("config.json")),
    (
        Protocol::Maven,
        "mvn --batch-mode -Dmaven.repo.local=repository validate",
        Answer::Fetched("invalid/ringclaw-probe"),
    ),
    (Protocol::Bundler, "gem sources", Answer::Printed("")),
    (Protocol::Bundler, "gem install --explain ringclaw-probe", Answer::Fetched("versions")),
    (Protocol::Go, "go env GOPROXY", Answer::Printed("")),
    (Protocol::Go, "go env GOSUMDB", Answer::Printed("")),
];

pub struct Learned {
    pub registries: Vec<Registry>,
    /// Those of them that did not say where they keep their files.
    pub silent: Vec<Registry>,
}

pub(crate) async fn learn(user: &UserSettings) -> Learned {
    let mut found = ask_all(user).await.unwrap_or_else(|error| {
        tracing::warn!(%error, "cannot ask the package managers for their registries");
        BTreeSet::new()
    });
    found.extend(named_by_cargo(user).into_iter().map(|(_, registry)| registry));
    let server = |it: &Registry| it.url.as_str().split_once("//").map(|(_, rest)| rest.to_owned());
    let asked = BTreeSet::from_iter(found.iter().map(server));
    found.extend(signed_in(user).into_iter().filter(|it| !asked.contains(&server(it))));
    let mut silent = Vec::new();
    let client = crate::http_client().timeout(PAGE_LIMIT).tls_certs_merge(user.roots());
    let client = tokio::task::spawn_blocking(|| client.build());
    if let Ok(Ok(client)) = client.await {
        let logins = Logins::of(user);
        let stores = join_all(found.iter().map(|index| store_of(index, &client, &logins))).await;
        silent.extend(found.iter().zip(&stores).filter(|it| it.1.is_err()).map(|it| it.0.clone()));
        found.extend(stores.into_iter().flatten().flatten());
    }
    let is_plain = |it: &Registry| !has_token_in_path(it.url.as_str());
    silent.retain(is_plain);
    Learned { registries: found.into_iter().filter(is_plain).collect(), silent }
}

async fn ask_all(user: &UserSettings) -> io::Result<BTreeSet<Registry>> {
    // Package managers read settings from every folder above, and anyone can write in /tmp.
    let folder = tempfile::Builder::new().prefix(".ringclaw-registries").tempdir_in(&user.home)?;
    let (folder, authority) = (folder.path(), Arc::new(Authority::new()?));
    PROJECT_FILES.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
    fs::write(folder.join("roots.pem"), authority.pem())?;
    fs::write(folder.join("roots.jks"), authority.java_store(&[]))?;
    let answers = QUESTIONS.iter().map(|(protocol, line, answer)| async {
        let found =
            timeout(PROGRAM_LIMIT, ask(user, line, answer, folder, authority.clone())).await;
        let found = found.into_iter().flatten().flatten();
        Vec::from_iter(found.filter_map(|url| Registry::at(Some(*protocol), url)))
    });
    Ok(join_all(answers).await.into_iter().flatten().collect())
}

async fn ask(
    user: &UserSettings,
    line: &str,
    answer: &Answer,
    folder: &Path,
    authority: Arc<Authority>,
) -> io::Result<Vec<Url>> {
    let mut command = command(user, line)?;
    let recorder = Recorder::start(authority).await?;
    let (port, roots) = (recorder.port, folder.join("roots.pem"));
    let proxies = ["http_proxy", "https_proxy", "PIP_PROXY", "CARGO_HTTP_PROXY"];
    command.envs(proxies.map(|name| (name, format!("http://127.0.0.1:{port}"))));
    command.envs(["SSL_CERT_FILE", "PIP_CERT", "CARGO_HTTP_CAINFO"].map(|name| (name, &roots)));
    let java =
        ["http", "https"].map(|it| format!("-D{it}.proxyHost=127.0.0.1 -D{it}.proxyPort={port}"));
    let java = format!(
        "{} -Dhttp.nonProxyHosts= -Djavax.net.ssl.trustStore=roots.jks \"-Duser.home={}\" \
         -Daether.connector.http.useSystemProperties=true -XX:TieredStopAtLevel=1",
        java.join(" "),
        user.home.display(),
    );
    let output = command.env("JAVA_TOOL_OPTIONS", java).current_dir(folder).output().await?;
    let printed = String::from_utf8_lossy(&output.stdout);
    Ok(match answer {
        // Go names its database of checksums as `HOST+KEY`, with an address after it or none.
        Answer::Printed(_) if line.ends_with("GOSUMDB") && !printed.contains("://") => {
            let host = printed.trim().split('+').next().filter(|it| it.contains('.'));
            Vec::from_iter(host.and_then(|host| format!("https://{host}").parse().ok()))
        }
        Answer::Printed(mark) => {
            printed.lines().filter(|line| line.contains(mark)).flat_map(addresses).collect()
        }
        Answer::Fetched(mark) => {
            let prefix = |url: Url| url.as_str().rsplit_once(&format!("/{mark}"))?.0.parse().ok();
            recorder.finish().into_iter().filter_map(prefix).collect()
        }
    })
}

fn command(user: &UserSettings, line: &str) -> io::Result<Command> {
    let (mut words, path) = (line.split(' '), user.variables.get("PATH").map(|it| &**it));
    let mut command = Command::new(programs::find(words.next().unwrap_or_default(), path)?);
    let passed = user.variables.iter().filter(|(name, value)| {
        VARIABLES.split_whitespace().any(|start| name.to_uppercase().starts_with(start))
            && !(value.starts_with('/') && programs::is_plantable(value.as_ref()))
    });
    command.args(words).env_clear().envs(passed).stdin(Stdio::null()).kill_on_drop(true);
    command.env("PATH", programs::safe_path(path)).env("HOME", &user.home);
    // A shim would otherwise download the program that it stands for.
    command.envs([
        ("COREPACK_ENABLE_NETWORK", "0"),
        ("GOTOOLCHAIN", "local"),
        ("RUSTUP_AUTO_INSTALL", "0"),
        ("UV_PYTHON_DOWNLOADS", "never"),
    ]);
    Ok(command)
}

/// The place where an index keeps its files, if that is not below it.
async fn store_of(
    index: &Registry,
    client: &reqwest::Client,
    logins: &Logins,
) -> Result<Option<Registry>, Box<dyn Error + Send + Sync>> {
    let page = match index.protocol {
        Some(Protocol::Cargo) => index.url.join("config.json")?,
        Some(Protocol::Pip) => index.url.join("pip/")?,
        _ => return Ok(None),
    };
    let login = logins.for_url(&page).map(|it| (AUTHORIZATION, it.clone()));
    let request = client
        .get(page)
        .headers(login.into_iter().collect())
        .header(ACCEPT, "text/html, */*;q=0.1");
    let reply = reqwest::Body::from(request.send().await?);
    Ok(store_in(&Limited::new(reply, MAX_PAGE).collect().await?.to_bytes(), index))
}

fn store_in(page: &[u8], index: &Registry) -> Option<Registry> {
    let (store, sample): (Url, Url) = if index.protocol == Some(Protocol::Cargo) {
        let config: serde_json::Value = serde_json::from_slice(page).ok()?;
        let store = config.get("dl")?.as_str()?.split('{').next()?.trim_end_matches('/');
        (store.parse().ok()?, format!("{store}/a/1/download").parse().ok()?)
    } else {
        let page = String::from_utf8_lossy(page);
        let link = page
            .split("href=\"")
            .filter_map(|it| it.split(['"', '#']).next())
            .find(|it| it.ends_with(".whl"))?;
        let sample = index.url.join("pip/").and_then(|page| page.join(link)).ok()?;
        (sample.join(&format!("/{}", sample.path_segments()?.next()?)).ok()?, sample)
    };
    let is_covered =
        judge(&sample, std::slice::from_ref(index), &GoModules::default()) == Verdict::Download;
    Registry::at(index.protocol, store).filter(|_| !is_covered)
}
