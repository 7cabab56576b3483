//! `sessions.json` in the home: the ACP session in which each conversation goes on.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use ringclaw_proxy::{Home, Role, SessionKey};
use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::fleet::SessionSpec;
use crate::lock;

const VERSION: u32 = 1;
/// Past this, the one whose agent was started longest ago is forgotten.
const MAX_BOOKMARKS: usize = 4096;

pub(crate) struct Bookmarks {
    path: PathBuf,
    file: Mutex<File>,
}

#[derive(Serialize, Deserialize)]
struct File {
    version: u32,
    sessions: Vec<Bookmark>,
}

#[derive(Serialize, Deserialize)]
struct Bookmark {
    conversation: String,
    /// Every operator's direct chat has the same key, on whichever channel.
    #[serde(default)]
    sender: String,
    /// What was said to an owner must not come back for a guest, nor the other way round.
    role: Role,
    session_id: String,
    /// A session goes on only in the folder where it began.
    workspace: Option<String>,
}

impl Bookmarks {
    /// A file that cannot be used is set aside, and every conversation starts afresh.
    pub(crate) fn open(home: &Home) -> io::Result<Self> {
        let path = home.path().join("sessions.json");
        let sessions = match read(&path) {
            Ok(sessions) => sessions,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            Err(error) => {
                let kept = path.with_added_extension("bad");
                std::fs::rename(&path, &kept)?;
                warn!(%error, ?kept, "cannot use sessions.json; conversations start afresh");
                Vec::new()
            }
        };
        Ok(Self { path, file: Mutex::new(File { version: VERSION, sessions }) })
    }

    pub(super) fn get(&self, spec: &SessionSpec) -> Option<String> {
        let file = lock(&self.file);
        let mark = file.sessions.iter().find(|mark| mark.is_of(spec))?;
        let here = spec.agent.workspace.to_string_lossy();
        mark.workspace
            .as_ref()
            .is_none_or(|folder| *folder == here)
            .then(|| mark.session_id.clone())
    }

    pub(super) fn set(&self, spec: &SessionSpec, session_id: Option<&str>) {
        if spec.session.aside.is_some() {
            return;
        }
        let mut file = lock(&self.file);
        file.sessions.retain(|mark| !mark.is_of(spec));
        file.sessions.extend(session_id.map(|id| Bookmark {
            conversation: spec.session.key.to_string(),
            sender: spec.session.sender.id.clone(),
            role: spec.role(),
            session_id: id.into(),
            workspace: Some(spec.agent.workspace.to_string_lossy().into()),
        }));
        let excess = file.sessions.len().saturating_sub(MAX_BOOKMARKS);
        file.sessions.drain(..excess);
        self.save(&file);
    }

    pub(super) fn guests(&self) -> Vec<SessionKey> {
        let file = lock(&self.file);
        let theirs = file.sessions.iter().filter(|mark| mark.role == Role::Guest);
        theirs.map(|mark| mark.conversation.as_str().into()).collect()
    }

    pub(super) fn forget_guest(&self, key: &SessionKey) {
        let mut file = lock(&self.file);
        let is_theirs =
            |mark: &mut Bookmark| mark.role == Role::Guest && mark.conversation == key.as_str();
        if file.sessions.extract_if(.., is_theirs).count() > 0 {
            self.save(&file);
        }
    }

    fn save(&self, file: &File) {
        if let Err(error) = crate::store(&self.path, file) {
            warn!(%error, "cannot write sessions.json; a restart will miss this change");
        }
    }
}

impl Bookmark {
    fn is_of(&self, spec: &SessionSpec) -> bool {
        spec.session.aside.is_none()
            && self.conversation == spec.session.key.as_str()
            && self.sender == spec.session.sender.id
            && self.role == spec.role()
    }
}

fn read(path: &Path) -> io::Result<Vec<Bookmark>> {
    match serde_json::from_slice(&std::fs::read(path)?)? {
        File { version: VERSION, sessions } => Ok(sessions),
        File { version, .. } => Err(io::Error::other(format!("unknown version {version}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agents::AgentCatalog;
    use crate::channels::Chat;
    use crate::config::tests::read;
    use crate::identity::{Sender, Session};

    fn ann(role: Role) -> SessionSpec {
        person("ann", role)
    }

    /// Everyone here has the same session key.
    fn person(id: &str, role: Role) -> SessionSpec {
        let config = read("{agent_workspace: '/', agents: {a: {command: 'sh'}}}").unwrap();
        let agent = AgentCatalog::new(&Home::at(Path::new("/")), config).unwrap().default;
        let chat = Chat { id: "1".into(), direct: true };
        let sender =
            Sender { channel: "local", chat, id: id.into(), role, is_sole_operator: false };
        let key = "agent:a:local:direct:1:ann".into();
        let conversation = Session { sender, agent: "a".into(), key, aside: None, thread: None };
        SessionSpec {
            session: conversation,
            agent,
            throw_away: false,
            briefing: None,
            audience: None,
        }
    }

    #[test]
    fn a_session_comes_back_only_for_the_sender_and_role_that_had_it() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Bookmarks::open(&Home::at(folder.path())).unwrap();
        open().set(&ann(Role::Owner), Some("s1"));
        assert_eq!(open().get(&ann(Role::Owner)).as_deref(), Some("s1"));
        assert_eq!(open().get(&ann(Role::Guest)), None);
        assert_eq!(open().get(&person("other", Role::Owner)), None);
    }

    #[test]
    fn a_damaged_or_newer_file_is_set_aside_whole() {
        for text in ["", r#"{"version": 1, "sess"#, r#"{"version": 2, "sessions": []}"#] {
            let folder = tempfile::tempdir().unwrap();
            std::fs::write(folder.path().join("sessions.json"), text).unwrap();
            Bookmarks::open(&Home::at(folder.path())).unwrap().set(&ann(Role::Owner), Some("s1"));
            let kept = std::fs::read_to_string(folder.path().join("sessions.json.bad")).unwrap();
            assert_eq!(kept, text);
        }
    }
}
