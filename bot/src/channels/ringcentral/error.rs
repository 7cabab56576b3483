//! What can go wrong in a call, and whether trying again can help.

use std::error::Error as _;
use std::time::Duration;
use std::{fmt, iter};

use reqwest::StatusCode;
use serde_json::Value;

use crate::words::Fault;

/// How long a post waits for room in the day.
const DAILY_PAUSE: Duration = Duration::from_secs(600);

/// Why a call to RingCentral failed. It never holds a token or an address.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The bot's token is refused.
    BotToken,
    /// The Private App's credentials are refused, with this code.
    Grant(String),
    /// The bot's app may not subscribe to posts.
    Scope(String),
    /// RingCentral takes no more posts today.
    DailyCap,
    /// What is left of that cap is kept for others.
    DailyShare,
    Refused {
        status: StatusCode,
        reason: String,
        retry_after: Option<Duration>,
    },
    Network(String),
    /// The request could not be built.
    Request(String),
    /// The answer is not as documented.
    Malformed(&'static str),
    /// A list has more pages than this.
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

    /// Whether a letter should wait for this to end, however long that takes.
    pub(super) fn will_pass(&self) -> bool {
        self.is_transient() || matches!(self, Self::BotToken | Self::DailyCap | Self::DailyShare)
    }

    /// How long to wait after this failure, which follows `earlier` others in a row.
    pub(super) fn pause(&self, earlier: u32) -> Duration {
        match self {
            Self::Refused { retry_after: Some(wait), .. } => *wait,
            Self::DailyCap | Self::DailyShare => DAILY_PAUSE,
            _ => back_off(earlier),
        }
    }

    pub(super) fn fault(&self) -> Fault {
        let (cause, fix) = self.parts();
        Fault::new(cause, fix.unwrap_or("check server_url and the network, then try again"))
    }

    /// The cause, and the fix where one is known.
    fn parts(&self) -> (String, Option<&'static str>) {
        match self {
            Self::BotToken => (
                "RingCentral refuses the bot token".into(),
                Some("reinstall the bot and run `ringclaw setup`"),
            ),
            Self::Grant(code) => (
                format!("RingCentral refuses the Private App ({code})"),
                Some("check its client id, secret and JWT"),
            ),
            Self::Scope(code) => (
                format!("RingCentral will not send posts to the bot ({code})"),
                Some(
                    "give its app the TeamMessaging and WebSocketsSubscription scopes, then \
                     reinstall it",
                ),
            ),
            Self::DailyCap => (
                "the bot has reached RingCentral's daily cap on posts".into(),
                Some("wait, for at most a day, or use `ringclaw chat` on the host"),
            ),
            Self::DailyShare => (
                "too little is left of RingCentral's daily cap on posts".into(),
                Some("try again in some hours"),
            ),
            Self::Request(why) => (
                format!("cannot make the request ({why})"),
                Some("check server_url and the credentials"),
            ),
            Self::Refused { status, reason, .. } => {
                (format!("RingCentral answered {status} ({reason})"), None)
            }
            Self::Network(why) => (format!("cannot reach RingCentral: {why}"), None),
            Self::Malformed(why) => {
                (format!("RingCentral's answer is not as documented: {why}"), None)
            }
            Self::TooLong(pages) => (format!("the list is longer than {pages} pages"), None),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts() {
            (cause, Some(fix)) => Fault::new(cause, fix).fmt(f),
            (cause, None) => f.write_str(&cause),
        }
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
            // Do not retry a malformed answer: one that stays unreadable would hold up every other
            // message.
            Err(error) if error.is_transient() && !matches!(error, Error::Malformed(_)) => {
                tracing::warn!(%error, "waiting for RingCentral");
                tokio::time::sleep(error.pause(3)).await;
            }
            outcome => return outcome,
        }
    }
}

/// Like [`persist`], but also retries a refused bot token, since it worked before and may work
/// again.
pub(super) async fn insist<T, F>(mut attempt: impl FnMut() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let mut refusals = 0;
    loop {
        match persist(&mut attempt).await {
            Err(Error::BotToken) => tokio::time::sleep(back_off(refusals)).await,
            outcome => return outcome,
        }
        refusals = refusals.saturating_add(1);
    }
}

/// Returns a pause of two seconds, doubled for each earlier failure, up to a minute.
fn back_off(earlier: u32) -> Duration {
    Duration::from_secs((2 << earlier.min(5)).min(60))
}

/// The code in an error's body, and the permission that is missing, if it names one. Its message is
/// left out, since it may quote what we sent.
pub(super) fn reason(body: &Value) -> String {
    let first = |places: &[&str]| -> Option<String> {
        let text = places.iter().find_map(|place| body.pointer(place)?.as_str())?;
        Some(text.escape_debug().take(40).collect())
    };
    let code = first(&["/errors/0/errorCode", "/errorCode", "/error"]);
    let code = code.unwrap_or_else(|| "no error code".into());
    match first(&["/errors/0/permissionName", "/permissionName"]) {
        Some(permission) => format!("{code}: it needs the permission {permission}"),
        None => code,
    }
}
