//! The one HTTP client for all forges, with its limits. It knows no token.

use std::error::Error as _;
use std::iter;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use reqwest::{Client, Request, Response};
use ringclaw_proxy::clock;
use ringclaw_proxy::secrets::Secrets;
use tokio::sync::OnceCell;
use url::Url;

use super::Error;
use super::etags::Etags;
use super::rate::{self, Pauses};
use super::reply::Reply;

const USER_AGENT: &str = concat!("ringclaw/", env!("CARGO_PKG_VERSION"));
const CONNECT_WITHIN: Duration = Duration::from_secs(10);
/// For a whole answer, a log included.
const ANSWER_WITHIN: Duration = Duration::from_secs(45);
/// The largest answer, in bytes.
const MAX_ANSWER: usize = 8 << 20;
/// How much of a log's end is kept, and how much is read to get there, in bytes.
const LOG_END: usize = 16 << 10;
const MAX_LOG: usize = 256 << 20;

pub(super) struct Http {
    client: OnceCell<Client>,
    calls: AtomicU64,
    pauses: Pauses,
    pub(super) etags: Etags,
    pub(super) secrets: Arc<Secrets>,
}

impl Http {
    pub(super) fn new(secrets: Arc<Secrets>) -> Self {
        let (client, calls, pauses, etags) = Default::default();
        Self { client, calls, pauses, etags, secrets }
    }

    pub(super) fn calls(&self) -> u64 {
        self.calls.load(Ordering::Relaxed)
    }

    /// Sends one request, unless its server has asked for a pause. It follows no redirect.
    pub(super) async fn send(&self, request: Request) -> Result<Response, Error> {
        if let Some(left) = self.pauses.left(&request.url().origin(), clock::now()) {
            return Err(Error::RateLimited(left));
        }
        let client = self.client.get_or_try_init(build).await?;
        self.calls.fetch_add(1, Ordering::Relaxed);
        client.execute(request).await.map_err(unreachable)
    }

    /// Reads a whole answer, and starts the pause that it asks for.
    pub(super) async fn read(&self, mut response: Response) -> Result<Reply, Error> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            if body.len() + chunk.len() > MAX_ANSWER {
                return Err(too_large("answer", MAX_ANSWER));
            }
            body.extend_from_slice(&chunk);
        }
        if !response.status().is_success() {
            // A refusal is quoted, and it may repeat the token.
            body = self.secrets.remove(&String::from_utf8_lossy(&body)).into();
        }
        let reply = Reply::new(response.status(), response.headers(), body);
        match rate::pause(&reply, response.headers(), jiff::Timestamp::now()) {
            Some(pause) => {
                self.pauses.start(response.url().origin(), clock::now(), pause);
                Err(Error::RateLimited(pause))
            }
            None => Ok(reply),
        }
    }

    /// Reads a log, and keeps only its end.
    pub(super) async fn read_end(&self, mut response: Response) -> Result<String, Error> {
        let (mut end, mut size) = (Vec::new(), 0);
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            size += chunk.len();
            if size > MAX_LOG {
                return Err(too_large("log", MAX_LOG));
            }
            end.extend_from_slice(&chunk);
            // More is held than is given, so that a secret across the cut is still whole.
            end.drain(..end.len().saturating_sub(2 * LOG_END));
        }
        let mut text = self.secrets.remove(&String::from_utf8_lossy(&end));
        Ok(text.split_off(text.ceil_char_boundary(text.len().saturating_sub(LOG_END))))
    }
}

/// Adds steps to an address. Each is escaped, so that it stays one step.
pub(super) fn under(url: &Url, steps: impl IntoIterator<Item: AsRef<str>>) -> Url {
    let mut url = url.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(steps);
    }
    url
}

async fn build() -> Result<Client, Error> {
    // This reads the system's roots from disk.
    let built = tokio::task::spawn_blocking(|| {
        let client = ringclaw_proxy::http_client().user_agent(USER_AGENT);
        client.connect_timeout(CONNECT_WITHIN).timeout(ANSWER_WITHIN).build()
    });
    built.await.map_err(|error| Error::Unreachable(error.to_string()))?.map_err(unreachable)
}

/// The address is left out, since a log's is signed.
fn unreachable(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let cause = iter::successors(error.source(), |&cause| cause.source()).last();
    Error::Unreachable(cause.map_or_else(|| error.to_string(), ToString::to_string))
}

fn too_large(what: &str, limit: usize) -> Error {
    let limit = limit >> 20;
    Error::Refused(format!("the forge's {what} is over {limit} MiB; read it on the forge"))
}
