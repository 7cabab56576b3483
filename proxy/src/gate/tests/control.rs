//! Roles from a controller, and the grant.

use super::*;

const FULL: &str = "bypassPermissions";

fn granted() -> Bench {
    let mut bench = Bench::claude(Owner, json!({}));
    bench.grant(HOUR);
    assert_eq!(bench.confirm(), FULL);
    bench.clear();
    bench
}

#[test]
fn a_session_can_do_nothing_until_it_is_assigned() {
    let mut bench = Bench::controlled(Owner, json!({}));
    bench.start("s", CLAUDE_MODES);
    bench.one(Client);
    bench.prompt(1, "s");
    bench.refused(Client, -32001);
    bench.call(Agent, 0, "fs/read_text_file", json!({"sessionId": "s", "path": "/work/a"}));
    bench.refused(Agent, -32001);

    let mut assigned = bench.assign("s", Owner);
    assert!(assigned.try_recv().is_err());
    bench.confirm();
    assert_eq!(assigned.try_recv().unwrap().unwrap().mode.unwrap(), "default");
    bench.prompt(1, "s");
    assert_eq!(bench.one(Agent)["id"], 1);
}

#[test]
fn a_role_goes_down_only_and_only_where_a_guest_may_be() {
    let refusal = |mut pending: Pending<Assigned>| pending.try_recv().unwrap().unwrap_err().code;
    let mut bench = Bench::controlled(Owner, json!({}));
    bench.open("s", CLAUDE_MODES);
    assert_eq!(refusal(bench.assign("s", Guest)), -32003);
    assert_eq!(refusal(bench.assign("unknown", Owner)), -32001);

    let mut bench = Bench::controlled(Owner, json!({"allow_unsandboxed_guests": true}));
    bench.open("s", CLAUDE_MODES);
    bench.assign("s", Guest);
    assert_eq!(bench.confirm(), "plan");
    assert_eq!(refusal(bench.assign("s", Owner)), -32001);

    let mut bench = Bench::controlled(Guest, json!({}));
    bench.start("s", CLAUDE_MODES);
    assert_eq!(refusal(bench.assign("s", Owner)), -32001);
}

#[test]
fn a_grant_raises_owners_live_or_new_and_no_guest() {
    let mut bench = Bench::controlled(Owner, json!({"allow_unsandboxed_guests": true}));
    bench.open("owner", CLAUDE_MODES);
    bench.open("guest", CLAUDE_MODES);
    bench.assign("guest", Guest);
    bench.confirm();

    let mut granted = bench.grant(HOUR);
    assert!(granted.try_recv().is_err());
    assert_eq!(bench.confirm(), FULL);
    assert_eq!(granted.try_recv().unwrap().unwrap().raised, ["owner"]);
    bench.start("new", CLAUDE_MODES);
    bench.assign("new", Owner);
    assert_eq!(bench.confirm(), FULL);
}

#[test]
fn a_grant_leaves_the_default_mode_where_there_is_no_other_and_says_so() {
    for modes in ["default plan", CLAUDE_MODES] {
        let mut bench = Bench::new(CLAUDE, Owner, json!({}));
        bench.open("s", modes);
        let mut granted = bench.grant(HOUR);
        if let [raise] = &bench.frames(Agent)[..] {
            bench.fail(Agent, raise["id"].clone(), -32602);
            assert_eq!(bench.confirm(), "default");
        }
        assert_eq!(granted.try_recv().unwrap().unwrap().unchanged, ["s"]);
        assert!(matches!(bench.events()[..], [Kind::FullAccessUnavailable { .. }]));
    }
}

#[test]
fn a_grant_ends_by_its_own_clock_mid_turn_and_ends_terminals() {
    let mut bench = granted();
    bench.prompt(1, "s");
    bench.call(Agent, 0, "terminal/create", json!({"sessionId": "s", "command": "a"}));
    bench.call(Agent, 1, "terminal/create", json!({"sessionId": "s", "command": "b"}));
    bench.reply(Client, 0, json!({"terminalId": "running"}));
    bench.clear();
    bench.wait(HOUR - Duration::from_millis(1));
    bench.none(Agent);
    assert_eq!(bench.gate.deadline(), Some(HOUR));

    bench.wait(Duration::from_millis(1));
    let kill = bench.one(Client);
    assert_eq!(
        (&kill["method"], &kill["params"]["terminalId"]),
        (&json!("terminal/kill"), &json!("running"))
    );
    bench.reply(Client, kill["id"].clone(), json!({}));
    assert_eq!(bench.confirm(), "default");
    assert_eq!(bench.events(), [Kind::Demoted { mode_id: Some("default".into()) }]);
    bench.clear();
    bench.reply(Client, 1, json!({"terminalId": "late"}));
    assert_eq!(bench.one(Client)["params"]["terminalId"], "late");
}

#[test]
fn a_revoke_that_races_a_raise_demotes_after_it() {
    let mut bench = Bench::new(CLAUDE, Owner, json!({}));
    bench.grant(HOUR);
    bench.start("s", CLAUDE_MODES);
    let mut revoked = bench.revoke();
    assert_eq!(bench.confirm(), FULL);
    bench.none(Client);
    assert!(revoked.try_recv().is_err());
    assert_eq!(bench.confirm(), "default");
    assert_eq!(revoked.try_recv().unwrap().unwrap().demoted, ["s"]);
    assert_eq!(bench.frames(Client)[0]["result"]["modes"]["currentModeId"], "default");
}

#[test]
fn static_full_access_outlasts_a_revoke() {
    let mut bench = Bench::claude(Owner, json!({"full_access": true}));
    bench.grant(HOUR);
    assert_eq!(bench.revoke().try_recv().unwrap().unwrap(), Revoked::default());
    bench.none(Agent);
}

#[test]
fn a_session_that_is_not_demoted_is_dropped_and_then_its_agent_ended() {
    for (refuses, ends_turn) in [(true, true), (false, true), (true, false)] {
        let mut bench = granted();
        bench.prompt(1, "s");
        bench.call(Agent, 0, "session/request_permission", question("s", "execute", YES_OR_NO));
        bench.clear();
        let mut revoked = bench.revoke();
        let demotion = bench.one(Agent);
        match refuses {
            true => bench.fail(Agent, demotion["id"].clone(), -32603),
            false => bench.wait(Duration::from_secs(5)),
        }
        assert_eq!(revoked.try_recv().unwrap().unwrap().dropped, ["s"]);
        let told = bench.frames(Agent);
        assert_eq!(told[0]["method"], "session/cancel");
        assert_eq!(told[1]["result"]["outcome"]["outcome"], "cancelled");

        bench.reply(Client, 0, selected("yes"));
        bench.call(Agent, 1, "fs/read_text_file", json!({"sessionId": "s", "path": "/work/a"}));
        bench.refused(Agent, -32001);
        bench.prompt(2, "s");
        bench.refused(Client, -32001);
        if ends_turn {
            bench.reply(Agent, 1, json!({"stopReason": "cancelled"}));
        }
        bench.wait(Duration::from_secs(5));
        assert_eq!(bench.gate.out.stop.is_none(), ends_turn);
    }
}

#[test]
fn a_grant_is_answered_even_if_the_clients_own_change_never_is() {
    let mut bench = Bench::claude(Owner, json!({}));
    bench.call(Client, 1, "session/set_mode", json!({"sessionId": "s", "modeId": "plan"}));
    let mut granted = bench.grant(HOUR);
    bench.wait(Duration::from_secs(30));
    assert_eq!(granted.try_recv().unwrap().unwrap(), Granted::default());
}

#[test]
fn an_agents_notice_before_its_role_is_no_denial_and_a_guests_is() {
    for (role, is_denial) in [(Owner, false), (Guest, true)] {
        for params in [json!({}), json!({"sessionId": "s"})] {
            let mut bench = Bench::controlled(role, json!({}));
            bench.call(Client, "load", "session/load", json!({"sessionId": "s", "cwd": "/work"}));
            bench.send(Agent, json!({"method": "_auth/status_update", "params": params}));
            bench.none(Client);
            assert_eq!(bench.events().len(), usize::from(is_denial), "{role} {params}");
        }
    }
    let mut bench = Bench::controlled(Owner, json!({}));
    bench.call(Client, "load", "session/load", json!({"sessionId": "s", "cwd": "/work"}));
    bench.clear();
    bench.call(Agent, 0, "fs/read_text_file", json!({"sessionId": "s", "path": "/work/a"}));
    bench.refused(Agent, -32001);
    assert!(
        matches!(&bench.events()[..], [Kind::PolicyDenied { reason, .. }] if reason.contains("no role yet"))
    );
}
