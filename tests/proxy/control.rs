//! The control socket, spoken as any controller would.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use super::*;
use crate::support::{Suspend, eventually, is_running};

pub(super) struct Controller {
    lines: BufReader<UnixStream>,
    pub(super) events: Vec<Value>,
}

impl Controller {
    pub(super) fn connect(place: &Place) -> Self {
        let mut stream = None;
        eventually("the proxy listens", || {
            stream = UnixStream::connect(place.path("socket")).ok();
            stream.is_some()
        });
        Self { lines: BufReader::new(stream.unwrap()), events: Vec::new() }
    }

    pub(super) fn call(&mut self, method: &str, params: Value) -> Value {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        writeln!(self.lines.get_ref(), "{request}").unwrap();
        loop {
            let line = (&mut self.lines).lines().next().unwrap().unwrap();
            let mut message: Value = serde_json::from_str(&line).unwrap();
            match message["method"].as_str() {
                Some("audit") => self.events.push(message["params"].take()),
                _ => return message.get("result").unwrap_or(&message["error"]["code"]).clone(),
            }
        }
    }
}

/// An owner's session under a grant.
pub(super) fn granted(place: &Place, clock: Option<&Suspend>) -> (Client, Controller) {
    let mut command = place.command(&["--control", &place.name("socket")], PROBE);
    command.envs(clock.into_iter().flat_map(Suspend::variables));
    let client = Client::of(command, place);
    let mut controller = Controller::connect(place);
    let client = client.opened();
    let assign =
        json!({"sessionId": client.session, "role": "owner", "sender": "7", "conversation": "c"});
    assert_eq!(controller.call("assign", assign), json!({"mode": "default"}));
    assert_eq!(
        controller.call("grant", json!({"ttlMs": 600_000}))["raised"],
        json!([client.session])
    );
    (client, controller)
}

#[test]
fn the_agent_starts_only_once_the_socket_is_taken_and_gone() {
    let place = Place::new(json!({}));
    let agent = ["sh", "-c", "ls .. > listing.new; mv listing.new listing; cat"];
    let _client = place.start(&["--control", &place.name("socket")], &agent);
    eventually("the proxy listens", || place.path("socket").exists());
    assert_eq!(fs::metadata(place.path("socket")).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!place.path("work/listing").exists());

    let mut controller = Controller::connect(&place);
    eventually("the agent runs", || place.path("work/listing").exists());
    assert_eq!(place.read("work/listing"), "log\nringclaw\nwork\n");
    assert_eq!(
        controller.call("status", json!({})),
        json!({"version": 1, "grant": null, "sessions": []})
    );
    assert_eq!(controller.call("unknown", json!({})), -32601);
    assert_eq!(controller.call("grant", json!({"ttlMs": 0})), -32602);
}

#[test]
fn a_revoke_demotes_mid_turn_and_ends_the_sessions_commands() {
    let place = Place::new(json!({}));
    let (mut client, mut controller) = granted(&place, None);
    let status = controller.call("status", json!({}));
    assert_eq!(
        status["sessions"],
        json!([{"sessionId": client.session, "role": "owner", "mode": "full-access"}])
    );
    assert!(status["grant"]["remainingMs"].as_u64().unwrap() <= 600_000);

    client.begin("run sleep 600 >&- 2>&- & echo $! > left\nrun sleep 600 & echo $! > pid; wait\nawait-mode default");
    eventually("the command runs", || place.read("work/pid").ends_with('\n'));
    assert!(is_running(&place.read("work/pid")));
    assert_eq!(
        controller.call("revoke", json!({})),
        json!({"demoted": [client.session], "dropped": []})
    );
    assert_eq!(client.reply()["result"]["stopReason"], "end_turn");
    eventually("both end", || {
        !["work/pid", "work/left"].iter().any(|pid| is_running(&place.read(pid)))
    });

    controller.call("status", json!({}));
    let events: Vec<_> =
        controller.events.iter().map(|event| event["event"].as_str().unwrap()).collect();
    assert_eq!(
        events,
        ["full_access_granted", "not_enforced", "turn", "tool_call", "tool_call", "demoted"]
    );
    let call = &controller.events[3];
    assert_eq!((&call["grant"], &call["sender_id"]), (&json!("oob:/full-access"), &json!("7")));
}

#[test]
fn a_grant_ends_when_it_expires_in_a_suspend_and_when_its_controller_goes() {
    for expires in [true, false] {
        let place = Place::new(json!({}));
        let clock = Suspend::new();
        let (mut client, controller) = granted(&place, Some(&clock));
        assert_eq!(client.attempt("mode"), "full-access");
        match expires {
            true => clock.pass(std::time::Duration::from_secs(600)),
            false => drop(controller),
        }
        assert_eq!(client.attempt("await-mode default"), "done");
    }
}

#[test]
fn a_client_that_stops_reading_does_not_delay_a_revoke() {
    let place = Place::new(json!({}));
    let (mut client, mut controller) = granted(&place, None);
    place.write("work/large", "a".repeat(1 << 20));
    client.begin("self read large\nself read large\nawait-mode default\nself write demoted");
    // The first of the output is there, and we read no more of it.
    eventually("the agent writes", || {
        client.frames.fill_buf().unwrap().ends_with(b"aaaa") || client.next().is_null()
    });
    assert_eq!(controller.call("revoke", json!({}))["demoted"], json!([client.session]));
    eventually("the agent is demoted", || place.path("work/demoted").exists());
}
