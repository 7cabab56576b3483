//! `ringclaw sandbox login`: the agent logs in by itself, in the operator's private home.

use super::{Error, Proxy};
use crate::policy::sandbox::{SandboxMode, WorkspaceAccess};
use crate::profile::Profile;
use crate::sandbox::logins;
use crate::{Permits, Role};

impl Proxy {
    /// Runs the agent's own login command on our standard streams, as [`Self::visit`] does.
    pub async fn log_in(mut self) -> Result<(), Error> {
        // An editor's `--sandbox` uses the login too, whatever the config says.
        self.policy.sandbox.mode = SandboxMode::All;
        self.policy.sandbox.workspace_access = WorkspaceAccess::None;
        self.policy.logs_in = true;
        let permits = Permits::of(&self.policy, &self.command, Role::Owner, None);
        let (profile, home) = (Profile::of(&self.command), self.home.clone());
        let command = Profile::login_command(&self.command).ok_or_else(|| {
            let fix = logins::lack(&permits, profile).fix;
            Error::NoLogin(format!("RingClaw knows of no login for this agent: {fix}"))
        })?;
        match self.visit(command).await?.status {
            0 if logins::adopt(&permits, profile, &home)? => Ok(()),
            status => Err(Error::NoLogin(format!(
                "the agent did not log in, and ended with status {status}: run the command again"
            ))),
        }
    }
}
