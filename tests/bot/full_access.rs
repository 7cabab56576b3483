//! A grant: asked for in chat, approved on the host, and ended by anything.

use serde_json::{Value, json};

use super::{Host, eventually, finish, is_running};

#[test]
fn only_the_host_turns_a_challenge_into_a_grant() {
    let host = Host::running(json!({}));
    let id = host.challenge("30m");
    host.run(&["chat", &format!("/approval {id}")]).failed_with("Run on the host");
    assert_eq!(host.json("status")["sessions"], json!([]));
    assert_eq!(host.ask("operator", "mode"), "default");
    assert_eq!(host.json("approval")[0]["intent"], "grant ACP full-access for 30m");

    host.ok(&["approval", &format!(" `{}` ", id.to_uppercase())]);
    let next = host.run(&["chat", "mode"]);
    assert_eq!(next.out, "mode: full-access");
    assert!(next.err.starts_with("Full-access granted until 2"), "{next:?}");
    assert_eq!(host.ask("owner", "mode"), "full-access");
    assert_eq!(host.ask("guest", "mode"), "plan");
    assert_eq!(host.audited("grant_started")[0]["challenge_id"], id);

    assert!(host.say("operator", "/full-access revoke").ends_with("demoted: 2."));
    host.run(&["approval", &id]).failed_with("already approved");
    assert_eq!(host.ask("owner", "mode"), "default");
    assert_eq!(host.ok(&["chat", "--group", "mode"]), "mode: default");
    let lines = [
        "INFO oob: challenge issued",
        "WARN oob: ACP full-access granted",
        "WARN ACP session granted full-access",
        "WARN oob: ACP full-access revoked",
        "INFO acp demote: session returned to default mode",
    ];
    for line in lines {
        eventually(line, || host.read("log").contains(line));
    }
}

#[test]
fn a_denied_challenge_stays_denied() {
    let host = Host::running(json!({}));
    let id = host.challenge("");
    host.run(&["approval", &id, "deny", &id]).failed_with("put the id last");
    host.ok(&["approval", "deny", &id]);
    host.run(&["approval", "approve", &id]).failed_with("already denied");
    host.run(&["approval", "0123456789ab"]).failed_with("no such challenge");
    host.run(&["approval", "../revoke"]).failed_with("not a challenge id");
    assert!(host.ok(&["approval", "show", &id]).contains("denied: grant ACP full-access for 24h"));
    assert_eq!(host.ask("operator", "mode"), "default");
}

#[test]
fn only_the_operator_asks_and_only_in_the_direct_chat() {
    let host = Host::running(json!({}));
    for seat in ["--as=guest", "--as=owner", "--group"] {
        assert!(!host.run(&["chat", seat, "/full-access grant"]).ok);
    }
    assert_eq!(host.json("approval"), json!([]));
    host.ok(&["chat", "/full-access grant"]);
    assert_eq!(host.json("approval")[0]["requester_id"], "operator");
}

#[test]
fn a_grant_does_not_stand_in_for_allow_write() {
    for allow_write in [false, true] {
        let host = Host::running(json!({"allow_write": allow_write}));
        host.grant("1h");
        host.say("owner", "write file");
        assert_eq!(host.path("workspace/file").exists(), allow_write);
    }
}

#[test]
fn a_revoke_on_the_host_demotes_mid_turn_even_with_the_config_broken() {
    let host = Host::running(json!({}));
    host.grant("1h");
    let turn = host.begin("mode\nself write asked\nawait-mode default\nmode");
    eventually("the agent has seen its mode", || host.path("workspace/asked").exists());
    host.configure("{ broken");
    host.ok(&["revoke"]);
    let reply = finish(turn).out;
    assert!(reply.contains("mode: full-access") && reply.ends_with("mode: default"), "{reply}");
}

#[test]
fn revoke_stop_also_ends_the_turn() {
    let host = Host::running(json!({}));
    let turn = host.begin("hang");
    host.ok(&["revoke"]);
    assert_eq!(host.json("status")["sessions"][0]["busy"], true);
    assert!(host.ok(&["revoke", "--stop"]).ends_with("Turns stopped: 1."));
    assert!(finish(turn).err.ends_with("Stopped."));
}

#[test]
fn a_grant_ends_by_itself() {
    let host = Host::running(json!({}));
    host.grant("1h");
    let turn = host.begin("await-mode default");
    host.grant("1s");
    assert!(finish(turn).ok);
    eventually("the expiry is audited", || host.audited("grant_expired").len() == 1);
    assert_eq!(host.json("status")["grant"], Value::Null);
    assert_eq!(host.audited("grant_revoked")[0]["by"], "a new grant");
}

#[test]
fn a_session_that_will_not_be_demoted_is_replaced() {
    let host = Host::running(json!({}));
    host.grant("1h");
    let stubborn = host.ask("owner", "pid");
    host.say("owner", "keep-mode");
    assert!(host.ok(&["revoke"]).ends_with("dropped: 1."));
    eventually("the agent that kept full access ends", || !is_running(&stubborn));
    assert_eq!(host.ask("owner", "mode"), "default");
}
