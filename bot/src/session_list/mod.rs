//! `sessions.json`: every session, and what each person has chosen in each chat.

mod record;
mod seats;

use std::sync::Mutex;
use std::{fs, io};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use ringclaw_proxy::repository::Branch;
use ringclaw_proxy::store::{Stored, Versioned};
use ringclaw_proxy::{Home, Permits, Role, SessionId, SessionKey};
use serde::{Deserialize, Serialize};

pub(crate) use self::record::{Choices, PLAN_MODES, Record, State, Thread};
use self::seats::Seat;
use crate::identity::{SeatId, Sender, Session};
use crate::{forges, lock};

/// The limit on sessions that have had a turn, and separately on those that have not. Past it, the
/// oldest of those that matter least is forgotten.
const MAX_SESSIONS: usize = 16_384;

pub(crate) struct SessionList {
    file: Stored<Records>,
    records: Mutex<Records>,
    /// Tells whether an id is the sole operator's, on whichever channel.
    is_operators: Box<dyn Fn(&str) -> bool + Send + Sync>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Records {
    pub(crate) last_id: u64,
    /// The one that was started last comes last.
    pub(crate) sessions: Vec<Record>,
    #[serde(default)]
    seats: Vec<(SeatId, Seat)>,
    /// Sessions that have an id, but that no message has used.
    #[serde(skip)]
    unused: Vec<Record>,
}

impl Versioned for Records {
    const VERSION: u32 = 2;
}

/// A change that holds already, and is on its way to the disk. Dropping this does not stop it.
#[derive(Default)]
pub(crate) struct Saved(Option<BoxFuture<'static, io::Result<()>>>);

impl Saved {
    /// Waits for the disk, and gives a sentence to add to the answer, which is empty if all went well.
    pub(crate) async fn warning(self) -> &'static str {
        let Some(saved) = self.0 else { return "" };
        let warning = " This could not be saved, so a restart would undo it. The log says why.";
        saved.await.map_or(warning, |()| "")
    }
}

impl SessionList {
    pub(crate) fn open(
        home: &Home,
        is_operators: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Self {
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
        records.sessions.shrink_to_fit();
        Self { file, records: Mutex::new(records), is_operators: Box::new(is_operators) }
    }

    /// Returns the session that a message gets by default, and makes one like `wanted` if there is none.
    pub(crate) fn usual(&self, wanted: Record, permits: &Permits) -> Record {
        let mut records = lock(&self.records);
        let is_it = |it: &&Record| it.competes_with(&wanted) && it.state == State::Usual;
        if let Some(kept) =
            records.sessions.iter().filter(is_it).rfind(|it| it.is_on_side_of(permits))
        {
            return kept.clone();
        }
        match records.unused.iter().find(is_it) {
            Some(unused) => records.numbered(unused.id, wanted),
            None => {
                let new = records.numbered(records.next_id(), wanted);
                let excess = records.unused.len().saturating_sub(MAX_SESSIONS - 1);
                records.last_id = new.id.0;
                records.unused.drain(..excess);
                records.unused.push_mut(new).clone()
            }
        }
    }

    /// Stores a new session beside the others. Unless it is a job's, it becomes the usual one.
    pub(crate) fn add(&self, wanted: Record, fill: impl FnOnce(&mut Record)) -> (Record, Saved) {
        let mut records = lock(&self.records);
        // A number that was only held ready may have an agent waiting under it.
        let held =
            records.unused.iter().find(|it| it.competes_with(&wanted) && wanted.job.is_none());
        let id = held.map_or(records.next_id(), |it| it.id);
        let job = wanted.job.clone();
        let mut new = records.numbered(id, wanted);
        (new.job, records.last_id) = (job, records.last_id.max(id.0));
        fill(&mut new);
        records.store(new.clone());
        (new, self.save(&records))
    }

    pub(crate) fn get(&self, id: SessionId) -> Option<Record> {
        lock(&self.records).find(id).cloned()
    }

    /// The session, if it is this sender's. The operator is one person on every channel.
    pub(crate) fn theirs(&self, id: SessionId, sender: &Sender) -> Option<Record> {
        self.get(id).filter(|record| self.is_theirs(record, sender))
    }

    pub(crate) fn is_theirs(&self, record: &Record, sender: &Sender) -> bool {
        (record.role, sender.role) == (Role::Owner, Role::Owner)
            && (record.sender == sender.id
                || (sender.is_sole_operator && (self.is_operators)(&record.sender)))
    }

    /// The owners' sessions, the most lately used first.
    pub(crate) fn of_owners(&self) -> Vec<Record> {
        lock(&self.records).of_owners()
    }

    /// The sessions that are open, and whose pull requests are.
    pub(crate) fn with_open_pull_request(&self) -> Vec<SessionId> {
        let is_open = |it: &&Record| {
            it.state != State::Closed
                && it.pull_request.as_ref().is_some_and(|it| it.state == forges::State::Open)
        };
        lock(&self.records).sessions.iter().filter(is_open).map(|it| it.id).collect()
    }

    /// The sender's session that a reply in this thread goes to.
    pub(crate) fn in_thread(&self, thread: &Thread, sender: &Sender) -> Option<Record> {
        let found: Vec<_> = lock(&self.records)
            .sessions
            .iter()
            .filter(|it| it.has_thread(thread))
            .cloned()
            .collect();
        found.into_iter().find(|record| self.is_theirs(record, sender))
    }

    /// Has the sender's replies in this thread go to that session, and to no other.
    pub(crate) fn give_thread(&self, thread: &Thread, sender: &Sender, to: &Session) {
        let before = self.in_thread(thread, sender).map(|it| it.id);
        if before != Some(to.id) {
            before.inspect(|id| _ = self.change(*id, |it| it.set_thread(thread, false)));
            self.keep(to, |it| it.set_thread(thread, true));
        }
    }

    /// Whether the session is known to have ended.
    pub(crate) fn lacks(&self, id: SessionId) -> bool {
        self.file.obstacle().is_none() && lock(&self.records).find(id).is_none()
    }

    pub(crate) fn acp_id(&self, id: SessionId) -> Option<String> {
        lock(&self.records).find(id)?.acp_id.clone()
    }

    pub(crate) fn choices(&self, id: SessionId) -> Choices {
        lock(&self.records).find(id).map(|it| it.choices.clone()).unwrap_or_default()
    }

    pub(crate) fn stands_apart(&self, id: SessionId) -> bool {
        lock(&self.records).find(id).is_some_and(Record::stands_apart)
    }

    /// Whether the latest session in this one's place and folder has a history from outside the sandbox.
    pub(crate) fn follows_unsandboxed(&self, session: &Session) -> bool {
        let (ours, records) = (Record::of(session), lock(&self.records));
        let with_history =
            |it: &&Record| it.competes_with(&ours) && it.acp_id.is_some() && it.job.is_none();
        let latest = records.sessions.iter().rfind(with_history);
        latest.is_some_and(|it| it.id != ours.id && it.is_sandboxed != Some(true))
    }

    /// Notes which history the session continues, and on which side of the sandbox.
    pub(crate) fn keep_history(
        &self,
        session: &Session,
        is_sandboxed: bool,
        acp_id: Option<&str>,
    ) -> Saved {
        self.keep(session, |record| {
            record.used = Some(jiff::Timestamp::now());
            (record.acp_id, record.is_sandboxed) = (acp_id.map(Into::into), Some(is_sandboxed));
            record.is_in_repository = Some(session.folder_kind.is_in_repository);
        })
    }

    /// Changes the session, and stores it if it was not stored before.
    pub(crate) fn keep(&self, session: &Session, change: impl FnOnce(&mut Record)) -> Saved {
        let mut records = lock(&self.records);
        if records.find(session.id).is_some() {
            drop(records);
            return self.change(session.id, change);
        }
        let mut new = Record::of(session);
        change(&mut new);
        records.store(new);
        self.save(&records)
    }

    /// Does nothing for a session that is not stored.
    pub(crate) fn change(&self, id: SessionId, change: impl FnOnce(&mut Record)) -> Saved {
        let mut records = lock(&self.records);
        let is_changed = records.sessions.iter_mut().find(|it| it.id == id).is_some_and(|record| {
            let before = record.clone();
            change(record);
            *record != before
        });
        if is_changed { self.save(&records) } else { Saved::default() }
    }

    /// Notes that the session is in use. Each turn does that, so it is left for the next save.
    pub(crate) fn touch(&self, id: SessionId, last_words: Option<String>) {
        if let Some(record) = lock(&self.records).sessions.iter_mut().find(|it| it.id == id) {
            record.used = Some(jiff::Timestamp::now());
            record.last_words = last_words.or(record.last_words.take());
        }
    }

    /// Saves all that has changed, whether or not an earlier save failed.
    pub(crate) fn flush(&self) -> Saved {
        let records = lock(&self.records);
        if records.sessions.is_empty() { Saved::default() } else { self.save(&records) }
    }

    /// Opens the session, and makes it the usual one of the place and folder where it began.
    pub(crate) fn make_usual(&self, id: SessionId) -> Saved {
        let mut records = lock(&self.records);
        let found = records.sessions.extract_if(.., |it| it.id == id).next();
        if let Some(mut record) = found {
            record.state = State::Usual;
            records.store(record);
        }
        self.save(&records)
    }

    /// Forgets these sessions for good, and returns them.
    pub(crate) fn forget(&self, goes: impl Fn(&Record) -> bool) -> Vec<Record> {
        let mut records = lock(&self.records);
        let gone = Vec::from_iter(records.sessions.extract_if(.., |it| goes(it)));
        (!gone.is_empty()).then(|| self.save(&records));
        gone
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

    fn save(&self, records: &Records) -> Saved {
        Saved(Some(self.file.save(records).boxed()))
    }
}

impl Records {
    pub(crate) fn of_owners(&self) -> Vec<Record> {
        let mut all =
            Vec::from_iter(self.sessions.iter().filter(|it| it.role == Role::Owner).cloned());
        all.sort_by_key(|it| std::cmp::Reverse((it.used, it.id)));
        all
    }

    /// Gives a new session its id. The id is also appended to its key, if another session has the
    /// plain key or may come to.
    pub(crate) fn numbered(&self, id: SessionId, new: Record) -> Record {
        let is_first = |old: &Record| old.is_beside(&new) && old.key.number.is_none();
        let is_later =
            new.job.is_some() || (new.role == Role::Owner && self.sessions.iter().any(is_first));
        let key = SessionKey { number: is_later.then_some(id), ..new.key };
        Record::new(id, key, &new.sender, new.role, &new.folder)
    }

    fn next_id(&self) -> SessionId {
        SessionId(self.last_id.saturating_add(1))
    }

    fn find(&self, id: SessionId) -> Option<&Record> {
        self.sessions.iter().find(|record| record.id == id)
    }

    fn store(&mut self, new: Record) {
        // A guest has one history in each place, whatever the folder is.
        let is_replaced =
            |old: &Record| old.id == new.id || (old.role == Role::Guest && old.is_beside(&new));
        self.sessions.retain(|old| !is_replaced(old));
        self.unused.retain(|old| !is_replaced(old));
        if new.is_picked && new.state == State::Usual {
            let usual = self.sessions.iter_mut().filter(|it| it.state == State::Usual);
            usual.filter(|it| it.competes_with(&new)).for_each(|it| it.state = State::Aside);
        }
        let worth = |it: &Record| {
            (it.role, it.state != State::Unlisted, it.state != State::Closed, it.used)
        };
        let least = self.sessions.iter().min_by_key(|it| worth(it)).map(|it| it.id);
        if self.sessions.len() >= MAX_SESSIONS {
            self.sessions.retain(|it| Some(it.id) != least);
        }
        self.sessions.push(new);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channels::Chat;

    fn current(list: &SessionList, person: &str, role: Role, folder: &str) -> Session {
        let chat = Chat { id: "1".into(), direct: true };
        let sender =
            Sender { channel: "local", chat, id: person.into(), role, is_sole_operator: false };
        let main = Session::main_of(sender);
        let permits = Permits::of(&Default::default(), &[], &main.context());
        let Record { id, key, .. } =
            list.usual(Record::new(main.id, main.key.clone(), person, role, folder), &permits);
        Session { id, key, folder: folder.into(), ..main }
    }

    fn open(home: &Home) -> SessionList {
        SessionList::open(home, |_| false)
    }

    async fn is_kept(list: &SessionList, session: &Session) -> bool {
        list.keep_history(session, true, Some("s1")).warning().await.is_empty()
    }

    #[tokio::test]
    async fn a_session_comes_back_only_for_the_sender_and_role_that_had_it() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        let list = open(&home);
        assert!(is_kept(&list, &current(&list, "ann", Role::Owner, "/")).await);
        let list = open(&home);
        let history = |person, role| list.acp_id(current(&list, person, role, "/").id);
        assert_eq!(history("ann", Role::Owner).as_deref(), Some("s1"));
        assert_eq!(history("ann", Role::Guest), None);
        assert_eq!(history("other", Role::Owner), None);
    }

    #[tokio::test]
    async fn a_later_session_in_a_chat_adds_its_number_and_no_number_is_used_twice() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        let (list, mut keys) = (open(&home), Vec::new());
        for folder in ["/a", "/b", "/a"] {
            let session = current(&list, "ann", Role::Owner, folder);
            assert!(is_kept(&list, &session).await);
            keys.push(session.key.to_string());
        }
        assert_eq!(keys, ["agent:a:main", "agent:a:main:2", "agent:a:main"]);
        list.forget(|it| it.id == SessionId(2));
        list.flush().warning().await;
        let next = || current(&open(&home), "bo", Role::Owner, "/").id;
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
            let list = open(&home);
            let saved = is_kept(&list, &current(&list, "ann", Role::Owner, "/")).await;
            assert_eq!(saved, text != newer);
            assert_eq!(fs::read_to_string(home.sessions().with_extension(kept)).unwrap(), text);
        }
    }
}
