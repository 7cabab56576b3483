//! One session's branch, as RingClaw's home keeps it in `branches/ID/`.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::mirror::open_lock;
use crate::home::follow;
use crate::store::{self, Versioned, create_private};
use crate::{Home, Permits, SessionId};

pub(super) const RECORD: &str = "branch.json";
pub(super) const LOCK: &str = "lock";
/// How long the session's last proxy may take to end.
const HANDOVER: Duration = Duration::from_secs(15);

#[derive(Clone, Serialize, Deserialize)]
pub struct Branch {
    pub id: String,
    /// `ringclaw/ID`, with a number added once the user has taken that name over.
    pub name: String,
    /// The top of the user's checkout, and the session's folder within it.
    pub repository: PathBuf,
    pub workspace: PathBuf,
    /// The number of the bot's session, if the branch is for one.
    pub session: Option<SessionId>,
    /// The session key. With none, the branch ends with its proxy.
    pub conversation: Option<String>,
    pub sender: Option<String>,
    /// In seconds since 1970.
    pub created: u64,
    /// Fields that this release has no use for are written back as they were.
    #[serde(flatten)]
    pub other: serde_json::Map<String, serde_json::Value>,
    #[serde(skip)]
    folder: PathBuf,
}

/// An empty file in the branch's folder. The bot and the proxy each set some, so they are not in the record.
#[derive(Clone, Copy)]
pub(super) enum Mark {
    /// The session has begun, and its store has been made.
    Ready,
    /// A turn has begun since the clone was last saved.
    Unsaved,
    /// The agent may have written in the clone since, as it has not ended in good order yet.
    Open,
    /// Git failed in the clone at the last try.
    Broken,
    /// An agent has been able to write in the clone, so the host's git must not run there.
    Touched,
    /// It was made ahead, and has had no turn. It ends with its proxy, however that ends.
    Unused,
    /// Its store got every file of its base, because the mirror was not made yet.
    Seeded,
    Ended,
}

impl Versioned for Branch {
    const VERSION: u32 = 1;
}

impl Branch {
    pub(super) fn folder_of_all(home: &Home) -> PathBuf {
        follow(&home.branches()).unwrap_or_else(|| home.branches())
    }

    /// Those that have not been pruned, oldest first. It reads every record.
    pub fn all(home: &Home) -> Vec<Self> {
        let mut all = Vec::from_iter(Self::each(home));
        all.sort_by(|a, b| (a.created, a.session, &a.id).cmp(&(b.created, b.session, &b.id)));
        all
    }

    /// Reads them one at a time, in no order.
    pub fn each(home: &Home) -> impl Iterator<Item = Self> + use<> {
        let entries = fs::read_dir(Self::folder_of_all(home)).into_iter().flatten().flatten();
        entries.filter_map(|entry| Self::read(entry.path()).ok()).filter(|it| !it.is_pruned())
    }

    /// The branch on which a session goes on in this workspace.
    pub fn of(home: &Home, workspace: &Path, permits: &Permits) -> Option<Self> {
        Self::latest(home, workspace, permits)
            .filter(|it| it.has(Mark::Ready) && !it.is_left_over())
    }

    /// Also gives one that has been pruned. A session of the bot's goes on even with one that has ended.
    pub(super) fn latest(home: &Home, workspace: &Path, permits: &Permits) -> Option<Self> {
        let (rules, workspace) = (permits.files.branch.as_ref()?, workspace.canonicalize().ok()?);
        let key = Some(rules.session.as_ref()?.to_string());
        if let Some(session) = rules.id {
            return Self::linked(home, session).filter(|branch| branch.workspace == workspace);
        }
        Self::all(home).into_iter().rfind(|branch| {
            (&branch.conversation, &branch.sender) == (&key, &rules.sender)
                && branch.session.is_none()
                && branch.workspace == workspace
                && branch.has(Mark::Ready)
                && !branch.has_ended()
        })
    }

    /// Whether it was made ahead by a proxy that has gone.
    fn is_left_over(&self) -> bool {
        self.is_unused() && !self.is_in_use()
    }

    /// Makes the folder and the record of a new branch, and gives its lock.
    pub(super) fn begin(home: &Home, fill: impl FnOnce(&mut Self)) -> io::Result<(Self, File)> {
        let all = Self::folder_of_all(home);
        create_private(&all)?;
        let id = crate::secrets::random::<4>()?;
        let mut branch = Self {
            name: format!("ringclaw/{id}"),
            folder: all.join(&id),
            id,
            repository: PathBuf::new(),
            workspace: PathBuf::new(),
            session: None,
            conversation: None,
            other: serde_json::Map::new(),
            sender: None,
            created: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
        };
        fill(&mut branch);
        fs::create_dir(&branch.folder)?;
        let lock = branch
            .lock()
            .and_then(|lock| branch.save().and_then(|()| branch.link()).map(|()| lock));
        Ok((branch.clone(), lock.inspect_err(|_| _ = fs::remove_dir_all(&branch.folder))?))
    }

    pub(super) fn read(folder: PathBuf) -> io::Result<Self> {
        let mut branch: Self = store::read(&folder.join(RECORD))?.ok_or(io::ErrorKind::NotFound)?;
        branch.other.remove("version");
        Ok(Self { folder, ..branch })
    }

    /// As its record is now.
    pub(super) fn reread(&self) -> io::Result<Self> {
        Self::read(self.folder.clone())
    }

    pub fn save(&self) -> io::Result<()> {
        store::write(&self.folder.join(RECORD), self)
    }

    /// Holds the record and the clone. No sandbox can reach it, so the bot may keep files there too.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The top of the clone. An agent can put anything there: follow no link, and run no git.
    pub fn checkout(&self) -> PathBuf {
        self.folder.join("work")
    }

    /// A proxy holds this for as long as it runs. The error is `WouldBlock` if another does.
    pub(super) fn lock(&self) -> io::Result<File> {
        self.lock_within(Duration::ZERO)
    }

    /// Waits for the session's last proxy to end.
    pub(super) fn take_over(&self) -> io::Result<File> {
        self.lock_within(HANDOVER)
    }

    fn lock_within(&self, limit: Duration) -> io::Result<File> {
        let lock = open_lock(&self.folder.join(LOCK))?;
        Ok(store::lock_within(&lock, limit).map(|()| lock)?)
    }

    pub fn is_in_use(&self) -> bool {
        self.lock().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    /// Whether its session has been closed, or lasted for one run.
    pub fn has_ended(&self) -> bool {
        let is_for_one_run =
            self.conversation.is_none() || !self.has(Mark::Ready) || self.is_unused();
        self.has(Mark::Ended) || (is_for_one_run && !self.is_in_use())
    }

    /// Whether it was made ahead of a first turn that has not come.
    pub fn is_unused(&self) -> bool {
        self.has(Mark::Unused)
    }

    /// Its store may be pruned from now on, once its work is merged.
    pub fn end(&self) -> io::Result<()> {
        self.mark(Mark::Ended, true)
    }

    /// Undoes [`Self::end`]. A session's next proxy does so too.
    pub fn reopen(&self) -> io::Result<()> {
        self.mark(Mark::Ended, false)
    }

    pub(super) fn has(&self, mark: Mark) -> bool {
        self.folder.join(mark.file()).exists()
    }

    pub(super) fn marked_at(&self, mark: Mark) -> Option<SystemTime> {
        self.folder.join(mark.file()).metadata().and_then(|file| file.modified()).ok()
    }

    pub(super) fn mark(&self, mark: Mark, is_set: bool) -> io::Result<()> {
        match (is_set, self.folder.join(mark.file())) {
            _ if is_set == self.has(mark) => Ok(()),
            (true, file) => File::create(file).map(drop),
            (false, file) => fs::remove_file(file),
        }
    }
}

impl Mark {
    fn file(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Unsaved => "unsaved",
            Self::Open => "open",
            Self::Broken => "broken",
            Self::Touched => "touched",
            Self::Unused => "unused",
            Self::Seeded => "seeded",
            Self::Ended => "ended",
        }
    }
}
