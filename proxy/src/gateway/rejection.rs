//! Reports a refusal to the agent and to the audit log.

use std::collections::HashSet;
use std::sync::Mutex;

use http_body_util::{BodyExt, Full};
use hyper::StatusCode;
use hyper::ext::ReasonPhrase;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use serde_json::json;
use tokio::sync::mpsc;

use super::Response;
use crate::audit;

/// How many different refusals one gateway reports.
pub(super) const MAX_REPORTS: usize = 256;
/// Targets and reasons are cut to this length, since both can quote the agent.
const MAX_CHARS: usize = 400;

pub(super) struct Rejection {
    status: StatusCode,
    reason: String,
    key: Option<String>,
    is_reported: bool,
}

impl Rejection {
    pub(super) fn new(status: StatusCode, reason: impl AsRef<str>) -> Self {
        Self { status, reason: shorten(reason.as_ref()), key: None, is_reported: false }
    }

    pub(super) fn forbidden(reason: impl AsRef<str>) -> Self {
        Self::new(StatusCode::FORBIDDEN, reason)
    }

    /// A refusal that the gate has audited.
    pub(super) fn reported(reason: String) -> Self {
        Self { is_reported: true, ..Self::forbidden(reason) }
    }

    pub(super) fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    /// A refusal that adding `rule` to the list at `key` would lift.
    pub(super) fn unlisted(why: &str, rule: &str, key: &str) -> Self {
        let reason = format!("{why}; to allow it, add \"{rule}\" to {key}");
        Self { key: Some(key.to_owned()), ..Self::forbidden(reason) }
    }

    /// This is no denial: the destination could not be reached.
    pub(super) fn failed(host: &str, error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |error| error.source());
        let cause = causes.last().unwrap_or(error);
        Self::new(StatusCode::BAD_GATEWAY, format!("cannot reach {host}: {cause}"))
    }

    /// The providers put an error's text at `error.message`, so agents show it.
    pub(super) fn into_response(self) -> Response {
        let message = format!("RingClaw: {}", self.reason);
        let body = json!({"type": "error", "error": {"type": "gateway_error", "message": message}});
        let body = Full::from(body.to_string()).map_err(Into::into);
        let mut response = Response::new(body.boxed_unsync());
        *response.status_mut() = self.status;
        // When a tunnel is refused, programs show only the status line, so the reason goes there.
        if (self.is_reported || self.key.is_some())
            && let Ok(phrase) = ReasonPhrase::try_from(message)
        {
            response.extensions_mut().insert(phrase);
        }
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    }
}

/// Audits each denial once.
pub(super) struct Reporter {
    events: mpsc::Sender<audit::Kind>,
    reported: Mutex<HashSet<(String, String)>>,
}

impl Reporter {
    pub(super) fn new(events: mpsc::Sender<audit::Kind>) -> Self {
        Self { events, reported: Mutex::default() }
    }

    pub(super) fn report(&self, target: &str, rejection: &Rejection) {
        let mut reported = crate::lock(&self.reported);
        let denial = (shorten(target), rejection.reason.clone());
        if rejection.is_reported || rejection.status.is_server_error() || reported.contains(&denial)
        {
            return;
        }
        let ((target, reason), key) = match reported.len() {
            ..MAX_REPORTS => (denial.clone(), rejection.key.clone()),
            MAX_REPORTS => (("*".into(), "further refusals are not reported".into()), None),
            _ => return,
        };
        // If the queue is full, the denial is reported when it next happens.
        if self.events.try_send(audit::Kind::NetworkDenied { target, reason, key }).is_ok() {
            reported.insert(denial);
        }
    }
}

fn shorten(text: &str) -> String {
    text.chars().take(MAX_CHARS).collect()
}
