//! The host's end of the API.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response};
use ringclaw_proxy::Home;
use serde::de::DeserializeOwned;

use super::{
    Challenge, Endpoint, Forwarded, Listed, PROGRESS_HEADER, Post, Problem, Revoked, Seat, Sent,
    Status, TOKEN_HEADER, Verdict, WithFiles,
};
use crate::channels::local::Reply;

/// How long the bot may take over anything but a turn.
const ANSWER_LIMIT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no bot is running in {}; start it with `ringclaw start`", .0.display())]
    NotRunning(PathBuf),
    #[error("cannot reach the bot in {}: {}; restart it, as this user", .0.display(), .1)]
    Files(PathBuf, io::Error),
    #[error("the bot stopped answering; see its log, and start it again with `ringclaw start`")]
    Lost(#[from] reqwest::Error),
    #[error("cannot read the bot's answer; restart it, so that it is the same version")]
    Garbled(#[from] serde_json::Error),
    #[error("that is not a challenge id; `ringclaw approval list` shows those that wait")]
    NotAnId,
    #[error("{0}")]
    Refused(String),
}

/// A connection to the bot that runs in one home.
pub struct Client {
    http: reqwest::Client,
    endpoint: Endpoint,
    on_progress: Option<fn(&str)>,
}

/// The bot's replies to one message.
pub struct Replies {
    response: Response,
    unread: Vec<u8>,
    change: Option<String>,
    label: Option<String>,
    on_progress: Option<fn(&str)>,
    progress: String,
}

impl Client {
    /// Whether a bot has ever run in this home.
    pub fn has_run(home: &Home) -> bool {
        home.api_token().exists()
    }

    pub fn find(home: &Home) -> Result<Self, Error> {
        let found =
            Endpoint::find(home).map_err(|error| Error::Files(home.path().into(), error))?;
        let endpoint = found.ok_or_else(|| Error::NotRunning(home.path().into()))?;
        // Use no HTTP proxy, so that the token goes only to the bot. Plain HTTP needs no TLS roots.
        let http = ringclaw_proxy::http_client().no_proxy().tls_certs_only([]);
        Ok(Self { http: http.build()?, endpoint, on_progress: None })
    }

    /// While replies are awaited, `show` is given each new line of their turn's progress.
    #[must_use]
    pub fn with_progress(self, show: fn(&str)) -> Self {
        Self { on_progress: Some(show), ..self }
    }

    pub async fn challenges(&self) -> Result<Vec<Challenge>, Error> {
        self.call(Method::GET, "approvals").await
    }

    /// A challenge that waits, or one that has lately ended.
    pub async fn challenge(&self, id: &str) -> Result<Challenge, Error> {
        self.call(Method::GET, &challenge_route(id)?).await
    }

    pub async fn resolve(&self, id: &str, verdict: Verdict) -> Result<Challenge, Error> {
        let suffix = if verdict == Verdict::Deny { "/deny" } else { "" };
        self.call(Method::POST, &(challenge_route(id)? + suffix)).await
    }

    /// Approves a challenge for a new destination, and saves that destination in the config.
    pub async fn approve_always(&self, id: &str) -> Result<Challenge, Error> {
        self.call(Method::POST, &(challenge_route(id)? + "/always")).await
    }

    pub async fn status(&self) -> Result<Status, Error> {
        self.call(Method::GET, "status").await
    }

    pub async fn sessions(&self) -> Result<Vec<Listed>, Error> {
        self.call(Method::GET, "sessions").await
    }

    /// Opens a socket that leads to a server in a session's sandbox.
    pub async fn forward(&self, session: u64, port: u16) -> Result<Forwarded, Error> {
        self.call(Method::POST, &format!("sessions/{session}/forward/{port}")).await
    }

    /// Ends the grant, and with `stop` every running turn.
    pub async fn revoke(&self, stop: bool) -> Result<Revoked, Error> {
        self.call(Method::POST, &format!("revoke?stop={stop}")).await
    }

    /// Asks the bot to end, and returns before it has.
    pub async fn stop(&self) -> Result<(), Error> {
        self.call(Method::POST, "stop").await
    }

    /// Asks the bot to start again, and returns before it has. This client is of no use after that.
    pub async fn restart(&self) -> Result<(), Error> {
        self.call(Method::POST, "restart").await
    }

    /// Posts in a chat, or to the operator.
    pub async fn send(&self, to: Option<&str>, text: &str) -> Result<Sent, Error> {
        let request = self.request(Method::POST, "send").timeout(ANSWER_LIMIT);
        let response = send(request.json(&serde_json::json!({"to": to, "text": text}))).await?;
        Ok(serde_json::from_slice(&response.bytes().await?)?)
    }

    /// Whether both clients reach the same run of the bot.
    pub fn is_same_run(&self, other: &Self) -> bool {
        self.endpoint.token == other.endpoint.token
    }

    /// Sends a message on the local channel.
    pub async fn say(&self, seat: Seat, text: String) -> Result<Replies, Error> {
        let request = self.request(Method::POST, &format!("chat?{}", seat.query())).body(text);
        self.replies(request).await
    }

    /// As [`Self::say`], with these files attached.
    pub async fn say_with(
        &self,
        seat: Seat,
        text: String,
        files: &[PathBuf],
    ) -> Result<Replies, Error> {
        let body = WithFiles::read(text, files).map_err(Error::Refused)?;
        let request =
            self.request(Method::POST, &format!("chat/files?{}", seat.query())).json(&body);
        self.replies(request).await
    }

    async fn replies(&self, request: RequestBuilder) -> Result<Replies, Error> {
        let on_progress = self.on_progress;
        let request =
            if on_progress.is_some() { request.header(PROGRESS_HEADER, "1") } else { request };
        let (unread, change, label, progress) = Default::default();
        Ok(Replies { response: send(request).await?, unread, change, label, on_progress, progress })
    }

    /// Takes the posts that answered no message. With `wait`, waits a while for one.
    pub async fn unread(&self, seat: Seat, wait: bool) -> Result<Vec<Post>, Error> {
        let route = if wait { "next" } else { "unread" };
        self.call(Method::POST, &format!("chat/{route}?{}", seat.query())).await
    }

    async fn call<T: DeserializeOwned>(&self, method: Method, route: &str) -> Result<T, Error> {
        let response = send(self.request(method, route).timeout(ANSWER_LIMIT)).await?;
        Ok(serde_json::from_slice(&response.bytes().await?)?)
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let Endpoint { address, token } = &self.endpoint;
        self.http
            .request(method, format!("http://{address}/api/{route}"))
            .header(TOKEN_HEADER, token)
    }
}

impl Replies {
    /// `None` once the message has been dealt with.
    pub async fn next(&mut self) -> Result<Option<Post>, Error> {
        loop {
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                let Reply { post, change, label, progress } =
                    serde_json::from_slice(self.unread.drain(..=end).as_slice())?;
                if let Some(show) = self.on_progress.filter(|_| progress) {
                    let is_new = |line: &&str| !self.progress.lines().any(|old| old == *line);
                    post.text.lines().filter(is_new).for_each(show);
                    self.progress = post.text;
                    continue;
                }
                (self.change, self.label) = (change, label);
                return Ok(Some(post));
            }
            let Some(chunk) = self.response.chunk().await? else { return Ok(None) };
            self.unread.extend_from_slice(&chunk);
        }
    }

    /// The last reply's session, where that could be in doubt.
    pub fn label(&self) -> Option<&str> {
        self.label.as_deref()
    }

    /// The line on changed files that came with the last reply.
    pub fn change(&self) -> Option<&str> {
        self.change.as_deref()
    }
}

async fn send(request: RequestBuilder) -> Result<Response, Error> {
    let response = request.send().await?;
    if response.status().is_success() {
        return Ok(response);
    }
    let text = response.text().await?;
    Err(Error::Refused(serde_json::from_str(&text).map_or(text, |Problem { error }| error)))
}

/// Takes an id as it is copied from chat: in any case, with quotes or spaces around it.
fn challenge_route(id: &str) -> Result<String, Error> {
    let id = id.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
    let is_id = !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| format!("approvals/{id}")).ok_or(Error::NotAnId)
}
