//! What confines the agents of the bot, and what it says about that.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use super::{BOT, Host};
use crate::support::{RINGCLAW, has_backend, stdout};

impl Host {
    /// A bot on whose `PATH` there is no bubblewrap.
    fn start_without_bubblewrap(&mut self) {
        self.start_with_path(self.path("workspace"));
    }

    pub(super) fn start_with_path(&mut self, path: impl AsRef<std::ffi::OsStr>) {
        let log = fs::File::create(self.path("log")).unwrap();
        let mut bot = self.command(BOT, &[]);
        self.bot = Some(bot.env("PATH", path).stderr(log).spawn().unwrap());
        self.await_ready();
    }

    /// What `ringclaw status` says of the only session's sandbox.
    fn sandbox(&self) -> Value {
        self.json("status")["sessions"][0]["sandbox"].take()
    }
}

#[test]
fn the_shield_keeps_the_token_and_the_config_from_an_owners_agent() {
    if !has_backend("bubblewrap") {
        return;
    }
    for shield in [true, false] {
        let host = Host::running(json!({"sandbox": {"shield": shield}}));
        // A post would have the token removed from it, so the copies are what counts.
        host.say("owner", "self run cat ../api_token > token\nrun cat ../config.json > config");
        for (copy, original) in [("token", "api_token"), ("config", "config.json")] {
            let expected = if shield { String::new() } else { host.read(original) };
            assert_eq!(host.read(&format!("workspace/{copy}")), expected);
        }
        assert_eq!(host.say("owner", "self read ../config.json").contains("api_addr"), !shield);
        assert_eq!(host.say("owner", "/status").contains("the shield hides"), shield);
        let by = if shield { "shield" } else { "none" };
        assert_eq!(host.sandbox(), json!({"by": by, "warning": null}));
    }
}

#[test]
fn a_missing_shield_is_a_warning_in_the_log_and_in_each_status() {
    let mut host = Host::new(json!({}));
    host.start_without_bubblewrap();
    assert_eq!(host.say("owner", "hello"), "hello");
    for said in [host.say("owner", "/status"), host.ok(&["status"]), host.read("log")] {
        assert!(said.contains("can read RingClaw's home"), "{said}");
    }
}

#[test]
fn with_no_backend_a_guest_is_turned_away_unless_the_config_allows_that() {
    for allowed in [false, true] {
        let mut host = Host::new(json!({"sandbox": {"backend": "bubblewrap"}}));
        host.set("allow_unsandboxed_guests", json!(allowed));
        host.start_without_bubblewrap();
        assert_eq!(host.read("log").contains("allow_unsandboxed_guests is set"), allowed);
        let ran = host.run(&["chat", "--as", "guest", "self write reached"]);
        assert_eq!(host.path("workspace/reached").exists(), allowed);
        if allowed {
            let status = host.say("guest", "/status");
            assert!(status.contains("Sandbox: none") && !status.contains("Warning"), "{status}");
        } else {
            ran.failed_with("Guests cannot be served");
            let log = host.read("log");
            let refusal = log.lines().find(|line| line.contains("turn failed")).unwrap();
            assert!(refusal.contains("no sandbox backend works"), "{log}");
        }
        assert_eq!(host.say("owner", "hello"), "hello");
    }
}

#[test]
fn non_main_spares_the_operators_direct_chat_alone() {
    if !has_backend("bubblewrap") {
        return;
    }
    let host = Host::running(json!({"sandbox": {"mode": "non-main"}}));
    let notes = host.path("workspace/notes");
    fs::write(&notes, "canary").unwrap();
    let seats = [["--as", "operator"], ["--as", "owner"], ["--group", "--"], ["--as", "guest"]];
    for seat in seats {
        let say = |text: &str| host.ok(&[&["chat"], &seat[..], &[text]].concat());
        let spared = seat.contains(&"operator");
        assert_eq!(say("/status").contains("Sandbox: required"), !spared, "{seat:?}");
        assert_eq!(say(&format!("self read {}", notes.display())).contains("canary"), spared);
        assert_eq!(say("/status").contains("Sandbox: bubblewrap"), !spared, "{seat:?}");
    }
}

#[test]
fn status_names_the_folder_that_the_agent_really_has() {
    for (mode, access, writes, expected) in [
        ("off", "none", false, "PATH"),
        (
            "all",
            "none",
            true,
            "a scratch folder, because agents.probe.sandbox.workspaceAccess is \"none\"",
        ),
        ("all", "rw", false, "PATH (read-only)"),
        ("all", "rw", true, "PATH"),
        ("all", "branch", true, "a private clone of PATH"),
    ] {
        let sandbox = json!({"mode": mode, "workspaceAccess": access});
        let host = Host::running(json!({"allow_write": writes, "sandbox": sandbox}));
        let expected = expected.replace("PATH", &host.path("workspace").to_string_lossy());
        let status = host.say("operator", "/status");
        assert!(status.contains(&format!("Workspace: {expected}\n")), "{status}");
    }
}

#[test]
fn a_renamed_workspace_is_named_with_its_key_to_an_owner_alone() {
    let (mut host, around) = (Host::new(json!({})), tempfile::tempdir().unwrap());
    let [old, new] = ["old", "new"].map(|name| around.path().join(name));
    fs::create_dir(&old).unwrap();
    host.set("agent_workspace", json!(old));
    host.start();
    fs::rename(&old, &new).unwrap();
    let (ran, path) = (host.run(&["chat", "hello"]), old.to_string_lossy());
    assert!(ran.err.contains(&*path) && ran.err.contains("agent_workspace"), "{ran:?}");
    assert!(!host.run(&["chat", "--as", "guest", "hello"]).err.contains(&*path));
    fs::rename(&new, &old).unwrap();
    assert_eq!(host.say("operator", "hello"), "hello");
}

#[test]
fn explain_finds_out_whether_an_agents_own_sandbox_can_nest() {
    if !has_backend("bubblewrap") {
        return;
    }
    let (host, real) = (Host::new(json!({})), stdout(Command::new("which").arg("bwrap")));
    let (bin, path) = (tempfile::tempdir().unwrap(), std::env::var("PATH").unwrap());
    let [bwrap, agent] = ["bwrap", "codex-acp"].map(|name| bin.path().join(name));
    std::os::unix::fs::symlink(RINGCLAW, &agent).unwrap();
    host.set("agents.probe.command", json!(agent));
    for (flag, mode) in
        [("", "off"), ("", "all"), ("--disable-userns", "off"), ("--disable-userns", "all")]
    {
        if !flag.is_empty() {
            fs::write(&bwrap, format!("#!/bin/sh\nexec {} {flag} \"$@\"", real.trim())).unwrap();
            fs::set_permissions(&bwrap, PermissionsExt::from_mode(0o755)).unwrap();
        }
        host.set("agents.probe.sandbox.mode", json!(mode));
        let mut explain = host.command(RINGCLAW, &["sandbox", "explain", "--json"]);
        let told = stdout(explain.env("PATH", format!("{}:{path}", bin.path().display())));
        let told: Value = serde_json::from_str(&told).unwrap();
        let is_forbidden = !flag.is_empty();
        assert_eq!(told["caveats"].to_string().contains("nesting"), is_forbidden, "{told}");
        assert_eq!(told["modes"]["default"] == "agent-full-access", is_forbidden && mode == "all");
    }
}
