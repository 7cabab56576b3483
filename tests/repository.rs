//! A user's git repository, and what the user does in it.
#![cfg(test)]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::stdout;

pub(crate) struct Repository(pub(crate) PathBuf);

impl Repository {
    pub(crate) fn empty(folder: &Path) -> Self {
        fs::create_dir_all(folder).unwrap();
        let repository = Self(folder.into());
        repository.sh("git init -qb main && git config user.name A && git config user.email a@b");
        repository
    }

    /// With one commit of `src/a` and a `.gitignore`, and an ignored `.env`.
    pub(crate) fn new(folder: &Path) -> Self {
        let repository = Self::empty(folder);
        repository.sh("mkdir src && echo one > src/a && echo SECRET > .env \
             && printf '.env\\nnode_modules/\\n' > .gitignore && git add . && git commit -qm first");
        repository
    }

    pub(crate) fn command(&self, script: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).current_dir(&self.0).env("GIT_CONFIG_GLOBAL", "/dev/null");
        shell
    }

    /// What a script that must succeed prints.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        stdout(&mut self.command(script)).trim_end().into()
    }

    pub(crate) fn tries(&self, script: &str) -> bool {
        self.command(script).output().unwrap().status.success()
    }

    /// Every `ringclaw/ID`, in order of name.
    pub(crate) fn branches(&self) -> Vec<String> {
        let names = self.sh("git for-each-ref --format='%(refname:short)' refs/heads/ringclaw");
        names.lines().map(Into::into).collect()
    }

    /// A file as the only `ringclaw/ID` has it.
    #[track_caller]
    pub(crate) fn on_branch(&self, file: &str) -> Option<String> {
        let branches = self.branches();
        assert!(branches.len() < 2, "{branches:?}");
        let show = format!("git show '{}:{file}'", branches.first()?);
        self.tries(&show).then(|| self.sh(&show))
    }

    /// The name, mode and bytes of every file, but for the objects and refs that an import adds.
    pub(crate) fn fingerprint(&self) -> String {
        self.sh("find . \\( -path ./.git/objects -o -path '*/ringclaw' \\) -prune -o \
             -printf '%p %m %l\\n' -type f -exec cksum {} \\; | sort")
    }

    #[track_caller]
    pub(crate) fn is_sound(&self) {
        self.sh("git fsck --strict --full");
    }
}
