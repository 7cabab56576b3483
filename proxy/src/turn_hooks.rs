//! Work on a workspace around each turn, such as bringing a branch's commits to the host.

use std::any::Any;
use std::path::PathBuf;
use std::time::Duration;

use crate::fault::Fault;

/// They run on a thread of their own, so they may block. The strings are notices for the sender.
pub(crate) trait TurnHooks: Any + Send {
    /// Says where things are in the sandbox in which the next calls run.
    fn enter(&mut self, _sandbox: SandboxPaths) {}

    /// The prompt waits for this, and is refused if it fails. `request` is how the prompt begins.
    fn before_turn(&mut self, inside: &dyn Inside, request: &str) -> Result<Told, Fault>;

    /// The turn's answer waits for this.
    fn after_turn(&mut self, _inside: &dyn Inside) -> Vec<String> {
        Vec::new()
    }

    /// How long to wait before the next [`Self::patrol`], if there is to be one.
    fn period(&self) -> Option<Duration> {
        None
    }

    /// The agent is ended if this fails.
    fn patrol(&mut self, _inside: &dyn Inside) -> Result<(), Fault> {
        Ok(())
    }

    /// Whether [`Self::last_step`] is wanted. It is asked once, when the agent has ended.
    fn has_last_step(&self) -> bool {
        false
    }

    /// Runs in a new sandbox, which has no agent.
    fn last_step(&mut self, _inside: &dyn Inside) -> Vec<String> {
        Vec::new()
    }
}

/// What each side hears before a turn.
#[derive(Default)]
pub(crate) struct Told {
    pub(crate) sender: Vec<String>,
    pub(crate) agent: Vec<String>,
}

/// Paths as the sandbox sees them, but for `temporary_on_host`.
#[derive(Clone, Default)]
pub(crate) struct SandboxPaths {
    pub(crate) program: PathBuf,
    pub(crate) checkout: PathBuf,
    pub(crate) temporary: PathBuf,
    pub(crate) temporary_on_host: PathBuf,
    /// Whether git may run hooks and filters there. It may not where each command needs a yes.
    pub(crate) runs_programs: bool,
}

/// The agent's confinement.
pub(crate) trait Inside {
    /// Runs a program there, and gives the end of its output. The agent can forge that.
    fn run(&self, program: &str, args: &[&str]) -> Result<String, Fault>;
}
