//! All that decides how a session is started.

use std::path::PathBuf;
use std::sync::Arc;

use ringclaw_proxy::repository::Branch;
use ringclaw_proxy::{Caller, Home, Permits, Project, Role, SessionContext};

use crate::agents::AgentSpec;
use crate::identity::{Session, Source};
use crate::projects::{Audience, HiddenPaths};

#[derive(Clone)]
pub(crate) struct SessionSpec {
    pub(crate) session: Session,
    pub(crate) agent: Arc<AgentSpec>,
    /// Whether a person's message starts it, or a job.
    pub(crate) source: Source,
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

    /// The project that a guest reads.
    pub(crate) fn reads(&self) -> Option<&Project> {
        self.agent.project.as_ref().filter(|_| self.role() == Role::Guest)
    }

    /// The lowest role among those who can read the session's progress.
    pub(crate) fn reader(&self) -> Role {
        let is_overheard = self.audience.as_ref().is_some_and(Audience::has_guests);
        if is_overheard { Role::Guest } else { self.role() }
    }

    pub(crate) fn hidden_paths(&self) -> HiddenPaths {
        self.audience.as_ref().map(|it| it.hidden_paths(&self.agent.workspace)).unwrap_or_default()
    }

    pub(crate) fn context(&self) -> SessionContext {
        let context = SessionContext { project: self.reads().cloned(), ..self.session.context() };
        match self.throw_away {
            // With no key, the proxy keeps no home for the agent.
            true => SessionContext { caller: Caller::Guest, key: None, ..context },
            false => context,
        }
    }

    pub(crate) fn permits(&self) -> Permits {
        self.agent.permits(&self.context())
    }

    /// The session's branch, once its proxy has made one.
    pub(crate) fn branch(&self, home: &Home) -> Option<Branch> {
        Branch::of(home, &self.session.folder, &self.permits())
    }

    /// The folder for the files that an owner sends. Their agent can read it, and no other's can.
    pub(crate) fn attachments(&self, home: &Home) -> Option<PathBuf> {
        (self.role() == Role::Owner).then(|| home.attachments().join(&self.session.attachments))
    }
}
