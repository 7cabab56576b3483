//! The routes, and the guard in front of them.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Path, Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::stream;
use serde::Deserialize;
use subtle::ConstantTimeEq;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{Challenge, Post, Problem, Revoked, Seat, Status, TOKEN_HEADER, Verdict};
use crate::approvals;
use crate::bot::Bot;
use crate::channels::Channel;
use crate::channels::local::Local;
use crate::channels::ringcentral::Connection;

/// The largest request body, in bytes.
const MAX_BODY: usize = 1 << 20;
/// How long a request for unread posts may be held.
const POLL_LIMIT: Duration = Duration::from_secs(20);

struct Api {
    bot: Arc<Bot>,
    local: Arc<Local>,
    /// Runs the local channel's jobs, for as long as it is served.
    _jobs: AbortOnDropHandle<()>,
    connection: watch::Receiver<Connection>,
    token: String,
}

type Shared = State<Arc<Api>>;

struct Refusal(StatusCode, String);

pub(crate) fn router(
    bot: Arc<Bot>,
    token: String,
    connection: watch::Receiver<Connection>,
) -> Router {
    let local = Arc::new(Local::new());
    let jobs = Arc::clone(&bot).keep_schedule(Arc::<Local>::clone(&local));
    let _jobs = AbortOnDropHandle::new(tokio::spawn(jobs));
    let api = Arc::new(Api { bot, local, _jobs, connection, token });
    Router::new()
        .route("/api/approvals", get(challenges))
        .route(
            "/api/approvals/{id}",
            get(challenge).post(|api, id| resolve(api, id, Verdict::Approve)),
        )
        .route("/api/approvals/{id}/deny", post(|api, id| resolve(api, id, Verdict::Deny)))
        .route("/api/status", get(status))
        .route("/api/revoke", post(revoke))
        .route("/api/chat", post(chat))
        .route("/api/chat/unread", post(|api, seat| unread(api, seat, Duration::ZERO)))
        .route("/api/chat/next", post(|api, seat| unread(api, seat, POLL_LIMIT)))
        .fallback(async || Refusal(StatusCode::NOT_FOUND, "no such route".into()))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .layer(middleware::from_fn_with_state(Arc::clone(&api), guard))
        // After the guard, and so outside it.
        .route("/health", get("ok\n"))
        .with_state(api)
}

async fn guard(api: Shared, request: Request, next: Next) -> Result<Response, Refusal> {
    // A web page can reach loopback under a name of its own, but cannot hide that name.
    if !names_loopback(request.headers()) {
        return Err(Refusal(StatusCode::FORBIDDEN, "the Host header must name loopback".into()));
    }
    let token = request.headers().get(TOKEN_HEADER);
    if !token.is_some_and(|token| token.as_bytes().ct_eq(api.token.as_bytes()).into()) {
        let message = "X-RingClaw-Token must hold the api_token that the bot wrote at its start";
        return Err(Refusal(StatusCode::UNAUTHORIZED, message.into()));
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
    Json(api.bot.challenges())
}

async fn challenge(api: Shared, Path(id): Path<String>) -> Result<Json<Challenge>, Refusal> {
    Ok(Json(api.bot.challenge(&id)?))
}

async fn resolve(
    api: Shared,
    Path(id): Path<String>,
    verdict: Verdict,
) -> Result<Json<Challenge>, Refusal> {
    Ok(Json(to_the_end(async move { api.bot.resolve(&id, verdict).await }).await??))
}

async fn status(api: Shared) -> Json<Status> {
    let remote = (*api.connection.borrow() != Connection::NotConfigured).then_some("ringcentral");
    let channels = [api.local.name()].into_iter().chain(remote).map(String::from);
    Json(Status {
        sessions: api.bot.sessions().await,
        version: env!("CARGO_PKG_VERSION").into(),
        pid: std::process::id(),
        channels: channels.collect(),
        ringcentral: api.connection.borrow().clone(),
        agent: api.bot.default_agent().agent.name.clone(),
        static_full_access: api.bot.default_agent().agent.policy.full_access,
        grant: api.bot.grant(),
        elevations: api.bot.elevations(),
        pending_challenges: api.bot.challenges().len(),
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RevokeOptions {
    stop: bool,
}

async fn revoke(api: Shared, options: Query<RevokeOptions>) -> Result<Json<Revoked>, Refusal> {
    let stopped = if options.stop { api.bot.stop_all() } else { 0 };
    let revoked = to_the_end(async move { api.bot.revoke(None).await }).await?;
    Ok(Json(Revoked { stopped, ..revoked }))
}

/// Streams the replies, one JSON object a line, until the message has been dealt with.
async fn chat(api: Shared, seat: Query<Seat>, text: String) -> Result<Response, Refusal> {
    let (message, mut replies) = seat.says(text);
    let admitted = Bot::admit(&*api.local, message).map_err(|dropped| {
        let message = format!("the bot dropped it ({dropped}); only owners and guests are heard");
        Refusal(StatusCode::FORBIDDEN, message)
    })?;
    let local: Arc<dyn Channel> = api.local.clone();
    to_the_end(async move { api.bot.handle(&local, admitted).await }).await?;
    let line = |post: Post| serde_json::to_string(&post).map(|json| json + "\n");
    let lines = stream::poll_fn(move |cx| replies.poll_recv(cx).map(|post| post.map(line)));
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
) -> Result<T, Refusal> {
    let stopping = |_| Refusal(StatusCode::SERVICE_UNAVAILABLE, "the bot is stopping".into());
    tokio::spawn(work).await.map_err(stopping)
}

impl From<approvals::Refusal> for Refusal {
    fn from(refusal: approvals::Refusal) -> Self {
        let status = match refusal {
            approvals::Refusal::Unrecorded(_) => StatusCode::INSUFFICIENT_STORAGE,
            _ => StatusCode::NOT_FOUND,
        };
        Self(status, refusal.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(Problem { error: self.1 })).into_response()
    }
}
