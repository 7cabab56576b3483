//! One session's branch, as RingClaw's home keeps it in `branches/ID/`.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::git::{Git, GitError};
use crate::home::follow;
use crate::store::{self, Versioned, create_private, remove_tree};
use crate::{Home, Permits, SessionId};

const RECORD: &str = "branch.json";
const LOCK: &str = "lock";
/// The most new names for one branch.
const MAX_NAMES: u32 = 1000;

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
    /// The commit that it began at. `None` in an empty repository.
    pub base: Option<String>,
    /// The last commit that reached the host, or else the base.
    pub tip: Option<String>,
    #[serde(skip)]
    folder: PathBuf,
}

/// An empty file in the branch's folder. The bot and the proxy each set some, so they are not in the record.
#[derive(Clone, Copy)]
pub(super) enum Mark {
    /// The clone is whole.
    Ready,
    /// The clone may hold work that the host's repository does not.
    Unsaved,
    /// The clone has yet to go back to the tip.
    Rewound,
    /// It was made ahead, and has had no turn. It ends with its proxy, however that ends.
    Unused,
    Ended,
}

impl Versioned for Branch {
    const VERSION: u32 = 1;
}

impl Branch {
    pub(super) fn folder_of_all(home: &Home) -> PathBuf {
        follow(&home.branches()).unwrap_or_else(|| home.branches())
    }

    /// Oldest first.
    pub fn all(home: &Home) -> Vec<Self> {
        let entries = fs::read_dir(Self::folder_of_all(home)).into_iter().flatten().flatten();
        let mut all: Vec<_> = entries.filter_map(|entry| Self::read(entry.path()).ok()).collect();
        all.sort_by(|a, b| (a.created, &a.id).cmp(&(b.created, &b.id)));
        all
    }

    /// The branch on which a session goes on in this workspace.
    pub fn of(home: &Home, workspace: &Path, permits: &Permits) -> Option<Self> {
        let (rules, workspace) = (permits.files.branch.as_ref()?, workspace.canonicalize().ok()?);
        let key = Some(rules.session.as_ref()?.to_string());
        Self::all(home).into_iter().rfind(|branch| {
            let has_key = (&branch.conversation, &branch.sender) == (&key, &rules.sender);
            branch.session == rules.id
                && (rules.id.is_some() || has_key)
                && branch.workspace == workspace
                && branch.has(Mark::Ready)
                && !branch.has_ended()
        })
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
            sender: None,
            created: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            base: None,
            tip: None,
        };
        fill(&mut branch);
        fs::create_dir(&branch.folder)?;
        let lock = branch.lock().and_then(|lock| branch.save().map(|()| lock));
        Ok((branch.clone(), lock.inspect_err(|_| _ = fs::remove_dir_all(&branch.folder))?))
    }

    fn read(folder: PathBuf) -> io::Result<Self> {
        let branch = store::read(&folder.join(RECORD))?.ok_or(io::ErrorKind::NotFound)?;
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
        let lock = File::options().append(true).create(true).open(self.folder.join(LOCK))?;
        Ok(lock.try_lock().map(|()| lock)?)
    }

    pub fn is_in_use(&self) -> bool {
        self.lock().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    /// Whether no session will go on with it.
    pub fn has_ended(&self) -> bool {
        let is_for_one_run =
            self.conversation.is_none() || !self.has(Mark::Ready) || self.is_unused();
        self.has(Mark::Ended) || (is_for_one_run && !self.is_in_use())
    }

    /// Whether it was made ahead of a first turn that has not come.
    pub fn is_unused(&self) -> bool {
        self.has(Mark::Unused)
    }

    /// Whether all of its work is in the host's repository.
    pub fn is_saved(&self) -> bool {
        !self.has(Mark::Unsaved)
    }

    /// The session's next start makes a new branch.
    pub fn end(&self) -> io::Result<()> {
        self.mark(Mark::Ended, true)
    }

    /// Removes the clone and its pins, and says whether there was one that no proxy has. The user's
    /// `ringclaw/ID` stays, and the record does for as long as that waits to be merged.
    pub fn remove_clone(&self) -> Result<bool, GitError> {
        match self.lock() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
            lock => self.remove_locked(&lock?),
        }
    }

    pub(super) fn remove_locked(&self, _lock: &File) -> Result<bool, GitError> {
        // On a full disk this fails, and the removal is what makes room.
        _ = self.end();
        let (git, had_clone) = (Git::at(&self.repository), self.checkout().exists());
        if had_clone || !self.has(Mark::Ready) {
            // The repository may have gone, and its pins with it.
            let pins = ["base", "tip", "undone"].map(|pin| format!("delete {}\n", self.pin(pin)));
            _ = git.feed(&["update-ref", "--stdin"], pins.concat().as_bytes());
        }
        let head = format!("refs/heads/{}", self.name);
        let is_listed = |args: &[&str]| git.line(args).is_ok_and(|listed| !listed.is_empty());
        if !is_listed(&["for-each-ref", &head])
            || is_listed(&["for-each-ref", "--merged=HEAD", &head])
        {
            return Ok(remove_tree(&self.folder).map(|()| had_clone)?);
        }
        let kept = [RECORD, LOCK, Mark::Ready.file(), Mark::Ended.file()];
        for entry in fs::read_dir(&self.folder)? {
            match entry? {
                entry if kept.iter().any(|name| entry.file_name() == *name) => {}
                entry if entry.file_type()?.is_dir() => remove_tree(&entry.path())?,
                entry => fs::remove_file(entry.path())?,
            }
        }
        Ok(had_clone)
    }

    /// Moves the branch to an earlier tip, or back to the one that the last rewind left. The clone
    /// follows before its next turn, with its files as they are then. Call it between turns. Gives
    /// a notice if the name had to change.
    pub fn rewind(&mut self, to: Option<&str>) -> Result<Option<String>, GitError> {
        *self = self.reread()?;
        let (git, pin) = (Git::at(&self.repository), self.pin("undone"));
        // A second rewind must not let go of the later commits that the first one left.
        if let Some(tip) = &self.tip
            && git.run(&["merge-base", "--is-ancestor", tip, &pin]).is_err()
        {
            git.run(&["update-ref", &pin, tip])?;
        }
        self.mark(Mark::Rewound, true)?;
        if self.tip.as_deref() == to { Ok(None) } else { self.advance(to) }
    }

    /// Moves `ringclaw/ID` by compare-and-swap, or starts a new name if the user has taken it over.
    pub(super) fn advance(&mut self, to: Option<&str>) -> Result<Option<String>, GitError> {
        let (git, pin) = (Git::at(&self.repository), self.pin("tip"));
        let format = "--format=%(refname) %(objectname) %(if)%(worktreepath)%(then)out%(end)";
        let listing = git.line(&[
            "for-each-ref",
            format,
            &pin,
            &format!("refs/heads/ringclaw/{}*", self.id),
        ])?;
        let find = |name: &str| {
            listing
                .lines()
                .find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.split_once(' '))
        };
        let head = |name: &str| format!("refs/heads/{name}");
        // The pin moves with the branch, so after any crash it still tells what we last put there.
        let ours = find(&pin).map(|(commit, _)| commit);
        let (mut old, mut notice) = (find(&head(&self.name)), None);
        if let Some((_, state)) =
            old.filter(|&(commit, state)| Some(commit) != ours || !state.is_empty())
        {
            let mut names = (2..MAX_NAMES).map(|number| format!("ringclaw/{}-{number}", self.id));
            let name = names.find(|name| find(&head(name)).is_none());
            let name = name.ok_or_else(|| io::Error::other("the branch has had too many names"))?;
            let why = if state.is_empty() { "moved" } else { "checked out" };
            notice = Some(format!("You have {why} {}, so the work goes on in {name}.", self.name));
            (self.name, old) = (name, None);
            self.save()?;
        }
        let orders = match (to, old, head(&self.name)) {
            (Some(new), Some((old, _)), head) => {
                format!("update {head} {new} {old}\nupdate {pin} {new}\n")
            }
            (Some(new), None, head) => format!("create {head} {new}\nupdate {pin} {new}\n"),
            (None, Some((old, _)), head) => format!("delete {head} {old}\ndelete {pin}\n"),
            (None, None, _) => format!("delete {pin}\n"),
        };
        git.feed(&["update-ref", "--no-deref", "-m", "ringclaw", "--stdin"], orders.as_bytes())?;
        self.tip = to.map(Into::into);
        self.save()?;
        Ok(notice)
    }

    /// A ref that keeps the host's `git gc` from taking objects which the clone borrows.
    pub(super) fn pin(&self, what: &str) -> String {
        format!("refs/ringclaw/{what}/{}", self.id)
    }

    pub(super) fn has(&self, mark: Mark) -> bool {
        self.folder.join(mark.file()).exists()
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
            Self::Rewound => "rewound",
            Self::Unused => "unused",
            Self::Ended => "ended",
        }
    }
}
