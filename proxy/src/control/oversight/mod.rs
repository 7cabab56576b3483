//! How `ringclaw status` and `revoke` reach a proxy that was started by hand: a socket in `proxies/` in
//! RingClaw's home.
//!
//! A connection carries one line of JSON each way. No [`Request`] can widen what a session may do.

mod endpoint;
mod folder;

use std::io;
use std::time::Duration;

use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::time::timeout;

pub(crate) use self::endpoint::{Call, Endpoint};
use self::folder::Folder;
use crate::{Home, MAX_FRAME, Role};

const VERSION: u32 = 1;
const STATUS_WITHIN: Duration = Duration::from_secs(2);
/// This is longer than the time in which an agent must confirm a demotion.
const REVOKE_WITHIN: Duration = Duration::from_secs(7);

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
enum Request {
    Status,
    Revoke { stop: bool },
}

/// What one proxy answered, or why it did not.
#[derive(Debug)]
pub struct Answer<T> {
    pub pid: u32,
    pub outcome: io::Result<T>,
}

/// A proxy, as `ringclaw status` shows it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub agent: String,
    /// Where it was started.
    pub folder: String,
    /// The sandbox's backend.
    pub sandbox: Option<String>,
    pub sessions: Vec<SessionReport>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionReport {
    pub session_id: String,
    pub role: Option<Role>,
    pub mode: Option<String>,
    /// What is left of its grant, in seconds.
    pub grant_expires_in: Option<u64>,
    pub busy: bool,
}

/// What a revoke ended in one proxy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Narrowed {
    pub was_granted: bool,
    pub demoted: usize,
    /// Sessions that were dropped because they did not confirm the demotion.
    pub dropped: usize,
    /// Elevations ended.
    pub lowered: usize,
    /// Sessions whose turn was cancelled.
    pub stopped: usize,
}

/// Asks every proxy that was started by hand what it is doing.
pub async fn status(home: &Home) -> io::Result<Vec<Answer<Report>>> {
    ask_all(home, Request::Status, STATUS_WITHIN).await
}

/// Ends every grant in those proxies, and with `stop` every turn.
pub async fn revoke(home: &Home, stop: bool) -> io::Result<Vec<Answer<Narrowed>>> {
    ask_all(home, Request::Revoke { stop }, REVOKE_WITHIN).await
}

/// Asks all proxies at once, so that one which hangs holds up no other.
async fn ask_all<T: DeserializeOwned>(
    home: &Home,
    request: Request,
    limit: Duration,
) -> io::Result<Vec<Answer<T>>> {
    let folder = match Folder::open(home) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        opened => opened?,
    };
    let entries = folder.entries()?;
    let asked = entries.iter().map(async |entry| {
        let outcome = match folder.connect(entry).await.transpose()? {
            Ok(stream) => timeout(limit, ask(stream, request)).await.unwrap_or_else(|_| {
                Err(io::Error::other(format!("no answer in {} seconds", limit.as_secs())))
            }),
            Err(error) => Err(error),
        };
        // One that has ended meanwhile has nothing to report or revoke.
        let has_ended = outcome.is_err() && matches!(folder.connect(entry).await, Ok(None));
        (!has_ended).then_some(Answer { pid: entry.pid, outcome })
    });
    Ok(join_all(asked).await.into_iter().flatten().collect())
}

async fn ask<T: DeserializeOwned>(mut stream: UnixStream, request: Request) -> io::Result<T> {
    send(&mut stream, request).await?;
    receive(&mut stream, MAX_FRAME).await
}

async fn send(stream: &mut UnixStream, body: impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(&Versioned { version: VERSION, body })?;
    line.push(b'\n');
    stream.write_all(&line).await
}

/// Reads a line of at most `limit` bytes.
async fn receive<T: DeserializeOwned>(stream: &mut UnixStream, limit: usize) -> io::Result<T> {
    let mut line = Vec::new();
    BufReader::new(stream.take(limit as u64)).read_until(b'\n', &mut line).await?;
    // Any version will do that has the fields: a revoke must reach a proxy from before an upgrade.
    Ok(serde_json::from_slice::<Versioned<T>>(&line)?.body)
}
