//! A request's way: credentials, the rate limit, any fault, and then its route.

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use serde_json::{Value, json};
use url::form_urlencoded;

use super::limits::{Fault, Group, WINDOW};
use super::world::on_the_wire;
use super::{APP_ID, Shared, World, text_of};

pub(super) type Outcome = Result<(u16, Value), Refusal>;

/// A status and an error code.
pub(super) struct Refusal(pub(super) u16, pub(super) &'static str);

pub(super) const BAD_PARAMETER: Refusal = Refusal(400, "CMN-101");
pub(super) const NOT_FOUND: Refusal = Refusal(404, "CMN-102");
const UNANSWERED: Refusal = Refusal(0, "");
const TOO_MANY: Refusal = Refusal(429, "CMN-301");

pub(super) struct Call {
    pub(super) caller: &'static str,
    pub(super) body: Value,
    /// From the query, or a form.
    params: Vec<(String, String)>,
}

pub(super) async fn serve(
    State(world): State<Shared>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    match answer(&world, &method, &uri, &headers, &body) {
        Some(response) => response,
        None => std::future::pending().await,
    }
}

fn answer(
    world: &Shared,
    method: &Method,
    uri: &Uri,
    headers: &HeaderMap,
    body: &[u8],
) -> Option<Response> {
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let messaging = uri.path().strip_prefix("/team-messaging/v1/");
    let path = messaging.or(uri.path().strip_prefix("/restapi/")).unwrap_or_default();
    let (request, path) = (format!("{method} {path}"), path.split('/').collect::<Vec<_>>());
    let group = Group::of(method.as_str(), &path);
    let mut extra = Vec::new();
    let mut world = world.lock();
    world.user_agents.insert(header("user-agent").into());
    if let Some(index) = uri.path().strip_prefix("/file/") {
        let served = world.download(index, header("authorization"));
        return Some(served.unwrap_or_else(|| StatusCode::NOT_FOUND.into_response()));
    }
    let is_upload = request == "POST files";

    let outcome = world.tokens.caller(header("authorization")).and_then(|caller| {
        let fault = world.faults.take(&request);
        let left = world.limits.spend(caller, group).filter(|_| fault != Some(Fault::TooMany));
        extra.extend([
            ("X-Rate-Limit-Group", format!("{group:?}").to_lowercase()),
            ("X-Rate-Limit-Limit", world.limits.of(group).to_string()),
            ("X-Rate-Limit-Remaining", left.unwrap_or(0).to_string()),
            ("X-Rate-Limit-Window", WINDOW.as_secs().to_string()),
        ]);
        if left.is_none() {
            world.limits.penalise(caller, group);
            return Err(TOO_MANY);
        }
        let call =
            Call::read(caller, uri, header("content-type"), if is_upload { &[] } else { body })?;
        let mut run = || match messaging {
            Some(_) if caller == APP_ID => Err(Refusal(401, "OAU-129")),
            Some(_) if is_upload => world.upload(&call, body),
            Some(_) => world.messaging(method.as_str(), &path, &call),
            None => world.platform(method.as_str(), &path, &call),
        };
        match fault {
            Some(Fault::Unavailable) => Err(Refusal(503, "CMN-211")),
            Some(Fault::Forbidden) => Err(Refusal(403, "CMN-408")),
            Some(Fault::Broken) => Err(Refusal(500, "CMN-203")),
            Some(Fault::Capped) => Err(Refusal(500, "")),
            Some(Fault::Unauthorized) => Err(Refusal(401, "OAU-213")),
            Some(Fault::Hangs) => Err(UNANSWERED),
            Some(Fault::RequestLost) => Err(Refusal(504, "")),
            Some(Fault::ReplyLost) => run().and(Err(Refusal(504, ""))),
            Some(Fault::TooMany) | None => run(),
        }
    });

    let (status, body) = match outcome {
        Ok((204, _)) => (204, ().into_response()),
        Ok((status, body)) => {
            (status, ([("content-type", "application/json")], on_the_wire(&body)).into_response())
        }
        Err(Refusal(500, "")) => {
            (500, "You have exceeded your limits for this action.".into_response())
        }
        Err(Refusal(504, _)) => (504, "<html>Gateway Timeout</html>".into_response()),
        Err(Refusal(status, code)) => {
            let error = json!({"errorCode": code, "message": "refused"});
            let mut body = json!({"errorCode": code, "message": "refused", "errors": [error]});
            if code == "CMN-401" {
                let scope = if messaging.is_some() { "TeamMessaging" } else { "ReadAccounts" };
                body["errors"][0]["permissionName"] = json!(scope);
            }
            if path.first() == Some(&"oauth") && status == 400 {
                body["error"] = json!(code);
            }
            (status, Json(body).into_response())
        }
    };
    if matches!(status, 429 | 503) {
        extra.push(("Retry-After", WINDOW.as_secs().to_string()));
    }
    world.calls.push(format!("{status} {request}"));
    Some((StatusCode::from_u16(status).ok()?, AppendHeaders(extra), body).into_response())
}

impl World {
    fn platform(&mut self, method: &str, path: &[&str], call: &Call) -> Outcome {
        match (method, path, call.caller == APP_ID) {
            ("POST", ["oauth", "token"], true) => self.grant(call),
            ("POST", ["oauth", "revoke"], true) => self.revoke(call),
            ("POST", ["oauth", "token" | "revoke"], false) => Err(Refusal(401, "OAU-146")),
            (_, _, true) => Err(Refusal(401, "OAU-129")),
            ("POST", ["oauth", "wstoken"], _) => self.ticket(call),
            (_, ["v1.0", "account", "~", path @ ..], _) => self.account(method, path, call),
            _ => Err(Refusal(404, "CMN-120")),
        }
    }
}

impl Call {
    fn read(caller: &'static str, uri: &Uri, media: &str, body: &[u8]) -> Result<Self, Refusal> {
        let (params, body) = match media.split(';').next() {
            _ if body.is_empty() => (uri.query().unwrap_or_default().as_bytes(), Value::Null),
            Some("application/x-www-form-urlencoded") => (body, Value::Null),
            Some("application/json") => {
                (&[][..], serde_json::from_slice(body).map_err(|_| Refusal(400, "CMN-103"))?)
            }
            _ => return Err(Refusal(415, "CMN-101")),
        };
        Ok(Self { caller, body, params: form_urlencoded::parse(params).into_owned().collect() })
    }

    pub(super) fn params(&self, name: &str) -> Vec<&str> {
        let named = self.params.iter().filter(|(key, _)| key == name);
        named.map(|(_, value)| value.as_str()).collect()
    }

    pub(super) fn param(&self, name: &str) -> Option<&str> {
        self.params(name).pop()
    }

    /// The unit of length is not documented, so this takes the stricter one, UTF-16.
    pub(super) fn required(&self, field: &str, limit: usize) -> Result<&str, Refusal> {
        let fits = |text: &&str| !text.trim().is_empty() && text.encode_utf16().count() <= limit;
        self.body[field].as_str().filter(fits).ok_or(BAD_PARAMETER)
    }

    pub(super) fn optional(&self, field: &str, limit: usize) -> Result<(), Refusal> {
        match self.body.get(field) {
            Some(text) if text != "" => self.required(field, limit).map(drop),
            _ => Ok(()),
        }
    }

    /// A token holds the id of the page's first record, so that new records do not shift a page.
    /// A list goes on through `prevPageToken`, and `nextPageToken` leads back.
    pub(super) fn page(&self, records: impl Iterator<Item = Value>) -> Outcome {
        let size = self.param("recordCount").unwrap_or("30").parse().ok();
        let size: usize = size.filter(|size| (1..=250).contains(size)).ok_or(BAD_PARAMETER)?;
        let records: Vec<_> = records.collect();
        let token = |record: &Value| format!("+/{}=", text_of(&record["id"]));
        let start = match self.param("pageToken") {
            Some(given) => records.iter().position(|it| token(it) == given).ok_or(BAD_PARAMETER)?,
            None => 0,
        };
        let mut navigation = json!({});
        if let Some(further) = records.get(start + size) {
            navigation["prevPageToken"] = json!(token(further));
        }
        if start > 0 {
            navigation["nextPageToken"] = json!(token(&records[start.saturating_sub(size)]));
        }
        let page: Vec<_> = records.into_iter().skip(start).take(size).collect();
        Ok((200, json!({"records": page, "navigation": navigation})))
    }
}
