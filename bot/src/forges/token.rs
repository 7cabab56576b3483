//! The user's token for a forge, from wherever they keep it.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::HeaderValue;
use ringclaw_proxy::programs;
use ringclaw_proxy::repository::Git;
use ringclaw_proxy::secrets::Secrets;
use tokio::io::AsyncReadExt;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use url::{Position, Url};

use super::Error;
use super::http::under;
use super::remote::{Remote, decoded};
use super::settings::{Entry, Kind, MAX_TOKEN, is_token};
use super::site::Site;

/// How long `gh` or a credential helper may take.
const ANSWER_WITHIN: Duration = Duration::from_secs(10);

pub(super) struct Token {
    /// A token that the config or the remote's address spells out.
    given: Option<(String, Source)>,
    /// The host that `gh` is asked about, if this is a GitHub.
    gh_host: Option<String>,
    /// The address that git's helpers are asked about. It is always on the forge itself.
    address: Url,
    repository: PathBuf,
    /// The config's key for it.
    key: String,
    secrets: Arc<Secrets>,
    found: Mutex<Option<Found>>,
}

#[derive(Clone)]
pub(super) struct Found {
    /// All three forges take a bearer, and GitLab takes an OAuth token in no other way.
    pub(super) header: HeaderValue,
    source: Source,
}

#[derive(Clone, Copy)]
enum Source {
    Config,
    Address,
    Gh,
    Helper,
}

impl Token {
    pub(super) fn new(
        remote: &Remote,
        entry: &Entry,
        site: &Site,
        repository: &Path,
        secrets: Arc<Secrets>,
    ) -> Self {
        let in_address = remote.login.as_deref().map(|login| (decoded(login), Source::Address));
        let on_site = remote.web.clone().filter(|url| url.origin() == site.front.origin());
        let host = &site.front[Position::BeforeHost..Position::AfterPort];
        Self {
            given: entry.token.clone().map(|token| (token, Source::Config)).or(in_address),
            gh_host: (site.kind == Kind::GitHub).then(|| host.into()),
            address: on_site.unwrap_or_else(|| under(&site.front, &site.path)),
            repository: repository.into(),
            key: format!("forges.{}.token", remote.host),
            secrets,
            found: Mutex::default(),
        }
    }

    pub(super) async fn get(&self) -> Result<Found, Error> {
        let mut found = self.found.lock().await;
        if found.is_none() {
            *found = self.look().await;
        }
        found.clone().ok_or_else(|| {
            let other = match &self.gh_host {
                Some(host) => format!("run gh auth login --hostname {host} on the host"),
                None => "store one in git's credential helper on the host".into(),
            };
            let key = &self.key;
            Error::Access(format!("there is no token for the forge; set {key}, or {other}"))
        })
    }

    /// Forgets a token that the forge has refused, so that the next call looks again.
    pub(super) async fn refused(&self, used: &Found) -> Error {
        self.found.lock().await.take_if(|found| found.header == used.header);
        let key = &self.key;
        let advice = match used.source {
            Source::Config => format!("in {key}; put a new one there"),
            Source::Address => format!("in the remote's address; put a new one there or in {key}"),
            Source::Gh => format!("from gh; run gh auth login on the host, or set {key}"),
            Source::Helper => format!("from git's credential helper; renew it, or set {key}"),
        };
        Error::Access(format!("the forge refused the token {advice}"))
    }

    async fn look(&self) -> Option<Found> {
        let (token, source) = match self.given.clone() {
            Some(given) => given,
            None => match self.ask_gh().await {
                Some(token) => (token, Source::Gh),
                None => (self.ask_helper().await?, Source::Helper),
            },
        };
        self.secrets.learn([token.clone()]);
        let header = is_token(&token).then(|| format!("Bearer {token}"))?;
        let mut header = HeaderValue::try_from(header).ok()?;
        header.set_sensitive(true);
        Some(Found { header, source })
    }

    async fn ask_gh(&self) -> Option<String> {
        let host = self.gh_host.as_ref()?;
        let gh = spawn_blocking(|| programs::command("gh")).await.ok()?.ok()?;
        let mut gh = tokio::process::Command::from(gh);
        gh.args(["auth", "token", "--hostname", host]).current_dir("/").kill_on_drop(true);
        gh.env("GH_PROMPT_DISABLED", "1").env("GH_NO_UPDATE_NOTIFIER", "1");
        gh.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let answer = async {
            let (mut child, mut text) = (gh.spawn().ok()?, String::new());
            let mut output = child.stdout.take()?.take(MAX_TOKEN as u64 + 1);
            output.read_to_string(&mut text).await.ok()?;
            child.wait().await.ok()?.success().then(|| text.trim().to_owned())
        };
        tokio::time::timeout(ANSWER_WITHIN, answer).await.ok()?.filter(|it| is_token(it))
    }

    async fn ask_helper(&self) -> Option<String> {
        let git = Git::at(&self.repository).unattended(ANSWER_WITHIN);
        let question = format!("url={}\n\n", self.address);
        let fill = move || git.feed(&["credential", "fill"], question.as_bytes());
        let answer = String::from_utf8(spawn_blocking(fill).await.ok()?.ok()?).ok()?;
        answer.lines().find_map(|line| line.strip_prefix("password=")).map(Into::into)
    }
}
