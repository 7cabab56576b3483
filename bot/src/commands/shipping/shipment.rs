//! One of these commands under way: its branch, its forge, its challenge and its answers.

use std::fmt::Display;
use std::sync::{Arc, Mutex};

use ringclaw_proxy::repository::{Branch, NoRemote, Remote};
use ringclaw_proxy::{Home, NoPush, Pushing};
use tokio::task::{JoinError, spawn_blocking};

use super::watcher::Watcher;
use crate::approvals::{Approvals, ChallengeRequest, NotAsked, approver};
use crate::authority::Outcome;
use crate::channels::{Channels, Delivery, Post, Voice};
use crate::commands::invocation::Invocation;
use crate::fleet::{Fleet, SessionSpec};
use crate::forges::{self, Forge, PullRequest};
use crate::lock;
use crate::pull_requests::{Followed, Reader};
use crate::routing::Router;
use crate::session_list::State;
use crate::sessions::{Busy, Sessions};

/// The parts of the bot that these commands work with.
#[derive(Clone, Copy)]
pub(crate) struct Parts<'a> {
    pub(crate) router: &'a Router,
    pub(crate) approvals: &'a Arc<Approvals>,
    pub(crate) sessions: &'a Mutex<Sessions>,
    pub(crate) fleet: &'a Fleet,
    pub(crate) channels: &'a Channels,
    pub(crate) watcher: &'a Watcher,
}

pub(crate) struct Shipment<'a> {
    pub(super) from: Invocation,
    pub(super) parts: Parts<'a>,
    is_answered: bool,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum NotShipped {
    #[error("this session has no branch yet; give the agent a task first")]
    NoBranch,
    #[error("this session has no open pull request; /pr opens one")]
    NoPullRequest,
    #[error("challenge `{0}` {1}")]
    NotApproved(String, String),
    #[error("your access or this session has changed meanwhile")]
    AccessChanged,
    #[error("{}", .0.to_string().trim_end_matches('.'))]
    Busy(#[from] Busy),
    #[error("{0}")]
    Other(String),
    #[error(transparent)]
    Policy(#[from] NoPush),
    #[error(transparent)]
    Remote(#[from] NoRemote),
    #[error(transparent)]
    Forge(#[from] forges::Error),
    #[error(transparent)]
    NotAsked(#[from] NotAsked),
    #[error("the bot is stopping")]
    Stopping(#[from] JoinError),
}

/// A session's branch, and where it is published.
pub(super) struct Destination {
    pub(super) branch: Branch,
    pub(super) remote: Remote,
    pub(super) forge: Arc<dyn Forge>,
}

impl<'a> Shipment<'a> {
    pub(crate) fn new(from: Invocation, parts: Parts<'a>) -> Self {
        Self { from, parts, is_answered: false }
    }

    /// The first answer ends the message, and later ones follow it in the same place.
    pub(super) async fn answer(&mut self, post: Post) {
        if std::mem::replace(&mut self.is_answered, true) {
            return self.from.voice.say(post).await;
        }
        let Invocation { voice, channel, session, .. } = &mut self.from;
        voice.say_as(post, Delivery::Outcome).await;
        let later =
            voice.afterwards().unwrap_or_else(|| voice.to(channel.outlet(&session.sender.chat)));
        *voice = Arc::new(later);
    }

    /// The session under the config that is in force, which after a wait may allow less.
    fn current(&self) -> Result<SessionSpec, NotShipped> {
        let (Invocation { at, channel, session, standing, .. }, router) =
            (&self.from, self.parts.router);
        let is_heard =
            lock(channel.trust()).hears(&at.sender.id, &at.sender.chat) == Some(*standing);
        let agent = match router.list.get(session.id) {
            Some(record) if record.state == State::Closed => None,
            Some(record) => router.enter(at, &record).ok().map(|it| it.agent),
            None => Some(Arc::clone(&self.from.agent)),
        };
        let agent = agent.filter(|_| is_heard).ok_or(NotShipped::AccessChanged)?;
        Ok(SessionSpec { agent, ..self.from.session_spec() })
    }

    pub(super) fn pushing(&self) -> Result<Pushing, NotShipped> {
        Ok(self.current()?.permits().push()?)
    }

    pub(super) fn branch(&self) -> Result<Branch, NotShipped> {
        let branch = self.from.session_spec().branch(&self.parts.fleet.home);
        branch.filter(|it| !it.is_unused()).ok_or(NotShipped::NoBranch)
    }

    pub(super) async fn destination(&self) -> Result<Destination, NotShipped> {
        let branch = self.branch()?;
        let remote = self.with(&branch, |branch, _| Remote::of(&branch.repository)).await??;
        let config = self.parts.router.selection.catalog();
        let forge = self
            .parts
            .watcher
            .forges
            .of(&remote.url, &branch.repository, &config.config.forges)
            .await?;
        Ok(Destination { branch, remote, forge })
    }

    /// Runs git, off the thread that hears a revoke.
    pub(super) async fn with<T: Send + 'static>(
        &self,
        branch: &Branch,
        work: impl FnOnce(&Branch, &Home) -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        let (branch, home) = (branch.clone(), self.parts.fleet.home.clone());
        spawn_blocking(move || work(&branch, &home)).await
    }

    /// Gives the commit that others have put on the remote's branch, if the session lacks it.
    pub(super) async fn fetch(
        &self,
        branch: &Branch,
        remote: &Remote,
    ) -> Result<Option<String>, NotShipped> {
        let remote = remote.clone();
        let fetched = self.with(branch, move |branch, home| branch.fetch(home, &remote)).await?;
        fetched.map_err(|why| self.failure_of_git(why))
    }

    /// Git's own words may name the host's folders.
    pub(super) fn failure_of_git(&self, why: impl Display) -> NotShipped {
        NotShipped::Other(
            self.from.sender().detail(self.parts.channels.without_secrets(&why.to_string())),
        )
    }

    /// Queues a turn whose reply is only text, since it may repeat other people's words.
    pub(super) fn queue(&self, prompt: &str, voice: Arc<Voice>) -> Result<(), NotShipped> {
        let (spec, prompt) = (self.current()?, self.parts.channels.without_secrets(prompt));
        let mut sessions = lock(self.parts.sessions);
        sessions.send(spec, (prompt, Default::default()), voice, None, self.from.source, None)?;
        Ok(())
    }

    pub(super) fn is_at_work(&self) -> bool {
        lock(self.parts.sessions).at_work().contains(&self.from.session.id)
    }

    /// Returns once it is approved. `facts` follow the lines on what is asked for and by whom.
    pub(super) async fn challenge(
        &mut self,
        request: ChallengeRequest,
        facts: &str,
    ) -> Result<(), NotShipped> {
        let (Invocation { channel, session, voice, .. }, action) =
            (&self.from, request.intent.clone());
        let operator = approver(&**channel, &session.sender)?;
        let (issued, verdict) = self.parts.approvals.issue_awaited(request)?;
        let (id, requester) = (issued.id().to_owned(), issued.requester());
        let description =
            format!("Action: {action}\nRequester: {requester}, in session {}\n{facts}", session.id);
        let waits = if operator == session.sender.chat {
            issued.show(voice, &self.parts.channels.without_secrets(&description)).await?;
            "That waits for your approval."
        } else {
            issued
                .show(&self.parts.channels.voice(channel.outlet(&operator)), &description)
                .await?;
            "That waits for the operator's approval."
        };
        self.answer(Post::plain(waits)).await;
        match verdict.await {
            Some(Outcome::Approved) => self.pushing().map(drop),
            Some(Outcome::Denied) => Err(NotShipped::NotApproved(id, "was denied".into())),
            Some(_) => Err(NotShipped::NotApproved(id, "has expired; send that again".into())),
            None => Err(NotShipped::NotApproved(id, "was withdrawn".into())),
        }
    }

    pub(super) fn last_followed(&self) -> Option<Followed> {
        Some(*self.parts.router.list.get(self.from.session.id)?.pull_request?)
    }

    /// What the session keeps of this pull request, if it has followed that one.
    pub(super) fn followed(&self, of: &PullRequest) -> Option<Followed> {
        self.last_followed().filter(|it| it.url == of.url)
    }

    /// Has its news come to this sender, in this place.
    pub(super) fn follow(
        &self,
        of: &PullRequest,
        remote: &Remote,
        change: impl FnOnce(&mut Followed),
    ) {
        let Invocation { session, thread, .. } = &self.from;
        let (sender, thread) = (session.sender.clone(), thread.as_ref().map(|it| it.root.clone()));
        let reader =
            Reader { channel: sender.channel.into(), chat: sender.chat, id: sender.id, thread };
        let mut followed = match self.followed(of) {
            Some(kept) => Followed { reader, state: of.state, is_draft: of.is_draft, ..kept },
            None => Followed::new(of, remote.address(), reader),
        };
        change(&mut followed);
        self.parts.router.list.keep(session, |record| record.pull_request = Some(followed.into()));
        self.parts.watcher.stir(session.id);
    }
}
