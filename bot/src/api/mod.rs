//! The loopback API, through which the host approves, revokes and chats.

mod attached;
mod client;
mod endpoint;

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use ringclaw_proxy::Role;
use ringclaw_proxy::control::Level;
use serde::{Deserialize, Serialize};

pub(crate) use self::attached::WithFiles;
pub use self::client::{Client, Error, Replies};
pub(crate) use self::endpoint::Endpoint;
pub use crate::authority::{Challenge, Outcome, Verdict};
pub use crate::channels::Post;
pub use crate::channels::local::{Seat, Speaker};
use crate::channels::ringcentral::Connection;
pub use crate::fleet::Confinement;
pub use crate::overview::Listed;
use crate::words::duration;

pub(crate) const TOKEN_HEADER: &str = "x-ringclaw-token";
/// A request with this header also gets the turn's progress among its replies.
pub(crate) const PROGRESS_HEADER: &str = "x-ringclaw-progress";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub pid: u32,
    pub channels: Vec<String>,
    pub ringcentral: Connection,
    /// Whose turns do not start because their replies could not be posted, and why.
    pub posting: Option<String>,
    pub agent: String,
    /// Whether the config gives owners full access with no grant.
    pub static_full_access: bool,
    pub grant: Option<GrantStatus>,
    /// Includes the elevations of sessions whose agent is not running.
    pub elevations: Vec<ElevationStatus>,
    pub pending_challenges: usize,
    pub sessions: Vec<SessionStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GrantStatus {
    /// The time left, in seconds.
    pub expires_in: u64,
    pub expires_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ElevationStatus {
    pub conversation: String,
    pub sender_id: String,
    pub level: Level,
    /// The time left, in seconds.
    pub expires_in: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionStatus {
    pub conversation: String,
    pub role: Role,
    /// `None` while no agent runs for it, and for an agent with no modes.
    pub mode: Option<String>,
    /// `None` while no agent runs for it.
    pub sandbox: Option<Confinement>,
    /// As the proxy reports it; `None` while no agent runs for it.
    pub elevated: Option<Level>,
    pub busy: bool,
}

/// What a revoke ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revoked {
    pub was_granted: bool,
    /// How many sessions went back to their default mode.
    pub demoted: usize,
    /// How many sessions were ended because they would not go back.
    pub dropped: usize,
    /// How many elevations ended.
    pub lowered: usize,
    /// How many turns were cancelled.
    pub stopped: usize,
}

/// The way to a session's own server.
#[derive(Debug, Serialize, Deserialize)]
pub struct Forwarded {
    pub socket: std::path::PathBuf,
}

/// The body of every refusal.
#[derive(Serialize, Deserialize)]
pub(crate) struct Problem {
    pub(crate) error: String,
}

impl fmt::Display for GrantStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let left = duration::format(Duration::from_secs(self.expires_in));
        write!(f, "granted until {} ({left} left)", self.expires_at)
    }
}

impl fmt::Display for ElevationStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let left = duration::format(Duration::from_secs(self.expires_in));
        write!(f, "{} for {} in {} ({left} left)", self.level, self.sender_id, self.conversation)
    }
}

impl fmt::Display for Revoked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.was_granted {
            "Full-access revoked."
        } else {
            "No grant was active."
        })?;
        let counts = [
            ("Sessions demoted", self.demoted),
            ("Sessions dropped", self.dropped),
            ("Elevations ended", self.lowered),
            ("Turns stopped", self.stopped),
        ];
        let mut counts = counts.into_iter().filter(|&(_, count)| count > 0);
        counts.try_for_each(|(what, count)| write!(f, " {what}: {count}."))
    }
}

/// The answer to `POST /api/send`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Sent {
    /// If this is false, the bot goes on trying.
    pub delivered: bool,
}
