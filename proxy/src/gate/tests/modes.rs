//! The rules for modes.

use super::*;

#[test]
fn no_reply_or_prompt_passes_before_the_mode_is_confirmed() {
    for method in ["session/new", "session/load", "session/resume", "session/fork"] {
        for (role, mode) in [(Owner, "default"), (Guest, "plan")] {
            let mut bench = Bench::new(CLAUDE, role, json!({}));
            bench.call(Client, 1, method, json!({"sessionId": "s", "cwd": "/work"}));
            bench.one(Agent);
            bench.reply(Agent, 1, advert("s", CLAUDE_MODES));
            bench.update("s", json!({"sessionUpdate": "available_commands_update"}));
            bench.prompt(2, "s");
            bench.none(Client);
            assert_eq!(bench.confirm(), mode);

            let frames = bench.frames(Client);
            assert_eq!(frames[0]["result"]["modes"]["currentModeId"], mode);
            assert_eq!(frames[1]["params"]["update"]["sessionUpdate"], "available_commands_update");
            assert_eq!(bench.one(Agent)["id"], 2);
        }
    }
}

#[test]
fn a_mode_that_is_only_a_config_option_is_set_and_guarded_as_one() {
    let options = |current| json!([{"id": "m", "category": "mode", "currentValue": current, "options": [{"value": "build"}, {"value": "plan"}]}]);
    let mut bench = Bench::new("opencode", Guest, json!({}));
    bench.call(Client, 1, "session/new", json!({}));
    bench.clear();
    bench.reply(Agent, 1, json!({"sessionId": "s", "configOptions": options("build")}));
    let request = bench.one(Agent);
    assert_eq!(request["method"], "session/set_config_option");
    assert_eq!(request["params"], json!({"sessionId": "s", "configId": "m", "value": "plan"}));
    bench.reply(Agent, request["id"].clone(), json!({"configOptions": options("plan")}));
    let mut only_plan = options("plan");
    only_plan[0]["options"] = json!([{"value": "plan"}]);
    assert_eq!(bench.one(Client)["result"]["configOptions"], only_plan);

    bench.call(
        Client,
        2,
        "session/set_config_option",
        json!({"sessionId": "s", "configId": "m", "value": "build"}),
    );
    bench.refused(Client, -32003);
    bench.update(
        "s",
        json!({"sessionUpdate": "config_option_update", "configOptions": options("build")}),
    );
    assert_eq!(bench.one(Agent)["params"]["value"], "plan");
}

#[test]
fn a_guest_is_turned_away_without_a_restricted_mode_and_that_is_remembered() {
    for (modes, accepts) in [("", true), ("default yolo", true), ("default plan", false)] {
        let mut bench = Bench::new("agent", Guest, json!({}));
        bench.start("s", modes);
        if !accepts {
            let request = bench.one(Agent);
            bench.fail(Agent, request["id"].clone(), -32601);
        }
        assert!(bench.refused(Client, -32001).contains("restricted_mode_id"));
        let events = bench.events();
        assert!(matches!(
            (&events[..], accepts),
            ([Kind::RestrictedModeUnsupportedNoMode { .. }], true)
                | ([Kind::RestrictedModeUnsupported { .. }], false)
        ));
        bench.prompt(2, "s");
        bench.refused(Client, -32001);
        bench.call(Client, 3, "session/new", json!({}));
        bench.refused(Client, -32001);
    }
}

#[test]
fn an_owner_can_use_an_agent_with_no_modes() {
    let mut bench = Bench::new("agent", Owner, json!({}));
    bench.start("s", "");
    assert_eq!(bench.one(Client)["result"], json!({"sessionId": "s"}));
    bench.prompt(2, "s");
    assert_eq!(bench.one(Agent)["id"], 2);
}

#[test]
fn the_ceiling_binds_both_ways_of_choosing_a_mode() {
    let everything = json!({"allow_write": true, "full_access": true});
    for (role, policy, permitted) in [
        (Guest, everything.clone(), "plan"),
        (Owner, json!({}), "plan default"),
        (Owner, json!({"allow_write": true}), "plan default auto acceptEdits"),
        (Owner, json!({"full_access": true}), "plan default bypassPermissions"),
        (Owner, everything, CLAUDE_MODES),
    ] {
        for mode in CLAUDE_MODES.split(' ').chain(["unlisted"]) {
            for method in ["session/set_mode", "session/set_config_option"] {
                let mut bench = Bench::claude(role, policy.clone());
                bench.call(
                    Client,
                    1,
                    method,
                    json!({"sessionId": "s", "modeId": mode, "configId": "mode", "value": mode}),
                );
                match permitted.split(' ').any(|other| other == mode) {
                    true => assert_eq!(bench.one(Agent)["id"], 1),
                    false => assert!(bench.refused(Client, -32003).contains("ceiling")),
                }
            }
        }
    }
}

#[test]
fn an_agent_that_moves_above_the_ceiling_is_moved_back() {
    let notices = [
        (
            CLAUDE,
            "session/update",
            json!({"update": {"sessionUpdate": "current_mode_update", "currentModeId": "auto"}}),
        ),
        ("qwen", "qwen/notify/session/mode-update", json!({"currentModeId": "auto"})),
        (
            "gemini",
            "session/update",
            json!({"update": {"sessionUpdate": "agent_message_chunk", "content": {"text": "[MODE_UPDATE] auto"}}}),
        ),
    ];
    for (program, method, mut params) in notices {
        params["sessionId"] = "s".into();
        for allow_write in [false, true] {
            let mut bench = Bench::new(program, Owner, json!({"allow_write": allow_write}));
            bench.open("s", CLAUDE_MODES);
            bench.send(Agent, json!({"method": method, "params": params}));
            bench.prompt(1, "s");
            if !allow_write {
                assert_eq!(bench.confirm(), "default");
                assert_eq!(bench.frames(Client)[1]["params"]["update"]["currentModeId"], "default");
            }
            assert_eq!(bench.one(Agent)["id"], 1);
        }
    }
}

#[test]
fn an_agent_that_keeps_moving_up_loses_the_session() {
    let mut bench = Bench::claude(Guest, json!({}));
    for _ in 0..16 {
        bench.move_itself("s", "auto");
        assert_eq!(bench.confirm(), "plan");
    }
    bench.move_itself("s", "auto");
    bench.clear();
    bench.prompt(1, "s");
    bench.refused(Client, -32001);
}

fn offered(program: &str, policy: Value, kind: &str, options: &[(&str, &str)]) -> String {
    let mut bench = Bench::new(program, Owner, policy);
    bench.open("s", CLAUDE_MODES);
    bench.call(Agent, 0, "session/request_permission", question("s", kind, options));
    let options = bench.one(Client)["params"]["options"].take();
    options
        .as_array()
        .unwrap()
        .iter()
        .map(|option| option["optionId"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn options_that_lead_above_the_ceiling_are_not_offered() {
    let (writes, all) =
        (json!({"allow_write": true}), json!({"allow_write": true, "full_access": true}));
    assert_eq!(offered(CLAUDE, json!({}), "switch_mode", PLAN_EXITS), "exit-plan-default reject");
    assert_eq!(
        offered(CLAUDE, writes.clone(), "switch_mode", PLAN_EXITS),
        "exit-plan-auto exit-plan-default reject"
    );
    assert!(
        offered(CLAUDE, all.clone(), "switch_mode", PLAN_EXITS).starts_with("exit-plan-bypass")
    );

    let by_id =
        [("acceptEdits", "allow_always"), ("default", "allow_once"), ("plan", "reject_once")];
    assert_eq!(offered("claude-code-acp", json!({}), "other", &by_id), "default plan");
    let blind = [("restore_previous", "allow_once"), ("proceed_once", "allow_once")];
    assert_eq!(offered("qwen", writes, "switch_mode", &blind), "proceed_once");
    assert_eq!(offered("agent", all, "switch_mode", &blind), "restore_previous proceed_once");
}

#[test]
fn an_answer_is_judged_again() {
    for (answer, revoked, passed) in [
        ("exit-plan-bypass", false, "exit-plan-bypass"),
        ("exit-plan-bypass", true, "reject"),
        ("exit-plan-auto", false, "reject"),
    ] {
        let mut bench = Bench::claude(Owner, json!({}));
        bench.grant(HOUR);
        bench.confirm();
        bench.call(
            Agent,
            0,
            "session/request_permission",
            question("s", "switch_mode", PLAN_EXITS),
        );
        if revoked {
            bench.revoke();
            bench.confirm();
        }
        bench.reply(Client, 0, selected(answer));
        assert_eq!(bench.one(Agent)["result"], selected(passed));
    }
}

#[test]
fn a_cancel_answers_a_prompt_that_is_held() {
    let mut bench = Bench::claude(Owner, json!({}));
    bench.grant(HOUR);
    let raise = bench.one(Agent);
    bench.prompt(1, "s");
    bench.send(Client, json!({"method": "session/cancel", "params": {"sessionId": "s"}}));
    assert_eq!(bench.one(Client)["result"]["stopReason"], "cancelled");
    bench.reply(Agent, raise["id"].clone(), json!({}));
    assert_eq!(bench.one(Agent)["method"], "session/cancel");
}

#[test]
fn a_session_id_that_is_in_use_opens_nothing() {
    let mut bench = Bench::claude(Owner, json!({}));
    bench.start("s", CLAUDE_MODES);
    bench.refused(Client, -32603);
    bench.call(Client, 1, "session/close", json!({"sessionId": "s"}));
    bench.reply(Agent, 1, json!({}));
    bench.clear();
    bench.start("s", CLAUDE_MODES);
    assert_eq!(bench.confirm(), "default");
}

#[test]
fn a_first_mode_that_is_never_confirmed_fails_the_set_up() {
    let mut bench = Bench::new(CLAUDE, Owner, json!({}));
    bench.start("s", CLAUDE_MODES);
    bench.one(Agent);
    bench.wait(Duration::from_secs(29));
    bench.none(Client);
    bench.wait(Duration::from_secs(1));
    assert_eq!(bench.one(Client)["error"]["code"], -32001);
}

#[test]
fn full_access_that_escapes_allow_write_is_reported() {
    for (program, allow_write, reported) in
        [("codex-acp", false, true), ("codex-acp", true, false), (CLAUDE, false, false)]
    {
        let mut bench =
            Bench::new(program, Owner, json!({"full_access": true, "allow_write": allow_write}));
        bench.start("s", "default bypassPermissions agent-full-access");
        bench.confirm();
        let events = bench.events();
        assert!(
            matches!(&events[0], Kind::FullAccessGranted { source, .. } if source == "config:full_access")
        );
        assert_eq!(matches!(events.get(1), Some(Kind::NotEnforced { .. })), reported);
    }
}

#[test]
fn a_load_that_lists_no_modes_is_still_held_to_the_ceiling() {
    let loaded = |program: &str, role, earlier: bool| {
        let mut bench = Bench::new(program, role, json!({}));
        earlier.then(|| bench.open("earlier", "default plan"));
        bench.call(Client, 1, "session/load", json!({"sessionId": "s"}));
        bench.one(Agent);
        bench.reply(Agent, 1, Value::Null);
        bench
    };
    assert_eq!(loaded(CLAUDE, Owner, false).confirm(), "default");
    assert_eq!(loaded("agent", Guest, true).confirm(), "plan");

    let mut guest = loaded("agent", Guest, false);
    guest.refused(Client, -32001);
    guest.open("new", "default plan");

    for (mode, passes) in [("code", true), ("full-access", false)] {
        let mut owner = loaded("agent", Owner, false);
        owner.move_itself("s", mode);
        owner.prompt(2, "s");
        assert_eq!(owner.text(Agent).contains("session/prompt"), passes);
    }
}

#[test]
fn a_mode_in_an_unreadable_notice_or_in_a_reply_is_not_taken_on_trust() {
    let mut bench = Bench::claude(Owner, json!({}));
    bench.update(
        "s",
        json!({"sessionUpdate": "current_mode_update", "currentModeId": "auto", "modeId": "auto"}),
    );
    assert_eq!(bench.confirm(), "default");

    bench.call(
        Client,
        1,
        "session/set_config_option",
        json!({"sessionId": "s", "configId": "mode", "value": "plan"}),
    );
    bench.one(Agent);
    bench.reply(Agent, 1, json!({"configOptions": [{"id": "mode", "currentValue": "auto"}]}));
    assert_eq!(bench.confirm(), "default");
}

#[test]
fn every_option_of_the_category_mode_is_bound() {
    for (category, passes) in [("mode", false), ("model", true)] {
        let mut bench = Bench::new(CLAUDE, Owner, json!({}));
        bench.call(Client, 1, "session/new", json!({}));
        let mut reply = advert("s", CLAUDE_MODES);
        reply["configOptions"] =
            json!([{"id": "mode", "category": "mode"}, {"id": "second", "category": category}]);
        bench.clear();
        bench.reply(Agent, 1, reply);
        bench.confirm();
        bench.call(
            Client,
            2,
            "session/set_config_option",
            json!({"sessionId": "s", "configId": "second", "value": "auto"}),
        );
        assert_eq!(bench.frames(Agent).len(), usize::from(passes));
    }
}
