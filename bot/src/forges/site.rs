//! Which forge a remote is on, and where its API is.

use reqwest::{Method, Request, StatusCode};
use serde_json::Value;
use url::Url;

use super::Error;
use super::http::{Http, under};
use super::remote::{Remote, decoded};
use super::reply::Reply;
use super::settings::{Entry, Kind};

/// How many folders deep under a host a forge is looked for.
const MAX_PREFIX: usize = 2;

pub(super) struct Site {
    pub(super) kind: Kind,
    pub(super) front: Url,
    /// The repository's owner, or its groups, and then its name.
    pub(super) path: Vec<String>,
}

impl Site {
    /// It asks the server only if neither the config nor the host's name says what it is.
    pub(super) async fn find(remote: &Remote, entry: &Entry, http: &Http) -> Result<Self, Error> {
        let key = format!("forges.{}", remote.host);
        let root = entry.url.clone().or_else(|| root_of(remote));
        let root = root.ok_or_else(|| Error::Access(format!("set {key}.url in the config")))?;
        let known = root.host_str().and_then(known);
        let root = known.as_ref().map_or(root, |(_, front)| front.clone());
        let is_exact = entry.url.is_some() || known.is_some() || remote.web.is_none();
        // An owner and a name come last, so only what stands before them can be the forge's folder.
        let spare = if is_exact { 0 } else { remote.path.len().saturating_sub(2) };
        let front = |depth| under(&root, remote.path.iter().take(depth));
        match entry.kind.or(known.map(|(kind, _)| kind)) {
            Some(Kind::GitLab) => return Ok(Self::at(Kind::GitLab, root, remote)),
            Some(kind) => return Ok(Self::at(kind, front(spare), remote)),
            None => {}
        }
        for front in (0..=spare.min(MAX_PREFIX)).map(front) {
            if let Some(kind) = ask(&front, http).await.map_err(|error| advise(error, &key))? {
                return Ok(Self::at(kind, front, remote));
            }
        }
        Err(Error::Access(format!(
            "cannot tell which forge {} is; set {key}.kind in the config to github, gitlab, gitea \
             or forgejo",
            remote.host
        )))
    }

    fn at(kind: Kind, front: Url, remote: &Remote) -> Self {
        let prefix = front.path().split('/').filter(|step| !step.is_empty()).map(decoded);
        let path = match kind {
            // SSH knows nothing of the forge's folder.
            Kind::GitLab if remote.web.is_none() => None,
            Kind::GitLab => remote.path.strip_prefix(Vec::from_iter(prefix).as_slice()),
            _ => remote.path.last_chunk::<2>().map(|pair| pair.as_slice()),
        };
        Self { kind, front, path: path.unwrap_or(&remote.path).into() }
    }

    /// The root of the REST API.
    pub(super) fn api(&self) -> Url {
        match self.kind {
            Kind::GitHub => self.api_host().unwrap_or_else(|| under(&self.front, ["api", "v3"])),
            Kind::GitLab => under(&self.front, ["api", "v4"]),
            Kind::Gitea | Kind::Forgejo => under(&self.front, ["api", "v1"]),
        }
    }

    /// The repository within the REST API.
    pub(super) fn repository(&self) -> Url {
        match self.kind {
            Kind::GitLab => under(&self.api(), ["projects", &self.path.join("/")]),
            _ => under(&under(&self.api(), ["repos"]), &self.path),
        }
    }

    pub(super) fn graphql(&self) -> Url {
        under(&self.api_host().unwrap_or_else(|| under(&self.front, ["api"])), ["graphql"])
    }

    /// GitHub's own cloud has its API on a host of its own.
    fn api_host(&self) -> Option<Url> {
        let host =
            self.front.host_str().filter(|it| *it == "github.com" || is_github_tenant(it))?;
        Url::parse(&format!("https://api.{host}")).ok()
    }
}

/// The port of SSH says nothing of where the web server is.
fn root_of(remote: &Remote) -> Option<Url> {
    let origin = remote.web.as_ref().map(|url| url.origin().ascii_serialization());
    Url::parse(&origin.unwrap_or_else(|| format!("https://{}", remote.host))).ok()
}

fn known(host: &str) -> Option<(Kind, Url)> {
    let (kind, host) = match host.strip_prefix("www.").unwrap_or(host) {
        "github.com" | "ssh.github.com" | "api.github.com" => (Kind::GitHub, "github.com"),
        "gitlab.com" | "altssh.gitlab.com" => (Kind::GitLab, "gitlab.com"),
        "codeberg.org" => (Kind::Forgejo, "codeberg.org"),
        "gitea.com" => (Kind::Gitea, "gitea.com"),
        host if is_github_tenant(host) => (Kind::GitHub, host.trim_start_matches("api.")),
        _ => return None,
    };
    Some((kind, Url::parse(&format!("https://{host}")).ok()?))
}

fn is_github_tenant(host: &str) -> bool {
    host.ends_with(".ghe.com")
}

/// Asks with no token. A forge that wants one still shows what it is by how it refuses.
async fn ask(front: &Url, http: &Http) -> Result<Option<Kind>, Error> {
    for route in ["api/v1/version", "api/v4/version", "api/v3/meta"] {
        let request = Request::new(Method::GET, under(front, route.split('/')));
        let response = http.send(request).await?;
        if response.headers().contains_key("x-github-enterprise-version") {
            return Ok(Some(Kind::GitHub));
        }
        let reply = http.read(response).await?;
        match route {
            "api/v1/version" if tells_version(&reply, "Only signed in user") => {
                return Ok(Some(Kind::Gitea));
            }
            "api/v4/version" if tells_version(&reply, "401 Unauthorized") => {
                return Ok(Some(Kind::GitLab));
            }
            _ => {}
        }
    }
    Ok(None)
}

fn tells_version(reply: &Reply, refusal: &str) -> bool {
    match reply.status {
        StatusCode::OK => reply.json::<Value>().is_ok_and(|it| it.get("version").is_some()),
        _ => reply.reason().starts_with(refusal),
    }
}

/// The host may be only a name in SSH's config, or have its web server elsewhere.
fn advise(error: Error, key: &str) -> Error {
    match error {
        Error::Unreachable(why) => {
            Error::Unreachable(format!("{why}; if it is at another address, set {key}.url"))
        }
        other => other,
    }
}
