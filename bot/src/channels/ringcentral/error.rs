//! What can go wrong in a call, and whether trying again can help.

use std::error::Error as _;
use std::iter;
use std::time::Duration;

use reqwest::{Response, StatusCode};
use serde_json::Value;

use super::rate::retry_after;

/// Why a call to RingCentral failed. It never holds a token or an address.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("RingCentral refuses the bot token; reinstall the bot and run `ringclaw setup`")]
    BotToken,
    #[error("RingCentral refuses the Private App ({0}); check its client id, secret and JWT")]
    Grant(String),
    #[error(
        "RingCentral will not send posts to the bot ({0}); give its app the TeamMessaging and \
         WebSocketsSubscription scopes, then reinstall it"
    )]
    Scope(String),
    #[error("RingCentral answered {status} ({reason})")]
    Refused { status: StatusCode, reason: String, retry_after: Option<Duration> },
    #[error("cannot reach RingCentral: {0}")]
    Network(String),
    #[error("cannot make the request ({0}); check server_url and the credentials")]
    Request(String),
    #[error("RingCentral's answer is not as documented: {0}")]
    Malformed(&'static str),
    #[error("the list is longer than {0} pages")]
    TooLong(usize),
}

impl Error {
    /// Whether the same call may succeed later. If so, this one may have taken effect too.
    pub(super) fn is_transient(&self) -> bool {
        match self {
            Self::Refused { status, .. } => {
                status.is_server_error() || [408, 429].contains(&status.as_u16())
            }
            other => matches!(other, Self::Network(_) | Self::Malformed(_)),
        }
    }

    /// How long to wait after this failure, which follows `earlier` others in a row.
    pub(super) fn pause(&self, earlier: u32) -> Duration {
        match self {
            Self::Refused { retry_after: Some(wait), .. } => *wait,
            _ => back_off(earlier),
        }
    }

    pub(super) async fn refusal(response: Response) -> Self {
        let (status, retry_after) = (response.status(), retry_after(response.headers()));
        let body = super::rest::read(response).await.unwrap_or_default();
        Self::Refused { status, reason: reason(&body), retry_after }
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        // The WebSocket's address holds a token.
        let error = error.without_url();
        let cause = iter::successors(error.source(), |&cause| cause.source()).last();
        let cause = cause.map_or_else(|| error.to_string(), ToString::to_string);
        if error.is_builder() { Self::Request(cause) } else { Self::Network(cause) }
    }
}

/// Tries until it works or fails for good.
pub(super) async fn persist<T, F>(mut attempt: impl FnMut() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    loop {
        match attempt().await {
            // An answer that stays unreadable would hold up every other message.
            Err(error) if error.is_transient() && !matches!(error, Error::Malformed(_)) => {
                tracing::warn!(%error, "waiting for RingCentral");
                tokio::time::sleep(error.pause(3)).await;
            }
            outcome => return outcome,
        }
    }
}

/// Two seconds, doubling up to a minute.
fn back_off(earlier: u32) -> Duration {
    Duration::from_secs((2 << earlier.min(5)).min(60))
}

/// The code in an error's body. Its message is left out, since it may quote what we sent.
pub(super) fn reason(body: &Value) -> String {
    let places = ["/errors/0/errorCode", "/errorCode", "/error"];
    let code = places.into_iter().find_map(|place| body.pointer(place)?.as_str());
    code.unwrap_or("no error code").escape_debug().take(40).collect()
}
