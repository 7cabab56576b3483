//! The workspace as it was at the prompt, and the check against that after the turn.
//!
//! It is kept in RingClaw's home, so that the next start checks a turn whose proxy was killed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::files::{Identity, identity};
use super::findings::Findings;
use super::git_layout::GitLayout;
use super::open_git::OpenGit;
use super::repositories::Repository;
use super::settings::Settings;
use super::survey::{Cover, Survey};
use super::versions::{ByPath, Copies};
use super::walk::{Found, walk};
use crate::Home;
use crate::fault::Fault;
use crate::home::follow;
use crate::repository::{Git, Protected, Slot};
use crate::store::{self, Versioned};

const RECORD: &str = "baseline.json";
/// The notices that came too late for a session's sender, one to a line.
const UNTOLD: &str = "untold";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Baseline {
    is_in_turn: bool,
    /// The git folders that mounts keep from the agent, and the paths that they keep read-only.
    covered: ByPath<Option<Identity>>,
    read_only: ByPath<Option<Identity>>,
    /// The git folders outside the workspace that the agent can write, as it can under Landlock.
    outside: ByPath<()>,
    /// Whether the workspace is a subfolder of a repository, with no `.git` of its own.
    is_plain_subfolder: bool,
    git: OpenGit,
    settings: Settings,
}

impl Versioned for Baseline {
    const VERSION: u32 = 1;
}

pub(super) struct Checker {
    workspace: PathBuf,
    home: Home,
    slot: Slot,
    baseline: Baseline,
    /// The git folders that have appeared during a turn, which count as the agent's own.
    made: BTreeSet<PathBuf>,
    /// The lasting changes that have been named since the prompt.
    told: BTreeSet<PathBuf>,
    /// Whether the last check has put on record each repository that the agent could write.
    is_marked: bool,
}

/// Finds the repositories in a workspace, and changes nothing.
pub(super) fn look(workspace: &Path, home: &Home) -> Result<Found, Fault> {
    let home = follow(home.path());
    let found =
        walk(&[workspace.into()], |it| it.ends_with(".git") || Some(it) == home.as_deref(), false);
    found.check_whole().map(|()| found)
}

impl Checker {
    /// Also checks a turn that was cut short, and gives the notices that nobody has heard.
    pub(super) fn open(
        workspace: &Path,
        home: &Home,
        can_mount: bool,
    ) -> Result<(Self, Vec<String>), Fault> {
        let cut_short = |slot: &Path| read(slot).filter(|it| it.is_in_turn);
        let is_urgent = |slot: &Path| {
            Protected::read(slot).is_some()
                || cut_short(slot).is_some()
                || slot.join(UNTOLD).exists()
        };
        let slot = Slot::take(home, &[workspace], is_urgent).map_err(of_home)?;
        let untold = fs::read_to_string(slot.path().join(UNTOLD)).unwrap_or_default();
        let (workspace, home, earlier) =
            (workspace.to_owned(), home.clone(), cut_short(slot.path()));
        let has_earlier = earlier.is_some();
        let (baseline, (made, told)) = (earlier.unwrap_or_default(), Default::default());
        let mut checker = Self { workspace, home, slot, baseline, made, told, is_marked: true };
        // No sandbox is left, and a backup or a new disk may have given the folders new identities.
        checker.baseline.covered.0.iter_mut().for_each(|(path, was)| *was = identity(path));
        let found = if has_earlier { checker.check(can_mount) } else { Vec::new() };
        let notices = Vec::from_iter(untold.lines().map(String::from).chain(found));
        if Protected::read(checker.slot.path()).is_some() {
            checker.mark_exposed(&checker.walk_part()).map_err(of_home)?;
        }
        checker.close(&[]);
        checker.made.clear();

        let Self { workspace, home, .. } = &checker;
        let main = Repository::main(workspace, home)
            .filter(|it| !can_mount && !it.common.starts_with(workspace));
        let outside = main.into_iter().map(|main| (main.common, ())).collect();
        checker.baseline = Baseline { outside, ..Baseline::default() };
        Ok((checker, notices))
    }

    /// Notes which git folders are kept from the agent now.
    pub(super) fn cover(&mut self, layout: &GitLayout) {
        let folders = layout.covers(&self.workspace).filter(|mount| mount.target.is_dir());
        self.baseline.covered =
            folders.map(|it| (it.target.clone(), identity(&it.target))).collect();
    }

    /// Whether a folder that was covered has been replaced or removed.
    pub(super) fn has_lost(&self, path: &Path) -> bool {
        self.baseline.covered.0.get(path).is_some_and(|was| *was != identity(path))
    }

    /// Whether the last check saw this git folder, and the agent could write it then.
    pub(super) fn knows(&self, folder: &Path) -> bool {
        self.baseline.git.folders.0.contains_key(folder) || self.made.contains(folder)
    }

    pub(super) fn walk(&self) -> Result<Found, Fault> {
        let found = self.walk_part();
        found.check_whole().map(|()| found)
    }

    fn walk_part(&self) -> Found {
        let Baseline { covered, outside, .. } = &self.baseline;
        let roots = Vec::from_iter([&self.workspace].into_iter().chain(outside.0.keys()).cloned());
        let home = follow(self.home.path());
        let is_covered =
            |path: &Path| covered.0.get(path).is_some_and(|was| *was == identity(path));
        walk(&roots, |path| is_covered(path) || Some(path) == home.as_deref(), true)
    }

    /// Takes the workspace as it is now. Gives the settings that it lacked the last time.
    pub(super) fn note(
        &mut self,
        survey: &Survey,
        found: &Found,
        is_in_turn: bool,
    ) -> Result<BTreeSet<PathBuf>, Fault> {
        let mut copies = Copies::of(&self.slot);
        let git = OpenGit::of(found, &mut copies).map_err(of_home)?;
        let settings = Settings::of(&survey.watched, &mut copies).map_err(of_home)?;
        let new = settings.new_since(&self.baseline.settings).collect();
        let read_only = survey.covers.iter().filter(|(_, cover)| **cover == Cover::ReadOnly);
        let read_only = read_only.map(|(path, _)| (path.clone(), identity(path)));
        let read_only = read_only.collect();
        let is_plain_subfolder = Repository::around(&self.workspace, &self.home).is_some();
        self.baseline = Baseline {
            is_in_turn,
            read_only,
            is_plain_subfolder,
            git,
            settings,
            ..self.baseline.clone()
        };
        self.told.clear();
        self.mark_exposed(found).map_err(of_home)?;
        let Baseline { covered, read_only, .. } = &self.baseline;
        let paths = covered.0.keys().chain(read_only.0.keys()).cloned().collect();
        Protected { paths }.announce(&self.slot).map_err(of_home)?;
        store::write(&self.slot.path().join(RECORD), &self.baseline).map_err(of_home)?;
        Ok(new)
    }

    /// The baseline stays that of the prompt, so nothing that comes just after a check passes for old.
    pub(super) fn end_turn(&mut self) {
        if std::mem::take(&mut self.baseline.is_in_turn) {
            // If this fails, a start after a crash only checks once more.
            _ = store::write(&self.slot.path().join(RECORD), &self.baseline);
        }
    }

    /// Between turns, a change is taken for the user's, unless it is in a git folder of the agent's
    /// own or makes git refuse one.
    pub(super) fn check_between_turns(&self) -> Vec<String> {
        let mut findings = Findings::default();
        self.baseline.git.keep_valid(&mut findings);
        if !self.made.is_empty() {
            let (mut found, copies) = (self.walk_part(), Copies::of(&self.slot));
            for paths in [&mut found.folders, &mut found.markers, &mut found.links] {
                paths.retain(|path| path.ancestors().any(|it| self.made.contains(it)));
            }
            self.baseline.git.check(&found, |_| false, false, &copies, &mut findings);
            findings.moved.clear();
        }
        findings.notices(&self.workspace)
    }

    /// Makes safe what has changed since the baseline, and gives notices of that.
    pub(super) fn check(&mut self, can_mount: bool) -> Vec<String> {
        let (baseline, copies, mut findings) =
            (&self.baseline, Copies::of(&self.slot), Findings::default());
        // In a subfolder, git would come upon this before the repository's own folder.
        let marker = self.workspace.join(".git");
        if baseline.is_plain_subfolder && marker.symlink_metadata().is_ok() {
            findings.set_aside(&marker);
        }
        baseline.git.keep_valid(&mut findings);
        let mut found = self.walk_part();
        // So it would upon the workspace itself, if that has come to pass for a repository.
        if found.folders.contains(&self.workspace) && !self.knows(&self.workspace) {
            findings.set_aside(&self.workspace.join("HEAD"));
            found = self.walk_part();
        }
        let is_covered = |path: &Path| {
            path.ancestors()
                .skip(1)
                .any(|it| baseline.covered.0.contains_key(it) && !self.has_lost(it))
        };
        baseline.git.check(&found, is_covered, baseline.is_in_turn, &copies, &mut findings);

        let has_held = |path: &Path| {
            let holds = |cover: &Path| {
                baseline.read_only.0.get(cover).is_some_and(|was| *was == identity(cover))
            };
            can_mount && (path.ancestors().any(holds) || self.is_checked_out(path))
        };
        let now = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
        let earlier = self.slot.path().join(format!("earlier/{now}"));
        // With no mounts, nothing else keeps the settings from the agent.
        let puts_back = !can_mount && baseline.is_in_turn;
        baseline.settings.check(has_held, puts_back, &copies, &earlier, &mut findings);
        // If this fails, the next prompt or start tries again.
        self.is_marked = self.mark_exposed(&found).is_ok();
        let is_new = |folder: &&PathBuf| !baseline.git.folders.0.contains_key(*folder);
        self.made.extend(found.folders.iter().filter(is_new).cloned());
        findings.changed.retain(|path| self.told.insert(path.clone()));
        findings.moved.retain(|path| self.told.insert(path.clone()));
        let cut = found
            .check_whole()
            .err()
            .map(|fault| format!("The workspace is not safe from the agent, as {fault}."));
        cut.into_iter().chain(findings.notices(&self.workspace)).collect()
    }

    fn mark_exposed(&self, found: &Found) -> io::Result<()> {
        Protected::mark_others(&self.home, &self.slot, &found.markers)
    }

    /// Whether, between turns, a path is as the user's own git has checked it out.
    fn is_checked_out(&self, path: &Path) -> bool {
        let own = self.workspace.join(".git");
        let is_users = self.baseline.covered.0.contains_key(&own) && !self.has_lost(&own);
        let git = Git::at(&self.workspace).with("GIT_LITERAL_PATHSPECS", "1");
        let says = |ask: &str| {
            git.run(&Vec::from_iter(ask.split(' ').chain(path.to_str())))
                .ok()
                .map(|it| !it.is_empty())
        };
        is_users
            && !self.baseline.is_in_turn
            && path.exists()
            && says("ls-files --") == Some(true)
            && says("status --porcelain --ignored --untracked-files=all --ignore-submodules --")
                == Some(false)
    }

    /// Says that nothing is left to check, and leaves `untold` for the next session here.
    pub(super) fn close(&self, untold: &[String]) {
        let file = self.slot.path().join(UNTOLD);
        _ = match untold {
            [] => fs::remove_file(file),
            _ => store::replace(&file, untold.join("\n").as_bytes()),
        };
        _ = fs::remove_file(self.slot.path().join(RECORD));
        if self.is_marked {
            Protected::withdraw(&self.slot);
        }
        Copies::of(&self.slot).clear();
    }
}

fn read(slot: &Path) -> Option<Baseline> {
    store::read(&slot.join(RECORD)).ok().flatten()
}

fn of_home(error: io::Error) -> Fault {
    let cause = format!("cannot note what the workspace holds ({error})");
    Fault::new(cause, "check the disk, and in-place/ in RingClaw's home")
}
