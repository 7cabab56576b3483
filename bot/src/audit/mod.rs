//! The audit log: `audit.jsonl` in the home, and the same events in the ordinary log.

mod session_log;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use ringclaw_proxy::audit::{AuditFile, Event};
use ringclaw_proxy::control::Level;
use ringclaw_proxy::secrets::Secrets;
use ringclaw_proxy::{Home, Role, SessionId};
use serde::Serialize;
use tracing::{error, info, warn};

pub(crate) use self::session_log::{Happening, Line, SessionLog};

/// What the bot itself did. The proxies' [`Event`]s tell the rest.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Record<'a> {
    BotStarted {
        pid: u32,
    },
    BotStopped,
    ChallengeIssued {
        challenge_id: &'a str,
        intent: &'a str,
        requester_id: &'a str,
    },
    /// `how` is `host` or `code`, and `by` is `host` or the sender's id.
    ChallengeApproved {
        challenge_id: &'a str,
        by: &'a str,
        how: &'a str,
    },
    ChallengeDenied {
        challenge_id: &'a str,
    },
    CodeRefused {
        sender_id: &'a str,
        reason: &'a str,
    },
    FactorEnrolled {
        kinds: &'a str,
    },
    FactorUnenrolled,
    FactorLocked,
    FactorUnlocked,
    PullRequestSaved {
        sender_id: &'a str,
        url: &'a str,
        commit: &'a str,
    },
    PullRequestMerged {
        sender_id: &'a str,
        url: &'a str,
        commit: &'a str,
    },
    ChallengeExpired {
        challenge_id: &'a str,
    },
    GrantStarted {
        challenge_id: &'a str,
        ttl: &'a str,
        expires_at: Timestamp,
    },
    GrantRevoked {
        by: &'a str,
    },
    GrantExpired,
    ElevationStarted {
        conversation: &'a str,
        sender_id: &'a str,
        level: Level,
    },
    ElevationEnded {
        conversation: &'a str,
        sender_id: &'a str,
        by: &'a str,
    },
    HostSaved {
        challenge_id: &'a str,
        host: &'a str,
        key: &'a str,
    },
    ConfigReloaded {
        by: &'a str,
        ended: usize,
    },
    Action {
        action: &'a str,
        sender_id: &'a str,
        origin: &'a str,
        target: &'a str,
        done: bool,
    },
    TurnEnded(&'a TurnEnd<'a>),
    TurnUndone {
        conversation: &'a str,
        sender_id: &'a str,
        branch: Option<&'a str>,
        files: usize,
    },
    TurnRedone {
        conversation: &'a str,
        sender_id: &'a str,
        branch: Option<&'a str>,
        files: usize,
    },
    BranchPushed {
        sender_id: &'a str,
        branch: &'a str,
        commit: &'a str,
        remote: &'a str,
    },
    RequestAnswered {
        conversation: &'a str,
        sender_id: &'a str,
        request: u64,
        answer: &'a str,
    },
    HostPosted {
        chat_id: &'a str,
    },
    CommandRefused {
        sender_id: &'a str,
        chat_id: &'a str,
        reason: &'a str,
    },
}

#[derive(Serialize)]
pub(crate) struct TurnEnd<'a> {
    pub(crate) session_number: SessionId,
    pub(crate) conversation: String,
    pub(crate) sender_id: &'a str,
    pub(crate) role: Role,
    pub(crate) by_job: bool,
    /// Why the turn ended.
    pub(crate) cause: &'a str,
    pub(crate) seconds: u64,
    /// How many files it changed, if that is known.
    pub(crate) files: Option<usize>,
    /// The first of those files.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) paths: Vec<String>,
}

pub(crate) struct Audit {
    file: AuditFile,
    secrets: Arc<Secrets>,
}

impl Audit {
    pub(crate) fn new(home: &Home, secrets: Arc<Secrets>) -> Self {
        Self { file: AuditFile::of(home), secrets }
    }

    pub(crate) fn record(&self, record: Record<'_>) {
        record.log();
        report(self.file.append([&record]));
    }

    /// Records an event or fails. Use it for what must not happen unless it is logged.
    pub(crate) fn try_record(&self, record: Record<'_>) -> io::Result<()> {
        self.file.append([&record]).inspect(|()| record.log())
    }

    /// Records a proxy's event, whose command or path may quote a secret.
    pub(crate) fn relay(&self, event: &Event) {
        report(event.without(&self.secrets).map_err(Into::into).and_then(|event| {
            event.log();
            self.file.append([event])
        }));
    }
}

/// The audit log, and those of its rotated files that exist, oldest first.
pub fn audit_files(home: &Home) -> (PathBuf, Vec<PathBuf>) {
    AuditFile::of(home).paths()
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
            Self::ChallengeApproved { challenge_id, by, how } => {
                info!(challengeID = challenge_id, by, how, "oob: challenge approved");
            }
            Self::CodeRefused { sender_id, reason } => warn!(sender_id, reason, "code refused"),
            Self::FactorEnrolled { kinds } => info!(kinds, "second factor enrolled"),
            Self::FactorUnenrolled => info!("second factor unenrolled"),
            Self::FactorLocked => warn!("second factor locked"),
            Self::FactorUnlocked => info!("second factor unlocked"),
            Self::PullRequestSaved { sender_id, url, commit } => {
                info!(sender_id, url, commit, "pull request saved");
            }
            Self::PullRequestMerged { sender_id, url, commit } => {
                info!(sender_id, url, commit, "pull request merged");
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
            Self::TurnEnded(TurnEnd {
                session_number, conversation, by_job, cause, files, ..
            }) => {
                info!(%session_number, conversation, by_job, cause, files, "turn ended");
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
