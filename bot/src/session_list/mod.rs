//! `sessions.json`: every session's id, its person, and the agent's history that it continues.

mod choices;

use std::path::Path;
use std::sync::Mutex;
use std::{fs, io};

use ringclaw_proxy::repository::Branch;
use ringclaw_proxy::store::{Stored, Versioned};
use ringclaw_proxy::{FolderKind, Home, Permits, Place, Role, SessionId, SessionKey};
use serde::{Deserialize, Serialize};

pub(crate) use self::choices::Choices;
use crate::identity::{Conversation, ConversationId, Session};
use crate::lock;

/// The limit on sessions that have had a turn, and separately on those that have not. Past it, the
/// oldest guest's session is forgotten, or else the oldest owner's.
const MAX_SESSIONS: usize = 4096;

pub(crate) struct SessionList {
    file: Stored<Records>,
    records: Mutex<Records>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Records {
    pub(crate) last_id: u64,
    pub(crate) sessions: Vec<Record>,
    #[serde(default)]
    choices: Vec<(ConversationId, Choices)>,
    /// Sessions that have an id, but whose agent has never started for a message.
    #[serde(skip)]
    unused: Vec<Record>,
}

impl Versioned for Records {
    const VERSION: u32 = 2;
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) id: SessionId,
    /// The key as it prints, for whoever reads the file.
    name: String,
    pub(crate) key: SessionKey,
    /// The sender's id. The key may lack it, since every operator's direct chat has the same key.
    pub(crate) sender: String,
    /// What was said to an owner must not come back for a guest, nor the other way round.
    pub(crate) role: Role,
    pub(crate) folder: String,
    pub(crate) attachments: String,
    /// The agent's own id for the history.
    pub(crate) acp_id: Option<String>,
    /// A history stays on its own side of the sandbox. Releases before 0.3 did not note the side.
    is_sandboxed: Option<bool>,
    /// What the folder was when the session began. A `git init` must not move it to a branch.
    is_in_repository: Option<bool>,
}

/// Where a message would run now.
pub(crate) struct Workplace<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) kind: FolderKind,
    pub(crate) permits: &'a Permits,
}

impl SessionList {
    pub(crate) fn open(home: &Home) -> Self {
        let (file, records) = Stored::<Records>::open(home.sessions());
        let mut records = records.unwrap_or_default();
        // Skip ids that folders on disk still use: if the list was lost, a new session must not get
        // another person's files.
        let folders = [home.attachments(), home.checkpoints()].map(fs::read_dir);
        let names = folders.into_iter().flatten().flatten().flatten().map(|it| it.file_name());
        let named = names.filter_map(|name| name.to_str()?.parse::<u32>().ok()).map(u64::from);
        let on_branches = Branch::sessions(home);
        for record in records.sessions.iter_mut().filter(|it| on_branches.contains(&it.id)) {
            record.is_sandboxed.get_or_insert(true);
        }
        records.last_id =
            named.chain(on_branches.iter().map(|id| id.0)).fold(records.last_id, u64::max);
        Self { file, records: Mutex::new(records) }
    }

    /// Returns the conversation's session in this folder, and creates one if there is none.
    pub(crate) fn current(
        &self,
        conversation: Conversation,
        place: Place,
        Workplace { folder, kind, permits }: Workplace<'_>,
    ) -> Session {
        let Conversation { sender, agent, thread } = conversation;
        let (key, name) = (SessionKey::new(&agent, place), folder.to_string_lossy());
        let wanted = Record::new(SessionId(0), key, &sender.id, sender.role, &name);
        let fits = |record: &Record| match record.is_sandboxed {
            Some(was) => was == permits.is_sandboxed(),
            // With no `sandbox.mode`, those releases ran an owner's agent on the host.
            None => permits.default_sandbox_key().is_none(),
        };
        let Record { id, key, attachments, is_in_repository, .. } =
            lock(&self.records).find_or_add(wanted, fits);
        let folder_kind = FolderKind {
            is_in_repository: is_in_repository.unwrap_or(kind.is_in_repository),
            ..kind
        };
        Session { id, key, sender, agent, thread, folder: folder.into(), folder_kind, attachments }
    }

    /// Whether the session is known to have ended.
    pub(crate) fn lacks(&self, id: SessionId) -> bool {
        let records = lock(&self.records);
        self.file.obstacle().is_none() && records.sessions.iter().all(|record| record.id != id)
    }

    pub(crate) fn acp_id(&self, id: SessionId) -> Option<String> {
        lock(&self.records).sessions.iter().find(|record| record.id == id)?.acp_id.clone()
    }

    /// Whether the latest session in this one's place and folder has a history from outside the sandbox.
    pub(crate) fn follows_unsandboxed(&self, session: &Session) -> bool {
        let (ours, records) = (Record::of(session), lock(&self.records));
        let latest =
            records.sessions.iter().rfind(|it| it.is_beside(&ours) && it.folder == ours.folder);
        latest.is_some_and(|it| {
            it.id != ours.id && it.acp_id.is_some() && it.is_sandboxed != Some(true)
        })
    }

    /// Saves the session, so that it outlasts the bot. The future waits for the disk.
    pub(crate) fn keep(
        &self,
        session: &Session,
        is_sandboxed: bool,
        acp_id: Option<&str>,
    ) -> impl Future<Output = io::Result<()>> + use<> {
        let (acp_id, is_sandboxed) = (acp_id.map(Into::into), Some(is_sandboxed));
        let record = Record { acp_id, is_sandboxed, ..Record::of(session) };
        let mut records = lock(&self.records);
        // A guest has one history in each place, whatever the folder is.
        records.remove(|old| {
            old.id == record.id || (old.role == Role::Guest && old.is_beside(&record))
        });
        if records.sessions.len() >= MAX_SESSIONS {
            let guests = records.sessions.iter().position(|old| old.role == Role::Guest);
            records.sessions.remove(guests.unwrap_or(0));
        }
        records.sessions.push(record);
        self.file.save(&records)
    }

    pub(crate) fn end(&self, id: SessionId) -> impl Future<Output = io::Result<()>> + use<> {
        let mut records = lock(&self.records);
        records.remove(|record| record.id == id);
        self.file.save(&records)
    }

    pub(crate) fn guests(&self) -> Vec<SessionKey> {
        let records = lock(&self.records);
        let theirs = records.sessions.iter().filter(|record| record.role == Role::Guest);
        theirs.map(|record| record.key.clone()).collect()
    }

    /// Forgets a guest's history, and waits for the disk. It blocks.
    pub(crate) fn forget_guest(&self, key: &SessionKey) {
        let mut records = lock(&self.records);
        let Records { sessions, unused, .. } = &mut *records;
        let before = unused.len();
        // Keep the session's id for now, since a turn may be about to begin under it.
        unused.extend(sessions.extract_if(.., |it| it.role == Role::Guest && it.key == *key));
        if unused.len() > before {
            let saved = self.file.save(&records);
            drop(records);
            _ = tokio::runtime::Handle::current().block_on(saved);
        }
    }
}

impl Records {
    fn find_or_add(&mut self, wanted: Record, fits: impl Fn(&Record) -> bool) -> Record {
        let is_it = |record: &Record| record.is_beside(&wanted) && record.folder == wanted.folder;
        if let Some(kept) = self.sessions.iter().rfind(|record| is_it(record) && fits(record)) {
            return kept.clone();
        }
        let id = self.unused.iter().find(|record| is_it(record)).map(|record| record.id);
        let record = self.numbered(id.unwrap_or(SessionId(self.last_id.saturating_add(1))), wanted);
        if id.is_none() {
            self.last_id = record.id.0;
            self.unused.drain(..self.unused.len().saturating_sub(MAX_SESSIONS - 1));
            self.unused.push(record.clone());
        }
        record
    }

    /// Gives a new session its id. The id is also appended to its key, if another session has the
    /// plain key.
    pub(crate) fn numbered(&self, id: SessionId, new: Record) -> Record {
        let is_first = |old: &Record| old.is_beside(&new) && old.key.number.is_none();
        let is_later = new.role == Role::Owner && self.sessions.iter().any(is_first);
        let key = SessionKey { number: is_later.then_some(id), ..new.key };
        Record::new(id, key, &new.sender, new.role, &new.folder)
    }

    fn remove(&mut self, goes: impl Fn(&Record) -> bool) {
        self.sessions.retain(|record| !goes(record));
        self.unused.retain(|record| !goes(record));
    }
}

impl Record {
    pub(crate) fn new(
        id: SessionId,
        key: SessionKey,
        sender: &str,
        role: Role,
        folder: &str,
    ) -> Self {
        let (name, sender, folder) = (key.to_string(), sender.into(), folder.into());
        Self {
            id,
            name,
            key,
            sender,
            role,
            folder,
            attachments: id.to_string(),
            acp_id: None,
            is_sandboxed: None,
            is_in_repository: None,
        }
    }

    fn of(session: &Session) -> Self {
        let Session { id, key, sender, folder, folder_kind, attachments, .. } = session.clone();
        let record = Self::new(id, key, &sender.id, sender.role, &folder.to_string_lossy());
        Self { attachments, is_in_repository: Some(folder_kind.is_in_repository), ..record }
    }

    /// Whether both sessions have the same person, agent and place.
    pub(crate) fn is_beside(&self, other: &Self) -> bool {
        (&self.sender, self.role, &self.key.agent, &self.key.place)
            == (&other.sender, other.role, &other.key.agent, &other.key.place)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channels::Chat;
    use crate::identity::Sender;

    fn current(list: &SessionList, person: &str, role: Role, chat: &str, folder: &str) -> Session {
        let chat = Chat { id: chat.into(), direct: true };
        let sender =
            Sender { channel: "local", chat, id: person.into(), role, is_sole_operator: false };
        let session = Session::main_of(sender);
        let permits = &Permits::of(&Default::default(), &[], &session.context());
        let workplace = Workplace { folder: folder.as_ref(), kind: session.folder_kind, permits };
        list.current(session.conversation(), Place::Main, workplace)
    }

    #[tokio::test]
    async fn a_session_comes_back_only_for_the_sender_and_role_that_had_it() {
        let folder = tempfile::tempdir().unwrap();
        let open = || SessionList::open(&Home::at(folder.path()));
        let list = open();
        list.keep(&current(&list, "ann", Role::Owner, "1", "/"), true, Some("s1")).await.unwrap();
        let list = open();
        let history = |person, role, chat| list.acp_id(current(&list, person, role, chat, "/").id);
        assert_eq!(history("ann", Role::Owner, "1").as_deref(), Some("s1"));
        assert_eq!(history("ann", Role::Owner, "2").as_deref(), Some("s1"));
        assert_eq!(history("ann", Role::Guest, "1"), None);
        assert_eq!(history("other", Role::Owner, "1"), None);
    }

    #[tokio::test]
    async fn a_later_session_in_a_chat_adds_its_number_and_no_number_is_used_twice() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        let (list, mut keys) = (SessionList::open(&home), Vec::new());
        for folder in ["/a", "/b", "/a"] {
            let session = current(&list, "ann", Role::Owner, "1", folder);
            list.keep(&session, true, None).await.unwrap();
            keys.push(session.key.to_string());
        }
        assert_eq!(keys, ["agent:a:main", "agent:a:main:2", "agent:a:main"]);
        list.end(SessionId(2)).await.unwrap();
        let next = || current(&SessionList::open(&home), "bo", Role::Owner, "1", "/").id;
        assert_eq!(next(), SessionId(3));

        fs::create_dir_all(home.attachments().join("7")).unwrap();
        fs::write(home.sessions(), "{").unwrap();
        assert_eq!(next(), SessionId(8));
    }

    #[tokio::test]
    async fn a_damaged_file_is_set_aside_whole_and_a_newer_one_is_left_alone() {
        let newer = r#"{"version": 3, "sessions": []}"#;
        for (text, kept) in
            [("", "json.bad"), (r#"{"version": 2, "sess"#, "json.bad"), (newer, "json")]
        {
            let folder = tempfile::tempdir().unwrap();
            let home = Home::at(folder.path());
            fs::write(home.sessions(), text).unwrap();
            let list = SessionList::open(&home);
            let saved =
                list.keep(&current(&list, "ann", Role::Owner, "1", "/"), true, Some("s1")).await;
            assert_eq!(saved.is_ok(), text != newer);
            assert_eq!(fs::read_to_string(home.sessions().with_extension(kept)).unwrap(), text);
        }
    }
}
