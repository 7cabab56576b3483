//! `/model`, `/mode`, `/plan` and `//word`.

use serde_json::json;

use super::{Host, eventually};

#[test]
fn a_model_and_a_mode_are_one_conversations_until_new() {
    let mut host = Host::new(json!({}));
    host.set("max_agents", json!(2));
    host.start();
    assert_eq!(host.say("operator", "/model"), "Model: `small`\nIt offers `small`, `large`.");
    host.run(&["chat", "/model huge"]).failed_with("`large`");
    host.say("operator", "/Model “LARGE”.");
    host.say("operator", "/mode Plan");
    assert_eq!([host.ask("owner", "model"), host.ask("owner", "mode")], ["small", "default"]);
    // This ends the operator's agent, to make room.
    host.ok(&["chat", "--group", "hello"]);
    assert!(host.say("operator", "/status").contains("none yet"));
    assert_eq!([host.ask("operator", "model"), host.ask("operator", "mode")], ["large", "plan"]);
    host.say("operator", "/new");
    assert_eq!([host.ask("operator", "model"), host.ask("operator", "mode")], ["small", "default"]);
}

#[test]
fn a_mode_is_held_to_the_ceiling() {
    let host = Host::running(json!({}));
    assert!(!host.run(&["chat", "/mode full access"]).ok);
    assert_eq!(host.ask("operator", "mode"), "default");
    host.grant("1h");
    host.say("operator", "/mode default");
    host.say("operator", "/mode full access");
    assert_eq!(host.ask("operator", "mode"), "full-access");
    host.ok(&["revoke"]);
    assert_eq!(host.ask("operator", "mode"), "default");
    assert_eq!(host.say("operator", "/plan mode"), "mode: plan");
}

#[test]
fn a_model_under_another_tool_policy_is_refused() {
    for (governed, model) in [("other/large", "large"), ("anthropic/large", "small")] {
        let mut host = Host::new(json!({}));
        // Under this name it speaks to one provider.
        std::os::unix::fs::symlink(super::RINGCLAW, host.path("claude-agent-acp")).unwrap();
        host.set("agents.probe.command", json!(host.path("claude-agent-acp")));
        host.set("tools.byProvider", json!({governed: {"deny": ["exec"]}}));
        host.start();
        host.run(&["chat", "/model large"]);
        assert_eq!(host.ask("operator", "model"), model);
        host.run(&["chat", "//model large"]).failed_with("one slash");
    }
}

#[test]
fn help_lists_the_agents_commands_and_two_slashes_reach_them() {
    let commands = json!({"sessionUpdate": "available_commands_update", "availableCommands":
        [{"name": "review", "description": "Reviews"}, {"name": "status", "description": "Reports"}]});
    let script = format!(
        r#""$0" probe-agent | sed -u '/"availableModes"/{{p;s|.*"sessionId":\("[^"]*"\).*|{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":\1,"update":{commands}}}}}|}}'"#
    );
    let host = Host::running(json!({"command": "sh", "args": ["-c", script, super::RINGCLAW]}));
    assert_eq!(host.say("owner", "//status now"), "/status now");
    eventually("help has them", || host.say("owner", "/help").contains("`/review`, `//status`"));
    assert_eq!(host.say("owner", "// a comment"), "// a comment");
}

#[test]
fn a_plan_that_was_asked_for_is_shown_whatever_ask_is() {
    let host = Host::running(json!({}));
    assert!(!host.say("operator", "propose Rewrite it").contains("/yes"));
    let turn = host.spawn(&["chat", "/plan propose Rewrite it"]);
    eventually("the plan waits", || host.run(&["chat", "/no"]).ok);
    assert!(super::finish(turn).out.contains("/yes"));
    assert_eq!(host.ask("operator", "mode"), "plan");
}
