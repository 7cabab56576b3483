//! A week's work on a branch: the clone is current, all is saved, and only finished work lands.

mod current;
mod random;
mod review;
mod saved;

use nix::sys::signal::Signal;
use serde_json::json;

use super::branches::Project;
use super::eventually;
use crate::repository::Repository;

impl Project {
    /// All that the sender hears of a turn in which the agent runs a script, whatever becomes of it.
    fn hear(&self, script: &str) -> String {
        self.hear_as("operator", script)
    }

    fn hear_as(&self, speaker: &str, script: &str) -> String {
        self.order(speaker, &format!("self run {script}")).replacen(script, "", 1)
    }

    fn order(&self, speaker: &str, text: &str) -> String {
        let ran = self.host.run(&["chat", "--as", speaker, text]);
        ran.out + &ran.err
    }

    fn command(&self, text: &str) -> String {
        self.order("operator", text)
    }

    fn branch(&self) -> String {
        self.host.json("branches")[0]["branch"].as_str().unwrap().into()
    }

    fn titles(&self) -> String {
        self.repository.sh(&format!("git log --format=%s {} | xargs -d '\\n'", self.branch()))
    }

    /// The first session's store, or its clone.
    fn folder_of(&self, which: &str) -> Repository {
        Repository(self.host.json("branches")[0][which].as_str().unwrap().into())
    }

    /// Gives the repository an `origin`, and a second clone of it in which a colleague works.
    fn with_remote(&self) -> Repository {
        self.repository.sh("git clone -q --bare . ../remote && git remote add origin ../remote \
             && git fetch -q && git branch -qu origin/main && git clone -q ../remote ../other \
             && cd ../other && git config user.name B && git config user.email b@c");
        Repository(self.folder.path().join("other"))
    }

    fn restart(&mut self) {
        self.host.signal(Signal::SIGTERM);
        self.host.start();
    }
}
