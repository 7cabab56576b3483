//! The loopback API's routes, and the guard in front of them.

use std::net::IpAddr;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Path, Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::future::ready;
use futures_util::{StreamExt, stream};
use ringclaw_proxy::SessionId;
use serde::Deserialize;
use serde_json::Value;
use subtle::ConstantTimeEq;
use tokio::sync::watch;

use super::forward::NotForwarded;
use super::send::Unposted;
use super::{App, Ending};
use crate::api::{
    Challenge, Forwarded, PROGRESS_HEADER, Post, Problem, Revoked, Seat, Sent, Status,
    TOKEN_HEADER, Verdict, WithFiles,
};
use crate::approvals::Unresolved;
use crate::authority::Event;
use crate::channels::local::Local;
use crate::channels::ringcentral::{Connection, RingCentral};
use crate::channels::{Attachment, Channel, NoMatch};
use crate::lock;

/// The largest request body, in bytes.
const MAX_BODY: usize = 1 << 20;
/// How long a request for unread posts may be held.
const POLL_LIMIT: Duration = Duration::from_secs(20);

struct Api {
    app: Arc<App>,
    local: Arc<Local>,
    connection: watch::Receiver<Connection>,
    token: String,
}

type Shared = State<Arc<Api>>;

struct HttpError(StatusCode, String);

pub(super) fn router(
    app: Arc<App>,
    local: Arc<Local>,
    token: String,
    connection: watch::Receiver<Connection>,
) -> Router {
    let api = Arc::new(Api { app, local, connection, token });
    Router::new()
        .route("/api/approvals", get(challenges))
        .route(
            "/api/approvals/{id}",
            get(challenge).post(|api, id| resolve(api, id, Verdict::Approve)),
        )
        .route("/api/approvals/{id}/deny", post(|api, id| resolve(api, id, Verdict::Deny)))
        .route("/api/approvals/{id}/always", post(approve_always))
        .route("/api/status", get(status))
        .route("/api/sessions", get(async |api: Shared| Json(api.app.listing().await)))
        .route("/api/sessions/{number}/forward/{port}", post(forward))
        .route("/api/revoke", post(revoke))
        .route("/api/stop", post(|api| end(api, Ending::Stop)))
        .route("/api/restart", post(|api| end(api, Ending::Restart)))
        .route("/api/send", post(send))
        .route(
            "/api/chat",
            post(|api, headers, seat, text| chat(api, headers, seat, text, Vec::new())),
        )
        .route(
            "/api/chat/files",
            post(chat_with_files).layer(DefaultBodyLimit::max(WithFiles::MAX_BODY)),
        )
        .route("/api/chat/unread", post(|api, seat| unread(api, seat, Duration::ZERO)))
        .route("/api/chat/next", post(|api, seat| unread(api, seat, POLL_LIMIT)))
        .fallback(async || HttpError(StatusCode::NOT_FOUND, "no such route".into()))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .layer(middleware::from_fn_with_state(Arc::clone(&api), guard))
        // This route is added after the guard, so it needs no token.
        .route("/health", get("ok\n"))
        .with_state(api)
}

async fn guard(api: Shared, request: Request, next: Next) -> Result<Response, HttpError> {
    // A web page can reach loopback through a DNS name of its own, but the `Host` header then shows
    // that name.
    if !names_loopback(request.headers()) {
        return Err(HttpError(StatusCode::FORBIDDEN, "the Host header must name loopback".into()));
    }
    let token = request.headers().get(TOKEN_HEADER);
    if !token.is_some_and(|token| token.as_bytes().ct_eq(api.token.as_bytes()).into()) {
        let message = "X-RingClaw-Token must hold the api_token that the bot wrote at its start";
        return Err(HttpError(StatusCode::UNAUTHORIZED, message.into()));
    }
    Ok(next.run(request).await)
}

fn names_loopback(headers: &HeaderMap) -> bool {
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    host.is_some_and(|host| {
        let host = host.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

async fn challenges(api: Shared) -> Json<Vec<Challenge>> {
    Json(api.app.approvals.challenges())
}

async fn challenge(api: Shared, Path(id): Path<String>) -> Result<Json<Challenge>, HttpError> {
    api.app
        .approvals
        .challenge(&id)
        .map(Json)
        .map_err(|why| HttpError(StatusCode::NOT_FOUND, why.to_string()))
}

async fn resolve(
    api: Shared,
    Path(id): Path<String>,
    verdict: Verdict,
) -> Result<Json<Challenge>, HttpError> {
    Ok(Json(api.app.approvals.resolve(&id, verdict).await?))
}

async fn approve_always(api: Shared, Path(id): Path<String>) -> Result<Json<Challenge>, HttpError> {
    let saved = async move { api.app.approvals.approve_always(&id, &api.app.fleet.home).await };
    Ok(Json(to_the_end(saved).await??))
}

async fn status(api: Shared) -> Json<Status> {
    let remote =
        (*api.connection.borrow() != Connection::NotConfigured).then_some(RingCentral::CHANNEL);
    let channels = [api.local.name()].into_iter().chain(remote).map(String::from);
    Json(Status {
        sessions: api.app.running().await,
        version: env!("CARGO_PKG_VERSION").into(),
        pid: std::process::id(),
        channels: channels.collect(),
        ringcentral: api.connection.borrow().clone(),
        posting: api.app.channels.named(RingCentral::CHANNEL).and_then(|it| it.obstacle()),
        agent: api.app.selection.default_agent().agent.name.clone(),
        static_full_access: api.app.selection.default_agent().agent.policy.full_access,
        grant: api.app.approvals.grant(),
        elevations: api.app.approvals.elevations(),
        pending_challenges: api.app.approvals.challenges().len(),
    })
}

async fn forward(
    api: Shared,
    Path((session, port)): Path<(u64, NonZeroU16)>,
) -> Result<Json<Forwarded>, HttpError> {
    api.app.forward(SessionId(session), port.get()).await.map(Json).map_err(|why| {
        let is_unknown = matches!(why, NotForwarded::Unknown(_));
        HttpError(
            if is_unknown { StatusCode::NOT_FOUND } else { StatusCode::CONFLICT },
            why.to_string(),
        )
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RevokeOptions {
    stop: bool,
}

async fn revoke(api: Shared, options: Query<RevokeOptions>) -> Json<Revoked> {
    let stopped = if options.stop { lock(&api.app.sessions).stop(|_| true).1 } else { 0 };
    api.app.approvals.narrowings().note_revoke(jiff::Timestamp::now());
    let revoked = api.app.approvals.apply(Event::Revoked { by: None }).await;
    Json(Revoked { stopped, ..revoked })
}

async fn end(api: Shared, how: Ending) -> (StatusCode, Json<()>) {
    // If another stop or restart was requested first, that one wins.
    _ = api.app.ending.set(how);
    (StatusCode::ACCEPTED, Json(()))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sending {
    /// A script may well write a chat's id as a number.
    #[serde(default)]
    to: Value,
    text: String,
}

async fn send(api: Shared, body: Bytes) -> Result<(StatusCode, Json<Sent>), HttpError> {
    let malformed =
        |why| HttpError(StatusCode::BAD_REQUEST, format!("send {{to, text}} as JSON: {why}"));
    let Sending { to, text } =
        serde_json::from_slice(&body).map_err(|error| malformed(error.to_string()))?;
    let to = match to {
        Value::Null => None,
        Value::String(name) => Some(name),
        Value::Number(id) => Some(id.to_string()),
        _ => return Err(malformed("`to` must be a chat's id or name".into())),
    };
    let is_local = *api.connection.borrow() == Connection::NotConfigured;
    let channel =
        api.app.channels.named(if is_local { api.local.name() } else { RingCentral::CHANNEL });
    let delivered =
        api.app.send(&*channel.ok_or(Unposted::Unreachable)?, to.as_deref(), text).await?;
    Ok((if delivered { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(Sent { delivered })))
}

async fn chat_with_files(
    api: Shared,
    headers: HeaderMap,
    seat: Query<Seat>,
    body: Bytes,
) -> Result<Response, HttpError> {
    let malformed = |why: String| {
        HttpError(StatusCode::BAD_REQUEST, format!("send {{text, files}} as JSON: {why}"))
    };
    let sent: WithFiles =
        serde_json::from_slice(&body).map_err(|why| malformed(why.to_string()))?;
    let files = sent.decode().map_err(|why| malformed(why.to_string()))?;
    chat(api, headers, seat, sent.text, files).await
}

/// Streams the replies, one JSON object a line, until the message has been dealt with.
async fn chat(
    api: Shared,
    headers: HeaderMap,
    seat: Query<Seat>,
    text: String,
    files: Vec<Box<dyn Attachment>>,
) -> Result<Response, HttpError> {
    let (mut message, mut replies) = seat.says(text);
    message.enclosed.files = files;
    let admitted = api.local.admit(message).map_err(|dropped| {
        let message = format!("the bot dropped it ({dropped}); only owners and guests are heard");
        HttpError(StatusCode::FORBIDDEN, message)
    })?;
    let local: Arc<dyn Channel> = api.local.clone();
    to_the_end(async move { api.app.handle(&local, admitted, None).await }).await?;
    let line = |reply| serde_json::to_string(&reply).map(|json| json + "\n");
    let lines = stream::poll_fn(move |cx| replies.poll_recv(cx));
    let with_progress = headers.contains_key(PROGRESS_HEADER);
    let lines = lines.filter(move |reply| ready(with_progress || !reply.progress)).map(line);
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response())
}

async fn unread(api: Shared, Query(seat): Query<Seat>, wait: Duration) -> Json<Vec<Post>> {
    if !wait.is_zero() {
        let _ = tokio::time::timeout(wait, api.local.wait_for_unread(seat)).await;
    }
    Json(api.local.take_unread(seat))
}

/// Runs work that a client's hanging up must not cut short.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, HttpError> {
    let stopping = |_| HttpError(StatusCode::SERVICE_UNAVAILABLE, "the bot is stopping".into());
    tokio::spawn(work).await.map_err(stopping)
}

impl From<Unresolved> for HttpError {
    fn from(why: Unresolved) -> Self {
        let status = match why {
            Unresolved::Unrecorded(_) | Unresolved::Unsaved(_) => StatusCode::INSUFFICIENT_STORAGE,
            Unresolved::NotADestination => StatusCode::BAD_REQUEST,
            _ => StatusCode::NOT_FOUND,
        };
        Self(status, why.to_string())
    }
}

impl From<Unposted> for HttpError {
    fn from(why: Unposted) -> Self {
        let status = match why {
            Unposted::Unreachable
            | Unposted::Refused(_)
            | Unposted::NoMatch(NoMatch::Failed { .. }) => StatusCode::BAD_GATEWAY,
            _ => StatusCode::BAD_REQUEST,
        };
        Self(status, why.to_string())
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (self.0, Json(Problem { error: self.1 })).into_response()
    }
}
