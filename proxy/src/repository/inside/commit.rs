//! Commits what the agent has left uncommitted, if that is finished work.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use super::status::Status;
use super::{CloneFolder, Commit};
use crate::repository::git::{GitError, or_nothing};
use crate::repository::{host, objects, quoted, review};

/// How long the project's hooks may take.
const HOOK_LIMIT: Duration = Duration::from_secs(3 * 60);

impl CloneFolder<'_> {
    /// Gives what it has left uncommitted, in words. `status` is kept true.
    pub(super) fn commit(
        &self,
        commit: &Commit,
        status: &mut Status,
    ) -> Result<Vec<String>, GitError> {
        if status.changed.is_empty() || status.operation.is_some() {
            return Ok(Vec::new());
        } else if let Some(why) = self.obstacle(commit, status) {
            return Ok(vec![format!("uncommitted files, {why}")]);
        }
        let changed: Vec<_> = status.changed.iter().map(Vec::as_slice).collect();
        let filtered = host::filtered(&self.git, &commit.filters, &changed)?;
        let is_there = |path: &&[u8]| self.order.checkout.join(OsStr::from_bytes(path)).exists();
        let filtered: Vec<_> = filtered.into_iter().filter(is_there).collect();
        let mut left: Vec<_> = filtered
            .iter()
            .map(|path| format!("{}, which your git would filter", quoted(path)))
            .collect();

        // The agent's own index stays as it is unless the commit is made.
        let (git, index) = Self::with_spare_index(&self.git, &self.own)?;
        status.add_all(&git, &filtered)?;
        let author = commit.author.iter().flat_map(|author| ["--author", author]);
        let args = [
            "commit",
            "--quiet",
            "--no-gpg-sign",
            "--cleanup=whitespace",
            "--message",
            &commit.title,
        ];
        let committer =
            if self.order.runs_programs { git.clone().seeing_hooks() } else { git.clone() };
        match committer.within(HOOK_LIMIT).run(&Vec::from_iter(args.into_iter().chain(author))) {
            Ok(_) => fs::rename(&index, self.own.join("index"))?,
            Err(_) if or_nothing(git.run(&["diff", "--cached", "--quiet"]).map(|_| true))? => {}
            Err(GitError::Failed { complaint, .. }) => {
                left.push(format!(
                    "uncommitted files, since the commit was refused with {}",
                    quoted(complaint.as_bytes())
                ));
            }
            Err(error) => left.push(format!("uncommitted files, since {error}")),
        }
        // A hook may have changed files. With none, a second look would only cost time.
        if left.is_empty() && !self.may_have_hooks() && !index.exists() {
            status.changed.clear();
        } else {
            *status = self.status()?;
        }
        Ok(left)
    }

    /// Why a commit here would not be finished work on the session's branch.
    fn obstacle(&self, commit: &Commit, status: &Status) -> Option<String> {
        let Some(head) = &status.head else { return Some("since no branch is checked out".into()) };
        if let Some(path) = status.changed.iter().find(|path| self.gains_conflict_markers(path)) {
            return Some(format!("since {} has conflict markers", quoted(path)));
        }
        let goes_on = |(tip, here): (&String, &String)| {
            let is_new =
                || !self.order.seen.ids().chain(self.given().values()).any(|id| id == here);
            objects::is_ancestor(&self.git, tip, here) || is_new()
        };
        let is_ours = *head == commit.followed
            || commit.tip.as_ref().zip(status.commit.as_ref()).is_none_or(goes_on);
        let name = head.trim_start_matches("refs/heads/");
        (!is_ours).then(|| format!("which the agent made on {}", quoted(name.as_bytes())))
    }

    fn gains_conflict_markers(&self, path: &[u8]) -> bool {
        let count = |text: &[u8]| {
            text.split(|&byte| byte == b'\n')
                .filter(|line| review::is_conflict_marker(line))
                .count()
        };
        let file = self.order.checkout.join(OsStr::from_bytes(path));
        let is_plain = file.symlink_metadata().is_ok_and(|about| about.is_file());
        let now = if is_plain { count(&fs::read(file).unwrap_or_default()) } else { 0 };
        let before = || {
            self.git.run(&["cat-file", "blob", &format!("HEAD:{}", String::from_utf8_lossy(path))])
        };
        now > 0 && now > count(&before().unwrap_or_default())
    }

    fn may_have_hooks(&self) -> bool {
        let config = fs::read_to_string(self.own.join("config")).unwrap_or_default();
        config.to_lowercase().contains("hookspath")
            || fs::read_dir(self.own.join("hooks")).is_ok_and(|mut hooks| hooks.next().is_some())
    }
}
