//! The grant that a client starts, and `ringclaw revoke`.

use super::*;
use crate::ClientGrants;
use crate::audit::GrantEnd;
use crate::control::oversight::{Call, Narrowed};

const FULL: &str = "bypassPermissions";

impl Bench {
    fn allowing_grants() -> Self {
        let mut bench = Self::claude(Owner, json!({"allow_write": true}));
        bench.gate.client_grants = ClientGrants::Allowed(HOUR);
        bench
    }

    /// Whether the client's choice reached the agent, which accepts it.
    fn picks(&mut self, session: &str, mode: &str) -> bool {
        self.call(Client, 9, "session/set_mode", json!({"sessionId": session, "modeId": mode}));
        let passed = !self.frames(Agent).is_empty();
        if passed {
            self.reply(Agent, 9, json!({}));
            self.one(Client);
        }
        passed
    }

    fn host_revokes(&mut self, stop: bool) -> oneshot::Receiver<Narrowed> {
        let (reply, pending) = oneshot::channel();
        self.gate.oversee(Call::Revoke { stop, reply });
        pending
    }

    fn is_granted(&self) -> bool {
        self.gate.sessions["s"].granted_until.is_some()
    }

    /// The options that the client is shown.
    fn asks(&mut self, kind: &str, options: &[(&str, &str)]) -> Vec<Value> {
        self.call(Agent, 0, "session/request_permission", question("s", kind, options));
        self.one(Client)["params"]["options"].as_array().unwrap().clone()
    }
}

#[test]
fn only_the_flag_lets_a_choice_start_a_grant_and_the_refusal_names_it() {
    for (grants, names_flag) in
        [(ClientGrants::NotAllowed, true), (ClientGrants::Impossible, false)]
    {
        let mut bench = Bench::allowing_grants();
        bench.gate.client_grants = grants;
        assert!(!bench.picks("s", FULL));
        assert_eq!(bench.refused(Client, -32003).contains("--allow-grant"), names_flag);
    }
    assert!(Bench::allowing_grants().picks("s", FULL));

    let mut guest = Bench::claude(Guest, json!({"allow_unsandboxed_guests": true}));
    guest.gate.client_grants = ClientGrants::Allowed(HOUR);
    assert!(!guest.picks("s", FULL));
}

#[test]
fn a_clients_grant_is_not_prolonged_and_ends_mid_turn() {
    let mut bench = Bench::allowing_grants();
    assert!(bench.picks("s", FULL));
    bench.wait(HOUR / 2);
    assert!(bench.picks("s", FULL));
    bench.prompt(1, "s");
    bench.one(Agent);
    bench.wait(HOUR / 2);
    assert_eq!(bench.confirm(), "default");
    assert_eq!(bench.one(Client)["params"]["update"]["currentModeId"], "default");
    let source = "client:--allow-grant".to_owned();
    assert_eq!(
        bench.events(),
        [
            Kind::SessionGrantStarted { mode_id: FULL.into(), seconds: 3600 },
            Kind::FullAccessGranted { mode_id: FULL.into(), source: source.clone() },
            Kind::Turn { mode_id: Some(FULL.into()), grant: Some(source) },
            Kind::SessionGrantEnded { by: GrantEnd::Expiry },
            Kind::Demoted { mode_id: Some("default".into()) },
        ]
    );
    assert!(bench.picks("s", FULL), "a new choice starts a new grant");
}

#[test]
fn an_agents_own_move_starts_no_grant_and_another_session_has_none() {
    let mut bench = Bench::allowing_grants();
    bench.move_itself("s", FULL);
    assert_eq!(bench.confirm(), "default");
    assert!(!bench.is_granted());
    bench.clear();

    assert!(bench.picks("s", FULL));
    bench.move_itself("s", FULL);
    bench.none(Agent);
    bench.open("t", CLAUDE_MODES);
    bench.move_itself("t", FULL);
    assert_eq!(bench.confirm(), "default");
    assert!(bench.is_granted());
}

#[test]
fn leaving_the_mode_ends_the_grant_and_the_agent_cannot_go_back() {
    for by_client in [true, false] {
        let mut bench = Bench::allowing_grants();
        bench.picks("s", FULL);
        match by_client {
            true => assert!(bench.picks("s", "plan")),
            false => bench.move_itself("s", "plan"),
        }
        assert_eq!(bench.confirm(), "plan");
        bench.move_itself("s", FULL);
        assert_eq!(bench.confirm(), "default");
    }
}

fn options(current: &str) -> Value {
    let values = ["default", FULL].map(|id| json!({"value": id, "name": id}));
    json!([{"id": "mode", "name": "Mode", "type": "select", "currentValue": current, "options": values}])
}

/// The session `t` has its mode in `modes` and in a config option.
fn with_both_kinds_of_mode() -> Bench {
    let mut bench = Bench::allowing_grants();
    bench.call(Client, "new", "session/new", json!({"cwd": "/work"}));
    bench.one(Agent);
    let mut opened = advert("t", &format!("{FULL} default"));
    opened["configOptions"] = options(FULL);
    bench.reply(Agent, "new", opened);
    bench.confirm();
    bench.clear();
    bench
}

#[test]
fn a_client_that_set_the_mode_sees_a_demotion_that_the_agent_shows_only_in_the_option() {
    let mut bench = with_both_kinds_of_mode();
    assert!(bench.picks("t", FULL));
    bench.wait(HOUR);
    let all = options("default");
    bench.update("t", json!({"sessionUpdate": "config_option_update", "configOptions": all}));
    bench.one(Client);
    bench.confirm();
    assert_eq!(bench.one(Client)["params"]["update"]["currentModeId"], "default");
}

#[test]
fn a_client_that_chose_by_the_option_sees_the_demotion_in_it() {
    let mut bench = with_both_kinds_of_mode();
    let choice = json!({"sessionId": "t", "configId": "mode", "value": FULL});
    bench.call(Client, 1, "session/set_config_option", choice);
    bench.one(Agent);
    bench.reply(Agent, 1, json!({"configOptions": options(FULL)}));
    bench.none(Agent);
    bench.clear();

    bench.wait(HOUR);
    let request = bench.one(Agent);
    assert_eq!(request["params"]["value"], "default");
    bench.reply(Agent, request["id"].clone(), json!({"configOptions": options("default")}));
    let told = bench.frames(Client);
    assert_eq!(told[0]["params"]["update"]["currentModeId"], "default");
    assert_eq!(told[1]["params"]["update"]["configOptions"], options("default"));
}

#[test]
fn an_answer_that_leaves_plan_mode_starts_a_grant_under_our_own_label() {
    for (answer, revoked, passed) in [
        ("exit-plan-bypass", false, "exit-plan-bypass"),
        ("exit-plan-bypass", true, "reject"),
        ("exit-plan-default", false, "exit-plan-default"),
    ] {
        let mut bench = Bench::allowing_grants();
        bench.picks("s", "plan");
        let last = bench.asks("switch_mode", PLAN_EXITS).pop().unwrap();
        assert_eq!(last["optionId"], "exit-plan-bypass");
        assert_eq!(last["name"], "Yes, with full access for 1h (starts a RingClaw grant)");
        assert!(!bench.is_granted());
        if revoked {
            bench.host_revokes(false);
        }
        bench.reply(Client, 0, selected(answer));
        assert_eq!(bench.one(Agent)["result"], selected(passed));
        assert_eq!(bench.is_granted(), passed == "exit-plan-bypass");
    }
}

#[test]
fn an_agent_cannot_pass_a_grant_off_as_another_answer() {
    let (yes, no) = (("exit-plan-default", "allow_once"), ("no", "reject_once"));
    for (kind, options, grants) in [
        ("switch_mode", [(FULL, "allow_always"), yes], true),
        ("read", [(FULL, "allow_always"), yes], false),
        ("switch_mode", [(FULL, "allow_once"), yes], false),
        ("switch_mode", [(FULL, "reject_always"), yes], false),
        ("switch_mode", [(FULL, "allow_always"), no], false),
    ] {
        let mut bench = Bench::allowing_grants();
        assert_eq!(bench.asks(kind, &options).len() == 2, grants, "{kind} {options:?}");
        bench.reply(Client, 0, selected(FULL));
        assert_eq!(bench.is_granted(), grants);
    }

    // Under a grant the option keeps the agent's words, so it must not start the next one.
    let mut bench = Bench::allowing_grants();
    bench.picks("s", FULL);
    bench.asks("switch_mode", PLAN_EXITS);
    bench.wait(HOUR);
    bench.confirm();
    bench.reply(Client, 0, selected("exit-plan-bypass"));
    assert_eq!(bench.one(Agent)["result"], selected("reject"));
}

#[test]
fn after_the_hosts_revoke_no_grant_starts() {
    let mut bench = Bench::allowing_grants();
    assert!(bench.picks("s", FULL));
    let mut revoked = bench.host_revokes(false);
    assert!(revoked.try_recv().is_err(), "the host waits for the agent's confirmation");
    assert_eq!(bench.confirm(), "default");
    let expected = Narrowed { was_granted: true, demoted: 1, ..Narrowed::default() };
    assert_eq!(revoked.try_recv().unwrap(), expected);
    bench.open("t", CLAUDE_MODES);
    for session in ["s", "t"] {
        assert!(!bench.picks(session, FULL));
        assert!(bench.refused(Client, -32003).contains("ringclaw revoke"));
    }
}

#[test]
fn an_agent_is_ended_only_if_its_stopped_turn_goes_on() {
    for obeys in [true, false] {
        let mut bench = Bench::allowing_grants();
        bench.prompt(1, "s");
        bench.clear();
        assert_eq!(bench.host_revokes(true).try_recv().unwrap().stopped, 1);
        assert_eq!(bench.one(Agent)["method"], "session/cancel");
        if obeys {
            bench.reply(Agent, 1, json!({"stopReason": "cancelled"}));
        }
        bench.wait(HOUR);
        assert_eq!(bench.gate.out.stop.is_none(), obeys);
    }
}

#[test]
fn a_stop_reaches_the_subagent_of_an_idle_session() {
    let mut bench = Bench::allowing_grants();
    bench.update("s", json!({"sessionUpdate": "subagent_update", "sessionId": "child"}));
    bench.host_revokes(false);
    bench.none(Agent);
    bench.host_revokes(true);
    let cancel = bench.one(Agent);
    assert_eq!(cancel["method"], "session/cancel");
    assert_eq!(cancel["params"]["sessionId"], "child");
}
