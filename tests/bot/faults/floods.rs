//! An agent that says too much, and a log that is not read.

use super::*;

/// In mebibytes.
const CAP: usize = 64;

#[test]
fn an_endless_reply_is_cut_and_holds_up_neither_a_revoke_nor_a_stop() {
    let flood = r#"yes "$(say "$(fill 4000 a)")" | head -n 300; touch flooding; yes "$(say a)" &
        read -r cancel; kill $!; wait; echo; answer '{"stopReason":"cancelled"}'; continue"#;
    let host = Host::capped(flood, CAP);
    let turn = host.spawn(&["chat", "--as", "owner", MISBEHAVE]);
    eventually("the flood is under way", || host.path("workspace/flooding").exists());
    assert_eq!(host.say("operator", "hi"), "hello");
    host.ok(&["revoke", "--stop"]);
    let Ran { ok, err, .. } = finish(turn);
    assert!(!ok && err.contains("[The reply was cut at 1 MiB.]") && err.len() < (1 << 20) + 200);
    assert_eq!(host.say("owner", "hi"), "hello");
}

#[test]
fn a_flood_on_stderr_cannot_fill_the_log_and_the_last_words_are_kept() {
    for flood in ["yes | head -n 100000", "fill 80000000 a"] {
        // The spaces push the words through the pipes: a proxy that is ending waits only briefly.
        let fault = format!("({flood}; echo; echo Farewell; fill 300000 ' ') >&2; exit 3");
        let host = Host::capped(&fault, CAP);
        host.run(&["chat", MISBEHAVE]).failed_with("last said \"Farewell\"");
        host.logged("an agent floods its stderr");
        assert!(host.read("log").len() < 1 << 20);
        host.no_agent_is_left();
    }
}

#[test]
fn an_agent_that_floods_requests_or_tool_calls_is_ended_before_the_audit_log_loses_its_past() {
    let calls =
        r#"yes "$(update tool_call)\"status\":\"completed\",\"name\":\"$(fill 2000 a)\"}}}""#;
    let requests = r#"cat <&3 > /dev/null & yes "$(write)\"content\":\"\"}}""#;
    let requests = format!("exec 3<&0; {requests}");
    for (speaker, flood, limit) in
        [("guest", calls, 128), ("owner", calls, 2048), ("owner", &requests, 2048)]
    {
        let host = Host::capped(flood, CAP);
        assert!(!host.run(&["chat", "--as", speaker, MISBEHAVE]).ok);
        host.logged(&format!("it caused over {limit} KiB of audit events in one turn"));
        host.no_agent_is_left();
        assert!(host.read("audit.jsonl").len() < (limit + 512) << 10);
        assert_eq!(host.audited("bot_started").len(), 1);
        assert!(!host.path("workspace/file").exists());
        assert_eq!(host.say(speaker, "hi"), "hello");
    }
}

#[test]
fn each_turn_has_its_own_ration_of_audit_events() {
    let call = r#"$(update tool_call)\"status\":\"completed\",\"name\":\"$(fill 2000 a)\"}}}"#;
    let host = Host::capped(&format!(r#"yes "{call}" | head -n 50"#), CAP);
    for _ in 0..2 {
        assert_eq!(host.say("guest", MISBEHAVE), "hello");
    }
    eventually("every call is audited", || {
        host.read("audit.jsonl").matches("tool_call").count() == 100
    });
}

#[test]
fn a_log_that_nobody_reads_holds_up_neither_a_revoke_nor_the_bots_end() {
    let mut host = Host::faulty("yes | head -n 5000 >&2");
    fs::write(host.path("log"), "").unwrap();
    host.bot = Some(host.command(BOT, &[]).spawn().unwrap());
    eventually("the bot is ready", || host.run(&["status"]).ok);
    host.grant("1h");
    assert_eq!(host.say("owner", MISBEHAVE), "hello");
    assert!(host.ok(&["revoke"]).contains("Sessions demoted: 1"));
    assert!(host.signal(Signal::SIGTERM));
    assert_eq!(host.audited("grant_revoked").len(), 1);
    host.no_agent_is_left();
}
