//! Keeps the mirror level before a turn, and finds the commit that a session is based on.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use super::branch::Branch;
use super::exposure::Exposure;
use super::git::GitError;
use super::host::{HostRepository, UserRefs};
use super::mirror::{Contents, Mirror};
use super::objects::{self, Refs};
use super::remote::without_credentials;
use crate::home::follow;
use crate::{Home, process};

/// How long a turn waits for a new mirror, for the remote, or for leftovers to go.
const BRIEF_WAIT: Duration = Duration::from_secs(2);
/// How long it waits for the user's own new commits to reach a mirror that exists.
const LEVEL_WAIT: Duration = Duration::from_secs(60);

/// The user's repository, its mirror, and the work on that mirror which outlasts a turn's wait.
pub(super) struct Source {
    pub(super) home: Home,
    pub(super) host: HostRepository,
    pub(super) mirror: Mirror,
    /// Whether a new clone may lie over frozen copies.
    pub(super) may_mount: bool,
    may_fetch: bool,
    under_way: Vec<Receiver<Step>>,
    /// What the sender has yet to hear.
    pub(super) notices: Vec<String>,
}

enum Step {
    Levelled(Result<(), GitError>),
    NotFetched(String),
}

/// Whether `workspace` is in a repository of the user's own, which suits a branch.
///
/// It runs no git, so that a repository which git fails in is never taken for a plain folder.
pub fn can_branch(home: &Home, workspace: &Path) -> bool {
    marker_around(workspace).is_some_and(|marker| {
        marker.parent().is_some_and(|top| !holds_home(top, home))
            && Exposure::of(home, &marker) == Exposure::Never
    })
}

/// The nearest `.git` at or above a folder.
pub(super) fn marker_around(folder: &Path) -> Option<PathBuf> {
    follow(folder)?.ancestors().map(|top| top.join(".git")).find(|it| it.symlink_metadata().is_ok())
}

pub(super) fn holds_home(top: &Path, home: &Home) -> bool {
    follow(home.path()).is_none_or(|home| home.starts_with(top))
}

/// Makes the mirror of the repository around `workspace`, so that no session has to wait for it.
pub fn make_mirror(home: &Home, workspace: &Path) -> Result<(), GitError> {
    let host = HostRepository::around(workspace)?;
    let mirror = Mirror::of(home, &host);
    mirror.create(&host)?;
    mirror.level(&host)
}

impl Source {
    pub(super) fn new(home: &Home, host: HostRepository, may_fetch: bool) -> Self {
        let (mirror, (under_way, notices)) = (Mirror::of(home, &host), Default::default());
        Self { home: home.clone(), host, mirror, may_mount: false, may_fetch, under_way, notices }
    }

    /// Gives the user's refs, once the mirror has them or the wait is over. `own` is a ref that the
    /// session has moved itself, with the commit that it put there.
    pub(super) fn refresh(
        &mut self,
        own: Option<(&str, &str)>,
        is_for_turn: bool,
    ) -> Result<UserRefs, GitError> {
        let (user, contents) = (self.host.refs()?, self.mirror.contents()?);
        let is_own = |name: &str| {
            own.is_some_and(|(own, id)| {
                own == name && user.all.get(name).is_some_and(|it| it == id)
            })
        };
        let others = |refs: &'_ Refs| {
            Vec::from_iter(
                refs.iter().filter(|it| !is_own(it.0)).map(|(a, b)| (a.clone(), b.clone())),
            )
        };
        let is_level = contents.is_made
            && others(&user.all) == others(&contents.user)
            && self.host.shallow() == contents.shallow;
        let remote =
            remote_of(&user).filter(|_| is_for_turn && self.may_fetch && contents.is_fetch_due());
        // A long history is waited for only once.
        let is_being_made = !contents.is_made && !self.under_way.is_empty();
        if !is_being_made
            && (!is_level || remote.is_some() || self.mirror.needs_compacting(&contents))
        {
            let steps = self.start(remote);
            let wait = if contents.is_made && !is_level { LEVEL_WAIT } else { BRIEF_WAIT };
            let began = Instant::now();
            if let Ok(Step::Levelled(outcome)) = steps.recv_timeout(wait) {
                outcome?;
                while let Ok(Step::NotFetched(why)) =
                    steps.recv_timeout(BRIEF_WAIT.saturating_sub(began.elapsed()))
                {
                    self.notices.push(why);
                }
            }
            self.under_way.push(steps);
        }
        self.under_way.retain(|steps| {
            loop {
                match steps.try_recv() {
                    Ok(Step::NotFetched(why)) => self.notices.push(why),
                    Ok(Step::Levelled(_)) => {}
                    Err(end) => break end == mpsc::TryRecvError::Empty,
                }
            }
        });
        Ok(user)
    }

    fn start(&self, remote: Option<String>) -> Receiver<Step> {
        let (home, host, mirror) = (self.home.clone(), self.host.clone(), self.mirror.clone());
        let (tell, steps) = mpsc::channel();
        thread::spawn(move || {
            let _waiting = process::waiting_for_own_children();
            _ = tell.send(Step::Levelled(mirror.level(&host)));
            if let Some(remote) = remote
                && let Err(error) = mirror.fetch(&host, &remote)
            {
                let error = without_credentials(&error.to_string());
                _ = tell.send(Step::NotFetched(format!(
                    "{remote} could not be fetched, so the agent has it as you last fetched it: {error}."
                )));
            }
            let hand_out = |refs: &Refs| {
                let mut all = Branch::all(&home)
                    .into_iter()
                    .filter(|it| it.has_work() && mirror.lends_to(&it.store()));
                all.try_for_each(|branch| branch.copy_beyond(refs, &host.format))?;
                super::place_record::copy_beyond(&home, &mirror, refs, &host.format)
            };
            if let Err(error) = mirror.compact(&host.format, hand_out) {
                tracing::warn!(%error, "cannot clear the mirror of what the repository has dropped");
            }
        });
        steps
    }

    /// The commit of one of the user's branches, or of its upstream if that is simply ahead.
    /// One with no upstream goes by `origin`, where its pull requests are merged.
    pub(super) fn newest(
        &self,
        branch: &str,
        user: &UserRefs,
        contents: &Contents,
    ) -> Option<String> {
        let refs = contents.refs();
        let own = refs.get(branch)?;
        // A partial clone has no files of a commit that the user has never checked out.
        let upstream = refs
            .get(user.upstreams.get(branch).unwrap_or(&at_origin(branch)))
            .filter(|_| !self.host.format.is_partial);
        Some(
            upstream
                .filter(|ahead| objects::is_ancestor(&self.mirror.git(), own, ahead))
                .unwrap_or(own)
                .clone(),
        )
    }
}

/// The full name of `origin`'s branch of the same name.
pub(super) fn at_origin(branch: &str) -> String {
    branch.replacen("refs/heads/", "refs/remotes/origin/", 1)
}

/// The remote that the current branch tracks, or else `origin`, if the user has ever fetched that.
fn remote_of(user: &UserRefs) -> Option<String> {
    let upstream = user.current.as_ref().and_then(|branch| user.upstreams.get(branch));
    let origin = user.all.keys().find(|name| name.starts_with("refs/remotes/origin/"));
    upstream
        .into_iter()
        .chain(origin)
        .find_map(|name| Some(name.strip_prefix("refs/remotes/")?.split_once('/')?.0.into()))
}
