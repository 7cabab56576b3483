//! Whether a project's `setup` command runs for a session.

use std::path::PathBuf;

use super::{Denial, Permits};
use crate::policy::ChatKind;

pub(crate) struct SetupRules {
    pub(crate) command: String,
    /// The project's folder on the host.
    pub(crate) folder: PathBuf,
    /// The config key that holds the command.
    pub(crate) key: String,
    /// Whether a notice may quote its output, which a group is not shown.
    pub(crate) shows_output: bool,
    /// Why it does not run, if it does not.
    pub(crate) obstacle: Option<NoSetup>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum NoSetup {
    #[error("this session has no sandbox, and it never runs on the host")]
    Unsandboxed,
    #[error("the sandbox does not show the project")]
    NoWorkspace,
    #[error("the agent may run no command ({0})")]
    Tool(Denial),
}

impl Permits {
    /// The command of the innermost project that has one. Doctor's sessions run none.
    pub(crate) fn setup(&self) -> Option<SetupRules> {
        let mut projects = self.policy.projects.iter().rev().filter(|_| !self.context.is_doctors());
        let (project, command) = projects.find_map(|it| Some((it, it.setup.clone()?)))?;
        let chat = self.context.key.as_ref().and_then(|key| key.chat());
        let obstacle = match (self.is_sandboxed(), self.has_workspace()) {
            (false, _) => Some(NoSetup::Unsandboxed),
            (true, false) => Some(NoSetup::NoWorkspace),
            // It runs the project's scripts, which an agent with no shell could write for it.
            (true, true) => self.tool("exec").err().map(NoSetup::Tool),
        };
        Some(SetupRules {
            command,
            folder: project.path.clone(),
            key: project.key("setup"),
            shows_output: chat.is_none_or(|chat| chat.kind == ChatKind::Direct),
            obstacle,
        })
    }
}
