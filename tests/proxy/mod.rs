//! The real proxy, with the test as its client.
#![cfg(test)]

#[cfg(target_os = "linux")]
mod branch;
#[cfg(target_os = "linux")]
mod container;
mod control;
#[cfg(target_os = "linux")]
mod editor_settings;
#[cfg(target_os = "linux")]
mod editors;
mod explain;
#[cfg(target_os = "linux")]
mod faults;
#[cfg(target_os = "linux")]
mod found;
#[cfg(target_os = "linux")]
mod imported_settings;
#[cfg(target_os = "linux")]
mod in_place;
#[cfg(target_os = "linux")]
mod landlock;
mod lifecycle;
#[cfg(target_os = "linux")]
mod network;
#[cfg(target_os = "linux")]
mod oversight;
#[cfg(target_os = "linux")]
mod planted;
#[cfg(target_os = "linux")]
mod preset;
#[cfg(target_os = "linux")]
mod providers;
#[cfg(target_os = "linux")]
mod reading;
#[cfg(target_os = "linux")]
mod registries;
#[cfg(target_os = "linux")]
mod sandbox;
#[cfg(target_os = "linux")]
mod sandboxed_owner;
#[cfg(target_os = "linux")]
mod services;
mod serving;
#[cfg(target_os = "linux")]
mod terminal_login;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{PROXY, RINGCLAW, stdout};

const PROBE: &[&str] = &[RINGCLAW, "probe-agent"];

/// A folder with RingClaw's home and a workspace in it.
struct Place(TempDir);

impl Place {
    fn new(config: Value) -> Self {
        let place = Self(tempfile::tempdir().unwrap());
        ["ringclaw", "work"].iter().for_each(|name| fs::create_dir(place.path(name)).unwrap());
        place.write("ringclaw/config.json", config);
        place
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn name(&self, name: &str) -> String {
        self.path(name).to_str().unwrap().into()
    }

    fn write(&self, name: &str, text: impl ToString) {
        fs::write(self.path(name), text.to_string()).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Puts the probe agent on `PATH` under a real agent's name. A sandbox needs it in `readPaths`.
    fn install(&self, program: &str) {
        fs::create_dir_all(self.path("bin")).unwrap();
        // Written by another process, or a test that forks meanwhile would make it busy.
        let write = r#"printf '#!/bin/sh\nexec "%s" probe-agent\n' "$1" > "$0" && chmod +x "$0""#;
        stdout(Command::new("sh").args([
            "-c",
            write,
            &self.name(&format!("bin/{program}")),
            RINGCLAW,
        ]));
    }

    fn search_path(&self) -> String {
        format!("{}:{}", self.name("bin"), std::env::var("PATH").unwrap())
    }

    fn command(&self, flags: &[&str], agent: &[&str]) -> Command {
        let mut command = Command::new(PROXY);
        command.args(flags).arg("--").args(agent).current_dir(self.path("work"));
        command.env("RINGCLAW_HOME", self.path("ringclaw")).env_remove("RINGCLAW_LOG_LEVEL");
        command.env("PATH", self.search_path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(File::create(self.path("log")).unwrap());
        command
    }

    fn start(&self, flags: &[&str], agent: &[&str]) -> Client {
        Client::of(self.command(flags, agent), self)
    }

    /// The probe agent behind a proxy, with a session open.
    fn probe(&self, flags: &[&str]) -> Client {
        self.start(flags, PROBE).opened()
    }
}

/// A client that serves neither `fs` nor `terminal`.
pub(crate) struct Client {
    proxy: Child,
    frames: BufReader<ChildStdout>,
    cwd: PathBuf,
    session: String,
}

impl Client {
    fn of(command: Command, place: &Place) -> Self {
        Self::at(command, place.path("work"))
    }

    pub(crate) fn at(mut command: Command, cwd: PathBuf) -> Self {
        let mut proxy = command.spawn().unwrap();
        let frames = BufReader::new(proxy.stdout.take().unwrap());
        Self { proxy, frames, cwd, session: String::new() }
    }

    pub(crate) fn opened(mut self) -> Self {
        self.call("initialize", json!({"protocolVersion": 1}));
        let opened = self.call("session/new", json!({"cwd": self.cwd, "mcpServers": []}));
        self.session =
            opened["result"]["sessionId"].as_str().unwrap_or_else(|| panic!("{opened}")).into();
        self
    }

    fn send(&mut self, method: &str, params: Value) {
        let frame = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        _ = writeln!(self.proxy.stdin.as_ref().unwrap(), "{frame}");
    }

    fn next(&mut self) -> Value {
        let mut line = String::new();
        self.frames.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("no frame: {line:?}"))
    }

    /// The reply to the last request, with the agent's words in `text`.
    fn reply(&mut self) -> Value {
        let mut text = String::new();
        loop {
            let mut frame = self.next();
            text += frame["params"]["update"]["content"]["text"].as_str().unwrap_or_default();
            if frame.get("method").is_none() {
                frame["text"] = text.trim_end().into();
                return frame;
            }
        }
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        self.reply()
    }

    fn begin(&mut self, steps: &str) {
        let prompt = json!([{"type": "text", "text": steps}]);
        self.send("session/prompt", json!({"sessionId": self.session, "prompt": prompt}));
    }

    /// What the probe agent reports of one step.
    pub(crate) fn attempt(&mut self, step: &str) -> String {
        self.begin(step);
        let reply = self.reply();
        let report = reply["text"].as_str().unwrap().strip_prefix(&format!("{step}: "));
        report.unwrap_or_else(|| panic!("{reply}")).into()
    }

    /// Ends the proxy's input, and gives its exit status.
    fn close(&mut self) -> Option<i32> {
        self.proxy.wait().unwrap().code()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        _ = self.proxy.kill();
        _ = self.proxy.wait();
    }
}
