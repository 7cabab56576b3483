//! Commands that leave the sandbox. Each one touches a file that only the host can reach.

use std::process::Child;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;
use tempfile::TempDir;

use super::{Host, finish};
use crate::support::{Suspend, eventually, has_backend};

const ADMITTED: &str = "tools.elevated.allowFrom.local";

struct Scene {
    host: Host,
    outside: TempDir,
}

impl Scene {
    /// A bot that sandboxes everyone and lists everyone for elevation, where a sandbox works.
    fn new(prepare: impl FnOnce(&mut Host)) -> Option<Self> {
        has_backend("bubblewrap").then(|| {
            let mut host = Host::new(json!({"sandbox": {"mode": "all"}}));
            host.set(ADMITTED, json!(["*"]));
            prepare(&mut host);
            host.start();
            Self { host, outside: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap() }
        })
    }

    fn touch(&self) -> String {
        format!("touch {}/mark", self.outside.path().display())
    }

    fn touched(&self) -> bool {
        std::fs::remove_file(self.outside.path().join("mark")).is_ok()
    }

    /// Whether a command reaches the host with nobody asked.
    fn escapes(&self, speaker: &str) -> bool {
        let [tool, terminal] = ["host", "run"].map(|step| {
            self.host.say(speaker, &format!("{step} {}", self.touch()));
            self.touched()
        });
        assert_eq!(tool, terminal);
        tool
    }

    /// Starts a turn, and gives it with its challenge's id.
    fn asks(&self, speaker: &str, step: &str) -> (Child, String) {
        let turn = self.host.spawn(&["chat", "--as", speaker, &format!("{step} {}", self.touch())]);
        eventually("the host is asked", || self.host.json("approval") != json!([]));
        assert!(!self.touched());
        (turn, self.waiting())
    }

    fn waiting(&self) -> String {
        self.host.json("approval")[0]["id"].as_str().unwrap().into()
    }

    fn full(&self, speaker: &str) {
        self.host.say(speaker, "/elevated full");
        self.host.ok(&["approval", &self.waiting()]);
    }

    #[track_caller]
    fn shows(&self, speaker: &str, level: &str) {
        let status = self.host.say(speaker, "/status");
        assert!(status.lines().any(|line| line == format!("Elevated: {level}")), "{status}");
    }
}

#[test]
fn a_command_leaves_a_container_only_while_it_is_elevated() {
    for engine in crate::support::engines() {
        let backend = |host: &mut Host| host.set("agents.probe.sandbox.backend", json!(engine));
        let Some(scene) = Scene::new(backend) else { return };
        assert!(!scene.escapes("owner"));
        assert!(scene.host.ok(&["status"]).contains(engine));
        scene.full("owner");
        assert!(scene.escapes("owner"));
        scene.host.ok(&["revoke"]);
        assert!(!scene.escapes("owner"));
    }
}

#[test]
fn a_host_command_runs_once_approved_and_never_else() {
    let Some(scene) = Scene::new(|host| host.clock = Some(Suspend::new())) else { return };
    let host = &scene.host;
    assert!(!scene.escapes("owner"));
    for step in ["host", "run"] {
        for end in ["approve", "deny", "expire", "revoke", "/elevated off", "/stop"] {
            host.say("owner", "/elevated on");
            let (turn, id) = scene.asks("owner", step);
            let shown = host.ok(&["approval", "show", &id]);
            assert!(shown.contains(&scene.touch()), "{shown}");
            match end {
                "approve" | "deny" => drop(host.ok(&["approval", end, &id])),
                "expire" => host.clock.as_ref().unwrap().pass(Duration::from_secs(301)),
                "revoke" => drop(host.ok(&["revoke"])),
                command => drop(host.say("owner", command)),
            }
            finish(turn);
            assert!(!host.run(&["approval", &id]).ok);
            assert_eq!(scene.touched(), end == "approve", "{step}, {end}");
        }
    }
    assert_eq!(host.audited("host_command").len(), 2);
    let prompts = host.run(&["chat", "/help"]).err;
    assert!(prompts.contains(&format!("Command:\n```\n{}\n```", scene.touch())), "{prompts}");
}

#[test]
fn full_needs_one_approval_and_every_end_holds() {
    let Some(mut scene) = Scene::new(|host| host.clock = Some(Suspend::new())) else { return };
    scene.host.say("operator", "/elevated full");
    assert!(!scene.escapes("operator"));
    for end in ["/elev no", "/new", "/full-access revoke", "revoke", "reload", "day", "restart"] {
        scene.full("operator");
        assert!(scene.escapes("operator"), "{end}");
        scene.shows("operator", "full");
        assert_eq!(scene.host.json("status")["sessions"][0]["elevated"], "full");
        let host = &mut scene.host;
        match end {
            "revoke" => assert!(host.ok(&["revoke"]).contains("Elevations ended: 1")),
            // Admitted again, it starts from off.
            "reload" => {
                for admitted in ["owner", "*"] {
                    host.set(ADMITTED, json!([admitted]));
                    host.say("operator", "/reload");
                }
            }
            "day" => {
                host.clock.as_ref().unwrap().pass(Duration::from_secs(24 * 60 * 60));
                eventually("it expires", || host.json("status")["elevations"] == json!([]));
            }
            "restart" => {
                host.signal(Signal::SIGTERM);
                host.start();
            }
            command => drop(host.say("operator", command)),
        }
        assert!(!scene.escapes("operator"), "{end}");
        scene.shows("operator", "off");
    }
}

#[test]
fn full_is_one_sessions_and_outlasts_its_process_and_a_grant() {
    let Some(scene) = Scene::new(|host| host.clock = Some(Suspend::new())) else { return };
    let host = &scene.host;
    scene.full("owner");
    scene.shows("owner", "full, once your agent starts");
    assert!(host.ok(&["status"]).contains("full for owner"));
    assert!(scene.escapes("owner") && !scene.escapes("operator"));
    host.run(&["chat", "--as", "owner", "crash"]);
    assert!(scene.escapes("owner"));
    host.grant("1m");
    host.clock.as_ref().unwrap().pass(Duration::from_secs(61));
    eventually("the grant expires", || !host.audited("grant_expired").is_empty());
    assert!(scene.escapes("owner"));
}

#[test]
fn exec_takes_away_and_gives_nothing() {
    let Some(scene) = Scene::new(|_| ()) else { return };
    let host = &scene.host;
    host.say("owner", "/exec host=gateway security=full ask=off");
    assert!(!scene.escapes("owner"));
    scene.full("owner");
    for (typed, escapes) in [("host=sandbox", false), ("host:auto", true), ("security=deny", false)]
    {
        host.say("owner", &format!("/exec {typed}"));
        assert_eq!(scene.escapes("owner"), escapes, "{typed}");
    }
    host.say("owner", "/exec security=full ask=always");
    scene.shows("owner", "ask");
    let (turn, id) = scene.asks("owner", "host");
    host.ok(&["approval", &id]);
    finish(turn);
    assert!(scene.touched());
}

#[test]
fn a_closed_gate_names_its_key_and_no_guest_passes() {
    let gates = [
        (ADMITTED, json!(["operator"])),
        ("tools.elevated.enabled", json!(false)),
        ("agents.probe.tools.elevated.allowFrom.local", json!([])),
        ("tools.deny", json!(["exec"])),
    ];
    for (key, value) in gates {
        let Some(scene) = Scene::new(|host| host.set(key, value)) else { return };
        for typed in ["/elevated on", "/elevated full", "/exec host=gateway"] {
            scene.host.run(&["chat", "--as", "owner", typed]).failed_with(key);
        }
        assert!(!scene.escapes("owner"), "{key}");
    }
    let Some(scene) = Scene::new(|_| ()) else { return };
    scene.host.run(&["chat", "--as", "guest", "/elevated on"]).failed_with("Only an owner");
    assert!(!scene.escapes("guest"));
    assert_eq!(scene.host.json("approval"), json!([]));
}

#[test]
fn an_unsandboxed_owner_is_told_that_there_is_nothing_to_leave() {
    let host = Host::running(json!({}));
    host.run(&["chat", "/exec security=deny"]).failed_with("already run on the host");
}

#[test]
fn an_approved_command_outlasts_a_grant_but_not_a_revoke() {
    let Some(scene) = Scene::new(|host| host.clock = Some(Suspend::new())) else { return };
    let (host, file) = (&scene.host, |name| scene.outside.path().join(name));
    let [begun, go] = ["begun", "go"].map(|name| file(name).display().to_string());
    for revoked in [true, false] {
        host.say("owner", "/elevated on");
        host.grant("1m");
        let step = format!("host touch {begun}; until test -e {go}; do sleep 0.01; done;");
        let (turn, id) = scene.asks("owner", &step);
        host.ok(&["approval", &id]);
        eventually("the command runs", || std::fs::remove_file(&begun).is_ok());
        if revoked {
            host.ok(&["revoke"]);
        } else {
            host.clock.as_ref().unwrap().pass(Duration::from_secs(61));
            // The operator is told once every proxy has confirmed it.
            eventually("it expires", || {
                host.run(&["chat", "/help"]).err.contains("access expired")
            });
            std::fs::write(&go, "").unwrap();
        }
        finish(turn);
        assert_eq!(scene.touched(), !revoked);
    }
}
