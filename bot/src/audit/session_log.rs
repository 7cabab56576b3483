//! Each owner's session's last commands and refusals, which `/log` shows.
//!
//! They are kept apart from the audit log, which loses every secret that the bot knows. Whoever could
//! read that could test a guess, by having their agent run it.

use std::fs;
use std::io::{self, ErrorKind::NotFound};
use std::sync::Arc;

use jiff::Timestamp;
use ringclaw_proxy::audit::{AuditFile, Kind, clip, clipped_start};
use ringclaw_proxy::secrets::Secrets;
use ringclaw_proxy::store::create_private;
use ringclaw_proxy::{Home, SessionId};
use serde::{Deserialize, Serialize};

use crate::identity::Session;

/// The size at which a session's file takes the place of its one older file, in bytes.
const MAX_SIZE: u64 = 32 << 10;
/// Past this many files, those that were written longest ago are removed.
const MAX_FILES: usize = 4096;

/// Writes one session's log.
pub(crate) struct SessionLog {
    home: Home,
    file: AuditFile,
    person: String,
    /// Those that the session's replies lose.
    secrets: Arc<Secrets>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    /// `CHANNEL:ID`.
    pub(crate) person: String,
    pub(crate) what: Happening,
    pub(crate) text: String,
    /// Whether the text went on past what an event holds.
    pub(crate) is_cut: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Happening {
    Command,
    HostCommand,
    NotApproved,
    RefusedByPolicy,
    RefusedConnection,
}

#[derive(Deserialize)]
pub(crate) struct Line {
    pub(crate) time: Timestamp,
    #[serde(flatten)]
    pub(crate) entry: Entry,
}

impl SessionLog {
    pub(crate) fn new(home: &Home, session: &Session, secrets: Arc<Secrets>) -> Self {
        let (file, person) = (file(home, session.id), session.sender.person());
        Self { home: home.clone(), file, person, secrets }
    }

    /// Adds the event if it is a command or a refusal, and logs a failure.
    pub(crate) fn note(&self, event: &Kind) {
        let Some((what, text)) = describe(event) else { return };
        let start = clipped_start(&text);
        // The last word of a text that was cut may be half a secret, which would not be recognised.
        let kept = start.map_or(&*text, |it| it.trim_end_matches(|c: char| !c.is_whitespace()));
        let (person, is_cut) = (self.person.clone(), start.is_some());
        let entry = Entry { person, what, text: self.secrets.remove(kept), is_cut };
        if let Err(error) = self.append(&entry) {
            tracing::warn!(%error, "cannot write a session's log");
        }
    }

    fn append(&self, entry: &Entry) -> io::Result<()> {
        if !self.file.path().exists() {
            create_private(self.home.session_logs())?;
            let home = self.home.clone();
            tokio::task::spawn_blocking(move || remove_oldest(&home, MAX_FILES));
        }
        self.file.append([entry])
    }

    /// Reads a session's log, oldest first. A line that a crash has cut short is left out.
    pub(crate) fn read(home: &Home, id: SessionId) -> io::Result<Vec<Line>> {
        let ((current, older), mut lines) = (file(home, id).paths(), Vec::new());
        for path in older.into_iter().chain([current]) {
            let bytes = match fs::read(path) {
                Err(error) if error.kind() == NotFound => continue,
                read => read?,
            };
            let texts = bytes.split(|&byte| byte == b'\n');
            lines.extend(texts.filter_map(|text| serde_json::from_slice::<Line>(text).ok()));
        }
        Ok(lines)
    }
}

fn file(home: &Home, id: SessionId) -> AuditFile {
    AuditFile::at(home.session_logs().join(format!("{id}.jsonl")), MAX_SIZE, 1)
}

fn describe(event: &Kind) -> Option<(Happening, String)> {
    Some(match event {
        Kind::ToolCall { is_command: true, tool, target, .. } => {
            (Happening::Command, target.as_ref().unwrap_or(tool).clone())
        }
        Kind::HostCommand { command, .. } => (Happening::HostCommand, clip(command)),
        Kind::RequestRefused { target } => (Happening::NotApproved, target.clone()),
        Kind::ToolCallDenied { reason, .. } | Kind::PolicyDenied { reason, .. } => {
            (Happening::RefusedByPolicy, reason.clone())
        }
        Kind::ToolPolicy { tool, key, .. } => {
            (Happening::RefusedByPolicy, format!("{key} does not allow the tool {tool}"))
        }
        Kind::NetworkDenied { target, reason, .. } => {
            (Happening::RefusedConnection, format!("{target}: {reason}"))
        }
        _ => return None,
    })
}

fn remove_oldest(home: &Home, most: usize) -> io::Result<()> {
    let mut files = Vec::from_iter(fs::read_dir(home.session_logs())?.flatten());
    if let excess @ 1.. = files.len().saturating_sub(most) {
        files.sort_by_cached_key(|file| file.metadata().and_then(|it| it.modified()).ok());
        files.iter().take(excess).try_for_each(|file| fs::remove_file(file.path()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    fn log(home: &Home, secret: &str) -> SessionLog {
        let secrets = Arc::new(Secrets::new([secret.into()]));
        SessionLog {
            home: home.clone(),
            file: file(home, SessionId(1)),
            person: "".into(),
            secrets,
        }
    }

    #[tokio::test]
    async fn a_flood_keeps_the_last_entries_in_two_small_files_and_no_half_of_a_secret() {
        let folder = tempfile::tempdir().unwrap();
        let (home, secret) = (Home::at(folder.path()), "s3cret-".repeat(10));
        for n in 0..100 {
            let target = clip(&format!("{n} {} {secret}", "x".repeat(1970)));
            log(&home, &secret).note(&Kind::RequestRefused { target });
        }
        let lines = SessionLog::read(&home, SessionId(1)).unwrap();
        assert!((16..40).contains(&lines.len()), "{}", lines.len());
        let last = &lines.last().unwrap().entry;
        assert!(last.is_cut && last.text.starts_with("99 x") && last.text.ends_with("x "));
    }

    #[test]
    fn only_the_files_that_were_written_longest_ago_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        create_private(home.session_logs()).unwrap();
        let files = [("1", 30), ("2", 10), ("3", 20)].map(|(name, seconds)| {
            let (path, time) = (home.session_logs().join(name), Duration::from_secs(seconds));
            fs::File::create(&path).unwrap().set_modified(UNIX_EPOCH + time).unwrap();
            path
        });
        remove_oldest(&home, 2).unwrap();
        assert_eq!(files.map(|path| path.exists()), [true, false, true]);
    }
}
