//! All that decides how a session is started.

use std::path::PathBuf;
use std::sync::Arc;

use ringclaw_proxy::repository::Branch;
use ringclaw_proxy::{Caller, Home, Permits, Project, Role, SessionContext};

use crate::agents::AgentSpec;
use crate::identity::Session;
use crate::projects::HiddenPaths;

#[derive(Clone)]
pub(crate) struct SessionSpec {
    pub(crate) session: Session,
    pub(crate) agent: Arc<AgentSpec>,
    /// It reads other people's text, so it runs as a guest, lasts for one turn and leaves nothing.
    pub(crate) throw_away: bool,
    /// How to write actions, for an agent whose tool policy allows them.
    pub(crate) briefing: Option<&'static str>,
}

impl SessionSpec {
    pub(crate) fn role(&self) -> Role {
        if self.throw_away { Role::Guest } else { self.session.sender.role }
    }

    /// The project that a guest reads.
    pub(crate) fn reads(&self) -> Option<&Project> {
        self.agent.project.as_ref().filter(|_| self.role() == Role::Guest)
    }

    /// The role for which the session's progress and refusals are worded.
    pub(crate) fn reader(&self) -> Role {
        self.role().min(self.session.sender.reader())
    }

    pub(crate) fn hidden_paths(&self) -> HiddenPaths {
        match self.reader() {
            Role::Owner => HiddenPaths::default(),
            Role::Guest => {
                HiddenPaths::in_group(&self.agent.workspace, self.agent.project.as_ref())
            }
        }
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
