//! Registries: the gateway reads each request to one, and passes on only the download of a package.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use http_body_util::{BodyExt, Limited};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, StatusCode, Uri};
use reqwest::Body;
use tokio::sync::OnceCell;
use url::{Host, Url};

use super::forward::{Forwarder, destination};
use super::{Error, Rejection, Request, Response, client, strip_hop_headers};
use crate::http::is_public_store;
use crate::policy::{DestinationRule, Permits, Registries, Registry};
use crate::registries::{Authority, GoModules, Logins, UserSettings, Verdict, judge, learn};

/// Only these go to a registry. Others could sign in, change the method, or be shown to the public,
/// as a `User-Agent` is in one registry's statistics.
const REQUEST_HEADERS: &str =
    "accept accept-encoding if-modified-since if-none-match if-range range";
const MAX_HEADER: usize = 256;
/// Only these come back. A cookie, for one, could hold the operator's session.
const REPLY_HEADERS: &str = "accept-ranges age cache-control content-encoding content-length \
    content-range content-type date digest etag expires last-modified repr-digest retry-after vary \
    x-checksum-md5 x-checksum-sha1";
const MAX_REDIRECTS: usize = 5;
/// The size of cargo's `config.json`, in bytes.
const MAX_CONFIG: usize = 64 << 10;

type Reply = hyper::Response<Body>;

pub(crate) struct Downloads {
    pub(crate) authority: Authority,
    registries: Registries,
    /// The listed registries, and those of the user's package managers.
    learned: OnceCell<Vec<Registry>>,
    user: UserSettings,
    is_operators: bool,
    /// They are read at the first download, and again after a registry has refused one.
    logins: Mutex<Option<Arc<Logins>>>,
    workspace: PathBuf,
    modules: std::sync::OnceLock<GoModules>,
    /// The key that lists the destinations which take any request.
    allow_key: String,
    clients: client::Clients,
}

/// The server of a registry.
#[derive(Clone)]
pub(super) struct Origin {
    url: Url,
    /// The rule that lets any request through to it, and whether the config has that.
    rule: DestinationRule,
    is_listed: bool,
}

impl Origin {
    /// The server's name, if it speaks TLS.
    pub(super) fn secure_host(&self) -> Option<&str> {
        self.url.host_str().filter(|_| self.url.scheme() == "https")
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rule.fmt(f)
    }
}

impl Downloads {
    /// Gives `None` if the session has no registry.
    pub(crate) fn new(
        permits: &Permits,
        user: UserSettings,
        workspace: PathBuf,
    ) -> io::Result<Option<Self>> {
        let Some(registries) = permits.network.registries().cloned() else { return Ok(None) };
        Ok(Some(Self {
            authority: Authority::new()?,
            registries,
            learned: OnceCell::new(),
            clients: client::Clients::trusting(user.clone()),
            user,
            is_operators: permits.confinement.is_operators,
            logins: Mutex::default(),
            workspace,
            modules: Default::default(),
            allow_key: permits.key("sandbox.network.allow"),
        }))
    }

    fn known(&self) -> &[Registry] {
        self.learned.get().unwrap_or(&self.registries.listed)
    }

    /// The registry's server that a request for a proxy names, if the gateway is to read the
    /// requests to it. A listed destination takes any request, so it is read only to add a login.
    pub(super) async fn origin(
        &self,
        uri: &Uri,
        tunnels: bool,
        forwarder: &Forwarder,
    ) -> Option<Origin> {
        let (host, port) = destination(uri, tunnels)?;
        let (is_listed, rule) =
            (forwarder.lists(&host, port), DestinationRule::only(host.clone(), port));
        let is_there =
            |it: &&Registry| it.destination().is_some_and(|own| own == (host.clone(), port));
        let is_remote = matches!(&host, Host::Domain(name) if name.contains('.'))
            && forwarder.gateway_at(&host, port).is_none();
        if self.registries.learns
            && is_remote
            && !is_listed
            && !self.known().iter().any(|it| is_there(&it))
        {
            let all = || async {
                [self.registries.listed.clone(), learn(&self.user).await.registries].concat()
            };
            self.learned.get_or_init(all).await;
        }
        let mut there = self.known().iter().filter(is_there);
        let registry = there.find(|it| !is_listed || self.logins().for_url(&it.url).is_some())?;
        Some(Origin { url: registry.url.clone(), rule, is_listed })
    }

    fn logins(&self) -> Arc<Logins> {
        let read =
            || Arc::new(if self.is_operators { Logins::of(&self.user) } else { Logins::default() });
        crate::lock(&self.logins).get_or_insert_with(read).clone()
    }

    fn verdict(&self, url: &Url) -> Verdict {
        judge(url, self.known(), self.modules.get_or_init(|| GoModules::of(&self.workspace)))
    }

    /// Answers a request to `origin`, whatever the agent wrote in its `Host`.
    pub(super) async fn answer(
        &self,
        origin: &Origin,
        request: Request,
    ) -> Result<Response, Rejection> {
        let mut url = origin.url.clone();
        url.set_path(request.uri().path());
        url.set_query(request.uri().query());
        let is_fetch = [Method::GET, Method::HEAD].contains(request.method());
        let outcome = match if is_fetch { self.verdict(&url) } else { Verdict::Other } {
            Verdict::Download => self.download(url, request).await,
            _ if origin.is_listed => self.pass_on(url, request).await,
            // Go takes only this status as its cue to try the module's own server, which is a question.
            Verdict::UnknownModule => {
                let reason = "this module is neither the project's nor on a well-known code host";
                return Err(Rejection::reported(reason.into()).with_status(StatusCode::NOT_FOUND));
            }
            Verdict::Other => {
                let why = "this is a registry, from which the sandbox may only download packages, since any other request could be an upload";
                return Err(Rejection::unlisted(why, &origin.to_string(), &self.allow_key));
            }
        };
        let reply = outcome.map_err(|error| Rejection::failed(&origin.to_string(), &*error))?;
        Ok(reply.map(|body| body.map_err(Into::into).boxed_unsync()))
    }

    async fn download(&self, mut url: Url, request: Request) -> Result<Reply, Error> {
        let mut headers = only(request.headers(), REQUEST_HEADERS);
        headers.insert(header::USER_AGENT, HeaderValue::from_static("RingClaw"));
        let mut login = self.logins().for_url(&url).cloned();
        let (is_signed, is_cargos_config) = (login.is_some(), url.path().ends_with("/config.json"));
        if is_cargos_config {
            headers.remove(header::ACCEPT_ENCODING);
        }
        for redirects in 0..=MAX_REDIRECTS {
            let mut headers = headers.clone();
            headers.extend(login.take().map(|login| (header::AUTHORIZATION, login)));
            let client = self.clients.for_url(&url).await?;
            let reply =
                send(client.request(request.method().clone(), url.clone()).headers(headers))
                    .await?;
            let location =
                reply.headers().get(header::LOCATION).filter(|_| reply.status().is_redirection());
            let next = location.and_then(|it| url.join(it.to_str().ok()?).ok());
            match next {
                // The agent's own request for a registry's address is judged like any other.
                Some(next)
                    if self.verdict(&next) != Verdict::Download && is_public_store(&next).await =>
                {
                    url = next
                }
                _ => {
                    return self
                        .reply(reply, next, is_signed && redirects == 0, is_cargos_config)
                        .await;
                }
            }
        }
        Err("it redirects too often".into())
    }

    async fn reply(
        &self,
        reply: Reply,
        location: Option<Url>,
        is_signed: bool,
        is_cargos_config: bool,
    ) -> Result<Reply, Error> {
        let (mut head, mut body) = reply.into_parts();
        head.headers = only(&head.headers, REPLY_HEADERS);
        head.extensions.clear();
        head.headers
            .extend(location.and_then(|it| Some((header::LOCATION, it.as_str().try_into().ok()?))));
        if [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&head.status) {
            crate::lock(&self.logins).take();
        }
        let replacement = if is_signed && !head.status.is_success() {
            // A page about an error may quote the token.
            Vec::new()
        } else if is_cargos_config && head.status == StatusCode::OK {
            // Cargo would stop for want of a token, which the gateway adds.
            let text = Limited::new(body, MAX_CONFIG).collect().await?.to_bytes();
            let mut config: serde_json::Map<_, _> = serde_json::from_slice(&text)?;
            config.remove("auth-required");
            serde_json::to_vec(&config)?
        } else {
            return Ok(Reply::from_parts(head, body));
        };
        body = replacement.into();
        head.headers.remove(header::CONTENT_LENGTH);
        head.headers.remove(header::CONTENT_ENCODING);
        Ok(Reply::from_parts(head, body))
    }

    /// Carries any other request to a listed destination as it is, with no login of ours.
    async fn pass_on(&self, url: Url, request: Request) -> Result<Reply, Error> {
        let (mut head, body) = request.into_parts();
        strip_hop_headers(&mut head.headers);
        head.headers.remove(header::HOST);
        let request = self.clients.for_url(&url).await?.request(head.method, url);
        let mut reply = send(request.headers(head.headers).body(Body::wrap(body))).await?;
        strip_hop_headers(reply.headers_mut());
        Ok(reply)
    }
}

async fn send(request: reqwest::RequestBuilder) -> Result<Reply, Error> {
    let mut reply = Reply::from(request.send().await.map_err(reqwest::Error::without_url)?);
    *reply.version_mut() = hyper::Version::HTTP_11;
    Ok(reply)
}

fn only(headers: &HeaderMap, names: &str) -> HeaderMap {
    let kept = headers.iter().filter(|(name, value)| {
        value.len() <= MAX_HEADER && names.split_whitespace().any(|known| known == name.as_str())
    });
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}
