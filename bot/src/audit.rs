//! The audit log: `audit.jsonl` in the home, and the same events in the ordinary log.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use ringclaw_proxy::Home;
use ringclaw_proxy::audit::Event;
use ringclaw_proxy::control::Level;
use serde::Serialize;
use tracing::{error, info, warn};

use crate::secrets::Secrets;

const FILE: &str = "audit.jsonl";
const VERSION: u32 = 1;
/// The size at which the file is rotated, in bytes.
const MAX_SIZE: u64 = 8 << 20;
const ROTATED_FILES: u32 = 4;

/// What the bot itself did. The proxies' [`Event`]s tell the rest.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Record<'a> {
    BotStarted { pid: u32 },
    BotStopped,
    ChallengeIssued { challenge_id: &'a str, intent: &'a str, requester_id: &'a str },
    ChallengeApproved { challenge_id: &'a str },
    ChallengeDenied { challenge_id: &'a str },
    ChallengeExpired { challenge_id: &'a str },
    GrantStarted { challenge_id: &'a str, ttl: &'a str, expires_at: Timestamp },
    GrantRevoked { by: &'a str },
    GrantExpired,
    ElevationStarted { conversation: &'a str, sender_id: &'a str, level: Level },
    ElevationEnded { conversation: &'a str, sender_id: &'a str, by: &'a str },
    HostSaved { challenge_id: &'a str, host: &'a str, key: &'a str },
    ConfigReloaded { by: &'a str, ended: usize },
    Action { action: &'a str, sender_id: &'a str, origin: &'a str, target: &'a str, done: bool },
    TurnUndone { conversation: &'a str, sender_id: &'a str, branch: Option<&'a str>, files: usize },
    TurnRedone { conversation: &'a str, sender_id: &'a str, branch: Option<&'a str>, files: usize },
    BranchPushed { sender_id: &'a str, branch: &'a str, commit: &'a str, remote: &'a str },
    RequestAnswered { conversation: &'a str, sender_id: &'a str, request: u32, answer: &'a str },
    HostPosted { chat_id: &'a str },
    CommandRefused { sender_id: &'a str, chat_id: &'a str, reason: &'a str },
}

#[derive(Serialize)]
struct Line<T> {
    version: u32,
    time: Timestamp,
    #[serde(flatten)]
    event: T,
}

pub(crate) struct Audit {
    path: PathBuf,
    secrets: Arc<Secrets>,
}

impl Audit {
    pub(crate) fn new(home: &Home, secrets: Arc<Secrets>) -> Self {
        Self { path: home.path().join(FILE), secrets }
    }

    pub(crate) fn record(&self, record: Record<'_>) {
        record.log();
        report(self.append(&record));
    }

    /// For what must not happen off the record.
    pub(crate) fn try_record(&self, record: Record<'_>) -> io::Result<()> {
        self.append(&record).inspect(|()| record.log())
    }

    /// Records a proxy's event, whose command or path may quote a secret.
    pub(crate) fn relay(&self, event: &Event) {
        report(self.without_secrets(event).and_then(|event| {
            event.log();
            self.append(&event)
        }));
    }

    fn without_secrets(&self, event: &Event) -> io::Result<Event> {
        let mut value = serde_json::to_value(event)?;
        let fields = value.as_object_mut().into_iter().flatten();
        for (_, field) in fields.filter(|(name, _)| *name != "event") {
            self.secrets.remove_within(field);
        }
        Ok(serde_json::from_value(value)?)
    }

    /// Opens the file for each line, so that it may be moved or removed at any time.
    fn append(&self, event: impl Serialize) -> io::Result<()> {
        let mut line =
            serde_json::to_vec(&Line { version: VERSION, time: Timestamp::now(), event })?;
        line.push(b'\n');
        if fs::metadata(&self.path).is_ok_and(|file| file.len() >= MAX_SIZE) {
            self.rotate()?;
        }
        let mut file =
            OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(&self.path)?;
        let (whole, mut last) = (file.metadata()?.len(), [b'\n']);
        file.read_at(&mut last, whole.saturating_sub(1))?;
        if last != [b'\n'] {
            // A crash has left half a line, which must not take this one with it.
            line.insert(0, b'\n');
        }
        // Half a line, as a full disk leaves, would spoil the next one too.
        file.write_all(&line).inspect_err(|_| _ = file.set_len(whole))
    }

    fn rotate(&self) -> io::Result<()> {
        let numbered = |n: u32| self.path.with_added_extension(n.to_string());
        for n in (1..ROTATED_FILES).rev().filter(|&n| numbered(n).exists()) {
            fs::rename(numbered(n), numbered(n + 1))?;
        }
        fs::rename(&self.path, numbered(1))
    }
}

/// The audit log, and those of its rotated files that exist, oldest first.
pub fn audit_files(home: &Home) -> (PathBuf, Vec<PathBuf>) {
    let path = home.path().join(FILE);
    let rotated = (1..=ROTATED_FILES).rev().map(|n| path.with_added_extension(n.to_string()));
    let rotated = rotated.filter(|file| file.exists()).collect();
    (path, rotated)
}

fn report(written: io::Result<()>) {
    if let Err(error) = written {
        error!(%error, "cannot write audit.jsonl; the event is in this log only");
    }
}

impl Record<'_> {
    fn log(&self) {
        match *self {
            Self::BotStarted { pid } => info!(pid, "bot started"),
            Self::BotStopped => info!("bot stopped"),
            Self::ChallengeIssued { challenge_id, intent, requester_id } => {
                let (id, requester) = (challenge_id, requester_id);
                info!(challengeID = id, intent, requesterID = requester, "oob: challenge issued");
            }
            Self::ChallengeApproved { challenge_id } => {
                info!(challengeID = challenge_id, "oob: challenge approved");
            }
            Self::ChallengeDenied { challenge_id } => {
                info!(challengeID = challenge_id, "oob: challenge denied");
            }
            Self::ChallengeExpired { challenge_id } => {
                info!(challengeID = challenge_id, "oob: challenge expired");
            }
            Self::GrantStarted { ttl, expires_at, .. } => {
                warn!(ttl, expiresAt = %expires_at, "oob: ACP full-access granted");
            }
            Self::GrantRevoked { by } => warn!(by, "oob: ACP full-access revoked"),
            Self::GrantExpired => warn!("oob: ACP full-access expired (TTL reached)"),
            Self::ElevationStarted { conversation, sender_id, level } => {
                warn!(conversation, sender_id, %level, "elevation started");
            }
            Self::ElevationEnded { conversation, sender_id, by } => {
                info!(conversation, sender_id, by, "elevation ended");
            }
            Self::HostSaved { host, key, .. } => warn!(host, key, "host saved in the config"),
            Self::ConfigReloaded { by, ended } => info!(by, ended, "config reloaded"),
            Self::Action { action, sender_id, origin, target, done } => {
                info!(action, sender_id, origin, target, done, "action");
            }
            Self::TurnUndone { conversation, sender_id, branch, files } => {
                info!(conversation, sender_id, branch, files, "turn undone");
            }
            Self::TurnRedone { conversation, sender_id, branch, files } => {
                info!(conversation, sender_id, branch, files, "turn redone");
            }
            Self::BranchPushed { sender_id, branch, commit, remote } => {
                info!(sender_id, branch, commit, remote, "branch pushed");
            }
            Self::RequestAnswered { conversation, sender_id, request, answer } => {
                info!(conversation, sender_id, request, answer, "request answered");
            }
            Self::HostPosted { chat_id } => info!(chatID = chat_id, "posted for the host"),
            Self::CommandRefused { sender_id, chat_id, reason } => {
                info!(sender_id, chatID = chat_id, reason, "command refused");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_file_is_rotated_and_the_oldest_goes() {
        let folder = tempfile::tempdir().unwrap();
        let audit = Audit::new(&Home::at(folder.path()), Arc::new(Secrets::new([])));
        for pid in 0..=ROTATED_FILES + 1 {
            audit.try_record(Record::BotStarted { pid }).unwrap();
            OpenOptions::new().write(true).open(&audit.path).unwrap().set_len(MAX_SIZE).unwrap();
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1 + ROTATED_FILES as usize);
        let oldest = fs::read_to_string(folder.path().join("audit.jsonl.4")).unwrap();
        assert!(oldest.lines().next().unwrap().ends_with(r#""event":"bot_started","pid":1}"#));
    }
}
