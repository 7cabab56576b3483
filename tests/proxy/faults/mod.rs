//! Faults around the bare proxy.

mod disk;
mod floods;
mod frames;
mod killed;

use super::*;
use crate::faults::*;
use crate::support::eventually;

impl Place {
    /// An agent with this fault behind a proxy that lets it write, with a session open.
    fn faulty(&self, fault: &str) -> Client {
        self.start(&["--allow-write"], &["sh", "-c", AGENT, "agent", fault]).opened()
    }

    #[track_caller]
    fn no_process_is_left(&self) {
        assert_eq!(processes_in(self.0.path()), [].into());
    }

    #[track_caller]
    fn logged(&self, words: &str) {
        assert!(self.read("log").contains(words), "{}", self.read("log"));
    }
}

impl Client {
    fn misbehave(&mut self) -> Value {
        self.begin(MISBEHAVE);
        self.reply()
    }

    #[track_caller]
    fn still_answers(&mut self) {
        self.begin("hi");
        assert_eq!(self.reply()["text"], "hello");
    }

    /// Returns once the proxy has read `least` bytes and then paused.
    fn await_stall(&self, least: u64) {
        let mut before = 0;
        eventually("the proxy stalls", || {
            std::thread::sleep(std::time::Duration::from_millis(50));
            let counts = fs::read_to_string(format!("/proc/{}/io", self.proxy.id())).unwrap();
            let read = counts.split_whitespace().nth(1).unwrap().parse().unwrap();
            std::mem::replace(&mut before, read) == read && read >= least
        });
    }
}
