//! Publishes a branch to the repository's own remote, from the host and with the host's credentials.

use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};
use std::time::Duration;

use super::branch::Branch;
use super::git::{Git, GitError};
use super::host::{HostRepository, UserRefs};
use super::objects::{self, Refs};
use super::work::Work;
use crate::Home;

/// In the branch's folder: each ref and commit that we set out to push, one pair to a line.
const RECORD: &str = "pushed";
/// How the id of a file with nothing in it begins, with either of git's hashes.
const EMPTY_FILES: [&str; 2] = ["e69de29bb2d1", "473a0f4c3be8"];
/// How long each exchange with the remote may take.
const PUSH_LIMIT: Duration = Duration::from_secs(2 * 60);

#[derive(Debug)]
pub struct Pushed {
    pub remote: String,
    pub commit: String,
    /// What the server offers, such as the page that opens a pull request.
    pub link: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum NotPushed {
    #[error("the branch has no work on it yet")]
    NoWork,
    #[error("it is being pushed already")]
    Busy,
    #[error("the repository has no remote to push to; add one, or set git's remote.pushDefault")]
    NoRemote,
    #[error(
        "{0} lacks {1:.8}, which was not made on a session's branch, so this would publish commits \
         of your own; push those yourself first, or run `git fetch` if they are there"
    )]
    Unpublished(String, String),
    #[error("someone else has changed it on {0}; merge it on the host, or send /new")]
    Changed(String),
    #[error("{}", without_credentials(&.0.to_string()))]
    Git(#[from] GitError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Branch {
    /// Pushes `ringclaw/ID` as the user's repository has it, and nothing else.
    pub fn push(&self, home: &Home) -> Result<Pushed, NotPushed> {
        let (host, work) = (HostRepository::around(&self.repository)?, self.work()?);
        let (user, head) = (host.refs()?, self.head());
        let commit = user
            .all
            .get(&head)
            .filter(|&id| work.has_commits() || Some(id) != work.now.tip.as_ref());
        let commit = commit.ok_or(NotPushed::NoWork)?.clone();
        let (mut record, ours) = self.open_record()?;
        let remote = remote_of(&host)?;
        let (git, mut replaced) = (host.git().unattended(PUSH_LIMIT), None);
        if Some(&commit) != work.now.tip.as_ref() {
            self.note_users_commits(&git, &commit, &user)?;
        }
        for url in git.line(&["remote", "get-url", "--push", "--all", "--", &remote])?.lines() {
            let listing = git.line(&["ls-remote", "--heads", "--tags", "--", url])?;
            let tips: Vec<_> = listing.lines().filter_map(|line| line.split_once('\t')).collect();
            let known = published(&git, &remote, url, &tips, &self.given()?)?;
            if let Some(own) = self.first_of_the_users(home, &git, &commit, &known, &work)? {
                return Err(NotPushed::Unpublished(remote, own));
            }
            let Some((theirs, _)) = tips.iter().find(|(_, name)| *name == head) else { continue };
            if ours.lines().any(|line| line == format!("{head} {theirs}")) {
                replaced = Some(theirs.to_string());
            } else if git.run(&["merge-base", "--is-ancestor", theirs, &commit]).is_err() {
                return Err(NotPushed::Changed(remote));
            }
        }
        // Before the push, so that after a crash we still know the commit for ours.
        writeln!(record, "\n{head} {commit}")?;
        let lease = replaced.map(|old| format!("--force-with-lease={head}:{old}"));
        let mut push = vec!["push", "--no-follow-tags", "--no-verify", "--recurse-submodules=no"];
        let refspec = format!("{commit}:{head}");
        push.extend(lease.as_deref().into_iter().chain(["--", &remote, &refspec]));
        let (_, remarks) = git.converse(&push, io::empty())?;
        Ok(Pushed { link: link_in(&remarks).map(without_credentials), remote, commit })
    }

    /// A commit that the push would publish, and that is the user's own or a copy of one.
    fn first_of_the_users(
        &self,
        home: &Home,
        git: &Git,
        commit: &String,
        known: &[String],
        work: &Work,
    ) -> Result<Option<String>, GitError> {
        let made = Self::made_on(&self.beside(home));
        let ours = Logged::all(git, &objects::range([commit], known))?;
        if let Some(own) = ours.iter().rfind(|it| !made.contains(&*it.id)) {
            return Ok(Some(own.id.clone()));
        }
        let (given, started_at) =
            (self.given()?, work.done.first().and_then(|turn| turn.before.tip.as_ref()));
        let theirs =
            given.iter().filter(|(name, _)| name.starts_with("refs/heads/")).map(|(_, id)| id);
        let theirs = Logged::all(git, &objects::range(theirs.chain(started_at), known))?;
        let marks: HashSet<_> = ours.iter().flat_map(|it| &it.marks).collect();
        let is_copied = |it: &Logged| {
            !made.contains(&*it.id) && it.marks.iter().any(|mark| marks.contains(mark))
        };
        Ok(theirs.into_iter().rfind(is_copied).map(|it| it.id))
    }

    /// Records the commits that the user has put on `ringclaw/ID` alone, and says if it has any
    /// that their other branches lack.
    pub(super) fn note_users_commits(
        &self,
        git: &Git,
        theirs: &String,
        user: &UserRefs,
    ) -> Result<bool, GitError> {
        let (head, work) = (self.head(), self.work()?);
        let others = user
            .all
            .iter()
            .filter(|(name, _)| **name != head && !name.ends_with(&format!("/{}", self.name)));
        let others = Vec::from_iter(others.map(|(_, id)| id).chain(&work.base));
        let added = objects::commits(
            git,
            &objects::range([theirs], others.iter().copied().chain(work.ids())),
        )?;
        self.note_made(&added)?;
        Ok(!added.is_empty()
            || !objects::commits(git, &objects::range([theirs], others))?.is_empty())
    }

    /// The record, locked, and what it holds.
    fn open_record(&self) -> Result<(File, String), NotPushed> {
        let path = self.folder().join(RECORD);
        let mut record = File::options().read(true).append(true).create(true).open(path)?;
        record.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => NotPushed::Busy,
            TryLockError::Error(error) => error.into(),
        })?;
        let mut lines = String::new();
        record.read_to_string(&mut lines)?;
        Ok((record, lines))
    }
}

/// A commit, and what a copy of it would have too. A rebase keeps its author, time and title. A
/// squash or an amend keeps the versions of the files that it wrote.
struct Logged {
    id: String,
    marks: Vec<String>,
}

impl Logged {
    fn all(git: &Git, range: &str) -> Result<Vec<Self>, GitError> {
        let ask = "log --ignore-missing --no-show-signature --raw --root --no-abbrev --no-renames --stdin";
        let ask = Vec::from_iter(ask.split(' ').chain(["--format=%H %ae %at %s"]));
        let mut all = Vec::<Self>::new();
        for line in String::from_utf8_lossy(&git.feed(&ask, range.as_bytes())?).lines() {
            match (Vec::from_iter(line.splitn(5, [' ', '\t'])).as_slice(), all.last_mut()) {
                ([mode, _, _, blob, rest], Some(commit)) if mode.starts_with(':') => {
                    let is_content = !rest.starts_with('D')
                        && !EMPTY_FILES.iter().any(|empty| blob.starts_with(empty));
                    commit.marks.extend(
                        is_content.then(|| format!("{blob} {}", rest.get(2..).unwrap_or_default())),
                    );
                }
                _ => all.extend(
                    line.split_once(' ')
                        .map(|(id, mark)| Self { id: id.into(), marks: vec![mark.into()] }),
                ),
            }
        }
        Ok(all)
    }
}

/// The remote that a plain `git push` on the host would choose.
fn remote_of(host: &HostRepository) -> Result<String, NotPushed> {
    let all = host.git().line(&["remote"])?;
    let current = host.git().line(&["branch", "--show-current"])?;
    let keys = [
        format!("branch.{current}.pushremote"),
        "remote.pushdefault".into(),
        format!("branch.{current}.remote"),
    ];
    let settings = host.settings()?;
    let named = keys.iter().filter_map(|key| settings.get(key).map(String::from));
    // `all` is a remote's name if there is just one.
    let mut choices = named.chain(["origin".into(), all.clone()]);
    choices.find(|choice| all.lines().any(|name| name == choice)).ok_or(NotPushed::NoRemote)
}

/// The commits that a remote is known to have. Each of its `tips` is a commit and a ref.
fn published(
    git: &Git,
    remote: &str,
    url: &str,
    tips: &[(&str, &str)],
    given: &Refs,
) -> Result<Vec<String>, GitError> {
    let mut known: Vec<_> = tips.iter().map(|(commit, _)| commit.to_string()).collect();
    // A branch there may have moved on to commits that we lack. The last fetch tells what it held.
    if git.line(&["remote", "get-url", "--", remote])? == url {
        for branch in tips.iter().filter_map(|(_, name)| name.strip_prefix("refs/heads/")) {
            let name = format!("refs/remotes/{remote}/{branch}");
            known.extend(given.get(&name).cloned().into_iter().chain([name]));
        }
    }
    Ok(known)
}

fn link_in(remarks: &str) -> Option<&str> {
    let from_server = remarks.lines().filter_map(|line| line.strip_prefix("remote:"));
    let is_link = |word: &&str| {
        (word.starts_with("https://") || word.starts_with("http://"))
            && word.bytes().all(|byte| byte.is_ascii_graphic())
    };
    from_server.flat_map(str::split_whitespace).find(is_link)
}

/// A remote's address may hold a token, before an `@`.
pub(super) fn without_credentials(text: &str) -> String {
    let strip = |word: &str| {
        let (scheme, rest) = word.split_once("://")?;
        let authority = rest.split('/').next()?;
        Some(format!("{scheme}://{}", rest.get(authority.rfind('@')? + 1..)?))
    };
    text.split(' ').map(|word| strip(word).unwrap_or(word.into())).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::without_credentials;

    #[test]
    fn a_token_in_an_address_is_not_repeated() {
        let said = "cannot reach 'https://me:t@ken@host/a@b' or git@host:a";
        assert_eq!(without_credentials(said), "cannot reach 'https://host/a@b' or git@host:a");
    }
}
