//! What both forges do with a request: faults, the token, pages and ETags.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::request::Parts;
use axum::response::Response;
use serde_json::{Value, json};

use super::{Shared, World, git, github, gitlab};

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) method: String,
    pub(crate) path: String,
    pub(crate) query: BTreeMap<String, String>,
    pub(crate) token: Option<String>,
    pub(crate) body: Value,
}

#[derive(Clone)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) headers: Vec<(&'static str, String)>,
    /// A string is sent as plain text, and null as nothing.
    pub(crate) body: Value,
}

pub(crate) struct Exchange {
    pub(crate) request: Request,
    pub(crate) answer: Answer,
}

impl Answer {
    pub(crate) fn new(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), body }
    }

    pub(crate) fn saying(status: u16, message: &str) -> Self {
        Self::new(status, json!({"message": message}))
    }

    pub(crate) fn with(mut self, header: &'static str, value: impl ToString) -> Self {
        self.headers.push((header, value.to_string()));
        self
    }

    fn into_response(self) -> Response {
        let (kind, body) = match self.body {
            Value::Null => ("text/plain", String::new()),
            Value::String(text) => ("text/plain", text),
            json => ("application/json", json.to_string()),
        };
        let start = Response::builder().status(self.status).header("content-type", kind);
        let start = self.headers.into_iter().fold(start, |start, it| start.header(it.0, it.1));
        start.body(body.into()).unwrap()
    }
}

impl Request {
    pub(super) fn text(&self, field: &str) -> Option<&str> {
        self.body[field].as_str()
    }

    /// Whether the query leaves this key out, or gives it this value.
    pub(super) fn allows(&self, key: &str, value: &str) -> bool {
        self.query.get(key).is_none_or(|wanted| wanted == value || wanted == "all")
    }

    /// The page that it asks for.
    pub(super) fn page(&self, world: &World, items: impl IntoIterator<Item = Value>) -> Answer {
        let number = |key, usual| self.query.get(key).map_or(usual, |it| it.parse().unwrap());
        let (page, size) = (number("page", 1).max(1), number("per_page", 20).min(world.page_size));
        let mut rest = items.into_iter().skip((page - 1) * size);
        let answer = Answer::new(200, rest.by_ref().take(size).collect());
        if rest.next().is_none() {
            return answer;
        }
        let next = format!("{}{}?per_page={size}&page={}", world.url, self.path, page + 1);
        let answer = answer.with("link", format!("<{next}>; rel=\"next\""));
        if world.is_gitlab { answer.with("x-next-page", page + 1) } else { answer }
    }
}

pub(super) async fn serve(State(shared): State<Shared>, head: Parts, body: Bytes) -> Response {
    let answered = respond(&mut shared.lock(), &head, &body);
    match answered {
        Some(response) => response,
        None => std::future::pending().await,
    }
}

fn respond(world: &mut World, head: &Parts, body: &[u8]) -> Option<Response> {
    let for_git = head.uri.path().strip_prefix("/alice/shop.git");
    if let Some((route, repository)) = for_git.zip(world.repository.as_ref()) {
        return Some(git::serve(repository, route, head, body));
    }
    world.calls += 1;
    if world.hangs {
        return None;
    }
    let header = |name| head.headers.get(name).map(|value| value.to_str().unwrap());
    let bearer = header("authorization").map(|it| it.trim_start_matches("Bearer "));
    let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let request = Request {
        method: head.method.to_string(),
        path: head.uri.path().into(),
        query: query.into_owned().collect(),
        token: bearer.or(header("private-token")).map(Into::into),
        body: serde_json::from_slice(body).unwrap_or_default(),
    };
    world.follow_branches();
    let mut answer = match world.scripted.pop_front() {
        Some(scripted) => scripted,
        None if world.is_gitlab => gitlab::answer(world, &request),
        None => github::answer(world, &request),
    };
    if !world.is_gitlab && request.method == "GET" && answer.status == 200 {
        answer = tagged(answer, header("if-none-match"));
    }
    let is_lost = request.method != "GET" && std::mem::take(&mut world.loses_next_answer);
    world.exchanges.push(Exchange { request, answer: answer.clone() });
    let cut = futures_util::stream::iter([Err::<Bytes, _>(std::io::Error::other("cut"))]);
    Some(if is_lost { Response::new(Body::from_stream(cut)) } else { answer.into_response() })
}

fn tagged(answer: Answer, known: Option<&str>) -> Answer {
    let mut hasher = DefaultHasher::new();
    answer.body.to_string().hash(&mut hasher);
    let tag = format!("W/\"{:x}\"", hasher.finish());
    if known == Some(&tag) { Answer::new(304, Value::Null) } else { answer }.with("etag", tag)
}
