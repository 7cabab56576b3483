//! Makes a private git folder level with the user's refs, `HEAD` and index.
//!
//! The agent can put a link anywhere in that folder, so each name in it is replaced by a rename,
//! and no path below those names is opened.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use super::index::{self, SpareIndex};
use super::{PrivateGit, PrivateLayout};
use crate::repository::git::{GitError, or_nothing};
use crate::repository::objects::{self, Refs};
use crate::repository::place_record::{Given, Record};
use crate::repository::work::{self, GIVEN, Work};
use crate::repository::{clone, mirror};
use crate::store::{self, Draft, remove_tree};

impl PrivateGit {
    /// Readies the folder before a sandbox has it. One that holds no work is made anew.
    pub(super) fn prepare(&mut self) -> Result<(), GitError> {
        let PrivateLayout { folder, pointer, lenders: [mirror, store] } = self.layout();
        let has_worktrees = folder.join("worktrees").symlink_metadata().is_ok();
        let stays = (self.record.has_work() || has_worktrees) && folder.exists();
        if !stays {
            remove_tree(&folder)?;
            self.forget_stashes()?;
            let record = &mut self.record;
            (record.operation, self.is_unread) = (None, false);
            let is_idle = record.stashes.is_empty() && record.other_refs.is_empty();
            if is_idle && record.kept.is_empty() && !record.has_set_aside {
                remove_tree(&store)?;
            }
        }
        self.source.mirror.create(&self.source.host)?;
        objects::create_bare(&store, &self.source.host.format)?;
        fs::write(
            store.join("objects/info/alternates"),
            mirror.join("objects").as_os_str().as_bytes(),
        )?;
        fs::write(pointer, [b"gitdir: ", folder.as_os_str().as_bytes(), b"\n"].concat())?;
        if stays {
            return Ok(());
        }
        store::create_private(&folder)?;
        self.furnish()?;
        self.level()
    }

    /// Gives an empty folder all that does not change from turn to turn.
    pub(super) fn furnish(&self) -> Result<(), GitError> {
        let host = &self.source.host;
        let settings = host.settings()?;
        let mut config = clone::config(&self.source, &settings, &Work::default(), &Refs::new());
        // The files are the user's own, so both gits must read them alike.
        for key in ["autocrlf", "eol", "symlinks"] {
            let value = settings.get(&format!("core.{key}"));
            let value = value.filter(|it| it.bytes().all(|byte| byte.is_ascii_alphanumeric()));
            config.extend(value.map(|value| format!("[core]\n\t{key} = {value}\n")));
        }
        self.put_file("config", config.as_bytes())?;
        self.put_folder("hooks", |_| Ok(()))?;
        self.put_folder("info", |info| {
            if let Ok(patterns) = fs::read(host.own.join("info/sparse-checkout")) {
                fs::write(info.join("sparse-checkout"), patterns)?;
            }
            fs::write(info.join("exclude"), host.private_ignore_rules(&settings))
        })?;
        self.put_folder("objects", |objects| {
            ["info", "pack"].iter().try_for_each(|name| fs::create_dir(objects.join(name)))?;
            let lender = self.store().join("objects");
            fs::write(objects.join("info/alternates"), lender.as_os_str().as_bytes())
        })?;
        Ok(self.put_stashes()?)
    }

    /// Forgets the agent's stashes that the user has taken, and says whether there were any.
    fn forget_stashes(&mut self) -> Result<bool, GitError> {
        let count = self.record.stashes.len();
        let users = if count == 0 { Vec::new() } else { self.users_stashes()? };
        let Record { stashes, kept, .. } = &mut self.record;
        stashes.retain(|(id, _)| users.iter().chain(kept.values()).any(|it| it == id));
        Ok(stashes.len() < count)
    }

    fn put_stashes(&self) -> io::Result<()> {
        self.put_folder("logs", |logs| {
            let line = |(id, title): &(String, String)| {
                let (none, title) = ("0".repeat(id.len()), title.replace(char::is_control, " "));
                format!("{none} {id} RingClaw <ringclaw@localhost> 1 +0000\t{title}\n")
            };
            fs::create_dir(logs.join("refs"))?;
            fs::write(
                logs.join("refs/stash"),
                String::from_iter(self.record.stashes.iter().rev().map(line)),
            )
        })
    }

    /// The user's repository as it is now, but for its index as a tree.
    pub(super) fn look(&self, refs: Refs) -> Result<Given, GitError> {
        let host = &self.source.host;
        let head = or_nothing(host.git().line(&["symbolic-ref", "--quiet", "HEAD"]).map(Some))?;
        let commit = match &head {
            Some(head) => refs.get(head).cloned(),
            None => host.commit("HEAD")?,
        };
        Ok(Given { head, commit, refs, index: None, index_stamp: index::stamp(host) })
    }

    pub(super) fn is_level(&self) -> Result<bool, GitError> {
        let now = self.look(self.source.host.refs()?.all)?;
        Ok(Given { index: self.record.given.index.clone(), ..now } == self.record.given)
    }

    pub(super) fn level(&mut self) -> Result<(), GitError> {
        if self.forget_stashes()? {
            self.put_stashes()?;
        }
        let user = self.source.refresh(None, false)?;
        let (host, mirror, store) = (&self.source.host, &self.source.mirror, self.store_git());
        // The files are the user's, so no turn can begin with a part of their history.
        if mirror.contents().map(|it| !it.is_made || it.user != user.all)? {
            mirror.level(host)?;
        }
        let (_borrowed, contents) = (mirror.borrow()?, mirror.contents()?);
        let mut given = self.look(contents.user)?;
        objects::write_shallow(&self.store(), &contents.shallow)?;
        // No ref need reach a detached `HEAD`, and a partial clone may have fetched files since.
        if let Some(commit) = &given.commit {
            if given.head.is_none() {
                let known = mirror::present(&host.git(), given.refs.values())?;
                objects::copy(
                    &host.git(),
                    &store,
                    &objects::range([commit], &known),
                    &host.format,
                )?;
            }
            let is_new = given.commit != self.record.given.commit || !self.record.is_open;
            if host.format.is_partial && is_new {
                let only_one = format!("--shallow {commit}\n{commit}\n");
                objects::copy(&host.git(), &store, &only_one, &host.format)?;
            }
        }

        let spare = SpareIndex::of(host, self.slot.path())?;
        spare.detach()?;
        let staged = spare.staged(given.commit.as_ref())?;
        if !staged.is_empty() {
            let take = |pack| store.feed(&["index-pack", "--stdin"], pack);
            host.git().stream(&["pack-objects", "--quiet", "--stdout"], &staged, take)?;
        }
        let folder = self.layout().folder;
        let index = Draft::of(&folder.join("index"))?;
        spare.write_to(index.file())?;
        let write_tree = ["write-tree", "--missing-ok"];
        given.index = store.with("GIT_INDEX_FILE", spare.path()).line(&write_tree).ok();

        let mut refs = self.record.other_refs.clone();
        refs.extend(given.refs.clone());
        refs.extend(self.record.stashes.first().map(|(id, _)| ("refs/stash".into(), id.clone())));
        let head = given.head.as_ref().map(|name| format!("ref: {name}")).or(given.commit.clone());
        index.commit_unsynced()?;
        objects::write_refs(&folder, &refs)?;
        self.put_folder("refs", |refs| {
            ["heads", "tags"].iter().try_for_each(|name| fs::create_dir(refs.join(name)))
        })?;
        self.put_file("HEAD", format!("{}\n", head.unwrap_or_default()).as_bytes())?;
        if !contents.shallow.is_empty() {
            self.put_file("shallow", contents.shallow.as_bytes())?;
        }
        store::write(&self.store().join(GIVEN), &work::Given { refs: given.refs.clone() })?;
        self.record.given = given;
        self.write_record()
    }

    fn put_file(&self, name: &str, content: &[u8]) -> io::Result<()> {
        store::replace(&self.layout().folder.join(name), content)
    }

    /// Has `fill` make a folder where the agent cannot reach, and then puts that under `name`.
    fn put_folder(&self, name: &str, fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let (drafts, place) =
            (tempfile::tempdir_in(self.slot.path())?, self.layout().folder.join(name));
        let new = drafts.path().join("new");
        fs::create_dir(&new).and_then(|()| fill(&new))?;
        match fs::rename(&place, drafts.path().join("old")) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => fs::rename(new, place),
        }
    }
}
