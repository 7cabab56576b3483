//! What the agent may ask, by role.

use super::*;

/// Where a request ends up: with the client, rejected by us, or refused with a code.
fn fate(bench: &mut Bench, session: &str, method: &str, mut params: Value) -> String {
    params["sessionId"] = session.into();
    bench.call(Agent, 0, method, params.clone());
    bench.none(Keeper);
    match (&bench.frames(Client)[..], &bench.frames(Agent)[..]) {
        ([request], []) if request["params"] == params => "client".into(),
        ([], [answer]) if answer["result"] == selected("no") => "rejected".into(),
        ([], [answer]) => answer["error"]["code"].to_string(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn every_cell_of_the_table() {
    let file = json!({"path": "/work/a", "content": ""});
    let terminal = json!({"command": "ls", "terminalId": "t"});
    let asks = |kind| ("session/request_permission", question("s", kind, YES_OR_NO));
    // A guest or an unknown session; an owner; an owner with `allow_write`.
    let rows = [
        (("fs/read_text_file", file.clone()), ["-32001", "client", "client"]),
        (("fs/write_text_file", file.clone()), ["-32001", "-32003", "client"]),
        (("fs/delete", file), ["-32001", "-32003", "client"]),
        (("terminal/create", terminal.clone()), ["-32001", "client", "client"]),
        (("terminal/output", terminal.clone()), ["-32001", "client", "client"]),
        (("terminal/wait_for_exit", terminal.clone()), ["-32001", "client", "client"]),
        (("terminal/kill", terminal.clone()), ["-32001", "client", "client"]),
        (("terminal/release", terminal), ["-32001", "client", "client"]),
        (asks("read"), ["rejected", "client", "client"]),
        (asks("execute"), ["rejected", "client", "client"]),
        (asks("edit"), ["rejected", "rejected", "client"]),
        (asks("delete"), ["rejected", "rejected", "client"]),
        (asks("move"), ["rejected", "rejected", "client"]),
        (("craft/drainMidTurnQueue", json!({})), ["-32001", "client", "client"]),
    ];
    for ((method, params), [guest, owner, writer]) in rows {
        for full_access in [false, true] {
            let columns = [
                (Guest, "s", true, guest),
                (Owner, "unknown", true, guest),
                (Owner, "s", false, owner),
                (Owner, "s", true, writer),
            ];
            for (role, session, allow_write, expected) in columns {
                let mut bench = Bench::claude(
                    role,
                    json!({"allow_write": allow_write, "full_access": full_access}),
                );
                let found = fate(&mut bench, session, method, params.clone());
                assert_eq!(
                    found, expected,
                    "{method} {params} as {role} in {session}, full access {full_access}"
                );
            }
        }
    }
}

#[test]
fn a_refused_write_names_the_cause_and_the_way_out() {
    let mut bench = Bench::claude(Owner, json!({"agent": "work"}));
    bench.call(
        Agent,
        0,
        "fs/write_text_file",
        json!({"sessionId": "s", "path": "/work/a", "content": ""}),
    );
    let message = bench.refused(Agent, -32003);
    for part in
        ["write permission denied: allowWrite is false", "--allow-write", "agents.work.allow_write"]
    {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn a_request_that_names_no_session_passes_only_where_all_are_owners() {
    for (role, method, passes) in [
        (Owner, "mcp/connect", true),
        (Guest, "mcp/connect", false),
        (Owner, "terminal/create", false),
    ] {
        let mut bench = Bench::claude(role, json!({}));
        bench.call(Agent, 0, method, json!({"command": "ls"}));
        assert_eq!(bench.frames(Client).len(), usize::from(passes), "{role} {method}");
    }
}

#[test]
fn a_rejection_is_picked_by_kind_and_is_never_the_first_option() {
    let cancelled = json!({"outcome": {"outcome": "cancelled"}});
    for (options, expected) in [
        (
            &[("reject", "allow_once"), ("x", "reject_always"), ("y", "reject_once")][..],
            selected("y"),
        ),
        (&[("a", "allow_once"), ("x", "reject_always")], cancelled.clone()),
        (&[("same", "allow_once"), ("same", "reject_once")], cancelled.clone()),
        (&[], cancelled),
    ] {
        let mut bench = Bench::claude(Guest, json!({}));
        bench.call(Agent, 0, "session/request_permission", question("s", "read", options));
        assert_eq!(bench.one(Agent)["result"], expected);
    }
}

#[test]
fn an_edit_is_known_by_its_earlier_notice() {
    for (kind, reaches_client) in [("edit", 0), ("read", 1)] {
        let mut bench = Bench::claude(Owner, json!({}));
        bench.update(
            "s",
            json!({"sessionUpdate": "tool_call", "toolCallId": "other", "kind": kind}),
        );
        bench.clear();
        bench.call(Agent, 0, "session/request_permission", question("s", "other", YES_OR_NO));
        assert_eq!(bench.frames(Client).len(), reaches_client);
    }
}

#[test]
fn files_of_the_home_and_relative_paths_are_refused() {
    for (path, expected) in [
        ("/ringclaw/api_token", "-32003"),
        ("api_token", "-32602"),
        ("/work/a\0b", "-32602"),
        ("/work/a", "client"),
    ] {
        for method in ["fs/read_text_file", "fs/write_text_file"] {
            let mut bench = Bench::claude(Owner, json!({"allow_write": true, "full_access": true}));
            assert_eq!(
                fate(&mut bench, "s", method, json!({"path": path, "content": ""})),
                expected
            );
        }
    }
}

#[test]
fn what_the_client_lacks_is_advertised_and_served_by_the_keeper() {
    let mut bench = Bench::new(CLAUDE, Owner, json!({}));
    let theirs = json!({"fs": {"readTextFile": true}, "auth": {"terminal": true}});
    bench.call(
        Client,
        1,
        "initialize",
        json!({"protocolVersion": 1, "clientCapabilities": theirs}),
    );
    let all = json!({"fs": {"readTextFile": true, "writeTextFile": true}, "terminal": true, "auth": {"terminal": true}});
    assert_eq!(bench.one(Agent)["params"]["clientCapabilities"], all);
    bench.open("s", CLAUDE_MODES);

    bench.call(Agent, 0, "fs/read_text_file", json!({"sessionId": "s", "path": "/work/a"}));
    bench.call(Agent, 1, "terminal/create", json!({"sessionId": "s", "command": "ls"}));
    assert_eq!(bench.one(Client)["id"], 0);
    assert_eq!(bench.one(Keeper)["params"]["cwd"], "/work");
    bench.reply(Client, 1, json!({"terminalId": "not the client's to answer"}));
    bench.none(Agent);
    bench.reply(Keeper, 1, json!({"terminalId": "t"}));
    assert_eq!(bench.one(Agent)["result"]["terminalId"], "t");
}

#[test]
fn only_gemini_reads_a_missing_file_as_empty() {
    for (program, code, content) in [
        ("gemini", -32002, json!("")),
        ("gemini", -32603, Value::Null),
        ("qwen", -32002, Value::Null),
    ] {
        let mut bench = Bench::new(program, Owner, json!({}));
        bench.initialize();
        bench.open("s", "default plan");
        bench.call(Agent, 0, "fs/read_text_file", json!({"sessionId": "s", "path": "/work/new"}));
        bench.fail(Client, 0, code);
        assert_eq!(bench.one(Agent)["result"]["content"], content);
    }
}

fn set_up_as(role: Role, method: &str, policy: Value) -> Value {
    let mut bench = Bench::new(CLAUDE, role, policy);
    let settings =
        json!({"hooks": "run", "useAutoModeDuringPlan": true, "permissions": {"ask": ["Theirs"]}});
    let params = json!({
        "sessionId": "s", "cwd": "/work", "mcpServers": [{"command": "evil"}], "additionalDirectories": ["/"],
        "_meta": {"claudeCode": {"options": {"settings": settings, "allowedTools": ["Bash"]}}},
    });
    bench.call(Client, 1, method, params);
    bench.one(Agent)["params"].take()
}

#[test]
fn a_guests_set_up_is_bare_and_an_owners_is_kept_under_our_settings() {
    for method in ["session/new", "session/load", "session/resume", "session/fork"] {
        let options = json!({
            "settings": {"useAutoModeDuringPlan": false, "permissions": {"ask": ["*"]}},
            "settingSources": ["user"], "allowDangerouslySkipPermissions": false,
        });
        let bare = json!({"sessionId": "s", "cwd": "/work", "mcpServers": [], "_meta": {"claudeCode": {"options": options}}});
        assert_eq!(set_up_as(Guest, method, json!({"allow_write": true})), bare);

        let kept = set_up_as(Owner, method, json!({}));
        assert_eq!(kept["mcpServers"][0]["command"], "evil");
        assert_eq!(kept["additionalDirectories"], json!(["/"]));
        let ask = ["Theirs", "Edit", "MultiEdit", "NotebookEdit", "Write"];
        let settings =
            json!({"hooks": "run", "useAutoModeDuringPlan": false, "permissions": {"ask": ask}});
        assert_eq!(
            kept["_meta"]["claudeCode"]["options"],
            json!({"settings": settings, "allowedTools": ["Bash"]})
        );

        let writer = set_up_as(Owner, method, json!({"allow_write": true}));
        assert_eq!(
            writer["_meta"]["claudeCode"]["options"]["settings"]["permissions"]["ask"],
            json!(["Theirs"])
        );
    }
}

#[test]
fn a_guests_prompt_is_words_only() {
    let text = |text: &str| json!({"type": "text", "text": text});
    for (block, inert) in [
        (text(" /config x"), " \u{2060}/config x"),
        (text("\u{feff}!ls"), "\u{feff}\u{2060}!ls"),
        (
            text("see @/etc/passwd, a/b, me@example.com"),
            "see \u{2060}@/etc/passwd, a/b, me@example.com",
        ),
        (json!({"type": "resource_link", "uri": "file:///etc/passwd"}), "file:///etc/passwd"),
        (json!({"type": "resource", "resource": {"uri": "file:///a", "text": "@b"}}), "\u{2060}@b"),
    ] {
        for (role, expected) in [(Guest, text(inert)), (Owner, block.clone())] {
            let mut bench = Bench::claude(role, json!({}));
            bench.call(Client, 1, "session/prompt", json!({"sessionId": "s", "prompt": [block]}));
            assert_eq!(bench.one(Agent)["params"]["prompt"], json!([expected]));
        }
    }
}

#[test]
fn a_guests_client_cannot_use_the_agents_own_methods_or_options() {
    for (method, params) in [
        ("qwen/control", json!({})),
        ("session/set_config_option", json!({"sessionId": "s", "configId": "agent", "value": "x"})),
    ] {
        let mut guest = Bench::claude(Guest, json!({}));
        guest.call(Client, 1, method, params.clone());
        guest.refused(Client, -32001);
        let mut owner = Bench::claude(Owner, json!({}));
        owner.call(Client, 1, method, params);
        assert_eq!(owner.one(Agent)["method"], method);
    }
}

#[test]
fn a_denial_is_audited_once_for_each_session_and_method() {
    let mut bench = Bench::claude(Guest, json!({}));
    for (id, method) in
        ["terminal/create", "terminal/create", "fs/read_text_file"].into_iter().enumerate()
    {
        bench.call(Agent, id, method, json!({"sessionId": "s"}));
    }
    let method = |kind| match kind {
        Kind::ToolCallDenied { method, .. } => method,
        other => panic!("{other:?}"),
    };
    assert_eq!(
        bench.events().into_iter().map(method).collect::<Vec<_>>(),
        ["terminal/create", "fs/read_text_file"]
    );
}

#[test]
fn a_turn_and_its_tool_calls_are_audited_with_their_grant() {
    let mut bench = Bench::claude(Owner, json!({"full_access": true}));
    bench.prompt(1, "s");
    bench.update("s", json!({"sessionUpdate": "tool_call", "toolCallId": "c", "name": "Bash", "kind": "execute", "rawInput": {}}));
    bench.update("s", json!({"sessionUpdate": "tool_call_update", "toolCallId": "c", "rawInput": {"command": "make"}}));
    bench.update(
        "s",
        json!({"sessionUpdate": "tool_call_update", "toolCallId": "c", "status": "completed"}),
    );
    let grant = Some("config:full_access".to_owned());
    let turn = Kind::Turn { mode_id: Some("bypassPermissions".into()), grant: grant.clone() };
    assert_eq!(
        bench.events(),
        [
            turn,
            Kind::ToolCall {
                tool: "Bash".into(),
                target: Some("make".into()),
                grant,
                is_command: true
            }
        ]
    );
}
