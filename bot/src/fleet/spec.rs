//! All that decides how a session is started.

use std::path::PathBuf;
use std::sync::Arc;

use ring::digest::{SHA256, digest};
use ringclaw_proxy::repository::Branch;
use ringclaw_proxy::{Home, Permits, Project, Role};

use crate::agents::AgentSpec;
use crate::identity::Session;
use crate::projects::{Audience, HiddenPaths};

#[derive(Clone)]
pub(crate) struct SessionSpec {
    pub(crate) session: Session,
    pub(crate) agent: Arc<AgentSpec>,
    /// It reads other people's text, so it runs as a guest, lasts for one turn and leaves nothing.
    pub(crate) throw_away: bool,
    /// How to write actions, for an agent whose tool policy allows them.
    pub(crate) briefing: Option<&'static str>,
    /// Set for an owner in a project's chat.
    pub(crate) audience: Option<Audience>,
}

impl SessionSpec {
    pub(crate) fn role(&self) -> Role {
        if self.throw_away { Role::Guest } else { self.session.sender.role }
    }

    /// Whether the two would go on with one stored session and one branch, even from two chats.
    pub(crate) fn continues_like(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.session, &other.session);
        (&ours.key, &ours.sender.id, &ours.aside, self.throw_away)
            == (&theirs.key, &theirs.sender.id, &theirs.aside, other.throw_away)
    }

    /// The project that a guest reads.
    pub(crate) fn reads(&self) -> Option<&Project> {
        self.agent.agent.policy.project.as_ref().filter(|_| self.role() == Role::Guest)
    }

    /// The lowest role among those who can read the session's progress.
    pub(crate) fn reader(&self) -> Role {
        let is_overheard = self.audience.as_ref().is_some_and(Audience::has_guests);
        if is_overheard { Role::Guest } else { self.role() }
    }

    pub(crate) fn hidden_paths(&self) -> HiddenPaths {
        self.audience.as_ref().map(|it| it.hidden_paths(&self.agent.workspace)).unwrap_or_default()
    }

    pub(crate) fn permits(&self) -> Permits {
        self.agent.permits(self.role(), &self.session.key)
    }

    /// The session's branch, once its proxy has made one.
    pub(crate) fn branch(&self, home: &Home) -> Option<Branch> {
        let Session { sender, key, .. } = &self.session;
        let find = || Branch::of(home, &self.agent.workspace, key, Some(&sender.id));
        self.permits().is_on_branch().then(find)?
    }

    /// The folder for the files that an owner sends. Their agent can read it, and no other's can.
    pub(crate) fn attachments(&self, home: &Home) -> Option<PathBuf> {
        let Session { sender, key, .. } = &self.session;
        let key = digest(&SHA256, [key.as_str(), &sender.id].join("\0").as_bytes());
        let key = crate::hex(key.as_ref().iter().take(12));
        (self.role() == Role::Owner).then(|| home.path().join("files").join(key))
    }

    pub(super) fn may_elevate(&self) -> bool {
        let sender = &self.session.sender;
        self.permits().elevation_for(sender.channel, &sender.id).is_ok()
    }
}
