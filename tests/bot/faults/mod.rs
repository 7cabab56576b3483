//! Faults around the bot, on the local channel.

mod disk;
mod floods;
mod frames;
mod killed;

use super::*;
use crate::faults::*;

impl Host {
    /// A home whose agent has this fault.
    fn faulty(fault: &str) -> Self {
        Self::new(json!({"command": "sh", "args": ["-c", AGENT, "agent", fault]})).on_demand()
    }

    /// A running bot with that agent, and at most this many mebibytes of memory.
    fn capped(fault: &str, mebibytes: usize) -> Self {
        let mut host = Self::faulty(fault);
        host.start();
        cap_memory(host.bot.as_ref().unwrap(), mebibytes);
        host
    }

    /// Moves the home to a disk of its own. The log stays behind, as one on a terminal would.
    pub(super) fn move_to_disk(&self) -> (Disk, TempDir) {
        let (config, logs) = (self.read("config.json"), tempfile::tempdir().unwrap());
        let disk = Disk::at(self.home.path());
        self.configure(config);
        std::os::unix::fs::symlink(logs.path().join("log"), self.path("log")).unwrap();
        (disk, logs)
    }

    #[track_caller]
    fn no_agent_is_left(&self) {
        eventually("every agent ends", || processes_in(self.home.path()).is_empty());
    }

    #[track_caller]
    fn logged(&self, words: &str) {
        eventually(words, || self.read("log").contains(words));
    }
}
