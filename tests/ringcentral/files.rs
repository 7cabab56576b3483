//! Uploads and downloads. How a file host answers is not documented, so this guesses.

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use futures_util::stream;
use serde_json::json;

use super::World;
use super::rest::{BAD_PARAMETER, Call, NOT_FOUND, Outcome};

/// What `GET /file/INDEX` gives.
pub(crate) enum Served {
    Bytes(Vec<u8>),
    Endless,
    Stalled,
    Redirect(String),
    /// A 429 at first, and then these.
    Later(Vec<u8>),
}

pub(crate) struct Upload {
    pub(crate) chat: String,
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
}

impl World {
    pub(super) fn download(&mut self, index: &str, authorization: &str) -> Option<Response> {
        self.calls.push(format!("GET file/{index}"));
        self.tokens.caller(authorization).ok()?;
        let chunk = || Ok::<_, std::io::Error>(Bytes::from_static(&[b'x'; 1 << 16]));
        let served = self.served.get_mut(index.parse::<usize>().ok()?)?;
        Some(match served {
            Served::Later(bytes) => {
                *served = Served::Bytes(bytes.clone());
                (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")]).into_response()
            }
            Served::Bytes(bytes) => bytes.clone().into_response(),
            Served::Endless => Body::from_stream(stream::repeat_with(chunk)).into_response(),
            Served::Stalled => {
                Body::from_stream(stream::pending::<std::io::Result<Bytes>>()).into_response()
            }
            Served::Redirect(to) => Redirect::temporary(to).into_response(),
        })
    }

    /// With `groupId`, an upload makes a post of its own.
    pub(super) fn upload(&mut self, call: &Call, bytes: &[u8]) -> Outcome {
        let (chat, name) = call.param("groupId").zip(call.param("name")).ok_or(BAD_PARAMETER)?;
        if !self.is_member(call.caller, chat) {
            return Err(NOT_FOUND);
        }
        self.uploads.push(Upload { chat: chat.into(), name: name.into(), bytes: bytes.into() });
        let file = json!({"id": self.next_id(), "type": "File", "name": name});
        self.post(call.caller, chat, json!({"text": "", "attachments": [file]}));
        Ok((200, json!([file])))
    }
}
