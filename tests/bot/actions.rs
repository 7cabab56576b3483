//! Actions on the local channel, and across a restore.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{Host, RINGCLAW};

#[test]
fn a_replayed_action_is_not_done_again() {
    let mut host = Host::remembering("load");
    host.start();
    assert_eq!(
        host.say("owner", "ACTION:NOTE title=Plan chatid=Group\nEND_ACTION"),
        "NOTE sent to chat group."
    );
    assert!(host.run(&["chat", "--group", "/help"]).err.contains("[NOTE] Plan"));
    host.signal(Signal::SIGTERM);
    host.start();
    assert!(host.say("owner", "history").contains("ACTION:NOTE"));
    assert_eq!(host.audited("action").len(), 1);
}

#[test]
fn an_agent_is_told_of_actions_once_in_a_session() {
    let script = r#"tee -a heard | "$0" probe-agent"#;
    let script = format!("cd \"$1\" && {script}");
    let mut host = Host::new(json!({"command": "sh"}));
    host.set("agents.probe.args", json!(["-c", script, RINGCLAW, host.path("workspace")]));
    host.start();
    for (text, told) in [("/own", 0), ("one", 1), ("two", 1), ("/new", 1), ("three", 2)] {
        host.say("operator", text);
        let heard = || host.read("workspace/heard");
        crate::support::eventually("the prompt is copied", || {
            text == "/new" || heard().contains(&format!("\"{text}\""))
        });
        assert_eq!(heard().matches("ACTION:MESSAGE").count(), told, "{text}");
    }
}

#[test]
fn tool_policy_governs_actions_and_schedules() {
    for denied in [true, false] {
        let mut host = Host::new(json!({}));
        host.set("tools.deny", if denied { json!(["message", "cron"]) } else { json!([]) });
        host.start();
        host.run(&["chat", "ACTION:NOTE title=Plan chatid=Group\nEND_ACTION"]);
        assert_eq!(host.run(&["chat", "--group", "/help"]).err.contains("[NOTE] Plan"), !denied);
        host.run(&["chat", r#"/cron add "daily" every:24h "hello""#]);
        assert_eq!(host.say("operator", "/cron list").contains("daily"), !denied);
        let keys: Vec<_> =
            host.audited("tool_policy").iter().map(|line| line["key"].clone()).collect();
        assert_eq!(keys, vec![json!("tools.deny"); if denied { 2 } else { 0 }]);
    }
}
