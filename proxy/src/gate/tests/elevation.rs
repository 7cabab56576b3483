//! Commands on the host.

use super::*;
use crate::config::{Agents, Document};
use crate::control::Level;
use crate::gate::{ElevationSetup, HostExec};

fn admitted(policy: Value) -> Bench {
    let mut bench = Bench::new(CLAUDE, Owner, policy);
    let tool_url = "http://localhost:1/mcp/secret".into();
    bench.gate.rules.elevation = Some(ElevationSetup {
        tool_url,
        workspace: "/work".into(),
        scratch: None,
        clone: None,
        follow: |path| Some(crate::policy::fold(path)),
    });
    bench.open("s", CLAUDE_MODES);
    bench
}

impl Bench {
    fn elevate(&mut self, level: Level) -> Result<(), Refusal> {
        self.gate.elevate("s", level, None)
    }

    fn create(&mut self) {
        let env = json!([{"name": "BASH_ENV", "value": "/work/x"}]);
        self.call(
            Agent,
            0,
            "terminal/create",
            json!({"sessionId": "s", "command": "ls", "args": ["it's"], "env": env}),
        );
    }

    fn host_exec(&mut self) -> Pending<Value> {
        let (session, (reply, pending)) = (self.gate.sessions["s"].number, oneshot::channel());
        let command = serde_json::from_value(json!({"command": "ls", "cwd": "a/../b"})).unwrap();
        self.gate.host_exec(HostExec { session, command, reply });
        pending
    }

    fn asked(&mut self) -> (u64, String) {
        match self.events().pop() {
            Some(Kind::HostCommandAsked { request, command, cwd }) => {
                (request, format!("{cwd}: {command}"))
            }
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_terminal_follows_the_level_and_runs_just_what_was_shown() {
    let mut bench = admitted(json!({}));
    bench.create();
    bench.one(Keeper);
    bench.none(Peer::ElevatedKeeper);

    let mut bench = admitted(json!({}));
    bench.elevate(Level::Ask).unwrap();
    bench.create();
    let (request, shown) = bench.asked();
    assert_eq!(shown, r"/work: ls 'it'\''s'");
    bench.none(Peer::ElevatedKeeper);
    bench.gate.decide(request, true).unwrap();
    assert_eq!(
        bench.one(Peer::ElevatedKeeper)["params"],
        json!({"sessionId": "s", "command": r"ls 'it'\''s'", "cwd": "/work"})
    );
    assert!(bench.gate.decide(request, true).is_err());
}

#[test]
fn a_command_that_is_denied_late_or_revoked_never_reaches_the_host() {
    for end in 0..6 {
        let mut bench = admitted(json!({}));
        bench.elevate(Level::Ask).unwrap();
        let mut pending = bench.host_exec();
        let (request, shown) = bench.asked();
        assert_eq!(shown, "/work/b: ls");
        match end {
            0 => bench.gate.decide(request, false).unwrap(),
            1 => bench.wait(Duration::from_secs(330)),
            2 => drop(bench.revoke()),
            3 => bench
                .send(Client, json!({"method": "session/cancel", "params": {"sessionId": "s"}})),
            4 => {
                bench.gate.rules.elevation.as_mut().unwrap().follow = |_| Some("/elsewhere".into());
                bench.gate.decide(request, true).unwrap();
            }
            _ => bench.elevate(Level::Off).unwrap(),
        }
        assert!(bench.gate.decide(request, true).is_err());
        assert_eq!(pending.try_recv().unwrap().unwrap_err().code, -32003);
        bench.none(Peer::ElevatedKeeper);
    }
}

#[test]
fn full_needs_no_decision_for_a_day() {
    let mut bench = admitted(json!({}));
    bench.elevate(Level::Full).unwrap();
    bench.wait(23 * HOUR);
    let mut running = bench.host_exec();
    bench.one(Peer::ElevatedKeeper);
    bench.wait(HOUR);
    assert!(bench.gate.out.hang_up_elevated && running.try_recv().unwrap().is_err());
    assert!(bench.host_exec().try_recv().unwrap().is_err());
    bench.none(Peer::ElevatedKeeper);
}

#[test]
fn only_an_admitted_owner_is_elevated() {
    assert_eq!(Bench::claude(Owner, json!({})).elevate(Level::Ask).unwrap_err().code, -32003);
    let mut bench = admitted(json!({"allow_unsandboxed_guests": true}));
    bench.elevate(Level::Full).unwrap();
    bench.assign("s", Guest);
    assert!(bench.host_exec().try_recv().unwrap().is_err());
    assert_eq!(bench.elevate(Level::Ask).unwrap_err().code, -32001);
    bench.none(Peer::ElevatedKeeper);
}

#[test]
fn elevation_never_overrides_tool_policy() {
    for (denied, runs) in [("bash", false), ("host_exec", false), ("web_fetch", true)] {
        let config = json!({"tools": {"deny": [denied]}}).to_string();
        let agents = Agents::take(&mut Document::parse("config.json".as_ref(), &config).unwrap());
        let mut bench = admitted(json!(agents.unwrap().running("a", "a", &[]).policy));
        bench.elevate(Level::Full).unwrap();
        bench.host_exec();
        bench.create();
        assert_eq!(bench.frames(Peer::ElevatedKeeper).len(), 2 * usize::from(runs), "{denied}");
    }
}

#[test]
fn full_elevation_does_not_skip_the_senders_yes() {
    for (ask, option, runs) in [
        ("plans", None, true),
        ("commands", Some("deny"), false),
        ("commands", Some("allow"), true),
    ] {
        let mut bench = admitted(json!({"ask": ask}));
        bench.elevate(Level::Full).unwrap();
        let _pending = bench.host_exec();
        if let Some(option) = option {
            bench.none(Peer::ElevatedKeeper);
            let asked = bench.one(Client);
            assert_eq!(asked["params"]["toolCall"]["rawInput"]["cwd"], "/work/b");
            bench.reply(Client, asked["id"].clone(), selected(option));
        }
        assert_eq!(bench.text(Peer::ElevatedKeeper).contains("ls"), runs);
    }
}
