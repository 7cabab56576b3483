//! Work on a workspace around each turn, such as bringing a branch's commits to the host.

use std::time::Duration;

use crate::fault::Fault;

/// It runs on a thread of its own, so it may block. The strings are notices for the sender.
pub(crate) trait TurnHooks: Send {
    /// The prompt waits for this, and is refused if it fails.
    fn before_turn(&mut self, inside: &dyn Inside) -> Result<Vec<String>, Fault>;

    /// The turn's answer waits for this.
    fn after_turn(&mut self, inside: &dyn Inside) -> Vec<String>;

    /// How often to call [`Self::patrol`], if at all.
    fn period(&self) -> Option<Duration> {
        None
    }

    /// The agent is ended if this fails.
    fn patrol(&mut self) -> Result<(), Fault> {
        Ok(())
    }
}

/// The agent's confinement.
pub(crate) trait Inside {
    /// Runs a program there, and gives the end of its output. The agent can forge that.
    fn run(&self, program: &str, args: &[&str]) -> Result<String, Fault>;
}
