//! What each side is told that it can do, and the mode that a session starts in.

use super::*;

#[test]
fn a_session_stays_in_a_starting_mode_that_is_permitted_and_approves_no_command() {
    let writes = json!({"allow_write": true});
    for (policy, starts_in, expected) in [
        (&json!({}), "plan", "plan"),
        (&json!({}), "acceptEdits", "default"),
        (&writes, "acceptEdits", "acceptEdits"),
        (&writes, "auto", "default"),
        (&writes, "bypassPermissions", "default"),
        (&json!({"allow_write": true, "ask": "commands"}), "acceptEdits", "default"),
        (&json!({"default_mode_id": "default"}), "plan", "default"),
    ] {
        for method in ["session/new", "session/load", "session/resume"] {
            let mut bench = Bench::new(CLAUDE, Owner, policy.clone());
            bench.call(Client, 1, method, json!({"sessionId": "s", "cwd": "/work"}));
            bench.clear();
            bench.reply(Agent, 1, advert("s", &format!("{starts_in} {CLAUDE_MODES}")));
            assert_eq!(bench.confirm(), expected, "{policy} {method} {starts_in}");
            assert_eq!(bench.one(Client)["result"]["modes"]["currentModeId"], expected);
        }
    }
}

#[test]
fn a_newer_client_keeps_its_capabilities() {
    let mut bench = Bench::new(CLAUDE, Owner, json!({}));
    let info = json!({"name": "editor", "version": "2"});
    let theirs = json!({"auth": {"terminal": {}}, "elicitation": {"form": {}}});
    let hello = json!({"protocolVersion": 2, "info": info, "capabilities": theirs});
    bench.call(Client, 1, "initialize", hello);
    let offered = json!({
        "auth": {"terminal": true}, "elicitation": {"form": {}},
        "fs": {"readTextFile": true, "writeTextFile": true}, "terminal": true,
    });
    let expected = json!({"protocolVersion": 1, "clientInfo": info, "clientCapabilities": offered});
    assert_eq!(bench.one(Agent)["params"], expected);
}

#[test]
fn a_guests_client_is_offered_only_the_methods_that_it_may_call() {
    let all = json!({
        "protocolVersion": 1,
        "agentCapabilities": {
            "loadSession": true, "auth": {"logout": {}}, "mcpCapabilities": {"http": true},
            "sessionCapabilities": {"list": {}, "close": {}, "additionalDirectories": {}},
        },
        "authMethods": [
            {"id": "b", "_meta": {"terminal-auth": {}}}, {"id": "c", "_meta": {"type": "terminal"}},
            ["terminal", "d"], {"id": "e", "type": 1}, {"id": "key"},
        ],
    });
    let few = json!({
        "protocolVersion": 1,
        "agentCapabilities": {"loadSession": true, "sessionCapabilities": {"close": {}}},
        "authMethods": [{"id": "key"}],
    });
    for (role, expected) in [(Owner, &all), (Guest, &few)] {
        let mut bench = Bench::new(CLAUDE, role, json!({}));
        bench.call(Client, 1, "initialize", json!({"protocolVersion": 1}));
        bench.reply(Agent, 1, all.clone());
        assert_eq!(&bench.one(Client)["result"], expected);
        bench.clear();
        bench.call(Client, 2, "session/list", json!({}));
        assert_eq!(bench.frames(Agent).len(), usize::from(role == Owner));
    }
}

#[test]
fn a_guests_client_is_offered_only_the_modes_options_and_commands_that_it_may_choose() {
    let mode = |choices| json!({"id": "mode", "category": "mode", "currentValue": "plan", "options": choices});
    let model = json!({"id": "model", "category": "model", "currentValue": "m", "options": []});
    let all = json!([mode(json!([{"value": "plan"}, {"value": "default"}])), model, {"id": "web"}]);
    let few = json!([mode(json!([{"value": "plan"}])), model]);
    for (role, options, modes, commands) in [(Owner, &all, 2, 1), (Guest, &few, 1, 0)] {
        let mut bench = Bench::new(CLAUDE, role, json!({}));
        bench.call(Client, 1, "session/new", json!({"cwd": "/work"}));
        bench.clear();
        let mut opened = advert("s", "plan default");
        opened["configOptions"] = all.clone();
        bench.reply(Agent, 1, opened);
        bench.confirm();
        let result = bench.one(Client)["result"].take();
        assert_eq!(&result["configOptions"], options);
        assert_eq!(result["modes"]["availableModes"].as_array().unwrap().len(), modes);

        let choice = json!({"sessionId": "s", "configId": "model", "value": "m"});
        bench.call(Client, 2, "session/set_config_option", choice);
        bench.reply(Agent, 2, json!({"configOptions": all}));
        assert_eq!(&bench.one(Client)["result"]["configOptions"], options);
        bench.update("s", json!({"sessionUpdate": "config_option_update", "configOptions": all}));
        assert_eq!(&bench.one(Client)["params"]["update"]["configOptions"], options);
        let listed = json!({"sessionUpdate": "available_commands_update", "availableCommands": [{"name": "init"}]});
        bench.update("s", listed);
        let update = bench.one(Client)["params"]["update"].take();
        assert_eq!(update["availableCommands"].as_array().unwrap().len(), commands);
    }
}
