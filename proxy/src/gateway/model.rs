//! Model calls, in which the gateway replaces the agent's stand-in key with the real one.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Frame, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, StatusCode, http::request::Parts};
use reqwest::Url;
use secrecy::ExposeSecret;
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use url::form_urlencoded;

use super::client::Clients;
use super::{
    READ_LIMIT, Rejection, Request, Response, Route, events, hosted, hosted_fetch, redact,
};
use crate::budget::{Bill, Budget, Tally};
use crate::profile::Provider;

pub(super) const MAX_BODY: u32 = 64 << 20;
/// The bytes of request bodies held at once. Further calls wait.
const MAX_HELD: usize = 256 << 20;

/// The headers that can carry a key, and what comes before it in each.
const CARRIERS: [Carrier; 3] = [("x-api-key", ""), ("authorization", "Bearer "), GOOGLE_CARRIER];
const GOOGLE_CARRIER: Carrier = ("x-goog-api-key", "");
type Carrier = (&'static str, &'static str);

/// Only these headers and parameters go on. Others can change the method, set a field of the body, or
/// tell a router to pass the call, key and all, to another destination.
const HEADERS: &str = "accept content-encoding content-type originator session-id session_id \
    thread-id user-agent x-app x-client-request-id x-goog-api-client x-session-affinity x-session-id";
const PARAMETERS: &str = "after_id alt api-version beta client_version limit pageSize pageToken";

pub(super) struct Models {
    routes: Vec<Route>,
    clients: Clients,
    /// Whether a call may ask for nothing but words.
    words_only: bool,
    held: Semaphore,
    budget: Option<Arc<Budget>>,
}

impl Models {
    pub(super) fn new(routes: Vec<Route>, words_only: bool, budget: Option<Arc<Budget>>) -> Self {
        Self {
            routes,
            clients: Clients::default(),
            words_only,
            held: Semaphore::new(MAX_HELD),
            budget,
        }
    }

    pub(super) async fn call(&self, request: Request) -> Result<Response, Rejection> {
        let (head, body) = request.into_parts();
        let mut segments = head.uri.path().split('/').skip(1);
        let (name, path) = (segments.next(), segments.collect::<Vec<_>>());
        let route = self.routes.iter().find(|it| Some(it.provider.name()) == name);
        let route = route.ok_or_else(|| {
            Rejection::new(
                StatusCode::NOT_FOUND,
                "this agent has no key for a provider of that name",
            )
        })?;
        let carrier = carrier(&head, &route.stand_in).ok_or_else(|| {
            let reason = "the request lacks the stand-in key that the agent was started with";
            Rejection::new(StatusCode::UNAUTHORIZED, reason)
        })?;
        if head.headers.contains_key(header::UPGRADE) {
            let reason = "the gateway carries no WebSocket; use plain HTTP";
            return Err(Rejection::new(StatusCode::UPGRADE_REQUIRED, reason));
        }
        if !route.provider.signs(&head.method, &path) {
            return Err(Rejection::forbidden("the gateway signs inference calls only"));
        }
        let url = locate(&route.base, &path, &head)?;
        let key = route.key.expose_secret().trim();
        let mut headers = sign(&head.headers, carrier, key)?;

        let size = u32::try_from(body.size_hint().upper().unwrap_or(MAX_BODY.into()));
        let size = size.ok().filter(|&size| size <= MAX_BODY).ok_or_else(too_large)?;
        let _held = self.held.acquire_many(size).await;
        let mut body = read(body).await?;
        if head.method == Method::GET {
            body.clear();
        } else if self.words_only {
            screen(&path, &mut headers, body.clone()).await?;
        } else {
            hosted_fetch::refuse(&body)?;
        }

        let host = route.base.host_str().unwrap_or_default();
        let client = self.clients.for_url(&route.base).await;
        let client = client.map_err(|error| Rejection::failed(host, &*error))?;
        // The call is counted only now, since an agent can hold a body back until its turn is over.
        self.budget.iter().try_for_each(|it| it.admit_call()).map_err(Rejection::forbidden)?;
        let is_free = head.method == Method::GET
            || path.last().is_some_and(|it| {
                ["count_tokens", "count-tokens"].contains(it) || it.ends_with(":countTokens")
            });
        let budget = self.budget.clone().filter(|_| !is_free);
        let mut bill = budget.map(|budget| Bill { budget, tally: Tally::for_request(body.len()) });
        let reply = client.request(head.method, url).headers(headers).body(body).send().await;
        if !reply.as_ref().is_ok_and(|reply| reply.status().is_success())
            && let Some(mut void) = bill.take()
        {
            void.tally = Tally::default();
        }
        let reply = reply.map_err(|error| Rejection::failed(host, &error.without_url()))?;
        let reply = redact::reply(reply, key)?;
        let Some(mut bill) = bill else { return Ok(reply) };
        let has_events = events::is_stream(reply.headers());
        let count = move |frame: Frame<Bytes>| {
            if let Some(chunk) = frame.data_ref() {
                let content = has_events.then(|| events::content(chunk)).flatten();
                bill.read(content.as_deref().unwrap_or(chunk));
            }
            frame
        };
        Ok(reply.map(|body| body.map_frame(count).boxed_unsync()))
    }
}

fn parameters(head: &Parts) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
}

/// The header in which the stand-in came, if it did.
fn carrier(head: &Parts, stand_in: &str) -> Option<Carrier> {
    let matches = |given: &[u8]| !given.is_empty() && given.ct_eq(stand_in.as_bytes()).into();
    let carries = |(name, scheme): &Carrier| {
        let value = head.headers.get(*name).map(HeaderValue::as_bytes);
        value.and_then(|value| value.split_at_checked(scheme.len())).is_some_and(|(start, rest)| {
            start.eq_ignore_ascii_case(scheme.as_bytes()) && matches(rest)
        })
    };
    let in_query = || parameters(head).any(|(name, key)| name == "key" && matches(key.as_bytes()));
    CARRIERS.into_iter().find(carries).or_else(|| in_query().then_some(GOOGLE_CARRIER))
}

fn locate(base: &Url, path: &[&str], head: &Parts) -> Result<Url, Rejection> {
    let mut url = base.clone();
    url.set_path(&format!("{}/{}", base.path().trim_end_matches('/'), path.join("/")));
    for (name, value) in parameters(head).filter(|(name, _)| name != "key") {
        if !PARAMETERS.split(' ').any(|known| known == name) {
            return Err(Rejection::forbidden(format!("the gateway passes no parameter {name:?}")));
        }
        url.query_pairs_mut().append_pair(&name, &value);
    }
    Ok(url)
}

fn sign(given: &HeaderMap, (name, scheme): Carrier, key: &str) -> Result<HeaderMap, Rejection> {
    let passes = |name: &str| {
        HEADERS.split(' ').chain(Provider::OWN_HEADERS.split(' ')).any(|known| known == name)
            || Provider::HEADER_FAMILIES.split(' ').any(|family| name.starts_with(family))
    };
    let passed = given.iter().filter(|(name, _)| passes(name.as_str()));
    let mut headers: HeaderMap =
        passed.map(|(name, value)| (name.clone(), value.clone())).collect();
    let value = HeaderValue::try_from(format!("{scheme}{key}")).ok().filter(|_| !key.is_empty());
    let mut value = value.ok_or_else(|| {
        let reason = "the real key is empty or has a line break in it; set it again on the host";
        Rejection::new(StatusCode::UNAUTHORIZED, reason)
    })?;
    value.set_sensitive(true);
    headers.insert(name, value);
    // The reply is searched for the key, so it has to be readable.
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    Ok(headers)
}

async fn read(body: Incoming) -> Result<Bytes, Rejection> {
    match tokio::time::timeout(READ_LIMIT, Limited::new(body, MAX_BODY as usize).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        _ => Err(Rejection::new(StatusCode::REQUEST_TIMEOUT, "the request's body did not arrive")),
    }
}

fn too_large() -> Rejection {
    let reason = format!("a model call may be {} MiB at most", MAX_BODY >> 20);
    Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, reason)
}

/// Refuses a guest's call unless it asks for words only.
async fn screen(path: &[&str], headers: &mut HeaderMap, body: Bytes) -> Result<(), Rejection> {
    if headers.contains_key(header::CONTENT_ENCODING) {
        return Err(Rejection::forbidden("a guest's model call may not be compressed"));
    }
    // The provider must read the body as it is read here.
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let path = path.join("/");
    let verdict = spawn_blocking(move || hosted::check(&path, &body)).await;
    let verdict = verdict.map_err(|_| Rejection::forbidden("the call could not be checked"))?;
    verdict.map_err(|found| Rejection::forbidden(format!("a guest's model call may not {found}")))
}
