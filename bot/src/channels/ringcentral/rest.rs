//! Calls with a credential: the bearer and its renewal, retries and paging.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url};
use ringclaw_proxy::clock;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;
use tower::{Layer, ServiceExt};

use super::config::{BotCredentials, PrivateApp};
use super::day::{DAILY_POSTS, Day};
use super::error::{Error, reason};
use super::lenient;
use super::priority::Priority;
use super::rate::{Group, Rates, retry_after};

pub(super) const TIMEOUT: Duration = Duration::from_secs(30);
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(120);
/// How many times a call is repeated after a fault that may pass.
pub(super) const RETRIES: u32 = 4;
pub(super) const MAX_PAGES: usize = 40;
/// The most records that one page of a list can have.
pub(super) const PAGE: usize = 250;
const MAX_BODY: usize = 16 << 20;
const RENEW_EARLY: Duration = Duration::from_secs(60);
const USER_AGENT: &str = concat!("RingClaw/", env!("CARGO_PKG_VERSION"));
/// The text of the 500 that the daily cap causes. It has no code of its own.
const CAPPED: &str = "You have exceeded your limits for this action";
const JWT_GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";

/// RingCentral's REST API, as the bot or as the Private App's owner.
pub(super) struct Rest {
    pub(super) http: Client,
    pub(super) rates: Rates,
    pub(super) day: Day,
    pub(super) server: Url,
    credential: Credential,
}

enum Credential {
    Bot(SecretString),
    App { id: String, secret: SecretString, jwt: SecretString, token: Mutex<Option<Token>> },
}

struct Token {
    bearer: SecretString,
    renew_at: Duration,
}

pub(super) struct Call {
    method: Method,
    group: Group,
    url: Url,
    /// A note, a task or a file is a post too.
    makes_post: bool,
    body: Option<Value>,
    /// A media type and bytes to send instead of a JSON body.
    file: Option<(&'static str, Vec<u8>)>,
}

#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
struct Page<T> {
    #[serde(default = "Vec::new", deserialize_with = "lenient::each")]
    records: Vec<T>,
    #[serde(default)]
    navigation: Value,
}

impl Rest {
    pub(super) fn bot(bot: &BotCredentials) -> Result<Self, Error> {
        Self::new(&bot.server_url, Credential::Bot(bot.token.clone()))
    }

    pub(super) fn app(app: &PrivateApp) -> Result<Self, Error> {
        let (id, secret, jwt) = (app.client_id.clone(), app.client_secret.clone(), app.jwt.clone());
        Self::new(&app.server_url, Credential::App { id, secret, jwt, token: Mutex::default() })
    }

    fn new(server: &Url, credential: Credential) -> Result<Self, Error> {
        // Only HTTP/1 can become a WebSocket.
        let http = ringclaw_proxy::http_client().http1_only().user_agent(USER_AGENT).build()?;
        Ok(Self {
            http,
            rates: Rates::new(),
            day: Day::new(DAILY_POSTS, []),
            server: server.clone(),
            credential,
        })
    }

    /// Builds a call. Each `{}` in `path` takes one of `ids`, escaped so that it stays one segment.
    pub(super) fn call(&self, method: Method, group: Group, path: &str, ids: &[&str]) -> Call {
        let (mut url, mut ids) = (self.server.clone(), ids.iter().copied());
        if let Ok(mut segments) = url.path_segments_mut() {
            let fill = |part| if part == "{}" { ids.next().unwrap_or(part) } else { part };
            segments.pop_if_empty().extend(path.split('/').map(fill));
        }
        let is_in_chat = path.starts_with("team-messaging") && !path.ends_with("conversations");
        let makes_post = method == Method::POST && is_in_chat && !path.ends_with("publish");
        Call { method, group, url, makes_post, body: None, file: None }
    }

    /// Makes a call and retries it. Use it only for calls that do no harm if they take effect
    /// twice.
    pub(super) async fn retrying<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Error> {
        for earlier in 0..RETRIES {
            match self.once(call).await {
                Err(error) if error.is_transient() => {
                    tracing::debug!(%error, path = call.url.path(), "trying again");
                    tokio::time::sleep(error.pause(earlier)).await;
                }
                outcome => return outcome,
            }
        }
        self.once(call).await
    }

    /// Repeats the call only where it surely had no effect: after a 429, or with a dead token.
    pub(super) async fn once<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Error> {
        if !call.makes_post {
            return self.signed(call).await;
        }
        self.day.admit(Priority::current(), Timestamp::now())?;
        let outcome = self.signed(call).await;
        self.day.note(&outcome, Timestamp::now());
        outcome
    }

    async fn signed<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Error> {
        let bearer = self.bearer(None).await?;
        match self.send(call.group, call.request(&self.http, &bearer)).await {
            Err(Error::Refused { status: StatusCode::UNAUTHORIZED, .. }) => {
                let bearer = self.bearer(Some(&bearer)).await?;
                self.send(call.group, call.request(&self.http, &bearer)).await
            }
            outcome => outcome,
        }
    }

    /// Reads a list up to the first page that holds a record that is `far_enough`.
    pub(super) async fn pages<T: DeserializeOwned>(
        &self,
        mut call: Call,
        far_enough: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>, Error> {
        call = call.query("recordCount", &PAGE.to_string());
        let (first, mut all) = (call.url.clone(), Vec::new());
        for _ in 0..MAX_PAGES {
            let Page { records, navigation } = self.retrying(&call).await?;
            let done = records.iter().any(&far_enough);
            all.extend(records);
            // Follow `prevPageToken`: in either order of a list, `nextPageToken` leads back to its
            // start.
            let next = navigation.get("prevPageToken").and_then(Value::as_str);
            let Some(next) = next.filter(|next| !done && !next.is_empty()) else { return Ok(all) };
            call = Call { url: first.clone(), ..call }.query("pageToken", next);
        }
        Err(Error::TooLong(MAX_PAGES))
    }

    /// Returns a token other than the `refused` one. One task renews it, and the others wait for
    /// that.
    pub(super) async fn bearer(
        &self,
        refused: Option<&SecretString>,
    ) -> Result<SecretString, Error> {
        #[derive(Deserialize)]
        struct Granted {
            access_token: SecretString,
            expires_in: u32,
        }

        let (id, secret, jwt, mut token) = match &self.credential {
            Credential::Bot(_) if refused.is_some() => return Err(Error::BotToken),
            Credential::Bot(token) => return Ok(token.clone()),
            Credential::App { id, secret, jwt, token } => (id, secret, jwt, token.lock().await),
        };
        if let Some(Token { bearer, renew_at }) = &*token
            && clock::now() < *renew_at
            && refused.is_none_or(|refused| refused.expose_secret() != bearer.expose_secret())
        {
            return Ok(bearer.clone());
        }
        let url = self.call(Method::POST, Group::Auth, "restapi/oauth/token", &[]).url;
        let request = self.http.post(url).basic_auth(id, Some(secret.expose_secret()));
        let form = [("grant_type", JWT_GRANT), ("assertion", jwt.expose_secret())];
        let granted = self.send(Group::Auth, request.form(&form)).await;
        let Granted { access_token, expires_in } = granted.map_err(|error| match error {
            Error::Refused { reason, .. } if !error.is_transient() => Error::Grant(reason),
            other => other,
        })?;
        let life = Duration::from_secs(expires_in.into());
        let renew_at = clock::now().saturating_add(life - RENEW_EARLY.min(life / 2));
        *token = Some(Token { bearer: access_token.clone(), renew_at });
        Ok(access_token)
    }

    async fn send<T: DeserializeOwned>(
        &self,
        group: Group,
        request: RequestBuilder,
    ) -> Result<T, Error> {
        let mut request = request.build()?;
        request.timeout_mut().get_or_insert(TIMEOUT);
        let response = self.rates.layer(self.http.clone()).oneshot((group, request)).await?;
        if !response.status().is_success() {
            return Err(refusal(response).await);
        }
        // serde's own message would quote the value, which may be a token.
        T::deserialize(parse(&read(response).await?)?)
            .map_err(|_| Error::Malformed("a field is amiss"))
    }
}

impl Call {
    pub(super) fn query(mut self, name: &str, value: &str) -> Self {
        self.url.query_pairs_mut().append_pair(name, value);
        self
    }

    pub(super) fn body(self, body: Value) -> Self {
        Self { body: Some(body), ..self }
    }

    pub(super) fn file(self, media: &'static str, bytes: Vec<u8>) -> Self {
        Self { file: Some((media, bytes)), ..self }
    }

    fn request(&self, http: &Client, bearer: &SecretString) -> RequestBuilder {
        let request = http.request(self.method.clone(), self.url.clone());
        let request = request.bearer_auth(bearer.expose_secret());
        if let Some((media, bytes)) = &self.file {
            return request
                .header("content-type", *media)
                .body(bytes.clone())
                .timeout(UPLOAD_TIMEOUT);
        }
        match &self.body {
            Some(body) => request.json(body),
            None if self.method == Method::POST => request.header("content-length", 0),
            None => request,
        }
    }
}

async fn refusal(response: Response) -> Error {
    let (status, retry_after) = (response.status(), retry_after(response.headers()));
    let body = read(response).await.unwrap_or_default();
    if status.is_server_error() && String::from_utf8_lossy(&body).contains(CAPPED) {
        return Error::DailyCap;
    }
    Error::Refused { status, reason: reason(&parse(&body).unwrap_or_default()), retry_after }
}

async fn read(mut response: Response) -> Result<Vec<u8>, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        if body.len() > MAX_BODY {
            return Err(Error::Malformed("it is over 16 MiB"));
        }
    }
    Ok(body)
}

/// An empty body is null.
fn parse(body: &[u8]) -> Result<Value, Error> {
    if body.is_empty() {
        return Ok(Value::Null);
    }
    lenient::parse(body).map_err(|_| Error::Malformed("it is not JSON"))
}
