//! Publishes a branch to the repository's own remote, from the host and with the host's credentials.

use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::io::{self, Write};

use super::branch::Branch;
use super::git::{Git, GitError};
use super::host::{HostRepository, UserRefs};
use super::objects::{self, Refs};
use super::outgoing::Outgoing;
use super::remote::{EXCHANGE_LIMIT, NoRemote, Remote, without_credentials};
use super::work::Work;
use crate::Home;

/// In the branch's folder: each ref and commit that we set out to push, one pair to a line.
const RECORD: &str = "pushed";
/// How the id of a file with nothing in it begins, with either of git's hashes.
const EMPTY_FILES: [&str; 2] = ["e69de29bb2d1", "473a0f4c3be8"];

/// A commit that has passed every check against the remote as it is now.
struct Cleared {
    git: Git,
    remote: Remote,
    commit: String,
    /// The remote's branches and tags, and the commit of ours there that it replaces.
    tips: Refs,
    replaced: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum NotPushed {
    #[error("the branch has no work on it yet")]
    NoWork,
    #[error("it is being pushed already")]
    Busy,
    #[error(transparent)]
    Remote(#[from] NoRemote),
    #[error(
        "{0} lacks {1:.8}, which was not made on a session's branch, so this would publish commits \
         of your own; push those yourself first, or run `git fetch` if they are there"
    )]
    Unpublished(String, String),
    #[error(
        "someone else has changed it on {0}; if it has a pull request, /fix brings their commits"
    )]
    Changed(String),
    #[error("its commit or its remote has been replaced since it was shown; send that again")]
    Moved,
    #[error("{}", without_credentials(&.0.to_string()))]
    Git(#[from] GitError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Branch {
    /// Says what a push of `ringclaw/ID`, as the user's repository has it, would publish.
    pub fn outgoing(&self, home: &Home) -> Result<Outgoing, NotPushed> {
        let Cleared { remote, commit, tips, .. } = self.clear_push(home, None)?;
        Ok(self.describe(remote, commit, &tips)?)
    }

    /// Pushes that commit and nothing else. Gives what the server offers, such as a pull request's page.
    pub fn push(&self, home: &Home, shown: &Outgoing) -> Result<Option<String>, NotPushed> {
        let (mut record, head) = (self.open_record()?, self.head());
        let Cleared { git, remote, commit, replaced, .. } = self.clear_push(home, Some(shown))?;
        // Before the push, so that after a crash we still know the commit for ours.
        writeln!(record, "\n{head} {commit}")?;
        let lease = replaced.map(|old| format!("--force-with-lease={head}:{old}"));
        let mut push = vec!["push", "--no-follow-tags", "--no-verify", "--recurse-submodules=no"];
        let refspec = format!("{commit}:{head}");
        push.extend(lease.as_deref().into_iter().chain(["--", &remote.name, &refspec]));
        let (_, remarks) = git.converse(&push, io::empty())?;
        Ok(link_in(&remarks).map(without_credentials))
    }

    /// Whether we have ever set out to push this commit as the branch.
    pub fn has_pushed(&self, commit: &str) -> bool {
        let record = std::fs::read_to_string(self.folder().join(RECORD)).unwrap_or_default();
        record.lines().any(|line| line == format!("{} {commit}", self.head()))
    }

    fn clear_push(&self, home: &Home, shown: Option<&Outgoing>) -> Result<Cleared, NotPushed> {
        let (host, work) = (HostRepository::around(&self.repository)?, self.work()?);
        let (user, head) = (host.refs()?, self.head());
        let tip = user
            .all
            .get(&head)
            .filter(|&id| work.has_commits() || Some(id) != work.now.tip.as_ref());
        let (tip, remote) = (tip.ok_or(NotPushed::NoWork)?, Remote::of_host(&host)?);
        let (git, name) = (host.git().unattended(EXCHANGE_LIMIT), &remote.name);
        let is_there =
            |it: &Outgoing| it.remote == remote && objects::is_ancestor(&git, &it.commit, tip);
        shown.is_none_or(is_there).then_some(()).ok_or(NotPushed::Moved)?;
        if Some(tip) != work.now.tip.as_ref() {
            self.note_users_commits(&git, tip, &user)?;
        }
        let (commit, mut tips, mut replaced) = (shown.map_or(tip, |it| &it.commit), None, None);
        for url in git.line(&["remote", "get-url", "--push", "--all", "--", name])?.lines() {
            let listing = git.line(&["ls-remote", "--heads", "--tags", "--", url])?;
            let listed = listing.lines().filter_map(|line| line.split_once('\t'));
            let listed = Refs::from_iter(listed.map(|(id, name)| (name.into(), id.into())));
            let known = published(&git, name, url, &listed, &self.given()?)?;
            if let Some(own) = self.first_of_the_users(home, &git, commit, &known, &work)? {
                return Err(NotPushed::Unpublished(remote.name, own));
            }
            match listed.get(&head) {
                Some(theirs)
                    if self.has_pushed(theirs) && !self.drops_others(&git, commit, theirs)? =>
                {
                    replaced = Some(theirs.clone())
                }
                Some(theirs) if !objects::is_ancestor(&git, theirs, commit) => {
                    return Err(NotPushed::Changed(remote.name));
                }
                _ => {}
            }
            tips.get_or_insert(listed);
        }
        Ok(Cleared {
            git,
            remote,
            commit: commit.clone(),
            tips: tips.unwrap_or_default(),
            replaced,
        })
    }

    /// Whether `commit` lacks a commit of someone else's that `theirs` has. A rebased copy will do.
    pub(super) fn drops_others(
        &self,
        git: &Git,
        commit: &String,
        theirs: &String,
    ) -> Result<bool, GitError> {
        let others = self.taken_in();
        if others.is_empty() {
            return Ok(false);
        }
        let ours = Logged::all(git, &objects::range([commit], [theirs]))?;
        let is_copied =
            |it: &Logged| ours.iter().any(|copy| copy.marks.first() == it.marks.first());
        let dropped = Logged::all(git, &objects::range([theirs], [commit]))?;
        Ok(dropped.iter().any(|it| others.contains(&it.id) && !is_copied(it)))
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
        let mut made = Self::made_on(&self.beside(home));
        made.extend(self.taken_in());
        let ours = Logged::all(git, &objects::range([commit], known))?;
        if let Some(own) = ours.iter().rfind(|it| !made.contains(&*it.id)) {
            return Ok(Some(own.id.clone()));
        }
        let (given, started_at) = (self.given()?, work.start());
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

    /// The record, locked.
    fn open_record(&self) -> Result<File, NotPushed> {
        let path = self.folder().join(RECORD);
        let record = File::options().append(true).create(true).open(path)?;
        record.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => NotPushed::Busy,
            TryLockError::Error(error) => error.into(),
        })?;
        Ok(record)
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

/// The commits that a remote is known to have.
fn published(
    git: &Git,
    remote: &str,
    url: &str,
    tips: &Refs,
    given: &Refs,
) -> Result<Vec<String>, GitError> {
    let mut known = Vec::from_iter(tips.values().cloned());
    // A branch there may have moved on to commits that we lack. The last fetch tells what it held.
    if git.line(&["remote", "get-url", "--", remote])? == url {
        for branch in tips.keys().filter_map(|name| name.strip_prefix("refs/heads/")) {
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
