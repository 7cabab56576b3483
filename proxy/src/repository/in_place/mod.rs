//! Work in place: the agent has the user's files, and a private git folder in the place of `.git`.
//!
//! `level` makes that folder like the user's before a prompt, and `import` shows the agent's work in
//! the user's repository after the turn. The host's git never runs on a private git folder.

mod import;
mod index;
mod level;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use super::base::Source;
use super::git::{Git, GitError};
use super::host::HostRepository;
use super::inside::Task;
use super::place_record::{RECORD, Record, STORE};
use super::saving::Saving;
use super::state::Operation;
use super::work::Work;
use crate::fault::Fault;
use crate::repository::slot::Slot;
use crate::turn_hooks::{Inside, SandboxPaths, Told};
use crate::{Home, store};

/// How long a start waits for another proxy to let go of an unfinished operation.
const HANDED_OVER_WITHIN: Duration = Duration::from_secs(3);

/// One repository's private git folder, while a proxy has it.
pub(crate) struct PrivateGit {
    source: Source,
    slot: Slot,
    record: Record,
    /// Whether the folder may hold work that no step has reported, after a crash or a failure.
    is_unread: bool,
}

/// What a sandbox mounts of a private git folder.
pub(crate) struct PrivateLayout {
    pub(crate) folder: PathBuf,
    /// A `.git` file that names the folder.
    pub(crate) pointer: PathBuf,
    /// The mirror and the store, from which the folder borrows.
    pub(crate) lenders: [PathBuf; 2],
}

impl PrivateLayout {
    /// Returns a layout like the one that a start would make, with a placeholder for its id.
    pub(crate) fn foreseen(home: &Home) -> Self {
        Self::at(&home.in_place().join("ID"), home.mirrors().join("ID/mirror.git"))
    }

    fn at(slot: &Path, mirror: PathBuf) -> Self {
        let lenders = [mirror, slot.join(STORE)];
        Self { folder: slot.join("git"), pointer: slot.join("pointer"), lenders }
    }
}

impl PrivateGit {
    /// `own` is the user's git folder for `checkout`, on which git must agree.
    pub(crate) fn open(
        home: &Home,
        workspace: &Path,
        checkout: &Path,
        own: &Path,
    ) -> Result<Self, GitError> {
        let host = HostRepository::around(checkout)?;
        if (&*host.root, &*host.own) != (checkout, own) {
            return Err(std::io::Error::other("git does not take it for that folder's").into());
        }
        let read = |slot: &Path| store::read::<Record>(&slot.join(RECORD));
        let has_work = |slot: &Path| read(slot).is_ok_and(|it| it.is_some_and(|it| it.has_work()));
        let is_unfinished =
            |slot: &PathBuf| read(slot).is_ok_and(|it| it.is_some_and(|it| it.operation.is_some()));
        let (began, take) = (Instant::now(), || Slot::take(home, &[workspace, own], has_work));
        let mut slot = take()?;
        // After `/new`, the proxy that has an unfinished operation may still be ending.
        while began.elapsed() < HANDED_OVER_WITHIN
            && !is_unfinished(&slot.path().into())
            && slot.others().iter().any(is_unfinished)
        {
            drop(slot);
            thread::sleep(Duration::from_millis(50));
            slot = take()?;
        }
        let record = read(slot.path())?.unwrap_or_default();
        let source = Source::new(home, host, false);
        let mut private = Self { source, slot, is_unread: record.is_open, record };
        private.prepare()?;
        Ok(private)
    }

    pub(crate) fn layout(&self) -> PrivateLayout {
        PrivateLayout::at(self.slot.path(), self.source.mirror.repository())
    }

    pub(crate) fn checkout(&self) -> &Path {
        &self.source.host.root
    }

    pub(crate) fn before_turn(
        &mut self,
        inside: &dyn Inside,
        sandbox: &SandboxPaths,
    ) -> Result<Told, Fault> {
        let mut told = Told::default();
        // Levelling would wipe out what the agent has done in the background.
        if self.is_unread || !self.is_level().map_err(of_level)? {
            match self.save(inside, sandbox, self.is_unread) {
                Ok(_) if self.record.operation.is_some() => {}
                Ok(notices) => {
                    told.agent
                        .extend(notices.iter().map(|it| format!("[RingClaw told the user: {it}]")));
                    told.sender = notices;
                }
                Err(Fault { cause, .. }) => {
                    let aside = self.start_afresh().map_err(of_level)?;
                    told.sender.push(format!(
                        "The agent's git folder could not be read ({cause}), so it has a new one. \
                         The old one is in {}.",
                        aside.display()
                    ));
                }
            }
            if self.record.operation.is_none() && !self.is_level().map_err(of_level)? {
                self.level().map_err(of_level)?;
            }
        }
        if let Some(operation) = self.record.operation {
            let (given, now) = (
                &self.record.given,
                self.source.host.refs().and_then(|user| self.look(user.all)).map_err(of_level)?,
            );
            if (&now.head, &now.commit) != (&given.head, &given.commit) {
                let name = operation.name();
                told.sender.push(format!("You have moved on, and the agent still has {name}. Finishing or aborting that overwrites your files."));
                told.agent.push(format!("[RingClaw: the user has committed or changed branch, and you still have {name}. Continuing or aborting it would overwrite their files, so ask first.]"));
            }
        }
        told.agent.extend(self.users_operation().map(|operation| {
            format!(
                "[RingClaw: the user has {} in {}, which your git cannot finish. Edit the files, \
                 and leave staging and committing to them.]",
                operation.name(),
                self.checkout().display()
            )
        }));
        self.set_open(true).map_err(of_level)?;
        Ok(told)
    }

    /// Imports what is finished, and gives notices for the sender.
    pub(crate) fn after_turn(
        &mut self,
        inside: &dyn Inside,
        sandbox: &SandboxPaths,
        is_last: bool,
    ) -> Vec<String> {
        match self.save(inside, sandbox, is_last) {
            Ok(notices) => {
                // If this fails, the next start only looks at the folder once more.
                _ = self.set_open(!is_last);
                notices
            }
            Err(Fault { cause, .. }) => vec![format!(
                "The agent's commits, if it made any, are not in your repository, because {cause}. \
                 The next message tries again."
            )],
        }
    }

    fn save(
        &mut self,
        inside: &dyn Inside,
        sandbox: &SandboxPaths,
        is_thorough: bool,
    ) -> Result<Vec<String>, Fault> {
        self.is_unread = true;
        let (folder, borrowed) = (self.layout().folder, self.source.mirror.borrow());
        // The step reads no file of the checkout, so it runs in the git folder.
        let (store, checkout) = (self.store(), folder.clone());
        let sandbox = &SandboxPaths { checkout: folder, ..sandbox.clone() };
        let format = &self.source.host.format;
        let saving = Saving { store, checkout, format, sandbox, inside: Some(inside) };
        let work = Work { seen: self.record.state(), ..Work::default() };
        let state = saving.run(&work, Task::InPlace, is_thorough)?.state;
        let (notices, has_changed) = self.import(state).map_err(of_level)?;
        drop(borrowed);
        if has_changed {
            self.level().map_err(of_level)?;
        }
        self.is_unread = false;
        Ok(notices)
    }

    fn users_operation(&self) -> Option<Operation> {
        let own = &self.source.host.own;
        let mut marks = Operation::MARKS.iter().filter(|(_, it)| *it != Operation::Bisect);
        let marked = marks.find(|(mark, _)| own.join(mark).exists()).map(|it| it.1);
        marked.or(self.record.given.index.is_none().then_some(Operation::Conflict))
    }

    fn set_open(&mut self, is_open: bool) -> Result<(), GitError> {
        match std::mem::replace(&mut self.record.is_open, is_open) == is_open {
            true => Ok(()),
            false => self.write_record(),
        }
    }

    fn write_record(&self) -> Result<(), GitError> {
        Ok(store::write(&self.slot.path().join(RECORD), &self.record)?)
    }

    fn store(&self) -> PathBuf {
        self.slot.path().join(STORE)
    }

    fn store_git(&self) -> Git {
        Git::bare(&self.store())
    }

    /// Moves all that the folder holds out of the agent's reach, and gives where that is.
    fn start_afresh(&mut self) -> Result<PathBuf, GitError> {
        use std::os::unix::fs::PermissionsExt;
        let folder = self.layout().folder;
        let aside = self.slot.path().join(format!("unread-{}", crate::secrets::random::<4>()?));
        store::create_private(&aside)?;
        fs::set_permissions(&folder, PermissionsExt::from_mode(0o700))?;
        for entry in Vec::from_iter(fs::read_dir(&folder)?.flatten()) {
            fs::rename(entry.path(), aside.join(entry.file_name()))?;
        }
        (self.record.operation, self.record.has_set_aside, self.is_unread) = (None, true, false);
        self.furnish()?;
        self.level()?;
        Ok(aside)
    }
}

fn of_level(error: GitError) -> Fault {
    Fault::new(
        format!("the agent's git folder cannot be kept level with yours ({error})"),
        "check the disk and the repository",
    )
}
