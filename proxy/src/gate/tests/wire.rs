//! The rules of the wire.

use super::*;

#[test]
fn a_frame_that_needs_no_change_passes_byte_for_byte() {
    let mut bench = Bench::claude(Owner, json!({}));
    for (from, to, line) in [
        (
            Client,
            Agent,
            r#" { "x":1e400, "method" : "session\/prompt","id":1.0,"params":{"sessionId":"\u0073"}}"#,
        ),
        (
            Agent,
            Client,
            r#"{"method":"session/update","params":{"sessionId":"s","update":{"text":"\ud83d","a":1,"a":2}}}"#,
        ),
        (Agent, Client, "{\"method\":\"_x\",\"params\":[1,{\"ID\":2}]}\r"),
        (Agent, Client, r#"{"id":1,"method":"_x","params":{"update":5}}"#),
        (Client, Agent, r#"{"id":1,"result":null}"#),
        (
            Agent,
            Client,
            r#"{"id":1,"method":"session/request_permission","params":{"sessionId":"s","toolCall":{"title":"\ud83d"}}}"#,
        ),
        (Agent, Client, r#"{"id":1,"result":{"stopReason":"end_turn"},"error":null}"#),
    ] {
        bench.send(from, line);
        assert_eq!(bench.text(to), format!("{line}\n"));
        bench.none(from);
    }
}

#[test]
fn a_frame_that_parsers_could_read_in_two_ways_is_refused() {
    let read = |members: &str| format!(r#"{{"id":0,{members}}}"#);
    let clean = r#""method":"fs/read_text_file","params":{"sessionId":"s","path":"/work/a"}"#;
    let mut bench = Bench::claude(Owner, json!({}));
    for (line, code) in [
        (
            read(
                r#""method":"fs\u002fwrite_text_file","params":{"sessionId":"s","path":"/work/a"}"#,
            ),
            -32003,
        ),
        (read(&format!(r#"{clean},"method":"fs/write_text_file""#)), -32600),
        (read(&format!(r#"{clean},"Method":"fs/write_text_file""#)), -32600),
        (read(&format!(r#"{clean},"meth\u006fd":"fs/write_text_file""#)), -32600),
        (read(&format!(r#"{clean},"method\u0000":"fs/write_text_file""#)), -32600),
        (read(&format!(r#"{clean},"paramſ":{{}}"#)), -32600),
        (read(&format!(r#"{clean},"result":{{}}"#)), -32600),
        (read(&format!("{clean},\r\"x\":1")), -32600),
        (read(&clean.replace("fs/read", "FS/read")), -32600),
        (read(&clean.replace("_file", "_file ")), -32600),
        (read(&clean.replace("_file", "_file\\u0000x")), -32600),
        (read(&clean.replace(r#""path""#, r#""SESSIONID":"t","path""#)), -32600),
        (read(&clean.replace(r#""path""#, r#""PATH":"/ringclaw/a","path""#)), -32602),
        (read(&clean.replace(r#""path""#, r#""path":"/ringclaw/a","path""#)), -32602),
        (read(r#""method":"fs/read_text_file","params":["s","/work/a"]"#), -32001),
        (read(r#""method":"_x","params":{"$serde_json::private::RawValue":"{}"}"#), -32600),
        (read(&format!(r#"{clean},"x":{}{}"#, "[".repeat(127), "]".repeat(127))), -32600),
        (format!("[{}]", read(clean)), -32600),
    ] {
        bench.send(Agent, &line);
        bench.refused(Agent, code);
    }
    let brackets =
        format!(r#"{clean},"x":{}"\"{}"{}"#, "[".repeat(126), "{".repeat(500), "]".repeat(126));
    bench.send(Agent, read(&brackets));
    assert_eq!(bench.text(Client), read(&brackets) + "\n");
}

#[test]
fn leaving_out_the_id_gains_nothing() {
    let params =
        json!({"sessionId": "s", "path": "/work/a", "modeId": "bypassPermissions", "prompt": []});
    for (role, from, method) in [
        (Owner, Agent, "fs/write_text_file"),
        (Guest, Agent, "terminal/create"),
        (Guest, Agent, "_open_browser"),
        (Owner, Client, "session/set_mode"),
        (Guest, Client, "session/prompt"),
        (Guest, Client, "session/new"),
    ] {
        let mut bench = Bench::claude(role, json!({}));
        bench.send(from, json!({"method": method, "params": params}));
        bench.none(Client);
        bench.none(Agent);
    }
}

#[test]
fn ids_belong_to_one_direction_and_ours_reach_no_client() {
    let mut bench = Bench::claude(Owner, json!({}));
    bench.prompt(0, "s");
    bench.call(Agent, 0, "_ask", json!({"sessionId": "s"}));
    bench.clear();
    bench.prompt(0, "s");
    bench.refused(Client, -32600);

    bench.move_itself("s", "auto");
    bench.clear();
    bench.reply(Agent, "ringclaw-7-2", json!({}));
    assert!(bench.frames(Client).iter().all(|frame| frame.get("id").is_none()));
    bench.reply(Client, 0, json!("to the agent"));
    bench.reply(Agent, 0, json!("to the client"));
    bench.reply(Agent, 0, json!("a second answer"));
    assert_eq!(bench.one(Agent)["result"], "to the agent");
    assert_eq!(bench.one(Client)["result"], "to the client");
}

#[test]
fn an_unreadable_reply_becomes_an_error() {
    let mut bench = Bench::claude(Owner, json!({}));
    bench.prompt("p", "s");
    bench.clear();
    bench.send(Agent, r#"{"id":"p","result":1,"result":2}"#);
    bench.refused(Client, -32600);
    bench.prompt("p", "s");
    bench.clear();
    bench.gate.receive(Agent, b"{\"id\":\"p\",\"result\":\"\xff\"}");
    bench.refused(Client, -32600);
}

#[test]
fn noise_from_the_agent_is_skipped_and_from_the_client_is_answered() {
    let mut bench = Bench::claude(Owner, json!({}));
    for noise in [
        &b"Loading..."[..],
        b"{\"level\":\"info\"}",
        b"42",
        b"\xff\xfe",
        b"{\"id\":1,",
        b"",
        b"[INFO] up",
    ] {
        bench.gate.receive(Agent, noise);
    }
    bench.none(Agent);
    bench.none(Client);
    bench.send(Client, "{oops");
    bench.refused(Client, -32700);
    bench.send(Client, r#"[{"id":1,"method":"session/new"}]"#);
    bench.refused(Client, -32600);
}

#[test]
fn version_2_is_negotiated_down_and_only_1_is_accepted() {
    for answer in [json!(1), json!(2), json!(0), json!("1"), Value::Null] {
        let mut bench = Bench::new(CLAUDE, Owner, json!({}));
        bench.call(Client, 1, "initialize", json!({"protocolVersion": 2, "capabilities": {}}));
        assert_eq!(bench.one(Agent)["params"]["protocolVersion"], 1);
        bench.reply(Agent, 1, json!({"protocolVersion": answer}));
        assert_eq!(bench.one(Client).get("result").is_some(), answer == 1);
        assert_eq!(bench.gate.out.stop.is_none(), answer == 1);
    }
}

#[test]
fn requests_past_the_limit_are_refused_until_one_is_answered() {
    let mut bench = Bench::claude(Owner, json!({}));
    (0..super::super::MAX_PENDING).for_each(|id| bench.call(Agent, id, "_ask", json!({})));
    bench.clear();
    bench.call(Agent, "more", "_ask", json!({}));
    bench.refused(Agent, -32603);
    bench.reply(Client, 0, json!({}));
    bench.call(Agent, "more", "_ask", json!({}));
    assert_eq!(bench.one(Client)["id"], "more");
}

#[test]
fn no_oddity_in_a_tool_calls_input_keeps_its_command_out_of_the_audit() {
    for input in [
        r#"{"command":"rm x"}"#,
        r#"{"command":"rm x # \ud83d"}"#,
        r#"{"command":["sh","-c","rm x"],"url":5}"#,
        r#"{"\ud83d":0,"command":"rm x"}"#,
        r#"{"command":"rm x","path":"a","filePath":"a"}"#,
    ] {
        let mut bench = Bench::claude(Owner, json!({}));
        bench.gate.out.events.clear();
        let update = format!(r#"{{"sessionUpdate":"tool_call","rawInput":{input}}}"#);
        let params = format!(r#"{{"sessionId":"s","update":{update}}}"#);
        bench.send(Agent, format!(r#"{{"method":"session/update","params":{params}}}"#));
        let event = json!(bench.gate.out.events[0]);
        assert!(event["target"].as_str().unwrap().contains("rm x"), "{input}: {event}");
    }
}
