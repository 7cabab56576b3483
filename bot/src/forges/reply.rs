//! A forge's whole answer, and what a refusal means.

use std::sync::Arc;

use reqwest::StatusCode;
use reqwest::header::{HeaderMap, LINK};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Error;
use crate::words::code;

/// The most that is quoted of a forge's reason, in characters.
const MAX_REASON: usize = 200;

#[derive(Clone)]
pub(super) struct Reply {
    pub(super) status: StatusCode,
    pub(super) has_next_page: bool,
    /// How many items all pages hold, if it says so.
    pub(super) total: Option<u64>,
    body: Arc<[u8]>,
}

impl Reply {
    pub(super) fn new(status: StatusCode, headers: &HeaderMap, body: Vec<u8>) -> Self {
        let mut links = headers.get_all(LINK).iter().filter_map(|link| link.to_str().ok());
        let has_next_page = links.any(|link| link.contains("rel=\"next\""));
        Self { status, has_next_page, total: number(headers, "x-total-count"), body: body.into() }
    }

    pub(super) fn size(&self) -> usize {
        self.body.len()
    }

    /// The body of a success.
    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.success()?;
        serde_json::from_slice(&self.body).map_err(|_| unreadable())
    }

    /// The same, where the forge may have no such thing.
    pub(super) fn json_if_found<T: DeserializeOwned>(&self) -> Result<Option<T>, Error> {
        (self.status != StatusCode::NOT_FOUND).then(|| self.json()).transpose()
    }

    pub(super) fn success(&self) -> Result<(), Error> {
        let said = || match self.reason() {
            reason if reason.is_empty() => self.status.to_string(),
            reason => code::span(&reason),
        };
        Err(match self.status.as_u16() {
            200..300 => return Ok(()),
            403 => Error::Access(format!(
                "the forge does not let the token do that ({}); check its scopes",
                said()
            )),
            404 => Error::Access(format!(
                "the forge has no such repository, branch or pull request ({}); check the remote, \
                 and that the token may see it",
                said()
            )),
            408 | 500.. => Error::Unreachable(self.status.to_string()),
            _ => Error::Refused(format!("the forge refused: {}", said())),
        })
    }

    /// The forge's own words, on one short line.
    pub(super) fn reason(&self) -> String {
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let words = Vec::from_iter(words_in(&body).into_iter().flat_map(str::split_whitespace));
        clipped(&words.join(" "), MAX_REASON)
    }
}

/// Each forge has its own shapes for an error, with these keys at any depth.
fn words_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(words_in).collect(),
        Value::Object(fields) => {
            let keys = ["message", "errors", "error", "error_description", "base", "title"];
            keys.into_iter().filter_map(|key| fields.get(key)).flat_map(words_in).collect()
        }
        _ => Vec::new(),
    }
}

pub(super) fn number(headers: &HeaderMap, name: &str) -> Option<u64> {
    headers.get(name)?.to_str().ok()?.trim().parse().ok()
}

pub(super) fn unreadable() -> Error {
    Error::Unreachable("what came is not what its API gives".into())
}

pub(super) fn clipped(text: &str, most: usize) -> String {
    let mut letters = text.chars();
    let mut start: String = letters.by_ref().take(most).collect();
    start.extend(letters.next().map(|_| '…'));
    start
}
